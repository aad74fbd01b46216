//! The matrices of F(4, 3), F(3, 3) and F(3, 4), and products with them on vectors of channels.

use fearless_simd::{f32x16, prelude::*};

pub const TILE: usize = 4;
pub const SPAN: usize = TILE + 2;
pub const SMALL_TILE: usize = 3;
pub const SMALL_SPAN: usize = SMALL_TILE + 2;

/// A constant matrix. As a type, it lets the compiler drop the zeros and ones.
pub trait Matrix<const ROWS: usize, const COLUMNS: usize> {
    const VALUES: [[f32; COLUMNS]; ROWS];
}

pub struct Bt;
impl Matrix<SPAN, SPAN> for Bt {
    const VALUES: [[f32; SPAN]; SPAN] = [
        [4.0, 0.0, -5.0, 0.0, 1.0, 0.0],
        [0.0, -4.0, -4.0, 1.0, 1.0, 0.0],
        [0.0, 4.0, -4.0, -1.0, 1.0, 0.0],
        [0.0, -2.0, -1.0, 2.0, 1.0, 0.0],
        [0.0, 2.0, -1.0, -2.0, 1.0, 0.0],
        [0.0, 4.0, 0.0, -5.0, 0.0, 1.0],
    ];
}
impl Matrix<SMALL_SPAN, SMALL_SPAN> for Bt {
    const VALUES: [[f32; SMALL_SPAN]; SMALL_SPAN] = [
        [2.0, -1.0, -2.0, 1.0, 0.0],
        [0.0, -2.0, -1.0, 1.0, 0.0],
        [0.0, 2.0, -3.0, 1.0, 0.0],
        [0.0, -1.0, 0.0, 1.0, 0.0],
        [0.0, 2.0, -1.0, -2.0, 1.0],
    ];
}

pub struct G;
impl Matrix<SPAN, 3> for G {
    const VALUES: [[f32; 3]; SPAN] = [
        [1.0 / 4.0, 0.0, 0.0],
        [-1.0 / 6.0, -1.0 / 6.0, -1.0 / 6.0],
        [-1.0 / 6.0, 1.0 / 6.0, -1.0 / 6.0],
        [1.0 / 24.0, 1.0 / 12.0, 1.0 / 6.0],
        [1.0 / 24.0, -1.0 / 12.0, 1.0 / 6.0],
        [0.0, 0.0, 1.0],
    ];
}
impl Matrix<SMALL_SPAN, 3> for G {
    const VALUES: [[f32; 3]; SMALL_SPAN] = [
        [1.0 / 2.0, 0.0, 0.0],
        [-1.0 / 2.0, -1.0 / 2.0, -1.0 / 2.0],
        [-1.0 / 6.0, 1.0 / 6.0, -1.0 / 6.0],
        [1.0 / 6.0, 1.0 / 3.0, 2.0 / 3.0],
        [0.0, 0.0, 1.0],
    ];
}
impl Matrix<SPAN, 4> for G {
    const VALUES: [[f32; 4]; SPAN] = [
        [1.0 / 4.0, 0.0, 0.0, 0.0],
        [-1.0 / 6.0, -1.0 / 6.0, -1.0 / 6.0, -1.0 / 6.0],
        [-1.0 / 6.0, 1.0 / 6.0, -1.0 / 6.0, 1.0 / 6.0],
        [1.0 / 24.0, 1.0 / 12.0, 1.0 / 6.0, 1.0 / 3.0],
        [1.0 / 24.0, -1.0 / 12.0, 1.0 / 6.0, -1.0 / 3.0],
        [0.0, 0.0, 0.0, 1.0],
    ];
}

pub struct At;
impl Matrix<TILE, SPAN> for At {
    const VALUES: [[f32; SPAN]; TILE] = [
        [1.0, 1.0, 1.0, 1.0, 1.0, 0.0],
        [0.0, 1.0, -1.0, 2.0, -2.0, 0.0],
        [0.0, 1.0, 1.0, 4.0, 4.0, 0.0],
        [0.0, 1.0, -1.0, 8.0, -8.0, 1.0],
    ];
}
impl Matrix<SMALL_TILE, SMALL_SPAN> for At {
    const VALUES: [[f32; SMALL_SPAN]; SMALL_TILE] =
        [[1.0, 1.0, 1.0, 1.0, 0.0], [0.0, 1.0, -1.0, 2.0, 0.0], [0.0, 1.0, 1.0, 4.0, 1.0]];
}
impl Matrix<SMALL_TILE, SPAN> for At {
    const VALUES: [[f32; SPAN]; SMALL_TILE] =
        [[1.0, 1.0, 1.0, 1.0, 1.0, 0.0], [0.0, 1.0, -1.0, 2.0, -2.0, 0.0], [0.0, 1.0, 1.0, 4.0, 4.0, 1.0]];
}

pub struct Transposed<M>(M);
impl<const R: usize, const C: usize, M: Matrix<C, R>> Matrix<R, C> for Transposed<M> {
    const VALUES: [[f32; C]; R] = {
        let mut values = [[0.0; C]; R];
        let mut index = 0;
        while index < R * C {
            values[index / C][index % C] = M::VALUES[index % C][index / C];
            index += 1;
        }
        values
    };
}

/// A loop up to [`SPAN`], written out. Left to itself, the compiler keeps the loops where a vector takes
/// several registers, and then tests each factor at run time.
macro_rules! unrolled {
    ($index:ident in $end:ident => $body:expr) => { unrolled!($index in $end => $body, 0 1 2 3 4 5) };
    ($index:ident in $end:ident => $body:expr, $($value:literal)*) => {{
        $(if $value < $end {
            let $index = $value % $end;
            $body
        })*
    }};
}

/// `M x`
#[inline(always)]
pub fn multiply<S: Simd, M: Matrix<R, C>, const R: usize, const C: usize>(
    simd: S,
    x: [f32x16<S>; C],
) -> [f32x16<S>; R] {
    // Adding to negative zero changes nothing, so the compiler leaves that addition out.
    let mut y = [f32x16::splat(simd, -0.0); R];
    unrolled!(row in R => unrolled!(column in C => if M::VALUES[row][column] != 0.0 {
        y[row] = x[column].mul_add(M::VALUES[row][column], y[row]);
    }));
    y
}

/// `M X Mᵀ`, with `X` read through `load(row, column)` and the result given to `store`.
/// `half` is room for `M X`.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "rows and columns swap roles")]
pub fn transform<S: Simd, M: Matrix<R, C>, const R: usize, const C: usize>(
    simd: S,
    half: &mut [[f32x16<S>; C]; R],
    load: impl Fn(usize, usize) -> f32x16<S>,
    mut store: impl FnMut(usize, usize, f32x16<S>),
) {
    let zero = f32x16::splat(simd, 0.0);
    for column in 0..C {
        let mut x = [zero; C];
        for row in 0..C {
            x[row] = load(row, column);
        }
        let y = multiply::<S, M, R, C>(simd, x);
        for row in 0..R {
            half[row][column] = y[row];
        }
    }
    for row in 0..R {
        let y = multiply::<S, M, R, C>(simd, half[row]);
        for column in 0..R {
            store(row, column, y[column]);
        }
    }
}
