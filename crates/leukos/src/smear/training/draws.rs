//! Which pictures a network is shown, and how each is varied.

use std::collections::BTreeMap;

use rand::distr::weighted::WeightedIndex;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;

use super::examples::Example;
use super::graft::{Graft, HOST};
use super::shelf::Shelf;
use super::views::{self, Making, Subject};
use crate::smear::Doubt;
use crate::smear::architecture::Recipe;
use crate::smear::classes::{ERYTHROBLAST, IMMATURE, PLATELET};
use crate::smear::input::{Centred, Preprocessing, View};
use crate::smear::model::Card;
use crate::smear::scene::Scene;
use crate::smear::segmenter::outliner;
use crate::smear::specimen::Specimen;
use crate::{Error, Result};

/// The views in an epoch of the cell network. More would gain a little at home, and lose more in other laboratories.
const FEWEST_VIEWS: usize = 640;
const MOST_VIEWS: usize = 5000;
/// These classes get this share of another's views, so that a doubtful cell leans to the five usual ones.
const LESSER: [(&str, f64); 3] = [(IMMATURE, 0.45), (ERYTHROBLAST, 0.2), (PLATELET, 0.15)];
/// Basophils are scarce and come from few patients, so this share is made of other granulocytes.
const MADE_BASOPHILS: f32 = 0.35;
/// A hundred cells seldom hold a basophil. Lest a continued model forget them, this share of the granulocytes' views then shows a made one.
const STAND_IN_BASOPHILS: f64 = 0.2;
/// The classes that basophils are made of.
const DONORS: [&str; 2] = ["neutrophil", "eosinophil"];
/// The pictures that are looked through for a suitable second one.
const TRIES: usize = 200;

/// One view of one picture.
#[derive(Clone, Copy)]
pub struct Draw {
    /// The picture's slot, and that of a second one to lay beside it.
    slots: [usize; 2],
    pub label: usize,
    pub fault: Option<Doubt>,
    making: Making,
    varied: bool,
    seed: u64,
}

/// An epoch's number of views.
pub fn epoch_len(card: &Card, pictures: usize) -> usize {
    match card.preprocessing {
        Preprocessing::Whole(_) => pictures,
        Preprocessing::Centred(_) => pictures.clamp(FEWEST_VIEWS, MOST_VIEWS),
    }
}

/// The papers' networks see each picture once. The cell network sees the classes evenly, and
/// within a class each data set by the square root of its size.
pub fn draw(
    card: &Card,
    examples: &[Example],
    count: usize,
    Recipe { unvaried, stand_ins, .. }: Recipe,
    random: &mut Pcg64Mcg,
) -> Result<Vec<Draw>> {
    let plain = |example: &Example, random: &mut Pcg64Mcg| Draw {
        slots: [example.slot; 2],
        label: example.label,
        fault: None,
        making: Making::Real,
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
    let lack =
        |name: &str| card.classes.iter().zip(&totals).all(|(class, &total)| class != name || total == 0.0);
    let lacking_basophil = card.position("basophil").filter(|_| lack("basophil"));
    let one = |_| {
        let example = &examples[random.sample(&weights)];
        let class = &*card.classes[example.label];
        let fault = views::fault_for(class, card, lack, stand_ins, random);
        let varied = unvaried == 0.0 || !random.random_bool(unvaried);
        if let Some(label) = lacking_basophil
            && DONORS.contains(&class)
            && random.random_bool(STAND_IN_BASOPHILS)
        {
            return Draw { label, making: Making::Basophil, varied, ..plain(example, random) };
        }
        let graft =
            Graft::of(class).filter(|graft| varied && fault.is_none() && random.random_bool(graft.share));
        let makes_basophil = class == "basophil" && random.random::<f32>() < MADE_BASOPHILS;
        let mut find = |suits: &dyn Fn(&Example, &str) -> bool| {
            let suits = |other: &&Example| suits(other, &card.classes[other.label]);
            (0..TRIES).find_map(|_| examples.choose(random).filter(suits))
        };
        let other =
            find(&|other, class| other.dataset == example.dataset && class != PLATELET).unwrap_or(example);
        let (cells, making) = if let Some(graft) = graft
            && let Some(host) = find(&|_, class| class == HOST)
        {
            ([host, example], Making::Graft(graft))
        } else if makes_basophil && let Some(donor) = find(&|_, class| DONORS.contains(&class)) {
            ([donor, other], Making::Basophil)
        } else {
            ([example, other], Making::Real)
        };
        Draw { slots: cells.map(|cell| cell.slot), fault, making, varied, ..plain(example, random) }
    };
    Ok((0..count).map(one).collect())
}

impl Draw {
    /// What the cell network is shown, from the pixels of the two slots.
    fn scene(&self, card: &Card, centred: Centred, pixels: &[Vec<[u8; 4]>]) -> Scene {
        let Self { fault, making, varied, .. } = *self;
        let subject = Subject { class: &card.classes[self.label], fault, making, varied };
        let specimens = [0, 1].map(|cell| Specimen::new(&pixels[cell]));
        views::view(centred, specimens, subject, &mut Pcg64Mcg::seed_from_u64(self.seed))
    }

    /// The position of the logit that should be highest.
    pub fn target(&self, card: &Card) -> usize {
        self.fault.and_then(|fault| card.output_of(fault)).unwrap_or(self.label)
    }
}

/// The cell network's views, with their masks.
pub fn scenes(card: &Card, centred: Centred, shelf: &Shelf, draws: &[Draw]) -> Result<Vec<Scene>> {
    let pixels = read(shelf, draws, 2)?;
    Ok(draws
        .par_iter()
        .zip(pixels.par_chunks(2))
        .map(|(draw, pixels)| draw.scene(card, centred, pixels))
        .collect())
}

/// Reads the pictures of some draws, and returns what writes each one's input.
pub fn filler<'a>(
    card: &'a Card,
    shelf: &Shelf,
    draws: &'a [Draw],
) -> Result<impl Fn(usize, &mut [f32]) + Sync + use<'a>> {
    let needed = if let Preprocessing::Whole(_) = card.preprocessing { 1 } else { 2 };
    let pixels = read(shelf, draws, needed)?;
    Ok(move |index: usize, values: &mut [f32]| {
        let (draw, pixels) = (draws[index], &pixels[needed * index..]);
        match card.preprocessing {
            Preprocessing::Whole(whole) => {
                whole.fill(&pixels[0], &View::random(&mut Pcg64Mcg::seed_from_u64(draw.seed)), values)
            }
            Preprocessing::Centred(centred) if draw.fault == Some(Doubt::NoCell) => {
                outliner::fill(&draw.scene(card, centred, pixels).densities, values)
            }
            Preprocessing::Centred(centred) => draw.scene(card, centred, pixels).fill(values),
        }
    })
}

/// The first `slots` pictures of each draw.
fn read(shelf: &Shelf, draws: &[Draw], slots: usize) -> Result<Vec<Vec<[u8; 4]>>> {
    draws.iter().flat_map(|draw| &draw.slots[..slots]).map(|&slot| shelf.read(slot)).collect()
}
