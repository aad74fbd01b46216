//! A cell's nucleus in a monocyte's cytoplasm. The training laboratories have few large lymphocytes, so
//! without this the network would take ample cytoplasm for a monocyte, whatever its nucleus.

use std::ops::Range;

use rand::RngExt;
use rand_pcg::Pcg64Mcg;

use super::repaint::texture;
use crate::smear::raster::mix;
use crate::smear::scene::{Dice, Pose, Scene};
use crate::smear::specimen::{CYTOPLASM, NUCLEUS, Specimen};

/// The class that lends its cytoplasm.
pub const HOST: &str = "monocyte";

/// How a class's nuclei are grafted.
pub struct Graft {
    /// The share of the class's views.
    pub share: f64,
    /// The nucleus's share of the cell's area.
    ratio: Range<f32>,
    /// The host's size among the red cells, against what it was.
    growth: Range<f32>,
    /// The nucleus's density, against that of the host's own.
    depth: Range<f32>,
    /// The most that the cytoplasm is smoothed, in diameters.
    clearing: f32,
}

impl Graft {
    /// Monocytes are grafted too, so that the seams say nothing of the class.
    pub fn of(class: &str) -> Option<&'static Self> {
        match class {
            "lymphocyte" => Some(&Self {
                share: 0.35,
                ratio: 0.45..0.8,
                growth: 0.6..0.95,
                depth: 1.0..1.3,
                clearing: 0.04,
            }),
            HOST => Some(&Self {
                share: 0.2,
                ratio: 0.45..0.7,
                growth: 0.85..1.1,
                depth: 0.9..1.1,
                clearing: 0.03,
            }),
            _ => None,
        }
    }

    /// The host with the donor's nucleus in the place of its own.
    pub fn scene(
        &self,
        [host, donor]: [Specimen; 2],
        side: usize,
        pose: Pose,
        random: &mut Pcg64Mcg,
    ) -> Scene {
        let (whole, (donor_centre, donor_diameter)) = (host.extent(CYTOPLASM), donor.extent(NUCLEUS));
        let mut scene = Scene::grown(host, side, pose, whole, random.random_range(self.growth.clone()));
        let (diameter, width) = (whole.1 / pose.step(), random.random_range(self.ratio.clone()).sqrt());
        let away = 0.5 * diameter * (1.0 - width) * random.random::<f32>();
        let (place, step) = (random.around(scene.centroid(), away), donor_diameter / (width * diameter));
        let graft = Scene::of(donor, side, Pose::random(donor_centre, place, step, 1.12, random));

        let smoothing = self.clearing * diameter * random.random::<f32>();
        let cytoplasm = texture(&scene, |masks| masks[0] - masks[1], diameter, random).blurred(smoothing);
        let (own, theirs, depth) =
            (scene.nucleus(), graft.nucleus(), random.random_range(self.depth.clone()));
        // The chromatin takes the depth and the hue of the host's stain.
        let scale = own[1] / theirs[1].max(0.1);
        let shear: [f32; 3] =
            std::array::from_fn(|channel| (own[channel] - scale * theirs[channel]) / theirs[1].max(0.1));
        let (inside, covers) = (scene.masks.blurred(1.0), graft.masks.blurred(random.random_range(0.4..0.9)));
        scene.for_each(|index, _, densities, masks| {
            let ([in_cell, in_nucleus, _], [_, cover, _]) = (inside.pixels[index], covers.pixels[index]);
            // The host keeps its own edge, unless its nucleus lay there.
            let emptied = (2.0 * in_cell - 1.0).max((3.0 * in_nucleus).min(in_cell)).max(0.0);
            let pixel = graft.densities.pixels[index];
            let chromatin =
                std::array::from_fn(|channel| depth * (scale * pixel[channel] + shear[channel] * pixel[1]));
            *densities = mix(mix(*densities, cytoplasm.pixels[index], emptied), chromatin, cover);
            *masks = [masks[0].max(cover), cover, masks[2]];
        });
        scene
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;
    use crate::smear::raster::{Raster, distance};

    /// A cell of 64 pixels, with a round nucleus of this radius.
    fn cell(radius: f32, [cytoplasm, nucleus]: [[f32; 3]; 2]) -> Vec<[u8; 4]> {
        let part = |point| match distance(point, [79.5; 2]) {
            away if away < radius => (nucleus, NUCLEUS),
            away if away < 32.0 => (cytoplasm, CYTOPLASM),
            _ => ([0.0; 3], 0),
        };
        let densities = Raster::from_fn(160, |point| part(point).0);
        Specimen::encode(&densities, densities.points().map(|point| part(point).1))
    }

    #[test]
    fn a_graft_has_the_drawn_size_and_only_the_hosts_colours() {
        let cells =
            [cell(14.0, [[0.3, 0.25, 0.1], [0.5, 1.0, 0.3]]), cell(29.0, [[0.3, 0.5, 0.3], [0.6, 0.6, 0.0]])];
        let graft =
            Graft { share: 1.0, ratio: 0.5..0.501, growth: 0.7..0.9, depth: 1.2..1.201, clearing: 0.04 };
        for seed in 0..10 {
            let mut random = Pcg64Mcg::seed_from_u64(seed);
            let pose = Pose::random([79.5; 2], [47.5; 2], 1.1, 1.1, &mut random);
            let scene = graft.scene([0, 1].map(|cell| Specimen::new(&cells[cell])), 96, pose, &mut random);
            let [_, ratio, _] = scene.masks.mean(scene.masks.pixels.iter().map(|masks| masks[0]));
            assert!((ratio - 0.5).abs() < 0.03, "{ratio}");
            let inner = scene.masks.blurred(1.5);
            let cytoplasm = inner.pixels.iter().map(|masks| f32::from(masks[0] - masks[1] > 0.99));
            let nucleus = inner.pixels.iter().map(|masks| f32::from(masks[1] > 0.99));
            let found = [scene.densities.mean(cytoplasm), scene.densities.mean(nucleus)].concat();
            let expected = [0.3, 0.25, 0.1, 0.6, 1.2, 0.36];
            assert!(
                found.iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 0.03),
                "{found:?}"
            );
        }
    }
}
