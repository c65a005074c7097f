//! A stream of bytes that is kept in an index, in blocks with checksums, to be read at random.

use std::sync::Arc;

use batchwell_column::{DType, Result};
use batchwell_engine::Reader;
use batchwell_store::{Index, IndexWriter, TableRef};
use serde::{Deserialize, Serialize};

use crate::{
    Array,
    array::{Block, BlockTable, Blocks, Element, Meaning, StoredArray},
    filters::{Filter, fletcher32},
};

const BLOCK_BYTES: usize = 32 << 10;

#[derive(Default)]
pub(crate) struct UnpackedWriter {
    block: Vec<u8>,
    blocks: Vec<Block>,
    bytes: u64,
}

/// Where the stream is in its index.
#[derive(Serialize, Deserialize)]
pub(crate) struct Unpacked {
    table: TableRef,
    bytes: u64,
}

impl UnpackedWriter {
    pub(crate) fn push(&mut self, mut bytes: &[u8], writer: &mut IndexWriter) -> Result<()> {
        self.bytes += bytes.len() as u64;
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

    pub(crate) fn finish(mut self, writer: &mut IndexWriter) -> Result<Unpacked> {
        if !self.block.is_empty() {
            self.write_block(writer)?;
        }
        // Every block is there, so they are found by number, and offsets only name them in errors.
        let numbered = self.blocks.into_iter().zip(0..).map(|(block, nth)| (vec![nth], block));
        Ok(Unpacked {
            table: writer.table(&BlockTable::encode(numbered.collect())?),
            bytes: self.bytes,
        })
    }
}

impl Unpacked {
    /// The stream as a vector of numbers.
    pub(crate) fn numbers(&self, index: &Index, dtype: DType) -> Result<Reader> {
        let (name, size) =
            ("a copy in the cache, which `batchwell cache --clear` deletes,", dtype.size());
        let table = Some(BlockTable::new(index.table(self.table)?, 1)?);
        let blocks =
            Blocks::Listed { table, filters: vec![Filter::Fletcher32], fill: vec![0; size] };
        let shapes = (vec![self.bytes / size as u64], vec![(BLOCK_BYTES / size) as u64]);
        let cells =
            Arc::new(StoredArray::listed(name, index.bulk()?, shapes, size, false, blocks)?);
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
