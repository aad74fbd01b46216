//! The range of looks that haematology allows each class, of which one laboratory shows only a part.

use std::f32::consts::PI;

use rand::RngExt;
use rand_pcg::Pcg64Mcg;

use crate::smear::classes::{ERYTHROBLAST, PLATELET};
use crate::smear::raster::{distance, mix};
use crate::smear::scene::{Dice, Scene};

/// Varies a cell that is `diameter` wide in the ways that leave it a cell of `class`.
pub fn vary(scene: &mut Scene, class: &str, diameter: f32, random: &mut Pcg64Mcg) {
    if class == "lymphocyte" && random.random::<f32>() < 0.1 {
        spread_cytoplasm(scene, diameter, random);
    }
    // The most that the cytoplasm is deepened by, washed with the nucleus's colour, and made bluer (or, below zero, redder).
    let stronger = match class {
        "neutrophil" => [0.8, 0.0, -0.2],
        "eosinophil" => [2.0, 0.0, -0.4],
        "lymphocyte" | "monocyte" => [2.5, 0.2, 0.15],
        PLATELET => return,
        _ => [1.5, 0.0, 0.0],
    };
    match random.random_range(0..10) {
        0..5 => deepen_cytoplasm(scene, stronger, diameter, random),
        // Without its colour and its clumped chromatin, an erythroblast would look like another laboratory's lymphocyte.
        5..8 if class != ERYTHROBLAST => {
            // These take their colour from granules, which fade less.
            let palest = if ["eosinophil", "basophil"].contains(&class) { 0.75 } else { 0.35 };
            weaken_stain(scene, palest, diameter, random)
        }
        _ => {}
    }
    // A basophil's granules lie over its nucleus.
    if !["basophil", ERYTHROBLAST].contains(&class) && random.random::<f32>() < 0.4 {
        let level = if class == "neutrophil" {
            random.random_range(0.2..0.5)
        } else {
            random.random_range(0.35..0.5)
        };
        redraw_nucleus(scene, diameter * random.random_range(0.02..0.055), level, random);
    }
    if random.random::<f32>() < 0.3 {
        scene.mottle(diameter, 0.3, random);
    }
    if random.random::<f32>() < 0.5 {
        scene.speckle(1.0, random);
    }
}

fn deepen_cytoplasm(
    scene: &mut Scene,
    [deepening, washing, blueing]: [f32; 3],
    diameter: f32,
    random: &mut Pcg64Mcg,
) {
    let (gain, blueing) = (deepening.powf(random.random()), blueing * random.random::<f32>());
    let (wash, nucleus) = (washing * random.random::<f32>(), scene.nucleus());
    recolour_cytoplasm(scene, diameter, |densities| {
        let deep: [f32; 3] =
            std::array::from_fn(|channel| gain * densities[channel] + wash * nucleus[channel]);
        // The cytoplasm stays paler than the nucleus.
        let [red, green, blue] = deep
            .map(|density| density * (0.75 * nucleus[1]).max(densities[1]).min(deep[1]) / deep[1].max(1e-3));
        [red + (blueing + wash) * green, green, blue - 0.5 * blueing * green]
    });
}

/// Leaves the cytoplasm pale, and everything of about the nucleus's hue. The red cells lose their
/// colour with it, which shows that the cytoplasm's says little.
fn weaken_stain(scene: &mut Scene, palest: f32, diameter: f32, random: &mut Pcg64Mcg) {
    let (gain, sameness, nucleus) =
        (palest.powf(random.random()), random.random::<f32>().sqrt(), scene.nucleus());
    let hue = nucleus.map(|density| density / nucleus[1].max(0.1));
    scene.densities = scene.densities.map(|pixel| mix(pixel, hue.map(|hue| hue * pixel[1]), sameness));
    recolour_cytoplasm(scene, diameter, |densities| densities.map(|density| gain * density));
}

fn recolour_cytoplasm(scene: &mut Scene, diameter: f32, colour: impl Fn([f32; 3]) -> [f32; 3]) {
    let soft = scene.masks.blurred(0.01 * diameter);
    scene.for_each(|index, _, densities, _| {
        let [in_cell, in_nucleus, _] = soft.pixels[index];
        *densities = mix(*densities, colour(*densities), in_cell - in_nucleus);
    });
}

/// Gives a lymphocyte the ample, clear cytoplasm of a large or reactive one.
fn spread_cytoplasm(scene: &mut Scene, diameter: f32, random: &mut Pcg64Mcg) {
    let radius = diameter * random.random_range(0.55..0.75);
    let (shift, depth) =
        (random.random::<f32>() * (radius - 0.45 * diameter), random.random_range(0.08..0.3));
    let (centre, nucleus, rim) =
        (random.around(scene.masks.centre(), shift), scene.nucleus(), random.random::<f32>());
    let bulges = [2.0, 3.0, 5.0].map(|count| (count, random.within(0.2 / count), random.within(PI)));
    let blue = [nucleus[0] + 0.35 * nucleus[1], nucleus[1], nucleus[2]];
    let soft = scene.masks.blurred(0.02 * diameter);
    scene.for_each(|index, point, densities, masks| {
        let away = distance(point, centre);
        if away < 1.25 * radius {
            let angle = (point[1] - centre[1]).atan2(point[0] - centre[0]);
            let inset = radius
                * (1.0
                    + bulges
                        .iter()
                        .map(|(count, height, turn)| height * (count * angle + turn).sin())
                        .sum::<f32>())
                - away;
            let cover = (inset + 0.5).clamp(0.0, 1.0) * (1.0 - (1.5 * soft.pixels[index][1]).min(1.0));
            let depth = depth * (1.0 + rim * (1.0 - inset / (0.1 * diameter)).clamp(0.0, 1.0));
            (*densities, masks[0]) =
                (mix(*densities, blue.map(|density| depth * density), cover), masks[0].max(cover));
        }
    });
}

/// Gives the nucleus a crisp edge where its blurred mask has `level`. Under a half, that thickens and joins its lobes.
fn redraw_nucleus(scene: &mut Scene, softness: f32, level: f32, random: &mut Pcg64Mcg) {
    let (soft, nucleus, membrane) =
        (scene.masks.blurred(softness), scene.nucleus(), random.within(0.3).max(0.0));
    let evenness = random.random_range(0.3..1.0);
    scene.for_each(|index, _, densities, masks| {
        let inset = 2.5 * softness * (soft.pixels[index][1] - level);
        let cover = (inset + 0.5).clamp(0.0, 1.0) * masks[0];
        let chromatin = mix(nucleus, *densities, masks[1] * (1.0 - evenness));
        let rim = 1.0 + membrane * (2.0 - inset).clamp(0.0, 1.0);
        (*densities, masks[1]) = (mix(*densities, chromatin.map(|density| rim * density), cover), cover);
    });
}

/// Makes a basophil of another granulocyte, by covering it with coarse granules as dark as its nucleus.
pub fn granulate(scene: &mut Scene, diameter: f32, random: &mut Pcg64Mcg) {
    redraw_nucleus(scene, 0.07 * diameter, random.random_range(0.12..0.45), random);
    let (grain, nucleus) = (diameter * random.random_range(0.012..0.025), scene.nucleus());
    let field = scene.masks.map(|_| [random.within(6.0 * grain)]).blurred(grain);
    let (soft, least) = (scene.masks.blurred(1.5 * grain), random.random_range(-0.7..0.7));
    let (depth, paling) = (random.random_range(0.95..1.3), random.random_range(0.6..0.95));
    let ground = random.random_range(0.15..0.5);
    let ground = [0.75 * nucleus[0], nucleus[1], nucleus[2]].map(|density| ground * density);
    scene.for_each(|index, _, densities, &mut [in_cell, in_nucleus, _]| {
        // Granules bulge over the cell's edge.
        let granule = (1.5 * (field.pixels[index][0] - least - 5.0 * (0.7 - soft.pixels[index][0]).max(0.0))
            + 0.5)
            .clamp(0.0, 1.0);
        let beneath = mix(
            mix(*densities, ground, 0.7 * in_cell),
            densities.map(|density| paling * density),
            in_nucleus,
        );
        *densities = mix(beneath, nucleus.map(|density| depth * density), granule);
    });
    let covered = (0.7 - least) / 1.4;
    scene.masks = scene.masks.map(|[cell, nucleus, other]| [cell, nucleus.max(covered * cell), other]);
}
