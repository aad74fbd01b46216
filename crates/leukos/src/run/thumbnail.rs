//! The small picture that a run keeps of each cell, with its footprint.

use image::{GrayImage, RgbImage, imageops};
use jpeg_encoder::{ColorType, Encoder, SamplingFactor};

use super::Footprint;
use crate::phase::Cell;
use crate::plot::phase_colour;
use crate::smear::{Nucleus, Outline, overlay, png};
use crate::{Error, Result};

const LONGEST_SIDE: u32 = 128;
/// Grey level 0 and one step of it. All patches share the scale, so they can be compared by eye.
pub const PHASE_RAD: [f32; 2] = [-1.0, 0.025];
/// A photo's side, in pixels and in diameters of its cell.
const PHOTO_SIDE: usize = 128;
const PHOTO_WIDTH: f32 = 1.7;
const JPEG_QUALITY: u8 = 88;

pub struct Thumbnail {
    /// A grey PNG of phase, or a JPEG of a photo.
    pub image: Vec<u8>,
    /// For a photo, a PNG of the same size: 255 nucleus, 128 ROC.
    pub layers: Option<Vec<u8>>,
    pub footprint: Footprint,
}

impl Thumbnail {
    pub fn of_object(Cell { patch, footprint, .. }: &Cell) -> Result<Self> {
        let levels = patch.values.iter().copied().map(phase_level).collect();
        let mut image = GrayImage::from_raw(patch.width as u32, patch.height as u32, levels)
            .ok_or_else(|| Error::internal("a patch has the wrong size"))?;
        if image.width() > LONGEST_SIDE {
            image = imageops::thumbnail(&image, LONGEST_SIDE, LONGEST_SIDE);
        }
        Ok(Self { image: png(&image, image.dimensions())?, layers: None, footprint: footprint.clone() })
    }

    pub fn of_cell(photo: &RgbImage, cell: &Outline) -> Result<Self> {
        let (picture, levels) = cell.portrait(photo, PHOTO_WIDTH, PHOTO_SIDE)?;
        let image = jpeg(&picture)?;
        let layers: Vec<u8> = Nucleus::of_levels(PHOTO_SIDE, &levels).layers().collect();
        let ([columns, rows], levels) = cell.patch(photo.dimensions());
        let footprint = Footprint::new(
            [photo.width() as usize, photo.height() as usize],
            [columns.start, rows.start],
            columns.len(),
            &levels,
        );
        Ok(Self { image, layers: Some(png(&layers, picture.dimensions())?), footprint })
    }
}

pub fn phase_level(phase: f32) -> u8 {
    ((phase - PHASE_RAD[0]) / PHASE_RAD[1] + 0.5) as u8
}

pub fn jpeg(picture: &RgbImage) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut encoder = Encoder::new(&mut bytes, JPEG_QUALITY);
    // Granules differ by colour.
    encoder.set_sampling_factor(SamplingFactor::R_4_4_4);
    encoder
        .encode(picture, picture.width() as u16, picture.height() as u16, ColorType::Rgb)
        .map_err(Error::internal)?;
    Ok(bytes)
}

/// What to draw on a photo's thumbnail.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(default)]
pub struct Overlays {
    /// The nucleus's outline.
    pub nucleus: bool,
    /// The outline of its convex hull.
    pub hull: bool,
    /// The hull without the nucleus, tinted.
    pub roc: bool,
}

/// An image for a page.
pub struct Picture {
    /// `image/png` or `image/jpeg`.
    pub media_type: &'static str,
    /// The encoded image.
    pub bytes: Vec<u8>,
}

impl Picture {
    pub(crate) fn of_levels(levels: impl Iterator<Item = u8>, size: (u32, u32)) -> Result<Self> {
        Ok(Self {
            media_type: "image/png",
            bytes: png(&levels.flat_map(phase_colour).collect::<Vec<_>>(), size)?,
        })
    }

    /// From a stored thumbnail.
    pub(crate) fn of_thumbnail(image: Vec<u8>, layers: Option<Vec<u8>>, overlays: Overlays) -> Result<Self> {
        let decode = |bytes: &[u8]| image::load_from_memory(bytes).map_err(Error::internal);
        match layers {
            None => {
                let levels = decode(&image)?.into_luma8();
                Self::of_levels(levels.iter().copied(), levels.dimensions())
            }
            Some(_) if overlays == Overlays::default() => Ok(Self { media_type: "image/jpeg", bytes: image }),
            Some(layers) => {
                let (photo, layers) = (decode(&image)?.into_rgb8(), decode(&layers)?.into_luma8());
                if photo.dimensions() != layers.dimensions() {
                    return Err(Error::request(
                        "a thumbnail in the run is damaged",
                        "analyse its pictures again",
                    ));
                }
                let drawn = overlay(photo, &layers, &[], overlays);
                Ok(Self { media_type: "image/png", bytes: png(&drawn, drawn.dimensions())? })
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn layers_of_another_size_are_refused() {
        let (layers, overlays) =
            (png(&[255; 64], (8, 8)).unwrap(), Overlays { nucleus: true, ..Overlays::default() });
        let drawn = |height| {
            Picture::of_thumbnail(jpeg(&RgbImage::new(8, height)).unwrap(), Some(layers.clone()), overlays)
        };
        assert!(drawn(8).is_ok() && drawn(9).is_err());
    }
}
