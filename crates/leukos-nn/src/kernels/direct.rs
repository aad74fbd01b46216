//! Convolution straight from a zero-padded band of the image, in which each row of the kernel
//! meets one contiguous run of values.

use std::ops::Range;

use fearless_simd::Level;

use super::gemm::Product;
use super::geometry::Strip;
use super::{Buffer, Geometry, Workspace, add};

/// The padded input rows under one strip.
struct Band {
    geometry: Geometry,
    image: usize,
    padded_rows: Range<usize>,
    margin: usize,
    row_len: usize,
}

impl Band {
    fn under(geometry: Geometry, strip: &Strip) -> Self {
        let Geometry { input, kernel, stride, .. } = geometry;
        let margin = kernel / 2 * input.channels;
        let padded_rows = strip.rows.start * stride..(strip.rows.end - 1) * stride + kernel;
        Self { geometry, image: strip.image, padded_rows, margin, row_len: input.row_len() + 2 * margin }
    }

    fn zeroed<'a>(&self, buffer: &'a mut Buffer) -> &'a mut [f32] {
        let values = buffer.resized(self.padded_rows.len() * self.row_len);
        values.fill(0.0);
        values
    }

    /// Each image row's place in the band and in the batch.
    fn rows(&self) -> impl Iterator<Item = (Range<usize>, Range<usize>)> {
        self.padded_rows.clone().enumerate().map(|(index, row)| {
            let in_batch = self.geometry.input_row(self.image, row);
            let start = index * self.row_len + self.margin;
            (start..start + in_batch.len(), in_batch)
        })
    }

    fn load<'a>(&self, input: &[f32], buffer: &'a mut Buffer) -> &'a [f32] {
        let values = self.zeroed(buffer);
        self.rows().for_each(|(in_band, in_batch)| values[in_band].copy_from_slice(&input[in_batch]));
        values
    }
}

pub fn forward(
    level: Level,
    geometry: Geometry,
    strips: Range<usize>,
    input: &[f32],
    weights: &[f32],
    raw: &mut [f32],
    workspace: &mut Workspace,
) {
    let Geometry { kernel, stride, input: shape, .. } = geometry;
    for strip in geometry.block(strips) {
        let band = Band::under(geometry, &strip);
        let values = band.load(input, &mut workspace.inputs);
        let product = Product {
            runs: kernel,
            a_run: band.row_len,
            a_row: stride * shape.channels,
            ..Product::new(geometry.raw.width, kernel * shape.channels, geometry.raw.channels)
        };
        for (row, raw) in raw[strip.raw].chunks_mut(geometry.raw.row_len()).enumerate() {
            product.run(level, &values[row * stride * band.row_len..], weights, raw);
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
    workspace: &mut Workspace,
) {
    let Geometry { kernel, stride, input: shape, raw, .. } = geometry;
    let product = Product {
        a_step: stride * shape.channels,
        ..Product::transposed_sum(kernel * shape.channels, raw.width, raw.channels)
    };
    for strip in geometry.block(strips) {
        let band = Band::under(geometry, &strip);
        let values = band.load(input, &mut workspace.inputs);
        for (row, raw_gradient) in raw_gradient[strip.raw].chunks(raw.row_len()).enumerate() {
            for (kernel_row, sums) in weight_gradient.chunks_mut(product.rows * product.columns).enumerate() {
                product.run(level, &values[(row * stride + kernel_row) * band.row_len..], raw_gradient, sums);
            }
        }
    }
}

/// `transposed` holds the weights as `[tap][out][in]`.
pub fn add_input_gradient(
    level: Level,
    geometry: Geometry,
    strips: Range<usize>,
    raw_gradient: &[f32],
    transposed: &[f32],
    input_gradient: &mut [f32],
    workspace: &mut Workspace,
) {
    let Geometry { kernel, stride, input: shape, raw, .. } = geometry;
    let product = Product {
        c_row: stride * shape.channels,
        accumulate: true,
        ..Product::new(raw.width, raw.channels, shape.channels)
    };
    for strip in geometry.block(strips) {
        let band = Band::under(geometry, &strip);
        let sums = band.zeroed(&mut workspace.inputs);
        for (tap, weights) in transposed.chunks(raw.channels * shape.channels).enumerate() {
            for (row, raw_gradient) in raw_gradient[strip.raw.clone()].chunks(raw.row_len()).enumerate() {
                let start = (row * stride + tap / kernel) * band.row_len + tap % kernel * shape.channels;
                product.run(level, raw_gradient, weights, &mut sums[start..]);
            }
        }
        band.rows().for_each(|(in_band, in_batch)| add(level, &mut input_gradient[in_batch], &sums[in_band]));
    }
}
