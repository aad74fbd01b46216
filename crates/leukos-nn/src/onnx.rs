//! Networks as ONNX graphs.

use prost::Message;

use crate::weighted::EPSILON;
use crate::{Activation, Layer, Network, NormKind, Operation, Tensor};

mod messages;
use messages::{Attribute, Entry, Graph, Model, Node, OperatorSet, StoredTensor, ValueInfo};

const INPUT: &str = "image";
const OUTPUT: &str = "logits";

impl Network {
    /// An ONNX model from `image`, float32 `[batch, channels, rows, columns]`, to `logits`, `[batch, classes]`.
    ///
    /// Where each place has logits of its own, they are `[batch, channels, rows, columns]`, and the image's size is free.
    pub fn to_onnx(&self, metadata: impl IntoIterator<Item = (String, String)>) -> Vec<u8> {
        let (layers, input) = (&self.description().layers, self.description().input);
        let mut builder =
            Builder { graph: Graph { name: "leukos".into(), ..Graph::default() }, current: String::new() };
        let mut tensors = self.tensors();
        // Every connection keeps its four axes, so a dense layer's output can go on to any other.
        let mut connections = vec![INPUT.to_string()];
        for layer in layers {
            builder.current.clone_from(&connections[layer.input]);
            builder.add_layer(layer, &connections);
            connections.push(builder.current.clone());
        }
        let by_place = self.outputs() > self.output().channels;
        if !by_place {
            builder.add("Flatten", &[], Vec::new());
        }
        let Builder { mut graph, .. } = builder;
        graph.nodes.iter_mut().rev().take(1).for_each(|last| last.outputs = vec![OUTPUT.into()]);

        let constants = [("relu6.floor", 0.0), ("relu6.ceiling", 6.0)]
            .map(|(name, value)| (name.into(), Tensor { shape: Vec::new(), values: vec![value] }));
        tensors.extend(
            constants
                .into_iter()
                .filter(|_| layers.iter().any(|layer| layer.activation == Activation::Relu6)),
        );
        graph.tensors.extend(tensors.into_iter().map(|(name, tensor)| StoredTensor::floats(name, tensor)));
        let [rows, columns] = [input.height, input.width].map(|side| (!by_place).then_some(side));
        graph.inputs.push(ValueInfo::batch_of(INPUT, &[Some(input.channels), rows, columns]));
        let sides = [Some(self.output().channels), None, None];
        graph.outputs.push(ValueInfo::batch_of(OUTPUT, &sides[..if by_place { 3 } else { 1 }]));

        // Group norm with a scale for each channel came with operator set 21; older runtimes read the rest.
        let (format, operators) =
            if layers.iter().any(|layer| matches!(layer.norm_kind(), Some(NormKind::Group(_)))) {
                (10, 21)
            } else {
                (8, 17)
            };
        let model = Model {
            format,
            producer: "Leukos".into(),
            producer_version: env!("CARGO_PKG_VERSION").into(),
            graph: Some(graph),
            operator_sets: vec![OperatorSet { version: operators }],
            metadata: metadata.into_iter().map(|(key, value)| Entry { key, value }).collect(),
        };
        model.encode_to_vec()
    }
}

struct Builder {
    graph: Graph,
    /// The value that the next node reads first.
    current: String,
}

impl Builder {
    fn add(&mut self, operator: &str, other_inputs: &[String], attributes: Vec<Attribute>) {
        let name = format!("{}_{}", operator.to_lowercase(), self.graph.nodes.len());
        let inputs = [&[std::mem::replace(&mut self.current, name.clone())], other_inputs].concat();
        self.graph.nodes.push(Node {
            inputs,
            outputs: vec![name.clone()],
            name,
            operator: operator.into(),
            attributes,
        });
    }

    fn add_layer(&mut self, layer: &Layer, connections: &[String]) {
        let named = |prefix: &str, suffixes: &[&str]| {
            suffixes.iter().map(|suffix| format!("{prefix}.{suffix}")).collect::<Vec<_>>()
        };
        let weights = named(&layer.name, &["weight", "bias"][..if layer.norm.is_some() { 1 } else { 2 }]);
        match layer.operation {
            Operation::Convolution { kernel, stride, groups } => self.add(
                "Conv",
                &weights,
                [window(kernel, stride), vec![Attribute::integer("group", groups)]].concat(),
            ),
            Operation::Dense => {
                self.add("Flatten", &[], Vec::new());
                self.add("Gemm", &weights, vec![Attribute::integer("transB", 1)]);
                let axes = format!("{}.axes", layer.name);
                self.graph.tensors.push(StoredTensor::integers(axes.clone(), &[2, 3]));
                self.add("Unsqueeze", &[axes], Vec::new());
            }
            Operation::MaxPool { kernel, stride } => self.add("MaxPool", &[], window(kernel, stride)),
            Operation::AveragePool => self.add("GlobalAveragePool", &[], Vec::new()),
            Operation::Upsample => {
                let scales = format!("{}.scales", layer.name);
                let doubled = Tensor { shape: vec![4], values: vec![1.0, 1.0, 2.0, 2.0] };
                self.graph.tensors.push(StoredTensor::floats(scales.clone(), doubled));
                self.add("Resize", &[String::new(), scales], Vec::new());
            }
            Operation::Dropout { .. } => {}
        }
        if let Some(norm) = &layer.norm {
            let (tensors, epsilon) = (
                named(&norm.name, &["weight", "bias", "running_mean", "running_var"]),
                Attribute::real("epsilon", EPSILON as f32),
            );
            match norm.kind {
                NormKind::Group(groups) => self.add(
                    "GroupNormalization",
                    &tensors[..2],
                    vec![epsilon, Attribute::integer("num_groups", groups)],
                ),
                _ => self.add("BatchNormalization", &tensors, vec![epsilon]),
            }
        }
        if let Some(connection) = layer.residual {
            self.add("Add", &connections[connection..=connection], Vec::new());
        }
        match layer.activation {
            Activation::Identity => {}
            Activation::Relu => self.add("Relu", &[], Vec::new()),
            Activation::Relu6 => self.add("Clip", &named("relu6", &["floor", "ceiling"]), Vec::new()),
        }
        if layer.pool {
            self.add(
                "MaxPool",
                &[],
                vec![Attribute::integers("kernel_shape", &[2; 2]), Attribute::integers("strides", &[2; 2])],
            );
        }
    }
}

fn window(kernel: usize, stride: usize) -> Vec<Attribute> {
    vec![
        Attribute::integers("kernel_shape", &[kernel; 2]),
        Attribute::integers("strides", &[stride; 2]),
        Attribute::integers("pads", &[kernel / 2; 4]),
    ]
}
