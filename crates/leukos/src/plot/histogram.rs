//! Histograms of accepted and flagged cells, filled one value at a time.

use leukos_som::Detector;

use super::PANEL_WIDTH;
use super::axes::{Axes, Scale, number};
use super::palette::{INK, SERIES};
use super::svg::{Anchor, Svg};

const HEIGHT: f32 = 250.0;
/// The error axis, in thresholds.
const ERROR_RANGE: [f32; 2] = [1.0 / 16.0, 256.0];

/// Values beyond the scale count in its first or last bar.
pub struct Histogram {
    scale: Scale,
    caption: String,
    threshold: Option<f32>,
    /// Accepted and flagged, for each bar.
    counts: Vec<[f64; 2]>,
}

impl Histogram {
    pub fn new(low: f32, high: f32, values: usize, caption: &str) -> Self {
        let bars = (2 * values.isqrt()).clamp(8, 48);
        Self {
            scale: Scale::linear(low, high),
            caption: caption.into(),
            threshold: None,
            counts: vec![[0.0; 2]; bars],
        }
    }

    pub fn of_errors(detector: &Detector) -> Self {
        let [low, high] = ERROR_RANGE.map(|factor| factor * detector.threshold());
        let scale = Scale { low, high, logarithmic: true };
        Self {
            scale,
            caption: if detector.fitting().settings.is_weighted() {
                "weighted error"
            } else {
                "quantization error"
            }
            .into(),
            threshold: Some(detector.threshold()),
            counts: vec![[0.0; 2]; 72],
        }
    }

    pub fn add(&mut self, value: f32, flagged: bool, weight: f64) {
        let bar = ((self.scale.share(value) * self.counts.len() as f32) as usize).min(self.counts.len() - 1);
        self.counts[bar][usize::from(flagged)] += weight;
    }

    pub fn draw(&self, title: &str) -> Svg {
        let mut svg = Svg::panel(PANEL_WIDTH, HEIGHT, title);
        let tallest =
            self.counts.iter().map(|[accepted, flagged]| accepted + flagged).fold(1.0, f64::max) as f32;
        let bounds @ [left, top, right, _] = [52.0, 46.0, PANEL_WIDTH - 22.0, HEIGHT - 44.0];
        let axes = Axes { x: self.scale, y: Scale::linear(0.0, 1.05 * tallest), bounds };
        axes.draw(&mut svg, &self.caption, 0.0);
        let width = (right - left) / self.counts.len() as f32;
        let level = |count: f64| axes.place(self.scale.low, count as f32)[1];
        for (bar, &[accepted, flagged]) in self.counts.iter().enumerate() {
            for (below, count, colour) in [(0.0, accepted, SERIES[0]), (accepted, flagged, SERIES[1])]
                .into_iter()
                .filter(|part| part.1 > 0.0)
            {
                // One cell among thousands must still show.
                let height = (level(below) - level(below + count)).max(1.2);
                svg.rectangle(
                    [left + bar as f32 * width + 0.4, level(below) - height],
                    [width - 0.8, height],
                    colour,
                );
            }
        }
        if let Some(threshold) = self.threshold {
            let [x, bottom] = axes.place(threshold, 0.0);
            svg.line(&[[x, top - 4.0], [x, bottom]], INK, 1.0, true);
            svg.label([x, top - 8.0], Anchor::Middle, &format!("threshold {}", number(threshold)));
        }
        if self.counts.iter().any(|[_, flagged]| *flagged > 0.0) {
            for (name, colour, y) in [("accepted", SERIES[0], 20.0), ("flagged", SERIES[1], 35.0)] {
                svg.rectangle([right - 66.0, y - 9.0], [9.0, 9.0], colour);
                svg.label([right - 52.0, y], Anchor::Start, name);
            }
        }
        svg
    }
}
