//! A specimen as another laboratory might have spread and framed it.

use std::f32::consts::TAU;

use rand::RngExt;
use rand_pcg::Pcg64Mcg;

use super::density::standardise;
use super::morphometry::Measures;
use super::raster::{Point, Raster, bilinear, distance, mix};
use super::specimen::Specimen;

mod looks;

/// The draws that the variations are made of.
pub trait Dice: RngExt {
    /// From `-most` to `most`.
    fn within(&mut self, most: f32) -> f32 {
        most * (2.0 * self.random::<f32>() - 1.0)
    }

    /// From `1 / most` to `most`, evenly in the logarithm.
    fn factor(&mut self, most: f32) -> f32 {
        most.powf(self.within(1.0))
    }

    /// A point at `distance` from `centre`.
    fn around(&mut self, [x, y]: Point, distance: f32) -> Point {
        let (sine, cosine) = (TAU * self.random::<f32>()).sin_cos();
        [x + distance * cosine, y + distance * sine]
    }
}

impl Dice for Pcg64Mcg {}

/// A straight edge at `away` from a point: whether other points are on this side of it.
pub fn edge(centre: Point, away: f32, random: &mut Pcg64Mcg) -> impl Fn(Point) -> bool + use<> {
    let (axis, sign) = (random.random_range(0..2), if random.random() { 1.0 } else { -1.0 });
    move |point| sign * (point[axis] - centre[axis]) < away
}

/// How a specimen lies in a scene.
#[derive(Clone, Copy)]
pub struct Pose {
    /// This point of the specimen lies at that of the scene.
    pub from: Point,
    pub to: Point,
    /// The way through the specimen for one pixel to the right, and for one down.
    pub steps: [Point; 2],
}

impl Pose {
    /// Turned, perhaps mirrored, and stretched by up to `stretch`. A pixel of the scene covers `step` of the specimen's.
    pub fn random(from: Point, to: Point, step: f32, stretch: f32, random: &mut Pcg64Mcg) -> Self {
        let [cosine, sine] = random.around([0.0; 2], step);
        let (stretch, mirror) = (random.factor(stretch), if random.random() { 1.0 } else { -1.0 });
        let (slant, across) = (random.within(0.7) * stretch.ln(), mirror / stretch);
        Self {
            from,
            to,
            steps: [
                [cosine * stretch, sine * stretch],
                [slant * cosine - sine * across, slant * sine + cosine * across],
            ],
        }
    }

    /// The point of the specimen that lies at a point of the scene.
    #[inline(always)]
    pub fn source(&self, [x, y]: Point) -> Point {
        [0, 1].map(|axis| {
            self.from[axis] + (x - self.to[0]) * self.steps[0][axis] + (y - self.to[1]) * self.steps[1][axis]
        })
    }

    pub fn step(&self) -> f32 {
        (self.steps[0][0] * self.steps[1][1] - self.steps[0][1] * self.steps[1][0]).abs().sqrt()
    }
}

/// A picture with its masks.
pub struct Scene {
    pub densities: Raster<3>,
    /// Each pixel's share of the cell, of its nucleus, and of other white cells.
    pub masks: Raster<3>,
}

impl Scene {
    pub fn of(specimen: Specimen, side: usize, pose: Pose) -> Self {
        Self::warped(specimen, side, pose.step(), |point| pose.source(point))
    }

    /// The cell, which has that centre and diameter, is `growth` times as large among the red cells.
    pub fn grown(
        specimen: Specimen,
        side: usize,
        pose: Pose,
        (centre, diameter): (Point, f32),
        growth: f32,
    ) -> Self {
        Self::warped(specimen, side, pose.step(), |point| {
            let source = pose.source(point);
            let away = distance(source, centre).max(1e-3);
            mix(centre, source, 1.0 + (growth - 1.0) * (1.0 - 0.55 * diameter / away).max(0.0))
        })
    }

    /// Mirrored copies of the specimen fill the scene.
    pub fn endless(specimen: Specimen, side: usize, pose: Pose) -> Self {
        let last = specimen.side as f32 - 1.0;
        let folded = |place: f32| last - (place.abs() % (2.0 * last) - last).abs();
        Self::warped(specimen, side, pose.step(), |point| pose.source(point).map(folded))
    }

    /// Takes each pixel from `source(point)`, where it covers about `step` pixels. Beyond the specimen it is blank.
    pub fn warped(specimen: Specimen, side: usize, step: f32, source: impl Fn(Point) -> Point) -> Self {
        let samples = if step < 1.4 { 1 } else { (step.ceil() as usize).min(4) };
        let interpolated = |point: Point| {
            specimen
                .index(point)
                .map_or([0.0; 6], |_| bilinear([specimen.side; 2], point, |index| specimen.values(index)))
        };
        let averaged = |[x, y]: Point| {
            let offset = |sample: usize| (sample as f32 + 0.5) / samples as f32 - 0.5;
            let points = (0..samples * samples)
                .map(|sample| [x + offset(sample % samples), y + offset(sample / samples)]);
            let values =
                points.filter_map(|point| specimen.index(source(point))).map(|index| specimen.values(index));
            let sums = values
                .fold([0.0; 6], |sums, values| std::array::from_fn(|value| sums[value] + values[value]));
            sums.map(|sum| sum / (samples * samples) as f32)
        };
        let both =
            Raster::from_fn(
                side,
                |point| if samples == 1 { interpolated(source(point)) } else { averaged(point) },
            );
        Self {
            densities: both.map(|[r, g, b, ..]| [r, g, b]),
            masks: both.map(|[.., cell, nucleus, other]| [cell, nucleus, other]),
        }
    }

    /// A window on the densest of some places among the red cells, with no cell of its own.
    pub fn of_surroundings(
        specimen: Specimen,
        side: usize,
        cell: (Point, f32),
        step: f32,
        random: &mut Pcg64Mcg,
    ) -> Self {
        let places = [(); 6].map(|()| {
            let away = cell.1 * random.random_range(0.8..1.3);
            random.around(cell.0, away)
        });
        let density = |place: &Point| {
            let probes = [[1.0, 0.0], [-1.0, 0.0], [0.0, 1.0], [0.0, -1.0]];
            let probes = probes
                .map(|way: Point| specimen.index([0, 1].map(|axis| place[axis] + 0.15 * cell.1 * way[axis])));
            let values = probes.into_iter().flatten().map(|index| specimen.values(index));
            values.map(|[_, green, _, cell, _, other]| green - 9.0 * (cell + other)).sum::<f32>()
        };
        let place = places.into_iter().max_by(|a, b| density(a).total_cmp(&density(b))).unwrap_or_default();
        let mut scene =
            Self::endless(specimen, side, Pose::random(place, [side as f32 / 2.0; 2], step, 1.15, random));
        scene.masks = scene.masks.map(|[cell, _, other]| [0.0, 0.0, cell.max(other)]);
        scene
    }

    /// Gives `change` each pixel's place, densities and masks.
    pub fn for_each(&mut self, mut change: impl FnMut(usize, Point, &mut [f32; 3], &mut [f32; 3])) {
        let pixels = self.densities.points().zip(&mut self.densities.pixels).zip(&mut self.masks.pixels);
        pixels
            .enumerate()
            .for_each(|(index, ((point, densities), masks))| change(index, point, densities, masks));
    }

    /// The cell's centroid.
    pub fn centroid(&self) -> Point {
        Raster::from_fn(self.masks.side, |point| point).mean(self.masks.pixels.iter().map(|masks| masks[0]))
    }

    /// The nucleus's mean density.
    pub fn nucleus(&self) -> [f32; 3] {
        self.densities.mean(self.masks.pixels.iter().map(|masks| masks[1]))
    }

    /// Writes the cell network's input.
    pub fn fill(&self, values: &mut [f32]) {
        standardise(&self.densities, self.nucleus(), values)
    }

    pub fn measures(&self) -> Measures {
        let [cell, nucleus] = [0, 1].map(|part| self.masks.mask(|masks| masks[part] > 0.5));
        let cytoplasm =
            cell.pixels.iter().zip(&nucleus.pixels).map(|(&cell, &nucleus)| f32::from(cell && !nucleus));
        let areas = [&cell, &nucleus, &nucleus.convex_hull()].map(|mask| mask.area() as f32);
        Measures::new(areas, self.densities.mean(cytoplasm), self.nucleus())
    }

    /// The red cells' mean density.
    pub fn red_cells(&self) -> [f32; 3] {
        let pixels = self.densities.pixels.iter().zip(&self.masks.pixels);
        self.densities
            .mean(pixels.map(|(pixel, masks)| f32::from(masks[0] + masks[2] == 0.0 && pixel[1] > 0.12)))
    }

    /// Lays the cell of another scene beside this one's, in a like stain: as a neighbour, or as part of the same object.
    pub fn add_cell(&mut self, other: &Self, joined: bool) {
        let (own, theirs) = (self.nucleus(), other.nucleus());
        let depth = if own[1].min(theirs[1]) > 0.2 { own[1] / theirs[1] } else { 1.0 };
        let soft = other.masks.blurred(0.6);
        self.for_each(|index, _, densities, masks| {
            let [cell, nucleus, _] = soft.pixels[index].map(|share| share * (1.0 - masks[0]));
            *densities = mix(*densities, other.densities.pixels[index].map(|density| depth * density), cell);
            *masks = if joined {
                [masks[0] + cell, masks[1] + nucleus, masks[2]]
            } else {
                [masks[0], masks[1], masks[2].max(cell)]
            };
        });
    }

    /// Fades what lies around the white cells, as where red cells are few or dissolved.
    pub fn fade_surroundings(&mut self, softness: f32, left: f32) {
        let near = self.masks.map(|[cell, _, other]| [cell.max(other)]).blurred(softness);
        self.for_each(|index, _, densities, _| {
            let kept = left + (1.0 - left) * (3.0 * near.pixels[index][0]).min(1.0);
            *densities = densities.map(|density| kept * density);
        });
    }

    /// Blanks what lies beyond the picture's edge.
    pub fn clip(&mut self, is_inside: impl Fn(Point) -> bool) {
        self.for_each(|_, point, densities, masks| {
            if !is_inside(point) {
                (*densities, *masks) = Default::default();
            }
        });
    }

    /// Clips to a square that is from barely as wide as a cell to twice that, and about centred on it.
    pub fn crop(&mut self, centre: Point, diameter: f32, random: &mut Pcg64Mcg) {
        let half = diameter * (0.48 + 0.5 * random.random::<f32>().powi(2));
        let [x, y] = centre.map(|place| place + random.within(0.07 * diameter));
        self.clip(|point| (point[0] - x).abs().max((point[1] - y).abs()) < half);
    }
}
