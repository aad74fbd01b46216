//! Means, covariances and principal components.

use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::Error;

const BLOCK_ROWS: usize = 2048;
/// Subspace iteration finds the two principal components within this many directions, in this many rounds.
const DIRECTIONS: usize = 10;
const ROUNDS: usize = 20;

/// What scaling and a map's start need to know of a table. Those of its parts add up to the whole's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Moments {
    pub(crate) rows: usize,
    pub(crate) mean: Vec<f64>,
    /// The summed products of deviations from the mean, as a square matrix.
    products: Vec<f64>,
    /// Each column's least and greatest value.
    pub(crate) ranges: Vec<[f32; 2]>,
}

impl Moments {
    /// Of the rows that have no missing or infinite value.
    pub fn of(rows: &[f32], dimensions: usize) -> Self {
        let mut all = Self::of_block(&[], dimensions);
        // Blocks are merged in order, so the result is the same on any number of threads.
        for rows in rows.chunks(rayon::current_num_threads() * BLOCK_ROWS * dimensions) {
            let blocks: Vec<_> = rows
                .par_chunks(BLOCK_ROWS * dimensions)
                .map(|block| Self::of_block(block, dimensions))
                .collect();
            blocks.iter().for_each(|block| all.add(block));
        }
        all
    }

    fn of_block(rows: &[f32], dimensions: usize) -> Self {
        let (mut ranges, mut values) =
            (vec![[f32::MAX, f32::MIN]; dimensions], Vec::with_capacity(rows.len()));
        for row in rows.chunks_exact(dimensions).filter(|row| crate::detector::is_complete(row)) {
            ranges
                .iter_mut()
                .zip(row)
                .for_each(|([low, high], &value)| (*low, *high) = (low.min(value), high.max(value)));
            values.extend(row.iter().map(|&value| f64::from(value)));
        }
        let rows = values.len() / dimensions;
        let mut block = DMatrix::from_vec(dimensions, rows, values);
        let mean = block.column_sum() / rows.max(1) as f64;
        block.column_iter_mut().for_each(|mut row| row -= &mean);
        Self { rows, mean: mean.data.into(), products: (&block * block.transpose()).data.into(), ranges }
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Adds the moments of other rows with the same columns.
    pub fn merge(&mut self, other: &Self) -> Result<(), Error> {
        if self.mean.len() != other.mean.len() {
            return Err(Error::Rows("moments of tables of different widths cannot be merged".into()));
        }
        self.add(other);
        Ok(())
    }

    /// Chan, Golub and LeVeque's update, in which nothing cancels.
    fn add(&mut self, other: &Self) {
        let share = other.rows as f64 / (self.rows + other.rows).max(1) as f64;
        let gaps: Vec<f64> = other.mean.iter().zip(&self.mean).map(|(theirs, own)| theirs - own).collect();
        let columns = self.products.chunks_mut(gaps.len()).zip(other.products.chunks(gaps.len()));
        for ((own, theirs), gap) in columns.zip(&gaps) {
            let factor = gap * share * self.rows as f64;
            own.iter_mut()
                .zip(theirs)
                .zip(&gaps)
                .for_each(|((own, theirs), gap)| *own += theirs + factor * gap);
        }
        self.mean.iter_mut().zip(gaps).for_each(|(mean, gap)| *mean += share * gap);
        self.ranges
            .iter_mut()
            .zip(&other.ranges)
            .for_each(|(own, theirs)| *own = [own[0].min(theirs[0]), own[1].max(theirs[1])]);
        self.rows += other.rows;
    }

    pub(crate) fn deviation(&self, column: usize) -> f64 {
        (self.products[column * (self.mean.len() + 1)] / self.rows as f64).sqrt()
    }

    /// Of the columns once each is divided by its scale.
    pub(crate) fn covariance(&self, scales: &[f32]) -> DMatrix<f64> {
        let entry = |a: usize, b: usize| {
            self.products[b * scales.len() + a]
                / (self.rows as f64 * f64::from(scales[a]) * f64::from(scales[b]))
        };
        DMatrix::from_fn(scales.len(), scales.len(), entry)
    }
}

/// The mean of some rows, and the variances and directions of their first two principal components.
pub struct Spread {
    pub mean: DVector<f64>,
    pub components: Vec<(f64, DVector<f64>)>,
}

impl Spread {
    pub fn new(mean: DVector<f64>, covariance: &DMatrix<f64>) -> Self {
        let count = DIRECTIONS.min(mean.len());
        let mut basis = DMatrix::from_fn(mean.len(), count, |a, b| {
            f64::from(a % count == b) + 0.1 * ((a * count + b) as f64).powi(2).sin()
        });
        for _ in 0..if count < mean.len() { ROUNDS } else { 0 } {
            basis = (covariance * basis).qr().q();
        }
        let basis = basis.qr().q();
        let eigen = (basis.transpose() * covariance * &basis).symmetric_eigen();
        let component = |(variance, direction): (&f64, _)| {
            let direction: DVector<f64> = &basis * direction;
            // A direction's sign is free, and must not hang on rounding.
            let lean: f64 = direction.iter().zip(1..).map(|(value, place)| value / f64::from(place)).sum();
            (variance.max(0.0), direction * lean.signum())
        };
        let mut components: Vec<_> =
            eigen.eigenvalues.iter().zip(eigen.eigenvectors.column_iter()).map(component).collect();
        components.sort_by(|a, b| b.0.total_cmp(&a.0));
        components.truncate(2);
        Self { mean, components }
    }

    /// The largest variance over the second largest.
    pub fn elongation(&self) -> f64 {
        self.components.get(1).map_or(f64::INFINITY, |second| self.components[0].0 / second.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_merge_to_the_closed_form_far_from_the_origin() {
        let rows: Vec<f32> = (0..5001).flat_map(|step| [1e6 + step as f32, -2.0 * step as f32]).collect();
        let mut moments = Moments::of(&rows[..14], 2);
        moments.merge(&Moments::of(&[&rows[14..], &[f32::NAN, 0.0]].concat(), 2)).unwrap();
        let variance = (5001.0 * 5001.0 - 1.0) / 12.0;
        assert!(
            (moments.covariance(&[1.0, 1.0]) / variance
                - DMatrix::from_row_slice(2, 2, &[1.0, -2.0, -2.0, 4.0]))
            .amax()
                < 1e-10
        );
        assert_eq!((moments.rows, moments.ranges[1]), (5001, [-1e4, 0.0]));
    }

    #[test]
    fn two_components_stand_out_among_many_columns() {
        let variances = DVector::from_fn(60, |column, _| match column {
            37 => 9.0,
            11 => 4.0,
            _ => 1.0,
        });
        let spread = Spread::new(DVector::zeros(60), &DMatrix::from_diagonal(&variances));
        assert!((spread.elongation() - 2.25).abs() < 1e-6 && spread.components[0].1[37] > 0.9999);
    }
}
