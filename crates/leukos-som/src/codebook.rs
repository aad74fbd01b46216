//! The nodes' weights, laid out for SIMD search and update.

use std::ops::Range;

use fearless_simd::{f32x16, prelude::*, u32x16};

pub const LANES: usize = 16;
/// Fills the last vector: no row is near it.
const FAR: f32 = 1e30;

/// A row's nearest node.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Hit {
    /// The node; of equally near ones, the first.
    pub node: usize,
    /// The Euclidean distance to it: the quantization error.
    pub error: f32,
}

#[derive(Clone, Copy, Debug)]
#[repr(align(64))]
struct Vector([f32; LANES]);

/// Sixteen nodes side by side: `[group of nodes][dimension][lane]`.
#[derive(Clone, Debug)]
pub struct Codebook {
    vectors: Vec<Vector>,
    pub dimensions: usize,
}

impl Codebook {
    pub fn new(weights: &[f32], dimensions: usize) -> Self {
        let mut vectors =
            vec![Vector([FAR; LANES]); (weights.len() / dimensions).div_ceil(LANES) * dimensions];
        for (index, &weight) in weights.iter().enumerate() {
            let (node, dimension) = (index / dimensions, index % dimensions);
            vectors[node / LANES * dimensions + dimension].0[node % LANES] = weight;
        }
        Self { vectors, dimensions }
    }

    pub fn weights(&self, node: usize) -> impl Iterator<Item = f32> {
        self.vectors[node / LANES * self.dimensions..][..self.dimensions]
            .iter()
            .map(move |vector| vector.0[node % LANES])
    }

    /// Searches for several rows at once, so that each weight is loaded once for all.
    ///
    /// Differences are squared directly: expanding the square is faster, but cancels.
    #[inline(always)]
    pub fn nearest<S: Simd, const ROWS: usize>(&self, simd: S, rows: [&[f32]; ROWS]) -> [Hit; ROWS] {
        let rows = rows.map(|row| &row[..self.dimensions]);
        let mut best = [(f32x16::splat(simd, f32::INFINITY), u32x16::splat(simd, 0)); ROWS];
        for (group, vectors) in self.vectors.chunks_exact(self.dimensions).enumerate() {
            let mut sums = [f32x16::splat(simd, 0.0); ROWS];
            for (dimension, vector) in vectors.iter().enumerate() {
                let weights = f32x16::load_array_ref(simd, &vector.0);
                for (sum, row) in sums.iter_mut().zip(rows) {
                    let difference = weights - row[dimension];
                    *sum = difference.mul_add(difference, *sum);
                }
            }
            for ((least, groups), sum) in best.iter_mut().zip(sums) {
                *groups = sum.simd_lt(*least).select(u32x16::splat(simd, group as u32), *groups);
                *least = sum.min(*least);
            }
        }
        let mut hits = [Hit { node: 0, error: 0.0 }; ROWS];
        let lanes = u32x16::load_array(simd, std::array::from_fn(|lane| lane as u32));
        for (hit, (least, groups)) in hits.iter_mut().zip(best) {
            let smallest = least.reduce_min();
            let nodes =
                least.simd_gt(smallest).select(u32x16::splat(simd, u32::MAX), groups * LANES as u32 + lanes);
            *hit = Hit { node: nodes.reduce_min() as usize, error: smallest.sqrt() };
        }
        hits
    }

    /// Moves each node of `groups` its share of the way to `row`. `shares` has one per node of the map.
    #[inline(always)]
    pub fn pull<S: Simd>(&mut self, simd: S, row: &[f32], groups: Range<usize>, shares: &[f32]) {
        let vectors = self.vectors[groups.start * self.dimensions..].chunks_exact_mut(self.dimensions);
        for (vectors, shares) in vectors.zip(&shares.as_chunks().0[groups]) {
            let shares = f32x16::load_array_ref(simd, shares);
            for (vector, &value) in vectors.iter_mut().zip(row) {
                let weights = f32x16::load_array_ref(simd, &vector.0);
                (f32x16::splat(simd, value) - weights).mul_add(shares, weights).store_array(&mut vector.0);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use fearless_simd::{Level, dispatch};
    use rand::{RngExt, SeedableRng};
    use rand_pcg::Pcg64Mcg;

    use super::*;

    #[test]
    fn search_equals_a_naive_one_with_ties_on_every_instruction_set() {
        let levels = [
            Level::new(),
            #[cfg(target_arch = "x86_64")]
            Level::new().as_avx2().map_or(Level::baseline(), Level::Avx2),
            Level::baseline(),
        ];
        let mut random = Pcg64Mcg::seed_from_u64(2);
        for _ in 0..300 {
            let (nodes, dimensions) = (random.random_range(1..90), random.random_range(1..20));
            // Small integers make the sums exact and ties frequent.
            let mut draw = |count: usize| {
                (0..count * dimensions).map(|_| random.random_range(-2..3) as f32).collect::<Vec<_>>()
            };
            let (weights, rows) = (draw(nodes), [draw(1), draw(1), draw(1)]);
            let expected = rows.each_ref().map(|row| {
                let distance =
                    |node: &[f32]| node.iter().zip(row).map(|(a, b)| (a - b) * (a - b)).sum::<f32>().sqrt();
                let (node, error) = weights
                    .chunks(dimensions)
                    .map(distance)
                    .enumerate()
                    .min_by(|a, b| a.1.total_cmp(&b.1))
                    .unwrap();
                Hit { node, error }
            });
            let codebook = Codebook::new(&weights, dimensions);
            for &level in &levels {
                assert_eq!(
                    dispatch!(level, simd => codebook.nearest(simd, rows.each_ref().map(Vec::as_slice))),
                    expected
                );
            }
        }
    }
}
