//! Readers made of readers.

mod arranged;
mod beside;
mod end_to_end;
mod flat_rows;
mod in_memory;
mod mapped;
mod one_row;
mod repeated;
mod selection;
mod subset;

pub use arranged::{Arranged, Placement};
pub use beside::Beside;
pub use end_to_end::EndToEnd;
pub use flat_rows::FlatRows;
pub use in_memory::InMemory;
pub use mapped::{MapRows, Mapped};
pub use one_row::{OneRow, stack};
pub use repeated::Repeated;
pub use selection::Selection;
pub use subset::Subset;
