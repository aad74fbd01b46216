//! A convolution and its two gradients, on one block, by the algorithm that suits its shape.

use std::ops::Range;

use fearless_simd::Level;

use super::gemm::Product;
use super::geometry::{Algorithm, STRIP_ROWS};
use super::{Buffer, Geometry, depthwise, direct, unfolded, winograd};

/// Floats that a block works on: with the weights, they should stay in a 1 MB level-2 cache.
const BLOCK_FLOATS: usize = 64 << 10;
/// Matrix rows below which a product waits on its weights rather than on arithmetic: for weights
/// that fit that cache, and for those that do not.
const FEWEST_ROWS: [usize; 2] = [16, 48];
const CACHED_WEIGHTS: usize = 160 << 10;
/// Matrix rows that make a shard worth a weight gradient of its own.
const SHARD_ROWS: usize = 64;

/// One thread's temporary arrays.
#[derive(Default)]
pub struct Workspace {
    pub(super) inputs: Buffer,
    pub(super) outputs: Buffer,
    /// Winograd's weight gradient, summed over a shard.
    pub(super) weight_gradient: Buffer,
}

pub struct Convolution {
    geometry: Geometry,
    level: Level,
    /// What the input gradient multiplies by: the weights transposed, or for depthwise as they are.
    transposed: Buffer,
    winograd: Buffer,
    winograd_transposed: Buffer,
}

impl Convolution {
    pub fn new(geometry: Geometry, level: Level) -> Self {
        let empty = Buffer::default;
        Self { geometry, level, transposed: empty(), winograd: empty(), winograd_transposed: empty() }
    }

    /// Matrix rows that one strip gives, and the matrices that they go through.
    fn strip_rows(&self) -> (usize, usize) {
        let raw = self.geometry.raw;
        match self.geometry.algorithm {
            Algorithm::Winograd => (raw.width.div_ceil(winograd::TILE), winograd::POINTS),
            _ => (raw.width * raw.height.min(STRIP_ROWS), 1),
        }
    }

    pub fn block_strips(&self) -> usize {
        let ((rows, matrices), layout) = (self.strip_rows(), self.geometry.layout);
        let floats = rows * matrices * (layout.inputs * layout.bundles + layout.outputs);
        (BLOCK_FLOATS / floats)
            .max(FEWEST_ROWS[usize::from(matrices * layout.len() > CACHED_WEIGHTS)].div_ceil(rows))
    }

    /// Strips in a shard, which holds whole images.
    pub fn shard_strips(&self) -> usize {
        SHARD_ROWS.div_ceil(self.strip_rows().0).next_multiple_of(self.geometry.strips(1))
    }

    /// Makes the copies of new weights that the algorithm needs.
    pub fn prepare(&mut self, weights: &[f32], for_input_gradient: bool) {
        let Geometry { algorithm, layout, .. } = self.geometry;
        if for_input_gradient {
            for (to, from) in self
                .transposed
                .resized(weights.len())
                .chunks_mut(layout.len())
                .zip(weights.chunks(layout.len()))
            {
                if algorithm == Algorithm::Depthwise {
                    to.copy_from_slice(from)
                } else {
                    layout.transpose(from, to)
                }
            }
        }
        if algorithm == Algorithm::Winograd {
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
        match geometry.algorithm {
            Algorithm::Pointwise | Algorithm::Unfolded => {
                let product = geometry.layout.product(geometry.pixels(&strips));
                product.run(level, self.windows(strips, input, &mut workspace.inputs), weights, raw);
            }
            Algorithm::Winograd => {
                winograd::forward(level, geometry, strips, input, &self.winograd, raw, workspace)
            }
            Algorithm::Depthwise if geometry.kernel == 3 => {
                depthwise::forward::<3>(level, geometry, strips, input, weights, raw)
            }
            Algorithm::Depthwise => depthwise::forward::<5>(level, geometry, strips, input, weights, raw),
            Algorithm::Direct => {
                direct::forward(level, geometry, strips, input, weights, raw, &mut workspace.inputs)
            }
        }
    }

    /// Adds the block's part to both gradients; a shard's first block starts the weight gradient afresh.
    ///
    /// `strips`, `input` and `input_gradient` count from the shard's first image, and an empty
    /// `input_gradient` is not computed. The blocks of a shard run in order on one thread, and
    /// [`Self::end_shard`] follows them.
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
        let (first, pixels) = (strips.start == 0, geometry.pixels(&strips));
        if first && matches!(geometry.algorithm, Algorithm::Depthwise | Algorithm::Direct) {
            weight_gradient.fill(0.0);
        }
        match geometry.algorithm {
            Algorithm::Pointwise | Algorithm::Unfolded => {
                let windows = self.windows(strips.clone(), input, &mut workspace.inputs);
                geometry.layout.gradient(pixels, !first).run(level, windows, raw_gradient, weight_gradient);
                if input_gradient.is_empty() {
                    return;
                }
                let product = geometry.layout.transposed().product(pixels);
                if geometry.algorithm == Algorithm::Pointwise {
                    let sums = &mut input_gradient[self.pointwise_start(&strips)..];
                    Product { accumulate: true, ..product }.run(level, raw_gradient, &self.transposed, sums);
                } else {
                    product.run(level, raw_gradient, &self.transposed, &mut workspace.inputs);
                    unfolded::fold(level, geometry, strips, &workspace.inputs, input_gradient);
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
                if !input_gradient.is_empty() {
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
            Algorithm::Depthwise => {
                let backward =
                    if geometry.kernel == 3 { depthwise::backward::<3> } else { depthwise::backward::<5> };
                backward(
                    level,
                    geometry,
                    strips,
                    [input, &self.transposed, raw_gradient],
                    input_gradient,
                    weight_gradient,
                );
            }
            Algorithm::Direct => direct::add_weight_gradient(
                level,
                geometry,
                strips,
                input,
                raw_gradient,
                weight_gradient,
                &mut workspace.inputs,
            ),
        }
    }

    /// Completes a shard's weight gradient.
    pub fn end_shard(&self, weight_gradient: &mut [f32], workspace: &Workspace) {
        if self.geometry.algorithm == Algorithm::Winograd {
            winograd::restore_weight_gradient(self.level, &workspace.weight_gradient, weight_gradient);
        }
    }

    /// A block's input as a matrix. A 1×1 convolution's is one already.
    fn windows<'a>(&self, strips: Range<usize>, input: &'a [f32], buffer: &'a mut Buffer) -> &'a [f32] {
        match self.geometry.algorithm {
            Algorithm::Pointwise => &input[self.pointwise_start(&strips)..],
            _ => unfolded::unfold(self.level, self.geometry, strips, input, buffer),
        }
    }

    fn pointwise_start(&self, strips: &Range<usize>) -> usize {
        self.geometry.pixels(&(0..strips.start)) * self.geometry.input.channels
    }
}
