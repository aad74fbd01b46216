//! The state between epochs, kept on disk so that training can resume.

use std::path::{Path, PathBuf};

use leukos_io::{Context, write_file};
use leukos_nn::{Executor, Network, Optimizer, Precision, Stored};
use serde::{Deserialize, Serialize};

use super::curves::Epoch;
use crate::{Error, Progress, Result};

/// The best epoch's weights, stored unless they are the last epoch's.
const BEST: &str = "best";

#[derive(Serialize, Deserialize)]
struct Notes {
    /// Of the pictures, the settings and the first weights.
    fingerprint: u64,
    history: Vec<Epoch>,
    best_epoch: usize,
    steps: usize,
}

pub struct Checkpoint {
    path: PathBuf,
    fingerprint: u64,
    pub executor: Executor,
    pub optimizer: Optimizer,
    pub history: Vec<Epoch>,
    pub best_epoch: usize,
    pub best: Network,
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
            best_epoch: 0,
            best: network,
        };
        let Ok(bytes) = std::fs::read(&start.path) else { return start };
        if let Ok(Stored::<Notes> { network, mut companions, metadata: notes, .. }) =
            Stored::from_bytes(&bytes)
            && notes.fingerprint == fingerprint
        {
            progress.note(&format!("Resuming after epoch {}.", notes.history.len()));
            let best = companions.remove(BEST).unwrap_or_else(|| network.clone());
            let optimizer = start.optimizer.resume(notes.steps, companions.into_values().collect());
            return Self {
                executor: Executor::new(network),
                optimizer,
                history: notes.history,
                best_epoch: notes.best_epoch,
                best,
                ..start
            };
        }
        progress.note(&format!(
            "{} is from other pictures or settings, so training starts afresh.",
            start.path.display()
        ));
        start
    }

    /// Adds an epoch that has just ended.
    pub fn record(&mut self, epoch: Epoch, keeps_last: bool) {
        if keeps_last || self.history.iter().all(|earlier| epoch.is_as_good_as(earlier)) {
            (self.best, self.best_epoch) = (self.executor.network().clone(), epoch.number);
        }
        self.history.push(epoch);
    }

    pub fn save(&self) -> Result<()> {
        let network = self.executor.network().clone();
        let (steps, moments) = self.optimizer.state(&network);
        let moments =
            moments.into_iter().enumerate().map(|(index, moment)| (format!("moment{index}"), moment));
        let companions = moments
            .chain((self.best_epoch != self.history.len()).then(|| (BEST.into(), self.best.clone())))
            .collect();
        let metadata = Notes {
            fingerprint: self.fingerprint,
            history: self.history.clone(),
            best_epoch: self.best_epoch,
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
