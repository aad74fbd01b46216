//! The nucleus's edge. The outliner knows where a nucleus is, and the second paper's magenta where it ends.

use crate::smear::density::magenta;
use crate::smear::raster::Raster;

/// The logits of what is surely nucleus, and of what surely is not but lies beside it.
const WITHIN: f32 = 2.0;
const BESIDE: std::ops::Range<f32> = -7.0..-2.0;
/// The edge lies this far on the way from the magenta beside the nucleus to that within it.
const LEVEL: f32 = 0.45;
/// The logits that the whole way is worth, and the most by which one is moved.
const GAIN: f32 = 20.0;
const MOST: f32 = 3.0;
/// The gain halves at this Fisher's ratio between the two. An eosinophil's granules can be as magenta as its nucleus.
const HALVING_RATIO: f32 = 20.0;

/// Moves each pixel's second logit, that of the nucleus, by its magenta.
pub fn sharpen(densities: &Raster<3>, logits: &mut Raster<2>) {
    let powers = densities.map(|pixel| [magenta(pixel)]).map(|[level]| [level, level * level]);
    let moments = |holds: fn(f32) -> bool| {
        let [mean, square] = powers.mean(logits.pixels.iter().map(|pixel| f32::from(holds(pixel[1]))));
        (mean, (square - mean * mean).max(0.0))
    };
    let (within, beside) = (moments(|logit| logit > WITHIN), moments(|logit| BESIDE.contains(&logit)));
    let contrast = (within.0 - beside.0).max(0.0);
    let slope = GAIN * contrast / (contrast * contrast + HALVING_RATIO * (within.1 + beside.1 + 1e-5));
    for ([_, logit], [level, _]) in logits.pixels.iter_mut().zip(&powers.pixels) {
        *logit += (slope * (level - beside.0 - LEVEL * contrast)).clamp(-MOST, MOST);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::smear::raster::distance;

    /// The area of the nucleus after sharpening, where the network takes a disc of radius 20 for one of 18.5.
    fn area(nucleus: [f32; 3], cytoplasm: [f32; 3]) -> usize {
        let away = |point| distance(point, [32.0; 2]);
        let densities = Raster::from_fn(64, |point| if away(point) < 20.0 { nucleus } else { cytoplasm });
        let mut logits = Raster::from_fn(64, |point| [9.0, 18.5 - away(point)]);
        sharpen(&densities, &mut logits);
        logits.mask(|[_, nucleus]| nucleus > 0.0).area()
    }

    #[test]
    fn an_unsure_edge_moves_to_the_stain_but_only_where_the_stain_tells() {
        let disc = |radius: f32| {
            Raster::from_fn(64, |point| [distance(point, [32.0; 2])]).mask(|[away]| away < radius).area()
        };
        let (purple, pale) = ([0.7, 1.2, 0.4], [0.3, 0.3, 0.2]);
        assert_eq!(area(purple, pale), disc(20.0));
        assert_eq!(area(purple, purple), disc(18.5));
        assert_eq!(area(pale, purple), disc(18.5));
    }
}
