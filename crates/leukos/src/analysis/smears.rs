//! Stained pictures: find, outline, measure, name and screen their cells.

use leukos_io::Value;

use super::Job;
use super::duplicates::{self, Detail};
use crate::run::Draft;
use crate::run::thumbnail::Thumbnail;
use crate::samples::{IDENTITY, folders_and_classes, identity};
use crate::smear::{BUILT_IN, Cell, Classifier, Framing, Photos, columns};
use crate::{Model, Record, Result, Screening};

/// What is taken of a cell while its picture is at hand.
type Taken = (Thumbnail, Option<Box<Detail>>);

pub fn analyze(job: Job, record: &mut Record) -> Result<Draft> {
    let mut classifier = Classifier::open(job.analysis.model.as_deref())?;
    let (framing, classes) =
        (if job.analysis.crops { Framing::Crop } else { Framing::Field }, classifier.classes().to_vec());
    let labels: Vec<_> = folders_and_classes(job.files).into_iter().map(|(_, class)| class).collect();
    let labelled = labels.iter().any(Option::is_some);
    let is_dataset = labelled && job.analysis.crops;
    let first = IDENTITY
        .into_iter()
        .chain(["at_edge"])
        .chain(labelled.then_some("label"))
        .chain(is_dataset.then_some("duplicate_of"))
        .map(String::from);
    let mut draft = Draft::create(job.output, &first.chain(columns(&classes)).collect::<Vec<_>>())?;

    let (mut cut, mut details) = (0, Vec::new());
    let mut add = |(file, cells): (usize, Vec<(Cell, Taken)>)| {
        record.frames += 1;
        record.sample_names.push(job.samples[file].clone());
        record.empty.extend(cells.is_empty().then(|| job.files[file].display().to_string()));
        cells.into_iter().try_for_each(|(cell, (thumbnail, detail))| {
            details.extend(detail.map(|detail| *detail));
            cut += usize::from(cell.outline.at_edge);
            let identity = identity(draft.cells, &job.samples[file], &job.files[file], 0, cell.centroid());
            let first = identity
                .into_iter()
                .chain([cell.outline.at_edge.into()])
                .chain(labelled.then(|| labels[file].clone().into()))
                .chain(is_dataset.then_some(Value::Empty));
            draft.add(first.chain(cell.values(&classes)), &thumbnail)
        })
    };
    record.skipped = classifier.for_each_chunk(
        "Analysing",
        (Photos::Files(job.files), framing),
        job.progress,
        |photo, cell| {
            Ok((
                Thumbnail::of_cell(photo, cell)?,
                is_dataset.then(|| duplicates::detail(photo).map(Box::new)).transpose()?,
            ))
        },
        |chunk| chunk.into_iter().try_for_each(&mut add),
    )?;

    if is_dataset {
        job.progress.begin("Looking for duplicates", 0);
        duplicates::mark(&draft.run, &details)?;
    }

    record.screening = match classifier.map() {
        Some(map) => {
            draft.keep_detector(map)?;
            let note = "A cell that is strange to the model, or lies between its classes, is counted as unidentified. \
                        Some abnormal cells still get a normal name, so a count without any does not rule them out.";
            Screening { columns: Vec::new(), ..Screening::by(map, "model", note) }
        }
        None => Screening {
            note: "This model does not screen: a smudge, a blast or a blurred cell is named like any other."
                .into(),
            ..Screening::default()
        },
    };
    if 2 * cut > record.frames && draft.cells < 2 * cut {
        record.screening.note += " Most cells are cut by the edge, and so are not counted. If each picture shows one cell, add --crops.";
    }
    let path = job.analysis.model.as_ref().map_or(BUILT_IN.into(), |path| path.display().to_string());
    record.model = Some(Model { path, architecture: classifier.architecture().name().into(), classes });
    Ok(draft)
}
