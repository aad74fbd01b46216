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
//!
//! To train one map on many workers, see [`Detector::untrained`].

/// An enum whose variants have names in files, options and messages.
macro_rules! named {
    ($(#[$outer:meta])* $name:ident, $plural:literal { $($(#[$inner:meta])* $variant:ident = $text:literal,)* }) => {
        $(#[$outer])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
        pub enum $name {
            $($(#[$inner])* #[serde(rename = $text)] $variant,)*
        }

        impl $name {
            /// Every choice.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// Its name, which `parse` reads back.
            pub fn name(self) -> &'static str {
                [$($text),*][self as usize]
            }
        }

        impl std::str::FromStr for $name {
            type Err = crate::Error;

            fn from_str(text: &str) -> Result<Self, crate::Error> {
                let plain = |name: &str| name.to_lowercase().replace(['-', '_'], "");
                Self::ALL.iter().copied().find(|choice| plain(choice.name()) == plain(text)).ok_or_else(|| {
                    crate::Error::Setting(format!("{text} is not among the {}: {}", $plural, [$($text),*].join(", ")))
                })
            }
        }
    };
}

mod clusters;
mod codebook;
mod detector;
mod file;
mod lattice;
mod map;
mod metric;
mod moments;
mod neighbourhood;
mod scaling;
mod search;
mod settings;
mod statistics;
mod sums;
mod training;
mod tuning;

pub use codebook::Hit;
pub use detector::{Detector, Deviation, Fitting, MOST_COLUMNS, Verdict};
pub use lattice::{Lattice, Shape, Topology};
pub use map::Map;
pub use metric::Metric;
pub use moments::Moments;
pub use neighbourhood::Neighbourhood;
pub use scaling::Scaling;
pub use settings::{Algorithm, Interrupt, Preset, Settings, Threshold};
pub use sums::Sums;
pub use training::Schedule;
pub use tuning::{Trial, cross_validate};

/// Why a detector could not be fitted or read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The rows cannot teach a map anything.
    #[error("{0}")]
    Rows(String),
    /// A setting is outside its range.
    #[error("{0}")]
    Setting(String),
    /// [`Settings::interrupt`] was raised.
    #[error("interrupted")]
    Interrupted,
    /// The bytes are not a whole detector.
    #[error("not a Leukos detector, or a damaged one ({0})")]
    Damaged(String),
    /// A later release wrote the file.
    #[error("the detector has format version {0}, which is newer than this release reads")]
    Newer(u32),
}
