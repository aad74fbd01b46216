//! Making, reading and exporting runs, and drawing detectors.

use std::ffi::OsString;
use std::path::PathBuf;

use leukos::io::{PHOTO_EXTENSIONS, find_files};
use leukos::{Error, Format, Run, SampleBy};
use leukos_cli::options;
use pyo3::prelude::*;

use crate::arrays::{Columns, Failures, columns, failures, json};
use crate::work::work;

#[pyfunction]
pub fn analyze(
    py: Python,
    inputs: Vec<PathBuf>,
    output: PathBuf,
    words: Vec<OsString>,
) -> PyResult<Failures> {
    work(py, |watch| {
        Ok(failures(leukos::analyze(&inputs, &output, &options::analysis(&words)?, watch)?.record.skipped))
    })
}

#[pyfunction]
pub fn run_summary(py: Python, run: PathBuf) -> PyResult<String> {
    json(&work(py, |_| Run::open(&run)?.summary())?)
}

#[pyfunction]
pub fn run_cells(py: Python, run: PathBuf) -> PyResult<Columns> {
    work(py, |watch| Run::open(&run)?.cells(watch).map(columns))
}

#[pyfunction]
pub fn export(py: Python, run: PathBuf, output: PathBuf, format: Option<&str>) -> PyResult<()> {
    work(py, |watch| {
        let named = |name: &str| {
            Format::names().into_iter().find(|format| format.0 == name).map(|format| format.1).ok_or_else(
                || Error::Request {
                    problem: format!("{name} is no format"),
                    advice: format!("choose from {}", Format::names().map(|format| format.0).join(", ")),
                },
            )
        };
        leukos::export_run(&run, format.map(named).transpose()?, &output, watch)
    })
}

#[pyfunction]
pub fn plot(py: Python, detector: PathBuf, table: Option<PathBuf>, output: PathBuf) -> PyResult<()> {
    work(py, |watch| leukos::screening::plot(&detector, table.as_deref(), None, &output, watch))
}

/// The captures under `inputs` if the options of `measure` are given, or else the photos, each with its sample.
#[pyfunction]
pub fn samples(
    py: Python,
    inputs: Vec<PathBuf>,
    sample_by: &str,
    words: Option<Vec<OsString>>,
) -> PyResult<Vec<(PathBuf, String)>> {
    work(py, |_| {
        let files = match words {
            Some(words) => options::phase(&words)?.captures(&inputs)?,
            None => find_files(&inputs, PHOTO_EXTENSIONS)?,
        };
        let samples = sample_by.parse::<SampleBy>()?.name(&files)?;
        Ok(files.into_iter().zip(samples).collect())
    })
}
