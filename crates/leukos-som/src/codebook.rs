//! Weights laid out for SIMD, and the kernels that go through all of them.

use fearless_simd::{f32x16, prelude::*, u32x16};

use crate::Metric;

pub const LANES: usize = 16;
/// Fills the last vectors: no row is near it.
pub const FAR: f32 = 1e30;

/// A row's nearest node.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Hit {
    /// The node; of equally near ones, the first.
    pub node: usize,
    /// The distance to it: the quantization error.
    pub error: f32,
}

#[derive(Clone, Copy, Debug)]
#[repr(align(64))]
pub struct Vector(pub [f32; LANES]);

impl Vector {
    #[inline(always)]
    pub fn load<S: Simd>(&self, simd: S) -> f32x16<S> {
        f32x16::load_array_ref(simd, &self.0)
    }
}

/// Sixteen nodes side by side: `[group of nodes][dimension][lane]`.
#[derive(Clone, Debug)]
pub struct Codebook {
    pub vectors: Vec<Vector>,
    pub dimensions: usize,
    pub nodes: usize,
}

/// 0 to 15.
#[inline(always)]
pub fn lanes<S: Simd>(simd: S) -> u32x16<S> {
    u32x16::load_array(simd, std::array::from_fn(|lane| lane as u32))
}

/// The first `count` values, then zeros. It is quickest where `values` run on for a whole vector.
#[inline(always)]
pub fn leading<S: Simd>(simd: S, values: &[f32], count: usize) -> f32x16<S> {
    let loaded = match values.first_chunk() {
        Some(whole) => f32x16::load_array_ref(simd, whole),
        None => {
            let mut padded = [0.0; LANES];
            padded[..values.len()].copy_from_slice(values);
            f32x16::load_array(simd, padded)
        }
    };
    lanes(simd).simd_lt(count as u32).select(loaded, f32x16::splat(simd, 0.0))
}

/// The least of some sums, and the lowest of the nodes that have it.
#[inline(always)]
pub fn least<S: Simd>(simd: S, sums: f32x16<S>, nodes: u32x16<S>) -> Hit {
    let error = sums.reduce_min();
    Hit {
        node: sums.simd_gt(error).select(u32x16::splat(simd, u32::MAX), nodes).reduce_min() as usize,
        error,
    }
}

impl Codebook {
    pub fn new(weights: &[f32], dimensions: usize) -> Self {
        Self::padded(weights, dimensions, 1, FAR)
    }

    /// With a multiple of `groups` groups, filled up with `padding`.
    pub fn padded(weights: &[f32], dimensions: usize, groups: usize, padding: f32) -> Self {
        let nodes = weights.len() / dimensions;
        let mut vectors =
            vec![Vector([padding; LANES]); nodes.div_ceil(LANES).next_multiple_of(groups) * dimensions];
        for (node, weights) in weights.chunks(dimensions).enumerate() {
            let vectors = vectors[node / LANES * dimensions..].iter_mut();
            vectors.zip(weights).for_each(|(vector, &weight)| vector.0[node % LANES] = weight);
        }
        Self { vectors, dimensions, nodes }
    }

    #[inline(always)]
    pub fn group(&self, group: usize) -> &[Vector] {
        &self.vectors[group * self.dimensions..][..self.dimensions]
    }

    /// One node after another.
    pub fn weights(&self) -> Vec<f32> {
        let mut weights = Vec::with_capacity(self.nodes * self.dimensions);
        for node in 0..self.nodes {
            weights.extend(self.group(node / LANES).iter().map(|vector| vector.0[node % LANES]));
        }
        weights
    }

    /// The metric's sums between some rows and the nodes of some groups. Each weight is loaded once for all rows.
    #[inline(always)]
    pub fn sums<S: Simd, const ROWS: usize, const GROUPS: usize>(
        &self,
        simd: S,
        metric: Metric,
        rows: [&[f32]; ROWS],
        groups: [usize; GROUPS],
    ) -> [[f32x16<S>; GROUPS]; ROWS] {
        let rows: [&[f32]; ROWS] = std::array::from_fn(|row| &rows[row][..self.dimensions]);
        let groups: [&[Vector]; GROUPS] = std::array::from_fn(|group| self.group(groups[group]));
        let mut sums = [[f32x16::splat(simd, 0.0); GROUPS]; ROWS];
        for dimension in 0..self.dimensions {
            for (sums, row) in sums.iter_mut().zip(&rows) {
                for (sum, group) in sums.iter_mut().zip(&groups) {
                    *sum = metric.add(*sum, group[dimension].load(simd) - row[dimension]);
                }
            }
        }
        sums
    }

    /// Each row's nearest node, with the metric's sum in the place of the error.
    #[inline(always)]
    pub fn nearest<S: Simd, const ROWS: usize, const GROUPS: usize>(
        &self,
        simd: S,
        metric: Metric,
        rows: [&[f32]; ROWS],
    ) -> [Hit; ROWS] {
        let mut best = [(f32x16::splat(simd, f32::INFINITY), u32x16::splat(simd, 0)); ROWS];
        let count = self.nodes.div_ceil(LANES);
        for first in (0..count).step_by(GROUPS) {
            let groups: [usize; GROUPS] = std::array::from_fn(|offset| (first + offset).min(count - 1));
            for ((least, winners), sums) in best.iter_mut().zip(self.sums(simd, metric, rows, groups)) {
                for (sum, group) in sums.into_iter().zip(groups) {
                    *winners = sum.simd_lt(*least).select(u32x16::splat(simd, group as u32), *winners);
                    *least = sum.min(*least);
                }
            }
        }
        let mut hits = [Hit::default(); ROWS];
        for (hit, (sums, groups)) in hits.iter_mut().zip(best) {
            *hit = least(simd, sums, groups * LANES as u32 + lanes(simd));
            hit.node = hit.node.min(self.nodes - 1);
        }
        hits
    }

    /// The metric's sum for each node, over the row's values that are not NaN.
    #[inline(always)]
    pub fn partial_sums<S: Simd>(&self, simd: S, metric: Metric, row: &[f32]) -> Vec<f32> {
        let mut all = Vec::with_capacity(self.nodes + LANES);
        for vectors in self.vectors.chunks(self.dimensions) {
            let mut sums = f32x16::splat(simd, 0.0);
            for (vector, &value) in vectors.iter().zip(row) {
                if !value.is_nan() {
                    sums = metric.add(sums, vector.load(simd) - value);
                }
            }
            all.extend(sums.to_array());
        }
        all.truncate(self.nodes);
        all
    }
}
