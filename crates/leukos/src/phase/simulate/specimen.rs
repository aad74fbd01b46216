//! Cells as ellipsoids of refractive index, projected to the delay that they give light.

use std::f32::consts::TAU;

use rand::RngExt;
use rand_distr::StandardNormal;
use rand_pcg::Pcg64Mcg;

use super::microscope::{PIXEL_UM, SIDE, WAVELENGTH_UM};

/// A kind of white cell in suspension. The values are plausible, not measured.
pub struct Population {
    pub name: &'static str,
    /// Its share of the first paper's unfiltered cells.
    pub share: f32,
    diameter_um: f32,
    /// The cytoplasm's refractive index above the medium's.
    contrast: f32,
    /// The nucleus's lobes, and each one's radius as a share of the cell's.
    lobes: (usize, f32),
    /// The granules, and each one's radius in µm.
    granules: (usize, f32),
}

pub static POPULATIONS: [Population; 4] = [
    Population {
        name: "neutrophil",
        share: 0.602,
        diameter_um: 9.2,
        contrast: 0.031,
        lobes: (4, 0.33),
        granules: (50, 0.35),
    },
    Population {
        name: "lymphocyte",
        share: 0.174,
        diameter_um: 7.2,
        contrast: 0.039,
        lobes: (1, 0.8),
        granules: (4, 0.35),
    },
    Population {
        name: "monocyte",
        share: 0.131,
        diameter_um: 10.6,
        contrast: 0.028,
        lobes: (2, 0.5),
        granules: (15, 0.35),
    },
    Population {
        name: "eosinophil",
        share: 0.094,
        diameter_um: 9.8,
        contrast: 0.034,
        lobes: (2, 0.4),
        granules: (70, 0.55),
    },
];

/// Refractive index above the cytoplasm's: a white cell's nucleus is the less dense part.
const NUCLEUS_CONTRAST: f32 = -0.006;
const GRANULE_CONTRAST: f32 = 0.02;

/// Radians of delay over the microscope's square.
struct Projection(Vec<f32>);

impl Projection {
    fn new() -> Self {
        Self(vec![0.0; SIDE * SIDE])
    }

    /// Adds a sphere that is stretched by `stretch` along `angle` and squeezed as much across it.
    fn add_ellipsoid(&mut self, centre: [f32; 2], radius_um: f32, [stretch, angle]: [f32; 2], contrast: f32) {
        let (radius, (sin, cos)) = (radius_um / PIXEL_UM, angle.sin_cos());
        let [columns, rows] = centre.map(|centre| {
            (centre - radius * stretch) as usize..SIDE.min((centre + radius * stretch) as usize + 2)
        });
        for (x, y) in rows.flat_map(|y| columns.clone().map(move |x| (x, y))) {
            // Four samples a pixel keep the rim smooth.
            let depths = [[-0.25, -0.25], [0.25, -0.25], [-0.25, 0.25], [0.25, 0.25]].map(|[right, down]| {
                let (dx, dy) = (x as f32 + right - centre[0], y as f32 + down - centre[1]);
                let (along, across) = ((dx * cos + dy * sin) / stretch, (dy * cos - dx * sin) * stretch);
                2.0 * (radius * radius - along * along - across * across).max(0.0).sqrt()
            });
            self.0[y * SIDE + x] +=
                TAU / WAVELENGTH_UM * contrast * PIXEL_UM * depths.iter().sum::<f32>() / 4.0;
        }
    }

    fn add_cell(&mut self, population: &Population, centre: [f32; 2], radius_um: f32, random: &mut Pcg64Mcg) {
        self.add_ellipsoid(
            centre,
            radius_um,
            any_shape(1.05, random),
            varied(population.contrast, 0.05, random),
        );
        let ((lobes, lobe_share), (granules, granule_um)) = (population.lobes, population.granules);
        for (count, part_um, contrast) in
            [(lobes, lobe_share * radius_um, NUCLEUS_CONTRAST), (granules, granule_um, GRANULE_CONTRAST)]
        {
            for _ in 0..count {
                let [x, y, _]: [f32; 3] = random.sample(rand_distr::UnitBall);
                let room = 0.95 * (radius_um - part_um) / PIXEL_UM;
                self.add_ellipsoid(
                    [centre[0] + x * room, centre[1] + y * room],
                    part_um,
                    [1.0, 0.0],
                    contrast,
                );
            }
        }
    }
}

fn varied(mean: f32, spread: f32, random: &mut Pcg64Mcg) -> f32 {
    mean * (1.0 + spread * random.sample::<f32, _>(StandardNormal).clamp(-3.0, 3.0))
}

fn any_shape(most_stretch: f32, random: &mut Pcg64Mcg) -> [f32; 2] {
    [random.random_range(1.0..most_stretch), random.random_range(0.0..TAU)]
}

fn any_radius_um(population: &Population, random: &mut Pcg64Mcg) -> f32 {
    varied(population.diameter_um / 2.0, 0.055, random)
}

pub fn cell(population: &Population, centre: [f32; 2], random: &mut Pcg64Mcg) -> Vec<f32> {
    let mut projection = Projection::new();
    projection.add_cell(population, centre, any_radius_um(population, random), random);
    projection.0
}

/// Two touching cells, which may partly hide each other.
pub fn doublet(populations: [&Population; 2], centre: [f32; 2], random: &mut Pcg64Mcg) -> Vec<f32> {
    let radii = populations.map(|population| any_radius_um(population, random));
    let half_gap = (radii[0] + radii[1]) * random.random_range(0.6..0.92) / 2.0 / PIXEL_UM;
    let (sin, cos) = random.random_range(0.0..TAU).sin_cos();
    let mut projection = Projection::new();
    for ((population, radius_um), reach) in populations.into_iter().zip(radii).zip([half_gap, -half_gap]) {
        projection.add_cell(
            population,
            [centre[0] + reach * cos, centre[1] + reach * sin],
            radius_um,
            random,
        );
    }
    projection.0
}

/// A clump of fragments around a core.
pub fn debris(centre: [f32; 2], random: &mut Pcg64Mcg) -> Vec<f32> {
    let mut projection = Projection::new();
    projection.add_ellipsoid(
        centre,
        random.random_range(1.8..2.6),
        any_shape(1.6, random),
        random.random_range(0.032..0.045),
    );
    for _ in 0..random.random_range(1..5) {
        let place = centre.map(|centre| centre + random.random_range(-1.3..1.3) / PIXEL_UM);
        projection.add_ellipsoid(
            place,
            random.random_range(1.0..2.0),
            any_shape(1.8, random),
            random.random_range(0.015..0.03),
        );
    }
    projection.0
}
