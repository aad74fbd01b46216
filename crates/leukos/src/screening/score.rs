//! Scoring tables of any length, a chunk at a time.

use std::path::{Path, PathBuf};

use leukos_io::{TABLE_EXTENSIONS, TableReader, TableWriter, Value, find_files, protect_inputs};

use super::rows::{Block, Rows};
use super::{COLUMNS, check_optics, open_detector, screen};
use crate::smear::UNIDENTIFIED;
use crate::{Error, Progress, Result};

/// What a labelled map adds, and the names for a table that has a `class` or `confidence` of its own.
const CLASSIFYING: [[&str; 2]; 2] = [["class", "confidence"], ["node_class", "node_confidence"]];
const CLUSTER: &str = "node_cluster";

/// Writes the tables' rows with the screening [`COLUMNS`] added; `None` is standard output. Columns are
/// matched by name, and an earlier screening's are replaced. A labelled map also gives each row a class,
/// and with `clusters` its node's cluster among that many.
pub fn score_tables(
    detector: &Path,
    inputs: &[PathBuf],
    output: Option<&Path>,
    clusters: Option<usize>,
    progress: &dyn Progress,
) -> Result<()> {
    let files = find_files(inputs, TABLE_EXTENSIONS)?;
    protect_inputs(&[&files[..], &[detector.into()]].concat(), output.as_slice())?;
    if clusters == Some(0) {
        return Err(Error::request("nodes cannot be joined into no cluster", "give --clusters of 1 or more"));
    }
    let detector = open_detector(detector)?;
    let (labels, clusters) = (detector.node_labels(), clusters.map(|count| detector.node_clusters(count)));
    let mut carried = all_columns(&files)?;
    let is_taken =
        carried.iter().any(|name| CLASSIFYING[0].iter().any(|ours| name.eq_ignore_ascii_case(ours)));
    let classifying = labels.iter().flat_map(|_| CLASSIFYING[usize::from(is_taken)]);
    let added: Vec<String> = COLUMNS
        .into_iter()
        .chain(classifying)
        .chain(clusters.as_ref().map(|_| CLUSTER))
        .map(String::from)
        .collect();
    carried.retain(|name| !added.contains(name));

    let mut table = TableWriter::create(output, &[&carried[..], &added].concat())?;
    let (new_lines, mut scored, mut flagged) = (table.lines(), 0, 0);
    for file in &files {
        let rows = Rows::open(file, detector.columns())?;
        let positions: Vec<_> = carried.iter().map(|name| rows.table.position(name)).collect();
        let work = |block: Block| {
            block.optics.iter().try_for_each(|&optics| check_optics(&detector, optics, file))?;
            let (mut lines, mut outliers) = (new_lines(), 0);
            for (row, judgement) in block.chunk.rows().zip(screen(&detector, &block.values, &block.defocus)) {
                positions.iter().for_each(|position| {
                    lines.text(&position.map(|column| row.text(column)).unwrap_or_default())
                });
                let node = judgement.hit.map(|hit| hit.node);
                let label =
                    labels.iter().flat_map(|labels| match node.filter(|_| judgement.reason.is_none()) {
                        Some(node) => [labels[node].0.into(), labels[node].1.into()],
                        None => [UNIDENTIFIED.into(), Value::Empty],
                    });
                let further: Vec<Value> = label
                    .chain(clusters.as_ref().map(|clusters| node.map(|node| clusters[node]).into()))
                    .collect();
                outliers += usize::from(judgement.reason.is_some());
                lines.end_with(judgement.values().into_iter().chain(further));
            }
            Ok((lines, block.defocus.len(), outliers))
        };
        rows.for_each(progress, work, |(lines, rows, outliers)| {
            (scored, flagged) = (scored + rows, flagged + outliers);
            Ok(table.append(lines)?)
        })?;
    }
    progress.note(&format!("Flagged {flagged} of {scored} rows."));
    Ok(table.finish()?)
}

/// Those of the first table, then any that later ones add.
fn all_columns(files: &[PathBuf]) -> Result<Vec<String>> {
    let mut columns: Vec<String> = Vec::new();
    for file in files {
        let table = TableReader::open(file)?;
        let known: Vec<usize> = columns.iter().filter_map(|name| table.position(name)).collect();
        let new = table.columns().iter().enumerate().filter(|(position, _)| !known.contains(position));
        columns.extend(new.map(|(_, name)| name.clone()));
    }
    Ok(columns)
}
