//! Gradients against finite differences, and updates against their formulas.

use super::*;
use crate::{Optimizer, Rule};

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
fn sgd_and_adamw_follow_their_formula() {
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
    for ((description, batch), rule) in
        cases().into_iter().flat_map(|case| [(case.clone(), Rule::Sgd), (case, Rule::Muon)])
    {
        let (network, _, images, labels) = example(&description, batch);
        let trained = [1, 2, 5].map(|threads| {
            rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| {
                let (mut executor, mut optimizer) =
                    (Executor::new(network.clone()), Optimizer::new(rule, 1e-4));
                for _ in 0..3 {
                    executor.backpropagate(&labels, 0.0, images.fill());
                    optimizer.step(&mut executor, 0.01);
                }
                executor.network().tensors()
            })
        });
        assert!(trained[0] == trained[1] && trained[0] == trained[2]);
        assert!(trained[0] != network.tensors());
    }
}

/// Five Newton–Schulz steps on the rows of a matrix, as Muon's authors give them.
fn newton_schulz(values: &[f64], rows: usize) -> Vec<f64> {
    let (norm, len) = (values.iter().map(|value| value * value).sum::<f64>().sqrt(), values.len() / rows);
    (0..5).fold(values.iter().map(|value| value / norm).collect(), |x: Vec<f64>, _| {
        let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
        let gram: Vec<f64> = x.chunks(len).flat_map(|a| x.chunks(len).map(move |b| dot(a, b))).collect();
        let gram_times = |x: &[f64]| -> Vec<f64> {
            let entry =
                |at: usize| (0..rows).map(|row| gram[at / len * rows + row] * x[row * len + at % len]).sum();
            (0..x.len()).map(entry).collect()
        };
        let once = gram_times(&x);
        let twice = gram_times(&once);
        (0..x.len()).map(|at| 3.4445 * x[at] - 4.775 * once[at] + 2.0315 * twice[at]).collect()
    })
}

#[test]
fn muon_orthogonalises_the_inner_convolutions_and_leaves_the_rest_to_adamw() {
    let layers = [
        Layer::convolution("first", 20, 3).relu(),
        Layer::convolution("winograd", 80, 3).normalised("norm").relu(),
        Layer::new("strided", Operation::Convolution { kernel: 3, stride: 2, groups: 1 }, 7).relu(),
        Layer::convolution("widening", 33, 1).relu(),
        Layer::dense("head", 3),
    ];
    let description = Description::sequence(Shape { height: 9, width: 10, channels: 3 }, layers);
    let (network, mut weights, images, labels) = example(&description, 5);
    let inner = ["winograd.weight", "strided.weight", "widening.weight"];
    let (mut executor, mut muon) = (Executor::new(network.clone()), Optimizer::new(Rule::Muon, 0.1));
    let (mut momenta, mut other) = ([(); 3].map(|()| Vec::new()), Executor::new(network));
    other.backpropagate(&labels, 0.0, images.fill());
    Optimizer::new(Rule::AdamW, 0.1).step(&mut other, 0.01);
    for step in 0..3 {
        executor.backpropagate(&labels, 0.0, images.fill());
        let gradients = executor.gradients();
        muon.step(&mut executor, 0.01);
        let trained = executor.network().tensors();
        for (name, momentum) in inner.into_iter().zip(&mut momenta) {
            let (gradient, rows) = (&gradients[name].values, gradients[name].shape[0]);
            momentum.resize(gradient.len(), 0.0);
            let ahead = |(momentum, &gradient): (&mut f64, &f32)| {
                *momentum = 0.95 * *momentum + f64::from(gradient);
                f64::from(gradient) + 0.95 * *momentum
            };
            let change = newton_schulz(&Vec::from_iter(momentum.iter_mut().zip(gradient).map(ahead)), rows);
            let size = 0.2 * (rows.max(gradient.len() / rows) as f64).sqrt();
            for ((weight, change), &found) in
                weights.get_mut(name).unwrap().iter_mut().zip(change).zip(&trained[name].values)
            {
                *weight -= 0.01 * (0.1 * *weight + size * change);
                assert!((f64::from(found) - *weight).abs() < 5e-5, "{name}: {found} against {weight}");
            }
        }
        for (name, by_adamw) in other.network().tensors().into_iter().filter(|_| step == 0) {
            assert_eq!(trained[&name] == by_adamw, !inner.contains(&&*name), "{name}");
        }
    }
}
