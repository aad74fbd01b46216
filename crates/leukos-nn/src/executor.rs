//! Runs a network's layers in order, forward and backward.

use fearless_simd::Level;
use rayon::prelude::*;

use crate::kernels::{self, Buffer};
use crate::network::Parameters;
use crate::stage::{Destination, Mode, Operands, Stage};
use crate::{Network, Outcome, Tensor, softmax};

/// Runs one network. Buffers grow to the largest batch and are then reused.
pub struct Executor {
    network: Network,
    stages: Vec<Stage>,
    /// One for each connection.
    activations: Vec<Buffer>,
    activation_gradients: Vec<Buffer>,
    gradients: Vec<Parameters>,
}

impl Executor {
    /// Plans the network for this processor.
    pub fn new(network: Network) -> Self {
        Self::with_level(network, kernels::level())
    }

    fn with_level(network: Network, level: Level) -> Self {
        let layers = &network.description().layers;
        let connections = vec![Buffer::default(); layers.len() + 1];
        Self {
            stages: layers
                .iter()
                .map(|layer| Stage::new(layer, network.stored_shape(layer.input), level))
                .collect(),
            activations: connections.clone(),
            activation_gradients: connections,
            gradients: Vec::new(),
            network,
        }
    }

    /// The network with its current weights.
    pub fn network(&self) -> &Network {
        &self.network
    }

    /// The logits of `batch` images. `fill(index, image)` writes each, and is called in parallel.
    pub fn predict(&mut self, batch: usize, fill: impl Fn(usize, &mut [f32]) + Sync) -> Vec<Vec<f32>> {
        in_pool(|| self.forward(batch, Mode::Inference, &fill))
    }

    /// Computes the gradient of the batch's mean cross-entropy and updates batch norm's running
    /// estimates. `fill` is as in [`Executor::predict`].
    ///
    /// # Panics
    /// If `labels` is empty, or a label is not below [`Network::outputs`].
    pub fn backpropagate(&mut self, labels: &[usize], fill: impl Fn(usize, &mut [f32]) + Sync) -> Outcome {
        assert!(!labels.is_empty(), "a batch needs an image");
        in_pool(|| {
            let logits = self.forward(labels.len(), Mode::Training, &fill);
            let last = self.stages.len();
            let pitch = self.network.stored_shape(last).channels;
            let gradient = self.activation_gradients[last].resized(labels.len() * pitch);
            let mut outcome = Outcome::default();
            for ((logits, &label), gradient) in logits.iter().zip(labels).zip(gradient.chunks_mut(pitch)) {
                outcome += Outcome::of(logits, label);
                for (class, probability) in softmax(logits).into_iter().enumerate() {
                    gradient[class] = (probability - f32::from(class == label)) / labels.len() as f32;
                }
            }
            self.backward(labels.len());
            outcome
        })
    }

    /// The gradient of the last [`Executor::backpropagate`], named like [`Network::tensors`].
    pub fn gradients(&self) -> impl Iterator<Item = (String, Tensor)> + use<> {
        let tensors = self.network.with_parameters(&self.gradients).tensors();
        tensors.into_iter().filter(|(name, _)| !name.contains(".norm.running_"))
    }

    pub(crate) fn parameters_and_gradients(&mut self) -> (&mut [Parameters], &[Parameters]) {
        self.stages.iter_mut().for_each(Stage::forget_weights);
        (&mut self.network.parameters, &self.gradients)
    }

    fn forward(
        &mut self,
        batch: usize,
        mode: Mode,
        fill: &(dyn Fn(usize, &mut [f32]) + Sync),
    ) -> Vec<Vec<f32>> {
        let image_len = self.network.stored_shape(0).len();
        let images = self.activations[0].resized(batch * image_len).par_chunks_mut(image_len);
        images.enumerate().for_each(|(index, image)| fill(index, image));
        (&mut self.stages, &self.network.parameters)
            .into_par_iter()
            .for_each(|(stage, parameters)| stage.prepare(&parameters.weights, mode));

        for (index, stage) in self.stages.iter_mut().enumerate() {
            let (earlier, later) = self.activations.split_at_mut(index + 1);
            let output = later[0].resized(batch * self.network.stored_shape(index + 1).len());
            let residual = stage.layer.residual.map(|connection| &*earlier[connection]);
            let operands = Operands {
                batch,
                input: &earlier[stage.layer.input],
                parameters: &self.network.parameters[index],
            };
            stage.forward(operands, residual, &mut self.network.statistics[index], mode, output);
        }
        let last = self.stages.len();
        let rows = self.activations[last].chunks(self.network.stored_shape(last).channels);
        rows.map(|row| row[..self.network.outputs()].to_vec()).collect()
    }

    fn backward(&mut self, batch: usize) {
        if self.gradients.is_empty() {
            self.gradients = self.network.zero_parameters();
        }
        let mut reached = vec![false; self.activations.len()];
        for (index, stage) in self.stages.iter_mut().enumerate().rev() {
            let (earlier, later) = self.activation_gradients.split_at_mut(index + 1);
            let (input, residual) = (stage.layer.input, stage.layer.residual);
            if let Some(connection) = residual {
                let len = self.activations[connection].len();
                let sum = Destination::new(earlier[connection].resized(len), &mut reached[connection]);
                stage.backward_residual(batch, &later[0], sum);
            }
            let operands = Operands {
                batch,
                input: &self.activations[input],
                parameters: &self.network.parameters[index],
            };
            let input_gradient = (input > 0)
                .then(|| Destination::new(earlier[input].resized(operands.input.len()), &mut reached[input]));
            stage.backward(operands, &later[0], &mut self.gradients[index], input_gradient);
        }
    }
}

/// Enters the thread pool once, rather than waking it from outside for each layer.
fn in_pool<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    rayon::scope(|_| work())
}

#[cfg(test)]
mod tests;
