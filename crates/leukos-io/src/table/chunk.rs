//! Some rows of a table, which any thread can turn into numbers.

use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::Arc;

use super::dialect::{could_be_thousands, is_decimal};
use super::unmarked;
use crate::{Error, Result};

const MISSING: [&str; 7] = ["", "na", "n/a", "#n/a", "nan", "null", "none"];

pub struct Header {
    pub path: PathBuf,
    pub columns: Vec<String>,
    pub decimal_comma: bool,
}

pub enum Cells {
    /// The fields end to end, and where each begins, and then the end.
    Text(String, Vec<usize>),
    /// Column by column.
    Numbers(Vec<Vec<f64>>),
}

/// Rows that follow each other in a table.
pub struct Chunk {
    pub(super) header: Arc<Header>,
    pub(super) cells: Cells,
    pub(super) lines: Vec<u64>,
}

/// One row of a table.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub(super) chunk: &'a Chunk,
    pub(super) index: usize,
}

impl Chunk {
    /// Its rows, in order.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = Row<'_>> {
        (0..self.lines.len()).map(|index| Row { chunk: self, index })
    }
}

impl<'a> Row<'a> {
    /// The line that the row starts on, or in a binary table its number, from 1.
    pub fn line(&self) -> u64 {
        self.chunk.lines[self.index]
    }

    fn field(&self, text: &'a str, starts: &[usize], column: usize) -> &'a str {
        let field = self.index * self.chunk.header.columns.len() + column;
        text[starts[field]..starts[field + 1]].trim()
    }

    /// A field without surrounding spaces. A number's decimal comma becomes a point.
    pub fn text(&self, column: usize) -> Cow<'a, str> {
        match &self.chunk.cells {
            Cells::Text(text, starts) => match unmarked(self.field(text, starts, column)) {
                field if self.chunk.header.decimal_comma && is_decimal(field, ',') => {
                    field.replace(',', ".").into()
                }
                field => field.into(),
            },
            Cells::Numbers(columns) => {
                let (number, mut digits) = (columns[column][self.index], zmij::Buffer::new());
                let is_single = f64::from(number as f32) == number && number.fract() != 0.0;
                let text = if is_single { digits.format(number as f32) } else { digits.format(number) };
                if number.is_nan() { "".into() } else { text.trim_end_matches(".0").to_string().into() }
            }
        }
    }

    /// A field as a number: NaN where it is empty or marked as missing.
    pub fn number(&self, column: usize) -> Result<f64> {
        let (header, field) = match &self.chunk.cells {
            Cells::Numbers(columns) => return Ok(columns[column][self.index]),
            Cells::Text(text, starts) => (&self.chunk.header, self.field(text, starts, column)),
        };
        let parsed = match header.decimal_comma {
            true => self.text(column).parse().ok().filter(|_| !could_be_thousands(field, '.')),
            false => field.parse().ok(),
        };
        let missing =
            || MISSING.iter().any(|missing| field.eq_ignore_ascii_case(missing)).then_some(f64::NAN);
        parsed.or_else(missing).ok_or_else(|| {
            Error::unsuitable(
                &header.path,
                format!(
                    "has \"{field}\" on line {} in column {}, where a number is needed",
                    self.line(),
                    header.columns[column]
                ),
                "write numbers with one decimal mark throughout, without units or thousands separators",
            )
        })
    }
}
