//! Files that appear whole or not at all.

use std::collections::HashSet;
use std::fs::File;
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};

use tempfile::{NamedTempFile, TempDir};

use crate::{Context, Error, Result};

const PREFIX: &str = ".leukos-";

/// Says what a hidden file is to become, within any file system's longest name.
fn suffix(destination: &Path) -> String {
    format!("-{:.40}", destination.file_name().unwrap_or_default().to_string_lossy())
}

/// A hidden file that takes its destination's place on [`PendingFile::commit`], or vanishes.
pub struct PendingFile {
    file: NamedTempFile,
    destination: PathBuf,
    /// The destination is a device or a pipe, which must be written to rather than replaced.
    special: bool,
}

impl PendingFile {
    /// Creates missing folders, and fails now if the place cannot be written.
    pub fn create(path: &Path) -> Result<Self> {
        let existing = path.metadata().ok();
        if path.is_dir() {
            return Err(Error::unsuitable(path, "is a folder", "name a file to write"));
        }
        if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
            return Ok(Self {
                file: NamedTempFile::new().writing(path)?,
                destination: path.into(),
                special: true,
            });
        }
        let destination = path.canonicalize().or_else(|_| std::path::absolute(path)).writing(path)?;
        let folder = destination.parent().unwrap_or(Path::new("."));
        std::fs::create_dir_all(folder).writing(path)?;
        let file = tempfile::Builder::new()
            .prefix(PREFIX)
            .suffix(&suffix(path))
            .make_in(folder, |path| File::create_new(path))
            .writing(path)?;
        if let Some(existing) = existing {
            file.as_file().set_permissions(existing.permissions()).writing(path)?;
        }
        Ok(Self { file, destination, special: false })
    }

    /// Removes what killed processes left of these files of a folder. Nobody else may be writing them.
    pub fn remove_abandoned(folder: &Path, names: &[&str]) {
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            let found = entry.file_name().to_string_lossy().into_owned();
            if found.starts_with(PREFIX) && names.iter().any(|name| found.ends_with(&suffix(name.as_ref()))) {
                let _ = std::fs::remove_file(entry.path());
            }
        }
    }

    /// The file to write to.
    pub fn file(&self) -> &File {
        self.file.as_file()
    }

    /// Where the hidden file is, for a library that opens files itself.
    pub fn path(&self) -> &Path {
        self.file.path()
    }

    /// Waits until the content is on the disk, then puts the file in place.
    pub fn commit(self) -> Result<()> {
        self.file().sync_all().writing(&self.destination)?;
        self.commit_unsynced()
    }

    /// Puts the file in place without waiting for the disk: for one of many that are quickly remade.
    pub fn commit_unsynced(mut self) -> Result<()> {
        if self.special {
            let mut device =
                File::options().append(true).open(&self.destination).writing(&self.destination)?;
            self.file.rewind().writing(&self.destination)?;
            return std::io::copy(&mut self.file, &mut device).map(drop).writing(&self.destination);
        }
        self.file.persist(&self.destination).map(drop).writing(&self.destination)
    }

    /// Appends `bytes`.
    pub fn with(self, bytes: &[u8]) -> Result<Self> {
        self.file().write_all(bytes).writing(&self.destination)?;
        Ok(self)
    }
}

/// A hidden folder that takes its destination's place on [`PendingFolder::commit`], or vanishes.
pub struct PendingFolder {
    folder: TempDir,
    destination: PathBuf,
}

impl PendingFolder {
    /// Refuses a place that holds anything.
    pub fn create(path: &Path) -> Result<Self> {
        if path.is_file() || path.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
            return Err(Error::unsuitable(
                path,
                "is in the way of a new folder",
                "give another place with -o, or remove it",
            ));
        }
        let destination = path.canonicalize().or_else(|_| std::path::absolute(path)).writing(path)?;
        let parent = destination.parent().unwrap_or(Path::new("."));
        std::fs::create_dir_all(parent).writing(path)?;
        let folder = tempfile::Builder::new().prefix(PREFIX).tempdir_in(parent).writing(path)?;
        Ok(Self { folder, destination })
    }

    /// Where to write.
    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Puts the folder in place.
    pub fn commit(self) -> Result<()> {
        let _ = std::fs::remove_dir(&self.destination);
        std::fs::rename(self.path(), &self.destination).writing(&self.destination)
    }
}

/// Writes a file whole or not at all.
pub fn write_file(path: &Path, bytes: &[u8]) -> Result<()> {
    PendingFile::create(path)?.with(bytes)?.commit()
}

/// Refuses outputs that would replace an input.
pub fn protect_inputs(inputs: &[PathBuf], outputs: &[impl AsRef<Path>]) -> Result<()> {
    let existing: HashSet<PathBuf> =
        outputs.iter().filter_map(|output| output.as_ref().canonicalize().ok()).collect();
    let is_output = |input: &&PathBuf| {
        !existing.is_empty() && input.canonicalize().is_ok_and(|input| existing.contains(&input))
    };
    match inputs.iter().find(is_output) {
        Some(input) => Err(Error::unsuitable(
            input,
            "is an input, and the output would replace it",
            "give another place with -o",
        )),
        None => Ok(()),
    }
}
