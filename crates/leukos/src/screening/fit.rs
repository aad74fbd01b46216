//! Fitting a detector on tables.

use std::path::{Path, PathBuf};

use leukos_io::{Context, PendingFile, TABLE_EXTENSIONS, find_files, protect_inputs, write_file};
use leukos_som::{Detector, Preset, Settings, Threshold};

use super::columns::{Variation, for_preset, measurements};
use super::rows::{Block, Rows};
use super::{ReferenceRows, check_optics, open_detector};
use crate::phase::Cell;
use crate::review::Verdicts;
use crate::{Error, Progress, Result, Run};

/// Which part of some tables to fit a detector on, and how.
#[derive(Clone, Debug, Default)]
pub struct Fit {
    /// The map's settings.
    pub settings: Settings,
    /// The columns. If empty, the measurements are picked: the paper's six with its preset.
    pub columns: Vec<String>,
    /// A column of classes. They label the nodes, and the paper's preset balances them.
    pub label: Option<String>,
    /// Uses only whole cells that pass the expert gate, as `measure` marks them.
    pub gate: bool,
    /// A detector to continue, whose columns and settings then hold.
    pub from: Option<PathBuf>,
}

impl ReferenceRows {
    /// Also returns the first table, to name in errors.
    pub(crate) fn read(
        inputs: &[PathBuf],
        fit: &Fit,
        earlier: Option<&Detector>,
        progress: &dyn Progress,
    ) -> Result<(Self, PathBuf)> {
        fit.settings.check().map_err(|error| Error::request(error, "change that option"))?;
        let scratch = inputs
            .iter()
            .any(|input| Run::is_at(input))
            .then(tempfile::tempdir)
            .transpose()
            .writing(&std::env::temp_dir())?;
        let table_of =
            |(index, input): (usize, &PathBuf)| match scratch.as_ref().filter(|_| Run::is_at(input)) {
                Some(scratch) => kept_cells(input, scratch.path().join(format!("run-{index}.csv")), progress),
                None => Ok(input.clone()),
            };
        let files = find_files(
            &inputs.iter().enumerate().map(table_of).collect::<Result<Vec<_>>>()?,
            TABLE_EXTENSIONS,
        )?;
        let first = files.first().ok_or_else(|| Error::request("no table was given", "name a CSV file"))?;
        let mut reference = Self::new(
            earlier.map_or_else(|| choose_columns(first, fit), |earlier| Ok(earlier.columns().into()))?,
        );
        let mut variations = vec![Variation::default(); reference.columns.len()];
        for file in &files {
            let rows = Rows::open(file, &reference.columns)?;
            let label = rows.optional(fit.label.as_deref())?;
            let flags = Cell::FLAGS.iter().filter(|_| fit.gate).map(|name| rows.table.require(name));
            let flags = flags.collect::<leukos_io::Result<Vec<_>>>()?;
            rows.for_each(progress, Ok, |Block { chunk, values, defocus, optics }| {
                for optics in optics {
                    earlier.map(|earlier| check_optics(earlier, optics, file)).transpose()?;
                    reference.measured_with(optics, file)?;
                }
                for ((row, values), defocus) in chunk.rows().zip(values.chunks(variations.len())).zip(defocus)
                {
                    if flags
                        .iter()
                        .zip(["true", "false", "false"])
                        .all(|(&column, wanted)| row.text(column).eq_ignore_ascii_case(wanted))
                    {
                        variations
                            .iter_mut()
                            .zip(values)
                            .for_each(|(variation, &value)| variation.add(value));
                        reference.add(values, label.map(|column| row.text(column).into()), defocus);
                    }
                }
                Ok(())
            })?;
        }
        // If no column is informative they all stay, and fitting says what is wrong with them.
        let informative: Vec<bool> = variations.iter().map(Variation::is_informative).collect();
        if fit.columns.is_empty()
            && earlier.is_none()
            && informative.contains(&true)
            && informative.contains(&false)
        {
            reference.retain_columns(&informative);
        }
        reference.screened = inputs.iter().all(|input| Run::is_at(input));
        Ok((reference, if Run::is_at(&inputs[0]) { &inputs[0] } else { first }.clone()))
    }
}

/// Writes a run's cleaned cells to `table`, with their classes after review.
fn kept_cells(run: &Path, table: PathBuf, progress: &dyn Progress) -> Result<PathBuf> {
    let run = Run::open(run)?;
    let verdicts = Verdicts::read(&run)?;
    let exclusions = verdicts.exclusions();
    progress.note(&format!(
        "{} cells of the run are left out as flagged, rejected or cut.",
        exclusions.iter().flatten().count()
    ));
    run.table(Some(&table), true, |id| exclusions[id].is_none().then(|| verdicts.class_name(id).into()))?
        .map(PendingFile::commit_unsynced)
        .transpose()?;
    Ok(table)
}

fn choose_columns(file: &Path, fit: &Fit) -> Result<Vec<String>> {
    if !fit.columns.is_empty() {
        return Ok(fit.columns.clone());
    }
    let mut columns = measurements(file)?;
    columns.retain(|column| {
        fit.label.as_ref().is_none_or(|label| label.to_lowercase() != column.to_lowercase())
    });
    let columns = for_preset(columns, fit.settings.preset);
    if columns.is_empty() {
        return Err(Error::unsuitable(
            file,
            "has no column that looks like a measurement",
            "name the columns with --columns a,b,c",
        ));
    }
    Ok(columns)
}

/// Fits a detector on tables of normal rows, or on the cells that runs have kept, and writes it to `output`.
pub fn fit_tables(inputs: &[PathBuf], output: &Path, fit: &Fit, progress: &dyn Progress) -> Result<Detector> {
    protect_inputs(&find_files(inputs, TABLE_EXTENSIONS)?, &[output])?;
    let earlier = fit.from.as_deref().map(open_detector).transpose()?;
    let (mut reference, source) = ReferenceRows::read(inputs, fit, earlier.as_ref(), progress)?;
    progress.note(&format!("Columns: {}", reference.columns.join(", ")));
    let (sampled, rows_before) =
        (reference.len(), earlier.as_ref().map_or(0, |earlier| earlier.fitting().rows));
    let detector = reference.fit(&fit.settings, earlier, &source, progress)?;
    write_file(output, &detector.to_bytes().map_err(Error::internal)?)?;

    let fitting = detector.fitting();
    let strays = if fit.from.is_some() { 0 } else { fitting.strays };
    let balanced = if fit.label.is_some() && fitting.settings.preset == Preset::Paper {
        ", or to balance the labels"
    } else {
        ""
    };
    for (count, why) in [
        (reference.seen - sampled, "at random: the others are enough".into()),
        (sampled - reference.len(), "as out of focus".into()),
        (
            reference.len() + rows_before - fitting.rows - strays,
            format!("for missing or infinite values{balanced}"),
        ),
        (strays, "as far beyond the others; --keep-strays takes them as normal".into()),
    ] {
        if count > 0 {
            progress.note(&format!("{count} rows were left out {why}."));
        }
    }
    if matches!(fitting.settings.threshold, Threshold::FalseRejection(share) if share * (fitting.rows as f64) < 1.0)
    {
        progress.note(&format!(
            "With {} rows, expect up to 1 in {} good rows to be flagged.",
            fitting.rows,
            fitting.rows + 1
        ));
    }
    let limit = match fitting.settings.threshold {
        Threshold::NodeMad => "each node has its own threshold".into(),
        _ => format!("outliers lie above {:.4}", detector.threshold()),
    };
    progress.note(&format!(
        "Fitted a {} map on {} rows. Mean quantization error {:.4}, topographic error {:.3}; {limit}.",
        detector.map().lattice(),
        fitting.rows,
        fitting.mean_error,
        fitting.topographic_error.unwrap_or_default(),
    ));
    Ok(detector)
}
