//! Tables, streamed: CSV, TSV and FCS in and out, and `.npy` in.

mod chunk;
mod dialect;
mod fcs;
mod reader;
mod records;
mod text;
mod writer;

pub use chunk::{Chunk, Row};
pub use fcs::write_fcs;
pub use reader::TableReader;
pub use writer::{Lines, TableWriter, Value};

/// Extensions by which tables are found in folders. A file that is named is known by its content.
pub const TABLE_EXTENSIONS: &[&str] = &["csv", "tsv", "fcs", "npy"];
/// The most columns in a table.
const MOST_COLUMNS: usize = 65_536;

/// Written before text that a spreadsheet would run as a formula, and removed again on reading.
const TEXT_MARK: char = '\'';

fn looks_like_formula(text: &str) -> bool {
    text.trim_start_matches([TEXT_MARK, ' ']).starts_with(['=', '+', '-', '@', '\t', '\r'])
        && text.parse::<f64>().is_err()
}

fn unmarked(field: &str) -> &str {
    field.strip_prefix(TEXT_MARK).filter(|text| looks_like_formula(text)).unwrap_or(field)
}

/// The name of a column, from 0, in a table without a header.
fn numbered(column: usize) -> String {
    format!("column_{}", column + 1)
}
