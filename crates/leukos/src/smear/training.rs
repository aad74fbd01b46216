//! Training a classifier, from data sets to a model file.

use std::path::{Path, PathBuf};
use std::time::Instant;

use leukos_io::{Context, protect_inputs};
use leukos_nn::{Executor, Optimizer, Precision, Rule};
use serde_json::json;

use super::architecture::Recipe;
use super::input::Preprocessing;
use super::model::{Card, Model, ModelFile};
use super::{Architecture, Dataset, Segmenter};
use crate::{Error, Progress, Result, Skipped};

mod calibration;
mod checkpoint;
mod curves;
mod draft_mask;
mod draws;
mod examples;
mod faults;
mod graft;
mod lesson;
mod masked;
mod precursors;
mod repaint;
mod segmenter;
mod shelf;
mod split;
mod start;
mod traits;
mod views;

use calibration::Calibration;
use checkpoint::Checkpoint;
use lesson::Lesson;
use start::Start;

/// A trained model takes this share of the learning rate that suits new weights. The cell network can
/// take more, since calibration brings back the classes that it is not shown.
const CONTINUED_RATE: f64 = 0.3;
const CONTINUED_CELL_RATE: f64 = 0.8;
/// It is meant for the laboratory that it continues on, so this share of its views shows the cells as they are.
const CONTINUED_UNVARIED: f64 = 0.5;
/// It grows sure of all that laboratory's cells, and needs more reminding of abnormal ones.
const CONTINUED_STAND_INS: f64 = 2.0;
/// A class that is new to it starts from nothing and needs more steps, so its batches are at most this large.
const NEW_CLASS_BATCH: usize = 32;
/// The share of all steps over which the learning rate rises from zero.
const WARM_UP: f64 = 0.05;

/// The share of pictures that is held out, unless a model is adapted on fewer than [`FEW_PICTURES`].
const VALIDATION: f64 = 0.15;
const FEW_PICTURES: usize = 500;

/// Where a model's segmenter comes from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum SegmenterChoice {
    /// The continued model, or else the built-in one.
    #[default]
    Inherited,
    /// Another model.
    Of(PathBuf),
    /// It is trained first, on the same pictures. `fields` is a table of further pictures (`path`)
    /// with their masks (`mask`).
    New {
        #[expect(missing_docs)]
        fields: Option<PathBuf>,
    },
}

/// How to train.
#[derive(Clone, Debug)]
pub struct Training {
    /// The network. `None` is the one in `from`, or else `cell-resnet`.
    pub architecture: Option<Architecture>,
    /// A model to continue from: a file, or [`BUILT_IN`](super::BUILT_IN).
    pub from: Option<PathBuf>,
    /// A safetensors file of first weights, with timm's names, in the place of a download.
    pub weights: Option<PathBuf>,
    /// What finds and outlines the model's cells.
    pub segmenter: SegmenterChoice,
    /// Passes over the training pictures.
    pub epochs: usize,
    /// The share of pictures held out to calibrate `cell-resnet`, or to pick another network's best
    /// epoch. `None` is 0.15, or 0 where a model is continued on fewer than 500 pictures.
    pub validation: Option<f64>,
    /// A table's column, or a pattern on the file's name, that names the film or patient.
    pub group: Option<String>,
    /// Data sets whose accuracy is drawn for each epoch, and never used to choose.
    pub monitor: Vec<PathBuf>,
    /// `None` suits the network.
    pub optimizer: Option<Rule>,
    /// Keeps the backward pass in float32 even where bfloat16 is faster.
    pub exact_gradients: bool,
    /// Leaves batch norm's statistics as they start, as `cell-resnet` always does.
    pub freeze_norm: bool,
    /// The peak learning rate. `None` suits the network.
    pub learning_rate: Option<f64>,
    /// Decides the split, the first weights, and the order and views of the pictures.
    pub seed: u64,
}

impl Default for Training {
    fn default() -> Self {
        Self {
            architecture: None,
            from: None,
            weights: None,
            segmenter: SegmenterChoice::Inherited,
            optimizer: None,
            freeze_norm: false,
            exact_gradients: false,
            epochs: 15,
            validation: None,
            group: None,
            monitor: Vec::new(),
            learning_rate: None,
            seed: 0,
        }
    }
}

/// Trains a model and writes it to `output`, with its curves beside it.
///
/// A checkpoint is kept after each epoch. The same call continues from it, to the result that an
/// undisturbed run gives.
pub fn train(
    sources: &[PathBuf],
    output: &Path,
    training: &Training,
    progress: &dyn Progress,
) -> Result<Vec<Skipped>> {
    training.check()?;
    let mut datasets = Dataset::open_all(sources, training.group.as_deref())?;
    for dataset in datasets.clone().iter().filter(|_| training.from.is_some()) {
        if let Some(surest) = dataset.rehearsal(training.group.as_deref())? {
            let (name, labelled, added) = (&dataset.name, dataset.files.len(), surest.files.len());
            progress.note(&format!(
                "{name}: {labelled} labelled cells, and {added} of the model's surest to keep what it knows."
            ));
            datasets.push(surest);
        }
    }
    let monitored = Dataset::open_all(&training.monitor, None)?;
    let earlier = ModelFile::open(training.from.as_deref())?;
    let continued = training.from.is_some().then(|| earlier.model()).transpose()?;
    let Start { model: Model { card, mut network, mut map }, gains_class } =
        start::start(training, continued, &datasets, progress)?;
    network.freeze_batch_norm(training.freeze_norm || card.architecture == Architecture::CellResnet);
    let inputs: Vec<PathBuf> = datasets
        .iter()
        .chain(&monitored)
        .flat_map(|set| set.files.iter().chain([&set.source]))
        .chain(training.weights.iter().chain(&training.from))
        .chain(match &training.segmenter {
            SegmenterChoice::Inherited => None,
            SegmenterChoice::Of(model) => Some(model),
            SegmenterChoice::New { fields } => fields.as_ref(),
        })
        .cloned()
        .collect();
    protect_inputs(&inputs, &[output])?;

    let (segmenter, mut skipped) = match &training.segmenter {
        SegmenterChoice::Inherited => (earlier.segmenter()?, Vec::new()),
        SegmenterChoice::Of(model) => (Segmenter::open(Some(model))?, Vec::new()),
        SegmenterChoice::New { fields } => {
            segmenter::train(&datasets, fields.as_deref(), output, training, progress)?
        }
    };
    let recipe = training.recipe(card.architecture, gains_class);
    let lesson =
        Lesson::prepare((training, recipe), (&card, &segmenter), [&datasets, &monitored], output, progress)?;
    progress.note(&format!(
        "Training {} ({} parameters, {}) on {} pictures of {} classes, with {} for validation.",
        card.architecture.name(),
        network.parameter_count(),
        leukos_nn::instruction_set(),
        lesson.learned.len(),
        card.classes.len(),
        lesson.validation.len(),
    ));
    let optimizer = Optimizer::new(recipe.optimizer, recipe.weight_decay);
    let mut state =
        Checkpoint::resume_or_start(output, lesson.fingerprint(&network), network, optimizer, progress);
    let rounded = !training.exact_gradients && state.executor.round_gradients();
    for number in state.history.len() + 1..=training.epochs {
        let started = Instant::now();
        let epoch = lesson.epoch(number, &mut state)?;
        let line = format!("{epoch}  ({:.0} s)", started.elapsed().as_secs_f64());
        state.record(epoch, recipe.averaged)?;
        curves::write(output, &state.history, state.kept_epoch)?;
        progress.note(&line);
    }

    let mut screen = card.screen.clone();
    if let (Some(screen), Preprocessing::Centred(centred)) = (&mut screen, card.preprocessing) {
        let mut calibration = Calibration {
            card: &card,
            centred,
            shelf: &lesson.examples.shelf,
            executor: Executor::new(state.kept.clone()),
            seed: training.seed,
            recipe,
            gains_class,
            progress,
        };
        map = Some(calibration.fit(screen, [&lesson.learned, &lesson.validation], map.as_ref())?);
    }
    let record = json!({
        "leukos_version": env!("CARGO_PKG_VERSION"),
        "datasets": datasets.iter().map(|dataset| &dataset.name).collect::<Vec<_>>(),
        "continued": training.from.is_some(), "group": training.group, "seed": training.seed,
        "training_images": lesson.learned.len(), "validation_images": lesson.validation.len(),
        "recipe": recipe, "gradients": if rounded { "bfloat16" } else { "float32" },
        "epochs": training.epochs, "kept_epoch": state.kept_epoch,
    });
    let kept = match state.kept_epoch {
        _ if recipe.averaged => "the mean of the later steps".into(),
        epoch if lesson.validation.is_empty() => format!("epoch {epoch}, the last,"),
        epoch => format!("epoch {epoch}, the best on validation,"),
    };
    skipped.retain(|file| !lesson.examples.skipped.contains(file));
    skipped.extend(lesson.examples.skipped);
    let precision = if map.is_some() { Precision::Half } else { Precision::Single };
    let card = Card { screen, training: record, ..card };
    Model { card, network: state.kept.clone(), map }.save(&segmenter, precision, output)?;
    progress.note(&format!("Wrote {kept} to {}, and its curves beside it.", output.display()));
    state.remove()?;
    if let SegmenterChoice::New { .. } = training.segmenter {
        std::fs::remove_file(segmenter::checkpoint(output)).writing(output)?;
    }
    Ok(skipped)
}

/// Rises to `peak` over the first steps, and falls along the share `arc` of a cosine that ends at zero.
fn learning_rate(peak: f64, arc: f64, step: usize, steps: usize) -> f32 {
    let done = (step as f64 + 0.5) / steps as f64;
    (peak * (done / WARM_UP).min(1.0) * (1.0 + (std::f64::consts::PI * done * arc).cos()) / 2.0) as f32
}

impl Training {
    fn check(&self) -> Result<()> {
        let (problem, advice) = match self.learning_rate {
            _ if self.epochs == 0 => ("there is no epoch to train", "give --epochs of 1 or more"),
            _ if self.validation.is_some_and(|share| !(0.0..=0.5).contains(&share)) => {
                ("that share cannot be held out", "give --validation from 0 to 0.5, such as 0.15")
            }
            _ if self.from.is_some() && self.weights.is_some() => {
                ("there are two sets of first weights", "give --from or --weights")
            }
            Some(rate) if !(rate > 0.0 && rate <= 10.0) => {
                ("that learning rate cannot be used", "give a small positive one, such as 0.01")
            }
            _ => return Ok(()),
        };
        Err(Error::request(problem, advice))
    }

    /// A few held-out cells would say little, and are worth more as examples.
    fn validation_share(&self, pictures: usize) -> f64 {
        self.validation.unwrap_or(if self.from.is_some() && pictures < FEW_PICTURES {
            0.0
        } else {
            VALIDATION
        })
    }

    fn recipe(&self, architecture: Architecture, gains_class: bool) -> Recipe {
        let recipe = architecture.recipe(self.optimizer);
        let rate =
            if architecture == Architecture::CellResnet { CONTINUED_CELL_RATE } else { CONTINUED_RATE };
        let continued = Recipe {
            learning_rate: rate * recipe.learning_rate,
            batch: if gains_class { recipe.batch.min(NEW_CLASS_BATCH) } else { recipe.batch },
            unvaried: CONTINUED_UNVARIED,
            stand_ins: CONTINUED_STAND_INS,
            ..recipe
        };
        let recipe = if self.from.is_some() { continued } else { recipe };
        Recipe { learning_rate: self.learning_rate.unwrap_or(recipe.learning_rate), ..recipe }
    }
}
