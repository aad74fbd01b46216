//! The report's content for stained cells.

use std::collections::HashMap;

use super::gallery::{Choice, Gallery};
use super::{MOST_ROWS, Section, Table, Tile, capitalised, differential, grouped, histogram, spoken};
use crate::smear::{BUILT_IN, UNIDENTIFIED, in_order};
use crate::{Model, Result, Run, Summary};

pub fn describe(run: &Run, summary: &Summary, model: &Model) -> Result<(Vec<Tile>, Vec<Section>)> {
    let lines = summary.samples.iter().flat_map(|sample| &sample.differential.lines);
    let unidentified = lines.filter(|line| line.class == UNIDENTIFIED).map(|line| line.count).sum();
    let tiles = vec![
        Tile::new(
            summary.samples.iter().filter_map(|sample| sample.differential.white_cells).sum(),
            "white cells counted",
        ),
        Tile::new(unidentified, "of them unidentified"),
        Tile::new(summary.counts.at_edge, "cut by the edge, not counted"),
        Tile::new(summary.record.empty.len(), "pictures with no white cell"),
    ];
    let labels: Vec<(String,)> = match run.has_column("label")? {
        true => run.rows("SELECT DISTINCT label FROM cells WHERE label IS NOT NULL", [])?,
        false => Vec::new(),
    };
    let labels = in_order(labels.iter().map(|(label,)| label));

    let mut sections = vec![differentials(run, summary, model, &labels)?];
    let pictured = [unnamed(run)?, named(run, model)?, shapes(run, summary, &labels)?];
    sections.extend(pictured.into_iter().filter(|section| !section.galleries.is_empty()));
    if !summary.record.empty.is_empty() {
        let table = Table::new("", &["File"], summary.record.empty.iter().map(|path| vec![path.clone()]));
        sections.push(Section { tables: vec![table], ..Section::new("Pictures with no white cell", "") });
    }
    Ok((tiles, sections))
}

fn differentials(run: &Run, summary: &Summary, model: &Model, labels: &[String]) -> Result<Section> {
    let source = match &*model.path {
        BUILT_IN => "the built-in model".into(),
        path => format!("the {} model {path}", model.architecture),
    };
    let text = format!(
        "Classes come from {source}. The exact 95% intervals cover counting error only. They do not cover the model's \
         mistakes, or how the film was spread and which fields were chosen, so look at the cells below. For research use."
    );
    let mut tables: Vec<Table> = summary
        .samples
        .iter()
        .take(MOST_ROWS)
        .map(|sample| differential::table(sample, &sample.differential))
        .collect();
    if !labels.is_empty() {
        tables.push(against_folders(run, model, labels)?);
    }
    Ok(Section {
        tables,
        ..Section::new(
            if summary.review.is_some() { "The model's count, before review" } else { "Differential count" },
            text,
        )
    })
}

fn against_folders(run: &Run, model: &Model, labels: &[String]) -> Result<Table> {
    let pairs: Vec<(String, String, u32)> =
        run.rows("SELECT label, class, count(*) FROM cells WHERE label IS NOT NULL GROUP BY 1, 2", [])?;
    let pairs: HashMap<_, _> =
        pairs.iter().map(|(label, class, count)| ((label, class.as_str()), *count as usize)).collect();
    let names: Vec<&str> = model.classes.iter().map(String::as_str).chain([UNIDENTIFIED]).collect();
    let row = |label| {
        let counts = names.iter().map(|&class| grouped(pairs.get(&(label, class)).copied().unwrap_or(0)));
        [spoken(label)].into_iter().chain(counts).collect()
    };
    let header: Vec<String> = ["Filed as"].iter().chain(&names).map(|name| spoken(name)).collect();
    let caption = "The model's classes against the folders that the pictures were in";
    Ok(Table::new(caption, &Vec::from_iter(header.iter().map(String::as_str)), labels.iter().map(row)))
}

fn unnamed(run: &Run) -> Result<Section> {
    let text =
        "These need a person's eye. They count as white cells. Each caption is the model's likeliest class.";
    let mut section = Section::new("Unidentified cells", text);
    let choice = Choice {
        condition: "class = 'unidentified' AND NOT at_edge AND reason = ?1",
        order: "outlier_score DESC",
        caption: "replace(likeliest, '_', ' ') || '?'",
        most: 32,
        overlay: false,
    };
    let reasons = "SELECT reason FROM cells WHERE reason IS NOT NULL GROUP BY 1 ORDER BY count(*) DESC, 1";
    for (reason,) in run.rows::<(String,)>(reasons, [])? {
        section.galleries.extend(Gallery::of(run, capitalised(&reason), &choice, [&reason])?);
    }
    Ok(section)
}

fn named(run: &Run, model: &Model) -> Result<Section> {
    let mut section = Section::new(
        "Cells by class",
        "From the least to the most confident. Hover over a cell for its file.",
    );
    let choice = Choice {
        condition: "class = ?1 AND NOT at_edge",
        order: "confidence",
        caption: "format('%.0f%%', 100 * confidence)",
        most: 16,
        overlay: false,
    };
    for class in &model.classes {
        section.galleries.extend(Gallery::of(run, capitalised(&spoken(class)), &choice, [class])?);
    }
    let cut = Choice { condition: "at_edge", caption: "replace(class, '_', ' ')", ..choice };
    section.galleries.extend(Gallery::of(run, "Cut by the edge, and not counted".into(), &cut, [])?);
    Ok(section)
}

fn shapes(run: &Run, summary: &Summary, labels: &[String]) -> Result<Section> {
    let text = "The nucleus is outlined in yellow. The ROC, its convex hull without the nucleus itself, is tinted turquoise. \
                Cells go from lobed to round, and each caption is the solidity: the nucleus's share of its hull.";
    let mut section = Section::new("Nucleus and convex hull", text);
    let choice = Choice {
        condition: "NOT at_edge",
        order: "nucleus_solidity",
        caption: "format('%.2f', nucleus_solidity)",
        most: 16,
        overlay: true,
    };
    for label in labels {
        let choice = Choice { condition: "label = ?1", most: 8, ..choice };
        section.galleries.extend(Gallery::of(run, format!("Filed as {}", spoken(label)), &choice, [label])?);
    }
    if labels.is_empty() {
        section.galleries.extend(Gallery::of(run, "All cells".into(), &choice, [])?);
    }
    for (column, titles) in [
        ("cell_diameter_px", ["cell diameter", "pixels"]),
        ("nucleus_cell_ratio", ["nucleus's share of the cell", ""]),
        ("nucleus_solidity", ["nucleus solidity", ""]),
    ] {
        section.figures.extend(histogram(run, summary, column, "NOT at_edge", titles)?);
    }
    Ok(section)
}
