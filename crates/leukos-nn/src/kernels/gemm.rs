//! The one matrix product behind every convolution, dense layer and gradient.

use fearless_simd::{Level, dispatch, f32x16, prelude::*};

use super::LANES;

/// Rows of a register tile. With four vectors a row, that fills 24 of AVX-512's 32 registers.
const TILE_ROWS: usize = 6;

pub const WIDEST_PANEL: usize = 4 * LANES;

/// `C = A·B` or `C += A·B`, with all strides in floats.
///
/// The columns of `B` and `C` come in contiguous panels of whole vectors. Each of several `bundles`
/// has `panels` of them, and its own part of `A`. The summed index is `runs` runs of `depth` steps, so
/// that a kernel's rows can be read where they lie in an image.
#[derive(Clone, Copy, Debug)]
pub struct Product {
    pub rows: usize,
    pub panel: usize,
    pub panels: usize,
    pub bundles: usize,
    pub runs: usize,
    pub depth: usize,
    pub a_bundle: usize,
    pub a_row: usize,
    pub a_run: usize,
    pub a_step: usize,
    pub b_panel: usize,
    pub b_run: usize,
    pub b_step: usize,
    pub c_panel: usize,
    pub c_row: usize,
    pub accumulate: bool,
}

impl Product {
    /// # Panics
    /// If a size is zero or the product reaches outside a slice.
    pub fn run(&self, level: Level, a: &[f32], b: &[f32], c: &mut [f32]) {
        assert!(self.rows * self.runs * self.depth * self.panels * self.bundles > 0);
        assert!(self.panel.is_multiple_of(LANES) && (LANES..=WIDEST_PANEL).contains(&self.panel));
        let (row, run, step, panel) =
            (self.rows - 1, self.runs - 1, self.depth - 1, self.bundles * self.panels - 1);
        assert!(
            (self.bundles - 1) * self.a_bundle + row * self.a_row + run * self.a_run + step * self.a_step
                < a.len()
        );
        assert!(panel * self.b_panel + run * self.b_run + step * self.b_step + self.panel <= b.len());
        assert!(panel * self.c_panel + row * self.c_row + self.panel <= c.len());
        // SAFETY: the assertions cover the furthest element of each matrix.
        dispatch!(level, simd => unsafe { self.all_panels(simd, a.as_ptr(), b.as_ptr(), c.as_mut_ptr()) });
    }

    /// # Safety
    /// The pointers must be valid for the whole product.
    #[inline(always)]
    unsafe fn all_panels<S: Simd>(&self, simd: S, a: *const f32, b: *const f32, c: *mut f32) {
        for panel in 0..self.bundles * self.panels {
            // SAFETY: the bundle and the panel are within the product, and so is each vector of the panel.
            unsafe {
                let (a, b, c) = (
                    a.add(panel / self.panels * self.a_bundle),
                    b.add(panel * self.b_panel),
                    c.add(panel * self.c_panel),
                );
                // Narrower registers hold one vector a row.
                match if S::f32s::LEN == LANES { self.panel / LANES } else { 1 } {
                    4 => self.panel::<S, 4>(simd, a, b, c),
                    3 => self.panel::<S, 3>(simd, a, b, c),
                    2 => self.panel::<S, 2>(simd, a, b, c),
                    _ => {
                        for column in (0..self.panel).step_by(LANES) {
                            self.panel::<S, 1>(simd, a, b.add(column), c.add(column));
                        }
                    }
                }
            }
        }
    }

    /// # Safety
    /// The pointers must be valid for all rows and `VECTORS` vectors of columns.
    #[inline(always)]
    unsafe fn panel<S: Simd, const VECTORS: usize>(
        &self,
        simd: S,
        a: *const f32,
        b: *const f32,
        c: *mut f32,
    ) {
        let mut row = 0;
        while row < self.rows {
            let rows = even_part(self.rows - row, TILE_ROWS);
            // SAFETY: the tile ends at or before the last row.
            unsafe {
                let (a, c) = (a.add(row * self.a_row), c.add(row * self.c_row));
                match rows {
                    6 => self.tile::<S, 6, VECTORS>(simd, a, b, c),
                    5 => self.tile::<S, 5, VECTORS>(simd, a, b, c),
                    4 => self.tile::<S, 4, VECTORS>(simd, a, b, c),
                    3 => self.tile::<S, 3, VECTORS>(simd, a, b, c),
                    2 => self.tile::<S, 2, VECTORS>(simd, a, b, c),
                    _ => self.tile::<S, 1, VECTORS>(simd, a, b, c),
                }
            }
            row += rows;
        }
    }

    /// The microkernel: broadcasts values of `A` against vectors of `B`, summing in registers.
    ///
    /// # Safety
    /// The pointers must be valid for `ROWS` rows and `VECTORS` vectors of columns.
    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "the indices address registers and memory alike")]
    unsafe fn tile<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &self,
        simd: S,
        a: *const f32,
        b: *const f32,
        c: *mut f32,
    ) {
        let mut sums = [[f32x16::splat(simd, 0.0); VECTORS]; ROWS];
        for run in 0..self.runs {
            for step in 0..self.depth {
                // SAFETY: run, step, row and vector are within what the caller vouches for.
                unsafe {
                    let a = a.add(run * self.a_run + step * self.a_step);
                    let b = &*b.add(run * self.b_run + step * self.b_step).cast::<[[f32; LANES]; VECTORS]>();
                    for row in 0..ROWS {
                        let factor = f32x16::splat(simd, *a.add(row * self.a_row));
                        for vector in 0..VECTORS {
                            sums[row][vector] =
                                factor.mul_add(f32x16::load_array_ref(simd, &b[vector]), sums[row][vector]);
                        }
                    }
                }
            }
        }
        for row in 0..ROWS {
            // SAFETY: the row is within what the caller vouches for, and nothing else borrows `C`.
            let c = unsafe { &mut *c.add(row * self.c_row).cast::<[[f32; LANES]; VECTORS]>() };
            for vector in 0..VECTORS {
                let sum = sums[row][vector];
                let sum = if self.accumulate { sum + f32x16::load_array_ref(simd, &c[vector]) } else { sum };
                sum.store_array(&mut c[vector]);
            }
        }
    }
}

/// The next part of `remaining`, at most `most`, that leaves no sliver at the end: 7 is 4 + 3.
#[inline(always)]
fn even_part(remaining: usize, most: usize) -> usize {
    match remaining {
        _ if remaining <= most => remaining,
        _ if remaining < 2 * most => remaining.div_ceil(2),
        _ => most,
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_pcg::Pcg64Mcg;

    use super::*;

    #[test]
    fn equals_a_naive_product_for_any_strides() {
        let mut random = Pcg64Mcg::seed_from_u64(1);
        for _ in 0..200 {
            let panel = LANES * random.random_range(1..5);
            let mut pick = |below: usize| random.random_range(1..below);
            let product = Product {
                rows: pick(20),
                panel,
                panels: pick(4),
                bundles: pick(3),
                a_bundle: pick(50),
                b_panel: pick(100),
                c_panel: panel,
                runs: pick(4),
                depth: pick(12),
                a_row: pick(9),
                a_run: pick(30),
                a_step: pick(9),
                b_run: pick(300),
                b_step: pick(200),
                c_row: 6 * panel + pick(9),
                accumulate: pick(3) == 1,
            };
            // Small integers make every order of summing exact.
            let [a, b, start] =
                [(); 3].map(|()| (0..8000).map(|_| pick(10) as f32 - 5.0).collect::<Vec<_>>());
            let (mut expected, columns) = (start.clone(), product.bundles * product.panels * panel);
            for (row, column) in
                (0..product.rows).flat_map(|row| (0..columns).map(move |column| (row, column)))
            {
                let sum = &mut expected[row * product.c_row + column];
                *sum *= f32::from(product.accumulate);
                for (run, step) in
                    (0..product.runs).flat_map(|run| (0..product.depth).map(move |step| (run, step)))
                {
                    *sum += a[column / panel / product.panels * product.a_bundle
                        + row * product.a_row
                        + run * product.a_run
                        + step * product.a_step]
                        * b[run * product.b_run
                            + step * product.b_step
                            + column / panel * product.b_panel
                            + column % panel];
                }
            }
            for (name, level) in crate::kernels::levels() {
                let mut c = start.clone();
                product.run(level, &a, &b, &mut c);
                assert_eq!(c, expected, "{name}: {product:?}");
            }
        }
    }

    #[test]
    #[should_panic(expected = "a.len()")]
    fn refuses_to_read_past_a_slice() {
        crate::kernels::layout::Layout::new(3, LANES, 1).product(2).run(
            Level::new(),
            &[0.0; 5],
            &[0.0; 48],
            &mut [0.0; 32],
        );
    }
}
