//! A specimen as another laboratory might have spread, stained and photographed it.

use std::f32::consts::TAU;

use rand::RngExt;
use rand_pcg::Pcg64Mcg;

use super::raster::{Point, Raster, bilinear, distance, mix, quantile};
use super::specimen::Specimen;

/// The hue that saturation is measured from: red and blue density for each unit of green.
const USUAL_HUE: [f32; 2] = [0.6, 0.45];

/// The draws that the variations are made of.
pub trait Dice: RngExt {
    /// From `-most` to `most`.
    fn within(&mut self, most: f32) -> f32 {
        most * (2.0 * self.random::<f32>() - 1.0)
    }

    /// From `1 / most` to `most`, evenly in the logarithm.
    fn factor(&mut self, most: f32) -> f32 {
        most.powf(self.within(1.0))
    }

    /// A point at `distance` from `centre`.
    fn around(&mut self, [x, y]: Point, distance: f32) -> Point {
        let (sine, cosine) = (TAU * self.random::<f32>()).sin_cos();
        [x + distance * cosine, y + distance * sine]
    }
}

impl Dice for Pcg64Mcg {}

/// A straight edge at `away` from a point: whether other points are on this side of it.
pub fn edge(centre: Point, away: f32, random: &mut Pcg64Mcg) -> impl Fn(Point) -> bool + use<> {
    let (axis, sign) = (random.random_range(0..2), if random.random() { 1.0 } else { -1.0 });
    move |point| sign * (point[axis] - centre[axis]) < away
}

/// How a specimen lies in a scene.
#[derive(Clone, Copy)]
pub struct Pose {
    /// This point of the specimen lies at that of the scene.
    pub from: Point,
    pub to: Point,
    /// The way through the specimen for one pixel to the right, and for one down.
    pub steps: [Point; 2],
}

impl Pose {
    /// Turned, perhaps mirrored, and stretched by up to `stretch`. A pixel of the scene covers `step` of the specimen's.
    pub fn random(from: Point, to: Point, step: f32, stretch: f32, random: &mut Pcg64Mcg) -> Self {
        let [cosine, sine] = random.around([0.0; 2], step);
        let (stretch, mirror) = (random.factor(stretch), if random.random() { 1.0 } else { -1.0 });
        let (slant, across) = (random.within(0.7) * stretch.ln(), mirror / stretch);
        Self {
            from,
            to,
            steps: [
                [cosine * stretch, sine * stretch],
                [slant * cosine - sine * across, slant * sine + cosine * across],
            ],
        }
    }

    /// The point of the specimen that lies at a point of the scene.
    #[inline(always)]
    pub fn source(&self, [x, y]: Point) -> Point {
        [0, 1].map(|axis| {
            self.from[axis] + (x - self.to[0]) * self.steps[0][axis] + (y - self.to[1]) * self.steps[1][axis]
        })
    }

    pub fn step(&self) -> f32 {
        (self.steps[0][0] * self.steps[1][1] - self.steps[0][1] * self.steps[1][0]).abs().sqrt()
    }
}

/// A picture with its masks.
pub struct Scene {
    pub densities: Raster<3>,
    /// Each pixel's share of the cell, of its nucleus, and of other white cells.
    pub masks: Raster<3>,
}

impl Scene {
    pub fn of(specimen: Specimen, side: usize, pose: Pose) -> Self {
        Self::warped(specimen, side, pose.step(), |point| pose.source(point))
    }

    /// Mirrored copies of the specimen fill the scene.
    pub fn endless(specimen: Specimen, side: usize, pose: Pose) -> Self {
        let last = specimen.side as f32 - 1.0;
        let folded = |place: f32| last - (place.abs() % (2.0 * last) - last).abs();
        Self::warped(specimen, side, pose.step(), |point| pose.source(point).map(folded))
    }

    /// Takes each pixel from `source(point)`, where it covers about `step` pixels. Beyond the specimen it is blank.
    pub fn warped(specimen: Specimen, side: usize, step: f32, source: impl Fn(Point) -> Point) -> Self {
        let samples = if step < 1.4 { 1 } else { (step.ceil() as usize).min(4) };
        let interpolated = |point: Point| {
            specimen
                .index(point)
                .map_or([0.0; 6], |_| bilinear([specimen.side; 2], point, |index| specimen.values(index)))
        };
        let averaged = |[x, y]: Point| {
            let offset = |sample: usize| (sample as f32 + 0.5) / samples as f32 - 0.5;
            let points = (0..samples * samples)
                .map(|sample| [x + offset(sample % samples), y + offset(sample / samples)]);
            let values =
                points.filter_map(|point| specimen.index(source(point))).map(|index| specimen.values(index));
            let sums = values
                .fold([0.0; 6], |sums, values| std::array::from_fn(|value| sums[value] + values[value]));
            sums.map(|sum| sum / (samples * samples) as f32)
        };
        let both =
            Raster::from_fn(
                side,
                |point| if samples == 1 { interpolated(source(point)) } else { averaged(point) },
            );
        Self {
            densities: both.map(|[r, g, b, ..]| [r, g, b]),
            masks: both.map(|[.., cell, nucleus, other]| [cell, nucleus, other]),
        }
    }

    /// A window on the densest of some places among the red cells, with no cell of its own.
    pub fn of_surroundings(
        specimen: Specimen,
        side: usize,
        cell: (Point, f32),
        step: f32,
        random: &mut Pcg64Mcg,
    ) -> Self {
        let places = [(); 6].map(|()| {
            let away = cell.1 * random.random_range(0.8..1.3);
            random.around(cell.0, away)
        });
        let density = |place: &Point| {
            let probes = [[1.0, 0.0], [-1.0, 0.0], [0.0, 1.0], [0.0, -1.0]];
            let probes = probes
                .map(|way: Point| specimen.index([0, 1].map(|axis| place[axis] + 0.15 * cell.1 * way[axis])));
            let values = probes.into_iter().flatten().map(|index| specimen.values(index));
            values.map(|[_, green, _, cell, _, other]| green - 9.0 * (cell + other)).sum::<f32>()
        };
        let place = places.into_iter().max_by(|a, b| density(a).total_cmp(&density(b))).unwrap_or_default();
        let mut scene =
            Self::endless(specimen, side, Pose::random(place, [side as f32 / 2.0; 2], step, 1.15, random));
        scene.masks = scene.masks.map(|[cell, _, other]| [0.0, 0.0, cell.max(other)]);
        scene
    }

    /// Gives `change` each pixel's place, densities and masks.
    pub fn for_each(&mut self, mut change: impl FnMut(usize, Point, &mut [f32; 3], &mut [f32; 3])) {
        let pixels = self.densities.points().zip(&mut self.densities.pixels).zip(&mut self.masks.pixels);
        pixels
            .enumerate()
            .for_each(|(index, ((point, densities), masks))| change(index, point, densities, masks));
    }

    /// The nucleus's mean density.
    pub fn nucleus(&self) -> [f32; 3] {
        self.densities.mean(self.masks.pixels.iter().map(|masks| masks[1]))
    }

    /// Lays the cell of another scene beside this one's, in a like stain: as a neighbour, or as part of the same object.
    pub fn add_cell(&mut self, other: &Self, joined: bool) {
        let (own, theirs) = (self.nucleus(), other.nucleus());
        let depth = if own[1].min(theirs[1]) > 0.2 { own[1] / theirs[1] } else { 1.0 };
        let soft = other.masks.blurred(0.6);
        self.for_each(|index, _, densities, masks| {
            let [cell, nucleus, _] = soft.pixels[index].map(|share| share * (1.0 - masks[0]));
            *densities = mix(*densities, other.densities.pixels[index].map(|density| depth * density), cell);
            *masks = if joined {
                [masks[0] + cell, masks[1] + nucleus, masks[2]]
            } else {
                [masks[0], masks[1], masks[2].max(cell)]
            };
        });
    }

    /// Fades what lies around the white cells, as where red cells are few or dissolved.
    pub fn fade_surroundings(&mut self, softness: f32, left: f32) {
        let near = self.masks.map(|[cell, _, other]| [cell.max(other)]).blurred(softness);
        self.for_each(|index, _, densities, _| {
            let kept = left + (1.0 - left) * (3.0 * near.pixels[index][0]).min(1.0);
            *densities = densities.map(|density| kept * density);
        });
    }

    /// Blanks what lies beyond the picture's edge.
    pub fn clip(&mut self, is_inside: impl Fn(Point) -> bool) {
        self.for_each(|_, point, densities, masks| {
            if !is_inside(point) {
                (*densities, *masks) = Default::default();
            }
        });
    }

    /// Clips to a square that is from barely as wide as a cell to twice that, and about centred on it.
    pub fn crop(&mut self, centre: Point, diameter: f32, random: &mut Pcg64Mcg) {
        let half = diameter * (0.48 + 0.5 * random.random::<f32>().powi(2));
        let [x, y] = centre.map(|place| place + random.within(0.07 * diameter));
        self.clip(|point| (point[0] - x).abs().max((point[1] - y).abs()) < half);
    }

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
        let around = self
            .densities
            .pixels
            .iter()
            .zip(&self.masks.pixels)
            .step_by(7)
            .filter(|(_, masks)| masks[0] + masks[2] == 0.0);
        let (usual, dense) =
            (quantile(around.map(|(pixel, _)| pixel[1]), 0.85), random.random_range(0.5..0.85));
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
