//! What is measured on each object.

use std::f64::consts::PI;

use leukos_io::Frame;

use super::outline::Outline;
use super::{Optics, THRESHOLD_RAD};

const GREY_LEVELS: usize = 64;
const LEVEL_RAD: f32 = 0.1;
/// The halo lies between the object's own skirt and the plain background.
const HALO_UM: [f64; 2] = [0.5, 2.0];
const SURROUNDINGS_UM: f64 = 4.0;

/// One measurement.
#[derive(Clone, Copy, Debug)]
pub struct Feature {
    /// Its column in tables.
    pub column: &'static str,
    /// Its name in prose.
    pub title: &'static str,
    /// Its unit; empty for a ratio.
    pub unit: &'static str,
}

const fn feature(column: &'static str, title: &'static str, unit: &'static str) -> Feature {
    Feature { column, title, unit }
}

/// The paper's six, then five that respond to focus and noise. `docs/phase.md` defines them.
pub const FEATURES: [Feature; 11] = [
    feature("area_um2", "area", "µm²"),
    feature("circularity", "circularity", ""),
    feature("equivalent_diameter_um", "diameter", "µm"),
    feature("optical_height_max_um", "peak height", "µm"),
    feature("optical_height_variance_um2", "height variance", "µm²"),
    feature("energy", "texture energy", ""),
    feature("optical_height_mean_um", "mean height", "µm"),
    feature("edge_steepness", "edge steepness", ""),
    feature("roughness_um", "roughness", "µm"),
    feature("halo_um", "halo", "µm"),
    feature("surrounding_noise_um", "surrounding noise", "µm"),
];

/// Which features to measure.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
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

    pub(super) fn measure(self, frame: &Frame, outline: &Outline, optics: Optics) -> Vec<f32> {
        let (pixel, height) = (optics.pixel_size_um, optics.um_per_radian());
        let (area, perimeter) = (outline.area(), outline.perimeter());
        let phase: Moments = outline.positions(frame).map(|position| frame.values[position]).collect();
        let mut values = vec![
            area * pixel * pixel,
            4.0 * PI * area / (perimeter * perimeter),
            pixel * outline.equivalent_diameter(),
            phase.largest * height,
            phase.variance() * height * height,
            energy(frame, outline),
        ];
        if self == Self::All {
            let (halo, background) = rings(frame, outline, optics);
            values.extend([
                phase.mean() * height,
                edge_gradient(frame, outline) * height / pixel,
                roughness(frame, outline) * height,
                halo.mean() * height,
                background.variance().sqrt() * height,
            ]);
        }
        values.into_iter().map(|value| value as f32).collect()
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

/// `√Σg²` of the symmetric co-occurrence matrix of neighbours within the object.
fn energy(frame: &Frame, outline: &Outline) -> f64 {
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
        .map(|(a, b)| u64::from(counts[a][b]) + u64::from(counts[b][a]));
    let (total, squares) =
        symmetric.fold((0, 0), |(total, squares), count| (total + count, squares + count * count));
    (squares as f64).sqrt() / total as f64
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

/// The phase in the halo and in the ring beyond it, without the pixels of other objects.
fn rings(frame: &Frame, outline: &Outline, optics: Optics) -> (Moments, Moments) {
    let [inner, outer] = HALO_UM.map(|um| optics.pixels_in(um));
    let (mut halo, mut background) = (Moments::default(), Moments::default());
    outline.surroundings(frame, optics.pixels_in(SURROUNDINGS_UM), |position, distance| {
        let phase = frame.values[position];
        if phase <= THRESHOLD_RAD && distance > inner {
            if distance <= outer { &mut halo } else { &mut background }.add(phase);
        }
    });
    (halo, background)
}
