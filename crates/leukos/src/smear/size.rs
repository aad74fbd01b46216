//! A cell's size among its neighbours. The cell network sees every cell at one width, and so hardly knows it.

use image::RgbImage;
use leukos_nn::most_likely;

use super::classes::{IMMATURE, PLATELET};
use super::model::Card;
use super::raster::quantile;
use super::{Cell, Doubt, Outline, Segmenter};
use crate::Result;

/// Widths against that of a usual white cell: no white cell is as narrow as the first, and most lymphocytes are narrower than the second.
const PLATELET_WIDTH: f32 = 16.0 / 30.0;
const LYMPHOCYTE_WIDTH: f32 = 28.0 / 30.0;
/// A cell with a smaller share of nucleus is neither a small lymphocyte nor a blast, so its size is not asked.
const COMPACT: f32 = 0.5;
/// A crop of fewer diameters shows so few red cells that any cell may seem large.
const TELLING_CROP: f32 = 1.8;
/// A small lymphocyte is at least this share of a monocyte's width.
const SPECK: f32 = 0.35;
/// The logits that a platelet gains or loses by its size, and that the other sizes are worth.
const PLATELET_EVIDENCE: f32 = 3.0;
const EVIDENCE: f32 = 2.0;

/// As far as it bears on a cell's class.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Size {
    Platelet,
    Small,
    Large,
    /// As large as some white cell.
    Untold,
}

impl Size {
    pub fn of(cell: &Outline, photo: &RgbImage, segmenter: &Segmenter, card: &Card) -> Result<Self> {
        let is_narrower = |width: f32| segmenter.is_narrower(photo, cell, width);
        if cell.small || (card.position(PLATELET).is_none() && is_narrower(PLATELET_WIDTH)? == Some(true)) {
            return Ok(Self::Platelet);
        }
        if cell.nucleus_share() <= COMPACT {
            return Ok(Self::Untold);
        }
        let is_loose = photo.width().min(photo.height()) as f32 > TELLING_CROP * cell.bounds().side;
        Ok(match is_narrower(LYMPHOCYTE_WIDTH)? {
            Some(true) => Self::Small,
            Some(false) if is_loose => Self::Large,
            _ => Self::Untold,
        })
    }

    /// Moves the network's logits, and returns the doubt that no class can answer for.
    pub fn weigh(self, card: &Card, logits: &mut [f32]) -> Option<Doubt> {
        let (platelet, blast) = (card.position(PLATELET), card.output_of(Doubt::BlastLike));
        let is_lymphocyte = card.position("lymphocyte") == Some(most_likely(&logits[..card.classes.len()]));
        let mut add = |output: Option<usize>, gain: f32| output.into_iter().for_each(|at| logits[at] += gain);
        add(platelet, if self == Self::Platelet { PLATELET_EVIDENCE } else { -PLATELET_EVIDENCE });
        match self {
            Self::Small => [blast, card.position(IMMATURE)].into_iter().for_each(|at| add(at, -EVIDENCE)),
            // A monocyte is meant to be large.
            Self::Large if is_lymphocyte => add(blast, EVIDENCE),
            _ => {}
        }
        (self == Self::Platelet && platelet.is_none()).then_some(Doubt::Small)
    }
}

/// Drops what has no name, and is too small beside the picture's named cells to be a white cell.
pub fn without_specks<T>(mut cells: Vec<(Cell, T)>) -> Vec<(Cell, T)> {
    let (width, is_named) =
        (|cell: &Cell| cell.outline.bounds().side, |cell: &Cell| cell.prediction.doubt.is_none());
    let usual = quantile(cells.iter().filter(|(cell, _)| is_named(cell)).map(|(cell, _)| width(cell)), 0.5);
    cells.retain(|(cell, _)| is_named(cell) || width(cell) >= SPECK * usual);
    cells
}
