//! Image stacks, photos and tables, in and out.
//!
//! Stacks and tables are streamed, so memory does not grow with their length. Every file is written
//! whole or not at all, and every error names its file.
//!
//! Images are row-major, with the origin at the top left, `x` to the right and `y` down.

mod arrays;
mod encoding;
mod error;
mod files;
mod hub;
mod output;
mod photo;
mod stack;
mod table;
mod tiff_file;

pub use arrays::{ARRAY_EXTENSIONS, Array, Element, write_arrays};
pub use error::{Context, Error, Result};
pub use files::{distinct_names, extension, find_files, is_hidden, read_whole};
pub use hub::Hub;
pub use output::{PendingFile, PendingFolder, protect_inputs, remove_abandoned, write_file};
pub use photo::{PHOTO_EXTENSIONS, is_colour, read_photo};
pub use stack::{
    Calibration, Channel, Frame, STACK_EXTENSIONS, Selection, Stack, Unit, phase_tiff, write_labels,
    write_stack,
};
pub use table::{Chunk, Lines, Row, TABLE_EXTENSIONS, TableReader, TableWriter, Value, write_fcs};

/// The most pixels in one frame or photo.
pub const MOST_PIXELS: u64 = 400_000_000;
