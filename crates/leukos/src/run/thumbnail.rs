//! The small picture that a run keeps of each cell.

use image::codecs::jpeg::JpegEncoder;
use image::{GrayImage, RgbImage, imageops};
use leukos_io::Frame;

use crate::smear::{Nucleus, Outline, png};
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
}

impl Thumbnail {
    pub fn of_patch(patch: &Frame) -> Result<Self> {
        let levels =
            patch.values.iter().map(|phase| ((phase - PHASE_RAD[0]) / PHASE_RAD[1] + 0.5) as u8).collect();
        let mut image = GrayImage::from_raw(patch.width as u32, patch.height as u32, levels)
            .ok_or_else(|| Error::internal("a patch has the wrong size"))?;
        if image.width() > LONGEST_SIDE {
            image = imageops::thumbnail(&image, LONGEST_SIDE, LONGEST_SIDE);
        }
        Ok(Self { image: png(&image, image.dimensions())?, layers: None })
    }

    pub fn of_cell(photo: &RgbImage, cell: &Outline) -> Result<Self> {
        let (picture, levels) = cell.portrait(photo, PHOTO_WIDTH, PHOTO_SIDE)?;
        let mut image = Vec::new();
        JpegEncoder::new_with_quality(&mut image, JPEG_QUALITY)
            .encode_image(&picture)
            .map_err(Error::internal)?;
        let layers: Vec<u8> = Nucleus::of_levels(PHOTO_SIDE, &levels).layers().collect();
        Ok(Self { image, layers: Some(png(&layers, picture.dimensions())?) })
    }
}
