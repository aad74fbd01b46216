//! The plane under a frame's objects.

use leukos_io::Frame;
use nalgebra::{Matrix3, Vector3};

/// Pixels sampled from a frame: enough to fix three numbers to a thousandth of a radian.
const SAMPLES: usize = 6000;
/// Rounds that drop the upper half, to get under objects that fill most of the frame.
const SINKING_ROUNDS: usize = 2;
const CLIPPING_ROUNDS: usize = 4;
/// Three standard deviations, in median absolute residuals.
const CLIP: f32 = 3.0 * 1.4826;
/// Background within this of the plane always counts, so that a clean frame keeps its pixels.
const NARROWEST_CLIP_RAD: f32 = 0.02;

/// `offset + across·x + down·y`
#[derive(Clone, Copy, Debug, Default)]
pub struct Plane {
    offset: f32,
    across: f32,
    down: f32,
}

impl Plane {
    /// Fits the pixels outside objects, which are found as the fit goes: they lie far off the plane.
    pub fn under(frame: &Frame) -> Self {
        let step = ((frame.values.len() / SAMPLES) as f64).sqrt().max(1.0) as usize;
        let rows = frame.values.chunks(frame.width).enumerate().step_by(step);
        let points = rows.flat_map(|(y, row)| {
            row.iter().enumerate().step_by(step).map(move |(x, &phase)| [x as f32, y as f32, phase])
        });
        let points: Vec<[f32; 3]> = points.filter(|point| point[2].is_finite()).collect();

        let mut kept = points.clone();
        let mut plane = Self::through(&kept);
        for round in 0..SINKING_ROUNDS + CLIPPING_ROUNDS {
            let residual = |&[x, y, phase]: &[f32; 3]| phase - plane.at(x, y);
            let range = if round < SINKING_ROUNDS {
                f32::MIN..=median(&mut kept.iter().map(residual).collect::<Vec<_>>())
            } else {
                let clip = (CLIP
                    * median(&mut kept.iter().map(|point| residual(point).abs()).collect::<Vec<_>>()))
                .max(NARROWEST_CLIP_RAD);
                -clip..=clip
            };
            kept = points.iter().filter(|point| range.contains(&residual(point))).copied().collect();
            plane = Self::through(&kept);
        }
        plane
    }

    /// Least squares through `[x, y, phase]`; level in any direction that the points leave open.
    pub fn through(points: &[[f32; 3]]) -> Self {
        let (mut normal, mut sums) =
            (Matrix3::<f64>::from_diagonal(&Vector3::new(1e-12, 1e-3, 1e-3)), Vector3::zeros());
        for &[x, y, phase] in points {
            let terms = Vector3::new(1.0, x.into(), y.into());
            normal += terms * terms.transpose();
            sums += terms * f64::from(phase);
        }
        let solved = normal.lu().solve(&sums).unwrap_or_default();
        Self { offset: solved[0] as f32, across: solved[1] as f32, down: solved[2] as f32 }
    }

    pub fn at(self, x: f32, y: f32) -> f32 {
        self.offset + self.across * x + self.down * y
    }

    pub fn subtract_from(self, frame: &mut Frame) {
        for (y, row) in frame.values.chunks_mut(frame.width).enumerate() {
            row.iter_mut().zip(0_i32..).for_each(|(phase, x)| *phase -= self.at(x as f32, y as f32));
        }
    }
}

/// The upper median; NaN of nothing.
pub fn median(values: &mut [f32]) -> f32 {
    if values.is_empty() {
        f32::NAN
    } else {
        *values.select_nth_unstable_by(values.len() / 2, f32::total_cmp).1
    }
}
