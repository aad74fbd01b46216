//! 3×3 convolution by Winograd's F(4×4, 3×3), with a quarter of the multiplications.
//!
//! A 4×4 tile of output is `Aᵀ [(G w Gᵀ) ⊙ (Bᵀ x B)] A`. Summed over channels, each of the 36
//! points is one matrix product across a block's tiles. The gradients run the same steps in reverse
//! with the matrices transposed. A small image that 3×3 tiles fit better takes those, with 25 points.

use std::ops::Range;

use fearless_simd::{Level, dispatch, f32x16, prelude::*};
use rayon::prelude::*;

use super::geometry::Strip;
use super::pairs::Gradients;
use super::tail::Vector;
use super::{Buffer, Geometry, LANES, Tail, Workspace};
use crate::Shape;

pub mod first_layer;
mod transforms;

pub use transforms::TILE;
use transforms::{At, Bt, G, Matrix, SMALL_TILE, Transposed, transform};

/// With fewer channels, the transforms outweigh the products that small tiles save.
const SMALL_TILE_CHANNELS: usize = 128;

/// Evaluates `work` with the side of the geometry's tiles, and of the squares that they read, as constants.
macro_rules! with_tile {
    ($geometry:expr, $tile:ident, $span:ident => $work:expr) => {
        if $geometry.strip_rows == SMALL_TILE {
            const $tile: usize = SMALL_TILE;
            const $span: usize = $tile + 2;
            $work
        } else {
            const $tile: usize = TILE;
            const $span: usize = $tile + 2;
            $work
        }
    };
}

/// The side of the tiles that cover `raw` with the fewest products. Pooling needs an even one.
pub fn tile_for(raw: Shape, pool: bool) -> usize {
    let products = |tile: usize| raw.height.div_ceil(tile) * raw.width.div_ceil(tile) * (tile + 2).pow(2);
    let gains = raw.channels >= SMALL_TILE_CHANNELS && products(SMALL_TILE) < products(TILE);
    if gains && !pool { SMALL_TILE } else { TILE }
}

/// The matrices that a layer's weights become.
pub fn point_count(geometry: Geometry) -> usize {
    (geometry.strip_rows + 2).pow(2)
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
        let across = geometry.raw.width.div_ceil(geometry.strip_rows);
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
    fn gather<S: Simd, M: Matrix<SPAN, N>, const SPAN: usize, const N: usize>(
        self,
        simd: S,
        rows: [&[f32]; N],
        strip: usize,
        points: &mut [f32],
    ) {
        let (points, plane) = (points.as_chunks_mut().0, self.plane_len() / LANES);
        let (side, mut half) = (SPAN - 2, [[f32x16::splat(simd, 0.0); N]; SPAN]);
        let margin = (N - side) / 2;
        for tile in 0..self.across {
            for vector in 0..self.vectors {
                let from = (tile * side * self.vectors + vector).wrapping_sub(margin * self.vectors);
                let to = (strip * self.across + tile) * self.vectors + vector;
                transform::<S, M, SPAN, N>(
                    simd,
                    &mut half,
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

    /// The reverse of `gather`: writes each square into the `rows` of `image`, as `combine` makes it from
    /// the new value, the old one, and its `[position, channel]`.
    #[inline(always)]
    fn scatter<S: Simd, M: Matrix<N, SPAN>, const N: usize, const SPAN: usize>(
        self,
        simd: S,
        points: &[f32],
        strip: usize,
        rows: [Range<usize>; N],
        image: &mut [f32],
        combine: impl Fn(f32x16<S>, &Vector, [usize; 2]) -> f32x16<S>,
    ) {
        let (points, plane) = (points.as_chunks().0, self.plane_len() / LANES);
        let (image, rows) = (image.as_chunks_mut().0, rows.map(|row| (row.start / LANES, row.len() / LANES)));
        let (side, mut half) = (SPAN - 2, [[f32x16::splat(simd, 0.0); SPAN]; N]);
        let margin = (N - side) / 2;
        for tile in 0..self.across {
            for vector in 0..self.vectors {
                let from = (strip * self.across + tile) * self.vectors + vector;
                let to = (tile * side * self.vectors + vector).wrapping_sub(margin * self.vectors);
                transform::<S, M, N, SPAN>(
                    simd,
                    &mut half,
                    #[inline(always)]
                    |row, column| f32x16::load_array_ref(simd, &points[(row * SPAN + column) * plane + from]),
                    #[inline(always)]
                    |row, column, value| {
                        let ((start, len), along) = (rows[row], to.wrapping_add(column * self.vectors));
                        if along < len {
                            let to = &mut image[start + along];
                            combine(value, to, [start + along, vector]).store_array(to);
                        }
                    },
                );
            }
        }
    }
}

fn input_rows<const SPAN: usize>(geometry: Geometry, strip: &Strip) -> [Range<usize>; SPAN] {
    std::array::from_fn(|row| geometry.input_row(strip.image, strip.rows.start + row))
}

/// Reads a value from each cache line in order, which brings memory in much sooner than the tiles' own order does.
fn fetch(values: &[f32]) {
    std::hint::black_box(values.as_chunks::<LANES>().0.iter().fold(0, |bits, line| bits | line[0].to_bits()));
}

/// Rows below the image are empty.
fn raw_rows<const SIDE: usize>(geometry: Geometry, strip: &Strip) -> [Range<usize>; SIDE] {
    let start = |row: usize| strip.raw.end.min(strip.raw.start + row * geometry.raw.row_len());
    std::array::from_fn(|row| start(row)..start(row + 1))
}

fn transform_input<'a>(
    level: Level,
    geometry: Geometry,
    strips: Range<usize>,
    input: &[f32],
    points: &'a mut Buffer,
) -> &'a mut [f32] {
    let [tiles, _] = Tiles::of(geometry, &strips);
    let points = points.resized(point_count(geometry) * tiles.plane_len());
    for (index, strip) in geometry.block(strips).enumerate() {
        with_tile!(geometry, SIDE, SPAN => {
            let rows = input_rows(geometry, &strip).map(|row| &input[row]);
            rows.into_iter().for_each(fetch);
            dispatch!(level, simd => tiles.gather::<_, Bt, SPAN, SPAN>(simd, rows, index, points));
        });
    }
    points
}

/// The three matrices of each point.
fn points_of<'a>(
    geometry: Geometry,
    [a, b]: [&'a [f32]; 2],
    c: &'a mut [f32],
) -> impl Iterator<Item = ([&'a [f32]; 2], &'a mut [f32])> {
    let count = point_count(geometry);
    a.chunks(a.len() / count)
        .zip(b.chunks(b.len() / count))
        .map(Into::into)
        .zip(c.chunks_mut(c.len() / count))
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
    let mut half = [[f32x16::splat(simd, 0.0); C]; R];
    for vector in 0..from_plane.min(to_plane) {
        transform::<S, M, R, C>(
            simd,
            &mut half,
            #[inline(always)]
            |row, column| f32x16::load_array_ref(simd, &from[(row * C + column) * from_plane + vector]),
            #[inline(always)]
            |row, column, value| value.store_array(&mut to[(row * R + column) * to_plane + vector]),
        );
    }
}

pub fn transform_weights<'a>(
    level: Level,
    geometry: Geometry,
    weights: &[f32],
    points: &'a mut Buffer,
) -> &'a [f32] {
    let points = points.resized(point_count(geometry) * plane_len(weights.len() / 9));
    with_tile!(geometry, SIDE, SPAN => {
        dispatch!(level, simd => transform_planes::<_, G, SPAN, 3>(simd, weights, points))
    });
    points
}

pub fn restore_weight_gradient(
    level: Level,
    geometry: Geometry,
    points: &[f32],
    weight_gradient: &mut [f32],
) {
    with_tile!(geometry, SIDE, SPAN => {
        dispatch!(level, simd => transform_planes::<_, Transposed<G>, 3, SPAN>(simd, points, weight_gradient))
    });
}

/// `multiply(point, rows, inputs, outputs)` is the product with one point's weights.
pub fn forward(
    level: Level,
    geometry: Geometry,
    strips: Range<usize>,
    (input, multiply): (&[f32], impl Fn(usize, usize, &mut [f32], &mut [f32]) + Sync),
    tail: Option<&Tail>,
    raw: &mut [f32],
    workspace: &mut Workspace,
) {
    let [inputs, outputs] = Tiles::of(geometry, &strips);
    let input_points = transform_input(level, geometry, strips.clone(), input, &mut workspace.inputs);
    let points = workspace.outputs.resized(point_count(geometry) * outputs.plane_len());
    let all =
        input_points.chunks_mut(inputs.plane_len()).zip(points.chunks_mut(outputs.plane_len())).enumerate();
    let multiply =
        |(point, (from, to)): (usize, (&mut [f32], &mut [f32]))| multiply(point, outputs.count, from, to);
    if strips.len() == geometry.strips(input.len() / geometry.input.len()) {
        // The block is the whole batch, so the threads share its points, and each reads only part of the weights.
        all.collect::<Vec<_>>().into_par_iter().for_each(multiply);
    } else {
        all.for_each(multiply);
    }
    for (index, strip) in geometry.block(strips).enumerate() {
        if let Some(residual) = tail.and_then(|tail| tail.residual.as_flattened().get(strip.raw.clone())) {
            fetch(residual);
        }
        store(level, geometry, outputs, (index, &strip), points, tail, raw);
    }
}

/// Transforms the points of a block's strip into raw values.
fn store(
    level: Level,
    geometry: Geometry,
    tiles: Tiles,
    (index, strip): (usize, &Strip),
    points: &[f32],
    tail: Option<&Tail>,
    raw: &mut [f32],
) {
    with_tile!(geometry, SIDE, SPAN => {
        let rows = raw_rows(geometry, strip);
        dispatch!(level, simd => match tail {
            None => tiles.scatter::<_, At, SIDE, SPAN>(simd, points, index, rows, raw, #[inline(always)] |value, _, _| value),
            Some(tail) => tiles.scatter::<_, At, SIDE, SPAN>(simd, points, index, rows, raw, #[inline(always)] |value, _, [position, channel]| {
                tail.of_channel(simd, channel).apply(value, position)
            }),
        })
    });
}

/// Sums into the workspace, from the shard's first strip on.
pub fn add_weight_gradient(
    gradients: Gradients,
    geometry: Geometry,
    strips: Range<usize>,
    input: &[f32],
    raw_gradient: &[f32],
    workspace: &mut Workspace,
) {
    let ([_, outputs], level) = (Tiles::of(geometry, &strips), gradients.level);
    let points = workspace.outputs.resized(point_count(geometry) * outputs.plane_len());
    for (index, strip) in geometry.block(strips.clone()).enumerate() {
        with_tile!(geometry, SIDE, SPAN => {
            let rows = raw_rows(geometry, &strip).map(|row| &raw_gradient[row]);
            dispatch!(level, simd => outputs.gather::<_, Transposed<At>, SPAN, SIDE>(simd, rows, index, points));
        });
    }
    let input_points = transform_input(level, geometry, strips.clone(), input, &mut workspace.inputs);
    let sums = workspace.weight_gradient.resized(point_count(geometry) * plane_len(geometry.layout.len()));
    for (factors, sums) in points_of(geometry, [input_points, points], sums) {
        gradients.of_weights(outputs.count, factors, strips.start > 0, sums, &mut workspace.packed);
    }
}

/// Follows [`add_weight_gradient`], whose transformed gradient it reads from the workspace.
pub fn add_input_gradient(
    gradients: Gradients,
    geometry: Geometry,
    strips: Range<usize>,
    transposed: &[f32],
    input_gradient: &mut [f32],
    workspace: &mut Workspace,
) {
    let [inputs, _] = Tiles::of(geometry, &strips);
    let points = &mut *workspace.inputs;
    for (factors, sums) in points_of(geometry, [&workspace.outputs, transposed], points) {
        gradients.of_inputs(inputs.count, factors, false, sums, &mut workspace.packed);
    }
    for (index, strip) in geometry.block(strips).enumerate() {
        with_tile!(geometry, SIDE, SPAN => {
            let rows = input_rows(geometry, &strip);
            dispatch!(gradients.level, simd => inputs.scatter::<_, Transposed<Bt>, SPAN, SPAN>(
                simd, points, index, rows, input_gradient, #[inline(always)] |value, sum, _| value + f32x16::load_array_ref(simd, sum)
            ));
        });
    }
}
