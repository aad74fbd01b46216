//! Telling measurements from the other columns of a table.

use std::path::Path;
use std::sync::LazyLock;

use leukos_io::TableReader;
use leukos_som::Preset;
use regex::Regex;

use super::COLUMNS;
use crate::Result;
use crate::phase::{DEFOCUS, Features, Optics};

const SAMPLED_ROWS: usize = 2000;

/// Identifiers, positions, times, labels and other programs' answers, on a name in snake case.
static NOT_MEASURED: LazyLock<Regex> = LazyLock::new(|| {
    let words = "ids?|index|idx|uuid|unnamed|frame|time|timestamp|date|labels?|class|target|truth|prediction|predicted|probability|prob|\
                 confidence|cluster|pos|position|location|centroid|center|centre|bbox|bounding|coord|coordinate|coordinates";
    let whole = "[xyzt]|[xyz]_(um|µm|px|pixels?|mm|nm)|[xy]_?(min|max)|c[xy]|[xy]m|b[xy]|no|nr|number|row|col|column|slice|\
                 (object|image|event|cell|row|sample|patient|track)_?(id|no|nr|num|number)?|(frame|time|file)[a-z]+|\
                 source|group|batch|type|kind|category|diagnosis|is_.*|p_.*|outlier|anomaly";
    Regex::new(&format!("(^|_)({words})($|_|[0-9])|^({whole})$")).expect("the pattern is fixed")
});

/// `DatasetID` and `Time (s)` become `dataset_id` and `time_s`.
fn snake_case(name: &str) -> String {
    let mut spaced = String::new();
    for (letter, before) in name.chars().zip(std::iter::once(' ').chain(name.chars())) {
        spaced.extend(
            (letter.is_uppercase() && before.is_lowercase())
                .then_some(' ')
                .into_iter()
                .chain(letter.to_lowercase()),
        );
    }
    spaced.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_")
}

/// Whether a column is named like a measurement, rather than an identifier, a position, a time, a label or an answer.
pub fn is_measurement(name: &str) -> bool {
    let name = snake_case(name);
    // A refractive index is the one index that is measured.
    let name = name.replace("refractive_index", "refraction");
    !NOT_MEASURED.is_match(&name)
        && ![DEFOCUS, "duplicate_of", "expert_gate", "at_edge", "stuck"].contains(&&*name)
        && !COLUMNS.contains(&&*name)
        && !Optics::COLUMNS.contains(&&*name)
}

/// The paper's preset takes its six features where they are all there.
pub fn for_preset(columns: Vec<String>, preset: Preset) -> Vec<String> {
    let paper = Features::Paper.columns();
    let has_all = paper.iter().all(|name| columns.iter().any(|column| column.eq_ignore_ascii_case(name)));
    if preset == Preset::Paper && has_all { paper.into_iter().map(String::from).collect() } else { columns }
}

/// The columns that are named like measurements and, in the first rows, mostly hold numbers.
pub fn measurements(path: &Path) -> Result<Vec<String>> {
    let mut table = TableReader::open(path)?;
    let names = table.columns().to_vec();
    let mut balance = vec![0_i32; names.len()];
    for _ in 0..SAMPLED_ROWS {
        let Some(row) = table.next_row()? else { break };
        for (column, balance) in balance.iter_mut().enumerate() {
            // Text that starts like a number counts as one, so that `1,234.5` or `12 µm` is reported.
            let text = row.text(column);
            *balance += match row.number(column) {
                Ok(number) => i32::from(!number.is_nan()),
                Err(_)
                    if text.starts_with(|c: char| c.is_ascii_digit())
                        && !text.contains(['-', '/', ':', '_']) =>
                {
                    1
                }
                Err(_) => -1,
            };
        }
    }
    Ok(names
        .into_iter()
        .zip(balance)
        .filter(|(name, balance)| *balance >= 0 && is_measurement(name))
        .map(|(name, _)| name)
        .collect())
}

/// How a column's values have gone so far.
#[derive(Clone, Default)]
pub struct Variation {
    count: usize,
    last: f32,
    varies: bool,
    /// Some step was not from one whole number to the next.
    jumps: bool,
}

impl Variation {
    pub fn add(&mut self, value: f32) {
        if value.is_nan() {
            return;
        }
        if self.count > 0 && !(self.varies && self.jumps) {
            self.varies |= value != self.last;
            self.jumps |= value - self.last != 1.0 || value.fract() != 0.0;
        }
        (self.count, self.last) = (self.count + 1, value);
    }

    /// Whether the column varies, and does more than number the rows.
    pub fn is_informative(&self) -> bool {
        self.varies && (self.jumps || self.count <= 5)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_from_other_programs_are_sorted_out() {
        for name in [
            "ImageID",
            "pos_x",
            "Time (s)",
            "centroid-0",
            "Location_Center_X",
            "ObjectNumber",
            "y",
            "X (µm)",
            "LabelsEntropy",
            "wbcProbability",
            "Unnamed: 0",
            "p_monocyte",
            "Wavelength_nm",
        ] {
            assert!(!is_measurement(name), "{name}");
        }
        for name in [
            "size_x",
            "x1",
            "FSC-A",
            "MaxPhase",
            "width",
            "solidity",
            "Refractive index",
            "cell_area",
            "lifetime",
            "CD45",
            "column_3",
        ] {
            assert!(is_measurement(name), "{name}");
        }
    }
}
