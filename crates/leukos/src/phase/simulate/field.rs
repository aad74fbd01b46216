//! The channel without cells: aberration, noise and the wall's fringes.

use std::f32::consts::TAU;

use rand::RngExt;
use rand_distr::StandardNormal;
use rand_pcg::Pcg64Mcg;

use super::microscope::PIXEL_UM;
use super::{Fault, HEIGHT, WIDTH};

const SHOT_NOISE_RAD: f32 = 0.025;
const FIXED_SPECKLE_RAD: f32 = 0.02;
const STRONG_SPECKLE_RAD: f32 = 0.2;
const FRINGE_RAD: f32 = 0.6;
const FRINGE_PERIOD_UM: f32 = 3.0;
const FRINGE_REACH_UM: f32 = 33.0;

/// What all frames share: a tilt, a slight curvature and the speckle of the optics.
pub fn aberration(random: &mut Pcg64Mcg) -> Vec<f32> {
    let [tilt_x, tilt_y, bowl] = [0.4_f32, 0.4, 0.08].map(|most| random.random_range(-most..most));
    let mut values = speckle(FIXED_SPECKLE_RAD, random);
    for (position, value) in values.iter_mut().enumerate() {
        let (x, y) =
            ((position % WIDTH) as f32 / WIDTH as f32 - 0.5, (position / WIDTH) as f32 / HEIGHT as f32 - 0.5);
        *value += tilt_x * x + tilt_y * y + bowl * (x * x + y * y);
    }
    values
}

/// One frame's background, for objects with the given fault.
pub fn empty_channel(aberration: &[f32], fault: Option<Fault>, random: &mut Pcg64Mcg) -> Vec<f32> {
    let mut values: Vec<f32> = aberration
        .iter()
        .map(|level| level + SHOT_NOISE_RAD * random.sample::<f32, _>(StandardNormal))
        .collect();
    let disturbance = match fault {
        Some(Fault::Noise) => speckle(STRONG_SPECKLE_RAD, random),
        Some(Fault::Border) => fringes(random),
        _ => Vec::new(),
    };
    values.iter_mut().zip(disturbance).for_each(|(value, disturbance)| *value += disturbance);
    values
}

/// Noise with grains about 1 µm wide.
fn speckle(deviation: f32, random: &mut Pcg64Mcg) -> Vec<f32> {
    let mut values: Vec<f32> = (0..WIDTH * HEIGHT).map(|_| random.sample(StandardNormal)).collect();
    for step in [1, WIDTH].repeat(4) {
        let mut shifted = values.clone();
        shifted.rotate_left(step);
        values.iter_mut().zip(shifted).for_each(|(value, shifted)| *value += shifted);
    }
    let found = (values.iter().map(|value| value * value).sum::<f32>() / values.len() as f32).sqrt();
    values.iter().map(|value| value * deviation / found).collect()
}

/// Light that the wall at the top scatters beats with the direct wave, and fades into the channel.
fn fringes(random: &mut Pcg64Mcg) -> Vec<f32> {
    let (shift, slant) = (random.random_range(0.0..TAU), random.random_range(-0.03..0.03));
    let fringe = |position: usize| {
        let depth_um = PIXEL_UM * ((position / WIDTH) as f32 + slant * (position % WIDTH) as f32);
        FRINGE_RAD
            * (-(depth_um / FRINGE_REACH_UM).powi(2)).exp()
            * (shift + TAU * depth_um / FRINGE_PERIOD_UM).sin()
    };
    (0..WIDTH * HEIGHT).map(fringe).collect()
}
