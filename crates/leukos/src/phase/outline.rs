//! Outer contours of the pixels above a threshold.

use std::collections::BTreeMap;

use fearless_simd::{Level, dispatch};
use leukos_io::Frame;

use crate::Mask;
use crate::mask::first_set;

/// The eight neighbours, anticlockwise on the screen, from the right.
const STEPS: [[isize; 2]; 8] = [[1, 0], [1, -1], [0, -1], [-1, -1], [-1, 0], [-1, 1], [0, 1], [1, 1]];
const LEFT: usize = 4;

/// One 8-connected object with its holes filled.
pub struct Outline {
    /// The closed path through the centres of the outer pixels, in the frame's coordinates.
    pub contour: Vec<[usize; 2]>,
    /// The top left corner of the bounding box.
    pub origin: [usize; 2],
    /// The object's pixels within that box.
    pub mask: Mask,
}

/// The objects in the order of their first pixels. One inside another's hole is part of that other.
pub fn outlines(frame: &Frame, threshold: f32) -> impl Iterator<Item = Outline> + use<> {
    let mut remaining = Mask::empty(frame.width, frame.height);
    dispatch!(Level::new(), _ => for (set, &phase) in remaining.pixels.iter_mut().zip(&frame.values) {
        *set = phase > threshold;
    });
    let mut searched = 0;
    std::iter::from_fn(move || {
        searched += first_set(&remaining.pixels[searched..])?;
        let outline =
            Outline::enclosed_by(trace(&remaining, [searched % remaining.width, searched / remaining.width]));
        outline.points().for_each(|[x, y]| remaining.pixels[y * remaining.width + x] = false);
        Some(outline)
    })
}

/// The largest piece of each label other than 0, in the order of the labels.
pub fn labelled(labels: &[u32], width: usize) -> impl Iterator<Item = (u32, Outline)> {
    let mut boxes = BTreeMap::<u32, [[usize; 2]; 2]>::new();
    for (position, &label) in labels.iter().enumerate().filter(|(_, label)| **label != 0) {
        let [x, y] = [position % width, position / width];
        let [low, high] = boxes.entry(label).or_insert([[x, y]; 2]);
        (low[0], *high) = (low[0].min(x), [high[0].max(x), y]);
    }
    boxes.into_iter().filter_map(move |(label, [[left, top], [right, bottom]])| {
        let values = (top..=bottom)
            .flat_map(|y| &labels[y * width..][left..=right])
            .map(|&other| f32::from(other == label));
        let window = Frame { width: right + 1 - left, height: bottom + 1 - top, values: values.collect() };
        let largest = outlines(&window, 0.5).max_by_key(|outline| outline.mask.area())?;
        Some((
            label,
            Outline::enclosed_by(largest.contour.iter().map(|[x, y]| [x + left, y + top]).collect()),
        ))
    })
}

/// Suzuki and Abe's border following, from an object's first pixel.
fn trace(mask: &Mask, start: [usize; 2]) -> Vec<[usize; 2]> {
    let neighbour = |[x, y]: [usize; 2], direction: usize| {
        let [x, y] =
            [x.wrapping_add_signed(STEPS[direction % 8][0]), y.wrapping_add_signed(STEPS[direction % 8][1])];
        mask.at(x, y).then_some(([x, y], direction))
    };
    let mut contour = vec![start];
    let Some((last, mut behind)) = (1..8).find_map(|turn| neighbour(start, LEFT + 8 - turn)) else {
        return contour;
    };
    let mut here = start;
    while let Some((next, direction)) = (1..=8).find_map(|turn| neighbour(here, behind + turn))
        && (here, next) != (last, start)
    {
        contour.push(next);
        (here, behind) = (next, (direction + 4) % 8);
    }
    contour
}

fn sides(contour: &[[usize; 2]]) -> impl Iterator<Item = ([usize; 2], [usize; 2])> {
    contour.iter().copied().zip(contour.iter().copied().cycle().skip(1))
}

impl Outline {
    fn enclosed_by(contour: Vec<[usize; 2]>) -> Self {
        let [(left, right), (top, bottom)] = [0, 1].map(|axis| {
            contour
                .iter()
                .fold((usize::MAX, 0), |(least, most), point| (least.min(point[axis]), most.max(point[axis])))
        });
        let mut mask = Mask::empty(right - left + 1, bottom - top + 1);
        let width = mask.width;
        let position = |[x, y]: [usize; 2]| (y - top) * width + x - left;
        // The even-odd rule: each side between two rows is crossed in the upper one.
        for (a, b) in sides(&contour).filter(|(a, b)| a[1] != b[1]) {
            mask.pixels[position(if a[1] < b[1] { a } else { b })] ^= true;
        }
        mask.pixels.iter_mut().fold(false, |inside, pixel| {
            *pixel ^= inside;
            *pixel
        });
        contour.iter().for_each(|&point| mask.pixels[position(point)] = true);
        Self { contour, origin: [left, top], mask }
    }

    /// The object's pixels, in the frame's coordinates.
    pub fn points(&self) -> impl Iterator<Item = [usize; 2]> {
        self.mask.points().map(|[x, y]| [x + self.origin[0], y + self.origin[1]])
    }

    /// Where the object's pixels are in a frame's values.
    pub fn positions(&self, frame: &Frame) -> impl Iterator<Item = usize> + use<'_> {
        let width = frame.width;
        self.points().map(move |[x, y]| y * width + x)
    }

    pub fn centroid(&self) -> [f64; 2] {
        let [x, y] = self.mask.centroid();
        [x + self.origin[0] as f64, y + self.origin[1] as f64]
    }

    /// The contour polygon's area in pixels.
    pub fn area(&self) -> f64 {
        sides(&self.contour).map(|(a, b)| (a[0] * b[1]) as i64 - (b[0] * a[1]) as i64).sum::<i64>().abs()
            as f64
            / 2.0
    }

    /// The diameter of a circle of the same area.
    pub fn equivalent_diameter(&self) -> f64 {
        (4.0 * self.area() / std::f64::consts::PI).sqrt()
    }

    /// The contour polygon's length in pixels.
    pub fn perimeter(&self) -> f64 {
        sides(&self.contour).map(|(a, b)| ((a[0].abs_diff(b[0]) + a[1].abs_diff(b[1])) as f64).sqrt()).sum()
    }

    /// Calls `visit` with the position in the frame, and the distance from the outside, of each of the object's pixels.
    pub fn interior(&self, frame: &Frame, mut visit: impl FnMut(usize, f32)) {
        let width = self.mask.width + 2;
        let mut outside =
            Mask { width, height: self.mask.height + 2, pixels: vec![true; width * (self.mask.height + 2)] };
        self.mask.points().for_each(|[x, y]| outside.pixels[(y + 1) * width + x + 1] = false);
        let depths = outside.distances();
        for [x, y] in self.mask.points() {
            visit((y + self.origin[1]) * frame.width + x + self.origin[0], depths[(y + 1) * width + x + 1]);
        }
    }

    /// Calls `visit` with the position in the frame, and the distance from the object, of each
    /// pixel outside it and at most `reach` pixels away.
    pub fn surroundings(&self, frame: &Frame, reach: f32, mut visit: impl FnMut(usize, f32)) {
        let [left, top] = self.origin.map(|start| start.saturating_sub(reach as usize));
        let right = frame.width.min(self.origin[0] + self.mask.width + reach as usize);
        let bottom = frame.height.min(self.origin[1] + self.mask.height + reach as usize);
        let mut window = Mask::empty(right - left, bottom - top);
        self.points().for_each(|[x, y]| window.pixels[(y - top) * window.width + x - left] = true);
        for (row, y) in window.distances().chunks(window.width).zip(top..) {
            for (&distance, x) in
                row.iter().zip(left..).filter(|&(&distance, _)| distance > 0.0 && distance <= reach)
            {
                visit(y * frame.width + x, distance);
            }
        }
    }
}
