//! A table's rows as a detector's columns.

use std::path::{Path, PathBuf};

use leukos_io::{Row, TableReader};

use crate::phase::Optics;
use crate::{Error, Progress, Result};

const ROWS_PER_UPDATE: usize = 4096;

/// An open table, with the detector's columns found by name.
pub struct Rows {
    pub table: TableReader,
    features: Vec<usize>,
    optics: Option<[usize; 2]>,
}

impl Rows {
    pub fn open(path: &Path, columns: &[String]) -> Result<Self> {
        let table = TableReader::open(path)?;
        let features = columns.iter().map(|name| table.require(name)).collect::<leukos_io::Result<_>>()?;
        let [pixel, wavelength] = Optics::COLUMNS.map(|name| table.position(name));
        Ok(Self { features, optics: pixel.zip(wavelength).map(Into::into), table })
    }

    /// The position of `name`, which must be there if it is given.
    pub fn optional(&self, name: Option<&str>) -> Result<Option<usize>> {
        Ok(name.map(|name| self.table.require(name)).transpose()?)
    }

    /// Calls `visit` with each row, its features, and its optics if the table records them.
    pub fn for_each(
        mut self,
        progress: &dyn Progress,
        mut visit: impl FnMut(&Row, &[f32], Option<Optics>) -> Result<()>,
    ) -> Result<()> {
        let path: PathBuf = self.table.path().into();
        progress.begin(
            &format!("Reading {}", path.file_name().unwrap_or_default().display()),
            path.metadata().map_or(0, |file| file.len()),
        );
        let (mut values, mut reported, mut rows) = (Vec::new(), 0, 0);
        while let Some(row) = self.table.next_row()? {
            values.clear();
            for &column in &self.features {
                values.push(row.number(column)? as f32);
            }
            let optics = self.optics.map(|[pixel, wavelength]| {
                Ok::<_, Error>(Optics {
                    pixel_size_um: row.number(pixel)?,
                    wavelength_nm: row.number(wavelength)?,
                })
            });
            visit(
                &row,
                &values,
                optics.transpose()?.filter(|optics| !(optics.pixel_size_um + optics.wavelength_nm).is_nan()),
            )?;
            rows += 1;
            if rows % ROWS_PER_UPDATE == 0 {
                progress.advance(
                    self.table.bytes_read() - std::mem::replace(&mut reported, self.table.bytes_read()),
                );
            }
        }
        progress.end();
        Ok(())
    }
}
