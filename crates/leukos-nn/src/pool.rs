//! One network for many threads, and for images of many sizes.

use std::sync::{Mutex, PoisonError};

use crate::kernels::Buffer;
use crate::{Error, Executor, Network};

/// Idle executors kept for each thread. The one that was used longest ago goes first.
const KEPT: usize = 12;

/// Lends each caller an executor that is planned for the size of its image.
pub struct Pool {
    network: Network,
    rounds: bool,
    idle: Mutex<Vec<Executor>>,
    /// Executors of all sizes take turns with these, which keeps them few and in the cache.
    activations: Mutex<Vec<Vec<Buffer>>>,
}

impl Pool {
    /// Plans nothing until an image comes.
    pub fn new(network: Network) -> Self {
        Self { network, rounds: false, idle: Mutex::default(), activations: Mutex::default() }
    }

    /// The same with [`Executor::round_inference`].
    pub fn rounded(network: Network) -> Self {
        Self { rounds: true, ..Self::new(network) }
    }

    /// The network as it was given.
    pub fn network(&self) -> &Network {
        &self.network
    }

    /// The logits of one image. Fails if the network cannot take that size.
    ///
    /// # Panics
    /// If `image` does not have the given size.
    pub fn logits(&self, height: usize, width: usize, image: &[f32]) -> Result<Vec<f32>, Error> {
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let fits = |executor: &Executor| {
            let input = executor.network().description().input;
            (input.height, input.width) == (height, width)
        };
        let planned = idle().extract_if(.., |executor| fits(executor)).next();
        let mut executor = match planned {
            Some(executor) => executor,
            None => {
                let mut executor = Executor::new(self.network.resized(height, width)?);
                if self.rounds {
                    executor.round_inference();
                }
                executor
            }
        };
        let spare = || self.activations.lock().unwrap_or_else(PoisonError::into_inner);
        let mut activations = spare().pop().unwrap_or_default();
        executor.swap_activations(&mut activations);
        let logits = executor.logits(image).swap_remove(0);
        executor.swap_activations(&mut activations);
        spare().push(activations);
        let mut idle = idle();
        idle.push(executor);
        if idle.len() > KEPT * rayon::current_num_threads() {
            idle.remove(0);
        }
        Ok(logits)
    }
}
