//! Softmax and cross-entropy.

/// Totals over the images of one or more batches.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Outcome {
    /// Images seen.
    pub images: usize,
    /// Images whose label had the highest logit.
    pub correct: usize,
    /// Cross-entropy in nats, summed.
    pub loss: f64,
}

impl Outcome {
    /// The outcome of one image.
    pub fn of(logits: &[f32], label: usize) -> Self {
        let best = most_likely(logits);
        let spread: f64 = logits.iter().map(|&logit| f64::from(logit - logits[best]).exp()).sum();
        Self {
            images: 1,
            correct: usize::from(best == label),
            loss: spread.ln() + f64::from(logits[best] - logits[label]),
        }
    }

    /// The share of images classified correctly.
    pub fn accuracy(&self) -> f64 {
        self.correct as f64 / self.images as f64
    }

    /// Cross-entropy per image.
    pub fn mean_loss(&self) -> f64 {
        self.loss / self.images as f64
    }
}

impl std::ops::AddAssign for Outcome {
    fn add_assign(&mut self, other: Self) {
        self.images += other.images;
        self.correct += other.correct;
        self.loss += other.loss;
    }
}

impl std::iter::Sum for Outcome {
    fn sum<I: Iterator<Item = Self>>(outcomes: I) -> Self {
        let mut total = Self::default();
        outcomes.for_each(|outcome| total += outcome);
        total
    }
}

/// The index of the first largest score.
pub fn most_likely(scores: &[f32]) -> usize {
    (0..scores.len()).fold(0, |best, index| if scores[index] > scores[best] { index } else { best })
}

/// Probabilities from logits.
pub fn softmax(logits: &[f32]) -> Vec<f32> {
    let largest = logits[most_likely(logits)];
    let weights: Vec<f32> = logits.iter().map(|logit| (logit - largest).exp()).collect();
    let total: f32 = weights.iter().sum();
    weights.iter().map(|weight| weight / total).collect()
}
