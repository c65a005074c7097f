//! Adjacency lists, neighbour sampling and id compaction. Nothing here knows a file format.
//!
//! ```
//! let ids = batchwell_graph::CompactIds::new(&[99i64, 98, 100, 97, 97, 101], 4, 1)?;
//! assert_eq!(ids.unique(), [99, 98, 100, 97, 101]);
//! assert_eq!(ids.map(&[101, 99], 1)?.as_slice::<i64>()?, [4, 0]);
//! # Ok::<(), batchwell_column::Error>(())
//! ```

mod adjacency;
mod buckets;
mod build;
mod compact;
mod draw;
mod lists;
mod locals;
mod negatives;
mod sample;

pub use adjacency::{Adjacency, Layout, Side};
pub use build::{Build, Edges, Stretch};
pub use compact::{CompactIds, Id};
pub use draw::Choice;
pub use negatives::Negatives;
pub use sample::{Excluded, Links, Nodes, Sampler, Seeds, Subgraph, Walk};
