//! Errors say what was found and, on a second line, the way out.

use std::path::{Path, PathBuf};

/// Why a stage failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file is missing, damaged or unsuitable.
    #[error(transparent)]
    File(#[from] leukos_io::Error),
    /// What was asked cannot be done, whatever the files.
    #[error("{problem}\n  {advice}")]
    Request {
        /// What was found.
        problem: String,
        /// The way out.
        advice: String,
    },
    /// [`Progress::check`](crate::Progress::check) asked to stop.
    #[error("interrupted")]
    Interrupted,
    /// A run's database could not be read or written.
    #[error("cannot use the run's database {}: {cause}\n  check the free space and the permissions, or analyse again", path.display())]
    Database {
        /// The database.
        path: PathBuf,
        /// What SQLite said.
        cause: rusqlite::Error,
    },
}

/// The result of a stage.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn request(problem: impl ToString, advice: impl ToString) -> Self {
        Self::Request { problem: problem.to_string(), advice: advice.to_string() }
    }

    pub(crate) fn unsuitable(path: &Path, problem: impl Into<String>, advice: impl Into<String>) -> Self {
        leukos_io::Error::unsuitable(path, problem, advice).into()
    }

    /// A map's error in the user's terms. `source` is named if its rows are at fault.
    pub fn of_map(error: leukos_som::Error, source: &Path) -> Self {
        match error {
            leukos_som::Error::Rows(cause) => Self::unsuitable(
                source,
                format!("cannot be a reference: {cause}"),
                "give more, and more varied, normal cells",
            ),
            leukos_som::Error::Interrupted => Self::Interrupted,
            error => Self::request(error, "change that option"),
        }
    }

    /// A fault of the program rather than of its input.
    pub(crate) fn internal(cause: impl ToString) -> Self {
        Self::request(cause, "this is a fault in Leukos: please report it")
    }
}
