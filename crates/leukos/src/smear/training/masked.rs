//! Cells with masks, drafted or given, from which a segmenter learns.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use leukos_io::{TableReader, read_photo};
use rand::distr::weighted::WeightedIndex;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::draft_mask::draft;
use super::shelf::Shelf;
use crate::batch::for_each_chunk;
use crate::mask::area;
use crate::smear::Dataset;
use crate::smear::classes::PLATELET;
use crate::smear::dataset::beside_table;
use crate::smear::density::{Light, Window};
use crate::smear::raster::{Point, quantile};
use crate::smear::specimen::{CYTOPLASM, NUCLEUS, OTHER, Specimen};
use crate::{Error, Mask, Progress, Result, Skipped};

/// Each picture is kept at this size.
const SIDE: usize = 256;
/// The pictures taken of each class of a data set.
const MOST_PER_CLASS: usize = 500;
/// Drafting masks and learning magnifications need cells of under this share of a picture's width.
const LOOSE: f32 = 0.5;

#[derive(Clone, Copy)]
pub struct Masked {
    pub slot: usize,
    pub centre: Point,
    pub diameter: f32,
    /// The diameter of its collection's median white cell.
    pub usual: f32,
    pub platelet: bool,
}

/// One collection for each data set, and one for the fields with given masks.
pub struct Collections {
    pub shelf: Shelf,
    pub skipped: Vec<Skipped>,
    cells: Vec<Vec<Masked>>,
}

/// Where a picture's mask comes from.
#[derive(Hash)]
pub enum Origin {
    File(PathBuf),
    Drafted { platelet: bool },
}

/// The pictures of one collection.
pub type Sources = BTreeMap<PathBuf, Origin>;

/// Chooses the pictures. `fields` is a table with the columns `path` and `mask`.
pub fn sources(datasets: &[Dataset], fields: Option<&Path>, seed: u64) -> Result<Vec<Sources>> {
    let chosen = |dataset: &Dataset| {
        let mut pictures: Vec<_> = dataset.files.iter().zip(&dataset.classes).collect();
        pictures.shuffle(&mut Pcg64Mcg::seed_from_u64(seed));
        let mut counts = BTreeMap::new();
        pictures.retain(|&(_, class)| {
            *counts.entry(class).and_modify(|count| *count += 1).or_insert(1) <= MOST_PER_CLASS
        });
        pictures
            .into_iter()
            .map(|(file, class)| (file.clone(), Origin::Drafted { platelet: class == PLATELET }))
            .collect()
    };
    let mut sources: Vec<Sources> = datasets.iter().map(chosen).collect();
    if let Some(fields) = fields {
        let mut table = TableReader::open(fields)?;
        let (columns, mut given) = ([table.require("path")?, table.require("mask")?], Sources::new());
        while let Some(row) = table.next_row()? {
            let [picture, mask] = columns.map(|column| beside_table(fields, &row.text(column)));
            given.insert(picture, Origin::File(mask));
        }
        sources.push(given);
    }
    Ok(sources)
}

impl Collections {
    pub fn read(sources: &[Sources], model: &Path, progress: &dyn Progress) -> Result<Self> {
        let mut read = Self { shelf: Shelf::beside(model, SIDE)?, skipped: Vec::new(), cells: Vec::new() };
        for sources in sources {
            let (files, mut cells) = (Vec::from_iter(sources.keys().cloned()), Vec::new());
            let prepare = |path: &Path| specimens(path, &sources[path]);
            read.skipped.extend(for_each_chunk(
                "Preparing masks",
                &files,
                progress,
                |file| prepare(&files[file]),
                |chunk| {
                    for (file, pixels) in
                        chunk.iter().flat_map(|(file, all)| all.iter().map(move |pixels| (file, pixels)))
                    {
                        let (centre, diameter) = Specimen::new(pixels).extent(CYTOPLASM);
                        let platelet = matches!(sources[&files[*file]], Origin::Drafted { platelet: true });
                        cells.push(Masked {
                            slot: read.shelf.add(pixels)?,
                            centre,
                            diameter,
                            usual: 0.0,
                            platelet,
                        });
                    }
                    Ok(())
                },
            )?);
            let usual = quantile(cells.iter().filter(|cell| !cell.platelet).map(|cell| cell.diameter), 0.5);
            cells.iter_mut().for_each(|cell| cell.usual = usual);
            if usual > 0.0 && usual < LOOSE * SIDE as f32 {
                read.cells.push(cells);
            } else if let Some(first) = files.first() {
                progress.note(&format!("The segmenter does not learn from {} and its like: they show too little around their cells.", first.display()));
            }
        }
        if read.cells.is_empty() {
            return Err(Error::request(
                "no white cell could be outlined to learn from",
                "give loose crops, or leave out --segmenter",
            ));
        }
        Ok(read)
    }

    /// Two cells of one collection. A collection's chance goes with the square root of its size.
    pub fn pair(&self, random: &mut Pcg64Mcg) -> Result<[Masked; 2]> {
        let weights = WeightedIndex::new(self.cells.iter().map(|cells| cells.len().isqrt()))
            .map_err(Error::internal)?;
        let cells = &self.cells[random.sample(weights)];
        cells
            .choose(random)
            .zip(cells.choose(random))
            .map(|(&a, &b)| [a, b])
            .ok_or_else(|| Error::internal("no cell"))
    }
}

/// One for each cell of a picture.
fn specimens(path: &Path, origin: &Origin) -> Result<Vec<Vec<[u8; 4]>>> {
    let photo = read_photo(path)?;
    let window = Window::whole(&photo);
    let Some(light) = Light::in_window(&photo, window) else { return Ok(Vec::new()) };
    let densities = light.cut(&photo, window, SIDE)?;
    let mask = match origin {
        &Origin::Drafted { platelet } => {
            let levels =
                draft(&densities, platelet).map(|levels| Specimen::encode(&densities, levels.into_iter()));
            return Ok(Vec::from_iter(levels));
        }
        Origin::File(mask) => read_photo(mask)?,
    };
    if mask.dimensions() != photo.dimensions() {
        return Err(Error::unsuitable(
            path,
            "has a mask of another size",
            "give one with the picture's size",
        ));
    }
    let level = |point: Point| {
        let [x, y] = window.to_photo(SIDE, point).map(|place| place.round() as i32 as u32);
        [0, CYTOPLASM, CYTOPLASM, NUCLEUS]
            [mask.get_pixel_checked(x, y).map_or(0, |pixel| usize::from(pixel[1] / 64))]
    };
    let levels: Vec<u8> = densities.points().map(level).collect();
    let pieces = Mask { width: SIDE, height: SIDE, pixels: levels.iter().map(|&level| level > 0).collect() }
        .into_pieces();
    let specimen = |piece: &_| {
        let own = Mask::of_pieces(SIDE, SIDE, std::slice::from_ref(piece));
        let levels =
            levels.iter().zip(own.pixels).map(|(&level, own)| if own { level } else { level.min(OTHER) });
        Specimen::encode(&densities, levels)
    };
    Ok(pieces.iter().filter(|piece| area(piece) >= 100).map(specimen).collect())
}
