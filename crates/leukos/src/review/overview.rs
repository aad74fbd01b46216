//! The whole run as a page shows it, in JSON.

use std::ops::Range;

use serde_json::{Value, json};

use super::index::{NONE, Nodes};
use super::{Filter, Review};
use crate::screening::title;
use crate::smear::is_white;
use crate::{Record, Result};

const BINS: usize = 64;
/// The histogram spans at most these scores; its outermost bars hold what lies beyond.
const SCORES: [f32; 2] = [0.02, 50.0];
const RECENT_LINES: usize = 30;

impl Review {
    /// What no correction changes: the run's description, its map and its histogram.
    pub fn overview(&self) -> Result<Value> {
        let (record, verdicts) = (self.run.setting::<Record>("record")?, &self.verdicts);
        let map = self.run.detector()?.map(|detector| {
            let (lattice, nodes) = (detector.map().lattice(), self.run.setting::<Nodes>("nodes")?);
            Ok::<_, crate::Error>(json!({
                "rows": lattice.rows(),
                "topology": lattice.topology(),
                "positions": Vec::from_iter((0..lattice.nodes()).map(|node| lattice.position(node))),
                "distances": detector.map().distance_map(),
                "typical": nodes.typical,
                "features": Vec::from_iter(nodes.means.iter().map(|(name, _)| [name, title(name)])),
            }))
        });
        let mut labelled = vec![false; verdicts.classes.len()];
        verdicts
            .cells
            .iter()
            .filter(|cell| cell.label != NONE)
            .for_each(|cell| labelled[cell.label as usize] = true);
        Ok(json!({
            "name": std::path::absolute(self.run.folder()).unwrap_or_default().file_name().map(|name| name.to_string_lossy()),
            "kind": record.kind,
            "simulated": record.simulated,
            "note": record.screening.note,
            "cells": verdicts.cells.len(),
            "samples": verdicts.catalogue.samples,
            "labels": Vec::from_iter(verdicts.classes.iter().zip(labelled).filter(|(_, used)| *used).map(|(label, _)| label)),
            "is_dataset": verdicts.catalogue.is_dataset,
            "mislabelled": verdicts.cells.iter().filter(|cell| verdicts.is_mislabelled(cell)).count(),
            "duplicates": verdicts.cells.iter().filter(|cell| cell.original != NONE).count(),
            "map": map.transpose()?,
            "histogram": self.histogram(),
        }))
    }

    /// Bars of equal width in the logarithm of the score.
    fn histogram(&self) -> Option<Value> {
        let scores = || self.verdicts.cells.iter().map(|cell| cell.score).filter(|score| !score.is_nan());
        scores().next()?;
        let [low, high] =
            scores().fold([0.5_f32, 2.0], |[low, high], score| [low.min(score), high.max(score)]);
        let (low, high, mut counts) = (low.max(SCORES[0]), high.min(SCORES[1]), [0_u32; BINS]);
        let (start, scale) = (low.ln(), BINS as f32 / (high / low).ln());
        scores().for_each(|score| counts[(((score.ln() - start) * scale) as usize).min(BINS - 1)] += 1);
        Some(json!({ "low": low, "high": high, "counts": &counts[..] }))
    }

    /// A measurement's mean on each node.
    pub fn node_means(&self, column: &str) -> Result<Vec<Option<f32>>> {
        Ok(self
            .run
            .setting::<Nodes>("nodes")?
            .means
            .into_iter()
            .find(|(name, _)| name == column)
            .unwrap_or_default()
            .1)
    }

    /// The number of the latest correction, by anyone.
    pub fn version(&mut self) -> Result<usize> {
        self.verdicts.catch_up(&self.run)?;
        Ok(self.verdicts.lines.len())
    }

    /// What corrections change: the classes, one sample's differential before and after, each node's cells, and the latest corrections.
    pub fn state(&mut self, sample: usize) -> Result<Value> {
        let (version, verdicts) = (self.version()?, &self.verdicts);
        let classes = verdicts.classes.len();
        let ([mut before, mut after, mut totals], mut by_node, mut uncounted) =
            ([(); 3].map(|()| vec![0; classes]), Vec::new(), 0);
        for (id, cell) in verdicts.cells.iter().enumerate() {
            let class = verdicts.class(id);
            totals[class] += 1;
            if verdicts.sample(cell) == sample {
                before[verdicts.answer(cell, None)] += usize::from(cell.whole);
                after[class] += usize::from(cell.whole);
                uncounted += usize::from(cell.whole == 0);
            }
            if cell.node < 1 << 20 {
                by_node.resize(by_node.len().max((cell.node as usize + 1) * classes), 0_u32);
                by_node[cell.node as usize * classes + class] += 1;
            }
        }
        let commonest = |counts: &[u32]| {
            (0..classes).rev().max_by_key(|&class| counts[class]).filter(|&class| counts[class] > 0)
        };
        let class = |(position, name): (usize, &String)| json!({ "name": name, "count": totals[position], "offered": verdicts.is_offered(position), "is_white": is_white(name) });
        let line = |(line, counts): &(super::ledger::Line, bool)| {
            let (action, value) = line.entry.columns();
            json!({ "number": line.number, "time": line.time, "author": line.author, "action": action, "value": value, "cells": line.cells.len(), "counts": counts })
        };
        Ok(json!({
            "version": version,
            "review": verdicts.summary(),
            "classes": Vec::from_iter(verdicts.classes.iter().enumerate().map(class)),
            "before": verdicts.differential(&before),
            "after": verdicts.differential(&after),
            "uncounted": uncounted,
            "hits": Vec::from_iter(by_node.chunks(classes).map(|counts| counts.iter().sum::<u32>())),
            "node_classes": Vec::from_iter(by_node.chunks(classes).map(commonest)),
            "history": Vec::from_iter(verdicts.lines.iter().rev().take(RECENT_LINES).map(line)),
        }))
    }

    /// How many cells meet a filter, and a gallery's worth about a `range` of them.
    pub fn page(&mut self, filter: &Filter, range: Range<usize>) -> Result<Value> {
        let (ids, verdicts) = (self.cells(filter)?, &self.verdicts);
        let tile = |&id: &u32| {
            let (id, cell) = (id as usize, &verdicts.cells[id as usize]);
            json!({
                "id": id,
                "class": verdicts.class_name(id),
                "corrected": verdicts.is_corrected(id),
                "likeliest": verdicts.classes[cell.likeliest as usize],
                "score": cell.score,
                "original": (cell.original != NONE).then_some(cell.original),
            })
        };
        Ok(
            json!({ "total": ids.len(), "cells": Vec::from_iter(ids.iter().skip(range.start).take(range.len()).map(tile)) }),
        )
    }
}
