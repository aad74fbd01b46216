//! What a stain, a microscope and a camera add to a scene.

use rand::RngExt;
use rand_pcg::Pcg64Mcg;

use super::{Dice, Pose, Scene};
use crate::smear::raster::{Point, Raster, distance, mix, quantile};

/// The hue that saturation is measured from: red and blue density for each unit of green.
const USUAL_HUE: [f32; 2] = [0.6, 0.45];

impl Scene {
    /// Scatters grains of precipitated stain around a point, up to about `reach` away.
    pub fn add_deposit(&mut self, centre: Point, reach: f32, random: &mut Pcg64Mcg) {
        let depth = random.random_range(0.5..1.7);
        let colour = [random.random_range(0.5..1.0) * depth, depth, random.random_range(0.1..0.8) * depth];
        let (grain, mut place) = (reach * random.random_range(0.06..0.22), centre);
        for _ in 0..random.random_range(1..24) {
            let (radius, stride) = (grain * random.factor(1.8), reach * random.random_range(0.1..0.6));
            place = random.around(mix(place, centre, 0.25), stride);
            let side = self.densities.side;
            let [columns, rows] =
                place.map(|at| (at - radius - 1.0) as usize..side.min((at + radius + 2.0) as usize));
            for (x, y) in rows.flat_map(|y| columns.clone().map(move |x| (x, y))) {
                let cover =
                    (radius + 0.5 - distance([x as f32, y as f32], place)).clamp(0.0, radius.min(1.0));
                let pixel = &mut self.densities.pixels[y * side + x];
                *pixel = mix(*pixel, colour, cover * (1.0 - self.masks.pixels[y * side + x][0]));
            }
        }
    }

    /// Lays a round, dense red cell without a pale middle among the others, and clears some room for it.
    pub fn add_spherocyte(&mut self, centre: Point, radius: f32, random: &mut Pcg64Mcg) {
        let (depth, doming) = (random.random_range(1.0..1.7), random.random_range(-0.15..0.25));
        let (colour, clearing) = (self.red_cells(), radius * random.random_range(1.0..1.7));
        let (shape, softness) = (Pose::random([0.0; 2], centre, 1.0, 1.06, random), (0.08 * radius).max(1.0));
        self.for_each(|_, point, densities, &mut [in_cell, _, in_other]| {
            let away = distance(shape.source(point), [0.0; 2]);
            let around = densities.map(|density| density * ((away - clearing) / softness).clamp(0.0, 1.0));
            let thickness = depth * (1.0 + doming * (0.5 - (away / radius).powi(2)));
            let cover = ((radius - away) / softness + 0.5).clamp(0.0, 1.0);
            *densities = mix(
                mix(around, colour.map(|density| thickness * density), cover),
                *densities,
                in_cell.max(in_other),
            );
        });
    }

    /// The green density that the darker parts of the red cells have.
    fn red_cell_depth(&self) -> f32 {
        let pixels = self.densities.pixels.iter().zip(&self.masks.pixels).step_by(7);
        quantile(pixels.filter(|(_, masks)| masks[0] + masks[2] == 0.0).map(|(pixel, _)| pixel[1]), 0.85)
    }

    /// Makes the nucleus uneven by up to about `strength`: in clumps, in broad patches of depth and hue, and from its rim to its middle.
    pub fn mottle(&mut self, diameter: f32, strength: f32, random: &mut Pcg64Mcg) {
        let side = self.masks.side as f32;
        let [clumps, patches] = [0.03, 0.25].map(|usual| {
            let (grain, most) =
                ((usual * diameter * random.factor(1.6)).max(1.0), strength * random.random::<f32>());
            let field =
                Raster::from_fn((side / grain) as usize + 2, |_| [(); 3].map(|()| random.within(most)));
            move |point: Point| field.at(point.map(|place| place / grain))
        });
        let (doming, inward) = (strength * random.within(1.5).max(0.0), self.masks.blurred(0.08 * diameter));
        // Where green is spent, denser chromatin darkens only the other colours.
        let greying = random.within(1.0).max(0.0);
        self.for_each(|index, point, densities, &mut [_, in_nucleus, _]| {
            if in_nucleus > 0.0 {
                let ([clump, ..], [patch, red, blue]) = (clumps(point), patches(point));
                let change = clump + 0.6 * patch + doming * (inward.pixels[index][1] - 0.7);
                let tints = [0.5 * red + greying * change, 0.0, 0.3 * blue + greying * change]
                    .map(|tint| tint * densities[1]);
                *densities = std::array::from_fn(|channel| {
                    densities[channel] + in_nucleus * (change * densities[channel] + tints[channel])
                });
            }
        });
    }

    /// Adds the finest granules to the cell, as the best optics show them in every kind of cell.
    pub fn speckle(&mut self, strength: f32, random: &mut Pcg64Mcg) {
        let grain = random.random_range(0.4..0.85);
        let specks = self.masks.map(|_| [random.random::<f32>().powi(4) - 0.2]).blurred(grain);
        let (nucleus, strength) = (self.nucleus(), strength * grain * random.random::<f32>());
        let in_chromatin = -random.random_range(0.5..2.0);
        self.for_each(|index, _, densities, &mut [in_cell, in_nucleus, _]| {
            let speck =
                strength * specks.pixels[index][0] * (in_cell - in_nucleus + in_chromatin * in_nucleus);
            *densities = std::array::from_fn(|channel| densities[channel] + speck * nucleus[channel]);
        });
    }

    /// Changes the depth and hue of the red cells, the cytoplasm and the nucleus each on its own, then of all together.
    pub fn restain(&mut self, diameter: f32, random: &mut Pcg64Mcg) {
        let apart = f32::from(random.random_bool(0.8));
        let [red_cells, cytoplasm, nucleus] =
            [[1.7, 0.35, 0.35], [1.3, 0.15, 0.1], [1.25, 0.3, 0.18]].map(|[depth, red, blue]| {
                [random.factor(depth).powf(apart), apart * random.within(red), apart * random.within(blue)]
            });
        // Red cells are pale in the training laboratories, and in others nearly as dense as a nucleus.
        let (usual, dense) = (self.red_cell_depth(), random.random_range(0.5..0.85));
        let deepened = if apart > 0.0 && random.random_bool(0.2) {
            (dense / usual.max(0.1)).min(3.0)
        } else {
            red_cells[0]
        };
        let red_cells = [deepened, red_cells[1], red_cells[2]];
        // A narrow condenser draws a dark line around the cell.
        let rim = if random.random_bool(0.15) { random.random_range(0.0..2.0) } else { 0.0 };
        let soft = self.masks.blurred(0.025 * diameter);

        let (sine, cosine) = random.within(0.35).sin_cos();
        let saturation = random.factor(1.6);
        let hue = USUAL_HUE.map(|usual| usual - 0.05 + random.within(0.33));
        let (depth, curve) = (0.85 * random.factor(1.6), random.within(0.45));
        self.for_each(|index, _, densities, _| {
            let [in_cell, in_nucleus, in_other] = soft.pixels[index];
            let [gain, redder, bluer] =
                mix(mix(red_cells, cytoplasm, in_cell.max(in_other)), nucleus, in_nucleus);
            let [red, green, blue] = *densities;
            let tint = [red + (redder - USUAL_HUE[0]) * green, blue + (bluer - USUAL_HUE[1]) * green];
            let turned = [cosine * tint[0] - sine * tint[1], sine * tint[0] + cosine * tint[1]];
            let [red, blue] = [0, 1].map(|axis| hue[axis] * green + saturation * turned[axis]);
            let scale = gain * depth * (1.0 + curve * (green.min(1.3) - 0.6));
            let line = rim * depth * in_cell * (1.0 - in_cell);
            *densities = [red, green, blue].map(|density| (scale * density + line).clamp(-0.35, 1.9));
        });
    }

    /// Optics blur the light itself, which makes dark things look smaller than they are.
    pub fn defocus(&mut self, deviation: f32) {
        let light = self.densities.map(|densities| densities.map(|density| (1.0 - density / 2.0).powi(4)));
        self.densities =
            light.blurred(deviation).map(|light| light.map(|light| 2.0 - 2.0 * light.sqrt().sqrt()));
    }

    /// Blurs or sharpens, smears the colours as video and JPEG do, and adds noise and a misjudged light.
    pub fn rephotograph(&mut self, diameter: f32, random: &mut Pcg64Mcg) {
        if random.random_bool(0.55) {
            self.defocus(random.random::<f32>() * (0.03 * diameter).max(0.9));
        }
        let sharpening = if random.random_bool(0.45) { random.random_range(0.0..2.0) } else { 0.0 };
        let smearing = f32::from(random.random_bool(0.35));
        let soft = self.densities.blurred((diameter * random.random_range(0.012..0.035)).max(0.7));
        let (cast, brightness) = ([(); 3].map(|()| random.within(0.025)), random.within(0.03));
        let noise = 0.04 * random.random::<f32>().powi(2);
        self.for_each(|index, _, densities, _| {
            let detail: [f32; 3] =
                std::array::from_fn(|channel| densities[channel] - soft.pixels[index][channel]);
            let grey = 0.3 * detail[0] + 0.6 * detail[1] + 0.1 * detail[2];
            let shift = sharpening * grey + brightness + random.within(noise);
            for channel in 0..3 {
                densities[channel] += shift + cast[channel] + smearing * (grey - detail[channel]);
            }
        });
    }
}
