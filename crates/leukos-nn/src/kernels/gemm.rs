//! The one matrix product behind every convolution, dense layer and gradient.

use fearless_simd::{Level, dispatch, f32x16, prelude::*};

use super::{LANES, Tail};

mod factors;

pub use factors::Units;
use factors::{Factors, Floats};

/// Rows of a register tile. With four vectors a row, that fills 24 of AVX-512's 32 registers.
const TILE_ROWS: usize = 6;

pub const WIDEST_PANEL: usize = 4 * LANES;

/// The columns of a register tile. Of a wider panel, a tile would use only some of the cache's sets.
pub fn widest_panel(level: Level) -> usize {
    dispatch!(level, simd => tile_vectors(simd)) * LANES
}

/// Registers that are narrower than a vector hold one vector a row.
#[inline(always)]
fn tile_vectors<S: Simd>(_: S) -> usize {
    if S::f32s::LEN == LANES { WIDEST_PANEL / LANES } else { 1 }
}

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
    pub fn run(&self, level: Level, a: &[f32], b: &[f32], c: &mut [f32]) {
        self.run_with(level, a, b, c, None);
    }

    /// Passes each sum through `tail` as soon as it is complete. `C`'s panels must then lie side by side.
    ///
    /// # Panics
    /// If a size is zero or the product reaches outside a slice.
    pub fn run_with(&self, level: Level, a: &[f32], b: &[f32], c: &mut [f32], tail: Option<&Tail>) {
        let first = self.checked(a, b, c);
        // SAFETY: the product lies within the slices.
        dispatch!(level, simd => unsafe { self.all_panels((simd, Floats), first, tail) });
    }

    /// For `A` and `B` that hold pairs of bfloat16.
    ///
    /// # Panics
    /// As [`Self::run_with`], and unless [`are_faster`](super::pairs::are_faster).
    #[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
    pub fn run_pairs(&self, level: Level, a: &[f32], b: &[f32], c: &mut [f32]) {
        #[cfg(target_arch = "x86_64")]
        if let (Level::Avx512(simd), true) = (level, is_x86_feature_detected!("avx512bf16")) {
            // SAFETY: the product lies within the slices, and the processor has the instructions.
            return unsafe { factors::x86::in_pairs(self, simd, self.checked(a, b, c)) };
        }
        unreachable!("this processor has no bfloat16");
    }

    /// For `A` and `B` that hold pairs of 16-bit integers.
    ///
    /// # Panics
    /// As [`Self::run_with`], and unless [`is_faster`](super::fixed::is_faster).
    #[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
    pub fn run_fixed(
        &self,
        level: Level,
        [a, b]: [&[f32]; 2],
        units: Units,
        c: &mut [f32],
        tail: Option<&Tail>,
    ) {
        let first = self.checked(a, b, c);
        match level {
            #[cfg(target_arch = "x86_64")]
            // SAFETY: the product lies within the slices.
            Level::Avx512(simd) => simd.vectorize(
                #[inline(always)]
                || unsafe { self.all_panels((simd, units), first, tail) },
            ),
            #[cfg(target_arch = "x86_64")]
            // SAFETY: as above.
            Level::Avx2(simd) => simd.vectorize(
                #[inline(always)]
                || unsafe { self.all_panels((simd, units), first, tail) },
            ),
            _ => unreachable!("this processor has no products of 16-bit pairs"),
        }
    }

    /// The first tile, once the furthest element of each matrix is known to be within its slice.
    fn checked(&self, a: &[f32], b: &[f32], c: &mut [f32]) -> Tile {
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
        Tile { a: a.as_ptr(), b: b.as_ptr(), c: c.as_mut_ptr(), row: 0, vector: 0 }
    }

    /// # Safety
    /// The pointers must be valid for the whole product.
    #[inline(always)]
    unsafe fn all_panels<S: Simd, F: Factors<S>>(
        &self,
        how: (S, F),
        Tile { a, b, c, .. }: Tile,
        tail: Option<&Tail>,
    ) {
        for panel in 0..self.bundles * self.panels {
            // SAFETY: the bundle and the panel are within the product, and so is each vector of the panel.
            unsafe {
                let first = Tile {
                    a: a.add(panel / self.panels * self.a_bundle),
                    b: b.add(panel * self.b_panel),
                    c: c.add(panel * self.c_panel),
                    row: 0,
                    vector: panel * self.panel / LANES,
                };
                match tile_vectors(how.0).min(self.panel / LANES) {
                    4 => self.panel::<S, F, 4>(how, first, tail),
                    3 => self.panel::<S, F, 3>(how, first, tail),
                    2 => self.panel::<S, F, 2>(how, first, tail),
                    _ => {
                        for next in 0..self.panel / LANES {
                            let (b, c) = (first.b.add(next * LANES), first.c.add(next * LANES));
                            self.panel::<S, F, 1>(
                                how,
                                Tile { b, c, vector: first.vector + next, ..first },
                                tail,
                            );
                        }
                    }
                }
            }
        }
    }

    /// # Safety
    /// The pointers must be valid for all rows and `VECTORS` vectors of columns.
    #[inline(always)]
    unsafe fn panel<S: Simd, F: Factors<S>, const VECTORS: usize>(
        &self,
        how: (S, F),
        first: Tile,
        tail: Option<&Tail>,
    ) {
        let mut row = 0;
        while row < self.rows {
            let rows = even_part(self.rows - row, TILE_ROWS);
            // SAFETY: the tile ends at or before the last row.
            unsafe {
                let tile =
                    Tile { a: first.a.add(row * self.a_row), c: first.c.add(row * self.c_row), row, ..first };
                match rows {
                    6 => self.tile::<S, F, 6, VECTORS>(how, tile, tail),
                    5 => self.tile::<S, F, 5, VECTORS>(how, tile, tail),
                    4 => self.tile::<S, F, 4, VECTORS>(how, tile, tail),
                    3 => self.tile::<S, F, 3, VECTORS>(how, tile, tail),
                    2 => self.tile::<S, F, 2, VECTORS>(how, tile, tail),
                    _ => self.tile::<S, F, 1, VECTORS>(how, tile, tail),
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
    unsafe fn tile<S: Simd, F: Factors<S>, const ROWS: usize, const VECTORS: usize>(
        &self,
        (simd, factors): (S, F),
        tile: Tile,
        tail: Option<&Tail>,
    ) {
        // If the compiler knew how the rows' pointers relate, it would derive them anew in every step.
        let rows: [_; ROWS] =
            std::hint::black_box(std::array::from_fn(|row| tile.a.wrapping_add(row * self.a_row)));
        let mut sums = [[f32x16::splat(simd, 0.0); VECTORS]; ROWS];
        for run in 0..self.runs {
            for step in 0..self.depth {
                // SAFETY: run, step, row and vector are within what the caller vouches for.
                unsafe {
                    let along = run * self.a_run + step * self.a_step;
                    let b =
                        &*tile.b.add(run * self.b_run + step * self.b_step).cast::<[[f32; LANES]; VECTORS]>();
                    for row in 0..ROWS {
                        let factor = f32x16::splat(simd, *rows[row].add(along));
                        for vector in 0..VECTORS {
                            sums[row][vector] = F::multiply_add(
                                factor,
                                f32x16::load_array_ref(simd, &b[vector]),
                                sums[row][vector],
                            );
                        }
                    }
                }
            }
        }
        for row in 0..ROWS {
            // SAFETY: the row is within what the caller vouches for, and nothing else borrows `C`.
            let c = unsafe { &mut *tile.c.add(row * self.c_row).cast::<[[f32; LANES]; VECTORS]>() };
            for vector in 0..VECTORS {
                let sum = factors.finish(sums[row][vector], tile.row + row);
                let sum = if self.accumulate { sum + f32x16::load_array_ref(simd, &c[vector]) } else { sum };
                sum.store_array(&mut c[vector]);
            }
        }
        // On the stored tile, which is in the nearest cache: more work on the sums would push them out of the registers.
        if let Some(tail) = tail {
            for vector in 0..VECTORS {
                let tail = tail.of_channel(simd, tile.vector + vector);
                for row in 0..ROWS {
                    // SAFETY: as above.
                    let c =
                        unsafe { &mut *tile.c.add(row * self.c_row + vector * LANES).cast::<[f32; LANES]>() };
                    tail.apply(
                        f32x16::load_array_ref(simd, c),
                        (tile.row + row) * (self.c_row / LANES) + tile.vector + vector,
                    )
                    .store_array(c);
                }
            }
        }
    }
}

/// Where a register tile starts in each matrix, and its row and vector in `C`.
#[derive(Clone, Copy)]
struct Tile {
    a: *const f32,
    b: *const f32,
    c: *mut f32,
    row: usize,
    vector: usize,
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
