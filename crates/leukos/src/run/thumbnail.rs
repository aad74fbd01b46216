//! The small picture that a run keeps of each cell.

use image::codecs::jpeg::JpegEncoder;
use image::{GrayImage, RgbImage, imageops};
use leukos_io::Frame;

use crate::smear::{Nucleus, png, resized};
use crate::{Error, Result};

const LONGEST_SIDE: u32 = 128;
/// Grey level 0 and one step of it. All patches share the scale, so they can be compared by eye.
pub const PHASE_RAD: [f32; 2] = [-1.0, 0.025];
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

    pub fn of_photo(photo: &RgbImage, nucleus: &Nucleus) -> Result<Self> {
        let longest = photo.width().max(photo.height());
        let [width, height] = [photo.width(), photo.height()]
            .map(|side| (u64::from(side) * u64::from(LONGEST_SIDE) / u64::from(longest)).max(1) as u32);
        let mut image = Vec::new();
        JpegEncoder::new_with_quality(&mut image, JPEG_QUALITY)
            .encode_image(&resized(photo, width, height)?)
            .map_err(Error::internal)?;
        let layers: Vec<u8> = nucleus.layers().collect();
        let nearest = |place: u32, small: u32, large: u32| {
            (2 * place as usize + 1) * large as usize / (2 * small as usize)
        };
        let small = GrayImage::from_fn(width, height, |x, y| {
            [layers[nearest(y, height, photo.height()) * photo.width() as usize
                + nearest(x, width, photo.width())]]
            .into()
        });
        Ok(Self { image, layers: Some(png(&small, (width, height))?) })
    }
}
