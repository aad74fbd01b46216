//! Choosing and ordering cells.

use rayon::prelude::*;
use roaring::RoaringBitmap;
use serde::Deserialize;

use super::index::{Indexed, NONE};
use super::{Review, Verdicts};
use crate::Result;

/// A given label is likely wrong where the model gives it less than this.
const LEAST_AGREEMENT: f32 = 0.15;

/// Which cells to show. Each part that is given must hold.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Filter {
    /// The class after review.
    pub class: Option<String>,
    /// The given label.
    pub label: Option<String>,
    /// The sample's position.
    pub sample: Option<usize>,
    /// Part of the source's path, in any letter case.
    pub file: Option<String>,
    /// Nodes of the map.
    pub nodes: Option<Vec<u32>>,
    /// The score is above this.
    pub above: Option<f32>,
    /// The score is at most this.
    pub up_to: Option<f32>,
    /// A further kind of cell.
    pub show: Show,
    /// The order.
    pub order: Order,
}

/// Kinds of cell that deserve a look.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Show {
    /// Any.
    #[default]
    All,
    /// No person has labelled it.
    Unreviewed,
    /// A person has.
    Corrected,
    /// Cut by the edge, or stuck.
    Uncounted,
    /// The model finds its given label unlikely; the least likely come first.
    Mislabelled,
    /// It is in the run more than once; copies stay together.
    Duplicates,
}

/// Which cells come first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    /// Those that the model is least sure of, or that lie nearest to the threshold.
    #[default]
    Uncertain,
    /// The highest scores.
    Strange,
    /// The lowest scores.
    Typical,
    /// As in the files.
    Found,
}

/// The cells that a correction is for.
#[derive(Clone, Debug, Deserialize)]
#[serde(untagged)]
#[expect(missing_docs, reason = "the fields are named in their variant's comment")]
pub enum Selection {
    /// These.
    Ids(Vec<u32>),
    /// All that meet a `filter`, `except` some.
    All { filter: Filter, except: Vec<u32> },
}

/// All ids in each order, sorted when first needed.
#[derive(Default)]
pub struct Orders([Option<Vec<u32>>; 4]);

fn sorted(cells: &[Indexed], ids: impl Iterator<Item = u32>, key: impl Fn(&Indexed) -> u32) -> Vec<u32> {
    let mut keyed: Vec<u64> =
        ids.map(|id| u64::from(key(&cells[id as usize])) << 32 | u64::from(id)).collect();
    keyed.par_sort_unstable();
    keyed.into_iter().map(|keyed| keyed as u32).collect()
}

/// Bits that sort as the numbers do.
fn rank(value: f32) -> u32 {
    value.to_bits() ^ if value.is_sign_negative() { u32::MAX } else { 1 << 31 }
}

impl Verdicts {
    pub fn is_mislabelled(&self, cell: &Indexed) -> bool {
        cell.agreement < LEAST_AGREEMENT && cell.likeliest != cell.label
    }

    /// Whether each cell meets the filter.
    fn meeting(&self, filter: &Filter) -> Vec<bool> {
        let [class, label] = [&filter.class, &filter.label]
            .map(|name| name.as_ref().map(|name| self.classes.iter().position(|class| class == name)));
        let part = filter.file.as_ref().map(|part| part.to_lowercase());
        let is_wanted = |(path, sample): &(String, u32)| {
            filter.sample.is_none_or(|wanted| wanted == *sample as usize)
                && part.as_ref().is_none_or(|part| path.to_lowercase().contains(part))
        };
        let files: Vec<bool> = self.catalogue.files.iter().map(is_wanted).collect();
        let nodes = filter.nodes.as_ref().map(|nodes| {
            let mut wanted =
                vec![false; nodes.iter().max().map_or(0, |&last| (last as usize + 1).min(1 << 20))];
            nodes.iter().for_each(|&node| {
                wanted.get_mut(node as usize).into_iter().for_each(|wanted| *wanted = true)
            });
            wanted
        });
        let meets = |(id, cell): (usize, &Indexed)| {
            let is_shown = match filter.show {
                Show::All => true,
                Show::Unreviewed => !self.is_corrected(id),
                Show::Corrected => self.is_corrected(id),
                Show::Uncounted => cell.whole == 0,
                Show::Mislabelled => self.is_mislabelled(cell),
                Show::Duplicates => cell.original != NONE,
            };
            is_shown
                & files[cell.file as usize]
                & class.is_none_or(|class| class == Some(self.class(id)))
                & label.is_none_or(|label| label == Some(cell.label as usize))
                & nodes.as_ref().is_none_or(|nodes| nodes.get(cell.node as usize) == Some(&true))
                & filter.above.is_none_or(|least| cell.score > least)
                & filter.up_to.is_none_or(|most| cell.score <= most)
        };
        self.cells.par_iter().enumerate().with_min_len(1 << 15).map(meets).collect()
    }
}

impl Review {
    /// The ids of the cells that meet a filter, in its order.
    pub fn cells(&mut self, filter: &Filter) -> Result<Vec<u32>> {
        self.verdicts.catch_up(&self.run)?;
        let (cells, meeting) = (&self.verdicts.cells, self.verdicts.meeting(filter));
        let (all, meets) = (0..cells.len() as u32, |id: &u32| meeting[*id as usize]);
        Ok(match filter.show {
            Show::Mislabelled => sorted(cells, all.filter(meets), |cell| rank(cell.agreement)),
            Show::Duplicates => sorted(cells, all.filter(meets), |cell| cell.original),
            _ => {
                let key = |cell: &Indexed| match filter.order {
                    Order::Uncertain => rank(cell.certainty),
                    Order::Strange => !rank(cell.score),
                    Order::Typical => rank(cell.score),
                    Order::Found => 0,
                };
                let order =
                    self.orders.0[filter.order as usize].get_or_insert_with(|| sorted(cells, all, key));
                order.iter().copied().filter(meets).collect()
            }
        })
    }

    pub(super) fn selected(&self, selection: &Selection) -> Result<RoaringBitmap> {
        match selection {
            Selection::Ids(ids) => match ids.iter().find(|&&id| id as usize >= self.verdicts.cells.len()) {
                Some(&id) => Err(self.run.no_such_cell(id as usize)),
                None => Ok(ids.iter().collect()),
            },
            Selection::All { filter, except } => {
                let meeting = self.verdicts.meeting(filter);
                let bits: Vec<u8> = meeting
                    .chunks(8)
                    .map(|flags| flags.iter().rev().fold(0, |byte, &flag| byte << 1 | u8::from(flag)))
                    .collect();
                Ok(RoaringBitmap::from_lsb0_bytes(0, &bits) - RoaringBitmap::from_iter(except))
            }
        }
    }
}
