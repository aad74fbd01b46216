//! The cleaned data: a picture of each cell that is kept, and a list of the others.

use std::collections::HashSet;
use std::io::{BufWriter, Seek, Write};
use std::path::{Path, PathBuf};

use leukos_io::{
    Array, Context, Element, PendingFolder, TableWriter, Value, extension, phase_tiff, write_arrays,
};
use rayon::prelude::*;

use super::{Export, file_names};
use crate::phase::{patch_side, square};
use crate::review::Verdicts;
use crate::run::cells::Place;
use crate::run::sources::Image;
use crate::smear::{Light, Window, png};
use crate::{Error, Kind, Progress, Record, Result, Run};

/// A cell is cut from its field this many of its own widths wide, which leaves red cells in sight.
const CROP_WIDTH: f32 = 2.6;
/// In a stack, a stained cell has this many pixels a side, and this many of its widths.
const STACKED_SIDE: usize = 128;
const STACKED_WIDTH: f32 = 1.7;
/// Cells that are looked up at once.
const BLOCK: usize = 1024;
const IMAGES_PER_THREAD: usize = 8;

/// Reads the images of `ids` in parallel, and hands `write` what `draw` makes of each cell, in order.
fn for_each_cell<T: Send>(
    run: &Run,
    ids: &[usize],
    progress: &dyn Progress,
    draw: impl Fn(&Place, &Image) -> Result<T> + Sync,
    mut write: impl FnMut(T) -> Result<()>,
) -> Result<()> {
    let mut sources = run.sources()?;
    for block in ids.chunks(BLOCK) {
        let places = block.iter().map(|&id| run.place(id)).collect::<Result<Vec<_>>>()?;
        let images = Vec::from_iter(places.chunk_by(|a, b| (&a.source, a.frame) == (&b.source, b.frame)));
        for images in images.chunks(IMAGES_PER_THREAD * rayon::current_num_threads()) {
            let opened =
                images.iter().map(|cells| sources.open(&cells[0].source)).collect::<Result<Vec<_>>>()?;
            let drawn = opened.into_par_iter().zip(images).map(|(source, cells)| {
                let image = source.read(&cells[0])?;
                cells.iter().map(|place| draw(place, &image)).collect::<Result<Vec<_>>>()
            });
            for cell in drawn.collect::<Result<Vec<_>>>()?.into_iter().flatten() {
                write(cell)?;
                progress.advance(1);
            }
            progress.check()?;
        }
    }
    Ok(())
}

/// The middle pixel of a cell's box, and the box's longer side.
fn extent(place: &Place) -> ([usize; 2], usize) {
    let [left, top, width, height] = place.footprint.bounds();
    ([left + width / 2, top + height / 2], width.max(height))
}

/// With no `side`, the photo's own pixels.
fn crop(photo: &image::RgbImage, place: &Place, widths: f32, side: Option<usize>) -> Result<image::RgbImage> {
    let (centre, width) = extent(place);
    let window = Window {
        centre: centre.map(|place| place as f32),
        side: ((widths * width as f32) as usize | 1) as f32,
    };
    window.cut(
        photo,
        side.unwrap_or(window.side as usize),
        Light::in_window(photo, window).map_or([255; 3], |light| light.0),
    )
}

/// Writes each of `ids` to `folder/<class>/`, and returns the files. A picture of one cell is copied as it is.
pub fn write_pictures(
    run: &Run,
    verdicts: &Verdicts,
    ids: &[usize],
    folder: &Path,
    progress: &dyn Progress,
) -> Result<Vec<PathBuf>> {
    let (names, classes) = (file_names(verdicts), folder_names(&verdicts.classes));
    let write = |id: usize, ending: &str, bytes: &[u8]| {
        let class = folder.join(&classes[verdicts.class(id)]);
        let file = class.join(format!("{}{ending}", names[verdicts.cells[id].file as usize]));
        std::fs::create_dir_all(&class).and_then(|()| std::fs::write(&file, bytes)).writing(&file)?;
        Ok(file)
    };
    if run.setting::<Record>("record")?.crops {
        let sources = run.sources()?;
        let copy = |&id: &usize| {
            let source = sources.path(&verdicts.catalogue.files[verdicts.cells[id].file as usize].0);
            progress.advance(1);
            progress.check()?;
            write(id, &format!(".{}", extension(&source)), &std::fs::read(&source).reading(&source)?)
        };
        return ids.iter().map(copy).collect();
    }
    let draw = |place: &Place, image: &Image| match image {
        Image::Photo(photo) => {
            let picture = crop(photo, place, CROP_WIDTH, None)?;
            write(place.id, &format!("_{}.png", place.id), &png(&picture, picture.dimensions())?)
        }
        Image::Phase(frame, optics) => {
            let (centre, width) = extent(place);
            let patch = square(frame, centre, patch_side(width, place.footprint.image, *optics));
            let bytes =
                phase_tiff(patch, optics.pixel_size_um, optics.wavelength_nm).map_err(Error::internal)?;
            write(place.id, &format!("_{}.tif", place.id), &bytes)
        }
    };
    let mut files = Vec::new();
    for_each_cell(run, ids, progress, draw, |file| {
        files.push(file);
        Ok(())
    })?;
    Ok(files)
}

/// A class's name can be anything, and a folder's cannot.
fn folder_names(classes: &[String]) -> Vec<String> {
    let mut taken: HashSet<String> = ["con", "prn", "aux", "nul"].map(String::from).into();
    let name = |(index, class): (usize, &String)| {
        let mut name: String = class
            .chars()
            .take(60)
            .map(|letter| if letter.is_alphanumeric() { letter } else { '_' })
            .collect();
        while !taken.insert(name.to_lowercase()) {
            name += &format!("_{index}");
        }
        name
    };
    classes.iter().enumerate().map(name).collect()
}

impl Export<'_> {
    /// Lists what is left out, and returns the others.
    fn sort_out(&self, list: &Path) -> Result<(Vec<usize>, TableWriter)> {
        let (record, exclusions) = (self.run.setting::<Record>("record")?, self.verdicts.exclusions());
        let mut table = TableWriter::create(Some(list), &["id", "source", "frame", "why", "reason"])?;
        for (id, why) in exclusions.iter().enumerate().filter_map(|(id, why)| Some((id, (*why)?))) {
            let query = "SELECT source, frame, reason FROM cells WHERE id = ?";
            let (source, frame, reason): (String, u32, Option<String>) =
                self.run.rows(query, [id as i64])?.pop().unwrap_or_default();
            table.write([id.into(), source.into(), (frame as usize).into(), why.into(), reason.into()])?;
            self.step()?;
        }
        let unread = record.skipped.iter().map(|file| (&file.path, "could not be read", Some(&*file.error)));
        for (source, why, reason) in record
            .empty
            .iter()
            .filter(|_| record.crops)
            .map(|source| (source, "no cell found", None))
            .chain(unread)
        {
            table.write([Value::Empty, source.as_str().into(), Value::Empty, why.into(), reason.into()])?;
        }
        let kept: Vec<usize> = (0..exclusions.len()).filter(|&id| exclusions[id].is_none()).collect();
        self.progress.note(&format!("Keeping {} of {} cells.", kept.len(), exclusions.len()));
        Ok((kept, table))
    }

    fn list_kept(
        &self,
        list: &Path,
        kept: &[usize],
        places: impl Iterator<Item = Value>,
        column: &str,
    ) -> Result<TableWriter> {
        let mut table = TableWriter::create(Some(list), &[column, "label", "id", "sample"])?;
        for (&id, place) in kept.iter().zip(places) {
            let sample = &self.verdicts.catalogue.samples[self.verdicts.sample(&self.verdicts.cells[id])];
            table.write([place, self.verdicts.class_name(id).into(), id.into(), sample.as_str().into()])?;
        }
        Ok(table)
    }

    pub(super) fn folders(self) -> Result<()> {
        let folder = PendingFolder::create(self.output)?;
        let (kept, left_out) = self.sort_out(&folder.path().join("left-out.csv"))?;
        let files = write_pictures(self.run, self.verdicts, &kept, folder.path(), self.progress)?;
        let paths = files
            .iter()
            .map(|file| file.strip_prefix(folder.path()).unwrap_or(file).display().to_string().into());
        [left_out, self.list_kept(&folder.path().join("kept.csv"), &kept, paths, "path")?]
            .into_iter()
            .try_for_each(TableWriter::finish)?;
        Ok(folder.commit()?)
    }

    /// Phase patches are all as wide as the largest cell needs.
    pub(super) fn stack(self) -> Result<()> {
        let (kept, left_out) = self.sort_out(&self.output.with_extension("left-out.csv"))?;
        let (record, mut side) = (self.run.setting::<Record>("record")?, STACKED_SIDE);
        if let Some(optics) = record.sources.first().map(|source| source.optics) {
            if !record.sources.iter().all(|source| source.optics.matches(optics)) {
                return Err(Error::unsuitable(
                    self.run.folder(),
                    "has captures from different optics, which cannot share a stack",
                    "export it to a folder",
                ));
            }
            let needed = |&id: &usize| {
                self.run.place(id).map(|place| patch_side(extent(&place).1, place.footprint.image, optics))
            };
            side =
                kept.iter().map(needed).try_fold(1, |side, needed| needed.map(|needed| needed.max(side)))?;
        }
        let beside = std::path::absolute(self.output).writing(self.output)?;
        let mut images =
            BufWriter::new(tempfile::tempfile_in(beside.parent().unwrap_or(&beside)).writing(self.output)?);
        let draw = |place: &Place, image: &Image| {
            Ok(match image {
                Image::Photo(photo) => crop(photo, place, STACKED_WIDTH, Some(side))?.into_raw(),
                Image::Phase(frame, _) => square(frame, extent(place).0, side)
                    .values
                    .into_iter()
                    .flat_map(f32::to_le_bytes)
                    .collect(),
            })
        };
        for_each_cell(self.run, &kept, self.progress, draw, |bytes| {
            Ok(images.write_all(&bytes).writing(self.output)?)
        })?;
        let mut images = images.into_inner().writing(self.output)?;
        images.rewind().writing(self.output)?;

        let (name, element, shape) = match record.kind {
            Kind::Phase => ("phase", Element::Real, vec![kept.len(), side, side]),
            Kind::Smear => ("images", Element::Byte, vec![kept.len(), side, side, 3]),
        };
        let mut arrays = vec![
            Array {
                name,
                element,
                shape,
                content: Box::new(move |output| std::io::copy(&mut images, output).map(drop)),
            },
            Array::of(
                "id",
                Element::Count,
                vec![kept.len()],
                kept.iter().flat_map(|&id| (id as u32).to_le_bytes()),
            ),
            Array::of_texts(
                "label",
                &kept.iter().map(|&id| self.verdicts.class_name(id)).collect::<Vec<_>>(),
            ),
        ];
        let optics = record
            .sources
            .first()
            .into_iter()
            .flat_map(|source| [source.optics.pixel_size_um, source.optics.wavelength_nm]);
        arrays.extend(
            crate::phase::Optics::COLUMNS.into_iter().zip(optics).map(|(name, value)| {
                Array::of(name, Element::Real, Vec::new(), (value as f32).to_le_bytes())
            }),
        );
        let (stack, listed) = (
            write_arrays(self.output, arrays)?,
            self.list_kept(
                &self.output.with_extension("kept.csv"),
                &kept,
                (0_usize..).map(Value::from),
                "index",
            )?,
        );
        [left_out, listed].into_iter().try_for_each(TableWriter::finish)?;
        Ok(stack.commit()?)
    }
}
