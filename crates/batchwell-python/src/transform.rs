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
use pyo3::{ffi::PyObject, prelude::*, types::PyTuple};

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

/// Calls the user's code, which may still be running when Python exits.
///
/// Before 3.14, Python ends such a thread by unwinding its stack. That would drop Python objects
/// without the GIL and crash, so the thread sleeps here until the process has gone.
#[allow(unsafe_code)]
pub(crate) fn call_user<'py>(
    function: &Bound<'py, PyAny>,
    arguments: impl IntoPyObject<'py, Output = Bound<'py, PyTuple>, Error = PyErr>,
) -> PyResult<Bound<'py, PyAny>> {
    // PyO3 declares this function as one that never unwinds, which would skip the guard.
    unsafe extern "C-unwind" {
        fn PyObject_CallObject(function: *mut PyObject, arguments: *mut PyObject) -> *mut PyObject;
    }
    struct SleepIfUnwound;
    impl Drop for SleepIfUnwound {
        fn drop(&mut self) {
            loop {
                std::thread::park();
            }
        }
    }
    let arguments = arguments.into_pyobject(function.py())?;
    let guard = SleepIfUnwound;
    // SAFETY: the thread is attached, both objects are alive, and the second is a tuple.
    let result = unsafe { PyObject_CallObject(function.as_ptr(), arguments.as_ptr()) };
    std::mem::forget(guard);
    // SAFETY: the call returns a new reference, or null with an exception set.
    unsafe { Bound::from_owned_ptr_or_err(function.py(), result) }
}
