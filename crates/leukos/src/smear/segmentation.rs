//! Masks and overlays as image files.

use std::path::{Path, PathBuf};

use image::codecs::png::PngEncoder;
use image::{ExtendedColorType, ImageEncoder, RgbImage};
use leukos_io::{
    PHOTO_EXTENSIONS, PendingFile, distinct_names, find_files, is_colour, protect_inputs, read_photo,
};

use super::Nucleus;
use crate::batch::for_each_chunk;
use crate::{Error, Mask, Progress, Result, Skipped};

const OUTLINE: [u8; 3] = [255, 235, 60];
const ROC_TINT: [u8; 3] = [0, 220, 210];

/// Images to write beside the masks, each kind in a folder of its own name.
#[derive(Clone, Copy, Debug, Default)]
pub struct Extras {
    /// The nucleus's convex hull.
    pub hull: bool,
    /// The hull without the nucleus.
    pub roc: bool,
    /// The picture with the nucleus outlined and the ROC tinted.
    pub overlay: bool,
}

/// Writes `folder/<stem>.png` for each picture: 255 on the nucleus and 0 elsewhere.
pub fn segment_files(
    inputs: &[PathBuf],
    folder: &Path,
    extras: Extras,
    progress: &dyn Progress,
) -> Result<Vec<Skipped>> {
    let mut files = find_files(inputs, PHOTO_EXTENSIONS)?;
    files.retain(|file| {
        !is_earlier_output(file, folder) || inputs.iter().any(|input| input == file || input == folder)
    });
    let kinds = [("", true), ("hull", extras.hull), ("roc", extras.roc), ("overlay", extras.overlay)];
    let paths_for = |name: String| {
        kinds.map(|(kind, wanted)| wanted.then(|| folder.join(kind).join(format!("{name}.png"))))
    };
    let outputs: Vec<_> = distinct_names(&files, "_").into_iter().map(paths_for).collect();
    protect_inputs(&files, &outputs.iter().flatten().flatten().collect::<Vec<_>>())?;

    let draw = |path: &Path| {
        let photo = read_photo(path)?;
        let nucleus = Nucleus::find(&photo).unwrap_or_else(|| {
            progress.note(&format!("No nucleus in {}: its mask is empty.", path.display()));
            let nothing = Mask::empty(photo.width() as usize, photo.height() as usize);
            Nucleus { mask: nothing.clone(), hull: nothing, pieces: 0 }
        });
        let binary = |mask: &Mask| {
            png(&mask.pixels.iter().map(|&set| 255 * u8::from(set)).collect::<Vec<_>>(), photo.dimensions())
        };
        let images = [
            Some(binary(&nucleus.mask)),
            extras.hull.then(|| binary(&nucleus.hull)),
            extras.roc.then(|| binary(&nucleus.roc())),
            extras.overlay.then(|| {
                png(&overlay(photo.clone(), &nucleus.layers().collect::<Vec<_>>()), photo.dimensions())
            }),
        ];
        images.into_iter().flatten().collect::<Result<Vec<_>>>()
    };
    for_each_chunk("Segmenting", &files, progress, draw, |chunk| {
        for (index, images) in chunk {
            for (path, image) in outputs[index].iter().flatten().zip(images) {
                PendingFile::create(path)?.with(&image)?.commit_unsynced()?;
            }
        }
        Ok(())
    })
}

/// A mask or an overlay in `folder`, which a search of a folder above it also finds.
fn is_earlier_output(file: &Path, folder: &Path) -> bool {
    let within = |folder: &Path| {
        folder
            .canonicalize()
            .is_ok_and(|folder| file.canonicalize().is_ok_and(|file| file.starts_with(folder)))
    };
    within(&folder.join("overlay")) || (within(folder) && is_colour(file) == Some(false))
}

/// Encodes grey or RGB bytes, whichever fits the size.
pub(crate) fn png(bytes: &[u8], (width, height): (u32, u32)) -> Result<Vec<u8>> {
    let colour = if bytes.len() == width as usize * height as usize {
        ExtendedColorType::L8
    } else {
        ExtendedColorType::Rgb8
    };
    let mut encoded = Vec::new();
    PngEncoder::new(&mut encoded).write_image(bytes, width, height, colour).map_err(Error::internal)?;
    Ok(encoded)
}

/// Draws [`Nucleus::layers`] on a picture of the same size.
pub(crate) fn overlay(mut photo: RgbImage, layers: &[u8]) -> RgbImage {
    let width = photo.width() as usize;
    for (position, pixel) in photo.pixels_mut().enumerate() {
        let neighbours =
            [position.wrapping_sub(1), position + 1, position.wrapping_sub(width), position + width];
        match layers[position] {
            255 if neighbours.iter().any(|&other| layers.get(other) != Some(&255)) => pixel.0 = OUTLINE,
            128 => pixel.0 = std::array::from_fn(|channel| pixel[channel].midpoint(ROC_TINT[channel])),
            _ => {}
        }
    }
    photo
}
