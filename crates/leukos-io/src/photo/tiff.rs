//! A photo in a TIFF: in any colour model, or as three pages of red, green and blue, as ImageJ and OME keep deep ones.

use std::path::Path;

use image::metadata::Orientation;
use image::{DynamicImage, ImageBuffer, RgbImage, RgbaImage};
use tiff::ColorType;
use tiff::decoder::DecodingResult;
use tiff::tags::Tag;

use super::check_size;
use crate::stack::TiffMetadata;
use crate::tiff_file::{self, Tiff};
use crate::{Context, Error, Result};

/// The mean step between neighbours in a photo's palette is above this. A table for display runs smoothly.
const SMOOTH_STEP: u32 = 10;

type Palette = [[u8; 3]; 256];

fn palette(tiff: &mut Tiff) -> Option<Palette> {
    let levels = tiff.get_tag_u16_vec(Tag::ColorMap).ok().filter(|levels| levels.len() == 3 * 256)?;
    Some(std::array::from_fn(|index| [0, 256, 512].map(|plane| (levels[plane + index] >> 8) as u8)))
}

pub fn is_colour(path: &Path) -> Option<bool> {
    let mut tiff = tiff_file::open(path).ok()?;
    Some(match tiff.colortype().ok()? {
        // Three or four frames of floats, saved without saying so, look like the channels of one picture.
        ColorType::RGB(bits) | ColorType::RGBA(bits) | ColorType::CMYK(bits) | ColorType::YCbCr(bits) => {
            bits <= 16
        }
        _ => palette(&mut tiff).is_some_and(|colours| {
            let step = |[a, b]: &[[u8; 3]; 2]| {
                (0..3).map(|channel| u32::from(a[channel].abs_diff(b[channel]))).sum::<u32>()
            };
            colours.array_windows().map(step).sum::<u32>() > 256 * SMOOTH_STEP
        }),
    })
}

/// The directories that hold the picture: the largest, since the others are previews and labels.
fn directories(path: &Path, tiff: &mut Tiff) -> Result<Vec<usize>> {
    let channels = TiffMetadata::read(tiff).map_or(1, |metadata| metadata.channels.len());
    let size = |directory: usize| {
        let (width, height) = tiff.seek_to_image(directory).and_then(|()| tiff.dimensions())?;
        Ok((u64::from(width) * u64::from(height), tiff.colortype()?.num_samples(), directory))
    };
    let (directories, _) = tiff_file::walk(path, &mut tiff_file::open(path)?)?;
    let mut pages = directories.into_iter().map(size).collect::<tiff::TiffResult<Vec<_>>>().decoding(path)?;
    let largest = pages.iter().map(|page| page.0).max();
    pages.retain(|page| Some(page.0) == largest);
    match pages[..] {
        [] => Err(Error::damaged(path, "it holds only previews")),
        [(.., whole)] => Ok(vec![whole]),
        [(_, 1, red), (_, 1, green), (_, 1, blue)] if channels == 3 => Ok(vec![red, green, blue]),
        _ => Err(Error::unsuitable(path, "holds several pictures", "save each as a file of its own")),
    }
}

pub fn read(path: &Path) -> Result<DynamicImage> {
    let mut tiff = tiff_file::open(path)?;
    let (mut bytes, mut deep, mut planes, mut size) = (Vec::new(), Vec::new(), 0, (0, 0));
    for directory in directories(path, &mut tiff)? {
        size = tiff.seek_to_image(directory).and_then(|()| tiff.dimensions()).decoding(path)?;
        check_size(path, size.0.into(), size.1.into())?;
        if !tiff.colortype().decoding(path)?.bit_depth().is_multiple_of(8) {
            return Err(Error::unsuitable(
                path,
                "packs its values into parts of bytes",
                "save it as 8- or 16-bit RGB",
            ));
        }
        let (samples, own_planes) = tiff_file::samples(&mut tiff).decoding(path)?;
        planes += own_planes;
        match samples {
            DecodingResult::U8(samples) => bytes.push(samples),
            DecodingResult::U16(samples) => deep.push(samples),
            samples => deep.push(sixteen_bits(tiff_file::floats(samples))),
        }
    }
    let picture = if deep.is_empty() {
        let model = (tiff.colortype().decoding(path)?, palette(&mut tiff).filter(|_| planes == 1));
        of_bytes(size, interleaved(bytes, planes), model)
    } else {
        rgb(size, interleaved(deep, planes), first_three)
            .and_then(|samples| ImageBuffer::from_raw(size.0, size.1, samples).map(DynamicImage::ImageRgb16))
    };
    let mut picture = picture.ok_or_else(|| Error::damaged(path, "it lacks some pixels"))?;
    let orientation =
        tiff.get_tag_u32(Tag::Orientation).ok().and_then(|tag| Orientation::from_exif(tag as u8));
    picture.apply_orientation(orientation.unwrap_or(Orientation::NoTransforms));
    Ok(picture)
}

/// Real numbers run to about 1, or else they are a camera's counts.
fn sixteen_bits(values: Vec<f32>) -> Vec<u16> {
    let scale = if values.iter().any(|&value| value > 4.0) { 1.0 } else { f32::from(u16::MAX) };
    values.into_iter().map(|value| (scale * value + 0.5) as u16).collect()
}

fn interleaved<T: Copy>(mut pages: Vec<Vec<T>>, planes: usize) -> Vec<T> {
    if planes == 1 {
        return pages.swap_remove(0);
    }
    let samples = pages.concat();
    let pixels = samples.len() / planes;
    (0..pixels * planes).map(|index| samples[index % planes * pixels + index / planes]).collect()
}

fn first_three<T: Copy>(pixel: &[T]) -> [T; 3] {
    pixel.first_chunk().copied().unwrap_or([pixel[0]; 3])
}

/// `None` unless each pixel has the same number of samples.
fn rgb<T>((width, height): (u32, u32), samples: Vec<T>, colour: impl Fn(&[T]) -> [T; 3]) -> Option<Vec<T>> {
    let pixels = width as usize * height as usize;
    (samples.len() >= pixels && samples.len().is_multiple_of(pixels))
        .then(|| samples.chunks(samples.len() / pixels).map(colour).collect::<Vec<_>>().into_flattened())
}

fn of_bytes(size: (u32, u32), samples: Vec<u8>, model: (ColorType, Option<Palette>)) -> Option<DynamicImage> {
    let colours = match model {
        (ColorType::RGB(_), _) => samples,
        (ColorType::RGBA(_), _) => return RgbaImage::from_raw(size.0, size.1, samples).map(Into::into),
        (ColorType::Gray(_), Some(palette)) => rgb(size, samples, |pixel| palette[usize::from(pixel[0])])?,
        (ColorType::CMYK(_) | ColorType::CMYKA(_), _) => rgb(size, samples, |inks| {
            let light = u16::from(255 - inks.get(3).unwrap_or(&0));
            first_three(inks).map(|ink| (u16::from(255 - ink) * light / 255) as u8)
        })?,
        (ColorType::YCbCr(_), _) => rgb(size, samples, |pixel| {
            let [luma, blue, red] = first_three(pixel).map(f32::from);
            let [blue, red] = [blue - 128.0, red - 128.0];
            // JPEG's full-range BT.601, which is also TIFF's default.
            [1.402 * red, -0.344_136 * blue - 0.714_136 * red, 1.772 * blue]
                .map(|chroma| (luma + chroma + 0.5) as u8)
        })?,
        _ => rgb(size, samples, first_three)?,
    };
    RgbImage::from_raw(size.0, size.1, colours).map(Into::into)
}
