//! The one error type. Its kind decides the Python exception and the CLI's exit code.

use std::{any::Any, fmt, io, sync::Arc};

/// A result whose error is batchwell's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, broadly.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A file does not exist.
    NotFound,
    /// A file may not be read.
    Permission,
    /// Any other failure of the operating system.
    Io,
    /// A file is damaged, or uses a feature that is not supported.
    Format,
    /// Data changed since it was opened, or since a state was saved.
    Stale,
    /// A row is out of range.
    Index,
    /// A column or key does not exist.
    Key,
    /// An argument has a wrong value.
    Value,
    /// An argument or column has a wrong type.
    Type,
    /// Memory could not be had.
    Memory,
    /// Training gave a number that is not finite.
    Diverged,
    /// The caller's own code failed; see [`Error::foreign_cause`].
    Foreign,
    /// A bug in batchwell.
    Internal,
}

type Cause = Arc<dyn std::error::Error + Send + Sync>;

/// An error whose message names the file, the place and, where there is one, the fix.
#[derive(Clone)]
pub struct Error(Box<Inner>);

#[derive(Clone)]
struct Inner {
    kind: ErrorKind,
    message: String,
    cause: Option<Cause>,
}

impl Error {
    /// An error of the given kind.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Inner { kind, message: message.into(), cause: None }))
    }

    /// Carries an error of the caller's through the loader unchanged.
    pub fn foreign(cause: impl std::error::Error + Send + Sync + 'static) -> Self {
        let message = "the caller's code failed".into();
        Self(Box::new(Inner { kind: ErrorKind::Foreign, message, cause: Some(Arc::new(cause)) }))
    }

    /// The error for a caught panic.
    pub fn from_panic(kind: ErrorKind, panic: &(dyn Any + Send)) -> Self {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or_else(|| panic.downcast_ref::<&str>().copied()).unwrap_or("a panic");
        Self::new(kind, format!("unexpected failure: {text}"))
    }

    /// What went wrong, broadly.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The error that was given to [`Error::foreign`].
    pub fn foreign_cause<E: std::error::Error + 'static>(&self) -> Option<&E> {
        self.0.cause.as_ref()?.downcast_ref()
    }

    /// Puts the place where it happened before the message.
    pub fn at(mut self, place: impl fmt::Display) -> Self {
        self.0.message = format!("{place}: {}", self.0.message);
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} error: {}", self.0.kind, self.0.message)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.cause.as_deref().map(|cause| cause as _)
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        match error.downcast::<Error>() {
            Ok(ours) => ours,
            Err(error) => {
                let kind = match error.kind() {
                    io::ErrorKind::NotFound => ErrorKind::NotFound,
                    io::ErrorKind::PermissionDenied => ErrorKind::Permission,
                    io::ErrorKind::OutOfMemory => ErrorKind::Memory,
                    _ => ErrorKind::Io,
                };
                Self::new(kind, error.to_string())
            }
        }
    }
}

/// Adds the place to the error of a result.
pub trait Context<T> {
    /// Puts `place()` before the error's message.
    fn at<P: fmt::Display>(self, place: impl FnOnce() -> P) -> Result<T>;
}

impl<T, E: Into<Error>> Context<T> for Result<T, E> {
    fn at<P: fmt::Display>(self, place: impl FnOnce() -> P) -> Result<T> {
        self.map_err(|error| error.into().at(place()))
    }
}

/// Makes an [`Error`]: `error!(Format, "bad {thing}")`.
#[macro_export]
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::Error::new($crate::ErrorKind::$kind, format!($($message)+))
    };
}

/// Returns an [`Error`].
#[macro_export]
macro_rules! bail {
    ($($error:tt)+) => { return Err($crate::error!($($error)+)) };
}

/// Returns an [`Error`] unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($error:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            $crate::bail!($($error)+);
        }
    };
}
