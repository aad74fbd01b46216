//! Convolution as one matrix product over a block whose windows are copied side by side.

use std::ops::Range;

use fearless_simd::{Level, dispatch};

use super::{Buffer, Geometry, LANES};

/// Calls `visit` for each run of channels in the order `[pixel][bundle][tap]`, with where it starts in
/// the batch, or `None` in the padding.
#[inline(always)]
fn for_each_run(geometry: Geometry, strips: Range<usize>, mut visit: impl FnMut(Option<usize>)) {
    let Geometry { input, kernel, stride, .. } = geometry;
    for strip in geometry.block(strips) {
        for row in strip.rows {
            for column in 0..geometry.raw.width {
                for channel in (0..input.channels).step_by(run_len(geometry)) {
                    for tap_row in 0..kernel {
                        let line = geometry.input_row(strip.image, row * stride + tap_row);
                        for tap in 0..kernel {
                            let along = (column * stride + tap).wrapping_sub(kernel / 2);
                            visit(
                                (along < input.width && !line.is_empty())
                                    .then(|| line.start + along * input.channels + channel),
                            );
                        }
                    }
                }
            }
        }
    }
}

fn run_len(geometry: Geometry) -> usize {
    geometry.input.channels / geometry.layout.bundles
}

/// A block's windows, one row for each output pixel.
pub fn unfold<'a>(
    level: Level,
    geometry: Geometry,
    strips: Range<usize>,
    input: &[f32],
    windows: &'a mut Buffer,
) -> &'a [f32] {
    let windows =
        windows.resized(geometry.pixels(&strips) * geometry.layout.inputs * geometry.layout.bundles);
    let mut runs = windows.as_chunks_mut::<LANES>().0.chunks_exact_mut(run_len(geometry) / LANES);
    dispatch!(level, _ => for_each_run(geometry, strips, #[inline(always)] |start| match (runs.next(), start) {
        (Some(run), Some(start)) => run.iter_mut().zip(input[start..].as_chunks().0).for_each(|(to, from)| *to = *from),
        (run, _) => run.unwrap_or_default().fill([0.0; LANES]),
    }));
    windows
}

/// The reverse of [`unfold`]: adds each window's gradient to the pixels that it covers.
pub fn fold(
    level: Level,
    geometry: Geometry,
    strips: Range<usize>,
    windows: &[f32],
    input_gradient: &mut [f32],
) {
    let mut runs = windows.as_chunks::<LANES>().0.chunks_exact(run_len(geometry) / LANES);
    dispatch!(level, _ => for_each_run(geometry, strips, #[inline(always)] |start| {
        if let (Some(run), Some(start)) = (runs.next(), start) {
            for (sums, values) in input_gradient[start..].as_chunks_mut::<LANES>().0.iter_mut().zip(run) {
                *sums = std::array::from_fn(|lane| sums[lane] + values[lane]);
            }
        }
    }));
}
