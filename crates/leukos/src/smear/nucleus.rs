//! The second paper's nucleus, convex hull and ROC (the hull without the nucleus).

use fearless_simd::{Level, dispatch};
use image::RgbImage;

use super::otsu::Histogram;
use super::specimen::NUCLEUS;
use crate::Mask;
use crate::mask::area;

/// The ROC in [`Nucleus::layers`].
pub const ROC: u8 = 128;
/// The weight of the two-class threshold against the upper three-class one.
const ALPHA: f64 = 0.3;
/// Pieces under this share of the largest are dropped.
const SMALLEST_PIECE: f64 = 0.1;
/// Below this brightness a pixel's hue is noise, and it counts as black.
const BLACK: u8 = 12;
/// Otsu's method splits any image. A nucleus is this much more magenta than the rest, has this
/// many times its ratio of blue to green (a red cell has about the same), and has a piece this large.
const LEAST_CONTRAST: f64 = 35.0;
const LEAST_BLUENESS: f64 = 1.15;
const FEWEST_PIXELS: usize = 30;

/// A nucleus, with all its lobes.
#[derive(Clone, Debug)]
pub struct Nucleus {
    /// The nucleus, at the image's size.
    pub mask: Mask,
    /// One convex hull across all pieces.
    pub hull: Mask,
}

impl Nucleus {
    /// Thresholds the magenta of a picture of one cell. `None` if nothing is stained like a nucleus.
    pub fn find(photo: &RgbImage) -> Option<Self> {
        let pixels = photo.as_chunks().0;
        let totals = colour_totals(pixels.chunks(photo.width().max(1) as usize));
        let magenta = magenta(pixels, totals);
        let histogram = Histogram::of(&magenta);
        let threshold = (ALPHA * histogram.two_classes() as f64
            + (1.0 - ALPHA) * histogram.upper_of_three_classes() as f64) as u8;
        let cut = usize::from(threshold) + 1;
        let contrast = histogram.mean(cut, 256) - histogram.mean(0, cut);
        if contrast.is_nan() || contrast < LEAST_CONTRAST {
            return None;
        }

        let (width, height) = (photo.width() as usize, photo.height() as usize);
        let mut pieces =
            Mask { width, height, pixels: magenta.iter().map(|&level| level > threshold).collect() }
                .into_pieces();
        let largest = pieces.iter().map(area).max().filter(|&largest| largest >= FEWEST_PIXELS)?;
        pieces.retain(|piece| area(piece) as f64 >= SMALLEST_PIECE * largest as f64);
        let stained = colour_totals(pieces.iter().flatten().map(|run| &pixels[run.clone()]));
        let [green, blue] = [1, 2]
            .map(|channel| (stained[channel] + 1) as f64 / (totals[channel] - stained[channel] + 1) as f64);
        if blue < LEAST_BLUENESS * green {
            return None;
        }
        let mask = Mask::of_pieces(width, height, &pieces);
        Some(Self { hull: mask.convex_hull(), mask })
    }

    /// The nucleus in a mask's levels, which are in rows of `width`.
    pub(crate) fn of_levels(width: usize, levels: &[u8]) -> Self {
        let pixels = levels.iter().map(|&level| level == NUCLEUS).collect();
        let mask = Mask { width, height: levels.len() / width.max(1), pixels };
        Self { hull: mask.convex_hull(), mask }
    }

    /// The "representative of the convex hull": the hull without the nucleus.
    pub fn roc(&self) -> Mask {
        Mask {
            pixels: self
                .hull
                .pixels
                .iter()
                .zip(&self.mask.pixels)
                .map(|(hull, nucleus)| hull & !nucleus)
                .collect(),
            ..self.hull
        }
    }

    /// Both masks in one image: 255 nucleus, 128 ROC, 0 elsewhere.
    pub(crate) fn layers(&self) -> impl Iterator<Item = u8> {
        self.hull
            .pixels
            .iter()
            .zip(&self.mask.pixels)
            .map(|(&hull, &nucleus)| if nucleus { NUCLEUS } else { u8::from(hull) * ROC })
    }
}

fn colour_totals<'a>(runs: impl Iterator<Item = &'a [[u8; 3]]>) -> [u64; 3] {
    let mut totals = [0; 3];
    dispatch!(Level::new(), _ => for run in runs {
        for pixel in run {
            totals.iter_mut().zip(pixel).for_each(|(total, &value)| *total += u64::from(value));
        }
    });
    totals
}

/// CMYK's magenta, `255 (V − G) / V`, after balancing the colours to a grey world.
fn magenta(pixels: &[[u8; 3]], totals: [u64; 3]) -> Vec<u8> {
    let mut levels = vec![0; pixels.len()];
    dispatch!(Level::new(), _ => {
        let grey = totals.iter().sum::<u64>() as f32 / 3.0;
        let gains = totals.map(|total| grey / total.max(1) as f32);
        let lesser = |a: f32, b: f32| if a < b { a } else { b };
        let greater = |a: f32, b: f32| if a > b { a } else { b };
        for (level, &[r, g, b]) in levels.iter_mut().zip(pixels) {
            let green = lesser(f32::from(g) * gains[1], 255.0);
            let value = greater(green, lesser(greater(f32::from(r) * gains[0], f32::from(b) * gains[2]), 255.0));
            // Adding 2²³ rounds to a whole number and leaves it in the lowest bits; a cast would not vectorise.
            let rounded = (255.0 * (value - green) / greater(value, 1.0) + 8_388_608.0).to_bits() as u8;
            *level = if r.max(g).max(b) < BLACK { 0 } else { rounded };
        }
    });
    levels
}
