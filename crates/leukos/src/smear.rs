//! Stained cells: the nucleus with its convex hull, and networks that name the cell.

mod architecture;
mod classes;
mod classifier;
mod dataset;
mod evaluation;
mod input;
mod nucleus;
mod otsu;
mod segmentation;
mod training;

pub use architecture::Architecture;
pub use classes::{UNIDENTIFIED, class_name};
pub(crate) use classes::{in_order, known_class};
pub use classifier::{Classifier, Prediction, classify_files};
pub use dataset::Dataset;
pub use evaluation::{ClassResult, Evaluation, evaluate, write_evaluations};
pub(crate) use input::{Input, resized};
pub use nucleus::Nucleus;
pub use segmentation::{Extras, segment_files};
pub(crate) use segmentation::{overlay, png};
pub use training::{Training, train};
