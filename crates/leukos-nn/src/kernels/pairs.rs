//! Gradient products in bfloat16, on processors that multiply it twice as fast.
//!
//! Two neighbours along the summed index are rounded and packed into the bits of one float. The same
//! [`Product`] then runs at half the depth, with sums in full precision.

use fearless_simd::{Level, dispatch};

use super::Buffer;
use super::gemm::Product;
use super::layout::Layout;

/// Whether `level` has the instruction, and it is known to gain: Intel's processors issue it more
/// slowly than two multiply-adds.
pub fn are_faster(level: Level) -> bool {
    #[cfg(target_arch = "x86_64")]
    if matches!(level, Level::Avx512(_)) && is_x86_feature_detected!("avx512bf16") {
        return std::arch::x86_64::__cpuid(0).ebx.to_le_bytes() == *b"Auth";
    }
    let _ = level;
    false
}

#[inline(always)]
fn pair(first: f32, second: f32) -> f32 {
    let [first, second] = [first, second].map(|value| value.to_bits().wrapping_add(0x8000));
    f32::from_bits(first >> 16 | second & 0xFFFF_0000)
}

/// Packs two rows into one. An empty `second` is zero.
#[inline(always)]
pub fn pack(first: &[f32], second: &[f32], packed: &mut [f32]) {
    if second.is_empty() {
        packed.iter_mut().zip(first).for_each(|(packed, &first)| *packed = pair(first, 0.0));
    } else {
        packed
            .iter_mut()
            .zip(first.iter().zip(second))
            .for_each(|(packed, (&first, &second))| *packed = pair(first, second));
    }
}

/// Packs each even row of a matrix with the next. Rows are whole vectors.
pub fn pack_rows(level: Level, matrix: &[f32], row_len: usize, packed: &mut [f32]) {
    let (matrix, packed, row_len) =
        (matrix.as_chunks::<16>().0, packed.as_chunks_mut::<16>().0, row_len / 16);
    dispatch!(level, _ => for (rows, packed) in matrix.chunks(2 * row_len).zip(packed.chunks_mut(row_len)) {
        for (index, (packed, first)) in packed.iter_mut().zip(rows).enumerate() {
            let (first, second) = (*first, *rows.get(row_len + index).unwrap_or(&[0.0; 16]));
            pack(&first, &second, packed);
        }
    });
}

/// The two products of the backward pass, in either precision.
#[derive(Clone, Copy)]
pub struct Gradients {
    pub level: Level,
    pub layout: Layout,
    pub in_pairs: bool,
}

impl Gradients {
    /// `sums (+)= inputsᵀ · gradient` over `rows` rows.
    pub fn of_weights(
        self,
        rows: usize,
        [inputs, gradient]: [&[f32]; 2],
        accumulate: bool,
        sums: &mut [f32],
        packed: &mut [Buffer; 2],
    ) {
        let Self { level, layout, in_pairs } = self;
        if !in_pairs {
            return layout.gradient(rows, accumulate).run(level, inputs, gradient, sums);
        }
        for (packed, (matrix, row_len)) in
            packed.iter_mut().zip([(inputs, layout.inputs * layout.bundles), (gradient, layout.outputs)])
        {
            pack_rows(level, &matrix[..rows * row_len], row_len, packed.resized(rows.div_ceil(2) * row_len));
        }
        layout.gradient(rows.div_ceil(2), accumulate).run_pairs(level, &packed[0], &packed[1], sums);
    }

    /// `sums (+)= gradient · transposed` for `rows` rows. In pairs, `transposed` has been through [`Self::pack_weights`].
    pub fn of_inputs(
        self,
        rows: usize,
        [gradient, transposed]: [&[f32]; 2],
        accumulate: bool,
        sums: &mut [f32],
        packed: &mut [Buffer; 2],
    ) {
        let back = self.layout.transposed();
        if !self.in_pairs {
            return Product { accumulate, ..back.product(rows) }.run(self.level, gradient, transposed, sums);
        }
        let packed = packed[0].resized(rows * self.layout.outputs / 2);
        dispatch!(self.level, _ => for (packed, &[first, second]) in packed.iter_mut().zip(gradient.as_chunks().0) {
            *packed = pair(first, second);
        });
        Product { accumulate, ..Layout { inputs: back.inputs / 2, ..back }.product(rows) }
            .run_pairs(self.level, packed, transposed, sums);
    }

    /// Packs one transposed matrix into its own first half.
    pub fn pack_weights(self, transposed: &mut [f32]) {
        let panel = self.layout.transposed().panel;
        let mut rows = [0.0; 2 * super::gemm::WIDEST_PANEL];
        dispatch!(self.level, _ => for start in (0..self.layout.len() / 2).step_by(panel) {
            rows[..2 * panel].copy_from_slice(&transposed[2 * start..][..2 * panel]);
            pack(&rows[..panel], &rows[panel..], &mut transposed[start..]);
        });
    }
}
