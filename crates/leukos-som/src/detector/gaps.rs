//! Missing values: each is taken as what brings its row nearest to the node that the other values point to.

use std::borrow::Cow;
use std::sync::OnceLock;

use fearless_simd::{Level, dispatch};
use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;

use super::{Detector, is_complete, present_share};
use crate::codebook::Codebook;
use crate::statistics::position_of_least;

/// The nodes with their columns still apart.
#[derive(Clone, Debug)]
pub struct Unwhitened {
    pub weights: Vec<f32>,
    codebook: Codebook,
    /// The whitening's transpose times itself.
    precision: OnceLock<DMatrix<f32>>,
}

impl Detector {
    pub(super) fn unwhitened(&self) -> &Unwhitened {
        self.unwhitened.get_or_init(|| {
            let weights = self.scaler.unwhiten(self.map.weights());
            Unwhitened {
                codebook: Codebook::new(&weights, self.columns.len()),
                weights,
                precision: OnceLock::new(),
            }
        })
    }

    /// The rows themselves if they are complete. One that cannot be scored becomes the offsets.
    pub(super) fn filled<'a>(&self, rows: &'a [f32]) -> Cow<'a, [f32]> {
        if dispatch!(Level::new(), _ => is_complete(rows)) {
            return rows.into();
        }
        let mut rows = rows.to_vec();
        rows.par_chunks_mut(self.columns.len()).with_min_len(64).for_each(|row| match present_share(row) {
            Some(1.0) => {}
            Some(_) => self.fill(row),
            None => row.copy_from_slice(&self.scaler.offset),
        });
        rows.into()
    }

    fn fill(&self, row: &mut [f32]) {
        let (Unwhitened { weights, codebook, precision }, dimensions) = (self.unwhitened(), row.len());
        let mut standardised = vec![0.0; dimensions];
        self.scaler.standardise(row, &mut standardised);
        let sums =
            dispatch!(Level::new(), simd => codebook.partial_sums(simd, self.map.metric(), &standardised));
        let node = &weights[position_of_least(&sums) * dimensions..][..dimensions];
        let (missing, present): (Vec<usize>, Vec<usize>) =
            (0..dimensions).partition(|&column| row[column].is_nan());

        let mut shifts = DVector::zeros(missing.len());
        if !self.scaler.whitening.is_empty() {
            // Correlated columns say where a missing value lies: the conditional mean of a Gaussian around the node.
            let precision = precision.get_or_init(|| {
                let transposed = DMatrix::from_column_slice(dimensions, dimensions, &self.scaler.whitening);
                &transposed * transposed.transpose()
            });
            for (shift, &gap) in shifts.iter_mut().zip(&missing) {
                *shift = present
                    .iter()
                    .map(|&column| precision[(column, gap)] * (node[column] - standardised[column]))
                    .sum();
            }
            let among_missing =
                DMatrix::from_fn(missing.len(), missing.len(), |a, b| precision[(missing[a], missing[b])]);
            shifts = among_missing.cholesky().map_or(&shifts * 0.0, |root| root.solve(&shifts));
        }
        for (&column, shift) in missing.iter().zip(&shifts) {
            row[column] = self.scaler.restore(column, node[column] + shift);
        }
    }
}
