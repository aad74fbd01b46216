//! Four measures of an outlined cell, and how well they suit each class.
//!
//! The network goes mostly by texture, which changes with the laboratory. These change less, and give a second opinion.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::density::PALEST;
use super::raster::{mix, quantile};

/// The measures depend on each other, and the network has seen them too, so each one's evidence counts this much.
const WEIGHTS: [f32; 4] = [0.5, 0.5, 0.8, 0.5];
/// The degrees of freedom of Student's distribution. With its long tails, one wrong outline overrules nothing.
const FREEDOM: f32 = 2.0;
/// No class is narrower than this in each measure.
const LEAST_SPREADS: [f32; 4] = [0.05, 0.25, 0.08, 0.08];
/// Earlier norms count as this many pictures of a class.
const EARLIER_PICTURES: f32 = 10.0;

/// The nucleus's share of the cell, the logarithm of its concavity, and the cytoplasm's blueness and depth against it.
#[derive(Clone, Copy, Debug)]
pub struct Measures([f32; 4]);

impl Measures {
    /// From the areas of the cell, the nucleus and its hull, and the mean densities of cytoplasm and nucleus.
    pub fn new(areas: [f32; 3], cytoplasm: [f32; 3], nucleus: [f32; 3]) -> Self {
        let [cell_area, nucleus_area, hull_area] = areas.map(|area| area.max(1.0));
        let depth = nucleus[1].max(PALEST);
        let blueness = (cytoplasm[0] - nucleus[0] / depth * cytoplasm[1])
            // Colourless cytoplasm has no hue.
            / (cytoplasm[1].max(0.0) + 0.15 * depth);
        let concavity = 1.02 - (nucleus_area / hull_area).min(1.0);
        Self([nucleus_area / cell_area, concavity.ln(), blueness, cytoplasm[1] / depth])
    }
}

/// For each class, each measure's median and spread.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Norms(BTreeMap<String, [[f32; 2]; 4]>);

impl Norms {
    /// Takes in views of some `pictures` of a class. The fewer those are, the more stays of what was known.
    pub fn learn(&mut self, class: &str, views: &[Measures], pictures: usize) {
        if views.is_empty() {
            return;
        }
        let learned: [[f32; 2]; 4] = std::array::from_fn(|measure| {
            let [low, median, high] =
                [0.16, 0.5, 0.84].map(|share| quantile(views.iter().map(|view| view.0[measure]), share));
            [median, (high - low) / 2.0]
        });
        let share = pictures as f32 / (pictures as f32 + EARLIER_PICTURES);
        let norms = self.0.entry(class.into()).or_insert(learned);
        *norms = std::array::from_fn(|measure| mix(norms[measure], learned[measure], share));
    }

    /// What each class's logit gains. Unless all have norms, none gains anything.
    pub fn evidence(&self, classes: &[String], Measures(measures): Measures) -> Vec<f32> {
        let log_density = |((&[median, spread], measure), least): ((&[f32; 2], f32), f32)| {
            let spread = spread.max(least);
            -spread.ln() - (FREEDOM + 1.0) / 2.0 * (((measure - median) / spread).powi(2) / FREEDOM).ln_1p()
        };
        let of_class = |class: &String| {
            let terms = self.0.get(class)?.iter().zip(measures).zip(LEAST_SPREADS).map(log_density);
            Some(terms.zip(WEIGHTS).map(|(term, weight)| weight * term).sum())
        };
        classes.iter().map(of_class).collect::<Option<_>>().unwrap_or_else(|| vec![0.0; classes.len()])
    }
}

#[cfg(test)]
mod tests {
    use statrs::distribution::{Continuous, ContinuousCDF, Normal, StudentsT};

    use super::*;

    /// Views whose measures are all normally distributed alike.
    fn views(mean: f64, deviation: f64) -> Vec<Measures> {
        let normal = Normal::new(mean, deviation).unwrap();
        (1..2000).map(|rank| Measures([normal.inverse_cdf(f64::from(rank) / 2000.0) as f32; 4])).collect()
    }

    #[test]
    fn the_evidence_is_the_weighted_log_likelihood_ratio_of_students_distributions() {
        let (mut norms, classes) = (Norms::default(), ["a", "b", "c"].map(String::from));
        norms.learn("a", &views(0.2, 0.3), 50);
        norms.learn("b", &views(1.0, 0.6), 50);
        norms.learn("c", &[], 0);
        let measures = [0.4, -3.0, 0.0, 1.5];
        let likelihood = |median, spread| {
            let terms = measures.map(|measure| StudentsT::new(median, spread, 2.0).unwrap().ln_pdf(measure));
            0.5 * (terms[0] + terms[1] + terms[3]) + 0.8 * terms[2]
        };
        let measured = Measures(measures.map(|measure| measure as f32));
        let evidence = norms.evidence(&classes[..2], measured);
        let expected = likelihood(0.2, 0.3) - likelihood(1.0, 0.6);
        assert!((f64::from(evidence[0] - evidence[1]) - expected).abs() < 0.02, "{evidence:?} {expected}");
        assert_eq!(norms.evidence(&classes, measured), [0.0; 3]);
    }

    #[test]
    fn one_picture_hardly_moves_a_class_and_many_replace_it() {
        for (pictures, expected) in [(1, 1.0 / 11.0), (990, 0.99)] {
            let mut norms = Norms::default();
            norms.learn("a", &views(0.0, 0.3), 3);
            norms.learn("a", &views(1.0, 0.3), pictures);
            assert!((norms.0["a"][0][0] - expected).abs() < 1e-3);
        }
    }

    #[test]
    fn measures_depend_on_neither_the_magnification_nor_the_stains_depth() {
        let measures = |zoom: f32, depth: f32| {
            let [cytoplasm, nucleus] =
                [[0.3, 0.35, 0.1], [0.6, 1.0, 0.3]].map(|part| part.map(|value| depth * value));
            Measures::new([400.0, 156.0, 300.0].map(|area| zoom * area), cytoplasm, nucleus).0
        };
        for found in [measures(1.0, 1.0), measures(9.0, 0.4)] {
            let expected = [0.39, 0.5_f32.ln(), 0.18, 0.35];
            assert!(found.iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 1e-5));
        }
    }
}
