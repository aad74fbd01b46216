//! Groups of options, and the library's settings that they become.

use std::path::PathBuf;

use clap::Args;
use leukos::io::{Channel, Selection, Unit};
use leukos::nn::Rule;
use leukos::phase::{self, BackgroundChoice, Features};
use leukos::screening::Fit;
use leukos::smear::{Architecture, SegmenterChoice, Training};
use leukos::som::{self, Algorithm, Metric, Neighbourhood, Preset, Scaling, Shape, Threshold, Topology};
use leukos::{Analysis, Kind, SampleBy};

use super::one_of;

#[derive(Args)]
pub struct TrainOptions {
    /// The network; all but roc-cnn and rgb-cnn start from ImageNet weights, which are downloaded [default: cell-resnet]
    #[arg(long, value_parser = one_of(Architecture::ALL.map(|architecture| (architecture.name(), architecture))))]
    pub arch: Option<Architecture>,
    /// Continue from this model, or adapt `built-in` to your laboratory
    #[arg(long, value_name = "MODEL")]
    pub from: Option<PathBuf>,
    /// Take the ImageNet weights from this safetensors file, and download nothing
    #[arg(long, value_name = "FILE")]
    pub weights: Option<PathBuf>,
    /// Train a new segmenter on the same pictures, or take another model's [default: that of --from, or the built-in one]
    #[arg(long, value_name = "new|MODEL")]
    pub segmenter: Option<PathBuf>,
    /// Train a new segmenter, also on this table's pictures (path) and masks (mask)
    #[arg(long, value_name = "TABLE", conflicts_with = "segmenter")]
    pub fields: Option<PathBuf>,
    /// Passes over the pictures
    #[arg(long, default_value_t = Training::default().epochs)]
    pub epochs: usize,
    /// The share held out to calibrate cell-resnet, or to pick another network's best epoch [default: 0.15, or 0 with --from and under 500 pictures]
    #[arg(long, value_name = "FRACTION")]
    pub validation: Option<f64>,
    /// Keep films or patients whole: a table's column, or a pattern on the file name such as '^[^_]+'
    #[arg(long, value_name = "COLUMN|PATTERN")]
    pub group: Option<String>,
    /// Also draw this data set's accuracy, which is never used to choose; may be repeated
    #[arg(long, value_name = "DATASET")]
    pub monitor: Vec<PathBuf>,
    /// [default: one that suits the network]
    #[arg(long, value_parser = one_of([("sgd", Rule::Sgd), ("adamw", Rule::AdamW), ("muon", Rule::Muon)]))]
    pub optimizer: Option<Rule>,
    /// Keep the backward pass in float32 even where bfloat16 is faster
    #[arg(long)]
    pub exact_gradients: bool,
    /// Leave batch norm's statistics as they start, as cell-resnet always does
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
        let segmenter = match (options.segmenter, options.fields) {
            (None, None) => SegmenterChoice::Inherited,
            (Some(model), _) if model.as_os_str() != "new" => SegmenterChoice::Of(model),
            (_, fields) => SegmenterChoice::New { fields },
        };
        Self {
            architecture: options.arch,
            segmenter,
            from: options.from,
            weights: options.weights,
            epochs: options.epochs,
            validation: options.validation,
            group: options.group,
            monitor: options.monitor,
            optimizer: options.optimizer,
            exact_gradients: options.exact_gradients,
            freeze_norm: options.freeze_norm,
            learning_rate: options.learning_rate,
            seed: options.seed,
        }
    }
}

#[derive(Args)]
pub struct Model {
    /// A model from `leukos train` [default: the built-in one]
    #[arg(long, value_name = "FILE")]
    pub model: Option<PathBuf>,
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
pub struct Reference {
    /// CSV, TSV, .npy or FCS tables, or runs
    #[arg(required = true, value_name = "TABLE")]
    pub tables: Vec<PathBuf>,
    /// The columns to use [default: the measurements]
    #[arg(long, value_delimiter = ',', value_name = "A,B,C")]
    columns: Vec<String>,
    /// A column of classes. They label the nodes, which then classify new rows; the paper's preset balances them
    #[arg(long, value_name = "COLUMN")]
    label: Option<String>,
    /// Use only whole cells that pass the expert gate
    #[arg(long)]
    gate: bool,
}

impl Reference {
    pub fn fit(&self, map: Map, from: Option<PathBuf>) -> Fit {
        Fit {
            settings: map.into(),
            columns: self.columns.clone(),
            label: self.label.clone(),
            gate: self.gate,
            from,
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
    shape: Option<Shape>,
    /// hexagonal or rectangular [default: hexagonal]
    #[arg(long)]
    topology: Option<Topology>,
    /// Let opposite edges of the map touch
    #[arg(long)]
    toroidal: bool,
    /// gaussian, bubble, triangle or mexican-hat [default: gaussian]
    #[arg(long, alias = "neighborhood")]
    neighbourhood: Option<Neighbourhood>,
    /// euclidean, manhattan, cosine or chebyshev [default: euclidean]
    #[arg(long, alias = "metric")]
    distance: Option<Metric>,
    /// mini-batch, online or batch [default: mini-batch, or online with the paper's preset]
    #[arg(long)]
    algorithm: Option<Algorithm>,
    /// Passes over the rows [default: 250 rows for each node; 20 for batch; one with the paper's preset]
    #[arg(long)]
    epochs: Option<usize>,
    /// The neighbourhood's first width, in nodes [default: the preset's]
    #[arg(long)]
    sigma: Option<f32>,
    /// The first learning rate of online training [default: the preset's]
    #[arg(long, value_name = "RATE")]
    learning_rate: Option<f32>,
    /// none, minmax, standard or whiten [default: the preset's]
    #[arg(long)]
    scaling: Option<Scaling>,
    /// Take every reference row as normal, however far it lies beyond the others
    #[arg(long)]
    keep_strays: bool,
    /// The share of good rows that may be flagged [default: 0.01, or the paper's 2σ rule]
    #[arg(long, value_name = "FRACTION")]
    false_rejection: Option<f64>,
    /// Where outliers begin [default: the preset's]
    #[arg(long, value_name = "RULE", conflicts_with = "false_rejection", value_parser = one_of(Threshold::RULES))]
    threshold: Option<Threshold>,
    /// Decides the order of rows [default: 0]
    #[arg(long)]
    seed: Option<u64>,
}

impl From<Map> for som::Settings {
    fn from(options: Map) -> Self {
        let preset = Self::of(options.preset.unwrap_or(Preset::Default));
        Self {
            shape: options.shape,
            topology: options.topology.unwrap_or(preset.topology),
            toroidal: options.toroidal,
            neighbourhood: options.neighbourhood.unwrap_or(preset.neighbourhood),
            metric: options.distance.unwrap_or(preset.metric),
            algorithm: options.algorithm,
            epochs: options.epochs,
            sigma: options.sigma,
            learning_rate: options.learning_rate,
            scaling: options.scaling.unwrap_or(preset.scaling),
            trim: preset.trim && !options.keep_strays,
            threshold: options
                .false_rejection
                .map(Threshold::FalseRejection)
                .or(options.threshold)
                .unwrap_or(preset.threshold),
            seed: options.seed.unwrap_or(preset.seed),
            ..preset
        }
    }
}

#[derive(Args)]
pub struct AnalyzeOptions {
    /// [default: smear for colour images, phase for others]
    #[arg(long, value_parser = one_of([("phase", Kind::Phase), ("smear", Kind::Smear)]))]
    pub kind: Option<Kind>,
    /// Each picture shows one cell, rather than a whole field
    #[arg(long)]
    pub crops: bool,
    #[command(flatten)]
    pub model: Model,
    /// Screen with this detector, or with an earlier run's
    #[arg(long, value_name = "FILE", conflicts_with_all = ["reference", "Map"])]
    pub detector: Option<PathBuf>,
    /// Screen against this capture, table or run of good cells; may be repeated [default: the run's own cells]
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

impl From<AnalyzeOptions> for Analysis {
    fn from(options: AnalyzeOptions) -> Self {
        let reference = match options.detector {
            Some(detector) => leukos::Reference::Detector(detector),
            None if options.reference.is_empty() => leukos::Reference::Run,
            None => leukos::Reference::Inputs(options.reference),
        };
        Self {
            kind: options.kind,
            crops: options.crops,
            model: options.model.model,
            reference,
            sample_by: options.samples.sample_by,
            phase: options.phase.into(),
            map: options.map.into(),
            labels: options.labels,
            simulated: false,
        }
    }
}
