//! Known labels for the objects of a capture, matched by place.

use std::collections::HashMap;
use std::path::Path;

use leukos_io::TableReader;

use crate::Result;
use crate::phase::{Cell, Optics};

/// About a white cell's radius.
const REACH_UM: f64 = 4.0;

/// `[x, y]` and label, by frame.
pub struct Labels(HashMap<usize, Vec<([f64; 2], String)>>);

impl Labels {
    pub fn read(path: &Path) -> Result<Self> {
        let mut table = TableReader::open(path)?;
        let [frame, x, y, label] =
            [table.require("frame")?, table.require("x")?, table.require("y")?, table.require("label")?];
        let mut labels = HashMap::<_, Vec<_>>::new();
        while let Some(row) = table.next_row()? {
            labels
                .entry(row.number(frame)? as usize)
                .or_default()
                .push(([row.number(x)?, row.number(y)?], row.text(label).into()));
        }
        Ok(Self(labels))
    }

    /// The nearest label within reach.
    pub fn of(&self, cell: &Cell, optics: Optics) -> Option<&str> {
        let distances = self
            .0
            .get(&cell.frame)?
            .iter()
            .map(|([x, y], label)| ((cell.x - x).hypot(cell.y - y) * optics.pixel_size_um, label));
        distances
            .filter(|&(um, _)| um <= REACH_UM)
            .min_by(|a, b| a.0.total_cmp(&b.0))
            .map(|(_, label)| label.as_str())
    }
}
