//! Small images of real numbers.

use fearless_simd::{Level, dispatch};

use crate::Mask;

/// `[x, y]`, with pixel centres at whole numbers.
pub type Point = [f32; 2];

pub fn distance(a: Point, b: Point) -> f32 {
    ((a[0] - b[0]).powi(2) + (a[1] - b[1]).powi(2)).sqrt()
}

/// From `a` at 0 to `b` at 1.
#[inline(always)]
pub fn mix<const N: usize>(a: [f32; N], b: [f32; N], share: f32) -> [f32; N] {
    std::array::from_fn(|channel| a[channel] + share * (b[channel] - a[channel]))
}

/// The pixels before and after a place on an axis, and the second one's share. The rim is repeated.
#[inline(always)]
pub fn between(length: usize, place: f32) -> (usize, usize, f32) {
    let place = place.max(0.0).min((length - 1) as f32);
    let before = place as usize;
    (before, (before + 1).min(length - 1), place - before as f32)
}

/// Interpolates between the four pixels around `point`.
#[inline(always)]
pub fn bilinear<const N: usize>(
    size: [usize; 2],
    point: Point,
    pixel: impl Fn(usize) -> [f32; N],
) -> [f32; N] {
    let [(left, right, across), (top, bottom, down)] = [0, 1].map(|axis| between(size[axis], point[axis]));
    let row = |y: usize| mix(pixel(y * size[0] + left), pixel(y * size[0] + right), across);
    mix(row(top), row(bottom), down)
}

/// A square image with `N` values in each pixel.
#[derive(Clone, Debug)]
pub struct Raster<const N: usize> {
    pub side: usize,
    pub pixels: Vec<[f32; N]>,
}

impl<const N: usize> Raster<N> {
    pub fn from_fn(side: usize, mut pixel: impl FnMut(Point) -> [f32; N]) -> Self {
        let mut pixels = Vec::with_capacity(side * side);
        (0..side).for_each(|y| pixels.extend((0..side).map(|x| pixel([x as f32, y as f32]))));
        Self { side, pixels }
    }

    pub fn centre(&self) -> Point {
        [(self.side - 1) as f32 / 2.0; 2]
    }

    /// Each pixel's place, row by row.
    pub fn points(&self) -> impl Iterator<Item = Point> + use<N> {
        let (side, mut next) = (self.side as f32, [0.0; 2]);
        // Unlike nested ranges, this zips with pixels at full speed.
        (0..self.pixels.len()).map(move |_| {
            let [x, y] = next;
            std::mem::replace(&mut next, if x + 1.0 < side { [x + 1.0, y] } else { [0.0, y + 1.0] })
        })
    }

    pub fn at(&self, point: Point) -> [f32; N] {
        bilinear([self.side; 2], point, |index| self.pixels[index])
    }

    pub fn map<const M: usize>(&self, change: impl FnMut([f32; N]) -> [f32; M]) -> Raster<M> {
        Raster { side: self.side, pixels: self.pixels.iter().copied().map(change).collect() }
    }

    pub fn mask(&self, is_set: impl FnMut([f32; N]) -> bool) -> Mask {
        Mask {
            width: self.side,
            height: self.side,
            pixels: self.pixels.iter().copied().map(is_set).collect(),
        }
    }

    /// The mean of the pixels, each with a weight; zero without any weight.
    pub fn mean(&self, weights: impl Iterator<Item = f32>) -> [f32; N] {
        let (mut sums, mut total) = ([0.0; N], 1e-6);
        for (pixel, weight) in self.pixels.iter().zip(weights).filter(|&(_, weight)| weight != 0.0) {
            sums = std::array::from_fn(|channel| sums[channel] + weight * pixel[channel]);
            total += weight;
        }
        sums.map(|sum| sum / total)
    }

    /// Gaussian, with a deviation in pixels. The rim is repeated.
    pub fn blurred(&self, deviation: f32) -> Self {
        let reach = (2.5 * deviation).ceil() as usize;
        let bell = |tap: usize| (-0.5 * (tap.abs_diff(reach) as f32 / deviation.max(1e-3)).powi(2)).exp();
        let total: f32 = (0..=2 * reach).map(bell).sum();
        let weights: Vec<f32> = (0..=2 * reach).map(|tap| bell(tap) / total).collect();
        let (side, mut blurred) = (self.side, self.map(|_| [0.0; N]));
        let mut padded = vec![[0.0; N]; side + 2 * reach];
        dispatch!(Level::new(), _ => for (y, row) in blurred.pixels.chunks_mut(side).enumerate() {
            padded.fill([0.0; N]);
            for (tap, &weight) in weights.iter().enumerate() {
                let source = (y + tap).saturating_sub(reach).min(side - 1);
                add_scaled(&mut padded[reach..][..side], &self.pixels[source * side..], weight);
            }
            let [first, last] = [padded[reach], padded[reach + side - 1]];
            padded[..reach].fill(first);
            padded[reach + side..].fill(last);
            for (tap, &weight) in weights.iter().enumerate() {
                add_scaled(row, &padded[tap..], weight);
            }
        });
        blurred
    }
}

#[inline(always)]
fn add_scaled<const N: usize>(sums: &mut [[f32; N]], terms: &[[f32; N]], weight: f32) {
    sums.as_flattened_mut()
        .iter_mut()
        .zip(terms.as_flattened())
        .for_each(|(sum, term)| *sum += weight * term);
}

/// The value that `share` of the values lie below; 0 without values.
pub fn quantile(values: impl Iterator<Item = f32>, share: f32) -> f32 {
    let mut values: Vec<f32> = values.collect();
    let Some(last) = values.len().checked_sub(1) else { return 0.0 };
    *values.select_nth_unstable_by((share * last as f32).round() as usize, f32::total_cmp).1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plane_is_interpolated_exactly_and_its_rim_repeated() {
        let plane = Raster::from_fn(5, |[x, y]| [2.0 * x - 3.0 * y, 1.0]);
        assert_eq!(plane.at([1.25, 3.5]), [-8.0, 1.0]);
        assert_eq!(plane.at([9.0, -2.0]), [8.0, 1.0]);
    }

    #[test]
    fn blurring_spreads_a_point_by_its_deviation_and_keeps_a_constant() {
        let blurred = Raster::from_fn(31, |point| [f32::from(point == [14.0, 17.0]), 0.7]).blurred(2.0);
        let moment = |of: fn(Point) -> f32| {
            blurred.points().zip(&blurred.pixels).map(|(point, pixel)| of(point) * pixel[0]).sum::<f32>()
        };
        assert!((moment(|[x, _]| x) - 14.0).abs() < 1e-3 && (moment(|[_, y]| y) - 17.0).abs() < 1e-3);
        assert!((moment(|[x, _]| (x - 14.0).powi(2)).sqrt() - 2.0).abs() < 0.06);
        assert!(blurred.pixels.iter().all(|pixel| (pixel[1] - 0.7).abs() < 1e-5));
    }
}
