//! Rows that are taken as normal: all of them, or an even sample of very many.

use std::path::Path;

use leukos_som::{Detector, Preset, Settings};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::FOCUS_TESTED;
use crate::phase::{FEATURES, Optics, is_blurred};
use crate::{Error, Progress, Result};

/// Defocus shows less in any one feature than in how they go together.
const PHASE_REGULARISER: f64 = 0.1;
/// More rows, or values, than these teach a map nothing more.
const MOST_ROWS: usize = 500_000;
const MOST_VALUES: usize = 32 << 20;

/// Gathers rows to fit a detector on.
pub struct ReferenceRows {
    pub(crate) columns: Vec<String>,
    pub(crate) values: Vec<f32>,
    /// Empty, or one for each row.
    pub(crate) labels: Vec<String>,
    /// For each row; NaN where it is not known.
    pub(crate) defocus: Vec<f32>,
    /// The rows that were offered.
    pub(crate) seen: usize,
    /// The rows have been screened or reviewed, so none is left out again.
    pub(crate) screened: bool,
    optics: Option<Optics>,
    random: Pcg64Mcg,
}

impl ReferenceRows {
    /// With no rows yet.
    pub fn new(columns: Vec<String>) -> Self {
        let (values, labels, defocus, seen, screened, optics) = Default::default();
        Self { columns, values, labels, defocus, seen, screened, optics, random: Pcg64Mcg::seed_from_u64(0) }
    }

    pub(crate) fn len(&self) -> usize {
        self.defocus.len()
    }

    pub(crate) fn labels(&self) -> Option<&[String]> {
        (!self.labels.is_empty()).then_some(&self.labels[..])
    }

    /// Reservoir sampling: every row has the same chance to be among those kept.
    pub fn add(&mut self, row: &[f32], label: Option<String>, defocus: f32) {
        self.seen += 1;
        if self.len() < MOST_ROWS.min(MOST_VALUES / row.len()) {
            self.values.extend(row);
            self.labels.extend(label);
            self.defocus.push(defocus);
        } else if let Some(place) =
            Some(self.random.random_range(0..self.seen)).filter(|&place| place < self.len())
        {
            self.values[place * row.len()..][..row.len()].copy_from_slice(row);
            self.labels.get_mut(place).into_iter().zip(label).for_each(|(kept, label)| *kept = label);
            self.defocus[place] = defocus;
        }
    }

    /// Notes the optics of rows from `source`, and refuses a second instrument.
    pub fn measured_with(&mut self, optics: Optics, source: &Path) -> Result<()> {
        let first = *self.optics.get_or_insert(optics);
        if first.matches(optics) {
            return Ok(());
        }
        Err(Error::unsuitable(
            source,
            format!("has cells measured with {optics}, but others with {first}"),
            "fit one detector for each instrument",
        ))
    }

    pub(crate) fn retain_columns(&mut self, kept: &[bool]) {
        let (mut for_columns, mut for_values) = (kept.iter(), kept.iter().cycle());
        self.columns.retain(|_| for_columns.next() == Some(&true));
        self.values.retain(|_| for_values.next() == Some(&true));
    }

    /// Leaves out the cells that fail the focus test, and says whether it applies. It does not where most fail.
    fn keep_focused(&mut self, progress: &dyn Progress) -> bool {
        let passes: Vec<bool> = self.defocus.iter().map(|&defocus| !is_blurred(defocus)).collect();
        let (tested, failed) = (
            self.defocus.iter().filter(|defocus| !defocus.is_nan()).count(),
            passes.iter().filter(|passes| !**passes).count(),
        );
        if self.screened && failed > 0 {
            // A person has accepted cells that the test would flag.
            return false;
        }
        if 2 * failed > tested {
            progress.note("Most of the reference's cells fail the focus test. They are taken as normal, and the test will flag no cell.");
            return false;
        }
        let (mut for_values, mut for_labels) =
            (passes.iter().flat_map(|passes| std::iter::repeat_n(passes, self.columns.len())), passes.iter());
        self.values.retain(|_| for_values.next() == Some(&true));
        self.labels.retain(|_| for_labels.next() == Some(&true));
        self.defocus.retain(|&defocus| !is_blurred(defocus));
        tested > 0
    }

    /// The settings, with the regulariser and the least deviations of the phase features among the columns.
    pub fn suited(&self, settings: &Settings) -> Settings {
        let mut settings = Settings { trim: settings.trim && !self.screened, ..settings.clone() };
        for feature in
            FEATURES.iter().filter(|feature| self.columns.iter().any(|name| name == feature.column))
        {
            settings.regulariser = settings.regulariser.min(PHASE_REGULARISER);
            if feature.least_deviation > 0.0 {
                settings.least_deviations.entry(feature.column.into()).or_insert(feature.least_deviation);
            }
        }
        settings
    }

    /// Fits a new detector, or continues an `earlier` one. `source` is named if the rows are at fault.
    pub fn fit(
        &mut self,
        settings: &Settings,
        earlier: Option<Detector>,
        source: &Path,
        progress: &dyn Progress,
    ) -> Result<Detector> {
        progress.begin("Fitting the map", 0);
        let settings = earlier.as_ref().map_or(settings, |earlier| &earlier.fitting().settings).clone();
        let focus_tested = settings.preset != Preset::Paper && self.keep_focused(progress);
        let fitted = match earlier {
            Some(mut detector) => detector.continue_fit(&self.values, self.labels()).map(|()| detector),
            None => Detector::fit(&self.columns, &self.values, self.labels(), &self.suited(&settings)),
        };
        let mut detector = fitted.map_err(|error| Error::of_map(error, source))?;
        let optics = self.optics.iter().flat_map(|optics| optics.to_conditions());
        for (name, value) in optics.chain(focus_tested.then(|| (FOCUS_TESTED.into(), 1.0))) {
            detector.conditions.entry(name).or_insert(value);
        }
        Ok(detector)
    }
}
