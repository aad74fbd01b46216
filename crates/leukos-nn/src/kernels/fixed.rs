//! Inference in 16-bit fixed point, which x86 processors multiply twice as fast as floats.
//!
//! Each row of inputs is scaled to one Euclidean length, and so is the longest column of weights. No value
//! then passes 16 bits and, by Cauchy and Schwarz, no sum passes 32. Values keep about 13 bits, which is
//! enough for Winograd's transforms. Two neighbours along the summed index share the bits of one float.

use fearless_simd::{Level, dispatch, f32x16, prelude::*};

use super::gemm::{Product, Units, WIDEST_PANEL};
use super::layout::Layout;
use super::{Buffer, LANES, Tail};

/// A little under the largest 16-bit integer, which leaves room for rounding.
const LENGTH: f32 = 32_000.0;
/// Adding this to a small float leaves the nearest integer in its low bits.
const ROUNDER: f32 = (3 << 22) as f32;

/// Whether `level` has the instruction.
pub fn is_faster(level: Level) -> bool {
    #[cfg(target_arch = "x86_64")]
    return level.as_avx2().is_some();
    #[cfg(not(target_arch = "x86_64"))]
    {
        let _ = level;
        false
    }
}

#[inline(always)]
fn integer(value: f32, scale: f32) -> u16 {
    value.mul_add(scale, ROUNDER).to_bits() as u16
}

/// What brings a vector to [`LENGTH`], and what one step is then worth.
#[inline(always)]
fn scale_and_unit(squares: f32) -> [f32; 2] {
    let length = squares.sqrt();
    [LENGTH / length.max(1e-15), length / LENGTH]
}

/// Packs each row, of whole vectors, into its own first half. The next float takes the row's unit, times `unit`.
pub fn pack_rows(level: Level, rows: &mut [f32], row_len: usize, unit: f32) {
    dispatch!(level, simd => for rows in rows.chunks_mut(LANES * row_len) {
        // Several rows at once, or each would wait for its own root and division.
        let (mut scales, mut units) = ([0.0; LANES], [0.0; LANES]);
        for (sum, row) in scales.iter_mut().zip(rows.chunks(row_len)) {
            let mut squares = f32x16::splat(simd, 0.0);
            for values in row.as_chunks().0 {
                let values = f32x16::load_array_ref(simd, values);
                squares = values.mul_add(values, squares);
            }
            *sum = squares.reduce_sum();
        }
        for row in 0..LANES {
            [scales[row], units[row]] = scale_and_unit(scales[row]);
        }
        for ((row, scale), own_unit) in rows.chunks_mut(row_len).zip(scales).zip(units) {
            for vector in 0..row.len() / LANES {
                let values = row.as_chunks::<LANES>().0[vector];
                let mut integers = [0; LANES];
                for lane in 0..LANES {
                    integers[lane] = integer(values[lane], scale);
                }
                row.as_chunks_mut::<{ LANES / 2 }>().0[vector] = bytemuck::cast(integers);
            }
            row[row_len / 2] = unit * own_unit;
        }
    });
}

/// A layer's matrices of weights.
pub struct Weights {
    /// Of each packed matrix.
    pub layout: Layout,
    packed: Buffer,
    units: Vec<f32>,
}

impl Weights {
    /// A column's inputs come in runs of `run`, and one of odd length gets a zero at its end.
    pub fn new<'a>(
        level: Level,
        layout: Layout,
        run: usize,
        matrices: impl ExactSizeIterator<Item = &'a [f32]>,
    ) -> Self {
        let (halved, panel) =
            (Layout { inputs: layout.inputs / run * run.div_ceil(2), ..layout }, layout.panel);
        let mut packed = Buffer::default();
        let places = packed.resized(matrices.len() * halved.len()).chunks_mut(halved.len());
        let pack = |(matrix, packed): (&[f32], &mut [f32])| {
            dispatch!(level, _ => {
                let (matrix, mut longest) = (&matrix[..layout.len()], 0.0_f32);
                for columns in matrix.chunks(layout.inputs * panel) {
                    let mut squares = [0.0; WIDEST_PANEL];
                    for row in columns.chunks_exact(panel) {
                        squares.iter_mut().zip(row).for_each(|(sum, value)| *sum += value * value);
                    }
                    longest = squares.into_iter().fold(longest, f32::max);
                }
                let [scale, unit] = scale_and_unit(longest);
                let pairs = matrix.chunks(run * panel).flat_map(|run| run.chunks(2 * panel));
                for (rows, packed) in pairs.zip(packed.chunks_exact_mut(panel)) {
                    let seconds = if rows.len() > panel { &rows[panel..] } else { &[0.0; WIDEST_PANEL] };
                    for ((packed, &first), &second) in packed.iter_mut().zip(rows).zip(seconds) {
                        *packed = bytemuck::cast([integer(first, scale), integer(second, scale)]);
                    }
                }
                unit
            })
        };
        let units = matrices.zip(places).map(pack).collect();
        Self { layout: halved, packed, units }
    }

    /// One matrix, and its unit.
    pub fn matrix(&self, index: usize) -> (&[f32], f32) {
        (&self.packed[index * self.layout.len()..][..self.layout.len()], self.units[index])
    }

    /// `outputs = inputs · matrix`, for `rows` rows. The inputs are used up.
    pub fn multiply(
        &self,
        level: Level,
        (matrix, rows): (usize, usize),
        inputs: &mut [f32],
        outputs: &mut [f32],
        tail: Option<&Tail>,
    ) {
        let ((weights, unit), row_len) = (self.matrix(matrix), 2 * self.layout.inputs);
        pack_rows(level, &mut inputs[..rows * row_len], row_len, unit);
        let units = Units { values: &inputs[row_len / 2..], step: row_len };
        Product { a_row: row_len, ..self.layout.product(rows) }.run_fixed(
            level,
            [inputs, weights],
            units,
            outputs,
            tail,
        );
    }
}
