//! Labelled pictures: a folder of class folders, a table of paths and labels, or a reviewed run.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use leukos_io::{Context, PHOTO_EXTENSIONS, TableReader, distinct_names, extension, find_files};
use tempfile::TempDir;

use super::class_name;
use crate::export::write_pictures;
use crate::review::Verdicts;
use crate::{Error, Kind, NamePattern, Record, Result, Run};

const PATH_COLUMNS: [&str; 6] = ["path", "file", "filename", "file_name", "image", "source"];
const LABEL_COLUMNS: [&str; 2] = ["label", "class"];
/// A run's classes are filled up to this many cells with the model's surest.
const REHEARSED: usize = 20;
const LAYOUT: &str =
    "give a folder with one folder of pictures per class, or a CSV table with the columns path and label";

/// Pictures of one cell each, with their classes.
#[derive(Clone, Debug, Default)]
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
    /// Holds the pictures that were cut from a run's images.
    scratch: Option<Arc<TempDir>>,
}

impl Dataset {
    /// Opens each of `sources`. `group` is a table's column, or else a pattern on the file's name.
    pub fn open_all(sources: &[PathBuf], group: Option<&str>) -> Result<Vec<Self>> {
        let open = |(source, name): (&PathBuf, String)| {
            let mut dataset = Self { source: source.clone(), name, ..Self::default() };
            if Run::is_at(source) {
                dataset.read_run(group, labelled)?;
                if dataset.files.is_empty() {
                    return Err(Error::unsuitable(
                        source,
                        "is a run in which no whole cell has been labelled",
                        "label some with `leukos review`",
                    ));
                }
            } else if source.metadata().reading(source)?.is_dir() {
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

    /// For a run, the surest of the model's own answers in each class of which few cells are labelled. Without
    /// them, a few corrections would make a model forget everything else.
    pub(super) fn rehearsal(&self, group: Option<&str>) -> Result<Option<Self>> {
        let mut dataset = Self {
            source: self.source.clone(),
            name: format!("{}, model-labelled", self.name),
            ..Self::default()
        };
        if self.scratch.is_some() {
            dataset.read_run(group, surest)?;
        }
        Ok(Some(dataset).filter(|dataset| !dataset.files.is_empty()))
    }

    /// `choose` picks among the cells of the cleaned data. The column `sample` can be the group.
    fn read_run(
        &mut self,
        group: Option<&str>,
        choose: fn(&Verdicts, Vec<usize>) -> Vec<usize>,
    ) -> Result<()> {
        let run = Run::open(&self.source)?;
        if run.setting::<Record>("record")?.kind != Kind::Smear {
            return Err(Error::unsuitable(
                &self.source,
                "is a run of phase captures, and networks learn stained cells",
                "use it as a reference: leukos som fit RUN",
            ));
        }
        let (verdicts, scratch) =
            (Verdicts::read(&run)?, tempfile::tempdir().writing(&std::env::temp_dir())?);
        let ids = choose(
            &verdicts,
            verdicts
                .exclusions()
                .iter()
                .enumerate()
                .filter(|(_, why)| why.is_none())
                .map(|(id, _)| id)
                .collect(),
        );
        self.files = write_pictures(&run, &verdicts, &ids, scratch.path(), &())?;
        self.classes = ids.iter().map(|&id| verdicts.class_name(id).into()).collect();
        let samples =
            ids.iter().map(|&id| verdicts.catalogue.samples[verdicts.sample(&verdicts.cells[id])].clone());
        (self.groups, self.scratch) =
            (samples.filter(|_| group == Some("sample")).collect(), Some(scratch.into()));
        Ok(())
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

fn labelled(verdicts: &Verdicts, mut ids: Vec<usize>) -> Vec<usize> {
    ids.retain(|&id| verdicts.is_labelled(id));
    ids
}

fn surest(verdicts: &Verdicts, mut ids: Vec<usize>) -> Vec<usize> {
    let mut counts = vec![0; verdicts.classes.len()];
    ids.extract_if(.., |id| verdicts.is_labelled(*id)).for_each(|id| counts[verdicts.class(id)] += 1);
    ids.sort_by(|&a, &b| verdicts.cells[b].certainty.total_cmp(&verdicts.cells[a].certainty));
    ids.retain(|&id| {
        counts[verdicts.class(id)] += 1;
        counts[verdicts.class(id)] <= REHEARSED
    });
    ids.sort_unstable();
    ids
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
