//! What a capture shows without its cells.

use fearless_simd::{Level, dispatch, f32x16, prelude::*};
use leukos_io::Frame;
use rayon::prelude::*;

use super::outline::{Outline, outlines};
use super::plane::{Plane, median};
use super::{Cell, Features, Optics, SMALLEST_AREA_UM2, THRESHOLD_RAD, measure};

/// With fewer frames a median would keep traces of the cells.
pub const FEWEST_FRAMES: usize = 20;
pub const MOST_FRAMES: usize = 50;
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
        /// `[x, y, diameter]`, in pixels, of the objects that stay put while others move.
        stuck: Vec<[f64; 3]>,
    },
}

impl Background {
    /// The frames' median, with its cell-like regions filled from their surroundings.
    pub fn of_capture(mut frames: Vec<Frame>, optics: Optics) -> Self {
        let mut image = pixel_median(&frames);
        let mut relief = image.clone();
        Plane::under(&image).subtract_from(&mut relief);
        let mut stuck = Vec::new();
        for outline in outlines(&relief, THRESHOLD_RAD)
            .filter(|outline| outline.area() * optics.pixel_size_um.powi(2) > SMALLEST_AREA_UM2)
        {
            if !is_wall(&outline, &image, &frames, optics)
                && fill_if_cell(&mut image, &relief, &outline, optics)
            {
                let [x, y] = outline.centroid();
                stuck.push([x, y, (4.0 * outline.area() / std::f64::consts::PI).sqrt()]);
            }
        }
        if stuck.is_empty() || is_patch(&image, optics) {
            return Self::Image { image, stuck: Vec::new() };
        }
        let mut background = Self::Image { image, stuck };
        let has_traffic = |frame: &mut Frame| {
            background.subtract_from(frame);
            let cells = measure(frame, optics, Features::Paper);
            cells.len() > 1 && cells.iter().any(|cell| !background.holds(cell, optics))
        };
        if !frames.par_iter_mut().any(has_traffic)
            && let Self::Image { stuck, .. } = &mut background
        {
            stuck.clear();
        }
        background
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
        matches!(self, Self::Image { stuck, .. } if stuck.iter().any(|place| sits_at(cell, place, optics)))
    }
}

/// In a stack of ready-cut patches every cell lies on the same spot, and none is stuck.
fn is_patch(frame: &Frame, optics: Optics) -> bool {
    frame.width.max(frame.height) as f64 * optics.pixel_size_um < SHORTEST_WALL_UM
}

fn sits_at(cell: &Cell, &[x, y, diameter]: &[f64; 3], optics: Optics) -> bool {
    let pixel = optics.pixel_size_um;
    (cell.x - x).hypot(cell.y - y) * pixel < STUCK_WITHIN_UM
        && (f64::from(cell.features[2]) - diameter * pixel).abs() < STUCK_WITHIN_UM
}

/// Each pixel's median over frames of one size, leaving out what is not a number.
pub fn pixel_median(frames: &[Frame]) -> Frame {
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
                    *median = if count == 0 { f32::NAN } else { sorted[(count - 1) / 2][lane].midpoint(sorted[count / 2][lane]) };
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
    let dip = |[x, y]: [usize; 2]| {
        let position = y * image.width + x;
        frames.iter().map(|frame| image.values[position] - frame.values[position]).fold(0.0, f32::max)
    };
    (crosses(outline.mask.width, image.width) || crosses(outline.mask.height, image.height))
        && median(&mut outline.points().map(dip).collect::<Vec<_>>()) < THRESHOLD_RAD
}

/// Replaces an object and its skirt by the plane through its ring, if it stands out as a cell does.
fn fill_if_cell(image: &mut Frame, relief: &Frame, outline: &Outline, optics: Optics) -> bool {
    let width = image.width;
    let point = |position: usize, frame: &Frame| {
        [(position % width) as f32, (position / width) as f32, frame.values[position]]
    };
    let mut covered: Vec<usize> = outline.points().map(|[x, y]| y * width + x).collect();
    let mut inside: Vec<_> = covered.iter().map(|&position| point(position, image)).collect();
    let (mut ring, mut skirt) = (Vec::new(), Vec::new());
    outline.surroundings(relief, optics.pixels_in(RING_UM), |position, distance| {
        let within_skirt = distance <= optics.pixels_in(SKIRT_UM);
        covered.extend(within_skirt.then_some(position));
        if relief.values[position] <= THRESHOLD_RAD {
            if within_skirt { &mut skirt } else { &mut ring }.push(point(position, image));
        }
    });
    // A tight patch has no ring, and its corners are the best that there is.
    if ring.len() < outline.contour.len() {
        skirt.sort_by(|a, b| a[2].total_cmp(&b[2]));
        ring.extend(&skirt[..skirt.len().div_ceil(3)]);
    }
    let plane = Plane::through(&ring);
    inside.retain(|point| point[2].is_finite());
    let is_cell = median(&mut inside.iter().map(|&[x, y, phase]| phase - plane.at(x, y)).collect::<Vec<_>>())
        > CELL_RISE_RAD;
    if is_cell {
        covered.into_iter().for_each(|position| {
            image.values[position] = plane.at((position % width) as f32, (position / width) as f32)
        });
    }
    is_cell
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
            for (position, found) in pixel_median(&frames).values.into_iter().enumerate() {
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
