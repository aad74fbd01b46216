//! The pictures that a network learns from and is tested on, and one epoch with them.

use std::f64::consts::PI;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use leukos_io::PendingFile;
use leukos_nn::{Executor, Network, Optimizer, Outcome};
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64Mcg;
use serde_json::json;

use super::Training;
use super::curves::{Epoch, Score};
use super::examples::{Example, Examples};
use super::split::split;
use crate::smear::Dataset;
use crate::smear::architecture::Recipe;
use crate::smear::classifier::Card;
use crate::smear::input::{Preprocessing, View};
use crate::{Error, Progress, Result};

/// Pictures read at once for testing.
const TEST_BATCH: usize = 64;
/// The share of all steps over which the learning rate rises from zero.
const WARM_UP: f64 = 0.05;

pub struct Lesson<'a> {
    pub examples: Examples,
    pub learned: Vec<Example>,
    /// The number of validation pictures.
    pub held_out: usize,
    pub recipe: Recipe,
    /// The validation set, if there is one, and then the monitored sets.
    watched: Vec<(String, Vec<Example>)>,
    preprocessing: Preprocessing,
    training: &'a Training,
    progress: &'a dyn Progress,
}

impl<'a> Lesson<'a> {
    /// Reads the pictures into a temporary file beside `model`, and splits them.
    pub fn prepare(
        training: &'a Training,
        card: &Card,
        [datasets, monitored]: [&[Dataset]; 2],
        model: &Path,
        progress: &'a dyn Progress,
    ) -> Result<Self> {
        // Fails now, not after the last epoch, if the model cannot be written.
        let place = PendingFile::create(model)?;
        let mut examples = Examples::new(place.path().parent().unwrap_or(model), card.preprocessing)?;
        drop(place);

        let labelled = examples.load(datasets, &card.classes, progress)?;
        let (learned, validation) =
            split(labelled, &card.classes, training.validation, training.seed, progress);
        let held_out = validation.len();
        let mut watched = Vec::from_iter((held_out > 0).then(|| ("validation".to_string(), validation)));
        for dataset in monitored {
            watched.push((
                dataset.name.clone(),
                examples.load(std::slice::from_ref(dataset), &card.classes, progress)?,
            ));
        }
        let recipe = training.recipe(card.architecture);
        Ok(Self {
            examples,
            learned,
            held_out,
            recipe,
            watched,
            preprocessing: card.preprocessing,
            training,
            progress,
        })
    }

    /// Changes with anything that would change the trained model or its curves.
    pub fn fingerprint(&self, card: &Card, start: &Network) -> u64 {
        let Training { epochs, seed, exact_gradients, .. } = self.training;
        let settings = json!([card, self.recipe, start.description(), epochs, seed, exact_gradients]);
        let mut hasher = DefaultHasher::new();
        (&self.learned, &self.watched, settings.to_string()).hash(&mut hasher);
        // A sample of the first weights is enough to tell one start from another.
        for tensor in start.tensors().values() {
            tensor.values.iter().step_by(97).for_each(|value| value.to_bits().hash(&mut hasher));
        }
        hasher.finish()
    }

    /// Learns once from every training picture, then tests on the watched sets.
    pub fn epoch(&self, number: usize, executor: &mut Executor, optimizer: &mut Optimizer) -> Result<Epoch> {
        let pictures = self.learned.len() + self.watched.iter().map(|(_, set)| set.len()).sum::<usize>();
        self.progress.begin(&format!("Epoch {number} of {}", self.training.epochs), pictures as u64);
        let mut scores = vec![Score::new("training", self.learn(executor, optimizer, number)?)];
        for (name, set) in &self.watched {
            scores.push(Score::new(name, self.test(executor, set)?));
        }
        Ok(Epoch { number, validated: self.held_out > 0, scores })
    }

    /// One pass in random order, with a random view of each picture.
    fn learn(&self, executor: &mut Executor, optimizer: &mut Optimizer, epoch: usize) -> Result<Outcome> {
        let seed = self.training.seed.rotate_left(32) ^ epoch as u64;
        let mut random = Pcg64Mcg::seed_from_u64(seed);
        let mut order = self.learned.clone();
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
