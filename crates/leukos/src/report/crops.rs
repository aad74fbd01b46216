//! The report's content for stained cells.

use std::collections::HashMap;

use super::gallery::{Choice, Gallery};
use super::{MOST_ROWS, Section, Table, Tile, capitalised, grouped, histogram};
use crate::smear::{UNIDENTIFIED, in_order};
use crate::{Model, Result, Run, SampleSummary, Summary};

pub fn describe(run: &Run, summary: &Summary) -> Result<(Vec<Tile>, Vec<Section>)> {
    let record = &summary.record;
    let tiles = vec![
        Tile::new(summary.counts.cells, "cells"),
        Tile::new(summary.samples.len(), if summary.samples.len() == 1 { "sample" } else { "samples" }),
        Tile::new(record.empty.len(), "pictures with no nucleus"),
    ];
    let labels: Vec<(String,)> = if run.has_column("label")? {
        run.rows("SELECT DISTINCT label FROM cells WHERE label IS NOT NULL", [])?
    } else {
        Vec::new()
    };
    let labels = in_order(labels.iter().map(|(label,)| label));

    let mut sections = match &record.model {
        Some(model) => classes(run, summary, model, &labels)?,
        None => {
            let samples =
                summary.samples.iter().map(|sample| vec![sample.name.clone(), grouped(sample.counts.cells)]);
            let text = "The cells were not classified. Give --model for a differential count.";
            vec![Section {
                tables: vec![Table::new("", &["Sample", "Cells"], samples)],
                ..Section::new("Counts", text)
            }]
        }
    };

    let text = "The nucleus is outlined in yellow. The ROC, its convex hull without the nucleus itself, is tinted turquoise. \
                Cells go from lobed to round, and each caption is the solidity: the nucleus's share of its hull.";
    let mut shapes = Section::new("Nucleus and convex hull", text);
    let choice = Choice {
        condition: "true",
        order: "nucleus_solidity",
        caption: "format('%.2f', nucleus_solidity)",
        most: 24,
        overlay: true,
    };
    for label in &labels {
        let choice = Choice { condition: "label = ?1", most: 8, ..choice };
        shapes.galleries.extend(Gallery::of(run, format!("Filed as {}", spoken(label)), &choice, [label])?);
    }
    if labels.is_empty() {
        shapes.galleries.extend(Gallery::of(run, "All cells".into(), &choice, [])?);
    }
    for (column, titles) in
        [("nucleus_area_px", ["nucleus area", "pixels"]), ("nucleus_solidity", ["nucleus solidity", ""])]
    {
        shapes.figures.extend(histogram(run, summary, column, "true", titles)?);
    }
    sections.extend((summary.counts.cells > 0).then_some(shapes));

    if !record.empty.is_empty() {
        let table = Table::new("", &["File"], record.empty.iter().map(|path| vec![path.clone()]));
        sections.push(Section {
            tables: vec![table],
            ..Section::new(
                "Pictures with no nucleus",
                "Nothing in these is stained like a nucleus, so they add no cell.",
            )
        });
    }
    Ok((tiles, sections))
}

fn spoken(class: &str) -> String {
    class.replace('_', " ")
}

fn classes(run: &Run, summary: &Summary, model: &Model, labels: &[String]) -> Result<Vec<Section>> {
    let text = format!(
        "Classes come from the {} model {}. The 95% intervals cover counting error only, not the model's mistakes: a model trained in \
         another laboratory can be badly wrong, so look at the cells below.",
        model.architecture, model.path,
    );
    let mut differential = Section {
        tables: summary.samples.iter().take(MOST_ROWS).map(differential).collect(),
        ..Section::new("Differential count", text)
    };
    let names: Vec<&str> = model.classes.iter().map(String::as_str).chain([UNIDENTIFIED]).collect();
    if !labels.is_empty() {
        let pairs = run.rows::<(String, String, u32)>(
            "SELECT label, class, count(*) FROM cells WHERE label IS NOT NULL GROUP BY 1, 2",
            [],
        )?;
        let pairs: HashMap<_, _> = pairs
            .iter()
            .map(|(label, class, count)| ((label.as_str(), class.as_str()), *count as usize))
            .collect();
        let row = |label: &String| {
            [spoken(label)]
                .into_iter()
                .chain(
                    names
                        .iter()
                        .map(|&class| grouped(pairs.get(&(label.as_str(), class)).copied().unwrap_or(0))),
                )
                .collect()
        };
        differential.tables.push(Table::new(
            "The model's classes against the folders that the pictures were in",
            &[&["Filed as"], &names[..]].concat(),
            labels.iter().map(row),
        ));
    }

    let mut cells = Section::new(
        "Cells by class",
        "From the least to the most confident. Hover over a cell for its file.",
    );
    let choice = Choice {
        condition: "class = ?1",
        order: "confidence",
        caption: "iif(confidence, format('%.0f%%', 100 * confidence), '')",
        most: 16,
        overlay: false,
    };
    for class in names {
        cells.galleries.extend(Gallery::of(run, capitalised(&spoken(class)), &choice, [class])?);
    }
    Ok(vec![differential, cells])
}

fn differential(sample: &SampleSummary) -> Table {
    let row = |line: &crate::ClassCount| {
        let [share, interval] = line.share.map_or(Default::default(), |share| {
            [format!("{:.1}%", share.percent), format!("{:.1} to {:.1}", share.low, share.high)]
        });
        vec![spoken(&line.class), grouped(line.count), share, interval]
    };
    let table = Table::new(
        &sample.name,
        &["Class", "Cells", "Of white cells", "95% interval"],
        sample.differential.iter().map(row),
    );
    Table { bars: sample.differential.iter().map(|line| line.share).collect(), ..table }
}
