//! What every format offers once a file is open.

use std::{any::Any, sync::Arc};

use batchwell_column::{Error, Kind, Result, error, media::Media, text};
use batchwell_engine::ColumnOf;
use serde::Serialize;

use crate::{Array, captures};

/// An array or field in a file that may serve as a column.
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
    /// Whether its values are pictures or sound.
    pub media: Option<Media>,
    /// The name of each axis, where the format has them.
    pub dimensions: Vec<String>,
    /// The shape of its chunks, if it has any.
    pub chunks: Option<Vec<u64>>,
    /// The filters that its chunks went through.
    pub filters: Vec<String>,
    /// Its bytes in the file.
    pub stored_bytes: u64,
    /// Whether `stored_bytes` is 0 only because its chunks were not listed.
    pub is_size_unknown: bool,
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
            media: None,
            dimensions,
            chunks,
            filters,
            stored_bytes: 0,
            is_size_unknown: false,
            is_default,
        }
    }
}

/// The coordinates and constant arrays that a file has beside some of its columns.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct CoordinatesAndConstants {
    /// The arrays that do not run along the rows. [`Contents::whole`] reads them.
    pub constants: Vec<String>,
    /// Those of the constants that label an axis of the columns, and so must agree across files.
    pub axes: Vec<String>,
    /// For each column, the names of its axes with the rows first.
    pub dimensions: Vec<Vec<String>>,
    /// The times or numbers that put the rows of several files in order.
    pub coordinate: Option<ColumnOf>,
    /// The same coordinate, with the values and the type that it is served with.
    pub served_coordinate: Option<ColumnOf>,
    /// The dimension that counts the rows.
    pub row_dimension: Option<String>,
    /// The column that names each row, such as the barcodes of cells.
    pub row_names: Option<String>,
}

/// A bad record that was left out.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Skipped {
    /// The path from the root.
    pub file: Arc<str>,
    /// The line on which it starts or goes wrong, counted from 1.
    pub line: u64,
    /// What is wrong with it.
    pub reason: String,
}

/// The types that a format inferred from the values of one or more files.
pub trait InferredTypes: Any + Send + Sync {
    /// Whether `other` comes from the same format, so that the two can be merged.
    fn is_like(&self, other: &dyn InferredTypes) -> bool;

    /// Widens these types so that they also hold the values that `other` was inferred from.
    fn merge_from(&mut self, other: &dyn InferredTypes);

    /// A copy that can be merged into.
    fn boxed(&self) -> Box<dyn InferredTypes>;

    /// These types as bytes, for the cache.
    fn saved(&self) -> Vec<u8>;

    /// The types in `saved`, which are of the same format as these.
    fn restored(&self, saved: &[u8]) -> Option<Arc<dyn InferredTypes>>;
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

    /// The types of the file's columns, if the format infers them from the values.
    fn inferred_types(&self) -> Option<&dyn InferredTypes> {
        None
    }

    /// Replaces the file's own inferred types with those that hold the values of all joined files.
    fn adopt(&mut self, _joint: &Arc<dyn InferredTypes>) {}

    /// Columns that the file describes and does not store, such as a pandas range index. They are
    /// taken by default only if another file stores them.
    fn implicit_columns(&self) -> Vec<ColumnOf> {
        Vec::new()
    }

    /// Whether the file serves this column only because another file has it.
    fn borrows(&self, _name: &str) -> bool {
        false
    }

    /// How many samples of an archive have no member for this column.
    fn absent_members(&self, _name: &str) -> u64 {
        0
    }

    /// The bad records that were left out, up to the limit of the list, and their total number.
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

    /// Reads any entry with its first axis as the rows. The flag is true for a single value, which is one row.
    fn whole(&self, name: &str) -> Result<(ColumnOf, bool)> {
        let array = self.array(name)?;
        Ok((ColumnOf::new(array.reader(array.whole())?, 0), array.shape().is_empty()))
    }

    /// The names of the axes that [`Contents::whole`] gives, if the format has them.
    fn axis_names(&self, _name: &str) -> Option<Vec<String>> {
        None
    }

    /// Reads an array of trajectories by steps, with a row for each step.
    fn steps(&self, name: &str) -> Result<ColumnOf> {
        self.array(name)?.steps()
    }

    /// The coordinates and constants that go with the named columns.
    fn coordinates_and_constants(&self, _names: &[String]) -> Result<CoordinatesAndConstants> {
        Ok(CoordinatesAndConstants::default())
    }

    /// True for plain array containers, such as HDF5. Joining such files never widens a column's type.
    fn is_plain_container(&self) -> bool {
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
