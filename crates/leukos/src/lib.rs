//! From white-blood-cell images to a count. For research use.
//!
//! [`analyze`] runs every stage and writes a [`Run`]. The stages can also be called alone:
//! [`phase`] measures objects in holographic phase frames, [`screening`] flags the strange ones with
//! a self-organizing map, and [`smear`] segments and classifies stained cells. A person corrects
//! a run in a [`review`], and [`export_run`] takes it to other programs.
//!
//! ```
//! use leukos::phase::Simulation;
//!
//! let folder = tempfile::tempdir()?;
//! let capture = folder.path().join("capture.tif");
//! Simulation { cells: 60, faults: 0.0, ..Simulation::default() }.write(&capture, &())?;
//! let summary = leukos::analyze(&[capture], &folder.path().join("run"), &Default::default(), &())?;
//! assert_eq!(summary.counts.cells, 60);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Pixel centres have whole coordinates, from `(0, 0)` at the top left of the upright image.

mod analysis;
mod batch;
mod demo;
mod error;
mod export;
mod interval;
mod mask;
pub mod phase;
mod plot;
mod report;
pub mod review;
mod run;
mod samples;
pub mod screening;
pub mod smear;
mod table;

pub use analysis::{Analysis, Kind, Reference, analyze};
pub use batch::{Progress, Skipped};
pub use demo::demo;
pub use error::{Error, Result};
pub use export::{Format, Part, export_model, export_run};
pub use interval::Share;
pub use leukos_io as io;
pub use leukos_nn as nn;
pub use leukos_som as som;
pub use mask::Mask;
pub use run::cells::Column;
pub use run::thumbnail::{Overlays, Picture};
pub use run::{
    ClassCount, Counts, Differential, Footprint, Model, Record, Run, SampleSummary, Screening, Source,
    Summary,
};
pub use samples::{NamePattern, SampleBy};
pub use table::{Series, Table};
