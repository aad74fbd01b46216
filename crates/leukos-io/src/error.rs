//! Errors that name the file, what was found and the way out.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

/// What went wrong with a file.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The operating system refused.
    #[error("cannot {action} {}: {cause}\n  {}", path.display(), system_advice(cause))]
    System {
        /// The file.
        path: PathBuf,
        /// `read` or `write`.
        action: &'static str,
        /// What the system said.
        cause: std::io::Error,
    },
    /// The content is not what the format requires.
    #[error("{} is damaged, incomplete or in another format: {cause}\n  copy or export it again", path.display())]
    Damaged {
        /// The file.
        path: PathBuf,
        /// What the decoder said.
        cause: String,
    },
    /// Pretrained weights did not arrive.
    #[error(
        "cannot download {name}: {cause}\n  check the connection, or fetch its model.safetensors elsewhere and give it with --weights <FILE>"
    )]
    Download {
        /// The repository.
        name: String,
        /// What went wrong.
        cause: String,
    },
    /// The file is sound, but cannot be used as asked.
    #[error("{} {problem}\n  {advice}", path.display())]
    Unsuitable {
        /// The file.
        path: PathBuf,
        /// What was found, as the rest of a sentence that starts with the path.
        problem: String,
        /// The way out.
        advice: String,
    },
}

/// The result of reading or writing.
pub type Result<T> = std::result::Result<T, Error>;

fn system_advice(cause: &std::io::Error) -> &'static str {
    match cause.kind() {
        ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => {
            "check its permissions, or use another place"
        }
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge => {
            "free some space, or use another disk"
        }
        ErrorKind::IsADirectory => "name a file, not a folder",
        _ => "check the path",
    }
}

impl Error {
    /// An [`Error::Unsuitable`].
    pub fn unsuitable(path: &Path, problem: impl Into<String>, advice: impl Into<String>) -> Self {
        Self::Unsuitable { path: path.into(), problem: problem.into(), advice: advice.into() }
    }

    pub(crate) fn unsuitable_array(path: &Path, header: &npyz::NpyHeader, advice: &str) -> Self {
        let (kind, shape) = (header.dtype().descr(), header.shape());
        Self::unsuitable(path, format!("holds an array of type {kind} and shape {shape:?}"), advice)
    }

    /// An [`Error::Damaged`].
    pub fn damaged(path: &Path, cause: impl ToString) -> Self {
        Self::Damaged { path: path.into(), cause: cause.to_string().trim().into() }
    }
}

/// Attaches a path to another library's error.
pub trait Context<T, E>: Sized {
    /// The system could not read `path`.
    fn reading(self, path: &Path) -> Result<T>
    where
        E: Into<std::io::Error>;

    /// The system could not write `path`.
    fn writing(self, path: &Path) -> Result<T>
    where
        E: Into<std::io::Error>;

    /// A decoder rejected `path`.
    fn decoding(self, path: &Path) -> Result<T>
    where
        E: ToString;
}

impl<T, E> Context<T, E> for std::result::Result<T, E> {
    fn reading(self, path: &Path) -> Result<T>
    where
        E: Into<std::io::Error>,
    {
        self.map_err(|cause| Error::System { path: path.into(), action: "read", cause: cause.into() })
    }

    fn writing(self, path: &Path) -> Result<T>
    where
        E: Into<std::io::Error>,
    {
        self.map_err(|cause| Error::System { path: path.into(), action: "write", cause: cause.into() })
    }

    fn decoding(self, path: &Path) -> Result<T>
    where
        E: ToString,
    {
        self.map_err(|cause| Error::damaged(path, cause))
    }
}
