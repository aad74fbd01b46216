//! Corrections survive a new analysis: each corrected cell is found again by its file and place.

use std::collections::HashMap;
use std::path::PathBuf;

use roaring::RoaringBitmap;

use super::ledger;
use crate::run::cells::Place;
use crate::{Error, Result, Run};

/// Copies the whole record from `earlier` to `later`. Fails if a cell that it mentions is not found there.
pub fn carry_over(earlier: &Run, later: &Run) -> Result<()> {
    let lines = ledger::read(earlier, 0)?;
    if lines.is_empty() {
        return Ok(());
    }
    let (old_sources, new_sources) = (earlier.sources()?, later.sources()?);
    let mut found = HashMap::<_, Vec<_>>::new();
    let mut resolved = (String::new(), PathBuf::new());
    for (id, source, frame, x, y) in
        later.rows::<(u32, String, u32, f32, f32)>("SELECT id, source, frame, x, y FROM cells", [])?
    {
        if resolved.0 != source {
            resolved = (source.clone(), new_sources.path(source));
        }
        found.entry((resolved.1.clone(), frame as usize)).or_default().push((id, x, y));
    }

    let (mut ids, mut taken) = (HashMap::new(), RoaringBitmap::new());
    for id in lines.iter().fold(RoaringBitmap::new(), |all, line| all | &line.cells) {
        let Place { source, frame, footprint, .. } = earlier.place(id as usize)?;
        let (x, y): (f32, f32) =
            earlier.rows("SELECT x, y FROM cells WHERE id = ?", [id])?.pop().unwrap_or_default();
        let [.., width, height] = footprint.bounds();
        let others = found.get(&(old_sources.path(&source), frame)).into_iter().flatten();
        let nearest = others
            .map(|other| ((other.1 - x).hypot(other.2 - y), other.0))
            .min_by(|a, b| a.0.total_cmp(&b.0));
        let Some((_, same)) =
            nearest.filter(|&(apart, same)| apart <= width.min(height) as f32 / 4.0 && taken.insert(same))
        else {
            return Err(Error::unsuitable(
                earlier.folder(),
                format!("holds a correction of cell {id} in {source}, which this analysis does not find"),
                "give another folder with -o, so that no correction is lost",
            ));
        };
        ids.insert(id, same);
    }
    lines.into_iter().try_for_each(|line| {
        ledger::append(
            later,
            &line.author,
            Some(&line.time),
            &line.entry,
            line.cells.iter().map(|id| ids[&id]).collect(),
        )
        .map(drop)
    })
}
