//! Pictures that a data set holds twice: also recompressed, rescaled, mirrored or turned by right angles.

use image::{RgbImage, imageops};
use rayon::prelude::*;

use crate::smear::resized;
use crate::{Result, Run};

const SIDE: usize = 32;
/// The detail of two pictures of one cell correlates at least this well.
const LEAST_CORRELATION: f32 = 0.93;
/// How far the nucleus's share of the cell can differ between such pictures.
const SHAPE_TOLERANCE: f32 = 0.08;
/// Each cell is compared with at most this many of the next in shape.
const MOST_COMPARED: usize = 1500;

pub type Detail = [i16; SIDE * SIDE];

/// Sets each copy's `duplicate_of` to the first cell like it.
pub fn mark(run: &Run, details: &[Detail]) -> Result<()> {
    let shapes: Vec<(u32, f32)> = run.rows("SELECT id, nucleus_cell_ratio FROM cells ORDER BY 2, 1", [])?;
    let details: Vec<&Detail> = shapes.iter().map(|shape| &details[shape.0 as usize]).collect();
    let copies_of = |first: usize| {
        let (turns, (id, ratio)) =
            (Vec::from_iter((0..8).map(|turn| turned(details[first], turn))), shapes[first]);
        let near = shapes
            .iter()
            .zip(&details)
            .skip(first + 1)
            .take(MOST_COMPARED)
            .take_while(move |(other, _)| other.1 - ratio < SHAPE_TOLERANCE);
        near.filter(move |(_, detail)| turns.iter().any(|turn| correlation(turn, detail) > LEAST_CORRELATION))
            .map(move |(other, _)| [id.min(other.0), id.max(other.0)])
    };
    let mut pairs: Vec<[u32; 2]> = (0..shapes.len()).into_par_iter().flat_map_iter(copies_of).collect();
    pairs.sort_unstable();
    let update = "UPDATE cells SET duplicate_of = (SELECT coalesce(duplicate_of, id) FROM cells WHERE id = ?1) WHERE id = ?2 AND duplicate_of IS NULL";
    pairs.into_iter().try_for_each(|pair| run.execute(update, pair))
}

/// The length of every [`Detail`].
const LENGTH: f32 = 16_384.0;

/// A picture without what all cells share: its broad shading, and its mean at each distance from the centre.
pub fn detail(photo: &RgbImage) -> Result<Detail> {
    let grey = imageops::grayscale(&resized(photo, SIDE as u32 + 2, SIDE as u32 + 2)?);
    let at = |x: usize, y: usize| f32::from(grey.as_raw()[y * (SIDE + 2) + x]);
    let mut values: [f32; SIDE * SIDE] = std::array::from_fn(|index| {
        let [x, y] = [index % SIDE + 1, index / SIDE + 1];
        let curvature = 4.0 * at(x, y) - at(x - 1, y) - at(x + 1, y) - at(x, y - 1) - at(x, y + 1);
        // Edges would otherwise outweigh the texture, which is what tells two round cells apart.
        curvature / (curvature.abs() + 12.0)
    });
    let ring = |index: usize| ((index % SIDE) as f32 - 15.5).hypot((index / SIDE) as f32 - 15.5) as usize;
    let mut rings = [[0.0; 2]; SIDE];
    values.iter().enumerate().for_each(|(index, value)| {
        rings[ring(index)] = [rings[ring(index)][0] + value, rings[ring(index)][1] + 1.0]
    });
    values
        .iter_mut()
        .enumerate()
        .for_each(|(index, value)| *value -= rings[ring(index)][0] / rings[ring(index)][1]);
    let length = values.iter().map(|value| value * value).sum::<f32>().sqrt().max(1e-6);
    Ok(values.map(|value| (LENGTH * value / length) as i16))
}

fn turned(detail: &Detail, turn: usize) -> Detail {
    std::array::from_fn(|index| {
        let [x, y] = [(index % SIDE, 1), (index / SIDE, 2)]
            .map(|(place, bit)| if turn & bit == 0 { place } else { SIDE - 1 - place });
        detail[if turn & 4 == 0 { y * SIDE + x } else { x * SIDE + y }]
    })
}

fn correlation(a: &Detail, b: &Detail) -> f32 {
    a.iter().zip(b).map(|(&a, &b)| i32::from(a) * i32::from(b)).sum::<i32>() as f32 / (LENGTH * LENGTH)
}
