//! The command's options as the library's settings, for bindings that take the same ones.

use std::ffi::OsString;

use clap::{Args, Command};
use leukos::smear::Training;
use leukos::{Analysis, Error, Result, phase, som};

use crate::arguments::groups::{AnalyzeOptions, Map, Phase, TrainOptions};

fn parse<T: Args>(words: &[OsString]) -> Result<T> {
    let matches = T::augment_args(Command::new("leukos").no_binary_name(true).disable_help_flag(true))
        .try_get_matches_from(words);
    matches.and_then(|matches| T::from_arg_matches(&matches)).map_err(|error| {
        let text = error.to_string();
        let problem =
            text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default().trim_end().into();
        Error::Request { problem, advice: "change that option".into() }
    })
}

/// Those of `som fit`.
pub fn map(words: &[OsString]) -> Result<som::Settings> {
    parse::<Map>(words).map(Into::into)
}

/// Those of `measure`.
pub fn phase(words: &[OsString]) -> Result<phase::Settings> {
    parse::<Phase>(words).map(Into::into)
}

/// Those of `train`.
pub fn training(words: &[OsString]) -> Result<Training> {
    parse::<TrainOptions>(words).map(Into::into)
}

/// Those of `analyze`.
pub fn analysis(words: &[OsString]) -> Result<Analysis> {
    parse::<AnalyzeOptions>(words).map(Into::into)
}
