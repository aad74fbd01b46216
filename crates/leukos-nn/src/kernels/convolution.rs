//! A convolution and its two gradients, on one block, by the algorithm that suits its shape.

use std::ops::Range;

use fearless_simd::Level;
use rayon::prelude::*;

use super::geometry::Algorithm;
use super::layout::Layout;
use super::pairs::Gradients;
use super::{Buffer, Geometry, Tail, depthwise, direct, fixed, unfolded, winograd};

/// Floats that a block works on: with the weights, they should stay in a 1 MB level-2 cache.
const BLOCK_FLOATS: usize = 64 << 10;
/// Matrix rows below which a product waits on its weights rather than on arithmetic: for weights
/// that fit that cache, and for those that do not.
const FEWEST_ROWS: [usize; 2] = [16, 48];
const CACHED_WEIGHTS: usize = 160 << 10;
/// Shorter rows take longer to bring into fixed point than that saves.
const FEWEST_FIXED_INPUTS: usize = 64;
/// Matrix rows that make a shard worth a weight gradient of its own.
const SHARD_ROWS: usize = 64;

/// One thread's temporary arrays.
#[derive(Default)]
pub struct Workspace {
    pub(super) inputs: Buffer,
    pub(super) outputs: Buffer,
    /// A gradient product's factors in bfloat16.
    pub(super) packed: [Buffer; 2],
    /// Winograd's weight gradient, summed over a shard.
    pub(super) weight_gradient: Buffer,
}

pub struct Convolution {
    pub geometry: Geometry,
    level: Level,
    /// Whether gradient products are in bfloat16.
    pub in_pairs: bool,
    /// What the input gradient multiplies by: the weights transposed, or for depthwise as they are.
    transposed: Buffer,
    winograd: Buffer,
    winograd_transposed: Buffer,
    /// Takes the place of the other weights in the forward pass.
    fixed: Option<fixed::Weights>,
}

impl Convolution {
    pub fn new(geometry: Geometry, level: Level) -> Self {
        let empty = Buffer::default;
        Self {
            geometry,
            level,
            in_pairs: false,
            transposed: empty(),
            winograd: empty(),
            winograd_transposed: empty(),
            fixed: None,
        }
    }

    /// Matrix rows that one strip gives, and the matrices that they go through.
    fn strip_rows(&self) -> (usize, usize) {
        let raw = self.geometry.raw;
        match self.geometry.algorithm {
            Algorithm::Winograd => {
                (raw.width.div_ceil(self.geometry.strip_rows), winograd::point_count(self.geometry))
            }
            _ => (raw.width * raw.height.min(self.geometry.strip_rows), 1),
        }
    }

    /// Blocks of equal size, as many as a multiple of the threads: one image alone uses them all.
    pub fn forward_blocks(&self, batch: usize) -> Vec<Range<usize>> {
        let strips = self.geometry.strips(batch);
        let blocks = match strips.div_ceil(self.block_strips()) {
            1 if self.geometry.algorithm == Algorithm::Winograd && !self.weights_are_cached() => 1,
            wanted => wanted.next_multiple_of(rayon::current_num_threads()).min(strips),
        };
        (0..blocks).map(|block| block * strips / blocks..(block + 1) * strips / blocks).collect()
    }

    fn weights_are_cached(&self) -> bool {
        self.strip_rows().1 * self.geometry.layout.len() <= CACHED_WEIGHTS
    }

    pub fn block_strips(&self) -> usize {
        let ((rows, matrices), layout) = (self.strip_rows(), self.geometry.layout);
        let floats = rows * matrices * (layout.inputs * layout.bundles + layout.outputs);
        (BLOCK_FLOATS / floats).max(FEWEST_ROWS[usize::from(!self.weights_are_cached())].div_ceil(rows))
    }

    /// Strips in a shard, which holds whole images.
    pub fn shard_strips(&self) -> usize {
        SHARD_ROWS.div_ceil(self.strip_rows().0).next_multiple_of(self.geometry.strips(1))
    }

    /// Makes the copies of new weights that the algorithm needs.
    pub fn prepare(&mut self, weights: &[f32], for_input_gradient: bool) {
        let Geometry { algorithm, layout, .. } = self.geometry;
        self.fixed = None;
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
                    layout.transpose(self.level, from, to)
                }
            }
        }
        if algorithm == Algorithm::FirstLayerWinograd {
            winograd::first_layer::transform_weights(self.level, self.geometry, weights, &mut self.winograd);
        }
        if algorithm == Algorithm::Winograd {
            winograd::transform_weights(self.level, self.geometry, weights, &mut self.winograd);
            if for_input_gradient {
                winograd::transform_weights(
                    self.level,
                    self.geometry,
                    &self.transposed,
                    &mut self.winograd_transposed,
                );
            }
        }
        if for_input_gradient && self.in_pairs && algorithm != Algorithm::Depthwise {
            let (gradients, matrices) = (self.gradients(), self.strip_rows().1);
            let weights = if algorithm == Algorithm::Winograd {
                &mut self.winograd_transposed
            } else {
                &mut self.transposed
            };
            let len = weights.len() / matrices;
            weights.par_chunks_mut(len).for_each(|matrix| gradients.pack_weights(matrix));
        }
    }

    /// The same for inference in fixed point, if the algorithm has that.
    pub fn prepare_fixed(&mut self, weights: &[f32], workspace: &mut Workspace) {
        let (Geometry { algorithm, layout, kernel, stride, input, .. }, level) = (self.geometry, self.level);
        let whole = |run: usize| fixed::Weights::new(level, layout, run, std::iter::once(weights));
        self.fixed = Some(match algorithm {
            Algorithm::Winograd if layout.bundles == 1 && layout.inputs >= FEWEST_FIXED_INPUTS => {
                let points =
                    winograd::transform_weights(level, self.geometry, weights, &mut workspace.inputs);
                fixed::Weights::new(
                    level,
                    layout,
                    layout.inputs,
                    points.chunks(points.len() / winograd::point_count(self.geometry)),
                )
            }
            Algorithm::Unfolded if layout.bundles == 1 => whole(layout.inputs),
            // Each window must begin with a pair.
            Algorithm::Direct if stride.is_multiple_of(2) => whole(kernel * input.channels),
            Algorithm::FirstLayerWinograd if stride.is_multiple_of(2) => {
                winograd::first_layer::fixed_weights(level, self.geometry, weights, &mut workspace.inputs)
            }
            _ => return self.prepare(weights, false),
        });
    }

    fn gradients(&self) -> Gradients {
        // Only a dense or 1×1 first layer has rows that are not whole vectors.
        let in_pairs = self.in_pairs
            && (self.geometry.algorithm != Algorithm::Pointwise
                || self.geometry.input.channels.is_multiple_of(super::LANES));
        Gradients { level: self.level, layout: self.geometry.layout, in_pairs }
    }

    /// Writes the block's raw values or, with a `tail` that does not pool, its outputs. `input` is the whole batch.
    pub fn forward(
        &self,
        strips: Range<usize>,
        [input, weights]: [&[f32]; 2],
        tail: Option<&Tail>,
        raw: &mut [f32],
        workspace: &mut Workspace,
    ) {
        let (geometry, level, fixed) = (self.geometry, self.level, self.fixed.as_ref());
        match geometry.algorithm {
            Algorithm::Unfolded if let Some(fixed) = fixed => {
                let rows = geometry.pixels(&strips);
                unfolded::unfold(level, geometry, strips, input, &mut workspace.inputs);
                fixed.multiply(level, (0, rows), &mut workspace.inputs, raw, tail);
            }
            // The whole batch is one row, so the threads share its columns.
            Algorithm::Pointwise if input.len() == geometry.layout.inputs && geometry.layout.bundles == 1 => {
                let layout = Layout { outputs: geometry.layout.panel, ..geometry.layout };
                raw.par_chunks_mut(layout.outputs)
                    .zip(weights.par_chunks(layout.len()))
                    .enumerate()
                    .for_each(|(panel, (raw, weights))| {
                        let tail = tail.map(|tail| tail.skip_channels(panel * layout.outputs));
                        layout.product(1).run_with(level, input, weights, raw, tail.as_ref());
                    });
            }
            Algorithm::Pointwise | Algorithm::Unfolded => {
                let product = geometry.layout.product(geometry.pixels(&strips));
                product.run_with(
                    level,
                    self.windows(strips, input, &mut workspace.inputs),
                    weights,
                    raw,
                    tail,
                );
            }
            Algorithm::Winograd => {
                let multiply =
                    |point: usize, rows: usize, inputs: &mut [f32], outputs: &mut [f32]| match fixed {
                        Some(fixed) => fixed.multiply(level, (point, rows), inputs, outputs, None),
                        None => {
                            let weights = &self.winograd
                                [point * self.winograd.len() / winograd::point_count(geometry)..];
                            geometry.layout.product(rows).run(level, inputs, weights, outputs)
                        }
                    };
                winograd::forward(level, geometry, strips, (input, multiply), tail, raw, workspace)
            }
            Algorithm::FirstLayerWinograd => winograd::first_layer::forward(
                level,
                geometry,
                strips,
                ([input, &self.winograd], fixed),
                tail,
                raw,
                workspace,
            ),
            Algorithm::Depthwise if geometry.kernel == 3 => {
                depthwise::forward::<3>(level, geometry, strips, [input, weights], tail, raw)
            }
            Algorithm::Depthwise => {
                depthwise::forward::<5>(level, geometry, strips, [input, weights], tail, raw)
            }
            Algorithm::Direct => {
                direct::forward(level, geometry, strips, ([input, weights], fixed), tail, raw, workspace)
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
        let (first, pixels, gradients) = (strips.start == 0, geometry.pixels(&strips), self.gradients());
        if first && matches!(geometry.algorithm, Algorithm::Depthwise | Algorithm::Direct) {
            weight_gradient.fill(0.0);
        }
        match geometry.algorithm {
            Algorithm::Pointwise | Algorithm::Unfolded => {
                let windows = self.windows(strips.clone(), input, &mut workspace.inputs);
                gradients.of_weights(
                    pixels,
                    [windows, raw_gradient],
                    !first,
                    weight_gradient,
                    &mut workspace.packed,
                );
                let factors = [raw_gradient, &self.transposed];
                if geometry.algorithm == Algorithm::Unfolded && !input_gradient.is_empty() {
                    gradients.of_inputs(pixels, factors, false, &mut workspace.inputs, &mut workspace.packed);
                    unfolded::fold(level, geometry, strips, &workspace.inputs, input_gradient);
                } else if !input_gradient.is_empty() {
                    gradients.of_inputs(
                        pixels,
                        factors,
                        true,
                        &mut input_gradient[self.pointwise_start(&strips)..],
                        &mut workspace.packed,
                    );
                }
            }
            Algorithm::Winograd => {
                winograd::add_weight_gradient(
                    gradients,
                    geometry,
                    strips.clone(),
                    input,
                    raw_gradient,
                    workspace,
                );
                if !input_gradient.is_empty() {
                    winograd::add_input_gradient(
                        gradients,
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
            Algorithm::Direct | Algorithm::FirstLayerWinograd => direct::add_weight_gradient(
                gradients,
                geometry,
                strips,
                input,
                raw_gradient,
                weight_gradient,
                workspace,
            ),
        }
    }

    /// Completes a shard's weight gradient.
    pub fn end_shard(&self, weight_gradient: &mut [f32], workspace: &Workspace) {
        if self.geometry.algorithm == Algorithm::Winograd {
            winograd::restore_weight_gradient(
                self.level,
                self.geometry,
                &workspace.weight_gradient,
                weight_gradient,
            );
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
