//! Readers made of readers.

mod beside;
mod end_to_end;

pub use beside::{Beside, ColumnOf};
pub use end_to_end::EndToEnd;
