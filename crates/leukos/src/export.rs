//! Taking a model to other programs.

use std::path::Path;

use leukos_io::{extension, protect_inputs, write_file};

use crate::smear::Classifier;
use crate::{Error, Result};

/// Writes a model in the format of `output`'s extension, which must be `.onnx`.
pub fn export(model: &Path, output: &Path) -> Result<()> {
    if model.is_dir() {
        return Err(Error::unsuitable(
            model,
            "is a folder, and only models can be exported",
            "a run's cells are in its cells.csv",
        ));
    }
    if extension(output) != "onnx" {
        return Err(Error::unsuitable(
            output,
            "does not end in a format that models are exported in",
            "end it in .onnx",
        ));
    }
    protect_inputs(&[model.into()], &[output])?;
    Ok(write_file(output, &Classifier::open(model)?.to_onnx())?)
}
