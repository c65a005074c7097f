//! The block table of a chunked array: one record a chunk, ordered by offset.
//!
//! ```text
//! | address | stored size | filter mask | offset 0 | ... | offset N-1 |     little-endian u64 each
//! ```

use std::{cmp::Ordering, ops::Range};

use batchwell_column::{Result, ensure};
use batchwell_store::Table;

const HEAD_WORDS: usize = 3;

/// Where one chunk is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Block {
    pub(crate) address: u64,
    pub(crate) size: u64,
    /// A set bit says that the filter in that place was left out for this chunk.
    pub(crate) filter_mask: u32,
}

impl Block {
    pub(crate) fn range(&self) -> Range<u64> {
        self.address..self.address.saturating_add(self.size)
    }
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

    pub(crate) fn len(&self) -> u64 {
        (self.words.len() / self.record_words) as u64
    }

    fn record(&self, number: u64) -> &[u64] {
        &self.words[number as usize * self.record_words..][..self.record_words]
    }

    pub(crate) fn get(&self, number: u64) -> Block {
        let record = self.record(number);
        Block { address: record[0], size: record[1], filter_mask: record[2] as u32 }
    }

    pub(crate) fn offset(&self, number: u64) -> &[u64] {
        &self.record(number)[HEAD_WORDS..]
    }

    /// The number of the chunk at `offset`, if it was written.
    pub(crate) fn search(&self, offset: &[u64]) -> Option<u64> {
        let mut candidates = 0..self.len();
        while !candidates.is_empty() {
            let middle = candidates.start.midpoint(candidates.end);
            match self.offset(middle).cmp(offset) {
                Ordering::Equal => return Some(middle),
                Ordering::Less => candidates.start = middle + 1,
                Ordering::Greater => candidates.end = middle,
            }
        }
        None
    }
}
