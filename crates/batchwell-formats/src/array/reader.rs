//! From picked rows to the blocks that hold them.

use std::{mem::take, ops::Range, sync::Arc};

use batchwell_column::{Field, Kind, Piece, Result, ensure, scatter_pieces};
use batchwell_engine::{
    BoxFuture, ColumnOf, ColumnReader, Context, Cost, Fingerprint, IN_PLACE_BYTES, Picks, Request,
    Shelf, Target,
};
use futures_util::FutureExt;

use super::{
    Axis, Part, StoredArray, copy,
    sink::{Need, Sink, Supply},
    tiles::{Segment, TileBox, Tiles},
};

/// Reading fewer bytes than this costs as much as reading this many.
const LEAST_READ_BYTES: f64 = 4096.0;

/// A view of an array, and the parts of its elements that are columns.
pub(super) struct Geometry {
    pub(super) array: Arc<StoredArray>,
    pub(super) tiles: Tiles,
    pub(super) parts: Vec<Part>,
}

pub(super) struct ArrayReader {
    geometry: Arc<Geometry>,
    fields: Vec<Field>,
    /// For each part whose row is one stretch of one block, its box.
    stretches: Vec<Option<TileBox>>,
}

impl ArrayReader {
    pub(super) fn new(array: Arc<StoredArray>, view: &[Axis], parts: Vec<Part>) -> Result<Self> {
        let tiles = Tiles::new(&array, view)?;
        let stretch = |part: &Part| {
            let row = (tiles.count == 1).then(|| tiles.tile_box(0, part, &array.strides));
            row.filter(|row| copy::is_packed(&row.dims, part.bytes, |dim| dim.from))
        };
        let stretches = parts.iter().map(stretch).collect();
        let fields = parts.iter().map(|part| part.field.clone()).collect();
        Ok(Self { geometry: Arc::new(Geometry { array, tiles, parts }), fields, stretches })
    }

    /// Copies the rows whose blocks are kept, and gives the rest. This is the whole of a batch's
    /// work once a dataset is in memory, so it sorts nothing and makes no requests.
    fn copy_kept(
        &self,
        picks: &Picks,
        target: &Target,
        shelf: &Shelf<Piece>,
    ) -> Result<Option<Vec<Segment>>> {
        let Geometry { array, tiles, parts } = &*self.geometry;
        let part = &parts[target.wanted.column];
        let is_plain = part.conversion.is_identity() && target.output.conversion().is_identity();
        let Some(row) = self.stretches[target.wanted.column].as_ref().filter(|_| is_plain) else {
            return Ok(None);
        };
        let (row_bytes, row_stride) = (row.dims[0].to * part.bytes, row.dims[0].from);
        let slots = slots_spanned(picks.iter().map(|pick| pick.slots()));
        let (mut pieces, mut rest) = (Vec::with_capacity(picks.len()), Vec::new());
        let mut point = tiles.point(0, 0);
        for segment in picks.iter().flat_map(|&pick| tiles.segments(pick)) {
            point[tiles.view[0].axis] = segment.band;
            match array.find(&point).and_then(|number| shelf.get(number)) {
                Some(block) if segment.len == 1 || row_stride == row_bytes => {
                    let bytes =
                        &block[row.from + segment.row * row_stride..][..segment.len * row_bytes];
                    pieces.push((bytes, (segment.slot - slots.start) * row_bytes));
                }
                _ => rest.push(segment),
            }
        }
        if !pieces.is_empty() {
            scatter_pieces(&mut target.output.lease(slots)?, &pieces);
        }
        Ok(Some(rest))
    }

    async fn read_rows(&self, picks: &Picks, targets: &[Target], cx: &Context) -> Result<()> {
        let Geometry { array, tiles, .. } = &*self.geometry;
        let keep = targets.iter().all(|target| target.wanted.keep);
        let shelf = keep.then(|| cx.cache().shelf(array.shelf, array.stored_blocks())).flatten();
        if shelf.is_some() {
            cx.recheck(&*array.store)?;
        }
        let unkept = match (&shelf, targets) {
            (Some(shelf), [only]) => self.copy_kept(picks, only, shelf)?,
            _ => None,
        };
        let all = || picks.iter().flat_map(|&pick| tiles.segments(pick)).collect();
        let mut segments: Vec<Segment> = unkept.unwrap_or_else(all);
        if segments.is_empty() || tiles.count == 0 {
            return Ok(());
        }
        segments.sort_unstable_by_key(|segment| (segment.band, segment.row));

        let mut sink = Sink::new(self.geometry.clone(), targets, segments, shelf, cx);
        if sink.on_disk.is_some() && !array.store.is_far() {
            // Whether a change is noticed must not depend on what the disk cache happens to hold.
            array.store.open(cx.io())?.verify()?;
        }
        let is_all_on_disk =
            sink.on_disk.as_ref().is_some_and(|on_disk| on_disk.has_room_for(array));
        if !keep && !is_all_on_disk && !array.filters().is_empty() {
            sink.shelf = cx.seams().shelf(array.shelf, array.stored_blocks());
            sink.keeps_seams_only = true;
        }
        let sink = Arc::new(sink);
        let gap_bytes = cx.merge_gap_bytes(&*array.store, self.stored_row_bytes());
        let mut plan = Planned { gap_bytes, ..Planned::default() };
        let mut first = 0;
        for band in sink.segments.chunk_by(|a, b| a.band == b.band) {
            for tile in 0..tiles.count {
                plan.add(&sink, tile, first..first + band.len(), cx)?;
            }
            first += band.len();
        }
        // Blocks that another task was decoding come last, when they are most likely there.
        loop {
            let (requests, elsewhere) = (take(&mut plan.requests), take(&mut plan.elsewhere));
            cx.fetch(&array.store, requests, self.stored_row_bytes(), &sink).await?;
            cx.fetch(&array.store, sink.take_missed(), self.stored_row_bytes(), &sink).await?;
            let Some(shelf) = sink.shelf.as_ref().filter(|_| !elsewhere.is_empty()) else {
                return Ok(());
            };
            for &(number, ..) in &elsewhere {
                shelf.settled(number).await;
            }
            for (_, tile, segments) in elsewhere {
                plan.add(&sink, tile, segments, cx)?;
            }
        }
    }

    /// The least that one row is likely to take between two blocks in the file.
    fn stored_row_bytes(&self) -> f64 {
        let Geometry { array, tiles, .. } = &*self.geometry;
        let middle = (array.stored_blocks() > 0).then(|| array.block(array.stored_blocks() / 2));
        middle.map_or(0.0, |block| block.size as f64 / tiles.band_rows as f64)
    }
}

pub(super) fn slots_spanned(slots: impl Iterator<Item = Range<usize>>) -> Range<usize> {
    slots.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or(0..0)
}

#[derive(Default)]
struct Planned {
    gap_bytes: u64,
    requests: Vec<Request<Need>>,
    /// Blocks that another task is decoding for the cache: number, tile and segments.
    elsewhere: Vec<(u64, usize, Range<usize>)>,
}

impl Planned {
    /// Plans one block: a tile of the band that `segments` are in.
    fn add(
        &mut self,
        sink: &Sink,
        tile: usize,
        segments: Range<usize>,
        cx: &Context,
    ) -> Result<()> {
        let Geometry { array, tiles, .. } = &*sink.geometry;
        let rows: usize = sink.segments[segments.clone()].iter().map(|segment| segment.len).sum();
        let copied_bytes = (array.block_bytes() / tiles.band_rows).saturating_mul(rows as u64);
        let mut push = |range, work_bytes, segments, supply| {
            let item = Need { tile, segments, supply };
            self.requests.push(Request { range, work_bytes, in_place: false, item });
        };
        let Some(number) = array.find(&tiles.point(sink.segments[segments.start].band, tile))
        else {
            push(0..0, copied_bytes, segments, Supply::Fill);
            return Ok(());
        };
        let block = array.block(number);
        let decoded_bytes = array.decoded_bytes(&block);
        let claim = match &sink.shelf {
            Some(shelf) if shelf.get(number).is_some() => {
                push(0..0, copied_bytes, segments, Supply::Kept(number));
                return Ok(());
            }
            Some(_) if sink.keeps_seams_only && sink.spans_its_band(&segments) => None,
            Some(shelf) => match shelf.claim(number, decoded_bytes, sink.cache(cx)) {
                None if shelf.is_claimed(number) => {
                    self.elsewhere.push((number, tile, segments));
                    return Ok(());
                }
                claim => claim.map(Arc::new),
            },
            None => None,
        };
        if sink.on_disk.is_some() {
            push(0..0, decoded_bytes, segments, Supply::OnDisk(number, claim));
            return Ok(());
        }
        if claim.is_some() || !array.filters().is_empty() {
            push(block.range(), decoded_bytes, segments, Supply::Whole(number, claim));
            return Ok(());
        }

        let (place, size) = (|| sink.place(number), block.size);
        ensure!(
            size == decoded_bytes,
            Format,
            "{}: it has {size} bytes, not {decoded_bytes}",
            place()
        );
        let boxes = sink.boxes(tile, &array.strides);
        let first_request = self.requests.len();
        for nth in segments {
            let span = slots_spanned(sink.spans(&boxes, &sink.segments[nth]));
            let at = |byte: usize| block.address.saturating_add(byte as u64);
            let in_place = span.len() as u64 >= IN_PLACE_BYTES
                && sink.is_verbatim(&boxes, &sink.segments[nth]);
            // Where many blocks lie under a row, a request for each segment would outweigh the rows.
            if let Some(last) = self.requests[first_request..].last_mut()
                && !(last.in_place || in_place)
                && at(span.start) <= last.range.end + self.gap_bytes
            {
                last.range.end = last.range.end.max(at(span.end));
                last.item.segments.end = nth + 1;
                last.work_bytes = last.range.end - last.range.start;
                continue;
            }
            let item = Need { tile, segments: nth..nth + 1, supply: Supply::Partial(span.start) };
            let work_bytes = span.len() as u64;
            self.requests.push(Request {
                range: at(span.start)..at(span.end),
                work_bytes,
                in_place,
                item,
            });
        }
        Ok(())
    }
}

impl ColumnReader for ArrayReader {
    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn rows(&self) -> u64 {
        self.geometry.tiles.view[0].len
    }

    fn cost(&self, column: usize) -> Cost {
        let Geometry { array, tiles, parts } = &*self.geometry;
        let (part, rows) = (&parts[column], tiles.view[0]);
        let row_bytes = part.field.kind.dense_bytes().unwrap_or(0) as f64;
        let bands =
            (rows.start + rows.len).div_ceil(tiles.band_rows) - rows.start / tiles.band_rows;
        let blocks = bands.saturating_mul(tiles.count as u64).min(array.stored_blocks()) as f64;
        if blocks == 0.0 || row_bytes == 0.0 {
            return Cost::free(row_bytes);
        }
        let row = tiles.tile_box(0, part, &array.strides);
        let (span, stride) = (
            row.span(&Segment { band: 0, row: 0, len: 1, slot: 0 }, part.bytes).len(),
            row.dims[0].from,
        );
        // Where rows are interleaved in a block, reading one reads nearly all of it.
        let encoded = !array.filters().is_empty() || span > stride && tiles.band_rows > 1;
        let block_rows = match encoded {
            true => tiles.band_rows.min(rows.len),
            false => (LEAST_READ_BYTES / stride.max(span) as f64).ceil() as u64,
        };
        let block_bytes = (array.block_bytes() + Shelf::<Piece>::OVERHEAD_BYTES) as f64;
        Cost {
            decoded_bytes: blocks * block_bytes,
            block_rows,
            band_bytes: tiles.count as f64 * array.block_bytes() as f64,
            encoded,
            aligned: rows.start % tiles.band_rows == 0,
            ..Cost::free(row_bytes)
        }
    }

    fn describe(&self, column: usize, to: &mut Fingerprint) {
        let Geometry { array, tiles, parts } = &*self.geometry;
        to.stream(tiles.view.iter().flat_map(|a| [a.axis as u64, a.start, a.step, a.len]));
        to.numbers(&[parts[column].offset as u64]);
        array.describe(to);
    }

    fn crop(
        &self,
        column: usize,
        row: u64,
        region: &[Range<u64>],
    ) -> Result<Option<(ColumnOf, u64)>> {
        let Geometry { array, tiles, parts } = &*self.geometry;
        let (mut view, mut part) = (tiles.view.clone(), parts[column].clone());
        let (outer, inner) = region.split_at(view.len() - 1);
        let len = |range: &Range<u64>| range.end - range.start;
        for (axis, range) in view[1..].iter_mut().zip(outer) {
            (axis.start, axis.len) = (axis.start + range.start * axis.step, len(range));
        }
        for ((length, stride), range) in part.inner.iter_mut().zip(inner) {
            (part.offset, *length) =
                (part.offset + range.start as usize * *stride, len(range) as usize);
        }
        if let Kind::Dense(_, shape) = &mut part.field.kind {
            *shape = region.iter().map(|range| len(range) as usize).collect();
        }
        Ok(Some((ColumnOf::only(Self::new(array.clone(), &view, vec![part])?), row)))
    }

    fn read<'a>(
        &'a self,
        picks: &'a Picks,
        targets: &'a [Target],
        cx: &'a Context,
    ) -> BoxFuture<'a, Result<()>> {
        self.read_rows(picks, targets, cx).boxed()
    }
}
