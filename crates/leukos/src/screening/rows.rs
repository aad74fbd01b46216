//! A table's rows as a detector's columns, read ahead and worked on in parallel.

use std::path::{Path, PathBuf};

use leukos_io::{Chunk, TableReader};
use rayon::prelude::*;

use crate::phase::{DEFOCUS, Optics};
use crate::{Progress, Result};

const CHUNKS_PER_THREAD: usize = 4;

/// An open table, with the detector's columns found by name.
pub struct Rows {
    pub table: TableReader,
    layout: Layout,
}

struct Layout {
    features: Vec<usize>,
    optics: Option<[usize; 2]>,
    defocus: Option<usize>,
}

/// A chunk, and the numbers in it that screening needs.
pub struct Block {
    pub chunk: Chunk,
    pub values: Vec<f32>,
    /// For each row; NaN where it is not known.
    pub defocus: Vec<f32>,
    /// Each change of optics, where the table records them.
    pub optics: Vec<Optics>,
}

impl Layout {
    fn parse(&self, chunk: Chunk) -> Result<Block> {
        let (mut values, mut defocus, mut optics) = (Vec::new(), Vec::new(), Vec::new());
        for row in chunk.rows() {
            for &column in &self.features {
                values.push(row.number(column)? as f32);
            }
            defocus.push(self.defocus.map_or(Ok(f64::NAN), |column| row.number(column))? as f32);
            if let Some([pixel, wavelength]) = self.optics {
                let own =
                    Optics { pixel_size_um: row.number(pixel)?, wavelength_nm: row.number(wavelength)? };
                optics.extend(Some(own).filter(|own| {
                    optics.last() != Some(own) && !(own.pixel_size_um + own.wavelength_nm).is_nan()
                }));
            }
        }
        Ok(Block { chunk, values, defocus, optics })
    }
}

impl Rows {
    pub fn open(path: &Path, columns: &[String]) -> Result<Self> {
        let table = TableReader::open(path)?;
        let features = columns.iter().map(|name| table.require(name)).collect::<leukos_io::Result<_>>()?;
        let [pixel, wavelength] = Optics::COLUMNS.map(|name| table.position(name));
        let layout = Layout {
            features,
            optics: pixel.zip(wavelength).map(Into::into),
            defocus: table.position(DEFOCUS),
        };
        Ok(Self { table, layout })
    }

    /// The position of `name`, which must be there if it is given.
    pub fn optional(&self, name: Option<&str>) -> Result<Option<usize>> {
        Ok(name.map(|name| self.table.require(name)).transpose()?)
    }

    /// Runs `work` on each block on any thread, and hands its results to `consume` in order.
    pub fn for_each<T: Send>(
        self,
        progress: &dyn Progress,
        work: impl Fn(Block) -> Result<T> + Sync,
        mut consume: impl FnMut(T) -> Result<()> + Send,
    ) -> Result<()> {
        let Self { mut table, layout } = self;
        let path: PathBuf = table.path().into();
        progress.begin(
            &format!("Reading {}", path.file_name().unwrap_or_default().display()),
            path.metadata().map_or(0, |file| file.len()),
        );
        let (mut chunks, mut results) = (Vec::new(), Vec::new());
        loop {
            let (before, done) = (table.bytes_read(), std::mem::take(&mut results));
            let (read, worked) = rayon::join(
                || -> Result<Vec<Chunk>> {
                    done.into_iter().try_for_each(|result: Result<T>| consume(result?))?;
                    let next = std::iter::from_fn(|| table.next_chunk().transpose());
                    Ok(next
                        .take(CHUNKS_PER_THREAD * rayon::current_num_threads())
                        .collect::<leukos_io::Result<_>>()?)
                },
                || chunks.into_par_iter().with_max_len(1).map(|chunk| work(layout.parse(chunk)?)).collect(),
            );
            (chunks, results) = (read?, worked);
            progress.advance(table.bytes_read() - before);
            progress.check()?;
            if chunks.is_empty() && results.is_empty() {
                progress.end();
                return Ok(());
            }
        }
    }
}
