//! Colour TIFFs that the picture decoder refuses: YCbCr, as scanners and JPEG compression store it, and palettes.

use std::io::{Cursor, Read, Seek};
use std::path::Path;

use image::metadata::Orientation;
use image::{DynamicImage, RgbImage};
use tiff::decoder::{Decoder, DecodingResult, Limits};
use tiff::tags::Tag;
use tiff::{ColorType, TiffResult};

use super::check_size;
use crate::stack::PaletteAsGrey;
use crate::{Context, Error, MOST_PIXELS, Result};

pub fn is_luma_chroma(file: impl Read + Seek) -> bool {
    matches!(Decoder::new(file).and_then(|mut tiff| tiff.colortype()), Ok(ColorType::YCbCr(8)))
}

/// `None` for any other file.
pub fn read(path: &Path, bytes: &[u8]) -> Result<Option<DynamicImage>> {
    let Ok(tiff) = Decoder::new(PaletteAsGrey::new(Cursor::new(bytes))) else { return Ok(None) };
    let mut limits = Limits::default();
    limits.decoding_buffer_size = 3 * MOST_PIXELS as usize;
    let mut tiff = tiff.with_limits(limits);
    let is_planar = tiff.get_tag_u32(Tag::PlanarConfiguration).is_ok_and(|planar| planar == 2);
    let palette = match (tiff.colortype(), tiff.get_tag_u16_vec(Tag::ColorMap)) {
        (Ok(ColorType::YCbCr(8)), _) if !is_planar => None,
        (Ok(ColorType::Gray(8)), Ok(palette)) if palette.len() == 3 * 256 => Some(palette),
        _ => return Ok(None),
    };
    let (width, height) = tiff.dimensions().decoding(path)?;
    check_size(path, width.into(), height.into())?;
    let orientation =
        tiff.get_tag_u32(Tag::Orientation).ok().and_then(|tag| Orientation::from_exif(tag as u8));
    let picture = RgbImage::from_raw(width, height, colours(tiff, palette).decoding(path)?);
    let mut picture =
        DynamicImage::from(picture.ok_or_else(|| Error::damaged(path, "it lacks some pixels"))?);
    picture.apply_orientation(orientation.unwrap_or(Orientation::NoTransforms));
    Ok(Some(picture))
}

fn colours(mut tiff: Decoder<impl Read + Seek>, palette: Option<Vec<u16>>) -> TiffResult<Vec<u8>> {
    let DecodingResult::U8(mut samples) = tiff.read_image()? else { return Ok(Vec::new()) };
    if let Some(palette) = palette {
        let colour = |index: u8| [0, 256, 512].map(|plane| (palette[plane + usize::from(index)] >> 8) as u8);
        return Ok(samples.into_iter().flat_map(colour).collect());
    }
    for pixel in samples.as_chunks_mut().0 {
        let [luma, blue, red] = pixel.map(f32::from);
        let [blue, red] = [blue - 128.0, red - 128.0];
        // JPEG's full-range BT.601, which is also TIFF's default.
        *pixel = [1.402 * red, -0.344_136 * blue - 0.714_136 * red, 1.772 * blue]
            .map(|chroma| (luma + chroma + 0.5) as u8);
    }
    Ok(samples)
}
