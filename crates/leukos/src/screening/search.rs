//! The first paper's five-fold search over a map's settings.

use std::path::{Path, PathBuf};

use leukos_io::{TABLE_EXTENSIONS, TableWriter, Value, find_files, protect_inputs};
use leukos_som::{Algorithm, Neighbourhood, Settings, Topology, Trial, cross_validate};

use super::{Fit, ReferenceRows};
use crate::{Error, Progress, Result};

const SIGMAS: [f32; 4] = [0.5, 1.0, 2.0, 4.0];
const LEARNING_RATES: [f32; 3] = [0.1, 0.5, 1.0];

/// Cross-validates each topology, neighbourhood, σ and, for online training, learning rate; a σ or rate in
/// `fit` is kept. Writes the trials, from the lowest held-out quantization error; `None` is standard output.
pub fn search_settings(
    inputs: &[PathBuf],
    output: Option<&Path>,
    fit: &Fit,
    progress: &dyn Progress,
) -> Result<Vec<Trial>> {
    protect_inputs(&find_files(inputs, TABLE_EXTENSIONS)?, output.as_slice())?;
    let columns =
        ["topology", "neighbourhood", "sigma", "learning_rate", "quantization_error", "topographic_error"];
    let mut table = TableWriter::create(output, &columns)?;
    let (reference, source) = ReferenceRows::read(inputs, fit, None, progress)?;
    progress.note(&format!("Columns: {}", reference.columns.join(", ")));
    let choices = choices(&reference.suited(&fit.settings));
    progress.begin("Cross-validating", choices.len() as u64);
    let trial = |settings: &Settings| {
        progress.advance(1);
        progress.check()?;
        cross_validate(&reference.columns, &reference.values, reference.labels(), settings)
            .map_err(|error| Error::of_map(error, &source))
    };
    let mut trials = choices.iter().map(trial).collect::<Result<Vec<_>>>()?;
    trials.sort_by(|a, b| a.quantization_error.total_cmp(&b.quantization_error));
    progress.end();
    for Trial { settings, quantization_error, topographic_error } in &trials {
        let names = [settings.topology.name(), settings.neighbourhood.name()].map(Value::from);
        let figures =
            [settings.sigma, settings.learning_rate, Some(*quantization_error), Some(*topographic_error)]
                .map(Value::from);
        table.write(names.into_iter().chain(figures))?;
    }
    table.finish()?;
    Ok(trials)
}

fn choices(base: &Settings) -> Vec<Settings> {
    let is_online = base.algorithm() == Algorithm::Online;
    let unless_given = |given: Option<f32>, grid: &[f32]| {
        given.map_or(grid.to_vec(), |given| vec![given]).into_iter().map(Some).collect::<Vec<_>>()
    };
    let rates = if is_online { unless_given(base.learning_rate, &LEARNING_RATES) } else { vec![None] };
    let mut choices = Vec::new();
    for (&topology, &neighbourhood) in
        Topology::ALL.iter().flat_map(|topology| Neighbourhood::ALL.iter().map(move |kind| (topology, kind)))
    {
        for sigma in unless_given(base.sigma, &SIGMAS) {
            let algorithm = Some(base.algorithm());
            choices.extend(rates.iter().map(|&learning_rate| Settings {
                topology,
                neighbourhood,
                sigma,
                learning_rate,
                algorithm,
                ..base.clone()
            }));
        }
    }
    choices.retain(|settings| settings.check().is_ok());
    choices
}
