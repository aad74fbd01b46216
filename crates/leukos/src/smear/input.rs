//! A picture as a network sees it.

use fast_image_resize::images::{Image, ImageRef};
use fast_image_resize::{FilterType, PixelType, ResizeAlg, ResizeOptions, Resizer};
use image::RgbImage;
use leukos_nn::Shape;
use serde::{Deserialize, Serialize};

use super::Nucleus;
use crate::{Error, Result};

/// How a model wants its pictures.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Preprocessing {
    /// The whole picture is resized to a square of this side.
    pub side: usize,
    /// Whether the nucleus and the ROC follow the colours, as 0 or 1.
    pub masks: bool,
    /// Colours from 0 to 1 become `(colour − mean) / deviation`.
    pub mean: [f32; 3],
    pub deviation: [f32; 3],
}

/// A resized picture with its nucleus.
pub(crate) struct Input {
    /// For each pixel: red, green, blue, and [`Nucleus::layers`].
    pub pixels: Vec<[u8; 4]>,
    /// The nucleus's centroid in the original picture; `None` without a nucleus.
    pub centroid: Option<[f64; 2]>,
}

/// Bilinear, averaging over all source pixels when shrinking.
pub(crate) fn resized(photo: &RgbImage, width: u32, height: u32) -> Result<RgbImage> {
    let source =
        ImageRef::new(photo.width(), photo.height(), photo, PixelType::U8x3).map_err(Error::internal)?;
    let mut target = RgbImage::new(width, height);
    let mut view =
        Image::from_slice_u8(width, height, &mut target, PixelType::U8x3).map_err(Error::internal)?;
    let options = ResizeOptions::new().resize_alg(ResizeAlg::Convolution(FilterType::Bilinear));
    Resizer::new().resize(&source, &mut view, &options).map_err(Error::internal)?;
    Ok(target)
}

impl Preprocessing {
    pub fn shape(&self) -> Shape {
        Shape { height: self.side, width: self.side, channels: if self.masks { 5 } else { 3 } }
    }

    pub fn prepare(&self, photo: &RgbImage) -> Result<Input> {
        let small = resized(photo, self.side as u32, self.side as u32)?;
        let mut pixels: Vec<[u8; 4]> = small.as_chunks().0.iter().map(|&[r, g, b]| [r, g, b, 0]).collect();
        let centroid = Nucleus::find(&small).map(|nucleus| {
            pixels.iter_mut().zip(nucleus.layers()).for_each(|(pixel, layer)| pixel[3] = layer);
            let [x, y] = nucleus.mask.centroid();
            [(x, photo.width()), (y, photo.height())]
                .map(|(place, size)| (place + 0.5) * f64::from(size) / self.side as f64 - 0.5)
        });
        Ok(Input { pixels, centroid })
    }

    /// Writes the network's input in one of the square's eight orientations; 0 is upright.
    pub fn fill(&self, pixels: &[[u8; 4]], orientation: u8, values: &mut [f32]) {
        if self.masks {
            self.fill_channels::<5>(pixels, orientation, values)
        } else {
            self.fill_channels::<3>(pixels, orientation, values)
        }
    }

    fn fill_channels<const CHANNELS: usize>(&self, pixels: &[[u8; 4]], orientation: u8, values: &mut [f32]) {
        let scale = self.deviation.map(|deviation| 1.0 / (255.0 * deviation));
        let shift: [f32; 3] = std::array::from_fn(|channel| -self.mean[channel] / self.deviation[channel]);
        let [mirrored, flipped, transposed] = [1, 2, 4].map(|bit| orientation & bit != 0);
        let (across, down) = if transposed { (self.side, 1) } else { (1, self.side) };
        let reversed = |place: usize, reverse: bool| if reverse { self.side - 1 - place } else { place };
        for (y, row) in values.as_chunks_mut::<CHANNELS>().0.chunks_mut(self.side).enumerate() {
            for (x, value) in row.iter_mut().enumerate() {
                let pixel = pixels[reversed(y, flipped) * down + reversed(x, mirrored) * across];
                let colour = |channel: usize| f32::from(pixel[channel]) * scale[channel] + shift[channel];
                let all =
                    [colour(0), colour(1), colour(2), f32::from(pixel[3] == 255), f32::from(pixel[3] == 128)];
                value.copy_from_slice(&all[..CHANNELS]);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_eight_orientations_differ_and_keep_each_pixel_whole() {
        let preprocessing =
            Preprocessing { side: 2, masks: true, mean: [0.0, 1.0, 0.0], deviation: [1.0, 1.0, 0.5] };
        let pixels = [[0, 0, 0, 0], [255, 0, 0, 255], [0, 255, 0, 128], [0, 0, 255, 0]];
        let upright = [
            [0.0, -1.0, 0.0, 0.0, 0.0],
            [1.0, -1.0, 0.0, 1.0, 0.0],
            [0.0, 0.0, 0.0, 0.0, 1.0],
            [0.0, -1.0, 2.0, 0.0, 0.0],
        ];
        let orders: Vec<Vec<usize>> = (0..8)
            .map(|orientation| {
                let mut values = [[0.0; 5]; 4];
                preprocessing.fill(&pixels, orientation, values.as_flattened_mut());
                values.iter().map(|value| upright.iter().position(|pixel| pixel == value).unwrap()).collect()
            })
            .collect();
        assert_eq!(orders[0], [0, 1, 2, 3]);
        assert_eq!(std::collections::HashSet::<_>::from_iter(&orders).len(), 8);
        assert!(orders.iter().all(|order| order[0] + order[3] == 3), "opposite corners stay opposite");
    }
}
