//! The classes and the first weights: random, pretrained, or an earlier model's.

use std::path::{Path, PathBuf};

use leukos_io::{Hub, read_whole};
use leukos_nn::{Description, Network, read_tensors};

use super::Training;
use crate::smear::model::{Card, Model};
use crate::smear::screen::Screen;
use crate::smear::{Architecture, Dataset, UNIDENTIFIED, in_order};
use crate::{Error, Progress, Result};

pub struct Start {
    pub model: Model,
    /// Whether a continued model is to learn a class that it did not know.
    pub gains_class: bool,
}

/// A continued model keeps its classes and adds the new ones, unless the data share none with it.
pub fn start(
    training: &Training,
    earlier: Option<Model>,
    datasets: &[Dataset],
    progress: &dyn Progress,
) -> Result<Start> {
    let architecture = earlier
        .as_ref()
        .map(|earlier| earlier.card.architecture)
        .or(training.architecture)
        .unwrap_or_default();
    if training.architecture.is_some_and(|asked| asked != architecture) {
        return Err(Error::request(
            format!("the model given with --from is a {}", architecture.name()),
            "leave out --arch",
        ));
    }
    let given = in_order(datasets.iter().flat_map(|dataset| &dataset.classes));
    let kept = earlier
        .as_ref()
        .map(|earlier| &earlier.card.classes)
        .filter(|known| given.iter().any(|class| known.contains(class)));
    let classes = in_order(given.iter().chain(kept.into_iter().flatten()));
    let source = datasets.first().map_or(Path::new("the data set"), |dataset| &dataset.source);
    if classes.len() < 2 {
        return Err(Error::unsuitable(
            source,
            format!("has only the class {}", classes.concat()),
            "give pictures of two classes or more",
        ));
    }
    if classes.iter().any(|class| class == UNIDENTIFIED) {
        return Err(Error::unsuitable(
            source,
            "has a class named unidentified, which is kept for cells with no name",
            "rename it, or leave it out",
        ));
    }
    if let Some(earlier) = earlier {
        return continued(earlier, classes, &given, training.seed, progress);
    }

    let screen = (architecture == Architecture::CellResnet).then(|| Screen::beside(&classes));
    let card = Card {
        architecture,
        classes,
        preprocessing: architecture.preprocessing(),
        screen,
        training: serde_json::Value::Null,
    };
    let description = architecture.description(card.outputs());
    let network = match weights_file(architecture, training.weights.as_deref(), progress)? {
        Some(path) => pretrained(architecture, description, &path, training.seed)?,
        None => Network::new(description, training.seed).map_err(Error::internal)?,
    };
    Ok(Start { model: Model { card, network, map: None }, gains_class: false })
}

/// The last layer keeps what it knew of each class and fault, and starts afresh for a new class.
fn continued(
    earlier: Model,
    classes: Vec<String>,
    given: &[String],
    seed: u64,
    progress: &dyn Progress,
) -> Result<Start> {
    let known = &earlier.card.classes;
    let rows: Vec<Option<usize>> = classes
        .iter()
        .map(|class| known.iter().position(|known| known == class))
        .chain((known.len()..earlier.card.outputs()).map(Some))
        .collect();
    let new: Vec<&str> = classes.iter().filter(|class| !known.contains(class)).map(String::as_str).collect();
    let gains_class = !new.is_empty();
    if gains_class {
        progress.note(&format!("New to the model: {}.", new.join(", ")));
    }
    let network = earlier.network.with_outputs(&rows, seed).map_err(Error::internal)?;
    let screen = earlier.card.screen.map(|screen| screen.continued(given));
    Ok(Start {
        model: Model { card: Card { classes, screen, ..earlier.card }, network, ..earlier },
        gains_class,
    })
}

fn pretrained(
    architecture: Architecture,
    description: Description,
    path: &Path,
    seed: u64,
) -> Result<Network> {
    let tensors = read_tensors(&read_whole(path, "model", 2)?);
    tensors.and_then(|tensors| Network::with_new_head(description, &tensors, seed)).map_err(|cause| {
        let like = architecture
            .repository()
            .map(|repository| format!(", such as that of {repository}"))
            .unwrap_or_default();
        let problem = format!("does not hold weights for {}: {cause}", architecture.name());
        Error::unsuitable(path, problem, format!("give --weights a safetensors file for that --arch{like}"))
    })
}

/// `None` only for a network that is meant to start from random weights.
fn weights_file(
    architecture: Architecture,
    given: Option<&Path>,
    progress: &dyn Progress,
) -> Result<Option<PathBuf>> {
    let (None, Some(repository)) = (given, architecture.repository()) else {
        return Ok(given.map(Into::into));
    };
    let is_sound = |path: &Path| std::fs::read(path).is_ok_and(|bytes| read_tensors(&bytes).is_ok());
    let mut begun = false;
    let path = Hub::from_environment().file(repository, "model.safetensors", is_sound, |bytes, total| {
        if !std::mem::replace(&mut begun, true) {
            progress.begin(&format!("Downloading {repository}"), total);
        }
        progress.advance(bytes);
    })?;
    progress.note(&format!("Starting from the ImageNet weights {repository}."));
    Ok(Some(path))
}
