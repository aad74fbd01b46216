//! Training a classifier, from data sets to a model file.

use std::path::{Path, PathBuf};
use std::time::Instant;

use leukos_io::protect_inputs;
use leukos_nn::{Optimizer, Rule};
use serde_json::json;

use super::architecture::Recipe;
use super::{Architecture, Classifier, Dataset};
use crate::{Error, Progress, Result, Skipped};

mod checkpoint;
mod curves;
mod examples;
mod lesson;
mod split;
mod start;

use checkpoint::Checkpoint;
use lesson::Lesson;

/// A trained model takes this share of the learning rate that suits new weights.
const CONTINUED_RATE: f64 = 0.2;

/// How to train.
#[derive(Clone, Debug)]
pub struct Training {
    /// The network. `None` is the one in `from`, or else `roc-cnn`.
    pub architecture: Option<Architecture>,
    /// A model to continue from.
    pub from: Option<PathBuf>,
    /// A safetensors file of first weights, with timm's names, in the place of a download.
    pub weights: Option<PathBuf>,
    /// Passes over the training pictures.
    pub epochs: usize,
    /// The share of pictures held out to pick the best epoch. With 0 the last is kept.
    pub validation: f64,
    /// A table's column, or a pattern on the file's name, that names the film or patient.
    pub group: Option<String>,
    /// Data sets whose accuracy is drawn for each epoch, and never used to choose.
    pub monitor: Vec<PathBuf>,
    /// `None` suits the network.
    pub optimizer: Option<Rule>,
    /// Keeps the backward pass in float32 even where bfloat16 is faster.
    pub exact_gradients: bool,
    /// Leaves batch norm's statistics as they start.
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
            optimizer: None,
            freeze_norm: false,
            exact_gradients: false,
            epochs: 15,
            validation: 0.15,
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
    let datasets = Dataset::open_all(sources, training.group.as_deref())?;
    let monitored = Dataset::open_all(&training.monitor, None)?;
    let (mut card, mut network) = start::start(training, &datasets, progress)?;
    network.freeze_batch_norm(training.freeze_norm);
    let inputs: Vec<PathBuf> = datasets
        .iter()
        .chain(&monitored)
        .flat_map(|set| set.files.iter().chain([&set.source]))
        .chain(training.weights.iter().chain(&training.from))
        .cloned()
        .collect();
    protect_inputs(&inputs, &[output])?;

    let lesson = Lesson::prepare(training, &card, [&datasets, &monitored], output, progress)?;
    progress.note(&format!(
        "Training {} ({} parameters, {}) on {} pictures of {} classes, with {} for validation.",
        card.architecture.name(),
        network.parameter_count(),
        leukos_nn::instruction_set(),
        lesson.learned.len(),
        card.classes.len(),
        lesson.held_out,
    ));
    let optimizer = Optimizer::new(lesson.recipe.optimizer, lesson.recipe.weight_decay);
    let mut state = Checkpoint::resume_or_start(
        output,
        lesson.fingerprint(&card, &network),
        network,
        optimizer,
        progress,
    );
    let rounded = !training.exact_gradients && state.executor.round_gradients();
    for number in state.history.len() + 1..=training.epochs {
        let started = Instant::now();
        let epoch = lesson.epoch(number, &mut state.executor, &mut state.optimizer)?;
        let line = format!("{epoch}  ({:.0} s)", started.elapsed().as_secs_f64());
        state.record(epoch)?;
        curves::write(output, &state.history, state.best_epoch)?;
        progress.note(&line);
    }

    card.training = json!({
        "leukos_version": env!("CARGO_PKG_VERSION"),
        "datasets": datasets.iter().map(|dataset| &dataset.name).collect::<Vec<_>>(),
        "continued": training.from.is_some(), "group": training.group, "seed": training.seed,
        "training_images": lesson.learned.len(), "validation_images": lesson.held_out,
        "recipe": lesson.recipe, "gradients": if rounded { "bfloat16" } else { "float32" },
        "epochs": training.epochs, "kept_epoch": state.best_epoch,
    });
    Classifier::save(card, state.best.clone(), output)?;
    let why = if lesson.held_out == 0 { "the last" } else { "the best on validation" };
    progress.note(&format!(
        "Wrote epoch {}, {why}, to {}, and its curves beside it.",
        state.best_epoch,
        output.display()
    ));
    state.remove()?;
    Ok(lesson.examples.skipped)
}

impl Training {
    fn check(&self) -> Result<()> {
        let (problem, advice) = match self.learning_rate {
            _ if self.epochs == 0 => ("there is no epoch to train", "give --epochs of 1 or more"),
            _ if !(0.0..=0.5).contains(&self.validation) => {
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

    fn recipe(&self, architecture: Architecture) -> Recipe {
        let recipe = architecture.recipe(self.optimizer);
        let suited =
            if self.from.is_some() { CONTINUED_RATE * recipe.learning_rate } else { recipe.learning_rate };
        Recipe { learning_rate: self.learning_rate.unwrap_or(suited), ..recipe }
    }
}
