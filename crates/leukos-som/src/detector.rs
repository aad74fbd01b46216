//! A map with scaling and a threshold: fitting it, and judging rows.

use std::collections::BTreeMap;

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::scaling::Scaler;
use crate::statistics::{Spread, mean_and_deviation};
use crate::{Error, Hit, Lattice, Map, Preset, Settings, Threshold};

const FEWEST_ROWS: usize = 10;
const MOST_COLUMNS: usize = 4096;
/// Squares of larger values, summed, would overflow a 32-bit float.
const LARGEST_VALUE: f32 = 1e17;
const FOLDS: usize = 5;
/// Held-out rows beyond which more folds would barely move the threshold.
const ENOUGH_HELD_OUT: usize = 10_000;
const KEPT_ERRORS: usize = 2000;

/// How a detector was made, and what it saw.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fitting {
    /// The settings, with the shape and epochs that were used.
    pub settings: Settings,
    /// Rows trained on.
    pub rows: usize,
    /// Their mean quantization error.
    pub mean_error: f32,
    /// Evenly spaced quantiles of their errors, for drawing.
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
    pub(crate) fitting: Fitting,
    /// Conditions under which the reference was measured. They are stored for the caller.
    pub conditions: BTreeMap<String, f64>,
}

/// The judgement of one row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Verdict {
    /// `None` for a row with a missing or infinite value.
    pub hit: Option<Hit>,
    /// The error over the threshold: above 1 is an outlier. NaN without a hit.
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

impl Detector {
    /// Fits on reference rows, leaving out those with a missing or infinite value.
    ///
    /// # Panics
    /// If `labels` does not have one entry for each row.
    pub fn fit(
        columns: &[impl AsRef<str>],
        rows: &[f32],
        labels: Option<&[String]>,
        settings: &Settings,
    ) -> Result<Self, Error> {
        settings.check()?;
        let dimensions = columns.len();
        if !(1..=MOST_COLUMNS).contains(&dimensions) {
            return Err(Error::Rows(format!("a map takes 1 to {MOST_COLUMNS} columns, not {dimensions}")));
        }
        let label = |row: usize| labels.map_or("", |labels| &labels[row]);
        let chosen = choose_rows(rows, dimensions, label, settings);
        let rows: Vec<f32> =
            chosen.iter().flat_map(|&row| &rows[row * dimensions..][..dimensions]).copied().collect();
        if chosen.len() < FEWEST_ROWS {
            let balanced = if labels.is_some() && settings.preset == Preset::Paper {
                " once labels are balanced"
            } else {
                ""
            };
            return Err(Error::Rows(format!(
                "a map needs {FEWEST_ROWS} complete rows, and there are {}{balanced}",
                chosen.len()
            )));
        }
        if rows.chunks(dimensions).all(|row| row == &rows[..dimensions]) {
            return Err(Error::Rows("all rows are the same".into()));
        }

        let least =
            columns.iter().map(|name| settings.least_deviations.get(name.as_ref()).copied().unwrap_or(0.0));
        let scaler = Scaler::fit(settings.scaling, &rows, &least.collect::<Vec<_>>());
        let scaled = scaler.apply(&rows);
        let spread = Spread::of(&scaled, dimensions);
        let lattice = settings.shape.unwrap_or_else(|| Lattice::for_rows(chosen.len(), spread.elongation()));
        let settings = Settings {
            shape: Some(lattice),
            epochs: Some(settings.epochs_for(lattice, chosen.len())),
            ..settings.clone()
        };
        let start = Map::spanning(lattice, &spread);
        let (map, calibrated) = rayon::join(
            || trained(&start, &scaled, (0..chosen.len()).collect(), &settings),
            || match settings.threshold {
                Threshold::FalseRejection(share) => {
                    Some(held_out_threshold(&start, &scaled, share, &settings))
                }
                Threshold::TwoSigma => None,
            },
        );

        let hits = map.hits(&scaled);
        let (mean, deviation) = mean_and_deviation(hits.iter().map(|hit| hit.error));
        // A reference of few distinct rows is fitted exactly, up to rounding.
        let rounding = 1e-4 * spread.components[0].variance.sqrt() as f32;
        let threshold =
            calibrated.unwrap_or((mean + 2.0 * deviation) as f32).max(rounding).max(f32::MIN_POSITIVE);
        let mut fitting = Fitting {
            settings,
            rows: hits.len(),
            mean_error: mean as f32,
            errors: quantiles(&hits),
            hits: BTreeMap::new(),
        };
        for (&row, hit) in chosen.iter().zip(&hits) {
            fitting.hits.entry(label(row).into()).or_insert_with(|| vec![0; lattice.nodes()])[hit.node] += 1;
        }
        let columns = columns.iter().map(|name| name.as_ref().into()).collect();
        Ok(Self { columns, scaler, map, threshold, fitting, conditions: BTreeMap::new() })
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
        self.scaler.invert(&self.map.weights())
    }

    /// The quantization error above which a row is an outlier.
    pub fn threshold(&self) -> f32 {
        self.threshold
    }

    /// How the detector was made.
    pub fn fitting(&self) -> &Fitting {
        &self.fitting
    }

    /// Judges each row, on all cores.
    pub fn score(&self, rows: &[f32]) -> Vec<Verdict> {
        let judge = |(row, hit): (&[f32], Hit)| match is_complete(row) && hit.error.is_finite() {
            true => Verdict {
                hit: Some(hit),
                score: hit.error / self.threshold,
                outlier: hit.error > self.threshold,
            },
            false => Verdict { hit: None, score: f32::NAN, outlier: true },
        };
        rows.chunks(self.columns.len()).zip(self.map.hits(&self.scaler.apply(rows))).map(judge).collect()
    }

    /// The columns that make up most of a row's distance from `node`, largest first; at most three.
    /// `prototypes` is what [`Detector::prototypes`] gave.
    pub fn deviations(&self, row: &[f32], node: usize, prototypes: &[f32]) -> Vec<Deviation> {
        let prototype = &prototypes[node * row.len()..];
        let mut gaps: Vec<(usize, f32)> = (0..row.len())
            .map(|column| (column, (row[column] - prototype[column]) / self.scaler.scale[column]))
            .collect();
        gaps.sort_by(|a, b| b.1.abs().total_cmp(&a.1.abs()));
        let notable = gaps.iter().take(3).filter(|(_, gap)| gap.abs() >= gaps[0].1.abs() / 2.0);
        notable.map(|&(column, gap)| Deviation { column, high: gap > 0.0 }).collect()
    }
}

fn is_complete(row: &[f32]) -> bool {
    row.iter().all(|value| value.abs() < LARGEST_VALUE)
}

/// The complete rows in random order. The paper's preset keeps equally many of each label.
fn choose_rows<'a>(
    rows: &[f32],
    dimensions: usize,
    label: impl Fn(usize) -> &'a str,
    settings: &Settings,
) -> Vec<usize> {
    let mut chosen: Vec<usize> = rows
        .chunks_exact(dimensions)
        .enumerate()
        .filter(|(_, row)| is_complete(row))
        .map(|(index, _)| index)
        .collect();
    chosen.shuffle(&mut Pcg64Mcg::seed_from_u64(settings.seed));
    if settings.preset == Preset::Paper {
        let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
        chosen.iter().for_each(|&row| *counts.entry(label(row)).or_default() += 1);
        let smallest = counts.values().min().copied().unwrap_or(0);
        chosen.retain(|&row| {
            let left = counts.entry(label(row)).or_default();
            *left -= 1;
            *left < smallest
        });
    }
    chosen
}

/// Trains a copy of `start` on the numbered rows, in a new order each epoch.
fn trained(start: &Map, rows: &[f32], mut order: Vec<usize>, settings: &Settings) -> Map {
    let mut random = Pcg64Mcg::seed_from_u64(settings.seed);
    let steps = order.len().saturating_mul(settings.epochs_for(start.lattice(), order.len()));
    let epochs = std::iter::repeat_with(move || {
        order.shuffle(&mut random);
        order.clone()
    });
    let mut map = start.clone();
    map.train(rows, epochs.flatten(), steps, settings.schedule(start.lattice()));
    map
}

/// The error that `share` of new reference rows exceed, estimated with maps that did not see them.
fn held_out_threshold(start: &Map, rows: &[f32], share: f64, settings: &Settings) -> f32 {
    let dimensions = start.dimensions();
    let count = rows.len() / dimensions;
    let folds = (ENOUGH_HELD_OUT * FOLDS).div_ceil(count).min(FOLDS);
    let errors_of = |fold: usize| {
        let held = fold * count / FOLDS..(fold + 1) * count / FOLDS;
        let map = trained(start, rows, (0..held.start).chain(held.end..count).collect(), settings);
        map.hits(&rows[held.start * dimensions..held.end * dimensions]).into_iter().map(|hit| hit.error)
    };
    let mut errors: Vec<f32> = (0..folds).into_par_iter().flat_map_iter(errors_of).collect();
    // The conformal rank: a new row exceeds it with probability `share` at most, given enough rows.
    let rank = (((errors.len() + 1) as f64 * (1.0 - share)).ceil() as usize).min(errors.len());
    *errors.select_nth_unstable_by(rank - 1, f32::total_cmp).1
}

fn quantiles(hits: &[Hit]) -> Vec<f32> {
    let mut errors: Vec<f32> = hits.iter().map(|hit| hit.error).collect();
    errors.sort_unstable_by(f32::total_cmp);
    let kept = errors.len().min(KEPT_ERRORS);
    (0..kept).map(|index| errors[(2 * index + 1) * errors.len() / (2 * kept)]).collect()
}
