//! Convolutional networks as data, trained and run on the CPU.
//!
//! A [`Description`] lists layers and their connections, a [`Network`] adds weights, and an
//! [`Executor`] runs it with the widest SIMD that the processor has, on all cores. Results do not
//! depend on the number of threads. Images are rows of pixels with the channels innermost.
//!
//! ```
//! use leukos_nn::{Description, Executor, Layer, Network, Optimizer, Rule, Shape};
//!
//! let description = Description::sequence(
//!     Shape { height: 8, width: 8, channels: 1 },
//!     [Layer::convolution("conv", 4, 3).relu().pooled(), Layer::dense("head", 2)],
//! );
//! let mut executor = Executor::new(Network::new(description, 0)?);
//! let dark_then_bright = |index: usize, image: &mut [f32]| image.fill(index as f32);
//! let mut sgd = Optimizer::new(Rule::Sgd, 0.0);
//! for _ in 0..100 {
//!     executor.backpropagate(&[0, 1], 0.0, dark_then_bright);
//!     sgd.step(&mut executor, 0.02);
//! }
//! let logits = executor.predict(2, dark_then_bright);
//! assert!(logits[0][0] > logits[0][1] && logits[1][1] > logits[1][0]);
//! # Ok::<(), leukos_nn::Error>(())
//! ```

mod description;
mod executor;
mod file;
pub mod imagenet;
mod kernels;
mod loss;
mod network;
mod onnx;
mod optimizer;
mod pool;
mod weighted;
mod weightless;

pub use description::{Activation, Description, Layer, Norm, NormKind, Operation, Shape};
pub use executor::Executor;
pub use file::{Precision, Stored, attachment, read_tensors};
pub use kernels::instruction_set;
pub use loss::{Outcome, most_likely, softmax};
pub use network::{Network, Tensor, Tensors};
pub use optimizer::{Optimizer, Rule};
pub use pool::Pool;

/// Why a network could not be built or read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The description contradicts itself or is too large.
    #[error("the network cannot be built: {0}")]
    Description(String),
    /// A tensor that the description needs is not there.
    #[error("it has no tensor {name} of {shape:?} finite numbers")]
    Tensor {
        /// The tensor.
        name: String,
        /// The shape that it should have.
        shape: Vec<usize>,
    },
    /// The bytes are not a whole model.
    #[error("it is damaged, or another kind of file ({0})")]
    Damaged(String),
    /// A later release wrote the file.
    #[error("the model has format version {0}, which is newer than this release reads")]
    Newer(u32),
}
