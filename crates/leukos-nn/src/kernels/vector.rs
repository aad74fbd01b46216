//! Sums and per-channel arithmetic over runs of pixels.

use fearless_simd::{Level, dispatch, f32x16, prelude::*};
use rayon::prelude::*;

use super::LANES;

/// Floats that one task sums.
const CHUNK: usize = 4 << 10;

pub fn add(level: Level, sums: &mut [f32], values: &[f32]) {
    dispatch!(level, _ => for (sum, value) in sums.iter_mut().zip(values) {
        *sum += value;
    });
}

/// Sums the start of each `row_len` values of `rows`, in order.
pub fn sum_rows(level: Level, rows: &[f32], row_len: usize, sums: &mut [f32]) {
    sums.par_chunks_mut(CHUNK).enumerate().for_each(|(chunk, sums)| {
        sums.fill(0.0);
        rows.chunks(row_len).for_each(|row| add(level, sums, &row[chunk * CHUNK..]));
    });
}

/// Adds each channel's `Σa` to the first half of `moments`, and its `Σab` to the second.
pub fn add_moments(level: Level, a: &[f32], b: &[f32], moments: &mut [f32]) {
    let (firsts, seconds) = moments.split_at_mut(moments.len() / 2);
    let (firsts, seconds) = (firsts.as_chunks_mut().0, seconds.as_chunks_mut().0);
    let vectors = firsts.len();
    dispatch!(level, simd => for (vector, (first, second)) in firsts.iter_mut().zip(seconds).enumerate() {
        let (mut sum, mut products) = (f32x16::load_array_ref(simd, first), f32x16::load_array_ref(simd, second));
        for (a, b) in a.as_chunks().0.chunks_exact(vectors).zip(b.as_chunks().0.chunks_exact(vectors)) {
            let a = f32x16::load_array_ref(simd, &a[vector]);
            sum += a;
            products = a.mul_add(f32x16::load_array_ref(simd, &b[vector]), products);
        }
        sum.store_array(first);
        products.store_array(second);
    });
}

/// `x = a·x + b·y + c`, with one `[a, b, c]` per channel.
pub fn blend(level: Level, x: &mut [f32], y: &[f32], terms: [&[f32]; 3]) {
    let [a, b, c] = terms.map(|terms| terms.as_chunks::<LANES>().0);
    let pixels = x.as_chunks_mut().0.chunks_exact_mut(a.len()).zip(y.as_chunks().0.chunks_exact(a.len()));
    dispatch!(level, simd => for (x, y) in pixels {
        for ((x, y), ((a, b), c)) in x.iter_mut().zip(y).zip(a.iter().zip(b).zip(c)) {
            let offset = f32x16::load_array_ref(simd, y).mul_add(*b, *c);
            f32x16::load_array_ref(simd, x).mul_add(*a, offset).store_array(x);
        }
    });
}
