//! What a reader of an array and each of its reads share.

use std::{ops::Range, sync::Arc};

use super::{
    Part, StoredArray,
    tiles::{Segment, Tiles},
};

/// A block with this many bytes of each row is copied well enough on its own.
const WIDE_BYTES: u64 = 256;

/// A view of an array, and the parts of its elements that are columns.
pub(super) struct Geometry {
    pub(super) array: Arc<StoredArray>,
    pub(super) tiles: Tiles,
    pub(super) parts: Vec<Part>,
}

impl Geometry {
    /// Whether each row lies in several blocks, with only a few bytes in each.
    pub(super) fn has_narrow_blocks(&self) -> bool {
        self.tiles.count > 1 && self.array.block_bytes() / self.tiles.band_rows < WIDE_BYTES
    }

    /// The rows of the array that lie in a band.
    pub(super) fn rows_of(&self, band: u64) -> Range<u64> {
        let Tiles { band_rows, view, .. } = &self.tiles;
        band * band_rows..((band + 1) * band_rows).min(self.array.shape[view[0].axis])
    }

    /// Names the rows of a segment of one part, for an error.
    pub(super) fn place_of(&self, part: usize, segment: &Segment) -> String {
        let row = segment.band * self.tiles.band_rows + segment.row as u64;
        format!("{:?}, rows {row} to {}", self.parts[part].field.name, row + segment.len as u64 - 1)
    }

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
