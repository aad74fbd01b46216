//! Gradient descent, by the rules as PyTorch defines them.

use fearless_simd::{Level, dispatch};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::kernels::{self, Geometry};
use crate::network::Parameters;
use crate::{Executor, Layer, Network, Operation};

/// Values that one task updates.
const CHUNK: usize = 1 << 15;
const MOMENTUM: f32 = 0.9;
const SECOND_MOMENTUM: f32 = 0.999;
const EPSILON: f32 = 1e-8;
const MUON_MOMENTUM: f32 = 0.95;
/// The root mean square of AdamW's usual step, for a rate of 1.
const USUAL_STEP: f32 = 0.2;

/// An update rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Rule {
    /// Stochastic gradient descent with momentum 0.9.
    Sgd,
    /// Adam (0.9, 0.999) with decoupled weight decay.
    AdamW,
    /// Nesterov momentum of 0.95, orthogonalised, for the ungrouped convolutions between the first and
    /// the last layer, and AdamW for the rest. Its steps are about as large as AdamW's at the same rate.
    Muon,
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
        let (matrices, level) = (self.matrices(executor.network()), executor.level);
        let (parameters, gradients) = executor.parameters_and_gradients();
        let layers =
            (&mut *parameters, gradients, &mut self.moments[0], &matrices).into_par_iter().with_max_len(1);
        layers.for_each(|(layer, gradient, momentum, matrix)| {
            if let Some(matrix) = *matrix {
                let values = [&mut *layer.weights, &mut momentum.weights];
                muon(level, values, &gradient.weights, matrix, rate, self.weight_decay);
            }
        });

        // The vectors of each layer that are left: all three, or those after its weights.
        let done = || matrices.iter().map(|matrix| usize::from(matrix.is_some()));
        let mut moments: Vec<_> =
            self.moments.iter_mut().map(|moment| moment.iter_mut().zip(done()).flat_map(chunks)).collect();
        let decays = gradients.iter().zip(done()).flat_map(|(layer, done)| {
            [(&layer.weights, self.weight_decay), (&layer.shift, 0.0), (&layer.scale, 0.0)]
                .into_iter()
                .skip(done)
        });
        let gradients = decays
            .flat_map(|(gradient, decay)| gradient.chunks(CHUNK).map(move |gradient| (gradient, decay)));
        let with_moments = |task| (task, moments.iter_mut().flat_map(Iterator::next).collect::<Vec<_>>());
        let tasks: Vec<_> =
            parameters.iter_mut().zip(done()).flat_map(chunks).zip(gradients).map(with_moments).collect();
        tasks.into_par_iter().for_each(|((values, (gradient, decay)), mut moments)| {
            let pairs = values.iter_mut().zip(gradient);
            dispatch!(level, _ => match &mut moments[..] {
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

    /// For each layer whose weights are stepped as a matrix: their geometry, and the matrix's longer side.
    fn matrices(&self, network: &Network) -> Vec<Option<(Geometry, usize)>> {
        let layers = &network.description().layers;
        let matrix = |(index, layer): (usize, &Layer)| match layer.operation {
            Operation::Convolution { kernel, groups: 1, .. }
                if self.rule == Rule::Muon && layer.input > 0 && index + 1 < layers.len() =>
            {
                Some((
                    network.geometry(layer)?,
                    layer.channels.max(kernel * kernel * network.shape(layer.input).channels),
                ))
            }
            _ => None,
        };
        layers.iter().enumerate().map(matrix).collect()
    }
}

fn muon(
    level: Level,
    [weights, momentum]: [&mut [f32]; 2],
    gradient: &[f32],
    (geometry, longer): (Geometry, usize),
    rate: f32,
    decay: f32,
) {
    let mut step = vec![0.0; gradient.len()];
    dispatch!(level, _ => for ((step, momentum), gradient) in step.iter_mut().zip(momentum).zip(gradient) {
        *momentum = flushed(MUON_MOMENTUM * *momentum + gradient);
        *step = gradient + MUON_MOMENTUM * *momentum;
    });
    kernels::orthogonalise(level, geometry.layout, &mut step);
    let size = USUAL_STEP * (longer as f32).sqrt();
    dispatch!(level, _ => for (weight, step) in weights.iter_mut().zip(&step) {
        *weight -= rate * (decay * *weight + size * step);
    });
}

fn chunks((layer, done): (&mut Parameters, usize)) -> impl Iterator<Item = &mut [f32]> {
    [&mut layer.weights, &mut layer.shift, &mut layer.scale]
        .into_iter()
        .skip(done)
        .flat_map(|values| values.chunks_mut(CHUNK))
}

/// The running means of a dead unit would decay into subnormal numbers, which are slow.
#[inline(always)]
fn flushed(value: f32) -> f32 {
    if value.abs() < 1e-30 { 0.0 } else { value }
}
