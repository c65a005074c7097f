//! How a view of an array meets its blocks.
//!
//! The blocks that hold the same rows are a *band*. The part of a row in one of them is a *tile*.

use std::ops::Range;

use batchwell_column::{Result, ensure};
use batchwell_engine::Pick;

use super::{
    Axis, Part, StoredArray,
    chunk_map::GridPoint,
    copy::{Dim, Dims},
};

/// No real array has more blocks under one row, and each takes a request.
const MOST_TILES: u64 = 1 << 24;

/// Consecutive rows of one band, which go to consecutive slots.
#[derive(Clone, Copy)]
pub(super) struct Segment {
    pub(super) band: u64,
    /// The first row, counted from the start of the band.
    pub(super) row: usize,
    pub(super) len: usize,
    pub(super) slot: usize,
}

impl Segment {
    pub(super) fn slots(&self) -> Range<usize> {
        self.slot..self.slot + self.len
    }

    /// The same rows, in segments of at most `rows`.
    pub(super) fn cut(self, rows: usize) -> impl Iterator<Item = Self> {
        (0..self.len).step_by(rows).map(move |at| Self {
            row: self.row + at,
            len: rows.min(self.len - at),
            slot: self.slot + at,
            ..self
        })
    }
}

/// The rows that are wanted from one block.
#[derive(Clone)]
pub(super) struct Need {
    pub(super) tile: usize,
    /// Positions among the segments of a read.
    pub(super) segments: Range<usize>,
}

/// The indices of one axis of the view that fall in one block.
#[derive(Clone, Copy)]
struct Cut {
    block: u64,
    first_in_block: usize,
    first_in_view: usize,
    len: usize,
}

/// The box that a tile's rows make, for one part of each element.
pub(super) struct TileBox {
    /// The first axis is the rows.
    pub(super) dims: Dims,
    /// Where the box starts in the block's first row, in bytes.
    pub(super) from: usize,
    /// Where it starts in a slot, in values.
    pub(super) to: usize,
}

pub(super) struct Tiles {
    pub(super) view: Vec<Axis>,
    pub(super) band_rows: u64,
    /// For each axis after the rows.
    cuts: Vec<Vec<Cut>>,
    pub(super) count: usize,
}

impl Tiles {
    pub(super) fn new(array: &StoredArray, view: &[Axis]) -> Result<Self> {
        let blocks_along = |&Axis { axis, start, step, len }: &Axis| {
            let (size, last) = (array.block_shape[axis], start + len.saturating_sub(1) * step);
            (last / size - start / size + 1).min(len)
        };
        let mut count = 1u64;
        for blocks in view[1..].iter().map(blocks_along) {
            count = count.saturating_mul(blocks);
            ensure!(
                count <= MOST_TILES && blocks <= MOST_TILES,
                Format,
                "one row of {:?} lies in over {MOST_TILES} chunks",
                array.name
            );
        }
        let cuts_of = |&Axis { axis, start, step, len }: &Axis| {
            let (size, mut cuts, mut done) = (array.block_shape[axis], Vec::new(), 0);
            while done < len {
                let (block, first) = ((start + done * step) / size, (start + done * step) % size);
                let here = (size - first).div_ceil(step).min(len - done);
                let (first_in_block, first_in_view) = (first as usize, done as usize);
                cuts.push(Cut { block, first_in_block, first_in_view, len: here as usize });
                done += here;
            }
            cuts
        };
        let cuts = view[1..].iter().map(cuts_of).collect();
        let band_rows = array.block_shape[view[0].axis];
        Ok(Self { view: view.into(), band_rows, cuts, count: count as usize })
    }

    /// Cuts a pick where bands meet.
    #[inline]
    pub(super) fn segments(&self, pick: Pick) -> impl Iterator<Item = Segment> + '_ {
        let mut done = 0;
        std::iter::from_fn(move || {
            let index = (done < pick.len).then(|| self.view[0].start + pick.row + done as u64)?;
            let (band, row) = (index / self.band_rows, index % self.band_rows);
            let len = (self.band_rows - row).min((pick.len - done) as u64) as usize;
            let segment = Segment { band, row: row as usize, len, slot: pick.slot + done };
            done += len;
            Some(segment)
        })
    }

    /// The axes after the rows, last first, each with the tile's cut of it.
    fn cuts_of(&self, mut tile: usize) -> impl Iterator<Item = (&Axis, Cut)> {
        self.view[1..].iter().zip(&self.cuts).rev().map(move |(axis, cuts)| {
            let cut = cuts[tile % cuts.len()];
            tile /= cuts.len();
            (axis, cut)
        })
    }

    /// The block that holds a tile of a band.
    pub(super) fn point(&self, band: u64, tile: usize) -> GridPoint {
        let mut point = GridPoint::from_elem(band, self.view.len());
        self.cuts_of(tile).for_each(|(axis, cut)| point[axis.axis] = cut.block);
        point
    }

    /// The box of one row of a tile, in a block with these strides.
    pub(super) fn tile_box(&self, tile: usize, part: &Part, strides: &[u64]) -> TileBox {
        let mut dims = Dim::packing(part.inner.iter().copied());
        let mut to_stride = super::copy::values(&dims);
        let (mut from, mut to) = (part.offset, 0);
        for (axis, cut) in self.cuts_of(tile) {
            let stride = strides[axis.axis] as usize;
            let step = if cut.len > 1 { axis.step as usize } else { 1 };
            dims.insert(0, Dim { len: cut.len, from: stride * step, to: to_stride });
            from += cut.first_in_block * stride;
            to += cut.first_in_view * to_stride;
            to_stride *= axis.len as usize;
        }
        dims.insert(0, Dim { len: 1, from: strides[self.view[0].axis] as usize, to: to_stride });
        TileBox { dims, from, to }
    }
}

impl TileBox {
    /// The bytes of a block that `segment` touches, for values of `bytes` each.
    pub(super) fn span(&self, segment: &Segment, bytes: usize) -> Range<usize> {
        let start = self.from + segment.row * self.dims[0].from;
        let within_row: usize = self.dims[1..].iter().map(|dim| (dim.len - 1) * dim.from).sum();
        start..start + (segment.len - 1) * self.dims[0].from + within_row + bytes
    }
}
