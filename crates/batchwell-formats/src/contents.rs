//! What every format offers once a file is open.

use std::sync::Arc;

use batchwell_column::{Error, Kind, Result, error, text};
use batchwell_engine::ColumnOf;

use crate::{Array, Schema, Skipped, captures};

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
    /// Whether its values are codes of categories.
    pub is_category: bool,
    /// Whether its values are nested ones, as JSON.
    pub is_json: bool,
    /// The name of each axis, where the format has them.
    pub dimensions: Vec<String>,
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
        let (chunks, filters, is_category, is_json, dimensions) = Default::default();
        Self {
            name: name.into(),
            shape,
            kind,
            is_category,
            is_json,
            dimensions,
            chunks,
            filters,
            stored_bytes: 0,
            is_default,
        }
    }
}

/// What a file says around some of its columns.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Surroundings {
    /// The arrays that do not run along the rows. [`Contents::whole`] reads them.
    pub constants: Vec<String>,
    /// Those of the constants that label an axis of the columns, and so must agree across files.
    pub axes: Vec<String>,
    /// For each column, the names of its axes with the rows first.
    pub dimensions: Vec<Vec<String>>,
    /// The times or numbers that put the rows of several files in order.
    pub coordinate: Option<ColumnOf>,
}

/// An open file. Its errors leave the file's name to the caller.
pub trait Contents: Send + Sync {
    /// Everything that the file holds, readable or not.
    fn entries(&self) -> Vec<Entry>;

    /// The names that match a pattern with `*`.
    fn matches(&self, pattern: &str) -> Result<Vec<String>> {
        let mut entries = self.entries();
        entries.retain(|entry| captures(pattern, &entry.name).is_some());
        Ok(entries.into_iter().map(|entry| entry.name).collect())
    }

    /// The columns that are taken when none are named, where one that cannot be read is an error.
    fn default_columns(&self) -> Option<Vec<String>> {
        None
    }

    /// What the file's records hold, where the types of its columns come from their values.
    fn schema(&self) -> Option<&Schema> {
        None
    }

    /// Takes its types from what the records of all joined files hold.
    fn adopt(&mut self, _joint: &Arc<Schema>) {}

    /// The bad records that were left out, as far as they are listed, and how many there are.
    fn skipped(&self) -> (Vec<Skipped>, u64) {
        Default::default()
    }

    /// Arrays that are in the file but in no entry. [`Contents::array`] reads them.
    fn unlisted(&self) -> Vec<Entry> {
        Vec::new()
    }

    /// One array, with its stored values.
    fn array(&self, name: &str) -> Result<Array>;

    /// The named columns, in order. Their numbers of rows may differ.
    fn columns(&self, names: &[String]) -> Result<Vec<ColumnOf>> {
        let whole = |name: &String| self.array(name).map(|array| (array.whole(), array));
        Array::columns(names.iter().map(whole).collect::<Result<_>>()?)
    }

    /// Any entry with its first axis as the rows, and whether it is a single value, and so one row.
    fn whole(&self, name: &str) -> Result<(ColumnOf, bool)> {
        let array = self.array(name)?;
        Ok((ColumnOf::new(array.reader(array.whole())?, 0), array.shape().is_empty()))
    }

    /// What the file says around the named columns.
    fn surroundings(&self, _names: &[String]) -> Result<Surroundings> {
        Ok(Surroundings::default())
    }

    /// Whether the format is bare arrays, whose names and types mean only what their writer meant.
    /// In others, writers choose a type file by file, and joining files widens it.
    fn is_bare(&self) -> bool {
        true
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
