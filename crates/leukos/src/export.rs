//! Taking a run or a model to other programs.

use std::path::Path;

use leukos_io::{ARRAY_EXTENSIONS, extension, protect_inputs};

use crate::review::Verdicts;
use crate::{Error, Progress, Result, Run};

mod cleaned;
mod model;
mod outlines;
mod tables;

pub(crate) use cleaned::write_pictures;
pub use model::{Part, export_model};

/// What a run can be exported as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// Every cell with its class after review, as CSV or TSV.
    Table,
    /// The same as FCS 3.1.
    Fcs,
    /// Outlines of cells and nuclei for QuPath.
    GeoJson,
    /// COCO instances.
    Coco,
    /// A folder of label images.
    Masks,
    /// The cleaned data, with a folder for each class.
    Folders,
    /// The cleaned data as one array, in NumPy or HDF5.
    Stack,
    /// The record of corrections, as CSV or TSV.
    Corrections,
}

impl Format {
    /// Each format's name, and the endings of its files; the empty one is a folder's. An ending stands for the first format that has it.
    const ALL: [(Self, &str, &[&str]); 8] = [
        (Self::Table, "table", &["csv", "tsv", "-"]),
        (Self::Fcs, "fcs", &["fcs"]),
        (Self::Folders, "folders", &[""]),
        (Self::Coco, "coco", &["json"]),
        (Self::GeoJson, "geojson", &["geojson", "json", ""]),
        (Self::Masks, "masks", &[""]),
        (Self::Stack, "stack", ARRAY_EXTENSIONS),
        (Self::Corrections, "corrections", &["csv", "tsv", "-"]),
    ];

    /// The formats by name.
    pub fn names() -> [(&'static str, Self); 8] {
        Self::ALL.map(|(format, name, _)| (name, format))
    }

    fn of(output: &Path, asked: Option<Self>) -> Result<Self> {
        let ending = match output.to_string_lossy() {
            name if name == "-" => "-".into(),
            name if output.is_dir() || name.ends_with(std::path::is_separator) => String::new(),
            _ => extension(output),
        };
        let mut fitting = Self::ALL.iter().filter(|(format, _, endings)| {
            asked.is_none_or(|asked| asked == *format) && endings.contains(&&*ending)
        });
        fitting.next().map(|found| found.0).ok_or_else(|| {
            let endings = Self::ALL
                .iter()
                .filter(|(format, ..)| asked.is_none_or(|asked| asked == *format))
                .flat_map(|(.., endings)| *endings);
            let mut endings: Vec<String> = endings
                .filter(|&&ending| ending != "-")
                .map(|ending| if ending.is_empty() { "/".into() } else { format!(".{ending}") })
                .collect();
            endings.sort();
            endings.dedup();
            Error::unsuitable(
                output,
                "does not end as that export does",
                format!("end it in {}", endings.join(" ")),
            )
        })
    }
}

/// Writes a run, with its corrections applied, in the format that is asked for or that `output` ends in.
pub fn export_run(
    folder: &Path,
    format: Option<Format>,
    output: &Path,
    progress: &dyn Progress,
) -> Result<()> {
    let run = Run::open(folder)?;
    let (format, verdicts, sources) = (Format::of(output, format)?, Verdicts::read(&run)?, run.sources()?);
    if output.exists() {
        let inputs = verdicts.catalogue.files.iter().map(|(source, _)| sources.path(source));
        protect_inputs(&inputs.chain([folder.join("summary.json")]).collect::<Vec<_>>(), &[output])?;
    }
    let export = Export { run: &run, verdicts: &verdicts, output, progress };
    progress.begin(
        "Exporting",
        if matches!(format, Format::Table | Format::Corrections) { 0 } else { verdicts.cells.len() as u64 },
    );
    match format {
        Format::Table => export.table(),
        Format::Fcs => export.fcs(),
        Format::GeoJson => export.geojson(),
        Format::Coco => export.coco(),
        Format::Masks => export.masks(),
        Format::Folders => export.folders(),
        Format::Stack => export.stack(),
        Format::Corrections => export.corrections(),
    }
}

#[derive(Clone, Copy)]
struct Export<'a> {
    run: &'a Run,
    verdicts: &'a Verdicts,
    output: &'a Path,
    progress: &'a dyn Progress,
}

impl Export<'_> {
    /// Counts one cell.
    fn step(&self) -> Result<()> {
        self.progress.advance(1);
        self.progress.check()
    }
}

/// For each source, a name that is its own in any file system.
fn file_names(verdicts: &Verdicts) -> Vec<String> {
    leukos_io::distinct_names(
        &verdicts.catalogue.files.iter().map(|(source, _)| source.into()).collect::<Vec<_>>(),
        "_",
    )
}
