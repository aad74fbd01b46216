//! A map with scaling and a threshold, and its judgement of rows.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::OnceLock;

use fearless_simd::{Level, dispatch};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::map::ROWS_PER_TASK;
use crate::scaling::Scaler;
use crate::{Hit, Map, Settings};

mod fit;
mod gaps;
mod labels;
mod steps;
mod strays;
mod threshold;
mod weighting;

pub(crate) use fit::Reference;
use gaps::Unwhitened;
pub(crate) use threshold::FOLDS;
pub(crate) use weighting::Weighting;

/// The most columns that a detector takes.
pub const MOST_COLUMNS: usize = 4096;
/// Squares of larger values, summed, would overflow a 32-bit float.
const LARGEST_VALUE: f32 = 1e17;

/// How a detector was made, and what it saw.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Fitting {
    /// The settings, with the shape and epochs that were used.
    pub settings: Settings,
    /// Rows that count as normal.
    pub rows: usize,
    /// Further rows, which lay far beyond the others and were left out.
    pub strays: usize,
    /// The normal rows' mean quantization error.
    pub mean_error: f32,
    /// The share of them whose two nearest nodes do not touch, in a sample of 1,000.
    pub topographic_error: Option<f32>,
    /// Evenly spaced quantiles of their scores times the threshold, for drawing.
    pub errors: Vec<f32>,
    /// How many of them each node won, by label. Rows without labels are under the empty one.
    pub hits: BTreeMap<String, Vec<u32>>,
}

/// Flags rows that lie far from every node of a map.
#[derive(Clone, Debug)]
pub struct Detector {
    pub(crate) columns: Vec<String>,
    pub(crate) scaler: Scaler,
    pub(crate) map: Map,
    pub(crate) threshold: f32,
    /// Empty where all nodes have `threshold`.
    pub(crate) node_thresholds: Vec<f32>,
    pub(crate) weighting: Option<Weighting>,
    pub(crate) fitting: Fitting,
    /// Conditions under which the reference was measured. They are stored for the caller.
    pub conditions: BTreeMap<String, f64>,
    unwhitened: OnceLock<Unwhitened>,
}

/// The judgement of one row.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Verdict {
    /// `None` for a row with an infinite value, or with half of its values missing.
    pub hit: Option<Hit>,
    /// The error over the threshold: above 1 is an outlier. NaN without a hit. With the default scaling, distance and
    /// threshold, the error is weighted by what is usual at the node, and raised for extreme values.
    pub score: f32,
    /// Also true without a hit: what cannot be scored is never an inlier.
    pub outlier: bool,
}

/// A column in which a row departs from its nearest node.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Deviation {
    /// Position in [`Detector::columns`].
    pub column: usize,
    /// Whether the row is above the node.
    pub high: bool,
}

pub(crate) fn is_complete(values: &[f32]) -> bool {
    values.iter().fold(true, |all, value| all & (value.abs() < LARGEST_VALUE))
}

/// The share of a row's values that are present, if it can be scored.
fn present_share(row: &[f32]) -> Option<f32> {
    if is_complete(row) {
        return Some(1.0);
    }
    let present = row.iter().filter(|value| !value.is_nan()).count();
    (2 * present > row.len() && !row.iter().any(|value| value.abs() >= LARGEST_VALUE))
        .then(|| present as f32 / row.len() as f32)
}

impl Detector {
    /// With no threshold yet.
    pub(crate) fn new(columns: Vec<String>, scaler: Scaler, map: Map, fitting: Fitting) -> Self {
        let (node_thresholds, weighting, conditions, unwhitened) = Default::default();
        Self {
            columns,
            scaler,
            map,
            threshold: f32::MAX,
            node_thresholds,
            weighting,
            fitting,
            conditions,
            unwhitened,
        }
    }

    /// The columns that rows must have, in order.
    pub fn columns(&self) -> &[String] {
        &self.columns
    }

    /// The map, whose weights are in scaled units.
    pub fn map(&self) -> &Map {
        &self.map
    }

    /// The nodes' weights in the columns' own units, one node after another.
    pub fn prototypes(&self) -> Vec<f32> {
        let columns = (0..self.columns.len()).cycle();
        columns
            .zip(&self.unwhitened().weights)
            .map(|(column, &weight)| self.scaler.restore(column, weight))
            .collect()
    }

    /// Rows in the map's units. Gaps are filled as scoring fills them.
    pub fn scale(&self, rows: &[f32]) -> Vec<f32> {
        self.scaler.apply(&self.filled(rows)).into()
    }

    /// The error above which a row is an outlier. With a threshold for each node, it is that of nodes with few rows.
    pub fn threshold(&self) -> f32 {
        self.threshold
    }

    /// How the detector was made.
    pub fn fitting(&self) -> &Fitting {
        &self.fitting
    }

    /// Judges each row, on all cores. A row with gaps (NaN) is judged by the values that it has.
    pub fn score(&self, rows: &[f32]) -> Vec<Verdict> {
        let mut verdicts = vec![Verdict::default(); rows.len() / self.columns.len()];
        self.score_into(rows, &mut verdicts, |verdict| verdict);
        verdicts
    }

    /// As [`Detector::score`], but keeps only what `take` takes of each verdict.
    pub fn score_into<T: Send>(&self, rows: &[f32], results: &mut [T], take: impl Fn(Verdict) -> T + Sync) {
        self.assess(rows, results, |assessed| {
            take(match assessed.filter(|(hit, error)| (hit.error + error).is_finite()) {
                Some((hit, error)) => {
                    let threshold = *self.node_thresholds.get(hit.node).unwrap_or(&self.threshold);
                    Verdict { hit: Some(hit), score: error / threshold, outlier: error > threshold }
                }
                None => Verdict { hit: None, score: f32::NAN, outlier: true },
            })
        })
    }

    /// Gives `take` each row's hit, and the error that thresholds are for.
    fn assess<T: Send>(
        &self,
        rows: &[f32],
        results: &mut [T],
        take: impl Fn(Option<(Hit, f32)>) -> T + Sync,
    ) {
        let (dimensions, search, weights) = (self.columns.len(), self.map.search(), self.map.weights());
        let tasks = results.par_chunks_mut(ROWS_PER_TASK).zip(rows.par_chunks(ROWS_PER_TASK * dimensions));
        tasks.for_each(|(results, rows)| {
            let (filled, hits) = (self.filled(rows), &mut [Hit::default(); ROWS_PER_TASK][..results.len()]);
            let scaled = self.scaler.apply(&filled);
            search.run(Level::new(), &scaled, hits);
            dispatch!(Level::new(), simd => {
                let kernel = self.weighting.as_ref().map(|weighting| weighting.kernel(simd));
                for ((result, hit), first) in results.iter_mut().zip(&*hits).zip((0..).step_by(dimensions)) {
                    let completion = match filled {
                        Cow::Borrowed(_) => Some(1.0),
                        Cow::Owned(_) => present_share(&rows[first..][..dimensions]).map(|share| self.map.metric().completion(share)),
                    };
                    let Some(completion) = completion else {
                        *result = take(None);
                        continue;
                    };
                    let hit = Hit { error: completion * hit.error, ..*hit };
                    let error = match &kernel {
                        Some(kernel) => kernel.error(&filled[first..], &scaled[first..], weights, hit.node, completion),
                        None => hit.error,
                    };
                    *result = take(Some((hit, error)));
                }
            })
        });
    }

    /// Of complete rows.
    fn errors(&self, rows: &[f32]) -> Vec<(Hit, f32)> {
        let mut errors = vec![Default::default(); rows.len() / self.columns.len()];
        self.assess(rows, &mut errors, |assessed| assessed.unwrap_or((Hit::default(), f32::MAX)));
        errors
    }

    /// The columns that make up most of a row's distance from `node`, largest first; at most three.
    pub fn deviations(&self, row: &[f32], node: usize) -> Vec<Deviation> {
        let mut standardised = vec![0.0; row.len()];
        self.scaler.standardise(row, &mut standardised);
        let weights = &self.unwhitened().weights[node * row.len()..];
        let gaps = self
            .map
            .metric()
            .prepare(&standardised, row.len())
            .iter()
            .zip(weights)
            .map(|(value, weight)| value - weight)
            .collect::<Vec<_>>();
        let mut gaps: Vec<(usize, f32)> =
            gaps.into_iter().enumerate().filter(|(_, gap)| !gap.is_nan()).collect();
        gaps.sort_by(|a, b| b.1.abs().total_cmp(&a.1.abs()));
        let notable = gaps.iter().take(3).filter(|(_, gap)| gap.abs() >= gaps[0].1.abs() / 2.0);
        notable.map(|&(column, gap)| Deviation { column, high: gap > 0.0 }).collect()
    }
}
