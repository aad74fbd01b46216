//! Schedules, and online training.

use fearless_simd::{Level, dispatch, f32x16, prelude::*};

use crate::codebook::{Codebook, FAR, LANES, Vector};
use crate::metric::specialised;
use crate::neighbourhood::Kernel;
use crate::{Map, Metric, Neighbourhood};

/// Beyond this many σ the Gaussian is under 3·10⁻⁷, and an update would be lost in rounding.
const CUT: f32 = 5.5;

/// How the neighbourhood's width σ, in lattice steps, and the learning rate fall during training.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Schedule {
    /// Both fall as `start / (1 + 2t/T)`: the paper's schedule, and MiniSom's default.
    Asymptotic {
        /// σ at the start.
        sigma: f32,
        /// The learning rate at the start.
        rate: f32,
    },
    /// Both fall by a constant factor each step.
    Geometric {
        /// σ at the start and at the end.
        sigma: [f32; 2],
        /// The learning rate at the start and at the end.
        rate: [f32; 2],
    },
}

impl Schedule {
    /// σ and the learning rate when the share `done` of training is over.
    #[inline(always)]
    pub fn at(self, done: f32) -> [f32; 2] {
        match self {
            Self::Asymptotic { sigma, rate } => [sigma, rate].map(|start| start / (1.0 + 2.0 * done)),
            Self::Geometric { sigma, rate } => {
                [sigma, rate].map(|[start, end]| start * (end / start).powf(done))
            }
        }
    }
}

impl Map {
    /// Online training from the present weights: `steps` updates, with the rows that `order` numbers, in that order.
    pub fn train(
        &mut self,
        rows: &[f32],
        order: impl Iterator<Item = usize>,
        steps: usize,
        neighbourhood: Neighbourhood,
        schedule: Schedule,
    ) {
        let (dimensions, metric) = (self.dimensions(), self.metric());
        let (rows, kernel) =
            (metric.prepare(rows, dimensions), Kernel::new(neighbourhood, self.lattice(), CUT));
        // The hat pushes idle nodes away without end, unless they are held within the rows' range.
        let limit = (neighbourhood == Neighbourhood::MexicanHat)
            .then(|| rows.iter().fold(0.0, |most, value| value.abs().max(most)));
        let mut codebook = Codebook::new(self.weights(), dimensions);
        dispatch!(Level::new(), simd => for (step, index) in order.take(steps).enumerate() {
            let row = &rows[index * dimensions..][..dimensions];
            let [sigma, rate] = schedule.at(step as f32 / steps as f32);
            let [winner] = specialised!(metric, METRIC => codebook.nearest::<_, 1, 6>(simd, METRIC, [row]));
            let reached = kernel.reached(winner.node..winner.node + 1, sigma);
            for group in reached.start / LANES..reached.end.div_ceil(LANES) {
                let vectors = &mut codebook.vectors[group * dimensions..][..dimensions];
                pull(simd, vectors, row, kernel.shares(simd, winner.node, group, sigma) * rate);
                if metric == Metric::Cosine || limit.is_some() {
                    confine(simd, vectors, limit.filter(|_| metric != Metric::Cosine));
                }
            }
        });
        *self = Self::new(self.lattice(), metric, &codebook.weights());
    }
}

/// Moves each node its share of the way to `row`.
#[inline(always)]
fn pull<S: Simd>(simd: S, vectors: &mut [Vector], row: &[f32], shares: f32x16<S>) {
    for (vector, &value) in vectors.iter_mut().zip(row) {
        let weights = vector.load(simd);
        (f32x16::splat(simd, value) - weights).mul_add(shares, weights).store_array(&mut vector.0);
    }
}

/// Keeps weights within `±limit`, or without one at length 1.
#[inline(always)]
fn confine<S: Simd>(simd: S, vectors: &mut [Vector], limit: Option<f32>) {
    let mut squares = f32x16::splat(simd, f32::MIN_POSITIVE);
    for vector in &*vectors {
        squares = Metric::Euclidean.add(squares, vector.load(simd));
    }
    let lengths = squares.sqrt();
    for vector in vectors {
        let weights = vector.load(simd);
        let confined = match limit {
            Some(limit) => weights.max(-limit).min(limit),
            None => weights / lengths,
        };
        weights.simd_lt(FAR).select(confined, weights).store_array(&mut vector.0);
    }
}
