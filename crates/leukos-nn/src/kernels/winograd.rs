//! 3×3 convolution by Winograd's F(4×4, 3×3), with a quarter of the multiplications.
//!
//! A 4×4 tile of output is `Aᵀ [(G w Gᵀ) ⊙ (Bᵀ x B)] A`. Summed over channels, each of the 36
//! points is one matrix product across a block's tiles. The gradients run the same steps in reverse
//! with the matrices transposed.

use std::ops::Range;

use fearless_simd::{Level, dispatch, f32x16, prelude::*};

use super::gemm::Product;
use super::geometry::Strip;
use super::{Buffer, Geometry, LANES, Workspace};

pub const TILE: usize = 4;
const SPAN: usize = TILE + 2;
pub const POINTS: usize = SPAN * SPAN;

/// A constant matrix. As a type, it lets the compiler drop the zeros and ones.
trait Matrix<const ROWS: usize, const COLUMNS: usize> {
    const VALUES: [[f32; COLUMNS]; ROWS];
}

struct Bt;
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

struct G;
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

struct At;
impl Matrix<TILE, SPAN> for At {
    const VALUES: [[f32; SPAN]; TILE] = [
        [1.0, 1.0, 1.0, 1.0, 1.0, 0.0],
        [0.0, 1.0, -1.0, 2.0, -2.0, 0.0],
        [0.0, 1.0, 1.0, 4.0, 4.0, 0.0],
        [0.0, 1.0, -1.0, 8.0, -8.0, 1.0],
    ];
}

struct Transposed<M>(M);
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

/// `M x`
#[inline(always)]
fn multiply<S: Simd, M: Matrix<R, C>, const R: usize, const C: usize>(
    simd: S,
    x: [f32x16<S>; C],
) -> [f32x16<S>; R] {
    // Adding to negative zero changes nothing, so the compiler leaves that addition out.
    let mut y = [f32x16::splat(simd, -0.0); R];
    for (y, factors) in y.iter_mut().zip(M::VALUES) {
        for (x, factor) in x.iter().zip(factors) {
            if factor != 0.0 {
                *y = x.mul_add(factor, *y);
            }
        }
    }
    y
}

/// `M X Mᵀ`, with `X` read through `load(row, column)` and the result given to `store`.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "rows and columns swap roles")]
fn transform<S: Simd, M: Matrix<R, C>, const R: usize, const C: usize>(
    simd: S,
    load: impl Fn(usize, usize) -> f32x16<S>,
    mut store: impl FnMut(usize, usize, f32x16<S>),
) {
    let zero = f32x16::splat(simd, 0.0);
    let mut half = [[zero; C]; R];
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

/// Floats between two points' matrices. The extra vector keeps them in different cache sets.
fn plane_len(values: usize) -> usize {
    values.next_multiple_of(2 * LANES) + LANES
}

/// One side of a convolution, as the tiles of a block see it.
#[derive(Clone, Copy)]
struct Tiles {
    /// Tiles in a strip.
    across: usize,
    /// Tiles in the block.
    count: usize,
    /// Vectors in a pixel.
    vectors: usize,
}

impl Tiles {
    /// The input's tiles and the output's.
    fn of(geometry: Geometry, strips: &Range<usize>) -> [Self; 2] {
        let across = geometry.raw.width.div_ceil(TILE);
        [geometry.input, geometry.raw].map(|shape| Self {
            across,
            count: across * strips.len(),
            vectors: shape.channels / LANES,
        })
    }

    fn plane_len(self) -> usize {
        plane_len(self.count * self.vectors * LANES)
    }

    /// Transforms the `N`×`N` squares along one strip into `points`. A square starts `margin` pixels
    /// left of its tile, and whatever lies outside `rows` is zero.
    #[inline(always)]
    fn gather<S: Simd, M: Matrix<SPAN, N>, const N: usize>(
        self,
        simd: S,
        rows: [&[f32]; N],
        strip: usize,
        points: &mut [f32],
    ) {
        let (points, plane) = (points.as_chunks_mut().0, self.plane_len() / LANES);
        let margin = (N - TILE) / 2;
        for tile in 0..self.across {
            for vector in 0..self.vectors {
                let from = (tile * TILE * self.vectors + vector).wrapping_sub(margin * self.vectors);
                let to = (strip * self.across + tile) * self.vectors + vector;
                transform::<S, M, SPAN, N>(
                    simd,
                    #[inline(always)]
                    |row, column| {
                        let values = rows[row].as_chunks().0.get(from.wrapping_add(column * self.vectors));
                        f32x16::load_array_ref(simd, values.unwrap_or(&[0.0; LANES]))
                    },
                    #[inline(always)]
                    |row, column, value| value.store_array(&mut points[(row * SPAN + column) * plane + to]),
                );
            }
        }
    }

    /// The reverse of `gather`: stores, or adds, each square into the `rows` of `image`.
    #[inline(always)]
    fn scatter<S: Simd, M: Matrix<N, SPAN>, const N: usize, const ADD: bool>(
        self,
        simd: S,
        points: &[f32],
        strip: usize,
        rows: [Range<usize>; N],
        image: &mut [f32],
    ) {
        let (points, plane) = (points.as_chunks().0, self.plane_len() / LANES);
        let (image, rows) = (image.as_chunks_mut().0, rows.map(|row| (row.start / LANES, row.len() / LANES)));
        let margin = (N - TILE) / 2;
        for tile in 0..self.across {
            for vector in 0..self.vectors {
                let from = (strip * self.across + tile) * self.vectors + vector;
                let to = (tile * TILE * self.vectors + vector).wrapping_sub(margin * self.vectors);
                transform::<S, M, N, SPAN>(
                    simd,
                    #[inline(always)]
                    |row, column| f32x16::load_array_ref(simd, &points[(row * SPAN + column) * plane + from]),
                    #[inline(always)]
                    |row, column, value| {
                        let ((start, len), along) = (rows[row], to.wrapping_add(column * self.vectors));
                        if along < len {
                            let to = &mut image[start + along];
                            (if ADD { value + f32x16::load_array_ref(simd, to) } else { value })
                                .store_array(to);
                        }
                    },
                );
            }
        }
    }
}

fn input_rows(geometry: Geometry, strip: &Strip) -> [Range<usize>; SPAN] {
    std::array::from_fn(|row| geometry.input_row(strip.image, strip.rows.start + row))
}

/// Rows below the image are empty.
fn raw_rows(geometry: Geometry, strip: &Strip) -> [Range<usize>; TILE] {
    let start = |row: usize| strip.raw.end.min(strip.raw.start + row * geometry.raw.row_len());
    std::array::from_fn(|row| start(row)..start(row + 1))
}

fn transform_input<'a>(
    level: Level,
    geometry: Geometry,
    strips: Range<usize>,
    input: &[f32],
    points: &'a mut Buffer,
) -> &'a [f32] {
    let [tiles, _] = Tiles::of(geometry, &strips);
    let points = points.resized(POINTS * tiles.plane_len());
    for (index, strip) in geometry.block(strips).enumerate() {
        let rows = input_rows(geometry, &strip).map(|row| &input[row]);
        dispatch!(level, simd => tiles.gather::<_, Bt, SPAN>(simd, rows, index, points));
    }
    points
}

/// Runs `product` for each of the 36 points.
fn multiply_points(level: Level, product: Product, a: &[f32], b: &[f32], c: &mut [f32]) {
    let factors = a.chunks(a.len() / POINTS).zip(b.chunks(b.len() / POINTS));
    c.chunks_mut(c.len() / POINTS).zip(factors).for_each(|(c, (a, b))| product.run(level, a, b, c));
}

/// Transforms every vector of a stack of `C`×`C` planes into one of `R`×`R` planes.
#[inline(always)]
fn transform_planes<S: Simd, M: Matrix<R, C>, const R: usize, const C: usize>(
    simd: S,
    from: &[f32],
    to: &mut [f32],
) {
    let (from, to) = (from.as_chunks().0, to.as_chunks_mut().0);
    let (from_plane, to_plane) = (from.len() / (C * C), to.len() / (R * R));
    for vector in 0..from_plane.min(to_plane) {
        transform::<S, M, R, C>(
            simd,
            #[inline(always)]
            |row, column| f32x16::load_array_ref(simd, &from[(row * C + column) * from_plane + vector]),
            #[inline(always)]
            |row, column, value| value.store_array(&mut to[(row * R + column) * to_plane + vector]),
        );
    }
}

pub fn transform_weights(level: Level, weights: &[f32], points: &mut Buffer) {
    let points = points.resized(POINTS * plane_len(weights.len() / 9));
    dispatch!(level, simd => transform_planes::<_, G, SPAN, 3>(simd, weights, points));
}

pub fn restore_weight_gradient(level: Level, points: &[f32], weight_gradient: &mut [f32]) {
    dispatch!(level, simd => transform_planes::<_, Transposed<G>, 3, SPAN>(simd, points, weight_gradient));
}

pub fn forward(
    level: Level,
    geometry: Geometry,
    strips: Range<usize>,
    input: &[f32],
    weights: &[f32],
    raw: &mut [f32],
    workspace: &mut Workspace,
) {
    let [_, outputs] = Tiles::of(geometry, &strips);
    let input_points = transform_input(level, geometry, strips.clone(), input, &mut workspace.inputs);
    let points = workspace.outputs.resized(POINTS * outputs.plane_len());
    multiply_points(level, geometry.layout.product(outputs.count), input_points, weights, points);
    for (index, strip) in geometry.block(strips).enumerate() {
        let rows = raw_rows(geometry, &strip);
        dispatch!(level, simd => outputs.scatter::<_, At, TILE, false>(simd, points, index, rows, raw));
    }
}

/// Sums into the workspace, from the shard's first strip on.
pub fn add_weight_gradient(
    level: Level,
    geometry: Geometry,
    strips: Range<usize>,
    input: &[f32],
    raw_gradient: &[f32],
    workspace: &mut Workspace,
) {
    let [_, outputs] = Tiles::of(geometry, &strips);
    let points = workspace.outputs.resized(POINTS * outputs.plane_len());
    for (index, strip) in geometry.block(strips.clone()).enumerate() {
        let rows = raw_rows(geometry, &strip).map(|row| &raw_gradient[row]);
        dispatch!(level, simd => outputs.gather::<_, Transposed<At>, TILE>(simd, rows, index, points));
    }
    let product = geometry.layout.gradient(outputs.count, strips.start > 0);
    let input_points = transform_input(level, geometry, strips, input, &mut workspace.inputs);
    let sums = workspace.weight_gradient.resized(POINTS * plane_len(geometry.layout.len()));
    multiply_points(level, product, input_points, points, sums);
}

/// Follows [`add_weight_gradient`], whose transformed gradient it reads from the workspace.
pub fn add_input_gradient(
    level: Level,
    geometry: Geometry,
    strips: Range<usize>,
    transposed: &[f32],
    input_gradient: &mut [f32],
    workspace: &mut Workspace,
) {
    let [inputs, _] = Tiles::of(geometry, &strips);
    let points = &mut *workspace.inputs;
    multiply_points(
        level,
        geometry.layout.transposed().product(inputs.count),
        &workspace.outputs,
        transposed,
        points,
    );
    for (index, strip) in geometry.block(strips).enumerate() {
        let rows = input_rows(geometry, &strip);
        dispatch!(level, simd => inputs.scatter::<_, Transposed<Bt>, SPAN, true>(simd, points, index, rows, input_gradient));
    }
}
