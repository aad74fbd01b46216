//! Colours that stay apart with colour-blindness.

pub const INK: &str = "#1c2530";
pub const MUTED: &str = "#5d6975";
pub const GRID: &str = "#e3e7eb";
/// Okabe and Ito's palette. The first is for accepted cells and the second for flagged ones.
pub const SERIES: [&str; 6] = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"];

pub type Ramp = &'static [[u8; 3]];
pub const GREYS: Ramp = &[[247, 248, 250], [96, 104, 114]];
pub const BLUE_TO_YELLOW: Ramp = &[[38, 28, 92], [44, 104, 142], [52, 168, 130], [246, 228, 70]];
const GLOW: Ramp = &[
    [0, 0, 4],
    [22, 20, 52],
    [110, 32, 122],
    [212, 72, 92],
    [250, 160, 70],
    [252, 250, 200],
    [255, 255, 255],
];

/// The colour at `share` of the way along a ramp.
pub fn along(ramp: Ramp, share: f32) -> [u8; 3] {
    let place = share.clamp(0.0, 1.0) * (ramp.len() - 1) as f32;
    let first = (place as usize).min(ramp.len() - 2);
    std::array::from_fn(|channel| {
        let [from, to] = [first, first + 1].map(|stop| f32::from(ramp[stop][channel]));
        (from + (to - from) * (place - first as f32)).round() as u8
    })
}

/// The colour of a phase thumbnail's grey level.
pub fn phase_colour(level: u8) -> [u8; 3] {
    along(GLOW, f32::from(level) / 255.0)
}
