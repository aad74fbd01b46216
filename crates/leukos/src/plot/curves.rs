//! Accuracy by epoch.

use super::axes::{Axes, Scale};
use super::palette::{INK, SERIES};
use super::svg::{Anchor, Svg};

/// One line for each named set, in percent, with the kept epoch marked.
pub fn accuracy_curves(curves: &[(String, Vec<f64>)], kept_epoch: usize) -> Svg {
    let mut svg = Svg::panel(720.0, 380.0, "Accuracy by epoch, in percent");
    let epochs = curves.iter().map(|(_, curve)| curve.len()).max().unwrap_or(1);
    let bounds @ [_, top, right, _] = [48.0, 48.0, 540.0, 332.0];
    let axes = Axes { x: Scale::linear(0.5, epochs as f32 + 0.5), y: Scale::linear(0.0, 100.0), bounds };
    axes.draw(&mut svg, "epoch", 1.0);
    let [x, bottom] = axes.place(kept_epoch as f32, 0.0);
    svg.line(&[[x, top - 4.0], [x, bottom]], INK, 1.0, true);
    svg.label([x, top - 8.0], Anchor::Middle, "kept");
    for (index, (name, curve)) in curves.iter().enumerate() {
        let (colour, dashed) = (SERIES[index % SERIES.len()], index >= SERIES.len());
        let points: Vec<_> = curve
            .iter()
            .zip(1..)
            .map(|(&accuracy, epoch)| axes.place(epoch as f32, accuracy as f32))
            .collect();
        svg.line(&points, colour, 1.8, dashed);
        points.iter().for_each(|&point| svg.dot(point, 2.6, colour));
        let y = top + 6.0 + 18.0 * index as f32;
        svg.line(&[[right + 16.0, y], [right + 36.0, y]], colour, 2.5, dashed);
        svg.label([right + 42.0, y + 4.0], Anchor::Start, name);
    }
    svg
}
