//! Otsu's thresholds. A threshold is the last level of the class below it.

const LEVELS: usize = 256;

/// Counts and level sums of everything below each level.
pub struct Histogram([(f64, f64); LEVELS + 1]);

impl Histogram {
    pub fn of(levels: &[u8]) -> Self {
        // Neighbouring pixels are often equal, and would wait on one counter.
        let mut counts = [[0_u32; LEVELS]; 4];
        levels.chunks(4).for_each(|four| {
            counts.iter_mut().zip(four).for_each(|(counts, &level)| counts[usize::from(level)] += 1)
        });
        let mut below = [(0.0, 0.0); LEVELS + 1];
        for level in 0..LEVELS {
            let count = f64::from(counts.iter().map(|counts| counts[level]).sum::<u32>());
            below[level + 1] = (below[level].0 + count, below[level].1 + count * level as f64);
        }
        Self(below)
    }

    /// The mean of the levels from `first` to before `end`; NaN if there are none.
    pub fn mean(&self, first: usize, end: usize) -> f64 {
        (self.0[end].1 - self.0[first].1) / (self.0[end].0 - self.0[first].0)
    }

    /// A class's part of the between-class variance, up to a constant.
    fn weight(&self, first: usize, end: usize) -> f64 {
        (self.0[end].1 - self.0[first].1).powi(2) / (self.0[end].0 - self.0[first].0).max(1.0)
    }

    /// The best split of the levels before `end`, and its weight.
    fn split(&self, end: usize) -> (usize, f64) {
        first_best((1..end).map(|cut| (cut - 1, self.weight(0, cut) + self.weight(cut, end))))
    }

    pub fn two_classes(&self) -> usize {
        self.split(LEVELS).0
    }

    pub fn upper_of_three_classes(&self) -> usize {
        let occupied = (2..LEVELS).filter(|&cut| self.0[cut].0 > self.0[cut - 1].0);
        first_best(
            occupied
                .filter(|&cut| self.0[cut].0 < self.0[LEVELS].0)
                .map(|cut| (cut - 1, self.split(cut).1 + self.weight(cut, LEVELS))),
        )
        .0
    }
}

fn first_best(candidates: impl Iterator<Item = (usize, f64)>) -> (usize, f64) {
    candidates.fold((0, f64::MIN), |best, candidate| if candidate.1 > best.1 { candidate } else { best })
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn thresholds_leave_the_least_variance_within_classes() {
        let mut random = rand_pcg::Pcg64Mcg::seed_from_u64(3);
        for _ in 0..20 {
            let levels: Vec<u8> =
                (0..61).map(|_| random.random_range(0..40) * random.random_range(1..4)).collect();
            let scatter = |cuts: &[usize]| {
                let class_of = |level: u8| cuts.iter().filter(|&&cut| usize::from(level) > cut).count();
                let within = |class| {
                    let members: Vec<f64> = levels
                        .iter()
                        .filter(|&&level| class_of(level) == class)
                        .map(|&level| level.into())
                        .collect();
                    members
                        .iter()
                        .map(|level| (level - members.iter().sum::<f64>() / members.len() as f64).powi(2))
                        .sum::<f64>()
                };
                (0..3).map(within).sum::<f64>()
            };
            let least_with =
                |upper: usize| (0..upper).map(|lower| scatter(&[lower, upper])).fold(f64::MAX, f64::min);
            let histogram = Histogram::of(&levels);
            assert!((0..120).all(|cut| scatter(&[histogram.two_classes()]) <= scatter(&[cut]) + 1e-6));
            let least = least_with(histogram.upper_of_three_classes());
            assert!((0..120).all(|upper| least <= least_with(upper) + 1e-6));
        }
    }
}
