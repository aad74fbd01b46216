//! Cells' outlines as QuPath's GeoJSON, as COCO, and as label images.

use std::io::{BufWriter, Write};
use std::ops::Range;
use std::path::Path;

use leukos_io::{Context, PendingFile, PendingFolder, extension, write_labels};
use rayon::prelude::*;
use serde_json::{Map, Value, json};

use super::{Export, file_names};
use crate::review::{REJECTED, Verdicts};
use crate::run::Footprint;
use crate::run::cells::{Column, Place, number};
use crate::{Kind, Record, Result};

/// Cells that are described at once.
const BLOCK: usize = 512;

/// Writes a JSON object of some fixed members and of lists that are made as they are written.
fn write_json(
    (path, pending): (&Path, PendingFile),
    fixed: Value,
    lists: Vec<(&str, &mut dyn Iterator<Item = Result<String>>)>,
) -> Result<PendingFile> {
    let (mut output, fixed) = (BufWriter::new(pending.file()), fixed.to_string());
    write!(output, "{}", &fixed[..fixed.len() - 1]).writing(path)?;
    for (name, items) in lists {
        write!(output, ",\"{name}\":[").writing(path)?;
        for (index, item) in items.enumerate() {
            write!(output, "{}\n{}", if index == 0 { "" } else { "," }, item?).writing(path)?;
        }
        write!(output, "]").writing(path)?;
    }
    writeln!(output, "}}").and_then(|()| output.flush()).writing(path)?;
    drop(output);
    Ok(pending)
}

fn is_kept(verdicts: &Verdicts, id: usize) -> bool {
    verdicts.class_name(id) != REJECTED
}

/// One of QuPath's objects.
fn feature(place: &Place, class: &str, columns: &[Column], values: &[leukos_io::Value]) -> Value {
    let [cell, nucleus] = place.footprint.polygons().map(|polygons| {
        let mut geometry = match &polygons[..] {
            [only] => json!({ "type": "Polygon", "coordinates": only }),
            several => json!({ "type": "MultiPolygon", "coordinates": several }),
        };
        if place.frame > 0 {
            geometry["plane"] = json!({ "c": -1, "z": 0, "t": place.frame });
        }
        (!polygons.is_empty()).then_some(geometry)
    });
    let measured = columns.iter().zip(values).filter(|(column, _)| column.is_measurement());
    let measurements: Map<_, _> = measured
        .filter_map(|(column, value)| {
            Some((column.name.clone(), number(value).and(value.to_string().parse().ok())?))
        })
        .collect();
    let mut feature = json!({
        "type": "Feature",
        "geometry": cell,
        "properties": {
            "objectType": if nucleus.is_some() { "cell" } else { "detection" },
            "name": place.id.to_string(),
            "classification": { "name": class },
            "measurements": measurements,
            "metadata": { "source": place.source },
        },
    });
    if let Some(nucleus) = nucleus {
        feature["nucleusGeometry"] = nucleus;
    }
    feature
}

/// One of COCO's instances.
fn annotation(id: usize, image: u32, category: usize, footprint: &Footprint) -> Value {
    let [polygons, _] = footprint.polygons();
    json!({
        "id": id + 1,
        "image_id": image,
        "category_id": category,
        "segmentation": Vec::from_iter(polygons.iter().map(|rings| rings[0][1..].as_flattened())),
        "area": footprint.points().count(),
        "bbox": footprint.bounds(),
        "iscrowd": 0,
    })
}

impl Export<'_> {
    /// Each source's position and ids.
    fn by_file(&self) -> impl Iterator<Item = (usize, Range<usize>)> {
        self.verdicts.cells.chunk_by(|a, b| a.file == b.file).scan(0, |end, cells| {
            *end += cells.len();
            Some((cells[0].file as usize, *end - cells.len()..*end))
        })
    }

    /// The JSON that `describe` makes of each cell's place and values, on all threads.
    fn described(
        &self,
        ids: Range<usize>,
        columns: &[Column],
        describe: impl Fn(&Place, &[leukos_io::Value]) -> Option<Value> + Sync,
    ) -> impl Iterator<Item = Result<String>> {
        let block = move |block: Range<usize>| {
            let values = self.run.values(columns, block.start, block.len())?;
            let places =
                block.map(|id| self.step().and_then(|()| self.run.place(id))).collect::<Result<Vec<_>>>()?;
            let cells = places.par_iter().zip(&values);
            Ok(cells.filter_map(|(place, values)| Some(Ok(describe(place, values)?.to_string()))).collect())
        };
        ids.clone().step_by(BLOCK).flat_map(move |first| {
            block(first..ids.end.min(first + BLOCK)).unwrap_or_else(|error| vec![Err(error)])
        })
    }

    /// One file, or in a folder one for each source.
    pub(super) fn geojson(self) -> Result<()> {
        let (columns, verdicts) = (self.run.columns()?, self.verdicts);
        let describe = |place: &Place, values: &[leukos_io::Value]| {
            Some(feature(place, verdicts.class_name(place.id), &columns, values))
        };
        let write = |file: (&Path, PendingFile), ids: Range<usize>| {
            write_json(
                file,
                json!({ "type": "FeatureCollection" }),
                vec![("features", &mut self.described(ids, &columns, describe))],
            )
        };
        if extension(self.output).ends_with("json") && !self.output.is_dir() {
            if let images @ 2.. = self.verdicts.catalogue.files.len() {
                self.progress.note(&format!("The file holds the cells of {images} images. For one file each, give --format geojson and a folder."));
            }
            return Ok(write(
                (self.output, PendingFile::create(self.output)?),
                0..self.verdicts.cells.len(),
            )?
            .commit()?);
        }
        let (folder, names) = (PendingFolder::create(self.output)?, file_names(self.verdicts));
        for (file, ids) in self.by_file() {
            let path = folder.path().join(format!("{}.geojson", names[file]));
            write((&path, PendingFile::one_of_many(&path)?), ids)?.commit_unsynced()?;
        }
        Ok(folder.commit()?)
    }

    /// Each photo or frame with a cell is an image, whose id is one more than its first cell's.
    pub(super) fn coco(self) -> Result<()> {
        let record: Record = self.run.setting("record")?;
        let firsts: Vec<(u32,)> =
            self.run.rows("SELECT min(id) FROM cells GROUP BY source, frame ORDER BY 1", [])?;
        let mut images = firsts.iter().map(|&(first,)| {
            let place = self.run.place(first as usize)?;
            let mut image = json!({ "id": first + 1, "file_name": place.source, "width": place.footprint.image[0], "height": place.footprint.image[1] });
            if record.kind == Kind::Phase {
                image["frame"] = place.frame.into();
            }
            Ok(image.to_string())
        });
        let verdicts = self.verdicts;
        let mut annotations =
            self.described(0..verdicts.cells.len(), &[], |Place { id, footprint, .. }, _| {
                let (first,) = firsts[firsts.partition_point(|&(first,)| first as usize <= *id) - 1];
                is_kept(verdicts, *id).then(|| annotation(*id, first + 1, verdicts.class(*id) + 1, footprint))
            });
        let classes = self
            .verdicts
            .classes
            .iter()
            .enumerate()
            .filter(|&(class, name)| self.verdicts.is_offered(class) && name != REJECTED);
        let categories = Vec::from_iter(
            classes.map(|(class, name)| json!({ "id": class + 1, "name": name, "supercategory": "cell" })),
        );
        let fixed = json!({ "info": { "description": "Cells outlined by Leukos", "version": record.leukos_version }, "licenses": [], "categories": categories });
        let file = (self.output, PendingFile::create(self.output)?);
        Ok(write_json(file, fixed, vec![("images", &mut images), ("annotations", &mut annotations)])?
            .commit()?)
    }

    /// A TIFF for each source with a cell, with a page for each frame. A pixel is its cell's id plus one.
    pub(super) fn masks(self) -> Result<()> {
        let (folder, names, record) = (
            PendingFolder::create(self.output)?,
            file_names(self.verdicts),
            self.run.setting::<Record>("record")?,
        );
        for (file, ids) in self.by_file() {
            let first = self.run.place(ids.start)?;
            let frames = record
                .sources
                .iter()
                .find(|source| source.path == first.source)
                .map_or(1, |source| source.frames);
            let (mut places, mut failure) =
                (ids.map(|id| self.step().and_then(|()| self.run.place(id))).peekable(), Ok(()));
            let page = |frame: usize| {
                let next =
                    places.peek().and_then(|place| place.as_ref().ok()).filter(|place| place.frame == frame);
                let [width, height] = next.unwrap_or(&first).footprint.image;
                let mut labels = vec![0; width * height];
                while let Some(place) =
                    places.next_if(|place| place.as_ref().map_or(true, |place| place.frame == frame))
                {
                    let place = place.map_err(|error| failure = Err(error)).ok()?;
                    let points = place
                        .footprint
                        .points()
                        .filter(|&[x, y]| x < width && y < height && is_kept(self.verdicts, place.id));
                    points.for_each(|[x, y]| labels[y * width + x] = place.id as u32 + 1);
                }
                Some(([width as u32, height as u32], labels))
            };
            write_labels(&folder.path().join(format!("{}.tif", names[file])), (0..frames).map_while(page))?;
            failure?;
        }
        Ok(folder.commit()?)
    }
}
