//! After training: the norms of each class, the temperature that makes probabilities honest, the odds of
//! classes that were not shown, and the map of embeddings.

use std::collections::BTreeSet;

use leukos_nn::{Executor, Outcome, most_likely};
use leukos_som::{Detector, Scaling, Settings, Threshold};
use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;

use super::draws::{self, Draw};
use super::examples::Example;
use super::shelf::Shelf;
use crate::smear::architecture::Recipe;
use crate::smear::classes::{IMMATURE, is_white};
use crate::smear::input::Centred;
use crate::smear::model::Card;
use crate::smear::morphometry::{Measures, Norms};
use crate::smear::raster::quantile;
use crate::smear::screen::{Screen, direction};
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
/// A class without pictures is raised until it would take this share of the other classes' views, and so fewer of their real cells.
const CEDED: f32 = 0.04;

pub struct Calibration<'a> {
    pub card: &'a Card,
    pub centred: Centred,
    pub shelf: &'a Shelf,
    pub executor: Executor,
    pub seed: u64,
    pub recipe: Recipe,
    /// A new class may be meant to take the place of one without pictures, which then gets no amends.
    pub gains_class: bool,
    pub progress: &'a dyn Progress,
}

/// What is known of one view.
struct Answer {
    label: usize,
    logits: Vec<f32>,
    embedding: Vec<f32>,
    measures: Measures,
}

impl Calibration<'_> {
    /// Gives `screen` its norms, its temperature and its amends, and returns the map.
    pub fn fit(
        &mut self,
        screen: &mut Screen,
        [learned, validation]: [&[Example]; 2],
        earlier: Option<&Detector>,
    ) -> Result<Detector> {
        let answers = self.answers("Fitting the map", learned)?;
        for (label, class) in self.card.classes.iter().enumerate() {
            let views = answers.iter().filter(|answer| answer.label == label).map(|answer| answer.measures);
            let pictures = learned.iter().filter(|example| example.label == label).count();
            screen.norms.learn(class, &Vec::from_iter(views), pictures);
        }
        if validation.len() >= FEWEST_PICTURES {
            screen.temperature = self.temperature(&screen.norms, validation)?;
        }
        // Precursors and platelets are kept by other means.
        for (label, class) in self.card.classes.iter().enumerate() {
            if is_white(class) && class != IMMATURE && learned.iter().all(|example| example.label != label) {
                if !self.gains_class {
                    screen.amends.insert(class.clone(), self.shortfall(screen, label, &answers));
                }
                self.progress.note(&format!("There is no picture of {class}, so the model will miss more of those. Add a few if you can."));
            }
        }
        self.map(answers, earlier)
    }

    /// What a class's logit has lost for never being the answer. The network still tells its cells from the others.
    fn shortfall(&self, screen: &Screen, label: usize, answers: &[Answer]) -> f32 {
        let lead = |answer: &Answer| {
            let scores = screen.scores(&self.card.classes, &answer.logits, answer.measures);
            scores[answer.label] - scores[label]
        };
        quantile(answers.iter().map(lead), CEDED).max(0.0)
    }

    /// For varied but unspoiled views, so that a merely different stain counts as usual.
    fn answers(&mut self, task: &str, examples: &[Example]) -> Result<Vec<Answer>> {
        let count = MOST_VIEWS.min(VIEWS_PER_PICTURE * examples.len());
        let mut views: Vec<Draw> =
            draws::draw(self.card, examples, count, self.recipe, &mut Pcg64Mcg::seed_from_u64(self.seed))?;
        views.iter_mut().for_each(|view| view.fault = None);
        // What was known of a class without pictures is better than its stand-ins.
        let pictured = BTreeSet::from_iter(examples.iter().map(|example| example.label));
        views.retain(|view| pictured.contains(&view.label));
        self.progress.begin(task, views.len() as u64);
        let mut answers = Vec::new();
        for batch in views.chunks(64) {
            let scenes = draws::scenes(self.card, self.centred, self.shelf, batch)?;
            let outputs = self.executor.embed(batch.len(), |index, values| scenes[index].fill(values));
            answers.par_extend((batch, scenes, outputs).into_par_iter().map(
                |(view, scene, [logits, embedding])| Answer {
                    label: view.label,
                    logits,
                    embedding,
                    measures: scene.measures(),
                },
            ));
            self.progress.advance(batch.len() as u64);
        }
        Ok(answers)
    }

    /// The one with the least cross-entropy on pictures that were not learned from.
    fn temperature(&mut self, norms: &Norms, validation: &[Example]) -> Result<f32> {
        let answers = self.answers("Calibrating", validation)?;
        let evidence =
            Vec::from_iter(answers.iter().map(|answer| norms.evidence(&self.card.classes, answer.measures)));
        let loss = |temperature: f32| {
            let outcome = |(answer, evidence): (&Answer, &Vec<f32>)| {
                let logits =
                    answer.logits.iter().zip(evidence).map(|(logit, gain)| logit / temperature + gain);
                Outcome::of(&Vec::from_iter(logits), answer.label)
            };
            answers.iter().zip(&evidence).map(outcome).sum::<Outcome>().loss
        };
        let temperatures =
            (10..=60).map(|step| step as f32 / 20.0).map(|temperature| (temperature, loss(temperature)));
        Ok(temperatures.min_by(|a, b| a.1.total_cmp(&b.1)).map_or(1.0, |(temperature, _)| temperature))
    }

    /// The nodes of an `earlier` map stand in for the classes that `answers` lack.
    fn map(&self, answers: Vec<Answer>, earlier: Option<&Detector>) -> Result<Detector> {
        let mut labels = Vec::from_iter(answers.iter().map(|answer| self.card.classes[answer.label].clone()));
        let lacking = Vec::from_iter(self.card.classes.iter().filter(|class| !labels.contains(class)));
        let mut rows: Vec<f32> = answers.into_iter().flat_map(|answer| direction(answer.embedding)).collect();
        let columns: Vec<String> =
            (0..rows.len() / labels.len()).map(|column| format!("embedding_{column}")).collect();
        if let Some(earlier) = earlier {
            let hits = Vec::from_iter(&earlier.fitting().hits);
            for (node, prototype) in earlier.prototypes().chunks(columns.len()).enumerate() {
                let counts: Vec<f32> = hits.iter().map(|(_, hits)| hits[node] as f32).collect();
                if let Some((class, _)) = hits
                    .get(most_likely(&counts))
                    .filter(|(class, hits)| hits[node] > 0 && lacking.contains(class))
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
