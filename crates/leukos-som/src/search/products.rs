//! Search by dot products, at half the arithmetic of differences. Where rounding could have chosen the
//! wrong node, the row is searched again directly.

use fearless_simd::{f32x16, prelude::*, u32x16};

use crate::codebook::{Codebook, LANES, Vector, lanes, least};
use crate::{Hit, Metric};

/// Groups of nodes in a tile of products.
pub const GROUPS: usize = 2;

/// Calls `visit` with a row's number, a group's, and the products of that row, less `centre`, with that
/// group's nodes. `codebook` must have a multiple of [`GROUPS`] groups.
#[inline(always)]
pub fn multiply<S: Simd>(
    simd: S,
    (rows, centre): (&[f32], &[f32]),
    codebook: &Codebook,
    visit: impl FnMut(usize, usize, [f32x16<S>; GROUPS]),
) {
    // A tile's sums must stay in registers.
    if size_of::<S::f32s>() == size_of::<Vector>() {
        in_tiles::<S, 12>(simd, rows, centre, codebook, visit)
    } else {
        in_tiles::<S, 3>(simd, rows, centre, codebook, visit)
    }
}

#[inline(always)]
fn in_tiles<S: Simd, const ROWS: usize>(
    simd: S,
    rows: &[f32],
    centre: &[f32],
    codebook: &Codebook,
    mut visit: impl FnMut(usize, usize, [f32x16<S>; GROUPS]),
) {
    let (dimensions, count) = (codebook.dimensions, rows.len() / codebook.dimensions);
    let mut tiles = vec![[0.0; ROWS]; count.div_ceil(ROWS) * dimensions];
    for (index, row) in rows.chunks_exact(dimensions).enumerate() {
        for ((packed, value), centre) in tiles[index / ROWS * dimensions..].iter_mut().zip(row).zip(centre) {
            packed[index % ROWS] = value - centre;
        }
    }
    for group in (0..codebook.vectors.len() / dimensions).step_by(GROUPS) {
        for (tile, first) in tiles.chunks_exact(dimensions).zip((0..).step_by(ROWS)) {
            let mut sums = [[f32x16::splat(simd, 0.0); GROUPS]; ROWS];
            for ((values, left), right) in
                tile.iter().zip(codebook.group(group)).zip(codebook.group(group + 1))
            {
                let weights = [left.load(simd), right.load(simd)];
                for row in 0..ROWS {
                    sums[row] = [
                        weights[0].mul_add(values[row], sums[row][0]),
                        weights[1].mul_add(values[row], sums[row][1]),
                    ];
                }
            }
            // Indexing a copy leaves `sums` in registers.
            let done = std::hint::black_box(sums);
            for (row, &sums) in (first..count).zip(&done) {
                visit(row, group, sums);
            }
        }
    }
}

#[derive(Clone, Debug)]
pub struct Products {
    weights: Vec<f32>,
    /// The nodes' mean, from which lengths are least.
    centre: Vec<f32>,
    centred: Codebook,
    /// Half of each centred node's squared length.
    halves: Codebook,
}

impl Products {
    pub fn new(weights: &[f32], dimensions: usize) -> Self {
        let (mut centre, share) = (vec![0.0; dimensions], dimensions as f32 / weights.len() as f32);
        for node in weights.chunks(dimensions) {
            centre.iter_mut().zip(node).for_each(|(mean, weight)| *mean += share * weight);
        }
        let mut centred = weights.to_vec();
        for node in centred.chunks_mut(dimensions) {
            node.iter_mut().zip(&centre).for_each(|(weight, mean)| *weight -= mean);
        }
        let halves: Vec<f32> = centred
            .chunks(dimensions)
            .map(|node| node.iter().map(|weight| weight * weight / 2.0).sum())
            .collect();
        Self {
            weights: weights.into(),
            centre,
            centred: Codebook::padded(&centred, dimensions, GROUPS, 0.0),
            halves: Codebook::padded(&halves, 1, GROUPS, f32::INFINITY),
        }
    }

    /// `direct` holds the same nodes, as they are.
    #[inline(always)]
    pub fn search<S: Simd>(&self, simd: S, direct: &Codebook, rows: &[f32], hits: &mut [Hit]) {
        let (dimensions, infinite) = (self.centre.len(), f32x16::splat(simd, f32::INFINITY));
        // For each row and lane: the lowest score, the second lowest, and the lowest one's group.
        let mut leaders = vec![(infinite, infinite, u32x16::splat(simd, 0)); hits.len()];
        multiply(
            simd,
            (rows, &self.centre),
            &self.centred,
            #[inline(always)]
            |row, first, products| {
                let (mut best, mut second, mut winners) = leaders[row];
                for (products, group) in products.into_iter().zip(first..) {
                    let scores = self.halves.vectors[group].load(simd) - products;
                    winners = scores.simd_lt(best).select(u32x16::splat(simd, group as u32), winners);
                    (best, second) = (scores.min(best), scores.max(best).min(second));
                }
                leaders[row] = (best, second, winners);
            },
        );
        for ((hit, row), (best, second, groups)) in hits.iter_mut().zip(rows.chunks(dimensions)).zip(leaders)
        {
            let nodes = groups * LANES as u32 + lanes(simd);
            let leader = least(simd, best, nodes);
            let runner_up = nodes.simd_eq(leader.node as u32).select(second, best).reduce_min();
            let squares_to =
                |node: usize| &self.weights[node.min(direct.nodes - 1) * dimensions..][..dimensions];
            *hit = Hit { node: leader.node, error: squared_distance(simd, row, squares_to(leader.node)) };
            // A node that could be nearer is no longer than `longest`, which bounds the rounding of its score.
            let length = squared_distance(simd, row, &self.centre).sqrt();
            let longest = length + hit.error.sqrt();
            let rounding = (dimensions + 8) as f32 * f32::EPSILON * longest * (length + longest / 2.0) / 2.0;
            let is_certain = runner_up - leader.error > rounding && leader.node < direct.nodes;
            if !is_certain {
                let [Hit { node, .. }] = direct.nearest::<S, 1, 4>(simd, Metric::Euclidean, [row]);
                *hit = Hit { node, error: squared_distance(simd, row, squares_to(node)) };
            }
        }
    }
}

#[inline(always)]
fn squared_distance<S: Simd>(simd: S, a: &[f32], b: &[f32]) -> f32 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks(), b.as_chunks());
    let mut sums = f32x16::splat(simd, 0.0);
    for (a, b) in a.iter().zip(b) {
        sums = Metric::Euclidean.add(sums, f32x16::load_array_ref(simd, a) - f32x16::load_array_ref(simd, b));
    }
    a_rest.iter().zip(b_rest).fold(sums.reduce_sum(), |sum, (a, b)| sum + (a - b) * (a - b))
}
