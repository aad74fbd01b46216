//! Cells spoiled on purpose, from which the cell network learns when to give no name.

use std::f32::consts::TAU;

use rand::RngExt;
use rand_pcg::Pcg64Mcg;

use crate::smear::raster::{Point, distance, mix};
use crate::smear::scene::{Dice, Pose, Scene};
use crate::smear::specimen::{CYTOPLASM, NUCLEUS, Specimen};

/// A blast's shape is traced on this many rays.
const RAYS: usize = 24;

/// Red cells alone, at times around a deposit, or around one that is round and dense and as wide as `core`.
pub fn no_cell(cell: Specimen, side: usize, whole: (Point, f32), core: f32, random: &mut Pcg64Mcg) -> Scene {
    let mut scene = Scene::of_surroundings(cell, side, whole, random.random_range(0.55..1.0), random);
    match random.random_range(0..3) {
        0 => (0..2).for_each(|_| scene.add_deposit(scene.masks.centre(), 0.25 * side as f32, random)),
        1 => scene.add_spherocyte(scene.masks.centre(), 0.5 * core * random.factor(1.15), random),
        _ => {}
    }
    scene
}

/// Two cells that press on each other, framed as one.
pub fn doublet(cells: [Specimen; 2], side: usize, pose: Pose, random: &mut Pcg64Mcg) -> Scene {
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
pub fn smudge(cell: Specimen, side: usize, pose: Pose, random: &mut Pcg64Mcg) -> Scene {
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

/// A large, compact cell with nucleoli. `enlarge` is for one that is not yet large among the red cells.
pub fn blast(
    cell: Specimen,
    side: usize,
    pose: Pose,
    core: f32,
    enlarge: bool,
    random: &mut Pcg64Mcg,
) -> Scene {
    let growth = if enlarge { random.random_range(1.45..1.9) } else { random.random_range(1.0..1.3) };
    compact(cell, side, pose, core, growth, 3, random)
}

/// A sound lymphocyte in a blast's shape and colours, which leaves only size, chromatin and nucleoli to tell the two apart.
pub fn small_lymphocyte(cell: Specimen, side: usize, pose: Pose, core: f32, random: &mut Pcg64Mcg) -> Scene {
    compact(cell, side, pose, core, random.factor(1.15), 0, random)
}

/// Rounds the nucleus and leaves it a thin blue rim of cytoplasm. `growth` is its size among the red cells, against what it was.
fn compact(
    cell: Specimen,
    side: usize,
    pose: Pose,
    core: f32,
    growth: f32,
    most_nucleoli: usize,
    random: &mut Pcg64Mcg,
) -> Scene {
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
    let nucleoli = Vec::from_iter((0..most_nucleoli).map(|_| {
        let away = radius * random.random_range(0.1..0.7);
        (random.around(pose.to, away), radius * random.within(0.28))
    }));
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
