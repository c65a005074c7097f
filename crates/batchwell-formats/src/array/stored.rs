//! An array whose blocks lie in one file, or in many objects.

use std::sync::Arc;

use batchwell_column::{Result, ensure, error, text};
use batchwell_engine::{BlockSeries, Fingerprint, Reader};
use batchwell_store::{Objects, OneObject, Store};

use super::{
    Axis, Cells, ChunkMap, ChunkSource, Part,
    chunk_map::{ChunkLocation, GridPoint},
    reader::ArrayReader,
};
use crate::filters::Filter;

/// The size of the blocks that an array without chunks is cut into.
const PLAIN_BLOCK_BYTES: u64 = 256 << 10;
const LONG_COLUMN_BYTES: u64 = 32 << 10;
/// HDF5 before 2.0 could not write a larger chunk, and each decoding thread needs room for one.
const MOST_BLOCK_BYTES: u64 = 4 << 30;

pub(crate) enum Blocks {
    /// Chunks, each where the map says. A chunk that the map lacks holds the fill value.
    Listed { chunks: Arc<dyn ChunkMap>, filters: Vec<Filter>, fill: Vec<u8> },
    /// One byte range of the file from this address, with the array's own strides.
    Plain(u64),
    /// Chunks that are looked for when they are read.
    Found(Arc<dyn ChunkSource>),
}

/// A grid of elements in blocks.
pub(crate) struct StoredArray {
    pub(crate) name: String,
    pub(crate) objects: Arc<dyn Objects>,
    pub(crate) shape: Vec<u64>,
    pub(crate) element_bytes: usize,
    pub(crate) block_shape: Vec<u64>,
    /// The bytes from one index to the next along each axis, within a decoded block.
    pub(crate) strides: Vec<u64>,
    pub(crate) blocks: Blocks,
    pub(crate) series: BlockSeries,
    /// The blocks that hold the same places of the first axis, put together.
    pub(super) band_series: BlockSeries,
    /// Whether `block_shape` is the file's own.
    is_chunked: bool,
    /// Whether every block is stored, so that its number is found by arithmetic.
    pub(super) is_complete: bool,
    grid: Vec<u64>,
}

fn too_large(shape: &[u64]) -> batchwell_column::Error {
    error!(Format, "the shape {} is too large", text::shape(shape))
}

impl StoredArray {
    /// The strides of elements without gaps, in C or Fortran order.
    pub(crate) fn packed_strides(
        shape: &[u64],
        element_bytes: usize,
        fortran: bool,
    ) -> Result<Vec<u64>> {
        let mut strides = vec![0; shape.len()];
        let mut stride = element_bytes as u64;
        for nth in 0..shape.len() {
            let axis = if fortran { nth } else { shape.len() - 1 - nth };
            strides[axis] = stride;
            stride = stride.checked_mul(shape[axis].max(1)).ok_or_else(|| too_large(shape))?;
        }
        Ok(strides)
    }

    /// A block shape of a handy size whose elements lie close together, given the array's strides.
    pub(crate) fn handy_block(shape: &[u64], strides: &[u64]) -> Vec<u64> {
        // In Fortran order, a block of several long columns would have to be read whole for any row.
        let is_column = strides.first() < strides.last()
            && shape[0].saturating_mul(strides[0]) >= LONG_COLUMN_BYTES;
        let len = |(&len, &stride): (&u64, &u64)| match is_column && stride > strides[0] {
            true => 1,
            false => (PLAIN_BLOCK_BYTES / stride.max(1)).clamp(1, len.max(1)),
        };
        shape.iter().zip(strides).map(len).collect()
    }

    /// An array that lies in one byte range of `store`.
    pub(crate) fn plain(
        name: &str,
        store: Arc<dyn Store>,
        address: u64,
        shape: Vec<u64>,
        element_bytes: usize,
        strides: Vec<u64>,
    ) -> Result<Self> {
        if !shape.contains(&0) {
            let last = shape
                .iter()
                .zip(&strides)
                .map(|(len, stride)| u128::from(len - 1) * u128::from(*stride));
            let end = last.fold(u128::from(address) + element_bytes as u128, u128::saturating_add);
            let size = store.size();
            ensure!(
                end <= size.into(),
                Format,
                "it ends at byte {end}, but the file has only {size}; the file is cut short"
            );
        }
        let block_shape = Self::handy_block(&shape, &strides);
        Self::new(
            name,
            OneObject::of(store),
            shape,
            element_bytes,
            block_shape,
            strides,
            Blocks::Plain(address),
        )
    }

    /// An array in listed blocks, each in C or Fortran order.
    pub(crate) fn listed(
        name: &str,
        objects: Arc<dyn Objects>,
        (shape, block_shape): (Vec<u64>, Vec<u64>),
        element_bytes: usize,
        fortran: bool,
        blocks: Blocks,
    ) -> Result<Self> {
        let fits = block_shape.len() == shape.len() && !block_shape.contains(&0);
        ensure!(fits, Format, "its chunk shape {} is impossible", text::shape(&block_shape));
        let strides = Self::packed_strides(&block_shape, element_bytes, fortran)?;
        Self::new(name, objects, shape, element_bytes, block_shape, strides, blocks)
    }

    /// Says that the blocks are the file's own chunks.
    pub(crate) fn chunked(self) -> Self {
        Self { is_chunked: true, ..self }
    }

    /// An array whose blocks have these strides.
    pub(crate) fn new(
        name: &str,
        objects: Arc<dyn Objects>,
        shape: Vec<u64>,
        element_bytes: usize,
        block_shape: Vec<u64>,
        strides: Vec<u64>,
        blocks: Blocks,
    ) -> Result<Self> {
        ensure!(element_bytes > 0, Format, "its elements have no size");
        let elements = shape.iter().try_fold(1u64, |product, &len| product.checked_mul(len.max(1)));
        elements.filter(|&elements| elements <= 1 << 62).ok_or_else(|| too_large(&shape))?;
        let grid: Vec<u64> =
            shape.iter().zip(&block_shape).map(|(len, of)| len.div_ceil(*of)).collect();
        let all = grid.iter().product();
        let stored = if let Blocks::Listed { chunks, .. } = &blocks { chunks.count() } else { all };
        let array = Self {
            name: name.into(),
            objects,
            shape,
            element_bytes,
            block_shape,
            strides,
            blocks,
            series: BlockSeries::new(stored),
            band_series: BlockSeries::new(grid.first().copied().unwrap_or(1)),
            is_chunked: false,
            is_complete: stored == all,
            grid,
        };
        ensure!(
            array.block_bytes() <= MOST_BLOCK_BYTES,
            Format,
            "its chunks hold {}, and the limit is {}; write it with smaller ones",
            text::bytes(array.block_bytes()),
            text::bytes(MOST_BLOCK_BYTES)
        );
        Ok(array)
    }

    /// Fails if the map of the chunks can no longer be read.
    pub(crate) fn check_index(&self) -> Result<()> {
        let Blocks::Listed { chunks, .. } = &self.blocks else { return Ok(()) };
        chunks.check().map_err(|failure| failure.in_file(self.objects.name()))
    }

    pub(crate) fn filters(&self) -> &[Filter] {
        match &self.blocks {
            Blocks::Listed { filters, .. } => filters,
            Blocks::Plain(_) | Blocks::Found(_) => &[],
        }
    }

    /// Whether a block can only be read whole.
    pub(crate) fn is_encoded(&self) -> bool {
        !self.filters().is_empty() || matches!(self.blocks, Blocks::Found(_))
    }

    /// The bytes from the first element of a box to the end of its last.
    fn span(&self, lengths: impl Iterator<Item = u64>) -> u64 {
        let to_last: u64 = lengths.zip(&self.strides).map(|(len, stride)| (len - 1) * stride).sum();
        to_last + self.element_bytes as u64
    }

    /// The size of a whole decoded block.
    pub(crate) fn block_bytes(&self) -> u64 {
        self.span(self.block_shape.iter().copied())
    }

    /// The number of blocks that are stored.
    pub(crate) fn stored_blocks(&self) -> u64 {
        match &self.blocks {
            Blocks::Listed { chunks, .. } => chunks.count(),
            Blocks::Plain(_) | Blocks::Found(_) => self.grid.iter().product(),
        }
    }

    /// The number of the stored block at `point`, unless it was never written.
    #[inline]
    pub(crate) fn find(&self, point: &[u64]) -> Option<u64> {
        match &self.blocks {
            Blocks::Listed { chunks, .. } if !self.is_complete => chunks.find(&self.origin(point)),
            _ => Some(point.iter().zip(&self.grid).fold(0, |number, (at, len)| number * len + at)),
        }
    }

    fn origin(&self, point: &[u64]) -> GridPoint {
        point.iter().zip(&self.block_shape).map(|(at, len)| at * len).collect()
    }

    /// The index of the first element of a stored block.
    pub(crate) fn offset_of(&self, mut number: u64) -> GridPoint {
        if let Blocks::Listed { chunks, .. } = &self.blocks {
            return chunks.origin(number);
        }
        let mut point = GridPoint::from_elem(0, self.grid.len());
        for (at, len) in point.iter_mut().zip(&self.grid).rev() {
            (*at, number) = (number % len, number / len);
        }
        self.origin(&point)
    }

    /// Where a stored block is. Plain blocks at the array's edges are short.
    pub(crate) fn block(&self, number: u64) -> ChunkLocation {
        match &self.blocks {
            Blocks::Listed { chunks, .. } => chunks.locate(number),
            Blocks::Found(_) => ChunkLocation::default(),
            Blocks::Plain(address) => {
                let origin = self.offset_of(number);
                let start: u64 =
                    origin.iter().zip(&self.strides).map(|(at, stride)| at * stride).sum();
                let lengths =
                    (0..origin.len()).map(|a| self.block_shape[a].min(self.shape[a] - origin[a]));
                ChunkLocation {
                    object: 0,
                    address: address + start,
                    size: self.span(lengths),
                    filter_mask: 0,
                }
            }
        }
    }

    /// The size of a stored block once it is decoded.
    pub(crate) fn decoded_bytes(&self, number: u64) -> u64 {
        if matches!(self.blocks, Blocks::Plain(_)) {
            self.block(number).size
        } else {
            self.block_bytes()
        }
    }

    pub(crate) fn describe(&self, to: &mut Fingerprint) {
        to.numbers(&self.shape);
        match &self.blocks {
            Blocks::Listed { fill, .. } => {
                let blocks = self.stored_blocks();
                to.bytes(fill);
                to.numbers(self.chunks().unwrap_or_default());
                to.stream((0..blocks).map(|number| self.block(number).size));
                to.sample_objects(&self.objects, blocks, &|number| {
                    let block = self.block(number);
                    (block.object, block.range())
                });
            }
            Blocks::Found(source) => source.clone().describe(to),
            Blocks::Plain(_) if self.shape.contains(&0) => {}
            Blocks::Plain(address) => {
                let end = address + self.span(self.shape.iter().copied());
                to.sample_objects(&self.objects, 1, &|_| (0, *address..end));
            }
        }
    }
}

impl Cells for StoredArray {
    fn shape(&self) -> &[u64] {
        &self.shape
    }

    fn chunks(&self) -> Option<&[u64]> {
        self.is_chunked.then_some(&self.block_shape)
    }

    fn reader(self: Arc<Self>, view: &[Axis], parts: Vec<Part>) -> Result<Reader> {
        Ok(Arc::new(ArrayReader::new(self, view, parts)?))
    }
}
