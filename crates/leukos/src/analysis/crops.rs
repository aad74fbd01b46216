//! Pictures of one stained cell each: segment, measure and, with a model, name.

use std::path::Path;

use leukos_io::{Value, read_photo};

use super::Job;
use crate::batch::for_each_chunk;
use crate::run::Draft;
use crate::run::thumbnail::Thumbnail;
use crate::samples::{IDENTITY, folder_and_class, identity};
use crate::smear::{Classifier, Input, Nucleus};
use crate::{Model, Record, Result};

const MEASUREMENTS: [&str; 5] =
    ["nucleus_area_px", "hull_area_px", "roc_area_px", "nucleus_solidity", "nucleus_pieces"];

struct Crop {
    centroid: [f64; 2],
    measurements: [Value; 5],
    thumbnail: Thumbnail,
    /// Only with a model.
    input: Option<Input>,
}

pub fn analyze(job: Job, record: &mut Record) -> Result<Draft> {
    let mut classifier = job.analysis.model.as_deref().map(Classifier::open).transpose()?;
    let labels: Vec<_> = job.files.iter().map(|file| folder_and_class(file).1).collect();
    let labelled = labels.iter().any(Option::is_some);
    let columns =
        IDENTITY.into_iter().chain(MEASUREMENTS).chain(labelled.then_some("label")).map(String::from);
    let mut draft = Draft::create(
        job.output,
        &columns.chain(classifier.iter().flat_map(Classifier::columns)).collect::<Vec<_>>(),
    )?;

    let prepare = classifier.as_ref().map(Classifier::preparer);
    let read = |path: &Path| {
        let photo = read_photo(path)?;
        let Some(nucleus) = Nucleus::find(&photo) else { return Ok(None) };
        let (area, hull) = (nucleus.mask.area(), nucleus.hull.area());
        Ok(Some(Crop {
            centroid: nucleus.mask.centroid(),
            measurements: [
                area.into(),
                hull.into(),
                (hull - area).into(),
                (area as f64 / hull as f64).into(),
                nucleus.pieces.into(),
            ],
            thumbnail: Thumbnail::of_photo(&photo, &nucleus)?,
            input: prepare.as_ref().map(|prepare| prepare(&photo)).transpose()?,
        }))
    };
    record.skipped = for_each_chunk("Analysing", job.files, job.progress, read, |chunk| {
        let inputs: Vec<&Input> =
            chunk.iter().filter_map(|(_, crop)| crop.as_ref()?.input.as_ref()).collect();
        let mut predictions =
            classifier.as_mut().map(|classifier| classifier.predict(&inputs)).unwrap_or_default().into_iter();
        for (file, crop) in chunk {
            record.frames += 1;
            record.sample_names.push(job.samples[file].clone());
            let Some(crop) = crop else {
                record.empty.push(job.files[file].display().to_string());
                continue;
            };
            let (identity, prediction) = (
                identity(draft.cells, &job.samples[file], &job.files[file], 0, Some(crop.centroid)),
                predictions.next(),
            );
            let classes = classifier
                .iter()
                .zip(&prediction)
                .flat_map(|(classifier, prediction)| classifier.values(prediction));
            draft.add(
                identity
                    .into_iter()
                    .chain(crop.measurements)
                    .chain(labelled.then(|| labels[file].into()))
                    .chain(classes),
                &crop.thumbnail,
            )?;
        }
        Ok(())
    })?;

    record.screening.note =
        "Stained cells are not screened: a smudge, a blast or a blurred cell is not flagged.".into();
    record.model = classifier.zip(job.analysis.model.as_ref()).map(|(classifier, path)| Model {
        path: path.display().to_string(),
        architecture: classifier.architecture().name().into(),
        classes: classifier.classes().into(),
    });
    Ok(draft)
}
