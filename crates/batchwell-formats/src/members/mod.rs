//! Formats whose rows are made of whole files: folders of pictures or sound, the samples of tar and
//! zip archives, and the files or encoded bytes that the cells of a table hold.

mod archive;
mod cells;
mod folder;
mod form;
mod names;
mod reader;
mod samples;
mod tar;
mod zip;

pub use cells::encoded_cells;
pub use folder::{AUDIO, IMAGES};
pub(crate) use folder::{AUDIO_FILES, IMAGE_FILES, format_of};
pub(crate) use tar::TAR;
pub(crate) use zip::{ZIP, is_zip_of_samples};
