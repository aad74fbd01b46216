//! The focus test, which needs no reference.
//!
//! In focus, a cell's phase falls to the background at once, or trails off as the optics blur it.
//! Defocus instead draws the edge out into a ramp about `√(λz)` wide, which ends in a dip below the
//! background. So the phase just outside the edge is high while the phase further out is not.

use super::Optics;

/// The edge is where the phase has this share of the object's mean.
const EDGE_LEVEL: f32 = 0.45;
/// Distances from that edge at 530 nm: on the ramp, and in the dip.
const RAMP_UM: [f32; 2] = [0.35, 0.7];
const DIP_UM: [f32; 3] = [1.4, 1.75, 2.1];
/// The profile reaches this far into the object and out of it, and is background from the third distance on.
const INSIDE_UM: f64 = 2.0;
pub const OUTSIDE_UM: f64 = 4.6;
const BACKGROUND_UM: f64 = 3.2;
/// Simulated cells with sharp and with soft edges stay under this in focus, and are over it 15 µm away.
const MOST_SPREAD: f32 = 0.22;
/// The test is for suspended cells, on a flat background, in pixels that resolve the ramp.
const LARGEST_DIAMETER_UM: f64 = 20.0;
const HIGHEST_BACKGROUND: f32 = 0.08;
const LARGEST_PIXEL_UM: f64 = 0.55;

/// Whether a [`Cell::defocus`](super::Cell::defocus) fails the test. An object that was not tested passes.
pub fn is_blurred(defocus: f32) -> bool {
    defocus > 1.0
}

/// The mean phase at each whole number of pixels from an object's outline.
pub struct Profile {
    /// Weighted sums, and weights.
    bins: Vec<[f32; 2]>,
    /// The outline's bin.
    outline: usize,
    optics: Optics,
}

impl Profile {
    pub fn new(optics: Optics) -> Self {
        let outline = optics.pixels_in(INSIDE_UM).ceil() as usize;
        Self { bins: vec![[0.0; 2]; outline + optics.pixels_in(OUTSIDE_UM) as usize + 2], outline, optics }
    }

    /// Shares a pixel between two bins. `distance` is in pixels, and negative inside.
    pub fn add(&mut self, distance: f32, phase: f32) {
        let place = distance + self.outline as f32;
        if let Some([before, after, ..]) = self.bins.get_mut(place as usize..).filter(|_| place >= 0.0) {
            let share = place - place as usize as f32;
            *before = [before[0] + (1.0 - share) * phase, before[1] + 1.0 - share];
            *after = [after[0] + share * phase, after[1] + share];
        }
    }

    /// The phase on the ramp less that in the dip, as a share of the object's; and that over its limit, or NaN
    /// where the test does not apply.
    pub fn spread(&self, mean_phase: f32, diameter_um: f64) -> [f32; 2] {
        let far = &self.bins[self.outline + self.optics.pixels_in(BACKGROUND_UM) as usize..];
        let [sum, weight] = far.iter().fold([0.0; 2], |[sum, weight], bin| [sum + bin[0], weight + bin[1]]);
        let background = sum / weight.max(1.0);
        let height = (mean_phase - background).max(0.1);
        let level = |bin: usize| match self.bins.get(bin) {
            Some(&[sum, weight]) if weight > 0.0 => (sum / weight - background) / height,
            _ => f32::from(bin < self.outline),
        };
        let below = (1..self.bins.len()).find(|&bin| level(bin) < EDGE_LEVEL).unwrap_or(self.bins.len());
        let edge = below as f32
            - ((EDGE_LEVEL - level(below)) / (level(below - 1) - level(below)).max(1e-6)).clamp(0.0, 1.0);
        let scale = self.optics.pixels_in((self.optics.wavelength_nm / Optics::PAPER.wavelength_nm).sqrt());
        let mean_at = |distances: &[f32]| {
            let at = |place: f32| {
                level(place as usize) + place.fract() * (level(place as usize + 1) - level(place as usize))
            };
            distances.iter().map(|um| at(edge + um * scale)).sum::<f32>() / distances.len() as f32
        };
        let spread = mean_at(&RAMP_UM) - mean_at(&DIP_UM);
        let applies = diameter_um <= LARGEST_DIAMETER_UM
            && self.optics.pixel_size_um <= LARGEST_PIXEL_UM
            && background < HIGHEST_BACKGROUND * height;
        [spread, if applies { spread.max(0.0) / MOST_SPREAD } else { f32::NAN }]
    }
}
