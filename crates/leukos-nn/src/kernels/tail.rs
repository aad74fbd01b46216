//! What follows a convolution, in one pass: scale, shift, residual sum, activation and pooling.

use std::ops::Range;

use fearless_simd::{Level, dispatch, f32x16, mask32x16, prelude::*};

use super::{Geometry, LANES};
use crate::Activation;

#[derive(Clone, Copy)]
pub struct Tail<'a> {
    pub scale: &'a [f32],
    pub shift: &'a [f32],
    /// Laid out like the raw values, or empty.
    pub residual: &'a [f32],
    pub activation: Activation,
}

impl Tail<'_> {
    /// Turns a strip's raw values into its outputs. Unless `passed` is empty, it gets one bit per
    /// raw value, set where that value reached the output; the backward pass needs nothing else.
    pub fn apply(
        self,
        level: Level,
        geometry: Geometry,
        raw: &[f32],
        output: &mut [f32],
        passed: &mut [u16],
    ) {
        dispatch!(level, simd => match geometry.pool {
            true => self.windows::<_, 2, 4>(simd, geometry, raw, output, passed),
            false => self.windows::<_, 1, 1>(simd, geometry, raw, output, passed),
        });
    }

    #[inline(always)]
    fn windows<S: Simd, const SIDE: usize, const AREA: usize>(
        self,
        simd: S,
        geometry: Geometry,
        raw: &[f32],
        output: &mut [f32],
        passed: &mut [u16],
    ) {
        let (raw, residual) = (raw.as_chunks().0, self.residual.as_chunks().0);
        let (scale, shift) = (self.scale.as_chunks().0, self.shift.as_chunks().0);
        let (vectors, row_len) = (scale.len(), geometry.raw.row_len() / LANES);
        let [floor, ceiling] = self.activation.limits();
        let (floor, ceiling) = (f32x16::splat(simd, floor), f32x16::splat(simd, ceiling));
        for (row, output) in
            output.as_chunks_mut().0.chunks_exact_mut(geometry.output.width * vectors).enumerate()
        {
            for (column, output) in output.chunks_exact_mut(vectors).enumerate() {
                for (vector, (output, (scale, shift))) in
                    output.iter_mut().zip(scale.iter().zip(shift)).enumerate()
                {
                    let (scale, shift) =
                        (f32x16::load_array_ref(simd, scale), f32x16::load_array_ref(simd, shift));
                    let corner = SIDE * (row * row_len + column * vectors) + vector;
                    let mut window = [(0, floor); AREA];
                    let mut best = floor;
                    for (place, (index, value)) in window.iter_mut().enumerate() {
                        *index = corner + place / SIDE * row_len + place % SIDE * vectors;
                        *value = f32x16::load_array_ref(simd, &raw[*index]).mul_add(scale, shift);
                        if !residual.is_empty() {
                            *value += f32x16::load_array_ref(simd, &residual[*index]);
                        }
                        best = best.max(*value);
                    }
                    best.min(ceiling).store_array(output);
                    if !passed.is_empty() {
                        // Of equal values the first wins, as in PyTorch.
                        let mut open = (best.simd_gt(floor) & best.simd_lt(ceiling)).to_bitmask() as u16;
                        for (index, value) in window {
                            let won = open & value.simd_eq(best).to_bitmask() as u16;
                            passed[index] = won;
                            open ^= won;
                        }
                    }
                }
            }
        }
    }
}

/// Sends each output's gradient back to the raw value that it came from, and zero to the others.
pub fn route_gradient(
    level: Level,
    geometry: Geometry,
    strips: Range<usize>,
    output_gradient: &[f32],
    passed: &[u16],
    gradient: &mut [f32],
) {
    for strip in geometry.block(strips) {
        let passed = &passed[strip.raw.start / LANES..strip.raw.end / LANES];
        let (from, to) = (&output_gradient[strip.output], &mut gradient[strip.raw]);
        dispatch!(level, simd => route_strip(simd, geometry, from, passed, to));
    }
}

#[inline(always)]
fn route_strip<S: Simd>(simd: S, geometry: Geometry, from: &[f32], passed: &[u16], to: &mut [f32]) {
    let (vectors, row_len) = (geometry.raw.channels / LANES, geometry.raw.row_len() / LANES);
    let (halved, zero) = (usize::from(geometry.pool), f32x16::splat(simd, 0.0));
    let rows = to.as_chunks_mut().0.chunks_exact_mut(row_len).zip(passed.chunks_exact(row_len));
    for (row, (to, passed)) in rows.enumerate() {
        for (column, (to, passed)) in
            to.chunks_exact_mut(vectors).zip(passed.chunks_exact(vectors)).enumerate()
        {
            let pixel = ((row >> halved) * geometry.output.width + (column >> halved)) * vectors;
            // A last odd row or column has no output, and its bits are never set.
            let Some(from) = from.as_chunks().0.get(pixel..pixel + vectors) else {
                to.fill([0.0; LANES]);
                continue;
            };
            for ((to, from), &passed) in to.iter_mut().zip(from).zip(passed) {
                let passed = mask32x16::from_bitmask(simd, passed.into());
                passed.select(f32x16::load_array_ref(simd, from), zero).store_array(to);
            }
        }
    }
}
