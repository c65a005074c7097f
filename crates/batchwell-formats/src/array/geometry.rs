//! What a reader of an array and each of its reads share.

use std::{ops::Range, sync::Arc};

use super::{Part, StoredArray, tiles::Tiles};

/// A view of an array, and the parts of its elements that are columns.
pub(super) struct Geometry {
    pub(super) array: Arc<StoredArray>,
    pub(super) tiles: Tiles,
    pub(super) parts: Vec<Part>,
}

impl Geometry {
    /// The least that one row is likely to take between two blocks in the file.
    pub(super) fn stored_row_bytes(&self) -> f64 {
        let blocks = self.array.stored_blocks();
        let middle = (blocks > 0).then(|| self.array.block(blocks / 2));
        middle.map_or(0.0, |block| block.size as f64 / self.tiles.band_rows as f64)
    }
}

/// The smallest range that includes all of `slots`.
pub(super) fn slots_spanned(slots: impl Iterator<Item = Range<usize>>) -> Range<usize> {
    slots.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or(0..0)
}
