//! What a review sorts and filters by, packed when the run is made so that it opens at once.

use std::collections::HashMap;

use bytemuck::{Pod, Zeroable};
use leukos_io::Value;
use rusqlite::params;
use serde::{Deserialize, Serialize};

use crate::run::cells::number;
use crate::smear::UNIDENTIFIED;
use crate::{Record, Result, Run};

/// A missing node, class or cell.
pub const NONE: u32 = u32::MAX;
const BLOCK: usize = 16_384;
/// A phase object's classes before review.
pub const ACCEPTED: &str = "accepted";
pub const FLAGGED: &str = "flagged";
pub const UNSCREENED: &str = "not_screened";

/// Stored as it lies in a little-endian machine's memory.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Indexed {
    pub node: u32,
    pub file: u32,
    pub score: f32,
    /// Low where the answer could most easily have been another.
    pub certainty: f32,
    /// The probability that the model gives to the given label.
    pub agreement: f32,
    /// The first cell of its group of duplicates, which may be itself.
    pub original: u32,
    /// Positions in [`Catalogue::classes`]: the answer if the cell is not flagged, and the given label.
    pub likeliest: u32,
    pub label: u32,
    pub flagged: u16,
    pub whole: u16,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Catalogue {
    /// The answers that the analysis can give, then any further given labels.
    pub classes: Vec<String>,
    pub answers: usize,
    /// The class of flagged cells.
    pub flagged: u32,
    /// Each source, and the position of its sample.
    pub files: Vec<(String, u32)>,
    pub samples: Vec<String>,
    /// Whether the given labels are what the review starts from.
    pub is_dataset: bool,
}

/// For each node of the map.
#[derive(Default, Serialize, Deserialize)]
pub struct Nodes {
    /// Its nearest cell.
    pub typical: Vec<Option<u32>>,
    /// Each measurement's mean over its cells.
    pub means: Vec<(String, Vec<Option<f32>>)>,
}

impl Catalogue {
    fn new(record: &Record, is_dataset: bool) -> Self {
        let (named, flagged) = record
            .model
            .as_ref()
            .map_or((vec![ACCEPTED.into()], FLAGGED), |model| (model.classes.clone(), UNIDENTIFIED));
        let unscreened =
            (record.model.is_none() && record.screening.reference.is_none()).then_some(UNSCREENED);
        let classes: Vec<String> =
            named.iter().cloned().chain([flagged].into_iter().chain(unscreened).map(String::from)).collect();
        Self {
            answers: classes.len(),
            classes,
            flagged: named.len() as u32,
            files: Vec::new(),
            samples: record.sample_names.clone(),
            is_dataset,
        }
    }

    /// Adds it if it is new.
    fn class(&mut self, name: &str) -> u32 {
        self.classes.iter().position(|class| class == name).unwrap_or_else(|| {
            self.classes.push(name.into());
            self.classes.len() - 1
        }) as u32
    }
}

pub fn write_index(run: &Run, record: &Record) -> Result<()> {
    let columns = run.columns()?;
    let position: HashMap<&str, usize> =
        columns.iter().enumerate().map(|(index, column)| (&*column.name, index)).collect();
    let [source, sample, node, error, score, outlier, at_edge, stuck, likeliest, confidence, label, copy_of] =
        [
            "source",
            "sample",
            "node",
            "quantization_error",
            "outlier_score",
            "outlier",
            "at_edge",
            "stuck",
            "likeliest",
            "confidence",
            "label",
            "duplicate_of",
        ]
        .map(|name| position.get(name).copied());
    let originals: Vec<(u32,)> = if copy_of.is_some() {
        run.rows("SELECT DISTINCT duplicate_of FROM cells WHERE duplicate_of IS NOT NULL ORDER BY 1", [])?
    } else {
        Vec::new()
    };
    let samples: HashMap<&str, u32> = record.sample_names.iter().map(String::as_str).zip(0..).collect();
    let measured: Vec<usize> = (0..columns.len()).filter(|&index| columns[index].is_measurement()).collect();
    let nodes = record.screening.shape.map_or(0, |[across, down]| across * down);
    let (mut nearest, mut sums) =
        (vec![(f32::INFINITY, None); nodes], vec![[0.0; 2]; nodes * measured.len()]);
    let (mut catalogue, mut block, count) =
        (Catalogue::new(record, copy_of.is_some()), Vec::new(), run.len()?);

    run.for_each_cell(|id, values| {
        let real = |column: Option<usize>| column.and_then(|column| number(&values[column]));
        let whole_number = |column: Option<usize>| {
            if let Some(&Value::Integer(number)) = column.map(|column| &values[column]) {
                Some(number as u32)
            } else {
                None
            }
        };
        let text = |column: Option<usize>| {
            if let Some(Value::Text(text)) = column.map(|column| &values[column]) {
                Some(text.as_str())
            } else {
                None
            }
        };
        if catalogue.files.last().map(|file| &*file.0) != text(source) {
            catalogue.files.push((
                text(source).unwrap_or_default().into(),
                text(sample).and_then(|name| samples.get(name)).copied().unwrap_or(0),
            ));
        }
        let cell = Indexed {
            node: whole_number(node).filter(|&node| (node as usize) < nodes).unwrap_or(NONE),
            file: catalogue.files.len() as u32 - 1,
            score: real(score).unwrap_or(f32::NAN),
            certainty: match real(confidence) {
                Some(confidence) => confidence - real(outlier).unwrap_or(0.0),
                None => real(score).map_or(0.0, |score| score.ln().abs()),
            },
            agreement: real(text(label).and_then(|label| position.get(&*format!("p_{label}"))).copied())
                .unwrap_or(f32::NAN),
            original: whole_number(copy_of)
                .or(originals.binary_search(&(id as u32,)).ok().map(|_| id as u32))
                .unwrap_or(NONE),
            likeliest: catalogue.class(text(likeliest).unwrap_or(if record.screening.reference.is_some() {
                ACCEPTED
            } else {
                UNSCREENED
            })),
            label: text(label).map_or(NONE, |label| catalogue.class(label)),
            flagged: (real(outlier) == Some(1.0)).into(),
            whole: (real(at_edge) != Some(1.0) && real(stuck) != Some(1.0)).into(),
        };
        if let Some((nearest, error)) = nearest.get_mut(cell.node as usize).zip(real(error)) {
            *nearest = if error < nearest.0 { (error, Some(id as u32)) } else { *nearest };
            for ([sum, count], value) in sums[cell.node as usize * measured.len()..]
                .iter_mut()
                .zip(measured.iter().map(|&column| number(&values[column])))
            {
                (*sum, *count) =
                    (*sum + f64::from(value.unwrap_or(0.0)), *count + f64::from(value.is_some()));
            }
        }
        block.push(cell);
        if block.len() == BLOCK || id + 1 == count {
            run.execute(
                "INSERT INTO gallery VALUES (?, ?)",
                params![(id + 1 - block.len()) as i64, bytemuck::cast_slice::<_, u8>(&block)],
            )?;
            block.clear();
        }
        Ok(())
    })?;

    let means = measured.iter().enumerate().map(|(index, &column)| {
        let sums = sums.iter().skip(index).step_by(measured.len());
        (
            columns[column].name.clone(),
            sums.map(|&[sum, count]| (count > 0.0).then(|| (sum / count) as f32)).collect(),
        )
    });
    run.store(
        "nodes",
        &Nodes { typical: nearest.into_iter().map(|(_, id)| id).collect(), means: means.collect() },
    )?;
    run.store("catalogue", &catalogue)
}

pub fn read_index(run: &Run) -> Result<(Catalogue, Vec<Indexed>)> {
    let (catalogue, count) = (run.setting::<Catalogue>("catalogue")?, run.len()?);
    let mut cells = Vec::new();
    run.for_each("SELECT cells FROM gallery ORDER BY first", [], |row| {
        let bytes = row.get_ref_unwrap(0).as_blob().unwrap_or_default();
        cells.extend(bytes.chunks_exact(size_of::<Indexed>()).map(bytemuck::pod_read_unaligned::<Indexed>));
        Ok(())
    })?;
    let is_class = |class: u32| (class as usize) < catalogue.classes.len();
    let is_sound = |cell: &Indexed| {
        (cell.file as usize) < catalogue.files.len()
            && is_class(cell.likeliest)
            && (cell.label == NONE || is_class(cell.label))
    };
    let samples_known = catalogue.files.iter().all(|file| (file.1 as usize) < catalogue.samples.len());
    if cells.len() == count && samples_known && is_class(catalogue.flagged) && cells.iter().all(is_sound) {
        return Ok((catalogue, cells));
    }
    Err(leukos_io::Error::damaged(run.folder(), "its index does not match its cells").into())
}
