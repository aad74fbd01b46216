//! One layer at work: divides a batch into cache-sized blocks and runs the kernels on all cores.

use std::cell::RefCell;
use std::mem::{replace, take};
use std::ops::Range;

use fearless_simd::Level;
use rayon::prelude::*;

use crate::kernels::{self, Buffer, Convolution, Geometry, LANES, Tail, Workspace};
use crate::network::{Parameters, Statistics};
use crate::{Layer, Shape};

mod batch_norm;
use batch_norm::BatchNorm;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Inference,
    Training,
}

/// What both passes through a layer read.
#[derive(Clone, Copy)]
pub struct Operands<'a> {
    pub batch: usize,
    pub input: &'a [f32],
    pub parameters: &'a Parameters,
}

/// A connection's gradient, which each layer that reads the connection adds to.
pub struct Destination<'a> {
    values: &'a mut [f32],
    /// Still holds the previous batch's values.
    stale: bool,
}

impl<'a> Destination<'a> {
    pub fn new(values: &'a mut [f32], reached: &mut bool) -> Self {
        Self { values, stale: !replace(reached, true) }
    }
}

thread_local! {
    /// A block's raw values or their gradient, and the convolution's own space.
    static SCRATCH: RefCell<(Buffer, Workspace)> = RefCell::default();
}

pub struct Stage {
    pub layer: Layer,
    level: Level,
    geometry: Geometry,
    convolution: Convolution,
    /// The mode that the convolution's weights are arranged for.
    prepared: Option<Mode>,
    /// The batch's convolution output. Only batch norm in training needs it whole.
    raw: Buffer,
    /// One bit per raw value: whether it reached the output.
    passed: Vec<u16>,
    norm: BatchNorm,
    /// Weight and bias gradients of each shard of the batch.
    partial_gradients: Buffer,
}

impl Stage {
    pub fn new(layer: &Layer, input: Shape, level: Level) -> Self {
        let geometry = Geometry::new(layer, input);
        Self {
            layer: layer.clone(),
            level,
            geometry,
            convolution: Convolution::new(geometry, level),
            prepared: None,
            raw: Buffer::default(),
            passed: Vec::new(),
            norm: BatchNorm::default(),
            partial_gradients: Buffer::default(),
        }
    }

    pub fn forget_weights(&mut self) {
        self.prepared = None;
    }

    pub fn prepare(&mut self, weights: &[f32], mode: Mode) {
        if self.prepared != Some(mode) {
            self.convolution.prepare(weights, mode == Mode::Training && self.layer.input > 0);
            self.prepared = Some(mode);
        }
    }

    pub fn forward(
        &mut self,
        operands: Operands,
        residual: Option<&[f32]>,
        statistics: &mut Statistics,
        mode: Mode,
        output: &mut [f32],
    ) {
        let geometry = self.geometry;
        let Operands { batch, input, parameters } = operands;
        let raw_is_stored = self.layer.batch_norm && mode == Mode::Training;
        if raw_is_stored {
            let moments = self.convolve_whole(operands);
            self.norm =
                BatchNorm::of_batch(&moments, batch * geometry.raw.height * geometry.raw.width, statistics);
        } else {
            self.norm = BatchNorm::running(statistics);
        }
        let (scale, shift) = self.norm.affine(parameters);

        let mut passed = take(&mut self.passed);
        if mode == Mode::Training {
            passed.resize(batch * geometry.raw.len() / LANES, 0);
        }
        let blocks = self.forward_blocks(batch);
        let outputs = split(output, &blocks, |strip| geometry.output_offset(strip));
        let recorded = usize::from(mode == Mode::Training);
        let masks = split(&mut passed, &blocks, |strip| recorded * geometry.raw_offset(strip) / LANES);
        (blocks, outputs, masks).into_par_iter().for_each(|(strips, output, passed)| {
            let span = geometry.raw_span(&strips);
            SCRATCH.with_borrow_mut(|(scratch, workspace)| {
                let raw = if raw_is_stored {
                    &self.raw[span.clone()]
                } else {
                    let raw = scratch.resized(span.len());
                    self.convolution.forward(strips.clone(), input, &parameters.weights, raw, workspace);
                    raw
                };
                let residual = residual.map(|values| &values[span]);
                let tail = Tail { scale: &scale, shift: &shift, residual, activation: self.layer.activation };
                tail.apply(self.level, geometry, strips, raw, output, passed);
            });
        });
        self.passed = passed;
    }

    /// Adds the gradient of the residual sum's other term.
    pub fn backward_residual(&self, batch: usize, output_gradient: &[f32], sum: Destination) {
        let strips = chunks(0..self.geometry.strips(batch), 1);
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

    pub fn backward(
        &mut self,
        operands: Operands,
        output_gradient: &[f32],
        gradient: &mut Parameters,
        input_gradient: Option<Destination>,
    ) {
        let geometry = self.geometry;
        let through_norm = self.layer.batch_norm.then(|| {
            let moments = self.gradient_moments(operands.batch, output_gradient);
            self.norm.backward(&moments, operands.parameters, gradient)
        });

        // Shards depend on shapes alone and are summed in order, so threads cannot change the result.
        let shards = chunks(0..geometry.strips(operands.batch), self.convolution.shard_strips());
        let (values, stale) = input_gradient.map_or((&mut [][..], false), |to| (to.values, to.stale));
        let wanted = usize::from(!values.is_empty());
        let input_gradients =
            split(values, &shards, |strip| wanted * geometry.strip(strip).image * geometry.input.len());
        let weights_len = gradient.weights.len();
        let partial_len = weights_len + 2 * geometry.raw.channels;
        let mut partials = take(&mut self.partial_gradients);
        let shard_partials = partials.resized(shards.len() * partial_len).par_chunks_mut(partial_len);
        (shards, input_gradients, shard_partials).into_par_iter().for_each(
            |(shard, input_gradient, partial)| {
                if stale {
                    input_gradient.fill(0.0);
                }
                partial.fill(0.0);
                let (weight_gradient, moments) = partial.split_at_mut(weights_len);
                let images = &operands.input[geometry.strip(shard.start).image * geometry.input.len()..];
                for strips in chunks(shard.clone(), self.convolution.block_strips()) {
                    self.with_tail_gradient(strips.clone(), output_gradient, |raw_gradient, workspace| {
                        match &through_norm {
                            Some(terms) => kernels::blend(
                                self.level,
                                raw_gradient,
                                &self.raw[geometry.raw_span(&strips)],
                                terms,
                            ),
                            None => kernels::add_moments(self.level, raw_gradient, raw_gradient, moments),
                        }
                        let within = strips.start - shard.start..strips.end - shard.start;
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
                SCRATCH
                    .with_borrow_mut(|(_, workspace)| self.convolution.end_shard(weight_gradient, workspace));
            },
        );

        kernels::sum_rows(self.level, &partials, partial_len, &mut gradient.weights);
        if !self.layer.batch_norm {
            kernels::sum_rows(self.level, &partials[weights_len..], partial_len, &mut gradient.shift);
        }
        self.partial_gradients = partials;
    }

    /// Fills `self.raw`, and returns each image strip's per-channel sums and sums of squares.
    fn convolve_whole(&mut self, operands: Operands) -> Vec<f32> {
        let geometry = self.geometry;
        let blocks = self.forward_blocks(operands.batch);
        let strip_len = 2 * geometry.raw.channels;
        let mut moments = vec![0.0; geometry.strips(operands.batch) * strip_len];
        let block_moments = split(&mut moments, &blocks, |strip| strip * strip_len);
        let raw = self.raw.resized(operands.batch * geometry.raw.len());
        let raws = split(raw, &blocks, |strip| geometry.raw_offset(strip));
        (blocks, raws, block_moments).into_par_iter().for_each(|(strips, raw, moments)| {
            SCRATCH.with_borrow_mut(|(_, workspace)| {
                self.convolution.forward(
                    strips.clone(),
                    operands.input,
                    &operands.parameters.weights,
                    raw,
                    workspace,
                );
            });
            for (strip, moments) in geometry.block(strips).zip(moments.chunks_mut(strip_len)) {
                let raw = &raw[strip.raw];
                kernels::add_moments(self.level, raw, raw, moments);
            }
        });
        moments
    }

    /// Each strip's per-channel sums of the gradient after batch norm, alone and times the raw value.
    fn gradient_moments(&self, batch: usize, output_gradient: &[f32]) -> Vec<f32> {
        let strip_len = 2 * self.geometry.raw.channels;
        let mut moments = vec![0.0; self.geometry.strips(batch) * strip_len];
        moments.par_chunks_mut(strip_len).enumerate().for_each(|(strip, moments)| {
            let raw = &self.raw[self.geometry.raw_span(&(strip..strip + 1))];
            self.with_tail_gradient(strip..strip + 1, output_gradient, |gradient, _| {
                kernels::add_moments(self.level, gradient, raw, moments);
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
        SCRATCH.with_borrow_mut(|(scratch, workspace)| {
            let gradient = scratch.resized(span.len());
            kernels::route_gradient(self.level, self.geometry, strips, output_gradient, passed, gradient);
            work(gradient, workspace);
        });
    }

    /// Blocks of equal size, as many as a multiple of the threads: one image alone uses them all.
    fn forward_blocks(&self, batch: usize) -> Vec<Range<usize>> {
        let strips = self.geometry.strips(batch);
        let wanted = strips.div_ceil(self.convolution.block_strips());
        let blocks = wanted.next_multiple_of(rayon::current_num_threads()).min(strips);
        (0..blocks).map(|block| block * strips / blocks..(block + 1) * strips / blocks).collect()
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
