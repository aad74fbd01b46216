//! Reading a run's cells, a block at a time, so that no correction waits long for the database.

use leukos_io::Value;
use rusqlite::types::ValueRef;

use super::{Footprint, Run};
use crate::Result;
use crate::samples::IDENTITY;

const BLOCK: usize = 1024;

/// A column of the table of cells.
pub struct Column {
    /// Its name.
    pub name: String,
    /// `INTEGER`, `REAL`, `BOOLEAN` or `TEXT`.
    pub declared: String,
}

impl Column {
    /// Whether it says something of a cell's looks, rather than of its place or of the run.
    pub(crate) fn is_measurement(&self) -> bool {
        let others = [&IDENTITY[..], &crate::phase::Optics::COLUMNS, &["node", "duplicate_of"]].concat();
        ["INTEGER", "REAL"].contains(&&*self.declared) && !others.contains(&&*self.name)
    }
}

/// Where a cell was found.
pub struct Place {
    pub id: usize,
    pub source: String,
    pub frame: usize,
    pub footprint: Footprint,
}

pub fn number(value: &Value) -> Option<f32> {
    match *value {
        Value::Flag(flag) => Some(flag.into()),
        Value::Integer(number) => Some(number as f32),
        Value::Real(number) => Some(number),
        Value::Empty | Value::Text(_) => None,
    }
}

impl Run {
    /// The columns of the table of cells.
    pub fn columns(&self) -> Result<Vec<Column>> {
        let columns: Vec<(String, String)> =
            self.rows("SELECT name, type FROM pragma_table_info('cells')", [])?;
        Ok(columns.into_iter().map(|(name, declared)| Column { name, declared }).collect())
    }

    /// The cells from id `first` on, up to `count` of them.
    pub(crate) fn values(&self, columns: &[Column], first: usize, count: usize) -> Result<Vec<Vec<Value>>> {
        let mut rows = Vec::new();
        self.for_each(
            "SELECT * FROM cells WHERE id >= ? ORDER BY id LIMIT ?",
            [first as i64, count as i64],
            |row| {
                let value = |(index, column): (usize, &Column)| match row.get_ref_unwrap(index) {
                    ValueRef::Integer(flag) if column.declared == "BOOLEAN" => Value::Flag(flag != 0),
                    ValueRef::Integer(number) => Value::Integer(number),
                    ValueRef::Real(number) => number.into(),
                    ValueRef::Text(text) => String::from_utf8_lossy(text).into_owned().into(),
                    ValueRef::Null | ValueRef::Blob(_) => Value::Empty,
                };
                rows.push(columns.iter().enumerate().map(value).collect());
                Ok(())
            },
        )?;
        Ok(rows)
    }

    /// Hands `visit` each cell's id and its values, in the order of [`Run::columns`].
    pub fn for_each_cell(&self, mut visit: impl FnMut(usize, Vec<Value>) -> Result<()>) -> Result<()> {
        let columns = self.columns()?;
        for first in (0..self.len()?).step_by(BLOCK) {
            self.values(&columns, first, BLOCK)?
                .into_iter()
                .zip(first..)
                .try_for_each(|(values, id)| visit(id, values))?;
        }
        Ok(())
    }

    pub(crate) fn len(&self) -> Result<usize> {
        Ok(self.value::<u32>("SELECT coalesce(max(id) + 1, 0) FROM cells", [])?.unwrap_or(0) as usize)
    }

    pub(crate) fn place(&self, id: usize) -> Result<Place> {
        let query = "SELECT source, frame, image_width, image_height, box_left, box_top, box_width, runs FROM cells JOIN footprints USING (id) WHERE id = ?";
        let rows = self.rows::<(String, u32, u32, u32, u32, u32, u32, Vec<u8>)>(query, [id as i64])?;
        let (source, frame, width, height, left, top, across, runs) =
            rows.into_iter().next().ok_or_else(|| self.no_such_cell(id))?;
        let [image, origin] = [[width, height], [left, top]].map(|pair| pair.map(|value| value as usize));
        Ok(Place {
            id,
            source,
            frame: frame as usize,
            footprint: Footprint { image, origin, width: across as usize, runs },
        })
    }

    pub(crate) fn no_such_cell(&self, id: usize) -> crate::Error {
        crate::Error::unsuitable(&self.folder, format!("has no cell {id}"), "reload the page")
    }
}
