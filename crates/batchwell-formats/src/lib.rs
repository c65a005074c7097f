//! File formats. Each has a module that builds its index and makes its column readers, and a line
//! in `registry.rs`.
//!
//! `format` has the traits and options that all formats share. `containers`, `tables`, `text` and
//! `conventions` have the formats, and `members` those whose rows are whole files. `array`, `columnar` and `sparse` have the readers that they reuse.

mod array;
mod attribute;
mod bytes;
mod columnar;
mod compressed;
mod containers;
mod conventions;
mod filters;
mod format;
mod members;
mod pattern;
mod registry;
mod sparse;
mod stored_error;
mod tables;
mod text;
mod tokens;
mod unpacked;
mod video;
mod zip_directory;

pub use array::{Array, Axis};
pub use attribute::{Attribute, Attributes};
pub use containers::zarr::MARKERS as ZARR_MARKERS;
pub use conventions::cf::{Labels, ModelTime};
#[cfg(fuzzing)]
pub use filters::undo_filter;
pub use format::{
    Accessor, Declaration, OptionKind, OptionScope, OptionSpec, is_choice, path_from_value,
    path_to_value,
};
pub use format::{
    Contents, Coordinate, CoordinatesAndConstants, Entry, FormatOptions, Header, Hint,
    InferredTypes, Opener, Selector, Skipped, Slice, Stream, TextOptions, extension,
};
pub use members::{AUDIO, IMAGES, encoded_cells};
pub use pattern::captures;
pub use registry::{
    OpenedFile, format_names, is_named_as_archive, is_named_as_data, is_named_as_scan,
    is_named_as_text, is_named_as_video, may_be_zarr,
};
pub use tables::arrow::from_arrow;
pub use unpacked::{Unpacked, UnpackedWriter};
pub use video::{LEROBOT, VIDEO};
