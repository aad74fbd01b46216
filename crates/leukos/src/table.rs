//! Where rows of cells go: to a file, or to columns in memory.

use std::collections::HashMap;

use leukos_io::{TableWriter, Value};

use crate::Result;

/// A column's type, as SQLite names it.
pub(crate) fn declared_type(column: &str) -> &'static str {
    match column {
        "id" => "INTEGER PRIMARY KEY",
        "frame" | "node" | "duplicate_of" | "mask_label" | "nucleus_pieces" | "cell_area_px"
        | "nucleus_area_px" | "hull_area_px" | "roc_area_px" => "INTEGER",
        "sample" | "source" | "label" | "reason" | "class" | "likeliest" | "reviewed_class" => "TEXT",
        "expert_gate" | "at_edge" | "stuck" | "outlier" => "BOOLEAN",
        _ => "REAL",
    }
}

pub(crate) trait Rows {
    fn add(&mut self, row: impl Iterator<Item = Value>) -> Result<()>;
    /// A place to come back to.
    fn place(&mut self) -> Result<u64>;
    fn go_back(&mut self, place: u64) -> Result<()>;
}

impl Rows for TableWriter {
    fn add(&mut self, row: impl Iterator<Item = Value>) -> Result<()> {
        Ok(self.write(row)?)
    }

    fn place(&mut self) -> Result<u64> {
        Ok(self.mark()?)
    }

    fn go_back(&mut self, place: u64) -> Result<()> {
        Ok(self.roll_back(place)?)
    }
}

/// A table in memory.
pub struct Table {
    /// Its columns, all of one length.
    pub columns: Vec<Series>,
}

/// One column of a [`Table`].
pub struct Series {
    /// Its name.
    pub name: String,
    /// `INTEGER`, `REAL`, `BOOLEAN` or `TEXT`.
    pub kind: &'static str,
    /// NaN where a value is missing. A text stands as its number in `texts`.
    pub values: Vec<f64>,
    /// The distinct texts, numbered from 0.
    pub texts: HashMap<String, usize>,
}

impl Table {
    /// With no rows.
    pub fn new(names: &[impl AsRef<str>]) -> Self {
        let series = |name: &str| {
            let kind = declared_type(name).trim_end_matches(" PRIMARY KEY");
            Series { name: name.into(), kind, values: Vec::new(), texts: HashMap::new() }
        };
        Self { columns: names.iter().map(|name| series(name.as_ref())).collect() }
    }

    /// Adds a row, with one value for each column.
    pub fn push(&mut self, row: impl IntoIterator<Item = Value>) {
        for (Series { values, texts, .. }, value) in self.columns.iter_mut().zip(row) {
            let next = texts.len();
            values.push(match value {
                Value::Empty => f64::NAN,
                Value::Flag(flag) => flag.into(),
                Value::Integer(number) => number as f64,
                Value::Real(number) => number.into(),
                Value::Text(text) => *texts.entry(text).or_insert(next) as f64,
            });
        }
    }
}

impl Rows for Table {
    fn add(&mut self, row: impl Iterator<Item = Value>) -> Result<()> {
        self.push(row);
        Ok(())
    }

    fn place(&mut self) -> Result<u64> {
        Ok(self.columns.first().map_or(0, |column| column.values.len()) as u64)
    }

    fn go_back(&mut self, place: u64) -> Result<()> {
        self.columns.iter_mut().for_each(|column| column.values.truncate(place as usize));
        Ok(())
    }
}
