//! Labelled pictures: a folder of class folders, or a table of paths and labels.

use std::path::{Path, PathBuf};

use leukos_io::{Context, PHOTO_EXTENSIONS, TableReader, distinct_names, extension, find_files};

use super::class_name;
use crate::{Error, NamePattern, Result};

const PATH_COLUMNS: [&str; 6] = ["path", "file", "filename", "file_name", "image", "source"];
const LABEL_COLUMNS: [&str; 2] = ["label", "class"];
const LAYOUT: &str =
    "give a folder with one folder of pictures per class, or a CSV table with the columns path and label";

/// Pictures of one cell each, with their classes.
#[derive(Clone, Debug)]
pub struct Dataset {
    /// The folder or table.
    pub source: PathBuf,
    /// A short name for tables and plots.
    pub name: String,
    /// The pictures.
    pub files: Vec<PathBuf>,
    /// Each picture's class, as [`class_name`] spells it.
    pub classes: Vec<String>,
    /// Each picture's film or patient; empty if no grouping was asked for.
    pub groups: Vec<String>,
}

impl Dataset {
    /// Opens each of `sources`. `group` is a table's column, or else a pattern on the file's name.
    pub fn open_all(sources: &[PathBuf], group: Option<&str>) -> Result<Vec<Self>> {
        let open = |(source, name): (&PathBuf, String)| {
            let mut dataset = Self {
                source: source.clone(),
                name,
                files: Vec::new(),
                classes: Vec::new(),
                groups: Vec::new(),
            };
            if source.metadata().reading(source)?.is_dir() {
                dataset.read_folders()?
            } else {
                dataset.read_table(group)?
            }
            if let Some(pattern) = group.filter(|_| dataset.groups.is_empty()) {
                let pattern: NamePattern = pattern.parse()?;
                dataset.groups = dataset
                    .files
                    .iter()
                    .map(|file| pattern.find_in(file, "--group"))
                    .collect::<Result<_>>()?;
            }
            Ok(dataset)
        };
        sources.iter().zip(distinct_names(sources, "/")).map(open).collect()
    }

    /// A picture's class is the nearest folder above it that is named after a blood cell, or else the
    /// topmost one.
    fn read_folders(&mut self) -> Result<()> {
        self.files = find_files(std::slice::from_ref(&self.source), PHOTO_EXTENSIONS)?;
        let mut topmost = Vec::new();
        for file in &self.files {
            let folders = file
                .parent()
                .and_then(|folder| folder.strip_prefix(&self.source).ok())
                .unwrap_or(Path::new(""));
            let folders: Vec<_> = folders.iter().map(|folder| folder.to_string_lossy()).collect();
            let known = folders.iter().rev().find(|folder| super::known_class(folder).is_some());
            let folder = known
                .or(folders.first())
                .ok_or_else(|| Error::unsuitable(file, "is not in a class's folder", LAYOUT))?;
            self.classes.push(class_name(folder));
            topmost.push((known.is_some(), folders[0].to_string()));
        }
        // Such as `train` and `test`, or `crops` and `masks`: taking them together would spoil a result.
        let nested = topmost.iter().find(|(known, folder)| *known && super::known_class(folder).is_none());
        match nested.filter(|_| topmost.iter().any(|(known, folder)| !known || is_split_name(folder))) {
            Some((_, folder)) => Err(Error::unsuitable(
                &self.source,
                "holds data sets rather than classes",
                format!("name the one to use, such as {}", self.source.join(folder).display()),
            )),
            None => Ok(()),
        }
    }

    fn read_table(&mut self, group: Option<&str>) -> Result<()> {
        if PHOTO_EXTENSIONS.contains(&&*extension(&self.source)) {
            return Err(Error::unsuitable(&self.source, "is one picture, not a data set", LAYOUT));
        }
        let mut table = TableReader::open(&self.source)?;
        let find = |names: &[&str]| {
            let missing =
                || Error::unsuitable(&self.source, format!("has no column named {}", names[0]), LAYOUT);
            names.iter().find_map(|name| table.position(name)).ok_or_else(missing)
        };
        let columns: Vec<usize> = [find(&PATH_COLUMNS)?, find(&LABEL_COLUMNS)?]
            .into_iter()
            .chain(group.and_then(|name| table.position(name)))
            .collect();
        let names = table.columns().to_vec();
        while let Some(row) = table.next_row()? {
            if let Some(&empty) = columns.iter().find(|&&column| row.text(column).is_empty()) {
                return Err(Error::unsuitable(
                    &self.source,
                    format!("has no {} on line {}", names[empty], row.line()),
                    "fill it in, or remove the line",
                ));
            }
            self.files.push(beside_table(&self.source, &row.text(columns[0])));
            self.classes.push(class_name(&row.text(columns[1])));
            self.groups.extend(columns.get(2).map(|&column| row.text(column).into()));
        }
        if self.files.is_empty() {
            Err(Error::unsuitable(&self.source, "has no rows", LAYOUT))
        } else {
            Ok(())
        }
    }
}

/// Paths count from the table's folder, or from the current one if the file is only there.
pub(super) fn beside_table(table: &Path, written: &str) -> PathBuf {
    let folder = table.parent().unwrap_or(Path::new(""));
    let places = [folder.join(written), folder.join(written.replace('\\', "/")), PathBuf::from(written)];
    places.iter().find(|place| place.exists()).unwrap_or(&places[0]).clone()
}

fn is_split_name(folder: &str) -> bool {
    ["train", "test", "val"].iter().any(|split| folder.to_lowercase().starts_with(split))
}
