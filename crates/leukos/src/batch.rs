//! Work on many files: progress, and going on past a bad one.

use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// Files decoded at once.
const CHUNK: usize = 64;

/// Hears how long work is going. `()` ignores it all.
pub trait Progress: Sync {
    /// A task begins. With 0 `steps` its length is unknown.
    fn begin(&self, _task: &str, _steps: u64) {}
    /// Some steps are done.
    fn advance(&self, _steps: u64) {}
    /// The task is over, and a result may be printed.
    fn end(&self) {}
    /// Something that the user should read.
    fn note(&self, _text: &str) {}
    /// Asked between steps. [`Error::Interrupted`] stops the work, and leaves earlier results as they were.
    fn check(&self) -> Result<()> {
        Ok(())
    }
}

impl Progress for () {}

/// A file that was left out of a batch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Skipped {
    /// The file.
    pub path: String,
    /// Why, and the way out.
    pub error: String,
}

/// The files of a batch that could not be read.
#[derive(Default)]
pub(crate) struct Failures {
    errors: Vec<(PathBuf, Error)>,
    successes: usize,
}

impl Failures {
    pub fn record<T>(&mut self, path: &Path, result: Result<T>) -> Option<T> {
        self.successes += usize::from(result.is_ok());
        result.map_err(|error| self.errors.push((path.into(), error))).ok()
    }

    /// Fails with the first error if no file could be read.
    pub fn finish(mut self) -> Result<Vec<Skipped>> {
        if self.successes == 0 && !self.errors.is_empty() {
            return Err(self.errors.swap_remove(0).1);
        }
        Ok(self
            .errors
            .iter()
            .map(|(path, error)| Skipped { path: path.display().to_string(), error: error.to_string() })
            .collect())
    }
}

/// Reads files in parallel, a bounded chunk at a time, and hands `consume` each chunk in order, with
/// the files' positions. A file on whose position `read` fails is skipped; an error from `consume` ends the work.
pub(crate) fn for_each_chunk<T: Send>(
    task: &str,
    paths: &[PathBuf],
    progress: &dyn Progress,
    read: impl Fn(usize) -> Result<T> + Sync,
    mut consume: impl FnMut(Vec<(usize, T)>) -> Result<()>,
) -> Result<Vec<Skipped>> {
    progress.begin(task, paths.len() as u64);
    let mut failures = Failures::default();
    for (chunk, first) in paths.chunks(CHUNK).zip((0..).step_by(CHUNK)) {
        let results: Vec<_> = (first..first + chunk.len()).into_par_iter().map(&read).collect();
        let read = results
            .into_iter()
            .zip(first..)
            .filter_map(|(result, index)| Some((index, failures.record(&paths[index], result)?)));
        consume(read.collect())?;
        progress.advance(chunk.len() as u64);
        progress.check()?;
    }
    progress.end();
    failures.finish()
}
