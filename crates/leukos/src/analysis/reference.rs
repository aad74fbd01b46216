//! Which phase cells count as normal, and the detector that is fitted on them.

use std::path::{Path, PathBuf};

use leukos_io::{STACK_EXTENSIONS, TABLE_EXTENSIONS, extension, find_files};
use leukos_som::{Detector, Preset};

use super::Job;
use crate::phase::{Capture, Cell, Features, Sink, for_each_capture, is_blurred};
use crate::run::Draft;
use crate::screening::{Fit, ReferenceRows};
use crate::{Error, Result, Run, Source};

/// With fewer, a threshold says more about chance than about the cells.
const FEWEST_REFERENCE_CELLS: usize = 50;
/// The score under which a cell that fails the gate is still taken as normal.
const NEAR_MISS: f32 = 2.2;

/// No rows yet, and the columns that the map's preset uses.
fn empty_reference(job: Job) -> ReferenceRows {
    let features =
        if job.analysis.map.preset == Preset::Paper { Features::Paper } else { job.analysis.phase.features };
    ReferenceRows::new(features.columns().into_iter().map(String::from).collect())
}

/// Whole cells, by whether they pass the expert gate.
pub struct Candidates {
    gated: ReferenceRows,
    refused: ReferenceRows,
}

impl Candidates {
    fn new(job: Job) -> Self {
        Self { gated: empty_reference(job), refused: empty_reference(job) }
    }

    /// The gate's limits can cut through a sound population, such as small lymphocytes, which a map
    /// would then flag. So cells that fail it, but lie near a first map, join the reference.
    fn fit(mut self, source: &Path, job: Job) -> Result<Detector> {
        let (settings, before) = (&job.analysis.map, self.gated.seen);
        let first = self.gated.fit(settings, None, source, job.progress)?;
        if settings.preset == Preset::Paper || 100 * self.refused.seen < before {
            return Ok(first);
        }
        let rows = self
            .refused
            .values
            .chunks(first.columns().len())
            .zip(&self.refused.defocus)
            .zip(first.score(&self.refused.values));
        rows.filter(|(_, verdict)| verdict.score < NEAR_MISS)
            .for_each(|((row, &defocus), _)| self.gated.add(row, None, defocus));
        if 100 * (self.gated.seen - before) < before {
            Ok(first)
        } else {
            self.gated.fit(settings, None, source, job.progress)
        }
    }
}

/// The detector, or why the run cannot be its own reference.
pub fn fit_on_run(
    mut own: Candidates,
    sources: &[Source],
    job: Job,
) -> Result<std::result::Result<Detector, String>> {
    if own.gated.len() < FEWEST_REFERENCE_CELLS {
        return Ok(Err(format!(
            "too few pass the expert gate and the focus test to fit a map on ({} do, and {FEWEST_REFERENCE_CELLS} are needed)",
            own.gated.len()
        )));
    }
    if sources.iter().any(|source| own.gated.measured_with(source.optics, source.path.as_ref()).is_err()) {
        return Ok(Err("the captures come from different optics, so their cells cannot share a map".into()));
    }
    match own.fit(&job.files[0], job) {
        Err(Error::File(_)) => {
            Ok(Err("those that pass the expert gate do not vary enough to fit a map on".into()))
        }
        fitted => fitted.map(Ok),
    }
}

/// But for the paper's preset, cells that are out of focus stay out, and their whole captures with them.
pub fn own_reference(draft: &Draft, sources: &[Source], ids: &[usize], job: Job) -> Result<Candidates> {
    let (mut own, trusts_all) = (Candidates::new(job), job.analysis.map.preset == Preset::Paper);
    let ends = ids.iter().skip(1).copied().chain([draft.cells]);
    for ((_, first), end) in
        sources.iter().zip(ids).zip(ends).filter(|((source, _), _)| trusts_all || !source.out_of_focus)
    {
        for (kept, gate) in [(&mut own.gated, "expert_gate"), (&mut own.refused, "NOT expert_gate")] {
            draft.for_each_block(
                &kept.columns.clone(),
                *first..end,
                &format!("{gate} AND NOT at_edge AND NOT stuck"),
                |rows, defocus| {
                    let rows = rows
                        .chunks(kept.columns.len())
                        .zip(defocus)
                        .filter(|(_, defocus)| trusts_all || !is_blurred(**defocus));
                    rows.for_each(|(row, &defocus)| kept.add(row, None, defocus));
                    Ok(())
                },
            )?;
        }
    }
    Ok(own)
}

pub fn fit_on_inputs(inputs: &[PathBuf], job: Job) -> Result<Detector> {
    let first = inputs
        .first()
        .ok_or_else(|| Error::request("the reference is empty", "name a capture or a table of good cells"))?;
    let (runs, others): (Vec<_>, Vec<_>) = inputs.iter().cloned().partition(|input| Run::is_at(input));
    let files = [runs, find_files(&others, &[&STACK_EXTENSIONS, TABLE_EXTENSIONS].concat())?].concat();
    // A table that lies in a folder beside captures is something else, such as their ground truth.
    let (tables, captures): (Vec<_>, Vec<_>) = files.into_iter().partition(|file| {
        Run::is_at(file)
            || (!STACK_EXTENSIONS.contains(&&*extension(file))
                && TABLE_EXTENSIONS.contains(&&*extension(file)))
    });
    if captures.is_empty() {
        let fit = Fit { settings: job.analysis.map.clone(), ..Fit::default() };
        return ReferenceRows::read(&tables, &fit, None, job.progress)?.0.fit(
            &fit.settings,
            None,
            first,
            job.progress,
        );
    }
    if let Some(table) = tables.iter().find(|table| inputs.contains(table)) {
        return Err(Error::unsuitable(
            table,
            "is a table, and other references are captures",
            "give only tables or only captures",
        ));
    }
    let mut sink =
        ReferenceSink { files: &captures, whole: empty_reference(job), candidates: Candidates::new(job) };
    if let Some(skipped) = for_each_capture(&captures, &job.analysis.phase, &mut sink, job.progress)?.first()
    {
        return Err(Error::request(&skipped.error, "a reference must be read whole"));
    }
    if 2 * sink.candidates.gated.seen >= sink.whole.seen {
        return sink.candidates.fit(first, job);
    }
    // They are not the round white cells that the gate was made for.
    job.progress
        .note("Most of the reference's cells fail the expert gate, so the gate is not applied to it.");
    sink.whole.fit(&job.analysis.map, None, first, job.progress)
}

struct ReferenceSink<'a> {
    files: &'a [PathBuf],
    whole: ReferenceRows,
    candidates: Candidates,
}

impl Sink for ReferenceSink<'_> {
    type Item = Cell;

    fn prepare(cell: Cell) -> Result<Cell> {
        Ok(cell)
    }

    fn begin(&mut self, file: usize, capture: &Capture) -> Result<()> {
        [&mut self.whole, &mut self.candidates.gated]
            .into_iter()
            .try_for_each(|rows| rows.measured_with(capture.optics(), &self.files[file]))
    }

    fn add(&mut self, _: usize, _: &Capture, cell: Cell) -> Result<()> {
        let part = if cell.passes_gate() { &mut self.candidates.gated } else { &mut self.candidates.refused };
        for rows in [&mut self.whole, part].into_iter().filter(|_| cell.is_whole()) {
            rows.add(&cell.features[..rows.columns.len()], None, cell.defocus);
        }
        Ok(())
    }

    /// A damaged reference ends the analysis, so there is nothing to undo.
    fn discard(&mut self) -> Result<()> {
        Ok(())
    }
}
