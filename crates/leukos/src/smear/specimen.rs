//! A cell with its surroundings and its masks, small enough to keep by the thousand.

use super::raster::{Point, Raster};

/// Levels of a mask. The first two are as in mask files; `OTHER` is another white cell.
pub const NUCLEUS: u8 = 255;
pub const CYTOPLASM: u8 = 128;
pub const OTHER: u8 = 64;
/// The density of byte 0, and one step.
const DENSITY: [f32; 2] = [-0.4, 2.4 / 255.0];

/// For each pixel of a square: three densities, and a mask's level.
#[derive(Clone, Copy)]
pub struct Specimen<'a> {
    pub side: usize,
    pub pixels: &'a [[u8; 4]],
}

impl<'a> Specimen<'a> {
    pub fn new(pixels: &'a [[u8; 4]]) -> Self {
        Self { side: pixels.len().isqrt(), pixels }
    }

    pub fn encode(densities: &Raster<3>, levels: impl Iterator<Item = u8>) -> Vec<[u8; 4]> {
        let byte = |density: f32| ((density - DENSITY[0]) / DENSITY[1] + 0.5) as u8;
        let pixel =
            |(&[red, green, blue], level): (&[f32; 3], u8)| [byte(red), byte(green), byte(blue), level];
        densities.pixels.iter().zip(levels).map(pixel).collect()
    }

    pub fn densities(self) -> Raster<3> {
        let pixels =
            self.pixels.iter().map(|&[red, green, blue, _]| [density(red), density(green), density(blue)]);
        Raster { side: self.side, pixels: pixels.collect() }
    }

    /// The mean density of the pixels of one level; zero without any.
    pub fn mean(self, level: u8) -> [f32; 3] {
        let add = |sums: [u32; 4], pixel: &[u8; 4]| {
            let terms =
                [pixel[0], pixel[1], pixel[2], 1].map(|term| u32::from(term) * u32::from(pixel[3] == level));
            std::array::from_fn(|sum| sums[sum] + terms[sum])
        };
        let [red, green, blue, count] = self.pixels.iter().fold([0; 4], add).map(|sum| sum as f32);
        [red, green, blue].map(|sum| (DENSITY[0] * count + DENSITY[1] * sum) / count.max(1.0))
    }

    pub fn centre(self) -> Point {
        [(self.side - 1) as f32 / 2.0; 2]
    }

    /// A pixel's three densities, then 0 or 1 for cell, nucleus and other cell.
    #[inline(always)]
    pub fn values(self, index: usize) -> [f32; 6] {
        let [red, green, blue, level] = self.pixels[index];
        let [cell, nucleus, other] = [level >= CYTOPLASM, level == NUCLEUS, level == OTHER].map(f32::from);
        [density(red), density(green), density(blue), cell, nucleus, other]
    }

    /// The position of the nearest pixel; `None` beyond the square.
    #[inline(always)]
    pub fn index(self, [x, y]: Point) -> Option<usize> {
        let inside = x.min(y) >= -0.5 && x.max(y) < self.side as f32 - 0.5;
        inside.then(|| (y + 0.5) as usize * self.side + (x + 0.5) as usize)
    }

    /// The centroid of the pixels of `level` or above, and the diameter of a disc as large.
    pub fn extent(self, level: u8) -> (Point, f32) {
        let (mut sums, mut area) = ([0; 2], 0);
        for (y, row) in self.pixels.chunks(self.side).enumerate() {
            for (x, _) in row.iter().enumerate().filter(|(_, pixel)| pixel[3] >= level) {
                (sums, area) = ([sums[0] + x, sums[1] + y], area + 1);
            }
        }
        (sums.map(|sum| sum as f32 / area.max(1) as f32), diameter(area.max(1) as f32))
    }
}

#[inline(always)]
fn density(byte: u8) -> f32 {
    DENSITY[0] + DENSITY[1] * f32::from(byte)
}

/// The diameter of a disc.
pub fn diameter(area: f32) -> f32 {
    2.0 * (area / std::f32::consts::PI).sqrt()
}
