//! The executor against a naive network in double precision.

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::naive::{Images, Weights};
use super::*;
use crate::{Activation, Description, Layer, Norm, NormKind, Operation, Pool, Shape};

mod files;
mod training;

/// Every algorithm and tail, on odd, even and non-square sizes, with several blocks and shards.
fn cases() -> Vec<(Description, usize)> {
    let input = |height, width, channels| Shape { height, width, channels };
    let strided = |name, channels, kernel| {
        Layer::new(name, Operation::Convolution { kernel, stride: 2, groups: 1 }, channels)
    };
    let grouped = |name, channels, [kernel, stride, groups]: [usize; 3]| {
        Layer::new(name, Operation::Convolution { kernel, stride, groups }, channels)
    };
    let with_norm = |kind, layer: Layer| Layer {
        norm: Some(Norm { name: format!("{}.norm", layer.name), kind }),
        ..layer
    };
    let conv = Layer::convolution;
    let head = || Layer::dense("head", 3);
    let paper_like = [
        conv("a", 16, 3).relu().pooled(),
        conv("b", 20, 3).normalised("b.norm").relu().pooled(),
        conv("c", 7, 3).relu(),
        Layer::dense("d", 18).relu(),
        head(),
    ];
    let strides = [
        strided("a", 8, 7).normalised("a.norm").relu(),
        strided("b", 17, 3).relu(),
        conv("c", 5, 5).pooled(),
        strided("d", 6, 1),
        head(),
    ];
    let mut branches = Description::sequence(
        input(6, 9, 16),
        [
            conv("a", 12, 3).relu(),
            Layer { residual: Some(1), ..conv("b", 12, 3).normalised("b.norm").relu() },
            conv("c", 12, 1).normalised("c.norm"),
            Layer { residual: Some(2), ..conv("d", 12, 1).relu().pooled() },
            head(),
        ],
    );
    branches.layers[2].input = 1;
    let groups = [
        conv("a", 64, 3).relu(),
        with_norm(NormKind::Group(4), grouped("b", 64, [3, 1, 16]).relu()),
        with_norm(NormKind::FrozenBatch, grouped("c", 96, [3, 2, 2]).relu()),
        grouped("d", 48, [1, 1, 3]),
        with_norm(NormKind::Group(3), grouped("e", 18, [3, 1, 6]).pooled()),
        head(),
    ];
    let mobile = [
        conv("a", 24, 1),
        Layer { activation: Activation::Relu6, ..grouped("b", 24, [3, 1, 24]) },
        Layer::new("c", Operation::MaxPool { kernel: 3, stride: 2 }, 0),
        grouped("d", 24, [5, 2, 24]).normalised("d.norm"),
        grouped("e", 24, [7, 1, 24]),
        Layer::new("f", Operation::AveragePool, 0),
        head(),
    ];
    let small_tiles = [conv("a", 64, 1).relu(), conv("b", 128, 3).relu(), head()];
    let by_place = [
        conv("a", 18, 3).relu(),
        strided("b", 18, 3).normalised("b.norm").relu(),
        Layer::new("c", Operation::Upsample, 0),
        Layer { residual: Some(1), ..conv("d", 18, 3).relu() },
        conv("head", 3, 1),
    ];
    vec![
        (Description::sequence(input(9, 11, 2), groups), 3),
        (Description::sequence(input(6, 10, 3), by_place), 3),
        (Description::sequence(input(19, 22, 3), mobile), 4),
        (Description::sequence(input(23, 18, 5), paper_like), 5),
        (Description::sequence(input(21, 26, 3), strides), 3),
        (branches, 19),
        (Description::sequence(input(6, 5, 2), small_tiles), 3),
        (
            Description::sequence(
                input(3, 5, 2),
                [conv("a", 512, 1).relu(), conv("b", 80, 3).relu(), head()],
            ),
            2,
        ),
        (
            Description::sequence(
                input(17, 70, 1),
                [conv("a", 3, 3), conv("b", 2, 3).normalised("b.norm"), head()],
            ),
            2,
        ),
    ]
}

/// A network whose biases, scales and running estimates all differ, with a batch and its labels.
fn example(description: &Description, batch: usize) -> (Network, Weights, Images, Vec<usize>) {
    let mut random = Pcg64Mcg::seed_from_u64(7);
    let mut tensors = Network::new(description.clone(), 3).unwrap().tensors();
    for tensor in tensors.values_mut().filter(|tensor| tensor.shape.len() == 1) {
        tensor.values.iter_mut().for_each(|value| *value += random.random_range(-0.3..0.3));
    }
    // Some values must reach the ceiling of ReLU6.
    for layer in description.layers.iter().filter(|layer| layer.activation == Activation::Relu6) {
        tensors.get_mut(&format!("{}.bias", layer.name)).unwrap().values[..8].fill(5.5);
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
        let expected = naive::logits(&description, &weights, &images, false);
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
fn logits_in_fixed_point_stay_near_the_naive_network_whatever_the_batch() {
    let strided =
        |name, kernel| Layer::new(name, Operation::Convolution { kernel, stride: 2, groups: 1 }, 64).relu();
    let residual = Layer { residual: Some(1), ..Layer::convolution("b", 64, 3).relu() };
    let layers = [strided("a", 7), residual, strided("c", 3), Layer::dense("head", 3)];
    let all_in_fixed_point = (Description::sequence(Shape { height: 19, width: 23, channels: 3 }, layers), 3);
    for (case, (description, batch)) in [all_in_fixed_point].into_iter().chain(cases()).enumerate() {
        let (network, weights, images, _) = example(&description, batch);
        let expected = naive::logits(&description, &weights, &images, false).concat();
        let largest = expected.iter().fold(1.0_f64, |largest, logit| largest.max(logit.abs()));
        for (name, level) in kernels::levels() {
            let mut executor = Executor::with_level(network.clone(), level);
            let (exact, rounds) = (executor.predict(batch, images.fill()), executor.round_inference());
            let logits = executor.predict(batch, images.fill());
            for (found, expected) in logits.iter().flatten().zip(&expected) {
                assert!(
                    (f64::from(*found) - expected).abs() < 5e-3 * largest,
                    "{name}: {found} for {expected}"
                );
            }
            assert_eq!(executor.predict(1, images.fill())[0], logits[0], "{name}");
            assert!(case > 0 || (logits != exact) == rounds, "{name}");
        }
    }
}

#[test]
fn an_embedding_is_what_the_network_gives_without_its_last_layer() {
    for (description, batch) in cases() {
        let (network, weights, images, _) = example(&description, batch);
        let mut body = description.clone();
        body.layers.pop();
        let mut executor = Executor::new(network);
        let (logits, embeddings): (Vec<_>, Vec<_>) =
            executor.embed(batch, images.fill()).into_iter().map(<(_, _)>::from).unzip();
        assert_eq!(logits, executor.predict(batch, images.fill()));
        let (found, expected) =
            (embeddings.concat(), naive::logits(&body, &weights, &images, false).concat());
        assert_eq!([found.len(), batch * executor.network().embedding_len()], [expected.len(); 2]);
        assert!(
            found.iter().zip(expected).all(|(found, expected)| (f64::from(*found) - expected).abs() < 1e-4)
        );
    }
}

#[test]
fn other_outputs_keep_the_logits_that_they_name() {
    for (description, batch) in cases() {
        let (network, _, images, _) = example(&description, batch);
        let (channels, other) =
            (network.output().channels, network.with_outputs(&[Some(1), None, Some(0)], 4).unwrap());
        let [before, after] =
            [network, other].map(|network| Executor::new(network).predict(batch, images.fill()).concat());
        assert_eq!(3 * before.len(), channels * after.len());
        assert!(
            before
                .chunks(channels)
                .zip(after.chunks(3))
                .all(|(before, after)| [before[1], before[0]] == [after[0], after[2]])
        );
    }
}

fn agrees_at(pool: &Pool, (description, weights): (&Description, &Weights), shape: Shape, turn: usize) {
    let image = Images::from_fn(1, shape, |_, y, x, c| ((turn + 3 * y + 5 * x + c) % 7) as f64 / 7.0);
    let mut values = vec![0.0; shape.len()];
    image.fill()(0, &mut values);
    let found = pool.logits(shape.height, shape.width, &values).unwrap();
    let expected = naive::logits(description, weights, &image, false).concat();
    assert_eq!(found.len(), expected.len());
    assert!(found.iter().zip(expected).all(|(found, expected)| (f64::from(*found) - expected).abs() < 1e-4));
}

#[test]
fn a_pool_runs_images_of_any_size_from_many_threads() {
    let (description, _) = cases().remove(1);
    let (network, weights, ..) = example(&description, 1);
    let pool = Pool::new(network);
    (0..200).into_par_iter().for_each(|turn| {
        let shape = Shape { height: 2 + 2 * (turn % 9), width: 2 + 2 * (turn % 11), channels: 3 };
        agrees_at(&pool, (&description, &weights), shape, turn);
    });
    assert!(pool.logits(3, 3, &[0.0; 27]).is_err(), "an odd size does not fit its upsampled half");
}

fn agrees_at_each_side(layers: impl IntoIterator<Item = Layer>, built_for: usize, sides: [usize; 4]) {
    let square = |side| Shape { height: side, width: side, channels: 3 };
    let description = Description::sequence(square(built_for), layers);
    let (network, weights, ..) = example(&description, 1);
    let pool = Pool::new(network);
    for side in sides {
        agrees_at(&pool, (&description, &weights), square(side), side);
    }
}

#[test]
fn a_pool_stores_its_weights_anew_where_a_size_takes_another_algorithm() {
    let layers =
        [Layer::convolution("a", 512, 1), Layer::convolution("b", 16, 3), Layer::convolution("c", 2, 1)];
    // Over 64 pixels, 512 channels go through Winograd's transforms.
    agrees_at_each_side(layers, 2, [4, 9, 10, 3]);
}

#[test]
fn a_pool_transforms_its_weights_anew_where_a_size_takes_other_tiles() {
    agrees_at_each_side([Layer::convolution("a", 16, 1), Layer::convolution("b", 128, 3)], 4, [4, 6, 8, 9]);
}

#[test]
fn impossible_descriptions_are_refused() {
    let input = Shape { height: 3, width: 3, channels: 1 };
    let head = || Layer::dense("head", 2);
    for layers in [
        vec![],
        vec![Layer::convolution("a", 4, 2), head()],
        vec![Layer::convolution("a", 4, 3).pooled(), Layer::convolution("b", 4, 3).pooled(), head()],
        vec![Layer::dense("a", usize::MAX), head()],
        vec![head(), head()],
        vec![Layer::dense("a", 3), Layer { residual: Some(1), ..head() }],
    ] {
        assert!(Network::new(Description::sequence(input, layers.clone()), 0).is_err(), "{layers:?}");
    }
}
