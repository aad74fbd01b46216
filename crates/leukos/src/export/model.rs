//! Taking a model to other programs.

use std::path::Path;

use leukos_io::{extension, protect_inputs, write_file};

use crate::smear::Classifier;
use crate::{Error, Result};

/// One of a model's networks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Part {
    /// Names cells.
    #[default]
    Classifier,
    /// Finds them in a picture.
    Finder,
    /// Outlines them.
    Outliner,
}

/// Writes one of a model's networks in the format of `output`'s extension, which must be `.onnx`.
pub fn export_model(model: &Path, part: Part, output: &Path) -> Result<()> {
    if extension(output) != "onnx" {
        return Err(Error::unsuitable(
            output,
            "does not end in a format that models are exported in",
            "end it in .onnx",
        ));
    }
    protect_inputs(&[model.into()], &[output])?;
    let classifier = Classifier::open(Some(model))?;
    let onnx = match (part, classifier.segmenter().networks()) {
        (Part::Classifier, _) => classifier.to_onnx(),
        (Part::Finder, [network, _]) | (Part::Outliner, [_, network]) => network.to_onnx([]),
    };
    Ok(write_file(output, &onnx)?)
}
