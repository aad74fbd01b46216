//! A convolution and its two gradients, on one block, by the algorithm that suits its shape.

use std::ops::Range;

use fearless_simd::Level;
use rayon::prelude::*;

use super::gemm::Product;
use super::geometry::STRIP_ROWS;
use super::{Buffer, Geometry, LANES, direct, winograd};

/// Floats that a block works on: with the weights, they should stay in a 1 MB level-2 cache.
const BLOCK_FLOATS: usize = 64 << 10;
/// Matrix rows below which a product waits on its weights rather than on arithmetic.
const FEWEST_ROWS: usize = 16;

/// One thread's temporary arrays.
#[derive(Default)]
pub struct Workspace {
    pub(super) inputs: Buffer,
    pub(super) outputs: Buffer,
    /// Winograd's weight gradient, summed over a shard.
    pub(super) weight_gradient: Buffer,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Algorithm {
    /// 1×1 and dense: a block is one matrix product.
    Pointwise,
    Winograd,
    Direct,
}

pub struct Convolution {
    geometry: Geometry,
    level: Level,
    algorithm: Algorithm,
    /// The weights as `[tap][out][in]`, for the input gradient.
    transposed: Buffer,
    winograd: Buffer,
    winograd_transposed: Buffer,
}

impl Convolution {
    pub fn new(geometry: Geometry, level: Level) -> Self {
        let algorithm = match (geometry.kernel, geometry.stride) {
            (1, 1) => Algorithm::Pointwise,
            (3, 1) if geometry.input.channels.is_multiple_of(LANES) => Algorithm::Winograd,
            _ => Algorithm::Direct,
        };
        let empty = Buffer::default;
        Self {
            geometry,
            level,
            algorithm,
            transposed: empty(),
            winograd: empty(),
            winograd_transposed: empty(),
        }
    }

    /// Matrix rows that one strip gives, and the floats that each needs.
    fn strip_size(&self) -> (usize, usize) {
        let Geometry { input, raw, .. } = self.geometry;
        let channels = input.channels + raw.channels;
        match self.algorithm {
            Algorithm::Winograd => (raw.width.div_ceil(winograd::TILE), winograd::POINTS * channels),
            _ => (raw.width * raw.height.min(STRIP_ROWS), channels),
        }
    }

    pub fn block_strips(&self) -> usize {
        let (rows, floats) = self.strip_size();
        (BLOCK_FLOATS / (rows * floats)).max(FEWEST_ROWS.div_ceil(rows))
    }

    /// Strips in a shard: whole images, and enough to be worth a weight gradient of their own.
    pub fn shard_strips(&self) -> usize {
        let fewest = if self.geometry.raw.len() == self.geometry.raw.channels { 1 } else { 4 } * FEWEST_ROWS;
        fewest.div_ceil(self.strip_size().0).next_multiple_of(self.geometry.strips(1))
    }

    /// Arranges new weights, given as `[tap][in][out]`.
    pub fn prepare(&mut self, weights: &[f32], for_input_gradient: bool) {
        let (inputs, outputs) = (self.geometry.input.channels, self.geometry.raw.channels);
        if for_input_gradient {
            let taps = self.transposed.resized(weights.len()).par_chunks_mut(inputs * outputs);
            taps.zip(weights.par_chunks(inputs * outputs))
                .for_each(|(to, from)| transpose(from, outputs, to));
        }
        if self.algorithm == Algorithm::Winograd {
            winograd::transform_weights(self.level, weights, &mut self.winograd);
            if for_input_gradient {
                winograd::transform_weights(self.level, &self.transposed, &mut self.winograd_transposed);
            }
        }
    }

    /// Writes the block's raw values. `input` is the whole batch.
    pub fn forward(
        &self,
        strips: Range<usize>,
        input: &[f32],
        weights: &[f32],
        raw: &mut [f32],
        workspace: &mut Workspace,
    ) {
        let Self { geometry, level, .. } = *self;
        match self.algorithm {
            Algorithm::Pointwise => {
                let (pixels, span) = self.pointwise_input(&strips);
                Product::new(pixels, geometry.input.channels, geometry.raw.channels).run(
                    level,
                    &input[span],
                    weights,
                    raw,
                );
            }
            Algorithm::Winograd => {
                winograd::forward(level, geometry, strips, input, &self.winograd, raw, workspace)
            }
            Algorithm::Direct => direct::forward(level, geometry, strips, input, weights, raw, workspace),
        }
    }

    /// Adds the block's part to both gradients. `strips`, `input` and `input_gradient` count from the
    /// shard's first image; an empty `input_gradient` is not computed. The blocks of a shard run in
    /// order on one thread, and [`Self::end_shard`] follows them.
    pub fn backward(
        &self,
        strips: Range<usize>,
        input: &[f32],
        raw_gradient: &[f32],
        input_gradient: &mut [f32],
        weight_gradient: &mut [f32],
        workspace: &mut Workspace,
    ) {
        let Self { geometry, level, .. } = *self;
        let wanted = !input_gradient.is_empty();
        match self.algorithm {
            Algorithm::Pointwise => {
                let (inputs, outputs) = (geometry.input.channels, geometry.raw.channels);
                let (pixels, span) = self.pointwise_input(&strips);
                Product::transposed_sum(inputs, pixels, outputs).run(
                    level,
                    &input[span.clone()],
                    raw_gradient,
                    weight_gradient,
                );
                if wanted {
                    let product = Product { accumulate: true, ..Product::new(pixels, outputs, inputs) };
                    product.run(level, raw_gradient, &self.transposed, &mut input_gradient[span]);
                }
            }
            Algorithm::Winograd => {
                winograd::add_weight_gradient(
                    level,
                    geometry,
                    strips.clone(),
                    input,
                    raw_gradient,
                    workspace,
                );
                if wanted {
                    winograd::add_input_gradient(
                        level,
                        geometry,
                        strips,
                        &self.winograd_transposed,
                        input_gradient,
                        workspace,
                    );
                }
            }
            Algorithm::Direct => {
                direct::add_weight_gradient(
                    level,
                    geometry,
                    strips.clone(),
                    input,
                    raw_gradient,
                    weight_gradient,
                    workspace,
                );
                if wanted {
                    direct::add_input_gradient(
                        level,
                        geometry,
                        strips,
                        raw_gradient,
                        &self.transposed,
                        input_gradient,
                        workspace,
                    );
                }
            }
        }
    }

    /// Completes a shard's weight gradient.
    pub fn end_shard(&self, weight_gradient: &mut [f32], workspace: &Workspace) {
        if self.algorithm == Algorithm::Winograd {
            winograd::restore_weight_gradient(self.level, &workspace.weight_gradient, weight_gradient);
        }
    }

    /// The number of pixels in a block, and where they lie in the input.
    fn pointwise_input(&self, strips: &Range<usize>) -> (usize, Range<usize>) {
        let span = self.geometry.raw_span(strips);
        let (inputs, outputs) = (self.geometry.input.channels, self.geometry.raw.channels);
        (span.len() / outputs, span.start / outputs * inputs..span.end / outputs * inputs)
    }
}

/// Transposes a row-major matrix whose sides are whole vectors, a cache line's square at a time.
fn transpose(from: &[f32], columns: usize, to: &mut [f32]) {
    let rows = from.len() / columns;
    to.par_chunks_mut(LANES * rows).enumerate().for_each(|(band, to)| {
        for (first, from) in (0..rows).step_by(LANES).zip(from.chunks_exact(LANES * columns)) {
            let square: [[f32; LANES]; LANES] =
                std::array::from_fn(|row| from[row * columns..].as_chunks().0[band]);
            for (column, to) in to.chunks_exact_mut(rows).enumerate() {
                to[first..first + LANES].copy_from_slice(&square.map(|row| row[column]));
            }
        }
    });
}
