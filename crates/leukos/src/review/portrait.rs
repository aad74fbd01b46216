//! One cell as a page shows it: its thumbnail, its field and its measurements.

use leukos_io::Value;
use serde_json::json;

use super::Review;
use crate::phase::FEATURES;
use crate::run::cells::Place;
use crate::run::sources::Image;
use crate::run::thumbnail::{jpeg, phase_level};
use crate::screening::title;
use crate::smear::resized;
use crate::{Overlays, Picture, Result};

/// A larger photo is shrunk to this many pixels along its longer side.
const FIELD_SIDE: u32 = 1600;

impl Review {
    /// A cell's small picture.
    pub fn thumbnail(&self, id: usize, overlays: Overlays) -> Result<Picture> {
        let stored = self.run.rows("SELECT image, layers FROM thumbnails WHERE id = ?", [id as i64])?.pop();
        let (image, layers) = stored.ok_or_else(|| self.run.no_such_cell(id))?;
        Picture::of_thumbnail(image, layers, overlays)
    }

    /// The whole photo or frame that a cell was found in, read from its source.
    pub fn field(&mut self, id: usize) -> Result<Picture> {
        let place = self.run.place(id)?;
        match self.sources.open(&place.source)?.read(&place)? {
            Image::Phase(frame, _) => Picture::of_levels(
                frame.values.into_iter().map(phase_level),
                (frame.width as u32, frame.height as u32),
            ),
            Image::Photo(photo) => {
                let longer = photo.width().max(photo.height()).max(FIELD_SIDE);
                let [width, height] = [photo.width(), photo.height()]
                    .map(|side| (u64::from(side) * u64::from(FIELD_SIDE) / u64::from(longer)).max(1) as u32);
                Ok(Picture { media_type: "image/jpeg", bytes: jpeg(&resized(&photo, width, height)?)? })
            }
        }
    }

    /// A cell's values with their titles, its place in its image, and its class before and after review, in JSON.
    pub fn details(&mut self, id: usize) -> Result<serde_json::Value> {
        let (Place { source, frame, footprint, .. }, columns) = (self.run.place(id)?, self.run.columns()?);
        self.verdicts.catch_up(&self.run)?;
        let values = self.run.values(&columns, id, 1)?.pop().unwrap_or_default();
        let described = columns.iter().zip(values).filter(|(_, value)| *value != Value::Empty).map(|(column, value)| {
            let unit = FEATURES.iter().find(|feature| feature.column == column.name).map_or("", |feature| feature.unit);
            json!({ "column": column.name, "title": title(&column.name), "unit": unit, "text": value.to_string(), "measured": column.is_measurement() })
        });
        let verdicts = &self.verdicts;
        let last = verdicts
            .lines
            .iter()
            .rev()
            .find(|(line, counts)| *counts && line.cells.contains(id as u32))
            .filter(|_| verdicts.is_corrected(id));
        Ok(json!({
            "id": id,
            "source": source,
            "frame": frame,
            "image": footprint.image,
            "bounds": footprint.bounds(),
            "class": verdicts.class_name(id),
            "before": verdicts.classes[verdicts.answer(&verdicts.cells[id], None)],
            "corrected": last.map(|(line, _)| json!({ "author": line.author, "time": line.time })),
            "values": Vec::from_iter(described),
        }))
    }
}
