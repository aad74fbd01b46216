//! Outliers within the reference. A map would give them nodes, and they would set the threshold.

use super::{Detector, Reference};
use crate::statistics::{column_of, gather, quantiles};
use crate::{Error, Scaling, Settings, Shape};

/// With fewer rows, or fewer for each column, a tail cannot be told from chance.
const FEWEST_ROWS: usize = 100;
const FEWEST_ROWS_PER_COLUMN: usize = 5;
const SAMPLED_ROWS: usize = 5000;
/// The first rounds fit a coarse map on this share of the rows, those nearest to the last map. Later ones take in
/// all that are no strays, so that a population's thin end is won back.
const CORE: f64 = 0.9;
const CORE_ROUNDS: usize = 3;
/// Each round's most nodes. One node cannot hide strays by learning them, and more can follow several populations.
const NODES: [usize; 6] = [1, 1, 12, 48, 48, 48];
const ROWS_PER_NODE: usize = 50;
/// Strays begin where an exponential tail through two quantiles of the errors leaves a share `TAIL`.
const BULK: [f64; 2] = [0.6, 0.88];
const TAIL: f64 = 2e-4;
/// A heavier tail is followed in steps of this factor.
const STEP: f32 = 1.6;
/// This share of the rows, lying as densely as the rest, is a population.
const POPULATION: f64 = 0.05;

/// Whether each row is a stray. A label most of whose rows lie apart is a class, and has none.
pub fn find(reference: &Reference, settings: &Settings) -> Result<Vec<bool>, Error> {
    let (dimensions, count) = (reference.columns.len(), reference.labels.len());
    if count.min(SAMPLED_ROWS) < FEWEST_ROWS.max(FEWEST_ROWS_PER_COLUMN * dimensions) {
        return Ok(Vec::new());
    }
    let sample = &reference.rows[..count.min(SAMPLED_ROWS) * dimensions];
    let (core, errors) = core(&reference.columns, sample, settings)?;
    let (scaled, limit) = (core.scaler.apply(&reference.rows), end_of_tail(&errors));
    let mut strays: Vec<bool> = core.map.hits(&scaled).iter().map(|hit| hit.error > limit).collect();

    let mut balances = vec![0; reference.classes.len()];
    reference
        .labels
        .iter()
        .zip(&strays)
        .for_each(|(&label, &stray)| balances[label] += if stray { -1 } else { 1 });
    strays.iter_mut().zip(&reference.labels).for_each(|(stray, &label)| *stray &= balances[label] > 0);

    let apart: Vec<usize> = (0..count).filter(|&row| strays[row]).collect();
    let fewest = (POPULATION * count as f64) as usize;
    if apart.len() >= fewest {
        let nodes = (core.map.lattice().nodes() * apart.len()).div_ceil(count);
        let own =
            Settings { shape: Some(Shape::new(nodes, 1)?), scaling: Scaling::None, ..Settings::default() };
        let rows = gather(&scaled, dimensions, apart.iter().copied());
        let (hits, [usual]) =
            (Detector::trained(&reference.columns, &rows, &own)?.map.hits(&rows), quantiles(errors, [CORE]));
        if 2 * hits.iter().filter(|hit| hit.error <= 1.5 * usual).count() >= fewest.max(apart.len()) {
            apart.iter().zip(hits).for_each(|(&row, hit)| strays[row] = hit.error > limit);
        }
    }
    Ok(strays)
}

/// A coarse map of the most usual rows, and every row's error on it.
fn core(columns: &[String], rows: &[f32], settings: &Settings) -> Result<(Detector, Vec<f32>), Error> {
    let (dimensions, mut coarse) = (columns.len(), Settings { regulariser: 0.1, ..Settings::default() });
    let mut errors = vec![0.0; rows.len() / dimensions];
    for (column, name) in columns.iter().enumerate() {
        let values = column_of(rows, dimensions, column);
        let [low, median, high] = quantiles(values.clone(), [0.25, 0.5, 0.75]);
        // A column that mostly has one value would seem constant in the core, and its other values all strays.
        let others = values.clone().map(|value| (value - median).abs()).filter(|gap| *gap > 0.0);
        let spread = if low < median && median < high {
            (high - low) / 1.35
        } else {
            quantiles(others, [CORE])[0] / 2.0
        };
        let spread = spread.max(settings.least_deviations.get(name).copied().unwrap_or(1e-30));
        coarse.least_deviations.insert(name.clone(), spread);
        errors
            .iter_mut()
            .zip(values)
            .for_each(|(error, value)| *error += ((value - median) / spread).powi(2));
    }
    let mut fit = |round: usize| {
        let nodes = NODES[round].min(errors.len() / ROWS_PER_NODE);
        let limit = if round < CORE_ROUNDS {
            quantiles(errors.iter().copied(), [CORE])[0]
        } else {
            limit(errors.clone())
        };
        (coarse.shape, coarse.epochs) = (Some(Shape::new(nodes / nodes.isqrt(), nodes.isqrt())?), Some(2));
        let detector = Detector::trained(
            columns,
            &gather(rows, dimensions, (0..errors.len()).filter(|&row| errors[row] <= limit)),
            &coarse,
        )?;
        errors = detector.errors(rows).into_iter().map(|(_, error)| error).collect();
        Ok(detector)
    };
    let detector = (1..NODES.len()).try_fold(fit(0)?, |_, round| fit(round))?;
    Ok((detector, errors))
}

/// A tail that is heavier than exponential runs on past the limit, thinning as it goes. Strays come after a gap, or in numbers.
fn end_of_tail(errors: &[f32]) -> f32 {
    let (mut limit, [high]) = (limit(errors.into()), quantiles(errors.iter().copied(), [BULK[1]]));
    let between = |low: f32, high: f32| errors.iter().filter(|&&error| error > low && error <= high).count();
    let mut before = between(limit.midpoint(high).max(limit / STEP), limit);
    while (1..before).contains(&between(limit, STEP * limit)) && 2 * before > between(limit, f32::MAX) {
        (before, limit) = (between(limit, STEP * limit) + 1, STEP * limit);
    }
    limit
}

/// Strays raise the quantiles, so the limit is taken again without them.
fn limit(mut errors: Vec<f32>) -> f32 {
    let [more, fewer] = BULK.map(|share| 1.0 - share);
    (0..3).fold(f32::INFINITY, |limit, _| {
        errors.retain(|&error| error <= limit);
        let [low, high] = quantiles(errors.iter().copied(), BULK);
        // Where most rows are fitted exactly, there is no tail to judge by.
        if low > 1e-3 {
            high + (high - low).max(0.1 * high) * ((fewer / TAIL).ln() / (more / fewer).ln()) as f32
        } else {
            limit
        }
    })
}
