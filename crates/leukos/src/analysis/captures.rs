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
use crate::screening::{Fit, ReferenceRows, check_optics, open_detector};
use crate::{Error, Record, Result, Screening, Source};

/// With fewer, a threshold says more about chance than about the cells.
const FEWEST_REFERENCE_CELLS: usize = 50;
/// A larger run lends an even selection of its cells.
const MOST_REFERENCE_CELLS: usize = 100_000;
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
        cells_before: 0,
    };
    record.skipped = for_each_capture(job.files, &analysis.phase, &mut sink, job.progress)?;
    let RunSink { draft, sources, .. } = sink;
    record.frames = sources.iter().map(|source| source.frames).sum();
    record.sample_names = sources.iter().map(|source| source.sample.clone()).collect();
    record.sources = sources;

    let screening = match given {
        Some((detector, kind, path)) => Ok((detector, kind, format!("Cells are compared with the {kind} {}.", path.file_name().unwrap_or(path.as_os_str()).display()))),
        None => fit_on_run(&draft, &record.sources, job)?.map(|detector| {
            let note = "Screening is relative to this run: the map was fitted on the run's own cells that pass the expert gate. \
                        A fault that even a few percent share, such as defocus, is learned as normal. For an outside standard, give \
                        --reference or --detector.";
            (detector, "run", note.into())
        }),
    };
    record.screening = match screening {
        Ok((detector, reference, note)) => {
            job.progress.begin("Screening", 0);
            draft.screen(&detector)?;
            Screening::by(&detector, reference, &note)
        }
        Err(why) => Screening {
            note: format!(
                "The cells were not screened: {why}. Give --reference or --detector to screen them."
            ),
            ..Screening::default()
        },
    };
    Ok(draft)
}

/// No rows yet, and the columns that the map's preset uses.
fn empty_reference(job: Job) -> ReferenceRows {
    let features =
        if job.analysis.map.preset == Preset::Paper { Features::Paper } else { job.analysis.phase.features };
    ReferenceRows {
        columns: features.columns().into_iter().map(String::from).collect(),
        ..ReferenceRows::default()
    }
}

/// The detector, or why the run cannot be its own reference.
fn fit_on_run(draft: &Draft, sources: &[Source], job: Job) -> Result<std::result::Result<Detector, String>> {
    let good = draft.run.value::<u32>(&format!("SELECT count(*) FROM cells WHERE {GOOD}"), [])?.unwrap_or(0)
        as usize;
    if good < FEWEST_REFERENCE_CELLS {
        return Ok(Err(format!(
            "too few pass the expert gate to fit a map on ({good} do, and {FEWEST_REFERENCE_CELLS} are needed)"
        )));
    }
    let mut reference = empty_reference(job);
    if sources.iter().any(|source| reference.measured_with(source.optics, source.path.as_ref()).is_err()) {
        return Ok(Err("the captures come from different optics, so their cells cannot share a map".into()));
    }
    reference.values = draft.features(
        &reference.columns,
        &format!("{GOOD} AND id % {} = 0", good.div_ceil(MOST_REFERENCE_CELLS)),
    )?;
    match reference.fit(&job.analysis.map, &job.files[0], job.progress) {
        Err(Error::File(_)) => {
            Ok(Err("those that pass the expert gate do not vary enough to fit a map on".into()))
        }
        fitted => fitted.map(Ok),
    }
}

fn fit_on_inputs(inputs: &[PathBuf], job: Job) -> Result<Detector> {
    let first = inputs
        .first()
        .ok_or_else(|| Error::request("the reference is empty", "name a capture or a table of good cells"))?;
    let files = find_files(inputs, &[STACK_EXTENSIONS, TABLE_EXTENSIONS].concat())?;
    // A table that lies in a folder beside captures is something else, such as their ground truth.
    let (tables, captures): (Vec<_>, Vec<_>) =
        files.into_iter().partition(|file| TABLE_EXTENSIONS.contains(&&*extension(file)));
    let reference = if captures.is_empty() {
        ReferenceRows::read(
            &tables,
            &Fit { settings: job.analysis.map.clone(), ..Fit::default() },
            job.progress,
        )?
    } else if let Some(table) = tables.iter().find(|table| inputs.contains(table)) {
        return Err(Error::unsuitable(
            table,
            "is a table, and other references are captures",
            "give only tables or only captures",
        ));
    } else {
        measure_reference(&captures, job)?
    };
    reference.fit(&job.analysis.map, first, job.progress)
}

/// The whole cells that pass the gate. Where most do not, they are not the round white cells that
/// the gate was made for, and all whole cells are taken.
fn measure_reference(captures: &[PathBuf], job: Job) -> Result<ReferenceRows> {
    let mut sink = ReferenceSink { files: captures, rows: empty_reference(job), refused: Vec::new() };
    if let Some(skipped) = for_each_capture(captures, &job.analysis.phase, &mut sink, job.progress)?.first() {
        return Err(Error::request(&skipped.error, "a reference must be read whole"));
    }
    if sink.refused.len() > sink.rows.values.len() {
        job.progress
            .note("Most of the reference's cells fail the expert gate, so the gate is not applied to it.");
        sink.rows.values.append(&mut sink.refused);
    }
    Ok(sink.rows)
}

struct ReferenceSink<'a> {
    files: &'a [PathBuf],
    rows: ReferenceRows,
    /// The features of whole cells that fail the gate.
    refused: Vec<f32>,
}

impl Sink for ReferenceSink<'_> {
    type Item = Cell;

    fn prepare(cell: Cell) -> Result<Cell> {
        Ok(cell)
    }

    fn begin(&mut self, file: usize, capture: &Capture) -> Result<()> {
        self.rows.measured_with(capture.optics(), &self.files[file])
    }

    fn add(&mut self, _: usize, _: &Capture, cell: Cell) -> Result<()> {
        let features = cell.features.iter().take(if cell.is_whole() { self.rows.columns.len() } else { 0 });
        if cell.passes_gate() { &mut self.rows.values } else { &mut self.refused }.extend(features);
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
    cells_before: usize,
}

impl Sink for RunSink<'_> {
    type Item = (Thumbnail, Cell);

    fn prepare(cell: Cell) -> Result<Self::Item> {
        Ok((Thumbnail::of_patch(&cell.patch)?, cell))
    }

    fn begin(&mut self, file: usize, capture: &Capture) -> Result<()> {
        let path = &self.job.files[file];
        self.detector.map(|detector| check_optics(detector, capture.optics(), path)).transpose()?;
        self.cells_before = self.draft.cells;
        self.sources.push(Source {
            path: path.display().to_string(),
            sample: self.job.samples[file].clone(),
            frames: capture.frames(),
            optics: capture.optics(),
            background: capture.background().into(),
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
        let label = self.labels.as_ref().map(|labels| Value::from(labels.of(&cell, capture.optics())));
        self.draft
            .add(identity.into_iter().chain(cell.measurements(capture.optics())).chain(label), &thumbnail)
    }

    fn discard(&mut self) -> Result<()> {
        self.sources.pop();
        self.draft.truncate(self.cells_before)
    }
}
