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

/// The linear part of a layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    /// A square convolution, padded with `kernel / 2` zeros on every side.
    Convolution {
        /// Side of the kernel, odd.
        kernel: usize,
        /// Step between outputs.
        stride: usize,
    },
    /// Connects every value of the input to every output.
    Dense,
}

/// The non-linear part of a layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activation {
    /// `x`
    Identity,
    /// `max(x, 0)`
    Relu,
}

/// In order: the operation, batch norm or a bias, a residual sum, the activation, pooling.
///
/// Connections are numbered from 0, the network's input; layer `i` writes connection `i + 1`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layer {
    /// Prefix of the layer's tensors in a file.
    pub name: String,
    /// The connection that the operation reads.
    pub input: usize,
    /// The linear part.
    pub operation: Operation,
    /// Output channels.
    pub channels: usize,
    /// Whether batch norm takes the place of the bias.
    pub batch_norm: bool,
    /// A connection added before the activation.
    pub residual: Option<usize>,
    /// The non-linear part.
    pub activation: Activation,
    /// Whether 2×2 max-pooling follows. An odd last row or column is dropped.
    pub pool: bool,
}

impl Layer {
    /// A fully connected layer with a bias.
    pub fn dense(name: impl Into<String>, channels: usize) -> Self {
        Self {
            name: name.into(),
            input: 0,
            operation: Operation::Dense,
            channels,
            batch_norm: false,
            residual: None,
            activation: Activation::Identity,
            pool: false,
        }
    }

    /// A convolution with a bias that keeps the input's size.
    pub fn convolution(name: impl Into<String>, channels: usize, kernel: usize) -> Self {
        Self { operation: Operation::Convolution { kernel, stride: 1 }, ..Self::dense(name, channels) }
    }

    /// Adds ReLU.
    pub fn relu(self) -> Self {
        Self { activation: Activation::Relu, ..self }
    }

    /// Adds batch norm.
    pub fn normalised(self) -> Self {
        Self { batch_norm: true, ..self }
    }

    /// Adds 2×2 max-pooling.
    pub fn pooled(self) -> Self {
        Self { pool: true, ..self }
    }

    /// Height and width of the weights.
    pub(crate) fn window(&self, input: Shape) -> [usize; 2] {
        match self.operation {
            Operation::Convolution { kernel, .. } => [kernel, kernel],
            Operation::Dense => [input.height, input.width],
        }
    }

    /// The shape before pooling.
    pub(crate) fn raw_shape(&self, input: Shape) -> Shape {
        let side = |side: usize| match self.operation {
            Operation::Convolution { stride, .. } => side.div_ceil(stride),
            Operation::Dense => 1,
        };
        Shape { height: side(input.height), width: side(input.width), channels: self.channels }
    }

    fn output_shape(&self, earlier: &[Shape]) -> Result<Shape, &'static str> {
        let &input = earlier.get(self.input).ok_or("reads a later layer")?;
        if let Operation::Convolution { kernel, stride } = self.operation
            && (kernel % 2 == 0 || !(1..=kernel.max(2)).contains(&stride))
        {
            return Err("needs an odd kernel and a stride that fits it");
        }
        let raw = self.raw_shape(input);
        if self.residual.is_some_and(|index| index == 0 || earlier.get(index) != Some(&raw)) {
            return Err("adds something other than an earlier layer of its own shape");
        }
        let halved = usize::from(self.pool);
        let output = Shape { height: raw.height >> halved, width: raw.width >> halved, ..raw };
        let [rows, columns] = self.window(input);
        let fits = sized(&[rows, columns, input.channels, self.channels])
            && sized(&[output.height, output.width, output.channels]);
        fits.then_some(output).ok_or("is empty or too large")
    }
}

fn sized(sides: &[usize]) -> bool {
    let values = sides.iter().try_fold(1_usize, |product, &side| product.checked_mul(side));
    values.is_some_and(|values| (1..=MOST_VALUES).contains(&values))
}

/// Layers and their connections. The last layer gives the logits.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Description {
    /// The shape of one image.
    pub input: Shape,
    /// The layers, each after those that it reads.
    pub layers: Vec<Layer>,
}

impl Description {
    /// Connects each layer to the one before it.
    pub fn sequence(input: Shape, layers: impl IntoIterator<Item = Layer>) -> Self {
        let layers = layers.into_iter().enumerate().map(|(input, layer)| Layer { input, ..layer });
        Self { input, layers: layers.collect() }
    }

    /// The shape of each connection, the input first.
    pub(crate) fn shapes(&self) -> Result<Vec<Shape>, Error> {
        let Shape { height, width, channels } = self.input;
        if !sized(&[height, width, channels]) {
            return Err(Error::Description("the input is empty or too large".into()));
        }
        let mut shapes = vec![self.input];
        for (index, layer) in self.layers.iter().enumerate() {
            let fault = |fault| Error::Description(format!("layer {} {fault}", layer.name));
            shapes.push(layer.output_shape(&shapes).map_err(fault)?);
            let (earlier, later) = (&self.layers[..index], &self.layers[index + 1..]);
            if earlier.iter().any(|other| other.name == layer.name) {
                return Err(fault("is named twice"));
            }
            let reads = |other: &Layer| other.input == index + 1 || other.residual == Some(index + 1);
            if !later.is_empty() && !later.iter().any(reads) {
                return Err(fault("is never read"));
            }
        }
        match shapes[1..].last() {
            Some(Shape { height: 1, width: 1, .. }) => Ok(shapes),
            _ => Err(Error::Description("the last layer must give one value per class".into())),
        }
    }
}
