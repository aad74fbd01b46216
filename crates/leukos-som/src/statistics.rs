//! Means, covariances and principal components.

use nalgebra::{DMatrix, DVector};

pub struct Component {
    pub variance: f64,
    pub direction: Vec<f64>,
}

/// The mean of some rows, and their principal components, largest first.
pub struct Spread {
    pub mean: Vec<f64>,
    pub components: Vec<Component>,
}

impl Spread {
    pub fn of(rows: &[f32], dimensions: usize) -> Self {
        const BLOCK_ROWS: usize = 1024;
        let mean: Vec<f64> =
            (0..dimensions).map(|column| mean_and_deviation(column_of(rows, dimensions, column)).0).collect();
        let centre = DVector::from_column_slice(&mean);
        let mut covariance = DMatrix::zeros(dimensions, dimensions);
        for block in rows.chunks(BLOCK_ROWS * dimensions) {
            let mut block = DMatrix::from_iterator(
                dimensions,
                block.len() / dimensions,
                block.iter().map(|&value| f64::from(value)),
            );
            block.column_iter_mut().for_each(|mut row| row -= &centre);
            covariance.gemm(dimensions as f64 / rows.len() as f64, &block, &block.transpose(), 1.0);
        }
        let eigen = covariance.symmetric_eigen();
        let pairs = eigen.eigenvalues.iter().zip(eigen.eigenvectors.column_iter());
        let mut components: Vec<_> = pairs
            .map(|(variance, direction)| Component {
                variance: variance.max(0.0),
                direction: direction.iter().copied().collect(),
            })
            .collect();
        components.sort_by(|a, b| b.variance.total_cmp(&a.variance));
        Self { mean, components }
    }

    /// The largest variance over the second largest.
    pub fn elongation(&self) -> f64 {
        self.components.get(1).map_or(f64::INFINITY, |second| self.components[0].variance / second.variance)
    }
}

pub fn column_of(rows: &[f32], dimensions: usize, column: usize) -> impl Iterator<Item = f32> + Clone {
    rows.iter().skip(column).step_by(dimensions).copied()
}

/// The population standard deviation.
pub fn mean_and_deviation(values: impl Iterator<Item = f32> + Clone) -> (f64, f64) {
    let count = values.clone().count() as f64;
    let mean = values.clone().map(f64::from).sum::<f64>() / count;
    (mean, (values.map(|value| (f64::from(value) - mean).powi(2)).sum::<f64>() / count).sqrt())
}
