//! Each cell's class: the analysis's answer, under the corrections that count.

use std::collections::{BTreeSet, HashMap};

use roaring::RoaringBitmap;
use serde::Serialize;

use super::REJECTED;
use super::index::{Catalogue, FLAGGED, Indexed, NONE, read_index};
use super::ledger::{self, Entry, Line};
use crate::smear::UNIDENTIFIED;
use crate::{Differential, Result, Run};

/// What has been done in a review.
#[derive(Clone, Debug, Serialize)]
pub struct ReviewSummary {
    /// Everyone who has made a correction.
    pub authors: Vec<String>,
    /// The cells that a person has labelled or rejected.
    pub corrected_cells: usize,
    /// The score above which cells are flagged, if it has been moved from 1.
    pub threshold: Option<f32>,
}

pub struct Verdicts {
    pub catalogue: Catalogue,
    pub cells: Vec<Indexed>,
    /// The catalogue's, `rejected`, then those that people have added.
    pub classes: Vec<String>,
    /// Each line, and whether it counts.
    pub lines: Vec<(Line, bool)>,
    pub threshold: Option<f32>,
    /// The class that a person gave each cell, or [`NONE`].
    given: Vec<u32>,
}

impl Verdicts {
    pub fn read(run: &Run) -> Result<Self> {
        let (catalogue, cells) = read_index(run)?;
        let (classes, given) = (catalogue.classes.clone(), vec![NONE; cells.len()]);
        let mut verdicts = Self { catalogue, cells, classes, lines: Vec::new(), threshold: None, given };
        verdicts.position(REJECTED);
        verdicts.catch_up(run)?;
        Ok(verdicts)
    }

    fn position(&mut self, class: &str) -> u32 {
        self.classes.iter().position(|known| known == class).unwrap_or_else(|| {
            self.classes.push(class.into());
            self.classes.len() - 1
        }) as u32
    }

    /// Applies the lines that have been added since, by anyone.
    pub fn catch_up(&mut self, run: &Run) -> Result<()> {
        let mut touched = RoaringBitmap::new();
        for line in ledger::read(run, self.lines.len())? {
            touched |= &line.cells;
            match &line.entry {
                Entry::Label(class) => _ = self.position(class),
                &Entry::Undo(of) | &Entry::Redo(of) if self.can_undo(of) => {
                    let (earlier, counts) = &mut self.lines[of as usize - 1];
                    *counts = matches!(line.entry, Entry::Redo(_));
                    touched |= &earlier.cells;
                }
                _ => {}
            }
            self.lines.push((line, true));
        }
        let counting = || self.lines.iter().rev().filter(|(_, counts)| *counts).map(|(line, _)| line);
        self.threshold = counting()
            .find_map(|line| if let Entry::Threshold(score) = line.entry { Some(score) } else { None });
        // The latest line that counts decides each cell.
        for line in counting() {
            if touched.is_empty() {
                break;
            }
            let class = self
                .classes
                .iter()
                .position(|known| matches!(&line.entry, Entry::Label(class) if class == known));
            let decided = &touched & &line.cells;
            decided.iter().for_each(|id| self.given[id as usize] = class.map_or(NONE, |class| class as u32));
            touched -= decided;
        }
        touched.iter().for_each(|id| self.given[id as usize] = NONE);
        Ok(())
    }

    pub fn can_undo(&self, number: u32) -> bool {
        self.lines
            .get((number as usize).wrapping_sub(1))
            .is_some_and(|(line, _)| !matches!(line.entry, Entry::Undo(_) | Entry::Redo(_)))
    }

    /// A cell's class without any person's label, at a threshold.
    #[inline]
    pub fn answer(&self, cell: &Indexed, threshold: Option<f32>) -> usize {
        let flagged = threshold
            .filter(|_| !cell.score.is_nan())
            .map_or(cell.flagged == 1, |threshold| cell.score > threshold);
        let answer = if flagged { self.catalogue.flagged } else { cell.likeliest };
        (if self.catalogue.is_dataset && cell.label != NONE { cell.label } else { answer }) as usize
    }

    #[inline]
    pub fn class(&self, id: usize) -> usize {
        if self.is_corrected(id) {
            self.given[id] as usize
        } else {
            self.answer(&self.cells[id], self.threshold)
        }
    }

    pub fn class_name(&self, id: usize) -> &str {
        &self.classes[self.class(id)]
    }

    #[inline]
    pub fn is_corrected(&self, id: usize) -> bool {
        self.given[id] != NONE
    }

    /// Whether a person, or the data set's maker, named it.
    pub fn is_labelled(&self, id: usize) -> bool {
        self.is_corrected(id) || (self.catalogue.is_dataset && self.cells[id].label != NONE)
    }

    pub fn sample(&self, cell: &Indexed) -> usize {
        self.catalogue.files[cell.file as usize].1 as usize
    }

    /// Why each cell is no part of the cleaned data, if it is not. Of copies, the first that is kept stands for all, unless their classes differ.
    pub fn exclusions(&self) -> Vec<Option<&'static str>> {
        let alone = |(id, cell): (usize, &Indexed)| match self.class_name(id) {
            REJECTED => Some("rejected in review"),
            FLAGGED => Some("flagged"),
            UNIDENTIFIED => Some("unidentified"),
            _ => (cell.whole == 0).then_some("cut by the edge or stuck"),
        };
        let (mut exclusions, mut copies) =
            (Vec::from_iter(self.cells.iter().enumerate().map(alone)), HashMap::<u32, Vec<usize>>::new());
        for id in
            (0..self.cells.len()).filter(|&id| self.cells[id].original != NONE && exclusions[id].is_none())
        {
            copies.entry(self.cells[id].original).or_default().push(id);
        }
        for ids in copies.into_values() {
            let agree = ids.iter().all(|&id| self.class(id) == self.class(ids[0]));
            ids[usize::from(agree)..].iter().for_each(|&id| {
                exclusions[id] = Some(if agree { "duplicate" } else { "duplicate with another class" })
            });
        }
        exclusions
    }

    /// Whole cells of each class: the analysis's answers, `rejected`, and any other that has cells or that a person added.
    pub fn differential(&self, counts: &[usize]) -> Differential {
        Differential::new(
            (0..self.classes.len())
                .filter(|&class| self.is_offered(class) || counts[class] > 0)
                .map(|class| (counts[class], self.classes[class].clone()))
                .collect(),
        )
    }

    /// A capture's given labels are only there to compare with.
    pub fn is_offered(&self, class: usize) -> bool {
        let is_used = || {
            self.lines.iter().any(|(line, counts)| {
                *counts && matches!(&line.entry, Entry::Label(name) if *name == self.classes[class])
            })
        };
        class < self.catalogue.answers
            || self.classes[class] == REJECTED
            || (self.catalogue.is_dataset && class < self.catalogue.classes.len())
            || is_used()
    }

    /// After review, by sample.
    pub fn differentials(&self) -> HashMap<String, Differential> {
        let mut counts = vec![vec![0; self.classes.len()]; self.catalogue.samples.len()];
        self.cells
            .iter()
            .enumerate()
            .for_each(|(id, cell)| counts[self.sample(cell)][self.class(id)] += usize::from(cell.whole));
        self.catalogue
            .samples
            .iter()
            .cloned()
            .zip(counts.iter().map(|counts| self.differential(counts)))
            .collect()
    }

    pub fn summary(&self) -> ReviewSummary {
        ReviewSummary {
            authors: BTreeSet::from_iter(self.lines.iter().map(|(line, _)| &line.author))
                .into_iter()
                .cloned()
                .collect(),
            corrected_cells: self.given.iter().filter(|&&class| class != NONE).count(),
            threshold: self.threshold,
        }
    }
}
