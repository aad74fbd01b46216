//! A network's layers and connections, without weights.

use serde::{Deserialize, Serialize};

use crate::Error;

/// The most values in one image's activation or in one layer's weights.
const MOST_VALUES: usize = 1 << 28;

/// The size of one image or activation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape {
    /// Rows.
    pub height: usize,
    /// Columns.
    pub width: usize,
    /// Values per pixel.
    pub channels: usize,
}

impl Shape {
    pub(crate) fn row_len(self) -> usize {
        self.width * self.channels
    }

    pub(crate) fn len(self) -> usize {
        self.height * self.row_len()
    }
}

/// What a layer does first. Windows are square and odd, and padded by `kernel / 2` on every side.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    /// A convolution, padded with zeros.
    Convolution {
        /// Side of the window.
        kernel: usize,
        /// Step between outputs.
        stride: usize,
        /// Sets of channels that do not mix. One for each channel is a depthwise convolution.
        groups: usize,
    },
    /// Connects every value of the input to every output.
    Dense,
    /// The largest value in each window.
    MaxPool {
        /// Side of the window.
        kernel: usize,
        /// Step between outputs.
        stride: usize,
    },
    /// Each channel's mean over the whole image.
    AveragePool,
    /// Doubles the height and the width by repeating each pixel.
    Upsample,
    /// In training, sets values to zero and scales up the others.
    Dropout {
        /// The share that is set to zero.
        share: f32,
    },
}

/// The values that are brought to zero mean and unit variance together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NormKind {
    /// One channel across the batch in training, and by running estimates afterwards.
    Batch,
    /// The same, by estimates that training leaves alone. Scale and shift are still learned.
    FrozenBatch,
    /// Each of this many groups of channels, within one image.
    Group(usize),
}

/// Normalisation, followed by a learned scale and shift.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Norm {
    /// Prefix of its tensors in a file.
    pub name: String,
    /// What is normalised together.
    pub kind: NormKind,
}

/// The non-linear part of a layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activation {
    /// `x`
    Identity,
    /// `max(x, 0)`
    Relu,
    /// `min(max(x, 0), 6)`
    Relu6,
}

impl Activation {
    pub(crate) fn limits(self) -> [f32; 2] {
        match self {
            Self::Identity => [f32::NEG_INFINITY, f32::INFINITY],
            Self::Relu => [0.0, f32::INFINITY],
            Self::Relu6 => [0.0, 6.0],
        }
    }
}

/// An operation and, if it has weights, in order: a norm or a bias, a residual sum, the activation, pooling.
///
/// Connections are numbered from 0, the network's input; layer `i` writes connection `i + 1`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Layer {
    /// Prefix of the layer's tensors in a file.
    pub name: String,
    /// The connection that the operation reads.
    pub input: usize,
    /// What it does first.
    pub operation: Operation,
    /// Output channels. An operation without weights ignores this, and keeps its input's.
    pub channels: usize,
    /// Takes the place of the bias.
    pub norm: Option<Norm>,
    /// A connection added before the activation.
    pub residual: Option<usize>,
    /// The non-linear part.
    pub activation: Activation,
    /// Whether 2×2 max-pooling follows. An odd last row or column is dropped.
    pub pool: bool,
}

impl Layer {
    /// An operation with nothing after it.
    pub fn new(name: impl Into<String>, operation: Operation, channels: usize) -> Self {
        Self {
            name: name.into(),
            input: 0,
            operation,
            channels,
            norm: None,
            residual: None,
            activation: Activation::Identity,
            pool: false,
        }
    }

    /// A fully connected layer with a bias.
    pub fn dense(name: impl Into<String>, channels: usize) -> Self {
        Self::new(name, Operation::Dense, channels)
    }

    /// A convolution with a bias that keeps the input's size.
    pub fn convolution(name: impl Into<String>, channels: usize, kernel: usize) -> Self {
        Self::new(name, Operation::Convolution { kernel, stride: 1, groups: 1 }, channels)
    }

    /// Adds ReLU.
    pub fn relu(self) -> Self {
        Self { activation: Activation::Relu, ..self }
    }

    /// Adds batch norm, under a name of its own.
    pub fn normalised(self, name: impl Into<String>) -> Self {
        Self { norm: Some(Norm { name: name.into(), kind: NormKind::Batch }), ..self }
    }

    /// Adds 2×2 max-pooling.
    pub fn pooled(self) -> Self {
        Self { pool: true, ..self }
    }

    pub(crate) fn norm_kind(&self) -> Option<NormKind> {
        self.norm.as_ref().map(|norm| norm.kind)
    }

    /// The weights' shape in PyTorch's order; `None` without weights.
    pub(crate) fn weight_shape(&self, input: Shape) -> Option<Vec<usize>> {
        match self.operation {
            Operation::Convolution { kernel, groups, .. } => {
                Some(vec![self.channels, input.channels / groups, kernel, kernel])
            }
            Operation::Dense => Some(vec![self.channels, input.len()]),
            _ => None,
        }
    }

    /// The shape before 2×2 pooling.
    pub(crate) fn raw_shape(&self, input: Shape) -> Shape {
        let strided = |stride| Shape {
            height: input.height.div_ceil(stride),
            width: input.width.div_ceil(stride),
            ..input
        };
        match self.operation {
            Operation::Convolution { stride, .. } => Shape { channels: self.channels, ..strided(stride) },
            Operation::Dense => Shape { height: 1, width: 1, channels: self.channels },
            Operation::MaxPool { stride, .. } => strided(stride),
            Operation::AveragePool => Shape { height: 1, width: 1, ..input },
            Operation::Upsample => Shape { height: 2 * input.height, width: 2 * input.width, ..input },
            Operation::Dropout { .. } => input,
        }
    }

    fn check_operation(&self, input: Shape) -> Result<(), &'static str> {
        let divides = |groups: usize, channels: usize| groups > 0 && channels.is_multiple_of(groups);
        let bare = self.norm.is_none()
            && self.residual.is_none()
            && self.activation == Activation::Identity
            && !self.pool;
        match self.operation {
            Operation::Convolution { kernel, stride, .. } | Operation::MaxPool { kernel, stride }
                if kernel % 2 == 0 || kernel > 255 || !(1..=kernel.max(2)).contains(&stride) =>
            {
                Err("needs an odd kernel and a stride that fits it")
            }
            Operation::Convolution { groups: 2.., .. } if self.input == 0 => {
                Err("cannot divide the network's input into groups")
            }
            Operation::Convolution { groups, .. }
                if !divides(groups, input.channels) || !divides(groups, self.channels) =>
            {
                Err("has channels that its groups do not divide")
            }
            _ if matches!(self.norm_kind(), Some(NormKind::Group(groups)) if !divides(groups, self.channels)) => {
                Err("has channels that its norm's groups do not divide")
            }
            Operation::Convolution { .. } | Operation::Dense => Ok(()),
            Operation::Dropout { share } if !(0.0..1.0).contains(&share) => {
                Err("must drop a share from 0 to under 1")
            }
            _ if self.input == 0 || !bare => {
                Err("has no weights, so it must follow a layer and have nothing after it")
            }
            _ => Ok(()),
        }
    }

    fn output_shape(&self, earlier: &[Shape]) -> Result<Shape, &'static str> {
        let &input = earlier.get(self.input).ok_or("reads a later layer")?;
        self.check_operation(input)?;
        let raw = self.raw_shape(input);
        if self.residual.is_some_and(|index| index == 0 || earlier.get(index) != Some(&raw)) {
            return Err("adds something other than an earlier layer of its own shape");
        }
        let halved = usize::from(self.pool);
        let output = Shape { height: raw.height >> halved, width: raw.width >> halved, ..raw };
        let fits = sized(&self.weight_shape(input).unwrap_or_default())
            && sized(&[output.height, output.width, output.channels]);
        fits.then_some(output).ok_or("is empty or too large")
    }

    fn names(&self) -> impl Iterator<Item = &String> {
        self.norm.iter().map(|norm| &norm.name).chain([&self.name])
    }
}

fn sized(sides: &[usize]) -> bool {
    let values = sides.iter().try_fold(1_usize, |product, &side| product.checked_mul(side));
    values.is_some_and(|values| (1..=MOST_VALUES).contains(&values))
}

/// Layers and their connections. The last layer gives the logits, for the image or for each of its places.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Description {
    /// The shape of one image.
    pub input: Shape,
    /// The layers, each after those that it reads.
    pub layers: Vec<Layer>,
}

impl Description {
    /// Connects each layer to the one before it.
    pub fn sequence(input: Shape, layers: impl IntoIterator<Item = Layer>) -> Self {
        let mut description = Self { input, layers: Vec::new() };
        layers.into_iter().for_each(|layer| _ = description.push(layer));
        description
    }

    /// Adds a layer that reads the last connection, and returns the one that it writes.
    pub fn push(&mut self, layer: Layer) -> usize {
        self.branch(self.layers.len(), layer)
    }

    /// Adds a layer that reads `input`, and returns the connection that it writes.
    pub fn branch(&mut self, input: usize, layer: Layer) -> usize {
        self.layers.push(Layer { input, ..layer });
        self.layers.len()
    }

    /// The shape of each connection, the input first.
    pub(crate) fn shapes(&self) -> Result<Vec<Shape>, Error> {
        let Shape { height, width, channels } = self.input;
        if !sized(&[height, width, channels]) {
            return Err(Error::Description("the input is empty or too large".into()));
        }
        let (mut shapes, mut names) = (vec![self.input], std::collections::HashSet::new());
        for (index, layer) in self.layers.iter().enumerate() {
            let fault = |fault| Error::Description(format!("layer {} {fault}", layer.name));
            shapes.push(layer.output_shape(&shapes).map_err(fault)?);
            if !layer.names().all(|name| names.insert(name)) {
                return Err(fault("shares a name with another"));
            }
            let later = &self.layers[index + 1..];
            if !later.is_empty()
                && !later.iter().any(|other| other.input == index + 1 || other.residual == Some(index + 1))
            {
                return Err(fault("is never read"));
            }
        }
        if self.layers.is_empty() { Err(Error::Description("it has no layer".into())) } else { Ok(shapes) }
    }
}
