//! Axes with round ticks.

use super::palette::{GRID, MUTED};
use super::svg::{Anchor, Svg};

#[derive(Clone, Copy)]
pub struct Scale {
    pub low: f32,
    pub high: f32,
    pub logarithmic: bool,
}

impl Scale {
    /// Widened if it would be empty.
    pub fn linear(low: f32, high: f32) -> Self {
        let pad = if high - low > 1e-5 * high.abs() {
            0.0
        } else if low == 0.0 {
            1.0
        } else {
            0.05 * low.abs()
        };
        Self { low: low - pad, high: high + pad, logarithmic: false }
    }

    /// 0 at the low end and 1 at the high one.
    pub fn share(self, value: f32) -> f32 {
        match self.logarithmic {
            true => (value / self.low).ln() / (self.high / self.low).ln(),
            false => (value - self.low) / (self.high - self.low),
        }
    }

    /// Multiples of 1, 2 or 5 times a power of ten, at least `least_step` apart.
    fn ticks(self, least_step: f32) -> Vec<f32> {
        let round_numbers = |from: f32| {
            (from.log10().floor() as i32..39)
                .flat_map(|power| [1.0, 2.0, 5.0].map(|digit| (digit, digit * 10_f32.powi(power))))
        };
        if self.logarithmic {
            let sparse = self.high / self.low > 200.0;
            let within = round_numbers(self.low)
                .filter(|&(digit, tick)| tick >= self.low && (digit == 1.0 || !sparse));
            return within.map(|(_, tick)| tick).take_while(|&tick| tick <= self.high).collect();
        }
        let wanted = ((self.high - self.low) / 6.0).max(least_step);
        let step = round_numbers(wanted).map(|(_, step)| step).find(|&step| step >= wanted).unwrap_or(wanted);
        ((self.low / step).ceil() as i64..=(self.high / step).floor() as i64)
            .map(|index| index as f32 * step)
            .collect()
    }
}

/// At most four significant digits, with no trailing zeros.
pub fn number(value: f32) -> String {
    let rounded: f32 = format!("{value:.3e}").parse().unwrap_or(value);
    if rounded != 0.0 && !(1e-4..1e6).contains(&rounded.abs()) {
        format!("{rounded:e}")
    } else {
        rounded.to_string()
    }
}

/// A plotting area within a panel.
pub struct Axes {
    pub x: Scale,
    pub y: Scale,
    /// Left, top, right and bottom.
    pub bounds: [f32; 4],
}

impl Axes {
    pub fn place(&self, x: f32, y: f32) -> [f32; 2] {
        let [left, top, right, bottom] = self.bounds;
        [left + self.x.share(x) * (right - left), bottom - self.y.share(y) * (bottom - top)]
    }

    /// Ticks up the side are whole numbers, and those along the bottom `least_step` apart or more.
    pub fn draw(&self, svg: &mut Svg, caption: &str, least_step: f32) {
        let [left, _, right, bottom] = self.bounds;
        for tick in self.y.ticks(1.0) {
            let [_, y] = self.place(self.x.low, tick);
            svg.line(&[[left, y], [right, y]], GRID, 1.0, false);
            svg.label([left - 6.0, y + 4.0], Anchor::End, &number(tick));
        }
        for tick in self.x.ticks(least_step) {
            let [x, _] = self.place(tick, self.y.low);
            svg.line(&[[x, bottom], [x, bottom + 4.0]], MUTED, 1.0, false);
            svg.label([x, bottom + 17.0], Anchor::Middle, &number(tick));
        }
        svg.line(&[[left, bottom], [right, bottom]], MUTED, 1.0, false);
        svg.label([(left + right) / 2.0, bottom + 34.0], Anchor::Middle, caption);
    }
}
