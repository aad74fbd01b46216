//! A simulated flow capture on the first paper's instrument, with its ground truth.

use std::path::{Path, PathBuf};

use leukos_io::{Frame, TableWriter, Value, write_stack};
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;

use super::Optics;
use crate::{Error, Progress, Result};

mod field;
mod microscope;
mod specimen;

use microscope::{Microscope, SIDE};
use specimen::{POPULATIONS, Population};

const WIDTH: usize = 512;
const HEIGHT: usize = 384;
/// Pixels from the frame's edge to an object's centre, and between centres: only doublets touch.
const MARGIN: f32 = 34.0;
const SPACING: f32 = 66.0;
const OBJECTS_PER_FRAME: usize = 20;
const OBJECTS_AT_THE_WALL: usize = 4;
const MOST_CELLS: usize = 10_000_000;
/// Flow focusing holds good cells this close to the focal plane (one standard deviation).
const FOCUS_SPREAD_UM: f32 = 0.7;

/// What can be wrong with a simulated object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// 7.5 µm out of focus.
    MildDefocus,
    /// 15 µm out of focus.
    StrongDefocus,
    /// In a frame with strong speckle.
    Noise,
    /// In the fringes of the channel's wall.
    Border,
    /// Two touching cells.
    Doublet,
    /// Fragments, and no cell.
    Debris,
}

impl Fault {
    /// Every fault.
    pub const ALL: [Self; 6] =
        [Self::MildDefocus, Self::StrongDefocus, Self::Noise, Self::Border, Self::Doublet, Self::Debris];

    /// Its name in the ground truth.
    pub fn name(self) -> &'static str {
        ["defocus_7.5", "defocus_15", "noise", "border", "doublet", "debris"][self as usize]
    }
}

/// What to simulate. The same settings give the same capture.
#[derive(Clone, Debug)]
pub struct Simulation {
    /// The number of objects.
    pub cells: usize,
    /// The share of them that has a fault.
    pub faults: f64,
    /// The faults, in equal parts.
    pub kinds: Vec<Fault>,
    /// Makes the four populations equally frequent, rather than as in blood.
    pub balanced: bool,
    /// Decides everything random.
    pub seed: u64,
}

impl Default for Simulation {
    fn default() -> Self {
        Self { cells: 3000, faults: 0.2, kinds: Fault::ALL.into(), balanced: false, seed: 0 }
    }
}

struct Object {
    fault: Option<Fault>,
    population: &'static Population,
    centre: [f32; 2],
    defocus_um: f32,
}

struct Scene {
    objects: Vec<Object>,
    seed: u64,
}

impl Simulation {
    /// Writes the capture (`.tif`, `.npz` or `.npy`), and beside it the ground truth, whose path is returned.
    pub fn write(&self, path: &Path, progress: &dyn Progress) -> Result<PathBuf> {
        if !(1..=MOST_CELLS).contains(&self.cells)
            || !(0.0..=1.0).contains(&self.faults)
            || self.kinds.is_empty()
        {
            let advice =
                format!("give --cells from 1 to {MOST_CELLS}, --faults from 0 to 1, and at least one kind");
            return Err(Error::request("that capture cannot be simulated", advice));
        }
        let mut random = Pcg64Mcg::seed_from_u64(self.seed);
        let (scenes, aberration) = (self.scenes(&mut random), field::aberration(&mut random));
        let microscope = Microscope::new();
        progress.begin("Simulating", scenes.len() as u64);
        let (at_once, Optics { pixel_size_um, wavelength_nm }) =
            (4 * rayon::current_num_threads(), Optics::PAPER);
        // One thread writes frames while the others render the next.
        std::thread::scope(|scope| {
            let (sender, frames) = std::sync::mpsc::sync_channel::<Vec<Frame>>(1);
            let shape = [scenes.len(), HEIGHT, WIDTH];
            let writer = scope.spawn(move || {
                write_stack(path, shape, pixel_size_um, wavelength_nm, frames.into_iter().flatten())
            });
            for scenes in scenes.chunks(at_once) {
                if sender
                    .send(scenes.par_iter().map(|scene| scene.render(&microscope, &aberration)).collect())
                    .is_err()
                {
                    break;
                }
                progress.advance(scenes.len() as u64);
            }
            drop(sender);
            writer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })?;

        let truth = path.with_extension("truth.csv");
        let mut table = TableWriter::create(
            Some(&truth),
            &["frame", "x", "y", "population", "kind", "label", "defocus_um"],
        )?;
        for (frame, object) in scenes
            .iter()
            .enumerate()
            .flat_map(|(frame, scene)| scene.objects.iter().map(move |object| (frame, object)))
        {
            let (kind, population) = (
                object.fault.map(Fault::name),
                (object.fault != Some(Fault::Debris)).then_some(object.population.name),
            );
            let [x, y] = object.centre.map(Value::from);
            table.write([
                frame.into(),
                x,
                y,
                population.into(),
                kind.unwrap_or("good").into(),
                kind.or(population).into(),
                object.defocus_um.into(),
            ])?;
        }
        table.finish()?;
        Ok(truth)
    }

    /// Noise and the wall's fringes spoil a whole frame, so those objects get frames of their own.
    fn scenes(&self, random: &mut Pcg64Mcg) -> Vec<Scene> {
        let faulty = (self.faults * self.cells as f64).round() as usize;
        let mut faults: Vec<_> = (0..self.cells)
            .map(|index| (index < faulty).then(|| self.kinds[index % self.kinds.len()]))
            .collect();
        faults.shuffle(random);
        let noisy: Vec<_> = faults.extract_if(.., |fault| *fault == Some(Fault::Noise)).collect();
        let at_wall: Vec<_> = faults.extract_if(.., |fault| *fault == Some(Fault::Border)).collect();
        let groups = faults
            .chunks(OBJECTS_PER_FRAME)
            .chain(noisy.chunks(OBJECTS_PER_FRAME))
            .chain(at_wall.chunks(OBJECTS_AT_THE_WALL));
        let mut scenes: Vec<_> = groups.map(|faults| Scene::arrange(faults, self.balanced, random)).collect();
        scenes.shuffle(random);
        scenes
    }
}

impl Scene {
    fn arrange(faults: &[Option<Fault>], balanced: bool, random: &mut Pcg64Mcg) -> Self {
        let rows = if faults[0] == Some(Fault::Border) {
            MARGIN..MARGIN + 20.0
        } else {
            MARGIN..HEIGHT as f32 - MARGIN
        };
        let mut taken: Vec<[f32; 2]> = Vec::new();
        let object = |&fault: &Option<Fault>| {
            let mut anywhere =
                || [random.random_range(MARGIN..WIDTH as f32 - MARGIN), random.random_range(rows.clone())];
            let is_free =
                |[x, y]: &[f32; 2]| taken.iter().all(|other| (x - other[0]).hypot(y - other[1]) > SPACING);
            let [x, y] =
                std::iter::repeat_with(&mut anywhere).take(10_000).find(is_free).unwrap_or_else(anywhere);
            taken.push([x, y]);
            let focus = match fault {
                Some(Fault::MildDefocus) => 7.5,
                Some(Fault::StrongDefocus) => 15.0,
                _ => 0.0,
            };
            let defocus_um = focus + FOCUS_SPREAD_UM * random.sample::<f32, _>(StandardNormal);
            Object { fault, population: draw_population(balanced, random), centre: [x, y], defocus_um }
        };
        Self { objects: faults.iter().map(object).collect(), seed: random.random() }
    }

    fn render(&self, microscope: &Microscope, aberration: &[f32]) -> Frame {
        let mut random = Pcg64Mcg::seed_from_u64(self.seed);
        let mut values = field::empty_channel(aberration, self.objects[0].fault, &mut random);
        for object in &self.objects {
            let corner = object.centre.map(|centre| centre as isize - SIDE as isize / 2);
            let centre = [0, 1].map(|axis| object.centre[axis] - corner[axis] as f32);
            let delay = match object.fault {
                Some(Fault::Debris) => specimen::debris(centre, &mut random),
                Some(Fault::Doublet) => specimen::doublet(
                    [object.population, draw_population(false, &mut random)],
                    centre,
                    &mut random,
                ),
                _ => specimen::cell(object.population, centre, &mut random),
            };
            for (position, phase) in microscope.image(&delay, object.defocus_um).into_iter().enumerate() {
                let [x, y] = [corner[0] + (position % SIDE) as isize, corner[1] + (position / SIDE) as isize]
                    .map(|value| value as usize);
                if x < WIDTH && y < HEIGHT {
                    values[y * WIDTH + x] += phase;
                }
            }
        }
        Frame { width: WIDTH, height: HEIGHT, values }
    }
}

fn draw_population(balanced: bool, random: &mut Pcg64Mcg) -> &'static Population {
    POPULATIONS
        .choose_weighted(random, |population| if balanced { 1.0 } else { population.share })
        .unwrap_or(&POPULATIONS[0])
}
