//! Binary images: pieces, convex hulls and distances.

use std::ops::Range;

/// A binary image.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mask {
    /// Columns.
    pub width: usize,
    /// Rows.
    pub height: usize,
    /// `height` rows of `width` pixels.
    pub pixels: Vec<bool>,
}

/// Horizontal runs of pixels, as ranges of positions in a mask.
pub(crate) type Piece = Vec<Range<usize>>;

pub(crate) fn area(piece: &Piece) -> usize {
    piece.iter().map(ExactSizeIterator::len).sum()
}

impl Mask {
    /// A mask with nothing set.
    pub fn empty(width: usize, height: usize) -> Self {
        Self { width, height, pixels: vec![false; width * height] }
    }

    pub(crate) fn of_pieces(width: usize, height: usize, pieces: &[Piece]) -> Self {
        let mut mask = Self::empty(width, height);
        pieces.iter().flatten().for_each(|run| mask.pixels[run.clone()].fill(true));
        mask
    }

    /// The number of set pixels.
    pub fn area(&self) -> usize {
        self.pixels.iter().map(|&set| usize::from(set)).sum()
    }

    /// The `[x, y]` of each set pixel, row by row.
    pub fn points(&self) -> impl Iterator<Item = [usize; 2]> {
        let rows = self.pixels.chunks(self.width.max(1)).enumerate();
        rows.flat_map(|(y, row)| row.iter().enumerate().filter(|(_, set)| **set).map(move |(x, _)| [x, y]))
    }

    /// The mean `[x, y]` of the set pixels; NaN if there are none.
    pub fn centroid(&self) -> [f64; 2] {
        let (count, x, y) = self
            .points()
            .fold((0, 0, 0), |(count, sum_x, sum_y), [x, y]| (count + 1_usize, sum_x + x, sum_y + y));
        [x, y].map(|sum| sum as f64 / count as f64)
    }

    /// That of the ellipse with the same second moments: 0 for a disc, and near 1 for a line.
    pub fn eccentricity(&self) -> f64 {
        let centroid = self.centroid();
        let [xx, xy, yy] = self.points().fold([0.0; 3], |[xx, xy, yy], point| {
            let [x, y] = [0, 1].map(|axis| point[axis] as f64 - centroid[axis]);
            [xx + x * x, xy + x * y, yy + y * y]
        });
        let spread = (xx - yy).hypot(2.0 * xy);
        (2.0 * spread / (xx + yy + spread).max(f64::MIN_POSITIVE)).sqrt()
    }

    /// The pixels whose centres lie in or on the convex hull of the set pixels' centres.
    pub fn convex_hull(&self) -> Self {
        let rows = self.pixels.chunks(self.width.max(1)).enumerate();
        let ends = rows.filter_map(|(y, row)| {
            Some((y as i64, first_set(row)? as i64, row.iter().rposition(|&set| set)? as i64))
        });
        let (left, mirrored_right): (Vec<_>, Vec<_>) =
            ends.map(|(y, first, last)| ([y, first], [y, -last])).unzip();
        let mut hull = Self::empty(self.width, self.height);
        for ([y, first], [_, mirrored_last]) in
            left_envelope(&left).into_iter().zip(left_envelope(&mirrored_right))
        {
            hull.pixels[y as usize * self.width..][first as usize..(1 - mirrored_last) as usize].fill(true);
        }
        hull
    }

    /// Whether `(x, y)` is inside the mask and set. Negative coordinates may be given wrapped.
    pub(crate) fn at(&self, x: usize, y: usize) -> bool {
        x < self.width && y < self.height && self.pixels[y * self.width + x]
    }

    /// The 8-connected pieces, in the order of their first pixels.
    pub(crate) fn into_pieces(mut self) -> Vec<Piece> {
        let (mut pieces, mut searched) = (Vec::new(), 0);
        while let Some(offset) = first_set(&self.pixels[searched..]) {
            searched += offset;
            let mut piece = vec![self.take_run(searched)];
            let mut next = 0;
            while let Some(run) = piece.get(next).cloned() {
                let (y, x) = (run.start / self.width, run.start % self.width);
                for row in [y.wrapping_sub(1), y + 1]
                    .into_iter()
                    .filter(|&row| row < self.height)
                    .collect::<Vec<_>>()
                {
                    let touching = row * self.width + x.saturating_sub(1)
                        ..row * self.width + self.width.min(x + run.len() + 1);
                    while let Some(offset) = first_set(&self.pixels[touching.clone()]) {
                        piece.push(self.take_run(touching.start + offset));
                    }
                }
                next += 1;
            }
            pieces.push(piece);
        }
        pieces
    }

    /// Clears the run through a set pixel, and returns it.
    fn take_run(&mut self, position: usize) -> Range<usize> {
        let row = position - position % self.width;
        let before = self.pixels[row..position].iter().rev().take_while(|&&set| set).count();
        let after = self.pixels[position..row + self.width].iter().take_while(|&&set| set).count();
        self.pixels[position - before..position + after].fill(false);
        position - before..position + after
    }

    /// Each pixel's distance to the nearest set one, along straight and diagonal steps.
    pub(crate) fn distances(&self) -> Vec<f32> {
        let mut distances: Vec<f32> =
            self.pixels.iter().map(|&set| if set { 0.0 } else { f32::INFINITY }).collect();
        let mut above = vec![f32::INFINITY; self.width + 2];
        // The second sweep, on the reversed image, comes from the opposite corner.
        for _ in 0..2 {
            above.fill(f32::INFINITY);
            for row in distances.chunks_mut(self.width) {
                let mut left = f32::INFINITY;
                for (distance, above) in row.iter_mut().zip(above.windows(3)) {
                    let from_above = (above[0].min(above[2]) + std::f32::consts::SQRT_2)
                        .min(above[1] + 1.0)
                        .min(*distance);
                    left = from_above.min(left + 1.0);
                    *distance = left;
                }
                above[1..=self.width].copy_from_slice(row);
            }
            distances.reverse();
        }
        distances
    }
}

/// Skips empty stretches a vector at a time.
pub(crate) fn first_set(pixels: &[bool]) -> Option<usize> {
    const STRETCH: usize = 64;
    let empty = pixels
        .as_chunks::<STRETCH>()
        .0
        .iter()
        .take_while(|stretch| !stretch.iter().fold(false, |any, &set| any | set))
        .count();
    pixels[empty * STRETCH..].iter().position(|&set| set).map(|offset| empty * STRETCH + offset)
}

/// For every row that `[y, x]` points span, the first column on or right of their convex hull's left side.
fn left_envelope(points: &[[i64; 2]]) -> Vec<[i64; 2]> {
    let mut corners: Vec<[i64; 2]> = Vec::new();
    for &[y, x] in points {
        while let [.., [y0, x0], [y1, x1]] = corners[..]
            && (x1 - x0) * (y - y0) >= (x - x0) * (y1 - y0)
        {
            corners.pop();
        }
        corners.push([y, x]);
    }
    let sides = corners.iter().zip(corners.iter().skip(1));
    let rows = sides.flat_map(|(&[y0, x0], &[y1, x1])| {
        (y0..y1).map(move |y| [y, x0 - ((x0 - x1) * (y - y0)).div_euclid(y1 - y0)])
    });
    rows.chain(corners.last().copied()).collect()
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_pcg::Pcg64Mcg;

    use super::*;

    fn random_masks() -> impl Iterator<Item = Mask> {
        let mut random = Pcg64Mcg::seed_from_u64(4);
        (0..300).map(move |_| {
            let (width, height, density) =
                (random.random_range(1..11), random.random_range(1..9), random.random_range(0.0..0.4));
            Mask { width, height, pixels: (0..width * height).map(|_| random.random_bool(density)).collect() }
        })
    }

    #[test]
    fn the_hull_is_the_union_of_all_triangles() {
        for mask in random_masks() {
            let points: Vec<[i64; 2]> = mask.points().map(|point| point.map(|value| value as i64)).collect();
            let turn = |a: [i64; 2], b: [i64; 2], p: [i64; 2]| {
                (b[0] - a[0]) * (p[1] - a[1]) - (b[1] - a[1]) * (p[0] - a[0])
            };
            let holds = |[a, b, c]: [[i64; 2]; 3], p: [i64; 2]| {
                let boxed = (0..2).all(|axis| {
                    (a[axis].min(b[axis]).min(c[axis])..=a[axis].max(b[axis]).max(c[axis])).contains(&p[axis])
                });
                boxed && turn(a, b, p) >= 0 && turn(b, c, p) >= 0 && turn(c, a, p) >= 0
            };
            for (position, &found) in mask.convex_hull().pixels.iter().enumerate() {
                let p = [position % mask.width, position / mask.width].map(|value| value as i64);
                assert_eq!(
                    found,
                    points
                        .iter()
                        .any(|&a| points.iter().any(|&b| points.iter().any(|&c| holds([a, b, c], p)))),
                    "{mask:?}"
                );
            }
        }
    }

    #[test]
    fn pieces_equal_naive_label_spreading() {
        for mask in random_masks() {
            let points: Vec<_> = mask.points().collect();
            let mut labels: Vec<usize> = points.iter().map(|[x, y]| y * mask.width + x).collect();
            for (a, b) in
                (0..points.len().pow(3)).map(|step| (step / points.len() % points.len(), step % points.len()))
            {
                if (0..2).all(|axis| points[a][axis].abs_diff(points[b][axis]) <= 1) {
                    labels[a] = labels[a].min(labels[b]);
                }
            }
            let pieces = mask.clone().into_pieces();
            let mut found: Vec<_> = pieces
                .iter()
                .flat_map(|piece| piece.iter().cloned().flatten().map(|position| (position, piece[0].start)))
                .collect();
            found.sort_unstable();
            assert_eq!(found.into_iter().map(|(_, label)| label).collect::<Vec<_>>(), labels);
        }
    }

    #[test]
    fn a_slanted_ellipse_has_the_eccentricity_of_its_axes() {
        let inside = |pixel: usize| {
            let [x, y] = [(pixel % 141) as f64 - 70.0, (pixel / 141) as f64 - 60.0];
            ((0.8 * x + 0.6 * y) / 50.0).hypot((0.8 * y - 0.6 * x) / 30.0) < 1.0
        };
        let mask = Mask { width: 141, height: 120, pixels: (0..141 * 120).map(inside).collect() };
        assert!((mask.eccentricity() - 0.8).abs() < 0.003);
    }

    #[test]
    fn distances_equal_the_octagonal_metric() {
        for mask in random_masks().filter(|mask| mask.area() > 0) {
            for (position, found) in mask.distances().into_iter().enumerate() {
                let steps = |[x, y]: [usize; 2]| {
                    let (across, down) =
                        (x.abs_diff(position % mask.width) as f32, y.abs_diff(position / mask.width) as f32);
                    across.max(down) + (2_f32.sqrt() - 1.0) * across.min(down)
                };
                assert!((found - mask.points().map(steps).fold(f32::MAX, f32::min)).abs() < 1e-4);
            }
        }
    }
}
