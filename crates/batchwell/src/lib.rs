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
//! `docs/rust.md` in the repository is a guide, and `examples/resume.rs` runs as it is.

mod array;
mod arrow;
mod dataset;
mod float_text;
mod graph;
mod loader;
mod media;
mod mixture;
mod open;
mod packing;
mod preview;
mod recipe;
mod stats;
mod tokens;
mod train;
mod verify;
mod views;

pub use array::{Array, Indices};
pub use arrow_array;
pub use batchwell_column::{
    Buffer, Buffers, Cast, Column, Conversion, DType, Dense, Error, ErrorKind, Field, GraphPart,
    Kind, Location, NOT_A_TIME, Offsets, Ragged, Reason, Result, Scalar, Shape, Side, Sparse,
    Strings, TimeUnit, Values,
    media::{Audio, Image, Media, Mode, PictureLayout},
    packed::{Match, Pattern},
};
pub use batchwell_engine::{Batch, Stats};
pub use batchwell_formats::{
    Attribute, Attributes, Coordinate, Entry, Header, OptionKind, OptionScope, OptionSpec,
    Selector, Skipped, Slice, Stream, TextOptions, from_arrow, path_from_value, path_to_value,
};
pub use batchwell_graph::{Choice, CompactIds, Id};
pub use batchwell_order::Order;
pub use batchwell_pictures as pictures;
pub use batchwell_store::{
    CacheEntry, IndexCache, Stamps, default_threads, replace_file, set_interrupt_check,
    set_progress_bars,
};
pub use batchwell_tape as tape;
pub use batchwell_tokens::{Encode, Tokenizer, TokenizerFiles};
pub use batchwell_video::set_ffmpeg_folder;
pub use dataset::{Constant, Dataset, Literal, ReadCost};
pub use graph::{
    Direction, EdgeType, Graph, GraphOptions, LinkSeeds, NodeSeeds, NodeType, Sampling, SmallGraphs,
};
pub use half;
pub use loader::{
    Lengths, Loader, LoaderOptions, Pass, Ranks, Shuffle, SourceStats, State, Step, Weights,
};
pub use mixture::Mixture;
pub use open::{Categories, FileInfo, Genes, Open, Source, Type};
pub use packing::PackedStrings;
pub use preview::{MediaSummary, Spread};
pub use recipe::{Recipe, View};
pub use stats::ColumnStats;
pub use tokens::{ChatOptions, PackOptions, Packing, TokenOptions};
pub use train::{
    Architecture, ChosenColumns, Fit, Inputs, Metric, Model, ModelOptions, Progress, Task,
    batch_inputs,
};
pub use verify::{Damage, Verdict};
pub use views::{
    Comparison, Condition, Episodes, Join, Patches, Shares, SplitOptions, Stack, Windows,
};

/// Runs the examples of the Rust guide as doctests.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/rust.md")]
struct Guide;

/// Opens every column of a file, folder or glob. [`Open`] has the options.
pub fn open(source: impl Into<Source>) -> Result<Dataset> {
    Open::new().dataset(source)
}
