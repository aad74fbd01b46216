//! Bringing columns to one scale.

use std::str::FromStr;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::statistics::{Spread, column_of, mean_and_deviation};

/// Added to each variance before whitening, so that directions of mere noise are not blown up.
const REGULARISER: f64 = 0.1;

/// How columns are scaled before distances are taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scaling {
    /// The values as they are.
    None,
    /// The reference's range becomes 0 to 1.
    MinMax,
    /// Zero mean and unit variance.
    Standard,
    /// Standard, then decorrelated: correlated columns no longer count twice.
    Whiten,
}

impl FromStr for Scaling {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text {
            "none" => Ok(Self::None),
            "minmax" | "min-max" => Ok(Self::MinMax),
            "standard" => Ok(Self::Standard),
            "whiten" => Ok(Self::Whiten),
            _ => Err(Error::Setting("the scalings are none, minmax, standard and whiten".into())),
        }
    }
}

/// `(row − offset) / scale`, then times `mixing` if there is one.
#[derive(Clone, Debug)]
pub struct Scaler {
    pub offset: Vec<f32>,
    pub scale: Vec<f32>,
    /// A symmetric matrix, or empty.
    pub mixing: Vec<f32>,
}

impl Scaler {
    pub fn fit(scaling: Scaling, rows: &[f32], least_deviations: &[f32]) -> Self {
        let dimensions = least_deviations.len();
        let limits = |column: usize| {
            let values = column_of(rows, dimensions, column);
            let (offset, scale) = match scaling {
                Scaling::None => (0.0, 1.0),
                Scaling::MinMax => {
                    let least = f64::from(values.clone().fold(f32::MAX, f32::min));
                    (least, f64::from(values.fold(f32::MIN, f32::max)) - least)
                }
                Scaling::Standard | Scaling::Whiten => {
                    let (mean, deviation) = mean_and_deviation(values);
                    (mean, deviation.max(least_deviations[column].into()))
                }
            };
            // A constant column keeps its unit.
            (offset as f32, Some(scale as f32).filter(|scale| scale.is_normal()).unwrap_or(1.0))
        };
        let (offset, scale) = (0..dimensions).map(limits).unzip();
        let mut scaler = Self { offset, scale, mixing: Vec::new() };
        if scaling == Scaling::Whiten {
            // Rotating back after scaling keeps each axis close to its own column.
            let components = Spread::of(&scaler.apply(rows), dimensions).components;
            let entry = |index: usize| {
                let terms = components.iter().map(|c| {
                    c.direction[index / dimensions] * c.direction[index % dimensions]
                        / (c.variance + REGULARISER).sqrt()
                });
                terms.sum::<f64>() as f32
            };
            scaler.mixing = (0..dimensions * dimensions).into_par_iter().map(entry).collect();
        }
        scaler
    }

    pub fn apply(&self, rows: &[f32]) -> Vec<f32> {
        let dimensions = self.offset.len();
        let mut scaled = vec![0.0; rows.len()];
        scaled.par_chunks_mut(dimensions).zip(rows.par_chunks(dimensions)).with_min_len(1024).for_each(
            |(scaled, row)| {
                for (column, value) in row.iter().enumerate() {
                    let value = (value - self.offset[column]) / self.scale[column];
                    match self.mixing.get(column * dimensions..(column + 1) * dimensions) {
                        Some(mixing) => scaled
                            .iter_mut()
                            .zip(mixing)
                            .for_each(|(scaled, factor)| *scaled += factor * value),
                        None => scaled[column] = value,
                    }
                }
            },
        );
        scaled
    }

    /// Takes scaled rows back to the columns' own units.
    pub fn invert(&self, scaled: &[f32]) -> Vec<f32> {
        let dimensions = self.offset.len();
        let mut rows = nalgebra::DMatrix::from_column_slice(dimensions, scaled.len() / dimensions, scaled);
        if !self.mixing.is_empty() {
            nalgebra::DMatrix::from_column_slice(dimensions, dimensions, &self.mixing)
                .lu()
                .solve_mut(&mut rows);
        }
        rows.iter()
            .enumerate()
            .map(|(index, value)| value * self.scale[index % dimensions] + self.offset[index % dimensions])
            .collect()
    }
}
