//! Distances between rows.

use std::borrow::Cow;

use fearless_simd::{f32x16, prelude::*};

named! {
    /// The one distance that a map uses in training, scoring and its distance map.
    Metric, "distances" {
        /// `√Σ(a − b)²`
        Euclidean = "euclidean",
        /// `Σ|a − b|`
        Manhattan = "manhattan",
        /// `1 − cos(a, b)`. Nodes are kept at length 1.
        Cosine = "cosine",
        /// `max |a − b|`
        Chebyshev = "chebyshev",
    }
}

/// Evaluates `$body` with the metric as a constant, so that no kernel branches on it.
macro_rules! specialised {
    ($metric:expr, $name:ident => $body:expr) => {
        match $metric {
            Metric::Euclidean | Metric::Cosine => {
                const $name: Metric = Metric::Euclidean;
                $body
            }
            Metric::Manhattan => {
                const $name: Metric = Metric::Manhattan;
                $body
            }
            Metric::Chebyshev => {
                const $name: Metric = Metric::Chebyshev;
                $body
            }
        }
    };
}
pub(crate) use specialised;

impl Metric {
    /// The distance between two rows.
    pub fn distance(self, a: &[f32], b: &[f32]) -> f32 {
        let [a, b] = [a, b].map(|row| self.prepare(row, row.len()));
        self.finish(a.iter().zip(b.iter()).fold(0.0, |sum, (a, b)| self.add_one(sum, a - b)))
    }

    /// Takes one more column's differences into sums that rise with the distance.
    #[inline(always)]
    pub(crate) fn add<S: Simd>(self, sums: f32x16<S>, differences: f32x16<S>) -> f32x16<S> {
        match self {
            Self::Euclidean | Self::Cosine => differences.mul_add(differences, sums),
            Self::Manhattan => sums + differences.abs(),
            Self::Chebyshev => sums.max(differences.abs()),
        }
    }

    fn add_one(self, sum: f32, difference: f32) -> f32 {
        match self {
            Self::Euclidean | Self::Cosine => sum + difference * difference,
            Self::Manhattan => sum + difference.abs(),
            Self::Chebyshev => sum.max(difference.abs()),
        }
    }

    /// The distance that a sum stands for.
    #[inline(always)]
    pub(crate) fn finish(self, sum: f32) -> f32 {
        match self {
            Self::Euclidean => sum.sqrt(),
            Self::Cosine => sum / 2.0,
            Self::Manhattan | Self::Chebyshev => sum,
        }
    }

    /// What turns a distance over a `share` of the columns into one that is expected over all.
    pub(crate) fn completion(self, share: f32) -> f32 {
        match self {
            Self::Euclidean => share.sqrt().recip(),
            Self::Manhattan | Self::Cosine => share.recip(),
            Self::Chebyshev => 1.0,
        }
    }

    /// At length 1, the cosine distance is half the squared Euclidean one.
    pub(crate) fn prepare(self, rows: &[f32], dimensions: usize) -> Cow<'_, [f32]> {
        if self != Self::Cosine {
            return rows.into();
        }
        let unit = |row: &[f32]| {
            let length = row.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>().sqrt();
            let length = if length == 0.0 || (length - 1.0).abs() < 1e-6 { 1.0 } else { length };
            row.iter().map(|&value| (f64::from(value) / length) as f32).collect::<Vec<_>>()
        };
        rows.chunks(dimensions).flat_map(unit).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_has_its_closed_form() {
        let found = Metric::ALL.iter().map(|metric| metric.distance(&[3.0, -4.0], &[0.0, 8.0]));
        for (found, expected) in found.zip([153_f32.sqrt(), 15.0, 1.8, 12.0]) {
            assert!((found - expected).abs() < 1e-5, "{found} for {expected}");
        }
    }
}
