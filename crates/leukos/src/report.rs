//! `report.html`: one file that needs nothing beside it. The template escapes all text.

use askama::Template;

use crate::plot::Svg;
use crate::{Error, Kind, Result, Run, Summary};

mod captures;
mod differential;
mod gallery;
mod smears;

use gallery::Gallery;

/// Rows of a table that are shown. The rest are in `summary.json`.
const MOST_ROWS: usize = 200;

#[derive(Template)]
#[template(path = "report.html")]
struct Report<'a> {
    summary: &'a Summary,
    title: String,
    subtitle: String,
    tiles: Vec<Tile>,
    notices: Vec<String>,
    sections: Vec<Section>,
}

struct Tile {
    figure: String,
    caption: String,
}

/// Its parts appear in the order of the fields.
#[derive(Default)]
struct Section {
    heading: String,
    text: String,
    figures: Vec<Svg>,
    tables: Vec<Table>,
    galleries: Vec<Gallery>,
}

/// The first column is text, and the others are figures.
#[derive(Default)]
struct Table {
    caption: String,
    header: Vec<String>,
    rows: Vec<Vec<String>>,
    /// Percentages to draw beside the rows, with their intervals.
    bars: Vec<Option<crate::Share>>,
    note: String,
}

pub fn render(run: &Run, summary: &Summary) -> Result<String> {
    let record = &summary.record;
    let (tiles, mut sections) = match &record.model {
        Some(model) => smears::describe(run, summary, model)?,
        None => captures::describe(run, summary)?,
    };
    sections.splice(0..0, differential::after_review(summary));
    let mut notices = vec![record.screening.note.clone()];
    if !record.skipped.is_empty() {
        notices.insert(
            0,
            format!(
                "{} could not be analysed. The counts leave them out; the list is at the end.",
                counted(record.skipped.len(), "file")
            ),
        );
        let rows = record.skipped.iter().map(|skipped| vec![skipped.error.replace("\n  ", ": ")]);
        sections.push(Section {
            tables: vec![Table::new("", &["File and cause"], rows)],
            ..Section::new("Files that were left out", "")
        });
    }
    let title = match &summary.samples[..] {
        [only] => only.name.clone(),
        samples => counted(samples.len(), "sample"),
    };
    let subtitle = match record.kind {
        Kind::Phase => format!(
            "Holographic phase, {} from {}",
            counted(record.frames, "frame"),
            counted(record.sources.len(), "capture")
        ),
        Kind::Smear => format!("Stained cells, {}", counted(record.frames, "picture")),
    };
    Report { summary, title, subtitle, tiles, notices, sections }.render().map_err(Error::internal)
}

impl Tile {
    fn new(count: usize, caption: impl Into<String>) -> Self {
        Self { figure: grouped(count), caption: caption.into() }
    }
}

impl Section {
    fn new(heading: &str, text: impl Into<String>) -> Self {
        Self { heading: heading.into(), text: text.into(), ..Self::default() }
    }
}

impl Table {
    fn new(caption: &str, header: &[&str], rows: impl Iterator<Item = Vec<String>>) -> Self {
        let mut rows: Vec<_> = rows.collect();
        if rows.len() > MOST_ROWS {
            let more = format!("and {} more", grouped(rows.len() - MOST_ROWS));
            rows.splice(MOST_ROWS.., [vec![more]]);
        }
        Self {
            caption: caption.into(),
            header: header.iter().map(|&name| name.into()).collect(),
            rows,
            ..Self::default()
        }
    }
}

/// `12,345`
fn grouped(count: usize) -> String {
    if count < 1000 { count.to_string() } else { format!("{},{:03}", grouped(count / 1000), count % 1000) }
}

fn counted(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" })
}

/// `12 (4.0%)`
fn with_percent(count: usize, total: usize) -> String {
    if total == 0 {
        grouped(count)
    } else {
        format!("{} ({:.1}%)", grouped(count), 100.0 * count as f64 / total as f64)
    }
}

/// A histogram of a column over the cells that meet an SQL condition, without its extreme 0.2%.
fn histogram(
    run: &Run,
    summary: &Summary,
    column: &str,
    condition: &str,
    [title, unit]: [&str; 2],
) -> Result<Option<Svg>> {
    const SAMPLED: usize = 5000;
    let query = format!(
        "SELECT {column}, coalesce(outlier, 0) FROM cells WHERE {condition} AND {column} IS NOT NULL"
    );
    let sample: Vec<(f32, bool)> = run.rows(
        &format!("{query} AND id % ? = 0 ORDER BY 1"),
        [summary.counts.cells.div_ceil(SAMPLED) as i64],
    )?;
    let Some(last) = sample.len().checked_sub(1) else { return Ok(None) };
    let mut histogram =
        crate::plot::Histogram::new(sample[last / 1000].0, sample[last - last / 1000].0, sample.len(), unit);
    run.for_each(&query, [], |row| {
        run.check(row.try_into()).map(|(value, flagged)| histogram.add(value, flagged, 1.0))
    })?;
    Ok(Some(histogram.draw(&capitalised(title))))
}

fn spoken(class: &str) -> String {
    class.replace('_', " ")
}

fn capitalised(text: &str) -> String {
    text.chars().take(1).flat_map(char::to_uppercase).chain(text.chars().skip(1)).collect()
}
