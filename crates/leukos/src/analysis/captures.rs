//! Phase captures: measure, then screen.

use leukos_io::Value;
use leukos_som::Detector;

use super::labels::Labels;
use super::reference::{fit_on_inputs, fit_on_run, own_reference};
use super::{Job, Reference};
use crate::phase::{Capture, Cell, Sink, for_each_capture, is_blurred, table_columns};
use crate::run::Draft;
use crate::run::thumbnail::Thumbnail;
use crate::samples::identity;
use crate::screening::{FOCUS_TESTED, check_optics, open_detector};
use crate::{Error, Record, Result, Screening, Source};

/// Fewer cells do not show that a whole capture is out of focus.
const FEWEST_BLURRED_CELLS: usize = 5;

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
            self.by_focus[usize::from(is_blurred(cell.defocus))] += 1;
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
