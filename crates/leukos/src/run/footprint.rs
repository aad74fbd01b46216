//! The pixels that a cell covers in its source image.

use std::collections::BTreeMap;

use crate::Mask;

/// Levels, as in mask files.
const CELL: u8 = 128;
const NUCLEUS: u8 = 255;

/// A closed path along pixels' edges. The first pixel spans from `[0, 0]` to `[1, 1]`.
pub type Ring = Vec<[usize; 2]>;

/// A box of levels: 255 nucleus, 128 the rest of the cell, 0 outside.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Footprint {
    /// The source image's width and height.
    pub image: [usize; 2],
    /// The box's top left pixel.
    pub origin: [usize; 2],
    /// The box's width.
    pub width: usize,
    /// Row by row, as pairs of a level and how often it repeats.
    pub runs: Vec<u8>,
}

impl Footprint {
    pub(crate) fn new(image: [usize; 2], origin: [usize; 2], width: usize, levels: &[u8]) -> Self {
        let runs = levels
            .chunk_by(|a, b| a == b)
            .flat_map(|run| run.chunks(255))
            .flat_map(|run| [run[0], run.len() as u8]);
        Self { image, origin, width, runs: runs.collect() }
    }

    pub(crate) fn of_mask(image: [usize; 2], origin: [usize; 2], mask: &Mask) -> Self {
        Self::new(
            image,
            origin,
            mask.width,
            &mask.pixels.iter().map(|&set| CELL * u8::from(set)).collect::<Vec<_>>(),
        )
    }

    fn levels(&self) -> impl Iterator<Item = u8> {
        self.runs.as_chunks().0.iter().flat_map(|&[level, count]| std::iter::repeat_n(level, count.into()))
    }

    /// The cell's pixels in the image.
    pub fn points(&self) -> impl Iterator<Item = [usize; 2]> {
        let points = self
            .levels()
            .enumerate()
            .filter(|(_, level)| *level >= CELL)
            .map(|(index, _)| [index % self.width.max(1), index / self.width.max(1)]);
        points
            .map(|[x, y]| [x + self.origin[0], y + self.origin[1]])
            .filter(|&[x, y]| x < self.image[0] && y < self.image[1])
    }

    /// The cell's left, top, width and height.
    pub fn bounds(&self) -> [usize; 4] {
        let Some(first) = self.points().next() else { return [0; 4] };
        let ([left, top], [right, bottom]) = self.points().fold((first, first), |(low, high), point| {
            ([0, 1].map(|axis| low[axis].min(point[axis])), [0, 1].map(|axis| high[axis].max(point[axis])))
        });
        [left, top, right + 1 - left, bottom + 1 - top]
    }

    /// The cell's polygons and the nucleus's, each an outer ring and its holes. No ring touches itself or another.
    pub fn polygons(&self) -> [Vec<Vec<Ring>>; 2] {
        let mask = |least: u8| {
            let pixels: Vec<bool> = self.levels().map(|level| level >= least && self.width > 0).collect();
            Mask { width: self.width, height: pixels.len() / self.width.max(1), pixels }
        };
        let (nucleus, mut cell) = (bridged(mask(NUCLEUS)), mask(CELL));
        cell.pixels.iter_mut().zip(&nucleus.pixels).for_each(|(cell, nucleus)| *cell |= nucleus);
        [bridged(cell), nucleus].map(|mask| {
            let (width, height) = (mask.width, mask.height);
            mask.into_pieces()
                .into_iter()
                .map(|piece| rings(&Mask::of_pieces(width, height, &[piece]), self.origin))
                .collect()
        })
    }
}

/// Fills in wherever two pixels meet at a corner only.
fn bridged(mut mask: Mask) -> Mask {
    let (width, mut changed) = (mask.width, mask.width > 0);
    while std::mem::take(&mut changed) {
        for at in (0..mask.pixels.len().saturating_sub(width + 1)).filter(|at| (at + 1) % width != 0) {
            let [a, b, c, d] = [at, at + 1, at + width, at + width + 1].map(|at| mask.pixels[at]);
            if a == d && b == c && a != b {
                (mask.pixels[at], mask.pixels[at + 1], changed) = (true, true, true);
            }
        }
    }
    mask
}

/// The boundaries of one piece without corner contacts, the outer one first.
fn rings(piece: &Mask, origin: [usize; 2]) -> Vec<Ring> {
    let mut edges = BTreeMap::new();
    for [x, y] in piece.points() {
        let corners = [[x, y], [x + 1, y], [x + 1, y + 1], [x, y + 1]];
        let beyond = [[x, y.wrapping_sub(1)], [x + 1, y], [x, y + 1], [x.wrapping_sub(1), y]];
        edges.extend(
            (0..4)
                .filter(|&side| !piece.at(beyond[side][0], beyond[side][1]))
                .map(|side| (corners[side], corners[(side + 1) % 4])),
        );
    }
    let mut rings = Vec::new();
    while let Some((start, second)) = edges.pop_first() {
        let mut ring = vec![start, second];
        while let [.., before, last] = ring[..]
            && let Some(next) = edges.remove(&last)
        {
            if before[0] == next[0] || before[1] == next[1] {
                ring.pop();
            }
            ring.push(next);
        }
        rings.push(ring.into_iter().map(|[x, y]| [x + origin[0], y + origin[1]]).collect());
    }
    rings
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn a_damaged_box_without_width_has_no_polygon() {
        let footprint = Footprint { image: [9, 9], origin: [0, 0], width: 0, runs: vec![CELL, 5] };
        assert!(footprint.polygons().iter().all(Vec::is_empty));
    }

    #[test]
    fn rings_are_closed_share_no_corner_and_enclose_the_bridged_pixels() {
        let mut random = rand_pcg::Pcg64Mcg::seed_from_u64(6);
        for _ in 0..300 {
            let (width, height) = (random.random_range(1..14), random.random_range(1..30));
            let density = random.random();
            let mask = Mask {
                width,
                height,
                pixels: (0..width * height).map(|_| random.random_bool(density)).collect(),
            };
            let footprint = Footprint::of_mask([99, 99], [3, 5], &mask);
            assert!(footprint.points().eq(mask.points().map(|[x, y]| [x + 3, y + 5])));
            let [polygons, _] = footprint.polygons();
            let twice_area = |ring: &Ring| {
                ring.windows(2)
                    .map(|side| (side[0][0] * side[1][1]) as i64 - (side[1][0] * side[0][1]) as i64)
                    .sum::<i64>()
            };
            assert!(
                polygons
                    .iter()
                    .all(|rings| twice_area(&rings[0]) > 0
                        && rings[1..].iter().all(|hole| twice_area(hole) < 0))
            );
            assert_eq!(
                polygons.iter().flatten().map(twice_area).sum::<i64>(),
                2 * bridged(mask).area() as i64
            );
            let mut seen = std::collections::HashSet::new();
            assert!(polygons.iter().flatten().all(
                |ring| ring.first() == ring.last() && ring[1..].iter().all(|corner| seen.insert(*corner))
            ));
        }
    }
}
