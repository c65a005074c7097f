//! The inputs of an adjacency build: its settings and its edges.
//!
//! A build makes two passes. `buckets` groups the edges by ranges of nodes, and `lists` sorts each
//! bucket by node and writes it.

use std::ops::Range;

use batchwell_column::{Dense, Result};

use crate::{Layout, Side};

/// Describes the adjacency to build, and limits the memory and threads that the build uses.
#[derive(Clone, Copy, Debug)]
pub struct Build {
    /// The number of nodes that get a list.
    pub nodes: u64,
    /// The number of nodes that can appear in a list.
    pub neighbours: u64,
    /// The number of edges.
    pub edges: u64,
    /// Which edges a list holds.
    pub side: Side,
    /// Whether edges have times.
    pub is_timed: bool,
    /// Whether edges have weights.
    pub is_weighted: bool,
    /// The memory budget. The list of one node is always in memory whole, even if it is larger.
    pub memory_bytes: u64,
    /// The maximum number of threads.
    pub threads: usize,
}

impl Build {
    /// The layout, before anything is written.
    pub fn layout(&self) -> Layout {
        let Self { nodes, is_timed, is_weighted, .. } = *self;
        let room = self.edges << u8::from(matches!(self.side, Side::Both | Side::Undirected));
        let is_wide = nodes.max(self.neighbours).max(2 * self.edges) > 1 << 32;
        Layout { nodes, room, is_wide, is_timed, is_weighted, pieces: Vec::new() }
    }
}

/// A range of consecutive edges.
pub struct Stretch {
    /// The source node of each edge, as int64. The caller has checked their range. An edge with -1
    /// at either end is absent.
    pub sources: Dense,
    /// The target node of each edge, in the same form as `sources`.
    pub targets: Dense,
    /// The time of each edge, for a timed build. A second time for each may follow, which it then
    /// has in the list of its source.
    pub times: Vec<i64>,
    /// The weight of each edge, for a weighted build.
    pub weights: Vec<f64>,
}

/// Reads the edges in a range. Many threads call it at once.
pub type Edges<'a> = &'a (dyn Fn(Range<u64>) -> Result<Stretch> + Sync);
