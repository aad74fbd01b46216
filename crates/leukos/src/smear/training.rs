//! Training a classifier: the recipe and its epochs.

use std::f64::consts::PI;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::time::Instant;

use leukos_io::{PendingFile, protect_inputs};
use leukos_nn::{Executor, Optimizer, Outcome, Rule};
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64Mcg;
use serde_json::json;

use super::architecture::Recipe;
use super::input::{Preprocessing, View};
use super::{Architecture, Classifier, Dataset};
use crate::{Error, Progress, Result, Skipped};

mod checkpoint;
mod curves;
mod examples;
mod split;
mod start;

use checkpoint::Checkpoint;
use curves::{Epoch, Score};
use examples::{Example, Examples};

/// A trained model takes this share of the learning rate that suits new weights.
const CONTINUED_RATE: f64 = 0.2;
/// Pictures read at once for testing.
const TEST_BATCH: usize = 64;
/// The share of all steps over which the learning rate rises from zero.
const WARM_UP: f64 = 0.05;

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
    // Fails now, not after the last epoch, if the model cannot be written.
    let place = PendingFile::create(output)?;
    let mut examples = Examples::new(place.path().parent().unwrap_or(output), card.preprocessing)?;
    drop(place);

    let labelled = examples.load(&datasets, &card.classes, progress)?;
    let (learned, held_out) =
        split::split(labelled, &card.classes, training.validation, training.seed, progress);
    let mut watched =
        Vec::from_iter((!held_out.is_empty()).then(|| ("validation".to_string(), held_out.clone())));
    for dataset in &monitored {
        watched.push((
            dataset.name.clone(),
            examples.load(std::slice::from_ref(dataset), &card.classes, progress)?,
        ));
    }
    progress.note(&format!(
        "Training {} ({} parameters, {}) on {} pictures of {} classes, with {} for validation.",
        card.architecture.name(),
        network.parameter_count(),
        leukos_nn::instruction_set(),
        learned.len(),
        card.classes.len(),
        held_out.len(),
    ));

    let recipe = training.recipe(card.architecture);
    let mut fingerprint = DefaultHasher::new();
    let settings = json!([
        card,
        recipe,
        network.description(),
        training.epochs,
        training.seed,
        training.exact_gradients
    ])
    .to_string();
    (&learned, &watched, settings).hash(&mut fingerprint);
    // A sample of the first weights is enough to tell one start from another.
    network
        .tensors()
        .values()
        .flat_map(|tensor| tensor.values.iter().step_by(97))
        .for_each(|value| value.to_bits().hash(&mut fingerprint));
    let optimizer = Optimizer::new(recipe.optimizer, recipe.weight_decay);
    let mut state = Checkpoint::resume_or_start(output, fingerprint.finish(), network, optimizer, progress);
    let rounded = !training.exact_gradients && state.executor.round_gradients();
    let lesson =
        Lesson { examples: &examples, preprocessing: card.preprocessing, training, recipe, progress };
    for epoch in state.history.len() + 1..=training.epochs {
        let started = Instant::now();
        progress.begin(
            &format!("Epoch {epoch} of {}", training.epochs),
            (learned.len() + watched.iter().map(|(_, set)| set.len()).sum::<usize>()) as u64,
        );
        let mut scores = vec![Score::new(
            "training",
            lesson.learn(&mut state.executor, &mut state.optimizer, &learned, epoch)?,
        )];
        for (name, set) in &watched {
            scores.push(Score::new(name, lesson.test(&mut state.executor, set)?));
        }
        let epoch = Epoch { number: epoch, validated: !held_out.is_empty(), scores };
        let line = format!("{epoch}  ({:.0} s)", started.elapsed().as_secs_f64());
        state.record(epoch)?;
        curves::write(output, &state.history, state.best_epoch)?;
        progress.note(&line);
    }

    card.training = json!({
        "leukos_version": env!("CARGO_PKG_VERSION"),
        "datasets": datasets.iter().map(|dataset| &dataset.name).collect::<Vec<_>>(),
        "continued": training.from.is_some(), "group": training.group, "seed": training.seed,
        "training_images": learned.len(), "validation_images": held_out.len(),
        "recipe": recipe, "gradients": if rounded { "bfloat16" } else { "float32" },
        "epochs": training.epochs, "kept_epoch": state.best_epoch,
    });
    Classifier::save(card, state.best.clone(), output)?;
    let why = if held_out.is_empty() { "the last" } else { "the best on validation" };
    progress.note(&format!(
        "Wrote epoch {}, {why}, to {}, and its curves beside it.",
        state.best_epoch,
        output.display()
    ));
    state.remove()?;
    Ok(examples.skipped)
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

/// What every epoch needs.
struct Lesson<'a> {
    examples: &'a Examples,
    preprocessing: Preprocessing,
    training: &'a Training,
    recipe: Recipe,
    progress: &'a dyn Progress,
}

impl Lesson<'_> {
    /// One pass in random order, with a random view of each picture.
    fn learn(
        &self,
        executor: &mut Executor,
        optimizer: &mut Optimizer,
        set: &[Example],
        epoch: usize,
    ) -> Result<Outcome> {
        let seed = self.training.seed.rotate_left(32) ^ epoch as u64;
        let mut random = Pcg64Mcg::seed_from_u64(seed);
        let mut order = set.to_vec();
        order.shuffle(&mut random);
        executor.seed(!seed);
        let (steps, mut outcome) = (order.len().div_ceil(self.recipe.batch), Outcome::default());
        for step in 0..steps {
            // Equal batches: a last one of two pictures would jolt batch norm.
            let batch = &order[step * order.len() / steps..(step + 1) * order.len() / steps];
            let (labels, views): (Vec<usize>, Vec<View>) =
                batch.iter().map(|example| (example.label, View::random(&mut random))).unzip();
            let pixels = self.examples.read(batch)?;
            outcome += executor.backpropagate(&labels, |index, values| {
                self.preprocessing.fill(&pixels[index], &views[index], values)
            });
            if !outcome.loss.is_finite() || outcome.mean_loss() > 1e4 {
                return Err(Error::request(
                    format!("training diverged in epoch {epoch}"),
                    format!("give a --learning-rate below {}", self.recipe.learning_rate),
                ));
            }
            let done = (((epoch - 1) * steps + step) as f64 + 0.5) / (self.training.epochs * steps) as f64;
            optimizer.step(
                executor,
                (self.recipe.learning_rate * (done / WARM_UP).min(1.0) * (1.0 + (PI * done).cos()) / 2.0)
                    as f32,
            );
            self.progress.advance(batch.len() as u64);
        }
        Ok(outcome)
    }

    fn test(&self, executor: &mut Executor, set: &[Example]) -> Result<Outcome> {
        let mut outcome = Outcome::default();
        for batch in set.chunks(TEST_BATCH) {
            let pixels = self.examples.read(batch)?;
            let logits = executor.predict(batch.len(), |index, values| {
                self.preprocessing.fill(&pixels[index], &View::AS_TAKEN, values)
            });
            logits
                .iter()
                .zip(batch)
                .for_each(|(logits, example)| outcome += Outcome::of(logits, example.label));
            self.progress.advance(batch.len() as u64);
        }
        Ok(outcome)
    }
}
