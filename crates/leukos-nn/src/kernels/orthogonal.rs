//! Brings all singular values of a layer's update near 1, for Muon (Jordan et al., 2024).
//!
//! Each Newton–Schulz step multiplies `X` by a polynomial of `XᵀX`. The steps are taken on that
//! smaller, square matrix, so `X` itself goes through only two products.

use fearless_simd::Level;

use super::gemm::Product;
use super::layout::Layout;

/// A step takes a singular value `s` to `s (a + b s² + c s⁴)`.
const POLYNOMIAL: [f32; 3] = [3.4445, -4.775, 2.0315];
const STEPS: usize = 5;

/// `matrices` lie one after another, each in `layout`, and count as one matrix with all their inputs.
pub fn orthogonalise(level: Level, layout: Layout, matrices: &mut [f32]) {
    let (side, rows) = (layout.outputs, matrices.len() / layout.outputs);
    let stored = |piece: usize| {
        let (row, output) = (piece * layout.panel / side, piece * layout.panel % side);
        row / layout.inputs * layout.len() + layout.position(row % layout.inputs, output)
    };
    let mut plain = Vec::with_capacity(matrices.len());
    (0..matrices.len() / layout.panel)
        .for_each(|piece| plain.extend(&matrices[stored(piece)..][..layout.panel]));

    let square = Layout::new(side, side, 1);
    let product = |product: Product, left: &[f32], right: &[f32]| {
        let (mut result, panel) = (vec![0.0; product.rows * side], square.panel);
        Product { b_panel: panel, b_step: side, c_panel: panel, c_row: side, ..product }.run(
            level,
            left,
            right,
            &mut result,
        );
        result
    };
    let times = |left: &[f32], right: &[f32]| product(square.product(side), left, right);
    let mut gram = product(square.gradient(rows, false), &plain, &plain);
    let squares = gram.iter().step_by(side + 1).sum::<f32>().max(1e-24);
    gram.iter_mut().for_each(|value| *value /= squares);
    let mut all_steps: Option<Vec<f32>> = None;
    for remaining in (0..STEPS).rev() {
        let ([a, b, c], mut step) = (POLYNOMIAL, times(&gram, &gram));
        step.iter_mut().zip(&gram).for_each(|(step, gram)| *step = b * gram + c * *step);
        step.iter_mut().step_by(side + 1).for_each(|diagonal| *diagonal += a);
        if remaining > 0 {
            gram = times(&step, &times(&gram, &step));
        }
        all_steps = Some(match all_steps {
            Some(earlier) => times(&earlier, &step),
            None => step.iter().map(|value| value / squares.sqrt()).collect(),
        });
    }
    let plain = product(square.product(rows), &plain, &all_steps.unwrap_or_default());
    for (piece, values) in plain.chunks(layout.panel).enumerate() {
        matrices[stored(piece)..][..layout.panel].copy_from_slice(values);
    }
}
