//! Flagging strange rows with a self-organizing map, in our tables or in anyone's.

use std::path::Path;

use leukos_io::Value;
use leukos_som::{Detector, Hit, Verdict};

use crate::phase::{FEATURES, Optics, is_blurred};
use crate::{Error, Result, Run};

mod columns;
mod figure;
mod fit;
mod reference;
mod rows;
mod score;
mod search;

pub use columns::{for_preset, is_measurement};
pub use figure::plot;
pub use fit::{Fit, fit_tables};
pub use reference::ReferenceRows;
pub use score::score_tables;
pub use search::search_settings;

/// The columns that screening adds.
pub const COLUMNS: [&str; 5] = ["node", "quantization_error", "outlier_score", "outlier", "reason"];

/// The reason that the focus test gives.
const OUT_OF_FOCUS: &str = "out of focus";
/// Among a detector's conditions, where its reference passed the focus test, which then also judges new cells.
pub(crate) const FOCUS_TESTED: &str = "focus_tested";

/// Reads a detector file, or the detector that screened a run.
pub fn open_detector(path: &Path) -> Result<Detector> {
    if path.is_dir() {
        return Run::open(path)?.detector()?.ok_or_else(|| {
            Error::unsuitable(path, "is a run that was not screened", "give a detector file")
        });
    }
    decode_detector(path, &leukos_io::read_whole(path, "detector", 1)?)
}

/// Reads the bytes of a detector file. `path` is named if they are at fault.
pub fn decode_detector(path: &Path, bytes: &[u8]) -> Result<Detector> {
    let advice = "give a file that `leukos som fit` of this or an earlier release wrote";
    Detector::from_bytes(bytes)
        .map_err(|cause| Error::unsuitable(path, format!("cannot be used: {cause}"), advice))
}

/// Refuses cells from `source` whose optics differ from those that the detector was fitted with.
pub fn check_optics(detector: &Detector, optics: Optics, source: &Path) -> Result<()> {
    match Optics::from_conditions(&detector.conditions) {
        Some(fitted) if !fitted.matches(optics) => Err(Error::unsuitable(
            source,
            format!("was measured with {optics}, but the reference with {fitted}"),
            "features change with the optics: fit a detector on cells from this instrument",
        )),
        _ => Ok(()),
    }
}

/// A column's name in prose.
pub(crate) fn title(column: &str) -> &str {
    FEATURES.iter().find(|feature| feature.column == column).map_or(column, |feature| feature.title)
}

/// What screening says of one row.
#[derive(Clone, Debug, PartialEq)]
pub struct Judgement {
    /// The nearest node, unless the row could not be scored.
    pub hit: Option<Hit>,
    /// Above 1 for an outlier; NaN if it is not known.
    pub score: f32,
    /// Why the row is an outlier, if it is one.
    pub reason: Option<String>,
}

impl Judgement {
    /// By the focus test alone, for a cell that fails it.
    pub(crate) fn of_defocus(defocus: f32) -> Self {
        Self { hit: None, score: defocus, reason: Some(OUT_OF_FOCUS.into()) }
    }

    /// The values of [`COLUMNS`].
    pub fn values(self) -> [Value; 5] {
        let (node, error) = self.hit.map(|hit| (hit.node, hit.error)).unzip();
        [node.into(), error.into(), self.score.into(), self.reason.is_some().into(), self.reason.into()]
    }
}

/// Judges rows by the map and, where the detector's reference passed it, by the focus test. `defocus` is
/// each row's [`Cell::defocus`](crate::phase::Cell::defocus), and may be empty.
pub fn screen(detector: &Detector, rows: &[f32], defocus: &[f32]) -> impl Iterator<Item = Judgement> {
    let defocus = counted_defocus(detector, defocus);
    detector.score(rows).into_iter().zip(rows.chunks(detector.columns().len())).enumerate().map(
        |(index, (verdict, row))| {
            let blurred = defocus.get(index).copied().filter(|&defocus| is_blurred(defocus));
            let reason = (verdict.outlier || blurred.is_some()).then(|| {
                let by_map = verdict.outlier.then(|| reason(detector, verdict, row));
                Vec::from_iter(blurred.map(|_| OUT_OF_FOCUS.into()).into_iter().chain(by_map)).join("; ")
            });
            Judgement { hit: verdict.hit, score: with_defocus(verdict.score, blurred.unwrap_or(0.0)), reason }
        },
    )
}

/// The focus scores, or none if the detector's reference did not pass the test.
pub fn counted_defocus<'a>(detector: &Detector, defocus: &'a [f32]) -> &'a [f32] {
    if detector.conditions.contains_key(FOCUS_TESTED) { defocus } else { &[] }
}

/// A map's score, raised to a failed focus test's.
pub fn with_defocus(score: f32, defocus: f32) -> f32 {
    if is_blurred(defocus) { defocus.max(score) } else { score }
}

fn reason(detector: &Detector, verdict: Verdict, row: &[f32]) -> String {
    let name = |column: usize| title(&detector.columns()[column]);
    let Some(hit) = verdict.hit else {
        let missing: Vec<usize> = (0..row.len()).filter(|&column| row[column].is_nan()).collect();
        return match missing[..] {
            [only] if row.len() <= 2 => format!("not scored: {} is missing", name(only)),
            [first, ..] if 2 * missing.len() >= row.len() => {
                format!("not scored: {} and {} more are missing", name(first), missing.len() - 1)
            }
            _ => {
                let largest = (0..row.len())
                    .filter(|column| !missing.contains(column))
                    .max_by(|&a, &b| row[a].abs().total_cmp(&row[b].abs()));
                format!("not scored: {} is too large", name(largest.unwrap_or_default()))
            }
        };
    };
    let phrase = |deviation: leukos_som::Deviation| {
        format!("{} {}", if deviation.high { "high" } else { "low" }, name(deviation.column))
    };
    Vec::from_iter(detector.deviations(row, hit.node).into_iter().map(phrase)).join("; ")
}
