//! Which pictures a network is shown, and how each is varied.

use std::collections::BTreeMap;

use rand::distr::weighted::WeightedIndex;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::examples::Example;
use super::shelf::Shelf;
use super::views::{self, Subject};
use crate::smear::Doubt;
use crate::smear::classes::{ERYTHROBLAST, IMMATURE, PLATELET};
use crate::smear::input::{Preprocessing, View};
use crate::smear::model::Card;
use crate::smear::specimen::Specimen;
use crate::{Error, Result};

/// An epoch of the cell network has at least this many views, however few the pictures are.
const FEWEST_VIEWS: usize = 640;
/// These classes get this share of another's views, so that a doubtful cell leans to the five usual ones.
const LESSER: [(&str, f64); 3] = [(IMMATURE, 0.45), (ERYTHROBLAST, 0.2), (PLATELET, 0.15)];
/// Basophils are scarce and come from few patients, so this share is made of other granulocytes.
const MADE_BASOPHILS: f32 = 0.35;

/// One view of one picture.
#[derive(Clone, Copy)]
pub struct Draw {
    /// The picture's slot, and that of a second one to lay beside it.
    slots: [usize; 2],
    pub label: usize,
    pub fault: Option<Doubt>,
    made_basophil: bool,
    varied: bool,
    seed: u64,
}

/// An epoch's number of views.
pub fn epoch_len(card: &Card, pictures: usize) -> usize {
    match card.preprocessing {
        Preprocessing::Whole(_) => pictures,
        Preprocessing::Centred(_) => pictures.max(FEWEST_VIEWS),
    }
}

/// The papers' networks see each picture once. The cell network sees the classes evenly, and
/// within a class each data set by the square root of its size. The share `unvaried` of its views is only turned and moved.
pub fn draw(
    card: &Card,
    examples: &[Example],
    count: usize,
    unvaried: f64,
    random: &mut Pcg64Mcg,
) -> Result<Vec<Draw>> {
    let plain = |example: &Example, random: &mut Pcg64Mcg| Draw {
        slots: [example.slot; 2],
        label: example.label,
        fault: None,
        made_basophil: false,
        varied: true,
        seed: random.random(),
    };
    if let Preprocessing::Whole(_) = card.preprocessing {
        let mut draws: Vec<Draw> = examples.iter().map(|example| plain(example, random)).collect();
        draws.shuffle(random);
        return Ok(draws);
    }
    let (mut sizes, mut totals) = (BTreeMap::<_, f64>::new(), vec![0.0; card.classes.len()]);
    examples.iter().for_each(|example| *sizes.entry((example.label, example.dataset)).or_default() += 1.0);
    sizes.iter().for_each(|(&(label, _), size)| totals[label] += size.sqrt());
    let weight = |example: &Example| {
        let class = LESSER
            .iter()
            .find(|(class, _)| *class == card.classes[example.label])
            .map_or(1.0, |lesser| lesser.1);
        class / totals[example.label] / sizes[&(example.label, example.dataset)].sqrt()
    };
    let weights = WeightedIndex::new(examples.iter().map(weight)).map_err(Error::internal)?;
    let one = |_| {
        let example = &examples[random.sample(&weights)];
        let is_like =
            |other: &&Example| other.dataset == example.dataset && card.classes[other.label] != PLATELET;
        let other = (0..20).find_map(|_| examples.choose(random).filter(is_like)).unwrap_or(example);
        let is_granulocyte =
            |other: &&Example| ["neutrophil", "eosinophil"].contains(&&*card.classes[other.label]);
        let makes_basophil =
            card.classes[example.label] == "basophil" && random.random::<f32>() < MADE_BASOPHILS;
        let donor = (0..20 * usize::from(makes_basophil))
            .find_map(|_| examples.choose(random).filter(is_granulocyte));
        Draw {
            slots: [donor.unwrap_or(example).slot, other.slot],
            made_basophil: donor.is_some(),
            fault: views::fault_for(&card.classes[example.label], card, random),
            varied: unvaried == 0.0 || !random.random_bool(unvaried),
            ..plain(example, random)
        }
    };
    Ok((0..count).map(one).collect())
}

impl Draw {
    /// The position of the logit that should be highest.
    pub fn target(&self, card: &Card) -> usize {
        let faults = card.screen.iter().flat_map(|screen| &screen.faults);
        faults
            .zip(card.classes.len()..)
            .find(|&(&fault, _)| Some(fault) == self.fault)
            .map_or(self.label, |(_, target)| target)
    }
}

/// Reads the pictures of some draws, and returns what writes each one's input.
pub fn filler<'a>(
    card: &'a Card,
    shelf: &Shelf,
    draws: &'a [Draw],
) -> Result<impl Fn(usize, &mut [f32]) + Sync + use<'a>> {
    let needed = if let Preprocessing::Whole(_) = card.preprocessing { 1 } else { 2 };
    let pixels = draws
        .iter()
        .flat_map(|draw| &draw.slots[..needed])
        .map(|&slot| shelf.read(slot))
        .collect::<Result<Vec<_>>>()?;
    Ok(move |index: usize, values: &mut [f32]| {
        let (draw, pixels) = (draws[index], &pixels[needed * index..]);
        let mut random = Pcg64Mcg::seed_from_u64(draw.seed);
        match card.preprocessing {
            Preprocessing::Whole(whole) => whole.fill(&pixels[0], &View::random(&mut random), values),
            Preprocessing::Centred(centred) => {
                let specimens = [0, 1].map(|cell| Specimen::new(&pixels[cell]));
                views::fill(
                    centred,
                    specimens,
                    Subject {
                        class: &card.classes[draw.label],
                        fault: draw.fault,
                        made_basophil: draw.made_basophil,
                        varied: draw.varied,
                    },
                    &mut random,
                    values,
                )
            }
        }
    })
}
