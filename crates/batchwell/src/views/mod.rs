//! Views: datasets that are made of another's rows, with no copy of the data.

mod groups;
mod part_codes;

mod split;
mod subset;

pub(crate) use groups::Groups;
pub(crate) use part_codes::PartCodes;

pub use split::{Shares, SplitOptions};

