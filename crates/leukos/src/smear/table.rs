//! Stained cells as rows of a table.

use std::iter::repeat_n;
use std::path::{Path, PathBuf};

use leukos_io::{PHOTO_EXTENSIONS, TableWriter, Value, find_files, protect_inputs};

use super::{Cell, Classifier, Doubt, Framing, Outline, Photos, UNIDENTIFIED};
use crate::samples::{IDENTITY, identity};
use crate::table::Rows;
use crate::{Progress, Result, SampleBy, Skipped, Table, screening};

/// The columns of [`Cell::values`] that come before the screening columns.
pub(crate) fn columns(classes: &[String]) -> impl Iterator<Item = String> {
    let probabilities = classes.iter().map(|class| format!("p_{class}"));
    ["class", "confidence", "likeliest"]
        .map(String::from)
        .into_iter()
        .chain(probabilities)
        .chain(Outline::MEASUREMENTS.map(String::from))
}

impl Cell {
    pub(crate) fn centroid(&self) -> Option<[f64; 2]> {
        Some(self.outline.centroid().map(f64::from))
    }

    /// Its name, its measurements, then the screening columns.
    pub(crate) fn values(&self, classes: &[String]) -> impl Iterator<Item = Value> {
        let (prediction, likeliest) = (&self.prediction, self.prediction.likeliest());
        let name = [
            prediction.class().map_or(UNIDENTIFIED, |class| &classes[class]).into(),
            prediction.probabilities[likeliest].into(),
            classes[likeliest].as_str().into(),
        ];
        let screening = [
            prediction.hit.map(|hit| hit.node).into(),
            prediction.hit.map(|hit| hit.error).into(),
            prediction.strangeness.into(),
            prediction.strangeness.map(|_| prediction.doubt.is_some()).into(),
            prediction.doubt.map(Doubt::reason).into(),
        ];
        let probabilities = prediction.probabilities.iter().map(|&probability| probability.into());
        name.into_iter().chain(probabilities).chain(self.outline.measurements()).chain(screening)
    }
}

/// Writes one row for each picture of one cell. With `None`, the model is the built-in one, and the
/// table goes to standard output.
pub fn classify_files(
    inputs: &[PathBuf],
    model: Option<&Path>,
    output: Option<&Path>,
    sample_by: Option<&SampleBy>,
    progress: &dyn Progress,
) -> Result<Vec<Skipped>> {
    let files = find_files(inputs, PHOTO_EXTENSIONS)?;
    let mut classifier = Classifier::open(model)?;
    protect_inputs(
        &files.iter().cloned().chain(model.map(Into::into)).collect::<Vec<_>>(),
        output.as_slice(),
    )?;
    let mut table = TableWriter::create(output, &classifier.table_columns())?;
    let skipped = classifier.classify_into(&mut table, Photos::Files(&files), sample_by, progress)?;
    table.finish()?;
    Ok(skipped)
}

impl Classifier {
    /// As [`classify_files`], into memory.
    pub fn classify_to_table(
        &mut self,
        photos: Photos,
        sample_by: Option<&SampleBy>,
        progress: &dyn Progress,
    ) -> Result<(Table, Vec<Skipped>)> {
        let mut table = Table::new(&self.table_columns());
        self.classify_into(&mut table, photos, sample_by, progress).map(|skipped| (table, skipped))
    }

    fn table_columns(&self) -> Vec<String> {
        IDENTITY
            .map(String::from)
            .into_iter()
            .chain(columns(self.classes()))
            .chain(screening::COLUMNS.map(String::from))
            .collect()
    }

    fn classify_into(
        &mut self,
        table: &mut impl Rows,
        photos: Photos,
        sample_by: Option<&SampleBy>,
        progress: &dyn Progress,
    ) -> Result<Vec<Skipped>> {
        let (files, classes, mut ids) = (photos.names(), self.classes().to_vec(), 0..);
        let samples = sample_by
            .unwrap_or(if let Photos::Files(_) = photos { &SampleBy::Folder } else { &SampleBy::All })
            .name(&files)?;
        let own_columns = self.table_columns().len() - IDENTITY.len();
        let mut write = |(file, cells): (usize, Vec<(Cell, ())>)| {
            let cell = cells.first().map(|(cell, ())| cell);
            let identity = identity(
                ids.next().unwrap_or_default(),
                &samples[file],
                &files[file],
                0,
                cell.and_then(Cell::centroid),
            );
            let values: Vec<Value> = match cell {
                Some(cell) => cell.values(&classes).collect(),
                None => {
                    let blanks = repeat_n(Value::Empty, own_columns - 3);
                    [UNIDENTIFIED.into()]
                        .into_iter()
                        .chain(blanks)
                        .chain([true.into(), "no cell found".into()])
                        .collect()
                }
            };
            table.add(identity.into_iter().chain(values))
        };
        self.for_each_chunk(
            "Classifying",
            (photos, Framing::Crop),
            progress,
            |_, _| Ok(()),
            |chunk| chunk.into_iter().try_for_each(&mut write),
        )
    }
}
