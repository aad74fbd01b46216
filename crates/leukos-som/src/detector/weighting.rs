//! The default detector's error: the quantization error, weighted by what is usual at the node, and raised for extreme values.

use std::collections::BTreeMap;

use fearless_simd::{Level, dispatch, f32x16, prelude::*};
use rayon::prelude::*;

use super::Detector;
use crate::codebook::{LANES, leading};
use crate::statistics::{column_of, gather, quantiles};

/// A node's variances are shrunk towards the whole map's as if by this many rows, and kept above this share of their mean.
const PRIOR_ROWS: f32 = 10.0;
const LEAST_VARIANCE: f32 = 0.05;
/// A value's extremity is 0 at its column's median, and 1 where this share of the values on its side lie nearer.
const TAIL: f64 = 0.9;
/// The extremity of the tenth most extreme rows counts as this many usual errors.
const EXTREMITY_WEIGHT: f32 = 1.5;
const SAMPLED_ROWS: usize = 4000;
const ROWS_PER_NODE: usize = 40;

#[derive(Clone, Debug, Default)]
pub struct Weighting {
    /// For each node and scaled column, the weight of a squared difference.
    pub factors: Vec<f32>,
    /// The columns' medians, then one over their reach below it, then above it.
    pub tails: Vec<f32>,
    /// The squared extremity that is usual, and the weight of what exceeds it.
    pub excess: Vec<f32>,
    /// For a node that wins no row, and so only spans a gap in the data, the squared distance to one that does.
    pub vacancy: Vec<f32>,
}

impl Weighting {
    #[inline(always)]
    pub fn kernel<S: Simd>(&self, simd: S) -> Kernel<'_, S> {
        let (dimensions, mut tails) = (self.tails.len() / 3, Vec::new());
        for first in (0..dimensions).step_by(LANES) {
            tails.push(
                [0, 1, 2]
                    .map(|part| leading(simd, &self.tails[part * dimensions + first..], dimensions - first)),
            );
        }
        Kernel { simd, weighting: self, dimensions, tails }
    }
}

/// A weighting with its tails in vectors. The rows that it is given may run on past their ends.
pub struct Kernel<'a, S: Simd> {
    simd: S,
    weighting: &'a Weighting,
    dimensions: usize,
    tails: Vec<[f32x16<S>; 3]>,
}

impl<S: Simd> Kernel<'_, S> {
    /// `row` is in the columns' units, and `scaled` and `weights`, which are all the nodes', in the map's.
    #[inline(always)]
    pub fn error(&self, row: &[f32], scaled: &[f32], weights: &[f32], node: usize, completion: f32) -> f32 {
        let (simd, Weighting { factors, excess, vacancy, .. }) = (self.simd, self.weighting);
        let mut squares = f32x16::splat(simd, 0.0);
        for first in (0..self.dimensions).step_by(LANES) {
            let (count, own) = (self.dimensions - first, node * self.dimensions + first);
            let gaps = leading(simd, &scaled[first..], count) - leading(simd, &weights[own..], count);
            squares += leading(simd, &factors[own..], count) * gaps * gaps;
        }
        (completion * completion * squares.reduce_sum()
            + vacancy[node]
            + excess[1] * (self.extremity(row) - excess[0]).max(0.0))
        .sqrt()
    }

    /// The square of the most extreme column's.
    #[inline(always)]
    fn extremity(&self, row: &[f32]) -> f32 {
        let mut most = f32x16::splat(self.simd, 0.0);
        for (&[medians, below, above], first) in self.tails.iter().zip((0..).step_by(LANES)) {
            let gaps = leading(self.simd, &row[first..], self.dimensions - first) - medians;
            let extremities = gaps * gaps.simd_lt(0.0).select(below, above);
            most = most.max(extremities * extremities);
        }
        most.reduce_max()
    }
}

impl Detector {
    /// Learns the weighting from complete rows in random order, if the settings have one. A class is never extreme as a whole.
    pub(super) fn weigh(mut self, rows: &[f32], labels: &[usize]) -> Self {
        if !self.fitting.settings.is_weighted() {
            return self;
        }
        let (dimensions, nodes) = (self.columns.len(), self.map.lattice().nodes());
        let scaled = self.scaler.apply(&rows[..rows.len().min(ROWS_PER_NODE * nodes * dimensions)]);
        let (hits, mut squares, mut counts) =
            (self.map.hits(&scaled), vec![0.0; nodes * dimensions], vec![0.0; nodes]);
        for (row, hit) in scaled.chunks(dimensions).zip(&hits) {
            counts[hit.node] += 1.0;
            for ((sum, value), weight) in
                squares[hit.node * dimensions..].iter_mut().zip(row).zip(self.map.node(hit.node))
            {
                *sum += (value - weight) * (value - weight);
            }
        }
        let overall: Vec<f32> = (0..dimensions)
            .map(|column| column_of(&squares, dimensions, column).sum::<f32>() / hits.len() as f32)
            .collect();
        let mean = (overall.iter().sum::<f32>() / dimensions as f32).max(1e-12);
        // A column that is held at its least deviation must not be magnified again.
        let cap = |(name, scale): (&String, &f32)| {
            if self.fitting.settings.least_deviations.get(name) == Some(scale) { 1.0 } else { f32::INFINITY }
        };
        let caps = Vec::from_iter(self.columns.iter().zip(&self.scaler.scale).map(cap));
        let factor = |(index, sum): (usize, &f32)| {
            let variance =
                (sum + PRIOR_ROWS * overall[index % dimensions]) / (counts[index / dimensions] + PRIOR_ROWS);
            (0.5 + 0.5 * mean / (variance + LEAST_VARIANCE * mean)).min(caps[index % dimensions])
        };

        let taken: Vec<usize> = (0..nodes).filter(|&node| counts[node] > 0.0).collect();
        let sample = &rows[..rows.len().min(SAMPLED_ROWS * dimensions)];
        let mut weighting = Weighting {
            factors: squares.iter().enumerate().map(factor).collect(),
            tails: self.tails(sample, labels),
            excess: Vec::new(),
            vacancy: self
                .nearest_among(&taken)
                .into_iter()
                .flatten()
                .map(|hit| hit.error * hit.error)
                .collect(),
        };
        let mut extremities = Vec::new();
        dispatch!(Level::new(), simd => {
            let kernel = weighting.kernel(simd);
            for first in (0..sample.len()).step_by(dimensions) {
                extremities.push(kernel.extremity(&sample[first..]));
            }
        });
        let [usual, high] = quantiles(extremities, [0.5, 0.9]);
        let [usual_error] = quantiles(hits.iter().map(|hit| hit.error), [0.5]);
        weighting.excess = vec![usual, EXTREMITY_WEIGHT * usual_error * usual_error / high.max(0.5)];
        self.weighting = Some(weighting);
        self
    }

    fn tails(&self, rows: &[f32], labels: &[usize]) -> Vec<f32> {
        let (dimensions, mut classes) = (self.columns.len(), BTreeMap::<_, Vec<_>>::new());
        labels
            .iter()
            .take(rows.len() / dimensions)
            .enumerate()
            .for_each(|(row, label)| classes.entry(label).or_default().push(row));
        let classes: Vec<Vec<f32>> = classes
            .into_values()
            .filter(|members| members.len() < rows.len() / dimensions)
            .map(|members| gather(rows, dimensions, members))
            .collect();
        let of_column = |column: usize| {
            let [median] = quantiles(column_of(rows, dimensions, column), [0.5]);
            let [below, above] = [-1.0, 1.0].map(|side: f32| {
                let reach = |rows: &[f32], least: usize| {
                    let gaps: Vec<f32> = column_of(rows, dimensions, column)
                        .map(|value| side * (value - median))
                        .filter(|gap| *gap > 0.0)
                        .collect();
                    if gaps.len() < least { 0.0 } else { quantiles(gaps, [TAIL])[0] }
                };
                classes
                    .iter()
                    .map(|class| reach(class, class.len() / dimensions / 2))
                    .fold(reach(rows, 0), f32::max)
            });
            // A side on which the column hardly reaches borrows from the other, or from the column's scale.
            let scale = self.scaler.scale[column];
            let given = self
                .fitting
                .settings
                .least_deviations
                .get(&self.columns[column])
                .map_or(0.0, |least| 2.0 * least);
            let least =
                if below + above > 0.0 { (0.15 * (below + above)).max(1e-3 * scale) } else { 4.0 * scale }
                    .max(given);
            [median, below.max(least).recip(), above.max(least).recip()]
        };
        let columns: Vec<[f32; 3]> =
            (0..dimensions).into_par_iter().with_min_len(16).map(of_column).collect();
        (0..3).flat_map(|part| columns.iter().map(move |column| column[part])).collect()
    }
}
