//! Finding white cells in a picture and outlining each: two small networks.

use std::path::Path;

use image::RgbImage;
use leukos_nn::{Description, Layer, Network, Operation, Pool, Precision, Stored};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::density::Window;
use super::raster::distance;
use crate::Result;

mod edge;
pub(super) mod finder;
mod outline;
pub(super) mod outliner;

use finder::Spot;
pub use outline::Outline;

/// The finder's name among the attachments of the outliner's file.
const FINDER: &str = "finder";
/// In a crop, a second cell that is less than this many diameters farther from the middle makes a pair.
const PAIR: f32 = 0.3;

/// Finds white cells, and outlines their nuclei and cytoplasm.
pub struct Segmenter {
    finder: Pool,
    outliner: Pool,
    pub(super) origin: Origin,
}

/// What a picture shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    /// A microscope's field, with any number of white cells.
    Field,
    /// One cell, near its middle.
    Crop,
}

/// What a segmenter learned from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Origin {
    pub datasets: Vec<String>,
    /// Of the pictures and the seed.
    pub fingerprint: u64,
}

impl Segmenter {
    pub(super) fn new([finder, outliner]: [Network; 2], origin: Origin) -> Self {
        Self { finder: Pool::rounded(finder), outliner: Pool::rounded(outliner), origin }
    }

    /// The one in a model file, or with `None` in the built-in model.
    pub fn open(model: Option<&Path>) -> Result<Self> {
        super::model::ModelFile::open(model)?.segmenter()
    }

    pub(super) fn to_bytes(&self) -> Result<Vec<u8>, leukos_nn::Error> {
        let stored = |pool: &Pool| Stored::new(pool.network().clone(), self.origin.clone());
        let attachments = [(FINDER.into(), stored(&self.finder).to_bytes(Precision::Half)?)].into();
        Stored { attachments, ..stored(&self.outliner) }.to_bytes(Precision::Half)
    }

    pub(super) fn from_bytes(bytes: &[u8]) -> Result<Self, leukos_nn::Error> {
        let outliner = Stored::<Origin>::from_bytes(bytes)?;
        let finder =
            Stored::<Origin>::from_bytes(outliner.attachments.get(FINDER).map_or(&[], |bytes| bytes))?;
        let shapes = |network: &Network| [network.description().input, network.output()];
        if [shapes(&finder.network), shapes(&outliner.network)] != [finder::SHAPES, outliner::SHAPES] {
            return Err(leukos_nn::Error::Damaged("its segmenter has the wrong shape".into()));
        }
        Ok(Self::new([finder.network, outliner.network], outliner.metadata))
    }

    /// The finder and the outliner.
    pub(crate) fn networks(&self) -> [&Network; 2] {
        [self.finder.network(), self.outliner.network()]
    }

    /// Every white cell in a field of any magnification, from the top down; or the one white cell or
    /// platelet that a crop is meant to show, however tightly it is cut.
    pub fn cells(&self, photo: &RgbImage, framing: Framing) -> Result<Vec<Outline>> {
        match framing {
            Framing::Field => self.in_field(photo),
            Framing::Crop => self.in_crop(photo).map(Vec::from_iter),
        }
    }

    fn in_field(&self, photo: &RgbImage) -> Result<Vec<Outline>> {
        let spots = finder::in_field(&self.finder, photo)?;
        let outlines = spots.par_iter().map(|spot| self.outline(photo, spot)).collect::<Result<Vec<_>>>()?;
        let mut cells: Vec<Outline> = Vec::new();
        for outline in outlines.into_iter().flatten() {
            if !cells.iter().any(|surer| surer.is_same_cell(&outline)) {
                cells.push(outline);
            }
        }
        cells.sort_by(|a, b| a.centroid()[1].total_cmp(&b.centroid()[1]));
        Ok(cells)
    }

    fn in_crop(&self, photo: &RgbImage) -> Result<Option<Outline>> {
        let spots = finder::in_crop(&self.finder, photo)?;
        let offset = |spot: &Spot| distance(spot.centre, Window::whole(photo).centre);
        for (rank, spot) in spots.iter().enumerate() {
            let Some(outline) = self.outline(photo, spot)? else { continue };
            let mut paired = false;
            let is_rival =
                |other: &&Spot| other.is_sure() && offset(other) < offset(spot) + PAIR * spot.diameter;
            for other in spots[rank + 1..].iter().filter(is_rival) {
                paired |= self.outline(photo, other)?.is_some_and(|other| !outline.is_same_cell(&other));
            }
            // A tight crop touches its cell, which says nothing of the field's edge.
            return Ok(Some(Outline { paired, small: spot.platelet, at_edge: false, ..outline }));
        }
        Ok(None)
    }

    pub(super) fn is_narrower(&self, photo: &RgbImage, cell: &Outline, width: f32) -> Result<Option<bool>> {
        finder::is_narrower(&self.finder, photo, cell.bounds(), cell.light, width)
    }

    fn outline(&self, photo: &RgbImage, spot: &Spot) -> Result<Option<Outline>> {
        outliner::outline(&self.outliner, photo, spot)
    }
}

/// A 3×3 convolution with batch norm and ReLU, named after its place in `network`.
fn block(network: &Description, channels: usize, stride: usize) -> Layer {
    let name = format!("conv{}", network.layers.len());
    let layer = Layer::new(&name, Operation::Convolution { kernel: 3, stride, groups: 1 }, channels);
    layer.normalised(name + ".norm").relu()
}

/// Halves the size, goes through `depth` layers in all, and returns the last connection.
fn descend(network: &mut Description, channels: usize, depth: usize) -> usize {
    (0..depth).for_each(|layer| _ = network.push(block(network, channels, if layer == 0 { 2 } else { 1 })));
    network.layers.len()
}

/// Doubles the size, and joins the connection `across` from the way down.
fn ascend(network: &mut Description, across: usize) {
    let (channels, index) = (network.layers[across - 1].channels, network.layers.len());
    network.push(Layer::convolution(format!("narrow{index}"), channels, 1));
    let below = network.push(Layer::new(format!("up{index}"), Operation::Upsample, 0));
    network.branch(across, Layer { residual: Some(below), ..block(network, channels, 1) });
}

fn sigmoid(logit: f32) -> f32 {
    1.0 / (1.0 + (-logit).exp())
}

/// The cross-entropy of a yes-or-no answer, and its gradient, each times `weight`.
fn logistic_loss(logit: f32, target: f32, weight: f32, gradient: &mut f32) -> f32 {
    *gradient = weight * (sigmoid(logit) - target);
    weight * (logit.max(0.0) - logit * target + (-logit.abs()).exp().ln_1p())
}
