//! The state between epochs, kept on disk so that training can resume.

use std::path::{Path, PathBuf};

use leukos_io::{Context, write_file};
use leukos_nn::{Executor, Network, Optimizer, Precision, Stored};
use serde::{Deserialize, Serialize};

use super::curves::Epoch;
use crate::{Error, Progress, Result};

/// The model's weights so far, stored unless they are the executor's.
const KEPT: &str = "kept";

#[derive(Serialize, Deserialize)]
struct Notes {
    /// Of the pictures, the settings and the first weights.
    fingerprint: u64,
    history: Vec<Epoch>,
    kept_epoch: usize,
    steps: usize,
}

pub struct Checkpoint {
    path: PathBuf,
    fingerprint: u64,
    pub executor: Executor,
    pub optimizer: Optimizer,
    pub history: Vec<Epoch>,
    pub kept_epoch: usize,
    /// The best epoch's weights, or the mean of the steps' up to the last epoch.
    pub kept: Network,
}

impl Checkpoint {
    pub fn resume_or_start(
        model: &Path,
        fingerprint: u64,
        network: Network,
        optimizer: Optimizer,
        progress: &dyn Progress,
    ) -> Self {
        let start = Self {
            path: model.with_added_extension("checkpoint"),
            fingerprint,
            executor: Executor::new(network.clone()),
            optimizer,
            history: Vec::new(),
            kept_epoch: 0,
            kept: network,
        };
        let Ok(bytes) = std::fs::read(&start.path) else { return start };
        if let Ok(Stored::<Notes> { network, mut companions, metadata: notes, .. }) =
            Stored::from_bytes(&bytes)
            && notes.fingerprint == fingerprint
        {
            progress.note(&format!("Resuming after epoch {}.", notes.history.len()));
            let kept = companions.remove(KEPT).unwrap_or_else(|| network.clone());
            let optimizer = start.optimizer.resume(notes.steps, companions.into_values().collect());
            return Self {
                executor: Executor::new(network),
                optimizer,
                history: notes.history,
                kept_epoch: notes.kept_epoch,
                kept,
                ..start
            };
        }
        progress.note(&format!(
            "{} is from other pictures or settings, so training starts afresh.",
            start.path.display()
        ));
        start
    }

    /// Adds an epoch that has just ended, and saves the state. With `averaged`, the epoch has moved `kept` itself.
    pub fn record(&mut self, epoch: Epoch, averaged: bool) -> Result<()> {
        let is_best = !averaged && self.history.iter().all(|earlier| epoch.is_as_good_as(earlier));
        if is_best {
            self.kept = self.executor.network().clone();
        }
        if is_best || averaged {
            self.kept_epoch = epoch.number;
        }
        self.history.push(epoch);

        let network = self.executor.network().clone();
        let (steps, moments) = self.optimizer.state(&network);
        let moments =
            moments.into_iter().enumerate().map(|(index, moment)| (format!("moment{index}"), moment));
        let companions = moments.chain((!is_best).then(|| (KEPT.into(), self.kept.clone()))).collect();
        let metadata = Notes {
            fingerprint: self.fingerprint,
            history: self.history.clone(),
            kept_epoch: self.kept_epoch,
            steps,
        };
        Ok(write_file(
            &self.path,
            &Stored { companions, ..Stored::new(network, metadata) }
                .to_bytes(Precision::Single)
                .map_err(Error::internal)?,
        )?)
    }

    pub fn remove(self) -> Result<()> {
        Ok(std::fs::remove_file(&self.path).writing(&self.path)?)
    }
}
