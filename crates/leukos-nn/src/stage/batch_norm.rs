//! Batch norm's per-channel arithmetic. The kernels apply the resulting factors.

use crate::network::{Parameters, Statistics};

/// PyTorch's defaults.
const EPSILON: f64 = 1e-5;
const MOMENTUM: f32 = 0.1;

/// The mean and deviation that a layer is normalised with; empty for a layer without batch norm.
#[derive(Default)]
pub struct BatchNorm {
    mean: Vec<f64>,
    inverse_deviation: Vec<f64>,
    /// Values per channel in the batch.
    count: f64,
}

/// Adds up the strips' first and second moments.
fn totals(moments: &[f32], channels: usize) -> Vec<(f64, f64)> {
    let mut totals = vec![(0.0, 0.0); channels];
    for strip in moments.chunks(2 * channels) {
        for (channel, total) in totals.iter_mut().enumerate() {
            total.0 += f64::from(strip[channel]);
            total.1 += f64::from(strip[channels + channel]);
        }
    }
    totals
}

impl BatchNorm {
    pub fn running(statistics: &Statistics) -> Self {
        Self {
            mean: statistics.mean.iter().map(|&mean| mean.into()).collect(),
            inverse_deviation: statistics
                .variance
                .iter()
                .map(|&variance| inverse_deviation(variance.into()))
                .collect(),
            count: 0.0,
        }
    }

    /// Takes the batch's own statistics, and moves the running ones towards them.
    pub fn of_batch(moments: &[f32], count: usize, running: &mut Statistics) -> Self {
        let mut norm = Self { count: count as f64, ..Self::default() };
        for (channel, (sum, squares)) in totals(moments, running.mean.len()).into_iter().enumerate() {
            let mean = sum / norm.count;
            let variance = (squares / norm.count - mean * mean).max(0.0);
            let unbiased = variance * norm.count / (norm.count - 1.0).max(1.0);
            running.mean[channel] += MOMENTUM * (mean as f32 - running.mean[channel]);
            running.variance[channel] += MOMENTUM * (unbiased as f32 - running.variance[channel]);
            norm.mean.push(mean);
            norm.inverse_deviation.push(inverse_deviation(variance));
        }
        norm
    }

    /// The scale and shift that take raw values to the activation's input.
    pub fn affine(&self, parameters: &Parameters) -> (Vec<f32>, Vec<f32>) {
        let (mut scale, mut shift) = (vec![1.0; parameters.shift.len()], parameters.shift.to_vec());
        for (channel, mean) in self.mean.iter().enumerate() {
            let factor = f64::from(parameters.scale[channel]) * self.inverse_deviation[channel];
            scale[channel] = factor as f32;
            shift[channel] -= (mean * factor) as f32;
        }
        (scale, shift)
    }

    /// Writes the gradients of scale and shift. Returns the factors `[a, b, c]` with which
    /// `a·gradient + b·raw + c` is the gradient of the raw values.
    pub fn backward(
        &self,
        moments: &[f32],
        parameters: &Parameters,
        gradient: &mut Parameters,
    ) -> [Vec<f32>; 3] {
        let mut terms: [Vec<f32>; 3] = Default::default();
        for (channel, (sum, weighted)) in totals(moments, self.mean.len()).into_iter().enumerate() {
            let (mean, inverse_deviation) = (self.mean[channel], self.inverse_deviation[channel]);
            let along_scale = (weighted - mean * sum) * inverse_deviation;
            gradient.shift[channel] = sum as f32;
            gradient.scale[channel] = along_scale as f32;
            let a = f64::from(parameters.scale[channel]) * inverse_deviation;
            let b = -a * along_scale * inverse_deviation / self.count;
            let c = -a * sum / self.count - b * mean;
            terms.iter_mut().zip([a, b, c]).for_each(|(terms, term)| terms.push(term as f32));
        }
        terms
    }
}

fn inverse_deviation(variance: f64) -> f64 {
    (variance + EPSILON).sqrt().recip()
}
