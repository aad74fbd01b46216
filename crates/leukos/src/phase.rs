//! Holographic phase frames: background, objects and their features.
//!
//! ```
//! use leukos::io::Frame;
//! use leukos::phase::{Features, Optics, measure};
//!
//! let square = |index: usize| if (5..15).contains(&(index % 20)) && (5..15).contains(&(index / 20)) { 2.0 } else { 0.0 };
//! let frame = Frame { width: 20, height: 20, values: (0..400).map(square).collect() };
//! let cells = measure(&frame, Optics { pixel_size_um: 0.5, wavelength_nm: 530.0 }, Features::Paper);
//! assert_eq!((cells[0].x, cells[0].features[0]), (9.5, 4.5 * 4.5));
//! ```

use leukos_io::Frame;

mod background;
mod capture;
mod cell;
mod features;
mod focus;
mod optics;
mod outline;
mod plane;
mod simulate;
mod stream;

pub use capture::{BackgroundChoice, Capture, Settings};
pub use cell::Cell;
pub(crate) use cell::{patch_side, square};
pub use features::{FEATURES, Feature, Features};
pub(crate) use focus::is_blurred;
pub use optics::Optics;
pub use simulate::{Fault, Simulation};
pub(crate) use stream::{Sink, for_each_capture, table_columns};
pub use stream::{measure_files, measure_stack, measure_to_table};

/// The column of [`Cell::defocus`].
pub const DEFOCUS: &str = "defocus_score";
/// Phase above which a pixel belongs to an object.
const THRESHOLD_RAD: f32 = 0.8;
/// Thirty pixels on the paper's instrument.
const SMALLEST_AREA_UM2: f64 = 30.0 * 0.345 * 0.345;

/// Finds the objects in one frame, in radians and free of background, and measures each.
pub fn measure(frame: &Frame, optics: Optics, features: Features) -> Vec<Cell> {
    objects(frame, optics).map(|outline| Cell::measure(frame, &outline, optics, features)).collect()
}

fn objects(frame: &Frame, optics: Optics) -> impl Iterator<Item = outline::Outline> + use<> {
    outline::outlines(frame, THRESHOLD_RAD).filter(move |outline| {
        outline.area() * optics.pixel_size_um * optics.pixel_size_um > SMALLEST_AREA_UM2
    })
}
