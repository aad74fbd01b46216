//! Where the nodes lie.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::Error;

const MOST_NODES: usize = 1 << 20;

named! {
    /// How nodes touch.
    Topology, "topologies" {
        /// Six neighbours. As in MiniSom, the last row and every second one before it sit half a step to the left.
        Hexagonal = "hexagonal",
        /// Four neighbours at the sides, and four at the corners.
        Rectangular = "rectangular",
    }
}

/// Columns and rows of nodes. Node `column * rows + row` is MiniSom's `(column, row)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "[usize; 2]", into = "[usize; 2]")]
pub struct Shape {
    columns: usize,
    rows: usize,
}

impl Shape {
    /// Fails unless there are between 1 and 2²⁰ nodes.
    pub fn new(columns: usize, rows: usize) -> Result<Self, Error> {
        match columns.saturating_mul(rows) {
            1..=MOST_NODES => Ok(Self { columns, rows }),
            _ => Err(Error::Setting(format!("a map has 1 to {MOST_NODES} nodes, not {columns}x{rows}"))),
        }
    }

    /// About `nodes` nodes, with sides in the given ratio, and a multiple of `step` rows, at least two.
    pub(crate) fn near(nodes: f64, ratio: f64, step: usize) -> Self {
        let nodes = nodes.clamp(4.0, MOST_NODES as f64 / 2.0);
        let rows = ((nodes / ratio.max(1.0)).sqrt().round().max(2.0) as usize).next_multiple_of(step);
        Self { columns: (nodes / rows as f64).round() as usize, rows }
    }
}

/// The nodes' places.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lattice {
    shape: Shape,
    topology: Topology,
    toroidal: bool,
}

impl Lattice {
    /// On a torus, opposite edges touch. A hexagonal one needs an even number of rows.
    pub fn new(shape: Shape, topology: Topology, toroidal: bool) -> Result<Self, Error> {
        if toroidal && topology == Topology::Hexagonal && shape.rows % 2 == 1 {
            return Err(Error::Setting(format!(
                "a hexagonal torus needs an even number of rows, not {}",
                shape.rows
            )));
        }
        Ok(Self { shape, topology, toroidal })
    }

    /// Its columns and rows.
    pub fn shape(self) -> Shape {
        self.shape
    }

    /// How its nodes touch.
    pub fn topology(self) -> Topology {
        self.topology
    }

    /// Nodes along the first side.
    pub fn columns(self) -> usize {
        self.shape.columns
    }

    /// Nodes along the second side.
    pub fn rows(self) -> usize {
        self.shape.rows
    }

    /// The number of nodes.
    pub fn nodes(self) -> usize {
        self.columns() * self.rows()
    }

    /// A node's centre, in steps between neighbours.
    pub fn position(self, node: usize) -> [f32; 2] {
        let (column, row) = (node / self.rows(), node % self.rows());
        [column as f32 - 0.5 * f32::from(self.is_shifted(row)), row as f32 * self.row_spacing()]
    }

    /// The nodes that touch `node`, in rising order.
    pub fn neighbours(self, node: usize) -> impl Iterator<Item = usize> {
        let (column, row) = (node / self.rows(), node % self.rows());
        let moved = |place: usize, step: isize, side: usize| match self.toroidal {
            true => Some((place + side).wrapping_add_signed(step) % side),
            false => place.checked_add_signed(step).filter(|&place| place < side),
        };
        let away = if self.is_shifted(row) { 1 } else { -1 };
        let steps = (-1..=1).flat_map(|across| (-1..=1).map(move |down| (across, down)));
        let mut nodes: Vec<usize> = steps
            .filter(|&(across, down)| self.topology == Topology::Rectangular || down == 0 || across != away)
            .filter_map(|(across, down)| {
                Some(moved(column, across, self.columns())? * self.rows() + moved(row, down, self.rows())?)
            })
            .filter(|&other| other != node)
            .collect();
        nodes.sort_unstable();
        nodes.dedup();
        nodes.into_iter()
    }

    /// The lengths after which a torus repeats.
    pub(crate) fn periods(self) -> Option<[f32; 2]> {
        self.toroidal.then(|| [self.columns() as f32, self.rows() as f32 * self.row_spacing()])
    }

    fn row_spacing(self) -> f32 {
        if self.topology == Topology::Hexagonal { 0.75_f32.sqrt() } else { 1.0 }
    }

    fn is_shifted(self, row: usize) -> bool {
        self.topology == Topology::Hexagonal && (self.rows() - row) % 2 == 1
    }
}

/// Flat and hexagonal.
impl From<Shape> for Lattice {
    fn from(shape: Shape) -> Self {
        Self { shape, topology: Topology::Hexagonal, toroidal: false }
    }
}

impl TryFrom<[usize; 2]> for Shape {
    type Error = Error;

    fn try_from([columns, rows]: [usize; 2]) -> Result<Self, Error> {
        Self::new(columns, rows)
    }
}

impl From<Shape> for [usize; 2] {
    fn from(shape: Shape) -> Self {
        [shape.columns, shape.rows]
    }
}

impl FromStr for Shape {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let sides = text
            .split_once(['x', 'X', '×'])
            .and_then(|(a, b)| a.trim().parse().ok().zip(b.trim().parse().ok()));
        let (columns, rows) =
            sides.ok_or_else(|| Error::Setting("write a shape as columns x rows, such as 65x22".into()))?;
        Self::new(columns, rows)
    }
}

impl fmt::Display for Lattice {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}×{}", self.columns(), self.rows())
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    pub fn lattices() -> impl Iterator<Item = Lattice> {
        let shapes = [(1, 1), (1, 4), (5, 1), (2, 2), (4, 4), (5, 4), (4, 5), (7, 3), (40, 6)];
        let kinds = Topology::ALL.iter().flat_map(|&topology| [(topology, false), (topology, true)]);
        kinds.flat_map(move |(topology, toroidal)| {
            shapes
                .into_iter()
                .flat_map(move |(columns, rows)| Lattice::new(Shape { columns, rows }, topology, toroidal))
        })
    }

    /// To the nearest of a torus's nine copies.
    pub fn distance(lattice: Lattice, a: usize, b: usize) -> f32 {
        let ([ax, ay], [bx, by]) = (lattice.position(a), lattice.position(b));
        let [width, height] = lattice.periods().unwrap_or_default();
        let to_copy = |copy: i32| {
            (ax - bx + (copy % 3 - 1) as f32 * width).hypot(ay - by + (copy / 3 - 1) as f32 * height)
        };
        (0..9).map(to_copy).fold(f32::MAX, f32::min)
    }

    #[test]
    fn neighbours_are_exactly_the_nodes_a_step_or_a_corner_away() {
        for lattice in lattices() {
            for node in 0..lattice.nodes() {
                let touches = |&other: &usize| other != node && distance(lattice, node, other) < 1.42;
                let expected: Vec<_> = (0..lattice.nodes()).filter(touches).collect();
                assert_eq!(lattice.neighbours(node).collect::<Vec<_>>(), expected, "{lattice:?}");
            }
        }
    }

    #[test]
    fn the_size_rule_gives_the_papers_lattice() {
        assert_eq!(Shape::near(5.0 * 82_056_f64.sqrt(), 65.0 / 22.0, 1), "65x22".parse().unwrap());
        assert_eq!(Shape::near(50.0, f64::INFINITY, 1), Shape::new(25, 2).unwrap());
    }
}
