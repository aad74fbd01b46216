//! Where outliers begin, and the record of a fit.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use rayon::prelude::*;

use super::{Detector, Reference};
use crate::statistics::{mean_and_deviation, quantiles};
use crate::{Error, Hit, Settings, Threshold};

pub const FOLDS: usize = 5;
/// Held-out rows beyond which more folds would barely move the threshold.
const ENOUGH_HELD_OUT: usize = 10_000;
const KEPT_ERRORS: usize = 2000;
const TOPOGRAPHY_ROWS: usize = 1000;
/// 3.5 standard deviations, in median absolute deviations.
const MADS: f32 = 3.5 * 1.4826;
/// A node with fewer rows borrows its neighbours'.
const FEWEST_NODE_ROWS: usize = 30;

/// The error that the false rejection's share of new rows exceeds, by maps that `train` makes without them.
/// It ends a range of errors that so many rows cannot tell from it.
pub fn held_out(
    reference: &Reference,
    settings: &Settings,
    train: impl Fn(&Reference) -> Result<Detector, Error> + Sync,
) -> Result<Option<RangeInclusive<f32>>, Error> {
    let Threshold::FalseRejection(share) = settings.threshold else { return Ok(None) };
    let errors_of = |fold: usize| {
        let (held, others) = reference.fold(fold, FOLDS);
        Ok(train(&others)?.errors(held))
    };
    let wanted = ENOUGH_HELD_OUT.max((20.0 / share) as usize).min(reference.labels.len());
    let folds = (0..(wanted * FOLDS).div_ceil(reference.labels.len())).into_par_iter();
    let hits = folds.map(errors_of).collect::<Result<Vec<_>, Error>>()?;
    let mut errors: Vec<f32> = hits.iter().flatten().map(|(_, error)| *error).collect();
    // The conformal rank: a new row exceeds it with probability `share` at most, given enough rows.
    let rank = (((errors.len() + 1) as f64 * (1.0 - share)).ceil() as usize).min(errors.len());
    let chance = (2.0 * ((errors.len() - rank) as f64).sqrt()).ceil() as usize;
    errors.sort_unstable_by(f32::total_cmp);
    Ok(Some(errors[(rank - 1).saturating_sub(chance)]..=errors[rank - 1]))
}

fn median_plus_mads(errors: &[f32]) -> f32 {
    let [median] = quantiles(errors.iter().copied(), [0.5]);
    median + MADS * quantiles(errors.iter().map(|error| (error - median).abs()), [0.5])[0]
}

/// Evenly spaced quantiles.
fn spaced(mut errors: Vec<f32>, count: usize) -> Vec<f32> {
    errors.sort_unstable_by_key(|error| error.to_bits());
    (0..count).map(|index| errors[(2 * index + 1) * errors.len() / (2 * count)]).collect()
}

impl Detector {
    /// Records how the map fits the reference, and sets the thresholds.
    pub(super) fn describe(&mut self, reference: &Reference, held_out: Option<RangeInclusive<f32>>) {
        let (hits, errors): (Vec<Hit>, Vec<f32>) = self.errors(&reference.rows).into_iter().unzip();
        let ((mean, deviation), nodes) =
            (mean_and_deviation(hits.iter().map(|hit| hit.error)), self.map.lattice().nodes());
        // A reference of few distinct rows is fitted exactly, up to rounding.
        let rounding = (1e-4 * self.map.metric().distance(self.map.node(0), self.map.node(nodes - 1)))
            .max(f32::MIN_POSITIVE);
        let by_node = self.fitting.settings.threshold == Threshold::NodeMad;
        let by_rule = if by_node { median_plus_mads(&errors) } else { (mean + 2.0 * deviation) as f32 };
        // Where the choice is free, the reference's own strangest row is flagged.
        let strangest = errors.iter().copied().fold(0.0, f32::max).next_down();
        self.threshold = held_out
            .map_or(by_rule, |range| if range.contains(&strangest) { strangest } else { *range.end() })
            .clamp(rounding, f32::MAX);
        if by_node {
            self.node_thresholds =
                self.thresholds_by_node(&hits).map(|threshold| threshold.max(rounding)).collect();
        }

        let mut by_label = BTreeMap::new();
        for (&label, hit) in reference.labels.iter().zip(&hits) {
            by_label.entry(label).or_insert_with(|| vec![0; nodes])[hit.node] += 1;
        }
        let sample =
            self.scaler.apply(&reference.rows[..hits.len().min(TOPOGRAPHY_ROWS) * self.columns.len()]);
        self.fitting.topographic_error = Some(self.map.topographic_error(&sample));
        self.fitting.hits =
            by_label.into_iter().map(|(label, hits)| (reference.classes[label].into(), hits)).collect();
        (self.fitting.rows, self.fitting.mean_error) = (hits.len(), mean as f32);
        let on_one_scale = |(error, hit): (f32, &Hit)| {
            self.node_thresholds.get(hit.node).map_or(error, |own| error * self.threshold / own)
        };
        self.fitting.errors = spaced(
            errors.into_iter().zip(&hits).take(5 * KEPT_ERRORS).map(on_one_scale).collect(),
            hits.len().min(KEPT_ERRORS),
        );
    }

    fn thresholds_by_node(&self, hits: &[Hit]) -> impl Iterator<Item = f32> {
        let lattice = self.map.lattice();
        let mut errors = vec![Vec::new(); lattice.nodes()];
        hits.iter().for_each(|hit| errors[hit.node].push(hit.error));
        (0..lattice.nodes()).map(move |node| {
            let mut own = errors[node].clone();
            if own.len() < FEWEST_NODE_ROWS {
                own.extend(lattice.neighbours(node).flat_map(|other| &errors[other]));
            }
            if own.len() < FEWEST_NODE_ROWS { self.threshold } else { median_plus_mads(&own) }
        })
    }

    /// Takes in an earlier fit's record and thresholds, each side weighted by its rows.
    pub(super) fn pool_with(&mut self, earlier: &Self) {
        let (own, theirs) = (&mut self.fitting, &earlier.fitting);
        let share = theirs.rows as f32 / (own.rows + theirs.rows) as f32;
        let pool = |own: &mut f32, theirs: f32| *own = (1.0 - share) * *own + share * theirs;
        pool(&mut self.threshold, earlier.threshold);
        self.node_thresholds
            .iter_mut()
            .zip(&earlier.node_thresholds)
            .for_each(|(own, &theirs)| pool(own, theirs));
        pool(&mut own.mean_error, theirs.mean_error);
        own.topographic_error
            .iter_mut()
            .zip(theirs.topographic_error)
            .for_each(|(own, theirs)| pool(own, theirs));
        let kept = (own.rows + theirs.rows).min(KEPT_ERRORS);
        let of_theirs = if theirs.errors.is_empty() { 0 } else { (share * kept as f32) as usize };
        own.errors = spaced(
            [spaced(own.errors.clone(), kept - of_theirs), spaced(theirs.errors.clone(), of_theirs)].concat(),
            kept,
        );
        for (label, hits) in &theirs.hits {
            let own = own.hits.entry(label.clone()).or_insert_with(|| vec![0; hits.len()]);
            own.iter_mut().zip(hits).for_each(|(own, hits)| *own = own.saturating_add(*hits));
        }
        own.rows += theirs.rows;
    }
}
