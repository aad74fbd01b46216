//! One network for many threads, and for images of many sizes.

use std::sync::{Mutex, PoisonError};

use crate::{Error, Executor, Network};

/// Lends each caller an executor, and fits it to the size of the caller's image.
pub struct Pool {
    network: Network,
    rounds: bool,
    idle: Mutex<Vec<Executor>>,
}

impl Pool {
    /// Plans nothing until an image comes.
    pub fn new(network: Network) -> Self {
        Self { network, rounds: false, idle: Mutex::default() }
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
        let lent = idle().pop();
        let mut executor = lent.unwrap_or_else(|| {
            let mut executor = Executor::new(self.network.clone());
            if self.rounds {
                executor.round_inference();
            }
            executor
        });
        executor.resize(height, width)?;
        let logits = executor.logits(image).swap_remove(0);
        idle().push(executor);
        Ok(logits)
    }
}
