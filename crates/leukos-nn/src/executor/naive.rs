//! A network in double precision, written for plainness, that the executor is tested against.

use std::collections::BTreeMap;

use crate::{Activation, Description, Layer, NormKind, Operation, Shape};

pub type Weights = BTreeMap<String, Vec<f64>>;

/// `[image][row][column][channel]`
#[derive(Clone)]
pub struct Images(Vec<Vec<Vec<Vec<f64>>>>);

impl Images {
    pub fn from_fn(
        batch: usize,
        shape: Shape,
        mut value: impl FnMut(usize, usize, usize, usize) -> f64,
    ) -> Self {
        let mut pixel = |n, y, x| (0..shape.channels).map(|c| value(n, y, x, c)).collect();
        let mut row = |n, y| (0..shape.width).map(|x| pixel(n, y, x)).collect();
        Self((0..batch).map(|n| (0..shape.height).map(|y| row(n, y)).collect()).collect())
    }

    fn shape(&self) -> Shape {
        Shape { height: self.0[0].len(), width: self.0[0][0].len(), channels: self.0[0][0][0].len() }
    }

    pub fn fill(&self) -> impl Fn(usize, &mut [f32]) + Sync {
        |n, image| {
            image
                .iter_mut()
                .zip(self.0[n].iter().flatten().flatten())
                .for_each(|(to, &from)| *to = from as f32)
        }
    }

    pub fn mean_and_variance(
        &self,
        images: std::ops::Range<usize>,
        channels: std::ops::Range<usize>,
    ) -> (f64, f64) {
        let values: Vec<f64> = self.0[images]
            .iter()
            .flatten()
            .flatten()
            .flat_map(|pixel| &pixel[channels.clone()])
            .copied()
            .collect();
        let mean = values.iter().sum::<f64>() / values.len() as f64;
        (mean, values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / values.len() as f64)
    }
}

/// Dropout passes everything.
pub fn operation(layer: &Layer, weights: &Weights, input: &Images) -> Images {
    let shape = input.shape();
    let (rows, columns, stride, padding) = match layer.operation {
        Operation::Convolution { kernel, stride, .. } | Operation::MaxPool { kernel, stride } => {
            (kernel, kernel, stride, kernel / 2)
        }
        Operation::Dense | Operation::AveragePool => (shape.height, shape.width, 1, 0),
        Operation::Dropout { .. } => return input.clone(),
        Operation::Upsample => {
            let doubled = Shape { height: 2 * shape.height, width: 2 * shape.width, ..shape };
            return Images::from_fn(input.0.len(), doubled, |n, y, x, c| input.0[n][y / 2][x / 2][c]);
        }
    };
    let [height, width] = [(shape.height, rows), (shape.width, columns)]
        .map(|(side, window)| (side + 2 * padding - window) / stride + 1);
    let weights = weights.get(&format!("{}.weight", layer.name));
    let channels = weights.map_or(shape.channels, |_| layer.channels);
    let groups = if let Operation::Convolution { groups, .. } = layer.operation { groups } else { 1 };
    Images::from_fn(input.0.len(), Shape { height, width, channels }, |n, y, x, out| {
        let window = (0..rows * columns).filter_map(|tap| {
            let line = input.0[n].get((y * stride + tap / columns).wrapping_sub(padding))?;
            Some((tap, line.get((x * stride + tap % columns).wrapping_sub(padding))?))
        });
        let inputs = shape.channels / groups;
        let first = out / (channels / groups) * inputs;
        match (weights, layer.operation) {
            (Some(weights), _) => window
                .map(|(tap, pixel)| {
                    (0..inputs)
                        .map(|c| pixel[first + c] * weights[(out * inputs + c) * rows * columns + tap])
                        .sum::<f64>()
                })
                .sum(),
            (None, Operation::AveragePool) => {
                window.map(|(_, pixel)| pixel[out] / (rows * columns) as f64).sum()
            }
            (None, _) => window.map(|(_, pixel)| pixel[out]).fold(f64::MIN, f64::max),
        }
    })
}

pub fn logits(description: &Description, weights: &Weights, input: &Images, training: bool) -> Vec<Vec<f64>> {
    let batch = input.0.len();
    let mut connections = vec![input.clone()];
    for layer in &description.layers {
        let raw = operation(layer, weights, &connections[layer.input]);
        let (side, shape) = (if layer.pool { 2 } else { 1 }, raw.shape());
        let affine = |n: usize, c: usize| {
            let Some(norm) = &layer.norm else {
                return (1.0, weights.get(&format!("{}.bias", layer.name)).map_or(0.0, |bias| bias[c]));
            };
            let value = |suffix: &str| weights[&format!("{}.{suffix}", norm.name)][c];
            let (mean, variance) = match norm.kind {
                NormKind::Batch if training => raw.mean_and_variance(0..batch, c..c + 1),
                NormKind::Group(groups) => {
                    let size = shape.channels / groups;
                    raw.mean_and_variance(n..n + 1, c - c % size..c - c % size + size)
                }
                _ => (value("running_mean"), value("running_var")),
            };
            let scale = value("weight") / (variance + 1e-5).sqrt();
            (scale, value("bias") - mean * scale)
        };
        let affine: Vec<Vec<_>> =
            (0..batch).map(|n| (0..shape.channels).map(|c| affine(n, c)).collect()).collect();
        let active = |n: usize, y: usize, x: usize, c: usize| {
            let other = layer.residual.map_or(0.0, |index| connections[index].0[n][y][x][c]);
            let value = raw.0[n][y][x][c] * affine[n][c].0 + affine[n][c].1 + other;
            match layer.activation {
                Activation::Identity => value,
                Activation::Relu => value.max(0.0),
                Activation::Relu6 => value.clamp(0.0, 6.0),
            }
        };
        let output = Images::from_fn(
            batch,
            Shape { height: shape.height / side, width: shape.width / side, ..shape },
            |n, y, x, c| {
                (0..side * side)
                    .map(|at| active(n, y * side + at / side, x * side + at % side, c))
                    .fold(f64::MIN, f64::max)
            },
        );
        connections.push(output);
    }
    connections.pop().unwrap().0.into_iter().map(|image| image.concat().concat()).collect()
}

pub fn loss(description: &Description, weights: &Weights, input: &Images, labels: &[usize]) -> f64 {
    let logits = logits(description, weights, input, true);
    let loss = |(logits, &label): (&Vec<f64>, &usize)| {
        logits.iter().map(|logit| logit.exp()).sum::<f64>().ln() - logits[label]
    };
    logits.iter().zip(labels).map(loss).sum::<f64>() / labels.len() as f64
}
