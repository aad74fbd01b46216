//! The classes and the first weights: random, pretrained, or an earlier model's.

use std::path::{Path, PathBuf};

use leukos_io::{Context, Hub};
use leukos_nn::{Network, read_tensors};

use super::Training;
use crate::smear::classifier::Card;
use crate::smear::{Architecture, Classifier, Dataset, UNIDENTIFIED, in_order};
use crate::{Error, Progress, Result};

/// A continued model keeps its last layer unless there is a new class.
pub fn start(training: &Training, datasets: &[Dataset], progress: &dyn Progress) -> Result<(Card, Network)> {
    let classes = in_order(datasets.iter().flat_map(|dataset| &dataset.classes));
    let earlier = training.from.as_deref().map(Classifier::open).transpose()?;
    let architecture =
        earlier.as_ref().map(Classifier::architecture).or(training.architecture).unwrap_or_default();
    if training.architecture.is_some_and(|asked| asked != architecture) {
        return Err(Error::request(
            format!("the model given with --from is a {}", architecture.name()),
            "leave out --arch",
        ));
    }
    if let Some(earlier) =
        earlier.as_ref().filter(|earlier| classes.iter().all(|class| earlier.classes().contains(class)))
    {
        return Ok((earlier.card.clone(), earlier.executor.network().clone()));
    }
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

    let description = architecture.description(classes.len());
    let network = if let Some(earlier) = earlier {
        progress.note("The data have a class that the model lacks, so its last layer starts afresh.");
        Network::with_new_head(description, &earlier.executor.network().tensors(), training.seed)
            .map_err(Error::internal)?
    } else if let Some(path) = weights_file(architecture, training.weights.as_deref(), progress)? {
        let tensors = read_tensors(&std::fs::read(&path).reading(&path)?);
        tensors.and_then(|tensors| Network::with_new_head(description, &tensors, training.seed)).map_err(
            |cause| {
                let like = architecture
                    .repository()
                    .map(|repository| format!(", such as that of {repository}"))
                    .unwrap_or_default();
                let problem = format!("does not hold weights for {}: {cause}", architecture.name());
                Error::unsuitable(
                    &path,
                    problem,
                    format!("give --weights a safetensors file for that --arch{like}"),
                )
            },
        )?
    } else {
        Network::new(description, training.seed).map_err(Error::internal)?
    };
    Ok((
        Card {
            architecture,
            classes,
            preprocessing: architecture.preprocessing(),
            training: serde_json::Value::Null,
        },
        network,
    ))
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
