//! How a matrix of weights lies in memory, and the three products that it takes part in.

use std::sync::LazyLock;

use fearless_simd::{Level, dispatch, f32x16, prelude::*};
use rayon::prelude::*;

use super::LANES;
use super::gemm::{Product, widest_panel};

/// `[panel of outputs][input][output within the panel]`, so that the microkernel reads in a straight line.
///
/// With several bundles the matrix is block-diagonal: each bundle of outputs has inputs of its own.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    /// Of one bundle.
    pub inputs: usize,
    /// Of all bundles.
    pub outputs: usize,
    pub bundles: usize,
    pub panel: usize,
}

impl Layout {
    pub fn new(inputs: usize, outputs: usize, bundles: usize) -> Self {
        static WIDEST: LazyLock<usize> = LazyLock::new(|| widest_panel(super::level()));
        let panel =
            (LANES..=*WIDEST).rev().step_by(LANES).find(|&panel| (outputs / bundles).is_multiple_of(panel));
        Self { inputs, outputs, bundles, panel: panel.unwrap_or(LANES) }
    }

    pub fn len(self) -> usize {
        self.inputs * self.outputs
    }

    pub fn position(self, input: usize, output: usize) -> usize {
        (output / self.panel * self.inputs + input) * self.panel + output % self.panel
    }

    /// The layout that takes outputs back to inputs.
    pub fn transposed(self) -> Self {
        Self::new(self.outputs / self.bundles, self.inputs * self.bundles, self.bundles)
    }

    /// `outputs = inputs · weights`, for `rows` rows.
    pub fn product(self, rows: usize) -> Product {
        Product {
            rows,
            panel: self.panel,
            panels: self.outputs / self.bundles / self.panel,
            bundles: self.bundles,
            runs: 1,
            depth: self.inputs,
            a_row: self.inputs * self.bundles,
            a_bundle: self.inputs,
            a_run: 0,
            a_step: 1,
            b_panel: self.inputs * self.panel,
            b_run: 0,
            b_step: self.panel,
            c_panel: self.panel,
            c_row: self.outputs,
            accumulate: false,
        }
    }

    /// `weight gradient = inputsᵀ · output gradient`, over `rows` rows.
    pub fn gradient(self, rows: usize, accumulate: bool) -> Product {
        let forward = self.product(rows);
        Product {
            rows: self.inputs,
            depth: rows,
            a_row: 1,
            a_step: forward.a_row,
            b_panel: forward.c_panel,
            b_step: forward.c_row,
            c_panel: forward.b_panel,
            c_row: forward.b_step,
            accumulate,
            ..forward
        }
    }

    /// Rearranges weights into [`Layout::transposed`], a cache line's square at a time.
    pub fn transpose(self, level: Level, weights: &[f32], transposed: &mut [f32]) {
        let back = self.transposed();
        transposed.par_chunks_mut(back.inputs * back.panel).enumerate().with_min_len(4).for_each(|(panel, to)| {
            let (bundle, first_input) = (panel * back.panel / self.inputs, panel * back.panel % self.inputs);
            dispatch!(level, simd => for (output, to) in (bundle * back.inputs..).step_by(LANES).zip(to.chunks_exact_mut(LANES * back.panel)) {
                for input in (0..back.panel).step_by(LANES) {
                    let from = &weights[self.position(first_input + input, output)..];
                    transpose_square(simd, from, self.panel, &mut to[input..], back.panel);
                }
            });
        });
    }
}

/// Four perfect shuffles of sixteen rows transpose them.
#[inline(always)]
fn transpose_square<S: Simd>(simd: S, from: &[f32], from_step: usize, to: &mut [f32], to_step: usize) {
    let mut rows = [f32x16::splat(simd, 0.0); LANES];
    for (index, row) in rows.iter_mut().enumerate() {
        *row = f32x16::from_slice(simd, &from[index * from_step..][..LANES]);
    }
    for _ in 0..LANES.ilog2() {
        let before = rows;
        for index in 0..LANES / 2 {
            (rows[2 * index], rows[2 * index + 1]) = before[index].interleave(before[index + LANES / 2]);
        }
    }
    for (index, row) in rows.iter().enumerate() {
        row.store_slice(&mut to[index * to_step..][..LANES]);
    }
}

/// Where a tensor's values are stored, in the tensor's own order.
pub struct Positions {
    /// For each index of the first axis.
    pub starts: Vec<usize>,
    /// Added to a start, for each index of the other axes.
    pub offsets: Vec<usize>,
}

impl Positions {
    pub fn first(count: usize) -> Self {
        Self { starts: vec![0], offsets: (0..count).collect() }
    }

    pub fn iter(&self) -> impl Iterator<Item = usize> {
        self.starts.iter().flat_map(|start| self.offsets.iter().map(move |offset| start + offset))
    }
}
