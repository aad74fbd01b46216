//! `leukos._leukos`: arrays and paths in, columns and bytes out. The package around it gives the names and the docs.

use pyo3::prelude::*;

mod arrays;
mod detector;
mod phase;
mod runs;
mod smear;
mod work;

#[pymodule]
mod _leukos {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use super::{
        detector::{Detector, merge_moments, merge_sums, moments, pick_measurements},
        phase::{measure_files, measure_stack, simulate},
        runs::{analyze, export, plot, run_cells, run_summary, samples},
        smear::{Classifier, threshold, train, write_picture},
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pyfunction]
    fn main(py: Python, line: Vec<OsString>) -> u8 {
        py.detach(|| leukos_cli::run(line))
    }
}
