//! Runs a network's layers in order, forward and backward.

use std::ops::Range;

use fearless_simd::Level;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;

use crate::kernels::{self, Buffer};
use crate::network::Parameters;
use crate::weighted::Weighted;
use crate::weightless::Weightless;
use crate::{Error, Layer, Network, Outcome, Tensors, softmax};

type Fill<'a> = &'a (dyn Fn(usize, &mut [f32]) + Sync);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    Inference,
    Training,
}

/// Which products take 16-bit factors.
#[derive(Clone, Copy, Default)]
pub(crate) struct Rounding {
    pub gradients: bool,
    pub inference: bool,
}

/// A connection's gradient, which each layer that reads the connection adds to.
pub(crate) struct Destination<'a> {
    pub values: &'a mut [f32],
    /// Still holds the previous batch's values.
    pub stale: bool,
}

enum Stage {
    Weighted(Box<Weighted>),
    Weightless(Weightless),
}

/// Runs one network. Buffers grow to the largest batch and are then reused.
pub struct Executor {
    network: Network,
    stages: Vec<Stage>,
    images: Buffer,
    /// One for each connection. The first stays empty: the images are given.
    activations: Vec<Buffer>,
    /// In inference, connections that are not needed at the same time share a buffer, which stays in the cache.
    shared_slots: Vec<usize>,
    activation_gradients: Vec<Buffer>,
    gradients: Vec<Parameters>,
    /// The mode that the stages' copies of the weights are made for.
    prepared: Option<Mode>,
    random: Pcg64Mcg,
    rounding: Rounding,
    pub(crate) level: Level,
}

impl Executor {
    /// Plans the network for this processor.
    pub fn new(network: Network) -> Self {
        Self::with_level(network, kernels::level())
    }

    fn with_level(network: Network, level: Level) -> Self {
        let layers = &network.description().layers;
        let stage = |layer: &Layer| match network.geometry(layer) {
            Some(geometry) => {
                Stage::Weighted(Box::new(Weighted::new(layer, network.shape(layer.input), geometry, level)))
            }
            None => Stage::Weightless(Weightless::new(layer, network.stored_shape(layer.input), level)),
        };
        let connections = vec![Buffer::default(); layers.len() + 1];
        Self {
            stages: layers.iter().map(stage).collect(),
            images: Buffer::default(),
            activations: connections.clone(),
            shared_slots: shared_slots(layers),
            activation_gradients: connections,
            gradients: Vec::new(),
            prepared: None,
            rounding: Rounding::default(),
            level,
            random: Pcg64Mcg::seed_from_u64(0),
            network,
        }
    }

    /// The network with its current weights.
    pub fn network(&self) -> &Network {
        &self.network
    }

    /// Multiplies in bfloat16 in the backward pass, if this processor does that faster, and says whether
    /// it will. Logits, losses and all sums stay in full precision.
    pub fn round_gradients(&mut self) -> bool {
        self.prepared = None;
        self.rounding.gradients = kernels::pairs_are_faster(self.level);
        self.rounding.gradients
    }

    /// Convolves in 16-bit fixed point in inference, if this processor does that faster, and says whether
    /// it will. Logits keep about three digits, and still depend on neither the batch nor the threads.
    pub fn round_inference(&mut self) -> bool {
        self.prepared = None;
        self.rounding.inference = kernels::fixed_point_is_faster(self.level);
        self.rounding.inference
    }

    /// Takes images of another size in inference, and keeps the prepared weights where they still suit.
    pub(crate) fn resize(&mut self, height: usize, width: usize) -> Result<(), Error> {
        if !self.network.resize(height, width)? {
            *self = Self { rounding: self.rounding, ..Self::with_level(self.network.clone(), self.level) };
        }
        for (stage, layer) in self.stages.iter_mut().zip(&self.network.description().layers) {
            match (stage, self.network.geometry(layer)) {
                (Stage::Weighted(stage), Some(geometry)) => stage.resize(geometry, Mode::Inference),
                (stage, _) => {
                    let input = self.network.stored_shape(layer.input);
                    *stage = Stage::Weightless(Weightless::new(layer, input, self.level));
                }
            }
        }
        Ok(())
    }

    /// Restarts the random numbers that dropout draws.
    pub fn seed(&mut self, seed: u64) {
        self.random = Pcg64Mcg::seed_from_u64(seed);
    }

    /// The logits of images that lie one after another.
    ///
    /// # Panics
    /// If `images` ends within an image.
    pub fn logits(&mut self, images: &[f32]) -> Vec<Vec<f32>> {
        assert!(images.len().is_multiple_of(self.image_len()), "the last image is incomplete");
        let parts = images.chunks(self.images_at_once() * self.image_len());
        in_pool(|| parts.flat_map(|images| self.forward(images, Mode::Inference)).collect())
    }

    /// The logits of `batch` images. `fill(index, image)` writes each, and is called in parallel.
    pub fn predict(&mut self, batch: usize, fill: impl Fn(usize, &mut [f32]) + Sync) -> Vec<Vec<f32>> {
        let at_once = self.images_at_once();
        let part = |first: usize| self.with_images(first..batch.min(first + at_once), &fill, Self::logits);
        in_pool(|| (0..batch).step_by(at_once).flat_map(part).collect())
    }

    /// As [`Executor::predict`], with each image's embedding after its logits: what the last layer reads.
    pub fn embed(&mut self, batch: usize, fill: impl Fn(usize, &mut [f32]) + Sync) -> Vec<[Vec<f32>; 2]> {
        let at_once = self.images_at_once();
        let both = |executor: &mut Self, images: &[f32]| {
            let logits = executor.forward(images, Mode::Inference);
            let embeddings = match executor.network.description().layers[executor.stages.len() - 1].input {
                0 => images.chunks(executor.image_len()).map(Vec::from).collect(),
                read => executor.unpadded(read, &executor.activations[executor.shared_slots[read]]),
            };
            logits.into_iter().zip(embeddings).map(<[_; 2]>::from)
        };
        let part = |first: usize| self.with_images(first..batch.min(first + at_once), &fill, both);
        in_pool(|| (0..batch).step_by(at_once).flat_map(part).collect())
    }

    /// Each image's values in a connection, without the channels that fill its vectors.
    fn unpadded(&self, connection: usize, stored: &[f32]) -> Vec<Vec<f32>> {
        let (shape, padded) = (self.network.shape(connection), self.network.stored_shape(connection));
        let image = |stored: &[f32]| {
            let mut values = Vec::with_capacity(shape.len());
            stored.chunks(padded.channels).for_each(|pixel| values.extend(&pixel[..shape.channels]));
            values
        };
        stored.chunks(padded.len()).map(image).collect()
    }

    fn with_images<T>(
        &mut self,
        indices: Range<usize>,
        fill: Fill,
        work: impl FnOnce(&mut Self, &[f32]) -> T,
    ) -> T {
        let mut images = std::mem::take(&mut self.images);
        let each = images.resized(indices.len() * self.image_len()).par_chunks_mut(self.image_len());
        each.zip(indices).for_each(|(image, index)| fill(index, image));
        let result = work(self, &images);
        self.images = images;
        result
    }

    fn image_len(&self) -> usize {
        self.network.shape(0).len()
    }

    /// Few enough for the activations to stay in the cache, and enough to be worth reading the weights for.
    fn images_at_once(&self) -> usize {
        let activations: usize =
            (0..self.activations.len()).map(|connection| self.network.stored_shape(connection).len()).sum();
        let weights: usize = self.network.parameters.iter().map(|layer| layer.weights.len()).sum();
        (2 * weights / activations)
            .clamp(1, 32)
            .next_power_of_two()
            .next_multiple_of(rayon::current_num_threads())
    }

    /// Computes the gradient of the batch's mean cross-entropy and updates batch norm's running
    /// estimates. `fill` is as in [`Executor::predict`]. Each label gives up the share `smoothing` to all classes alike.
    ///
    /// # Panics
    /// If `labels` is empty, or a label is not below [`Network::outputs`].
    pub fn backpropagate(
        &mut self,
        labels: &[usize],
        smoothing: f32,
        fill: impl Fn(usize, &mut [f32]) + Sync,
    ) -> Outcome {
        let cross_entropy = |index: usize, logits: &[f32], gradient: &mut [f32]| {
            for (gradient, probability) in gradient.iter_mut().zip(softmax(logits)) {
                *gradient = probability - smoothing / logits.len() as f32;
            }
            gradient[labels[index]] -= 1.0 - smoothing;
            Outcome::of(logits, labels[index])
        };
        self.backpropagate_loss(labels.len(), fill, cross_entropy).into_iter().sum()
    }

    /// The same for the mean of any loss. `loss(index, logits, gradient)` writes one image's gradient,
    /// which starts at zero, and is called in parallel. What it returns is collected.
    ///
    /// # Panics
    /// If `batch` is 0.
    pub fn backpropagate_loss<T: Send>(
        &mut self,
        batch: usize,
        fill: impl Fn(usize, &mut [f32]) + Sync,
        loss: impl Fn(usize, &[f32], &mut [f32]) -> T + Sync,
    ) -> Vec<T> {
        assert!(batch > 0, "a batch needs an image");
        let learn = |executor: &mut Self, images: &[f32]| {
            let (logits, last) = (executor.forward(images, Mode::Training), executor.stages.len());
            let (channels, padded) =
                (executor.network.output().channels, executor.network.stored_shape(last));
            let stored = executor.activation_gradients[last].resized(batch * padded.len());
            let each = stored.par_chunks_mut(padded.len()).zip(logits).enumerate();
            let results = each.map(|(index, (stored, logits))| {
                let mut gradient = vec![0.0; logits.len()];
                let result = loss(index, &logits, &mut gradient);
                for (stored, errors) in stored.chunks_mut(padded.channels).zip(gradient.chunks(channels)) {
                    for (stored, error) in stored.iter_mut().zip(errors) {
                        // A negligible error would reach the kernels as subnormal numbers, which are slow.
                        *stored = if error.abs() > 1e-12 { error / batch as f32 } else { 0.0 };
                    }
                }
                result
            });
            let results = results.collect();
            executor.backward(images);
            results
        };
        in_pool(|| self.with_images(0..batch, &fill, learn))
    }

    /// The gradient of the last [`Executor::backpropagate`], named like [`Network::tensors`].
    pub fn gradients(&self) -> Tensors {
        self.network.trained_tensors(&self.gradients)
    }

    pub(crate) fn parameters_and_gradients(&mut self) -> (&mut [Parameters], &[Parameters]) {
        self.prepared = None;
        (&mut self.network.parameters, &self.gradients)
    }

    fn forward(&mut self, images: &[f32], mode: Mode) -> Vec<Vec<f32>> {
        let batch = images.len() / self.image_len();
        if self.prepared.replace(mode) != Some(mode) {
            (&mut self.stages, &self.network.parameters).into_par_iter().with_max_len(1).for_each(
                |(stage, parameters)| {
                    if let Stage::Weighted(stage) = stage {
                        stage.prepare(parameters, mode, self.rounding);
                    }
                },
            );
        }

        let slot = |connection: usize| {
            if mode == Mode::Training { connection } else { self.shared_slots[connection] }
        };
        for (index, stage) in self.stages.iter_mut().enumerate() {
            let mut buffer = std::mem::take(&mut self.activations[slot(index + 1)]);
            let output = buffer.resized(batch * self.network.stored_shape(index + 1).len());
            let Layer { input, residual, .. } = self.network.description().layers[index];
            let (input, residual) = (
                if input == 0 { images } else { &self.activations[slot(input)] },
                residual.map_or(&[][..], |other| &self.activations[slot(other)]),
            );
            match stage {
                Stage::Weighted(stage) => {
                    stage.forward(input, residual, &mut self.network.parameters[index], mode, output)
                }
                Stage::Weightless(stage) => {
                    stage.forward(input, (mode == Mode::Training).then(|| self.random.random()), output)
                }
            }
            self.activations[slot(index + 1)] = buffer;
        }
        let last = self.stages.len();
        self.unpadded(last, &self.activations[slot(last)])
    }

    fn backward(&mut self, images: &[f32]) {
        if self.gradients.is_empty() {
            self.gradients = self.network.zero_parameters();
        }
        let mut reached = vec![false; self.activations.len()];
        let mut destination = |connection: usize, buffer: &'_ mut Buffer| {
            buffer.resized(self.activations[connection].len());
            !std::mem::replace(&mut reached[connection], true)
        };
        for (index, stage) in self.stages.iter_mut().enumerate().rev() {
            let (earlier, later) = self.activation_gradients.split_at_mut(index + 1);
            let Layer { input, residual, .. } = self.network.description().layers[index];
            if let (Stage::Weighted(stage), Some(connection)) = (&*stage, residual) {
                let stale = destination(connection, &mut earlier[connection]);
                stage.backward_residual(&later[0], Destination { values: &mut earlier[connection], stale });
            }
            // The network's input needs no gradient, and its buffer stays empty.
            let stale = input > 0 && destination(input, &mut earlier[input]);
            let to = Destination { values: &mut earlier[input], stale };
            let input = if input == 0 { images } else { &self.activations[input] };
            match stage {
                Stage::Weighted(stage) => stage.backward(
                    input,
                    &self.network.parameters[index],
                    &later[0],
                    &mut self.gradients[index],
                    to,
                ),
                Stage::Weightless(stage) => {
                    stage.backward(input, &self.activations[index + 1], &later[0], to)
                }
            }
        }
    }
}

/// Gives each connection the first slot whose connection no layer from here on reads.
fn shared_slots(layers: &[Layer]) -> Vec<usize> {
    let mut slots = vec![0];
    for index in 0..layers.len() {
        let needed = layers[index..].iter().flat_map(|layer| layer.residual.into_iter().chain([layer.input]));
        let taken: Vec<usize> = needed.filter_map(|connection| slots.get(connection).copied()).collect();
        slots.extend((0..=slots.len()).find(|slot| !taken.contains(slot)));
    }
    slots
}

/// Enters the thread pool once, rather than waking it from outside for each layer.
fn in_pool<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    rayon::scope(|_| work())
}

#[cfg(test)]
mod naive;
#[cfg(test)]
mod tests;
