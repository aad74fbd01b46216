//! Where the white cells are: one network, run on ever larger copies of the picture.
//!
//! In each copy it sees only cells of [`SEEN`] pixels, with the red cells around them as a measure.
//! That is how it tells a lymphocyte from a platelet without being told the magnification.

use image::RgbImage;
use leukos_nn::{Description, Layer, Pool, Shape};
use rayon::prelude::*;

use super::{Framing, ascend, block, descend, logistic_loss, sigmoid};
use crate::smear::density::{Light, Window, halved};
use crate::smear::raster::{Point, distance};
use crate::{Error, Result};

/// The side of a training picture, and the pixels between the places that get an answer.
pub const SIDE: usize = 64;
pub const STRIDE: usize = 4;
/// The diameters that must be found, and those that may be.
const SEEN: [f32; 2] = [14.0, 38.0];
const TOLERATED: [f32; 2] = [11.0, 48.0];
/// Sizes are given as the logarithm of their ratio to this.
const MIDDLE: f32 = 24.0;
/// Once a usual white cell is this wide, the smallest has been seen, and no larger copy is needed.
const AMPLE: f32 = 30.0;
/// Fewer votes come from too few red cells to judge one cell's size by.
const FEWEST_VOTES: f32 = 8.0;
/// A smaller copy says too little about the magnification, and a crop needs no larger one.
const TELLING_SIDE: u32 = 120;
const LARGEST_CROP_SIDE: u32 = 280;
const SMALLEST_SIDE: u32 = 18;
/// A large copy goes through the network in tiles, each with a margin that only lends context.
const TILE: usize = 512;
const MARGIN: usize = 32;
/// Blank pixels around the picture, in which a cut cell's centre may lie.
const BORDER: usize = 8;
/// The least probability of a cell in a field, and in a picture that is known to show one.
const SURE: f32 = 0.3;
const POSSIBLE: f32 = 0.15;
/// Above this, a cell is beyond doubt.
const PLAIN: f32 = 0.9;

/// The answers at each place: whether a white cell or a platelet is centred near, the way to its
/// centre, its size, and whether what lies there is magnified amply or not yet.
const ANSWERS: usize = 7;
const CELL: usize = 0;
const PLATELET: usize = 1;
const GEOMETRY: usize = 2;
const VOTES: usize = 5;

/// A cell's rough place.
#[derive(Clone, Copy, Debug)]
pub struct Spot {
    pub centre: Point,
    pub diameter: f32,
    pub probability: f32,
    pub platelet: bool,
}

impl Spot {
    pub fn is_sure(&self) -> bool {
        !self.platelet && self.probability >= SURE
    }

    /// From the picture's middle, as a share of its longer side.
    fn offset(&self, photo: &RgbImage) -> f32 {
        let whole = Window::whole(photo);
        distance(self.centre, whole.centre) / whole.side
    }

    fn geometry_from(&self, [x, y]: Point) -> [f32; 3] {
        [
            (self.centre[0] - x) / STRIDE as f32,
            (self.centre[1] - y) / STRIDE as f32,
            4.0 * (self.diameter / MIDDLE).ln(),
        ]
    }

    fn answered(answers: &[f32; ANSWERS], kind: usize, place: Point) -> Self {
        Self {
            centre: [0, 1]
                .map(|axis| place[axis] + STRIDE as f32 * answers[GEOMETRY + axis].clamp(-4.0, 4.0)),
            diameter: MIDDLE * (answers[GEOMETRY + 2] / 4.0).clamp(-1.6, 0.9).exp(),
            probability: sigmoid(answers[kind]),
            platelet: kind == PLATELET,
        }
    }
}

/// Of the network's input and output.
pub const SHAPES: [Shape; 2] = [
    Shape { height: SIDE, width: SIDE, channels: 3 },
    Shape { height: SIDE / STRIDE, width: SIDE / STRIDE, channels: ANSWERS },
];

pub fn description() -> Description {
    let mut network = Description::sequence(SHAPES[0], []);
    descend(&mut network, 16, 1);
    let across = descend(&mut network, 32, 2);
    descend(&mut network, 64, 4);
    ascend(&mut network, across);
    network.push(block(&network, 32, 1));
    network.push(Layer::convolution("head", ANSWERS, 1));
    network
}

/// The white cells, the surest first.
pub fn in_field(network: &Pool, photo: &RgbImage) -> Result<Vec<Spot>> {
    let mut spots = search(network, photo, Framing::Field)?;
    spots.retain(Spot::is_sure);
    Ok(spots)
}

/// What a picture of one cell may be meant to show, the likeliest first.
pub fn in_crop(network: &Pool, photo: &RgbImage) -> Result<Vec<Spot>> {
    let mut spots = search(network, photo, Framing::Crop)?;
    spots.retain(|spot| !spot.platelet || spot.offset(photo) < 0.15);
    let merit = |spot: &Spot| {
        spot.probability * (-(spot.offset(photo) / 0.3).powi(2)).exp() / if spot.platelet { 2.0 } else { 1.0 }
    };
    spots.sort_by(|a, b| merit(b).total_cmp(&merit(a)));
    Ok(spots)
}

/// Whether `cell` is under `width` times as wide as a usual white cell. `None` where the red cells around it do not tell.
pub fn is_narrower(
    network: &Pool,
    photo: &RgbImage,
    cell: Window,
    light: Light,
    width: f32,
) -> Result<Option<bool>> {
    let copy = cell.scaled(SIDE as f32 / (width * AMPLE)).cut(photo, SIDE, light.0)?;
    let (_, [ample, scant]) = look(network, &copy, &light.densities())?;
    let [narrower, wider] = [[ample, scant], [scant, ample]].map(|votes| is_ample(votes, FEWEST_VOTES));
    Ok((narrower || wider).then_some(narrower))
}

fn is_ample([ample, scant]: [f32; 2], fewest: f32) -> bool {
    ample > 1.5 * scant + fewest
}

/// Goes through the copies until a field's is amply magnified, or a crop's shows a plain cell in its middle.
fn search(network: &Pool, photo: &RgbImage, framing: Framing) -> Result<Vec<Spot>> {
    let Some(light) = Light::in_window(photo, Window::whole(photo)) else { return Ok(Vec::new()) };
    let (densities, mut halves, mut spots) = (light.densities(), Vec::new(), Vec::new());
    let mut ample_copies = 0;
    let largest_side = if framing == Framing::Crop { LARGEST_CROP_SIDE } else { u32::MAX };
    while let last = halves.last().unwrap_or(photo)
        && last.width().max(last.height()) >= 2 * SMALLEST_SIDE
    {
        halves.push(halved(last));
    }
    let copies = halves.iter().rev().chain([photo]).zip((0..=halves.len() as i32).rev());
    for (copy, halvings) in copies.take_while(|(copy, _)| copy.width().max(copy.height()) <= largest_side) {
        let scale = 2.0_f32.powi(halvings);
        let (mut found, votes) = look(network, copy, &densities)?;
        ample_copies = if is_ample(votes, FEWEST_VOTES) { ample_copies + 1 } else { 0 };
        // Every white cell has been seen by now. What is new, and not plain, is a red cell or a platelet.
        if ample_copies > 1 && framing == Framing::Field {
            found.retain(|spot| spot.probability > PLAIN);
        }
        spots.extend(found.into_iter().map(|spot| Spot {
            centre: spot.centre.map(|place| (place + 0.5) * scale - 0.5),
            diameter: spot.diameter * scale,
            ..spot
        }));
        let is_plain = |spot: &Spot| !spot.platelet && spot.probability > PLAIN && spot.offset(photo) < 0.12;
        let enough = match framing {
            Framing::Field => copy.width().max(copy.height()) >= TELLING_SIDE && is_ample(votes, 0.0),
            Framing::Crop => spots.iter().any(is_plain),
        };
        if enough {
            // Far larger than the usual white cell is some pattern of the field.
            spots.retain(|spot| spot.diameter < 6.0 * AMPLE * scale);
            break;
        }
    }
    Ok(merged(spots))
}

/// One copy's spots, and its votes for and against an ample magnification.
fn look(network: &Pool, copy: &RgbImage, densities: &[[f32; 256]; 3]) -> Result<(Vec<Spot>, [f32; 2])> {
    let [width, height] = [copy.width() as usize, copy.height() as usize];
    // Each stretch of the bordered picture that a tile answers for, and the one that it sees.
    let stretches = |length: usize| {
        let bordered = (length + 2 * BORDER).next_multiple_of(2 * STRIDE);
        let step = bordered.div_ceil(bordered.div_ceil(TILE + MARGIN)).next_multiple_of(2 * STRIDE);
        (0..bordered).step_by(step).map(move |first| {
            (first..first + step, first.saturating_sub(MARGIN)..bordered.min(first + step + MARGIN))
        })
    };
    let tiles: Vec<_> = stretches(height)
        .flat_map(|rows| stretches(width).map(move |columns| (rows.clone(), columns)))
        .collect();
    let results = tiles.into_par_iter().map(|((own_rows, rows), (own_columns, columns))| {
        let mut values = vec![[0.0; 3]; rows.len() * columns.len()];
        for (values, row) in values.chunks_mut(columns.len()).zip(rows.clone()) {
            let Some(pixels) =
                row.checked_sub(BORDER).and_then(|row| copy.as_chunks::<3>().0.chunks(width).nth(row))
            else {
                continue;
            };
            let values = values.iter_mut().skip(BORDER.saturating_sub(columns.start));
            for (value, pixel) in values.zip(pixels.iter().skip(columns.start.saturating_sub(BORDER))) {
                *value = std::array::from_fn(|channel| densities[channel][usize::from(pixel[channel])]);
            }
        }
        let logits =
            network.logits(rows.len(), columns.len(), values.as_flattened()).map_err(Error::internal)?;
        let places = rows.step_by(STRIDE).flat_map(|y| columns.clone().step_by(STRIDE).map(move |x| [x, y]));
        let (mut spots, mut votes) = (Vec::new(), [0.0; 2]);
        for (answers, [x, y]) in logits.as_chunks().0.iter().zip(places) {
            if own_columns.contains(&x) && own_rows.contains(&y) {
                let place = [x, y].map(|place| place as f32 - BORDER as f32);
                let kinds = [CELL, PLATELET].into_iter().filter(|&kind| sigmoid(answers[kind]) >= POSSIBLE);
                spots.extend(kinds.map(|kind| Spot::answered(answers, kind, place)));
                votes = [0, 1].map(|vote| votes[vote] + f32::from(answers[VOTES + vote] > 0.0));
            }
        }
        Ok((spots, votes))
    });
    let (spots, votes): (Vec<Vec<Spot>>, Vec<[f32; 2]>) = results.collect::<Result<_>>()?;
    Ok((spots.concat(), [0, 1].map(|vote| votes.iter().map(|votes| votes[vote]).sum())))
}

/// One spot for each cell, the surest first: the mean of the answers that agree with its surest one.
fn merged(mut spots: Vec<Spot>) -> Vec<Spot> {
    spots.sort_by(|a, b| (a.platelet.cmp(&b.platelet)).then(b.probability.total_cmp(&a.probability)));
    let mut cells: Vec<(Spot, f32)> = Vec::new();
    for spot in spots {
        let apart = |cell: &Spot| distance(cell.centre, spot.centre) / cell.diameter.max(spot.diameter);
        match cells.iter_mut().find(|(cell, _)| cell.platelet == spot.platelet && apart(cell) < 0.45) {
            None => cells.push((spot, spot.probability)),
            Some((cell, weight)) if apart(cell) < 0.2 && (spot.diameter / cell.diameter).ln().abs() < 0.3 => {
                *weight += spot.probability;
                let share = spot.probability / *weight;
                cell.centre = crate::smear::raster::mix(cell.centre, spot.centre, share);
                cell.diameter += share * (spot.diameter - cell.diameter);
            }
            Some(_) => {}
        }
    }
    cells.into_iter().map(|(cell, _)| cell).collect()
}

/// What is true of a training picture.
pub struct Truth {
    /// A probability under 1 marks a cell that is mostly out of sight.
    pub spots: Vec<Spot>,
    /// The diameter of a usual white cell at its magnification.
    pub usual: f32,
    /// For each place: whether anything lies there, and whether it is some white cell.
    pub places: Vec<[bool; 2]>,
}

impl Truth {
    /// The loss of one picture's logits. Doubtful places and sizes teach nothing.
    pub fn loss(&self, logits: &[f32], gradient: &mut [f32]) -> f32 {
        let within = |[least, most]: [f32; 2], diameter: f32| (least..=most).contains(&diameter);
        let places = logits.as_chunks::<ANSWERS>().0.iter().zip(gradient.as_chunks_mut::<ANSWERS>().0);
        let mut total = 0.0;
        for (index, ((answers, gradient), &[filled, on_cell])) in places.zip(&self.places).enumerate() {
            let place =
                [index % (SIDE / STRIDE), index / (SIDE / STRIDE)].map(|place| (STRIDE * place) as f32);
            let away = |spot: &Spot| distance(spot.centre, place) / spot.diameter.max(12.0);
            let nearest =
                self.spots.iter().min_by(|a, b| away(a).total_cmp(&away(b))).filter(|spot| away(spot) < 0.65);
            let mut targets = [Some(0.0); 2];
            match nearest {
                Some(spot) => {
                    let (kind, must, may) = match spot.platelet {
                        true => (PLATELET, within([AMPLE - 6.0, 2.0 * AMPLE + 6.0], self.usual), true),
                        false => (CELL, within(SEEN, spot.diameter), within(TOLERATED, spot.diameter)),
                    };
                    let must = must && spot.probability == 1.0 && away(spot) < 0.25;
                    targets[kind] = if must { Some(1.0) } else { (!may || away(spot) > 0.36).then_some(0.0) };
                    if may && away(spot) < 0.36 && (must || !spot.platelet) {
                        for (target, answer) in spot.geometry_from(place).into_iter().zip(GEOMETRY..) {
                            gradient[answer] = 0.1 * (2.0 * (answers[answer] - target)).clamp(-1.0, 1.0);
                            total += 0.1 * (answers[answer] - target).abs();
                        }
                    }
                }
                None if on_cell && within([7.0, 90.0], self.usual) => targets = [None; 2],
                None => {}
            }
            for (kind, target) in targets.into_iter().enumerate() {
                total += target
                    .map_or(0.0, |target| logistic_loss(answers[kind], target, 0.3, &mut gradient[kind]));
            }
            for (vote, ample) in (VOTES..).zip([true, false]) {
                let target = f32::from(filled && ample == (self.usual >= AMPLE));
                total += logistic_loss(answers[vote], target, 0.02, &mut gradient[vote]);
            }
        }
        total
    }
}
