//! What `summary.json` holds.

use std::collections::HashMap;

use leukos_som::Detector;
use serde::{Deserialize, Serialize};

use super::{FORMAT_VERSION, Run};
use crate::phase::Optics;
use crate::review::{ReviewSummary, Verdicts};
use crate::smear::{ERYTHROBLAST, UNIDENTIFIED, is_white};
use crate::{Kind, Result, Share, Skipped};

/// How a run was made: everything but its cells.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Record {
    /// The release that made it.
    pub leukos_version: String,
    /// The kind of image.
    pub kind: Kind,
    /// Whether each picture shows one cell.
    pub crops: bool,
    /// Whether the images are known to be simulated.
    pub simulated: bool,
    /// The files and folders, as given.
    pub inputs: Vec<String>,
    /// Frames or pictures that were analysed.
    pub frames: usize,
    /// The phase captures.
    pub sources: Vec<Source>,
    /// Pictures with no white cell.
    pub empty: Vec<String>,
    /// Files that could not be analysed.
    pub skipped: Vec<Skipped>,
    /// How cells were screened, or why they were not.
    pub screening: Screening,
    /// The model that named the cells.
    pub model: Option<Model>,
    /// Every sample, also those without cells.
    pub sample_names: Vec<String>,
}

/// One phase capture.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Source {
    /// The file.
    pub path: String,
    /// Its sample.
    pub sample: String,
    /// Its distinct frames.
    pub frames: usize,
    /// Its calibration.
    #[serde(flatten)]
    pub optics: Optics,
    /// `median`, `plane`, `file` or `none`.
    pub background: String,
    /// Most of its whole cells fail the focus test.
    pub out_of_focus: bool,
}

/// How a run's cells were screened.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Screening {
    /// What the map was fitted on: `run`, `reference`, `detector` or `model`. `None` without screening.
    pub reference: Option<String>,
    /// What that means for the reader, or why there was no screening.
    pub note: String,
    /// The number of cells that the map was fitted on.
    pub reference_cells: Option<usize>,
    /// Further cells of the reference, which lay far beyond the others and were left out.
    pub reference_strays: Option<usize>,
    /// The map's columns and rows.
    pub shape: Option<[usize; 2]>,
    /// The error above which a cell is flagged.
    pub threshold: Option<f32>,
    /// The features that the map uses.
    pub columns: Vec<String>,
}

impl Screening {
    pub(crate) fn by(detector: &Detector, reference: &str, note: &str) -> Self {
        Self {
            reference: Some(reference.into()),
            note: note.into(),
            reference_cells: Some(detector.fitting().rows),
            reference_strays: Some(detector.fitting().strays),
            shape: Some(detector.map().lattice().shape().into()),
            threshold: Some(detector.threshold()),
            columns: detector.columns().into(),
        }
    }
}

/// The model that named a run's cells.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Model {
    /// The file, as given, or `built-in`.
    pub path: String,
    /// The kind of network.
    pub architecture: String,
    /// The classes that it knows.
    pub classes: Vec<String>,
}

/// Rows of the table of cells, by what they are.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Counts {
    /// All rows.
    pub cells: usize,
    /// Neither cut by the edge nor stuck.
    pub whole: usize,
    /// Cut by the frame's edge.
    pub at_edge: usize,
    /// Stuck in the channel, and not at the edge; one for each frame.
    pub stuck: usize,
    /// Flagged by the map or the focus test; `None` without screening.
    pub outliers: Option<usize>,
    /// Whole and flagged; `None` without screening.
    pub whole_outliers: Option<usize>,
    /// Whole and passing the expert gate; `None` for stained cells.
    pub expert_gate: Option<usize>,
}

/// One line of a differential.
#[derive(Clone, Debug, Serialize)]
pub struct ClassCount {
    /// The class, or `unidentified`.
    pub class: String,
    /// Its cells.
    pub count: usize,
    /// Their share of the sample's white cells. `None` for platelets, erythroblasts and rejected objects, which are not.
    #[serde(flatten)]
    pub share: Option<Share>,
}

/// One patient's or one tube's cells.
#[derive(Clone, Debug, Serialize)]
pub struct SampleSummary {
    /// The sample.
    pub name: String,
    /// Its cells.
    #[serde(flatten)]
    pub counts: Counts,
    /// As the model counted it. Empty for phase captures.
    #[serde(flatten)]
    pub differential: Differential,
    /// With a person's corrections, if the run has any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reviewed: Option<Differential>,
}

/// Whole cells by class.
#[derive(Clone, Debug, Serialize)]
pub struct Differential {
    /// One for each class.
    #[serde(rename = "differential")]
    pub lines: Vec<ClassCount>,
    /// The denominator: whole cells, without platelets, erythroblasts and rejected objects. `None` without classes.
    pub white_cells: Option<usize>,
    /// `None` without white cells, or if the model does not know erythroblasts.
    pub erythroblasts_per_100_white_cells: Option<f64>,
}

/// A run in figures.
#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    /// The run's format.
    pub format_version: u32,
    /// Over all samples.
    #[serde(flatten)]
    pub counts: Counts,
    /// Each sample.
    pub samples: Vec<SampleSummary>,
    /// `None` until a person has corrected something.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub review: Option<ReviewSummary>,
    /// How the run was made.
    #[serde(flatten)]
    pub record: Record,
}

impl Run {
    /// The run in figures.
    pub fn summary(&self) -> Result<Summary> {
        let record: Record = self.setting("record")?;
        let is_reviewed = self.value::<bool>("SELECT true FROM corrections", [])?.is_some();
        let verdicts = is_reviewed.then(|| Verdicts::read(self)).transpose()?;
        let mut reviewed = verdicts.as_ref().map(Verdicts::differentials).unwrap_or_default();
        let nothing = record.counts([0; 6]);
        let mut by_sample = self.counts_by("sample", &record)?;
        let mut by_class = HashMap::new();
        if record.model.is_some() {
            let rows = self.rows::<(String, String, u32)>(
                "SELECT sample, class, count(*) FROM cells WHERE NOT at_edge GROUP BY 1, 2",
                [],
            )?;
            by_class.extend(rows.into_iter().map(|(sample, class, count)| ((sample, class), count as usize)));
        }
        let sample = |name: &String| {
            let classes = record
                .model
                .iter()
                .flat_map(|model| model.classes.iter().cloned().chain([UNIDENTIFIED.into()]));
            let counted = classes
                .map(|class| (by_class.get(&(name.clone(), class.clone())).copied().unwrap_or(0), class));
            let counts = by_sample.remove(name).unwrap_or(nothing);
            SampleSummary {
                name: name.clone(),
                counts,
                differential: Differential::new(counted.collect()),
                reviewed: reviewed.remove(name),
            }
        };
        let samples = record.sample_names.iter().map(sample).collect();
        let counts = self.counts_by("''", &record)?.into_values().next().unwrap_or(nothing);
        Ok(Summary {
            format_version: FORMAT_VERSION,
            counts,
            samples,
            review: verdicts.map(|verdicts| verdicts.summary()),
            record,
        })
    }

    /// Counts for each value of an SQL expression.
    pub(crate) fn counts_by(&self, key: &str, record: &Record) -> Result<HashMap<String, Counts>> {
        let [stuck, gate] = if record.kind == Kind::Phase { ["stuck", "expert_gate"] } else { ["0"; 2] };
        let whole = format!("NOT (at_edge OR {stuck})");
        let conditions = [
            whole.clone(),
            "at_edge".into(),
            format!("{stuck} AND NOT at_edge"),
            "outlier".into(),
            format!("{whole} AND outlier"),
            format!("{whole} AND {gate}"),
        ];
        let sums = conditions.map(|condition| format!("count(*) FILTER (WHERE {condition})")).join(", ");
        let rows = self.rows::<(String, u32, u32, u32, u32, u32, u32)>(
            &format!("SELECT {key} AS key, {sums} FROM cells GROUP BY key"),
            [],
        )?;
        Ok(rows
            .into_iter()
            .map(|(key, a, b, c, d, e, f)| {
                (key, record.counts([a, b, c, d, e, f].map(|count| count as usize)))
            })
            .collect())
    }
}

impl Record {
    fn counts(&self, [whole, at_edge, stuck, outliers, whole_outliers, gate]: [usize; 6]) -> Counts {
        let screened = self.screening.reference.is_some() || outliers > 0;
        Counts {
            cells: whole + at_edge + stuck,
            whole,
            at_edge,
            stuck,
            outliers: screened.then_some(outliers),
            whole_outliers: screened.then_some(whole_outliers),
            expert_gate: (self.kind == Kind::Phase).then_some(gate),
        }
    }
}

impl Differential {
    pub(crate) fn new(classes: Vec<(usize, String)>) -> Self {
        let white = classes.iter().filter(|(_, class)| is_white(class)).map(|(count, _)| count).sum();
        let erythroblasts = classes.iter().find(|(_, class)| class == ERYTHROBLAST && white > 0);
        let line = |(count, class): (usize, String)| ClassCount {
            share: Share::of(count, white).filter(|_| is_white(&class)),
            class,
            count,
        };
        Self {
            white_cells: (!classes.is_empty()).then_some(white),
            erythroblasts_per_100_white_cells: erythroblasts
                .map(|(count, _)| 100.0 * *count as f64 / white as f64),
            lines: classes.into_iter().map(line).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unidentified_cells_are_in_the_denominator_and_platelets_and_erythroblasts_are_not() {
        let classes = [(6, "neutrophil"), (50, "platelet"), (3, ERYTHROBLAST), (2, UNIDENTIFIED)];
        let sample = Differential::new(classes.map(|(count, class)| (count, class.into())).into());
        let percents = sample.lines.iter().map(|line| line.share.map(|share| share.percent));
        assert_eq!(Vec::from_iter(percents), [Some(75.0), None, None, Some(25.0)]);
        assert_eq!((sample.white_cells, sample.erythroblasts_per_100_white_cells), (Some(8), Some(37.5)));
    }
}
