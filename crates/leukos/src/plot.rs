//! Figures, drawn as SVG.

mod axes;
mod curves;
mod histogram;
mod lattice;
mod palette;
mod svg;

pub use curves::accuracy_curves;
pub use histogram::Histogram;
pub use lattice::{component_plane, distance_map, hit_map};
pub use palette::phase_colour;
pub use svg::Svg;

/// Every panel has this width, so that they line up in a grid.
const PANEL_WIDTH: f32 = 440.0;
