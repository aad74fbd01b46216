//! Keeps an analysis from replacing a run that is being reviewed or replaced.

use std::fs::{File, TryLockError};
use std::path::Path;

use crate::{Error, Result};

/// Held until it is dropped or the process ends, however that happens.
pub struct Lock {
    _file: Option<File>,
}

impl Lock {
    /// Reviews and reports share a run.
    pub fn shared(folder: &Path) -> Result<Self> {
        Self::take(folder, File::try_lock_shared, "is being analysed again")
    }

    pub fn exclusive(folder: &Path) -> Result<Self> {
        Self::take(folder, File::try_lock, "is open in another leukos command")
    }

    /// A folder that cannot be written or locked is used without a lock.
    fn take(
        folder: &Path,
        lock: fn(&File) -> std::result::Result<(), TryLockError>,
        problem: &str,
    ) -> Result<Self> {
        // Windows cannot open a folder.
        let file = File::open(folder).or_else(|_| File::create(folder.join(".lock"))).ok();
        match file.as_ref().map(lock) {
            Some(Err(TryLockError::WouldBlock)) => {
                Err(Error::unsuitable(folder, problem, "wait until that has ended, or stop it"))
            }
            _ => Ok(Self { _file: file }),
        }
    }
}
