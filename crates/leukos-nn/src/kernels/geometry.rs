//! A layer's sizes, and the strips that a batch is cut into.

use std::ops::Range;

use super::LANES;
use crate::{Layer, Operation, Shape};

/// Rows of convolution output in a strip: one Winograd tile, or two pooling windows.
pub const STRIP_ROWS: usize = 4;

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
}

/// Up to [`STRIP_ROWS`] rows of one image. Strips are numbered through the whole batch, and a run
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
    pub fn new(layer: &Layer, input: Shape) -> Self {
        let raw = Shape { channels: layer.channels.next_multiple_of(LANES), ..layer.raw_shape(input) };
        let halved = usize::from(layer.pool);
        let output = Shape { height: raw.height >> halved, width: raw.width >> halved, ..raw };
        let (input, kernel, stride) = match layer.operation {
            Operation::Convolution { kernel, stride } => (input, kernel, stride),
            Operation::Dense => (Shape { height: 1, width: 1, channels: input.len() }, 1, 1),
        };
        Self { input, raw, output, kernel, stride, pool: layer.pool }
    }

    pub fn strips(&self, batch: usize) -> usize {
        batch * self.raw.height.div_ceil(STRIP_ROWS)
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
        (strip / self.strips(1), strip % self.strips(1) * STRIP_ROWS)
    }

    fn strip_within(&self, index: usize, first: usize) -> Strip {
        let (image, row) = self.start(index);
        let (raw, output) = (self.raw_offset(first), self.output_offset(first));
        Strip {
            image,
            rows: row..self.raw.height.min(row + STRIP_ROWS),
            raw: self.raw_offset(index) - raw..self.raw_offset(index + 1) - raw,
            output: self.output_offset(index) - output..self.output_offset(index + 1) - output,
        }
    }
}
