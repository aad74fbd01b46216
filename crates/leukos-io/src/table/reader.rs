//! Reads a table of any format, by rows or by chunks of them.

use std::collections::HashSet;
use std::fs::File;
use std::io::{Cursor, Read, Seek};
use std::path::Path;
use std::sync::Arc;

use super::chunk::{Chunk, Header, Row};
use super::records::Records;
use super::text::Text;
use super::{MOST_COLUMNS, fcs};
use crate::{Context, Error, Result};

const CHUNK_FIELDS: usize = 1 << 15;
/// A wide table's chunks still fill the search's tiles.
const FEWEST_CHUNK_ROWS: usize = 48;

enum Source {
    Text(Text),
    Records(Records),
}

/// An open CSV, TSV, `.npy` or FCS table, past its header.
pub struct TableReader {
    header: Arc<Header>,
    source: Source,
    /// The chunk that [`TableReader::next_row`] is in, and the row that it gave last.
    current: Option<(Chunk, usize)>,
}

impl TableReader {
    /// Knows the format by the content.
    pub fn open(path: &Path) -> Result<Self> {
        let (mut file, mut start) = (File::open(path).reading(path)?, Vec::new());
        (&file).take(10).read_to_end(&mut start).reading(path)?;
        let binary = match start[..] {
            [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => Records::of_numpy,
            [b'F', b'C', b'S', b'1'..=b'9', b'.', _, b' ', b' ', b' ', b' '] => fcs::open,
            _ => {
                return Text::open(path, Cursor::new(start).chain(file))
                    .and_then(|(text, header)| Self::new(Source::Text(text), header));
            }
        };
        file.rewind().reading(path)?;
        let (records, columns) = binary(path, file)?;
        Self::new(Source::Records(records), Header { path: path.into(), columns, decimal_comma: false })
    }

    fn new(source: Source, header: Header) -> Result<Self> {
        if header.columns.len() > MOST_COLUMNS {
            return Err(Error::unsuitable(
                &header.path,
                format!("has more than {MOST_COLUMNS} columns"),
                "give one row for each cell",
            ));
        }
        let mut seen = HashSet::new();
        if let Some(twice) = header.columns.iter().find(|name| !seen.insert(*name)) {
            return Err(Error::unsuitable(
                &header.path,
                format!("has two columns named {twice}"),
                "rename one of them",
            ));
        }
        Ok(Self { header: header.into(), source, current: None })
    }

    /// The file.
    pub fn path(&self) -> &Path {
        &self.header.path
    }

    /// The columns' names. A table without a header has `column_1`, `column_2` and so on.
    pub fn columns(&self) -> &[String] {
        &self.header.columns
    }

    /// The position of a column, as spelled or else whatever its letter case, spaces and underscores.
    pub fn position(&self, name: &str) -> Option<usize> {
        let plain = |name: &str| name.to_lowercase().replace([' ', '_'], "");
        let exact = self.columns().iter().position(|column| column == name);
        exact.or_else(|| self.columns().iter().position(|column| plain(column) == plain(name)))
    }

    /// The position of a column that must be there.
    pub fn require(&self, name: &str) -> Result<usize> {
        let advice = || format!("its columns are: {}", self.columns().join(", "));
        self.position(name)
            .ok_or_else(|| Error::unsuitable(self.path(), format!("has no column named {name}"), advice()))
    }

    /// About how much of the file has been read.
    pub fn bytes_read(&self) -> u64 {
        match &self.source {
            Source::Text(text) => text.bytes_read(),
            Source::Records(records) => records.bytes_read(),
        }
    }

    /// The next rows, without empty ones. Read a table by chunks or by rows, not by both.
    pub fn next_chunk(&mut self) -> Result<Option<Chunk>> {
        let rows = (CHUNK_FIELDS / self.columns().len().max(1)).max(FEWEST_CHUNK_ROWS);
        let (cells, lines) = match &mut self.source {
            Source::Text(text) => text.read(&self.header, rows)?,
            Source::Records(records) => records.read(&self.header.path, rows)?,
        };
        Ok((!lines.is_empty()).then(|| Chunk { header: self.header.clone(), cells, lines }))
    }

    /// The next row that is not empty.
    pub fn next_row(&mut self) -> Result<Option<Row<'_>>> {
        match &mut self.current {
            Some((chunk, index)) if *index + 1 < chunk.lines.len() => *index += 1,
            _ => self.current = self.next_chunk()?.map(|chunk| (chunk, 0)),
        }
        Ok(self.current.as_ref().map(|(chunk, index)| Row { chunk, index: *index }))
    }
}
