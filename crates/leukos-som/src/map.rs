//! The map: nearest nodes, its errors and its distance map.

use std::sync::OnceLock;

use fearless_simd::{Level, dispatch};
use rayon::prelude::*;

use crate::moments::Spread;
use crate::search::Search;
use crate::statistics::position_of_least;
use crate::{Hit, Lattice, Metric};

/// A multiple of every kernel's tile.
pub(crate) const ROWS_PER_TASK: usize = 240;

/// A self-organizing map. Rows must be complete; a [`Detector`](crate::Detector) also takes gaps.
#[derive(Clone, Debug)]
pub struct Map {
    lattice: Lattice,
    metric: Metric,
    weights: Vec<f32>,
    search: OnceLock<Search>,
}

impl Map {
    /// A map with the given weights, one node after another.
    ///
    /// # Panics
    /// If `weights` is empty or not the same length for every node.
    pub fn new(lattice: Lattice, metric: Metric, weights: &[f32]) -> Self {
        assert!(
            !weights.is_empty() && weights.len().is_multiple_of(lattice.nodes()),
            "each node needs its weights"
        );
        let weights = metric.prepare(weights, weights.len() / lattice.nodes()).into();
        Self { lattice, metric, weights, search: OnceLock::new() }
    }

    /// Lays the nodes out on the first two principal components, two deviations either side of the mean.
    pub(crate) fn spanning(lattice: Lattice, metric: Metric, spread: &Spread) -> Self {
        let mut weights = Vec::with_capacity(lattice.nodes() * spread.mean.len());
        for node in 0..lattice.nodes() {
            let mut point = spread.mean.clone();
            let places =
                [(node / lattice.rows(), lattice.columns()), (node % lattice.rows(), lattice.rows())];
            for ((index, count), (variance, direction)) in places.into_iter().zip(&spread.components) {
                let along = if count > 1 { 4.0 * index as f64 / (count - 1) as f64 - 2.0 } else { 0.0 };
                point.axpy(along * variance.sqrt(), direction, 1.0);
            }
            weights.extend(point.iter().map(|&weight| weight as f32));
        }
        Self::new(lattice, metric, &weights)
    }

    /// Where the nodes lie.
    pub fn lattice(&self) -> Lattice {
        self.lattice
    }

    /// Its distance.
    pub fn metric(&self) -> Metric {
        self.metric
    }

    /// Values in a row.
    pub fn dimensions(&self) -> usize {
        self.weights.len() / self.lattice.nodes()
    }

    /// One node's weights.
    pub fn node(&self, node: usize) -> &[f32] {
        &self.weights[node * self.dimensions()..][..self.dimensions()]
    }

    /// All weights, one node after another.
    pub fn weights(&self) -> &[f32] {
        &self.weights
    }

    pub(crate) fn search(&self) -> &Search {
        self.search.get_or_init(|| Search::new(&self.weights, self.dimensions(), self.metric))
    }

    /// Each row's nearest node and quantization error, found exactly and on all cores.
    pub fn hits(&self, rows: &[f32]) -> Vec<Hit> {
        let (search, mut hits) = (self.search(), vec![Hit::default(); rows.len() / self.dimensions()]);
        let tasks =
            hits.par_chunks_mut(ROWS_PER_TASK).zip(rows.par_chunks(ROWS_PER_TASK * self.dimensions()));
        tasks.for_each(|(hits, rows)| search.run(Level::new(), rows, hits));
        hits
    }

    /// The rows' mean distance from their nearest nodes; NaN without rows.
    pub fn quantization_error(&self, rows: &[f32]) -> f32 {
        let hits = self.hits(rows);
        (hits.iter().map(|hit| f64::from(hit.error)).sum::<f64>() / hits.len() as f64) as f32
    }

    /// The share of rows whose two nearest nodes do not touch; 0 without rows.
    pub fn topographic_error(&self, rows: &[f32]) -> f32 {
        let (codebook, rows) = (&self.search().codebook, self.metric.prepare(rows, self.dimensions()));
        let is_torn = |row: &&[f32]| {
            let mut sums = dispatch!(Level::new(), simd => codebook.partial_sums(simd, self.metric, row));
            let first = position_of_least(&sums);
            sums[first] = f32::INFINITY;
            let second = position_of_least(&sums);
            first != second && self.lattice.neighbours(first).all(|node| node != second)
        };
        rows.par_chunks(self.dimensions()).filter(is_torn).count() as f32
            / (rows.len() / self.dimensions()).max(1) as f32
    }

    /// Each node's mean distance to its neighbours' weights: low where the data are dense.
    pub fn distance_map(&self) -> Vec<f32> {
        let mean = |node| {
            let distance = |other| self.metric.distance(self.node(node), self.node(other));
            let distances: Vec<f32> = self.lattice.neighbours(node).map(distance).collect();
            distances.iter().sum::<f32>() / distances.len().max(1) as f32
        };
        (0..self.lattice.nodes()).map(mean).collect()
    }
}
