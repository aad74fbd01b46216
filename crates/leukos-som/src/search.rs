//! Exact search for the nearest node, in the way that suits the map. `docs/kernels.md` explains the three.

use fearless_simd::{Level, Simd, dispatch};

use crate::codebook::Codebook;
use crate::metric::specialised;
use crate::{Hit, Metric};

mod boxes;
pub(crate) mod products;

use boxes::Boxes;
use products::Products;

/// Boxes pay with many nodes in few dimensions, and products in many dimensions.
const FEWEST_BOXED_NODES: usize = 400;
const FEWEST_PRODUCT_DIMENSIONS: usize = 12;
const ROWS_AT_ONCE: usize = 4;

#[derive(Clone, Debug)]
pub struct Search {
    pub codebook: Codebook,
    metric: Metric,
    shortcut: Option<Shortcut>,
}

#[derive(Clone, Debug)]
enum Shortcut {
    Boxes(Boxes),
    Products(Products),
}

impl Search {
    pub fn new(weights: &[f32], dimensions: usize, metric: Metric) -> Self {
        let codebook = Codebook::new(weights, dimensions);
        let shortcut = match metric {
            _ if dimensions <= boxes::MOST_DIMENSIONS && codebook.nodes >= FEWEST_BOXED_NODES => {
                Some(Shortcut::Boxes(Boxes::new(weights, dimensions)))
            }
            Metric::Euclidean | Metric::Cosine if dimensions >= FEWEST_PRODUCT_DIMENSIONS => {
                Some(Shortcut::Products(Products::new(weights, dimensions)))
            }
            _ => None,
        };
        Self { codebook, metric, shortcut }
    }

    /// Fills in each row's hit, on this thread.
    pub fn run(&self, level: Level, rows: &[f32], hits: &mut [Hit]) {
        let rows = &*self.metric.prepare(rows, self.codebook.dimensions);
        match &self.shortcut {
            Some(Shortcut::Boxes(boxes)) => boxes.search(level, self.metric, rows, hits),
            Some(Shortcut::Products(products)) => {
                dispatch!(level, simd => products.search(simd, &self.codebook, rows, hits))
            }
            None => {
                specialised!(self.metric, METRIC => dispatch!(level, simd => self.directly(simd, METRIC, rows, hits)))
            }
        }
        hits.iter_mut().for_each(|hit| hit.error = self.metric.finish(hit.error));
    }

    #[inline(always)]
    fn directly<S: Simd>(&self, simd: S, metric: Metric, rows: &[f32], hits: &mut [Hit]) {
        let dimensions = self.codebook.dimensions;
        for (hits, rows) in hits.chunks_mut(ROWS_AT_ONCE).zip(rows.chunks(ROWS_AT_ONCE * dimensions)) {
            let rows = std::array::from_fn(|index| &rows[index.min(hits.len() - 1) * dimensions..]);
            hits.copy_from_slice(
                &self.codebook.nearest::<S, ROWS_AT_ONCE, 1>(simd, metric, rows)[..hits.len()],
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_pcg::Pcg64Mcg;

    use super::*;

    fn check(weights: &[f32], rows: &[f32], dimensions: usize, metric: Metric, tolerance: f32) {
        let levels = [
            Level::new(),
            #[cfg(target_arch = "x86_64")]
            Level::new().as_avx2().map_or(Level::baseline(), Level::Avx2),
            Level::baseline(),
        ];
        let search = Search::new(&metric.prepare(weights, dimensions), dimensions, metric);
        for level in levels {
            let mut hits = vec![Hit::default(); rows.len() / dimensions];
            search.run(level, rows, &mut hits);
            for (row, hit) in rows.chunks(dimensions).zip(hits) {
                let all: Vec<f32> =
                    weights.chunks(dimensions).map(|node| metric.distance(row, node)).collect();
                let (node, &error) = all.iter().enumerate().min_by(|a, b| a.1.total_cmp(b.1)).unwrap();
                assert!(
                    (hit.error - error).abs() <= tolerance * error,
                    "{metric:?} {dimensions}: {hit:?} for {error}"
                );
                assert!(
                    hit.node == node || all[hit.node] < error * (1.0 + tolerance),
                    "{metric:?} {dimensions}"
                );
            }
        }
    }

    #[test]
    fn every_way_equals_brute_force_with_ties_on_every_instruction_set() {
        let mut random = Pcg64Mcg::seed_from_u64(2);
        for turn in 0..240 {
            let (nodes, count) = (random.random_range(1..[90, 1300][turn % 2]), random.random_range(1..30));
            let dimensions = random.random_range(1..[40, 12][turn % 2]);
            // Small integers make the sums exact and ties frequent.
            let [weights, rows] = [nodes, count].map(|count| {
                (0..count * dimensions).map(|_| random.random_range(-2..3) as f32).collect::<Vec<_>>()
            });
            check(
                &weights,
                &rows,
                dimensions,
                [Metric::Euclidean, Metric::Manhattan, Metric::Chebyshev][turn % 3],
                0.0,
            );
        }
    }

    #[test]
    fn tight_clusters_far_apart_lose_nothing_to_cancellation() {
        let mut random = Pcg64Mcg::seed_from_u64(3);
        for (dimensions, &metric) in
            [3, 13, 70].into_iter().flat_map(|count| Metric::ALL.iter().map(move |metric| (count, metric)))
        {
            let [weights, rows] = [501, 50].map(|count| {
                let value = |index: usize| {
                    [-1e4, 1e4, 0.0][(index / dimensions + index % dimensions) % 3] + random.random::<f32>()
                };
                (0..count * dimensions).map(value).collect::<Vec<_>>()
            });
            check(&weights, &rows, dimensions, metric, 1e-5);
        }
    }
}
