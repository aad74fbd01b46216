//! The report's content for phase captures.

use std::collections::BTreeMap;

use leukos_som::{Detector, Threshold};

use super::gallery::{Choice, Gallery};
use super::{Section, Table, Tile, counted, grouped, histogram, with_percent};
use crate::phase::Features;
use crate::plot::{self, Histogram};
use crate::screening::title;
use crate::{Counts, Result, Run, Summary};

const WHOLE: &str = "NOT at_edge AND NOT stuck";
/// Where the galleries' ranges of error begin, in thresholds.
const RANGES: [f64; 6] = [0.0, 0.5, 1.0, 2.0, 4.0, 10.0];
const MOST_HIT_MAPS: usize = 12;
const PATCHES: &str = "Each patch is 17.25 µm wide, or wider for a large object. All share one colour scale, from −1 rad (black) to 5.4 rad (white).";

pub fn describe(run: &Run, summary: &Summary) -> Result<(Vec<Tile>, Vec<Section>)> {
    let counts = summary.counts;
    let mut tiles = vec![Tile::new(counts.cells, "objects")];
    match counts.whole_outliers {
        Some(flagged) => tiles.extend([
            Tile::new(counts.whole - flagged, "whole and accepted"),
            Tile::new(flagged, "whole and flagged"),
        ]),
        None => tiles.push(Tile::new(counts.whole, "whole")),
    }
    tiles.push(Tile::new(counts.at_edge, "cut by the edge"));
    tiles.extend((counts.stuck > 0).then(|| Tile::new(counts.stuck, "sightings of stuck objects")));

    let samples =
        counts_table("Sample", summary.samples.iter().map(|sample| (sample.name.clone(), sample.counts)));
    let text = "Percentages are of whole objects: those neither cut by the edge nor stuck in the channel. The expert gate is a fixed \
                rule, shown for comparison: peak height from 0.2 µm, circularity from 0.85, diameter 5.5 to 15 µm.";
    let mut sections = vec![Section { tables: vec![samples], ..Section::new("Counts", text) }];
    if run.has_column("label")? {
        let by_label: BTreeMap<_, _> =
            run.counts_by("coalesce(label, 'no label')", &summary.record)?.into_iter().collect();
        sections[0].tables.push(counts_table("Given label", by_label.into_iter()));
    }
    match run.detector()? {
        Some(detector) => {
            sections.extend([screening(run, &detector)?, hits(run, &detector)?, galleries(run, &detector)?])
        }
        None => {
            let choice = Choice {
                condition: "true",
                order: "area_um2",
                caption: "format('%.0f µm²', area_um2)",
                most: 36,
                overlay: false,
            };
            sections.extend(
                Gallery::of(run, "By area".into(), &choice, [])?
                    .map(|gallery| Section { galleries: vec![gallery], ..Section::new("Objects", PATCHES) }),
            );
        }
    }
    let mut features = Section::new(
        "Measurements",
        "The six features of whole objects. The outermost bars also hold what lies beyond them.",
    );
    for feature in Features::Paper.list() {
        features.figures.extend(histogram(
            run,
            summary,
            feature.column,
            WHOLE,
            [feature.title, feature.unit],
        )?);
    }
    sections.extend((!features.figures.is_empty()).then_some(features));

    let sources = summary.record.sources.iter().map(|source| {
        vec![
            source.path.clone(),
            grouped(source.frames),
            source.optics.to_string(),
            source.background.clone(),
            if source.out_of_focus { "out of focus" } else { "" }.into(),
        ]
    });
    let text =
        "Objects are regions above 0.8 rad, after the background is removed, with an area over 3.57 µm².";
    sections.push(Section {
        tables: vec![Table::new("", &["File", "Frames", "Optics", "Background", "Fault"], sources)],
        ..Section::new("Captures", text)
    });
    Ok((tiles, sections))
}

fn counts_table(key: &str, counts: impl Iterator<Item = (String, Counts)>) -> Table {
    let row = |(name, counts): (String, Counts)| {
        let share = |count: Option<usize>| {
            count.map_or("not screened".into(), |count| with_percent(count, counts.whole))
        };
        vec![
            name,
            grouped(counts.cells),
            grouped(counts.whole),
            share(counts.whole_outliers),
            share(counts.expert_gate.map(|passed| counts.whole - passed)),
        ]
    };
    Table::new("", &[key, "Objects", "Whole", "Flagged", "Failing the expert gate"], counts.map(row))
}

fn screening(run: &Run, detector: &Detector) -> Result<Section> {
    let fitting = detector.fitting();
    let rule = match fitting.settings.threshold {
        Threshold::TwoSigma => "two standard deviations above the reference's mean".into(),
        Threshold::NodeMad => "for nodes with few cells; each other node has its own".into(),
        Threshold::FalseRejection(share) => {
            format!("set so that about {}% of good cells exceed it", (100.0 * share) as f32)
        }
    };
    let weighted = if fitting.settings.is_weighted() {
        ", weighted by what is usual there and raised for extreme values"
    } else {
        ""
    };
    let text = format!(
        "A {} self-organizing map was fitted on {}, using {}. An object's error is its distance from the nearest node{weighted}. \
         It is flagged above {:.3}, a threshold {rule}. Flagged objects stay in every table: an odd cell may be the one that matters.",
        detector.map().lattice(),
        counted(fitting.rows, "reference cell"),
        detector.columns().iter().map(|column| title(column)).collect::<Vec<_>>().join(", "),
        detector.threshold(),
    );
    let mut errors = Histogram::of_errors(detector);
    run.for_each(
        "SELECT outlier_score * ?, outlier FROM cells WHERE node IS NOT NULL",
        [detector.threshold()],
        |row| run.check(row.try_into()).map(|(error, flagged)| errors.add(error, flagged, 1.0)),
    )?;
    let query = "SELECT substr(reason, 1, instr(reason || ';', ';') - 1), count(*) FROM cells WHERE outlier GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 6";
    let reasons: Vec<(String, u32)> = run.rows(query, [])?;
    let table = Table::new(
        "",
        &["Most frequent main reasons", "Flagged objects"],
        reasons.into_iter().map(|(reason, count)| vec![reason, grouped(count as usize)]),
    );
    Ok(Section {
        figures: vec![errors.draw("Errors"), plot::distance_map(detector.map())],
        tables: Vec::from_iter((!table.rows.is_empty()).then_some(table)),
        ..Section::new("Screening", text)
    })
}

fn hits(run: &Run, detector: &Detector) -> Result<Section> {
    let key = if run.has_column("label")? {
        "coalesce(label, 'no label')"
    } else {
        "iif(outlier, 'flagged', 'accepted')"
    };
    let mut hits = BTreeMap::new();
    for (label, node, count) in run.rows::<(String, u32, u32)>(
        &format!("SELECT {key}, node, count(*) FROM cells WHERE node IS NOT NULL GROUP BY 1, 2"),
        [],
    )? {
        if let Some(hit) = hits
            .entry(label)
            .or_insert_with(|| vec![0; detector.map().lattice().nodes()])
            .get_mut(node as usize)
        {
            *hit = count;
        }
    }
    let figures = hits
        .iter()
        .take(MOST_HIT_MAPS)
        .enumerate()
        .map(|(index, (label, hits))| plot::hit_map(detector.map(), label, hits, index));
    let text = "Each dot marks the node nearest to some objects, and its area says how many. Like cells gather in one region, and dark \
                ridges part unlike ones. A strange object also has a nearest node, however far from it.";
    Ok(Section { figures: figures.collect(), ..Section::new("Where the objects fall on the map", text) })
}

fn galleries(run: &Run, detector: &Detector) -> Result<Section> {
    let caption = format!("format('%.2f', outlier_score * {})", detector.threshold());
    let choice = Choice {
        condition: "outlier_score > ?1 AND outlier_score <= ?2",
        order: "outlier_score",
        caption: &caption,
        most: 24,
        overlay: false,
    };
    let mut section =
        Section::new("Objects by error", format!("{PATCHES} Hover over one for its source and reason."));
    for (index, &low) in RANGES.iter().enumerate() {
        let (high, error) =
            (RANGES.get(index + 1).copied(), |score: f64| score * f64::from(detector.threshold()));
        let range = high.map_or(format!("above {:.2}", error(low)), |high| {
            format!("{:.2} to {:.2}", error(low), error(high))
        });
        let heading = format!("{}, error {range}", if low < 1.0 { "Accepted" } else { "Flagged" });
        section.galleries.extend(Gallery::of(
            run,
            heading,
            &choice,
            [if index == 0 { -1.0 } else { low }, high.unwrap_or(f64::MAX)],
        )?);
    }
    Ok(section)
}
