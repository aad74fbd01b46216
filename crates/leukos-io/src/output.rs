//! Files that appear whole or not at all.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::{Context, Error, Result};

/// Letters that make each stage's name its own, after a prefix that stands for its destination.
const RANDOM_LETTERS: usize = 6;
const LOCK: &str = "lock";

/// A hidden folder in which a destination's new content is made. Its lock tells a writer at work from a killed one.
struct Stage {
    _lock: File,
    _folder: TempDir,
    content: PathBuf,
    destination: PathBuf,
}

/// Where a path leads, and the folder that holds that.
fn resolve(path: &Path) -> std::io::Result<[PathBuf; 2]> {
    let destination = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let folder = destination.parent().unwrap_or(&destination).into();
    Ok([destination, folder])
}

fn prefix(destination: &Path) -> String {
    format!(".leukos-{:x}-", BuildHasherDefault::<DefaultHasher>::new().hash_one(destination.file_name()))
}

impl Stage {
    fn create([destination, folder]: [PathBuf; 2]) -> std::io::Result<Self> {
        std::fs::create_dir_all(&folder)?;
        let folder = tempfile::Builder::new()
            .prefix(&prefix(&destination))
            .rand_bytes(RANDOM_LETTERS)
            .tempdir_in(folder)?;
        let lock = File::create_new(folder.path().join(LOCK))?;
        // On a disk without locks, no stage looks abandoned.
        let _ = lock.try_lock();
        Ok(Self { content: folder.path().join("content"), destination, _lock: lock, _folder: folder })
    }

    fn commit(self) -> Result<()> {
        std::fs::rename(&self.content, &self.destination).writing(&self.destination)
    }
}

/// Removes what killed processes left half-written of these files or folders.
pub fn remove_abandoned(paths: &[impl AsRef<Path>]) {
    let mut prefixes: HashMap<PathBuf, HashSet<String>> = HashMap::new();
    for [destination, folder] in paths.iter().flat_map(|path| resolve(path.as_ref())) {
        prefixes.entry(folder).or_default().insert(prefix(&destination));
    }
    for (folder, prefixes) in prefixes {
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            let name = entry.file_name().into_string().unwrap_or_default();
            let is_stage = name
                .get(..name.len().wrapping_sub(RANDOM_LETTERS))
                .is_some_and(|start| prefixes.contains(start));
            let is_abandoned = || match File::options().write(true).open(entry.path().join(LOCK)) {
                Ok(lock) => lock.try_lock().is_ok(),
                Err(error) => error.kind() == ErrorKind::NotFound,
            };
            if is_stage && is_abandoned() {
                let _ = std::fs::remove_dir_all(entry.path());
            }
        }
    }
}

/// A hidden file that takes its destination's place on [`PendingFile::commit`], or vanishes.
pub struct PendingFile {
    file: File,
    stage: Stage,
    /// The destination is a device or a pipe, which must be written to rather than replaced.
    special: bool,
}

impl PendingFile {
    /// Creates missing folders, and fails now if the place cannot be written.
    pub fn create(path: &Path) -> Result<Self> {
        remove_abandoned(&[path]);
        Self::one_of_many(path)
    }

    /// The same, where [`remove_abandoned`] has been called for many files at once.
    pub fn one_of_many(path: &Path) -> Result<Self> {
        if path.is_dir() {
            return Err(Error::unsuitable(path, "is a folder", "name a file to write"));
        }
        let existing = path.metadata().ok();
        let special = existing.as_ref().is_some_and(|existing| !existing.is_file());
        let place = if special { Ok([path.into(), std::env::temp_dir()]) } else { resolve(path) };
        let stage = place.and_then(Stage::create).writing(path)?;
        let file = File::create_new(&stage.content).writing(path)?;
        if let Some(existing) = existing.filter(|_| !special) {
            file.set_permissions(existing.permissions()).writing(path)?;
        }
        Ok(Self { file, stage, special })
    }

    /// The file to write to.
    pub fn file(&self) -> &File {
        &self.file
    }

    /// Where the hidden file is, for a library that opens files itself.
    pub fn path(&self) -> &Path {
        &self.stage.content
    }

    /// Waits until the content is on the disk, then puts the file in place.
    pub fn commit(self) -> Result<()> {
        Self::commit_together(vec![self])
    }

    /// Puts no file in place until all are on the disk.
    pub fn commit_together(files: Vec<Self>) -> Result<()> {
        files.iter().try_for_each(|pending| pending.file.sync_all().writing(&pending.stage.destination))?;
        files.into_iter().try_for_each(Self::commit_unsynced)
    }

    /// Puts the file in place without waiting for the disk: for one of many that are quickly remade.
    pub fn commit_unsynced(self) -> Result<()> {
        if !self.special {
            return self.stage.commit();
        }
        let Stage { content, destination, .. } = &self.stage;
        let mut device = File::options().append(true).open(destination).writing(destination)?;
        File::open(content)
            .and_then(|mut content| std::io::copy(&mut content, &mut device))
            .map(drop)
            .writing(destination)
    }

    /// Appends `bytes`.
    pub fn with(self, bytes: &[u8]) -> Result<Self> {
        self.file().write_all(bytes).writing(&self.stage.destination)?;
        Ok(self)
    }
}

/// A hidden folder that takes its destination's place on [`PendingFolder::commit`], or vanishes.
pub struct PendingFolder(Stage);

impl PendingFolder {
    /// Refuses a place that holds anything.
    pub fn create(path: &Path) -> Result<Self> {
        remove_abandoned(&[path]);
        if path.is_file() || path.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
            return Err(Error::unsuitable(
                path,
                "is in the way of a new folder",
                "give another place with -o, or remove it",
            ));
        }
        let stage = resolve(path).and_then(Stage::create).writing(path)?;
        std::fs::create_dir(&stage.content).writing(path)?;
        Ok(Self(stage))
    }

    /// Where to write.
    pub fn path(&self) -> &Path {
        &self.0.content
    }

    /// Puts the folder in place.
    pub fn commit(self) -> Result<()> {
        let _ = std::fs::remove_dir(&self.0.destination);
        self.0.commit()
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
