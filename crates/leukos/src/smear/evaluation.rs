//! How well a model names labelled cells.

use std::collections::BTreeMap;
use std::path::Path;

use leukos_io::{TableWriter, Value, extension, write_file};
use serde::Serialize;

use super::classes::is_normal;
use super::{Cell, Classifier, Dataset, Framing, Photos, UNIDENTIFIED};
use crate::{Error, Progress, Result, Share, Skipped};

/// A model's results on one data set. Shares are from 0 to 1, and `None` where nothing was counted.
///
/// Accuracy, recall and precision go by each cell's likeliest class, as published figures do, whether
/// or not the cell is then given that name. A picture in which no cell is found is an error.
#[derive(Clone, Debug, Serialize)]
pub struct Evaluation {
    /// The data set's name.
    pub dataset: String,
    /// Pictures of classes that the model knows.
    pub images: usize,
    /// The share whose likeliest class is right.
    pub accuracy: Option<f64>,
    /// The accuracy's exact 95% interval.
    pub accuracy_interval: Option<[f64; 2]>,
    /// The mean recall of the classes that are present.
    pub balanced_accuracy: Option<f64>,
    /// The share that is given a name, rather than left unidentified.
    pub named: Option<f64>,
    /// The share of those names that is right.
    pub accuracy_when_named: Option<f64>,
    /// The share of all pictures, scored or not, of other than the five normal classes that gets one of their names.
    pub abnormal_named_normal: Option<f64>,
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
    /// The share of them for which it is the likeliest class.
    pub recall: Option<f64>,
    /// The share of the cells for which it is the likeliest class that belong to it.
    pub precision: Option<f64>,
    /// The harmonic mean of those two.
    pub f1: Option<f64>,
    /// Its pictures by the name that they got: the model's classes in order, then unidentified.
    pub named_as: Vec<usize>,
}

/// Pictures by their label, their likeliest class (`None` without a cell), and whether they got its name.
type Tally<'a> = BTreeMap<(&'a str, Option<&'a str>, bool), usize>;

/// Classifies a data set and compares the answers with its labels.
pub fn evaluate(
    classifier: &mut Classifier,
    dataset: &Dataset,
    progress: &dyn Progress,
) -> Result<Evaluation> {
    let (classes, mut tally) = (classifier.classes().to_vec(), Tally::new());
    if !dataset.classes.iter().any(|class| classes.contains(class)) {
        return Err(Error::unsuitable(
            &dataset.source,
            "has none of the model's classes",
            format!("the model knows {}", classes.join(", ")),
        ));
    }
    let mut count = |(file, cells): (usize, Vec<(Cell, ())>)| {
        let prediction = cells.first().map(|(cell, ())| &cell.prediction);
        let likeliest = prediction.map(|prediction| &*classes[prediction.likeliest()]);
        *tally
            .entry((&dataset.classes[file], likeliest, prediction.is_some_and(|it| it.doubt.is_none())))
            .or_default() += 1;
        Ok(())
    };
    let task = format!("Evaluating {}", dataset.name);
    let skipped = classifier.for_each_chunk(
        &task,
        (Photos::Files(&dataset.files), Framing::Crop),
        progress,
        |_, _| Ok(()),
        |chunk| chunk.into_iter().try_for_each(&mut count),
    )?;
    let evaluation = Evaluation { skipped, ..Evaluation::of(&dataset.name, &classes, &tally) };
    for (class, count) in &evaluation.not_scored {
        progress.note(&format!(
            "{}: the model has no class {class}, so those {count} pictures are not scored.",
            dataset.name
        ));
    }
    Ok(evaluation)
}

impl Evaluation {
    fn of(dataset: &str, classes: &[String], tally: &Tally) -> Self {
        let ratio = |part: usize, whole: usize| (whole > 0).then(|| part as f64 / whole as f64);
        let is_known = |label: &str| classes.iter().any(|class| class == label);
        let count = |is_counted: &dyn Fn(&str, Option<&str>, bool) -> bool| -> usize {
            tally
                .iter()
                .filter(|&(&(label, likeliest, named), _)| is_counted(label, likeliest, named))
                .map(|entry| entry.1)
                .sum()
        };
        let result = |class: &String| {
            let images = count(&|label, _, _| label == class);
            let correct = count(&|label, likeliest, _| label == class && likeliest == Some(class));
            let taken = count(&|label, likeliest, _| is_known(label) && likeliest == Some(class));
            let names = classes.iter().map(|name| Some(name.as_str())).chain([None]);
            ClassResult {
                class: class.clone(),
                images,
                recall: ratio(correct, images),
                precision: ratio(correct, taken),
                f1: ratio(2 * correct, images + taken).filter(|_| images > 0),
                named_as: names
                    .map(|name| {
                        count(&|label, likeliest, named| {
                            label == class && likeliest.filter(|_| named) == name
                        })
                    })
                    .collect(),
            }
        };
        let results: Vec<_> = classes.iter().map(result).collect();
        let recalls: Vec<f64> = results.iter().filter_map(|class| class.recall).collect();
        let (images, correct) =
            (count(&|label, _, _| is_known(label)), count(&|label, likeliest, _| likeliest == Some(label)));
        let named = count(&|label, _, named| is_known(label) && named);
        let unknown = tally.keys().map(|key| key.0).filter(|label| !is_known(label));
        Self {
            dataset: dataset.into(),
            images,
            accuracy: ratio(correct, images),
            accuracy_interval: Share::of(correct, images)
                .map(|share| [share.low / 100.0, share.high / 100.0]),
            balanced_accuracy: ratio(1, recalls.len()).map(|weight| weight * recalls.iter().sum::<f64>()),
            named: ratio(named, images),
            accuracy_when_named: ratio(
                count(&|label, likeliest, named| named && likeliest == Some(label)),
                named,
            ),
            abnormal_named_normal: ratio(
                count(&|label, likeliest, named| {
                    !is_normal(label) && named && likeliest.is_some_and(is_normal)
                }),
                count(&|label, _, _| !is_normal(label)),
            ),
            classes: results,
            not_scored: unknown.map(|class| (class.into(), count(&|label, _, _| label == class))).collect(),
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
            ("named".into(), share(self.named)),
            ("accuracy_when_named".into(), share(self.accuracy_when_named)),
            ("abnormal_named_normal".into(), share(self.abnormal_named_normal)),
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
    fn figures_of_a_tally_worked_by_hand() {
        let [a, b, absent] = ["neutrophil", "monocyte", "basophil"];
        let tally = Tally::from([
            ((a, Some(a), true), 6),
            ((a, Some(a), false), 2),
            ((a, Some(b), true), 1),
            ((a, None, false), 1),
            ((b, Some(a), true), 4),
            ((b, Some(b), true), 1),
            (("blast", Some(a), true), 1),
            (("blast", Some(b), false), 3),
        ]);
        let found = Evaluation::of("set", &[a, b, absent].map(String::from), &tally);
        assert_eq!((found.images, found.accuracy, found.balanced_accuracy), (15, Some(0.6), Some(0.5)));
        assert_eq!(
            [found.named, found.accuracy_when_named, found.abnormal_named_normal],
            [0.8, 7.0 / 12.0, 0.25].map(Some)
        );
        assert_eq!((&*found.classes[0].named_as, found.not_scored["blast"]), (&[6, 1, 0, 3][..], 4));
        let figures = |class: &ClassResult| [class.recall, class.precision, class.f1];
        assert_eq!(figures(&found.classes[0]), [Some(0.8), Some(8.0 / 12.0), Some(16.0 / 22.0)]);
        assert_eq!(figures(&found.classes[2]), [None; 3]);
    }
}
