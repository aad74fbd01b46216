//! Running Rust beside Python: without the GIL, on threads that a fork does not strand, and with an ear for Ctrl-C.

use std::io::ErrorKind;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use leukos::som::Interrupt;
use leukos::{Error, Progress, io};
use pyo3::exceptions::{PyKeyboardInterrupt, PyRuntimeError};
use pyo3::import_exception;
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

const SIGNAL_WAIT: Duration = Duration::from_millis(50);

import_exception!(leukos.errors, DamagedFileError);
import_exception!(leukos.errors, DatabaseError);
import_exception!(leukos.errors, DownloadError);
import_exception!(leukos.errors, FileError);
import_exception!(leukos.errors, InputError);
import_exception!(leukos.errors, MissingFileError);
import_exception!(leukos.errors, SettingError);

pub fn exception(error: impl Into<Error>) -> PyErr {
    let error = error.into();
    let message = error.to_string();
    match error {
        Error::File(io::Error::System { cause, .. }) if cause.kind() == ErrorKind::NotFound => {
            MissingFileError::new_err(message)
        }
        Error::File(io::Error::System { .. }) => FileError::new_err(message),
        Error::File(io::Error::Download { .. }) => DownloadError::new_err(message),
        Error::File(io::Error::Damaged { .. }) => DamagedFileError::new_err(message),
        Error::File(_) => InputError::new_err(message),
        Error::Request { .. } => SettingError::new_err(message),
        Error::Database { .. } => DatabaseError::new_err(message),
        Error::Interrupted => PyKeyboardInterrupt::new_err(()),
    }
}

/// Passes notes to the waiting thread, and Ctrl-C from it.
pub struct Watch {
    pub interrupt: Interrupt,
    notes: Sender<String>,
}

impl Progress for Watch {
    fn note(&self, text: &str) {
        let _ = self.notes.send(text.into());
    }

    fn check(&self) -> leukos::Result<()> {
        if self.interrupt.is_raised() { Err(Error::Interrupted) } else { Ok(()) }
    }
}

/// A forked process inherits a pool without its threads, so each process makes its own. The GIL keeps a fork from catching the lock held.
fn pool(_: Python) -> PyResult<&'static ThreadPool> {
    static POOL: Mutex<Option<(u32, &ThreadPool)>> = Mutex::new(None);
    let mut kept = POOL.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, pool)) = kept.filter(|(owner, _)| *owner == std::process::id()) {
        return Ok(pool);
    }
    let pool =
        ThreadPoolBuilder::new().build().map_err(|cause| PyRuntimeError::new_err(cause.to_string()))?;
    Ok(kept.insert((std::process::id(), Box::leak(pool.into()))).1)
}

/// Runs `job` on the pool. Its notes go to the logger `leukos`.
pub fn work<T: Send>(py: Python, job: impl FnOnce(&Watch) -> leukos::Result<T> + Send) -> PyResult<T> {
    let (pool, interrupt, mut result, mut heard) =
        (pool(py)?, Interrupt::default(), Err(Error::Interrupted), Ok(()));
    py.detach(|| {
        let (notes, inbox) = mpsc::channel();
        let (watch, result) = (Watch { interrupt: interrupt.clone(), notes }, &mut result);
        pool.in_place_scope(|scope| {
            scope.spawn(move |_| *result = job(&watch));
            while heard.is_ok() {
                heard = match inbox.recv_timeout(SIGNAL_WAIT) {
                    Ok(note) => Python::attach(|py| {
                        py.import("logging")?
                            .call_method1("getLogger", ("leukos",))?
                            .call_method1("info", (note,))
                            .map(drop)
                    }),
                    Err(RecvTimeoutError::Timeout) => Python::attach(|py| py.check_signals()),
                    Err(RecvTimeoutError::Disconnected) => return,
                };
            }
            interrupt.raise();
        })
    });
    heard.and(result.map_err(exception))
}
