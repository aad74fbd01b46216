//! Bringing columns to one scale.

use std::borrow::Cow;

use fearless_simd::{Level, dispatch, f32x16, prelude::*};
use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;

use crate::codebook::{Codebook, LANES};
use crate::map::ROWS_PER_TASK;
use crate::moments::Spread;
use crate::search::products::{GROUPS, multiply};
use crate::{Moments, Settings};

named! {
    /// How columns are scaled before distances are taken.
    Scaling, "scalings" {
        /// The values as they are.
        None = "none",
        /// The reference's range becomes 0 to 1.
        MinMax = "minmax",
        /// Zero mean and unit variance.
        Standard = "standard",
        /// Standard, then decorrelated: correlated columns no longer count twice.
        Whiten = "whiten",
    }
}

/// `(row − offset) / scale`, then `whitening` times that.
#[derive(Clone, Debug)]
pub struct Scaler {
    pub offset: Vec<f32>,
    pub scale: Vec<f32>,
    /// A lower triangular matrix, row by row, or nothing.
    pub whitening: Vec<f32>,
    /// Both factors in one, for the kernel.
    combined: Option<Codebook>,
    is_identity: bool,
}

impl Scaler {
    pub fn new(offset: Vec<f32>, scale: Vec<f32>, whitening: Vec<f32>) -> Self {
        let combined: Vec<f32> =
            whitening.iter().zip(scale.iter().cycle()).map(|(factor, scale)| factor / scale).collect();
        let combined = (!combined.is_empty()).then(|| Codebook::padded(&combined, scale.len(), GROUPS, 0.0));
        let is_identity = combined.is_none() && offset.iter().zip(&scale).all(|pair| pair == (&0.0, &1.0));
        Self { offset, scale, whitening, combined, is_identity }
    }

    /// Also says how the scaled rows are spread.
    pub fn fit(
        &Settings { scaling, regulariser, .. }: &Settings,
        moments: &Moments,
        least_deviations: &[f32],
    ) -> (Self, Spread) {
        let limits = |column: usize| {
            let [low, high] = moments.ranges[column];
            let (offset, scale) = match scaling {
                Scaling::None => (0.0, 1.0),
                Scaling::MinMax => (low, high - low),
                Scaling::Standard | Scaling::Whiten => {
                    let deviation = if low < high { moments.deviation(column) as f32 } else { 0.0 };
                    (moments.mean[column] as f32, deviation.max(least_deviations[column]))
                }
            };
            // A constant column keeps its unit.
            (offset, if scale > 1e-30 { scale } else { 1.0 })
        };
        let dimensions = moments.mean.len();
        let (offset, scale): (Vec<f32>, Vec<f32>) = (0..dimensions).map(limits).unzip();
        let mean = DVector::from_fn(dimensions, |column, _| {
            (moments.mean[column] - f64::from(offset[column])) / f64::from(scale[column])
        });
        let covariance = moments.covariance(&scale);
        let mut spread = Spread::new(mean, &covariance);
        let mut whitening = Vec::new();
        if scaling == Scaling::Whiten {
            let mut inverse = DMatrix::identity(dimensions, dimensions);
            let root = nalgebra::Cholesky::new_unchecked(covariance + regulariser * &inverse);
            root.l_dirty().solve_lower_triangular_mut(&mut inverse);
            // Whitening leaves the components nearly equal, so the map starts on those of before.
            for (variance, direction) in &mut spread.components {
                *direction = &inverse * &*direction;
                *variance *= direction.normalize_mut().powi(2);
            }
            whitening = inverse.transpose().iter().map(|&factor| factor as f32).collect();
        }
        (Self::new(offset, scale, whitening), spread)
    }

    /// Scales rows on all cores.
    pub fn apply<'a>(&self, rows: &'a [f32]) -> Cow<'a, [f32]> {
        if self.is_identity {
            return rows.into();
        }
        let (mut scaled, task) = (vec![0.0; rows.len()], ROWS_PER_TASK * self.scale.len());
        scaled.par_chunks_mut(task).zip(rows.par_chunks(task)).for_each(|(scaled, rows)| {
            match &self.combined {
                Some(combined) => self.whiten(combined, rows, scaled),
                None => self.standardise(rows, scaled),
            }
        });
        scaled.into()
    }

    /// Scaling without the whitening, which keeps columns apart.
    pub fn standardise(&self, rows: &[f32], scaled: &mut [f32]) {
        dispatch!(Level::new(), _ => for (scaled, row) in scaled.chunks_mut(self.scale.len()).zip(rows.chunks(self.scale.len())) {
            for (((scaled, value), offset), scale) in scaled.iter_mut().zip(row).zip(&self.offset).zip(&self.scale) {
                *scaled = (value - offset) / scale;
            }
        })
    }

    fn whiten(&self, combined: &Codebook, rows: &[f32], scaled: &mut [f32]) {
        let dimensions = self.scale.len();
        if dimensions <= LANES {
            // A row is one vector, whose spare lanes the next row overwrites.
            return dispatch!(Level::new(), simd => for (row, first) in rows.chunks_exact(dimensions).zip((0..).step_by(dimensions)) {
                let mut sums = f32x16::splat(simd, 0.0);
                for ((value, offset), factors) in row.iter().zip(&self.offset).zip(combined.group(0)) {
                    sums = factors.load(simd).mul_add(value - offset, sums);
                }
                match scaled[first..].first_chunk_mut() {
                    Some(whole) => sums.store_array(whole),
                    None => scaled[first..][..dimensions].copy_from_slice(&sums.to_array()[..dimensions]),
                }
            });
        }
        dispatch!(Level::new(), simd => multiply(simd, (rows, &self.offset), combined, #[inline(always)] |row, group, products| {
            let wanted = &mut scaled[row * dimensions..][group * LANES..dimensions.min((group + GROUPS) * LANES)];
            wanted.copy_from_slice(&[products[0].to_array(), products[1].to_array()].as_flattened()[..wanted.len()]);
        }))
    }

    /// Undoes the whitening of scaled rows.
    pub fn unwhiten(&self, scaled: &[f32]) -> Vec<f32> {
        let (dimensions, mut rows) = (self.scale.len(), scaled.to_vec());
        if !self.whitening.is_empty() {
            let whitening = DMatrix::from_row_slice(dimensions, dimensions, &self.whitening);
            rows.chunks_mut(dimensions).for_each(|row| {
                whitening
                    .solve_lower_triangular_mut(&mut nalgebra::DVectorViewMut::from_slice(row, dimensions));
            });
        }
        rows
    }

    /// Takes a standardised value back to its column's unit.
    pub fn restore(&self, column: usize, value: f32) -> f32 {
        value * self.scale[column] + self.offset[column]
    }
}
