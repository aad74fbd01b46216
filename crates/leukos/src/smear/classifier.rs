//! A model at work: from pictures to outlined and named cells.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use image::RgbImage;
use leukos_io::read_photo;
use leukos_nn::Executor;
use leukos_som::Detector;
use rayon::prelude::*;
use serde_json::json;

use super::model::{Card, Model, ModelFile};
use super::morphometry::Measures;
use super::screen::direction;
use super::size::{Size, without_specks};
use super::specimen::Specimen;
use super::{Architecture, Doubt, Framing, Outline, Prediction, Segmenter};
use crate::batch::for_each_chunk;
use crate::{Progress, Result, Skipped};

/// A model, ready to find, outline and name cells.
///
/// ```
/// use leukos::smear::{Classifier, Framing};
///
/// let blank = image::RgbImage::from_pixel(640, 480, [235, 228, 222].into());
/// let cells = Classifier::open(None)?.classify(&[blank], Framing::Field)?;
/// assert!(cells[0].is_empty());
/// # Ok::<(), leukos::Error>(())
/// ```
pub struct Classifier {
    card: Card,
    segmenter: Segmenter,
    namer: Namer,
}

/// A stained cell.
#[derive(Clone, Debug)]
pub struct Cell {
    /// Its place and shape.
    pub outline: Outline,
    /// Its class.
    pub prediction: Prediction,
    /// The network's last features, at length 1.
    pub embedding: Vec<f32>,
}

/// The part of the work that takes the cells of many pictures at once.
struct Namer {
    executor: Executor,
    map: Option<Detector>,
}

/// A cell that awaits its name, and whatever else the caller took of it while the picture was at hand.
struct Sighting<T> {
    outline: Outline,
    pixels: Vec<[u8; 4]>,
    /// For a model that screens.
    measures: Option<(Measures, Size)>,
    taken: T,
}

impl Classifier {
    /// Reads a model file, or with `None` the built-in model.
    pub fn open(path: Option<&Path>) -> Result<Self> {
        let file = ModelFile::open(path)?;
        let (model, segmenter) = rayon::join(|| file.model(), || file.segmenter());
        let Model { card, network, map } = model?;
        let mut executor = Executor::new(network);
        // The papers' networks are there to be compared with other programs, digit by digit.
        if card.architecture == Architecture::CellResnet {
            executor.round_inference();
        }
        Ok(Self { card, segmenter: segmenter?, namer: Namer { executor, map } })
    }

    /// The classes that it knows.
    pub fn classes(&self) -> &[String] {
        &self.card.classes
    }

    /// The values in an embedding.
    pub fn embedding_len(&self) -> usize {
        self.namer.executor.network().embedding_len()
    }

    /// The kind of network.
    pub fn architecture(&self) -> Architecture {
        self.card.architecture
    }

    /// The map of embeddings by which it knows unfamiliar cells. The papers' networks have none.
    pub fn map(&self) -> Option<&Detector> {
        self.namer.map.as_ref()
    }

    /// What finds and outlines its cells.
    pub fn segmenter(&self) -> &Segmenter {
        &self.segmenter
    }

    /// The network as ONNX. Its metadata gives the classes, and how pictures must be prepared, as JSON.
    pub fn to_onnx(&self) -> Vec<u8> {
        let Card { architecture, classes, preprocessing, screen, .. } = &self.card;
        let metadata = [
            ("architecture", json!(architecture)),
            ("classes", json!(classes)),
            ("preprocessing", json!(preprocessing)),
            ("screen", json!(screen)),
        ];
        self.namer.executor.network().to_onnx(metadata.map(|(key, value)| (key.into(), value.to_string())))
    }

    /// The cells of each picture.
    pub fn classify(&mut self, photos: &[RgbImage], framing: Framing) -> Result<Vec<Vec<Cell>>> {
        let mut all = Vec::new();
        self.for_each_chunk(
            "",
            (Photos::Decoded(photos), framing),
            &(),
            |_, _| Ok(()),
            |chunk| {
                all.extend(
                    chunk.into_iter().map(|(_, cells)| cells.into_iter().map(|(cell, ())| cell).collect()),
                );
                Ok(())
            },
        )?;
        Ok(all)
    }

    /// For each picture of one cell, the network's last features, at length 1, as its map takes them. They are NaN without a cell.
    pub fn embed(&mut self, photos: Photos, progress: &dyn Progress) -> Result<(Vec<f32>, Vec<Skipped>)> {
        let width = self.embedding_len();
        let mut rows = vec![f32::NAN; photos.names().len() * width];
        let skipped = self.for_each_chunk(
            "Embedding",
            (photos, Framing::Crop),
            progress,
            |_, _| Ok(()),
            |chunk| {
                let found =
                    chunk.iter().filter_map(|(photo, cells)| Some((photo, &cells.first()?.0.embedding)));
                found
                    .for_each(|(photo, embedding)| rows[photo * width..][..width].copy_from_slice(embedding));
                Ok(())
            },
        )?;
        Ok((rows, skipped))
    }

    /// Hands `consume` some readable pictures at a time: each one's position, and its cells with what `take` took of each.
    pub(crate) fn for_each_chunk<T: Send + Sync>(
        &mut self,
        task: &str,
        (photos, framing): (Photos, Framing),
        progress: &dyn Progress,
        take: impl Fn(&RgbImage, &Outline) -> Result<T> + Sync,
        mut consume: impl FnMut(Vec<(usize, Vec<(Cell, T)>)>) -> Result<()>,
    ) -> Result<Vec<Skipped>> {
        let read = |index: usize| sight(&self.segmenter, &self.card, &*photos.read(index)?, framing, &take);
        for_each_chunk(task, &photos.names(), progress, read, |chunk| {
            let (files, sightings): (Vec<_>, Vec<_>) = chunk.into_iter().unzip();
            consume(files.into_iter().zip(self.namer.name(&self.card, sightings)).collect())
        })
    }
}

/// Pictures of stained cells.
#[derive(Clone, Copy)]
pub enum Photos<'a> {
    /// In files, which are read when their turn comes.
    Files(&'a [PathBuf]),
    /// In memory.
    Decoded(&'a [RgbImage]),
}

impl<'a> Photos<'a> {
    /// The files, or else the pictures' positions.
    pub(super) fn names(self) -> Cow<'a, [PathBuf]> {
        match self {
            Self::Files(files) => files.into(),
            Self::Decoded(photos) => (0..photos.len()).map(|index| index.to_string().into()).collect(),
        }
    }

    pub(super) fn read(self, index: usize) -> Result<Cow<'a, RgbImage>> {
        Ok(match self {
            Self::Files(files) => Cow::Owned(read_photo(&files[index])?),
            Self::Decoded(photos) => Cow::Borrowed(&photos[index]),
        })
    }
}

fn sight<T: Send>(
    segmenter: &Segmenter,
    card: &Card,
    photo: &RgbImage,
    framing: Framing,
    take: impl Fn(&RgbImage, &Outline) -> Result<T> + Sync,
) -> Result<Vec<Sighting<T>>> {
    let sighting = |outline: Outline| {
        let pixels = card.preprocessing.prepare(photo, &outline, framing)?;
        let size = card.screen.as_ref().map(|_| Size::of(&outline, photo, segmenter, card)).transpose()?;
        let measures = size.map(|size| (outline.measures(Specimen::new(&pixels)), size));
        Ok(Sighting { pixels, measures, taken: take(photo, &outline)?, outline })
    };
    segmenter.cells(photo, framing)?.into_par_iter().map(sighting).collect()
}

impl Namer {
    /// What the network finds to be no cell at all is dropped.
    fn name<T: Sync>(&mut self, card: &Card, pictures: Vec<Vec<Sighting<T>>>) -> Vec<Vec<(Cell, T)>> {
        let (preprocessing, cells) = (card.preprocessing, Vec::from_iter(pictures.iter().flatten()));
        let views = preprocessing.views();
        let answers = self.executor.embed(views * cells.len(), |index, values| {
            preprocessing.fill(&cells[index / views].pixels, index % views, values)
        });
        let mean = |views: &[[Vec<f32>; 2]], part: usize| {
            let mean =
                |index: usize| views.iter().map(|view| view[part][index]).sum::<f32>() / views.len() as f32;
            (0..views[0][part].len()).map(mean).collect::<Vec<_>>()
        };
        let embeddings: Vec<Vec<f32>> =
            answers.chunks(views).map(|views| direction(mean(views, 1)).collect()).collect();
        let verdicts = self.map.as_ref().map_or(Vec::new(), |map| map.score(&embeddings.concat()));
        let (mut answers, mut verdicts) = (answers.chunks(views).zip(embeddings), verdicts.into_iter());
        let mut named = |Sighting { outline, measures, taken, .. }: Sighting<T>| {
            let (views, embedding) = answers.next()?;
            let mut logits = mean(views, 0);
            let prediction = if let Some((screen, (measures, size))) = card.screen.as_ref().zip(measures) {
                let too_small = size.weigh(card, &mut logits);
                let seen = outline.paired.then_some(Doubt::Doublet).or(too_small);
                Prediction::new((&logits, measures), &card.classes, screen, verdicts.next(), seen)
            } else {
                Prediction::unscreened(&logits)
            };
            (!prediction.spurious).then_some((Cell { outline, prediction, embedding }, taken))
        };
        pictures
            .into_iter()
            .map(|cells| without_specks(cells.into_iter().filter_map(&mut named).collect()))
            .collect()
    }
}
