//! Single pictures: JPEG, PNG, BMP, WebP and TIFF.

use std::io::Cursor;
use std::path::Path;

use image::{DynamicImage, ImageDecoder, ImageError, ImageReader, RgbImage};

use crate::{Context, Error, MOST_PIXELS, Result, read_whole, tiff_file};

mod tiff;

/// Extensions by which photos are found in folders. HEIC cannot be read, and is here so that it is reported, not passed over.
pub const PHOTO_EXTENSIONS: &[&str] =
    &["jpg", "jpeg", "jpe", "jfif", "png", "bmp", "webp", "tif", "tiff", "btf", "heic", "heif"];

/// Reads a picture as upright 8-bit RGB. Transparent parts become white, like an empty slide.
pub fn read_photo(path: &Path) -> Result<RgbImage> {
    let mut picture = if tiff_file::is_tiff(path) { tiff::read(path)? } else { read_picture(path)? };
    if picture.color().bytes_per_pixel() == 2 * picture.color().channel_count() {
        picture = fill_sixteen_bits(picture);
    }
    if !picture.color().has_alpha() {
        return Ok(picture.into_rgb8());
    }
    let mut slide = image::RgbaImage::from_pixel(picture.width(), picture.height(), image::Rgba([255; 4]));
    image::imageops::overlay(&mut slide, &picture.into_rgba8(), 0, 0);
    Ok(DynamicImage::from(slide).into_rgb8())
}

/// Whether the file is a colour picture, judging by its header. `None` if that cannot be read as a
/// picture's.
pub fn is_colour(path: &Path) -> Option<bool> {
    if tiff_file::is_tiff(path) {
        return tiff::is_colour(path);
    }
    Some(
        ImageReader::open(path)
            .ok()?
            .with_guessed_format()
            .ok()?
            .into_decoder()
            .ok()?
            .color_type()
            .has_color(),
    )
}

/// Reads a picture that is no TIFF upright, with its own depth and channels.
pub(crate) fn read_picture(path: &Path) -> Result<DynamicImage> {
    let bytes = read_whole(path, "picture", 4)?;
    if bytes.starts_with(&[0xFF, 0xD8]) && !jpeg_is_whole(&bytes) {
        return Err(Error::damaged(path, "the JPEG ends before its last row"));
    }
    let mut decoder = open_decoder(path, &bytes)?;
    let (width, height) = decoder.dimensions();
    check_size(path, width.into(), height.into())?;
    let orientation = decoder.orientation().decoding(path)?;
    let mut picture = DynamicImage::from_decoder(decoder).decoding(path)?;
    picture.apply_orientation(orientation);
    Ok(picture)
}

fn open_decoder<'a>(path: &Path, bytes: &'a [u8]) -> Result<impl ImageDecoder + use<'a>> {
    let mut reader = ImageReader::new(Cursor::new(bytes)).with_guessed_format().reading(path)?;
    let mut limits = image::Limits::default();
    limits.max_alloc = Some(8 * MOST_PIXELS);
    reader.limits(limits);
    reader.into_decoder().map_err(|error| match error {
        ImageError::Unsupported(cause) => Error::unsuitable(
            path,
            format!("is not a picture that can be read ({cause})"),
            "save it as JPEG, PNG, BMP or TIFF",
        ),
        error => Error::damaged(path, error),
    })
}

pub(crate) fn check_size(path: &Path, width: u64, height: u64) -> Result<()> {
    match width.saturating_mul(height) {
        0 => Err(Error::unsuitable(path, "holds an image with no pixels", "export it again")),
        1..=MOST_PIXELS => Ok(()),
        _ => {
            let problem = format!(
                "is {width}×{height} pixels, past the limit of {} megapixels",
                MOST_PIXELS / 1_000_000
            );
            Err(Error::unsuitable(path, problem, "cut it into tiles"))
        }
    }
}

/// The decoder fills a cut-off JPEG with grey, so look for the end marker after the first scan. The
/// segments before it are skipped, since they may hold a whole thumbnail.
fn jpeg_is_whole(bytes: &[u8]) -> bool {
    const START_OF_SCAN: u8 = 0xDA;
    let mut rest = &bytes[2..];
    loop {
        rest = match rest {
            [0xFF, START_OF_SCAN, scan @ ..] => {
                return scan.windows(2).rev().any(|marker| marker == [0xFF, 0xD9]);
            }
            [0xFF, 0xC0..=0xFE, high, low, ..] => {
                rest.get(2 + usize::from(u16::from_be_bytes([*high, *low]))..).unwrap_or(&[])
            }
            [_, after @ ..] => after,
            [] => return false,
        }
    }
}

/// Cameras store 10, 12 or 14 bits in 16. A lit slide reaches the top bit that is in use.
fn fill_sixteen_bits(picture: DynamicImage) -> DynamicImage {
    let mut pixels = picture.into_rgba16();
    let brightest = pixels.pixels().flat_map(|pixel| &pixel.0[..3]).max().copied().unwrap_or(0);
    let spare_bits = (brightest.leading_zeros() & !1).min(8);
    let full = u32::from(u16::MAX >> spare_bits);
    for value in pixels.pixels_mut().flat_map(|pixel| &mut pixel.0[..3]) {
        *value = (u32::from(*value) * u32::from(u16::MAX) / full) as u16;
    }
    pixels.into()
}
