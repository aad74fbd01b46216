//! Colours as density: how much of the slide's own light each pixel absorbs.
//!
//! Density is `2 (1 − √(colour / light))`. It equals optical density in pale places, but ends at 2
//! rather than magnifying the noise of dark ones.

use fast_image_resize::images::{Image, ImageRef};
use fast_image_resize::{FilterType, PixelType, ResizeAlg, ResizeOptions, Resizer};
use fearless_simd::{Level, dispatch};
use image::RgbImage;

use super::raster::{Point, Raster, quantile};
use crate::mask::Piece;
use crate::{Error, Mask, Result};

/// The light is estimated from about this many pixels along each side.
const SAMPLED: usize = 48;
/// The bare slide is between these quantiles of green. Above them are glints.
const BARE: [f32; 2] = [0.93, 0.99];
/// Under dimmer light than this, colours are noise.
const DIMMEST: f32 = 24.0;
/// Denser than this in every colour is the dark ring of an eyepiece, whose blurred edge reaches this share of a window further.
const DARK: f32 = 1.15;
const RING_EDGE: f32 = 0.06;
/// A paler nucleus than this is not magnified further.
pub const PALEST: f32 = 0.15;
/// The density that every nucleus is given, and the weight of departures from its hue.
const STANDARD: [f32; 3] = [0.7, 1.0, 0.4];
const HUE_WEIGHT: f32 = 1.5;

/// A square part of a picture. It may reach beyond the picture.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Window {
    pub centre: Point,
    pub side: f32,
}

impl Window {
    pub fn whole(photo: &RgbImage) -> Self {
        let [width, height] = size(photo);
        Self { centre: [(width - 1.0) / 2.0, (height - 1.0) / 2.0], side: width.max(height) }
    }

    pub fn scaled(self, factor: f32) -> Self {
        Self { side: self.side * factor, ..self }
    }

    /// Where in the picture a point lies, if the window is divided into `grid` pixels each way.
    pub fn to_photo(self, grid: usize, point: Point) -> Point {
        [0, 1].map(|axis| self.centre[axis] + ((point[axis] + 0.5) / grid as f32 - 0.5) * self.side)
    }

    /// The inverse of [`Window::to_photo`].
    pub fn to_grid(self, grid: usize, point: Point) -> Point {
        [0, 1].map(|axis| ((point[axis] - self.centre[axis]) / self.side + 0.5) * grid as f32 - 0.5)
    }

    /// The columns and rows within the window, of a picture of the given size.
    pub fn within(self, size: [f32; 2]) -> [std::ops::Range<usize>; 2] {
        [0, 1].map(|axis| {
            let [first, end] =
                [-0.5, 0.5].map(|half| (self.centre[axis] + half * self.side).ceil().clamp(0.0, size[axis]));
            first as usize..end as usize
        })
    }

    /// The window's pixels, with `blank` beyond the picture.
    pub fn cut(self, photo: &RgbImage, grid: usize, blank: [u8; 3]) -> Result<RgbImage> {
        let step = f64::from(self.side) / grid as f64;
        // The pixels of the grid that lie wholly in the picture, and the stretch of it that they cover.
        let [(left, width, across), (top, height, down)] = [0, 1].map(|axis| {
            let start = f64::from(self.centre[axis] + 0.5 - self.side / 2.0);
            let length = f64::from(size(photo)[axis]);
            let first = (-start / step - 1e-3).ceil().clamp(0.0, grid as f64);
            let end = ((length - start) / step + 1e-3).floor().clamp(first, grid as f64);
            let stretch = [first, end].map(|place| (start + place * step).clamp(0.0, length * (1.0 - 1e-12)));
            (first as usize, (end - first) as usize, stretch)
        });
        let mut cut = RgbImage::from_pixel(grid as u32, grid as u32, blank.into());
        if width > 0 && height > 0 {
            let options =
                ResizeOptions::new().crop(across[0], down[0], across[1] - across[0], down[1] - down[0]);
            let part = resample(photo, width as u32, height as u32, options)?;
            for (row, part) in cut.chunks_mut(3 * grid).skip(top).zip(part.chunks(3 * width)) {
                row[3 * left..][..part.len()].copy_from_slice(part);
            }
        }
        Ok(cut)
    }
}

pub fn size(photo: &RgbImage) -> [f32; 2] {
    [photo.width() as f32, photo.height() as f32]
}

/// Bilinear, averaging over all source pixels when shrinking.
pub fn resized(photo: &RgbImage, width: u32, height: u32) -> Result<RgbImage> {
    resample(photo, width, height, ResizeOptions::new())
}

/// The mean of each two by two pixels. An odd last row or column is repeated.
pub fn halved(photo: &RgbImage) -> RgbImage {
    let (row_len, last) = (3 * photo.width() as usize, photo.height() as usize - 1);
    let mut half = RgbImage::new(photo.width().div_ceil(2), photo.height().div_ceil(2));
    let (half_len, mut sums) = (3 * half.width() as usize, vec![0_u16; row_len + 3]);
    // Whole rows are averaged in vectors, though only every second pixel is kept.
    let mut means = vec![0; 2 * half_len];
    dispatch!(Level::new(), _ => for (y, row) in half.chunks_mut(half_len).enumerate() {
        let [upper, lower] = [2 * y, last.min(2 * y + 1)].map(|y| &photo.as_raw()[y * row_len..][..row_len]);
        for ((sum, &upper), &lower) in sums.iter_mut().zip(upper).zip(lower) {
            *sum = u16::from(upper) + u16::from(lower);
        }
        sums.copy_within(row_len - 3..row_len, row_len);
        for ((mean, left), right) in means.iter_mut().zip(&sums).zip(&sums[3..]) {
            *mean = (left.wrapping_add(*right).wrapping_add(2) / 4) as u8;
        }
        for (pixel, [red, green, blue, ..]) in row.as_chunks_mut().0.iter_mut().zip(means.as_chunks::<6>().0) {
            *pixel = [*red, *green, *blue];
        }
    });
    half
}

fn resample(photo: &RgbImage, width: u32, height: u32, options: ResizeOptions) -> Result<RgbImage> {
    let source =
        ImageRef::new(photo.width(), photo.height(), photo, PixelType::U8x3).map_err(Error::internal)?;
    let mut target = RgbImage::new(width, height);
    let mut view =
        Image::from_slice_u8(width, height, &mut target, PixelType::U8x3).map_err(Error::internal)?;
    let options = options.resize_alg(ResizeAlg::Convolution(FilterType::Bilinear));
    Resizer::new().resize(&source, &mut view, &options).map_err(Error::internal)?;
    Ok(target)
}

/// The colour of the bare slide.
#[derive(Clone, Copy, Debug)]
pub struct Light(pub [u8; 3]);

impl Light {
    /// `None` where it is too dark to see.
    pub fn in_window(photo: &RgbImage, window: Window) -> Option<Self> {
        let [columns, rows] =
            window.within(size(photo)).map(|range| range.clone().step_by(range.len() / SAMPLED + 1));
        let sample: Vec<[f32; 3]> = rows
            .flat_map(|y| columns.clone().map(move |x| photo.get_pixel(x as u32, y as u32).0.map(f32::from)))
            .collect();
        let [low, high] = BARE.map(|share| quantile(sample.iter().map(|pixel| pixel[1]), share));
        let bare: Vec<_> = sample.iter().filter(|pixel| (low..=high).contains(&pixel[1])).collect();
        let mean = |channel: usize| bare.iter().map(|pixel| pixel[channel]).sum::<f32>() / bare.len() as f32;
        (low >= DIMMEST).then(|| Self([0, 1, 2].map(|channel| mean(channel).max(DIMMEST).round() as u8)))
    }

    /// The density of each level of each channel.
    pub fn densities(self) -> [[f32; 256]; 3] {
        self.0.map(|light| std::array::from_fn(|level| 2.0 - 2.0 * (level as f32 / f32::from(light)).sqrt()))
    }

    /// A window's densities, which are zero beyond the picture.
    pub fn cut(self, photo: &RgbImage, window: Window, side: usize) -> Result<Raster<3>> {
        let (cut, densities) = (window.cut(photo, side, self.0)?, self.densities());
        let density =
            |pixel: &[u8; 3]| std::array::from_fn(|channel| densities[channel][usize::from(pixel[channel])]);
        Ok(Raster { side, pixels: cut.as_chunks().0.iter().map(density).collect() })
    }
}

/// The second paper's magenta, from 0 to 1, of a pixel under white light.
#[inline(always)]
pub fn magenta(densities: [f32; 3]) -> f32 {
    let [red, green, blue] = densities.map(|density| (1.0 - density / 2.0).powi(2));
    let value = red.max(green).max(blue);
    (value - green) / value.max(0.05)
}

/// Blanks the dark ring of an eyepiece, so that it looks like the picture's edge, and returns where it was.
pub fn blank_ring(densities: &mut Raster<3>) -> Option<Mask> {
    let (side, is_dark) = (densities.side, |pixel: [f32; 3]| pixel.iter().all(|&density| density > DARK));
    // A ring that crosses a square covers one of its corners, which a dark nucleus in its middle does not.
    let corners = [0, side - 1, side * (side - 1), side * side - 1];
    corners.iter().find(|&&corner| is_dark(densities.pixels[corner]))?;
    let mut pieces = densities.mask(is_dark).into_pieces();
    pieces.retain(|piece: &Piece| piece.iter().any(|run| corners.iter().any(|corner| run.contains(corner))));
    let gaps = Mask::of_pieces(side, side, &pieces).distances();
    let ring = Mask {
        width: side,
        height: side,
        pixels: gaps.iter().map(|&gap| gap < RING_EDGE * side as f32).collect(),
    };
    densities
        .pixels
        .iter_mut()
        .zip(&ring.pixels)
        .filter(|(_, dark)| **dark)
        .for_each(|(pixel, _)| *pixel = [0.0; 3]);
    Some(ring)
}

/// Writes a network's input, in which the slide and a nucleus of density `nucleus` look the same
/// whatever the stain and the camera.
pub fn standardise(densities: &Raster<3>, nucleus: [f32; 3], values: &mut [f32]) {
    let scale = 1.0 / nucleus[1].max(PALEST);
    let shear: [f32; 3] =
        std::array::from_fn(|channel| STANDARD[channel] - HUE_WEIGHT * nucleus[channel] * scale);
    for (value, &[red, green, blue]) in values.as_chunks_mut::<3>().0.iter_mut().zip(&densities.pixels) {
        let standard = [HUE_WEIGHT * red + shear[0] * green, green, HUE_WEIGHT * blue + shear[2] * green];
        // Bright on the slide and dark on the nucleus, over about the range of ImageNet's pictures.
        *value = standard.map(|density| 1.5 - 3.0 * scale * density);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_shows_each_place_where_the_window_says_and_is_blank_beyond_the_picture() {
        let photo = RgbImage::from_fn(120, 81, |x, y| [2 * x as u8, 3 * y as u8, 0].into());
        for (centre, side, grid) in
            [([50.3, 40.0], 30.0, 48), ([5.0, 70.5], 64.0, 21), ([59.5, 40.0], 120.0, 40)]
        {
            let window = Window { centre, side };
            for (x, y, pixel) in window.cut(&photo, grid, [255; 3]).unwrap().enumerate_pixels() {
                let place = window.to_photo(grid, [x as f32, y as f32]);
                assert!((window.to_grid(grid, place)[0] - x as f32).abs() < 1e-3);
                let inset = place[0].min(place[1]).min(119.0 - place[0]).min(80.0 - place[1]);
                if inset > 4.0 {
                    assert!((f32::from(pixel[0]) - 2.0 * place[0]).abs() <= 1.0, "{place:?} {pixel:?}");
                    assert!((f32::from(pixel[1]) - 3.0 * place[1]).abs() <= 1.0, "{place:?} {pixel:?}");
                }
                assert!(inset > -0.5 || pixel.0 == [255; 3]);
            }
        }
    }

    #[test]
    fn halving_takes_the_mean_of_four_pixels_at_any_size() {
        for (width, height) in [(1, 1), (2, 7), (131, 4), (70, 3)] {
            let photo = RgbImage::from_fn(width, height, |x, y| {
                [37, 101, 211].map(|step| (step * (x + 1) * (y + 3)) as u8).into()
            });
            let mean = |x: u32, y: u32, channel: usize| {
                let at = |[right, down]: [u32; 2]| {
                    photo[((2 * x + right).min(width - 1), (2 * y + down).min(height - 1))][channel]
                };
                ([[0, 0], [0, 1], [1, 0], [1, 1]].map(at).map(f32::from).iter().sum::<f32>() / 4.0).round()
                    as u8
            };
            let expected = RgbImage::from_fn(width.div_ceil(2), height.div_ceil(2), |x, y| {
                [0, 1, 2].map(|c| mean(x, y, c)).into()
            });
            assert_eq!(halved(&photo), expected);
        }
    }

    #[test]
    fn the_lamp_and_the_stains_depth_and_hue_leave_the_input_alone() {
        let input = |lamp: [f32; 3], stain: [f32; 3]| {
            let photo = RgbImage::from_fn(16, 16, |x, _| {
                let amount = (x as f32 / 8.0 - 0.875).max(0.0);
                [0, 1, 2].map(|c| (lamp[c] * (1.0 - amount * stain[c] / 2.0).powi(2)).round() as u8).into()
            });
            let window = Window::whole(&photo);
            let densities = Light::in_window(&photo, window).unwrap().cut(&photo, window, 16).unwrap();
            let mut values = [0.0; 16 * 16 * 3];
            standardise(&densities, densities.pixels[15], &mut values);
            values
        };
        let (warm, cold) =
            (input([250.0, 220.0, 170.0], [0.9, 1.2, 0.5]), input([150.0, 190.0, 230.0], [0.3, 0.7, 0.0]));
        assert!(warm.iter().zip(cold).all(|(warm, cold)| (warm - cold).abs() < 0.06));
        assert!(warm[1] == 1.5 && (warm[15 * 3 + 1] + 1.5).abs() < 1e-5);
    }
}
