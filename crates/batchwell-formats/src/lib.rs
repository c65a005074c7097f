//! File formats. Each has a folder that builds its index and makes its column readers, and a line
//! in the registry. Formats that store N-dimensional arrays share one reader, in `array`.

mod anndata;
mod array;
mod attribute;
mod bytes;
mod contents;
mod filters;
mod hdf5;
mod netcdf;
mod npy;
mod opener;
mod options;
mod registry;
mod sparse;
mod unpacked;

pub use array::{Array, Axis};
pub use attribute::{Attribute, Attributes};
pub use contents::{Contents, Entry, Surroundings};
pub use opener::Opener;
pub use options::{FormatOptions, Slice};
pub use registry::{OpenedFile, format_names, has_known_extension};
