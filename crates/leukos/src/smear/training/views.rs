//! What the cell network sees in training: cells as other laboratories would show them, and cells spoiled on purpose.

use std::f32::consts::TAU;

use rand::RngExt;
use rand::seq::IndexedRandom;
use rand_pcg::Pcg64Mcg;

use super::{precursors, traits};
use crate::smear::Doubt;
use crate::smear::classes::{ERYTHROBLAST, IMMATURE, PLATELET};
use crate::smear::density::standardise;
use crate::smear::input::Centred;
use crate::smear::model::Card;
use crate::smear::raster::{Point, distance, mix};
use crate::smear::scene::{Dice, Pose, Scene, edge};
use crate::smear::segmenter::outliner;
use crate::smear::specimen::{CYTOPLASM, NUCLEUS, Specimen};

/// A blast's shape is traced on this many rays.
const RAYS: usize = 24;

/// A fault that can be made of a cell of `class`, at times.
pub fn fault_for(class: &str, card: &Card, random: &mut Pcg64Mcg) -> Option<Doubt> {
    use Doubt::{BlastLike, Blurred, Doublet, Immature, NoCell, NucleatedRed, Smudged};
    let precursor = match class {
        "neutrophil" => Some((Immature, IMMATURE, 0.25)),
        "monocyte" => Some((Immature, IMMATURE, 0.2)),
        "lymphocyte" => Some((NucleatedRed, ERYTHROBLAST, 0.15)),
        _ => None,
    };
    if let Some((fault, real, share)) = precursor
        && card.screen.as_ref().is_some_and(|screen| screen.faults.contains(&fault))
        && !card.classes.iter().any(|class| class == real)
        && random.random_bool(share)
    {
        return Some(fault);
    }
    let (share, faults): (f32, &[Doubt]) = match class {
        "lymphocyte" | "monocyte" | IMMATURE => {
            (0.2, &[NoCell, Blurred, Doublet, Smudged, Smudged, BlastLike, BlastLike, BlastLike])
        }
        PLATELET => (0.1, &[NoCell]),
        _ => (0.09, &[NoCell, Blurred, Doublet]),
    };
    faults.choose(random).copied().filter(|_| random.random::<f32>() < share)
}

/// What a view is to show.
pub struct Subject<'a> {
    pub class: &'a str,
    pub fault: Option<Doubt>,
    /// The specimen is another granulocyte, which is to be made a basophil.
    pub made_basophil: bool,
}

/// Writes the network's input. `other` is some second cell.
pub fn fill(
    centred: Centred,
    [cell, other]: [Specimen; 2],
    Subject { class, fault, made_basophil }: Subject,
    random: &mut Pcg64Mcg,
    values: &mut [f32],
) {
    let (side, core) = (centred.side, centred.side as f32 / centred.width);
    let centre = [(); 2].map(|()| (side - 1) as f32 / 2.0 + random.within(0.08 * core));
    let step = random.factor(1.22);
    let pose = Pose::random(cell.centre(), centre, step, 1.12, random);
    let whole = cell.extent(CYTOPLASM);
    let diameter = (whole.1 / step).clamp(0.8 * core, 1.6 * core);
    // A lymphocyte makes a blast only by its size among the red cells, so those must stay in sight.
    // Without them a small lymphocyte also looks like a platelet or an erythroblast, and is far likelier.
    let needs_surroundings = fault == Some(Doubt::NoCell)
        || (fault, class) == (Some(Doubt::BlastLike), "lymphocyte")
        || (([PLATELET, ERYTHROBLAST].contains(&class) || fault == Some(Doubt::NucleatedRed))
            && random.random_bool(0.7));
    let mut scene = match fault {
        Some(Doubt::NoCell) => no_cell(cell, side, whole, random),
        Some(Doubt::Doublet) => doublet([cell, other], side, pose, random),
        Some(Doubt::Smudged) => smudge(cell, side, pose, random),
        Some(Doubt::BlastLike) => blast(cell, side, pose, core, needs_surroundings, random),
        Some(Doubt::Immature) => precursors::immature(cell, class == "monocyte", side, pose, whole, random),
        Some(Doubt::NucleatedRed) => precursors::nucleated_red(cell, side, pose, whole, random),
        _ if class != PLATELET && random.random::<f32>() < 0.2 => contracted(cell, side, pose, whole, random),
        _ => Scene::of(cell, side, pose),
    };
    if made_basophil {
        traits::granulate(&mut scene, diameter, random);
    } else if !matches!(fault, Some(Doubt::NoCell | Doubt::NucleatedRed)) {
        traits::vary(&mut scene, class, diameter, random);
    }
    if fault.is_none() && random.random_bool(0.07) {
        let away = (diameter + other.extent(CYTOPLASM).1) / 2.0 * random.random_range(0.95..1.2);
        let beside = Pose::random(other.centre(), random.around(centre, away), 1.0, 1.1, random);
        scene.add_cell(&Scene::of(other, side, beside), false);
    }
    if !needs_surroundings && random.random::<f32>() < 0.3 {
        scene.fade_surroundings(0.04 * core, random.within(0.4).max(0.0));
    }
    scene.restain(diameter, random);
    if fault == Some(Doubt::Blurred) {
        scene.defocus(diameter * random.random_range(0.06..0.13));
    }
    scene.rephotograph(diameter, random);
    match random.random_range(0..20) {
        0..4 if !needs_surroundings => {
            scene.crop(centre, diameter * if fault == Some(Doubt::Doublet) { 1.4 } else { 1.05 }, random)
        }
        4..6 => scene.clip(edge(centre, diameter * random.random_range(0.25..0.7), random)),
        _ => {}
    }
    if fault == Some(Doubt::NoCell) {
        outliner::fill(&scene.densities, values)
    } else {
        standardise(&scene.densities, scene.nucleus(), values)
    }
}

fn no_cell(cell: Specimen, side: usize, whole: (Point, f32), random: &mut Pcg64Mcg) -> Scene {
    let mut scene = Scene::of_surroundings(cell, side, whole, random.random_range(0.55..1.0), random);
    if random.random_bool(0.4) {
        (0..2).for_each(|_| scene.add_deposit(scene.masks.centre(), 0.25 * side as f32, random));
    }
    scene
}

/// Less spread, as in the thick part of a film, so that the nucleus fills more of the cell.
fn contracted(
    cell: Specimen,
    side: usize,
    pose: Pose,
    (centre, diameter): (Point, f32),
    random: &mut Pcg64Mcg,
) -> Scene {
    let swelling = random.random_range(0.1..0.35);
    Scene::warped(cell, side, pose.step(), |point| {
        let source = pose.source(point);
        mix(source, centre, swelling * (1.0 - (2.0 * distance(source, centre) / diameter).powi(4)).max(0.0))
    })
}

/// Two cells that press on each other, framed as one.
fn doublet(cells: [Specimen; 2], side: usize, pose: Pose, random: &mut Pcg64Mcg) -> Scene {
    let step = 1.4 * pose.step();
    let apart = (cells[0].extent(CYTOPLASM).1 + cells[1].extent(CYTOPLASM).1) / (2.0 * step)
        * random.random_range(0.65..0.95);
    let first = random.around(pose.to, apart / 2.0);
    let places = [first, mix(first, pose.to, 2.0)];
    let [mut scene, other] = [0, 1].map(|cell| {
        Scene::of(cells[cell], side, Pose::random(cells[cell].centre(), places[cell], step, 1.1, random))
    });
    scene.add_cell(&other, true);
    scene
}

/// The bare nucleus, pulled out of shape and thinned in streaks.
fn smudge(cell: Specimen, side: usize, pose: Pose, random: &mut Pcg64Mcg) -> Scene {
    let mut waves = |lengths: std::ops::Range<f32>| {
        let waves = [(); 4].map(|()| {
            let frequency = TAU / (side as f32 * random.random_range(lengths.clone()));
            (random.around([0.0; 2], frequency), random.within(TAU))
        });
        move |[x, y]: Point| {
            waves.iter().map(|([across, down], phase)| (x * across + y * down + phase).sin()).sum::<f32>()
                / 2.0
        }
    };
    let (across, down, thinning) = (waves(0.16..0.8), waves(0.16..0.8), waves(0.08..0.5));
    let (pull, holes, depth) = (
        side as f32 * random.random_range(0.02..0.055),
        random.random_range(0.1..0.4),
        random.random_range(0.5..1.0),
    );
    let (centre, diameter) = cell.extent(NUCLEUS);
    let spread = Pose::random(centre, pose.to, pose.step() * diameter / (0.54 * side as f32), 1.4, random);
    let nucleus = Scene::warped(cell, side, 1.0, |point| {
        spread.source([point[0] + pull * across(point), point[1] + pull * down(point)])
    });
    let soft = nucleus.masks.blurred(random.random_range(0.5..2.0));
    let mut scene =
        Scene::of(cell, side, Pose { steps: pose.steps.map(|step| step.map(|step| 1.15 * step)), ..pose });
    let erased = scene.masks.blurred(1.5);
    scene.for_each(|index, point, densities, masks| {
        let (cover, left) = (soft.pixels[index][1], (1.0 - 2.0 * erased.pixels[index][0]).max(0.0));
        let thickness = depth * (1.0 - holes * (thinning(point) + 0.3).clamp(0.0, 1.5));
        *densities = mix(
            densities.map(|density| left * density),
            nucleus.densities.pixels[index].map(|density| thickness * density),
            cover,
        );
        *masks = [cover, cover, 0.0];
    });
    scene
}

/// Rounds the nucleus and leaves it a thin blue rim of cytoplasm. `enlarge` also makes the cell larger among the red ones.
fn blast(cell: Specimen, side: usize, pose: Pose, core: f32, enlarge: bool, random: &mut Pcg64Mcg) -> Scene {
    let (centre, diameter) = cell.extent(NUCLEUS);
    let rays: [[f32; 2]; RAYS] = std::array::from_fn(|ray| {
        let (sine, cosine) = (TAU * ray as f32 / RAYS as f32).sin_cos();
        let level = |away: usize| {
            cell.index([centre[0] + cosine * away as f32, centre[1] + sine * away as f32])
                .map_or(0, |index| cell.pixels[index][3])
        };
        [NUCLEUS, CYTOPLASM]
            .map(|least| (0..cell.side / 2).rfind(|&away| level(away) >= least).unwrap_or(0) as f32 + 0.5)
    });
    let (radius, rim) = (0.46 * core, core * random.random_range(0.04..0.11));
    let (rounding, lopsided) = (random.random_range(0.6..0.9), random.random_range(0.0..0.8));
    let growth = if enlarge { random.random_range(1.45..1.9) } else { random.random_range(1.0..1.3) };
    let (outer_step, turn) = (growth * diameter / (2.0 * radius), random.within(TAU));
    let mut scene = Scene::warped(cell, side, 1.0, |point| {
        let [x, y] = Pose { from: [0.0; 2], ..pose }.source(point);
        let (away, angle) = (distance([x, y], [0.0; 2]).max(1e-3), y.atan2(x).rem_euclid(TAU));
        let ray = angle / TAU * RAYS as f32;
        let [nucleus, whole] = mix(rays[ray as usize % RAYS], rays[(ray as usize + 1) % RAYS], ray.fract());
        let inner = radius * (rounding + (1.0 - rounding) * 2.0 * nucleus / diameter);
        let outer = inner + rim * (1.0 + lopsided * (angle + turn).cos());
        let source = match () {
            () if away < inner => away / inner * nucleus,
            () if away < outer => nucleus + (away - inner) / (outer - inner) * (whole - nucleus),
            () => whole + (away - outer) * outer_step,
        };
        [centre[0] + x / away * source, centre[1] + y / away * source]
    });
    let (nucleus, blueing, depth) =
        (scene.nucleus(), random.random_range(0.3..0.8), random.random_range(0.35..0.7));
    let blue = [nucleus[0] + 0.25 * nucleus[1], nucleus[1], nucleus[2] - 0.1 * nucleus[1]]
        .map(|density| depth * density);
    let nucleoli = [(); 3].map(|()| {
        let away = radius * random.random_range(0.1..0.7);
        (random.around(pose.to, away), radius * random.within(0.28))
    });
    let evenness = random.random_range(0.0..0.4);
    scene.for_each(|_, point, densities, &mut [in_cell, in_nucleus, _]| {
        let nucleolus = nucleoli
            .iter()
            .map(|&(place, radius)| ((radius - distance(point, place)) / 2.0).clamp(0.0, 0.5))
            .fold(0.0, f32::max);
        *densities = mix(
            mix(*densities, nucleus, evenness * in_nucleus),
            blue,
            blueing * (in_cell - in_nucleus) + nucleolus * in_nucleus,
        );
    });
    scene
}
