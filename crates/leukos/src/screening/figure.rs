//! A detector, and a table on it, as one figure.

use std::collections::BTreeMap;
use std::path::Path;

use leukos_io::protect_inputs;

use super::rows::{Block, Rows};
use super::{check_optics, open_detector, title};
use crate::plot::{self, Histogram, Svg};
use crate::{Error, Progress, Result};

const MOST_LABELS: usize = 24;
const MOST_PLANES: usize = 24;

/// Draws the distance map, hits by label, component planes and the error histogram, as `.svg`, `.png`
/// or `.html`. The hits and errors are those of `table`, or else of the reference. Without `label`, a
/// column named `label` or `class` is used if there is one.
pub fn plot(
    detector: &Path,
    table: Option<&Path>,
    label: Option<&str>,
    output: &Path,
    progress: &dyn Progress,
) -> Result<()> {
    protect_inputs(&[detector].into_iter().chain(table).map(Into::into).collect::<Vec<_>>(), &[output])?;
    let detector = open_detector(detector)?;
    let (map, fitting) = (detector.map(), detector.fitting());
    let mut histograms = Vec::new();
    let mut reference = Histogram::of_errors(&detector);
    fitting.errors.iter().for_each(|&error| {
        reference.add(error, error > detector.threshold(), fitting.rows as f64 / fitting.errors.len() as f64)
    });
    histograms.push(reference.draw("Errors of the reference"));

    let mut hits = fitting.hits.clone();
    if let Some(path) = table {
        let rows = Rows::open(path, detector.columns())?;
        let label =
            rows.optional(label)?.or_else(|| rows.table.position("label").or(rows.table.position("class")));
        let (mut errors, mut by_label) = (Histogram::of_errors(&detector), BTreeMap::new());
        let work = |block: Block| {
            block.optics.iter().try_for_each(|&optics| check_optics(&detector, optics, path))?;
            Ok((detector.score(&block.values), block.chunk))
        };
        rows.for_each(progress, work, |(verdicts, chunk)| {
            for (verdict, row) in verdicts.into_iter().zip(chunk.rows()) {
                let Some(hit) = verdict.hit else { continue };
                let name = label
                    .map_or(["accepted", "flagged"][usize::from(verdict.outlier)].into(), |column| {
                        row.text(column).into()
                    });
                by_label.entry(name).or_insert_with(|| vec![0; map.lattice().nodes()])[hit.node] += 1;
                errors.add(verdict.score * detector.threshold(), verdict.outlier, 1.0);
                if by_label.len() > MOST_LABELS {
                    let problem = format!("has more than {MOST_LABELS} labels");
                    return Err(Error::unsuitable(path, problem, "name a column with fewer with --label"));
                }
            }
            Ok(())
        })?;
        histograms
            .push(errors.draw(&format!("Errors of {}", path.file_name().unwrap_or_default().display())));
        hits = by_label;
    }

    histograms.insert(0, plot::distance_map(map));
    let name = |label: &'_ str| {
        if label.is_empty() && hits.len() == 1 {
            "all rows".to_string()
        } else if label.is_empty() {
            "no label".into()
        } else {
            label.into()
        }
    };
    let hit_maps = hits
        .iter()
        .take(MOST_LABELS)
        .enumerate()
        .map(|(index, (label, hits))| plot::hit_map(map, &name(label), hits, index));
    let (prototypes, columns) = (detector.prototypes(), detector.columns());
    let planes = columns.iter().take(MOST_PLANES).enumerate().map(|(column, name)| {
        plot::component_plane(
            map.lattice(),
            title(name),
            &prototypes.iter().skip(column).step_by(columns.len()).copied().collect::<Vec<_>>(),
        )
    });
    let planes_heading = if columns.len() > MOST_PLANES {
        format!("The first {MOST_PLANES} component planes")
    } else {
        "Component planes".into()
    };
    let heading = format!("A {} map of {} rows", map.lattice(), fitting.rows);
    Svg::sections([
        (heading, histograms),
        ("Hits on the distance map".into(), hit_maps.collect()),
        (planes_heading, planes.collect()),
    ])
    .save(output)
}
