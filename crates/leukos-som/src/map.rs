//! The map: online training, quantization errors and the distance map.

use fearless_simd::{Level, Simd, dispatch};
use rayon::prelude::*;

use crate::codebook::{Codebook, LANES};
use crate::lattice::ROW_SPACING;
use crate::statistics::Spread;
use crate::{Hit, Lattice};

/// Beyond this many σ the Gaussian is under 3·10⁻⁷, and an update would be lost in rounding.
const REACH: f32 = 5.5;
const ROWS_AT_ONCE: usize = 4;
const ROWS_PER_TASK: usize = 256;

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
    fn at(self, done: f32) -> [f32; 2] {
        match self {
            Self::Asymptotic { sigma, rate } => [sigma, rate].map(|start| start / (1.0 + 2.0 * done)),
            Self::Geometric { sigma, rate } => {
                [sigma, rate].map(|[start, end]| start * (end / start).powf(done))
            }
        }
    }
}

/// A self-organizing map with a Gaussian neighbourhood and Euclidean distance.
#[derive(Clone, Debug)]
pub struct Map {
    lattice: Lattice,
    codebook: Codebook,
}

impl Map {
    /// A map with the given weights, one node after another.
    ///
    /// # Panics
    /// If `weights` is empty or not the same length for every node.
    pub fn new(lattice: Lattice, weights: &[f32]) -> Self {
        assert!(
            !weights.is_empty() && weights.len().is_multiple_of(lattice.nodes()),
            "each node needs its weights"
        );
        Self { lattice, codebook: Codebook::new(weights, weights.len() / lattice.nodes()) }
    }

    /// Lays the nodes out on the first two principal components, two deviations either side of the mean.
    pub(crate) fn spanning(lattice: Lattice, spread: &Spread) -> Self {
        let along = |index: usize, count: usize, axis: usize, dimension: usize| {
            let Some(component) = spread.components.get(axis).filter(|_| count > 1) else { return 0.0 };
            (4.0 * index as f64 / (count - 1) as f64 - 2.0)
                * component.variance.sqrt()
                * component.direction[dimension]
        };
        let weights = (0..lattice.nodes()).flat_map(|node| {
            spread.mean.iter().enumerate().map(move |(dimension, mean)| {
                let (column, row) = (node / lattice.rows(), node % lattice.rows());
                (mean
                    + along(column, lattice.columns(), 0, dimension)
                    + along(row, lattice.rows(), 1, dimension)) as f32
            })
        });
        Self::new(lattice, &weights.collect::<Vec<_>>())
    }

    /// Where the nodes lie.
    pub fn lattice(&self) -> Lattice {
        self.lattice
    }

    /// Values in a row.
    pub fn dimensions(&self) -> usize {
        self.codebook.dimensions
    }

    /// One node's weights.
    pub fn node(&self, node: usize) -> impl Iterator<Item = f32> {
        self.codebook.weights(node)
    }

    /// All weights, one node after another.
    pub fn weights(&self) -> Vec<f32> {
        (0..self.lattice.nodes()).flat_map(|node| self.node(node)).collect()
    }

    /// Online training: `steps` updates, with the rows that `order` numbers, in that order.
    pub fn train(
        &mut self,
        rows: &[f32],
        order: impl Iterator<Item = usize>,
        steps: usize,
        schedule: Schedule,
    ) {
        let dimensions = self.dimensions();
        let mut neighbourhood = Neighbourhood::new(self.lattice);
        dispatch!(Level::new(), simd => for (step, index) in order.take(steps).enumerate() {
            let row = &rows[index * dimensions..][..dimensions];
            let [winner] = self.codebook.nearest(simd, [row]);
            let groups = neighbourhood.centre_on(winner.node, schedule.at(step as f32 / steps as f32));
            self.codebook.pull(simd, row, groups, &neighbourhood.shares);
        });
    }

    /// Each row's nearest node and quantization error, found on all cores.
    pub fn hits(&self, rows: &[f32]) -> Vec<Hit> {
        let mut hits = vec![Hit { node: 0, error: 0.0 }; rows.len() / self.dimensions()];
        let tasks =
            hits.par_chunks_mut(ROWS_PER_TASK).zip(rows.par_chunks(ROWS_PER_TASK * self.dimensions()));
        tasks.for_each(|(hits, rows)| dispatch!(Level::new(), simd => self.search(simd, rows, hits)));
        hits
    }

    #[inline(always)]
    fn search<S: Simd>(&self, simd: S, rows: &[f32], hits: &mut [Hit]) {
        let dimensions = self.dimensions();
        for (hits, rows) in hits.chunks_mut(ROWS_AT_ONCE).zip(rows.chunks(ROWS_AT_ONCE * dimensions)) {
            let rows = std::array::from_fn(|index| &rows[index.min(hits.len() - 1) * dimensions..]);
            let found: [Hit; ROWS_AT_ONCE] = self.codebook.nearest(simd, rows);
            hits.copy_from_slice(&found[..hits.len()]);
        }
    }

    /// Each node's mean distance to its neighbours' weights: low where the data are dense.
    pub fn distance_map(&self) -> Vec<f32> {
        let distance =
            |a, b| self.node(a).zip(self.node(b)).map(|(a, b)| (a - b) * (a - b)).sum::<f32>().sqrt();
        let mean = |node| {
            let distances: Vec<f32> =
                self.lattice.neighbours(node).map(|other| distance(node, other)).collect();
            distances.iter().sum::<f32>() / distances.len().max(1) as f32
        };
        (0..self.lattice.nodes()).map(mean).collect()
    }
}

/// The Gaussian around a winner. It factors into a part along the rows and a part across them.
struct Neighbourhood {
    lattice: Lattice,
    /// The learning rate times the Gaussian, for each node.
    shares: Vec<f32>,
    /// The Gaussian by half-steps along a row.
    along: Vec<f32>,
    /// The rate times the Gaussian by row: for rows that are not shifted, and for those that are.
    across: [Vec<f32>; 2],
}

impl Neighbourhood {
    fn new(lattice: Lattice) -> Self {
        let shares = vec![0.0; lattice.nodes().next_multiple_of(LANES)];
        Self {
            lattice,
            shares,
            along: Vec::new(),
            across: [vec![0.0; lattice.rows()], vec![0.0; lattice.rows()]],
        }
    }

    /// Returns the groups of nodes that the Gaussian reaches; only their shares are set.
    #[inline(always)]
    fn centre_on(&mut self, winner: usize, [sigma, rate]: [f32; 2]) -> std::ops::Range<usize> {
        let (lattice, rows) = (self.lattice, self.lattice.rows());
        let (column, row) = (winner / rows, winner % rows);
        let reach = ((REACH * sigma) as usize + 1).min(lattice.columns());
        self.along.clear();
        self.along.extend(gaussian(0.5, sigma).take(2 * reach + 2));
        for (distance, value) in gaussian(ROW_SPACING, sigma).take(rows).enumerate() {
            for other in
                [row.wrapping_sub(distance), row + distance].into_iter().filter(|&other| other < rows)
            {
                self.across[usize::from(lattice.shift(other) < 0.0)][other] = rate * value;
            }
        }

        let columns = column.saturating_sub(reach)..lattice.columns().min(column + reach + 1);
        let groups = columns.start * rows / LANES..(columns.end * rows).div_ceil(LANES);
        self.shares[groups.start * LANES..groups.end * LANES].fill(0.0);
        let centre = 2 * column + usize::from(lattice.shift(row) == 0.0);
        for other in columns {
            let (plain, shifted) =
                (self.along[centre.abs_diff(2 * other + 1)], self.along[centre.abs_diff(2 * other)]);
            let shares = self.shares[other * rows..][..rows].iter_mut();
            for (share, (in_plain, in_shifted)) in shares.zip(self.across[0].iter().zip(&self.across[1])) {
                *share = plain * in_plain + shifted * in_shifted;
            }
        }
        groups
    }
}

/// `exp(−(k·step)² / 2σ²)` for k = 0, 1, 2…, with one exponential. It is zero past its reach.
#[inline(always)]
fn gaussian(step: f32, sigma: f32) -> impl Iterator<Item = f32> {
    let base = f64::from(-step * step / (2.0 * sigma * sigma)).exp();
    let terms = std::iter::successors(Some((1.0, base)), move |&(value, ratio)| {
        (value > 1e-8).then_some((value * ratio, ratio * base * base))
    });
    terms.map(|(value, _)| if value > 1e-8 { value as f32 } else { 0.0 }).chain(std::iter::repeat(0.0))
}
