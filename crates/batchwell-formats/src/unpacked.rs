//! A stream of bytes that is kept in an index, in blocks with checksums, to be read at random.

use std::sync::Arc;

use batchwell_column::{DType, Result};
use batchwell_engine::Reader;
use batchwell_store::{Index, IndexWriter, MemoryStore, OneObject, TableRef};
use serde::{Deserialize, Serialize};

use crate::{
    Array,
    array::{Block, BlockTable, Blocks, Element, Meaning, StoredArray},
    filters::{Filter, fletcher32},
};

pub(crate) const BLOCK_BYTES: usize = 32 << 10;

/// Writes a stream of bytes into an index.
#[derive(Default)]
pub struct UnpackedWriter {
    /// Up to this size the stream is a table of the index, used in place.
    inline_bytes: u64,
    block: Vec<u8>,
    blocks: Vec<Block>,
    bytes: u64,
}

/// Where the stream is in its index.
#[derive(Serialize, Deserialize)]
pub struct Unpacked {
    table: TableRef,
    bytes: u64,
    is_inline: bool,
}

impl UnpackedWriter {
    /// A writer that spares a small stream the blocks, and the wait for them to reach the disk.
    pub(crate) fn inline_if_small() -> Self {
        Self { inline_bytes: 12 << 20, ..Self::default() }
    }

    /// Appends `bytes` to the stream.
    pub fn push(&mut self, mut bytes: &[u8], writer: &mut IndexWriter) -> Result<()> {
        self.bytes += bytes.len() as u64;
        if self.bytes <= self.inline_bytes {
            self.block.extend_from_slice(bytes);
            return Ok(());
        }
        if self.block.len() >= BLOCK_BYTES {
            let held = std::mem::take(&mut self.block);
            self.bytes -= held.len() as u64;
            self.inline_bytes = 0;
            self.push(&held, writer)?;
        }
        while let Some(filling) = bytes.split_off(..BLOCK_BYTES - self.block.len()) {
            self.block.extend_from_slice(filling);
            self.write_block(writer)?;
        }
        self.block.extend_from_slice(bytes);
        Ok(())
    }

    fn write_block(&mut self, writer: &mut IndexWriter) -> Result<()> {
        self.block.resize(BLOCK_BYTES, 0);
        self.block.extend(fletcher32(&self.block).to_le_bytes());
        self.blocks.push(Block {
            address: writer.bulk(&self.block)?,
            size: self.block.len() as u64,
            filter_mask: 0,
        });
        self.block.clear();
        Ok(())
    }

    /// Ends the stream.
    pub fn finish(mut self, writer: &mut IndexWriter) -> Result<Unpacked> {
        if self.bytes <= self.inline_bytes {
            let words: Vec<u64> = bytemuck::pod_collect_to_vec(&self.block);
            return Ok(Unpacked {
                table: writer.table(&words),
                bytes: self.bytes,
                is_inline: true,
            });
        }
        if !self.block.is_empty() {
            self.write_block(writer)?;
        }
        // Every block is there, so they are found by number, and offsets only name them in errors.
        let numbered = self.blocks.into_iter().zip(0..).map(|(block, nth)| (vec![nth], block));
        Ok(Unpacked {
            table: writer.table(&BlockTable::encode(numbered.collect())?),
            bytes: self.bytes,
            is_inline: false,
        })
    }
}

impl Unpacked {
    pub(crate) fn bytes(&self) -> u64 {
        self.bytes
    }

    /// The stream as a vector of numbers.
    pub fn numbers(&self, index: &Index, dtype: DType) -> Result<Reader> {
        let (name, size) =
            ("a copy in the cache, which `batchwell cache --clear` deletes,", dtype.size());
        if self.is_inline {
            return Array::vector(
                name,
                Arc::new(MemoryStore::over("the cache", index.table(self.table)?)),
                0..self.bytes,
                dtype,
            );
        }
        let chunks = Arc::new(BlockTable::new(index.table(self.table)?, 1)?);
        let blocks =
            Blocks::Listed { chunks, filters: vec![Filter::Fletcher32], fill: vec![0; size] };
        let shapes = (vec![self.bytes / size as u64], vec![(BLOCK_BYTES / size) as u64]);
        let cells = Arc::new(StoredArray::listed(
            name,
            OneObject::of(index.bulk()?),
            shapes,
            size,
            false,
            blocks,
        )?);
        let element = Element::whole(size, Meaning::number(dtype, false));
        let array = Array {
            name: name.into(),
            cells,
            is_scalar: false,
            element,
            attributes: Default::default(),
        };
        array.reader(array.whole())
    }
}
