//! How well a model names labelled cells.

use std::collections::BTreeMap;
use std::path::Path;

use leukos_io::{TableWriter, Value, extension, write_file};
use serde::Serialize;

use super::{Classifier, Dataset, UNIDENTIFIED};
use crate::{Error, Progress, Result, Share, Skipped};

/// A model's results on one data set. Shares are from 0 to 1, and `None` where nothing was counted.
#[derive(Clone, Debug, Serialize)]
pub struct Evaluation {
    /// The data set's name.
    pub dataset: String,
    /// Pictures of classes that the model knows.
    pub images: usize,
    /// The share named correctly. An unidentified cell is an error.
    pub accuracy: Option<f64>,
    /// The accuracy's exact 95% interval.
    pub accuracy_interval: Option<[f64; 2]>,
    /// The mean recall of the classes that are present.
    pub balanced_accuracy: Option<f64>,
    /// One for each of the model's classes.
    pub classes: Vec<ClassResult>,
    /// Pictures by class that the model lacks. They are not scored.
    pub not_scored: BTreeMap<String, usize>,
    /// Pictures that could not be read.
    pub skipped: Vec<Skipped>,
}

/// The results for one true class.
#[derive(Clone, Debug, Serialize)]
pub struct ClassResult {
    /// The class.
    pub class: String,
    /// Its pictures.
    pub images: usize,
    /// The share of them that got its name.
    pub recall: Option<f64>,
    /// The share of the cells with its name that belong to it.
    pub precision: Option<f64>,
    /// The harmonic mean of those two.
    pub f1: Option<f64>,
    /// Its pictures by the name that they got: the model's classes in order, then unidentified.
    pub named_as: Vec<usize>,
}

/// Classifies a data set and compares the answers with its labels.
pub fn evaluate(
    classifier: &mut Classifier,
    dataset: &Dataset,
    progress: &dyn Progress,
) -> Result<Evaluation> {
    let classes = classifier.classes().to_vec();
    let (mut files, mut labels, mut not_scored) = (Vec::new(), Vec::new(), BTreeMap::new());
    for (file, class) in dataset.files.iter().zip(&dataset.classes) {
        match classes.iter().position(|known| known == class) {
            Some(label) => {
                files.push(file.clone());
                labels.push(label);
            }
            None => *not_scored.entry(class.clone()).or_default() += 1,
        }
    }
    if files.is_empty() {
        return Err(Error::unsuitable(
            &dataset.source,
            "has none of the model's classes",
            format!("the model knows {}", classes.join(", ")),
        ));
    }
    for (class, count) in &not_scored {
        progress.note(&format!(
            "{}: the model has no class {class}, so those {count} pictures are not scored.",
            dataset.name
        ));
    }
    let mut confusion = vec![vec![0; classes.len() + 1]; classes.len()];
    let skipped = classifier.for_each_file(
        &format!("Evaluating {}", dataset.name),
        &files,
        progress,
        |_, index, _, prediction| {
            confusion[labels[index]][prediction.class().unwrap_or(classes.len())] += 1;
            Ok(())
        },
    )?;
    Ok(Evaluation { not_scored, skipped, ..Evaluation::of(&dataset.name, &classes, &confusion) })
}

impl Evaluation {
    fn of(dataset: &str, classes: &[String], confusion: &[Vec<usize>]) -> Self {
        let ratio = |part: usize, whole: usize| (whole > 0).then(|| part as f64 / whole as f64);
        let result = |(index, named_as): (usize, &Vec<usize>)| {
            let (correct, images, named) =
                (named_as[index], named_as.iter().sum(), confusion.iter().map(|row| row[index]).sum());
            let (recall, precision) = (ratio(correct, images), ratio(correct, named));
            ClassResult {
                class: classes[index].clone(),
                images,
                recall,
                precision,
                f1: recall.and(ratio(2 * correct, images + named)),
                named_as: named_as.clone(),
            }
        };
        let classes: Vec<_> = confusion.iter().enumerate().map(result).collect();
        let (correct, images) =
            ((0..classes.len()).map(|index| confusion[index][index]).sum(), confusion.iter().flatten().sum());
        let recalls: Vec<f64> = classes.iter().filter_map(|class| class.recall).collect();
        Self {
            dataset: dataset.into(),
            images,
            accuracy: ratio(correct, images),
            accuracy_interval: Share::of(correct, images)
                .map(|share| [share.low / 100.0, share.high / 100.0]),
            balanced_accuracy: ratio(1, recalls.len()).map(|weight| weight * recalls.iter().sum::<f64>()),
            classes,
            not_scored: BTreeMap::new(),
            skipped: Vec::new(),
        }
    }

    fn rows(&self) -> Vec<(String, Value)> {
        let share = |share: Option<f64>| Value::from(share.map(|share| (share * 1e4).round() / 1e4));
        let mut rows = vec![
            ("images".into(), self.images.into()),
            ("not_scored".into(), self.not_scored.values().sum::<usize>().into()),
            ("accuracy".into(), share(self.accuracy)),
            ("accuracy_low".into(), share(self.accuracy_interval.map(|[low, _]| low))),
            ("accuracy_high".into(), share(self.accuracy_interval.map(|[_, high]| high))),
            ("balanced_accuracy".into(), share(self.balanced_accuracy)),
        ];
        for result in &self.classes {
            let figures = [
                ("images", result.images.into()),
                ("recall", share(result.recall)),
                ("precision", share(result.precision)),
                ("f1", share(result.f1)),
            ];
            rows.extend(figures.map(|(figure, value)| (format!("{figure}_{}", result.class), value)));
        }
        for result in &self.classes {
            let names = self.classes.iter().map(|other| &*other.class).chain([UNIDENTIFIED]);
            rows.extend(
                names
                    .zip(&result.named_as)
                    .map(|(name, &count)| (format!("{}_as_{name}", result.class), count.into())),
            );
        }
        rows
    }
}

/// Writes one model's results: a table with a column for each data set, or JSON if `output` ends in `.json`.
pub fn write_evaluations(evaluations: &[Evaluation], output: Option<&Path>) -> Result<()> {
    if let Some(path) = output.filter(|path| extension(path) == "json") {
        return Ok(write_file(path, &serde_json::to_vec_pretty(evaluations).map_err(Error::internal)?)?);
    }
    let header: Vec<&str> =
        ["metric"].into_iter().chain(evaluations.iter().map(|evaluation| &*evaluation.dataset)).collect();
    let mut table = TableWriter::create(output, &header)?;
    let columns: Vec<_> = evaluations.iter().map(Evaluation::rows).collect();
    for (row, (metric, _)) in columns.first().into_iter().flatten().enumerate() {
        table.write(
            [metric.as_str().into()].into_iter().chain(columns.iter().map(|column| column[row].1.clone())),
        )?;
    }
    Ok(table.finish()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_of_a_confusion_worked_by_hand() {
        let confusion = [vec![8, 1, 0, 1], vec![4, 1, 0, 0], vec![0, 0, 0, 0]];
        let found = Evaluation::of("set", &["a", "b", "absent"].map(String::from), &confusion);
        assert_eq!((found.images, found.accuracy, found.balanced_accuracy), (15, Some(0.6), Some(0.5)));
        let figures = |class: &ClassResult| [class.recall, class.precision, class.f1];
        assert_eq!(figures(&found.classes[0]), [Some(0.8), Some(8.0 / 12.0), Some(16.0 / 22.0)]);
        assert_eq!(figures(&found.classes[2]), [None; 3]);
    }
}
