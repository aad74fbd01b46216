//! Phase captures: measure, then screen.

use std::path::PathBuf;

use leukos_io::{STACK_EXTENSIONS, TABLE_EXTENSIONS, Value, extension, find_files};
use leukos_som::{Detector, Preset};

use super::labels::Labels;
use super::{Job, Reference};
use crate::phase::{Capture, Cell, Features, Sink, for_each_capture, table_columns};
use crate::run::Draft;
use crate::run::thumbnail::Thumbnail;
use crate::samples::identity;
use crate::screening::{FOCUS_TESTED, Fit, ReferenceRows, check_optics, open_detector};
use crate::{Error, Record, Result, Run, Screening, Source};

/// With fewer, a threshold says more about chance than about the cells.
const FEWEST_REFERENCE_CELLS: usize = 50;
/// Fewer cells do not show that a whole capture is out of focus.
const FEWEST_BLURRED_CELLS: usize = 5;
const GOOD: &str = "expert_gate AND NOT at_edge AND NOT stuck";

pub fn analyze(job: Job, record: &mut Record) -> Result<Draft> {
    let analysis = job.analysis;
    let labels = analysis.labels.as_deref().map(Labels::read).transpose()?;
    if let (Some(table), 2..) = (&analysis.labels, job.files.len()) {
        return Err(Error::unsuitable(
            table,
            "can label one capture, not several",
            "analyse one capture, or leave out --labels",
        ));
    }
    let given = match &analysis.reference {
        Reference::Run => None,
        Reference::Inputs(inputs) => Some((fit_on_inputs(inputs, job)?, "reference", &inputs[0])),
        Reference::Detector(path) => Some((open_detector(path)?, "detector", path)),
    };
    let measured = analysis.phase.features.columns();
    if let Some((detector, _, path)) = &given
        && let Some(missing) =
            detector.columns().iter().find(|column| !measured.contains(&&*column.to_lowercase()))
    {
        return Err(Error::unsuitable(
            path,
            format!("uses the column {missing}, which is not measured here"),
            format!("fit it on some of: {}", measured.join(", ")),
        ));
    }

    let columns = [table_columns(analysis.phase.features), labels.iter().map(|_| "label").collect()].concat();
    let draft = Draft::create(job.output, &columns)?;
    let mut sink = RunSink {
        job,
        draft,
        detector: given.as_ref().map(|given| &given.0),
        labels,
        sources: Vec::new(),
        first_ids: Vec::new(),
        by_focus: [0; 2],
    };
    record.skipped = for_each_capture(job.files, &analysis.phase, &mut sink, job.progress)?;
    let RunSink { draft, sources, first_ids, .. } = sink;
    record.frames = sources.iter().map(|source| source.frames).sum();
    record.sample_names = sources.iter().map(|source| source.sample.clone()).collect();
    record.sources = sources;

    let screening = match given {
        Some((detector, kind, path)) => {
            Ok((detector, kind, format!("Cells are compared with the {kind} {}.", path.file_name().unwrap_or(path.as_os_str()).display())))
        }
        None => fit_on_run(own_reference(&draft, &record.sources, &first_ids, job)?, &record.sources, job)?.map(|detector| {
            let tested = if detector.conditions.contains_key(FOCUS_TESTED) { " and the focus test" } else { "" };
            let note = format!(
                "Screening is relative to this run: the map was fitted on the run's own cells that pass the expert gate{tested}. \
                 Any other fault that a tenth of them share is learned as normal. For an outside standard, give --reference or --detector."
            );
            (detector, "run", note)
        }),
    };
    record.screening = match screening {
        Ok((detector, reference, note)) => {
            job.progress.begin("Screening", 0);
            draft.screen(&detector)?;
            Screening::by(&detector, reference, &note)
        }
        Err(why) => {
            let tested = if draft.screen_by_focus()? > 0 { " beyond the focus test" } else { "" };
            let note = format!(
                "The cells were not screened{tested}: {why}. Give --reference or --detector to screen them."
            );
            Screening { note, ..Screening::default() }
        }
    };
    let blurred: Vec<&str> =
        record.sources.iter().filter(|source| source.out_of_focus).map(|source| &*source.path).collect();
    if let [first, others @ ..] = &blurred[..] {
        let more = if others.is_empty() { String::new() } else { format!(", as are {} more", others.len()) };
        record.screening.note.insert_str(
            0,
            &format!("The capture {first} is out of focus{more}: most of its cells fail the focus test. "),
        );
    }
    Ok(draft)
}

/// No rows yet, and the columns that the map's preset uses.
fn empty_reference(job: Job) -> ReferenceRows {
    let features =
        if job.analysis.map.preset == Preset::Paper { Features::Paper } else { job.analysis.phase.features };
    ReferenceRows::new(features.columns().into_iter().map(String::from).collect())
}

/// The detector, or why the run cannot be its own reference.
fn fit_on_run(
    mut good: ReferenceRows,
    sources: &[Source],
    job: Job,
) -> Result<std::result::Result<Detector, String>> {
    if good.len() < FEWEST_REFERENCE_CELLS {
        return Ok(Err(format!(
            "too few pass the expert gate and the focus test to fit a map on ({} do, and {FEWEST_REFERENCE_CELLS} are needed)",
            good.len()
        )));
    }
    if sources.iter().any(|source| good.measured_with(source.optics, source.path.as_ref()).is_err()) {
        return Ok(Err("the captures come from different optics, so their cells cannot share a map".into()));
    }
    match good.fit(&job.analysis.map, None, &job.files[0], job.progress) {
        Err(Error::File(_)) => {
            Ok(Err("those that pass the expert gate do not vary enough to fit a map on".into()))
        }
        fitted => fitted.map(Ok),
    }
}

/// The whole cells that pass the gate. But for the paper's preset, those that are out of focus stay out, and their whole captures with them.
fn own_reference(draft: &Draft, sources: &[Source], ids: &[usize], job: Job) -> Result<ReferenceRows> {
    let (mut good, trusts_all) = (empty_reference(job), job.analysis.map.preset == Preset::Paper);
    let ends = ids.iter().skip(1).copied().chain([draft.cells]);
    for ((_, first), end) in
        sources.iter().zip(ids).zip(ends).filter(|((source, _), _)| trusts_all || !source.out_of_focus)
    {
        draft.for_each_block(&good.columns.clone(), *first..end, GOOD, |rows, defocus| {
            let rows = rows
                .chunks(good.columns.len())
                .zip(defocus)
                .filter(|(_, defocus)| trusts_all || defocus.is_nan() || **defocus <= 1.0);
            rows.for_each(|(row, &defocus)| good.add(row, None, defocus));
            Ok(())
        })?;
    }
    Ok(good)
}

fn fit_on_inputs(inputs: &[PathBuf], job: Job) -> Result<Detector> {
    let first = inputs
        .first()
        .ok_or_else(|| Error::request("the reference is empty", "name a capture or a table of good cells"))?;
    let (runs, others): (Vec<_>, Vec<_>) = inputs.iter().cloned().partition(|input| Run::is_at(input));
    let files = [runs, find_files(&others, &[STACK_EXTENSIONS, TABLE_EXTENSIONS].concat())?].concat();
    // A table that lies in a folder beside captures is something else, such as their ground truth.
    let (tables, captures): (Vec<_>, Vec<_>) = files.into_iter().partition(|file| {
        Run::is_at(file)
            || (!STACK_EXTENSIONS.contains(&&*extension(file))
                && TABLE_EXTENSIONS.contains(&&*extension(file)))
    });
    let mut reference = if captures.is_empty() {
        ReferenceRows::read(
            &tables,
            &Fit { settings: job.analysis.map.clone(), ..Fit::default() },
            None,
            job.progress,
        )?
        .0
    } else if let Some(table) = tables.iter().find(|table| inputs.contains(table)) {
        return Err(Error::unsuitable(
            table,
            "is a table, and other references are captures",
            "give only tables or only captures",
        ));
    } else {
        measure_reference(&captures, job)?
    };
    reference.fit(&job.analysis.map, None, first, job.progress)
}

/// The whole cells that pass the gate. Where most do not, they are not the round white cells that
/// the gate was made for, and all whole cells are taken.
fn measure_reference(captures: &[PathBuf], job: Job) -> Result<ReferenceRows> {
    let mut sink =
        ReferenceSink { files: captures, whole: empty_reference(job), gated: empty_reference(job) };
    if let Some(skipped) = for_each_capture(captures, &job.analysis.phase, &mut sink, job.progress)?.first() {
        return Err(Error::request(&skipped.error, "a reference must be read whole"));
    }
    if 2 * sink.gated.seen >= sink.whole.seen {
        return Ok(sink.gated);
    }
    job.progress
        .note("Most of the reference's cells fail the expert gate, so the gate is not applied to it.");
    Ok(sink.whole)
}

struct ReferenceSink<'a> {
    files: &'a [PathBuf],
    whole: ReferenceRows,
    gated: ReferenceRows,
}

impl Sink for ReferenceSink<'_> {
    type Item = Cell;

    fn prepare(cell: Cell) -> Result<Cell> {
        Ok(cell)
    }

    fn begin(&mut self, file: usize, capture: &Capture) -> Result<()> {
        [&mut self.whole, &mut self.gated]
            .into_iter()
            .try_for_each(|rows| rows.measured_with(capture.optics(), &self.files[file]))
    }

    fn add(&mut self, _: usize, _: &Capture, cell: Cell) -> Result<()> {
        for (rows, _) in [(&mut self.whole, true), (&mut self.gated, cell.passes_gate())]
            .into_iter()
            .filter(|(_, wanted)| *wanted && cell.is_whole())
        {
            rows.add(&cell.features[..rows.columns.len()], None, cell.defocus);
        }
        Ok(())
    }

    /// A damaged reference ends the analysis, so there is nothing to undo.
    fn discard(&mut self) -> Result<()> {
        Ok(())
    }
}

struct RunSink<'a> {
    job: Job<'a>,
    draft: Draft,
    detector: Option<&'a Detector>,
    labels: Option<Labels>,
    sources: Vec<Source>,
    /// Where each source's cells begin.
    first_ids: Vec<usize>,
    /// The last source's whole cells that pass the focus test, and those that fail it.
    by_focus: [usize; 2],
}

impl Sink for RunSink<'_> {
    type Item = (Thumbnail, Cell);

    fn prepare(cell: Cell) -> Result<Self::Item> {
        Ok((Thumbnail::of_object(&cell)?, cell))
    }

    fn begin(&mut self, file: usize, capture: &Capture) -> Result<()> {
        let path = &self.job.files[file];
        self.detector.map(|detector| check_optics(detector, capture.optics(), path)).transpose()?;
        self.first_ids.push(self.draft.cells);
        self.by_focus = [0; 2];
        self.sources.push(Source {
            path: path.display().to_string(),
            sample: self.job.samples[file].clone(),
            frames: capture.frames(),
            optics: capture.optics(),
            background: capture.background().into(),
            out_of_focus: false,
        });
        Ok(())
    }

    fn add(&mut self, file: usize, capture: &Capture, (thumbnail, cell): Self::Item) -> Result<()> {
        let identity = identity(
            self.draft.cells,
            &self.job.samples[file],
            &self.job.files[file],
            cell.frame,
            Some([cell.x, cell.y]),
        );
        if let Some(source) = self.sources.last_mut().filter(|_| cell.is_whole() && !cell.defocus.is_nan()) {
            self.by_focus[usize::from(cell.defocus > 1.0)] += 1;
            source.out_of_focus =
                self.by_focus[1] > self.by_focus[0] && self.by_focus[1] >= FEWEST_BLURRED_CELLS;
        }
        let label = self.labels.as_ref().map(|labels| Value::from(labels.of(&cell, capture.optics())));
        self.draft
            .add(identity.into_iter().chain(cell.measurements(capture.optics())).chain(label), &thumbnail)
    }

    fn discard(&mut self) -> Result<()> {
        self.sources.pop();
        self.draft.truncate(self.first_ids.pop().unwrap_or_default())
    }
}
