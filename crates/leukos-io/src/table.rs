//! Delimited text tables, streamed.

mod dialect;
mod reader;
mod writer;

pub use reader::{Row, TableReader};
pub use writer::{TableWriter, Value};

/// Extensions by which tables are found in folders.
pub const TABLE_EXTENSIONS: &[&str] = &["csv", "tsv"];

/// Written before text that a spreadsheet would run as a formula, and removed again on reading.
const TEXT_MARK: char = '\'';

fn looks_like_formula(text: &str) -> bool {
    let is_number = text.parse::<f64>().is_ok();
    !is_number && text.trim_start_matches([TEXT_MARK, ' ']).starts_with(['=', '+', '-', '@', '\t', '\r'])
}
