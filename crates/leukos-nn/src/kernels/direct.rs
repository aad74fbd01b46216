//! The first layer's convolution, whose few channels do not fill a vector. It reads a zero-padded band
//! of the image, in which each row of the kernel meets one contiguous run of values.

use std::ops::Range;

use fearless_simd::{Level, dispatch};

use super::gemm::{Product, Units};
use super::geometry::Strip;
use super::layout::Layout;
use super::pairs::{Gradients, pack, pack_rows};
use super::{Buffer, Geometry, LANES, Tail, Workspace, fixed};

/// The padded input rows under one strip, and the length of each, which is even. Zeros fill the last vector.
fn band<'a>(
    geometry: Geometry,
    strip: &Strip,
    input: &[f32],
    buffer: &'a mut Buffer,
) -> (&'a mut [f32], usize) {
    let Geometry { kernel, stride, .. } = geometry;
    let (rows, margin) = (
        strip.rows.start * stride..(strip.rows.end - 1) * stride + kernel,
        kernel / 2 * geometry.input.channels,
    );
    let row_len = (geometry.input.row_len() + 2 * margin).next_multiple_of(2);
    let band = buffer.resized((rows.len() * row_len).next_multiple_of(LANES));
    band.fill(0.0);
    for (row, padded) in rows.zip(band.chunks_mut(row_len)) {
        let values = &input[geometry.input_row(strip.image, row)];
        padded[margin..][..values.len()].copy_from_slice(values);
    }
    (band, row_len)
}

/// The product of weights with the windows of some pixels, each of which covers `rows` rows of a band.
/// In fixed point, a float holds two values.
pub fn windows(
    geometry: Geometry,
    (layout, is_fixed): (Layout, bool),
    rows: usize,
    row_len: usize,
    pixels: usize,
) -> Product {
    let (in_lane, run) = (1 + usize::from(is_fixed), layout.inputs / rows);
    Product {
        runs: rows,
        depth: run,
        a_row: geometry.stride * geometry.input.channels / in_lane,
        a_run: row_len / in_lane,
        b_run: run * layout.panel,
        ..layout.product(pixels)
    }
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
    let Geometry { kernel, stride, layout, .. } = geometry;
    let (layout, fixed) = (fixed.map_or(layout, |fixed| fixed.layout), fixed.map(|fixed| fixed.matrix(0)));
    for strip in geometry.block(strips) {
        let (band, row_len) = band(geometry, &strip, input, &mut workspace.inputs);
        if let Some((_, unit)) = fixed {
            // No window is longer than the whole band.
            fixed::pack_rows(level, band, band.len(), unit);
        }
        let product = windows(geometry, (layout, fixed.is_some()), kernel, row_len, geometry.raw.width);
        for (row, raw) in raw[strip.raw.clone()].chunks_mut(geometry.raw.row_len()).enumerate() {
            let tail = tail.map(|tail| tail.skip(strip.raw.start + row * raw.len()));
            let windows = &band[row * stride * product.a_run..];
            match fixed {
                Some((weights, _)) => {
                    let units = Units { values: &band[band.len() / 2..], step: 0 };
                    product.run_fixed(level, [windows, weights], units, raw, tail.as_ref())
                }
                None => product.run_with(level, windows, weights, raw, tail.as_ref()),
            }
        }
    }
}

/// In bfloat16, two rows of the image are summed at once.
pub fn add_weight_gradient(
    gradients: Gradients,
    geometry: Geometry,
    strips: Range<usize>,
    input: &[f32],
    raw_gradient: &[f32],
    weight_gradient: &mut [f32],
    workspace: &mut Workspace,
) {
    let (Geometry { kernel, stride, layout, raw, .. }, Gradients { level, in_pairs, .. }) =
        (geometry, gradients);
    let product = Product {
        rows: kernel * geometry.input.channels,
        a_step: stride * geometry.input.channels,
        ..layout.gradient(raw.width, true)
    };
    let [packed_input, packed_gradient] = &mut workspace.packed;
    let at_once = 1 + usize::from(in_pairs);
    for strip in geometry.block(strips) {
        let (band, row_len) = band(geometry, &strip, input, &mut workspace.inputs);
        let band_row = |row: usize| band.get(row * row_len..(row + 1) * row_len).unwrap_or_default();
        for (rows, first) in
            raw_gradient[strip.raw].chunks(at_once * raw.row_len()).zip((0..).step_by(at_once * stride))
        {
            if in_pairs {
                pack_rows(level, rows, raw.row_len(), packed_gradient.resized(raw.row_len()));
            }
            for (tap_row, row) in (first..first + kernel).enumerate() {
                let sums = &mut weight_gradient[layout.position(tap_row * product.rows, 0)..];
                if in_pairs {
                    dispatch!(level, _ => pack(band_row(row), band_row(row + stride), packed_input.resized(row_len)));
                    product.run_pairs(level, packed_input, packed_gradient, sums);
                } else {
                    product.run(level, band_row(row), rows, sums);
                }
            }
        }
    }
}
