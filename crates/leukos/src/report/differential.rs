//! Differential counts as tables.

use super::{MOST_ROWS, Section, Table, counted, grouped, spoken};
use crate::smear::{ERYTHROBLAST, is_white};
use crate::{ClassCount, Differential, SampleSummary, Summary};

/// `None` for a run without corrections.
pub fn after_review(summary: &Summary) -> Option<Section> {
    let review = summary.review.as_ref()?;
    let moved = review
        .threshold
        .map(|score| format!(", and moved the threshold to a score of {score:.2}"))
        .unwrap_or_default();
    let text = format!(
        "{} labelled or rejected {}{moved}. The exact 95% intervals cover counting error only. Everything else on this page shows the answers before review.",
        review.authors.join(", "),
        counted(review.corrected_cells, "cell"),
    );
    let tables = summary
        .samples
        .iter()
        .take(MOST_ROWS)
        .filter_map(|sample| Some(table(sample, sample.reviewed.as_ref()?)));
    Some(Section { tables: tables.collect(), ..Section::new("Count after review", text) })
}

pub fn table(sample: &SampleSummary, differential: &Differential) -> Table {
    let (white, others): (Vec<_>, Vec<_>) = differential.lines.iter().partition(|line| is_white(&line.class));
    let row = |line: &&ClassCount| {
        let [share, interval] = line.share.map_or(Default::default(), |share| {
            [format!("{:.1}%", share.percent), format!("{:.1} to {:.1}", share.low, share.high)]
        });
        vec![spoken(&line.class), grouped(line.count), share, interval]
    };
    let beside = others.iter().filter(|line| line.count > 0 || line.class == ERYTHROBLAST).map(|line| {
        let per_100 = differential.erythroblasts_per_100_white_cells.filter(|_| line.class == ERYTHROBLAST);
        counted(
            line.count,
            if line.class == crate::review::REJECTED { "rejected object" } else { &line.class },
        ) + &per_100.map(|rate| format!(" ({rate:.1} per 100 white cells)")).unwrap_or_default()
    });
    let beside: Vec<String> =
        beside.chain([counted(sample.counts.at_edge, "cell") + " cut by the edge"]).collect();
    let caption =
        format!("{}: {}", sample.name, counted(differential.white_cells.unwrap_or(0), "white cell"));
    Table {
        bars: white.iter().map(|line| line.share).collect(),
        note: format!("Not in the count: {}.", beside.join(", ")),
        ..Table::new(&caption, &["Class", "Cells", "Of white cells", "95% interval"], white.iter().map(row))
    }
}
