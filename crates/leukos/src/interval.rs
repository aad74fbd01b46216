//! Proportions with their counting error.

use serde::Serialize;
use statrs::function::beta::inv_beta_reg;

/// A proportion with its exact (Clopper–Pearson) 95% interval, all in percent.
///
/// ```
/// let share = leukos::Share::of(10, 100).unwrap();
/// assert_eq!(share.to_string(), "10.0% (4.9–17.6)");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Share {
    /// The observed proportion.
    pub percent: f64,
    /// The interval's lower end.
    pub low: f64,
    /// The interval's upper end.
    pub high: f64,
}

impl Share {
    /// `None` unless `count` is part of a `total` above zero.
    pub fn of(count: usize, total: usize) -> Option<Self> {
        let rest = total.checked_sub(count).filter(|_| total > 0)? as f64;
        let count = count as f64;
        let low = if count == 0.0 { 0.0 } else { inv_beta_reg(count, rest + 1.0, 0.025) };
        let high = if rest == 0.0 { 1.0 } else { inv_beta_reg(count + 1.0, rest, 0.975) };
        Some(Self { percent: 100.0 * count / total as f64, low: 100.0 * low, high: 100.0 * high })
    }
}

impl std::fmt::Display for Share {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{:.1}% ({:.1}–{:.1})", self.percent, self.low, self.high)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ends_have_their_closed_forms() {
        for total in [1, 7, 100, 450_000] {
            let bound = 100.0 * 0.025_f64.powf(1.0 / total as f64);
            assert!((Share::of(total, total).unwrap().low - bound).abs() < 1e-6);
            assert!((Share::of(0, total).unwrap().high - (100.0 - bound)).abs() < 1e-6);
        }
        assert_eq!(Share::of(0, 0), None);
    }

    #[test]
    fn large_counts_approach_the_normal_interval() {
        let share = Share::of(300_000, 1_000_000).unwrap();
        assert!((share.high - 30.0 - 196.0 * (0.21_f64 / 1e6).sqrt()).abs() < 1e-3, "{share:?}");
    }
}
