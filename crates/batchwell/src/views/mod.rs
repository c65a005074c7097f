//! Views: datasets that are made of another's rows, with no copy of the data.

mod episodes;
mod filter;
mod filter_categories;
mod join;
mod keys;
mod part_codes;
mod patches;
mod split;
mod stack;
mod stratify;
mod subset;
mod windows;

pub use episodes::Episodes;
pub(crate) use filter::Comparable;
pub use filter::{Comparison, Condition};
pub use join::Join;
pub(crate) use part_codes::{EPISODE, PartCodes, STEP};
pub use patches::Patches;
pub(crate) use split::deal_groups;
pub use split::{Shares, SplitOptions};
pub use stack::Stack;
pub use windows::Windows;
