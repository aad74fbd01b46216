//! Fitting a detector on reference rows, and continuing on further ones.

use std::collections::BTreeSet;

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64Mcg;

use super::{Detector, MOST_COLUMNS, is_complete, present_share, strays, threshold};
use crate::statistics::{column_of, gather, quantiles};
use crate::{Algorithm, Error, Preset, Settings, Sums};

const FEWEST_ROWS: usize = 10;
/// Rounds in which further rows settle among the earlier ones.
const CONTINUED_EPOCHS: usize = 3;

/// Rows in random order, with their labels.
pub struct Reference<'a> {
    pub columns: Vec<String>,
    pub rows: Vec<f32>,
    /// Positions in `classes`, which for rows without labels holds the empty one.
    pub labels: Vec<usize>,
    pub classes: Vec<&'a str>,
}

impl<'a> Reference<'a> {
    /// The rows that can be scored. The paper's preset keeps equally many of each label.
    fn scorable(
        columns: Vec<String>,
        rows: &[f32],
        labels: Option<&'a [String]>,
        settings: &Settings,
    ) -> Result<Self, Error> {
        let (dimensions, count) = (columns.len(), rows.len() / columns.len());
        if labels.is_some_and(|labels| labels.len() != count) {
            return Err(Error::Rows("each row needs one label".into()));
        }
        let classes = labels.map_or(vec![""], |labels| {
            BTreeSet::from_iter(labels.iter().map(String::as_str)).into_iter().collect()
        });
        let label =
            |row: usize| labels.and_then(|labels| classes.binary_search(&&*labels[row]).ok()).unwrap_or(0);
        let mut chosen: Vec<usize> = (0..count).collect();
        if !is_complete(rows) {
            chosen.retain(|row| present_share(&rows[row * dimensions..][..dimensions]).is_some());
        }
        chosen.shuffle(&mut Pcg64Mcg::seed_from_u64(settings.seed));
        if settings.preset == Preset::Paper && labels.is_some() {
            let mut counts = vec![0; classes.len()];
            chosen.iter().for_each(|&row| counts[label(row)] += 1);
            let smallest = counts.iter().copied().filter(|&count| count > 0).min().unwrap_or(0);
            chosen.retain(|&row| {
                counts[label(row)] -= 1;
                counts[label(row)] < smallest
            });
        }
        Ok(Self {
            columns,
            labels: chosen.iter().map(|&row| label(row)).collect(),
            rows: gather(rows, dimensions, chosen),
            classes,
        })
    }

    /// Enough rows to fit a map on, with their gaps filled by a first one.
    pub fn complete(
        columns: &[impl AsRef<str>],
        rows: &[f32],
        labels: Option<&'a [String]>,
        settings: &Settings,
    ) -> Result<Self, Error> {
        settings.check()?;
        let mut reference = Self::scorable(names(columns)?, rows, labels, settings)?;
        let dimensions = columns.len();
        if reference.labels.len() < FEWEST_ROWS {
            let balanced = if labels.is_some() && settings.preset == Preset::Paper {
                " once labels are balanced"
            } else {
                ""
            };
            return Err(Error::Rows(format!(
                "a map needs {FEWEST_ROWS} rows with most of their values, and there are {}{balanced}",
                reference.labels.len()
            )));
        }
        if !is_complete(&reference.rows) {
            let mut rough = reference.rows.clone();
            for (column, name) in reference.columns.iter().enumerate() {
                let mut present =
                    column_of(&reference.rows, dimensions, column).filter(|value| !value.is_nan()).peekable();
                present.peek().ok_or_else(|| Error::Rows(format!("{name} has no values")))?;
                let [median] = quantiles(present, [0.5]);
                rough[column..]
                    .iter_mut()
                    .step_by(dimensions)
                    .filter(|value| value.is_nan())
                    .for_each(|value| *value = median);
            }
            // The first map has learned the medians, and the second what the first put in their place.
            for _ in 0..2 {
                rough =
                    Detector::trained(&reference.columns, &rough, settings)?.filled(&reference.rows).into();
            }
            reference.rows = rough;
        }
        if reference.rows.chunks(dimensions).all(|row| row == &reference.rows[..dimensions]) {
            return Err(Error::Rows("all rows are the same".into()));
        }
        Ok(reference)
    }

    /// The rows of one of `folds` parts, and all the others.
    pub fn fold(&self, fold: usize, folds: usize) -> (&[f32], Self) {
        let [start, end] = [fold, fold + 1].map(|fold| fold * self.labels.len() / folds);
        (
            &self.rows[start * self.columns.len()..end * self.columns.len()],
            self.without(|row| (start..end).contains(&row)),
        )
    }

    fn without(&self, is_left_out: impl Fn(usize) -> bool) -> Self {
        let kept: Vec<usize> = (0..self.labels.len()).filter(|&row| !is_left_out(row)).collect();
        let labels = kept.iter().map(|&row| self.labels[row]).collect();
        Self {
            columns: self.columns.clone(),
            rows: gather(&self.rows, self.columns.len(), kept),
            labels,
            classes: self.classes.clone(),
        }
    }
}

pub(super) fn names(columns: &[impl AsRef<str>]) -> Result<Vec<String>, Error> {
    match columns.len() {
        1..=MOST_COLUMNS => Ok(columns.iter().map(|name| name.as_ref().into()).collect()),
        count => Err(Error::Rows(format!("a map takes 1 to {MOST_COLUMNS} columns, not {count}"))),
    }
}

impl Detector {
    /// Fits on reference rows. A row is left out if it has an infinite value or lacks half of them.
    pub fn fit(
        columns: &[impl AsRef<str>],
        rows: &[f32],
        labels: Option<&[String]>,
        settings: &Settings,
    ) -> Result<Self, Error> {
        let all = Reference::complete(columns, rows, labels, settings)?;
        let strays = if settings.trim { strays::find(&all, settings)? } else { Vec::new() };
        let trimmed = strays.contains(&true).then(|| all.without(|row| strays[row]));
        let normal = trimmed.as_ref().unwrap_or(&all);
        // A batch map must be the one that workers would make, and they cannot know strays.
        let learned = if settings.algorithm() == Algorithm::Batch { &all } else { normal };
        let mut detector =
            Self::trained(&all.columns, &learned.rows, settings)?.weigh(&normal.rows, &normal.labels);
        let same_map = Settings { shape: detector.fitting.settings.shape, ..settings.clone() };
        let held_out = threshold::held_out(normal, settings, |part| {
            Ok(Self::trained(&all.columns, &part.rows, &same_map)?.weigh(&part.rows, &part.labels))
        })?;
        detector.describe(normal, held_out);
        detector.fitting.strays = all.labels.len() - normal.labels.len();
        Ok(detector)
    }

    /// Learns further rows, and keeps what it knew in proportion to the rows that taught it. The scaling and the lattice stay.
    pub fn continue_fit(&mut self, rows: &[f32], labels: Option<&[String]>) -> Result<(), Error> {
        let (earlier, settings) = (self.clone(), self.fitting.settings.clone());
        let mut reference = Reference::scorable(self.columns.clone(), rows, labels, &settings)?;
        if reference.labels.is_empty() {
            return Err(Error::Rows("there is no row with most of its values".into()));
        }
        reference.rows = self.filled(&reference.rows).into();
        *self = earlier.continued(&reference.rows);
        let held_out = threshold::held_out(&reference, &settings, |part| Ok(earlier.continued(&part.rows)))?;
        self.describe(&reference, held_out);
        self.pool_with(&earlier);
        Ok(())
    }

    fn continued(&self, rows: &[f32]) -> Self {
        let (settings, scaled, mut map) = (&self.fitting.settings, self.scaler.apply(rows), self.map.clone());
        let known = Sums::of_nodes(&map, self.node_hits().into_iter().map(f64::from).collect());
        let [sigma, _] = settings.schedule(map.lattice()).at(1.0);
        for _ in 0..CONTINUED_EPOCHS {
            // The known nodes are smooth already, so only the new rows reach their neighbours.
            let fresh = map.sums(&scaled);
            let mut moved = map.clone();
            moved.update(&fresh, settings.neighbourhood, sigma);
            let mut sums = Sums::of_nodes(&moved, fresh.counts().into());
            sums.blend(1.0, &known);
            map.update(&sums, crate::Neighbourhood::Bubble, 0.5);
        }
        let mut weighting = self.weighting.clone();
        if let Some(weighting) = &mut weighting {
            map.hits(&scaled).iter().for_each(|hit| weighting.vacancy[hit.node] = 0.0);
        }
        Self { map, weighting, unwhitened: Default::default(), ..self.clone() }
    }
}
