//! A layer with weights at work: it divides a batch into cache-sized blocks and runs the kernels on all cores.

use std::cell::Cell;
use std::mem::take;
use std::ops::Range;

use fearless_simd::Level;
use rayon::prelude::*;

use crate::executor::{Destination, Mode, Rounding};
use crate::kernels::{self, Buffer, Convolution, Geometry, LANES, Tail, Workspace};
use crate::network::Parameters;
use crate::{Layer, NormKind, Operation, Shape};

mod norm;
pub use norm::EPSILON;
use norm::Normalisation;

/// Lends `work` this thread's room for a block's raw values, and the convolution's own.
///
/// They are taken out for the while, since a thread that waits for others may start on another block.
fn with_scratch(work: impl FnOnce(&mut Buffer, &mut Workspace)) {
    thread_local!(static SCRATCH: Cell<(Buffer, Workspace)> = Cell::default());
    let mut scratch = SCRATCH.take();
    work(&mut scratch.0, &mut scratch.1);
    SCRATCH.set(scratch);
}

pub struct Weighted {
    layer: Layer,
    level: Level,
    geometry: Geometry,
    convolution: Convolution,
    norm: Normalisation,
    /// The batch's convolution output, kept only where the norm needs it whole.
    raw: Buffer,
    /// One bit per raw value: whether it reached the output.
    passed: Vec<u16>,
    /// Weight and bias gradients of each shard of the batch.
    partial_gradients: Buffer,
    /// Stored weights that would join two groups, and so must stay zero.
    between_groups: Vec<usize>,
}

impl Weighted {
    /// `input` is without padding.
    pub fn new(layer: &Layer, input: Shape, geometry: Geometry, level: Level) -> Self {
        let mut unused = Vec::new();
        if matches!(layer.operation, Operation::Convolution { groups: 2.., .. }) {
            unused.resize(geometry.weights_len(), true);
            geometry.positions(layer, input).iter().for_each(|position| unused[position] = false);
        }
        Self {
            layer: layer.clone(),
            level,
            geometry,
            convolution: Convolution::new(geometry, level),
            norm: Normalisation::new(layer, geometry),
            raw: Buffer::default(),
            passed: Vec::new(),
            partial_gradients: Buffer::default(),
            between_groups: (0..unused.len()).filter(|&position| unused[position]).collect(),
        }
    }

    /// Takes other sizes, for which the weights are stored alike.
    pub fn resize(&mut self, geometry: Geometry, mode: Mode) {
        (self.geometry, self.norm.geometry) = (geometry, geometry);
        self.convolution.geometry =
            if self.is_fused(mode) { geometry.for_inference(&self.layer) } else { geometry };
    }

    /// Takes in new parameters.
    pub fn prepare(&mut self, parameters: &Parameters, mode: Mode, rounding: Rounding) {
        self.convolution.in_pairs = rounding.gradients;
        self.resize(self.geometry, mode);
        let used = self.convolution.geometry;
        let rearranged =
            (used.layout.inputs != self.geometry.layout.inputs).then(|| used.by_tap(&parameters.weights));
        let weights = rearranged.as_deref().unwrap_or(&parameters.weights);
        if mode == Mode::Inference && rounding.inference {
            with_scratch(|_, workspace| self.convolution.prepare_fixed(weights, workspace));
        } else {
            self.convolution.prepare(weights, mode == Mode::Training && self.layer.input > 0);
        }
        self.norm.use_estimates(parameters);
    }

    /// Whether a raw value can go to the output at once, with nothing to record or to wait for.
    fn is_fused(&self, mode: Mode) -> bool {
        mode == Mode::Inference && !matches!(self.layer.norm_kind(), Some(NormKind::Group(_)))
    }

    /// `residual` may be empty.
    pub fn forward(
        &mut self,
        input: &[f32],
        residual: &[f32],
        parameters: &mut Parameters,
        mode: Mode,
        output: &mut [f32],
    ) {
        let (geometry, fused) = (self.convolution.geometry, self.is_fused(mode));
        let batch = input.len() / geometry.input.len();
        let raw_is_stored = !fused && self.layer.norm.is_some();
        if raw_is_stored {
            let moments = self.convolve_whole(batch, input, &parameters.weights);
            self.norm.use_moments(&moments, parameters);
        }

        let mut passed = take(&mut self.passed);
        if mode == Mode::Training {
            passed.resize(batch * geometry.raw.len() / LANES, 0);
        }
        let blocks = self.convolution.forward_blocks(batch);
        let outputs = split(output, &blocks, |strip| geometry.output_offset(strip));
        let masks = split(&mut passed, &blocks, |strip| {
            if mode == Mode::Training { geometry.raw_offset(strip) / LANES } else { 0 }
        });
        (blocks, outputs, masks).into_par_iter().for_each(|(strips, output, passed)| {
            let (span, operands) = (geometry.raw_span(&strips), [input, &parameters.weights]);
            let tail = |image: usize| {
                let [scale, shift] = self.norm.affine(image).map(|values| values.as_chunks().0);
                Tail {
                    scale,
                    shift,
                    residual: residual.as_chunks().0,
                    limits: self.layer.activation.limits(),
                }
                .skip(span.start)
            };
            with_scratch(|scratch, workspace| {
                let raw = if raw_is_stored {
                    &self.raw[span.clone()]
                } else if fused && !geometry.pool {
                    return self.convolution.forward(strips, operands, Some(&tail(0)), output, workspace);
                } else {
                    let raw = scratch.resized(span.len());
                    self.convolution.forward(strips.clone(), operands, None, raw, workspace);
                    raw
                };
                for strip in geometry.block(strips) {
                    let passed =
                        passed.get_mut(strip.raw.start / LANES..strip.raw.end / LANES).unwrap_or_default();
                    tail(strip.image).skip(strip.raw.start).apply(
                        self.level,
                        geometry,
                        &raw[strip.raw],
                        &mut output[strip.output],
                        passed,
                    );
                }
            });
        });
        self.passed = passed;
    }

    /// Adds the gradient of the residual sum's other term.
    pub fn backward_residual(&self, output_gradient: &[f32], sum: Destination) {
        let strips = chunks(0..self.geometry.strips(sum.values.len() / self.geometry.raw.len()), 1);
        let sums = split(sum.values, &strips, |strip| self.geometry.raw_offset(strip));
        (strips, sums).into_par_iter().for_each(|(strips, values)| {
            self.with_tail_gradient(strips, output_gradient, |gradient, _| {
                if sum.stale {
                    values.copy_from_slice(gradient)
                } else {
                    kernels::add(self.level, values, gradient)
                }
            });
        });
    }

    /// An empty `to` is not computed.
    pub fn backward(
        &mut self,
        input: &[f32],
        parameters: &Parameters,
        output_gradient: &[f32],
        gradient: &mut Parameters,
        to: Destination,
    ) {
        let geometry = self.geometry;
        let batch = input.len() / geometry.input.len();
        if self.layer.norm.is_some() {
            let moments = self.gradient_moments(batch, output_gradient);
            self.norm.backward(&moments, parameters, gradient);
        }

        // Shards depend on shapes alone and are summed in order, so threads cannot change the result.
        let shards = chunks(0..geometry.strips(batch), self.convolution.shard_strips());
        let image_len = to.values.len() / batch;
        let input_gradients = split(to.values, &shards, |strip| geometry.strip(strip).image * image_len);
        let weights_len = gradient.weights.len();
        let partial_len = weights_len + 2 * geometry.raw.channels;
        let mut partials = take(&mut self.partial_gradients);
        let shard_partials = partials.resized(shards.len() * partial_len).par_chunks_mut(partial_len);
        (shards, input_gradients, shard_partials).into_par_iter().for_each(
            |(shard, input_gradient, partial)| {
                let (weight_gradient, moments) = partial.split_at_mut(weights_len);
                moments.fill(0.0);
                let images = &input[geometry.strip(shard.start).image * geometry.input.len()..];
                let mut cleared = if to.stale { 0 } else { input_gradient.len() };
                for strips in chunks(shard.clone(), self.convolution.block_strips()) {
                    let within = strips.start - shard.start..strips.end - shard.start;
                    // Clearing just ahead of the block leaves those rows in the cache for it.
                    let reach = geometry.input_reach(within.end).clamp(cleared, input_gradient.len());
                    input_gradient[std::mem::replace(&mut cleared, reach)..reach].fill(0.0);
                    self.with_tail_gradient(strips.clone(), output_gradient, |raw_gradient, workspace| {
                        self.through_norm(strips, raw_gradient, moments);
                        self.convolution.backward(
                            within,
                            images,
                            raw_gradient,
                            input_gradient,
                            weight_gradient,
                            workspace,
                        );
                    });
                }
                with_scratch(|_, workspace| self.convolution.end_shard(weight_gradient, workspace));
            },
        );

        kernels::sum_rows(self.level, &partials, partial_len, &mut gradient.weights);
        self.between_groups.iter().for_each(|&position| gradient.weights[position] = 0.0);
        if self.layer.norm.is_none() {
            kernels::sum_rows(self.level, &partials[weights_len..], partial_len, &mut gradient.shift);
        }
        self.partial_gradients = partials;
    }

    /// Takes a block's gradient back through the norm or, without one, sums it for the bias.
    fn through_norm(&self, strips: Range<usize>, gradient: &mut [f32], bias_moments: &mut [f32]) {
        if self.layer.norm.is_none() {
            return kernels::add_moments(self.level, gradient, gradient, bias_moments);
        }
        let raw = &self.raw[self.geometry.raw_span(&strips)];
        for strip in self.geometry.block(strips) {
            kernels::blend(
                self.level,
                &mut gradient[strip.raw.clone()],
                &raw[strip.raw],
                self.norm.terms(strip.image),
            );
        }
    }

    /// Fills `self.raw`, and returns each strip's per-channel sums and sums of squares.
    fn convolve_whole(&mut self, batch: usize, input: &[f32], weights: &[f32]) -> Vec<f32> {
        let geometry = self.geometry;
        let blocks = self.convolution.forward_blocks(batch);
        let strip_len = 2 * geometry.raw.channels;
        let mut moments = vec![0.0; geometry.strips(batch) * strip_len];
        let block_moments = split(&mut moments, &blocks, |strip| strip * strip_len);
        let raws =
            split(self.raw.resized(batch * geometry.raw.len()), &blocks, |strip| geometry.raw_offset(strip));
        (blocks, raws, block_moments).into_par_iter().for_each(|(strips, stored, moments)| {
            // Kernels write in scattered order, which is slow unless the memory is in the cache.
            with_scratch(|scratch, workspace| {
                let raw = scratch.resized(stored.len());
                self.convolution.forward(strips.clone(), [input, weights], None, raw, workspace);
                for (strip, moments) in geometry.block(strips).zip(moments.chunks_mut(strip_len)) {
                    kernels::add_moments(self.level, &raw[strip.raw.clone()], &raw[strip.raw], moments);
                }
                stored.copy_from_slice(raw);
            });
        });
        moments
    }

    /// Each strip's per-channel sums of the gradient after the norm, alone and times the raw value.
    fn gradient_moments(&self, batch: usize, output_gradient: &[f32]) -> Vec<f32> {
        let strip_len = 2 * self.geometry.raw.channels;
        let mut moments = vec![0.0; self.geometry.strips(batch) * strip_len];
        moments.par_chunks_mut(strip_len).enumerate().for_each(|(strip, moments)| {
            let raw = &self.raw[self.geometry.raw_span(&(strip..strip + 1))];
            self.with_tail_gradient(strip..strip + 1, output_gradient, |gradient, _| {
                kernels::add_moments(self.level, gradient, raw, moments)
            });
        });
        moments
    }

    /// Lends `work` a block's gradient before the activation and pooling.
    fn with_tail_gradient(
        &self,
        strips: Range<usize>,
        output_gradient: &[f32],
        work: impl FnOnce(&mut [f32], &mut Workspace),
    ) {
        let span = self.geometry.raw_span(&strips);
        let passed = &self.passed[span.start / LANES..span.end / LANES];
        let output_gradient = &output_gradient[self.geometry.output_offset(strips.start)..];
        with_scratch(|scratch, workspace| {
            let gradient = scratch.resized(span.len());
            kernels::route_gradient(self.level, self.geometry, strips, output_gradient, passed, gradient);
            work(gradient, workspace);
        });
    }
}

fn chunks(range: Range<usize>, len: usize) -> Vec<Range<usize>> {
    range.clone().step_by(len).map(|start| start..range.end.min(start + len)).collect()
}

/// Cuts `values` into one part per block. `offset` says where a strip starts.
fn split<'a, T>(
    mut values: &'a mut [T],
    blocks: &[Range<usize>],
    offset: impl Fn(usize) -> usize,
) -> Vec<&'a mut [T]> {
    let cut = |block: &Range<usize>| {
        let (part, rest) = take(&mut values).split_at_mut(offset(block.end) - offset(block.start));
        values = rest;
        part
    };
    blocks.iter().map(cut).collect()
}
