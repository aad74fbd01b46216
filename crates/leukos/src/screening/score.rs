//! Scoring tables of any length, a chunk at a time.

use std::path::{Path, PathBuf};

use leukos_io::{TABLE_EXTENSIONS, TableReader, TableWriter, Value, find_files, protect_inputs};

use super::rows::Rows;
use super::{COLUMNS, Screener, check_optics, open_detector};
use crate::{Progress, Result};

const CHUNK_FIELDS: usize = 1 << 17;

/// Rows waiting to be scored.
#[derive(Default)]
struct Chunk {
    features: Vec<f32>,
    carried: Vec<Value>,
    rows: usize,
    outliers: usize,
}

impl Chunk {
    fn flush(&mut self, screener: &Screener, carried: usize, table: &mut TableWriter) -> Result<()> {
        let mut fields = self.carried.drain(..);
        for screening in screener.screen(&self.features) {
            self.rows += 1;
            self.outliers += usize::from(screening.contains(&Value::Flag(true)));
            table.write(fields.by_ref().take(carried).chain(screening))?;
        }
        self.features.clear();
        Ok(())
    }
}

/// Writes the tables' rows with the screening [`COLUMNS`] added; `None` is standard output. Columns are
/// matched by name, and an earlier screening's are replaced.
pub fn score_tables(
    detector: &Path,
    inputs: &[PathBuf],
    output: Option<&Path>,
    progress: &dyn Progress,
) -> Result<()> {
    let files = find_files(inputs, TABLE_EXTENSIONS)?;
    protect_inputs(&[&files[..], &[detector.into()]].concat(), output.as_slice())?;
    let detector = open_detector(detector)?;
    let mut carried: Vec<String> = Vec::new();
    for file in &files {
        let table = TableReader::open(file)?;
        let known: Vec<usize> = carried.iter().filter_map(|name| table.position(name)).collect();
        let new = table
            .columns()
            .iter()
            .enumerate()
            .filter(|(position, name)| !known.contains(position) && !COLUMNS.contains(&name.as_str()));
        carried.extend(new.map(|(_, name)| name.clone()));
    }
    let mut table =
        TableWriter::create(output, &[carried.clone(), COLUMNS.map(String::from).into()].concat())?;
    let (screener, mut chunk) = (Screener::new(&detector), Chunk::default());
    for file in &files {
        let rows = Rows::open(file, detector.columns())?;
        let positions: Vec<_> = carried.iter().map(|name| rows.table.position(name)).collect();
        rows.for_each(progress, |row, features, optics| {
            optics.map(|optics| check_optics(&detector, optics, file)).transpose()?;
            chunk.features.extend(features);
            chunk.carried.extend(
                positions.iter().map(|position| position.map(|column| row.text(column).into_owned()).into()),
            );
            if chunk.carried.len() >= CHUNK_FIELDS {
                chunk.flush(&screener, carried.len(), &mut table)
            } else {
                Ok(())
            }
        })?;
    }
    chunk.flush(&screener, carried.len(), &mut table)?;
    progress.note(&format!("Flagged {} of {} rows.", chunk.outliers, chunk.rows));
    Ok(table.finish()?)
}
