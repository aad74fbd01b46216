//! The main job on simulated data, with nothing to download.

use std::path::Path;

use leukos_io::Context;

use crate::phase::Simulation;
use crate::{Analysis, Progress, Reference, Result, Summary, analyze};

/// Simulates a capture with faults and a clean reference, and screens the one against the other.
/// The capture and its ground truth stay in the run, as `simulated.tif` and `simulated.truth.csv`.
pub fn demo(output: &Path, progress: &dyn Progress) -> Result<Summary> {
    crate::run::check_place(output)?;
    let scratch = tempfile::tempdir().writing(&std::env::temp_dir())?;
    let (capture, reference) =
        (output.join("simulated.tif"), scratch.path().join("simulated-good-cells.tif"));
    Simulation { faults: 0.0, seed: 1, ..Simulation::default() }.write(&reference, progress)?;
    let truth = Simulation::default().write(&capture, progress)?;
    let analysis = Analysis {
        reference: Reference::Inputs(vec![reference]),
        labels: Some(truth),
        simulated: true,
        ..Analysis::default()
    };
    analyze(&[capture], output, &analysis, progress)
}
