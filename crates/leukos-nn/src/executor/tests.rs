//! The executor against a naive network in double precision, and its finite differences.

use std::collections::BTreeMap;

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::*;
use crate::{Activation, Description, Layer, Operation, Sgd, Shape, Stored};

type Weights = BTreeMap<String, Vec<f64>>;

/// `[image][row][column][channel]`
#[derive(Clone)]
struct Images(Vec<Vec<Vec<Vec<f64>>>>);

impl Images {
    fn from_fn(batch: usize, shape: Shape, mut value: impl FnMut(usize, usize, usize, usize) -> f64) -> Self {
        let mut pixel = |n, y, x| (0..shape.channels).map(|c| value(n, y, x, c)).collect();
        let mut row = |n, y| (0..shape.width).map(|x| pixel(n, y, x)).collect();
        Self((0..batch).map(|n| (0..shape.height).map(|y| row(n, y)).collect()).collect())
    }

    fn shape(&self) -> Shape {
        Shape { height: self.0[0].len(), width: self.0[0][0].len(), channels: self.0[0][0][0].len() }
    }

    fn fill(&self) -> impl Fn(usize, &mut [f32]) + Sync {
        |n, image| {
            image
                .iter_mut()
                .zip(self.0[n].iter().flatten().flatten())
                .for_each(|(to, &from)| *to = from as f32)
        }
    }

    fn mean_and_variance(&self, channel: usize) -> (f64, f64) {
        let values: Vec<f64> = self.0.iter().flatten().flatten().map(|pixel| pixel[channel]).collect();
        let mean = values.iter().sum::<f64>() / values.len() as f64;
        (mean, values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / values.len() as f64)
    }
}

fn naive_convolution(layer: &Layer, weights: &[f64], input: &Images) -> Images {
    let shape = input.shape();
    let (rows, columns, stride, padding) = match layer.operation {
        Operation::Convolution { kernel, stride } => (kernel, kernel, stride, kernel / 2),
        Operation::Dense => (shape.height, shape.width, 1, 0),
    };
    let height = (shape.height + 2 * padding - rows) / stride + 1;
    let width = (shape.width + 2 * padding - columns) / stride + 1;
    Images::from_fn(input.0.len(), Shape { height, width, channels: layer.channels }, |n, y, x, out| {
        let mut sum = 0.0;
        for (row, column) in (0..rows).flat_map(|row| (0..columns).map(move |column| (row, column))) {
            let line = input.0[n].get((y * stride + row).wrapping_sub(padding));
            let pixel = line.and_then(|line| line.get((x * stride + column).wrapping_sub(padding)));
            for (c, value) in pixel.into_iter().flatten().enumerate() {
                sum += value * weights[((out * shape.channels + c) * rows + row) * columns + column];
            }
        }
        sum
    })
}

fn naive_logits(
    description: &Description,
    weights: &Weights,
    input: &Images,
    training: bool,
) -> Vec<Vec<f64>> {
    let batch = input.0.len();
    let mut connections = vec![input.clone()];
    for layer in &description.layers {
        let tensor = |suffix: &str| &weights[&format!("{}.{suffix}", layer.name)];
        let raw = naive_convolution(layer, tensor("weight"), &connections[layer.input]);
        let affine = |c: usize| {
            if !layer.batch_norm {
                return (1.0, tensor("bias")[c]);
            }
            let running = (tensor("norm.running_mean")[c], tensor("norm.running_var")[c]);
            let (mean, variance) = if training { raw.mean_and_variance(c) } else { running };
            let scale = tensor("norm.weight")[c] / (variance + 1e-5).sqrt();
            (scale, tensor("norm.bias")[c] - mean * scale)
        };
        let affine: Vec<_> = (0..layer.channels).map(affine).collect();
        let active = |n: usize, y: usize, x: usize, c: usize| {
            let other = layer.residual.map_or(0.0, |index| connections[index].0[n][y][x][c]);
            let value = raw.0[n][y][x][c] * affine[c].0 + affine[c].1 + other;
            if layer.activation == Activation::Relu { value.max(0.0) } else { value }
        };
        let (side, shape) = (if layer.pool { 2 } else { 1 }, raw.shape());
        let shape = Shape { height: shape.height / side, width: shape.width / side, ..shape };
        let output = Images::from_fn(batch, shape, |n, y, x, c| {
            (0..side * side)
                .map(|at| active(n, y * side + at / side, x * side + at % side, c))
                .fold(f64::MIN, f64::max)
        });
        connections.push(output);
    }
    connections.pop().unwrap().0.into_iter().map(|image| image[0][0].clone()).collect()
}

fn naive_loss(description: &Description, weights: &Weights, input: &Images, labels: &[usize]) -> f64 {
    let logits = naive_logits(description, weights, input, true);
    let loss = |(logits, &label): (&Vec<f64>, &usize)| {
        logits.iter().map(|logit| logit.exp()).sum::<f64>().ln() - logits[label]
    };
    logits.iter().zip(labels).map(loss).sum::<f64>() / labels.len() as f64
}

/// Every algorithm and tail, on odd, even and non-square sizes, with several blocks and shards.
fn cases() -> Vec<(Description, usize)> {
    let input = |height, width, channels| Shape { height, width, channels };
    let strided = |name, channels, kernel| Layer {
        operation: Operation::Convolution { kernel, stride: 2 },
        ..Layer::dense(name, channels)
    };
    let conv = Layer::convolution;
    let head = || Layer::dense("head", 3);
    let paper_like = [
        conv("a", 16, 3).relu().pooled(),
        conv("b", 20, 3).normalised().relu().pooled(),
        conv("c", 7, 3).relu(),
        Layer::dense("d", 18).relu(),
        head(),
    ];
    let strides = [
        strided("a", 8, 7).normalised().relu(),
        strided("b", 17, 3).relu(),
        conv("c", 5, 5).pooled(),
        strided("d", 6, 1),
        head(),
    ];
    let mut branches = Description::sequence(
        input(6, 9, 16),
        [
            conv("a", 12, 3).relu(),
            Layer { residual: Some(1), ..conv("b", 12, 3).normalised().relu() },
            conv("c", 12, 1).normalised(),
            Layer { residual: Some(2), ..conv("d", 12, 1).relu().pooled() },
            head(),
        ],
    );
    branches.layers[2].input = 1;
    vec![
        (Description::sequence(input(23, 18, 5), paper_like), 5),
        (Description::sequence(input(21, 26, 3), strides), 3),
        (branches, 19),
        (Description::sequence(input(17, 70, 1), [conv("a", 3, 3), conv("b", 2, 3).normalised(), head()]), 2),
    ]
}

/// A network whose biases, scales and running estimates all differ, with a batch and its labels.
fn example(description: &Description, batch: usize) -> (Network, Weights, Images, Vec<usize>) {
    let mut random = Pcg64Mcg::seed_from_u64(7);
    let mut tensors = Network::new(description.clone(), 3).unwrap().tensors();
    for tensor in tensors.values_mut().filter(|tensor| tensor.shape.len() == 1) {
        tensor.values.iter_mut().for_each(|value| *value += random.random_range(-0.3..0.3));
    }
    let weights = tensors
        .iter()
        .map(|(name, tensor)| (name.clone(), tensor.values.iter().map(|&value| value.into()).collect()));
    let images =
        Images::from_fn(batch, description.input, |_, _, _, _| random.random_range(-1.0_f32..1.0).into());
    let network = Network::from_tensors(description.clone(), &tensors).unwrap();
    (network, weights.collect(), images, (0..batch).map(|index| index % 3).collect())
}

#[test]
fn logits_equal_the_naive_network() {
    for (description, batch) in cases() {
        let (network, weights, images, _) = example(&description, batch);
        let expected = naive_logits(&description, &weights, &images, false);
        for (name, level) in kernels::levels() {
            let mut executor = Executor::with_level(network.clone(), level);
            for batch in [1, batch, 0] {
                let logits = executor.predict(batch, images.fill());
                assert_eq!(logits.len(), batch);
                for (found, expected) in logits.iter().flatten().zip(expected.iter().flatten()) {
                    assert!((f64::from(*found) - expected).abs() < 1e-4, "{name}: {found} for {expected}");
                }
            }
        }
    }
}

#[test]
fn gradients_equal_finite_differences() {
    const STEP: f64 = 1e-7;
    let mut random = Pcg64Mcg::seed_from_u64(5);
    for (description, batch) in cases() {
        let (network, weights, images, labels) = example(&description, batch);
        let loss = naive_loss(&description, &weights, &images, &labels);
        let by_level = kernels::levels().into_iter().map(|(name, level)| {
            let mut executor = Executor::with_level(network.clone(), level);
            // The first pass leaves values in every buffer that the second must not add to.
            executor.backpropagate(&labels, |_, image| image.fill(0.5));
            let outcome = executor.backpropagate(&labels, images.fill());
            assert!((outcome.mean_loss() - loss).abs() < 1e-4, "{name}");
            (name, executor.gradients().collect::<BTreeMap<_, _>>())
        });
        let by_level: Vec<_> = by_level.collect();
        // A random direction weighs every value of a tensor at once.
        for tensor in by_level[0].1.keys().flat_map(|name| [name; 2]) {
            let direction: Vec<f64> =
                weights[tensor].iter().map(|_| random.random_range(-1.0..1.0)).collect();
            let mut moved = weights.clone();
            moved
                .get_mut(tensor)
                .unwrap()
                .iter_mut()
                .zip(&direction)
                .for_each(|(value, along)| *value += STEP * along);
            let expected = (naive_loss(&description, &moved, &images, &labels) - loss) / STEP;
            for (name, gradients) in &by_level {
                let found: f64 = gradients[tensor]
                    .values
                    .iter()
                    .zip(&direction)
                    .map(|(&g, along)| f64::from(g) * along)
                    .sum();
                assert!(
                    (found - expected).abs() < 1e-4 + 1e-3 * expected.abs(),
                    "{name} {tensor}: {found} for {expected}"
                );
            }
        }
    }
}

#[test]
fn running_estimates_move_a_tenth_of_the_way() {
    let shape = Shape { height: 5, width: 3, channels: 2 };
    let description =
        Description::sequence(shape, [Layer::convolution("a", 4, 3).normalised(), Layer::dense("head", 3)]);
    let (network, weights, images, labels) = example(&description, 2);
    let mut executor = Executor::new(network);
    executor.backpropagate(&labels, images.fill());
    let (mean, variance) =
        naive_convolution(&description.layers[0], &weights["a.weight"], &images).mean_and_variance(3);
    for (name, batch) in [("a.norm.running_mean", mean), ("a.norm.running_var", variance * 30.0 / 29.0)] {
        let found = f64::from(executor.network().tensors()[name].values[3]);
        assert!((found - (0.9 * weights[name][3] + 0.1 * batch)).abs() < 1e-5, "{name}");
    }
}

#[test]
fn momentum_and_decay_follow_their_formula() {
    let (description, batch) = cases().remove(0);
    let (network, weights, images, labels) = example(&description, batch);
    let (mut executor, mut sgd) = (Executor::new(network), Sgd::new(0.9, 0.1));
    let (mut weight, mut velocity) = (weights["b.weight"][11], 0.0);
    for _ in 0..3 {
        executor.backpropagate(&labels, images.fill());
        let gradient = executor.gradients().find(|(name, _)| name == "b.weight").unwrap().1.values[11];
        sgd.step(&mut executor, 0.01);
        velocity = 0.9 * velocity + f64::from(gradient) + 0.1 * weight;
        weight -= 0.01 * velocity;
    }
    assert!((f64::from(executor.network().tensors()["b.weight"].values[11]) - weight).abs() < 1e-6);
    let mut fresh = Executor::new(executor.network().clone());
    assert_eq!(executor.predict(batch, images.fill()), fresh.predict(batch, images.fill()));
}

#[test]
fn training_is_the_same_on_any_number_of_threads() {
    for (description, batch) in cases() {
        let (network, _, images, labels) = example(&description, batch);
        let trained = [1, 2, 5].map(|threads| {
            rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| {
                let (mut executor, mut sgd) = (Executor::new(network.clone()), Sgd::new(0.9, 1e-4));
                for _ in 0..3 {
                    executor.backpropagate(&labels, images.fill());
                    sgd.step(&mut executor, 0.01);
                }
                executor.network().tensors()
            })
        });
        assert!(trained[0] == trained[1] && trained[0] == trained[2]);
        assert!(trained[0] != network.tensors());
    }
}

#[test]
fn a_stored_network_comes_back_whole_or_not_at_all() {
    type Notes = BTreeMap<String, String>;
    let (description, batch) = cases().remove(2);
    let (network, ..) = example(&description, batch);
    let companions = BTreeMap::from([("best".to_string(), Network::new(description, 9).unwrap())]);
    let stored = Stored { network, companions, metadata: Notes::from([("note".into(), "kept".into())]) };
    let bytes = stored.to_bytes().unwrap();
    let read = Stored::<Notes>::from_bytes(&bytes).unwrap();
    assert_eq!(read.network.tensors(), stored.network.tensors());
    assert_eq!(read.companions["best"].tensors(), stored.companions["best"].tensors());
    assert_eq!(read.metadata, stored.metadata);

    assert!(matches!(Stored::<Notes>::from_bytes(&bytes[..bytes.len() - 1]), Err(crate::Error::Damaged(_))));
    let key = br#"format_version\":"#;
    let mut newer = bytes.clone();
    newer[bytes.windows(key.len()).position(|window| window == key).unwrap() + key.len()] = b'9';
    assert!(matches!(Stored::<Notes>::from_bytes(&newer), Err(crate::Error::Newer(9))));
}

#[test]
fn impossible_descriptions_are_refused() {
    let input = Shape { height: 3, width: 3, channels: 1 };
    let head = || Layer::dense("head", 2);
    for layers in [
        vec![],
        vec![Layer::convolution("a", 4, 3)],
        vec![Layer::convolution("a", 4, 2), head()],
        vec![Layer::convolution("a", 4, 3).pooled(), Layer::convolution("b", 4, 3).pooled(), head()],
        vec![Layer::dense("a", usize::MAX), head()],
        vec![head(), head()],
        vec![Layer::dense("a", 3), Layer { residual: Some(1), ..head() }],
    ] {
        assert!(Network::new(Description::sequence(input, layers.clone()), 0).is_err(), "{layers:?}");
    }
}
