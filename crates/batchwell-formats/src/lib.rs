//! File formats. Each has a folder that builds its index and makes its column readers, and a line
//! in the registry. Formats that store N-dimensional arrays share one reader, in `array`.

mod anndata;
mod array;
mod arrow;
mod attribute;
mod bytes;
mod contents;
mod decoded;
mod filters;
mod hdf5;
mod netcdf;
mod npy;
mod opener;
mod options;
mod parquet;
mod pattern;
mod records;
mod registry;
mod sparse;
mod unpacked;

pub use array::{Array, Axis};
pub use arrow::from_arrow;
pub use attribute::{Attribute, Attributes};
pub use contents::{Contents, Entry, Surroundings};
#[cfg(fuzzing)]
pub use filters::undo_filter;
pub use opener::Opener;
pub use options::{FormatOptions, Hint, Slice};
pub use pattern::captures;
pub use records::{Header, Schema, Skipped, Stream, TextOptions};
pub use registry::{OpenedFile, data_files, format_names, is_named_as_text};
