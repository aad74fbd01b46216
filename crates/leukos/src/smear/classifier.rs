//! A trained network with its classes: the model file, and naming cells with it.

use std::path::{Path, PathBuf};

use image::RgbImage;
use leukos_io::{
    Context, PHOTO_EXTENSIONS, TableWriter, Value, find_files, protect_inputs, read_photo, write_file,
};
use leukos_nn::{Executor, Network, Stored, most_likely, softmax};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::input::{Input, Preprocessing, View};
use super::{Architecture, UNIDENTIFIED};
use crate::batch::for_each_chunk;
use crate::samples::{IDENTITY, identity};
use crate::{Error, Progress, Result, SampleBy, Skipped};

/// What a model file says besides its network.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Card {
    pub architecture: Architecture,
    pub classes: Vec<String>,
    pub preprocessing: Preprocessing,
    /// How it was made. Nothing reads this back.
    pub training: serde_json::Value,
}

/// A model, ready to name cells.
pub struct Classifier {
    pub(super) card: Card,
    pub(super) executor: Executor,
}

/// The answer for one picture.
#[derive(Clone, Debug, PartialEq)]
pub struct Prediction {
    /// One for each of [`Classifier::classes`]. Empty where the picture shows no nucleus.
    pub probabilities: Vec<f32>,
}

impl Prediction {
    /// The position of the most likely class; `None` is unidentified.
    pub fn class(&self) -> Option<usize> {
        (!self.probabilities.is_empty()).then(|| most_likely(&self.probabilities))
    }
}

impl Classifier {
    /// Reads a model file.
    pub fn open(path: &Path) -> Result<Self> {
        let unusable = |cause: String| {
            Error::unsuitable(
                path,
                format!("cannot be used: {cause}"),
                "give a file that `leukos train` of this or an earlier release wrote",
            )
        };
        let Stored::<Card> { network, metadata: card, .. } =
            Stored::from_bytes(&std::fs::read(path).reading(path)?)
                .map_err(|cause| unusable(cause.to_string()))?;
        if card.classes.len() != network.outputs()
            || card.preprocessing.shape() != network.description().input
        {
            return Err(unusable("its classes or its input do not fit its network".into()));
        }
        Ok(Self { card, executor: Executor::new(network) })
    }

    pub(super) fn save(card: Card, network: Network, path: &Path) -> Result<()> {
        let stored = Stored { network, companions: Default::default(), metadata: card };
        Ok(write_file(path, &stored.to_bytes().map_err(Error::internal)?)?)
    }

    /// The classes that it knows.
    pub fn classes(&self) -> &[String] {
        &self.card.classes
    }

    /// The kind of network.
    pub fn architecture(&self) -> Architecture {
        self.card.architecture
    }

    /// The network as ONNX. Its metadata gives the classes, and how pictures must be prepared, as JSON.
    pub fn to_onnx(&self) -> Vec<u8> {
        let Card { architecture, classes, preprocessing, .. } = &self.card;
        let metadata = [
            ("architecture", json!(architecture)),
            ("classes", json!(classes)),
            ("preprocessing", json!(preprocessing)),
        ];
        self.executor.network().to_onnx(metadata.map(|(key, value)| (key.into(), value.to_string())))
    }

    /// Names pictures of one cell each.
    pub fn classify(&mut self, photos: &[RgbImage]) -> Result<Vec<Prediction>> {
        let preprocessing = self.card.preprocessing;
        let inputs =
            photos.par_iter().map(|photo| preprocessing.prepare(photo)).collect::<Result<Vec<_>>>()?;
        Ok(self.predict(&inputs.iter().collect::<Vec<_>>()))
    }

    /// The part of the work on a picture that can run on any thread.
    pub(crate) fn preparer(&self) -> impl Fn(&RgbImage) -> Result<Input> + Sync + use<> {
        let preprocessing = self.card.preprocessing;
        move |photo| preprocessing.prepare(photo)
    }

    pub(crate) fn predict(&mut self, inputs: &[&Input]) -> Vec<Prediction> {
        let preprocessing = self.card.preprocessing;
        let logits = self.executor.predict(inputs.len(), |index, values| {
            preprocessing.fill(&inputs[index].pixels, &View::AS_TAKEN, values)
        });
        let prediction = |(logits, input): (Vec<f32>, &&Input)| Prediction {
            probabilities: input.centroid.map_or(Vec::new(), |_| softmax(&logits)),
        };
        logits.into_iter().zip(inputs).map(prediction).collect()
    }

    /// Hands `consume` each readable file's position, nucleus centroid and prediction.
    pub(super) fn for_each_file(
        &mut self,
        task: &str,
        files: &[PathBuf],
        progress: &dyn Progress,
        mut consume: impl FnMut(&Self, usize, Option<[f64; 2]>, Prediction) -> Result<()>,
    ) -> Result<Vec<Skipped>> {
        let prepare = self.preparer();
        for_each_chunk(
            task,
            files,
            progress,
            |path| prepare(&read_photo(path)?),
            |chunk| {
                let predictions = self.predict(&chunk.iter().map(|(_, input)| input).collect::<Vec<_>>());
                chunk.iter().zip(predictions).try_for_each(|((index, input), prediction)| {
                    consume(self, *index, input.centroid, prediction)
                })
            },
        )
    }

    pub(crate) fn columns(&self) -> impl Iterator<Item = String> {
        ["class".into(), "confidence".into()]
            .into_iter()
            .chain(self.classes().iter().map(|class| format!("p_{class}")))
    }

    /// A prediction in the order of [`Classifier::columns`].
    pub(crate) fn values(&self, prediction: &Prediction) -> impl Iterator<Item = Value> {
        let class = prediction.class().map_or(UNIDENTIFIED, |class| &self.classes()[class]);
        let positions = [prediction.class()].into_iter().chain((0..self.classes().len()).map(Some));
        [class.into()].into_iter().chain(positions.map(|position| {
            position.and_then(|position| prediction.probabilities.get(position).copied()).into()
        }))
    }
}

/// Writes one row for each picture of one cell; `None` is standard output.
pub fn classify_files(
    inputs: &[PathBuf],
    model: &Path,
    output: Option<&Path>,
    sample_by: Option<&SampleBy>,
    progress: &dyn Progress,
) -> Result<Vec<Skipped>> {
    let files = find_files(inputs, PHOTO_EXTENSIONS)?;
    let mut classifier = Classifier::open(model)?;
    protect_inputs(&[&files[..], &[model.into()]].concat(), output.as_slice())?;
    let samples = sample_by.unwrap_or(&SampleBy::Folder).name(&files)?;
    let columns: Vec<String> =
        IDENTITY.map(String::from).into_iter().chain(classifier.columns()).chain(["reason".into()]).collect();
    let (mut table, mut ids) = (TableWriter::create(output, &columns)?, 0..);
    let skipped = classifier.for_each_file(
        "Classifying",
        &files,
        progress,
        |classifier, index, centroid, prediction| {
            let identity =
                identity(ids.next().unwrap_or_default(), &samples[index], &files[index], 0, centroid);
            let reason = centroid.is_none().then_some("no nucleus found");
            Ok(table
                .write(identity.into_iter().chain(classifier.values(&prediction)).chain([reason.into()]))?)
        },
    )?;
    table.finish()?;
    Ok(skipped)
}
