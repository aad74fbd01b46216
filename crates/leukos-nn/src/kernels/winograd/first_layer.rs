//! The first layer's convolution by Winograd's transform down the columns only, with about half the multiplications.
//!
//! Its few channels do not fill a vector, but a transform of whole rows need not tell them apart. A 3×3 kernel
//! takes F(4, 3). For a 7×7 one with a stride of 2, each two rows count as one, which leaves F(3, 4).

use std::ops::Range;

use fearless_simd::{Level, dispatch, f32x16, prelude::*};

use super::transforms::{At, Bt, G, Matrix, SMALL_TILE, SPAN, TILE, multiply};
use crate::kernels::direct::windows;
use crate::kernels::gemm::{Product, Units};
use crate::kernels::layout::Layout;
use crate::kernels::tail::{Vector, channels};
use crate::kernels::{Buffer, Geometry, LANES, Tail, Workspace, fixed};

/// Floats of products that wait for the output transform, in the level-1 cache.
const CHUNK_FLOATS: usize = 6 << 10;

/// The rows that one transform gives, if it suits the layer.
pub fn strip_rows(geometry: Geometry) -> Option<usize> {
    match (geometry.kernel, geometry.stride, geometry.pool) {
        (3, 1, _) => Some(TILE),
        (7, 2, false) => Some(SMALL_TILE),
        _ => None,
    }
}

/// One bundle for each point, whose inputs are as many rows of the kernel as the stride.
fn layout(geometry: Geometry) -> Layout {
    Layout::new(
        geometry.layout.inputs / geometry.kernel * geometry.stride,
        SPAN * geometry.raw.channels,
        SPAN,
    )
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

pub fn transform_weights<'a>(
    level: Level,
    geometry: Geometry,
    weights: &[f32],
    points: &'a mut Buffer,
) -> &'a [f32] {
    let (layout, points) = (layout(geometry), points.resized(layout(geometry).len()).as_chunks_mut().0);
    let (len, step) = (layout.inputs * layout.panel / LANES, points.len() / SPAN);
    for (panel, weights) in
        weights.as_chunks().0.chunks(geometry.layout.inputs * layout.panel / LANES).enumerate()
    {
        let (mut rows, points) = (weights.to_vec(), &mut points[panel * len..]);
        rows.resize(weights.len().next_multiple_of(len), [0.0; LANES]);
        dispatch!(level, simd => match geometry.strip_rows {
            TILE => transform_rows::<_, G, SPAN, 3>(simd, &rows, len, points, step),
            _ => transform_rows::<_, G, SPAN, 4>(simd, &rows, len, points, step),
        });
    }
    points.as_flattened()
}

/// One matrix for each point. The stride must be even, so that each window begins with a pair.
pub fn fixed_weights(
    level: Level,
    geometry: Geometry,
    weights: &[f32],
    points: &mut Buffer,
) -> fixed::Weights {
    let layout = Layout::new(layout(geometry).inputs, geometry.raw.channels, 1);
    let points = transform_weights(level, geometry, weights, points);
    fixed::Weights::new(level, layout, layout.inputs / geometry.stride, points.chunks(layout.len()))
}

pub fn forward(
    level: Level,
    geometry: Geometry,
    strips: Range<usize>,
    ([input, weights], fixed): ([&[f32]; 2], Option<&fixed::Weights>),
    tail: Option<&Tail>,
    raw: &mut [f32],
    workspace: &mut Workspace,
) {
    let (layout, margin) = (layout(geometry), geometry.kernel / 2 * geometry.input.channels);
    let row_len = (geometry.input.row_len() + 2 * margin).next_multiple_of(LANES);
    let len = geometry.stride * row_len;
    let (band, points) = workspace.inputs.resized(2 * SPAN * len).split_at_mut(SPAN * len);
    let at_once = (CHUNK_FLOATS / layout.outputs).next_multiple_of(6).max(6);
    band.fill(0.0);
    for strip in geometry.block(strips) {
        for (row, padded) in (geometry.stride * strip.rows.start..).zip(band.chunks_mut(row_len)) {
            match &input[geometry.input_row(strip.image, row)] {
                [] => padded.fill(0.0),
                values => padded[margin..][..values.len()].copy_from_slice(values),
            }
        }
        let (from, vectors) = (band.as_chunks().0, len / LANES);
        dispatch!(level, simd => transform_rows::<_, Bt, SPAN, SPAN>(simd, from, vectors, points.as_chunks_mut().0, vectors));
        if let Some(fixed) = fixed {
            for (point, row) in points.chunks_mut(len).enumerate() {
                fixed::pack_rows(level, row, len, fixed.matrix(point).1);
            }
        }
        for first in (0..geometry.raw.width).step_by(at_once) {
            let pixels = at_once.min(geometry.raw.width - first);
            let sums = workspace.outputs.resized(pixels * layout.outputs);
            if let Some(fixed) = fixed {
                multiply_fixed(level, geometry, (points, row_len), first..first + pixels, fixed, sums);
            } else {
                let product = Product {
                    a_bundle: len,
                    ..windows(geometry, (layout, false), geometry.stride, row_len, pixels)
                };
                product.run(level, &points[first * product.a_row..], weights, sums);
            }
            let (start, sums) = (strip.raw.start + first * geometry.raw.channels, sums.as_chunks().0);
            let (tail, raw) =
                (tail.map(|tail| tail.skip(start)), raw[start..strip.raw.end].as_chunks_mut().0);
            dispatch!(level, simd => match geometry.strip_rows {
                TILE => store::<_, TILE>(simd, geometry, sums, tail, raw),
                _ => store::<_, SMALL_TILE>(simd, geometry, sums, tail, raw),
            });
        }
    }
}

/// Each point's products for some pixels of a strip, from its packed rows.
fn multiply_fixed(
    level: Level,
    geometry: Geometry,
    (points, row_len): (&[f32], usize),
    pixels: Range<usize>,
    fixed: &fixed::Weights,
    sums: &mut [f32],
) {
    let product = Product {
        c_row: SPAN * geometry.raw.channels,
        ..windows(geometry, (fixed.layout, true), geometry.stride, row_len, pixels.len())
    };
    for (point, row) in points.chunks(geometry.stride * row_len).enumerate() {
        let factors = [&row[pixels.start * product.a_row..], fixed.matrix(point).0];
        let units = Units { values: &row[row.len() / 2..], step: 0 };
        product.run_fixed(level, factors, units, &mut sums[point * geometry.raw.channels..], None);
    }
}

/// Transforms `[pixel][point][channel]` into as many rows as `raw` has.
#[inline(always)]
fn store<S: Simd, const ROWS: usize>(
    simd: S,
    geometry: Geometry,
    sums: &[Vector],
    tail: Option<Tail>,
    raw: &mut [Vector],
) where
    At: Matrix<ROWS, SPAN>,
{
    let (vectors, row_len) = (geometry.raw.channels / LANES, geometry.raw.row_len() / LANES);
    for (index, vector) in (0..sums.len() / SPAN).zip(channels(vectors)) {
        let mut x = [f32x16::splat(simd, 0.0); SPAN];
        for (point, x) in x.iter_mut().enumerate() {
            *x = f32x16::load_array_ref(simd, &sums[SPAN * (index - vector) + point * vectors + vector]);
        }
        for (row, y) in multiply::<S, At, ROWS, SPAN>(simd, x).into_iter().enumerate() {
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
