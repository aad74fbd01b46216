//! How a detector is fitted.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Error, Lattice, Scaling, Schedule};

/// Kohonen's rule of thumb for the length of training.
const STEPS_PER_NODE: usize = 500;

/// A set of defaults.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Preset {
    /// Whitening, a shrinking neighbourhood, and a threshold that rejects 1% of held-out rows.
    #[default]
    Default,
    /// Min-max scaling, balanced labels, σ and rate from 1, and the 2σ rule.
    Paper,
}

/// Where outliers begin.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Threshold {
    /// Two standard deviations above the reference's mean error.
    TwoSigma,
    /// The error that this share of held-out reference rows exceeds.
    FalseRejection(f64),
}

/// How a detector is fitted. Start from [`Settings::of`] or the default.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    /// Decides the schedule, and whether labels are balanced.
    pub preset: Preset,
    /// `None` sizes the lattice from the rows.
    pub shape: Option<Lattice>,
    /// Passes over the rows. `None` takes one with the 2σ rule, and otherwise enough for 500 updates per node.
    pub epochs: Option<usize>,
    /// How columns are scaled.
    pub scaling: Scaling,
    /// By column, the least that standard scaling and whitening divide by. It keeps a column that barely
    /// varies in the reference from making trifles into outliers.
    pub least_deviations: BTreeMap<String, f32>,
    /// Where outliers begin.
    pub threshold: Threshold,
    /// Decides the order of rows.
    pub seed: u64,
}

impl Default for Settings {
    fn default() -> Self {
        Self::of(Preset::Default)
    }
}

impl Settings {
    /// A preset's settings.
    pub fn of(preset: Preset) -> Self {
        let (scaling, threshold) = match preset {
            Preset::Default => (Scaling::Whiten, Threshold::FalseRejection(0.01)),
            Preset::Paper => (Scaling::MinMax, Threshold::TwoSigma),
        };
        Self {
            preset,
            shape: None,
            epochs: None,
            scaling,
            least_deviations: BTreeMap::new(),
            threshold,
            seed: 0,
        }
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        match self.threshold {
            _ if self.epochs == Some(0) => Err(Error::Setting("a map needs at least one epoch".into())),
            Threshold::FalseRejection(share) if !(share > 0.0 && share <= 0.5) => Err(Error::Setting(
                format!("the false rejection is a share above 0 and up to 0.5, such as 0.01, not {share}"),
            )),
            _ => Ok(()),
        }
    }

    pub(crate) fn epochs_for(&self, lattice: Lattice, rows: usize) -> usize {
        // The 2σ rule judges by the training rows, which more passes would fit ever more closely.
        let suited = if self.threshold == Threshold::TwoSigma {
            1
        } else {
            (STEPS_PER_NODE * lattice.nodes()).div_ceil(rows)
        };
        self.epochs.unwrap_or(suited)
    }

    pub(crate) fn schedule(&self, lattice: Lattice) -> Schedule {
        match self.preset {
            Preset::Paper => Schedule::Asymptotic { sigma: 1.0, rate: 1.0 },
            Preset::Default => Schedule::Geometric {
                sigma: [((lattice.nodes() as f32).sqrt() / 8.0).max(1.0), 0.5],
                rate: [0.5, 0.02],
            },
        }
    }
}
