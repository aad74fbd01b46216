//! One measured object.

use leukos_io::{Frame, Value};

use super::outline::Outline;
use super::{Features, Optics};
use crate::Footprint;

/// Fifty pixels on the paper's instrument.
const PATCH_UM: f64 = 17.25;
const PATCH_MARGIN_UM: f64 = 1.0;

const GATE_LEAST_HEIGHT_UM: f32 = 0.2;
const GATE_LEAST_CIRCULARITY: f32 = 0.85;
const GATE_DIAMETER_UM: std::ops::RangeInclusive<f32> = 5.5..=15.0;

/// An object in a phase frame: a cell, or something that screening should flag.
#[derive(Clone, Debug, PartialEq)]
pub struct Cell {
    /// The frame, from 0.
    pub frame: usize,
    /// The centroid's column.
    pub x: f64,
    /// The centroid's row.
    pub y: f64,
    /// Values in the order of [`FEATURES`](super::FEATURES).
    pub features: Vec<f32>,
    /// The focus test's score: above 1 is out of focus. NaN with the paper's features, and where the test
    /// does not apply: to an object over 20 µm wide, on a raised background, or in pixels over 0.55 µm.
    pub defocus: f32,
    /// It touches the frame's edge, so part of it may be missing.
    pub at_edge: bool,
    /// It stays put while other objects move.
    pub stuck: bool,
    /// The square of phase around it: 17.25 µm wide, or as wide as the object needs, up to the
    /// frame's shorter side twice over. What lies outside the frame is zero.
    pub patch: Frame,
    /// Its pixels in the frame.
    pub footprint: Footprint,
}

impl Cell {
    /// The columns for [`Cell::passes_gate`], `at_edge` and `stuck`.
    pub(crate) const FLAGS: [&str; 3] = ["expert_gate", "at_edge", "stuck"];

    pub(super) fn measure(frame: &Frame, outline: &Outline, optics: Optics, features: Features) -> Self {
        let ([x, y], [left, top]) = (outline.centroid(), outline.origin);
        let at_edge = left == 0
            || top == 0
            || left + outline.mask.width == frame.width
            || top + outline.mask.height == frame.height;
        let footprint = Footprint::of_mask([frame.width, frame.height], outline.origin, &outline.mask);
        let (features, defocus) = features.measure(frame, outline, optics);
        Self {
            frame: 0,
            x,
            y,
            features,
            defocus,
            at_edge,
            stuck: false,
            patch: patch(frame, outline, optics),
            footprint,
        }
    }

    /// Whether the fixed limits on height, circularity and diameter, which the paper compares its
    /// map with, accept it.
    pub fn passes_gate(&self) -> bool {
        matches!(self.features[..], [_, circularity, diameter, height, ..]
            if height >= GATE_LEAST_HEIGHT_UM && circularity >= GATE_LEAST_CIRCULARITY && GATE_DIAMETER_UM.contains(&diameter))
    }

    /// Whether it counts: neither cut by the edge nor stuck.
    pub fn is_whole(&self) -> bool {
        !self.at_edge && !self.stuck
    }

    /// Its features, flags and optics, as a table holds them.
    pub(crate) fn measurements(&self, optics: Optics) -> impl Iterator<Item = Value> {
        let flags = [self.passes_gate(), self.at_edge, self.stuck].map(Value::from);
        self.features
            .iter()
            .map(|&value| value.into())
            .chain((self.features.len() > Features::Paper.list().len()).then(|| self.defocus.into()))
            .chain(flags)
            .chain([optics.pixel_size_um, optics.wavelength_nm].map(Value::from))
    }
}

/// For an object whose longer side has `extent` pixels.
pub(crate) fn patch_side(extent: usize, [width, height]: [usize; 2], optics: Optics) -> usize {
    let needed = extent + 2 * optics.pixels_in(PATCH_MARGIN_UM) as usize;
    needed.min(2 * width.min(height)).max(optics.pixels_in(PATCH_UM).round() as usize).max(1)
}

fn patch(frame: &Frame, outline: &Outline, optics: Optics) -> Frame {
    let sides = [outline.mask.width, outline.mask.height];
    let side = patch_side(sides[0].max(sides[1]), [frame.width, frame.height], optics);
    square(frame, [0, 1].map(|axis| outline.origin[axis] + sides[axis] / 2), side)
}

/// The square around a pixel of the frame. What lies outside the frame is zero.
pub(crate) fn square(frame: &Frame, centre: [usize; 2], side: usize) -> Frame {
    let [left, top] = centre.map(|centre| centre as isize - side as isize / 2);
    let columns = left.max(0) as usize..frame.width.min((left + side as isize) as usize);
    let mut values = vec![0.0; side * side];
    for (row, y) in values.chunks_mut(side).zip(top..).filter(|(_, y)| (0..frame.height as isize).contains(y))
    {
        row[(-left).max(0) as usize..][..columns.len()]
            .copy_from_slice(&frame.values[y as usize * frame.width..][columns.clone()]);
    }
    Frame { width: side, height: side, values }
}
