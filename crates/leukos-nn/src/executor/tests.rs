//! The executor against a naive network in double precision, and its finite differences.

use std::collections::BTreeMap;

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::naive::{Images, Weights};
use super::*;
use crate::{
    Activation, Description, Layer, Norm, NormKind, Operation, Optimizer, Pool, Precision, Rule, Shape,
    Stored,
};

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

#[test]
fn a_pool_runs_images_of_any_size_from_many_threads() {
    let (description, _) = cases().remove(1);
    let (network, weights, ..) = example(&description, 1);
    let pool = Pool::new(network);
    (0..200).into_par_iter().for_each(|turn| {
        let shape = Shape { height: 2 + 2 * (turn % 9), width: 2 + 2 * (turn % 11), channels: 3 };
        let image = Images::from_fn(1, shape, |_, y, x, c| ((turn + 3 * y + 5 * x + c) % 7) as f64 / 7.0);
        let mut values = vec![0.0; shape.len()];
        image.fill()(0, &mut values);
        let found = pool.logits(shape.height, shape.width, &values).unwrap();
        let expected = naive::logits(&description, &weights, &image, false).concat();
        assert_eq!(found.len(), expected.len());
        assert!(
            found.iter().zip(expected).all(|(found, expected)| (f64::from(*found) - expected).abs() < 1e-4)
        );
    });
    assert!(pool.logits(3, 3, &[0.0; 27]).is_err(), "an odd size does not fit its upsampled half");
}

#[test]
fn gradients_equal_finite_differences() {
    const STEP: f64 = 1e-7;
    let mut random = Pcg64Mcg::seed_from_u64(5);
    for (description, batch) in cases() {
        let (network, weights, images, labels) = example(&description, batch);
        let loss = naive::loss(&description, &weights, &images, &labels);
        let by_level = kernels::levels().into_iter().map(|(name, level)| {
            let mut executor = Executor::with_level(network.clone(), level);
            // The first pass leaves values in every buffer that the second must not add to.
            executor.backpropagate(&labels, 0.0, |_, image| image.fill(0.5));
            let outcome = executor.backpropagate(&labels, 0.0, images.fill());
            assert!((outcome.mean_loss() - loss).abs() < 1e-4, "{name}");
            (name, executor.gradients())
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
            let expected = (naive::loss(&description, &moved, &images, &labels) - loss) / STEP;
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
fn rounded_gradients_stay_near_the_exact_ones_and_leave_the_loss_alone() {
    for (description, batch) in cases() {
        let (network, _, images, labels) = example(&description, batch);
        let (mut exact, mut rounded) = (Executor::new(network.clone()), Executor::new(network));
        let is_rounded = rounded.round_gradients();
        assert_eq!(
            exact.backpropagate(&labels, 0.0, images.fill()),
            rounded.backpropagate(&labels, 0.0, images.fill())
        );
        assert_eq!(exact.gradients() != rounded.gradients(), is_rounded);
        for ((name, exact), rounded) in exact.gradients().into_iter().zip(rounded.gradients().into_values()) {
            let error: f32 = exact
                .values
                .iter()
                .zip(rounded.values)
                .map(|(exact, rounded)| (exact - rounded).powi(2))
                .sum();
            let size: f32 = exact.values.iter().map(|value| value * value).sum();
            // A bias before batch norm has almost no gradient, so the bound cannot be relative alone.
            assert!(
                error.sqrt() < 0.05 * size.sqrt() + if name.ends_with("bias") { 0.02 } else { 0.0 },
                "{name}: {error} of {size}"
            );
        }
    }
}

#[test]
fn running_estimates_move_a_tenth_of_the_way() {
    let shape = Shape { height: 5, width: 3, channels: 2 };
    let description = Description::sequence(
        shape,
        [Layer::convolution("a", 4, 3).normalised("a.norm"), Layer::dense("head", 3)],
    );
    let (network, weights, images, labels) = example(&description, 2);
    let mut executor = Executor::new(network);
    executor.backpropagate(&labels, 0.0, images.fill());
    let (mean, variance) =
        naive::operation(&description.layers[0], &weights, &images).mean_and_variance(0..2, 3..4);
    for (name, batch) in [("a.norm.running_mean", mean), ("a.norm.running_var", variance * 30.0 / 29.0)] {
        let found = f64::from(executor.network().tensors()[name].values[3]);
        assert!((found - (0.9 * weights[name][3] + 0.1 * batch)).abs() < 1e-5, "{name}");
    }
}

#[test]
fn both_rules_follow_their_formula() {
    let (description, batch) = cases().remove(0);
    let (network, weights, images, labels) = example(&description, batch);
    for (rule, name, decay) in
        [(Rule::Sgd, "b.weight", 0.1), (Rule::AdamW, "b.weight", 0.1), (Rule::AdamW, "b.norm.weight", 0.0)]
    {
        let (mut executor, mut optimizer) = (Executor::new(network.clone()), Optimizer::new(rule, 0.1));
        let (mut weight, mut first, mut second) = (weights[name][11], 0.0, 0.0);
        for step in 1..4 {
            executor.backpropagate(&labels, 0.0, images.fill());
            let gradient = f64::from(executor.gradients()[name].values[11]);
            optimizer.step(&mut executor, 0.01);
            if rule == Rule::Sgd {
                first = 0.9 * first + gradient + decay * weight;
                weight -= 0.01 * first;
            } else {
                (first, second) =
                    (0.9 * first + 0.1 * gradient, 0.999 * second + 0.001 * gradient * gradient);
                weight = weight * (1.0 - 0.01 * decay)
                    - 0.01 * first
                        / (1.0 - 0.9_f64.powi(step))
                        / ((second / (1.0 - 0.999_f64.powi(step))).sqrt() + 1e-8);
            }
        }
        let trained = executor.network().tensors();
        assert!((f64::from(trained[name].values[11]) - weight).abs() < 1e-6, "{rule:?} {name}");
        assert_eq!(trained["c.norm.running_mean"], network.tensors()["c.norm.running_mean"]);
        // Nothing that a file leaves out, such as a weight between groups, has come to matter.
        let mut fresh = Executor::new(Network::from_tensors(description.clone(), &trained).unwrap());
        assert_eq!(executor.predict(batch, images.fill()), fresh.predict(batch, images.fill()));
    }
}

#[test]
fn dropout_keeps_the_mean_and_passes_gradient_only_where_it_passed_values() {
    let layers = [
        Layer::dense("a", 4000),
        Layer::new("drop", Operation::Dropout { share: 0.25 }, 0),
        Layer::dense("head", 2),
    ];
    let description = Description::sequence(Shape { height: 1, width: 1, channels: 1 }, layers);
    let mut tensors = Network::new(description.clone(), 0).unwrap().tensors();
    tensors.get_mut("a.weight").unwrap().values.fill(1.0);
    tensors.get_mut("head.weight").unwrap().values = [vec![0.0; 4000], vec![1.0 / 4000.0; 4000]].concat();
    let mut executor = Executor::new(Network::from_tensors(description, &tensors).unwrap());
    assert!((executor.predict(1, |_, image| image.fill(1.0))[0][1] - 1.0).abs() < 1e-3);

    let loss = executor.backpropagate(&[0], 0.0, |_, image| image.fill(1.0)).loss;
    let (logit, gradients) = (loss.exp_m1().ln(), executor.gradients());
    let kept: Vec<bool> =
        gradients["head.weight"].values[..4000].iter().map(|&gradient| gradient != 0.0).collect();
    assert!(
        (logit - 1.0).abs() < 0.04
            && (logit - kept.iter().filter(|&&kept| kept).count() as f64 / 3000.0).abs() < 1e-3
    );
    for (&gradient, kept) in gradients["a.bias"].values.iter().zip(kept) {
        assert!(
            (f64::from(gradient) * 3000.0 - f64::from(u8::from(kept)) * (1.0 - (-loss).exp())).abs() < 1e-4
        );
    }
}

#[test]
fn training_is_the_same_on_any_number_of_threads() {
    for (description, batch) in cases() {
        let (network, _, images, labels) = example(&description, batch);
        let trained = [1, 2, 5].map(|threads| {
            rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| {
                let (mut executor, mut sgd) =
                    (Executor::new(network.clone()), Optimizer::new(Rule::Sgd, 1e-4));
                for _ in 0..3 {
                    executor.backpropagate(&labels, 0.0, images.fill());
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
    let (description, batch) = cases().remove(0);
    let (network, ..) = example(&description, batch);
    let companions = BTreeMap::from([("best".to_string(), Network::new(description, 9).unwrap())]);
    let attachments = BTreeMap::from([("file".to_string(), vec![1, 2, 3])]);
    let stored =
        Stored { network, companions, attachments, metadata: Notes::from([("note".into(), "kept".into())]) };
    let halved = Stored::<Notes>::from_bytes(&stored.to_bytes(Precision::Half).unwrap()).unwrap();
    for (rounded, exact) in halved.network.tensors().into_values().zip(stored.network.tensors().into_values())
    {
        assert_eq!(rounded == exact, exact.shape.len() == 1);
        assert!(
            rounded.values.iter().zip(exact.values).all(|(a, b)| (a - b).abs() <= b.abs() / 2048.0 + 1e-7)
        );
    }
    let bytes = stored.to_bytes(Precision::Single).unwrap();
    let read = Stored::<Notes>::from_bytes(&bytes).unwrap();
    assert_eq!(read.network.tensors(), stored.network.tensors());
    assert_eq!(read.companions["best"].tensors(), stored.companions["best"].tensors());
    assert_eq!((read.metadata, read.attachments), (stored.metadata, stored.attachments));

    assert!(matches!(Stored::<Notes>::from_bytes(&bytes[..bytes.len() - 1]), Err(crate::Error::Damaged(_))));
    let key = br#"format_version\":"#;
    let mut newer = bytes.clone();
    newer[bytes.windows(key.len()).position(|window| window == key).unwrap() + key.len()] = b'9';
    assert!(matches!(Stored::<Notes>::from_bytes(&newer), Err(crate::Error::Newer(9))));
}

/// Skipped unless `LEUKOS_PYTHON` names a Python that has ONNX Runtime.
#[test]
fn onnx_runtime_gives_the_same_logits() {
    let Some(python) = std::env::var_os("LEUKOS_PYTHON") else { return };
    let folder = tempfile::tempdir().unwrap();
    let (model, input) = (folder.path().join("model.onnx"), folder.path().join("images"));
    for (description, batch) in cases() {
        let (network, weights, images, _) = example(&description, batch);
        let mut values = vec![0.0; batch * description.input.len()];
        values
            .chunks_mut(description.input.len())
            .enumerate()
            .for_each(|(index, image)| images.fill()(index, image));
        std::fs::write(&input, bytemuck::cast_slice(&values)).unwrap();
        std::fs::write(&model, network.to_onnx([])).unwrap();
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/onnx_logits.py");
        let Shape { height, width, channels } = description.input;
        let shape = [height, width, channels].map(|length| length.to_string());
        let output = std::process::Command::new(&python)
            .arg(script)
            .args([&model, &input])
            .args(shape)
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let found: Vec<Vec<f64>> = serde_json::from_slice(&output.stdout).unwrap();
        let expected = naive::logits(&description, &weights, &images, false);
        assert!(
            found.len() == batch
                && found
                    .concat()
                    .iter()
                    .zip(expected.concat())
                    .all(|(found, expected)| (found - expected).abs() < 1e-4)
        );
    }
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
