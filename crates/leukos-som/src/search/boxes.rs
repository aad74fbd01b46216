//! Skipping nodes: they are sorted into boxes of sixteen, and a box that is further than the best node so far is not opened.

use fearless_simd::{Level, dispatch, f32x16, prelude::*, u32x16};

use crate::codebook::{Codebook, FAR, LANES, Vector, lanes, least};
use crate::metric::specialised;
use crate::{Hit, Metric};

pub const MOST_DIMENSIONS: usize = 7;
/// Rows that go through each stage together, so that their waits overlap.
const ROWS_AT_ONCE: usize = 4;

#[derive(Clone, Debug)]
pub struct Boxes {
    /// Each group is one box.
    sorted: Codebook,
    /// The nodes of each box.
    nodes: Vec<[u32; LANES]>,
    /// The boxes' lowest and highest corners.
    corners: [Codebook; 2],
}

impl Boxes {
    pub fn new(weights: &[f32], dimensions: usize) -> Self {
        let mut order: Vec<u32> = (0..(weights.len() / dimensions) as u32).collect();
        split(&mut order, weights, dimensions);
        let sorted: Vec<f32> = order
            .iter()
            .flat_map(|&node| &weights[node as usize * dimensions..][..dimensions])
            .copied()
            .collect();
        let corners = [f32::min, f32::max].map(|extreme| {
            let corner = sorted.chunks(LANES * dimensions).flat_map(|nodes| {
                (0..dimensions).map(move |axis| {
                    nodes[axis..].iter().step_by(dimensions).copied().reduce(extreme).unwrap_or(FAR)
                })
            });
            Codebook::new(&corner.collect::<Vec<_>>(), dimensions)
        });
        let nodes = order
            .chunks(LANES)
            .map(|nodes| std::array::from_fn(|lane| nodes[lane.min(nodes.len() - 1)]))
            .collect();
        Self { sorted: Codebook::new(&sorted, dimensions), nodes, corners }
    }

    /// Each number of dimensions has its own kernel, in which a row stays in registers.
    pub fn search(&self, level: Level, metric: Metric, rows: &[f32], hits: &mut [Hit]) {
        let kernels: [fn(&Self, _, _, &_, &mut _); MOST_DIMENSIONS] = [
            Self::of::<1>,
            Self::of::<2>,
            Self::of::<3>,
            Self::of::<4>,
            Self::of::<5>,
            Self::of::<6>,
            Self::of::<7>,
        ];
        kernels[self.sorted.dimensions - 1](self, level, metric, rows, hits)
    }

    fn of<const D: usize>(&self, level: Level, metric: Metric, rows: &[f32], hits: &mut [Hit]) {
        specialised!(metric, METRIC => dispatch!(level, simd => self.open::<_, D>(simd, METRIC, rows.as_chunks().0, hits)))
    }

    #[inline(always)]
    fn open<S: Simd, const D: usize>(&self, simd: S, metric: Metric, rows: &[[f32; D]], hits: &mut [Hit]) {
        let boxes = &self.sorted.vectors.as_chunks::<D>().0[..self.nodes.len()];
        let mut bounds = vec![[Vector([0.0; LANES]); ROWS_AT_ONCE]; boxes.len().div_ceil(LANES)];
        for (hits, given) in hits.chunks_mut(ROWS_AT_ONCE).zip(rows.chunks(ROWS_AT_ONCE)) {
            let mut rows = [given[0]; ROWS_AT_ONCE];
            rows.iter_mut().zip(given).for_each(|(row, given)| *row = *given);
            let nearest_boxes = self.bound(simd, metric, &rows, &mut bounds);
            let mut limits = [0.0; ROWS_AT_ONCE];
            for ((limit, row), nearest) in limits.iter_mut().zip(&rows).zip(nearest_boxes) {
                *limit = sums(simd, metric, row, &boxes[nearest]).reduce_min();
            }
            for (index, (hit, row)) in hits.iter_mut().zip(rows).enumerate() {
                let (mut best, mut nodes) = (f32x16::splat(simd, f32::INFINITY), u32x16::splat(simd, 0));
                for (word, bounds) in bounds.chunks(128 / LANES).enumerate() {
                    let mut open = 0_u128;
                    for bounds in bounds.iter().rev() {
                        open = open << LANES
                            | u128::from(bounds[index].load(simd).simd_le(limits[index]).to_bitmask());
                    }
                    while open != 0 {
                        let group = (128 * word + open.trailing_zeros() as usize).min(boxes.len() - 1);
                        open &= open - 1;
                        let found = sums(simd, metric, &row, &boxes[group]);
                        let theirs = u32x16::load_array_ref(simd, &self.nodes[group]);
                        nodes = found
                            .simd_lt(best)
                            .select(theirs, found.simd_eq(best).select(theirs.min(nodes), nodes));
                        best = found.min(best);
                    }
                }
                *hit = least(simd, best, nodes);
            }
        }
    }

    /// Writes the least sum that a node of each box can have, and returns each row's nearest box.
    #[inline(always)]
    fn bound<S: Simd, const D: usize>(
        &self,
        simd: S,
        metric: Metric,
        rows: &[[f32; D]; ROWS_AT_ONCE],
        bounds: &mut [[Vector; ROWS_AT_ONCE]],
    ) -> [usize; ROWS_AT_ONCE] {
        // Sums that are not negative sort as their bits do, so a box's number can ride in the lowest ones.
        let low_bits = (self.nodes.len().next_power_of_two().max(LANES) - 1) as u32;
        let mut nearest = [u32x16::splat(simd, u32::MAX); ROWS_AT_ONCE];
        let corners =
            self.corners[0].vectors.as_chunks::<D>().0.iter().zip(self.corners[1].vectors.as_chunks::<D>().0);
        for (group, (bounds, (lows, highs))) in bounds.iter_mut().zip(corners).enumerate() {
            let mut sums = [f32x16::splat(simd, 0.0); ROWS_AT_ONCE];
            for (axis, (low, high)) in lows.iter().zip(highs).enumerate() {
                for (sum, row) in sums.iter_mut().zip(rows) {
                    *sum = metric.add(*sum, low.load(simd).max(row[axis]).min(high.load(simd)) - row[axis]);
                }
            }
            for ((bounds, nearest), sums) in bounds.iter_mut().zip(&mut nearest).zip(sums) {
                sums.store_array(&mut bounds.0);
                *nearest = nearest.min(sums.to_bits() & !low_bits | (lanes(simd) + (group * LANES) as u32));
            }
        }
        let mut boxes = [0; ROWS_AT_ONCE];
        for (found, nearest) in boxes.iter_mut().zip(nearest) {
            *found = ((nearest.reduce_min() & low_bits) as usize).min(self.nodes.len() - 1);
        }
        boxes
    }
}

#[inline(always)]
fn sums<S: Simd, const D: usize>(simd: S, metric: Metric, row: &[f32; D], nodes: &[Vector; D]) -> f32x16<S> {
    let mut sums = f32x16::splat(simd, 0.0);
    for (weights, &value) in nodes.iter().zip(row) {
        sums = metric.add(sums, weights.load(simd) - value);
    }
    sums
}

/// Orders nodes as the leaves of a k-d tree, halving along the axis of greatest variance.
fn split(nodes: &mut [u32], weights: &[f32], dimensions: usize) {
    if nodes.len() <= LANES {
        return;
    }
    let weight = |node: u32, axis: usize| weights[node as usize * dimensions + axis];
    let variance = |axis: usize| {
        let mean = nodes.iter().map(|&node| weight(node, axis)).sum::<f32>() / nodes.len() as f32;
        nodes.iter().map(|&node| (weight(node, axis) - mean).powi(2)).sum::<f32>()
    };
    let (axis, _) =
        (0..dimensions).map(variance).enumerate().max_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or_default();
    let half = (nodes.len() / 2).next_multiple_of(LANES);
    nodes.select_nth_unstable_by(half, |&a, &b| weight(a, axis).total_cmp(&weight(b, axis)));
    let (first, second) = nodes.split_at_mut(half);
    split(first, weights, dimensions);
    split(second, weights, dimensions);
}
