//! Giving a cell a nucleus of another shape, in its own chromatin and cytoplasm.

use std::f32::consts::TAU;

use rand::RngExt;
use rand_pcg::Pcg64Mcg;

use crate::smear::raster::{Point, Raster, distance, mix};
use crate::smear::scene::{Dice, Pose, Scene};

/// Gives a granulocyte round lobes whose threads cannot be seen. Few drafted masks have those right.
///
/// A cell with more nucleus than cytoplasm is left alone.
pub fn part_lobes(scene: &mut Scene, centre: Point, diameter: f32, random: &mut Pcg64Mcg) {
    let [_, nucleus_share, _] = scene.masks.mean(scene.masks.pixels.iter().map(|masks| masks[0]));
    if !(0.1..0.5).contains(&nucleus_share) {
        return;
    }
    let (count, turn) = (random.random_range(2..=4), random.within(TAU));
    let lobe = |lobe: u8| {
        let radius = diameter * random.random_range(0.22..0.32) / f32::from(count).sqrt();
        let away = (0.47 * diameter - radius) * random.random_range(0.7..1.0);
        let (sine, cosine) =
            (turn + TAU * (f32::from(lobe) + random.within(0.15)) / f32::from(count)).sin_cos();
        Oval::random([centre[0] + away * cosine, centre[1] + away * sine], radius, 0.0, 1.25, random)
    };
    let lobes: Vec<Oval> = (0..count).map(lobe).collect();
    let parts: [fn([f32; 3]) -> f32; 2] = [|masks| masks[1], |masks| masks[0] - masks[1]];
    let [nucleus, cytoplasm] = parts.map(|part| texture(scene, part, diameter, random));
    let crispness = random.random_range(1.0..2.0);
    redraw(scene, &nucleus, &cytoplasm, |point| {
        crispness * lobes.iter().map(|lobe| lobe.inset(point)).fold(f32::MIN, f32::max)
    });
}

pub struct Oval {
    pub centre: Point,
    radius: f32,
    pose: Pose,
}

impl Oval {
    pub fn random(near: Point, radius: f32, room: f32, stretch: f32, random: &mut Pcg64Mcg) -> Self {
        let away = room * random.random_range(0.3..1.0);
        let centre = random.around(near, away);
        Self { centre, radius, pose: Pose::random([0.0; 2], centre, 1.0, stretch, random) }
    }

    /// About how far inside a point lies.
    pub fn inset(&self, point: Point) -> f32 {
        self.radius - distance(self.pose.source(point), [0.0; 2])
    }
}

/// One part of a cell, extended over the whole scene by shifted copies of itself.
pub fn texture(scene: &Scene, part: fn([f32; 3]) -> f32, diameter: f32, random: &mut Pcg64Mcg) -> Raster<3> {
    let (side, inside) =
        (scene.masks.side, scene.masks.map(|masks| [part(masks)]).blurred(1.5).mask(|[share]| share > 0.93));
    let mean = scene.densities.mean(scene.masks.pixels.iter().map(|&masks| part(masks).powi(4)));
    let shifts: [Point; 12] =
        std::array::from_fn(|turn| random.around([0.0; 2], 0.04 * turn as f32 * diameter));
    Raster::from_fn(side, |[x, y]| {
        let mut places = shifts.iter().map(|[right, down]| [(x + right) as usize, (y + down) as usize]);
        places.find(|&[x, y]| inside.at(x, y)).map_or(mean, |[x, y]| scene.densities.pixels[y * side + x])
    })
}

/// Paints the cell anew, with its nucleus where `inset` is positive.
pub fn redraw(scene: &mut Scene, nucleus: &Raster<3>, cytoplasm: &Raster<3>, inset: impl Fn(Point) -> f32) {
    let soft = scene.masks.blurred(0.8);
    scene.for_each(|index, point, densities, masks| {
        let cover = (0.5 + inset(point) / 2.0).clamp(0.0, 1.0);
        let painted = mix(cytoplasm.pixels[index], nucleus.pixels[index], cover);
        (*densities, masks[1]) = (mix(*densities, painted, soft.pixels[index][0]), cover * masks[0]);
    });
}
