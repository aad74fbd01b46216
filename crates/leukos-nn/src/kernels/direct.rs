//! The first layer's convolution, whose few channels do not fill a vector. It reads a zero-padded band
//! of the image, in which each row of the kernel meets one contiguous run of values.

use std::ops::Range;

use fearless_simd::Level;

use super::gemm::Product;
use super::geometry::Strip;
use super::{Buffer, Geometry};

/// The padded input rows under one strip, and the length of each.
fn band<'a>(geometry: Geometry, strip: &Strip, input: &[f32], buffer: &'a mut Buffer) -> (&'a [f32], usize) {
    let Geometry { kernel, stride, .. } = geometry;
    let (rows, margin) = (
        strip.rows.start * stride..(strip.rows.end - 1) * stride + kernel,
        kernel / 2 * geometry.input.channels,
    );
    let row_len = geometry.input.row_len() + 2 * margin;
    let band = buffer.resized(rows.len() * row_len);
    band.fill(0.0);
    for (row, padded) in rows.zip(band.chunks_mut(row_len)) {
        let values = &input[geometry.input_row(strip.image, row)];
        padded[margin..][..values.len()].copy_from_slice(values);
    }
    (band, row_len)
}

pub fn forward(
    level: Level,
    geometry: Geometry,
    strips: Range<usize>,
    input: &[f32],
    weights: &[f32],
    raw: &mut [f32],
    buffer: &mut Buffer,
) {
    let Geometry { kernel, stride, layout, .. } = geometry;
    let run = kernel * geometry.input.channels;
    for strip in geometry.block(strips) {
        let (band, row_len) = band(geometry, &strip, input, buffer);
        let a_row = stride * geometry.input.channels;
        let product = Product {
            runs: kernel,
            depth: run,
            a_row,
            a_run: row_len,
            b_run: run * layout.panel,
            ..layout.product(geometry.raw.width)
        };
        for (row, raw) in raw[strip.raw].chunks_mut(geometry.raw.row_len()).enumerate() {
            product.run(level, &band[row * stride * row_len..], weights, raw);
        }
    }
}

pub fn add_weight_gradient(
    level: Level,
    geometry: Geometry,
    strips: Range<usize>,
    input: &[f32],
    raw_gradient: &[f32],
    weight_gradient: &mut [f32],
    buffer: &mut Buffer,
) {
    let Geometry { kernel, stride, layout, raw, .. } = geometry;
    let product = Product {
        rows: kernel * geometry.input.channels,
        a_step: stride * geometry.input.channels,
        ..layout.gradient(raw.width, true)
    };
    for strip in geometry.block(strips) {
        let (band, row_len) = band(geometry, &strip, input, buffer);
        for (row, raw_gradient) in raw_gradient[strip.raw].chunks(raw.row_len()).enumerate() {
            for tap_row in 0..kernel {
                let sums = &mut weight_gradient[layout.position(tap_row * product.rows, 0)..];
                product.run(level, &band[(row * stride + tap_row) * row_len..], raw_gradient, sums);
            }
        }
    }
}
