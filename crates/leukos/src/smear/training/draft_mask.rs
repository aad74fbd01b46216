//! Masks for cells that have none, from thresholds and the picture's own colours.
//!
//! They are wrong here and there, but seldom in the same way twice, so a network learns past their faults.

use std::f32::consts::TAU;

use nalgebra::{Matrix3, Vector3};

use crate::Mask;
use crate::mask::{Piece, area};
use crate::smear::density::magenta;
use crate::smear::raster::{Point, Raster, distance, quantile};
use crate::smear::specimen::{CYTOPLASM, NUCLEUS, OTHER, diameter};

/// The cell's boundary is sought on this many rays, each with this many steps out to `REACH` radii of the hull.
const RAYS: usize = 64;
const STEPS: usize = 64;
const REACH: f32 = 2.4;
/// Bins along each axis of a histogram of colours.
const BINS: usize = 32;

/// The levels of the cell near the middle of a picture about 256 pixels wide; `None` if it has no nucleus.
pub fn draft(densities: &Raster<3>, platelet: bool) -> Option<Vec<u8>> {
    let (side, smooth) = (densities.side, densities.blurred(1.3));
    let (seed, others) = seeds(&smooth, platelet)?;
    let cell = cell_around(&seed, &others, &smooth, &densities.blurred(0.8));
    let nucleus = (0..2).try_fold(seed, |nucleus, _| refined(&nucleus, &cell, &smooth))?;
    let near_others = others.distances();
    let level = |pixel: usize| match () {
        () if nucleus.pixels[pixel] => NUCLEUS,
        () if cell.pixels[pixel] => CYTOPLASM,
        () if near_others[pixel] < 0.04 * side as f32 => OTHER,
        () => 0,
    };
    (8 * nucleus.area() > cell.area()).then(|| (0..side * side).map(level).collect())
}

/// The surest part of the nucleus, by the paper's magenta, and that of any other white cell.
fn seeds(smooth: &Raster<3>, platelet: bool) -> Option<(Mask, Mask)> {
    let side = smooth.side;
    let magenta = smooth.map(|densities| [magenta(densities)]);
    let offsets: Vec<f32> =
        smooth.points().map(|point| distance(point, smooth.centre()) / side as f32).collect();
    let middle = magenta.pixels.iter().zip(&offsets).filter(|(_, offset)| **offset < 0.15);
    let peak = quantile(middle.map(|(pixel, _)| pixel[0]), if platelet { 0.99 } else { 0.9 });
    let base = quantile(magenta.pixels.iter().map(|pixel| pixel[0]), 0.6);
    let mut pieces = magenta.mask(|[level]| level > base + 0.68 * (peak - base)).into_pieces();

    let pixels = |piece: &Piece| piece.clone().into_iter().flatten();
    let centrality =
        |piece: &Piece| pixels(piece).map(|pixel| (-(offsets[pixel] / 0.15).powi(2)).exp()).sum::<f32>();
    let first =
        (0..pieces.len()).max_by(|&a, &b| centrality(&pieces[a]).total_cmp(&centrality(&pieces[b])))?;
    let mut lobes = vec![pieces.swap_remove(first)];
    let least = area(&lobes[0]) / 12;
    for _ in 0..if platelet { 0 } else { 2 } {
        let gaps = Mask::of_pieces(side, side, &lobes).distances();
        lobes.extend(pieces.extract_if(.., |piece| {
            let is_near = pixels(piece).any(|pixel| gaps[pixel] < 0.04 * side as f32);
            is_near
                && area(piece) > least
                && pixels(piece).map(|pixel| offsets[pixel]).sum::<f32>() < 0.2 * area(piece) as f32
        }));
    }
    pieces.retain(|piece| area(piece) > (2 * least).max(side * side / 400));
    Some((Mask::of_pieces(side, side, &lobes), Mask::of_pieces(side, side, &pieces)))
}

/// Takes turns to learn the colours inside and outside the cell, and to find the boundary between them.
fn cell_around(nucleus: &Mask, others: &Mask, smooth: &Raster<3>, fine: &Raster<3>) -> Mask {
    let hull = nucleus.convex_hull();
    let (radius, beyond_hull, from_others) =
        (diameter(hull.area() as f32) / 2.0, hull.distances(), others.distances());
    let bin = |&[red, green, blue]: &[f32; 3]| {
        let places = [14.0 * green + 2.0, 45.0 * (red - green) + 22.0, 45.0 * (blue - green) + 22.0];
        places.iter().fold(0, |bin, place| bin * BINS + (place.round() as usize).min(BINS - 1))
    };
    let bins: Vec<usize> = smooth.pixels.iter().map(bin).collect();
    let mut cell = Mask { pixels: beyond_hull.iter().map(|&gap| gap < 0.25 * radius).collect(), ..hull };
    for round in 0..3 {
        let (gaps, far) = (cell.distances(), radius * if round == 0 { 0.75 } else { 0.3 });
        let inside = histogram(&bins, |pixel| cell.pixels[pixel] && !nucleus.pixels[pixel]);
        let outside = histogram(&bins, |pixel| gaps[pixel] > far && from_others[pixel] > 6.0);
        let evidence = |pixel: usize| {
            let odds = (inside[bins[pixel]] + 1e-4) / (outside[bins[pixel]] + 1e-4);
            let for_cell = if hull.pixels[pixel] { 6.0 } else { (odds.ln() - 0.7).clamp(-1.5, 2.0) };
            [for_cell, fine.pixels[pixel][1], beyond_hull[pixel]]
        };
        let evidence = Raster { side: smooth.side, pixels: (0..bins.len()).map(evidence).collect() };
        let centre = cell.centroid().map(|place| place as f32);
        let radii = boundary(&evidence, centre, REACH * radius / STEPS as f32);
        let is_within = |([x, y], in_hull): (Point, &bool)| {
            let away = distance([x, y], centre);
            *in_hull
                || away < REACH * radius && {
                    let ray = (y - centre[1]).atan2(x - centre[0]).rem_euclid(TAU) / TAU * RAYS as f32;
                    let [before, after] = [0, 1].map(|next| radii[(ray as usize + next) % RAYS]);
                    away < before + ray.fract() * (after - before)
                }
        };
        cell.pixels = smooth.points().zip(&hull.pixels).map(is_within).collect();
    }
    cell
}

/// The share of the chosen pixels in each bin, smoothed.
fn histogram(bins: &[usize], is_chosen: impl Fn(usize) -> bool) -> Vec<f32> {
    let chosen: Vec<usize> =
        (0..bins.len()).filter(|&pixel| is_chosen(pixel)).map(|pixel| bins[pixel]).collect();
    let mut shares = vec![0.0; BINS.pow(3)];
    chosen.iter().for_each(|&bin| shares[bin] += 1.0 / chosen.len() as f32);
    [1, BINS, BINS * BINS].into_iter().fold(shares, |shares, step| {
        let at = |bin: usize| shares.get(bin).copied().unwrap_or(0.0);
        (0..shares.len())
            .map(|bin| 0.56 * at(bin) + 0.22 * (at(bin + step) + at(bin.wrapping_sub(step))))
            .collect()
    })
}

/// The smooth closed curve that holds the most evidence and lies on the strongest edges, by dynamic
/// programming. `evidence` has the odds of cell, the green density and the distance from the hull.
fn boundary(evidence: &Raster<3>, centre: Point, step: f32) -> [f32; RAYS] {
    let gains: [[f32; STEPS]; RAYS] = std::array::from_fn(|ray| {
        let (sine, cosine) = (TAU * ray as f32 / RAYS as f32).sin_cos();
        let at =
            |steps: f32| evidence.at([centre[0] + cosine * step * steps, centre[1] + sine * step * steps]);
        let mut held = 0.0;
        std::array::from_fn(|steps| {
            let [before, [odds, green, beyond_hull], after] =
                [-1.0, 0.0, 1.0].map(|more| at(steps as f32 + more));
            held += odds;
            let edge = if beyond_hull > 1.0 { (before[1] - after[1]).abs().min(0.06) } else { 0.0 };
            held + 60.0 * edge + 20.0 * (0.1 - green).clamp(0.0, 0.1)
        })
    });
    // Going round twice and keeping the middle makes the ends meet.
    let (mut totals, mut choices) = ([0.0_f32; STEPS], Vec::<[usize; STEPS]>::new());
    for gains in gains.iter().cycle().take(2 * RAYS) {
        let earlier = totals;
        let reached = |from: usize, to: usize| earlier[from] - from.abs_diff(to).pow(2) as f32;
        let best: [usize; STEPS] = std::array::from_fn(|to| {
            (to.saturating_sub(5)..STEPS.min(to + 6))
                .max_by(|&a, &b| reached(a, to).total_cmp(&reached(b, to)))
                .unwrap_or(to)
        });
        totals = std::array::from_fn(|to| reached(best[to], to) + gains[to]);
        choices.push(best);
    }
    let (mut steps, mut radii) = (leukos_nn::most_likely(&totals), [0.0; RAYS]);
    for (turn, best) in choices.iter().enumerate().skip(RAYS / 2).rev() {
        // The curve rests on the first bare pixel.
        radii[turn % RAYS] = steps as f32 * step - 0.8;
        steps = best[steps];
    }
    radii
}

/// Cuts halfway between the nucleus and the cytoplasm next to it, along Fisher's discriminant of their colours.
fn refined(nucleus: &Mask, cell: &Mask, smooth: &Raster<3>) -> Option<Mask> {
    let (side, gaps, beyond_cell) = (smooth.side, nucleus.distances(), cell.distances());
    let colours = |is_chosen: &dyn Fn(usize) -> bool| -> Vec<Vector3<f32>> {
        (0..side * side).filter(|&pixel| is_chosen(pixel)).map(|pixel| smooth.pixels[pixel].into()).collect()
    };
    let inner = colours(&|pixel| nucleus.pixels[pixel]);
    let ring = Some(colours(&|pixel| gaps[pixel] > 2.0 && gaps[pixel] < 7.0 && beyond_cell[pixel] < 2.0))
        .filter(|ring| ring.len() >= 30)
        .unwrap_or_else(|| colours(&|pixel| gaps[pixel] > 2.0 && gaps[pixel] < 5.0));
    let [(inner_mean, inner_spread), (ring_mean, ring_spread)] = [&inner, &ring].map(|colours| {
        let mean = colours.iter().sum::<Vector3<f32>>() / colours.len() as f32;
        let squares = colours.iter().map(|colour| (colour - mean) * (colour - mean).transpose());
        (mean, squares.sum::<Matrix3<f32>>() / colours.len() as f32)
    });
    let direction = (inner_spread + ring_spread + Matrix3::from_diagonal_element(0.004)).try_inverse()?
        * (inner_mean - ring_mean);
    let [high, low] =
        [&inner, &ring].map(|colours| quantile(colours.iter().map(|colour| colour.dot(&direction)), 0.5));
    let likeness = smooth.map(|colour| [(Vector3::from(colour).dot(&direction) - low) / (high - low)]);

    let pixels = likeness
        .pixels
        .iter()
        .zip(&cell.pixels)
        .map(|(&[likeness], &inside)| inside && likeness > 0.44)
        .collect();
    let mut pieces = Mask { pixels, ..*cell }.into_pieces();
    let overlap =
        |piece: &Piece| piece.iter().cloned().flatten().filter(|&pixel| nucleus.pixels[pixel]).count();
    let most = pieces.iter().map(overlap).max()?;
    pieces.retain(|piece| 16 * overlap(piece) > most);
    let solid = Mask::of_pieces(side, side, &pieces);
    // Pale chromatin is filled. A gap between lobes, which is as pale as cytoplasm, is not.
    let holes = Mask { pixels: solid.pixels.iter().map(|set| !set).collect(), ..solid }.into_pieces();
    pieces.extend(holes.into_iter().filter(|hole| {
        10 * area(hole) < solid.area()
            && hole.iter().cloned().flatten().all(|pixel| likeness.pixels[pixel][0] > 0.075)
    }));
    let filled =
        Mask::of_pieces(side, side, &pieces).pixels.into_iter().map(|set| [f32::from(set)]).collect();
    Some(Raster { side, pixels: filled }.blurred(1.2).mask(|[share]| share > 0.5))
        .filter(|mask| mask.area() > 0)
}
