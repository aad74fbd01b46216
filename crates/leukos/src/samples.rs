//! Which sample a file's cells belong to, and the columns that identify a cell.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use leukos_io::{Value, distinct_names};
use regex::Regex;

use crate::smear::{class_name, known_class};
use crate::{Error, Result};

/// The first columns of every table of cells.
pub(crate) const IDENTITY: [&str; 6] = ["id", "sample", "source", "frame", "x", "y"];

pub(crate) fn identity(
    id: usize,
    sample: &str,
    source: &Path,
    frame: usize,
    centroid: Option<[f64; 2]>,
) -> [Value; 6] {
    let [x, y] = [0, 1].map(|axis| centroid.map(|centroid| centroid[axis]).into());
    [id.into(), sample.into(), source.display().to_string().into(), frame.into(), x, y]
}

/// What makes files one sample: one patient's or one tube's cells.
#[derive(Clone, Debug)]
pub enum SampleBy {
    /// Each file. The default for captures.
    File,
    /// Each folder. The default for photos. A folder named after a cell class counts as its parent.
    Folder,
    /// Everything together.
    All,
    /// The part of the file's name that a pattern matches.
    Pattern(NamePattern),
}

impl FromStr for SampleBy {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "file" => Ok(Self::File),
            "folder" => Ok(Self::Folder),
            "all" => Ok(Self::All),
            pattern => pattern.parse().map(Self::Pattern),
        }
    }
}

impl SampleBy {
    /// Each file's sample.
    pub fn name(&self, files: &[PathBuf]) -> Result<Vec<String>> {
        match self {
            Self::File => Ok(distinct_names(files, "/")),
            Self::All => Ok(vec!["all".into(); files.len()]),
            Self::Pattern(pattern) => files.iter().map(|file| pattern.find_in(file, "--sample-by")).collect(),
            Self::Folder => {
                let folders: Vec<PathBuf> =
                    folders_and_classes(files).into_iter().map(|(folder, _)| folder).collect();
                let distinct: Vec<PathBuf> = BTreeSet::from_iter(&folders).into_iter().cloned().collect();
                let names: HashMap<_, _> = distinct.iter().zip(distinct_names(&distinct, "/")).collect();
                Ok(folders.iter().map(|folder| names[folder].clone()).collect())
            }
        }
    }
}

/// Each photo's folder or, if that is named after a class, the folder above and the class. A folder
/// beside two that are named after blood cells is a class too.
pub(crate) fn folders_and_classes(files: &[PathBuf]) -> Vec<(PathBuf, Option<String>)> {
    let folder_of = |file: &PathBuf| {
        let mut folder = std::path::absolute(file).unwrap_or_else(|_| file.into());
        folder.pop();
        folder
    };
    let (folders, name) = (Vec::from_iter(files.iter().map(folder_of)), |folder: &Path| {
        folder.file_name().unwrap_or_default().display().to_string()
    });
    let mut known = HashMap::<_, BTreeSet<_>>::new();
    folders
        .iter()
        .for_each(|folder| known.entry(folder.parent()).or_default().extend(known_class(&name(folder))));
    let split = |folder: &PathBuf| match folder.parent() {
        Some(above) if known_class(&name(folder)).is_some() || known[&Some(above)].len() >= 2 => {
            (above.into(), Some(class_name(&name(folder))))
        }
        _ => (folder.clone(), None),
    };
    folders.iter().map(split).collect()
}

/// A regular expression that picks part of a file's name: its first group, or else its whole match.
#[derive(Clone, Debug)]
pub struct NamePattern(Regex);

impl FromStr for NamePattern {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let advice = "write a regular expression, such as '^[^_]+' for the name up to its first underscore";
        Regex::new(text)
            .map(Self)
            .map_err(|_| Error::request(format!("{text} is not a valid pattern"), advice))
    }
}

impl NamePattern {
    pub(crate) fn find_in(&self, file: &Path, option: &str) -> Result<String> {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let found = self
            .0
            .captures(&name)
            .and_then(|groups| groups.get(1).or(groups.get(0)))
            .filter(|found| !found.is_empty());
        let mismatch = || {
            Error::unsuitable(
                file,
                format!("has a name that {option} '{}' does not match", self.0),
                "give a pattern that matches every file's name",
            )
        };
        found.map(|found| found.as_str().into()).ok_or_else(mismatch)
    }
}
