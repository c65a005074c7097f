//! What every format offers once a file is open.

use batchwell_column::{Error, Kind, Result, error, text};
use batchwell_engine::ColumnOf;

use crate::Array;

/// Something in a file that may serve as a column.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Entry {
    /// The name to ask for it by.
    pub name: String,
    /// Its shape, rows first. A single value has no rows, and the empty shape.
    pub shape: Vec<u64>,
    /// The type of one value, or why it cannot be read.
    pub kind: Result<Kind>,
    /// The shape of its chunks, if it has any.
    pub chunks: Option<Vec<u64>>,
    /// The filters that its chunks went through.
    pub filters: Vec<String>,
    /// Its bytes in the file.
    pub stored_bytes: u64,
    /// Whether it is taken when no columns are named.
    pub is_default: bool,
}

impl Entry {
    pub(crate) fn new(name: impl Into<String>, shape: Vec<u64>, kind: Result<Kind>) -> Self {
        let is_default = !shape.is_empty() || kind.is_err();
        let (chunks, filters) = Default::default();
        Self { name: name.into(), shape, kind, chunks, filters, stored_bytes: 0, is_default }
    }
}

/// An open file. Its errors leave the file's name to the caller.
pub trait Contents: Send + Sync {
    /// Everything that the file holds, readable or not.
    fn entries(&self) -> Vec<Entry>;

    /// One array, with its stored values.
    fn array(&self, name: &str) -> Result<Array>;

    /// The named columns, in order. Their numbers of rows may differ.
    fn columns(&self, names: &[String]) -> Result<Vec<ColumnOf>> {
        let whole = |name: &String| self.array(name).map(|array| (array.whole(), array));
        Array::columns(names.iter().map(whole).collect::<Result<_>>()?)
    }
}

/// The error for a name that a file does not have.
pub(crate) fn no_such_column(name: &str, contents: &dyn Contents) -> Error {
    let mut known: Vec<String> = contents.entries().into_iter().map(|entry| entry.name).collect();
    // In a long list, the likeliest intended names come first.
    let lower = name.to_lowercase();
    known.sort_by_key(|known| !known.to_lowercase().contains(&lower));
    match known.is_empty() {
        true => error!(Key, "there is no column {name:?}; the file holds no arrays"),
        false => error!(Key, "there is no column {name:?}; the file has {}", text::names(known)),
    }
}
