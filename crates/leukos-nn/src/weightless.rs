//! The layers without weights: pooling, upsampling and dropout.

use std::ops::Range;

use fearless_simd::{Level, dispatch, f32x16, prelude::*};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;

use crate::executor::Destination;
use crate::kernels::{LANES, add};
use crate::{Layer, Operation, Shape};

pub struct Weightless {
    operation: Operation,
    input: Shape,
    output: Shape,
    level: Level,
    /// What dropout last multiplied each value by.
    factors: Vec<f32>,
}

impl Weightless {
    pub fn new(layer: &Layer, input: Shape, level: Level) -> Self {
        Self { operation: layer.operation, input, output: layer.raw_shape(input), level, factors: Vec::new() }
    }

    /// `seed` is given in training.
    pub fn forward(&mut self, input: &[f32], seed: Option<u64>, output: &mut [f32]) {
        let channels = self.input.channels;
        match (self.operation, seed) {
            (Operation::MaxPool { kernel, stride }, _) => {
                let rows = output.par_chunks_mut(self.output.row_len()).enumerate().with_min_len(4);
                rows.for_each_init(Vec::new, |line, (row, output)| {
                    let image = &input[row / self.output.height * self.input.len()..];
                    let rows = around(kernel, row % self.output.height * stride, self.input.height);
                    line.resize(self.input.row_len(), 0.0);
                    dispatch!(self.level, simd => {
                        largest(simd, image, rows, line);
                        for (column, output) in output.chunks_exact_mut(channels).enumerate() {
                            largest(simd, line, around(kernel, column * stride, self.input.width), output);
                        }
                    });
                });
            }
            (Operation::AveragePool, _) => output
                .par_chunks_mut(channels)
                .zip(input.par_chunks(self.input.len()))
                .for_each(|(means, image)| {
                    means.fill(0.0);
                    image.chunks(channels).for_each(|pixel| add(self.level, means, pixel));
                    means.iter_mut().for_each(|mean| *mean /= (self.input.height * self.input.width) as f32);
                }),
            (Operation::Upsample, _) => {
                let rows = output.par_chunks_mut(2 * self.output.row_len());
                rows.zip(input.par_chunks(self.input.row_len())).with_min_len(16).for_each(
                    |(rows, input)| {
                        let (upper, lower) = rows.split_at_mut(self.output.row_len());
                        for (column, pixel) in upper.chunks_mut(channels).enumerate() {
                            pixel.copy_from_slice(&input[column / 2 * channels..][..channels]);
                        }
                        lower.copy_from_slice(upper);
                    },
                );
            }
            (Operation::Dropout { share }, Some(seed)) => {
                let mut random = Pcg64Mcg::seed_from_u64(seed);
                self.factors.clear();
                self.factors
                    .extend(input.iter().map(|_| f32::from(random.random::<f32>() >= share) / (1.0 - share)));
                output
                    .iter_mut()
                    .zip(input)
                    .zip(&self.factors)
                    .for_each(|((output, input), factor)| *output = input * factor);
            }
            _ => output.copy_from_slice(input),
        }
    }

    pub fn backward(&self, input: &[f32], output: &[f32], output_gradient: &[f32], to: Destination) {
        let images =
            (to.values.par_chunks_mut(self.input.len()), output_gradient.par_chunks(self.output.len()));
        images.into_par_iter().enumerate().for_each(|(image, (sums, gradient))| {
            if to.stale {
                sums.fill(0.0);
            }
            let start = image * self.input.len();
            match self.operation {
                Operation::MaxPool { kernel, stride } => self.unpool(
                    kernel,
                    stride,
                    &input[start..],
                    &output[image * self.output.len()..],
                    gradient,
                    sums,
                ),
                Operation::AveragePool => {
                    let shares: Vec<f32> = gradient
                        .iter()
                        .map(|value| value / (self.input.height * self.input.width) as f32)
                        .collect();
                    sums.chunks_mut(shares.len()).for_each(|pixel| add(self.level, pixel, &shares));
                }
                Operation::Upsample => {
                    let Shape { width, channels, .. } = self.input;
                    dispatch!(self.level, _ => for (pixel, gradient) in gradient.chunks(channels).enumerate() {
                        let source = pixel / (4 * width) * width + pixel % (2 * width) / 2;
                        sums[source * channels..].iter_mut().zip(gradient).for_each(|(sum, value)| *sum += value);
                    });
                }
                _ => sums
                    .iter_mut()
                    .zip(gradient)
                    .zip(&self.factors[start..])
                    .for_each(|((sum, gradient), factor)| *sum += gradient * factor),
            }
        });
    }

    /// Gives each output's gradient to the first value in its window that equals it, as PyTorch does.
    fn unpool(
        &self,
        kernel: usize,
        stride: usize,
        input: &[f32],
        output: &[f32],
        gradient: &[f32],
        sums: &mut [f32],
    ) {
        let channels = self.input.channels;
        let mut unclaimed = vec![0.0; channels];
        dispatch!(self.level, _ => for (pixel, (gradient, output)) in gradient.chunks(channels).zip(output.chunks(channels)).enumerate() {
            unclaimed.copy_from_slice(gradient);
            for start in self.window(kernel, [pixel / self.output.width * stride, pixel % self.output.width * stride]) {
                for ((unclaimed, output), (sum, input)) in unclaimed.iter_mut().zip(output).zip(sums[start..].iter_mut().zip(&input[start..])) {
                    let claimed = if input == output { *unclaimed } else { 0.0 };
                    *sum += claimed;
                    *unclaimed -= claimed;
                }
            }
        });
    }

    /// Where each pixel of the window around `[row, column]` starts within an image.
    #[inline(always)]
    fn window(&self, kernel: usize, [row, column]: [usize; 2]) -> impl Iterator<Item = usize> {
        let (columns, Shape { width, channels, .. }) = (around(kernel, column, self.input.width), self.input);
        around(kernel, row, self.input.height)
            .flat_map(move |row| columns.clone().map(move |column| (row * width + column) * channels))
    }
}

/// The places under a kernel, on an axis of `side` places.
#[inline(always)]
fn around(kernel: usize, centre: usize, side: usize) -> Range<usize> {
    centre.saturating_sub(kernel / 2)..side.min(centre + kernel / 2 + 1)
}

/// The largest in each column of some rows of `matrix`, which are as long as `output`.
#[inline(always)]
fn largest<S: Simd>(simd: S, matrix: &[f32], rows: Range<usize>, output: &mut [f32]) {
    let (matrix, len) = (matrix.as_chunks::<LANES>().0, output.len() / LANES);
    for (column, output) in output.as_chunks_mut().0.iter_mut().enumerate() {
        let mut largest = f32x16::splat(simd, f32::NEG_INFINITY);
        for row in rows.clone() {
            largest = largest.max(f32x16::load_array_ref(simd, &matrix[row * len + column]));
        }
        largest.store_array(output);
    }
}
