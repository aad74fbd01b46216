//! Cells as they lie in the thick part of a film, where they do not spread. The training laboratories show only the thin part.

use rand::RngExt;
use rand_pcg::Pcg64Mcg;

use super::repaint::texture;
use crate::smear::Doubt;
use crate::smear::classes::IMMATURE;
use crate::smear::raster::{Point, distance, mix};
use crate::smear::scene::{Dice, Pose, Scene};
use crate::smear::specimen::Specimen;

/// The nucleus fills more of the cell.
pub fn contracted(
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

/// Leaves a cell as little cytoplasm as its class, or its fault, can have.
pub fn unspread(scene: &mut Scene, class: &str, fault: Option<Doubt>, diameter: f32, random: &mut Pcg64Mcg) {
    let is_lobed = fault != Some(Doubt::Immature) && ["neutrophil", "eosinophil"].contains(&class);
    if is_lobed && random.random::<f32>() < 0.7 {
        crowd_lobes(scene, diameter, random);
    }
    let rim = match class {
        _ if fault == Some(Doubt::BlastLike) => 0.02..0.07,
        "monocyte" | IMMATURE => 0.06..0.15,
        "lymphocyte" => 0.02..0.09,
        _ => 0.03..0.13,
    };
    shrink(scene, diameter * random.random_range(rim), diameter, random);
}

/// Folds a lobed nucleus over itself, so that its lobes crowd and overlap.
fn crowd_lobes(scene: &mut Scene, diameter: f32, random: &mut Pcg64Mcg) {
    let (centre, away) = (scene.centroid(), diameter * random.random_range(0.0..0.1));
    let (sine, cosine) = random.within(0.6).sin_cos();
    let step = random.random_range(1.0..1.35);
    let steps = [[step * cosine, step * sine], [-step * sine, step * cosine]];
    let fold = Pose { from: centre, to: random.around(centre, away), steps };
    let (under, soft, overlap) =
        (scene.densities.clone(), scene.masks.blurred(0.7), random.random_range(0.0..0.3));
    scene.for_each(|_, point, densities, masks| {
        if masks[0] > 0.0 {
            let source = fold.source(point);
            let (lobe, cover) = (under.at(source), soft.at(source)[1] * masks[0]);
            let both = std::array::from_fn(|channel| densities[channel] + overlap * lobe[channel]);
            (*densities, masks[1]) = (mix(*densities, mix(lobe, both, masks[1]), cover), masks[1].max(cover));
        }
    });
}

/// Draws the cytoplasm in around the nucleus, to about `rim` pixels. That deepens it, and leaves it ragged and the slide around it bare.
fn shrink(scene: &mut Scene, rim: f32, diameter: f32, random: &mut Pcg64Mcg) {
    let gaps = scene.masks.mask(|masks| masks[1] > 0.5).convex_hull().distances();
    let cytoplasm = texture(scene, |masks| masks[0] - masks[1], diameter, random);
    let (grain, raggedness) =
        (diameter * random.random_range(0.06..0.25), diameter * random.random_range(0.02..0.13));
    let (bulges, soft) = (random.field::<1>(scene.masks.side, grain), scene.masks.blurred(0.02 * diameter));
    let (nucleus, usual) =
        (scene.nucleus(), scene.densities.mean(scene.masks.pixels.iter().map(|masks| masks[0] - masks[1])));
    // It stays paler than the nucleus.
    let gain = (0.6 * nucleus[1] / usual[1].max(0.1)).clamp(1.0, 2.2).powf(random.random());
    scene.for_each(|index, point, densities, masks| {
        let [in_cell, in_nucleus, _] = soft.pixels[index];
        let [bulge] = bulges.at(point);
        let inset = (rim + raggedness * bulge * bulge.abs()).max(1.0) - gaps[index];
        let cover = (0.5 + inset / 1.5).clamp(0.0, 1.0) * (1.0 - masks[2]);
        let inside = mix(
            cytoplasm.pixels[index],
            *densities,
            (2.0 * in_cell - 1.0).max(3.0 * in_nucleus).clamp(0.0, 1.0),
        );
        let inside = inside.map(|density| density * (1.0 + (gain - 1.0) * (1.0 - 2.0 * in_nucleus).max(0.0)));
        let outside = densities.map(|density| density * (1.0 - 4.0 * in_cell).max(0.0));
        (*densities, masks[0]) = (mix(outside, inside, cover), cover.max(masks[1]));
    });
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;
    use crate::smear::raster::Raster;
    use crate::smear::specimen::diameter;

    const CENTRE: Point = [47.5; 2];
    const CHROMATIN: [f32; 3] = [0.6, 1.0, 0.3];

    /// A cell of 64 pixels among red cells, with round lobes of this radius.
    fn cell(lobes: &[Point], radius: f32) -> Scene {
        let masks = Raster::from_fn(96, |point| {
            let in_nucleus = lobes.iter().any(|&lobe| distance(point, lobe) < radius);
            [distance(point, CENTRE) < 32.0, in_nucleus, false].map(f32::from)
        });
        let densities =
            masks.map(|[cell, nucleus, _]| mix(mix([0.1; 3], [0.2, 0.4, 0.2], cell), CHROMATIN, nucleus));
        Scene { densities, masks }
    }

    #[test]
    fn a_shrunken_cell_keeps_its_nucleus_in_a_narrow_rim_that_stays_paler() {
        for seed in 0..20 {
            let mut scene = cell(&[CENTRE], 14.0);
            shrink(&mut scene, 6.0, 64.0, &mut Pcg64Mcg::seed_from_u64(seed));
            let width = diameter(scene.masks.pixels.iter().map(|masks| masks[0]).sum());
            assert!((width - 40.0).abs() < 3.0, "{width}");
            scene.for_each(|_, point, &mut densities, &mut [in_cell, ..]| match distance(point, CENTRE) {
                ..13.0 => {
                    assert!(densities.iter().zip(CHROMATIN).all(|(found, own)| (found - own).abs() < 1e-6))
                }
                15.0..31.0 if in_cell == 1.0 => assert!((0.399..0.601).contains(&densities[1])),
                15.0..31.0 if in_cell == 0.0 => assert_eq!(densities, [0.0; 3]),
                38.0.. => assert_eq!(densities, [0.1; 3]),
                _ => {}
            });
        }
    }

    #[test]
    fn crowded_lobes_take_more_of_the_cell_and_nothing_else() {
        let lobes = [[30.0, 47.5], [56.0, 32.0], [56.0, 63.0]];
        let area = |scene: &Scene| scene.masks.pixels.iter().map(|masks| masks[1]).sum::<f32>();
        for seed in 0..20 {
            let (before, mut after) = (cell(&lobes, 9.0), cell(&lobes, 9.0));
            crowd_lobes(&mut after, 64.0, &mut Pcg64Mcg::seed_from_u64(seed));
            assert!((1.05..2.1).contains(&(area(&after) / area(&before))));
            after.for_each(|index, _, &mut densities, &mut [in_cell, in_nucleus, _]| {
                assert!(in_nucleus <= in_cell && densities[1] >= before.densities.pixels[index][1]);
                assert!(in_nucleus > 0.0 || densities == before.densities.pixels[index]);
            });
        }
    }
}
