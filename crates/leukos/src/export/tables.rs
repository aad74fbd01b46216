//! A run as CSV or FCS, and its record of corrections.

use std::io::{BufWriter, Seek, Write};

use leukos_io::{Context, PendingFile, TableWriter, Value, write_fcs};

use super::Export;
use crate::Result;
use crate::review::REVIEWED_CLASS;
use crate::run::cells::number;

/// FCS has no way to say that a value is missing. The columns that can lack one are never negative.
const MISSING: f32 = -1.0;

impl Export<'_> {
    pub(super) fn table(self) -> Result<()> {
        let table =
            self.run.table(Some(self.output), true, |id| Some(self.verdicts.class_name(id).into()))?;
        Ok(table.map_or(Ok(()), PendingFile::commit)?)
    }

    /// Classes and samples are numbered from 0, and keywords give their names.
    pub(super) fn fcs(self) -> Result<()> {
        let (columns, verdicts, scratch) = (self.run.columns()?, self.verdicts, std::env::temp_dir());
        let numeric: Vec<usize> =
            (0..columns.len()).filter(|&column| columns[column].declared != "TEXT").collect();
        let names = numeric.iter().map(|&column| &*columns[column].name).chain(["sample", REVIEWED_CLASS]);
        let mut ranges: Vec<(String, f32)> = names.map(|name| (name.into(), 0.0)).collect();
        let mut events = BufWriter::new(tempfile::tempfile().writing(&scratch)?);
        self.run.for_each_cell(|id, values| {
            let codes = [verdicts.sample(&verdicts.cells[id]), verdicts.class(id)].map(|code| code as f32);
            for ((_, greatest), value) in ranges
                .iter_mut()
                .zip(numeric.iter().map(|&column| number(&values[column]).unwrap_or(MISSING)).chain(codes))
            {
                *greatest = greatest.max(value);
                events.write_all(&value.to_le_bytes()).writing(&scratch)?;
            }
            self.step()
        })?;
        let mut events = events.into_inner().writing(&scratch)?;
        events.rewind().reading(&scratch)?;
        let named = [("SAMPLE", &verdicts.catalogue.samples), ("CLASS", &verdicts.classes)].into_iter();
        let keywords = named.flat_map(|(kind, names)| {
            names.iter().enumerate().map(move |(code, name)| (format!("LEUKOS_{kind}_{code}"), name.clone()))
        });
        Ok(write_fcs(self.output, &ranges, &keywords.collect::<Vec<_>>(), verdicts.cells.len(), events)?)
    }

    /// One row for each cell of each correction, or one for a correction without cells.
    pub(super) fn corrections(self) -> Result<()> {
        let mut table = TableWriter::create(
            Some(self.output),
            &["number", "time", "author", "action", "value", "undone", "id"],
        )?;
        for (line, counts) in &self.verdicts.lines {
            let (action, value) = line.entry.columns();
            let about = [
                (line.number as usize).into(),
                line.time.as_str().into(),
                line.author.as_str().into(),
                action.into(),
                value.into(),
                Value::Flag(!counts),
            ];
            for id in
                line.cells.iter().map(|id| Some(id as usize)).chain(line.cells.is_empty().then_some(None))
            {
                table.write(about.iter().cloned().chain([id.into()]))?;
            }
        }
        Ok(table.finish()?)
    }
}
