//! Labelled pictures, prepared for one kind of network.

use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};

use leukos_io::read_photo;

use super::shelf::Shelf;
use crate::batch::for_each_chunk;
use crate::smear::input::Preprocessing;
use crate::smear::{Dataset, Framing, Segmenter};
use crate::{Error, Progress, Result, Skipped};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Example {
    /// Its place on the shelf.
    pub slot: usize,
    pub label: usize,
    /// The position of its data set.
    pub dataset: usize,
    /// A hash of its pixels, shared by copies of one picture.
    pub content: u64,
    pub group: Option<String>,
}

pub struct Examples<'a> {
    pub shelf: Shelf,
    pub skipped: Vec<Skipped>,
    preprocessing: Preprocessing,
    segmenter: &'a Segmenter,
}

impl<'a> Examples<'a> {
    pub fn new(model: &Path, preprocessing: Preprocessing, segmenter: &'a Segmenter) -> Result<Self> {
        let side = match preprocessing {
            Preprocessing::Whole(whole) => whole.side,
            Preprocessing::Centred(centred) => centred.roomy_side(),
        };
        Ok(Self { shelf: Shelf::beside(model, side)?, skipped: Vec::new(), preprocessing, segmenter })
    }

    /// Prepares the pictures of the given classes.
    pub fn load(
        &mut self,
        datasets: &[Dataset],
        classes: &[String],
        progress: &dyn Progress,
    ) -> Result<Vec<Example>> {
        let (mut examples, preprocessing, segmenter) = (Vec::new(), self.preprocessing, self.segmenter);
        let prepare = |path: &Path| {
            let photo = read_photo(path)?;
            let pixels = match preprocessing {
                Preprocessing::Whole(whole) => Some(whole.prepare(&photo)?),
                Preprocessing::Centred(centred) => {
                    let cell = segmenter.cells(&photo, Framing::Crop)?.pop();
                    cell.map(|cell| centred.cut(&photo, &cell, centred.roomy_side())).transpose()?
                }
            };
            Ok(pixels.map(|pixels| {
                let mut content = DefaultHasher::new();
                content.write(pixels.as_flattened());
                (pixels, content.finish())
            }))
        };
        for (position, dataset) in datasets.iter().enumerate() {
            let (known, mut empty) = (known(dataset, classes, progress)?, Vec::new());
            let files: Vec<PathBuf> = known.iter().map(|&(index, _)| dataset.files[index].clone()).collect();
            let skipped = for_each_chunk(
                &format!("Reading {}", dataset.name),
                &files,
                progress,
                |file| prepare(&files[file]),
                |chunk| {
                    for (file, prepared) in chunk {
                        let Some((pixels, content)) = prepared else {
                            empty.push(&files[file]);
                            continue;
                        };
                        let (index, label) = known[file];
                        let group = dataset.groups.get(index).cloned();
                        examples.push(Example {
                            slot: self.shelf.add(&pixels)?,
                            label,
                            dataset: position,
                            content,
                            group,
                        });
                    }
                    Ok(())
                },
            )?;
            if empty.len() + skipped.len() == files.len() {
                let advice = "give pictures of one stained blood cell each, or choose --arch resnet18, which takes any picture";
                return Err(Error::unsuitable(&dataset.source, "shows no cell", advice));
            } else if let Some(first) = empty.first() {
                progress.note(&format!(
                    "{}: {} pictures show no cell and are left out, such as {}.",
                    dataset.name,
                    empty.len(),
                    first.display()
                ));
            }
            self.skipped.extend(skipped);
        }
        Ok(examples)
    }
}

/// The position and the label of each picture of one of the classes.
fn known(dataset: &Dataset, classes: &[String], progress: &dyn Progress) -> Result<Vec<(usize, usize)>> {
    let label =
        |index: usize| Some((index, classes.iter().position(|class| *class == dataset.classes[index])?));
    let known: Vec<(usize, usize)> = (0..dataset.files.len()).filter_map(label).collect();
    if known.is_empty() {
        return Err(Error::unsuitable(
            &dataset.source,
            "has none of the training classes",
            format!("they are {}", classes.join(", ")),
        ));
    }
    if let others @ 1.. = dataset.files.len() - known.len() {
        progress.note(&format!("{}: {others} pictures of other classes are left out.", dataset.name));
    }
    Ok(known)
}
