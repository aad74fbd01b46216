//! The main job: images to a run.

use std::path::{Path, PathBuf};

use leukos_io::{PHOTO_EXTENSIONS, STACK_EXTENSIONS, extension, find_files, is_colour};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::run::sources::Origin;
use crate::{Error, Progress, Record, Result, SampleBy, Summary, phase};

mod captures;
mod duplicates;
mod labels;
mod reference;
mod smears;

/// The kind of image.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// Holographic phase frames.
    #[default]
    Phase,
    /// Colour pictures of a stained film.
    Smear,
}

/// What counts as normal in screening.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Reference {
    /// The run's own whole cells that pass the expert gate.
    #[default]
    Run,
    /// Captures, or tables that `measure` wrote, of good cells.
    Inputs(Vec<PathBuf>),
    /// A fitted detector, or an earlier run with one.
    Detector(PathBuf),
}

/// How to analyse. The default needs no more than calibrated captures.
#[derive(Clone, Debug, Default)]
pub struct Analysis {
    /// `None` takes colour images as smears and one-channel images as phase.
    pub kind: Option<Kind>,
    /// Each picture shows one cell, rather than a field.
    pub crops: bool,
    /// The model for stained cells. `None` is the built-in one.
    pub model: Option<PathBuf>,
    /// What counts as normal in phase captures.
    pub reference: Reference,
    /// `None` makes each capture, and each folder of photos, a sample.
    pub sample_by: Option<SampleBy>,
    /// How captures are measured.
    pub phase: phase::Settings,
    /// How the map is fitted, unless a detector is given.
    pub map: leukos_som::Settings,
    /// A table of `frame`, `x`, `y` and `label` for the objects of one capture.
    pub labels: Option<PathBuf>,
    /// Marks the run as made from simulated images.
    pub simulated: bool,
}

/// Analyses files and folders of images, and writes the run to the folder `output`.
///
/// A file that cannot be read is listed in the summary, and the others are analysed. If none can,
/// that is an error, and an earlier run in `output` stays as it was.
pub fn analyze(
    inputs: &[PathBuf],
    output: &Path,
    analysis: &Analysis,
    progress: &dyn Progress,
) -> Result<Summary> {
    let files = match analysis.kind {
        Some(Kind::Smear) => find_files(inputs, PHOTO_EXTENSIONS)?,
        _ => analysis.phase.captures(inputs)?,
    };
    if files.is_empty() {
        return Err(Error::request(
            "there is no image to analyse",
            format!("give files that end in .{}", STACK_EXTENSIONS.join(", .")),
        ));
    }
    let kind = analysis.kind.map_or_else(|| kind_of(&files, analysis.crops), Ok)?;
    analysis.check(kind, &files[0])?;
    let default = if kind == Kind::Phase { SampleBy::File } else { SampleBy::Folder };
    let samples = analysis.sample_by.as_ref().unwrap_or(&default).name(&files)?;
    let mut record = Record {
        leukos_version: env!("CARGO_PKG_VERSION").into(),
        kind,
        crops: analysis.crops && kind == Kind::Smear,
        simulated: analysis.simulated,
        inputs: inputs.iter().map(|input| input.display().to_string()).collect(),
        ..Record::default()
    };
    let job = Job { files: &files, samples: &samples, output, analysis, progress };
    let draft = if kind == Kind::Phase {
        captures::analyze(job, &mut record)?
    } else {
        smears::analyze(job, &mut record)?
    };

    let mut seen = std::collections::HashSet::new();
    record.sample_names.retain(|name| seen.insert(name.clone()));
    progress.begin("Writing the report", 0);
    draft.finish(&record, &Origin::here(output, (kind == Kind::Phase).then(|| analysis.phase.clone())))
}

#[derive(Clone, Copy)]
struct Job<'a> {
    files: &'a [PathBuf],
    /// Each file's sample.
    samples: &'a [String],
    output: &'a Path,
    analysis: &'a Analysis,
    progress: &'a dyn Progress,
}

impl Analysis {
    /// Refuses options that would otherwise be ignored in silence.
    fn check(&self, kind: Kind, first: &Path) -> Result<()> {
        let (problem, advice) = match kind {
            Kind::Phase if self.model.is_some() => {
                ("holds phase, and --model names stained cells", "leave out --model")
            }
            Kind::Smear if self.reference != Reference::Run || self.labels.is_some() => (
                "is a stained picture, and --detector, --reference and --labels are for phase captures",
                "leave them out",
            ),
            _ => return Ok(()),
        };
        Err(Error::unsuitable(first, problem, advice))
    }
}

/// A picture that cannot be read has no say.
fn kind_of(files: &[PathBuf], crops: bool) -> Result<Kind> {
    let colour = |file: &PathBuf| match &*extension(file) {
        "tif" | "tiff" | "btf" => {
            is_colour(file).or_else(|| leukos_io::Stack::open(file, &Default::default()).ok().map(|_| false))
        }
        other if PHOTO_EXTENSIONS.contains(&other) => is_colour(file),
        _ => is_colour(file).or(Some(false)),
    };
    let colours: Vec<Option<bool>> = files.par_iter().map(colour).collect();
    match [true, false].map(|wanted| colours.iter().position(|&colour| colour == Some(wanted))) {
        [Some(colour), Some(grey)] => Err(Error::unsuitable(
            &files[colour],
            format!("is in colour, but {} is not", files[grey].display()),
            "analyse stained pictures and phase frames separately, or choose with --kind smear or --kind phase",
        )),
        [Some(_), None] => Ok(Kind::Smear),
        [None, None] if crops => Ok(Kind::Smear),
        [None, _] => Ok(Kind::Phase),
    }
}
