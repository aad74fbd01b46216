//! From moments to a trained map, in one call or epoch by epoch.

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64Mcg;

use super::fit::{Reference, names};
use super::{Detector, Fitting, is_complete, threshold};
use crate::scaling::Scaler;
use crate::statistics::gather;
use crate::{Algorithm, Error, Map, Moments, Preset, Scaling, Settings, Shape, Sums, Threshold};

/// Multiplications spent on a wide table's covariance, and the rows for each column that it gets at least.
const COVARIANCE_WORK: usize = 1 << 30;
const ROWS_PER_COLUMN: usize = 10;
/// The most weights in a map.
const MOST_WEIGHTS: usize = 1 << 26;
/// The default map is at most this many times as long as it is wide.
const MOST_ELONGATION: f64 = 3.0;
/// With fewer, nodes would sit on single odd rows.
const FEWEST_ROWS_PER_NODE: f64 = 6.0;
/// A map of fewer nodes is too stiff, so up to this size it gets twice as many.
const SMALL_MAP: f64 = 24.0;
const MINI_BATCHES: usize = 40;
/// The share of the running sums that outlives a mini-batch.
const MEMORY: f64 = 0.6;
/// The share of batch updates after which σ has reached its end.
const SHRINKING: f32 = 0.75;

impl Detector {
    /// The start of batch training over a table that is split among workers. It flags nothing until it is calibrated.
    ///
    /// ```
    /// use leukos_som::{Detector, Moments, Settings};
    ///
    /// let rows: Vec<f32> = (0..600).flat_map(|step| [(step as f32).sin(), (step as f32).cos()]).collect();
    /// let (first, second) = rows.split_at(500);
    /// let mut moments = Moments::of(first, 2);
    /// moments.merge(&Moments::of(second, 2))?;
    /// let mut detector = Detector::untrained(&["x", "y"], &moments, &Settings::default())?;
    /// for epoch in 0..detector.epochs() {
    ///     let mut sums = detector.sums(first);
    ///     sums.merge(&detector.sums(second))?;
    ///     detector.update(&sums, epoch);
    /// }
    /// detector.calibrate(&rows, None)?;
    /// assert!(detector.score(&[0.0, 0.0])[0].outlier);
    /// # Ok::<(), leukos_som::Error>(())
    /// ```
    pub fn untrained(
        columns: &[impl AsRef<str>],
        moments: &Moments,
        settings: &Settings,
    ) -> Result<Self, Error> {
        let settings = Settings { algorithm: Some(Algorithm::Batch), ..settings.clone() };
        settings.check()?;
        if moments.rows == 0 || moments.mean.len() != columns.len() {
            return Err(Error::Rows("the moments are of no complete row, or of other columns".into()));
        }
        Self::started(names(columns)?, moments, moments.rows, &settings)
    }

    fn started(
        columns: Vec<String>,
        moments: &Moments,
        rows: usize,
        settings: &Settings,
    ) -> Result<Self, Error> {
        let least: Vec<f32> =
            columns.iter().map(|name| settings.least_deviations.get(name).copied().unwrap_or(0.0)).collect();
        let (scaler, spread) = Scaler::fit(settings, moments, &least);
        let by_rule = 5.0 * (rows as f64).sqrt();
        let (nodes, ratio) = match settings.preset {
            Preset::Paper => (by_rule, spread.elongation()),
            Preset::Default => {
                let most = rows as f64 / FEWEST_ROWS_PER_NODE;
                (by_rule.min(most.max((2.0 * most).min(SMALL_MAP))), spread.elongation().min(MOST_ELONGATION))
            }
        };
        let shape =
            settings.shape.unwrap_or_else(|| Shape::near(nodes, ratio, 1 + usize::from(settings.toroidal)));
        let lattice = settings.lattice(shape)?;
        if lattice.nodes() * columns.len() > MOST_WEIGHTS {
            return Err(Error::Setting(format!(
                "a {lattice} map of {} columns has more than {MOST_WEIGHTS} weights",
                columns.len()
            )));
        }
        let settings = Settings {
            shape: Some(shape),
            epochs: Some(settings.epochs_for(lattice, rows)),
            ..settings.clone()
        };
        let map = Map::spanning(lattice, settings.metric, &spread);
        let own_thresholds = if settings.threshold == Threshold::NodeMad { lattice.nodes() } else { 0 };
        let detector = Self::new(columns, scaler, map, Fitting { settings, ..Fitting::default() });
        Ok(Self { node_thresholds: vec![f32::MAX; own_thresholds], ..detector })
    }

    /// Its passes over the rows.
    pub fn epochs(&self) -> usize {
        self.fitting.settings.epochs.unwrap_or(1)
    }

    /// One worker's part of an epoch. Rows with a missing or infinite value are left out.
    pub fn sums(&self, rows: &[f32]) -> Sums {
        let dimensions = self.columns.len();
        let complete =
            (0..rows.len() / dimensions).filter(|row| is_complete(&rows[row * dimensions..][..dimensions]));
        let complete = (!is_complete(rows)).then(|| gather(rows, dimensions, complete));
        self.map.sums(&self.scaler.apply(complete.as_deref().unwrap_or(rows)))
    }

    /// Ends an epoch, counted from 0, with the merged sums of all rows.
    ///
    /// # Panics
    /// If the sums are of a map of another size.
    pub fn update(&mut self, sums: &Sums, epoch: usize) {
        self.step(sums, epoch, self.epochs());
    }

    /// Sets the threshold and the hits from a sample of the rows. The false rejection holds exactly for
    /// rows that were kept out of training, and closely where each node has won hundreds.
    pub fn calibrate(&mut self, rows: &[f32], labels: Option<&[String]>) -> Result<(), Error> {
        let settings = self.fitting.settings.clone();
        let reference = Reference::complete(&self.columns, rows, labels, &settings)?;
        let held_out = threshold::held_out(&reference, &settings, |part| {
            Ok(self.clone().weigh(&part.rows, &part.labels))
        })?;
        *self = self.clone().weigh(&reference.rows, &reference.labels);
        self.describe(&reference, held_out);
        Ok(())
    }

    fn step(&mut self, sums: &Sums, step: usize, steps: usize) {
        let (settings, done) = (&self.fitting.settings, (step as f32 + 0.5) / (SHRINKING * steps as f32));
        let [sigma, _] = settings.schedule(self.map.lattice()).at(done.min(1.0));
        self.map.update(sums, settings.neighbourhood, sigma);
        self.unwhitened.take();
    }

    /// Scaling and a map, with no threshold, for complete rows in random order.
    pub(crate) fn trained(columns: &[String], rows: &[f32], settings: &Settings) -> Result<Self, Error> {
        let (dimensions, count) = (columns.len(), rows.len() / columns.len());
        let sampled = match (settings.algorithm(), settings.scaling) {
            (Algorithm::Batch, _) | (_, Scaling::MinMax) => count,
            _ => count.min((COVARIANCE_WORK / dimensions.pow(2)).max(ROWS_PER_COLUMN * dimensions)),
        };
        let moments = Moments::of(&rows[..sampled * dimensions], dimensions);
        let mut detector = Self::started(columns.into(), &moments, count, settings)?;
        let (scaled, epochs) = (detector.scaler.apply(rows), detector.epochs());
        let goes_on = |_: &usize| !settings.interrupt.is_raised();
        match settings.algorithm() {
            Algorithm::Online => {
                let (mut order, mut random) =
                    (Vec::from_iter(0..count), Pcg64Mcg::seed_from_u64(settings.seed));
                let later = std::iter::repeat_with(move || {
                    order.shuffle(&mut random);
                    order.clone()
                });
                let schedule = settings.schedule(detector.map.lattice());
                detector.map.train(
                    &scaled,
                    (0..count).chain(later.flatten()).take_while(goes_on),
                    count * epochs,
                    settings.neighbourhood,
                    schedule,
                );
            }
            Algorithm::Batch => (0..epochs)
                .take_while(goes_on)
                .for_each(|epoch| detector.update(&detector.map.sums(&scaled), epoch)),
            Algorithm::MiniBatch => detector.train_in_mini_batches(&scaled),
        }
        if settings.interrupt.is_raised() { Err(Error::Interrupted) } else { Ok(detector) }
    }

    fn train_in_mini_batches(&mut self, scaled: &[f32]) {
        let (dimensions, count) = (self.columns.len(), scaled.len() / self.columns.len());
        let parts = MINI_BATCHES.div_ceil(self.epochs()).min(count);
        let (steps, mut running) = (parts * self.epochs(), self.map.sums(&[]));
        let interrupt = self.fitting.settings.interrupt.clone();
        for step in (0..steps).take_while(|_| !interrupt.is_raised()) {
            let [start, end] = [step % parts, step % parts + 1].map(|part| part * count / parts * dimensions);
            running.blend(MEMORY.min(1.0 - 1.0 / parts as f64), &self.map.sums(&scaled[start..end]));
            self.step(&running, step, steps);
        }
    }
}
