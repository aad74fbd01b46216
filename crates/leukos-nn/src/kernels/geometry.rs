//! A layer's sizes, its algorithm, and the strips that a batch is cut into.

use std::ops::Range;

use super::layout::{Layout, Positions};
use super::{LANES, depthwise, winograd};
use crate::{Layer, Operation, Shape};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Algorithm {
    /// 1×1 and dense: a block is one matrix product.
    Pointwise,
    Winograd,
    Depthwise,
    Direct,
    /// Takes the place of `Direct` in inference, for the usual kernels.
    FirstLayerWinograd,
    Unfolded,
}

/// Sizes as stored. A dense layer is a 1×1 convolution of its flattened input.
#[derive(Clone, Copy, Debug)]
pub struct Geometry {
    pub input: Shape,
    /// The convolution's output, before the activation and pooling.
    pub raw: Shape,
    pub output: Shape,
    pub kernel: usize,
    pub stride: usize,
    pub pool: bool,
    /// Rows of raw values in a strip: whole Winograd tiles and whole pooling windows.
    pub strip_rows: usize,
    pub algorithm: Algorithm,
    /// Winograd has a matrix for each tap. The others have one, whose inputs go tap by tap.
    pub layout: Layout,
}

/// A few rows of one image. Strips are numbered through the whole batch, and a run
/// of them is a block.
pub struct Strip {
    pub image: usize,
    pub rows: Range<usize>,
    /// Where the strip's raw values lie within its block's.
    pub raw: Range<usize>,
    /// Where its outputs lie within its block's.
    pub output: Range<usize>,
}

impl Geometry {
    /// `None` for a layer without weights. `input` is without its padding, and `stored` with it.
    pub fn new(layer: &Layer, input: Shape, stored: Shape) -> Option<Self> {
        let (stored, kernel, stride, groups) = match layer.operation {
            Operation::Convolution { kernel, stride, groups } => (stored, kernel, stride, groups),
            Operation::Dense => (Shape { height: 1, width: 1, channels: stored.len() }, 1, 1, 1),
            _ => return None,
        };
        let raw = Shape { channels: layer.channels.next_multiple_of(LANES), ..layer.raw_shape(input) };
        let halved = usize::from(layer.pool);
        let output = Shape { height: raw.height >> halved, width: raw.width >> halved, ..raw };
        let algorithm = match (kernel, stride) {
            _ if groups > 1
                && [input.channels, layer.channels] == [groups; 2]
                && depthwise::handles(kernel, stride) =>
            {
                Algorithm::Depthwise
            }
            (1, 1) => Algorithm::Pointwise,
            _ if !stored.channels.is_multiple_of(LANES) => Algorithm::Direct,
            // Training transforms the weights anew for each step, which a few tiles of many channels do not repay.
            (3, 1) if raw.height * raw.width > 64 || input.channels / groups < 512 => Algorithm::Winograd,
            _ => Algorithm::Unfolded,
        };
        // Groups are joined, with zeros between them, until their channels fill whole vectors.
        let fills_vectors = |bundles: &usize| {
            groups.is_multiple_of(*bundles)
                && [input.channels, layer.channels]
                    .iter()
                    .all(|channels| (channels / bundles).is_multiple_of(LANES))
        };
        let bundles = (2..=groups).rev().find(fills_vectors).unwrap_or(1);
        let layout = match algorithm {
            Algorithm::Depthwise => {
                Layout { inputs: kernel * kernel, outputs: raw.channels, bundles: 1, panel: raw.channels }
            }
            Algorithm::Winograd => Layout::new(stored.channels / bundles, raw.channels, bundles),
            _ => Layout::new(kernel * kernel * stored.channels / bundles, raw.channels, bundles),
        };
        let strip_rows = if algorithm == Algorithm::Winograd {
            winograd::tile_for(raw, layer.pool)
        } else {
            winograd::TILE
        };
        Some(Self {
            input: stored,
            raw,
            output,
            kernel,
            stride,
            pool: layer.pool,
            strip_rows,
            algorithm,
            layout,
        })
    }

    /// For inference: the thinnest strips possible, which threads can share evenly, and without the
    /// odd last row and column that pooling would drop.
    pub fn for_inference(self, layer: &Layer) -> Self {
        let column = |shape: Shape| Shape { height: shape.height * shape.width, width: 1, ..shape };
        let (algorithm, strip_rows) = match (self.algorithm, self.kernel, self.stride) {
            (Algorithm::Direct, ..) if let Some(rows) = winograd::first_layer::strip_rows(self) => {
                (Algorithm::FirstLayerWinograd, rows)
            }
            (Algorithm::Winograd | Algorithm::Unfolded, 3, 1) => (Algorithm::Winograd, self.strip_rows),
            (algorithm, ..) => (algorithm, 1 + usize::from(self.pool)),
        };
        let taps =
            if (self.algorithm, algorithm) == (Algorithm::Unfolded, Algorithm::Winograd) { 9 } else { 1 };
        let cut = Self {
            algorithm,
            strip_rows,
            layout: Layout { inputs: self.layout.inputs / taps, ..self.layout },
            ..self
        };
        match (algorithm, self.pool) {
            (Algorithm::Pointwise, false) => {
                Self { input: column(self.input), raw: column(self.raw), output: column(self.output), ..cut }
            }
            (algorithm, true) if algorithm != Algorithm::Pointwise && layer.residual.is_none() => Self {
                raw: Shape { height: 2 * self.output.height, width: 2 * self.output.width, ..self.raw },
                ..cut
            },
            _ => cut,
        }
    }

    /// Rearranges weights that were stored for [`Algorithm::Unfolded`] into this geometry's matrix for each tap.
    pub fn by_tap(&self, weights: &[f32]) -> Vec<f32> {
        let (taps, panels) =
            (self.kernel * self.kernel, weights.chunks(self.layout.inputs * self.layout.panel));
        (0..taps).flat_map(|tap| panels.clone().skip(tap).step_by(taps)).collect::<Vec<_>>().concat()
    }

    pub fn weights_len(&self) -> usize {
        self.layout.len() * if self.algorithm == Algorithm::Winograd { self.kernel * self.kernel } else { 1 }
    }

    /// Where the weights are stored, in PyTorch's order. `input` is without its padding.
    pub fn positions(&self, layer: &Layer, input: Shape) -> Positions {
        let (taps, groups) = match layer.operation {
            Operation::Convolution { kernel, groups, .. } => (kernel * kernel, groups),
            _ => (input.height * input.width, 1),
        };
        let (layout, inputs) = (self.layout, input.channels / groups);
        let (tap_inputs, tap_step) = match self.algorithm {
            Algorithm::Winograd => (layout.inputs, layout.len()),
            _ => (layout.inputs / taps, layout.inputs / taps * layout.panel),
        };
        let first_input = |output: usize| output / (layer.channels / groups) * inputs % tap_inputs;
        Positions {
            starts: (0..layer.channels).map(|output| layout.position(first_input(output), output)).collect(),
            offsets: (0..inputs * taps)
                .map(|index| index % taps * tap_step + index / taps * layout.panel)
                .collect(),
        }
    }

    pub fn pixels(&self, strips: &Range<usize>) -> usize {
        self.raw_span(strips).len() / self.raw.channels
    }

    /// The end of the input that the strips before `strip` read.
    pub fn input_reach(&self, strip: usize) -> usize {
        let (image, row) = self.start(strip);
        let rows = if row == 0 { 0 } else { self.input.height.min(row * self.stride + self.kernel / 2) };
        image * self.input.len() + rows * self.input.row_len()
    }

    pub fn strips(&self, batch: usize) -> usize {
        batch * self.raw.height.div_ceil(self.strip_rows)
    }

    /// The strip as a block of its own.
    pub fn strip(&self, index: usize) -> Strip {
        self.strip_within(index, index)
    }

    pub fn block(self, strips: Range<usize>) -> impl Iterator<Item = Strip> {
        let first = strips.start;
        strips.map(move |index| self.strip_within(index, first))
    }

    pub fn raw_offset(&self, strip: usize) -> usize {
        let (image, row) = self.start(strip);
        image * self.raw.len() + row * self.raw.row_len()
    }

    pub fn raw_span(&self, strips: &Range<usize>) -> Range<usize> {
        self.raw_offset(strips.start)..self.raw_offset(strips.end)
    }

    pub fn output_offset(&self, strip: usize) -> usize {
        let (image, row) = self.start(strip);
        image * self.output.len() + (row >> usize::from(self.pool)) * self.output.row_len()
    }

    /// Where an input row lies in the batch, counting rows from the top of the zero padding.
    /// A row of padding is empty.
    pub fn input_row(&self, image: usize, padded_row: usize) -> Range<usize> {
        let row = padded_row.wrapping_sub(self.kernel / 2);
        if row >= self.input.height {
            return 0..0;
        }
        let start = image * self.input.len() + row * self.input.row_len();
        start..start + self.input.row_len()
    }

    fn start(&self, strip: usize) -> (usize, usize) {
        (strip / self.strips(1), strip % self.strips(1) * self.strip_rows)
    }

    fn strip_within(&self, index: usize, first: usize) -> Strip {
        let (image, row) = self.start(index);
        let (raw, output) = (self.raw_offset(first), self.output_offset(first));
        Strip {
            image,
            rows: row..self.raw.height.min(row + self.strip_rows),
            raw: self.raw_offset(index) - raw..self.raw_offset(index + 1) - raw,
            output: self.output_offset(index) - output..self.output_offset(index + 1) - output,
        }
    }
}
