//! The reader trait, and the pipeline that turns a reader and an order into batches.
//!
//! Nothing here knows a file format. A format implements [`ColumnReader`]: it asks a [`Context`]
//! for the blocks that some rows need, as often as it has to, and writes the rows to an
//! [`Output`]. Caching, read merging, prefetch and the memory budget happen around it.
//! `tests/seams.rs` has a whole reader, and runs it through a [`Pipeline`].

mod budget;
mod cache;
mod compose;
mod context;
mod cost;
mod fetch;
mod fingerprint;
mod output;
mod pick;
mod pipeline;
mod reader;
mod scan;
mod stretches;

pub use budget::{Plan, choose_order};
pub use cache::{BlockCache, Claim, Shelf, ShelfId};
pub use compose::{
    Beside, ColumnOf, EndToEnd, InMemory, MapRows, Mapped, OneRow, Selection, Subset, stack,
};
pub use context::{Context, Counters, Resources, Runtime, Stats};
pub use cost::{Cost, Peak};
pub use fetch::{BlockSink, IN_PLACE_BYTES, Request};
pub use fingerprint::Fingerprint;
pub use futures_util::future::BoxFuture;
pub use output::{Held, Output};
pub use pick::{Pick, Picks};
pub use pipeline::{Batch, Pipeline, Sampler, Source, Stage};
pub use reader::{
    ColumnReader, Reader, Target, Wanted, check_fit, hold_as_served, read_columns, read_held,
    read_only,
};
pub use scan::Scanner;
