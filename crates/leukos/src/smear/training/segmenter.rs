//! Training a segmenter: the scenes that the finder and the outliner learn from.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use leukos_io::write_file;
use leukos_nn::{Description, Executor, Network, Optimizer, Rule};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;

use super::masked::{Collections, Masked, sources};
use super::repaint::part_lobes;
use super::{Training, learning_rate};
use crate::smear::raster::{Point, Raster, distance, mix};
use crate::smear::scene::{Dice, Pose, Scene, edge};
use crate::smear::segmenter::finder::{self, Spot, Truth};
use crate::smear::segmenter::{Origin, outliner};
use crate::smear::specimen::Specimen;
use crate::smear::{Dataset, Segmenter};
use crate::{Error, Progress, Result, Skipped};

const BATCH: usize = 32;
/// The steps of each network for each epoch of the classifier.
const FINDER_STEPS: usize = 520;
const OUTLINER_STEPS: usize = 360;
const PEAK_RATE: f64 = 4e-3;

/// Where a finished segmenter waits while the classifier is trained.
pub fn checkpoint(model: &Path) -> PathBuf {
    model.with_added_extension("segmenter.checkpoint")
}

/// Trains both networks, unless the same call already has.
pub fn train(
    datasets: &[Dataset],
    fields: Option<&Path>,
    model: &Path,
    training: &Training,
    progress: &dyn Progress,
) -> Result<(Segmenter, Vec<Skipped>)> {
    let sources = sources(datasets, fields, training.seed)?;
    let mut hasher = DefaultHasher::new();
    (&sources, training.seed, training.epochs, training.exact_gradients).hash(&mut hasher);
    let fields = fields.iter().flat_map(|table| table.file_stem()).map(|name| name.to_string_lossy().into());
    let origin = Origin {
        datasets: datasets.iter().map(|set| set.name.clone()).chain(fields).collect(),
        fingerprint: hasher.finish(),
    };
    let earlier = std::fs::read(checkpoint(model)).ok().and_then(|bytes| Segmenter::from_bytes(&bytes).ok());
    if let Some(earlier) = earlier.filter(|earlier| earlier.origin.fingerprint == origin.fingerprint) {
        progress.note("Resuming with the segmenter already trained.");
        return Ok((earlier, Vec::new()));
    }

    let cells = Collections::read(&sources, model, progress)?;
    let school = School { cells: &cells, training, progress };
    let finder = school.teach("finder", FINDER_STEPS, finder::description(), finder_scene, Truth::loss)?;
    let outliner =
        school.teach("outliner", OUTLINER_STEPS, outliner::description(), outliner_scene, outliner::loss)?;
    // What is used from here on is what the file holds, with its rounding.
    let bytes = Segmenter::new([finder, outliner], origin).to_bytes().map_err(Error::internal)?;
    write_file(&checkpoint(model), &bytes)?;
    Ok((Segmenter::from_bytes(&bytes).map_err(Error::internal)?, cells.skipped))
}

struct School<'a> {
    cells: &'a Collections,
    training: &'a Training,
    progress: &'a dyn Progress,
}

/// A cell, and a second one to lay beside it.
type Pair<'a> = [(Masked, Specimen<'a>); 2];

impl School<'_> {
    /// `scene` makes an input and what is true of it.
    fn teach<T: Send + Sync>(
        &self,
        name: &str,
        steps_per_epoch: usize,
        description: Description,
        scene: fn(Pair, &mut Pcg64Mcg) -> (Vec<f32>, T),
        loss: fn(&T, &[f32], &mut [f32]) -> f32,
    ) -> Result<Network> {
        let (steps, started) = (steps_per_epoch * self.training.epochs, std::time::Instant::now());
        let mut executor =
            Executor::new(Network::new(description, self.training.seed).map_err(Error::internal)?);
        if !self.training.exact_gradients {
            executor.round_gradients();
        }
        let (mut optimizer, mut recent) = (Optimizer::new(Rule::Muon, 0.02), 0.0);
        let mut random = Pcg64Mcg::seed_from_u64(self.training.seed);
        self.progress.begin(&format!("Training the {name}"), steps as u64);
        for step in 0..steps {
            let draw = |seed: u64| {
                let mut random = Pcg64Mcg::seed_from_u64(seed);
                let [first, second] = self.cells.pair(&mut random)?;
                let pixels = [self.cells.shelf.read(first.slot)?, self.cells.shelf.read(second.slot)?];
                Ok(scene(
                    [(first, Specimen::new(&pixels[0])), (second, Specimen::new(&pixels[1]))],
                    &mut random,
                ))
            };
            let seeds: [u64; BATCH] = random.random();
            let batch = seeds.into_par_iter().map(draw).collect::<Result<Vec<_>>>()?;
            let losses = executor.backpropagate_loss(
                BATCH,
                |index, values| values.copy_from_slice(&batch[index].0),
                |index, logits, gradient| loss(&batch[index].1, logits, gradient),
            );
            recent +=
                (losses.iter().sum::<f32>() / BATCH as f32 - recent) / (step + 1).min(steps_per_epoch) as f32;
            optimizer.step(&mut executor, learning_rate(PEAK_RATE, 1.0, step, steps));
            self.progress.advance(1);
            self.progress.check()?;
        }
        self.progress.note(&format!(
            "Trained the {name}: loss {recent:.3}  ({:.0} s)",
            started.elapsed().as_secs_f64()
        ));
        Ok(executor.network().clone())
    }
}

/// Lays the second cell against one that is `diameter` wide, and returns where. It keeps its size among its kind.
fn add_neighbour(
    scene: &mut Scene,
    (cell, specimen): (Masked, Specimen),
    centre: Point,
    [diameter, step]: [f32; 2],
    random: &mut Pcg64Mcg,
) -> Spot {
    let width = cell.diameter / step;
    let away = (diameter + width) / 2.0 * random.random_range(0.82..1.15);
    let centre = random.around(centre, away);
    scene.add_cell(
        &Scene::of(specimen, scene.masks.side, Pose::random(cell.centre, centre, step, 1.1, random)),
        false,
    );
    Spot { centre, diameter: width, probability: 1.0, platelet: cell.platelet }
}

fn outliner_scene([(cell, specimen), second]: Pair, random: &mut Pcg64Mcg) -> (Vec<f32>, Raster<3>) {
    let diameter = outliner::SIDE as f32 / outliner::WIDTH * random.factor(1.3);
    let centre = [(); 2].map(|()| outliner::SIDE as f32 / 2.0 + random.within(0.13 * diameter));
    let step = cell.diameter / diameter;
    let on_cell = random.random_bool(0.93);
    let mut scene = match on_cell {
        true => Scene::of(specimen, outliner::SIDE, Pose::random(cell.centre, centre, step, 1.15, random)),
        false => Scene::of_surroundings(
            specimen,
            outliner::SIDE,
            (cell.centre, cell.usual),
            0.65 * cell.usual / diameter,
            random,
        ),
    };
    if on_cell && !cell.platelet && random.random_bool(0.2) {
        part_lobes(&mut scene, centre, diameter, random);
    } else if !on_cell && random.random_bool(0.4) {
        scene.add_spherocyte(centre, diameter / 2.0, random);
    }
    if on_cell && random.random_bool(0.2) {
        add_neighbour(&mut scene, second, centre, [diameter, step], random);
    }
    if on_cell && random.random_bool(0.15) {
        scene.fade_surroundings(1.5, random.random_range(0.0..0.3));
    }
    if random.random_bool(0.1) {
        scene.add_deposit(random.around(centre, 0.7 * diameter), 0.3 * diameter, random);
    }
    if random.random_bool(0.6) {
        scene.mottle(diameter, 0.55, random);
    }
    scene.restain(diameter, random);
    scene.rephotograph(diameter, random);
    match random.random_range(0..20) {
        0..4 => scene.crop(centre, diameter, random),
        4..6 => scene.clip(edge(centre, diameter * random.random_range(0.1..0.6), random)),
        _ => {}
    }
    let mut values = vec![0.0; 3 * outliner::SIDE.pow(2)];
    outliner::fill(&scene.densities, &mut values);
    (values, scene.masks)
}

fn finder_scene([(cell, specimen), second]: Pair, random: &mut Pcg64Mcg) -> (Vec<f32>, Truth) {
    let side = finder::SIDE as f32;
    let framing = random.random_range(0..22);
    let usual = match framing {
        20.. => 6.0 * random.factor(2.5),
        _ if random.random_bool(0.75) => 33.0 * random.factor(2.3),
        _ => 24.0 * random.factor(5.5),
    };
    let step = cell.usual / usual;
    let diameter = cell.diameter / step;
    // In a part of the scenes the cell is out of sight.
    let spread = if !(5..20).contains(&framing) {
        0.2 * side
    } else if framing < 16 {
        0.45 * side
    } else {
        0.5 * side + 1.5 * usual
    };
    let centre = [(); 2].map(|()| side / 2.0 + random.within(spread));
    let pose = Pose::random(cell.centre, centre, step, 1.15, random);
    let mut scene = Scene::endless(specimen, finder::SIDE, pose);
    let mut spots = vec![Spot { centre, diameter, probability: 1.0, platelet: cell.platelet }];
    if !cell.platelet && random.random_bool(0.15) {
        part_lobes(&mut scene, centre, diameter, random);
    }
    while random.random_bool(0.2) {
        let place = [(); 2].map(|()| side * random.random::<f32>());
        scene.add_spherocyte(place, 0.3 * usual * random.factor(1.25), random);
    }
    if random.random_bool(0.25) {
        spots.push(add_neighbour(&mut scene, second, centre, [diameter, step], random));
    }
    if random.random_bool(0.15) {
        scene.fade_surroundings(0.7, random.random_range(0.0..0.3));
    }
    while random.random_bool(0.25) {
        scene.add_deposit(
            [(); 2].map(|()| side * random.random::<f32>()),
            0.4 * usual * random.factor(1.8),
            random,
        );
    }
    scene.restain(diameter, random);
    let filled = scene.densities.map(|[_, green, _]| [green]);
    let lit = shade(&mut scene, random);
    scene.rephotograph(0.0, random);
    let inside = edge(centre, diameter * random.random_range(-0.15..1.2), random);
    match framing {
        0..5 => scene.crop(centre, diameter, random),
        5..9 => scene.clip(&inside),
        // A whole picture, shrunk until it is as small as a cell.
        20.. => scene.crop(centre, random.random_range(16.0..36.0), random),
        _ => {}
    }

    let is_visible = |point: Point| lit(point) > 0.5 && scene.densities.at(point) != [0.0; 3];
    for spot in &mut spots {
        let probes = [[1.0, 0.0], [-1.0, 0.0], [0.0, 1.0], [0.0, -1.0]]
            .map(|way: Point| [0, 1].map(|axis| spot.centre[axis] + 0.05 * spot.diameter * way[axis]));
        let in_sight =
            |point: &Point| point.iter().all(|place| (0.0..side).contains(place)) && is_visible(*point);
        spot.probability = f32::from(probes.iter().all(in_sight));
    }
    let places = scene
        .masks
        .points()
        .filter(|point| point.iter().all(|&place| (place as usize).is_multiple_of(finder::STRIDE)));
    let place = |point: Point| {
        let [cell, _, other] = scene.masks.at(point);
        [is_visible(point) && filled.at(point)[0] > 0.06, cell.max(other) > 0.1]
    };
    let truth = Truth { spots, usual, places: places.map(place).collect() };
    (scene.densities.pixels.into_flattened(), truth)
}

/// Dims the light unevenly, and at times adds the dark rim of an eyepiece. Returns the share of light at each point.
fn shade(scene: &mut Scene, random: &mut Pcg64Mcg) -> impl Fn(Point) -> f32 + use<> {
    let (middle, side) = (scene.masks.centre(), scene.masks.side as f32);
    let radius = if random.random_bool(0.15) { 0.9 * side * random.factor(7.0) } else { 100.0 * side };
    let away = if radius > 50.0 * side { 0.0 } else { (radius + random.within(0.5 * side)).max(0.0) };
    let (axis, softness) = (random.around(middle, away), 1.5 * random.factor(4.0));
    let lit = move |point: Point| ((radius - distance(point, axis)) / softness + 0.5).clamp(0.0, 1.0);
    let dimming = if random.random_bool(0.35) { random.random_range(0.0..0.3) } else { 0.0 };
    let dimming = [(); 3].map(|()| dimming * random.factor(1.3));
    let (slope, dark) = (random.around([0.0; 2], 1.0 / side), random.random_range(1.2..2.0));
    let (dark, fringe) = ([(); 3].map(|()| dark * random.factor(1.08)), [(); 3].map(|()| random.within(1.0)));
    scene.for_each(|_, point, densities, _| {
        let along = 1.0 + (point[0] - middle[0]) * slope[0] + (point[1] - middle[1]) * slope[1];
        let dimmed = std::array::from_fn(|channel| {
            densities[channel] + along * dimming[channel] * (2.0 - densities[channel])
        });
        let light = lit(point);
        let rim = mix(dark, dimmed, light);
        *densities = std::array::from_fn(|channel| rim[channel] + fringe[channel] * light * (1.0 - light));
    });
    lit
}
