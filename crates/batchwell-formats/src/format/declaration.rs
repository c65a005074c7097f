//! How an option of `open` is declared. The command line, the Python package, recipes and index keys
//! are all derived from these declarations.
//!
//! Values travel as JSON, in the form that each [`OptionKind`] documents. Python's pickles and Rust's
//! recipes store that form, so it never changes.

use std::path::{Path, PathBuf};

use serde_json::Value;

/// The type of an option's value. It decides how Python checks the value, and how a flag spells it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(tag = "kind", content = "detail", rename_all = "snake_case")]
#[non_exhaustive]
pub enum OptionKind {
    /// `true` or `false`.
    Boolean,
    /// A number of bytes. The Python package refuses fewer than this many.
    Bytes(u64),
    /// A string.
    Text,
    /// A list of strings.
    Texts,
    /// A string of one character.
    Character,
    /// One of these strings.
    Choice(&'static [&'static str]),
    /// A path or a URL, as [`path_to_value`] writes it.
    Path,
    /// A list of paths.
    Paths,
    /// A list of `[new name, name in the file]`.
    Columns,
    /// A list of `[column, type]`. A type is its name, or `[categories, "error" or "missing", whether they are ordered]`.
    Types,
    /// A list of `[name, value]`, whose values may be secrets.
    Settings,
    /// A list of `[dimension, start, stop, step]`, where `start` and `stop` may be null.
    Region,
    /// A list of `[dimension, "one" or "list" or "range", values]`. A range has two, which may be null.
    Coords,
    /// `"intersection"`, `"union"`, the name of a mask or a list of names.
    Genes,
    /// `true`, `false` or a list of names.
    Header,
    /// A list of `[first line, line after the last]`.
    Lines,
    /// A list of `[name, whether it is sparse, length]`.
    Streams,
}

/// Everything that is known about an option of `open`, apart from where its value is kept.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct OptionSpec {
    /// Its name in Python, which messages use too.
    pub name: &'static str,
    /// The type of its value.
    pub kind: OptionKind,
    /// One line of help for the command line.
    pub help: &'static str,
    /// The formats that take it. If this is empty, no format refuses it.
    pub formats: &'static [&'static str],
    /// Where users can give it.
    pub scope: OptionScope,
    /// The heading that the command line's help lists it under.
    pub heading: Option<&'static str>,
    /// Its flag, where that is not the name with hyphens. A choice may have a flag for each of its
    /// words; `|` then stands between the flags, and between their lines of help.
    pub long_flag: Option<&'static str>,
    /// Its one-letter flag.
    pub short_flag: Option<char>,
    /// What stands for its value in the command line's help, where that is not the name in capitals.
    pub value_name: Option<&'static str>,
    /// What stands for its value in the command line's advice, where that differs from the help.
    pub advised_value: Option<&'static str>,
}

/// Where users can give an option.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum OptionScope {
    /// Wherever files are opened.
    Files,
    /// Only where files become a dataset, and so not in commands such as `inspect`.
    Dataset,
    /// Nowhere: batchwell sets it, and pickles and recipes store it.
    Internal,
}

/// What an option changes among the things that are saved in the cache.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Effect {
    Nothing,
    /// The values of columns, and so packed copies and statistics.
    Values,
    /// The index of a file, and so the values too.
    Index,
}

/// Reads and writes one option's value in a `T`. [`option_field!`](crate::option_field) makes the usual one.
pub struct Accessor<T> {
    /// Gives the value, which is null if there is none.
    pub get: fn(&T) -> Value,
    /// Replaces the value.
    pub set: fn(&mut T, Value) -> serde_json::Result<()>,
}

/// The [`Accessor`] of a field that holds the option's value as it is.
#[macro_export]
macro_rules! option_field {
    ($($field:ident).+) => {
        $crate::Accessor {
            get: |options| serde_json::json!(options.$($field).+),
            set: |options, value| {
                serde_json::from_value(value).map(|value| options.$($field).+ = value)
            },
        }
    };
}

/// An option whose value is kept in a `T`.
pub struct Declaration<T> {
    /// What users see of it.
    pub spec: OptionSpec,
    /// How its value is read and written.
    pub accessor: Accessor<T>,
    pub(crate) effect: Effect,
}

impl<T> Declaration<T> {
    /// An option that every format accepts, and that changes nothing in the cache.
    pub const fn new(name: &'static str, kind: OptionKind, accessor: Accessor<T>) -> Self {
        let spec = OptionSpec {
            name,
            kind,
            help: "",
            formats: &[],
            scope: OptionScope::Files,
            heading: None,
            long_flag: None,
            short_flag: None,
            value_name: None,
            advised_value: None,
        };
        Self { spec, accessor, effect: Effect::Nothing }
    }

    /// Sets [`OptionSpec::help`].
    pub const fn help(self, help: &'static str) -> Self {
        Self { spec: OptionSpec { help, ..self.spec }, ..self }
    }

    /// Sets [`OptionSpec::scope`].
    pub const fn scope(self, scope: OptionScope) -> Self {
        Self { spec: OptionSpec { scope, ..self.spec }, ..self }
    }

    /// Sets [`OptionSpec::heading`].
    pub const fn heading(self, heading: &'static str) -> Self {
        Self { spec: OptionSpec { heading: Some(heading), ..self.spec }, ..self }
    }

    /// Sets [`OptionSpec::long_flag`].
    pub const fn long_flag(self, flag: &'static str) -> Self {
        Self { spec: OptionSpec { long_flag: Some(flag), ..self.spec }, ..self }
    }

    /// Sets [`OptionSpec::short_flag`].
    pub const fn short_flag(self, flag: char) -> Self {
        Self { spec: OptionSpec { short_flag: Some(flag), ..self.spec }, ..self }
    }

    /// Sets [`OptionSpec::value_name`].
    pub const fn value_name(self, name: &'static str) -> Self {
        Self { spec: OptionSpec { value_name: Some(name), ..self.spec }, ..self }
    }

    /// Sets [`OptionSpec::advised_value`].
    pub const fn advised_value(self, value: &'static str) -> Self {
        Self { spec: OptionSpec { advised_value: Some(value), ..self.spec }, ..self }
    }

    /// Makes every other format refuse the option.
    pub(crate) const fn only_for(self, formats: &'static [&'static str]) -> Self {
        Self { spec: OptionSpec { formats, ..self.spec }, ..self }
    }

    /// Puts the option in the keys of what it changes.
    pub(crate) const fn changes(self, effect: Effect) -> Self {
        Self { effect, ..self }
    }
}

/// A path as an option's value: a string, or serde's form of an `OsString` if it is not UTF-8.
pub fn path_to_value(path: &Path) -> Value {
    path.to_str().map_or_else(|| serde_json::json!(path.as_os_str()), Value::from)
}

/// The inverse of [`path_to_value`].
pub fn path_from_value(value: Value) -> serde_json::Result<PathBuf> {
    match value {
        Value::String(text) => Ok(text.into()),
        other => serde_json::from_value::<std::ffi::OsString>(other).map(PathBuf::from),
    }
}

/// Reads the value of an [`OptionKind::Choice`], and says whether it is `word`.
pub fn is_choice(value: Value, word: &str) -> serde_json::Result<bool> {
    Ok(serde_json::from_value::<Option<String>>(value)?.as_deref() == Some(word))
}
