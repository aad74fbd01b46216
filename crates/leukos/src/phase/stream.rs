//! Measuring many captures, a bounded number of frames at a time.

use std::path::{Path, PathBuf};

use leukos_io::{TableWriter, protect_inputs};
use rayon::prelude::*;

use super::{Capture, Cell, Features, Optics, Settings};
use crate::batch::Failures;
use crate::samples::{IDENTITY, identity};
use crate::{Error, Progress, Result, SampleBy, Skipped};

const FRAMES_PER_THREAD: usize = 32;

/// Where the cells of many captures go.
pub(crate) trait Sink {
    type Item: Send;

    /// The part of the work on a cell that can run on any thread.
    fn prepare(cell: Cell) -> Result<Self::Item>;
    fn begin(&mut self, file: usize, capture: &Capture) -> Result<()>;
    fn add(&mut self, file: usize, capture: &Capture, item: Self::Item) -> Result<()>;
    /// Forgets the cells since `begin`: the file turned out to be damaged.
    fn discard(&mut self) -> Result<()>;
}

/// Measures each file into `sink`. A file counts whole or not at all.
pub(crate) fn for_each_capture<S: Sink>(
    files: &[PathBuf],
    settings: &Settings,
    sink: &mut S,
    progress: &dyn Progress,
) -> Result<Vec<Skipped>> {
    settings.check()?;
    let mut failures = Failures::default();
    for (file, path) in files.iter().enumerate() {
        let mut outcome = Capture::open(path, settings);
        if let Ok(capture) = &outcome {
            let place =
                if files.len() > 1 { format!(" ({} of {})", file + 1, files.len()) } else { String::new() };
            progress.begin(
                &format!("Measuring {}{place}", path.file_name().unwrap_or_default().display()),
                capture.frames() as u64,
            );
            sink.begin(file, capture)?;
            if let Some(error) = stream(file, capture, sink, progress)? {
                sink.discard()?;
                outcome = Err(error);
            }
        }
        failures.record(path, outcome);
    }
    progress.end();
    failures.finish()
}

/// Returns the capture's own error, if it has one, apart from the sink's.
fn stream<S: Sink>(
    file: usize,
    capture: &Capture,
    sink: &mut S,
    progress: &dyn Progress,
) -> Result<Option<Error>> {
    let chunk = FRAMES_PER_THREAD * rayon::current_num_threads();
    for first in (0..capture.frames()).step_by(chunk) {
        let frames = first..capture.frames().min(first + chunk);
        let items = |index| capture.cells(index)?.into_iter().map(S::prepare).collect::<Result<Vec<_>>>();
        for items in frames.into_par_iter().map(items).collect::<Vec<_>>() {
            match items {
                Ok(items) => items.into_iter().try_for_each(|item| sink.add(file, capture, item))?,
                Err(error) => return Ok(Some(error)),
            }
            progress.advance(1);
        }
    }
    Ok(None)
}

pub(crate) fn table_columns(features: Features) -> Vec<&'static str> {
    [&IDENTITY[..], &features.columns(), &Cell::FLAGS, &Optics::COLUMNS].concat()
}

struct TableSink<'a> {
    table: TableWriter,
    files: &'a [PathBuf],
    samples: Vec<String>,
    next_id: usize,
    /// The table's mark and the next id when the current file began.
    before: (u64, usize),
}

impl Sink for TableSink<'_> {
    type Item = Cell;

    fn prepare(cell: Cell) -> Result<Cell> {
        Ok(cell)
    }

    fn begin(&mut self, _: usize, _: &Capture) -> Result<()> {
        self.before = (self.table.mark()?, self.next_id);
        Ok(())
    }

    fn add(&mut self, file: usize, capture: &Capture, cell: Cell) -> Result<()> {
        let identity = identity(
            self.next_id,
            &self.samples[file],
            &self.files[file],
            cell.frame,
            Some([cell.x, cell.y]),
        );
        self.next_id += 1;
        Ok(self.table.write(identity.into_iter().chain(cell.measurements(capture.optics())))?)
    }

    fn discard(&mut self) -> Result<()> {
        self.next_id = self.before.1;
        Ok(self.table.roll_back(self.before.0)?)
    }
}

/// Measures captures into a table with one row per object; `None` is standard output.
pub fn measure_files(
    inputs: &[PathBuf],
    output: Option<&Path>,
    settings: &Settings,
    sample_by: Option<&SampleBy>,
    progress: &dyn Progress,
) -> Result<Vec<Skipped>> {
    let files = settings.captures(inputs)?;
    protect_inputs(&files, output.as_slice())?;
    let samples = sample_by.unwrap_or(&SampleBy::File).name(&files)?;
    let table = TableWriter::create(output, &table_columns(settings.features))?;
    let mut sink = TableSink { table, files: &files, samples, next_id: 0, before: (0, 0) };
    let skipped = for_each_capture(&files, settings, &mut sink, progress)?;
    progress.note(&format!("Measured {} objects.", sink.next_id));
    sink.table.finish()?;
    Ok(skipped)
}
