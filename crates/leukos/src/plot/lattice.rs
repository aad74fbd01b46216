//! Values on a map's hexagons or squares.

use std::fmt::Write;

use leukos_som::{Lattice, Map, Topology};

use super::PANEL_WIDTH;
use super::axes::{Scale, number};
use super::palette::{BLUE_TO_YELLOW, GREYS, Ramp, SERIES, along};
use super::svg::{Anchor, Svg};

const TOP: f32 = 32.0;
const TALLEST: f32 = 250.0;
/// Hexagons of one shade share a path, which keeps the file small.
const SHADES: usize = 32;

/// A panel of hexagons.
struct Comb {
    svg: Svg,
    lattice: Lattice,
    /// Pixels between neighbours.
    step: f32,
    bottom: f32,
}

fn hex([red, green, blue]: [u8; 3]) -> String {
    format!("#{red:02x}{green:02x}{blue:02x}")
}

fn range_of(values: &[f32]) -> Scale {
    Scale::linear(
        values.iter().copied().fold(f32::MAX, f32::min),
        values.iter().copied().fold(f32::MIN, f32::max),
    )
}

impl Comb {
    fn new(lattice: Lattice, title: &str, values: &[f32], ramp: Ramp) -> Self {
        let rows = lattice.position(lattice.rows() - 1)[1] + 1.2;
        let step = ((PANEL_WIDTH - 34.0) / (lattice.columns() as f32 + 0.5)).min(TALLEST / rows);
        let bottom = TOP + rows * step;
        let mut comb =
            Self { svg: Svg::panel(PANEL_WIDTH, (bottom + 30.0).ceil(), title), lattice, step, bottom };
        // Slightly too large, so that no seam shows between shades.
        let half = step / 2.0 + 0.15;
        let (side, peak) = match lattice.topology() {
            Topology::Hexagonal => (2.0 * half / 3_f32.sqrt(), half / 3_f32.sqrt()),
            Topology::Rectangular => (2.0 * half, 0.0),
        };
        let outline =
            format!("l{half:.2} {peak:.2}v{side:.2}l-{half:.2} {peak:.2} -{half:.2} -{peak:.2}v-{side:.2}z");
        let (scale, mut paths) = (range_of(values), vec![String::new(); SHADES]);
        for (node, &value) in values.iter().enumerate() {
            let [x, y] = comb.centre(node);
            let _ = write!(
                paths[((scale.share(value) * SHADES as f32) as usize).min(SHADES - 1)],
                "M{x:.1} {:.1}{outline}",
                y - side / 2.0 - peak
            );
        }
        for (shade, path) in paths.iter().enumerate().filter(|(_, path)| !path.is_empty()) {
            comb.svg.add(format_args!(
                r#"<path fill="{}" d="{path}"/>"#,
                hex(along(ramp, shade as f32 / (SHADES - 1) as f32))
            ));
        }
        comb
    }

    fn centre(&self, node: usize) -> [f32; 2] {
        let [x, y] = self.lattice.position(node);
        [12.0 + (x + 1.0) * self.step, TOP + (y + 0.6) * self.step]
    }

    fn with_key(mut self, ramp: Ramp, low: &str, high: &str) -> Svg {
        const LEFT: f32 = 76.0;
        for shade in 0..SHADES {
            self.svg.rectangle(
                [LEFT + 4.0 * shade as f32, self.bottom + 9.0],
                [4.5, 8.0],
                &hex(along(ramp, shade as f32 / (SHADES - 1) as f32)),
            );
        }
        self.svg.label([LEFT - 6.0, self.bottom + 17.0], Anchor::End, low);
        self.svg.label([LEFT + 4.0 * SHADES as f32 + 6.0, self.bottom + 17.0], Anchor::Start, high);
        self.svg
    }
}

pub fn distance_map(map: &Map) -> Svg {
    Comb::new(map.lattice(), "Distance map", &map.distance_map(), GREYS).with_key(
        GREYS,
        "dense",
        "sparse: far from its neighbours",
    )
}

/// Dots on the distance map, with areas in proportion to the hits. `series` picks the colour.
pub fn hit_map(map: &Map, label: &str, hits: &[u32], series: usize) -> Svg {
    let mut comb = Comb::new(map.lattice(), label, &map.distance_map(), GREYS);
    let most = hits.iter().copied().max().unwrap_or(0);
    for (node, &count) in hits.iter().enumerate().filter(|(_, count)| **count > 0) {
        let radius = comb.step * (0.48 * (count as f32 / most as f32).sqrt()).max(0.12);
        comb.svg.dot(comb.centre(node), radius, SERIES[series % SERIES.len()]);
    }
    let total: u64 = hits.iter().map(|&count| u64::from(count)).sum();
    comb.svg.label(
        [12.0, comb.bottom + 17.0],
        Anchor::Start,
        &format!("{total} in all; the largest dot is {most}"),
    );
    comb.svg
}

/// One column's value at each node.
pub fn component_plane(lattice: Lattice, title: &str, values: &[f32]) -> Svg {
    let Scale { low, high, .. } = range_of(values);
    Comb::new(lattice, title, values, BLUE_TO_YELLOW).with_key(BLUE_TO_YELLOW, &number(low), &number(high))
}
