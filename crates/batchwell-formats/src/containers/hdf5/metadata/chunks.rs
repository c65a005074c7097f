//! Lists the chunks of a dataset from any of HDF5's six kinds of chunk index.

use std::collections::HashSet;

use batchwell_column::{Result, ensure, error, text};
use hdf5_reader::{
    Storage,
    btree_v1::{BTreeV1Key, collect_btree_v1_leaves_storage},
    chunk_index::{
        ChunkEntry, collect_implicit_chunk_entries, collect_v2_chunk_entries_storage,
        single_chunk_entry,
    },
    extensible_array::collect_extensible_array_chunk_entries_storage,
    fixed_array::collect_fixed_array_chunk_entries_storage,
};

use super::{Checked, File};
use crate::array::Block;

pub(super) enum ChunkIndex {
    TreeV1,
    Single { size: u64, filter_mask: u32 },
    Implicit,
    FixedArray,
    ExtensibleArray,
    TreeV2,
}

pub(super) struct Chunking {
    pub(super) shape: Vec<u64>,
    address: u64,
    index: ChunkIndex,
    filters_edge_chunks: bool,
}

impl Chunking {
    /// `sizes` is the chunk's shape, followed by the size of an element.
    pub(super) fn new(
        address: u64,
        mut sizes: Vec<u64>,
        index: ChunkIndex,
        filters_edge_chunks: bool,
    ) -> Self {
        sizes.pop();
        Self { shape: sizes, address, index, filters_edge_chunks }
    }
}

impl File {
    /// Lists each written chunk inside `shape`, with its offset. `max_shape` is the dataset's
    /// maximum shape.
    pub(super) fn chunks(
        &self,
        chunking: &Chunking,
        shape: &[u64],
        max_shape: &[u64],
        element_bytes: usize,
    ) -> Result<Vec<(Vec<u64>, Block)>> {
        let impossible =
            || error!(Format, "its chunk shape {} is impossible", text::shape(&chunking.shape));
        let narrow =
            |&len: &u64| u32::try_from(len).ok().filter(|&len| len > 0).ok_or_else(impossible);
        let dims: Vec<u32> = chunking.shape.iter().map(narrow).collect::<Result<_>>()?;
        let full = chunking
            .shape
            .iter()
            .try_fold(element_bytes as u64, |bytes, &len| bytes.checked_mul(len));
        let full = full
            .filter(|_| dims.len() == shape.len() && max_shape.len() == shape.len())
            .ok_or_else(impossible)?;
        if !self.is_defined(chunking.address) || shape.contains(&0) {
            return Ok(Vec::new());
        }
        let mut chunks = Vec::new();
        for entry in
            self.entries(chunking, &dims, shape, max_shape, element_bytes).checked("chunk index")?
        {
            let ChunkEntry { address, size, mut filter_mask, mut offsets } = entry;
            offsets.truncate(shape.len());
            let axes = || offsets.iter().zip(&chunking.shape).zip(shape);
            let is_on_grid =
                offsets.len() == shape.len() && axes().all(|((at, len), _)| at % len == 0);
            ensure!(
                is_on_grid,
                Format,
                "its chunk index is damaged: a chunk starts at {}",
                text::shape(&offsets)
            );
            if !self.is_defined(address) || axes().any(|((at, _), end)| at >= end) {
                continue;
            }
            if !chunking.filters_edge_chunks && axes().any(|((at, len), end)| end - at < *len) {
                filter_mask = u32::MAX;
            }
            let (address, size) =
                (address.saturating_add(self.addressing.base), if size == 0 { full } else { size });
            chunks.push((offsets, Block { address, size, filter_mask }));
        }
        Ok(chunks)
    }

    /// Visits each lowest inner node of a version 1 B-tree, after prefetching its children
    /// together. `hdf5-reader` would fetch them one by one. For a local file, only the root is
    /// visited.
    fn each_lowest_inner_node(
        &self,
        address: u64,
        rank: u32,
        above: u8,
        seen: &mut HashSet<u64>,
        visit: &mut impl FnMut(u64) -> Result<()>,
    ) -> Result<()> {
        if !self.source.is_remote() {
            return visit(address);
        }
        let (head, pointer) = (self.read(address, 8)?, usize::from(self.addressing.offset_bytes));
        let (level, count, key) =
            (head[5], usize::from(u16::from_le_bytes([head[6], head[7]])), 16 + 8 * rank as usize);
        ensure!(level < above && seen.insert(address), Format, "its B-tree has a loop");
        if level == 0 {
            return visit(address);
        }
        let entries = self.read(address + 8 + 2 * pointer as u64, count * (key + pointer))?;
        let child = |entry: &[u8]| {
            entry[key..].iter().rfold(0, |address, &byte| address << 8 | u64::from(byte))
        };
        let children: Vec<u64> = entries.chunks_exact(key + pointer).map(child).collect();
        // A node usually has room for 64 entries, and is read in whole pages.
        let (page, reach) = (super::file::PAGE_BYTES as u64, (66 * (key + pointer)) as u64);
        let around = |child: &u64| {
            let at = child.saturating_add(self.addressing.base);
            at.saturating_sub(page)..at.saturating_add(reach + page)
        };
        self.source.prefetch(&children.iter().take(256).map(around).collect::<Vec<_>>())?;
        if level == 1 {
            visit(address)
        } else {
            children
                .into_iter()
                .try_for_each(|child| self.each_lowest_inner_node(child, rank, level, seen, visit))
        }
    }

    fn entries(
        &self,
        &Chunking { address, ref index, .. }: &Chunking,
        dims: &[u32],
        shape: &[u64],
        max_shape: &[u64],
        element_bytes: usize,
    ) -> hdf5_reader::error::Result<Vec<ChunkEntry>> {
        let (storage, (offsets, lengths), rank) = (&self.storage, self.sizes(), dims.len() as u32);
        match *index {
            ChunkIndex::TreeV1 => {
                let mut leaves = Vec::new();
                let walked = self.each_lowest_inner_node(
                    address,
                    rank,
                    u8::MAX,
                    &mut HashSet::new(),
                    &mut |node| {
                        let found = collect_btree_v1_leaves_storage(
                            storage,
                            node,
                            offsets,
                            lengths,
                            Some(rank),
                            dims,
                            None,
                        );
                        found.map(|found| leaves.extend(found)).checked("B-tree")
                    },
                );
                walked.map_err(std::io::Error::other)?;
                let entry = |(key, address)| match key {
                    BTreeV1Key::RawData { chunk_size, filter_mask, offsets } => {
                        Ok(ChunkEntry { address, size: chunk_size.into(), filter_mask, offsets })
                    }
                    BTreeV1Key::Group { .. } => {
                        Err(hdf5_reader::error::Error::InvalidBTreeSignature)
                    }
                };
                leaves.into_iter().map(entry).collect()
            }
            ChunkIndex::Single { size, filter_mask } => {
                Ok(vec![single_chunk_entry(address, size, filter_mask, dims.len())])
            }
            // These two indexes lay chunks out over the maximum shape. Given the current shape,
            // `hdf5-reader` returns wrong offsets and no error.
            ChunkIndex::Implicit => collect_implicit_chunk_entries(
                address,
                max_shape,
                dims,
                element_bytes,
                None,
                storage.len(),
            ),
            ChunkIndex::FixedArray => collect_fixed_array_chunk_entries_storage(
                storage, address, offsets, lengths, max_shape, dims, None,
            ),
            ChunkIndex::ExtensibleArray => collect_extensible_array_chunk_entries_storage(
                storage,
                address,
                offsets,
                lengths,
                shape,
                Some(max_shape),
                dims,
                None,
            ),
            ChunkIndex::TreeV2 => collect_v2_chunk_entries_storage(
                storage, address, offsets, lengths, rank, dims, None,
            ),
        }
    }
}
