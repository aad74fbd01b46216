//! Stochastic gradient descent.

use rayon::prelude::*;

use crate::network::Parameters;
use crate::{Executor, Network};

/// Values that one task updates.
const CHUNK: usize = 1 << 15;

/// Gradient descent with momentum, as PyTorch defines it. Only weights decay, not biases or scales.
pub struct Sgd {
    momentum: f32,
    weight_decay: f32,
    velocity: Vec<Parameters>,
}

impl Sgd {
    /// An optimiser at rest.
    pub fn new(momentum: f32, weight_decay: f32) -> Self {
        Self { momentum, weight_decay, velocity: Vec::new() }
    }

    /// Continues with what [`Sgd::velocity`] gave.
    pub fn resume(self, velocity: Network) -> Self {
        Self { velocity: velocity.parameters, ..self }
    }

    /// The momentum term, laid out like `network`, after at least one step.
    pub fn velocity(&self, network: &Network) -> Network {
        network.with_parameters(&self.velocity)
    }

    /// Moves the weights against the gradient of the last [`Executor::backpropagate`].
    pub fn step(&mut self, executor: &mut Executor, learning_rate: f32) {
        if self.velocity.is_empty() {
            self.velocity = executor.network().zero_parameters();
        }
        let momentum = self.momentum;
        let descend = |values: &mut [f32], gradient: &[f32], velocity: &mut [f32], decay: f32| {
            let chunks =
                (values.par_chunks_mut(CHUNK), gradient.par_chunks(CHUNK), velocity.par_chunks_mut(CHUNK));
            chunks.into_par_iter().for_each(|(values, gradient, velocity)| {
                for ((value, gradient), velocity) in values.iter_mut().zip(gradient).zip(velocity) {
                    *velocity = momentum * *velocity + gradient + decay * *value;
                    *value -= learning_rate * *velocity;
                }
            });
        };
        let (parameters, gradients) = executor.parameters_and_gradients();
        (parameters, gradients, &mut self.velocity).into_par_iter().for_each(
            |(layer, gradient, velocity)| {
                descend(&mut layer.weights, &gradient.weights, &mut velocity.weights, self.weight_decay);
                descend(&mut layer.shift, &gradient.shift, &mut velocity.shift, 0.0);
                descend(&mut layer.scale, &gradient.scale, &mut velocity.scale, 0.0);
            },
        );
    }
}
