//! The values of the options that formats look at. `declared` has their names, types and help.

use std::{collections::HashMap, path::PathBuf, sync::Arc};

use batchwell_column::{DType, Result, ensure};

use super::text_options::TextOptions;
use crate::Axis;

/// What a column is to be read as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs)]
pub enum Hint {
    Number(DType),
    Text,
    Json,
    /// Text where the file has no types of its own, as in CSV, and otherwise the stored type.
    Cells,
}

/// Indices as a Python slice gives them: a negative one counts from the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slice {
    /// The first index; 0 by default.
    pub start: Option<i64>,
    /// The index after the last; the length by default.
    pub stop: Option<i64>,
    /// The distance between indices, at least 1.
    pub step: u64,
}

impl From<std::ops::Range<i64>> for Slice {
    fn from(range: std::ops::Range<i64>) -> Self {
        Self { start: Some(range.start), stop: Some(range.end), step: 1 }
    }
}

impl Slice {
    /// The part of a whole axis.
    pub(crate) fn of(self, axis: Axis) -> Result<Axis> {
        ensure!(self.step > 0, Value, "its step must be at least 1");
        let index = |given: i64| {
            if given < 0 {
                axis.len.saturating_add_signed(given)
            } else {
                axis.len.min(given as u64)
            }
        };
        let (start, stop) = (self.start.map_or(0, index), self.stop.map_or(axis.len, index));
        ensure!(
            start < stop,
            Value,
            "it takes none of the {} indices; a slice counts indices, not coordinates",
            axis.len
        );
        Ok(Axis { start, step: self.step, len: (stop - start).div_ceil(self.step), ..axis })
    }
}

/// A value of a coordinate. A date is ISO 8601 text, which may stop after any of its parts.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(untagged)]
#[expect(missing_docs)]
pub enum Coordinate {
    Number(f64),
    Text(String),
}

impl From<f64> for Coordinate {
    fn from(number: f64) -> Self {
        Self::Number(number)
    }
}

impl From<&str> for Coordinate {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

/// A part of a dimension, by the values of its coordinate.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Selector {
    /// One value, which drops the axis.
    One(Coordinate),
    /// These values, in this order.
    List(Vec<Coordinate>),
    /// The values between two ends, which are included, in the order of the file.
    Range(Option<Coordinate>, Option<Coordinate>),
}

/// The options that formats look at.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FormatOptions {
    /// The format to read the files as, whatever they look like.
    pub format: Option<String>,
    /// Folders that links in a file may lead into, beside the file's own.
    pub allow_folders: Vec<PathBuf>,
    /// The budget for building a copy or an index.
    pub memory_bytes: u64,
    /// NetCDF: the dimension that counts rows.
    pub dim: Option<String>,
    /// NetCDF: the part of each named dimension to take.
    pub region: Vec<(String, Slice)>,
    /// NetCDF: the part of each named dimension to take, by coordinate.
    pub coords: Vec<(String, Selector)>,
    /// NetCDF: whether the fields do not change in time, so that a time axis of one step is dropped.
    pub is_static: bool,
    /// NetCDF: whether to give stored values, with no CF decoding.
    pub undecoded: bool,
    /// AnnData and 10x: the column of `var` that names the genes, in place of its index.
    pub genes_by: Option<String>,
    /// Whether plain text, and a file of no known format, is an edge list.
    pub expects_edges: bool,
    /// Whether some column is asked for as pictures or sound, which `on_error` then applies to.
    pub expects_media: bool,
    /// The columns that are asked for as pictures, by the name in the file.
    pub images: Vec<(String, batchwell_column::media::Image)>,
    /// For text formats.
    pub text: TextOptions,
    /// The types that are asked for, by the name in the file. They guide formats whose types are found.
    pub types: Vec<(String, Hint)>,
    /// The last of `types` for each name. An [`Opener`](crate::Opener) fills it in.
    pub(super) hints: Arc<HashMap<String, Hint>>,
}

impl Default for FormatOptions {
    fn default() -> Self {
        let (format, allow_folders, dim, region, undecoded, genes_by, text, types) =
            Default::default();
        Self {
            format,
            allow_folders,
            memory_bytes: 256 << 20,
            dim,
            region,
            coords: Vec::new(),
            is_static: false,
            undecoded,
            genes_by,
            expects_edges: false,
            expects_media: false,
            images: Vec::new(),
            text,
            types,
            hints: Arc::default(),
        }
    }
}

impl FormatOptions {
    pub(crate) fn hint(&self, name: &str) -> Option<Hint> {
        self.given_hint(name).filter(|hint| *hint != Hint::Cells)
    }

    /// The hint for a file that has no types of its own.
    pub(crate) fn hint_for_cells(&self, name: &str) -> Option<Hint> {
        self.given_hint(name).map(|hint| if hint == Hint::Cells { Hint::Text } else { hint })
    }

    fn given_hint(&self, name: &str) -> Option<Hint> {
        self.hints.get(name).copied()
    }
}
