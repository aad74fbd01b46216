//! After training: the temperature that makes probabilities honest, and the map of embeddings.

use leukos_nn::{Executor, Outcome, most_likely};
use leukos_som::{Detector, Scaling, Settings, Threshold};
use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;

use super::draws::{self, Draw};
use super::examples::Example;
use super::shelf::Shelf;
use crate::smear::model::Card;
use crate::smear::screen::direction;
use crate::{Error, Progress, Result};

/// The views that each is fitted on, at most, and for each picture.
const MOST_VIEWS: usize = 5000;
const VIEWS_PER_PICTURE: usize = 20;
const MAP_SHAPE: &str = "16x12";
/// The share of good cells, in every stain that training simulates, that the map finds unfamiliar.
const FALSE_REJECTION: f64 = 0.02;
/// Fewer validation pictures say too little about the temperature.
const FEWEST_PICTURES: usize = 50;
/// The rows that stand for each node that is kept from an earlier map.
const ROWS_PER_NODE: usize = 8;

pub struct Calibration<'a> {
    pub card: &'a Card,
    pub shelf: &'a Shelf,
    pub executor: Executor,
    pub seed: u64,
    /// As in the recipe.
    pub unvaried: f64,
    pub progress: &'a dyn Progress,
}

impl Calibration<'_> {
    /// Varied but unspoiled views, so that a merely different stain counts as usual: each one's label, logits and embedding.
    fn answers(&mut self, task: &str, examples: &[Example]) -> Result<Vec<(usize, [Vec<f32>; 2])>> {
        let count = MOST_VIEWS.min(VIEWS_PER_PICTURE * examples.len());
        let mut views: Vec<Draw> =
            draws::draw(self.card, examples, count, self.unvaried, &mut Pcg64Mcg::seed_from_u64(self.seed))?;
        views.iter_mut().for_each(|view| view.fault = None);
        self.progress.begin(task, count as u64);
        let mut answers = Vec::new();
        for batch in views.chunks(64) {
            let fill = draws::filler(self.card, self.shelf, batch)?;
            answers.extend(batch.iter().map(|view| view.label).zip(self.executor.embed(batch.len(), fill)));
            self.progress.advance(batch.len() as u64);
        }
        Ok(answers)
    }

    /// The one with the least cross-entropy on pictures that were not learned from.
    pub fn temperature(&mut self, validation: &[Example]) -> Result<Option<f32>> {
        if validation.len() < FEWEST_PICTURES {
            return Ok(None);
        }
        let (answers, classes) = (self.answers("Calibrating", validation)?, self.card.classes.len());
        let loss = |temperature: f32| {
            let outcome = |(label, [logits, _]): &(usize, [Vec<f32>; 2])| {
                Outcome::of(
                    &logits[..classes].iter().map(|logit| logit / temperature).collect::<Vec<_>>(),
                    *label,
                )
            };
            answers.iter().map(outcome).sum::<Outcome>().loss
        };
        let temperatures =
            (10..=60).map(|step| step as f32 / 20.0).map(|temperature| (temperature, loss(temperature)));
        Ok(temperatures.min_by(|a, b| a.1.total_cmp(&b.1)).map(|(temperature, _)| temperature))
    }

    /// The nodes of an `earlier` map stand in for the classes that `learned` lacks.
    pub fn map(&mut self, learned: &[Example], earlier: Option<&Detector>) -> Result<Detector> {
        let answers = self.answers("Fitting the map", learned)?;
        let mut labels: Vec<String> =
            answers.iter().map(|(label, _)| self.card.classes[*label].clone()).collect();
        let mut rows: Vec<f32> =
            answers.into_iter().flat_map(|(_, [_, embedding])| direction(embedding)).collect();
        let columns: Vec<String> =
            (0..rows.len() / labels.len()).map(|column| format!("embedding_{column}")).collect();
        if let Some(earlier) = earlier {
            let hits = Vec::from_iter(&earlier.fitting().hits);
            let is_lacking = |class: &String| {
                self.card.classes.contains(class)
                    && learned.iter().all(|example| self.card.classes[example.label] != *class)
            };
            for (node, prototype) in earlier.prototypes().chunks(columns.len()).enumerate() {
                let counts: Vec<f32> = hits.iter().map(|(_, hits)| hits[node] as f32).collect();
                if let Some((class, _)) =
                    hits.get(most_likely(&counts)).filter(|(class, hits)| hits[node] > 0 && is_lacking(class))
                {
                    rows.extend(prototype.repeat(ROWS_PER_NODE));
                    labels.extend(vec![String::clone(class); ROWS_PER_NODE]);
                }
            }
        }
        let settings = Settings {
            shape: Some(MAP_SHAPE.parse().map_err(Error::internal)?),
            scaling: Scaling::None,
            threshold: Threshold::FalseRejection(FALSE_REJECTION),
            trim: false,
            seed: self.seed,
            ..Settings::default()
        };
        Detector::fit(&columns, &rows, Some(&labels), &settings).map_err(Error::internal)
    }
}
