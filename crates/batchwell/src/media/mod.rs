//! Decodes the columns of pictures and sound. They stay encoded in readers, views and shuffle
//! windows, and are decoded last, when a batch is made.

mod batch;
mod column;
mod pictures;
mod pixel_cache;
mod probe;
mod sounds;

pub(crate) use batch::{BatchDecoder, Failure};
pub(crate) use column::{cells_of, decoded_column, served};
pub(crate) use probe::probed;
