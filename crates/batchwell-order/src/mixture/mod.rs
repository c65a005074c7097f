//! The order of a mixture: which source each row of a step comes from, and which of its rows that is.
//!
//! A [`Pattern`](pattern::Pattern) gives each place of an endless line to a source. At step `k`, rank
//! `r` takes the `k + r`th batch of the line. So a step over all ranks is one piece of the line, and
//! so are all steps of one rank: both follow the weights. Each draw from a source is then the next
//! row of the rank's share of that source's current pass.

mod draws;
mod passes;
mod pattern;

pub use draws::Draws;
pub use passes::{SourcePass, SourceShare};
