//! What `summary.json` holds.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::{FORMAT_VERSION, Run};
use crate::phase::Optics;
use crate::smear::UNIDENTIFIED;
use crate::{Error, Kind, Result, Share, Skipped};

/// How a run was made: everything but its cells.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Record {
    /// The release that made it.
    pub leukos_version: String,
    /// The kind of image.
    pub kind: Kind,
    /// Whether the images are known to be simulated.
    pub simulated: bool,
    /// The files and folders, as given.
    pub inputs: Vec<String>,
    /// Frames or pictures that were analysed.
    pub frames: usize,
    /// The phase captures.
    pub sources: Vec<Source>,
    /// Pictures with no nucleus, and so no cell.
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
}

/// How a run's cells were screened.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Screening {
    /// What the map was fitted on: `run`, `reference` or `detector`. `None` without screening.
    pub reference: Option<String>,
    /// What that means for the reader, or why there was no screening.
    pub note: String,
    /// The number of cells that the map was fitted on.
    pub reference_cells: Option<usize>,
    /// The map's columns and rows.
    pub shape: Option<[usize; 2]>,
    /// The quantization error above which a cell is flagged.
    pub threshold: Option<f32>,
    /// The features that the map uses.
    pub columns: Vec<String>,
}

/// The model that named a run's cells.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Model {
    /// The file, as given.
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
    /// Flagged by the map; `None` without screening.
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
    /// Their share of the sample's white cells. `None` for platelets and erythroblasts, which are not.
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
    /// Empty without a model.
    pub differential: Vec<ClassCount>,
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
    /// How the run was made.
    #[serde(flatten)]
    pub record: Record,
}

impl Run {
    /// The run in figures.
    pub fn summary(&self) -> Result<Summary> {
        let json =
            self.value::<String>("SELECT value FROM settings WHERE name = 'record'", [])?.unwrap_or_default();
        let record: Record = serde_json::from_str(&json)
            .map_err(|cause| Error::from(leukos_io::Error::damaged(&self.folder, cause)))?;
        let nothing = record.counts([0; 6]);
        let mut by_sample = self.counts_by("sample", &record)?;
        let mut by_class = HashMap::new();
        if record.model.is_some() {
            let rows = self.rows::<(String, String, u32)>(
                "SELECT sample, class, count(*) FROM cells GROUP BY 1, 2",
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
            SampleSummary {
                name: name.clone(),
                counts: by_sample.remove(name).unwrap_or(nothing),
                differential: differential(counted.collect()),
            }
        };
        let samples = record.sample_names.iter().map(sample).collect();
        let counts = self.counts_by("''", &record)?.into_values().next().unwrap_or(nothing);
        Ok(Summary { format_version: FORMAT_VERSION, counts, samples, record })
    }

    /// Counts for each value of an SQL expression.
    pub(crate) fn counts_by(&self, key: &str, record: &Record) -> Result<HashMap<String, Counts>> {
        let [edge, stuck, gate] =
            if record.kind == Kind::Phase { ["at_edge", "stuck", "expert_gate"] } else { ["0"; 3] };
        let whole = format!("NOT ({edge} OR {stuck})");
        let conditions = [
            whole.clone(),
            edge.into(),
            format!("{stuck} AND NOT {edge}"),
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
        let screened = self.screening.reference.is_some();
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

/// The denominator is all white cells, the unidentified ones included.
fn differential(counts: Vec<(usize, String)>) -> Vec<ClassCount> {
    let is_white = |class: &str| !matches!(class, "platelet" | "erythroblast");
    let total = counts.iter().filter(|(_, class)| is_white(class)).map(|(count, _)| count).sum();
    counts
        .into_iter()
        .map(|(count, class)| ClassCount {
            share: Share::of(count, total).filter(|_| is_white(&class)),
            class,
            count,
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unidentified_cells_are_in_the_denominator_and_platelets_are_not() {
        let lines = differential(
            [(6, "neutrophil"), (50, "platelet"), (2, UNIDENTIFIED)]
                .map(|(count, class)| (count, class.into()))
                .into(),
        );
        assert_eq!(
            lines.iter().map(|line| line.share.map(|share| share.percent)).collect::<Vec<_>>(),
            [Some(75.0), None, Some(25.0)]
        );
    }
}
