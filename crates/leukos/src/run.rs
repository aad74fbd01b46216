//! A run: a folder with one database, and views of it that can be written again.

use std::path::{Path, PathBuf};

use leukos_io::{Context, PendingFile, TableWriter, Value};
use leukos_som::Detector;
use rusqlite::types::FromSql;
use rusqlite::{Connection, OpenFlags, OptionalExtension, Params, Row};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::review::{REVIEWED_CLASS, Verdicts};
use crate::{Error, Result, report, screening};

pub(crate) mod cells;
mod draft;
mod footprint;
mod lock;
pub(crate) mod sources;
mod summary;
pub(crate) mod thumbnail;

pub(crate) use draft::{Draft, check_place};
pub use footprint::Footprint;
pub(crate) use lock::Lock;
pub use summary::{
    ClassCount, Counts, Differential, Model, Record, SampleSummary, Screening, Source, Summary,
};

const DATABASE: &str = "run.sqlite";
const TABLE: &str = "cells.csv";
const SUMMARY: &str = "summary.json";
const REPORT: &str = "report.html";
/// Kept in SQLite's `user_version`.
const FORMAT_VERSION: u32 = 1;
/// Kept in SQLite's `application_id`: "Leuk".
const APPLICATION_ID: u32 = 0x4C65_756B;

/// A finished analysis.
pub struct Run {
    folder: PathBuf,
    database: Connection,
}

/// A name as an SQL identifier. Class names reach column names.
pub(crate) fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

impl Run {
    /// Opens a run's folder.
    pub fn open(folder: &Path) -> Result<Self> {
        let foreign =
            || Error::unsuitable(folder, "is not a run", "give the folder that `leukos analyze` wrote");
        // Only a writer can roll back what a killed review left half done. A read-only file still opens.
        let database = Connection::open_with_flags(folder.join(DATABASE), OpenFlags::SQLITE_OPEN_READ_WRITE)
            .map_err(|_| foreign())?;
        let run = Self { folder: folder.into(), database };
        if run.value::<u32>("PRAGMA application_id", [])? != Some(APPLICATION_ID) {
            return Err(foreign());
        }
        match run.value::<u32>("PRAGMA user_version", [])? {
            Some(version) if version > FORMAT_VERSION => Err(Error::unsuitable(
                folder,
                format!("has format version {version}, which is newer than this release reads"),
                "update Leukos",
            )),
            _ => Ok(run),
        }
    }

    /// Whether the folder holds a run's database.
    pub fn is_at(folder: &Path) -> bool {
        folder.join(DATABASE).is_file()
    }

    /// Its folder.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Where the report of the run in `folder` is.
    pub fn report_path(folder: &Path) -> PathBuf {
        folder.join(REPORT)
    }

    /// The detector that screened the cells, if one did.
    pub fn detector(&self) -> Result<Option<Detector>> {
        let bytes = self.value::<Vec<u8>>("SELECT value FROM settings WHERE name = 'detector'", [])?;
        bytes.map(|bytes| screening::decode_detector(&self.folder, &bytes)).transpose()
    }

    /// Writes a run's `cells.csv`, `summary.json` and `report.html` again.
    pub fn write_views(folder: &Path) -> Result<()> {
        let (_lock, run) = (Lock::shared(folder)?, Self::open(folder)?);
        Ok(PendingFile::commit_together(run.views(&run.summary()?)?)?)
    }

    fn views(&self, summary: &Summary) -> Result<Vec<PendingFile>> {
        let json = serde_json::to_string_pretty(summary).map_err(Error::internal)? + "\n";
        let written =
            |name: &str, text: String| PendingFile::create(&self.folder.join(name))?.with(text.as_bytes());
        let views = [written(SUMMARY, json)?, written(REPORT, report::render(self, summary)?)?];
        let verdicts = summary.review.as_ref().map(|_| Verdicts::read(self)).transpose()?;
        let class = |id: usize| Some(verdicts.as_ref().map(|verdicts| verdicts.class_name(id)).into());
        Ok(self
            .table(Some(&self.folder.join(TABLE)), verdicts.is_some(), class)?
            .into_iter()
            .chain(views)
            .collect())
    }

    /// Writes the cells that `wanted` gives a value for. That value is their `reviewed_class`, if `reviewed` is set.
    pub(crate) fn table(
        &self,
        path: Option<&Path>,
        reviewed: bool,
        wanted: impl Fn(usize) -> Option<Value>,
    ) -> Result<Option<PendingFile>> {
        let names = self
            .columns()?
            .into_iter()
            .map(|column| column.name)
            .chain(reviewed.then(|| REVIEWED_CLASS.into()));
        let mut table = TableWriter::create(path, &names.collect::<Vec<_>>())?;
        self.for_each_cell(|id, values| match wanted(id) {
            Some(class) => Ok(table.write(values.into_iter().chain(reviewed.then_some(class)))?),
            None => Ok(()),
        })?;
        Ok(table.into_pending()?)
    }

    /// A setting that is stored as JSON.
    pub(crate) fn setting<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        let json =
            self.value::<String>("SELECT value FROM settings WHERE name = ?", [name])?.unwrap_or_default();
        Ok(serde_json::from_str(&json).decoding(&self.folder)?)
    }

    pub(crate) fn store(&self, name: &str, value: &impl Serialize) -> Result<()> {
        self.execute(
            "INSERT INTO settings VALUES (?, ?)",
            [name, &serde_json::to_string(value).map_err(Error::internal)?],
        )
    }

    pub(crate) fn execute(&self, statement: &str, parameters: impl Params) -> Result<()> {
        self.check(
            self.database.prepare_cached(statement).and_then(|mut statement| statement.execute(parameters)),
        )
        .map(drop)
    }

    pub(crate) fn has_column(&self, name: &str) -> Result<bool> {
        Ok(self
            .value::<bool>("SELECT true FROM pragma_table_info('cells') WHERE name = ?", [name])?
            .is_some())
    }

    /// Names the database in an error from SQLite.
    pub(crate) fn check<T>(&self, result: rusqlite::Result<T>) -> Result<T> {
        result.map_err(|cause| Error::Database { path: self.folder.join(DATABASE), cause })
    }

    /// The first column of the first row.
    pub(crate) fn value<T: FromSql>(&self, query: &str, parameters: impl Params) -> Result<Option<T>> {
        self.check(self.database.query_row(query, parameters, |row| row.get(0)).optional())
    }

    /// Every row, as a tuple.
    pub(crate) fn rows<T: for<'a> TryFrom<&'a Row<'a>, Error = rusqlite::Error>>(
        &self,
        query: &str,
        parameters: impl Params,
    ) -> Result<Vec<T>> {
        let mut rows = Vec::new();
        self.for_each(query, parameters, |row| self.check(T::try_from(row)).map(|row| rows.push(row)))?;
        Ok(rows)
    }

    pub(crate) fn for_each(
        &self,
        query: &str,
        parameters: impl Params,
        mut visit: impl FnMut(&Row) -> Result<()>,
    ) -> Result<()> {
        let mut statement = self.check(self.database.prepare_cached(query))?;
        let mut rows = self.check(statement.query(parameters))?;
        while let Some(row) = self.check(rows.next())? {
            visit(row)?;
        }
        Ok(())
    }
}
