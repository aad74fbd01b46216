//! How a detector is fitted.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde::{Deserialize, Serialize};

use crate::{Error, Lattice, Metric, Neighbourhood, Scaling, Schedule, Shape, Topology};

/// Rows that each node is shown, unless the epochs are given.
const ROWS_PER_NODE: usize = 250;
const BATCH_EPOCHS: usize = 20;
const MOST_EPOCHS: usize = 1_000_000;
/// Where the default schedule ends: neighbours still hold each other in order, at little cost in error.
const LAST_SIGMA: f32 = 0.45;
const LAST_RATE: f32 = 0.02;

named! {
    /// A set of defaults.
    Preset, "presets" {
        /// Whitening, a shrinking neighbourhood, and a threshold that rejects 1% of held-out rows.
        Default = "default",
        /// Min-max scaling, balanced labels, σ and rate from 1, and the 2σ rule.
        Paper = "paper",
    }
}

named! {
    /// How rows move the nodes.
    Algorithm, "algorithms" {
        /// Running [`Sums`](crate::Sums) of a few rows for each node at a time: the fastest.
        MiniBatch = "mini-batch",
        /// One row at a time, as in the paper.
        Online = "online",
        /// All rows at once in each epoch. The map does not depend on their order, or on how they are split among workers.
        Batch = "batch",
    }
}

/// Where outliers begin.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Threshold {
    /// Two standard deviations above the reference's mean error.
    TwoSigma,
    /// For each node, 3.5 robust deviations above the median error of its reference rows.
    NodeMad,
    /// The error that this share of held-out reference rows exceeds.
    FalseRejection(f64),
}

impl Threshold {
    /// The rules by name. `held-out` has the default share.
    pub const RULES: [(&str, Self); 3] = [
        ("held-out", Self::FalseRejection(0.01)),
        ("two-sigma", Self::TwoSigma),
        ("node-mad", Self::NodeMad),
    ];
}

/// A flag that its clones share. It is no part of a result, so all are equal.
#[derive(Clone, Debug, Default)]
pub struct Interrupt(Arc<AtomicBool>);

impl Interrupt {
    /// Makes training end soon, with [`Error::Interrupted`].
    pub fn raise(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Whether it has been raised.
    pub fn is_raised(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

impl PartialEq for Interrupt {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

/// How a detector is fitted. Start from [`Settings::of`] or the default.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    /// Decides the schedule, and whether labels are balanced.
    pub preset: Preset,
    /// `None` takes about `5√rows` nodes, or by default at most one for three to six rows, with sides in the ratio of the two largest variances.
    pub shape: Option<Shape>,
    /// How nodes touch.
    pub topology: Topology,
    /// Whether opposite edges touch.
    pub toroidal: bool,
    /// How a row's pull falls off.
    pub neighbourhood: Neighbourhood,
    /// The distance.
    pub metric: Metric,
    /// `None` is online for the paper's preset and the Mexican hat, and otherwise in mini-batches.
    pub algorithm: Option<Algorithm>,
    /// Passes over the rows. `None` is 20 for batches, one with the paper's preset, and otherwise 250 rows for each node.
    pub epochs: Option<usize>,
    /// The neighbourhood's first width. `None` is the preset's.
    pub sigma: Option<f32>,
    /// The first learning rate of online training. `None` is the preset's.
    pub learning_rate: Option<f32>,
    /// How columns are scaled.
    pub scaling: Scaling,
    /// Added to each variance before whitening, so that directions of mere noise are not blown up. Less
    /// suits outliers that break correlations, and more those of another class.
    pub regulariser: f64,
    /// By column, the least that standard scaling and whitening divide by. It keeps a column that barely
    /// varies in the reference from making trifles into outliers.
    pub least_deviations: BTreeMap<String, f32>,
    /// Leaves out reference rows that lie far beyond the others.
    pub trim: bool,
    /// Where outliers begin.
    pub threshold: Threshold,
    /// Decides the order of rows.
    pub seed: u64,
    /// Lets another thread stop the training.
    #[serde(skip)]
    pub interrupt: Interrupt,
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
            Preset::Default => (Scaling::Whiten, Threshold::RULES[0].1),
            Preset::Paper => (Scaling::MinMax, Threshold::TwoSigma),
        };
        Self {
            preset,
            shape: None,
            topology: Topology::Hexagonal,
            toroidal: false,
            neighbourhood: Neighbourhood::Gaussian,
            metric: Metric::Euclidean,
            algorithm: None,
            epochs: None,
            sigma: None,
            learning_rate: None,
            scaling,
            regulariser: 0.5,
            least_deviations: BTreeMap::new(),
            trim: preset == Preset::Default,
            threshold,
            seed: 0,
            interrupt: Interrupt::default(),
        }
    }

    /// Refuses what is out of range or contradicts itself.
    pub fn check(&self) -> Result<(), Error> {
        let is_online = self.algorithm() == Algorithm::Online;
        let problem = match self.threshold {
            _ if self.epochs.is_some_and(|epochs| !(1..=MOST_EPOCHS).contains(&epochs)) => {
                format!("a map needs at least one epoch, and takes at most {MOST_EPOCHS}")
            }
            _ if self.sigma.is_some_and(|sigma| !(0.01..=1e4).contains(&sigma)) => {
                "sigma is a width from 0.01 to 10000 nodes".into()
            }
            _ if !(1e-3..=1e3).contains(&self.regulariser) => "the regulariser is from 0.001 to 1000".into(),
            _ if self.learning_rate.is_some_and(|rate| !(rate > 0.0 && rate <= 1.0)) => {
                "the learning rate is above 0 and up to 1".into()
            }
            _ if !is_online
                && (self.neighbourhood == Neighbourhood::MexicanHat || self.learning_rate.is_some()) =>
            {
                "the Mexican hat and a learning rate need the online algorithm".into()
            }
            Threshold::FalseRejection(share) if !(share > 0.0 && share <= 0.5) => {
                format!("the false rejection is a share above 0 and up to 0.5, such as 0.01, not {share}")
            }
            _ => return self.shape.map_or(Ok(()), |shape| self.lattice(shape).map(drop)),
        };
        Err(Error::Setting(problem))
    }

    pub(crate) fn lattice(&self, shape: Shape) -> Result<Lattice, Error> {
        Lattice::new(shape, self.topology, self.toroidal)
    }

    /// The algorithm that is used.
    pub fn algorithm(&self) -> Algorithm {
        let needs_online = self.preset == Preset::Paper
            || self.neighbourhood == Neighbourhood::MexicanHat
            || self.learning_rate.is_some();
        self.algorithm.unwrap_or(if needs_online { Algorithm::Online } else { Algorithm::MiniBatch })
    }

    /// Whether errors are weighted before they meet the threshold.
    pub fn is_weighted(&self) -> bool {
        matches!(
            (self.scaling, self.metric, self.threshold),
            (Scaling::Whiten, Metric::Euclidean, Threshold::FalseRejection(_))
        )
    }

    pub(crate) fn epochs_for(&self, lattice: Lattice, rows: usize) -> usize {
        self.epochs.unwrap_or(match self.algorithm() {
            Algorithm::Batch => BATCH_EPOCHS,
            // The 2σ rule judges by the training rows, which more passes would fit ever more closely.
            _ if self.preset == Preset::Paper && self.threshold == Threshold::TwoSigma => 1,
            _ => (ROWS_PER_NODE * lattice.nodes()).div_ceil(rows.max(1)),
        })
    }

    pub(crate) fn schedule(&self, lattice: Lattice) -> Schedule {
        match self.preset {
            Preset::Paper => Schedule::Asymptotic {
                sigma: self.sigma.unwrap_or(1.0),
                rate: self.learning_rate.unwrap_or(1.0),
            },
            Preset::Default => {
                let sigma = self.sigma.unwrap_or(((lattice.nodes() as f32).sqrt() / 8.0).max(1.0));
                let rate = self.learning_rate.unwrap_or(0.5);
                Schedule::Geometric {
                    sigma: [sigma, sigma.min(LAST_SIGMA)],
                    rate: [rate, rate.min(LAST_RATE)],
                }
            }
        }
    }
}
