//! Convolution of each channel by itself: no matrix, just a vector of channels at a time.

use std::ops::Range;

use fearless_simd::{Level, dispatch, f32x16, prelude::*};

use super::tail::Vector;
use super::{Geometry, LANES, Tail};

/// Whether this shape is compiled. Others run as grouped convolutions.
pub fn handles(kernel: usize, stride: usize) -> bool {
    matches!((kernel, stride), (3 | 5, 1 | 2))
}

/// One row of output, and the input rows under it, in vectors. A row of padding is empty.
struct Row<const K: usize> {
    inputs: [Range<usize>; K],
    /// Vectors in a pixel, and between the windows of two outputs.
    vectors: usize,
    step: usize,
}

impl<const K: usize> Row<K> {
    /// Each row of a block, with its place in the block's raw values.
    fn all(geometry: Geometry, strips: Range<usize>) -> impl Iterator<Item = (Self, Range<usize>)> {
        let (vectors, row_len) = (geometry.raw.channels / LANES, geometry.raw.row_len() / LANES);
        geometry.block(strips).flat_map(move |strip| {
            strip.rows.zip((strip.raw.start / LANES..).step_by(row_len)).map(move |(row, start)| {
                let inputs =
                    std::array::from_fn(|tap| geometry.input_row(strip.image, row * geometry.stride + tap));
                (
                    Self {
                        inputs: inputs.map(|row| row.start / LANES..row.end / LANES),
                        vectors,
                        step: geometry.stride * vectors,
                    },
                    start..start + row_len,
                )
            })
        })
    }

    /// Where a tap lies within its input row. Left of the image it wraps, and so is past the row's end.
    #[inline(always)]
    fn place(&self, pixel: usize, tap: usize, vector: usize) -> usize {
        (pixel * self.step + tap * self.vectors + vector).wrapping_sub(K / 2 * self.vectors)
    }

    #[inline(always)]
    fn taps<S: Simd>(&self, simd: S, weights: &[Vector], vector: usize) -> [[f32x16<S>; K]; K] {
        let mut taps = [[f32x16::splat(simd, 0.0); K]; K];
        for (index, tap) in taps.as_flattened_mut().iter_mut().enumerate() {
            *tap = f32x16::load_array_ref(simd, &weights[index * self.vectors + vector]);
        }
        taps
    }

    /// The window slides along the row in registers, so each step loads only its new columns.
    #[inline(always)]
    fn forward<S: Simd, const STRIDE: usize>(
        &self,
        simd: S,
        [input, weights]: [&[Vector]; 2],
        tail: Option<Tail>,
        raw: &mut [Vector],
    ) {
        let rows = self.inputs.clone().map(|row| &input[row]);
        for vector in 0..self.vectors {
            let (taps, mut window) = (self.taps(simd, weights, vector), [[f32x16::splat(simd, 0.0); K]; K]);
            let tail = tail.map(
                #[inline(always)]
                |tail| tail.of_channel(simd, vector),
            );
            for (window, row) in window.iter_mut().zip(rows) {
                for (tap, value) in window[STRIDE..].iter_mut().enumerate() {
                    *value = load(simd, row, self.place(0, tap, vector));
                }
            }
            for (pixel, position) in (vector..raw.len()).step_by(self.vectors).enumerate() {
                let mut sum = f32x16::splat(simd, -0.0);
                for ((window, row), taps) in window.iter_mut().zip(rows).zip(&taps) {
                    let mut part = f32x16::splat(simd, -0.0);
                    for tap in 0..K {
                        window[tap] = if tap + STRIDE < K {
                            window[tap + STRIDE]
                        } else {
                            load(simd, row, self.place(pixel, tap, vector))
                        };
                        part = taps[tap].mul_add(window[tap], part);
                    }
                    sum += part;
                }
                if let Some(tail) = &tail {
                    sum = tail.apply(sum, position);
                }
                sum.store_array(&mut raw[position]);
            }
        }
    }

    #[inline(always)]
    fn backward<S: Simd>(
        &self,
        simd: S,
        [input, weights, gradient]: [&[Vector]; 3],
        input_gradient: &mut [Vector],
        weight_gradient: &mut [Vector],
    ) {
        for (tap_row, rows) in self.inputs.iter().enumerate() {
            let (input, input_gradient) = (&input[rows.clone()], &mut input_gradient[rows.clone()]);
            for vector in 0..self.vectors {
                let (taps, mut sums) =
                    (self.taps(simd, weights, vector)[tap_row], [f32x16::splat(simd, 0.0); K]);
                for (pixel, gradient) in gradient.chunks_exact(self.vectors).enumerate() {
                    let gradient = f32x16::load_array_ref(simd, &gradient[vector]);
                    for (index, (tap, sum)) in taps.iter().zip(&mut sums).enumerate() {
                        let place = self.place(pixel, index, vector);
                        if let Some(value) = input.get(place) {
                            *sum = gradient.mul_add(*value, *sum);
                            gradient
                                .mul_add(*tap, input_gradient[place])
                                .store_array(&mut input_gradient[place]);
                        }
                    }
                }
                for (index, sum) in sums.into_iter().enumerate() {
                    let total = &mut weight_gradient[(tap_row * K + index) * self.vectors + vector];
                    (sum + f32x16::load_array_ref(simd, total)).store_array(total);
                }
            }
        }
    }
}

/// Zero outside the row.
#[inline(always)]
fn load<S: Simd>(simd: S, row: &[Vector], place: usize) -> f32x16<S> {
    f32x16::load_array_ref(simd, row.get(place).unwrap_or(&[0.0; LANES]))
}

/// `weights` are `[tap][channel]`.
pub fn forward<const K: usize>(
    level: Level,
    geometry: Geometry,
    strips: Range<usize>,
    [input, weights]: [&[f32]; 2],
    tail: Option<&Tail>,
    raw: &mut [f32],
) {
    for (row, span) in Row::<K>::all(geometry, strips) {
        let (operands, tail) =
            ([input.as_chunks().0, weights.as_chunks().0], tail.map(|tail| tail.skip(span.start * LANES)));
        let raw = &mut raw.as_chunks_mut().0[span];
        dispatch!(level, simd => match geometry.stride {
            1 => row.forward::<_, 1>(simd, operands, tail, raw),
            _ => row.forward::<_, 2>(simd, operands, tail, raw),
        });
    }
}

pub fn backward<const K: usize>(
    level: Level,
    geometry: Geometry,
    strips: Range<usize>,
    [input, weights, raw_gradient]: [&[f32]; 3],
    input_gradient: &mut [f32],
    weight_gradient: &mut [f32],
) {
    for (row, span) in Row::<K>::all(geometry, strips) {
        let operands = [input.as_chunks().0, weights.as_chunks().0, &raw_gradient.as_chunks().0[span]];
        dispatch!(level, simd => row.backward(simd, operands, input_gradient.as_chunks_mut().0, weight_gradient.as_chunks_mut().0));
    }
}
