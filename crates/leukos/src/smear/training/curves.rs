//! Accuracy and loss by epoch, as a table and a plot.

use std::fmt;
use std::path::Path;

use leukos_io::{TableWriter, extension};
use leukos_nn::Outcome;
use serde::{Deserialize, Serialize};

use crate::{Result, plot};

#[derive(Clone, Serialize, Deserialize)]
pub struct Score {
    set: String,
    accuracy: f64,
    loss: f64,
}

impl Score {
    pub fn new(set: &str, outcome: Outcome) -> Self {
        Self { set: set.into(), accuracy: outcome.accuracy(), loss: outcome.mean_loss() }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Epoch {
    pub number: usize,
    /// Whether the second score is the validation set's.
    pub validated: bool,
    /// Training first, and monitored sets last.
    pub scores: Vec<Score>,
}

impl Epoch {
    /// By validation accuracy, then validation loss. Without validation any epoch is.
    pub fn is_as_good_as(&self, other: &Self) -> bool {
        let merit = |epoch: &Self| epoch.validated.then(|| (epoch.scores[1].accuracy, -epoch.scores[1].loss));
        merit(self) >= merit(other)
    }
}

impl fmt::Display for Epoch {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "Epoch {:>2}  loss {:.3}", self.number, self.scores[0].loss)?;
        self.scores
            .iter()
            .try_for_each(|score| write!(formatter, "  {} {:.1}%", score.set, 100.0 * score.accuracy))
    }
}

/// Writes `<model>.curves.csv` and `<model>.curves.svg`.
pub fn write(model: &Path, history: &[Epoch], kept_epoch: usize) -> Result<()> {
    // Models named `a.v1` and `a.v2` must not share their curves.
    let stem = if extension(model) == "safetensors" { model.with_extension("") } else { model.into() };
    let beside = |format: &str| stem.with_added_extension(format!("curves.{format}"));
    let mut table = TableWriter::create(Some(&beside("csv")), &["epoch", "set", "accuracy", "loss", "kept"])?;
    for epoch in history {
        for score in &epoch.scores {
            table.write([
                epoch.number.into(),
                score.set.as_str().into(),
                score.accuracy.into(),
                score.loss.into(),
                (epoch.number == kept_epoch).into(),
            ])?;
        }
    }
    table.finish()?;
    let curve = |(index, score): (usize, &Score)| {
        (score.set.clone(), history.iter().map(|epoch| 100.0 * epoch.scores[index].accuracy).collect())
    };
    let curves: Vec<_> = history[0].scores.iter().enumerate().map(curve).collect();
    plot::accuracy_curves(&curves, kept_epoch).save(&beside("svg"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_validation_decides_the_best_epoch() {
        let epoch = |validated, accuracies: [f64; 3], loss| Epoch {
            number: 1,
            validated,
            scores: accuracies.map(|accuracy| Score { set: String::new(), accuracy, loss }).into(),
        };
        let earlier = epoch(true, [0.5, 0.8, 0.1], 1.0);
        assert!(!epoch(true, [1.0, 0.7, 1.0], 0.1).is_as_good_as(&earlier));
        assert!(!epoch(true, [1.0, 0.8, 1.0], 1.1).is_as_good_as(&earlier));
        assert!(epoch(true, [0.0, 0.9, 0.0], 2.0).is_as_good_as(&earlier));
        assert!(epoch(false, [0.0; 3], 2.0).is_as_good_as(&epoch(false, [1.0; 3], 0.1)));
    }
}
