//! A cell as a network sees it.

use image::RgbImage;
use leukos_nn::Shape;
use serde::{Deserialize, Serialize};

use super::density::{Window, blank_ring, standardise};
use super::specimen::{NUCLEUS, Specimen};
use super::{Framing, Outline};
use crate::Result;

mod whole;
pub(super) use whole::{View, Whole};

/// A cell in a field is cut out this many diameters wide for a network that takes whole pictures.
const LOOSE_CROP: f32 = 2.8;

/// How a model wants its cells.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub(super) enum Preprocessing {
    Whole(Whole),
    Centred(Centred),
}

/// A square around the cell, in densities that are standardised by its nucleus.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Centred {
    pub side: usize,
    /// The square's side in diameters of [`Outline::core`].
    pub width: f32,
    /// The orientations whose answers are averaged, from 1 to 8.
    pub views: usize,
}

impl Preprocessing {
    pub fn shape(&self) -> Shape {
        match *self {
            Self::Whole(whole) => whole.shape(),
            Self::Centred(Centred { side, .. }) => Shape { height: side, width: side, channels: 3 },
        }
    }

    pub fn views(&self) -> usize {
        if let Self::Centred(centred) = self { centred.views.clamp(1, 8) } else { 1 }
    }

    /// What [`Preprocessing::fill`] needs of a cell.
    pub fn prepare(&self, photo: &RgbImage, cell: &Outline, framing: Framing) -> Result<Vec<[u8; 4]>> {
        match self {
            Self::Centred(centred) => centred.cut(photo, cell, centred.side),
            Self::Whole(whole) if framing == Framing::Crop => whole.prepare(photo),
            Self::Whole(whole) => {
                whole.prepare(&cell.bounds().scaled(LOOSE_CROP).cut(photo, whole.side, cell.light.0)?)
            }
        }
    }

    /// Writes the network's input for one of the views.
    pub fn fill(&self, pixels: &[[u8; 4]], view: usize, values: &mut [f32]) {
        match self {
            Self::Whole(whole) => whole.fill(pixels, &View::AS_TAKEN, values),
            Self::Centred(centred) => centred.fill(Specimen::new(pixels), view, values),
        }
    }
}

impl Centred {
    /// The side that is kept for training, which leaves room to turn and shrink the cell.
    pub fn roomy_side(&self) -> usize {
        self.side + self.side / 3 * 2
    }

    /// A specimen of `side` pixels at the network's magnification.
    pub fn cut(&self, photo: &RgbImage, cell: &Outline, side: usize) -> Result<Vec<[u8; 4]>> {
        let window: Window = cell.core().scaled(self.width.clamp(0.1, 10.0) * side as f32 / self.side as f32);
        let mut densities = cell.light.cut(photo, window, side)?;
        blank_ring(&mut densities);
        Ok(Specimen::encode(&densities, cell.levels(window, side).into_iter()))
    }

    fn fill(&self, specimen: Specimen, view: usize, values: &mut [f32]) {
        let (margin, last) = ((specimen.side - self.side) / 2, self.side - 1);
        // Each view differs from the one before it as much as it can.
        let [transposed, across, down] =
            [0, 7, 5, 2, 6, 1, 3, 4].map(|bits| [1, 2, 4].map(|bit| bits & bit != 0))[view];
        let mut turned = Vec::with_capacity(self.side * self.side);
        for y in 0..self.side {
            turned.extend((0..self.side).map(|x| {
                let [x, y] = [if across { last - x } else { x }, if down { last - y } else { y }];
                let [x, y] = if transposed { [y, x] } else { [x, y] };
                specimen.pixels[(margin + y) * specimen.side + margin + x]
            }));
        }
        standardise(&Specimen::new(&turned).densities(), specimen.mean(NUCLEUS), values);
    }
}
