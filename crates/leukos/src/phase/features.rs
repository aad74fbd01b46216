//! What is measured on each object.

use std::f64::consts::PI;

use leukos_io::Frame;

use super::focus::{OUTSIDE_UM, Profile};
use super::outline::Outline;
use super::{Optics, THRESHOLD_RAD};

const GREY_LEVELS: usize = 64;
const LEVEL_RAD: f32 = 0.1;
/// The halo lies between the object's own skirt and the plain background.
const RINGS_UM: [f64; 3] = [0.5, 2.0, 4.0];
const GRANULE_UM: f64 = 0.7;
/// Of protein, in µm³ for each picogram.
const REFRACTIVE_INCREMENT: f64 = 0.19;

/// One measurement.
#[derive(Clone, Copy, Debug)]
pub struct Feature {
    /// Its column in tables.
    pub column: &'static str,
    /// Its name in prose.
    pub title: &'static str,
    /// Its unit; empty for a ratio.
    pub unit: &'static str,
    /// It is never standardised by less: it hardly varies within one capture, but does from one sound capture to the next.
    pub least_deviation: f32,
}

const fn feature(column: &'static str, title: &'static str, unit: &'static str) -> Feature {
    Feature { column, title, unit, least_deviation: 0.0 }
}

/// The paper's six, then those of shape, mass, texture, focus and noise. `docs/phase.md` defines them.
pub const FEATURES: [Feature; 18] = [
    feature("area_um2", "area", "µm²"),
    feature("circularity", "circularity", ""),
    feature("equivalent_diameter_um", "diameter", "µm"),
    feature("optical_height_max_um", "peak height", "µm"),
    feature("optical_height_variance_um2", "height variance", "µm²"),
    feature("energy", "texture energy", ""),
    Feature { least_deviation: 0.02, ..feature("solidity", "solidity", "") },
    Feature { least_deviation: 0.05, ..feature("aspect_ratio", "aspect ratio", "") },
    feature("optical_height_mean_um", "mean height", "µm"),
    feature("optical_volume_um3", "optical volume", "µm³"),
    feature("dry_mass_pg", "dry mass", "pg"),
    feature("texture_contrast", "texture contrast", ""),
    feature("roughness_um", "roughness", "µm"),
    feature("granularity_um", "granularity", "µm"),
    feature("edge_steepness", "edge steepness", ""),
    feature("focus_spread", "edge blur", ""),
    Feature { least_deviation: 0.002, ..feature("halo_um", "halo", "µm") },
    Feature { least_deviation: 0.002, ..feature("surrounding_noise_um", "surrounding noise", "µm") },
];

/// Which features to measure.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Features {
    /// All of [`FEATURES`].
    #[default]
    All,
    /// The first six.
    Paper,
}

impl Features {
    /// The features, in the order of their values.
    pub fn list(self) -> &'static [Feature] {
        if self == Self::Paper { &FEATURES[..6] } else { &FEATURES }
    }

    /// Their columns' names.
    pub fn columns(self) -> Vec<&'static str> {
        self.list().iter().map(|feature| feature.column).collect()
    }

    /// The values, and the focus test's score or NaN.
    pub(super) fn measure(self, frame: &Frame, outline: &Outline, optics: Optics) -> (Vec<f32>, f32) {
        let (pixel, height) = (optics.pixel_size_um, optics.um_per_radian());
        let (area, perimeter, diameter) =
            (outline.area(), outline.perimeter(), pixel * outline.equivalent_diameter());
        let phase: Moments = outline.positions(frame).map(|position| frame.values[position]).collect();
        let [energy, contrast] = co_occurrence(frame, outline);
        let mut values = vec![
            area * pixel * pixel,
            4.0 * PI * area / (perimeter * perimeter),
            diameter,
            phase.largest * height,
            phase.variance() * height * height,
            energy,
        ];
        let mut defocus = f32::NAN;
        if self == Self::All {
            let mut profile = Profile::new(optics);
            let granularity = interior(frame, outline, optics, &mut profile);
            let (halo, background) = rings(frame, outline, optics, &mut profile);
            let (volume, spread) =
                (phase.sum * height * pixel * pixel, profile.spread(phase.mean() as f32, diameter));
            defocus = spread[1];
            values.extend([
                phase.count / outline.mask.convex_hull().area() as f64,
                (1.0 - outline.mask.eccentricity().powi(2)).max(1e-6).sqrt().recip(),
                phase.mean() * height,
                volume,
                volume / REFRACTIVE_INCREMENT,
                contrast,
                roughness(frame, outline) * height,
                granularity * height,
                edge_gradient(frame, outline) * height / pixel,
                spread[0].into(),
                halo.mean() * height,
                background.variance().sqrt() * height,
            ]);
        }
        (values.into_iter().map(|value| value as f32).collect(), defocus)
    }
}

/// Of no values, the mean and variance are zero.
#[derive(Default)]
struct Moments {
    count: f64,
    sum: f64,
    squares: f64,
    /// At least zero.
    largest: f64,
}

impl Moments {
    fn add(&mut self, value: f32) {
        let value = f64::from(value);
        *self = Self {
            count: self.count + 1.0,
            sum: self.sum + value,
            squares: self.squares + value * value,
            largest: self.largest.max(value),
        };
    }

    fn mean(&self) -> f64 {
        self.sum / self.count.max(1.0)
    }

    fn mean_square(&self) -> f64 {
        self.squares / self.count.max(1.0)
    }

    fn variance(&self) -> f64 {
        (self.mean_square() - self.mean() * self.mean()).max(0.0)
    }
}

impl FromIterator<f32> for Moments {
    fn from_iter<I: IntoIterator<Item = f32>>(values: I) -> Self {
        let mut moments = Self::default();
        values.into_iter().for_each(|value| moments.add(value));
        moments
    }
}

/// The energy `√Σg²` and the contrast `Σ(a − b)²g` of the symmetric co-occurrence matrix of neighbours within the object.
fn co_occurrence(frame: &Frame, outline: &Outline) -> [f64; 2] {
    const OUTSIDE: u8 = GREY_LEVELS as u8;
    // A border of outside pixels, counted in a row and column of their own, saves every test.
    let width = outline.mask.width + 1;
    let mut levels = vec![OUTSIDE; width * (outline.mask.height + 1) + 1];
    for [x, y] in outline.mask.points() {
        let phase = frame.values[(y + outline.origin[1]) * frame.width + x + outline.origin[0]];
        levels[y * width + x] = ((phase / LEVEL_RAD) as u8).min(OUTSIDE - 1);
    }
    let mut counts = [[0_u32; GREY_LEVELS + 1]; GREY_LEVELS + 1];
    for step in [1, width - 1, width, width + 1] {
        levels.iter().zip(&levels[step..]).for_each(|(&a, &b)| counts[usize::from(a)][usize::from(b)] += 1);
    }
    let used =
        usize::from(levels.iter().filter(|&&level| level != OUTSIDE).max().map_or(0, |level| level + 1));
    let symmetric = (0..used)
        .flat_map(|a| (0..used).map(move |b| (a, b)))
        .map(|(a, b)| (u64::from(counts[a][b]) + u64::from(counts[b][a]), a.abs_diff(b) as u64));
    let [total, squares, contrast] = symmetric.fold([0; 3], |[total, squares, contrast], (count, apart)| {
        [total + count, squares + count * count, contrast + count * apart * apart]
    });
    [(squares as f64).sqrt(), contrast as f64].map(|sum| sum / total.max(1) as f64)
}

/// The phase left, right, above and below a pixel; the pixel's own where the frame ends.
fn cross(frame: &Frame, [x, y]: [usize; 2]) -> [f32; 4] {
    let places = [
        [x.saturating_sub(1), y],
        [(x + 1).min(frame.width - 1), y],
        [x, y.saturating_sub(1)],
        [x, (y + 1).min(frame.height - 1)],
    ];
    places.map(|[x, y]| frame.values[y * frame.width + x])
}

/// The mean gradient on the contour, in radians per pixel.
fn edge_gradient(frame: &Frame, outline: &Outline) -> f64 {
    let gradient = |[left, right, above, below]: [f32; 4]| {
        ((right - left).powi(2) + (below - above).powi(2)).sqrt() / 2.0
    };
    outline.contour.iter().map(|&point| gradient(cross(frame, point))).collect::<Moments>().mean()
}

/// The root mean square of each pixel's difference from its four neighbours' mean.
fn roughness(frame: &Frame, outline: &Outline) -> f64 {
    let difference = |[x, y]: [usize; 2]| {
        frame.values[y * frame.width + x] - cross(frame, [x, y]).iter().sum::<f32>() / 4.0
    };
    outline.points().map(difference).collect::<Moments>().mean_square().sqrt()
}

/// The root mean square curvature of the phase over a granule's width, away from the rim.
fn interior(frame: &Frame, outline: &Outline, optics: Optics, profile: &mut Profile) -> f64 {
    let (step, mut curvature) = (optics.pixels_in(GRANULE_UM).round().max(1.0), Moments::default());
    outline.interior(frame, |position, depth| {
        profile.add(0.5 - depth, frame.values[position]);
        if depth > 2.0 * step {
            let around = [1, frame.width].map(|way| {
                frame.values[position - step as usize * way] + frame.values[position + step as usize * way]
            });
            curvature.add(frame.values[position] - (around[0] + around[1]) / 4.0);
        }
    });
    curvature.variance().sqrt()
}

/// The phase in the halo and in the ring beyond it, without the pixels of other objects.
fn rings(frame: &Frame, outline: &Outline, optics: Optics, profile: &mut Profile) -> (Moments, Moments) {
    let [inner, middle, outer] = RINGS_UM.map(|um| optics.pixels_in(um));
    let (mut halo, mut background) = (Moments::default(), Moments::default());
    outline.surroundings(frame, optics.pixels_in(OUTSIDE_UM), |position, distance| {
        let phase = frame.values[position];
        if phase <= THRESHOLD_RAD {
            profile.add(distance - 0.5, phase);
            if distance > inner && distance <= outer {
                if distance <= middle { &mut halo } else { &mut background }.add(phase);
            }
        }
    });
    (halo, background)
}
