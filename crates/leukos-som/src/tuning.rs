//! The paper's five-fold search over settings.

use rayon::prelude::*;

use crate::detector::{FOLDS, Reference};
use crate::{Detector, Error, Settings};

/// How some settings did on held-out rows, as means over the folds.
#[derive(Clone, Debug)]
pub struct Trial {
    /// The settings.
    pub settings: Settings,
    /// In scaled units, so it compares only settings with one scaling and distance.
    pub quantization_error: f32,
    /// The share of rows whose two nearest nodes do not touch.
    pub topographic_error: f32,
}

/// Cross-validates one choice of settings. With the same seed, all choices get the same folds.
pub fn cross_validate(
    columns: &[impl AsRef<str>],
    rows: &[f32],
    labels: Option<&[String]>,
    settings: &Settings,
) -> Result<Trial, Error> {
    let reference = Reference::complete(columns, rows, labels, settings)?;
    let errors = |fold: usize| {
        let (held, others) = reference.fold(fold, FOLDS);
        let detector = Detector::trained(&reference.columns, &others.rows, settings)?;
        let held = detector.scale(held);
        Ok([detector.map().quantization_error(&held), detector.map().topographic_error(&held)])
    };
    let folds = (0..FOLDS).into_par_iter().map(errors).collect::<Result<Vec<_>, Error>>()?;
    let [quantization_error, topographic_error] =
        [0, 1].map(|kind| folds.iter().map(|errors| errors[kind]).sum::<f32>() / FOLDS as f32);
    Ok(Trial { settings: settings.clone(), quantization_error, topographic_error })
}
