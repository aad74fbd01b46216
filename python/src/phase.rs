//! Measuring and simulating phase frames.

use std::ffi::OsString;
use std::path::PathBuf;

use leukos::Error;
use leukos::io::Stack;
use leukos::phase::{self, Fault, Simulation};
use leukos_cli::options;
use pyo3::prelude::*;

use crate::arrays::{Array, Columns, Failures, columns, failures};
use crate::work::work;

#[derive(FromPyObject)]
pub enum Frames {
    Array(Array<f32, 3>),
    File(PathBuf),
}

#[pyfunction]
pub fn measure_files(
    py: Python,
    inputs: Vec<PathBuf>,
    sample_by: Option<&str>,
    words: Vec<OsString>,
) -> PyResult<(Columns, Failures)> {
    work(py, |watch| {
        let (table, skipped) = phase::measure_to_table(
            &inputs,
            &options::phase(&words)?,
            sample_by.map(str::parse).transpose()?.as_ref(),
            watch,
        )?;
        Ok((columns(table), failures(skipped)))
    })
}

#[pyfunction]
pub fn measure_stack(
    py: Python,
    frames: Frames,
    masks: Option<Array<u32, 3>>,
    words: Vec<OsString>,
) -> PyResult<Columns> {
    work(py, |watch| {
        let settings = options::phase(&words)?;
        let stack = match frames {
            Frames::Array(array) => Stack::in_memory("array".as_ref(), array.shape, array)?,
            Frames::File(path) => Stack::open(&path, &settings.selection)?,
        };
        if let Some(masks) = &masks {
            let first = stack.read(0)?;
            let shape = [stack.frames(), first.height, first.width];
            if masks.shape != shape {
                let problem = format!("has the shape {shape:?}, and its masks {:?}", masks.shape);
                return Err(leukos::io::Error::unsuitable(
                    stack.path(),
                    problem,
                    "give masks of the same shape",
                )
                .into());
            }
        }
        phase::measure_stack(stack, masks.as_ref().map(AsRef::as_ref), &settings, watch).map(columns)
    })
}

#[pyfunction]
pub fn simulate(
    py: Python,
    output: PathBuf,
    cells: usize,
    faults: f64,
    kinds: Vec<String>,
    seed: u64,
) -> PyResult<PathBuf> {
    work(py, |watch| {
        let kind = |name: &String| {
            Fault::ALL.into_iter().find(|fault| fault.name() == name).ok_or_else(|| Error::Request {
                problem: format!("{name} is no kind of fault"),
                advice: format!("choose from {}", Fault::ALL.map(Fault::name).join(", ")),
            })
        };
        let kinds = if kinds.is_empty() {
            Fault::ALL.into()
        } else {
            kinds.iter().map(kind).collect::<leukos::Result<_>>()?
        };
        Simulation { cells, faults, kinds, seed, balanced: false }.write(&output, watch)
    })
}
