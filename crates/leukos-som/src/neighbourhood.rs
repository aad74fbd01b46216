//! How far a row's pull reaches beyond its nearest node.

use std::f32::consts::{LN_2, LOG2_E};
use std::ops::Range;

use fearless_simd::{f32x16, prelude::*};

use crate::Lattice;
use crate::codebook::{Codebook, LANES};

named! {
    /// The share of an update that a node takes at `d` steps from the winner.
    Neighbourhood, "neighbourhoods" {
        /// `exp(−d² / 2σ²)`
        Gaussian = "gaussian",
        /// 1 up to `σ`
        Bubble = "bubble",
        /// `1 − d / 2σ` up to `2σ`
        Triangle = "triangle",
        /// `(1 − d² / σ²) exp(−d² / 2σ²)`, which pushes away beyond `σ`, and so needs online training.
        MexicanHat = "mexican-hat",
    }
}

/// A neighbourhood on a lattice, for sixteen nodes at a time.
pub(crate) struct Kernel {
    kind: Neighbourhood,
    lattice: Lattice,
    positions: Codebook,
    /// Infinite on a flat lattice.
    periods: [f32; 2],
    /// The Gaussian is cut off at this many σ.
    cut: f32,
}

impl Kernel {
    pub fn new(kind: Neighbourhood, lattice: Lattice, cut: f32) -> Self {
        let positions: Vec<f32> = (0..lattice.nodes()).flat_map(|node| lattice.position(node)).collect();
        let periods = lattice.periods().unwrap_or([f32::INFINITY; 2]);
        Self { kind, lattice, positions: Codebook::new(&positions, 2), periods, cut }
    }

    #[inline(always)]
    fn reach(&self, sigma: f32) -> f32 {
        match self.kind {
            Neighbourhood::Gaussian | Neighbourhood::MexicanHat => self.cut * sigma,
            // Neighbours' positions are rounded.
            Neighbourhood::Bubble => 1.0001 * sigma,
            Neighbourhood::Triangle => 2.0 * sigma,
        }
    }

    /// A range that holds every node within reach of `nodes`.
    #[inline(always)]
    pub fn reached(&self, nodes: Range<usize>, sigma: f32) -> Range<usize> {
        let (rows, columns) = (self.lattice.rows(), self.lattice.columns());
        let reach = ((self.reach(sigma) + 0.5) as usize).min(columns);
        let (first, end) = (nodes.start / rows, (nodes.end - 1) / rows + 1);
        if self.periods[0].is_finite() && (first < reach || end + reach > columns) {
            return 0..columns * rows;
        }
        first.saturating_sub(reach) * rows..(end + reach).min(columns) * rows
    }

    /// The shares of the nodes of `group`.
    #[inline(always)]
    pub fn shares<S: Simd>(&self, simd: S, winner: usize, group: usize, sigma: f32) -> f32x16<S> {
        let mut squares = f32x16::splat(simd, 0.0);
        for (axis, period) in self.periods.into_iter().enumerate() {
            let centre = self.positions.group(winner / LANES)[axis].0[winner % LANES];
            let apart = (self.positions.group(group)[axis].load(simd) - centre).abs();
            let apart = apart.min((apart - period).abs());
            squares = apart.mul_add(apart, squares);
        }
        let scaled = squares * (sigma * sigma).recip();
        let one = f32x16::splat(simd, 1.0);
        let shares = match self.kind {
            Neighbourhood::Gaussian => bell(simd, scaled),
            Neighbourhood::Bubble => one,
            Neighbourhood::Triangle => one - scaled.sqrt() * 0.5,
            Neighbourhood::MexicanHat => (one - scaled) * bell(simd, scaled),
        };
        squares.simd_le(self.reach(sigma).powi(2)).select(shares, f32x16::splat(simd, 0.0))
    }
}

/// `exp(−squares / 2)`: a power of two, times a Taylor series for the rest.
#[inline(always)]
fn bell<S: Simd>(simd: S, squares: f32x16<S>) -> f32x16<S> {
    /// Adding it leaves a number's whole part in the lowest bits.
    const ROUNDER: f32 = 12_582_912.0;
    let exponent = (squares * (-0.5 * LOG2_E)).max(-60.0);
    let whole = exponent + ROUNDER;
    let rest = (exponent - (whole - ROUNDER)) * LN_2;
    let mut series = f32x16::splat(simd, 1.0 / 720.0);
    for factorial in [120.0, 24.0, 6.0, 2.0, 1.0, 1.0] {
        series = series.mul_add(rest, 1.0 / factorial);
    }
    f32x16::from_bits(series.to_bits() + (whole.to_bits() << 23))
}

#[cfg(test)]
mod tests {
    use fearless_simd::{Level, dispatch};

    use super::*;
    use crate::lattice::tests::{distance, lattices};

    #[test]
    fn shares_equal_their_formulas_and_none_lies_out_of_reach() {
        let formulas: [fn(f32, f32) -> f32; 4] = [
            |d, sigma| (-d * d / (2.0 * sigma * sigma)).exp(),
            |d, sigma| f32::from(d < sigma + 1e-4),
            |d, sigma| (1.0 - d / (2.0 * sigma)).max(0.0),
            |d, sigma| (1.0 - d * d / (sigma * sigma)) * (-d * d / (2.0 * sigma * sigma)).exp(),
        ];
        for (lattice, sigma) in lattices().flat_map(|lattice| [0.4, 1.0, 2.3].map(|sigma| (lattice, sigma))) {
            for (&kind, formula) in Neighbourhood::ALL.iter().zip(formulas) {
                let kernel = Kernel::new(kind, lattice, 6.0);
                for (winner, node) in
                    (0..lattice.nodes().pow(2)).map(|pair| (pair / lattice.nodes(), pair % lattice.nodes()))
                {
                    let share = dispatch!(Level::new(), simd => kernel.shares(simd, winner, node / LANES, sigma)[node % LANES]);
                    assert!(
                        (share - formula(distance(lattice, winner, node), sigma)).abs() < 5e-6,
                        "{kind:?} {lattice:?}"
                    );
                    assert!(share == 0.0 || kernel.reached(winner..winner + 1, sigma).contains(&node));
                }
            }
        }
    }
}
