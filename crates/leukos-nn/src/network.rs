//! A description with its weights, and their exchange as named tensors.

use std::collections::BTreeMap;

use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rand_pcg::Pcg64Mcg;

use crate::kernels::{Buffer, LANES};
use crate::{Activation, Description, Error, Layer, Operation, Shape};

/// An array in PyTorch's layout: `[out, in, rows, columns]`, `[out, in]` or `[out]`.
#[derive(Clone, Debug, PartialEq)]
pub struct Tensor {
    /// The length of each axis.
    pub shape: Vec<usize>,
    /// The values, last axis fastest.
    pub values: Vec<f32>,
}

/// What training changes in one layer, or the gradient of it.
///
/// Channels are padded to whole vectors. The padding starts at zero and gets no gradient.
#[derive(Clone, Debug, Default)]
pub(crate) struct Parameters {
    /// `[row][column][in][out]`
    pub weights: Buffer,
    /// The bias, or batch norm's shift.
    pub shift: Buffer,
    /// Batch norm's scale; empty without it.
    pub scale: Buffer,
}

/// Batch norm's running estimates; empty without it.
#[derive(Clone, Debug)]
pub(crate) struct Statistics {
    pub mean: Buffer,
    pub variance: Buffer,
}

/// A description with its weights.
#[derive(Clone, Debug)]
pub struct Network {
    description: Description,
    shapes: Vec<Shape>,
    pub(crate) parameters: Vec<Parameters>,
    pub(crate) statistics: Vec<Statistics>,
}

impl Network {
    /// Draws He-initialised weights from `seed`.
    pub fn new(description: Description, seed: u64) -> Result<Self, Error> {
        let mut network = Self::zeroed(description)?;
        let mut random = Pcg64Mcg::seed_from_u64(seed);
        for index in 0..network.parameters.len() {
            let layer = &network.description.layers[index];
            let positions = network.weight_positions(layer);
            let gain = if layer.activation == Activation::Relu { 2.0 } else { 1.0 };
            let deviation = (gain * layer.channels as f32 / positions.len() as f32).sqrt();
            let parameters = &mut network.parameters[index];
            for position in positions {
                parameters.weights[position] = deviation * random.sample::<f32, _>(StandardNormal);
            }
            if layer.batch_norm {
                parameters.scale[..layer.channels].fill(1.0);
                network.statistics[index].variance.fill(1.0);
            }
        }
        Ok(network)
    }

    /// Takes every weight from tensors named as [`Network::tensors`] names them.
    pub fn from_tensors(description: Description, tensors: &BTreeMap<String, Tensor>) -> Result<Self, Error> {
        let mut network = Self::zeroed(description)?;
        let mut fault = None;
        network.visit_tensors(|name, shape, positions, stored| match tensors.get(&name) {
            Some(tensor) if tensor.shape == shape && tensor.values.iter().all(|value| value.is_finite()) => {
                positions.iter().zip(&tensor.values).for_each(|(&position, &value)| stored[position] = value);
            }
            _ => fault = Some(format!("{name} should hold {shape:?} finite numbers")),
        });
        fault.map_or(Ok(network), |fault| Err(Error::Damaged(fault)))
    }

    /// The weights by name: `<layer>.weight`, then `<layer>.bias` or `<layer>.norm.*`.
    pub fn tensors(&self) -> BTreeMap<String, Tensor> {
        let mut tensors = BTreeMap::new();
        self.clone().visit_tensors(|name, shape, positions, stored| {
            let values = positions.iter().map(|&position| stored[position]).collect();
            tensors.insert(name, Tensor { shape, values });
        });
        tensors
    }

    /// The layers and their connections.
    pub fn description(&self) -> &Description {
        &self.description
    }

    /// The number of logits for each image.
    pub fn outputs(&self) -> usize {
        self.shapes[self.shapes.len() - 1].channels
    }

    /// The number of values that training changes.
    pub fn parameter_count(&self) -> usize {
        let count = |layer: &Layer| {
            self.weight_shape(layer).iter().product::<usize>()
                + (layer.channels << usize::from(layer.batch_norm))
        };
        self.description.layers.iter().map(count).sum()
    }

    /// A connection's shape in memory: a layer's channels are padded to whole vectors.
    pub(crate) fn stored_shape(&self, connection: usize) -> Shape {
        let shape = self.shapes[connection];
        let multiple = if connection == 0 { 1 } else { LANES };
        Shape { channels: shape.channels.next_multiple_of(multiple), ..shape }
    }

    pub(crate) fn zero_parameters(&self) -> Vec<Parameters> {
        let zero = |layer: &Layer| {
            let input = self.stored_shape(layer.input);
            let [rows, columns] = layer.window(input);
            let outputs = layer.channels.next_multiple_of(LANES);
            Parameters {
                weights: Buffer::zeroed(rows * columns * input.channels * outputs),
                shift: Buffer::zeroed(outputs),
                scale: Buffer::zeroed(if layer.batch_norm { outputs } else { 0 }),
            }
        };
        self.description.layers.iter().map(zero).collect()
    }

    /// This network with other values, such as gradients, in the place of its parameters.
    pub(crate) fn with_parameters(&self, parameters: &[Parameters]) -> Self {
        Self { parameters: parameters.to_vec(), ..self.clone() }
    }

    fn zeroed(description: Description) -> Result<Self, Error> {
        let shapes = description.shapes()?;
        let mut network = Self { description, shapes, parameters: Vec::new(), statistics: Vec::new() };
        network.parameters = network.zero_parameters();
        let statistics =
            |layer: &Parameters| Statistics { mean: layer.scale.clone(), variance: layer.scale.clone() };
        network.statistics = network.parameters.iter().map(statistics).collect();
        Ok(network)
    }

    fn weight_shape(&self, layer: &Layer) -> Vec<usize> {
        let input = self.shapes[layer.input];
        match layer.operation {
            Operation::Convolution { kernel, .. } => vec![layer.channels, input.channels, kernel, kernel],
            Operation::Dense => vec![layer.channels, input.len()],
        }
    }

    /// Where each weight is stored, in `[out, in, rows, columns]` order.
    fn weight_positions(&self, layer: &Layer) -> Vec<usize> {
        let input = self.shapes[layer.input];
        let taps: usize = layer.window(input).iter().product();
        let stored_inputs = self.stored_shape(layer.input).channels;
        let stored_outputs = layer.channels.next_multiple_of(LANES);
        let mut positions = Vec::with_capacity(layer.channels * input.channels * taps);
        for output in 0..layer.channels {
            for channel in 0..input.channels {
                positions
                    .extend((0..taps).map(|tap| (tap * stored_inputs + channel) * stored_outputs + output));
            }
        }
        positions
    }

    /// Calls `visit` with each tensor's name, shape, positions in its buffer, and that buffer.
    fn visit_tensors(&mut self, mut visit: impl FnMut(String, Vec<usize>, &[usize], &mut [f32])) {
        for (index, layer) in self.description.layers.iter().enumerate() {
            let (shape, positions) = (self.weight_shape(layer), self.weight_positions(layer));
            let Parameters { weights, shift, scale } = &mut self.parameters[index];
            let Statistics { mean, variance } = &mut self.statistics[index];
            visit(format!("{}.weight", layer.name), shape, &positions, weights);
            let vectors = if layer.batch_norm {
                vec![
                    ("norm.weight", scale),
                    ("norm.bias", shift),
                    ("norm.running_mean", mean),
                    ("norm.running_var", variance),
                ]
            } else {
                vec![("bias", shift)]
            };
            let positions: Vec<usize> = (0..layer.channels).collect();
            for (suffix, stored) in vectors {
                visit(format!("{}.{suffix}", layer.name), vec![layer.channels], &positions, stored);
            }
        }
    }
}
