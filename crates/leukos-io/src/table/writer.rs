//! Writes a table to a file or to standard output, whole or not at all.

use std::fmt;
use std::fs::File;
use std::io::{self, IsTerminal, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use super::{TEXT_MARK, looks_like_formula};
use crate::{Context, Error, PendingFile, Result, extension};

const BUFFERED_BYTES: usize = 1 << 16;

/// One field of a table.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Value {
    /// Not known, or not applicable.
    #[default]
    Empty,
    /// `true` or `false`.
    Flag(bool),
    /// A count or an index.
    Integer(i64),
    /// Written with the fewest digits that read back the same.
    Real(f32),
    /// Stays text in a spreadsheet.
    Text(String),
}

macro_rules! value_from {
    ($($type:ty => $convert:expr),*) => {$(
        impl From<$type> for Value {
            fn from(value: $type) -> Self {
                $convert(value)
            }
        }
    )*};
}
value_from!(
    bool => Self::Flag,
    usize => |value| Self::Integer(value as i64),
    f32 => |value: f32| if value.is_nan() { Self::Empty } else { Self::Real(value) },
    f64 => |value| Self::from(value as f32),
    String => Self::Text,
    &str => |text: &str| Self::Text(text.into())
);

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Empty, Into::into)
    }
}

impl fmt::Display for Value {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Empty => Ok(()),
            Self::Flag(flag) => flag.fmt(formatter),
            Self::Integer(number) => number.fmt(formatter),
            Self::Real(number) => zmij::Buffer::new().format(*number).trim_end_matches(".0").fmt(formatter),
            Self::Text(text) => text.fmt(formatter),
        }
    }
}

/// Rows as text, which any thread can make for [`TableWriter::append`].
pub struct Lines {
    text: Vec<u8>,
    delimiter: u8,
    aligned: bool,
    row_start: usize,
}

impl Lines {
    /// Adds a field of text to the row.
    pub fn text(&mut self, text: &str) {
        let is_special = |byte: u8| matches!(byte, b'"' | b'\r' | b'\n') | (byte == self.delimiter);
        let mark = if looks_like_formula(text) { TEXT_MARK.to_string() } else { String::new() };
        match text {
            _ if self.aligned => self.text.extend(text.replace(char::is_control, " ").bytes()),
            _ if text.bytes().any(is_special) => {
                self.text.extend(format!("\"{mark}{}\"", text.replace('"', "\"\"")).bytes())
            }
            _ => [&mark, text].iter().for_each(|part| self.text.extend_from_slice(part.as_bytes())),
        }
        self.text.push(self.delimiter);
    }

    /// Adds the row's last fields, and ends it.
    pub fn end_with(&mut self, values: impl IntoIterator<Item = Value>) {
        for value in values {
            match value {
                Value::Text(text) => self.text(&text),
                value => drop(write!(self.text, "{value}{}", char::from(self.delimiter))),
            }
        }
        self.text.pop();
        if self.text.len() == self.row_start {
            // An empty line would be no row.
            self.text.extend(b"\"\"");
        }
        self.text.push(b'\n');
        self.row_start = self.text.len();
    }
}

/// A table being written. Nothing appears until [`TableWriter::finish`].
pub struct TableWriter {
    file: File,
    /// What is not yet in the file.
    lines: Lines,
    /// `None` for standard output.
    pending: Option<PendingFile>,
    path: PathBuf,
}

impl TableWriter {
    /// Writes to `path`, with tabs if it ends in `.tsv`. With no path or `-` it writes to standard
    /// output: CSV into a pipe, aligned columns on a terminal.
    pub fn create(path: Option<&Path>, columns: &[impl AsRef<str>]) -> Result<Self> {
        let path = path.filter(|&path| path != Path::new("-"));
        if let Some(path) = path.filter(|path| {
            ["xlsx", "xls", "json", "parquet", "npy", "fcs", "h5"].contains(&&*extension(path))
        }) {
            return Err(Error::unsuitable(
                path,
                "does not end in a format that tables are written in",
                "end it in .csv or .tsv",
            ));
        }
        let pending = path.map(PendingFile::create).transpose()?;
        let aligned = path.is_none() && io::stdout().is_terminal();
        let path = path.unwrap_or(Path::new("standard output"));
        let file = pending
            .as_ref()
            .map_or_else(tempfile::tempfile, |pending| pending.file().try_clone())
            .writing(path)?;
        let delimiter = if aligned || extension(path) == "tsv" { b'\t' } else { b',' };
        let lines = Lines { text: Vec::new(), delimiter, aligned, row_start: 0 };
        let mut table = Self { file, lines, pending, path: path.into() };
        table.write(columns.iter().map(|name| Value::from(name.as_ref())))?;
        Ok(table)
    }

    /// Adds a row, with one value for each column.
    pub fn write(&mut self, row: impl IntoIterator<Item = Value>) -> Result<()> {
        self.lines.end_with(row);
        if self.lines.text.len() > BUFFERED_BYTES { self.mark().map(drop) } else { Ok(()) }
    }

    /// What makes empty [`Lines`] in this table's format.
    pub fn lines(&self) -> impl Fn() -> Lines + Sync + use<> {
        let Lines { delimiter, aligned, .. } = self.lines;
        move || Lines { text: Vec::new(), delimiter, aligned, row_start: 0 }
    }

    /// Adds rows that were made elsewhere.
    pub fn append(&mut self, lines: Lines) -> Result<()> {
        self.mark()?;
        self.file.write_all(&lines.text).writing(&self.path)
    }

    /// A place to come back to with [`TableWriter::roll_back`].
    pub fn mark(&mut self) -> Result<u64> {
        self.file.write_all(&self.lines.text).writing(&self.path)?;
        self.lines.text.clear();
        self.lines.row_start = 0;
        self.file.stream_position().writing(&self.path)
    }

    /// Forgets the rows written since `mark`.
    pub fn roll_back(&mut self, mark: u64) -> Result<()> {
        self.mark()?;
        self.file
            .set_len(mark)
            .and_then(|()| self.file.seek(SeekFrom::Start(mark)))
            .map(drop)
            .writing(&self.path)
    }

    /// The finished file, not yet in place; `None` once printed to standard output.
    pub fn into_pending(mut self) -> Result<Option<PendingFile>> {
        self.mark()?;
        if self.pending.is_some() {
            return Ok(self.pending);
        }
        let mut output: Box<dyn Write> = match self.lines.aligned {
            true => Box::new(tabwriter::TabWriter::new(io::stdout().lock())),
            false => Box::new(io::stdout().lock()),
        };
        let mut file = &self.file;
        match file.rewind().and_then(|()| io::copy(&mut file, &mut output)).and_then(|_| output.flush()) {
            // The reader, such as `head`, has all that it wants.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(None),
            printed => printed.map(|()| None).writing(&self.path),
        }
    }

    /// Puts the table in place.
    pub fn finish(self) -> Result<()> {
        self.into_pending()?.map_or(Ok(()), PendingFile::commit)
    }
}
