//! From a block's stored bytes to the rows of the outputs.

use std::{cell::RefCell, ops::Range, sync::Arc};

use batchwell_column::{Context as _, Conversion, Error, Lease, Piece, Result, error, text};
use batchwell_engine::{
    BlockSink, BlockSource, BoxFuture, Caches, Context, DiskBlocks, IN_PLACE_BYTES, Miss, Output,
    Request, Target,
};
use futures_util::FutureExt;
use smallvec::SmallVec;

use super::{
    Blocks,
    copy::{self, Mover},
    geometry::{Geometry, slots_spanned},
    tile_groups::{TileGroups, Waiting},
    tiles::{Need, Segment, TileBox},
};
use crate::filters::{self, Scratch};

/// The bytes that are written into the output at a time, where they must stay in the CPU's first cache.
const STRIP_BYTES: usize = 16 << 10;

/// What the bytes of one request are.
pub(super) enum Fetched {
    /// There are none, since the block was never written.
    Fill(Need),
    /// All stored bytes of a block.
    Whole(Miss<Sink>),
    /// The bytes of a block without filters, from this one on.
    Partial(Need, usize),
}

struct Destination {
    part: usize,
    output: Output,
    conversion: Conversion,
}

/// One for each destination.
type Boxes = SmallVec<[TileBox; 1]>;

/// One read of an array: the rows that it wants, and the outputs that they go to.
pub(super) struct Sink {
    geometry: Arc<Geometry>,
    pub(super) segments: Vec<Segment>,
    caches: Caches<Piece>,
    destinations: Vec<Destination>,
    groups: Option<TileGroups>,
}

/// A decoded block, or a part of one: its boxes, its bytes, and the position of the first of those.
type Decoded<'a> = (Boxes, &'a [u8], usize);

thread_local! {
    static BLOCK: RefCell<Scratch> = RefCell::default();
}

impl Sink {
    pub(super) fn new(
        geometry: Arc<Geometry>,
        targets: &[Target],
        segments: Vec<Segment>,
        caches: Caches<Piece>,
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
        let groups = TileGroups::new(&geometry, cx);
        Self { geometry, segments, caches, destinations, groups }
    }

    /// Whether these segments, of one band, have its first row and its last.
    pub(super) fn spans_its_band(&self, segments: &Range<usize>) -> bool {
        let (first, last) = (&self.segments[segments.start], &self.segments[segments.end - 1]);
        first.row == 0 && (last.row + last.len) as u64 == self.geometry.tiles.band_rows
    }

    /// Says in `cause` which block is damaged.
    fn damaged(&self, number: u64, cause: Error) -> Error {
        let Geometry { array, tiles, .. } = &*self.geometry;
        let (offset, axis) = (array.offset_of(number), tiles.view[0].axis);
        let end = offset[axis].saturating_add(tiles.band_rows).min(array.shape[axis]);
        let block = array.block(number);
        let place = format!(
            "the chunk of {:?} at {} (rows {} to {}, byte {}) is damaged",
            array.name,
            text::shape(&offset),
            offset[axis],
            end - 1,
            block.address,
        );
        match array.objects.open(block.object) {
            Ok(store) => cause.at(place).in_file(store.name()),
            Err(changed) => changed,
        }
    }

    fn boxes(&self, tile: usize, strides: &[u64]) -> Boxes {
        let Geometry { tiles, parts, .. } = &*self.geometry;
        self.destinations.iter().map(|to| tiles.tile_box(tile, &parts[to.part], strides)).collect()
    }

    /// The bytes of a block that each destination takes for `segment`.
    fn spans<'a>(
        &'a self,
        boxes: &'a Boxes,
        segment: &'a Segment,
    ) -> impl Iterator<Item = Range<usize>> + 'a {
        let bytes = self.destinations.iter().map(|to| self.geometry.parts[to.part].bytes);
        boxes.iter().zip(bytes).map(|(tile, bytes)| tile.span(segment, bytes))
    }

    /// Whether the bytes of `segment` go to one range of one output, unchanged.
    fn is_verbatim(&self, boxes: &Boxes, segment: &Segment) -> bool {
        let ([to], [tile]) = (&self.destinations[..], &boxes[..]) else { return false };
        let mut dims = tile.dims.clone();
        dims[0].len = segment.len;
        to.conversion.is_identity()
            && copy::is_packed(&dims, self.geometry.parts[to.part].bytes, |dim| dim.from)
            && copy::is_packed(&dims, 1, |dim| dim.to)
    }

    /// That range of the output.
    fn verbatim_place(&self, tile: &TileBox, segment: &Segment) -> Result<Lease<'_>> {
        let first = segment.slot * tile.dims[0].to + tile.to;
        let values = segment.len * copy::values(&tile.dims);
        self.destinations[0].output.lease_values(first..first + values)
    }

    /// Copies the rows of `need` from a block whose bytes from `first_byte` on are `bytes`.
    fn copy(&self, need: &Need, boxes: Boxes, bytes: &[u8], first_byte: usize) -> Result<()> {
        self.copy_blocks(need, &[(boxes, bytes, first_byte)])
    }

    /// Copies the same rows from each of `blocks`. Where other blocks hold more of these rows, it
    /// goes in strips, so that the threads which copy those need not wait long.
    fn copy_blocks(&self, need: &Need, blocks: &[Decoded<'_>]) -> Result<()> {
        let Geometry { array, tiles, .. } = &*self.geometry;
        let segments = &self.segments[need.segments.clone()];
        if tiles.count == 1 {
            return self.copy_segments(segments, blocks);
        }
        let row_bytes = blocks.len() * (array.block_bytes() / tiles.band_rows) as usize;
        let most = (STRIP_BYTES / row_bytes.max(1)).max(1);
        let (mut strip, mut rows) = (SmallVec::<[Segment; 4]>::new(), 0);
        for segment in segments.iter().flat_map(|segment| segment.cut(most)) {
            strip.push(segment);
            rows += segment.len;
            if rows >= most {
                self.copy_segments(&strip, blocks)?;
                strip.clear();
                rows = 0;
            }
        }
        if strip.is_empty() { Ok(()) } else { self.copy_segments(&strip, blocks) }
    }

    fn copy_segments(&self, segments: &[Segment], blocks: &[Decoded<'_>]) -> Result<()> {
        self.destinations.iter().enumerate().try_for_each(|(nth, to)| {
            to.output.lease_each(segments, Segment::slots, |segments, first_slot, slots| {
                blocks.iter().try_for_each(|(boxes, bytes, first_byte)| {
                    let from = (&boxes[nth], *bytes, *first_byte);
                    self.copy_box(segments, from, to, (slots, first_slot))
                })
            })
        })
    }

    /// Copies from one block into the bytes of the slots from `first_slot` on.
    fn copy_box(
        &self,
        segments: &[Segment],
        (tile, bytes, first_byte): (&TileBox, &[u8], usize),
        to: &Destination,
        (slots, first_slot): (&mut [u8], usize),
    ) -> Result<()> {
        let Geometry { array, parts, .. } = &*self.geometry;
        let (part, to_bytes, rows) = (&parts[to.part], to.output.value_bytes(), tile.dims[0]);
        let starts = segments.iter().map(|segment| {
            let value = (segment.slot - first_slot) * rows.to + tile.to;
            (segment.len, tile.from + segment.row * rows.from - first_byte, value * to_bytes)
        });
        if to.conversion.is_identity() && segments.len() > 1 {
            copy::copy_each(&tile.dims, to_bytes, starts, bytes, slots);
            return Ok(());
        }
        let mover = Mover { from_bytes: part.bytes, to_bytes, conversion: &to.conversion };
        let mut dims = copy::Dims::from_slice(&tile.dims);
        segments.iter().zip(starts).try_for_each(|(segment, (len, source, target))| {
            dims[0].len = len;
            mover
                .copy(&dims, &bytes[source..], &mut slots[target..])
                .at(|| self.geometry.place_of(to.part, segment))
                .in_file(|| array.objects.name())
        })
    }

    fn copy_group(&self, mut group: Vec<Waiting>) -> Result<()> {
        group.sort_unstable_by_key(|block| block.need.tile);
        let strides = &self.geometry.array.strides;
        let blocks: Vec<Decoded<'_>> = group
            .iter()
            .map(|own| (self.boxes(own.need.tile, strides), &own.bytes[..], 0))
            .collect();
        group.first().map_or(Ok(()), |first| self.copy_blocks(&first.need, &blocks))
    }

    /// Copies the blocks that still wait for their groups, once no more will be decoded.
    pub(super) fn copy_waiting(&self) -> Result<()> {
        let mut left = self.groups.iter().flat_map(TileGroups::incomplete);
        left.try_for_each(|group| self.copy_group(group))
    }

    /// Has `fill` write `bytes` of a block, and copies its rows, now or with the rest of its group.
    /// Returns false if `fill` does.
    fn receive(
        &self,
        miss: &Miss<Self>,
        bytes: Range<usize>,
        fill: impl FnOnce(&mut [u8]) -> Result<bool>,
    ) -> Result<bool> {
        let Some(groups) = &self.groups else { return self.receive_alone(miss, bytes, fill) };
        let mut waiting = match miss.claim().is_none() && bytes.start == 0 {
            true => groups.room_for(&miss.need, bytes.len())?,
            false => None,
        };
        let is_filled = match &mut waiting {
            Some(waiting) => fill(&mut waiting.bytes)?,
            None => self.receive_alone(miss, bytes, fill)?,
        };
        if is_filled {
            self.copy_group(groups.arrive(&miss.need, waiting))?;
        }
        Ok(is_filled)
    }

    /// Has `fill` write `bytes` of a block where they are needed soonest: into the cache, straight
    /// into the output, or into scratch memory. Returns false if `fill` does.
    fn receive_alone(
        &self,
        miss: &Miss<Self>,
        bytes: Range<usize>,
        fill: impl FnOnce(&mut [u8]) -> Result<bool>,
    ) -> Result<bool> {
        let (need, array) = (&miss.need, &self.geometry.array);
        let boxes = self.boxes(need.tile, &array.strides);
        if miss.claim().is_none()
            && let [segment] = &self.segments[need.segments.clone()]
            && self.is_verbatim(&boxes, segment)
            && self.spans(&boxes, segment).eq([bytes.clone()])
        {
            return fill(&mut self.verbatim_place(&boxes[0], segment)?);
        }
        let through = |memory: &mut [u8]| match fill(memory)? {
            true => self.copy(need, boxes, memory, bytes.start).map(|()| true),
            false => Ok(false),
        };
        let in_chunk = |cause: Error| {
            cause.at(format!("a chunk of {:?}", array.name)).in_file(array.objects.name())
        };
        let Some(claim) = miss.claim() else {
            return BLOCK.with_borrow_mut(|scratch| {
                let received = through(scratch.get(bytes.len()).map_err(in_chunk)?);
                scratch.trim();
                received
            });
        };
        let mut memory = claim.allocate().map_err(in_chunk)?;
        let is_filled = through(&mut memory)?;
        if is_filled {
            claim.keep(memory)
        } else {
            claim.give_back(memory)
        }
        Ok(is_filled)
    }

    fn decode_block(&self, miss: &Miss<Self>, stored: Option<&[u8]>, cx: &Context) -> Result<()> {
        let (array, number) = (&self.geometry.array, miss.number);
        let decode = |into: &mut [u8]| {
            cx.count_decoded(into.len());
            match &array.blocks {
                Blocks::Found(source) => source
                    .decode(number, stored, into)
                    .map_err(|cause| source.damaged(number, cause))?,
                _ => {
                    let skipped = array.block(number).filter_mask;
                    filters::decode(array.filters(), skipped, stored.unwrap_or_default(), into)
                        .map_err(|cause| self.damaged(number, cause))?
                }
            }
            self.caches.disk().inspect(|disk| disk.write(number, into));
            Ok(true)
        };
        self.receive(miss, 0..array.decoded_bytes(number) as usize, decode).map(drop)
    }

    /// Requests only the wanted bytes of a block that has no filters and will not be cached.
    fn request_parts(
        &self,
        miss: Miss<Self>,
        gap_bytes: u64,
        requests: &mut Vec<Request<Fetched>>,
    ) -> Result<()> {
        let (array, Need { tile, segments }) = (&self.geometry.array, miss.need);
        let block = array.block(miss.number);
        let (size, expected) = (block.size, array.decoded_bytes(miss.number));
        if size != expected {
            return Err(
                self.damaged(miss.number, error!(Format, "it has {size} bytes, not {expected}"))
            );
        }
        let (boxes, first_request) = (self.boxes(tile, &array.strides), requests.len());
        let at = |byte: usize| block.address.saturating_add(byte as u64);
        for nth in segments {
            let span = slots_spanned(self.spans(&boxes, &self.segments[nth]));
            let in_place = span.len() as u64 >= IN_PLACE_BYTES
                && self.is_verbatim(&boxes, &self.segments[nth]);
            // Where many blocks lie under a row, a request for each segment would outweigh the rows.
            if let Some(last) = requests[first_request..].last_mut()
                && let Fetched::Partial(need, _) = &mut last.item
                && !(last.in_place || in_place)
                && at(span.start) <= last.range.end + gap_bytes
            {
                last.range.end = last.range.end.max(at(span.end));
                need.segments.end = nth + 1;
                last.work_bytes = last.range.end - last.range.start;
                continue;
            }
            requests.push(Request {
                object: block.object,
                range: at(span.start)..at(span.end),
                work_bytes: span.len() as u64,
                in_place,
                item: Fetched::Partial(Need { tile, segments: nth..nth + 1 }, span.start),
            });
        }
        Ok(())
    }
}

impl BlockSource for Sink {
    type Block = Piece;
    type Need = Need;

    fn caches(&self, _: &Need) -> &Caches<Piece> {
        &self.caches
    }

    fn deliver(&self, need: &Need, block: &Piece, _: &Context) -> Result<()> {
        self.copy(need, self.boxes(need.tile, &self.geometry.array.strides), block, 0)
    }

    fn restore(&self, miss: &Miss<Self>, disk: &DiskBlocks, _: &Context) -> Result<bool> {
        let (array, need) = (&self.geometry.array, &miss.need);
        let bytes = disk.around(match miss.claim() {
            Some(_) => 0..array.block_bytes() as usize,
            None => {
                let (boxes, segments) =
                    (self.boxes(need.tile, &array.strides), &self.segments[need.segments.clone()]);
                slots_spanned(segments.iter().flat_map(|segment| self.spans(&boxes, segment)))
            }
        });
        let first_byte = bytes.start;
        self.receive(miss, bytes, |into| Ok(disk.read(miss.number, first_byte, into)))
    }

    fn decode(self: Arc<Self>, misses: Vec<Miss<Self>>, cx: &Context) -> BoxFuture<'_, Result<()>> {
        if let Blocks::Found(source) = &self.geometry.array.blocks {
            let (source, numbers) =
                (source.clone(), misses.iter().map(|miss| miss.number).collect());
            let accept = move |nth: usize, stored: Option<&[u8]>, cx: &Context| {
                self.decode_block(&misses[nth], stored, cx)
            };
            return source.fetch(numbers, Arc::new(accept), cx.clone());
        }
        async move {
            let (array, row_bytes) = (&self.geometry.array, self.geometry.stored_row_bytes());
            let (mut requests, mut gap_bytes) = (Vec::with_capacity(misses.len()), None);
            for miss in misses {
                let block = array.block(miss.number);
                if miss.claim().is_some() || !array.filters().is_empty() {
                    let (object, range, work_bytes) =
                        (block.object, block.range(), array.decoded_bytes(miss.number));
                    requests.push(Request {
                        object,
                        range,
                        work_bytes,
                        in_place: false,
                        item: Fetched::Whole(miss),
                    });
                    continue;
                }
                let gap_bytes = match gap_bytes {
                    Some(known) => known,
                    None => *gap_bytes
                        .insert(cx.merge_gap_bytes(&*array.objects.open(block.object)?, row_bytes)),
                };
                self.request_parts(miss, gap_bytes, &mut requests)?;
            }
            cx.fetch(&array.objects, requests, row_bytes, &self).await
        }
        .boxed()
    }
}

impl BlockSink<Fetched> for Sink {
    fn accept(&self, fetched: &Fetched, bytes: &[u8], cx: &Context) -> Result<()> {
        let array = &self.geometry.array;
        match (fetched, &array.blocks) {
            (Fetched::Whole(miss), _) => self.decode_block(miss, Some(bytes), cx),
            (Fetched::Partial(need, first_byte), _) => {
                cx.count_decoded(bytes.len());
                self.copy(need, self.boxes(need.tile, &array.strides), bytes, *first_byte)
            }
            // With strides of zero, one element stands for the whole block.
            (Fetched::Fill(need), Blocks::Listed { fill, .. }) => {
                self.copy(need, self.boxes(need.tile, &vec![0; array.shape.len()]), fill, 0)
            }
            (Fetched::Fill(_), _) => Err(error!(Internal, "a plain array has a gap")),
        }
    }

    fn in_place(&self, fetched: &Fetched) -> Result<Option<Lease<'_>>> {
        let Fetched::Partial(need, _) = fetched else { return Ok(None) };
        let boxes = self.boxes(need.tile, &self.geometry.array.strides);
        self.verbatim_place(&boxes[0], &self.segments[need.segments.start]).map(Some)
    }
}
