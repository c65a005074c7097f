//! Calling Python from a loader's threads. That must end before the interpreter does.

use std::{
    sync::{
        LazyLock,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use batchwell::{Error, Result};
use batchwell_column::error;
use batchwell_store::PerProcess;
use pyo3::prelude::*;

/// How long an exit waits for a transform that is running.
const PATIENCE: Duration = Duration::from_millis(300);

#[derive(Default)]
struct Calls {
    running: AtomicUsize,
    stopped: AtomicBool,
}

fn calls() -> &'static Calls {
    static CALLS: LazyLock<PerProcess<Calls>> = LazyLock::new(PerProcess::default);
    CALLS.get_or(Calls::default)
}

/// Runs `work` with the GIL, unless the interpreter is about to exit.
pub(crate) fn call<T>(work: impl FnOnce(Python<'_>) -> PyResult<T>) -> Result<T> {
    let calls = calls();
    calls.running.fetch_add(1, SeqCst);
    let outcome = (!calls.stopped.load(SeqCst)).then(|| Python::attach(work));
    calls.running.fetch_sub(1, SeqCst);
    outcome
        .ok_or_else(|| error!(Value, "transforms cannot run once Python is exiting"))?
        .map_err(Error::foreign)
}

/// Lets running transforms end, and starts no more.
#[pyfunction]
pub(crate) fn stop_transforms(py: Python<'_>) {
    let (calls, started) = (calls(), Instant::now());
    calls.stopped.store(true, SeqCst);
    py.detach(|| {
        while calls.running.load(SeqCst) > 0 && started.elapsed() < PATIENCE {
            std::thread::sleep(Duration::from_millis(1));
        }
    });
}
