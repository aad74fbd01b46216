//! Standard ImageNet networks for 224×224 RGB, with the tensor names that timm gives them.

use crate::{Activation, Description, Layer, Operation, Shape};

fn start() -> Description {
    Description { input: Shape { height: 224, width: 224, channels: 3 }, layers: Vec::new() }
}

/// A convolution with batch norm. `names` are the two names after `prefix`.
fn normalised(
    prefix: &str,
    names: [&str; 2],
    channels: usize,
    [kernel, stride, groups]: [usize; 3],
    activation: Activation,
) -> Layer {
    let [name, norm] = names.map(|name| format!("{prefix}{name}"));
    Layer {
        activation,
        ..Layer::new(name, Operation::Convolution { kernel, stride, groups }, channels).normalised(norm)
    }
}

fn finish(mut network: Description, head: &str, classes: usize) -> Description {
    network.push(Layer::new("global_pool", Operation::AveragePool, 0));
    network.push(Layer::dense(head, classes));
    network
}

/// Simonyan and Zisserman, 2015.
pub fn vgg16(classes: usize) -> Description {
    let (mut network, mut index) = (start(), 0);
    for (channels, depth) in [(64, 2), (128, 2), (256, 3), (512, 3), (512, 3)] {
        for pool in (1..=depth).map(|layer| layer == depth) {
            network
                .push(Layer { pool, ..Layer::convolution(format!("features.{index}"), channels, 3).relu() });
            // PyTorch also numbers the ReLU and the pooling.
            index += 2 + usize::from(pool);
        }
    }
    for name in ["fc1", "fc2"] {
        network.push(Layer::dense(format!("pre_logits.{name}"), 4096).relu());
        network.push(Layer::new(format!("{name}_dropout"), Operation::Dropout { share: 0.5 }, 0));
    }
    network.push(Layer::dense("head.fc", classes));
    network
}

/// He et al., 2016.
pub fn resnet18(classes: usize) -> Description {
    resnet18_stages(4, classes)
}

/// The first `stages` of ResNet-18's four, and a head.
pub fn resnet18_stages(stages: usize, classes: usize) -> Description {
    residual_network(&vec![2; stages], classes, |prefix, width, stride| {
        vec![
            normalised(prefix, ["conv1", "bn1"], width, [3, stride, 1], Activation::Relu),
            normalised(prefix, ["conv2", "bn2"], width, [3, 1, 1], Activation::Relu),
        ]
    })
}

/// The 32×4d network of Xie et al., 2017.
pub fn resnext50(classes: usize) -> Description {
    residual_network(&[3, 4, 6, 3], classes, |prefix, width, stride| {
        vec![
            normalised(prefix, ["conv1", "bn1"], 2 * width, [1, 1, 1], Activation::Relu),
            normalised(prefix, ["conv2", "bn2"], 2 * width, [3, stride, 32], Activation::Relu),
            normalised(prefix, ["conv3", "bn3"], 4 * width, [1, 1, 1], Activation::Relu),
        ]
    })
}

/// `block(prefix, width, stride)` gives the layers that the shortcut goes around.
fn residual_network(
    depths: &[usize],
    classes: usize,
    block: impl Fn(&str, usize, usize) -> Vec<Layer>,
) -> Description {
    let (mut network, mut channels) = (start(), 64);
    network.push(normalised("", ["conv1", "bn1"], channels, [7, 2, 1], Activation::Relu));
    let mut input = network.push(Layer::new("maxpool", Operation::MaxPool { kernel: 3, stride: 2 }, 0));
    for (stage, index) in
        depths.iter().enumerate().flat_map(|(stage, &depth)| (0..depth).map(move |index| (stage, index)))
    {
        let (prefix, stride) =
            (format!("layer{}.{index}.", stage + 1), if stage > 0 && index == 0 { 2 } else { 1 });
        let mut layers = block(&prefix, 64 << stage, stride);
        let last = layers.len() - 1;
        let reshapes = std::mem::replace(&mut channels, layers[last].channels) != channels;
        let projection = || {
            normalised(
                &prefix,
                ["downsample.0", "downsample.1"],
                channels,
                [1, stride, 1],
                Activation::Identity,
            )
        };
        layers[last].residual = Some(if reshapes { network.branch(input, projection()) } else { input });
        input = layers.into_iter().fold(input, |input, layer| network.branch(input, layer));
    }
    finish(network, "fc", classes)
}

/// Sandler et al., 2018.
pub fn mobilenet_v2(classes: usize) -> Description {
    let stages = [
        [24, 2, 3, 2, 6],
        [32, 3, 3, 2, 6],
        [64, 4, 3, 2, 6],
        [96, 3, 3, 1, 6],
        [160, 3, 3, 2, 6],
        [320, 1, 3, 1, 6],
    ];
    inverted_residual_network(stages, Activation::Relu6, classes)
}

/// The B1 network of Tan et al., 2019.
pub fn mnasnet(classes: usize) -> Description {
    let stages = [
        [24, 3, 3, 2, 3],
        [40, 3, 5, 2, 3],
        [80, 3, 5, 2, 6],
        [96, 2, 3, 1, 6],
        [192, 4, 5, 2, 6],
        [320, 1, 3, 1, 6],
    ];
    inverted_residual_network(stages, Activation::Relu, classes)
}

/// Each stage is `[channels, blocks, kernel, stride, expansion]`.
fn inverted_residual_network(stages: [[usize; 5]; 6], activation: Activation, classes: usize) -> Description {
    let (mut network, mut inputs) = (start(), 16);
    network.push(normalised("", ["conv_stem", "bn1"], 32, [3, 2, 1], activation));
    network.push(normalised("blocks.0.0.", ["conv_dw", "bn1"], 32, [3, 1, 32], activation));
    let mut input =
        network.push(normalised("blocks.0.0.", ["conv_pw", "bn2"], inputs, [1, 1, 1], Activation::Identity));
    for ([channels, blocks, kernel, stride, expansion], stage) in stages.into_iter().zip(1..) {
        for index in 0..blocks {
            let (prefix, wide) = (format!("blocks.{stage}.{index}."), expansion * inputs);
            network.push(normalised(&prefix, ["conv_pw", "bn1"], wide, [1, 1, 1], activation));
            network.push(normalised(
                &prefix,
                ["conv_dw", "bn2"],
                wide,
                [kernel, if index == 0 { stride } else { 1 }, wide],
                activation,
            ));
            let narrow = normalised(&prefix, ["conv_pwl", "bn3"], channels, [1, 1, 1], Activation::Identity);
            (input, inputs) =
                (network.push(Layer { residual: (index > 0).then_some(input), ..narrow }), channels);
        }
    }
    network.push(normalised("", ["conv_head", "bn2"], 1280, [1, 1, 1], activation));
    finish(network, "classifier", classes)
}
