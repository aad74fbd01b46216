//! Reads CSV and TSV as spreadsheets and scripts save them.

use std::io::{Cursor, Read, Take};
use std::path::Path;

use csv::StringRecord;

use super::chunk::{Cells, Header};
use super::dialect::{Dialect, csv_reader};
use super::{numbered, unmarked};
use crate::{Context, Error, Result};

/// Enough for several rows of the widest table that a map takes.
const SAMPLED_BYTES: u64 = 1 << 20;
const LONGEST_ROW_BYTES: u64 = 64 << 20;
/// A chunk of long texts ends early.
const CHUNK_BYTES: usize = 1 << 20;

pub struct Text {
    records: csv::Reader<Take<Box<dyn Read + Send>>>,
    record: StringRecord,
    delimiter: char,
    /// `record` holds a row that has not been given out.
    pending: bool,
}

impl Text {
    /// Finds the delimiter, the header and the decimal mark.
    pub fn open(path: &Path, file: impl Read + Send + 'static) -> Result<(Self, Header)> {
        let mut text = encoding_rs_io::DecodeReaderBytesBuilder::new().strip_bom(true).build(file);
        let mut start = Vec::new();
        text.by_ref().take(SAMPLED_BYTES).read_to_end(&mut start).reading(path)?;
        if start.contains(&0) {
            return Err(Error::unsuitable(path, "is not a text table", "save it as CSV"));
        }
        let dialect = Dialect::of(&String::from_utf8_lossy(&start));
        let dialect = dialect
            .ok_or_else(|| Error::unsuitable(path, "is empty", "give a table with a header and rows"))?;
        let whole: Box<dyn Read + Send> = Box::new(Cursor::new(start).chain(text));
        let mut table = Self {
            records: csv_reader(dialect.delimiter).from_reader(whole.take(0)),
            record: StringRecord::new(),
            delimiter: dialect.delimiter.into(),
            pending: dialect.headerless,
        };
        for _ in 0..=dialect.preamble {
            table.advance(path)?;
        }
        let name = |index| match unmarked(table.record[index].trim()) {
            _ if dialect.headerless => numbered(index),
            "" => format!("unnamed_{}", index + 1),
            name => name.into(),
        };
        let columns = (0..table.filled()).map(name).collect();
        Ok((table, Header { path: path.into(), columns, decimal_comma: dialect.decimal_comma }))
    }

    pub fn bytes_read(&self) -> u64 {
        self.records.position().byte()
    }

    /// Up to `rows` rows that are not empty, and their lines.
    pub fn read(&mut self, header: &Header, rows: usize) -> Result<(Cells, Vec<u64>)> {
        let (mut text, mut starts, mut lines, width) =
            (String::new(), vec![0], Vec::new(), header.columns.len());
        while lines.len() < rows
            && text.len() < CHUNK_BYTES
            && (std::mem::take(&mut self.pending) || self.advance(&header.path)?)
        {
            let (filled, line) = (self.filled(), self.record.position().map_or(0, csv::Position::line));
            if filled == 0 {
                continue;
            }
            if filled > width || self.record.len() < width {
                return Err(Error::unsuitable(
                    &header.path,
                    format!("has {} values on line {line}, but {width} columns", self.record.len()),
                    "mend or remove that line; if it is the last, the file may be cut off",
                ));
            }
            starts.extend(
                (0..width).flat_map(|column| self.record.range(column)).map(|field| text.len() + field.end),
            );
            text.push_str(&self.record.as_slice()[..starts[starts.len() - 1] - text.len()]);
            lines.push(line);
        }
        Ok((Cells::Text(text, starts), lines))
    }

    /// The record's length without its last, empty fields.
    fn filled(&self) -> usize {
        (0..self.record.len())
            .rfind(|&index| !self.record[index].trim().is_empty())
            .map_or(0, |last| last + 1)
    }

    fn advance(&mut self, path: &Path) -> Result<bool> {
        self.records.get_mut().set_limit(LONGEST_ROW_BYTES);
        let found = self.records.read_record(&mut self.record).or_else(|error| match error.kind() {
            csv::ErrorKind::Utf8 { pos, .. } => {
                let problem =
                    format!("is not UTF-8 text on line {}", pos.as_ref().map_or(1, csv::Position::line));
                Err(Error::unsuitable(path, problem, "save it as \"CSV UTF-8\""))
            }
            _ => Err(error).reading(path),
        })?;
        // The reader lets a quotation that is never closed swallow all later rows.
        let last_line =
            self.record.iter().next_back().and_then(|field| field.split_once('\n')?.1.lines().last());
        let holds_rows =
            last_line.is_some_and(|last| last.split(self.delimiter).count() == self.record.len().max(2));
        if holds_rows || self.records.get_ref().limit() == 0 {
            let line = self.record.position().map_or(1, csv::Position::line);
            let problem =
                format!("has a row on line {line} that does not end, or is past the limit of 64 MB");
            return Err(Error::unsuitable(
                path,
                problem,
                "look there for a quotation mark that is not closed",
            ));
        }
        Ok(found)
    }
}
