//! Batch training: rows are summed by node, anywhere, and the sums give the next weights.

use fearless_simd::{Level, dispatch, f32x16, prelude::*};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::codebook::{Codebook, LANES};
use crate::neighbourhood::Kernel;
use crate::{Error, Map, Neighbourhood};

/// Beyond this many σ the Gaussian is under 0.001.
const CUT: f32 = 3.8;

/// For each node, the number of rows that it won and their sum. Those of a table's parts add up to the whole's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sums {
    counts: Vec<f64>,
    totals: Vec<f64>,
}

impl Sums {
    /// As if each node had won `counts` copies of itself.
    pub(crate) fn of_nodes(map: &Map, counts: Vec<f64>) -> Self {
        let nodes = map.weights().chunks(map.dimensions()).zip(&counts);
        Self {
            totals: nodes
                .flat_map(|(node, count)| node.iter().map(move |&weight| count * f64::from(weight)))
                .collect(),
            counts,
        }
    }

    /// The rows that each node won.
    pub fn counts(&self) -> &[f64] {
        &self.counts
    }

    /// Adds the sums of other rows on the same map.
    pub fn merge(&mut self, other: &Self) -> Result<(), Error> {
        if (self.counts.len(), self.totals.len()) != (other.counts.len(), other.totals.len()) {
            return Err(Error::Rows("sums from maps of different sizes cannot be merged".into()));
        }
        self.blend(1.0, other);
        Ok(())
    }

    /// Keeps a share of these, and adds others.
    pub(crate) fn blend(&mut self, kept: f64, other: &Self) {
        for (own, other) in [(&mut self.counts, &other.counts), (&mut self.totals, &other.totals)] {
            own.iter_mut().zip(other).for_each(|(own, other)| *own = kept * *own + other);
        }
    }
}

impl Map {
    /// Sums the rows by their nearest nodes.
    pub fn sums(&self, rows: &[f32]) -> Sums {
        let (dimensions, rows) = (self.dimensions(), self.metric().prepare(rows, self.dimensions()));
        let mut sums =
            Sums { counts: vec![0.0; self.lattice().nodes()], totals: vec![0.0; self.weights().len()] };
        let hits = self.hits(&rows);
        dispatch!(Level::new(), _ => for (row, hit) in rows.chunks(dimensions).zip(hits) {
            sums.counts[hit.node] += 1.0;
            sums.totals[hit.node * dimensions..].iter_mut().zip(row).for_each(|(total, &value)| *total += f64::from(value));
        });
        sums
    }

    /// Moves each node to the mean of the rows that its neighbourhood won. A node with none stays.
    ///
    /// # Panics
    /// If the sums are of a map of another size.
    pub fn update(&mut self, sums: &Sums, neighbourhood: Neighbourhood, sigma: f32) {
        assert!(
            (sums.counts.len(), sums.totals.len()) == (self.lattice().nodes(), self.weights().len()),
            "the sums are another map's"
        );
        let (dimensions, nodes) = (self.dimensions(), self.lattice().nodes());
        let kernel = Kernel::new(neighbourhood, self.lattice(), CUT);
        let totals: Vec<f32> = sums.totals.iter().map(|&total| total as f32).collect();
        let mut codebook = Codebook::new(self.weights(), dimensions);
        codebook.vectors.par_chunks_mut(dimensions).enumerate().for_each(|(group, vectors)| {
            dispatch!(Level::new(), simd => {
                let (mut counts, mut sources) = (f32x16::splat(simd, 0.0), Vec::new());
                for node in kernel.reached(group * LANES..nodes.min((group + 1) * LANES), sigma) {
                    let shares = kernel.shares(simd, node, group, sigma).max(0.0);
                    if sums.counts[node] > 0.0 && shares.simd_gt(0.0).any_true() {
                        counts = shares.mul_add(sums.counts[node] as f32, counts);
                        sources.push((shares, &totals[node * dimensions..][..dimensions]));
                    }
                }
                const AT_ONCE: usize = 6;
                for (vectors, first) in vectors.chunks_mut(AT_ONCE).zip((0..).step_by(AT_ONCE)) {
                    let mut weighted = [f32x16::splat(simd, 0.0); AT_ONCE];
                    for &(shares, totals) in &sources {
                        for (sum, dimension) in weighted.iter_mut().zip(first..) {
                            *sum = shares.mul_add(totals[dimension.min(dimensions - 1)], *sum);
                        }
                    }
                    for (vector, weighted) in vectors.iter_mut().zip(weighted) {
                        counts.simd_gt(1e-20).select(weighted / counts, vector.load(simd)).store_array(&mut vector.0);
                    }
                }
            })
        });
        *self = Self::new(self.lattice(), self.metric(), &codebook.weights());
    }
}
