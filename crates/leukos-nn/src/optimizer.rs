//! Gradient descent, as PyTorch defines it.

use fearless_simd::{Level, dispatch};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::network::Parameters;
use crate::{Executor, Network};

/// Values that one task updates.
const CHUNK: usize = 1 << 15;
const MOMENTUM: f32 = 0.9;
const SECOND_MOMENTUM: f32 = 0.999;
const EPSILON: f32 = 1e-8;

/// An update rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Rule {
    /// Stochastic gradient descent with momentum 0.9.
    Sgd,
    /// Adam (0.9, 0.999) with decoupled weight decay.
    AdamW,
}

/// Moves weights against their gradient. Only weights decay, not biases or scales.
pub struct Optimizer {
    rule: Rule,
    weight_decay: f32,
    steps: usize,
    /// The gradient's running mean and, for AdamW, that of its square.
    moments: Vec<Vec<Parameters>>,
}

impl Optimizer {
    /// An optimiser at rest.
    pub fn new(rule: Rule, weight_decay: f32) -> Self {
        Self { rule, weight_decay, steps: 0, moments: Vec::new() }
    }

    /// The steps taken, and the running means laid out like `network`.
    pub fn state(&self, network: &Network) -> (usize, Vec<Network>) {
        (self.steps, self.moments.iter().map(|moment| network.with_parameters(moment.clone())).collect())
    }

    /// Continues with what [`Optimizer::state`] gave.
    pub fn resume(self, steps: usize, moments: Vec<Network>) -> Self {
        Self { steps, moments: moments.into_iter().map(|moment| moment.parameters).collect(), ..self }
    }

    /// Uses the gradient of the last [`Executor::backpropagate`].
    pub fn step(&mut self, executor: &mut Executor, rate: f32) {
        self.steps += 1;
        self.moments
            .resize_with(if self.rule == Rule::Sgd { 1 } else { 2 }, || executor.network().zero_parameters());
        let corrections = [MOMENTUM, SECOND_MOMENTUM]
            .map(|momentum| 1.0 / (1.0 - f64::from(momentum).powf(self.steps as f64)) as f32);
        let (parameters, gradients) = executor.parameters_and_gradients();
        let mut moments: Vec<_> =
            self.moments.iter_mut().map(|moment| moment.iter_mut().flat_map(chunks)).collect();
        let decays = gradients.iter().flat_map(|layer| {
            [(&layer.weights, self.weight_decay), (&layer.shift, 0.0), (&layer.scale, 0.0)]
        });
        let gradients = decays
            .flat_map(|(gradient, decay)| gradient.chunks(CHUNK).map(move |gradient| (gradient, decay)));
        let with_moments = |task| (task, moments.iter_mut().flat_map(Iterator::next).collect::<Vec<_>>());
        let tasks: Vec<_> = parameters.iter_mut().flat_map(chunks).zip(gradients).map(with_moments).collect();
        tasks.into_par_iter().for_each(|((values, (gradient, decay)), mut moments)| {
            let pairs = values.iter_mut().zip(gradient);
            dispatch!(Level::new(), _ => match &mut moments[..] {
                [firsts, seconds] => for ((value, gradient), (first, second)) in pairs.zip(firsts.iter_mut().zip(seconds.iter_mut())) {
                    *first = flushed(MOMENTUM * *first + (1.0 - MOMENTUM) * gradient);
                    *second = flushed(SECOND_MOMENTUM * *second + (1.0 - SECOND_MOMENTUM) * gradient * gradient);
                    *value -= rate * (decay * *value + *first * corrections[0] / ((*second * corrections[1]).sqrt() + EPSILON));
                },
                velocities => for ((value, gradient), velocity) in pairs.zip(velocities[0].iter_mut()) {
                    *velocity = flushed(MOMENTUM * *velocity + gradient + decay * *value);
                    *value -= rate * *velocity;
                },
            });
        });
    }
}

fn chunks(layer: &mut Parameters) -> impl Iterator<Item = &mut [f32]> {
    [&mut layer.weights, &mut layer.shift, &mut layer.scale]
        .into_iter()
        .flat_map(|values| values.chunks_mut(CHUNK))
}

/// The running means of a dead unit would decay into subnormal numbers, which are slow.
#[inline(always)]
fn flushed(value: f32) -> f32 {
    if value.abs() < 1e-30 { 0.0 } else { value }
}
