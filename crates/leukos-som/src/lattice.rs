//! Where the nodes lie.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::Error;

/// The distance between rows of a hexagonal lattice whose neighbours are 1 apart: √3 / 2.
pub(crate) const ROW_SPACING: f32 = 0.866_025_4;
const MOST_NODES: usize = 1 << 20;

/// A hexagonal lattice. Node `column * rows + row` is MiniSom's `(column, row)`, and as there the
/// last row and every second one before it sit half a step to the left.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "[usize; 2]", into = "[usize; 2]")]
pub struct Lattice {
    columns: usize,
    rows: usize,
}

impl Lattice {
    /// Fails unless there are between 1 and 2²⁰ nodes.
    pub fn new(columns: usize, rows: usize) -> Result<Self, Error> {
        match columns.saturating_mul(rows) {
            1..=MOST_NODES => Ok(Self { columns, rows }),
            _ => Err(Error::Setting(format!("a map has 1 to {MOST_NODES} nodes, not {columns}x{rows}"))),
        }
    }

    /// Kohonen's rule: about `5√rows` nodes, with sides in the given ratio, and at least two rows.
    pub fn for_rows(rows: usize, ratio: f64) -> Self {
        let nodes = (5.0 * (rows as f64).sqrt()).clamp(4.0, MOST_NODES as f64 / 2.0);
        let short = (nodes / ratio.max(1.0)).sqrt().round().max(2.0);
        Self { columns: (nodes / short).round() as usize, rows: short as usize }
    }

    /// Nodes along the first side.
    pub fn columns(self) -> usize {
        self.columns
    }

    /// Nodes along the second side.
    pub fn rows(self) -> usize {
        self.rows
    }

    /// The number of nodes.
    pub fn nodes(self) -> usize {
        self.columns * self.rows
    }

    /// A node's centre, in steps between neighbours.
    pub fn position(self, node: usize) -> [f32; 2] {
        let (column, row) = (node / self.rows, node % self.rows);
        [column as f32 + self.shift(row), row as f32 * ROW_SPACING]
    }

    /// The nodes that touch `node`: six, or fewer at an edge.
    pub fn neighbours(self, node: usize) -> impl Iterator<Item = usize> {
        let (column, row) = (node / self.rows, node % self.rows);
        let aside = if self.shift(row) < 0.0 { -1 } else { 1 };
        [(-1, 0), (1, 0), (0, -1), (aside, -1), (0, 1), (aside, 1)].into_iter().filter_map(
            move |(across, down)| {
                let (column, row) = (column.checked_add_signed(across)?, row.checked_add_signed(down)?);
                (column < self.columns && row < self.rows).then_some(column * self.rows + row)
            },
        )
    }

    pub(crate) fn shift(self, row: usize) -> f32 {
        if (self.rows - row) % 2 == 1 { -0.5 } else { 0.0 }
    }
}

impl TryFrom<[usize; 2]> for Lattice {
    type Error = Error;

    fn try_from([columns, rows]: [usize; 2]) -> Result<Self, Error> {
        Self::new(columns, rows)
    }
}

impl From<Lattice> for [usize; 2] {
    fn from(lattice: Lattice) -> Self {
        [lattice.columns, lattice.rows]
    }
}

impl FromStr for Lattice {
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
        write!(formatter, "{}×{}", self.columns, self.rows)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neighbours_are_exactly_the_nodes_one_step_away() {
        for (columns, rows) in [(1, 1), (1, 4), (5, 1), (4, 4), (5, 4), (4, 5), (7, 3)] {
            let lattice = Lattice::new(columns, rows).unwrap();
            for node in 0..lattice.nodes() {
                let [x, y] = lattice.position(node);
                let touches = |&other: &usize| {
                    let [other_x, other_y] = lattice.position(other);
                    ((x - other_x).hypot(y - other_y) - 1.0).abs() < 1e-4
                };
                let mut found: Vec<_> = lattice.neighbours(node).collect();
                found.sort_unstable();
                assert_eq!(found, (0..lattice.nodes()).filter(touches).collect::<Vec<_>>());
            }
        }
    }

    #[test]
    fn the_size_rule_gives_the_papers_lattice() {
        assert_eq!(Lattice::for_rows(82_056, 65.0 / 22.0), "65x22".parse().unwrap());
        assert_eq!(Lattice::for_rows(100, f64::INFINITY), Lattice::new(25, 2).unwrap());
    }
}
