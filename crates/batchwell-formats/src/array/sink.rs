//! From a block's stored bytes to the rows of the outputs.

use std::{
    cell::RefCell,
    ops::Range,
    sync::{Arc, Mutex, PoisonError},
};

use batchwell_column::{Context as _, Conversion, Lease, Piece, Result, error, text};
use batchwell_engine::{BlockCache, BlockSink, Claim, Context, Output, Request, Shelf, Target};
use smallvec::SmallVec;

use super::{
    Blocks,
    copy::{self, Mover},
    on_disk::OnDisk,
    reader::{Geometry, slots_spanned},
    tiles::{Segment, TileBox},
};
use crate::filters::{self, Scratch};

/// The right to keep a block in memory, if there is room for it.
type Keeping = Option<Arc<Claim<Piece>>>;

/// Where the elements of a block come from.
pub(super) enum Supply {
    /// It was never written.
    Fill,
    /// This block is in the cache.
    Kept(u64),
    /// All stored bytes of this block are fetched, and it is kept if there is a claim.
    Whole(u64, Keeping),
    /// This block may be in the disk cache. If it is not, it is asked for again, whole.
    OnDisk(u64, Keeping),
    /// It has no filters, and its bytes from this one on are fetched.
    Partial(usize),
}

/// Rows that one block holds.
pub(super) struct Need {
    pub(super) tile: usize,
    pub(super) segments: Range<usize>,
    pub(super) supply: Supply,
}

struct Destination {
    part: usize,
    output: Output,
    conversion: Conversion,
}

/// One for each destination.
type Boxes = SmallVec<[TileBox; 1]>;

pub(super) struct Sink {
    pub(super) geometry: Arc<Geometry>,
    pub(super) segments: Vec<Segment>,
    pub(super) shelf: Option<Arc<Shelf<Piece>>>,
    /// Whether the shelf is only for the blocks that another run needs the other end of.
    pub(super) keeps_seams_only: bool,
    pub(super) on_disk: Option<OnDisk>,
    /// What the disk cache turned out to lack.
    missed: Mutex<Vec<Request<Need>>>,
    destinations: Vec<Destination>,
}

thread_local! {
    static BLOCK: RefCell<Scratch> = RefCell::default();
}

impl Sink {
    pub(super) fn new(
        geometry: Arc<Geometry>,
        targets: &[Target],
        segments: Vec<Segment>,
        shelf: Option<Arc<Shelf<Piece>>>,
        cx: &Context,
    ) -> Self {
        let destination = |Target { wanted, output }: &Target| Destination {
            part: wanted.column,
            conversion: geometry.parts[wanted.column].conversion.then(output.conversion()),
            output: output.clone(),
        };
        let has_values = |target: &&Target| {
            geometry.parts[target.wanted.column].field.kind.dense_bytes() != Some(0)
        };
        let destinations = targets.iter().filter(has_values).map(destination).collect();
        let on_disk = OnDisk::of(&geometry.array, cx);
        Self {
            geometry,
            segments,
            shelf,
            keeps_seams_only: false,
            on_disk,
            missed: Mutex::default(),
            destinations,
        }
    }

    /// The cache that the shelf is in.
    pub(super) fn cache<'a>(&self, cx: &'a Context) -> &'a BlockCache {
        if self.keeps_seams_only { cx.seams() } else { cx.cache() }
    }

    /// Whether these segments, of one band, have its first row and its last.
    pub(super) fn spans_its_band(&self, segments: &Range<usize>) -> bool {
        let (first, last) = (&self.segments[segments.start], &self.segments[segments.end - 1]);
        first.row == 0 && (last.row + last.len) as u64 == self.geometry.tiles.band_rows
    }

    /// Requests for the blocks that the disk cache lacked.
    pub(super) fn take_missed(&self) -> Vec<Request<Need>> {
        std::mem::take(&mut self.missed.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Names a block for an error.
    pub(super) fn place(&self, number: u64) -> String {
        let Geometry { array, tiles, .. } = &*self.geometry;
        let (offset, axis) = (array.offset_of(number), tiles.view[0].axis);
        let end = offset[axis].saturating_add(tiles.band_rows).min(array.shape[axis]);
        format!(
            "{}: the chunk of {:?} at {} (rows {} to {}, byte {}) is damaged",
            array.store.name(),
            array.name,
            text::shape(&offset),
            offset[axis],
            end - 1,
            array.block(number).address,
        )
    }

    pub(super) fn boxes(&self, tile: usize, strides: &[u64]) -> Boxes {
        let Geometry { tiles, parts, .. } = &*self.geometry;
        self.destinations.iter().map(|to| tiles.tile_box(tile, &parts[to.part], strides)).collect()
    }

    /// The bytes of a block that each destination takes for `segment`.
    pub(super) fn spans<'a>(
        &'a self,
        boxes: &'a Boxes,
        segment: &'a Segment,
    ) -> impl Iterator<Item = Range<usize>> + 'a {
        let bytes = self.destinations.iter().map(|to| self.geometry.parts[to.part].bytes);
        boxes.iter().zip(bytes).map(|(tile, bytes)| tile.span(segment, bytes))
    }

    /// Whether the bytes of `segment` go to one stretch of one output, as they are.
    pub(super) fn is_verbatim(&self, boxes: &Boxes, segment: &Segment) -> bool {
        let ([to], [tile]) = (&self.destinations[..], &boxes[..]) else { return false };
        let mut dims = tile.dims.clone();
        dims[0].len = segment.len;
        to.conversion.is_identity()
            && copy::is_packed(&dims, self.geometry.parts[to.part].bytes, |dim| dim.from)
            && copy::is_packed(&dims, 1, |dim| dim.to)
    }

    /// That stretch.
    fn verbatim_place(&self, tile: &TileBox, segment: &Segment) -> Result<Lease<'_>> {
        let first = segment.slot * tile.dims[0].to + tile.to;
        let values = segment.len * copy::values(&tile.dims);
        self.destinations[0].output.lease_values(first..first + values)
    }

    /// Copies the rows of `need` from a block whose bytes from `first_byte` on are `bytes`.
    fn copy(&self, need: &Need, boxes: Boxes, bytes: &[u8], first_byte: usize) -> Result<()> {
        let Geometry { array, parts, .. } = &*self.geometry;
        let segments = &self.segments[need.segments.clone()];
        let slots =
            slots_spanned(segments.iter().map(|segment| segment.slot..segment.slot + segment.len));
        for (to, TileBox { mut dims, from, to: first_value }) in self.destinations.iter().zip(boxes)
        {
            let (part, to_bytes) = (&parts[to.part], to.output.value_bytes());
            let mover = Mover { from_bytes: part.bytes, to_bytes, conversion: &to.conversion };
            let mut lease = to.output.lease(slots.clone())?;
            if to.conversion.is_identity() && segments.len() > 1 {
                let starts = segments.iter().map(|segment| {
                    let value = (segment.slot - slots.start) * dims[0].to + first_value;
                    (segment.len, from + segment.row * dims[0].from - first_byte, value * to_bytes)
                });
                copy::copy_each(&dims, to_bytes, starts, bytes, &mut lease);
                continue;
            }
            for segment in segments {
                dims[0].len = segment.len;
                let source = &bytes[from + segment.row * dims[0].from - first_byte..];
                let value = (segment.slot - slots.start) * dims[0].to + first_value;
                mover.copy(&dims, source, &mut lease[value * to_bytes..]).at(|| {
                    let row = segment.band * self.geometry.tiles.band_rows + segment.row as u64;
                    let last = row + segment.len as u64 - 1;
                    format!("{}: {:?}, rows {row} to {last}", array.store.name(), part.field.name)
                })?;
            }
        }
        Ok(())
    }

    /// Has `fill` write `bytes` of a block in the best place, and takes the rows of `need` from there.
    /// `fill` may give up, and then so does this.
    fn receive(
        &self,
        need: &Need,
        bytes: Range<usize>,
        claim: &Keeping,
        cx: &Context,
        fill: impl FnOnce(&mut [u8]) -> Result<bool>,
    ) -> Result<bool> {
        let boxes = self.boxes(need.tile, &self.geometry.array.strides);
        if claim.is_none()
            && let [segment] = &self.segments[need.segments.clone()]
            && self.is_verbatim(&boxes, segment)
            && self.spans(&boxes, segment).eq([bytes.clone()])
        {
            return fill(&mut self.verbatim_place(&boxes[0], segment)?);
        }
        let through = |place: &mut [u8]| match fill(place)? {
            true => self.copy(need, boxes, place, bytes.start).map(|()| true),
            false => Ok(false),
        };
        let array = &self.geometry.array;
        let chunk = || format!("{}: a chunk of {:?}", array.store.name(), array.name);
        match claim {
            Some(claim) => {
                claim.fill(|| self.cache(cx).allocate(bytes.len()).at(chunk), |kept| through(kept))
            }
            None => BLOCK.with_borrow_mut(|scratch| {
                let received = through(scratch.get(bytes.len()).at(chunk)?);
                scratch.trim();
                received
            }),
        }
    }

    fn decode(
        &self,
        need: &Need,
        number: u64,
        stored: &[u8],
        claim: &Keeping,
        cx: &Context,
    ) -> Result<()> {
        let array = &self.geometry.array;
        let block = array.block(number);
        let decode = |into: &mut [u8]| {
            cx.count_decoded(into.len());
            filters::decode(array.filters(), block.filter_mask, stored, into)
                .at(|| self.place(number))?;
            self.on_disk.iter().for_each(|on_disk| on_disk.write(number, into));
            Ok(true)
        };
        self.receive(need, 0..array.decoded_bytes(&block) as usize, claim, cx, decode).map(drop)
    }

    fn look_on_disk(&self, need: &Need, number: u64, claim: &Keeping, cx: &Context) -> Result<()> {
        let array = &self.geometry.array;
        let on_disk =
            self.on_disk.as_ref().ok_or_else(|| error!(Internal, "the disk cache is gone"))?;
        let bytes = on_disk.around(match claim {
            Some(_) => 0..array.block_bytes() as usize,
            None => {
                let (boxes, segments) =
                    (self.boxes(need.tile, &array.strides), &self.segments[need.segments.clone()]);
                slots_spanned(segments.iter().flat_map(|segment| self.spans(&boxes, segment)))
            }
        });
        let first_byte = bytes.start;
        if !self
            .receive(need, bytes, claim, cx, |into| Ok(on_disk.read(number, first_byte, into)))?
        {
            let item = Need {
                tile: need.tile,
                segments: need.segments.clone(),
                supply: Supply::Whole(number, claim.clone()),
            };
            let (range, work_bytes) = (array.block(number).range(), array.block_bytes());
            let mut missed = self.missed.lock().unwrap_or_else(PoisonError::into_inner);
            missed.push(Request { range, work_bytes, in_place: false, item });
        }
        Ok(())
    }
}

impl BlockSink<Need> for Sink {
    fn accept(&self, need: &Need, bytes: &[u8], cx: &Context) -> Result<()> {
        let array = &self.geometry.array;
        let boxes = || self.boxes(need.tile, &array.strides);
        match (&need.supply, &array.blocks) {
            (Supply::Whole(number, claim), _) => self.decode(need, *number, bytes, claim, cx),
            (Supply::OnDisk(number, claim), _) => self.look_on_disk(need, *number, claim, cx),
            (Supply::Partial(first_byte), _) => {
                cx.count_decoded(bytes.len());
                self.copy(need, boxes(), bytes, *first_byte)
            }
            (Supply::Kept(number), _) => {
                let kept = self.shelf.as_ref().and_then(|shelf| shelf.get(*number));
                self.copy(
                    need,
                    boxes(),
                    kept.ok_or_else(|| error!(Internal, "a kept block is gone"))?,
                    0,
                )
            }
            // With strides of zero, one element stands for the whole block.
            (Supply::Fill, Blocks::Listed { fill, .. }) => {
                self.copy(need, self.boxes(need.tile, &vec![0; array.shape.len()]), fill, 0)
            }
            (Supply::Fill, Blocks::Plain(_)) => Err(error!(Internal, "a plain array has a gap")),
        }
    }

    fn in_place(&self, need: &Need) -> Result<Option<Lease<'_>>> {
        let boxes = self.boxes(need.tile, &self.geometry.array.strides);
        self.verbatim_place(&boxes[0], &self.segments[need.segments.start]).map(Some)
    }
}
