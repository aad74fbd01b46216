//! Fitting a detector on reference rows.

use std::path::{Path, PathBuf};

use leukos_io::{TABLE_EXTENSIONS, find_files, protect_inputs, write_file};
use leukos_som::{Detector, Preset, Settings, Threshold};

use super::columns::{is_informative, measurements};
use super::rows::Rows;
use crate::phase::{Cell, Features, Optics};
use crate::{Error, Progress, Result};

/// These hardly vary within one capture, but do from one sound capture to the next.
const LEAST_DEVIATIONS_UM: [(&str, f32); 2] = [("halo_um", 0.002), ("surrounding_noise_um", 0.002)];

/// Which part of some tables to fit a detector on, and how.
#[derive(Clone, Debug, Default)]
pub struct Fit {
    /// The map's settings.
    pub settings: Settings,
    /// The columns. If empty, the measurements are picked: the paper's six with its preset.
    pub columns: Vec<String>,
    /// A column of classes, to draw hits by, and to balance with the paper's preset.
    pub label: Option<String>,
    /// Uses only whole cells that pass the expert gate, as `measure` marks them.
    pub gate: bool,
}

/// Rows that are taken as normal.
#[derive(Default)]
pub(crate) struct ReferenceRows {
    pub columns: Vec<String>,
    pub values: Vec<f32>,
    /// Empty, or one for each row.
    pub labels: Vec<String>,
    pub optics: Option<Optics>,
}

impl ReferenceRows {
    pub fn len(&self) -> usize {
        self.values.len() / self.columns.len().max(1)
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

    pub fn read(files: &[PathBuf], fit: &Fit, progress: &dyn Progress) -> Result<Self> {
        let mut reference = Self { columns: choose_columns(&files[0], fit)?, ..Self::default() };
        for file in files {
            let rows = Rows::open(file, &reference.columns)?;
            let label = rows.optional(fit.label.as_deref())?;
            let flags = Cell::FLAGS
                .iter()
                .filter(|_| fit.gate)
                .map(|name| rows.table.require(name))
                .collect::<leukos_io::Result<Vec<_>>>()?;
            rows.for_each(progress, |row, values, optics| {
                if flags
                    .iter()
                    .zip(["true", "false", "false"])
                    .all(|(&column, wanted)| row.text(column).eq_ignore_ascii_case(wanted))
                {
                    optics.map(|optics| reference.measured_with(optics, file)).transpose()?;
                    reference.values.extend(values);
                    reference.labels.extend(label.map(|column| row.text(column).into()));
                }
                Ok(())
            })?;
        }
        if fit.columns.is_empty() && reference.len() > 1 {
            reference.keep_informative_columns();
        }
        Ok(reference)
    }

    /// If no column is informative they all stay, and fitting says what is wrong with them.
    fn keep_informative_columns(&mut self) {
        let width = self.columns.len();
        let kept: Vec<bool> = (0..width)
            .map(|column| is_informative(self.values.iter().skip(column).step_by(width).copied()))
            .collect();
        if kept.contains(&true) {
            let (mut for_columns, mut for_values) = (kept.iter(), kept.iter().cycle());
            self.columns.retain(|_| for_columns.next() == Some(&true));
            self.values.retain(|_| for_values.next() == Some(&true));
        }
    }

    /// `source` is named if the rows are at fault.
    pub fn fit(&self, settings: &Settings, source: &Path, progress: &dyn Progress) -> Result<Detector> {
        progress.begin("Fitting the map", 0);
        let labels = (!self.labels.is_empty()).then_some(&self.labels[..]);
        let mut settings = settings.clone();
        for (column, least) in LEAST_DEVIATIONS_UM
            .into_iter()
            .filter(|(column, _)| self.columns.iter().any(|name| name == column))
        {
            settings.least_deviations.entry(column.into()).or_insert(least);
        }
        let mut detector =
            Detector::fit(&self.columns, &self.values, labels, &settings).map_err(|error| match error {
                leukos_som::Error::Rows(cause) => Error::unsuitable(
                    source,
                    format!("cannot be a reference: {cause}"),
                    "give more, and more varied, normal cells",
                ),
                error => Error::request(error, "change that option"),
            })?;
        detector.conditions = self.optics.map(Optics::to_conditions).unwrap_or_default();
        Ok(detector)
    }
}

fn choose_columns(file: &Path, fit: &Fit) -> Result<Vec<String>> {
    if !fit.columns.is_empty() {
        return Ok(fit.columns.clone());
    }
    let mut columns = measurements(file)?;
    columns.retain(|column| {
        fit.label.as_ref().is_none_or(|label| label.to_lowercase() != column.to_lowercase())
    });
    let paper = Features::Paper.columns();
    if fit.settings.preset == Preset::Paper
        && paper.iter().all(|name| columns.iter().any(|column| column.eq_ignore_ascii_case(name)))
    {
        columns = paper.into_iter().map(String::from).collect();
    }
    if columns.is_empty() {
        return Err(Error::unsuitable(
            file,
            "has no column that looks like a measurement",
            "name the columns with --columns a,b,c",
        ));
    }
    Ok(columns)
}

/// Fits a detector on tables of normal rows, and writes it to `output`.
pub fn fit_tables(inputs: &[PathBuf], output: &Path, fit: &Fit, progress: &dyn Progress) -> Result<Detector> {
    let files = find_files(inputs, TABLE_EXTENSIONS)?;
    let source = files.first().ok_or_else(|| Error::request("no table was given", "name a CSV file"))?;
    protect_inputs(&files, &[output])?;
    let reference = ReferenceRows::read(&files, fit, progress)?;
    progress.note(&format!("Columns: {}", reference.columns.join(", ")));
    let detector = reference.fit(&fit.settings, source, progress)?;
    write_file(output, &detector.to_bytes().map_err(Error::internal)?)?;

    let fitting = detector.fitting();
    if fitting.rows < reference.len() {
        let balanced = if fit.label.is_some() && fit.settings.preset == Preset::Paper {
            ", or to balance the labels"
        } else {
            ""
        };
        progress.note(&format!(
            "{} rows were left out for a missing value{balanced}.",
            reference.len() - fitting.rows
        ));
    }
    if matches!(fit.settings.threshold, Threshold::FalseRejection(share) if share * (fitting.rows as f64) < 1.0)
    {
        progress.note(&format!(
            "With {} rows, expect up to 1 in {} good rows to be flagged.",
            fitting.rows,
            fitting.rows + 1
        ));
    }
    progress.note(&format!(
        "Fitted a {} map on {} rows. Mean quantization error {:.4}; outliers lie above {:.4}.",
        detector.map().lattice(),
        fitting.rows,
        fitting.mean_error,
        detector.threshold(),
    ));
    Ok(detector)
}
