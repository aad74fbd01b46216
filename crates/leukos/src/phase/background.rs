//! What a capture shows without its cells.

use fearless_simd::{Level, dispatch, f32x16, prelude::*};
use leukos_io::Frame;
use rayon::prelude::*;

use super::outline::{Outline, outlines};
use super::plane::{Plane, median};
use super::{Cell, Optics, THRESHOLD_RAD, objects};

/// With fewer frames a median would keep traces of the cells.
pub const FEWEST_FRAMES: usize = 20;
pub const MOST_FRAMES: usize = 50;
/// A pixel that is free of cells less often is filled from its surroundings instead.
const FEWEST_FREE_FRAMES: usize = 5;
/// How far a cell's skirt reaches beyond its outline, and the ring beyond that which shows the background.
const SKIRT_UM: f64 = 2.0;
const RING_UM: f64 = 4.0;
/// A cell rises this far above its ring. A smooth aberration does not.
const CELL_RISE_RAD: f32 = 0.6;
/// A steady ridge that crosses the frame and is longer than this is the channel, not a cell.
const SHORTEST_WALL_UM: f64 = 40.0;
/// How far a stuck object's centroid and diameter may stray from the median's.
const STUCK_WITHIN_UM: f64 = 1.0;

pub enum Background {
    None,
    /// Fitted to each frame.
    Plane,
    Image {
        image: Frame,
        /// The objects that stay put while others move.
        stuck: Vec<Place>,
    },
}

impl Background {
    /// The frames' median without their cells.
    ///
    /// The plain median, with its cell-like regions filled from their surroundings, is good enough to
    /// find the cells. It still keeps faint traces where cells pass often, so it is taken again over
    /// the frames in which each pixel is free.
    pub fn of_capture(mut frames: Vec<Frame>, optics: Optics) -> Self {
        let mut image = pixel_median(&frames, 1);
        let mut relief = image.clone();
        Plane::under(&image).subtract_from(&mut relief);
        let mut still = Vec::new();
        for outline in objects(&relief, optics) {
            if !is_wall(&outline, &image, &frames, optics)
                && fill_if_cell(&mut image, &relief, &outline, optics)
            {
                still.push(Place::of(&outline, optics));
            }
        }

        let seen: Vec<Place> =
            frames.par_iter_mut().flat_map_iter(|frame| hide_objects(frame, &image, optics)).collect();
        refine(&mut image, &pixel_median(&frames, FEWEST_FREE_FRAMES), optics);

        still.retain(|place| 2 * seen.iter().filter(|other| place.is_near(other)).count() >= frames.len());
        let others_move = seen.iter().any(|other| !still.iter().any(|place| place.is_near(other)));
        Self::Image {
            stuck: if others_move && !is_patch(&image, optics) { still } else { Vec::new() },
            image,
        }
    }

    /// Also sets what is not a number to zero, the background's level.
    pub fn subtract_from(&self, frame: &mut Frame) {
        let finite = |phase: f32| if phase.is_finite() { phase } else { 0.0 };
        if matches!(self, Self::Plane) {
            Plane::under(frame).subtract_from(frame);
        }
        dispatch!(Level::new(), _ => match self {
            Self::Image { image, .. } => frame.values.iter_mut().zip(&image.values).for_each(|(phase, level)| *phase = finite(*phase - level)),
            _ => frame.values.iter_mut().for_each(|phase| *phase = finite(*phase)),
        });
    }

    pub fn holds(&self, cell: &Cell, optics: Optics) -> bool {
        let [x, y] = [cell.x, cell.y].map(|pixels| pixels * optics.pixel_size_um);
        let here = Place { x, y, diameter: cell.features[2].into() };
        matches!(self, Self::Image { stuck, .. } if stuck.iter().any(|place| place.is_near(&here)))
    }
}

/// An object's centroid and equivalent diameter, in µm.
pub struct Place {
    x: f64,
    y: f64,
    diameter: f64,
}

impl Place {
    fn of(outline: &Outline, optics: Optics) -> Self {
        let [x, y] = outline.centroid().map(|pixels| pixels * optics.pixel_size_um);
        Self { x, y, diameter: outline.equivalent_diameter() * optics.pixel_size_um }
    }

    fn is_near(&self, other: &Self) -> bool {
        (self.x - other.x).hypot(self.y - other.y).max((self.diameter - other.diameter).abs())
            < STUCK_WITHIN_UM
    }
}

/// Sets a frame's objects and their skirts to NaN, and says where they were.
fn hide_objects(frame: &mut Frame, background: &Frame, optics: Optics) -> Vec<Place> {
    let values = frame.values.iter().zip(&background.values).map(|(phase, level)| phase - level);
    let relief = Frame { values: values.collect(), ..*frame };
    let hide = |outline: Outline| {
        outline.positions(&relief).for_each(|position| frame.values[position] = f32::NAN);
        outline.surroundings(&relief, optics.pixels_in(SKIRT_UM), |position, _| {
            frame.values[position] = f32::NAN
        });
        Place::of(&outline, optics)
    };
    objects(&relief, optics).map(hide).collect()
}

/// In a stack of ready-cut patches every cell lies on the same spot, and none is stuck.
fn is_patch(frame: &Frame, optics: Optics) -> bool {
    frame.width.max(frame.height) as f64 * optics.pixel_size_um < SHORTEST_WALL_UM
}

/// Each pixel's median over frames of one size, leaving out what is not a number. It is NaN where
/// under `fewest` frames remain.
pub fn pixel_median(frames: &[Frame], fewest: usize) -> Frame {
    const LANES: usize = 16;
    const TASK: usize = 256 * LANES;
    let mut values = vec![0.0; frames[0].values.len()];
    values.par_chunks_mut(TASK).enumerate().for_each(|(task, values)| {
        dispatch!(Level::new(), simd => {
            let mut sorted = Vec::with_capacity(frames.len());
            for (medians, start) in values.chunks_mut(LANES).zip((task * TASK..).step_by(LANES)) {
                // An insertion sort by minima and maxima, on sixteen pixels at once. NaN sorts last.
                sorted.clear();
                let mut counts = f32x16::splat(simd, 0.0);
                for frame in frames {
                    let mut pixels = [0.0; LANES];
                    pixels[..medians.len()].copy_from_slice(&frame.values[start..][..medians.len()]);
                    let pixels = f32x16::load_array(simd, pixels);
                    counts = pixels.is_finite().select(counts + 1.0, counts);
                    let mut rising = pixels.is_finite().select(pixels, f32x16::splat(simd, f32::INFINITY));
                    for held in &mut sorted {
                        (*held, rising) = (rising.min(*held), rising.max(*held));
                    }
                    sorted.push(rising);
                }
                for (lane, median) in medians.iter_mut().enumerate() {
                    let count = counts[lane] as usize;
                    *median = if count < fewest { f32::NAN } else { sorted[(count - 1) / 2][lane].midpoint(sorted[count / 2][lane]) };
                }
            }
        });
    });
    Frame { values, ..frames[0] }
}

/// A crowded lane also crosses the frame, but its pixels are sometimes free of cells.
fn is_wall(outline: &Outline, image: &Frame, frames: &[Frame], optics: Optics) -> bool {
    let crosses = |side: usize, whole: usize| {
        10 * side >= 9 * whole && side as f64 * optics.pixel_size_um > SHORTEST_WALL_UM
    };
    let dip = |position: usize| {
        frames.iter().map(|frame| image.values[position] - frame.values[position]).fold(0.0, f32::max)
    };
    (crosses(outline.mask.width, image.width) || crosses(outline.mask.height, image.height))
        && median(&mut outline.positions(image).map(dip).collect::<Vec<_>>()) < THRESHOLD_RAD
}

fn point(frame: &Frame, position: usize) -> [f32; 3] {
    [(position % frame.width) as f32, (position / frame.width) as f32, frame.values[position]]
}

fn fill(image: &mut Frame, positions: impl IntoIterator<Item = usize>, plane: Plane) {
    for position in positions {
        let [x, y, _] = point(image, position);
        image.values[position] = plane.at(x, y);
    }
}

/// Replaces an object and its skirt by the plane through its ring, if it stands out as a cell does.
fn fill_if_cell(image: &mut Frame, relief: &Frame, outline: &Outline, optics: Optics) -> bool {
    let (mut ring, mut skirt) = (Vec::new(), Vec::new());
    outline.surroundings(relief, optics.pixels_in(RING_UM), |position, distance| {
        if relief.values[position] <= THRESHOLD_RAD {
            if distance <= optics.pixels_in(SKIRT_UM) { &mut skirt } else { &mut ring }.push(position);
        }
    });
    // A tight patch has no ring, and its corners are the best that there is.
    if ring.len() < outline.contour.len() {
        skirt.sort_by(|&a, &b| image.values[a].total_cmp(&image.values[b]));
        ring.extend(&skirt[..skirt.len().div_ceil(3)]);
    }
    let plane = Plane::through(&ring.into_iter().map(|position| point(image, position)).collect::<Vec<_>>());
    let rises = outline
        .positions(image)
        .map(|position| point(image, position))
        .map(|[x, y, phase]| phase - plane.at(x, y));
    let is_cell = median(&mut rises.collect::<Vec<_>>()) > CELL_RISE_RAD;
    if is_cell {
        fill(image, outline.positions(relief).chain(skirt), plane);
    }
    is_cell
}

/// Takes the median of the `free` pixels into `image`, and fills its gaps from around them.
fn refine(image: &mut Frame, free: &Frame, optics: Optics) {
    let gaps = Frame { values: free.values.iter().map(|value| f32::from(value.is_nan())).collect(), ..*free };
    for gap in outlines(&gaps, 0.5) {
        let mut ring = Vec::new();
        gap.surroundings(free, optics.pixels_in(SKIRT_UM), |position, _| ring.push(point(free, position)));
        ring.retain(|point| !point[2].is_nan());
        if 2 * ring.len() >= gap.contour.len() {
            fill(image, gap.positions(free), Plane::through(&ring));
        }
    }
    image
        .values
        .iter_mut()
        .zip(&free.values)
        .filter(|(_, free)| !free.is_nan())
        .for_each(|(level, free)| *level = *free);
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn the_median_equals_sorting_each_pixel() {
        let mut random = rand_pcg::Pcg64Mcg::seed_from_u64(1);
        for count in [1, 2, 7, 20, 50] {
            let mut value =
                || if random.random_bool(0.1) { f32::NAN } else { random.random_range(-9.0..9.0) };
            let frames: Vec<_> = (0..count)
                .map(|_| Frame { width: 83, height: 51, values: (0..83 * 51).map(|_| value()).collect() })
                .collect();
            for (position, found) in pixel_median(&frames, 1).values.into_iter().enumerate() {
                let mut values: Vec<f32> = frames
                    .iter()
                    .map(|frame| frame.values[position])
                    .filter(|value| !value.is_nan())
                    .collect();
                values.sort_by(f32::total_cmp);
                match values.len() {
                    0 => assert!(found.is_nan()),
                    len => assert_eq!(found, (values[(len - 1) / 2] + values[len / 2]) / 2.0),
                }
            }
        }
    }
}
