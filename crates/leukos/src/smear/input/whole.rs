//! A whole picture as the papers' networks see it.

use image::RgbImage;
use leukos_nn::Shape;
use rand::RngExt;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::smear::Nucleus;
use crate::smear::density::resized;

/// The whole picture, resized, in its own colours.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Whole {
    /// The whole picture is resized to a square of this side.
    pub side: usize,
    /// Whether the nucleus and the ROC follow the colours, as 0 or 1.
    pub masks: bool,
    /// Colours from 0 to 1 become `(colour − mean) / deviation`.
    pub mean: [f32; 3],
    pub deviation: [f32; 3],
}

impl Whole {
    pub fn shape(&self) -> Shape {
        Shape { height: self.side, width: self.side, channels: if self.masks { 5 } else { 3 } }
    }

    /// For each pixel: red, green, blue, and [`Nucleus::layers`] if they are used.
    pub fn prepare(&self, photo: &RgbImage) -> Result<Vec<[u8; 4]>> {
        let small = resized(photo, self.side as u32, self.side as u32)?;
        let mut pixels: Vec<[u8; 4]> = small.as_chunks().0.iter().map(|&[r, g, b]| [r, g, b, 0]).collect();
        if let Some(nucleus) = self.masks.then(|| Nucleus::find(&small)).flatten() {
            pixels.iter_mut().zip(nucleus.layers()).for_each(|(pixel, layer)| pixel[3] = layer);
        }
        Ok(pixels)
    }

    /// Writes the network's input.
    pub fn fill(&self, pixels: &[[u8; 4]], view: &View, values: &mut [f32]) {
        if self.masks {
            self.fill_channels::<5>(pixels, view, values)
        } else {
            self.fill_channels::<3>(pixels, view, values)
        }
    }

    fn fill_channels<const CHANNELS: usize>(&self, pixels: &[[u8; 4]], view: &View, values: &mut [f32]) {
        let curve: [f32; 256] = std::array::from_fn(|level| (level as f32 / 255.0).powf(view.gamma));
        // What each level of each channel adds to the network's four first values, so that a pixel
        // is three additions of vectors.
        let terms: [[[f32; 4]; 256]; 3] = std::array::from_fn(|from| {
            curve.map(|level| {
                let colour = (level * view.gains[from]).min(1.0);
                let term = |to: usize| {
                    let own = f32::from(to == from);
                    (colour * (view.saturation * own + (1.0 - view.saturation) / 3.0) - own * self.mean[to])
                        / self.deviation[to]
                };
                [term(0), term(1), term(2), 0.0]
            })
        });
        let steps = if view.transposed { [self.side, 1] } else { [1, self.side] };
        let [columns, rows] = [0, 1].map(|axis| {
            let source = |place: usize| {
                let place = place
                    .saturating_add_signed((view.shift[axis] * self.side as f32) as isize)
                    .min(self.side - 1);
                steps[axis] * if view.mirrored[axis] { self.side - 1 - place } else { place }
            };
            (0..self.side).map(source).collect::<Vec<_>>()
        });
        for (values, row) in values.as_chunks_mut::<CHANNELS>().0.chunks_mut(self.side).zip(rows) {
            for (value, column) in values.iter_mut().zip(&columns) {
                let pixel = pixels[row + column];
                let [red, green, blue] =
                    [0, 1, 2].map(|channel| &terms[channel][usize::from(pixel[channel])]);
                let colour: [f32; 4] =
                    std::array::from_fn(|channel| red[channel] + green[channel] + blue[channel]);
                let all =
                    [colour[0], colour[1], colour[2], f32::from(pixel[3] == 255), f32::from(pixel[3] == 128)];
                value.copy_from_slice(&all[..CHANNELS]);
            }
        }
    }
}

/// One way in which the same cell could have been photographed.
#[derive(Clone, Copy, Debug)]
pub struct View {
    mirrored: [bool; 2],
    transposed: bool,
    /// In sides. The picture's rim is repeated.
    shift: [f32; 2],
    gamma: f32,
    gains: [f32; 3],
    saturation: f32,
}

impl View {
    pub const AS_TAKEN: Self = Self {
        mirrored: [false; 2],
        transposed: false,
        shift: [0.0; 2],
        gamma: 1.0,
        gains: [1.0; 3],
        saturation: 1.0,
    };

    /// A cell has no up, and films differ in the depth of their stain and the colour of their light.
    pub fn random(random: &mut impl RngExt) -> Self {
        let mut factor = |most: f32| most.powf(random.random_range(-1.0..1.0));
        let (gamma, saturation, brightness) = (factor(1.5), factor(1.3), factor(1.1));
        let gains = [(); 3].map(|()| brightness * factor(1.12));
        let shift = [(); 2].map(|()| random.random_range(-0.05..0.05));
        Self { mirrored: random.random(), transposed: random.random(), shift, gamma, gains, saturation }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_eight_orientations_differ_and_keep_each_pixel_whole() {
        let whole = Whole { side: 2, masks: true, mean: [0.0, 1.0, 0.0], deviation: [1.0, 1.0, 0.5] };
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
                let [across, down, transposed] = [1, 2, 4].map(|bit| orientation & bit != 0);
                let view = View { mirrored: [across, down], transposed, ..View::AS_TAKEN };
                whole.fill(&pixels, &view, values.as_flattened_mut());
                values.iter().map(|value| upright.iter().position(|pixel| pixel == value).unwrap()).collect()
            })
            .collect();
        assert_eq!(orders[0], [0, 1, 2, 3]);
        assert_eq!(std::collections::HashSet::<_>::from_iter(&orders).len(), 8);
        assert!(orders.iter().all(|order| order[0] + order[3] == 3), "opposite corners stay opposite");
    }

    #[test]
    fn a_view_changes_colours_by_its_formula_and_repeats_the_rim() {
        let whole = Whole { side: 2, masks: false, mean: [0.0; 3], deviation: [1.0; 3] };
        let view =
            View { shift: [0.5, 0.0], gamma: 2.0, gains: [2.0, 1.0, 0.5], saturation: 0.0, ..View::AS_TAKEN };
        let mut values = [0.0; 12];
        whole.fill(&[[0; 4], [255, 51, 102, 0], [255; 4], [0; 4]], &view, &mut values);
        let grey = (1.0 + 0.04 + 0.08) / 3.0;
        assert!(values[..6].iter().all(|value| (value - grey).abs() < 1e-6) && values[6..] == [0.0; 6]);
    }
}
