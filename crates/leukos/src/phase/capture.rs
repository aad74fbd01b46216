//! One file of phase frames: its calibration, its background and its cells.

use std::f64::consts::TAU;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use leukos_io::{Context, Frame, STACK_EXTENSIONS, Selection, Stack, Unit, find_files};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::background::{self, Background, pixel_median};
use super::outline::labelled;
use super::plane::median;
use super::{Cell, Features, Optics, measure};
use crate::{Error, Result};

const PIXEL_SIZES_UM: RangeInclusive<f64> = 0.01..=20.0;
const WAVELENGTHS_NM: RangeInclusive<f64> = 100.0..=3000.0;
/// No cell delays light by this much, so values that often do are in another unit.
const IMPOSSIBLE_RAD: f32 = 40.0;
/// Pixels held at once for the median; large frames make do with fewer than fifty.
const MEDIAN_PIXELS: usize = 32 << 20;

/// Where a capture's background comes from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum BackgroundChoice {
    /// The median over time, or with under 20 frames a plane in each.
    #[default]
    Auto,
    /// The frames are already free of background.
    None,
    /// A file of one or more frames without cells.
    File(PathBuf),
}

/// How captures are read and measured. A value given here overrides the file's.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Settings {
    /// The side of a pixel in the sample.
    pub pixel_size_um: Option<f64>,
    /// The light's wavelength.
    pub wavelength_nm: Option<f64>,
    /// The unit of the stored values, after `scale`. Radians unless the file says otherwise.
    pub unit: Option<Unit>,
    /// What one step of the stored values is worth.
    pub scale: Option<f64>,
    /// The data set and channel.
    pub selection: Selection,
    /// Where the background comes from.
    pub background: BackgroundChoice,
    /// What to measure.
    pub features: Features,
}

impl Settings {
    pub(crate) fn check(&self) -> Result<()> {
        let within = |value: Option<f64>, range: RangeInclusive<f64>, name: &str, unit: &str| match value {
            Some(value) if !range.contains(&value) => {
                let advice = format!("give it in {unit}, from {} to {}", range.start(), range.end());
                Err(Error::request(format!("{value} is not a possible {name}"), advice))
            }
            _ => Ok(()),
        };
        within(self.pixel_size_um, PIXEL_SIZES_UM, "--pixel-size", "µm")?;
        within(self.wavelength_nm, WAVELENGTHS_NM, "--wavelength", "nm")?;
        within(self.scale.map(f64::abs), 1e-9..=1e9, "--phase-scale", "units per stored step")
    }

    /// The files under `inputs`, without the background's.
    pub fn captures(&self, inputs: &[PathBuf]) -> Result<Vec<PathBuf>> {
        let mut files = find_files(inputs, &STACK_EXTENSIONS)?;
        if let BackgroundChoice::File(background) = &self.background {
            let background = background.canonicalize().reading(background)?;
            files.retain(|file| {
                inputs.contains(file) || file.canonicalize().ok().as_ref() != Some(&background)
            });
        }
        Ok(files)
    }

    fn optics_of(&self, stack: &Stack) -> Result<Optics> {
        let stored = stack.calibration();
        let (missing, options) = match (
            self.pixel_size_um.or(stored.pixel_size_um),
            self.wavelength_nm.or(stored.wavelength_nm),
        ) {
            (Some(pixel_size_um), Some(wavelength_nm)) => return Ok(Optics { pixel_size_um, wavelength_nm }),
            (None, None) => ("pixel size or wavelength", "them with --pixel-size <µm> --wavelength <nm>"),
            (None, _) => ("pixel size", "it with --pixel-size <µm>"),
            (_, None) => ("wavelength", "it with --wavelength <nm>"),
        };
        Err(Error::unsuitable(
            stack.path(),
            format!("does not record its {missing}"),
            format!("give {options}"),
        ))
    }
}

/// A stack read as radians.
struct Phase {
    stack: Stack,
    radians_per_step: f32,
}

impl Phase {
    fn new(stack: Stack, settings: &Settings, optics: Optics) -> Result<Self> {
        let (unit, scale) =
            (settings.unit.or(stack.calibration().unit), settings.scale.or(stack.calibration().scale));
        if stack.holds_integers() && scale.is_none() && unit != Some(Unit::Nanometres) {
            let advice =
                "give the radians per step with --phase-scale, or --phase-unit nm if they are nanometres";
            return Err(Error::unsuitable(
                stack.path(),
                "holds whole numbers, and does not say what phase they stand for",
                advice,
            ));
        }
        let radians = match unit.unwrap_or(Unit::Radians) {
            Unit::Radians => 1.0,
            Unit::Waves => TAU,
            Unit::Nanometres => 1e-3 / optics.um_per_radian(),
            Unit::Micrometres => 1.0 / optics.um_per_radian(),
        };
        Ok(Self { stack, radians_per_step: (radians * scale.unwrap_or(1.0)) as f32 })
    }

    fn read(&self, index: usize) -> Result<Frame> {
        let mut frame = self.stack.read(index)?;
        if self.radians_per_step != 1.0 {
            frame.values.iter_mut().for_each(|value| *value *= self.radians_per_step);
        }
        Ok(frame)
    }

    /// Frames spread evenly over the stack, so that slow cells and drift are averaged out.
    fn sample(&self) -> Result<Vec<Frame>> {
        let (first, frames) = (self.read(0)?, self.stack.frames());
        let count = (MEDIAN_PIXELS / first.values.len())
            .clamp(background::FEWEST_FRAMES, background::MOST_FRAMES)
            .min(frames);
        let others: Vec<_> =
            (1..count).into_par_iter().map(|step| self.read(step * frames / count)).collect();
        std::iter::once(Ok(first)).chain(others).collect()
    }
}

fn same_size(a: &Frame, b: &Frame) -> bool {
    (a.width, a.height) == (b.width, b.height)
}

fn exceeds_any_phase(frames: &[Frame]) -> bool {
    let impossible = |frame: &Frame| {
        let level = median(
            &mut frame
                .values
                .iter()
                .copied()
                .step_by(97)
                .filter(|value| value.is_finite())
                .collect::<Vec<_>>(),
        );
        frame
            .values
            .iter()
            .filter(|&&value| value.is_finite() && (value - level).abs() > IMPOSSIBLE_RAD)
            .count()
    };
    let pixels: usize = frames.iter().map(|frame| frame.values.len()).sum();
    frames.par_iter().map(impossible).sum::<usize>() > 20 + pixels / 20_000
}

/// A file of phase frames with its calibration and background.
pub struct Capture {
    phase: Phase,
    optics: Optics,
    features: Features,
    background: Background,
    background_name: &'static str,
}

impl Capture {
    /// Opens the file and estimates its background.
    pub fn open(path: &Path, settings: &Settings) -> Result<Self> {
        Self::of(Stack::open(path, &settings.selection)?, settings)
    }

    /// The same for a stack that is open already.
    pub fn of(stack: Stack, settings: &Settings) -> Result<Self> {
        settings.check()?;
        let path = &stack.path().to_path_buf();
        let optics = settings.optics_of(&stack)?;
        let phase = Phase::new(stack, settings, optics)?;
        let sample = phase.sample()?;
        if settings.unit.is_none() && settings.scale.is_none() && exceeds_any_phase(&sample) {
            let advice = "if they are nanometres, add --phase-unit nm; if they are radians after all, --phase-unit rad";
            return Err(Error::unsuitable(
                path,
                "holds values too large to be a cell's phase in radians",
                advice,
            ));
        }
        let uniform = |frames: &[Frame]| frames.iter().all(|frame| same_size(frame, &sample[0]));
        let (background, background_name) = match &settings.background {
            BackgroundChoice::None => (Background::None, "none"),
            BackgroundChoice::Auto if sample.len() < background::FEWEST_FRAMES || !uniform(&sample) => {
                (Background::Plane, "plane")
            }
            BackgroundChoice::Auto => (Background::of_capture(sample, optics), "median"),
            BackgroundChoice::File(file) => {
                let frames =
                    Phase::new(Stack::open(file, &settings.selection)?, settings, optics)?.sample()?;
                if !uniform(&frames) {
                    let problem = format!(
                        "does not have the {}×{} pixels of {}",
                        sample[0].width,
                        sample[0].height,
                        path.display()
                    );
                    return Err(Error::unsuitable(
                        file,
                        problem,
                        "give a background from the same camera, or --background auto",
                    ));
                }
                (Background::Image { image: pixel_median(&frames, 1), stuck: Vec::new() }, "file")
            }
        };
        Ok(Self { phase, optics, features: settings.features, background, background_name })
    }

    /// The number of frames.
    pub fn frames(&self) -> usize {
        self.phase.stack.frames()
    }

    /// The calibration in use.
    pub fn optics(&self) -> Optics {
        self.optics
    }

    /// The background in use: `median`, `plane`, `file` or `none`.
    pub fn background(&self) -> &'static str {
        self.background_name
    }

    /// One frame in radians, free of background.
    pub fn frame(&self, index: usize) -> Result<Frame> {
        let mut frame = self.phase.read(index)?;
        if matches!(&self.background, Background::Image { image, .. } if !same_size(image, &frame)) {
            let advice = "save frames of one size in each file, or use --background none";
            return Err(Error::unsuitable(
                self.phase.stack.path(),
                format!("changes its size at frame {index}"),
                advice,
            ));
        }
        self.background.subtract_from(&mut frame);
        Ok(frame)
    }

    /// The objects that another tool has labelled in one frame, with their labels. `masks` covers all frames.
    pub fn masked_cells(&self, index: usize, masks: &[u32]) -> Result<Vec<(u32, Cell)>> {
        let frame = self.frame(index)?;
        if masks.len() != self.frames() * frame.values.len() {
            return Err(Error::unsuitable(
                self.phase.stack.path(),
                "has other frames than its masks",
                "give one label for each pixel of each frame",
            ));
        }
        let measured = |(label, outline)| {
            (label, Cell { frame: index, ..Cell::measure(&frame, &outline, self.optics, self.features) })
        };
        Ok(labelled(&masks[index * frame.values.len()..][..frame.values.len()], frame.width)
            .map(measured)
            .collect())
    }

    /// The objects in one frame.
    pub fn cells(&self, index: usize) -> Result<Vec<Cell>> {
        let cells = measure(&self.frame(index)?, self.optics, self.features).into_iter();
        Ok(cells
            .map(|cell| Cell { frame: index, stuck: self.background.holds(&cell, self.optics), ..cell })
            .collect())
    }
}
