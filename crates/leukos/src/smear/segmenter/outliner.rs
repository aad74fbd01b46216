//! The nucleus and the cytoplasm of the cell in the middle of a window: a small U-shaped network.

use image::RgbImage;
use leukos_nn::{Description, Layer, Pool, Shape};

use super::finder::Spot;
use super::{Outline, ascend, block, descend, edge, logistic_loss};
use crate::smear::density::{Light, Window, blank_ring, standardise};
use crate::smear::raster::{Raster, distance, quantile};
use crate::{Error, Result};

pub const SIDE: usize = 96;
/// The window's side in diameters of its cell.
pub const WIDTH: f32 = 1.45;
/// The slide's light is taken from a window this many times as wide.
const LIGHT_WIDTH: f32 = 2.0;
/// An outline whose size or place is off by more than this share is drawn again in a window that fits it.
const MISFIT: f32 = 0.2;

/// Of the network's input and output. At half the size, each place answers for four pixels: cell or
/// not, and nucleus or not.
pub const SHAPES: [Shape; 2] = [
    Shape { height: SIDE, width: SIDE, channels: 3 },
    Shape { height: SIDE / 2, width: SIDE / 2, channels: 8 },
];

pub fn description() -> Description {
    let mut network = Description::sequence(SHAPES[0], []);
    let across = [(16, 2), (32, 2), (64, 2)].map(|(channels, depth)| descend(&mut network, channels, depth));
    descend(&mut network, 64, 3);
    across.into_iter().rev().for_each(|connection| ascend(&mut network, connection));
    network.push(block(&network, 16, 1));
    network.push(Layer::convolution("head", SHAPES[1].channels, 1));
    network
}

/// Where a pixel's two logits are.
fn position(pixel: usize) -> usize {
    let (x, y) = (pixel % SIDE, pixel / SIDE);
    8 * (y / 2 * (SIDE / 2) + x / 2) + 4 * (y % 2) + 2 * (x % 2)
}

/// Writes the network's input. The densest fifth of the window's middle stands for the nucleus.
pub fn fill(densities: &Raster<3>, values: &mut [f32]) {
    let (centre, radius) = (densities.centre(), 0.3 * densities.side as f32);
    let green = |(pixel, point): (&[f32; 3], _)| (distance(point, centre) < radius).then_some(pixel[1]);
    let middle: Vec<Option<f32>> = densities.pixels.iter().zip(densities.points()).map(green).collect();
    let least = quantile(middle.iter().step_by(5).flatten().copied(), 0.8);
    standardise(
        densities,
        densities.mean(middle.iter().map(|&green| f32::from(green >= Some(least)))),
        values,
    );
}

/// The loss against masks whose first two values are the cell's and the nucleus's share of each pixel.
pub fn loss(masks: &Raster<3>, logits: &[f32], gradient: &mut [f32]) -> f32 {
    let pixel = |(pixel, shares): (usize, &[f32; 3])| {
        let first = position(pixel);
        logistic_loss(logits[first], shares[0], 0.005, &mut gradient[first])
            + logistic_loss(logits[first + 1], shares[1], 0.01, &mut gradient[first + 1])
    };
    masks.pixels.iter().enumerate().map(pixel).sum()
}

/// `None` if there is no nucleus at the spot.
pub fn outline(network: &Pool, photo: &RgbImage, spot: &Spot) -> Result<Option<Outline>> {
    let first = Window { centre: spot.centre, side: WIDTH * spot.diameter };
    let Some(light) = Light::in_window(photo, first.scaled(LIGHT_WIDTH)) else { return Ok(None) };
    let draw = |window: Window| {
        let (mut densities, mut values) = (light.cut(photo, window, SIDE)?, vec![0.0; 3 * SIDE * SIDE]);
        let ring = blank_ring(&mut densities);
        fill(&densities, &mut values);
        let logits = network.logits(SIDE, SIDE, &values).map_err(Error::internal)?;
        let pixels = (0..SIDE * SIDE).map(|pixel| [logits[position(pixel)], logits[position(pixel) + 1]]);
        let mut logits = Raster { side: SIDE, pixels: pixels.collect() };
        edge::sharpen(&densities, &mut logits);
        Ok(Outline::new(photo, window, light, ring, logits))
    };
    let Some(outline) = draw(first)? else { return Ok(None) };
    let fitted = outline.bounds().scaled(WIDTH);
    let misfit =
        (fitted.side / first.side).ln().abs().max(2.0 * distance(fitted.centre, first.centre) / first.side);
    if misfit > MISFIT && !outline.at_edge { draw(fitted) } else { Ok(Some(outline)) }
}
