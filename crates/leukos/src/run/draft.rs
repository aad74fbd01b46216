//! A run being written. An earlier run in the same folder stays whole until this one is.

use std::ops::Range;
use std::path::{Path, PathBuf};

use leukos_io::{Context, PendingFile, Value};
use leukos_som::Detector;
use rusqlite::types::Value as Sql;
use rusqlite::{Connection, params, params_from_iter};

use super::sources::Origin;
use super::thumbnail::Thumbnail;
use super::{
    APPLICATION_ID, DATABASE, FORMAT_VERSION, Lock, REPORT, Record, Run, SUMMARY, Summary, TABLE, quoted,
};
use crate::phase::{DEFOCUS, is_blurred};
use crate::screening::{self, Judgement};
use crate::table::declared_type;
use crate::{Error, Result, review};

/// Removes a folder that the draft made, if nothing was put in it.
struct NewFolder(Option<PathBuf>);

impl Drop for NewFolder {
    fn drop(&mut self) {
        let _ = self.0.as_ref().map(std::fs::remove_dir);
    }
}

/// The fields drop in order: the connection, its file, then the folder.
pub struct Draft {
    pub run: Run,
    file: PendingFile,
    _folder: NewFolder,
    _lock: Lock,
    insert: String,
    columns: usize,
    /// The number of cells, and so the next id.
    pub cells: usize,
}

fn to_sql(value: Value) -> Sql {
    match value {
        Value::Empty => Sql::Null,
        Value::Flag(flag) => flag.into(),
        Value::Integer(number) => number.into(),
        Value::Real(number) => Sql::Real(number.into()),
        Value::Text(text) => text.into(),
    }
}

/// Refuses a folder in which a new run would replace anything but an earlier run.
pub fn check_place(folder: &Path) -> Result<()> {
    if folder.is_file() {
        return Err(Error::unsuitable(
            folder,
            "is a file, but a run is a folder",
            "give another place with -o",
        ));
    }
    if folder.join(DATABASE).exists() {
        // A run from a later release may hold what this one knows nothing of.
        Run::open(folder)?;
    } else if let Some(name) = [TABLE, SUMMARY, REPORT].into_iter().find(|name| folder.join(name).exists()) {
        return Err(Error::unsuitable(
            folder,
            format!("is not a run, and its {name} would be replaced"),
            "give another folder with -o",
        ));
    }
    Ok(())
}

impl Draft {
    /// Starts a run whose cells have `columns`, followed by the screening columns.
    pub fn create(folder: &Path, columns: &[impl AsRef<str>]) -> Result<Self> {
        check_place(folder)?;
        let new_folder = NewFolder((!folder.exists()).then(|| folder.into()));
        std::fs::create_dir_all(folder).writing(folder)?;
        let lock = Lock::exclusive(folder)?;
        let file = PendingFile::create(&folder.join(DATABASE))?;
        let database = Connection::open(file.path())
            .map_err(|cause| Error::Database { path: folder.join(DATABASE), cause })?;
        let run = Run { folder: folder.into(), database };

        let names: Vec<&str> = columns.iter().map(AsRef::as_ref).chain(screening::COLUMNS).collect();
        let declarations: Vec<String> =
            names.iter().map(|name| format!("{} {}", quoted(name), declared_type(name))).collect();
        // The file is private until it is complete, so it needs no journal.
        run.check(run.database.execute_batch(&format!(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
             PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT_VERSION};
             BEGIN;
             CREATE TABLE settings (name TEXT PRIMARY KEY, value BLOB NOT NULL);
             CREATE TABLE cells ({});
             CREATE TABLE thumbnails (id INTEGER PRIMARY KEY REFERENCES cells, image BLOB NOT NULL, layers BLOB);
             CREATE TABLE footprints (id INTEGER PRIMARY KEY REFERENCES cells, image_width INTEGER, image_height INTEGER,
                                      box_left INTEGER, box_top INTEGER, box_width INTEGER, runs BLOB NOT NULL);
             {}",
            declarations.join(", "),
            review::TABLES,
        )))?;
        Ok(Self {
            run,
            file,
            _folder: new_folder,
            _lock: lock,
            insert: format!("INSERT INTO cells VALUES ({})", vec!["?"; names.len()].join(", ")),
            columns: names.len(),
            cells: 0,
        })
    }

    /// Adds the cell whose id is `self.cells`. Its screening values may be left for [`Draft::screen`].
    pub fn add(&mut self, values: impl Iterator<Item = Value>, thumbnail: &Thumbnail) -> Result<()> {
        self.run.execute(
            &self.insert,
            params_from_iter(values.map(to_sql).chain(std::iter::repeat(Sql::Null)).take(self.columns)),
        )?;
        self.run.execute(
            "INSERT INTO thumbnails VALUES (?, ?, ?)",
            params![self.cells as i64, thumbnail.image, thumbnail.layers],
        )?;
        let super::Footprint { image, origin, width, runs } = &thumbnail.footprint;
        let [id, across, down, left, top, width] =
            [self.cells, image[0], image[1], origin[0], origin[1], *width].map(|value| value as i64);
        self.run.execute(
            "INSERT INTO footprints VALUES (?, ?, ?, ?, ?, ?, ?)",
            params![id, across, down, left, top, width, runs],
        )?;
        self.cells += 1;
        Ok(())
    }

    /// Keeps only the first `cells` cells.
    pub fn truncate(&mut self, cells: usize) -> Result<()> {
        self.cells = cells;
        ["thumbnails", "footprints", "cells"].iter().try_for_each(|table| {
            self.run.execute(&format!("DELETE FROM {table} WHERE id >= ?"), [cells as i64])
        })
    }

    /// Fills the screening columns, and keeps the detector. Its columns must be among the cells'.
    pub fn screen(&self, detector: &Detector) -> Result<()> {
        let mut ids = 0..;
        self.for_each_block(detector.columns(), 0..self.cells, "true", |rows, defocus| {
            screening::screen(detector, rows, defocus)
                .zip(&mut ids)
                .try_for_each(|(judgement, id)| self.judge(id, judgement))
        })?;
        self.keep_detector(detector)
    }

    /// Without a map, flags the cells that fail the focus test, and counts them.
    pub fn screen_by_focus(&self) -> Result<usize> {
        let (mut ids, mut failed) = (0.., 0);
        self.for_each_block(&[], 0..self.cells, "true", |_, defocus| {
            let blurred = defocus
                .iter()
                .zip(&mut ids)
                .filter(|(defocus, _)| is_blurred(**defocus))
                .inspect(|_| failed += 1);
            blurred.into_iter().try_for_each(|(&defocus, id)| self.judge(id, Judgement::of_defocus(defocus)))
        })?;
        Ok(failed)
    }

    fn judge(&self, id: usize, judgement: Judgement) -> Result<()> {
        let update = "UPDATE cells SET (node, quantization_error, outlier_score, outlier, reason) = (?, ?, ?, ?, ?) WHERE id = ?";
        self.run
            .execute(update, params_from_iter(judgement.values().into_iter().chain([id.into()]).map(to_sql)))
    }

    /// Stores the detector that the screening columns come from.
    pub fn keep_detector(&self, detector: &Detector) -> Result<()> {
        self.run.execute(
            "INSERT INTO settings VALUES ('detector', ?)",
            [detector.to_bytes().map_err(Error::internal)?],
        )
    }

    /// Hands `visit` some of the cells that meet an SQL condition at a time: their `columns`, row after row, and their focus scores.
    pub fn for_each_block(
        &self,
        columns: &[String],
        ids: Range<usize>,
        condition: &str,
        mut visit: impl FnMut(&[f32], &[f32]) -> Result<()>,
    ) -> Result<()> {
        const BLOCK: usize = 16_384;
        let tested = if self.run.has_column(DEFOCUS)? { DEFOCUS } else { "NULL" };
        let names = Vec::from_iter(columns.iter().map(|name| quoted(name)).chain([tested.into()])).join(", ");
        let query = format!("SELECT {names} FROM cells WHERE id >= ? AND id < ? AND {condition} ORDER BY id");
        for first in ids.clone().step_by(BLOCK) {
            let (mut values, mut defocus) = (Vec::new(), Vec::new());
            self.run.for_each(&query, [first, ids.end.min(first + BLOCK)].map(|id| id as i64), |row| {
                values.extend((0..=columns.len()).map(|column| row.get(column).unwrap_or(f32::NAN)));
                defocus.extend(values.pop());
                Ok(())
            })?;
            visit(&values, &defocus)?;
        }
        Ok(())
    }

    /// Takes over an earlier run's corrections, writes the views, and only then puts everything in place.
    pub fn finish(self, record: &Record, origin: &Origin) -> Result<Summary> {
        self.run.store("record", record)?;
        self.run.store("origin", origin)?;
        review::write_index(&self.run, record)?;
        if Run::is_at(&self.run.folder) {
            review::carry_over(&Run::open(&self.run.folder)?, &self.run)?;
        }
        self.run.execute("COMMIT", [])?;
        let summary = self.run.summary()?;
        let views = self.run.views(&summary)?;
        drop(self.run);
        PendingFile::commit_together([self.file].into_iter().chain(views).collect())?;
        Ok(summary)
    }
}
