//! Masks and overlays as image files.

use std::path::{Path, PathBuf};

use image::codecs::png::PngEncoder;
use image::{ExtendedColorType, GrayImage, ImageEncoder, RgbImage};
use leukos_io::{
    PHOTO_EXTENSIONS, PendingFile, distinct_names, find_files, is_colour, protect_inputs, read_photo,
    remove_abandoned,
};
use rayon::prelude::*;

use super::nucleus::ROC;
use super::specimen::{CYTOPLASM, NUCLEUS};
use super::{Cell, Classifier, Framing, Nucleus, Photos};
use crate::batch::for_each_chunk;
use crate::{Error, Overlays, Progress, Result, Skipped};

const NUCLEUS_LINE: [u8; 3] = [255, 235, 60];
const CELL_LINE: [u8; 3] = [0, 90, 180];
const HULL_LINE: [u8; 3] = [20, 20, 20];
const ROC_TINT: [u8; 3] = [0, 220, 210];

/// How cells are outlined.
#[derive(Clone, Debug)]
pub enum Method {
    /// By a model, whose masks show the cells that [`analyze`](crate::analyze) finds.
    Learned {
        /// `None` is the built-in model.
        model: Option<PathBuf>,
        /// Whether every white cell is outlined, or the one in the middle.
        framing: Framing,
    },
    /// By the second paper's threshold, which gives the nucleus alone.
    Paper,
}

/// Images to write beside the masks, each kind in a folder of its own name.
#[derive(Clone, Copy, Debug, Default)]
pub struct Extras {
    /// The nucleus's convex hull.
    pub hull: bool,
    /// The hull without the nucleus.
    pub roc: bool,
    /// The picture with the cell and its nucleus outlined, and the ROC tinted.
    pub overlay: bool,
}

/// Writes `folder/<stem>.png` for each picture: 255 on nuclei, 128 on cytoplasm and 0 elsewhere.
pub fn segment_files(
    inputs: &[PathBuf],
    folder: &Path,
    method: &Method,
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
    let all_outputs = Vec::from_iter(outputs.iter().flatten().flatten());
    protect_inputs(&files, &all_outputs)?;
    remove_abandoned(&all_outputs);

    let draw = |index: usize, cells: Option<&[(Cell, Size)]>| {
        let (path, with_hull) = (&files[index], extras.hull || extras.roc || extras.overlay);
        let (size, [mask, layers]) = levels(Photos::Files(&files), index, cells, with_hull)?;
        if !mask.contains(&NUCLEUS) {
            progress.note(&format!("No nucleus in {}: its mask is empty.", path.display()));
        }
        let binary = |is_set: fn(u8) -> bool| {
            png(&layers.iter().map(|&layer| 255 * u8::from(is_set(layer))).collect::<Vec<_>>(), size)
        };
        let images = [
            Some(png(&mask, size)),
            extras.hull.then(|| binary(|layer| layer > 0)),
            extras.roc.then(|| binary(|layer| layer == ROC)),
            extras.overlay.then(|| {
                let wanted = Overlays { nucleus: true, hull: false, roc: true };
                png(&overlay(read_photo(path)?, &layers, &mask, wanted), size)
            }),
        ];
        images.into_iter().flatten().collect::<Result<Vec<_>>>()
    };
    let write = |chunk: Vec<(usize, Vec<Vec<u8>>)>| {
        let images = chunk
            .into_par_iter()
            .flat_map_iter(|(index, images)| outputs[index].iter().flatten().zip(images));
        images.try_for_each(|(path, image)| {
            Ok(PendingFile::one_of_many(path)?.with(&image)?.commit_unsynced()?)
        })
    };
    let Method::Learned { model, framing } = method else {
        return for_each_chunk("Segmenting", &files, progress, |index| draw(index, None), write);
    };
    Classifier::open(model.as_deref())?.for_each_chunk(
        "Segmenting",
        (Photos::Files(&files), *framing),
        progress,
        |photo, _| Ok(photo.dimensions()),
        |chunk| {
            let drawn = chunk.par_iter().map(|(index, cells)| Ok((*index, draw(*index, Some(cells))?)));
            write(drawn.collect::<Result<_>>()?)
        },
    )
}

/// Each picture's mask, as [`segment_files`] writes it; without a classifier, by the paper's threshold. A file that cannot be read is an error.
pub fn masks(
    photos: Photos,
    by: Option<(&mut Classifier, Framing)>,
    progress: &dyn Progress,
) -> Result<Vec<GrayImage>> {
    let mask = |index: usize, cells: Option<&[(Cell, Size)]>| {
        let ((width, height), [mask, _]) = levels(photos, index, cells, false)?;
        GrayImage::from_raw(width, height, mask).ok_or_else(|| Error::internal("a mask has the wrong size"))
    };
    let Some((classifier, framing)) = by else {
        return (0..photos.names().len())
            .into_par_iter()
            .map(|index| progress.check().and_then(|()| mask(index, None)))
            .collect();
    };
    let mut all = Vec::new();
    let skipped = classifier.for_each_chunk(
        "Segmenting",
        (photos, framing),
        progress,
        |photo, _| Ok(photo.dimensions()),
        |chunk| {
            chunk
                .par_iter()
                .map(|(index, cells)| mask(*index, Some(cells)))
                .collect::<Result<Vec<_>>>()
                .map(|masks| all.extend(masks))
        },
    )?;
    skipped.first().map_or(Ok(all), |file| Err(Error::request(&file.error, "or leave that file out")))
}

/// A picture's width and height.
type Size = (u32, u32);

/// A picture's size, its mask, and its [`Nucleus::layers`] if they are wanted: from its cells, or else by the paper's threshold.
fn levels(
    photos: Photos,
    index: usize,
    cells: Option<&[(Cell, Size)]>,
    with_hull: bool,
) -> Result<(Size, [Vec<u8>; 2])> {
    if let Some(cells @ &[(_, size), ..]) = cells {
        return Ok((size, learned(cells, size, with_hull)));
    }
    let photo = photos.read(index)?;
    let size = photo.dimensions();
    Ok((size, cells.map_or_else(|| thresholded(&photo), |none| learned(none, size, with_hull))))
}

fn learned(cells: &[(Cell, Size)], size: Size, with_hull: bool) -> [Vec<u8>; 2] {
    let mut images =
        [true, with_hull].map(|wanted| vec![0; usize::from(wanted) * size.0 as usize * size.1 as usize]);
    for (cell, _) in cells {
        let ([columns, rows], patch) = cell.outline.patch(size);
        let layers =
            with_hull.then(|| Nucleus::of_levels(columns.len(), &patch).layers().collect::<Vec<_>>());
        for (image, levels) in images.iter_mut().zip([Some(&*patch), layers.as_deref()].into_iter().flatten())
        {
            let rows = image.chunks_mut(size.0 as usize).skip(rows.start);
            for (row, levels) in rows.zip(levels.chunks(columns.len().max(1))) {
                row[columns.start..]
                    .iter_mut()
                    .zip(levels)
                    .for_each(|(pixel, &level)| *pixel = level.max(*pixel));
            }
        }
    }
    images
}

fn thresholded(photo: &RgbImage) -> [Vec<u8>; 2] {
    let layers =
        Nucleus::find(photo).map_or_else(|| vec![0; photo.len() / 3], |nucleus| nucleus.layers().collect());
    [layers.iter().map(|&layer| if layer == NUCLEUS { layer } else { 0 }).collect(), layers]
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

/// Draws [`Nucleus::layers`] and the edge of a mask's cytoplasm on a picture of the same size. `mask` may be empty.
pub(crate) fn overlay(mut photo: RgbImage, layers: &[u8], mask: &[u8], wanted: Overlays) -> RgbImage {
    let width = photo.width() as usize;
    for (position, pixel) in photo.pixels_mut().enumerate() {
        let neighbours =
            [position.wrapping_sub(1), position + 1, position.wrapping_sub(width), position + width];
        let is_edge = |image: &[u8], level: u8| {
            image.get(position) == Some(&level)
                && neighbours.iter().any(|&other| image.get(other) < Some(&level))
        };
        if wanted.hull
            && (layers[position] > 0)
            && neighbours.iter().any(|&other| layers.get(other) < Some(&ROC))
            && !(wanted.nucleus && layers[position] == NUCLEUS)
        {
            pixel.0 = HULL_LINE;
        } else if wanted.nucleus && is_edge(layers, NUCLEUS) {
            pixel.0 = NUCLEUS_LINE;
        } else if is_edge(mask, CYTOPLASM) {
            pixel.0 = CELL_LINE;
        } else if wanted.roc && layers[position] == ROC {
            pixel.0 = std::array::from_fn(|channel| pixel[channel].midpoint(ROC_TINT[channel]));
        }
    }
    photo
}
