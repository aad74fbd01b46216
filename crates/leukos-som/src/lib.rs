//! Self-organizing maps, and outlier detection with them.
//!
//! A [`Map`] is a [`Lattice`] of nodes, each with a weight vector. A [`Detector`] adds scaling and a
//! threshold: a row is an outlier when it lies too far from its nearest node. Tables are flat
//! slices, one row after another.
//!
//! ```
//! use leukos_som::{Detector, Settings};
//!
//! let ring: Vec<f32> = (0..500).flat_map(|step| [(step as f32).sin(), (step as f32).cos()]).collect();
//! let detector = Detector::fit(&["x", "y"], &ring, None, &Settings::default())?;
//! let verdicts = detector.score(&[0.0, 1.0, 0.0, 0.0]);
//! assert!(!verdicts[0].outlier && verdicts[1].outlier);
//! # Ok::<(), leukos_som::Error>(())
//! ```

mod codebook;
mod detector;
mod file;
mod lattice;
mod map;
mod scaling;
mod settings;
mod statistics;

pub use codebook::Hit;
pub use detector::{Detector, Deviation, Fitting, Verdict};
pub use lattice::Lattice;
pub use map::{Map, Schedule};
pub use scaling::Scaling;
pub use settings::{Preset, Settings, Threshold};

/// Why a detector could not be fitted or read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The rows cannot teach a map anything.
    #[error("{0}")]
    Rows(String),
    /// A setting is outside its range.
    #[error("{0}")]
    Setting(String),
    /// The bytes are not a whole detector.
    #[error("not a Leukos detector, or a damaged one ({0})")]
    Damaged(String),
    /// A later release wrote the file.
    #[error("the detector has format version {0}, which is newer than this release reads")]
    Newer(u32),
}
