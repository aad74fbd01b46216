//! The model file: a classifier's network and card, with its segmenter and its map attached.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use leukos_io::{read_whole, write_file};
use leukos_nn::{Network, Precision, Stored};
use leukos_som::Detector;
use serde::{Deserialize, Serialize};

use super::input::Preprocessing;
use super::screen::Screen;
use super::{Architecture, Doubt, Segmenter};
use crate::{Error, Result};

/// Stands for the built-in model wherever a model's path is asked for.
pub const BUILT_IN: &str = "built-in";
const BUILT_IN_BYTES: &[u8] = include_bytes!("../../models/built-in.safetensors");
const SEGMENTER: &str = "segmenter";
const MAP: &str = "map";

/// What a model file says besides its networks.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Card {
    pub architecture: Architecture,
    pub classes: Vec<String>,
    pub preprocessing: Preprocessing,
    /// A model without one names every cell.
    pub screen: Option<Screen>,
    /// How it was made. Nothing reads this back.
    pub training: serde_json::Value,
}

impl Card {
    /// The network's logits: the classes, then the faults.
    pub fn outputs(&self) -> usize {
        self.classes.len() + self.screen.as_ref().map_or(0, |screen| screen.faults.len())
    }

    /// The logit that answers for a fault. A precursor's is that of its class, if the model has it.
    pub fn output_of(&self, fault: Doubt) -> Option<usize> {
        let faults = &self.screen.as_ref()?.faults;
        let class = fault.precursor().and_then(|class| self.position(class));
        class.or_else(|| Some(self.classes.len() + faults.iter().position(|&known| known == fault)?))
    }

    pub fn position(&self, class: &str) -> Option<usize> {
        super::classes::position(&self.classes, class)
    }
}

pub(super) struct ModelFile {
    path: PathBuf,
    bytes: Cow<'static, [u8]>,
}

/// A classifier without its segmenter.
pub(super) struct Model {
    pub card: Card,
    pub network: Network,
    /// Of the network's embeddings.
    pub map: Option<Detector>,
}

impl ModelFile {
    /// `None` is the built-in model.
    pub fn open(path: Option<&Path>) -> Result<Self> {
        Ok(match path.filter(|&path| path.as_os_str() != BUILT_IN) {
            Some(path) => Self { path: path.into(), bytes: read_whole(path, "model", 2)?.into() },
            None => Self { path: BUILT_IN.into(), bytes: BUILT_IN_BYTES.into() },
        })
    }

    fn unusable(&self, cause: impl ToString) -> Error {
        let advice = "give a file that `leukos train` of this or an earlier release wrote";
        Error::unsuitable(&self.path, format!("cannot be used: {}", cause.to_string()), advice)
    }

    fn attachment(&self, name: &str) -> Result<Option<&[u8]>> {
        leukos_nn::attachment(&self.bytes, name).map_err(|cause| self.unusable(cause))
    }

    pub fn model(&self) -> Result<Model> {
        let Stored::<Card> { network, metadata: card, .. } =
            Stored::from_bytes(&self.bytes).map_err(|cause| self.unusable(cause))?;
        let map = self
            .attachment(MAP)?
            .map(Detector::from_bytes)
            .transpose()
            .map_err(|cause| self.unusable(cause))?;
        if card.classes.is_empty()
            || card.outputs() != network.outputs()
            || card.preprocessing.shape() != network.description().input
            || map.as_ref().is_some_and(|map| map.columns().len() != network.embedding_len())
        {
            return Err(self.unusable("its classes, its input or its map do not fit its network"));
        }
        Ok(Model { card, network, map })
    }

    pub fn segmenter(&self) -> Result<Segmenter> {
        let bytes = self.attachment(SEGMENTER)?.ok_or_else(|| self.unusable("it has no segmenter"))?;
        Segmenter::from_bytes(bytes).map_err(|cause| self.unusable(cause))
    }
}

impl Model {
    pub fn save(self, segmenter: &Segmenter, precision: Precision, path: &Path) -> Result<()> {
        let segmenter = segmenter.to_bytes().map_err(Error::internal)?;
        let map = self.map.as_ref().map(Detector::to_bytes).transpose().map_err(Error::internal)?;
        let attached = [(SEGMENTER, Some(segmenter)), (MAP, map)].into_iter();
        let attachments = attached.filter_map(|(name, bytes)| Some((name.into(), bytes?))).collect();
        let stored = Stored { attachments, ..Stored::new(self.network, self.card) };
        Ok(write_file(path, &stored.to_bytes(precision).map_err(Error::internal)?)?)
    }
}
