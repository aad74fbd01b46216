//! Flagging strange rows with a self-organizing map, in our tables or in anyone's.

use std::path::Path;

use leukos_io::{Context, Value};
use leukos_som::{Detector, Verdict};

use crate::phase::{FEATURES, Optics};
use crate::{Error, Result, Run};

mod columns;
mod figure;
mod fit;
mod rows;
mod score;

pub use figure::plot;
pub(crate) use fit::ReferenceRows;
pub use fit::{Fit, fit_tables};
pub use score::score_tables;

/// The columns that screening adds.
pub const COLUMNS: [&str; 5] = ["node", "quantization_error", "outlier_score", "outlier", "reason"];

/// Reads a detector file, or the detector that screened a run.
pub fn open_detector(path: &Path) -> Result<Detector> {
    if path.is_dir() {
        return Run::open(path)?.detector()?.ok_or_else(|| {
            Error::unsuitable(path, "is a run that was not screened", "give a detector file")
        });
    }
    decode_detector(path, &std::fs::read(path).reading(path)?)
}

pub(crate) fn decode_detector(path: &Path, bytes: &[u8]) -> Result<Detector> {
    let advice = "give a file that `leukos som fit` of this or an earlier release wrote";
    Detector::from_bytes(bytes)
        .map_err(|cause| Error::unsuitable(path, format!("cannot be used: {cause}"), advice))
}

/// Refuses cells from `source` whose optics differ from those that the detector was fitted with.
pub(crate) fn check_optics(detector: &Detector, optics: Optics, source: &Path) -> Result<()> {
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

/// Turns a detector's verdicts into the values of [`COLUMNS`].
pub(crate) struct Screener<'a> {
    detector: &'a Detector,
    prototypes: Vec<f32>,
}

impl<'a> Screener<'a> {
    pub fn new(detector: &'a Detector) -> Self {
        Self { detector, prototypes: detector.prototypes() }
    }

    pub fn screen(&self, rows: &[f32]) -> impl Iterator<Item = [Value; 5]> {
        self.detector.score(rows).into_iter().zip(rows.chunks(self.detector.columns().len())).map(
            |(verdict, row)| {
                let Verdict { hit, score, outlier } = verdict;
                let reason = outlier.then(|| self.reason(verdict, row));
                [
                    hit.map(|hit| hit.node).into(),
                    hit.map(|hit| hit.error).into(),
                    score.into(),
                    outlier.into(),
                    reason.into(),
                ]
            },
        )
    }

    fn reason(&self, verdict: Verdict, row: &[f32]) -> String {
        let name = |column: usize| title(&self.detector.columns()[column]);
        let Some(hit) = verdict.hit else {
            let worst =
                (0..row.len()).max_by(|&a, &b| row[a].abs().total_cmp(&row[b].abs())).unwrap_or_default();
            return format!(
                "not scored: {} is {}",
                name(worst),
                if row[worst].is_nan() { "missing" } else { "too large" }
            );
        };
        let deviations = self.detector.deviations(row, hit.node, &self.prototypes);
        let phrases = deviations.iter().map(|deviation| {
            format!("{} {}", if deviation.high { "high" } else { "low" }, name(deviation.column))
        });
        phrases.collect::<Vec<_>>().join("; ")
    }
}
