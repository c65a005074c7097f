//! Shuffled, repeatable, resumable, rank-sharded batches, straight from the files that you have.
//!
//! ```no_run
//! use batchwell::{Loader, LoaderOptions, Open, Shuffle};
//!
//! let dataset = Open::new().columns(["x", "y"]).dataset("train.h5")?;
//! let loader = Loader::new(&dataset, LoaderOptions::new(256).shuffle(Shuffle::Auto))?;
//! for batch in &loader {
//!     let batch = batch?;
//!     println!("{} rows, labels {:?}", batch.rows.len(), batch.values::<i64>("y")?);
//! }
//! let state = loader.state()?.to_json();
//! # Ok::<(), batchwell::Error>(())
//! ```
//!
//! `examples/resume.rs` runs as it is.

mod array;
mod constants;
mod dataset;
mod graph;
mod labels;
mod loader;
mod memory;
mod open;
mod packing;
mod reading;
mod saved;
mod stats;
mod train;
mod value;
mod verify;
mod views;

pub use array::{Array, Indices};
pub use batchwell_column::{
    Buffer, Column, DType, Dense, Error, ErrorKind, Field, Kind, NOT_A_TIME, Offsets, Ragged,
    Result, Scalar, Sparse, Strings, TimeUnit, Values,
    packed::{Match, Pattern},
};
pub use batchwell_engine::{Batch, Stats};
pub use batchwell_formats::{
    Attribute, Attributes, Entry, Header, Skipped, Slice, Stream, TextOptions,
};
pub use batchwell_graph::{Choice, CompactIds};
pub use batchwell_order::Order;
pub use batchwell_store::{
    CacheEntry, IndexCache, default_threads, replace_file, set_interrupt_check,
};
pub use batchwell_tape as tape;
pub use constants::Constant;
pub use dataset::{Dataset, ReadCost};
pub use graph::{
    Direction, EdgeType, Graph, GraphOptions, LinkSeeds, NodeSeeds, NodeType, Sampling,
};
pub use loader::{Lengths, Loader, LoaderOptions, Pass, Ranks, Shuffle, State, Step, Weights};
pub use open::{FileInfo, Genes, Open, Source, Type};
pub use packing::PackedStrings;
pub use stats::ColumnStats;
pub use train::{Architecture, Fit, Metric, Model, ModelOptions, Progress, Task, batch_inputs};
pub use value::Literal;
pub use verify::{Damage, Verdict};
pub use views::{Comparison, Condition, Join, Patches, Shares, SplitOptions, Windows};

/// Opens every column of a file, folder or glob. [`Open`] has the options.
pub fn open(source: impl Into<Source>) -> Result<Dataset> {
    Open::new().dataset(source)
}
