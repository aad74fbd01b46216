//! Measuring many captures, a bounded number of frames at a time.

use std::path::{Path, PathBuf};

use leukos_io::{Stack, TableWriter, protect_inputs};
use rayon::prelude::*;

use super::{Capture, Cell, DEFOCUS, Features, Optics, Settings};
use crate::batch::Failures;
use crate::samples::{IDENTITY, identity};
use crate::table::Rows;
use crate::{Progress, Result, SampleBy, Skipped, Table};

const FRAMES_PER_THREAD: usize = 32;
const FILES_PER_THREAD: usize = 4;
const SMALL_FILE_BYTES: u64 = 8 << 20;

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
    let sizes: Vec<u64> = files.iter().map(|file| file.metadata().map_or(0, |file| file.len())).collect();
    progress.begin("Measuring", sizes.iter().sum());
    let (mut failures, numbers) = (Failures::default(), Vec::from_iter(0..files.len()));
    // A small file has too few frames for the threads to share, so several are begun at once.
    let runs = numbers.chunk_by(|&a, &b| sizes[a].max(sizes[b]) < SMALL_FILE_BYTES);
    for group in runs.flat_map(|run| run.chunks(FILES_PER_THREAD * rayon::current_num_threads())) {
        let begin = |&file: &usize| {
            Capture::open(&files[file], settings).map(|capture| (chunk::<S>(&capture, 0), capture))
        };
        for (&file, begun) in group.iter().zip(group.par_iter().map(begin).collect::<Vec<_>>()) {
            let outcome = match begun {
                Ok((first, capture)) => stream(file, &capture, first, sink, |frames| {
                    progress.advance(sizes[file] * frames as u64 / capture.frames() as u64);
                    progress.check()
                })?,
                Err(error) => Err(error),
            };
            failures.record(&files[file], outcome);
        }
    }
    progress.end();
    failures.finish()
}

fn chunk_frames() -> usize {
    FRAMES_PER_THREAD * rayon::current_num_threads()
}

/// The cells of each frame of a chunk.
fn chunk<S: Sink>(capture: &Capture, first: usize) -> Vec<Result<Vec<S::Item>>> {
    let frames = (first..capture.frames().min(first + chunk_frames())).into_par_iter();
    frames.map(|frame| capture.cells(frame)?.into_iter().map(S::prepare).collect()).collect()
}

/// The outer error is the sink's, and the inner one the capture's.
fn stream<S: Sink>(
    file: usize,
    capture: &Capture,
    first: Vec<Result<Vec<S::Item>>>,
    sink: &mut S,
    advance: impl Fn(usize) -> Result<()>,
) -> Result<Result<()>> {
    sink.begin(file, capture)?;
    let later =
        (chunk_frames()..capture.frames()).step_by(chunk_frames()).map(|first| chunk::<S>(capture, first));
    for frames in [first].into_iter().chain(later) {
        advance(frames.len())?;
        for items in frames {
            match items {
                Ok(items) => items.into_iter().try_for_each(|item| sink.add(file, capture, item))?,
                Err(error) => return sink.discard().map(|()| Err(error)),
            }
        }
    }
    Ok(Ok(()))
}

pub(crate) fn table_columns(features: Features) -> Vec<&'static str> {
    [
        &IDENTITY[..],
        &features.columns(),
        if features == Features::All { &[DEFOCUS] } else { &[] },
        &Cell::FLAGS,
        &Optics::COLUMNS,
    ]
    .concat()
}

struct TableSink<'a, T> {
    table: T,
    files: &'a [PathBuf],
    samples: Vec<String>,
    next_id: usize,
    /// The table's mark and the next id when the current file began.
    before: (u64, usize),
}

impl<T: Rows> Sink for TableSink<'_, T> {
    type Item = Cell;

    fn prepare(cell: Cell) -> Result<Cell> {
        Ok(cell)
    }

    fn begin(&mut self, _: usize, _: &Capture) -> Result<()> {
        self.before = (self.table.place()?, self.next_id);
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
        self.table.add(identity.into_iter().chain(cell.measurements(capture.optics())))
    }

    fn discard(&mut self) -> Result<()> {
        self.next_id = self.before.1;
        self.table.go_back(self.before.0)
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
    let (table, skipped) = measure_into(
        TableWriter::create(output, &table_columns(settings.features))?,
        &files,
        settings,
        sample_by,
        progress,
    )?;
    table.finish()?;
    Ok(skipped)
}

/// As [`measure_files`], into memory.
pub fn measure_to_table(
    inputs: &[PathBuf],
    settings: &Settings,
    sample_by: Option<&SampleBy>,
    progress: &dyn Progress,
) -> Result<(Table, Vec<Skipped>)> {
    measure_into(
        Table::new(&table_columns(settings.features)),
        &settings.captures(inputs)?,
        settings,
        sample_by,
        progress,
    )
}

fn measure_into<T: Rows>(
    table: T,
    files: &[PathBuf],
    settings: &Settings,
    sample_by: Option<&SampleBy>,
    progress: &dyn Progress,
) -> Result<(T, Vec<Skipped>)> {
    let samples = sample_by.unwrap_or(&SampleBy::File).name(files)?;
    let mut sink = TableSink { table, files, samples, next_id: 0, before: (0, 0) };
    let skipped = for_each_capture(files, settings, &mut sink, progress)?;
    progress.note(&format!("Measured {} objects.", sink.next_id));
    Ok((sink.table, skipped))
}

/// Measures an open stack. With `masks`, which hold a label for each pixel of each frame, the objects are
/// those other than 0, and a last column `mask_label` says which.
pub fn measure_stack(
    stack: Stack,
    masks: Option<&[u32]>,
    settings: &Settings,
    progress: &dyn Progress,
) -> Result<Table> {
    let (path, capture) = (stack.path().to_path_buf(), Capture::of(stack, settings)?);
    let sample = SampleBy::File.name(std::slice::from_ref(&path))?.concat();
    let (mut table, mut ids) = (
        Table::new(
            &[table_columns(settings.features), masks.iter().map(|_| "mask_label").collect()].concat(),
        ),
        0..,
    );
    let cells_of = |frame: usize| match masks {
        Some(masks) => Ok(Vec::from_iter(
            capture.masked_cells(frame, masks)?.into_iter().map(|(label, cell)| (Some(label as usize), cell)),
        )),
        None => Ok(capture.cells(frame)?.into_iter().map(|cell| (None, cell)).collect()),
    };
    for first in (0..capture.frames()).step_by(chunk_frames()) {
        let frames = (first..capture.frames().min(first + chunk_frames())).into_par_iter();
        for ((label, cell), id) in
            frames.map(cells_of).collect::<Result<Vec<_>>>()?.into_iter().flatten().zip(&mut ids)
        {
            let identity = identity(id, &sample, &path, cell.frame, Some([cell.x, cell.y]));
            table.push(identity.into_iter().chain(cell.measurements(capture.optics())).chain([label.into()]));
        }
        progress.check()?;
    }
    Ok(table)
}
