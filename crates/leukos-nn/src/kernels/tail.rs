//! What follows a convolution, in one pass: scale, shift, residual sum, activation and pooling.

use std::ops::Range;

use fearless_simd::{Level, dispatch, f32x16, mask32x16, prelude::*};

use super::{Geometry, LANES};

pub type Vector = [f32; LANES];

/// Positions and channels count in vectors.
#[derive(Clone, Copy)]
pub struct Tail<'a> {
    pub scale: &'a [Vector],
    pub shift: &'a [Vector],
    /// Laid out like the raw values, or empty.
    pub residual: &'a [Vector],
    /// The activation's floor and ceiling.
    pub limits: [f32; 2],
}

/// A [`Tail`] for one vector of channels, in registers.
#[derive(Clone, Copy)]
pub struct ChannelTail<'a, S: Simd> {
    scale: f32x16<S>,
    shift: f32x16<S>,
    floor: f32x16<S>,
    ceiling: f32x16<S>,
    residual: &'a [Vector],
}

impl<S: Simd> ChannelTail<'_, S> {
    #[inline(always)]
    fn before_activation(&self, raw: f32x16<S>, position: usize) -> f32x16<S> {
        let value = raw.mul_add(self.scale, self.shift);
        match self.residual.get(position) {
            Some(other) => value + f32x16::load_array_ref(raw.simd, other),
            None => value,
        }
    }

    /// The output for a raw value, where nothing is pooled.
    #[inline(always)]
    pub fn apply(&self, raw: f32x16<S>, position: usize) -> f32x16<S> {
        self.before_activation(raw, position).max(self.floor).min(self.ceiling)
    }
}

impl<'a> Tail<'a> {
    /// The tail for raw values that begin `floats` later.
    pub fn skip(self, floats: usize) -> Self {
        Self { residual: self.residual.get(floats / LANES..).unwrap_or_default(), ..self }
    }

    /// The tail for one pixel's channels from `first` on.
    pub fn skip_channels(self, first: usize) -> Self {
        Self { scale: &self.scale[first / LANES..], shift: &self.shift[first / LANES..], ..self.skip(first) }
    }

    #[inline(always)]
    pub fn of_channel<S: Simd>(&self, simd: S, channel: usize) -> ChannelTail<'a, S> {
        ChannelTail {
            scale: f32x16::load_array_ref(simd, &self.scale[channel]),
            shift: f32x16::load_array_ref(simd, &self.shift[channel]),
            floor: f32x16::splat(simd, self.limits[0]),
            ceiling: f32x16::splat(simd, self.limits[1]),
            residual: self.residual,
        }
    }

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
        let (raw, output) = (raw.as_chunks().0, output.as_chunks_mut().0);
        dispatch!(level, simd => match (geometry.pool, passed.is_empty()) {
            (true, true) => self.windows::<_, 2, 4, false>(simd, geometry, raw, output, passed),
            (true, false) => self.windows::<_, 2, 4, true>(simd, geometry, raw, output, passed),
            (false, true) => self.windows::<_, 1, 1, false>(simd, geometry, raw, output, passed),
            (false, false) => self.windows::<_, 1, 1, true>(simd, geometry, raw, output, passed),
        });
    }

    #[inline(always)]
    fn windows<S: Simd, const SIDE: usize, const AREA: usize, const RECORD: bool>(
        self,
        simd: S,
        geometry: Geometry,
        raw: &[Vector],
        output: &mut [Vector],
        passed: &mut [u16],
    ) {
        let (vectors, row_len) = (self.scale.len(), geometry.raw.row_len() / LANES);
        for (row, output) in output.chunks_exact_mut(geometry.output.width * vectors).enumerate() {
            for (index, (output, vector)) in output.iter_mut().zip(channels(vectors)).enumerate() {
                let (tail, corner) =
                    (self.of_channel(simd, vector), SIDE * (row * row_len + index - vector) + vector);
                let mut window = [(0, tail.floor); AREA];
                let mut best = tail.floor;
                for (place, (position, value)) in window.iter_mut().enumerate().rev() {
                    *position = corner + place / SIDE * row_len + place % SIDE * vectors;
                    *value = tail.before_activation(f32x16::load_array_ref(simd, &raw[*position]), *position);
                    best = best.max(*value);
                }
                best.min(tail.ceiling).store_array(output);
                if RECORD {
                    // Of equal values the first wins, as in PyTorch.
                    let mut open = best.simd_gt(tail.floor) & best.simd_lt(tail.ceiling);
                    for (position, value) in window {
                        let won = if AREA == 1 { open } else { open & value.simd_eq(best) };
                        passed[position] = won.to_bitmask() as u16;
                        open ^= won;
                    }
                }
            }
        }
    }
}

/// 0 to `vectors`, again and again. One flat loop over a row beats two nested ones when pixels are short.
#[inline(always)]
pub fn channels(vectors: usize) -> impl Iterator<Item = usize> {
    let mut next = 0;
    std::iter::repeat_with(move || {
        let vector = next;
        next = if vector + 1 == vectors { 0 } else { vector + 1 };
        vector
    })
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
        let (from, to) = (output_gradient[strip.output].as_chunks().0, gradient[strip.raw].as_chunks_mut().0);
        dispatch!(level, simd => if geometry.pool {
            unpool(simd, geometry, from, passed, to);
        } else {
            for ((to, from), &passed) in to.iter_mut().zip(from).zip(passed) {
                route(simd, from, passed, to);
            }
        });
    }
}

#[inline(always)]
fn route<S: Simd>(simd: S, from: &Vector, passed: u16, to: &mut Vector) {
    mask32x16::from_bitmask(simd, passed.into())
        .select(f32x16::load_array_ref(simd, from), f32x16::splat(simd, 0.0))
        .store_array(to);
}

#[inline(always)]
fn unpool<S: Simd>(simd: S, geometry: Geometry, from: &[Vector], passed: &[u16], to: &mut [Vector]) {
    let (vectors, row_len) = (geometry.raw.channels / LANES, geometry.raw.row_len() / LANES);
    let mut pooled_rows = from.chunks_exact(geometry.output.width * vectors).flat_map(|row| [row; 2]);
    for (to, passed) in to.chunks_exact_mut(row_len).zip(passed.chunks_exact(row_len)) {
        // A last odd row or column has no output.
        let from = pooled_rows.next().unwrap_or_default();
        to[2 * from.len()..].fill([0.0; LANES]);
        for (index, (from, vector)) in from.iter().zip(channels(vectors)).enumerate() {
            let left = 2 * index - vector;
            route(simd, from, passed[left + vectors], &mut to[left + vectors]);
            route(simd, from, passed[left], &mut to[left]);
        }
    }
}
