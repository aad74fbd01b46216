//! A person's review of a run: what a page shows of it, and the corrections.
//!
//! ```
//! use leukos::review::{Correction, Review, Selection};
//!
//! let folder = tempfile::tempdir()?;
//! let (capture, run) = (folder.path().join("capture.tif"), folder.path().join("run"));
//! leukos::phase::Simulation { cells: 60, ..Default::default() }.write(&capture, &())?;
//! leukos::analyze(&[capture], &run, &Default::default(), &())?;
//!
//! let cells = Selection::Ids(vec![3, 4]);
//! Review::open(&run)?.correct("ada", Correction::Label { class: "Monocytes".into(), cells })?;
//! assert_eq!(leukos::Run::open(&run)?.reviewed_classes()?[3], "monocyte");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use std::path::Path;

use roaring::RoaringBitmap;
use serde::Deserialize;

use crate::run::Lock;
use crate::run::sources::Sources;
use crate::smear::class_name;
use crate::{Error, Progress, Result, Run, Table};

mod carry;
mod filter;
mod index;
mod ledger;
mod overview;
mod portrait;
mod verdicts;

pub(crate) use carry::carry_over;
pub use filter::{Filter, Order, Selection, Show};
pub(crate) use index::write_index;
use ledger::Entry;
pub(crate) use ledger::TABLES;
pub use verdicts::ReviewSummary;
pub(crate) use verdicts::Verdicts;

/// The class of what a person has thrown out.
pub const REJECTED: &str = "rejected";
/// The column for a cell's class once corrections are applied.
pub const REVIEWED_CLASS: &str = "reviewed_class";
const LONGEST_CLASS: usize = 80;
const MOST_CLASSES: usize = 500;

/// One step of a review.
#[derive(Clone, Debug, Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
#[expect(missing_docs, reason = "the fields are named in their variants' comments")]
pub enum Correction {
    /// Gives `cells` a `class`, which may be new or [`REJECTED`]. With no cells, it only adds the class.
    Label { class: String, cells: Selection },
    /// Gives `cells` back the answer that they had before review.
    Restore { cells: Selection },
    /// Moves the `score` above which cells are flagged.
    Threshold { score: f32 },
    /// Takes back the correction `of` that number, and no other.
    Undo { of: u32 },
    /// Lets the correction `of` that number count again, under any that came after it.
    Redo { of: u32 },
}

/// An open review. Several may share a run, and each sees the others' corrections.
pub struct Review {
    run: Run,
    verdicts: Verdicts,
    orders: filter::Orders,
    sources: Sources,
    _lock: Lock,
}

impl Review {
    /// Until it is dropped, no analysis can replace the run.
    pub fn open(folder: &Path) -> Result<Self> {
        Run::open(folder)?;
        let (lock, run) = (Lock::shared(folder)?, Run::open(folder)?);
        Ok(Self {
            verdicts: Verdicts::read(&run)?,
            orders: Default::default(),
            sources: run.sources()?,
            run,
            _lock: lock,
        })
    }

    /// The run.
    pub fn run(&self) -> &Run {
        &self.run
    }

    /// Returns once the correction is on the disk, with its number and how many cells it covers.
    pub fn correct(&mut self, author: &str, correction: Correction) -> Result<(u32, u64)> {
        self.verdicts.catch_up(&self.run)?;
        let none = RoaringBitmap::new;
        let (entry, cells) = match correction {
            Correction::Label { class, cells } => {
                (Entry::Label(self.valid_class(&class)?), self.selected(&cells)?)
            }
            Correction::Restore { cells } => (Entry::Restore, self.selected(&cells)?),
            Correction::Threshold { score } if score > 0.0 && score.is_finite() => {
                (Entry::Threshold(score), none())
            }
            Correction::Threshold { .. } => {
                return Err(Error::request("that is no threshold", "give a score above 0"));
            }
            Correction::Undo { of } | Correction::Redo { of } if !self.verdicts.can_undo(of) => {
                return Err(Error::request(
                    format!("there is no correction {of} to undo or redo"),
                    "reload the page",
                ));
            }
            Correction::Undo { of } => (Entry::Undo(of), none()),
            Correction::Redo { of } => (Entry::Redo(of), none()),
        };
        let count = cells.len();
        let number = ledger::append(&self.run, author, None, &entry, cells)?;
        self.verdicts.catch_up(&self.run)?;
        Ok((number, count))
    }

    fn valid_class(&self, text: &str) -> Result<String> {
        let classes = &self.verdicts.classes;
        let class = if classes.iter().any(|known| known == text) { text.into() } else { class_name(text) };
        if !(1..=LONGEST_CLASS).contains(&class.chars().count()) || class.contains(char::is_control) {
            return Err(Error::request(
                "that cannot be a class's name",
                format!("use 1 to {LONGEST_CLASS} characters on one line"),
            ));
        }
        if classes.len() >= MOST_CLASSES && !classes.contains(&class) {
            return Err(Error::request(
                format!("a run has at most {MOST_CLASSES} classes"),
                "use one of them",
            ));
        }
        Ok(class)
    }
}

impl Run {
    /// Each cell's class once corrections are applied.
    pub fn reviewed_classes(&self) -> Result<Vec<String>> {
        let verdicts = Verdicts::read(self)?;
        Ok((0..verdicts.cells.len()).map(|id| verdicts.class_name(id).into()).collect())
    }

    /// The table of cells, with [`REVIEWED_CLASS`] last.
    pub fn cells(&self, progress: &dyn Progress) -> Result<Table> {
        let names = self.columns()?.into_iter().map(|column| column.name).chain([REVIEWED_CLASS.into()]);
        let (mut table, verdicts) = (Table::new(&names.collect::<Vec<_>>()), Verdicts::read(self)?);
        self.for_each_cell(|id, values| {
            table.push(values.into_iter().chain([verdicts.class_name(id).into()]));
            progress.check()
        })?;
        Ok(table)
    }
}
