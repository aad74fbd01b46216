//! Training a classifier: the recipe and its epochs.

use std::f64::consts::PI;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::time::Instant;

use leukos_io::{PendingFile, protect_inputs};
use leukos_nn::{Executor, Network, Outcome, Sgd};
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64Mcg;

use super::classes::in_order;
use super::classifier::{BATCH, Card};
use super::input::{Preprocessing, View};
use super::{Architecture, Classifier, Dataset, UNIDENTIFIED};
use crate::{Error, Progress, Result, Skipped};

mod checkpoint;
mod curves;
mod examples;
mod split;

use checkpoint::Checkpoint;
use curves::{Epoch, Score};
use examples::{Example, Examples};

const MOMENTUM: f32 = 0.9;
const WEIGHT_DECAY: f32 = 5e-4;
const LEARNING_RATE: f64 = 0.01;
/// A trained model needs a gentler start than random weights.
const CONTINUED_LEARNING_RATE: f64 = 0.002;
/// The share of all steps over which the learning rate rises from zero.
const WARM_UP: f64 = 0.05;

/// How to train.
#[derive(Clone, Debug)]
pub struct Training {
    /// The network. `None` is the one in `from`, or else `roc-cnn`.
    pub architecture: Option<Architecture>,
    /// A model to continue from.
    pub from: Option<PathBuf>,
    /// Passes over the training pictures.
    pub epochs: usize,
    /// The share of pictures held out to pick the best epoch. With 0 the last is kept.
    pub validation: f64,
    /// A table's column, or a pattern on the file's name, that names the film or patient.
    pub group: Option<String>,
    /// Data sets whose accuracy is drawn for each epoch, and never used to choose.
    pub monitor: Vec<PathBuf>,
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
    let (mut card, network) = training.start(&datasets, progress)?;
    let inputs: Vec<PathBuf> = datasets
        .iter()
        .chain(&monitored)
        .flat_map(|set| set.files.iter().chain([&set.source]))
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

    let peak_rate = training.learning_rate.unwrap_or(if training.from.is_some() {
        CONTINUED_LEARNING_RATE
    } else {
        LEARNING_RATE
    });
    let mut fingerprint = DefaultHasher::new();
    (
        &learned,
        &watched,
        &card.classes,
        card.architecture.name(),
        training.epochs,
        training.seed,
        peak_rate.to_bits(),
    )
        .hash(&mut fingerprint);
    network
        .tensors()
        .values()
        .flat_map(|tensor| &tensor.values)
        .for_each(|value| value.to_bits().hash(&mut fingerprint));
    let mut state = Checkpoint::resume_or_start(
        output,
        fingerprint.finish(),
        network,
        Sgd::new(MOMENTUM, WEIGHT_DECAY),
        progress,
    );
    let lesson =
        Lesson { examples: &examples, preprocessing: card.preprocessing, training, peak_rate, progress };
    for epoch in state.history.len() + 1..=training.epochs {
        let started = Instant::now();
        progress.begin(
            &format!("Epoch {epoch} of {}", training.epochs),
            (learned.len() + watched.iter().map(|(_, set)| set.len()).sum::<usize>()) as u64,
        );
        let mut scores =
            vec![Score::new("training", lesson.learn(&mut state.executor, &mut state.sgd, &learned, epoch)?)];
        for (name, set) in &watched {
            scores.push(Score::new(name, lesson.test(&mut state.executor, set)?));
        }
        let epoch = Epoch { number: epoch, validated: !held_out.is_empty(), scores };
        let line = format!("{epoch}  ({:.0} s)", started.elapsed().as_secs_f64());
        state.record(epoch)?;
        curves::write(output, &state.history, state.best_epoch)?;
        progress.note(&line);
    }

    card.training = serde_json::json!({
        "leukos_version": env!("CARGO_PKG_VERSION"),
        "datasets": datasets.iter().map(|dataset| &dataset.name).collect::<Vec<_>>(),
        "continued": training.from.is_some(), "group": training.group, "seed": training.seed,
        "training_images": learned.len(), "validation_images": held_out.len(),
        "batch": BATCH, "learning_rate": peak_rate, "momentum": MOMENTUM, "weight_decay": WEIGHT_DECAY,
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
            Some(rate) if !(rate > 0.0 && rate <= 10.0) => {
                ("that learning rate cannot be used", "give a small positive one, such as 0.01")
            }
            _ => return Ok(()),
        };
        Err(Error::request(problem, advice))
    }

    /// The classes and the first weights. A continued model keeps its last layer unless there is a new class.
    fn start(&self, datasets: &[Dataset], progress: &dyn Progress) -> Result<(Card, Network)> {
        let classes = in_order(datasets.iter().flat_map(|dataset| &dataset.classes));
        let earlier = self.from.as_deref().map(Classifier::open).transpose()?;
        let architecture =
            earlier.as_ref().map(Classifier::architecture).or(self.architecture).unwrap_or_default();
        if self.architecture.is_some_and(|asked| asked != architecture) {
            return Err(Error::request(
                format!("the model given with --from is a {}", architecture.name()),
                "leave out --arch",
            ));
        }
        if let Some(earlier) =
            earlier.as_ref().filter(|earlier| classes.iter().all(|class| earlier.classes().contains(class)))
        {
            return Ok((earlier.card.clone(), earlier.executor.network().clone()));
        }
        let source = datasets.first().map_or(Path::new("the data set"), |dataset| &dataset.source);
        if classes.len() < 2 {
            return Err(Error::unsuitable(
                source,
                format!("has only the class {}", classes.concat()),
                "give pictures of two classes or more",
            ));
        }
        if classes.iter().any(|class| class == UNIDENTIFIED) {
            return Err(Error::unsuitable(
                source,
                "has a class named unidentified, which is kept for cells with no name",
                "rename it, or leave it out",
            ));
        }
        let mut network =
            Network::new(architecture.description(classes.len()), self.seed).map_err(Error::internal)?;
        if let Some(earlier) = earlier {
            progress.note("The data have a class that the model lacks, so its last layer starts afresh.");
            let mut tensors = network.tensors();
            tensors.extend(
                earlier
                    .executor
                    .network()
                    .tensors()
                    .into_iter()
                    .filter(|(name, _)| !name.starts_with("head.")),
            );
            network =
                Network::from_tensors(network.description().clone(), &tensors).map_err(Error::internal)?;
        }
        Ok((
            Card {
                architecture,
                classes,
                preprocessing: architecture.preprocessing(),
                training: serde_json::Value::Null,
            },
            network,
        ))
    }
}

/// What every epoch needs.
struct Lesson<'a> {
    examples: &'a Examples,
    preprocessing: Preprocessing,
    training: &'a Training,
    peak_rate: f64,
    progress: &'a dyn Progress,
}

impl Lesson<'_> {
    /// One pass in random order, with a random view of each picture.
    fn learn(
        &self,
        executor: &mut Executor,
        sgd: &mut Sgd,
        set: &[Example],
        epoch: usize,
    ) -> Result<Outcome> {
        let mut random = Pcg64Mcg::seed_from_u64(self.training.seed.rotate_left(32) ^ epoch as u64);
        let mut order = set.to_vec();
        order.shuffle(&mut random);
        let (steps, mut outcome) = (order.len().div_ceil(BATCH), Outcome::default());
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
                    format!("give a --learning-rate below {}", self.peak_rate),
                ));
            }
            let done = (((epoch - 1) * steps + step) as f64 + 0.5) / (self.training.epochs * steps) as f64;
            sgd.step(
                executor,
                (self.peak_rate * (done / WARM_UP).min(1.0) * (1.0 + (PI * done).cos()) / 2.0) as f32,
            );
            self.progress.advance(batch.len() as u64);
        }
        Ok(outcome)
    }

    fn test(&self, executor: &mut Executor, set: &[Example]) -> Result<Outcome> {
        let mut outcome = Outcome::default();
        for batch in set.chunks(BATCH) {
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
