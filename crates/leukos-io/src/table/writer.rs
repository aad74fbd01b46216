//! Writes a table to a file or to standard output, whole or not at all.

use std::fmt::{self, Write as _};
use std::fs::File;
use std::io::{self, IsTerminal, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use super::{TEXT_MARK, looks_like_formula};
use crate::{Context, Error, PendingFile, Result, extension};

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
            Self::Real(number) if *number != 0.0 && !(1e-5..1e15).contains(&number.abs()) => {
                write!(formatter, "{number:e}")
            }
            Self::Real(number) => number.fmt(formatter),
            Self::Text(text) => text.fmt(formatter),
        }
    }
}

/// A table being written. Nothing appears until [`TableWriter::finish`].
pub struct TableWriter {
    rows: csv::Writer<File>,
    /// `None` for standard output.
    pending: Option<PendingFile>,
    path: PathBuf,
    aligned: bool,
    field: String,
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
        let mut builder = csv::WriterBuilder::new();
        builder
            .delimiter(if aligned || extension(path) == "tsv" { b'\t' } else { b',' })
            .buffer_capacity(1 << 16);
        let mut table = Self {
            rows: builder.from_writer(file),
            pending,
            path: path.into(),
            aligned,
            field: String::new(),
        };
        table.write(columns.iter().map(|name| Value::from(name.as_ref())))?;
        Ok(table)
    }

    /// Adds a row, with one value for each column.
    pub fn write(&mut self, row: impl IntoIterator<Item = Value>) -> Result<()> {
        for value in row {
            self.field.clear();
            if matches!(&value, Value::Text(text) if !self.aligned && looks_like_formula(text)) {
                self.field.push(TEXT_MARK);
            }
            let _ = write!(self.field, "{value}");
            if self.aligned {
                self.field = self.field.replace(char::is_control, " ");
            }
            self.rows.write_field(&self.field).writing(&self.path)?;
        }
        self.rows.write_record(None::<&[u8]>).writing(&self.path)
    }

    /// A place to come back to with [`TableWriter::roll_back`].
    pub fn mark(&mut self) -> Result<u64> {
        self.rows.flush().and_then(|()| self.rows.get_ref().stream_position()).writing(&self.path)
    }

    /// Forgets the rows written since `mark`.
    pub fn roll_back(&mut self, mark: u64) -> Result<()> {
        self.mark()?;
        let mut file = self.rows.get_ref();
        file.set_len(mark).and_then(|()| file.seek(SeekFrom::Start(mark))).map(drop).writing(&self.path)
    }

    /// The finished file, not yet in place; `None` once printed to standard output.
    pub fn into_pending(mut self) -> Result<Option<PendingFile>> {
        self.mark()?;
        if self.pending.is_some() {
            return Ok(self.pending);
        }
        let mut output: Box<dyn Write> = match self.aligned {
            true => Box::new(tabwriter::TabWriter::new(io::stdout().lock())),
            false => Box::new(io::stdout().lock()),
        };
        let mut file = self.rows.get_ref();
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
