//! Reads CSV and TSV as spreadsheets and scripts save them.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fs::File;
use std::io::{Cursor, Read};
use std::path::{Path, PathBuf};

use csv::StringRecord;

use super::dialect::{Dialect, could_be_thousands, csv_reader, is_decimal};
use super::{TEXT_MARK, looks_like_formula};
use crate::{Context, Error, Result};

const SAMPLED_BYTES: u64 = 256 << 10;
const MISSING: [&str; 7] = ["", "na", "n/a", "#n/a", "nan", "null", "none"];

/// An open table, past its header.
pub struct TableReader {
    path: PathBuf,
    records: csv::Reader<Box<dyn Read + Send>>,
    columns: Vec<String>,
    decimal_comma: bool,
    record: StringRecord,
    /// `record` holds a row that has not been given out.
    pending: bool,
}

/// One row of a [`TableReader`].
pub struct Row<'a>(&'a TableReader);

impl TableReader {
    /// Finds the delimiter, the header and the decimal mark.
    pub fn open(path: &Path) -> Result<Self> {
        let mut text = encoding_rs_io::DecodeReaderBytesBuilder::new()
            .strip_bom(true)
            .build(File::open(path).reading(path)?);
        let mut start = Vec::new();
        text.by_ref().take(SAMPLED_BYTES).read_to_end(&mut start).reading(path)?;
        if start.contains(&0) {
            return Err(Error::unsuitable(path, "is not a text table", "save it as CSV"));
        }
        let dialect = Dialect::of(&String::from_utf8_lossy(&start));
        let dialect = dialect
            .ok_or_else(|| Error::unsuitable(path, "is empty", "give a table with a header and rows"))?;
        let mut table = Self {
            path: path.into(),
            records: csv_reader(dialect.delimiter).from_reader(Box::new(Cursor::new(start).chain(text))),
            columns: Vec::new(),
            decimal_comma: dialect.decimal_comma,
            record: StringRecord::new(),
            pending: dialect.headerless,
        };
        for _ in 0..=dialect.preamble {
            table.advance()?;
        }
        let named = table.record.iter().collect::<Vec<_>>().iter().rposition(|name| !name.trim().is_empty());
        let name = |index| match unmarked(table.record[index].trim()) {
            name if name.is_empty() || dialect.headerless => {
                format!("{}_{}", if dialect.headerless { "column" } else { "unnamed" }, index + 1)
            }
            name => name.into(),
        };
        table.columns = (0..named.map_or(0, |last| last + 1)).map(name).collect();
        let mut seen = HashSet::new();
        if let Some(twice) = table.columns.iter().find(|name| !seen.insert(*name)) {
            return Err(Error::unsuitable(
                path,
                format!("has two columns named {twice}"),
                "rename one of them",
            ));
        }
        Ok(table)
    }

    /// The file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The columns' names. A table without a header has `column_1`, `column_2` and so on.
    pub fn columns(&self) -> &[String] {
        &self.columns
    }

    /// The position of a column, as spelled or else whatever its letter case, spaces and underscores.
    pub fn position(&self, name: &str) -> Option<usize> {
        let plain = |name: &str| name.to_lowercase().replace([' ', '_'], "");
        let exact = self.columns.iter().position(|column| column == name);
        exact.or_else(|| self.columns.iter().position(|column| plain(column) == plain(name)))
    }

    /// The position of a column that must be there.
    pub fn require(&self, name: &str) -> Result<usize> {
        let advice = || format!("its columns are: {}", self.columns.join(", "));
        self.position(name)
            .ok_or_else(|| Error::unsuitable(&self.path, format!("has no column named {name}"), advice()))
    }

    /// How many bytes of text have been read.
    pub fn bytes_read(&self) -> u64 {
        self.records.position().byte()
    }

    /// The next row that is not empty.
    pub fn next_row(&mut self) -> Result<Option<Row<'_>>> {
        while std::mem::take(&mut self.pending) || self.advance()? {
            let Some(last) = (0..self.record.len()).rfind(|&index| !self.record[index].trim().is_empty())
            else {
                continue;
            };
            if last >= self.columns.len() || self.record.len() < self.columns.len() {
                let problem = format!(
                    "has {} values on line {}, but {} columns",
                    self.record.len(),
                    Row(self).line(),
                    self.columns.len()
                );
                return Err(Error::unsuitable(
                    &self.path,
                    problem,
                    "mend or remove that line; if it is the last, the file may be cut off",
                ));
            }
            return Ok(Some(Row(self)));
        }
        Ok(None)
    }

    fn advance(&mut self) -> Result<bool> {
        self.records.read_record(&mut self.record).or_else(|error| match error.kind() {
            csv::ErrorKind::Utf8 { pos, .. } => {
                let problem =
                    format!("is not UTF-8 text on line {}", pos.as_ref().map_or(1, csv::Position::line));
                Err(Error::unsuitable(&self.path, problem, "save it as \"CSV UTF-8\""))
            }
            _ => Err(error).reading(&self.path),
        })
    }
}

fn unmarked(field: &str) -> &str {
    field.strip_prefix(TEXT_MARK).filter(|text| looks_like_formula(text)).unwrap_or(field)
}

impl<'a> Row<'a> {
    /// The line that the row starts on, from 1.
    pub fn line(&self) -> u64 {
        self.0.record.position().map_or(0, csv::Position::line)
    }

    /// A field without surrounding spaces. A number's decimal comma becomes a point.
    pub fn text(&self, column: usize) -> Cow<'a, str> {
        let field = unmarked(self.0.record[column].trim());
        if self.0.decimal_comma && is_decimal(field, ',') {
            field.replace(',', ".").into()
        } else {
            field.into()
        }
    }

    /// A field as a number: NaN where it is empty or marked as missing.
    pub fn number(&self, column: usize) -> Result<f64> {
        let (field, text) = (self.0.record[column].trim(), self.text(column));
        let ambiguous = self.0.decimal_comma && could_be_thousands(field, '.');
        match text.parse() {
            Ok(number) if !ambiguous => Ok(number),
            _ if MISSING.iter().any(|missing| text.eq_ignore_ascii_case(missing)) => Ok(f64::NAN),
            _ => {
                let problem = format!(
                    "has \"{field}\" on line {} in column {}, where a number is needed",
                    self.line(),
                    self.0.columns[column]
                );
                Err(Error::unsuitable(
                    &self.0.path,
                    problem,
                    "write numbers with one decimal mark throughout, without units or thousands separators",
                ))
            }
        }
    }
}
