//! The first layer's 3×3 convolution by F(4, 3) down the columns only, with half the multiplications.
//!
//! Its few channels do not fill a vector, but a transform of whole rows need not tell them apart.

use std::ops::Range;

use fearless_simd::{Level, dispatch, f32x16, prelude::*};

use super::transforms::{At, Bt, G, Matrix, SPAN, TILE, multiply};
use crate::kernels::gemm::Product;
use crate::kernels::layout::Layout;
use crate::kernels::tail::{Vector, channels};
use crate::kernels::{Buffer, Geometry, LANES, Tail, Workspace};

/// Floats of products that wait for the output transform, in the level-1 cache.
const CHUNK_FLOATS: usize = 6 << 10;

/// One bundle for each point, whose inputs are one row of the kernel.
fn layout(geometry: Geometry) -> Layout {
    Layout::new(geometry.layout.inputs / 3, SPAN * geometry.raw.channels, SPAN)
}

/// `M x` for each column of vectors: `from` has `C` rows of `len`, and `to` has `R` rows that start `to_step` apart.
#[inline(always)]
fn transform_rows<S: Simd, M: Matrix<R, C>, const R: usize, const C: usize>(
    simd: S,
    from: &[Vector],
    len: usize,
    to: &mut [Vector],
    to_step: usize,
) {
    for column in 0..len {
        let mut x = [f32x16::splat(simd, 0.0); C];
        for (row, x) in x.iter_mut().enumerate() {
            *x = f32x16::load_array_ref(simd, &from[row * len + column]);
        }
        for (row, y) in multiply::<S, M, R, C>(simd, x).into_iter().enumerate() {
            y.store_array(&mut to[row * to_step + column]);
        }
    }
}

pub fn transform_weights(level: Level, geometry: Geometry, weights: &[f32], points: &mut Buffer) {
    let points = points.resized(layout(geometry).len()).as_chunks_mut().0;
    let (len, step) = (layout(geometry).inputs * geometry.layout.panel / LANES, points.len() / SPAN);
    for (panel, weights) in weights.as_chunks().0.chunks(3 * len).enumerate() {
        dispatch!(level, simd => transform_rows::<_, G, SPAN, 3>(simd, weights, len, &mut points[panel * len..], step));
    }
}

pub fn forward(
    level: Level,
    geometry: Geometry,
    strips: Range<usize>,
    [input, weights]: [&[f32]; 2],
    tail: Option<&Tail>,
    raw: &mut [f32],
    workspace: &mut Workspace,
) {
    let (layout, margin) = (layout(geometry), geometry.input.channels);
    let row_len = (geometry.input.row_len() + 2 * margin).next_multiple_of(LANES);
    let (band, points) = workspace.inputs.resized(2 * SPAN * row_len).split_at_mut(SPAN * row_len);
    let at_once = (CHUNK_FLOATS / layout.outputs).next_multiple_of(6).max(6);
    band.fill(0.0);
    for strip in geometry.block(strips) {
        for (row, padded) in (strip.rows.start..).zip(band.chunks_mut(row_len)) {
            match &input[geometry.input_row(strip.image, row)] {
                [] => padded.fill(0.0),
                values => padded[margin..][..values.len()].copy_from_slice(values),
            }
        }
        let (from, vectors) = (band.as_chunks().0, row_len / LANES);
        dispatch!(level, simd => transform_rows::<_, Bt, SPAN, SPAN>(simd, from, vectors, points.as_chunks_mut().0, vectors));
        for first in (0..geometry.raw.width).step_by(at_once) {
            let pixels = at_once.min(geometry.raw.width - first);
            let sums = workspace.outputs.resized(pixels * layout.outputs);
            Product { a_row: margin, a_bundle: row_len, ..layout.product(pixels) }.run(
                level,
                &points[first * margin..],
                weights,
                sums,
            );
            let start = strip.raw.start + first * geometry.raw.channels;
            let (tail, raw) =
                (tail.map(|tail| tail.skip(start)), raw[start..strip.raw.end].as_chunks_mut().0);
            dispatch!(level, simd => store(simd, geometry, sums.as_chunks().0, tail, raw));
        }
    }
}

/// Transforms `[pixel][point][channel]` into as many rows as `raw` has.
#[inline(always)]
fn store<S: Simd>(simd: S, geometry: Geometry, sums: &[Vector], tail: Option<Tail>, raw: &mut [Vector]) {
    let (vectors, row_len) = (geometry.raw.channels / LANES, geometry.raw.row_len() / LANES);
    for (index, vector) in (0..sums.len() / SPAN).zip(channels(vectors)) {
        let mut x = [f32x16::splat(simd, 0.0); SPAN];
        for (point, x) in x.iter_mut().enumerate() {
            *x = f32x16::load_array_ref(simd, &sums[SPAN * (index - vector) + point * vectors + vector]);
        }
        for (row, y) in multiply::<S, At, TILE, SPAN>(simd, x).into_iter().enumerate() {
            match (raw.get_mut(row * row_len + index), &tail) {
                (Some(raw), Some(tail)) => {
                    tail.of_channel(simd, vector).apply(y, row * row_len + index).store_array(raw)
                }
                (Some(raw), None) => y.store_array(raw),
                (None, _) => {}
            }
        }
    }
}
