//! Where the chunks of an array are stored.

use std::ops::Range;

use batchwell_column::Result;
use smallvec::SmallVec;

/// An index along each axis.
pub(crate) type GridPoint = SmallVec<[u64; 6]>;

/// Where one chunk is stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct ChunkLocation {
    /// The number of the object that holds it. It is 0 for an array that lies in one file.
    pub(crate) object: u64,
    pub(crate) address: u64,
    pub(crate) size: u64,
    /// A set bit says that the filter at that position was left out for this chunk.
    pub(crate) filter_mask: u32,
}

impl ChunkLocation {
    pub(crate) fn range(&self) -> Range<u64> {
        self.address..self.address.saturating_add(self.size)
    }
}

/// The stored chunks of an array, numbered in the C order of their origins. A chunk's *origin* is
/// the index of its first element. A chunk that is not stored holds the fill value.
pub(crate) trait ChunkMap: Send + Sync {
    /// The number of stored chunks.
    fn count(&self) -> u64;

    /// The number of the chunk at `origin`, if it is stored.
    fn find(&self, origin: &[u64]) -> Option<u64>;

    fn origin(&self, chunk: u64) -> GridPoint;

    fn locate(&self, chunk: u64) -> ChunkLocation;

    /// Fails if the map can no longer be read.
    fn check(&self) -> Result<()> {
        Ok(())
    }
}

/// The map of an array that was never written.
pub(crate) struct NoChunks;

impl ChunkMap for NoChunks {
    fn count(&self) -> u64 {
        0
    }

    fn find(&self, _: &[u64]) -> Option<u64> {
        None
    }

    fn origin(&self, _: u64) -> GridPoint {
        GridPoint::new()
    }

    fn locate(&self, _: u64) -> ChunkLocation {
        ChunkLocation::default()
    }
}

/// The map of an array whose one chunk is all of its file.
pub(crate) struct WholeFile {
    pub(crate) size: u64,
    pub(crate) axes: usize,
}

impl ChunkMap for WholeFile {
    fn count(&self) -> u64 {
        1
    }

    fn find(&self, _: &[u64]) -> Option<u64> {
        Some(0)
    }

    fn origin(&self, _: u64) -> GridPoint {
        GridPoint::from_elem(0, self.axes)
    }

    fn locate(&self, _: u64) -> ChunkLocation {
        ChunkLocation { size: self.size, ..ChunkLocation::default() }
    }
}
