//! The commands and their options.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand};
use leukos::io::{Channel, Selection, Unit};
use leukos::nn::Rule;
use leukos::phase::{self, BackgroundChoice, Fault, Features, Simulation};
use leukos::smear::{Architecture, Training};
use leukos::som::{self, Lattice, Preset, Scaling, Threshold};
use leukos::{Kind, SampleBy};

/// From white-blood-cell images to a count that can be checked. For research use.
#[derive(Parser)]
#[command(name = "leukos", version, max_term_width = 110, after_help = "Start with `leukos demo`.")]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    /// Threads to use [default: all cores]. Results do not depend on it
    #[arg(long, global = true, value_name = "N", help_heading = "Everywhere")]
    pub threads: Option<NonZeroUsize>,
    /// Print only results and errors
    #[arg(short, long, global = true, help_heading = "Everywhere")]
    pub quiet: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Simulate a flow capture, analyse it, and print where the report is
    Demo {
        /// The run's folder
        #[arg(short, long, value_name = "RUN", default_value = "leukos-demo")]
        output: PathBuf,
    },
    /// Analyse phase captures or stained cells, and write a run with a report
    #[command(alias = "analyse")]
    Analyze(Analyze),
    /// Measure phase frames: one row per object
    Measure {
        /// Captures, or folders of them
        #[arg(required = true, value_name = "INPUT")]
        inputs: Vec<PathBuf>,
        #[command(flatten)]
        table: Table,
        #[command(flatten)]
        samples: Samples,
        #[command(flatten)]
        phase: Phase,
    },
    /// Fit, apply and draw a self-organizing map that flags outliers in a table
    #[command(subcommand)]
    Som(Som),
    /// Write each stained cell's nucleus mask
    Segment {
        /// Pictures of one cell each, or folders of them
        #[arg(required = true, value_name = "IMAGE")]
        inputs: Vec<PathBuf>,
        /// The folder for the masks: 255 nucleus, 0 elsewhere
        #[arg(short, long, value_name = "DIR")]
        output: PathBuf,
        /// `paper` thresholds the magenta channel
        #[arg(long, default_value = "paper", value_parser = ["paper"])]
        method: String,
        /// Also write the nucleus's convex hull, to DIR/hull
        #[arg(long)]
        hull: bool,
        /// Also write the hull without the nucleus, to DIR/roc
        #[arg(long)]
        roc: bool,
        /// Also draw both on the picture, to DIR/overlay
        #[arg(long)]
        overlay: bool,
    },
    /// Name stained cells: one row per picture
    Classify {
        /// Pictures of one cell each, or folders of them
        #[arg(required = true, value_name = "IMAGE")]
        inputs: Vec<PathBuf>,
        /// A model from `leukos train`
        #[arg(long, value_name = "FILE")]
        model: Option<PathBuf>,
        #[command(flatten)]
        table: Table,
        #[command(flatten)]
        samples: Samples,
    },
    /// Train a model on labelled cells. The same command resumes after an interruption
    Train {
        /// Folders of class folders, or tables with the columns path and label
        #[arg(required = true, value_name = "DATASET")]
        datasets: Vec<PathBuf>,
        /// The model file
        #[arg(short, long, value_name = "MODEL")]
        output: PathBuf,
        #[command(flatten)]
        training: TrainOptions,
    },
    /// Score a model on labelled cells: one column per data set
    Evaluate {
        /// Folders of class folders, or tables with the columns path and label
        #[arg(required = true, value_name = "DATASET")]
        datasets: Vec<PathBuf>,
        /// A model from `leukos train`
        #[arg(long, value_name = "FILE")]
        model: Option<PathBuf>,
        /// A .csv, .tsv or .json file [default: standard output]
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Write a model as ONNX
    Export {
        /// A model from `leukos train`
        model: PathBuf,
        /// An .onnx file
        #[arg(short, long, value_name = "FILE")]
        output: PathBuf,
    },
    /// Write a run's report, table and summary again from its database
    Report {
        /// The run's folder
        run: PathBuf,
    },
    /// Simulate a flow capture, with its ground truth in FILE's name with .truth.csv
    Simulate {
        /// A .tif, .npz or .npy file
        #[arg(short, long, value_name = "FILE")]
        output: PathBuf,
        /// The number of objects
        #[arg(long, default_value_t = Simulation::default().cells)]
        cells: usize,
        /// The share of objects with a fault
        #[arg(long, value_name = "FRACTION", default_value_t = Simulation::default().faults)]
        faults: f64,
        /// The faults, in equal parts [default: all]
        #[arg(long, value_delimiter = ',', value_parser = one_of(Fault::ALL.map(|fault| (fault.name(), fault))))]
        kinds: Vec<Fault>,
        /// Decides everything random
        #[arg(long, default_value_t = 0)]
        seed: u64,
    },
}

#[derive(Args)]
pub struct Analyze {
    /// Captures or pictures, or folders of them
    #[arg(required = true, value_name = "INPUT")]
    pub inputs: Vec<PathBuf>,
    /// The run's folder. An earlier run there is replaced
    #[arg(short, long, value_name = "RUN")]
    pub output: PathBuf,
    /// [default: smear for colour images, phase for others]
    #[arg(long, value_parser = one_of([("phase", Kind::Phase), ("smear", Kind::Smear)]))]
    pub kind: Option<Kind>,
    /// Each picture shows one cell
    #[arg(long)]
    pub crops: bool,
    /// Name stained cells with this model
    #[arg(long, value_name = "FILE")]
    pub model: Option<PathBuf>,
    /// Screen with this detector, or with an earlier run's
    #[arg(long, value_name = "FILE", conflicts_with_all = ["reference", "Map"])]
    pub detector: Option<PathBuf>,
    /// Screen against this capture or table of good cells; may be repeated [default: the run's own cells]
    #[arg(long, value_name = "INPUT")]
    pub reference: Vec<PathBuf>,
    /// Known labels for one capture's objects, with the columns frame, x, y and label
    #[arg(long, value_name = "TABLE")]
    pub labels: Option<PathBuf>,
    #[command(flatten)]
    pub samples: Samples,
    #[command(flatten)]
    pub phase: Phase,
    #[command(flatten)]
    pub map: Map,
}

#[derive(Subcommand)]
pub enum Som {
    /// Fit a map and its threshold on rows that are taken as normal
    Fit {
        /// CSV or TSV tables
        #[arg(required = true, value_name = "TABLE")]
        tables: Vec<PathBuf>,
        /// The detector file
        #[arg(short, long, value_name = "DETECTOR")]
        output: PathBuf,
        /// The columns to use [default: the measurements]
        #[arg(long, value_delimiter = ',', value_name = "A,B,C")]
        columns: Vec<String>,
        /// A column of classes: hits are kept by class, and the paper's preset balances them
        #[arg(long, value_name = "COLUMN")]
        label: Option<String>,
        /// Use only whole cells that pass the expert gate
        #[arg(long)]
        gate: bool,
        #[command(flatten)]
        map: Map,
    },
    /// Add the screening columns to tables
    Score {
        /// A detector file, or a run
        detector: PathBuf,
        /// CSV or TSV tables
        #[arg(required = true, value_name = "TABLE")]
        tables: Vec<PathBuf>,
        #[command(flatten)]
        table: Table,
    },
    /// Draw the distance map, hits by label, component planes and the error histogram
    Plot {
        /// A detector file, or a run
        detector: PathBuf,
        /// Rows to draw on the map [default: the reference]
        table: Option<PathBuf>,
        /// An .svg, .png or .html file
        #[arg(short, long, value_name = "FILE")]
        output: PathBuf,
        /// The table's column of labels [default: label or class]
        #[arg(long, value_name = "COLUMN", requires = "table")]
        label: Option<String>,
    },
}

#[derive(Args)]
pub struct TrainOptions {
    /// The network; all but the first two start from ImageNet weights, which are downloaded [default: roc-cnn]
    #[arg(long, value_parser = one_of(Architecture::ALL.map(|architecture| (architecture.name(), architecture))))]
    pub arch: Option<Architecture>,
    /// Continue from this model
    #[arg(long, value_name = "MODEL")]
    pub from: Option<PathBuf>,
    /// Take the ImageNet weights from this safetensors file, and download nothing
    #[arg(long, value_name = "FILE", requires = "arch")]
    pub weights: Option<PathBuf>,
    /// Passes over the pictures
    #[arg(long, default_value_t = Training::default().epochs)]
    pub epochs: usize,
    /// The share held out to pick the best epoch; 0 keeps the last
    #[arg(long, value_name = "FRACTION", default_value_t = Training::default().validation)]
    pub validation: f64,
    /// Keep films or patients whole: a table's column, or a pattern on the file name such as '^[^_]+'
    #[arg(long, value_name = "COLUMN|PATTERN")]
    pub group: Option<String>,
    /// Also draw this data set's accuracy, which is never used to choose; may be repeated
    #[arg(long, value_name = "DATASET")]
    pub monitor: Vec<PathBuf>,
    /// [default: one that suits the network]
    #[arg(long, value_parser = one_of([("sgd", Rule::Sgd), ("adamw", Rule::AdamW)]))]
    pub optimizer: Option<Rule>,
    /// Keep the backward pass in float32 even where bfloat16 is faster
    #[arg(long)]
    pub exact_gradients: bool,
    /// Leave batch norm's statistics as they start
    #[arg(long)]
    pub freeze_norm: bool,
    /// The peak learning rate [default: one that suits the network]
    #[arg(long, value_name = "RATE")]
    pub learning_rate: Option<f64>,
    /// Decides everything random
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
}

impl From<TrainOptions> for Training {
    fn from(options: TrainOptions) -> Self {
        let TrainOptions {
            arch,
            from,
            weights,
            epochs,
            validation,
            group,
            monitor,
            optimizer,
            exact_gradients,
            freeze_norm,
            learning_rate,
            seed,
        } = options;
        Self {
            architecture: arch,
            from,
            weights,
            epochs,
            validation,
            group,
            monitor,
            optimizer,
            exact_gradients,
            freeze_norm,
            learning_rate,
            seed,
        }
    }
}

#[derive(Args)]
pub struct Table {
    /// A .csv or .tsv file, or - [default: standard output]
    #[arg(short, long, value_name = "TABLE")]
    pub output: Option<PathBuf>,
}

#[derive(Args)]
pub struct Samples {
    /// What makes one sample: file, folder, all, or a pattern on the file name [default: each capture, each
    /// folder of photos]
    #[arg(long, value_name = "RULE")]
    pub sample_by: Option<SampleBy>,
}

#[derive(Args)]
#[command(next_help_heading = "Phase")]
pub struct Phase {
    /// The side of a pixel in the sample [default: the file's]
    #[arg(long, value_name = "UM")]
    pixel_size: Option<f64>,
    /// The light's wavelength [default: the file's]
    #[arg(long, value_name = "NM")]
    wavelength: Option<f64>,
    /// auto, none, or a file of frames without cells
    #[arg(long, value_name = "auto|none|FILE", default_value = "auto")]
    background: PathBuf,
    /// All features, or the paper's six
    #[arg(long, default_value = "all", value_parser = one_of([("all", Features::All), ("paper", Features::Paper)]))]
    features: Features,
    /// The unit of the stored values: rad, waves, nm or um [default: the file's, or rad]
    #[arg(long, value_name = "UNIT")]
    phase_unit: Option<Unit>,
    /// What one step of the stored values is worth, in that unit
    #[arg(long, value_name = "FACTOR", allow_negative_numbers = true)]
    phase_scale: Option<f64>,
    /// The HDF5 data set or .npz array that holds the phase
    #[arg(long, value_name = "NAME")]
    dataset: Option<String>,
    /// The channel that holds the phase, by name or from 0; `all` if the channels are really frames
    #[arg(long)]
    channel: Option<Channel>,
}

impl From<Phase> for phase::Settings {
    fn from(options: Phase) -> Self {
        let background = match options.background.to_str() {
            Some("auto") => BackgroundChoice::Auto,
            Some("none") => BackgroundChoice::None,
            _ => BackgroundChoice::File(options.background),
        };
        Self {
            pixel_size_um: options.pixel_size,
            wavelength_nm: options.wavelength,
            unit: options.phase_unit,
            scale: options.phase_scale,
            selection: Selection { dataset: options.dataset, channel: options.channel },
            background,
            features: options.features,
        }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Map")]
pub struct Map {
    /// `paper` takes the first paper's features, scaling, schedule and 2σ rule
    #[arg(long, value_parser = one_of([("default", Preset::Default), ("paper", Preset::Paper)]))]
    preset: Option<Preset>,
    /// Columns and rows of nodes [default: 5√rows nodes]
    #[arg(long, value_name = "65x22")]
    shape: Option<Lattice>,
    /// Passes over the rows [default: 500 updates per node, or one pass with the paper's 2σ rule]
    #[arg(long)]
    epochs: Option<usize>,
    /// none, minmax, standard or whiten [default: the preset's]
    #[arg(long)]
    scaling: Option<Scaling>,
    /// The share of good rows that may be flagged [default: 0.01, or the paper's 2σ rule]
    #[arg(long, value_name = "FRACTION")]
    false_rejection: Option<f64>,
    /// Decides the order of rows [default: 0]
    #[arg(long)]
    seed: Option<u64>,
}

impl From<Map> for som::Settings {
    fn from(options: Map) -> Self {
        let preset = Self::of(options.preset.unwrap_or_default());
        Self {
            shape: options.shape,
            epochs: options.epochs,
            scaling: options.scaling.unwrap_or(preset.scaling),
            threshold: options.false_rejection.map_or(preset.threshold, Threshold::FalseRejection),
            seed: options.seed.unwrap_or(preset.seed),
            ..preset
        }
    }
}

/// Takes one of the named values, and lists them in the help and in errors.
fn one_of<T: Copy + Send + Sync + 'static, const N: usize>(
    choices: [(&'static str, T); N],
) -> impl TypedValueParser<Value = T> {
    let value = move |name: String| {
        choices.iter().find(|choice| choice.0 == name).map(|choice| choice.1).ok_or("not a choice")
    };
    PossibleValuesParser::new(choices.map(|choice| choice.0)).try_map(value)
}
