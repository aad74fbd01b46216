//! The ImageNet networks against timm, as `scripts/timm_values.py` recorded it.

use std::collections::BTreeMap;

use leukos_nn::{Description, Executor, Network, Tensor, imagenet};

#[derive(serde::Deserialize)]
struct Recorded {
    shapes: BTreeMap<String, Vec<usize>>,
    parameters: usize,
    logits: Vec<f32>,
}

fn noise(count: usize, seed: u32) -> impl Iterator<Item = f32> {
    (0..count as u32).map(move |index| {
        let bits = (index + seed * 7919).wrapping_mul(2_654_435_761);
        ((bits ^ (bits >> 15)).wrapping_mul(2_246_822_519) >> 16) as f32 / 32768.0 - 1.0
    })
}

fn tensor(name: &str, shape: Vec<usize>, seed: u32) -> Tensor {
    let (scale, shift) = match shape.len() {
        1 => (0.2, f32::from(name.ends_with("weight") || name.ends_with("running_var"))),
        _ => ((5.0 / shape[1..].iter().product::<usize>() as f32).sqrt(), 0.0),
    };
    Tensor { values: noise(shape.iter().product(), seed).map(|value| value * scale + shift).collect(), shape }
}

#[test]
fn timms_tensors_give_timms_logits() {
    let mut all: BTreeMap<String, Recorded> = serde_json::from_str(include_str!("timm.json")).unwrap();
    for (name, describe) in [
        ("vgg16", imagenet::vgg16 as fn(usize) -> Description),
        ("resnet18", imagenet::resnet18),
        ("resnext50_32x4d", imagenet::resnext50),
        ("mobilenetv2_100", imagenet::mobilenet_v2),
        ("mnasnet_100", imagenet::mnasnet),
    ] {
        let Recorded { shapes, parameters, logits } = all.remove(name).unwrap();
        let tensors = shapes
            .into_iter()
            .zip(0..)
            .map(|((name, shape), seed)| (name.clone(), tensor(&name, shape, seed)));
        let network = Network::from_tensors(describe(logits.len()), &tensors.collect()).unwrap();
        assert_eq!(network.parameter_count(), parameters, "{name}");
        let image: Vec<f32> = noise(224 * 224 * 3, 9999).map(|value| 2.0 * value).collect();
        let largest = logits.iter().fold(0.0, |largest, logit| logit.abs().max(largest));
        for (found, expected) in Executor::new(network).logits(&image)[0].iter().zip(&logits) {
            assert!((found - expected).abs() < 1e-4 * largest, "{name}: {found} for {expected}");
        }
    }
}
