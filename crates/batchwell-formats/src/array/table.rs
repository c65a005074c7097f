//! The chunk map of an array in one file: a record for each chunk, ordered by offset. This is a
//! stored format.
//!
//! ```text
//! | address | stored size | filter mask | offset 0 | ... | offset N-1 |     little-endian u64 each
//! ```

use std::cmp::Ordering;

use batchwell_column::{Result, ensure};
use batchwell_store::Table;

use super::chunk_map::{ChunkLocation, ChunkMap, GridPoint};

const HEAD_WORDS: usize = 3;

/// What the table records of one chunk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Block {
    pub(crate) address: u64,
    pub(crate) size: u64,
    /// A set bit says that the filter in that place was left out for this chunk.
    pub(crate) filter_mask: u32,
}

/// The chunks that were written, used in place from the index.
#[derive(Clone)]
pub(crate) struct BlockTable {
    words: Table,
    record_words: usize,
}

impl BlockTable {
    /// The words of a table of `chunks`, each given with its offset.
    pub(crate) fn encode(mut chunks: Vec<(Vec<u64>, Block)>) -> Result<Vec<u64>> {
        chunks.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        let distinct = chunks.windows(2).all(|pair| pair[0].0 != pair[1].0);
        ensure!(distinct, Format, "its chunk index is damaged: it lists a chunk twice");
        let record = |(offset, block): (Vec<u64>, Block)| {
            [block.address, block.size, block.filter_mask.into()].into_iter().chain(offset)
        };
        Ok(chunks.into_iter().flat_map(record).collect())
    }

    pub(crate) fn new(words: Table, rank: usize) -> Result<Self> {
        let record_words = HEAD_WORDS + rank;
        ensure!(
            words.len().is_multiple_of(record_words),
            Format,
            "a block table has a partial record"
        );
        Ok(Self { words, record_words })
    }

    fn record(&self, number: u64) -> &[u64] {
        &self.words[number as usize * self.record_words..][..self.record_words]
    }
}

impl ChunkMap for BlockTable {
    fn count(&self) -> u64 {
        (self.words.len() / self.record_words) as u64
    }

    fn find(&self, origin: &[u64]) -> Option<u64> {
        let mut candidates = 0..self.count();
        while !candidates.is_empty() {
            let middle = candidates.start.midpoint(candidates.end);
            match self.record(middle)[HEAD_WORDS..].cmp(origin) {
                Ordering::Equal => return Some(middle),
                Ordering::Less => candidates.start = middle + 1,
                Ordering::Greater => candidates.end = middle,
            }
        }
        None
    }

    fn check(&self) -> Result<()> {
        self.words.check()
    }

    fn origin(&self, chunk: u64) -> GridPoint {
        self.record(chunk)[HEAD_WORDS..].into()
    }

    fn locate(&self, chunk: u64) -> ChunkLocation {
        let record = self.record(chunk);
        ChunkLocation {
            object: 0,
            address: record[0],
            size: record[1],
            filter_mask: record[2] as u32,
        }
    }
}
