//! One cell's nucleus and cytoplasm, and their measurements.

use std::ops::Range;

use image::RgbImage;
use leukos_io::Value;

use crate::mask::{Piece, area};
use crate::smear::density::{Light, Window, size};
use crate::smear::morphometry::Measures;
use crate::smear::raster::{Point, Raster, between, distance, mix};
use crate::smear::specimen::{CYTOPLASM, NUCLEUS, Specimen, diameter};
use crate::{Mask, Result};

/// Pieces of nucleus under this share of the largest are dropped.
const SMALLEST_PIECE: f32 = 0.04;
/// A nucleus covers at least this many pixels of its window's grid.
const FEWEST_PIXELS: usize = 60;
/// A cell is cut if this share of its boundary meets the picture's edge or the rim, at this distance on the grid.
const CUT: f32 = 0.14;
const REACH: usize = 3;

/// One cell's nucleus and cytoplasm. Places and areas are in pixels of its picture.
#[derive(Clone, Debug)]
pub struct Outline {
    /// Whether the picture's edge, or the dark rim of an eyepiece, cuts the cell.
    pub at_edge: bool,
    /// Whether a picture of one cell shows a second one that is as near to its middle.
    pub paired: bool,
    /// Whether the finder took it for a platelet.
    pub(in crate::smear) small: bool,
    pub(in crate::smear) light: Light,
    pub(super) window: Window,
    /// Over the window: above zero in the cell, and in the nucleus.
    pub(super) logits: Raster<2>,
    /// The cell, the nucleus and its hull.
    pub(super) shapes: [Shape; 3],
    pub(super) pieces: usize,
}

/// A mask's measurements, in pixels of the picture.
#[derive(Clone, Copy, Debug)]
pub(super) struct Shape {
    centroid: Point,
    area: f32,
    eccentricity: f32,
}

impl Outline {
    /// The names of [`Outline::measurements`].
    pub const MEASUREMENTS: [&str; 10] = [
        "cell_area_px",
        "cell_diameter_px",
        "cell_eccentricity",
        "nucleus_area_px",
        "nucleus_cell_ratio",
        "nucleus_eccentricity",
        "hull_area_px",
        "roc_area_px",
        "nucleus_solidity",
        "nucleus_pieces",
    ];

    /// Keeps the largest piece of cell, and the nucleus in it. `None` without a nucleus.
    pub(super) fn new(
        photo: &RgbImage,
        window: Window,
        light: Light,
        ring: Option<Mask>,
        mut logits: Raster<2>,
    ) -> Option<Self> {
        logits.pixels.iter_mut().for_each(|[cell, nucleus]| *cell = cell.max(*nucleus));
        let largest = logits.mask(|[cell, _]| cell > 0.0).into_pieces().into_iter().max_by_key(area)?;
        let cell = keep(&mut logits, 0, &[largest]);
        let mut pieces = logits.mask(|[cell, nucleus]| cell.min(nucleus) > 0.0).into_pieces();
        let most = pieces.iter().map(area).max().filter(|&most| most >= FEWEST_PIXELS)?;
        pieces.retain(|piece| area(piece) as f32 >= SMALLEST_PIECE * most as f32);
        let nucleus = keep(&mut logits, 1, &pieces);

        let shapes = [&cell, &nucleus, &nucleus.convex_hull()].map(|mask| Shape {
            centroid: window.to_photo(logits.side, mask.centroid().map(|place| place as f32)),
            area: mask.area() as f32 * (window.side / logits.side as f32).powi(2),
            eccentricity: mask.eccentricity() as f32,
        });
        let is_blind = |point: Point| {
            let place = window.to_photo(logits.side, point);
            (0..2).any(|axis| !(0.0..size(photo)[axis] - 1.0).contains(&place[axis]))
                || ring.as_ref().is_some_and(|ring| ring.at(point[0] as usize, point[1] as usize))
        };
        Some(Self {
            at_edge: is_cut(&cell, is_blind),
            paired: false,
            small: false,
            light,
            window,
            shapes,
            pieces: pieces.len(),
            logits,
        })
    }

    /// The cell's centroid, `[x, y]`.
    pub fn centroid(&self) -> [f32; 2] {
        self.shapes[0].centroid
    }

    /// The square around a disc as large as the cell.
    pub(in crate::smear) fn bounds(&self) -> Window {
        Window { centre: self.centroid(), side: diameter(self.shapes[0].area) }
    }

    pub(in crate::smear) fn nucleus_share(&self) -> f32 {
        self.shapes[1].area / self.shapes[0].area
    }

    /// Halfway between the cell's and the hull's bounds, which is steadier than either.
    pub(in crate::smear) fn core(&self) -> Window {
        let [cell, _, hull] = self.shapes;
        Window {
            centre: mix(cell.centroid, hull.centroid, 0.5),
            side: diameter((cell.area * hull.area).sqrt()),
        }
    }

    /// 255 on the nucleus, 128 on the cytoplasm and 0 elsewhere, where some ascending columns and rows of the picture cross.
    fn levels_at(&self, [columns, rows]: [&[f32]; 2]) -> Vec<u8> {
        let (side, on_grid) = (self.logits.side, |axis: usize, place: f32| {
            self.window.to_grid(self.logits.side, [place; 2])[axis]
        });
        let (columns, ends) =
            (Vec::from_iter(columns.iter().map(|&x| on_grid(0, x))), [-0.5, side as f32 - 0.5]);
        // Where the columns pass the grid's left edge, each later pixel's centre, and the right edge.
        let marks = [ends[0]].into_iter().chain((1..side).map(|x| x as f32)).chain([ends[1]]);
        let starts = Vec::from_iter(marks.map(|mark| columns.partition_point(|&x| x < mark)));
        let (mut levels, mut coarse) = (vec![0; columns.len() * rows.len()], Vec::new());
        for (levels, y) in levels.chunks_mut(columns.len().max(1)).zip(rows.iter().map(|&y| on_grid(1, y))) {
            if !(ends[0]..ends[1]).contains(&y) {
                continue;
            }
            let (top, bottom, down) = between(side, y);
            let [top, bottom] = [top, bottom].map(|row| &self.logits.pixels[row * side..][..side]);
            coarse.clear();
            coarse.extend(top.iter().zip(bottom).map(|(&top, &bottom)| level(mix(top, bottom, down))));
            // Only between two pixels of different levels is there anything to interpolate.
            let mut next = 0;
            for run in coarse.chunk_by(|a, b| a == b) {
                let first = starts[next];
                next += run.len();
                levels[first..starts[next - 1]].fill(run[0]);
                for column in starts[next - 1]..starts[next] {
                    let (left, right, across) = between(side, columns[column]);
                    let [left, right] = [left, right].map(|x| mix(top[x], bottom[x], down));
                    levels[column] = level(mix(left, right, across));
                }
            }
        }
        levels
    }

    /// The level of each pixel of a window's grid.
    pub(in crate::smear) fn levels(&self, window: Window, grid: usize) -> Vec<u8> {
        let [columns, rows] = [0, 1].map(|axis| {
            Vec::from_iter((0..grid).map(|place| window.to_photo(grid, [place as f32; 2])[axis]))
        });
        self.levels_at([&columns, &rows])
    }

    /// A picture of `side` pixels that is `width` diameters of the cell wide, and its levels.
    pub(crate) fn portrait(&self, photo: &RgbImage, width: f32, side: usize) -> Result<(RgbImage, Vec<u8>)> {
        let window = self.bounds().scaled(width);
        Ok((window.cut(photo, side, self.light.0)?, self.levels(window, side)))
    }

    /// The columns and rows of a picture of this width and height that hold the cell, and their levels: 255 nucleus, 128 cytoplasm, 0 elsewhere.
    pub fn patch(&self, (width, height): (u32, u32)) -> ([Range<usize>; 2], Vec<u8>) {
        let stretches = self.window.within([width as f32, height as f32]);
        let [columns, rows] =
            stretches.clone().map(|stretch| Vec::from_iter(stretch.map(|place| place as f32)));
        (stretches, self.levels_at([&columns, &rows]))
    }

    pub(super) fn is_same_cell(&self, other: &Self) -> bool {
        let holds = |cell: &Self, [x, y]: Point| cell.levels_at([&[x], &[y]]) != [0];
        let [first, second] = [self, other].map(|outline| outline.shapes[1].centroid);
        distance(first, second) < self.window.side + other.window.side
            && (holds(self, second) || holds(other, first))
    }

    /// `specimen` shows this cell.
    pub(in crate::smear) fn measures(&self, specimen: Specimen) -> Measures {
        Measures::new(self.shapes.map(|shape| shape.area), specimen.mean(CYTOPLASM), specimen.mean(NUCLEUS))
    }

    /// In the order of [`Outline::MEASUREMENTS`].
    pub fn measurements(&self) -> [Value; 10] {
        let [cell, nucleus, hull] = self.shapes;
        let [cell_area, nucleus_area, hull_area] = self.shapes.map(|shape| shape.area.round() as usize);
        [
            cell_area.into(),
            diameter(cell.area).into(),
            cell.eccentricity.into(),
            nucleus_area.into(),
            self.nucleus_share().into(),
            nucleus.eccentricity.into(),
            hull_area.into(),
            (hull_area - nucleus_area).into(),
            (nucleus.area / hull.area).into(),
            self.pieces.into(),
        ]
    }
}

#[inline(always)]
fn level([cell, nucleus]: [f32; 2]) -> u8 {
    (NUCLEUS * u8::from(nucleus > 0.0)).max(CYTOPLASM * u8::from(cell > 0.0))
}

/// Takes one channel's logits below zero outside `pieces`, and returns their mask.
fn keep(logits: &mut Raster<2>, channel: usize, pieces: &[Piece]) -> Mask {
    let mask = Mask::of_pieces(logits.side, logits.side, pieces);
    for (pixel, _) in logits.pixels.iter_mut().zip(&mask.pixels).filter(|(_, kept)| !**kept) {
        pixel[channel] = -pixel[channel].abs();
    }
    mask
}

fn is_cut(cell: &Mask, is_blind: impl Fn(Point) -> bool) -> bool {
    let (mut boundary, mut blind) = (0, 0);
    for [x, y] in cell.points() {
        for [right, down] in [[1, 0], [-1, 0], [0, 1], [0, -1]] {
            if !cell.at(x.wrapping_add_signed(right), y.wrapping_add_signed(down)) {
                boundary += 1;
                let beyond =
                    [(x, right), (y, down)].map(|(place, way)| place as f32 + (REACH as isize * way) as f32);
                blind += usize::from(is_blind(beyond));
            }
        }
    }
    blind as f32 > CUT * boundary as f32
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn levels_are_those_of_the_interpolated_logits_at_any_magnification() {
        let mut random = rand_pcg::Pcg64Mcg::seed_from_u64(3);
        let window = Window { centre: [40.0, 30.0], side: 50.0 };
        for _ in 0..40 {
            let logits =
                Raster::from_fn(24, |_| [(); 2].map(|()| random.random_range(-1.0..1.3))).blurred(1.0);
            let outline =
                Outline::new(&RgbImage::new(90, 90), window, Light([255; 3]), None, logits).unwrap();
            let seen = Window {
                centre: [random.random_range(0.0..80.0), 33.3],
                side: random.random_range(9.0..120.0),
            };
            let grid = random.random_range(1..90);
            let expected = Raster::from_fn(grid, |point| window.to_grid(24, seen.to_photo(grid, point)))
                .pixels
                .into_iter()
                .map(|point| {
                    let inside = point.iter().all(|place| (-0.5..23.5).contains(place));
                    if inside { level(outline.logits.at(point)) } else { 0 }
                });
            assert_eq!(outline.levels(seen, grid), Vec::from_iter(expected));
        }
    }
}
