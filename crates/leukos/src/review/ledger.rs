//! The record of corrections. Rows are only ever added: an undo is a row too.

use roaring::RoaringBitmap;
use rusqlite::params;

use crate::{Result, Run};

/// `cells` is a set of ids in the portable Roaring format, so that a region of any size is one small row.
pub const TABLES: &str = "
    CREATE TABLE gallery (first INTEGER PRIMARY KEY, cells BLOB NOT NULL);
    CREATE TABLE corrections (number INTEGER PRIMARY KEY, time TEXT NOT NULL, author TEXT NOT NULL, action TEXT NOT NULL,
                              value TEXT NOT NULL, count INTEGER NOT NULL, cells BLOB NOT NULL);
    CREATE TRIGGER never_changed BEFORE UPDATE ON corrections BEGIN SELECT raise(ABORT, 'corrections are only added'); END;
    CREATE TRIGGER never_deleted BEFORE DELETE ON corrections BEGIN SELECT raise(ABORT, 'corrections are only added'); END;";

#[derive(Clone, Debug)]
pub enum Entry {
    Label(String),
    Restore,
    Threshold(f32),
    Undo(u32),
    Redo(u32),
}

#[derive(Clone, Debug)]
pub struct Line {
    /// From 1, without gaps.
    pub number: u32,
    /// UTC, as ISO 8601.
    pub time: String,
    pub author: String,
    pub entry: Entry,
    pub cells: RoaringBitmap,
}

impl Entry {
    /// The columns `action` and `value`.
    pub fn columns(&self) -> (&'static str, String) {
        match self {
            Self::Label(class) => ("label", class.clone()),
            Self::Restore => ("restore", String::new()),
            Self::Threshold(score) => ("threshold", score.to_string()),
            Self::Undo(of) => ("undo", of.to_string()),
            Self::Redo(of) => ("redo", of.to_string()),
        }
    }

    fn parse(action: &str, value: String) -> Option<Self> {
        match action {
            "label" => Some(Self::Label(value)),
            "restore" => Some(Self::Restore),
            "threshold" => value.parse().ok().map(Self::Threshold),
            "undo" => value.parse().ok().map(Self::Undo),
            "redo" => value.parse().ok().map(Self::Redo),
            _ => None,
        }
    }
}

/// Adds a line at `time`, or else now, and returns its number.
pub fn append(
    run: &Run,
    author: &str,
    time: Option<&str>,
    entry: &Entry,
    mut cells: RoaringBitmap,
) -> Result<u32> {
    let ((action, value), mut bytes) = (entry.columns(), Vec::new());
    cells.optimize();
    cells.serialize_into(&mut bytes).map_err(crate::Error::internal)?;
    let insert =
        "INSERT INTO corrections VALUES (NULL, coalesce(?, strftime('%Y-%m-%dT%H:%M:%fZ')), ?, ?, ?, ?, ?)";
    run.execute(insert, params![time, author, action, value, cells.len() as i64, bytes])?;
    Ok(run.value("SELECT last_insert_rowid()", [])?.unwrap_or(0))
}

/// The lines after the first `known`.
pub fn read(run: &Run, known: usize) -> Result<Vec<Line>> {
    let query =
        "SELECT number, time, author, action, value, cells FROM corrections WHERE number > ? ORDER BY number";
    let rows: Vec<(u32, String, String, String, String, Vec<u8>)> = run.rows(query, [known as i64])?;
    let (count, mut lines) = (if rows.is_empty() { 0 } else { run.len()? }, Vec::new());
    for ((number, time, author, action, value, cells), expected) in rows.into_iter().zip(known as u32 + 1..) {
        let cells = RoaringBitmap::deserialize_from(&cells[..])
            .ok()
            .filter(|cells| cells.max().is_none_or(|id| (id as usize) < count));
        let (entry, cells) =
            Entry::parse(&action, value).zip(cells).filter(|_| number == expected).ok_or_else(|| {
                leukos_io::Error::damaged(run.folder(), format!("correction {expected} cannot be read"))
            })?;
        lines.push(Line { number, time, author, entry, cells });
    }
    Ok(lines)
}
