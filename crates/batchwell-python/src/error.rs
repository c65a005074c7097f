//! Errors in both directions, and running native work without the GIL.

use std::panic::{AssertUnwindSafe, catch_unwind};

use batchwell::{Error, ErrorKind, Result};
use pyo3::{prelude::*, types::PyTuple};

pub(crate) fn to_python(py: Python<'_>, error: &Error) -> PyErr {
    if let Some(own) = error.foreign_cause::<PyErr>() {
        return own.clone_ref(py);
    }
    let class = match error.kind() {
        ErrorKind::NotFound => "NotFoundError",
        ErrorKind::Permission => "AccessError",
        ErrorKind::Io => "ReadError",
        ErrorKind::Format => "FormatError",
        ErrorKind::Stale => "StaleError",
        ErrorKind::Index => "RangeError",
        ErrorKind::Key => "UnknownKeyError",
        ErrorKind::Value => "ArgumentError",
        ErrorKind::Type => "ArgumentTypeError",
        ErrorKind::Diverged => "DivergedError",
        ErrorKind::Memory => "OutOfMemoryError",
        _ => "InternalError",
    };
    let make = || {
        let exception =
            py.import("batchwell.errors")?.getattr(class)?.call1((error.to_string(),))?;
        exception.setattr("reason", serde_json::json!(error.reason()).as_str())?;
        exception.setattr("file", error.file())?;
        exception.setattr("suggested_options", PyTuple::new(py, error.suggested_options())?)?;
        Ok(exception)
    };
    make().map_or_else(|failure| failure, PyErr::from_value)
}

/// Runs `work` with the GIL released.
pub(crate) fn detached<T: Send>(
    py: Python<'_>,
    work: impl FnOnce() -> Result<T> + Send,
) -> PyResult<T> {
    let guarded = || {
        let outcome = catch_unwind(AssertUnwindSafe(work));
        outcome.unwrap_or_else(|panic| Err(Error::from_panic(ErrorKind::Internal, &*panic)))
    };
    py.detach(guarded).or_raise(py)
}

pub(crate) trait OrRaise<T> {
    fn or_raise(self, py: Python<'_>) -> PyResult<T>;
}

impl<T> OrRaise<T> for Result<T> {
    fn or_raise(self, py: Python<'_>) -> PyResult<T> {
        self.map_err(|error| to_python(py, &error))
    }
}

/// Lets Ctrl-C end a wait. Only Python's own threads can have a signal, and only they ask.
pub(crate) fn check_signals() -> Result<()> {
    if std::thread::current().name().is_some_and(|name| name.starts_with("batchwell")) {
        return Ok(());
    }
    Python::try_attach(|py| py.check_signals()).unwrap_or(Ok(())).map_err(Error::foreign)
}

/// A warning as it is shown, with its control codes escaped and without the queries of URLs.
#[pyfunction]
pub(crate) fn printable(text: &str) -> String {
    batchwell_column::text::message(text)
}
