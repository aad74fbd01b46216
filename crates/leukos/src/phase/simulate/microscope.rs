//! Image formation: a thin object's wave, propagated to the focal plane and cut by the pupil.

use std::f32::consts::TAU;
use std::sync::Arc;

use rustfft::num_complex::Complex32;
use rustfft::{Fft, FftPlanner};

use crate::phase::Optics;

/// Pixels along each side of the square in which one object is imaged: 44 µm, so that the rings of
/// a defocused cell do not wrap around.
pub const SIDE: usize = 128;
pub const PIXEL_UM: f32 = Optics::PAPER.pixel_size_um as f32;
pub const WAVELENGTH_UM: f32 = Optics::PAPER.wavelength_nm as f32 / 1e3;
const MEDIUM_INDEX: f32 = 1.337;
const APERTURE: f32 = 0.55;

pub struct Microscope {
    forward: Arc<dyn Fft<f32>>,
    inverse: Arc<dyn Fft<f32>>,
    /// For each spatial frequency, the pupil's transmission and the phase per µm of propagation.
    spectrum: Vec<(f32, f32)>,
}

impl Microscope {
    pub fn new() -> Self {
        let frequency = |index: usize| index.min(SIDE - index) as f32 / (SIDE as f32 * PIXEL_UM);
        let (in_medium, cutoff) = (MEDIUM_INDEX / WAVELENGTH_UM, APERTURE / WAVELENGTH_UM);
        let spectrum = (0..SIDE * SIDE).map(|index| {
            let radial = frequency(index / SIDE).hypot(frequency(index % SIDE));
            // A soft rim, as a hologram's sideband filter has.
            let pupil = (-(radial / (0.85 * cutoff)).powi(6)).exp();
            (
                if pupil > 1e-6 { pupil } else { 0.0 },
                TAU * ((in_medium.powi(2) - radial.powi(2)).sqrt() - in_medium),
            )
        });
        let mut planner = FftPlanner::new();
        Self {
            forward: planner.plan_fft_forward(SIDE),
            inverse: planner.plan_fft_inverse(SIDE),
            spectrum: spectrum.collect(),
        }
    }

    /// The unwrapped phase seen when an object that delays light by `delay` radians is out of focus.
    pub fn image(&self, delay: &[f32], defocus_um: f32) -> Vec<f32> {
        let transfer: Vec<_> = self
            .spectrum
            .iter()
            .map(|&(pupil, rate)| Complex32::from_polar(pupil / (SIDE * SIDE) as f32, rate * defocus_um))
            .collect();
        let wave = self.filter(delay.iter().map(|&delay| Complex32::cis(delay)).collect(), &transfer);
        // The phase propagated by itself (Rytov's approximation) is within π of the wave's, and so unwraps it.
        let guide = self.filter(delay.iter().map(|&delay| delay.into()).collect(), &transfer);
        wave.iter()
            .zip(guide)
            .map(|(wave, guide)| wave.arg() + TAU * ((guide.re - wave.arg()) / TAU).round())
            .collect()
    }

    /// The angular-spectrum method. `transfer` is symmetric, so the spectrum may stay transposed.
    fn filter(&self, field: Vec<Complex32>, transfer: &[Complex32]) -> Vec<Complex32> {
        let both_axes = |fft: &dyn Fft<f32>, mut rows: Vec<Complex32>| {
            fft.process(&mut rows);
            let mut columns: Vec<_> =
                (0..SIDE * SIDE).map(|index| rows[index % SIDE * SIDE + index / SIDE]).collect();
            fft.process(&mut columns);
            columns
        };
        let spectrum =
            both_axes(&*self.forward, field).into_iter().zip(transfer).map(|(value, factor)| value * factor);
        both_axes(&*self.inverse, spectrum.collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A weak phase grating turns into an amplitude grating at a quarter of its Talbot length, and
    /// comes back inverted at half.
    #[test]
    fn a_grating_shows_the_talbot_effect() {
        let period_um = 16.0 * PIXEL_UM;
        let talbot_um = 2.0 * MEDIUM_INDEX * period_um * period_um / WAVELENGTH_UM;
        let grating: Vec<f32> =
            (0..SIDE * SIDE).map(|index| 0.01 * (TAU * (index % SIDE) as f32 / 16.0).cos()).collect();
        for (share, contrast) in [(0.0, 1.0), (0.25, 0.0), (0.5, -1.0)] {
            let image = Microscope::new().image(&grating, share * talbot_um);
            assert!(
                image
                    .iter()
                    .zip(&grating)
                    .all(|(seen, true_phase)| (seen - contrast * true_phase).abs() < 2e-4),
                "{share}"
            );
        }
    }
}
