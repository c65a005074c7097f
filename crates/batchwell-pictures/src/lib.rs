//! Decoding pictures, and the operations on them.
//!
//! A [`Step`] is an operation as the user states it. A [`Job`] holds the steps for one picture with
//! their draws made, and runs them from any [`Source`]: a file, a cache or an array. The results do
//! not depend on the source, so a plan gives the same batches wherever its steps run.

mod blur;
mod codecs;
mod color;
mod convert;
mod file;
mod job;
mod orientation;
mod picture;
mod resize;
mod rows;
mod scratch;
mod sheet;
mod step;
mod write;

pub use codecs::{Chroma, HeldFrame, Planes};
pub use file::File;
pub use job::{Job, Source};
pub use picture::{Picture, Pixel, Rect, Size};
pub use resize::Filter;
pub use rows::{grouped, kind_of, values_of};
pub use scratch::Scratch;
pub use sheet::{contact_sheet, thumbnail};
pub use step::{Erased, Step};
