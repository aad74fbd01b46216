//! Stained cells: finding and outlining them, naming them, and training the networks that do so.

mod architecture;
mod classes;
mod classifier;
mod dataset;
mod density;
mod evaluation;
mod input;
mod model;
mod morphometry;
mod nucleus;
mod otsu;
mod raster;
mod scene;
mod screen;
mod segmentation;
mod segmenter;
mod size;
mod specimen;
mod table;
mod training;

pub use architecture::Architecture;
pub(crate) use classes::{ERYTHROBLAST, in_order, is_white, known_class};
pub use classes::{UNIDENTIFIED, class_name};
pub use classifier::{Cell, Classifier, Photos};
pub use dataset::Dataset;
pub(crate) use density::{Light, Window, resized};
pub use evaluation::{ClassResult, Evaluation, evaluate, write_evaluations};
pub use model::BUILT_IN;
pub use nucleus::Nucleus;
pub use screen::{Doubt, Prediction};
pub use segmentation::{Extras, Method, masks, segment_files};
pub(crate) use segmentation::{overlay, png};
pub use segmenter::{Framing, Outline, Segmenter};
pub use table::classify_files;
pub(crate) use table::columns;
pub use training::{SegmenterChoice, Training, train};
