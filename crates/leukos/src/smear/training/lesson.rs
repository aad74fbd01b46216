//! The pictures that a network learns from and is tested on, and one epoch with them.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use leukos_nn::{Executor, Network, Outcome};
use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;
use serde_json::json;

use super::checkpoint::Checkpoint;
use super::curves::{Epoch, Score};
use super::examples::{Example, Examples};
use super::split::split;
use super::{Training, draws, learning_rate};
use crate::smear::architecture::Recipe;
use crate::smear::model::Card;
use crate::smear::{Dataset, Segmenter};
use crate::{Error, Progress, Result};

/// Pictures read at once for testing.
const TEST_BATCH: usize = 64;
/// The share of steps that the mean of the weights leaves out.
const UNAVERAGED: f64 = 0.3;
/// The steps in that mean must differ, so the learning rate goes only this far along its cosine.
const AVERAGED_ARC: f64 = 0.6;

pub struct Lesson<'a> {
    pub examples: Examples<'a>,
    pub learned: Vec<Example>,
    pub validation: Vec<Example>,
    recipe: Recipe,
    monitored: Vec<(String, Vec<Example>)>,
    card: &'a Card,
    training: &'a Training,
    progress: &'a dyn Progress,
}

impl<'a> Lesson<'a> {
    /// Reads the pictures into a temporary file beside `model`, and splits them.
    pub fn prepare(
        (training, recipe): (&'a Training, Recipe),
        (card, segmenter): (&'a Card, &'a Segmenter),
        [datasets, monitored]: [&[Dataset]; 2],
        model: &Path,
        progress: &'a dyn Progress,
    ) -> Result<Self> {
        let mut examples = Examples::new(model, card.preprocessing, segmenter)?;
        let labelled = examples.load(datasets, &card.classes, progress)?;
        let share = training.validation_share(labelled.len());
        let (learned, validation) = split(labelled, &card.classes, share, training.seed, progress);
        let load = |dataset: &Dataset| {
            Ok((dataset.name.clone(), examples.load(std::slice::from_ref(dataset), &card.classes, progress)?))
        };
        let monitored = monitored.iter().map(load).collect::<Result<_>>()?;
        Ok(Self { examples, learned, validation, recipe, monitored, card, training, progress })
    }

    /// Changes with anything that would change the trained model or its curves.
    pub fn fingerprint(&self, start: &Network) -> u64 {
        let Training { epochs, seed, exact_gradients, .. } = self.training;
        let settings = json!([self.card, self.recipe, start.description(), epochs, seed, exact_gradients]);
        let mut hasher = DefaultHasher::new();
        (&self.learned, &self.validation, &self.monitored, settings.to_string()).hash(&mut hasher);
        // A sample of the first weights is enough to tell one start from another.
        for tensor in start.tensors().values() {
            tensor.values.iter().step_by(97).for_each(|value| value.to_bits().hash(&mut hasher));
        }
        hasher.finish()
    }

    /// Learns from the training pictures, then tests on the validation set, if there is one, and the monitored sets.
    pub fn epoch(&self, number: usize, state: &mut Checkpoint) -> Result<Epoch> {
        let validated = !self.validation.is_empty();
        let monitored = self.monitored.iter().map(|(name, set)| (&**name, set));
        let watched: Vec<_> =
            validated.then_some(("validation", &self.validation)).into_iter().chain(monitored).collect();
        let pictures = draws::epoch_len(self.card, self.learned.len())
            + watched.iter().map(|(_, set)| set.len()).sum::<usize>();
        self.progress.begin(&format!("Epoch {number} of {}", self.training.epochs), pictures as u64);
        let mut scores = vec![Score::new("training", self.learn(state, number)?)];
        let mut mean = self.recipe.averaged.then(|| Executor::new(state.kept.clone()));
        let executor = mean.as_mut().unwrap_or(&mut state.executor);
        for (name, set) in watched {
            scores.push(Score::new(name, self.test(executor, set)?));
        }
        Ok(Epoch { number, validated, scores })
    }

    fn learn(&self, state: &mut Checkpoint, epoch: usize) -> Result<Outcome> {
        let Checkpoint { executor, optimizer, kept, .. } = state;
        let seed = self.training.seed.rotate_left(32) ^ epoch as u64;
        let count = draws::epoch_len(self.card, self.learned.len());
        let order =
            draws::draw(self.card, &self.learned, count, self.recipe, &mut Pcg64Mcg::seed_from_u64(seed))?;
        executor.seed(!seed);
        let (steps, mut outcome) = (order.len().div_ceil(self.recipe.batch), Outcome::default());
        for step in 0..steps {
            // Equal batches: a last one of two pictures would jolt batch norm.
            let batch = &order[step * order.len() / steps..(step + 1) * order.len() / steps];
            let targets = Vec::from_iter(batch.iter().map(|draw| draw.target(self.card)));
            let fill = draws::filler(self.card, &self.examples.shelf, batch)?;
            outcome += executor.backpropagate(&targets, self.recipe.label_smoothing, fill);
            if !outcome.loss.is_finite() || outcome.mean_loss() > 1e4 {
                return Err(Error::request(
                    format!("training diverged in epoch {epoch}"),
                    format!("give a --learning-rate below {}", self.recipe.learning_rate),
                ));
            }
            let (step, steps) = ((epoch - 1) * steps + step, self.training.epochs * steps);
            let arc = if self.recipe.averaged { AVERAGED_ARC } else { 1.0 };
            optimizer.step(executor, learning_rate(self.recipe.learning_rate, arc, step, steps));
            if self.recipe.averaged {
                let earlier = step.saturating_sub((UNAVERAGED * steps as f64) as usize);
                kept.move_towards(executor.network(), 1.0 / (earlier + 1) as f32);
            }
            self.progress.advance(batch.len() as u64);
            self.progress.check()?;
        }
        Ok(outcome)
    }

    fn test(&self, executor: &mut Executor, set: &[Example]) -> Result<Outcome> {
        let mut outcome = Outcome::default();
        for batch in set.chunks(TEST_BATCH) {
            let pixels = batch
                .iter()
                .map(|example| self.examples.shelf.read(example.slot))
                .collect::<Result<Vec<_>>>()?;
            let logits = executor.predict(batch.len(), |index, values| {
                self.card.preprocessing.fill(&pixels[index], 0, values)
            });
            let of_classes = logits.iter().map(|logits| &logits[..self.card.classes.len()]);
            outcome +=
                of_classes.zip(batch).map(|(logits, example)| Outcome::of(logits, example.label)).sum();
            self.progress.advance(batch.len() as u64);
        }
        Ok(outcome)
    }
}
