//! The reader trait, and the pipeline that turns a reader and an order into batches.
//!
//! Nothing here knows a file format. A format implements [`ColumnReader`]: it asks
//! [`Context::blocks`] for the blocks that some rows need, as often as it has to, and writes the rows to an
//! [`Output`]. Caching, read merging, prefetch and the memory budget happen around it.
//! `tests/engine/pipeline.rs` has a whole reader, and runs it through a [`Pipeline`].

mod blocks;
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
mod stage;
mod stripes;
mod tasks;

pub use blocks::{BlockSource, Caches, DiskBlocks, MemoryCache, Miss, WantedBlock};
pub use budget::{Plan, choose_order};
pub use cache::{BlockCache, BlockSeries, Claim};
pub use compose::{
    Arranged, Beside, EndToEnd, FlatRows, InMemory, MapRows, Mapped, OneRow, Placement, Repeated,
    Selection, Subset, stack,
};
pub use context::{Context, Counters, Resources, Runtime, Stats};
pub use cost::{Cost, Dictionaries, Peak};
pub use fetch::{BlockSink, IN_PLACE_BYTES, Request};
pub use fingerprint::Fingerprint;
pub use futures_util::future::BoxFuture;
pub use output::{Buffered, Gathering, Output};
pub use pick::{Pick, Picks, Rest};
pub use pipeline::{Batch, Overflow, Pipeline, Sampler, Source, Stage};
pub use reader::{
    ColumnOf, ColumnReader, Flat, Reader, Target, Wanted, check_fit, hold_as_served, read_buffered,
    read_columns, read_only,
};
pub use scan::Scanner;
pub use stage::{RowStage, StageCost, Staged};
