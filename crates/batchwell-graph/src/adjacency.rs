//! For each node, the list of its edges.
//!
//! ```text
//! offsets  u64 for each node, and one more: where its entries start
//! entries  two u32, or two u64: the neighbour, and twice the edge's number, plus 1 if it is outgoing
//! times    i64 for each entry, rising within a list      (only if timed)
//! weights  f64 for each entry                            (only if weighted)
//! ```

use std::ops::Range;

use batchwell_column::{Result, ensure, packed::SharedBytes, prefetch_item};
use batchwell_store::in_parallel;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

/// Which of a node's edges its list holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    /// Those that end at it.
    Incoming,
    /// Those that start at it.
    Outgoing,
    /// Both kinds. A loop is there once.
    Both,
    /// Both kinds, less each outgoing edge that an incoming one mirrors.
    Undirected,
}

/// Where the parts of an adjacency lie.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Layout {
    pub(crate) nodes: u64,
    /// The most entries that there can be.
    pub(crate) room: u64,
    pub(crate) is_wide: bool,
    pub(crate) is_timed: bool,
    pub(crate) is_weighted: bool,
    /// Each stretch of bytes that was written, with its checksum.
    pub(crate) pieces: Vec<(Range<u64>, u64)>,
}

impl Layout {
    pub(crate) fn entry_bytes(&self) -> u64 {
        if self.is_wide { 16 } else { 8 }
    }

    /// Where the offsets, entries, times and weights start, and where those end.
    pub(crate) fn starts(&self) -> [u64; 5] {
        let entries = 8 * (self.nodes + 1);
        let times = entries + self.room * self.entry_bytes();
        let weights = times + 8 * self.room * u64::from(self.is_timed);
        [0, entries, times, weights, weights + 8 * self.room * u64::from(self.is_weighted)]
    }

    /// The size of all parts.
    pub fn bytes(&self) -> u64 {
        self.starts()[4]
    }
}

/// The lists of all nodes, in memory or mapped from an index. Clones share it.
#[derive(Clone)]
pub struct Adjacency {
    bytes: SharedBytes,
    starts: [usize; 5],
    is_wide: bool,
}

/// The parts of an adjacency.
#[derive(Clone, Copy)]
pub(crate) struct Lists<'a> {
    pub(crate) offsets: &'a [u64],
    /// One word for each entry, or two.
    words: &'a [u64],
    is_wide: bool,
    pub(crate) times: &'a [i64],
    pub(crate) weights: &'a [f64],
}

impl Lists<'_> {
    #[inline(always)]
    pub(crate) fn of(&self, node: u64) -> Range<u64> {
        self.offsets[node as usize]..self.offsets[node as usize + 1]
    }

    /// The neighbour, and the edge's number with its flag.
    #[inline(always)]
    pub(crate) fn entry(&self, at: u64) -> (u64, u64) {
        if self.is_wide {
            return (self.words[2 * at as usize], self.words[2 * at as usize + 1]);
        }
        let word = self.words[at as usize];
        (word & 0xffff_ffff, word >> 32)
    }

    #[inline(always)]
    pub(crate) fn prefetch(&self, at: u64) {
        prefetch_item(self.words, (at << u8::from(self.is_wide)) as usize);
    }
}

impl Adjacency {
    /// The adjacency that [`Build::write`](crate::Build::write) put at `address`, if it is whole.
    pub fn load(bytes: SharedBytes, address: u64, layout: &Layout, threads: usize) -> Result<Self> {
        let own = (*bytes).as_ref().get(address as usize..).unwrap_or_default();
        ensure!(layout.bytes() <= own.len() as u64, Format, "the saved adjacency is cut short");
        in_parallel(threads, layout.pieces.iter(), |(place, checksum)| {
            let piece = own.get(place.start as usize..place.end as usize);
            ensure!(
                piece.map(xxh3_64) == Some(*checksum),
                Format,
                "the saved adjacency is damaged"
            );
            Ok(())
        })?;
        let starts = layout.starts().map(|start| (address + start) as usize);
        Ok(Self { bytes, starts, is_wide: layout.is_wide })
    }

    pub(crate) fn lists(&self) -> Lists<'_> {
        let part = |nth: usize| &(*self.bytes).as_ref()[self.starts[nth]..self.starts[nth + 1]];
        Lists {
            offsets: bytemuck::cast_slice(part(0)),
            words: bytemuck::cast_slice(part(1)),
            is_wide: self.is_wide,
            times: bytemuck::cast_slice(part(2)),
            weights: bytemuck::cast_slice(part(3)),
        }
    }

    /// The entries of all lists.
    pub fn entries(&self) -> u64 {
        self.lists().offsets.last().copied().unwrap_or(0)
    }

    /// Whether the list of `node` has `neighbour`.
    pub fn has(&self, node: u64, neighbour: u64) -> bool {
        let lists = self.lists();
        lists.of(node).any(|at| lists.entry(at).0 == neighbour)
    }

    /// The neighbours of up to `most` evenly spread entries. The often sampled come often.
    pub fn some_neighbours(&self, most: u64) -> impl Iterator<Item = u64> + '_ {
        let (lists, step) = (self.lists(), self.entries().div_ceil(most.max(1)).max(1));
        (0..self.entries()).step_by(step as usize).map(move |at| lists.entry(at).0)
    }
}
