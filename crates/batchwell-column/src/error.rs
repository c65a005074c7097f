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

/// The specific cause of an error, for code that must tell it from others of the same kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reason {
    /// The file may be intact, but it uses a feature that batchwell does not read.
    Unsupported,
    /// A link in the file leads outside the folders that the caller allows.
    LinkNotAllowed,
    /// Text that should be UTF-8 is not.
    NotUtf8,
    /// Rows do not fit a part of the memory budget. A loader handles this itself, by reading fewer.
    OverBudget,
}

/// A part of a file, such as one column, that error messages name.
#[derive(Clone, Debug, Default)]
pub struct Location {
    file: Arc<str>,
    part: String,
}

impl Location {
    /// The `part` of `file`. A message starts with both.
    pub fn new(file: &str, part: impl fmt::Display) -> Self {
        Self { file: file.into(), part: part.to_string() }
    }

    /// The column or array `name` of `file`.
    pub fn of_column(file: &str, name: &str) -> Self {
        Self::new(file, format_args!("{name:?}"))
    }

    /// A narrower location: this one, followed by a comma and `detail`.
    pub fn and(&self, detail: impl fmt::Display) -> Self {
        Self { file: self.file.clone(), part: format!("{}, {detail}", self.part) }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.file, self.part)
    }
}

type Cause = Arc<dyn std::error::Error + Send + Sync>;

/// An error whose message names the file, the place and, where there is one, the fix.
#[derive(Clone)]
pub struct Error(Box<Inner>);

#[derive(Clone)]
struct Inner {
    kind: ErrorKind,
    message: String,
    reason: Option<Reason>,
    file: Option<Arc<str>>,
    suggested_options: Vec<&'static str>,
    cause: Option<Cause>,
}

impl Error {
    /// An error of the given kind.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let (reason, file, suggested_options, cause) = Default::default();
        Self(Box::new(Inner {
            kind,
            message: message.into(),
            reason,
            file,
            suggested_options,
            cause,
        }))
    }

    /// Carries an error of the caller's through the loader unchanged.
    pub fn foreign(cause: impl std::error::Error + Send + Sync + 'static) -> Self {
        let mut error = Self::new(ErrorKind::Foreign, "the caller's code failed");
        error.0.cause = Some(Arc::new(cause));
        error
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

    /// The specific cause, if it is one that [`Reason`] lists.
    pub fn reason(&self) -> Option<Reason> {
        self.0.reason
    }

    /// The file that the error is about. Where one file links to another, it is the linked one.
    pub fn file(&self) -> Option<&str> {
        self.0.file.as_deref()
    }

    /// The options that the message advises, by their Python names, such as `encoding`.
    pub fn suggested_options(&self) -> &[&'static str] {
        &self.0.suggested_options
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

    /// Puts the name of the file before the message, and records it.
    pub fn in_file(self, file: impl fmt::Display) -> Self {
        let file = file.to_string();
        self.at(&file).about_file(&file)
    }

    /// Puts the file and the part of it before the message, and records the file.
    pub fn located(self, location: &Location) -> Self {
        self.at(&location.part).in_file(&location.file)
    }

    /// Records the file of an error whose message already names it.
    pub fn about_file(mut self, file: &str) -> Self {
        self.0.file.get_or_insert_with(|| file.into());
        self
    }

    /// Records the specific cause.
    pub fn because(mut self, reason: Reason) -> Self {
        self.0.reason = Some(reason);
        self
    }

    /// Records options that the message advises.
    pub fn suggesting(mut self, options: &[&'static str]) -> Self {
        for option in options {
            if !self.0.suggested_options.contains(option) {
                self.0.suggested_options.push(option);
            }
        }
        self
    }

    /// Takes over the reason, file and suggested options of an error that the message quotes.
    pub fn with_details_of(mut self, quoted: &Self) -> Self {
        self.0.reason = self.0.reason.or(quoted.0.reason);
        self.0.file = self.0.file.take().or_else(|| quoted.0.file.clone());
        self.suggesting(&quoted.0.suggested_options)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&crate::text::message(&self.0.message))
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} error: {self}", self.0.kind)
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

    /// Puts the name of the file before the error's message, and records it.
    fn in_file<F: fmt::Display>(self, file: impl FnOnce() -> F) -> Result<T>;
}

impl<T, E: Into<Error>> Context<T> for Result<T, E> {
    fn at<P: fmt::Display>(self, place: impl FnOnce() -> P) -> Result<T> {
        self.map_err(|error| error.into().at(place()))
    }

    fn in_file<F: fmt::Display>(self, file: impl FnOnce() -> F) -> Result<T> {
        self.map_err(|error| error.into().in_file(file()))
    }
}

/// Makes an [`Error`]: `error!(Format, "bad {thing}")`.
///
/// Any of `reason = Unsupported`, `file = name`, `location = &location`, `suggest = ["dim"]` and
/// `from = &quoted` may come before the message. They call [`Error::because`], [`Error::in_file`],
/// [`Error::located`], [`Error::suggesting`] and [`Error::with_details_of`], from last to first.
#[macro_export]
macro_rules! error {
    ($kind:ident, reason = $reason:ident, $($rest:tt)+) => {
        $crate::error!($kind, $($rest)+).because($crate::Reason::$reason)
    };
    ($kind:ident, file = $file:expr, $($rest:tt)+) => {
        $crate::error!($kind, $($rest)+).in_file(&$file)
    };
    ($kind:ident, location = $location:expr, $($rest:tt)+) => {
        $crate::error!($kind, $($rest)+).located($location)
    };
    ($kind:ident, suggest = $options:expr, $($rest:tt)+) => {
        $crate::error!($kind, $($rest)+).suggesting(&$options)
    };
    ($kind:ident, from = $quoted:expr, $($rest:tt)+) => {
        $crate::error!($kind, $($rest)+).with_details_of($quoted)
    };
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
