//! The commands and their options.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Parser, Subcommand};
use leukos::phase::{Fault, Simulation};
use leukos::{Format, Part};

pub mod groups;
use groups::{AnalyzeOptions, Map, Model, Phase, Reference, Samples, Table, TrainOptions};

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
    /// Analyse phase captures or photos of stained films, and write a run with a report
    #[command(alias = "analyse")]
    Analyze {
        /// Captures or pictures, or folders of them
        #[arg(required = true, value_name = "INPUT")]
        inputs: Vec<PathBuf>,
        /// The run's folder. An earlier run there is replaced, and its corrections are kept
        #[arg(short, long, value_name = "RUN")]
        output: PathBuf,
        #[command(flatten)]
        options: AnalyzeOptions,
    },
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
    /// Outline the nucleus and the cytoplasm of each white cell
    Segment {
        /// Whole fields or pictures of one cell, or folders of them
        #[arg(required = true, value_name = "IMAGE")]
        inputs: Vec<PathBuf>,
        /// The folder for the masks: 255 nucleus, 128 cytoplasm, 0 elsewhere
        #[arg(short, long, value_name = "DIR")]
        output: PathBuf,
        /// `paper` thresholds the magenta of a picture of one cell, and gives the nucleus alone
        #[arg(long, default_value = "learned", value_parser = ["learned", "paper"])]
        method: String,
        /// Outline only the cell in the middle of each picture
        #[arg(long)]
        crops: bool,
        #[command(flatten)]
        model: Model,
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
        #[command(flatten)]
        model: Model,
        #[command(flatten)]
        table: Table,
        #[command(flatten)]
        samples: Samples,
    },
    /// Train a model on labelled cells. The same command resumes after an interruption
    Train {
        /// Folders of class folders, tables with the columns path and label, or reviewed runs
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
        #[command(flatten)]
        model: Model,
        /// A .csv, .tsv or .json file [default: standard output]
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Inspect and correct a run in the browser, on this computer only
    Review {
        /// The run's folder
        run: PathBuf,
        /// The port on 127.0.0.1 [default: any free one]
        #[arg(long, default_value_t = 0, hide_default_value = true)]
        port: u16,
        /// The name under which corrections are recorded [default: your login name]
        #[arg(long, value_name = "NAME")]
        reviewer: Option<String>,
        /// Only print the address
        #[arg(long)]
        no_open: bool,
    },
    /// Write a run's cells, outlines or cleaned pictures for other programs, or a model as ONNX
    Export {
        /// A run's folder, a model from `leukos train`, or built-in
        #[arg(value_name = "RUN|MODEL")]
        source: PathBuf,
        /// For a run: .csv, .tsv, .fcs, .geojson, .json (COCO), .npy, .npz, .h5, or a new folder for class folders. For a model: .onnx
        #[arg(short, long, value_name = "FILE")]
        output: PathBuf,
        /// What to write of a run [default: what the name ends in]
        #[arg(long, value_parser = one_of(Format::names()))]
        format: Option<Format>,
        /// Which of a model's networks [default: classifier]
        #[arg(long, conflicts_with = "format", value_parser = one_of([("classifier", Part::Classifier), ("finder", Part::Finder), ("outliner", Part::Outliner)]))]
        network: Option<Part>,
    },
    /// Print a script that completes this command's arguments in a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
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
        /// Make the four populations equally frequent
        #[arg(long)]
        balanced: bool,
        /// Decides everything random
        #[arg(long, default_value_t = 0)]
        seed: u64,
    },
}

#[derive(Subcommand)]
pub enum Som {
    /// Fit a map and its threshold on rows that are taken as normal
    Fit {
        #[command(flatten)]
        reference: Reference,
        /// The detector file
        #[arg(short, long, value_name = "DETECTOR")]
        output: PathBuf,
        /// Continue this detector on the new rows
        #[arg(long, value_name = "DETECTOR", conflicts_with_all = ["columns", "Map"])]
        from: Option<PathBuf>,
        #[command(flatten)]
        map: Map,
    },
    /// Add the screening columns to tables, and a class if the map has labels
    Score {
        /// A detector file, or a run
        detector: PathBuf,
        /// CSV, TSV, .npy or FCS tables
        #[arg(required = true, value_name = "TABLE")]
        tables: Vec<PathBuf>,
        /// Join the nodes into this many clusters, and add each row's
        #[arg(long, value_name = "N")]
        clusters: Option<usize>,
        #[command(flatten)]
        table: Table,
    },
    /// Compare topologies, neighbourhoods, sigmas and learning rates by five-fold cross-validation
    Search {
        #[command(flatten)]
        reference: Reference,
        #[command(flatten)]
        table: Table,
        #[command(flatten)]
        map: Map,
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

/// Takes one of the named values, and lists them in the help and in errors.
fn one_of<T: Copy + Send + Sync + 'static, const N: usize>(
    choices: [(&'static str, T); N],
) -> impl TypedValueParser<Value = T> {
    let value = move |name: String| {
        choices.iter().find(|choice| choice.0 == name).map(|choice| choice.1).ok_or("not a choice")
    };
    PossibleValuesParser::new(choices.map(|choice| choice.0)).try_map(value)
}

#[test]
fn every_commands_options_are_consistent() {
    <Arguments as clap::CommandFactory>::command().debug_assert();
}
