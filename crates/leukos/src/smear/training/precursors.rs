//! Stand-ins for the marrow's cells, for a model that is given no real ones: a usual cell's
//! chromatin and cytoplasm, in the shapes that precursors have.

use rand::RngExt;
use rand_pcg::Pcg64Mcg;

use super::repaint::{Oval, redraw, texture};
use crate::smear::raster::{Point, distance, mix};
use crate::smear::scene::{Dice, Pose, Scene};
use crate::smear::specimen::Specimen;

/// A granulocyte whose nucleus is still round or kidney-shaped, and which is larger among the red cells.
/// One that is made of a monocyte is as large already, and gets primary granules.
pub fn immature(
    cell: Specimen,
    of_monocyte: bool,
    side: usize,
    pose: Pose,
    whole: (Point, f32),
    random: &mut Pcg64Mcg,
) -> Scene {
    let growth = random.random_range(1.0..if of_monocyte { 1.15 } else { 1.5 });
    let mut scene = Scene::grown(cell, side, pose, whole, growth);
    let diameter = whole.1 / pose.step();
    let (chromatin, evenness, paling) =
        (scene.nucleus(), random.random_range(0.0..0.6), random.random_range(0.8..1.0));
    let nucleus = texture(&scene, |masks| masks[1], diameter, random)
        .map(|pixel| mix(pixel, chromatin, evenness).map(|density| paling * density));
    let wash = random.within(0.3).max(0.0);
    let mut cytoplasm = texture(&scene, |masks| masks[0] - masks[1], diameter, random)
        .map(|pixel| mix(pixel, chromatin, wash));
    if of_monocyte || random.random_bool(0.4) {
        let (grain, strength) = (random.random_range(0.6..1.1), random.random_range(1.5..4.0));
        let granules = cytoplasm.map(|_| [random.random::<f32>().powi(8)]).blurred(grain);
        let azure = [0.8 * chromatin[0], chromatin[1], chromatin[2]];
        for (pixel, [granule]) in cytoplasm.pixels.iter_mut().zip(granules.pixels) {
            *pixel = mix(*pixel, azure, (strength * grain * (granule - 0.05)).clamp(0.0, 0.9));
        }
    }
    let radius = diameter * random.random_range(0.3..0.44);
    let shape = Oval::random(pose.to, radius, 0.48 * diameter - radius, 1.3, random);
    let notch = random.around(pose.to, 1.0);
    let reach = radius * random.random_range(1.1..2.3) / distance(notch, shape.centre).max(1e-3);
    let notch = mix(shape.centre, notch, reach);
    redraw(&mut scene, &nucleus, &cytoplasm, |point| {
        shape.inset(point).min(distance(point, notch) - 0.6 * radius)
    });
    scene
}

/// A lymphocyte with a small, round, dense nucleus, and cytoplasm between a red cell's colour and slate blue.
pub fn nucleated_red(
    cell: Specimen,
    side: usize,
    pose: Pose,
    whole: (Point, f32),
    random: &mut Pcg64Mcg,
) -> Scene {
    let (share, zoom) = (random.random_range(0.5..0.78), random.random_range(1.05..1.3));
    let pose = Pose { steps: pose.steps.map(|step| step.map(|step| step / zoom)), ..pose };
    let mut scene = Scene::of(cell, side, pose);
    let (diameter, chromatin) = (whole.1 / pose.step(), scene.nucleus());
    let (evenness, depth) = (random.random_range(0.2..0.9), random.random_range(1.05..1.5));
    let nucleus = texture(&scene, |masks| masks[1], diameter, random)
        .map(|pixel| mix(pixel, chromatin, evenness).map(|density| depth * density));
    let red_cells = scene.red_cells();
    let slate = [0.9, 1.0, 0.55].map(|hue| hue * red_cells[1].max(0.3 * chromatin[1]));
    let colour = mix(red_cells, slate, random.random()).map(|density| density * depth);
    let cytoplasm = scene.masks.map(|_| colour);
    let shape = Oval::random(pose.to, share * diameter / 2.0, (0.9 - share) * diameter / 2.0, 1.08, random);
    redraw(&mut scene, &nucleus, &cytoplasm, |point| shape.inset(point));
    scene
}
