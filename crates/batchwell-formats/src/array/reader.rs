//! From picked rows to the blocks that hold them.

use std::{ops::Range, sync::Arc};

use batchwell_column::{Field, Kind, Piece, Result, scatter_pieces};
use batchwell_engine::{
    BlockSeries, BoxFuture, Caches, ColumnOf, ColumnReader, Context, Cost, Fingerprint,
    MemoryCache, Picks, Request, Target, WantedBlock,
};
use futures_util::FutureExt;

use super::{
    Axis, Part, StoredArray, bands, copy,
    geometry::{Geometry, slots_spanned},
    sink::{Fetched, Sink},
    tiles::{Need, Segment, TileBox, Tiles},
};

/// Reading fewer bytes than this costs as much as reading this many.
const LEAST_READ_BYTES: f64 = 4096.0;

#[derive(Clone)]
pub(super) struct ArrayReader {
    geometry: Arc<Geometry>,
    fields: Arc<[Field]>,
    /// For each part whose row is one byte range of one block, the box of that row.
    contiguous_rows: Arc<[Option<TileBox>]>,
}

impl ArrayReader {
    pub(super) fn new(array: Arc<StoredArray>, view: &[Axis], parts: Vec<Part>) -> Result<Self> {
        let tiles = Tiles::new(&array, view)?;
        let contiguous_row = |part: &Part| {
            let row = (tiles.count == 1).then(|| tiles.tile_box(0, part, &array.strides));
            row.filter(|row| copy::is_packed(&row.dims, part.bytes, |dim| dim.from))
        };
        let contiguous_rows = parts.iter().map(contiguous_row).collect();
        let fields = parts.iter().map(|part| part.field.clone()).collect();
        Ok(Self { geometry: Arc::new(Geometry { array, tiles, parts }), fields, contiguous_rows })
    }

    /// Copies the rows whose blocks are cached, and returns the rest. This is the whole of a batch's
    /// work once a dataset is in memory, so it sorts nothing and makes no requests.
    fn copy_cached(
        &self,
        picks: &Picks,
        target: &Target,
        caches: &Caches<Piece>,
    ) -> Result<Option<Vec<Segment>>> {
        let Geometry { array, tiles, parts } = &*self.geometry;
        let part = &parts[target.wanted.column];
        let is_plain = part.conversion.is_identity() && target.output.conversion().is_identity();
        let Some(row) = self.contiguous_rows[target.wanted.column].as_ref().filter(|_| is_plain)
        else {
            return Ok(None);
        };
        let (row_bytes, row_stride) = (row.dims[0].to * part.bytes, row.dims[0].from);
        let slots = slots_spanned(picks.iter().map(|pick| pick.slots()));
        let (mut pieces, mut rest) = (Vec::with_capacity(picks.len()), Vec::new());
        let mut point = tiles.point(0, 0);
        for segment in picks.iter().flat_map(|&pick| tiles.segments(pick)) {
            point[tiles.view[0].axis] = segment.band;
            match array.find(&point).and_then(|number| caches.get(number)) {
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
        array.check_index()?;
        // Rows with no values take no room in a file, so there may be too many of them to list.
        if tiles.count == 0 {
            return Ok(());
        }
        let (objects, keep) = (&*array.objects, targets.iter().all(|target| target.wanted.keep));
        if let [only] = targets
            && keep
            && self.geometry.has_bands_to_cache()
        {
            let reader = Arc::new(self.clone());
            return bands::read(&self.geometry, reader, picks, &only.output, cx).await;
        }
        let mut caches = Caches::default();
        if keep {
            caches = caches.in_memory(array.series, MemoryCache::Whole, objects, cx)?;
        }
        let not_copied = match targets {
            [only] if caches.is_in_memory() => self.copy_cached(picks, only, &caches)?,
            _ => None,
        };
        let all = || picks.iter().flat_map(|&pick| tiles.segments(pick)).collect();
        let mut segments: Vec<Segment> = not_copied.unwrap_or_else(all);
        if segments.is_empty() {
            return Ok(());
        }
        segments.sort_unstable_by_key(|segment| (segment.band, segment.row));

        if array.is_encoded() && array.stored_blocks() > 0 {
            let label = || format!("{} at {}", array.name, array.block(0).address);
            caches = caches.on_disk(objects, array.block_bytes(), label, cx)?;
            if !keep && !caches.disk().is_some_and(|disk| disk.has_room_for(array.series)) {
                caches = caches.in_memory(array.series, MemoryCache::Boundaries, objects, cx)?;
            }
        }
        let sink = Arc::new(Sink::new(self.geometry.clone(), targets, segments, caches, cx));
        let (mut wanted, mut unwritten, mut first) = (Vec::new(), Vec::new(), 0);
        for band in sink.segments.chunk_by(|a, b| a.band == b.band) {
            let segments = first..first + band.len();
            let rows: usize = band.iter().map(|segment| segment.len).sum();
            let copied_bytes = (array.block_bytes() / tiles.band_rows).saturating_mul(rows as u64);
            // No other run needs a block that this read uses up.
            let is_worth_caching = keep || !sink.spans_its_band(&segments);
            for tile in 0..tiles.count {
                let need = Need { tile, segments: segments.clone() };
                match array.find(&tiles.point(band[0].band, tile)) {
                    Some(number) => {
                        let decoded_bytes = array.decoded_bytes(number);
                        wanted.push(WantedBlock {
                            number,
                            decoded_bytes,
                            copied_bytes,
                            is_worth_caching,
                            need,
                        });
                    }
                    None => unwritten.push(Request {
                        object: 0,
                        range: 0..0,
                        work_bytes: copied_bytes,
                        in_place: false,
                        item: Fetched::Fill(need),
                    }),
                }
            }
            first = segments.end;
        }
        cx.blocks(&sink, wanted).await?;
        sink.copy_waiting()?;
        cx.fetch(&array.objects, unwritten, 0.0, &sink).await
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
        let encoded = array.is_encoded() || span > stride && tiles.band_rows > 1;
        let block_rows = match encoded {
            true => tiles.band_rows.min(rows.len),
            false => (LEAST_READ_BYTES / stride.max(span) as f64).ceil() as u64,
        };
        let block_bytes = (array.block_bytes() + BlockSeries::overhead_bytes::<Piece>()) as f64;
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
        match array.check_index() {
            Ok(()) => array.describe(to),
            Err(failure) => to.fail(failure),
        }
    }

    fn crop(
        &self,
        column: usize,
        row: u64,
        region: &[Range<u64>],
    ) -> Result<Option<(ColumnOf, u64)>> {
        let Geometry { array, tiles, parts } = &*self.geometry;
        let (mut view, mut part) = (tiles.view.clone(), parts[column].clone());
        let (outer, inner) = region.split_at(view.len() - 1 - part.fixed_axes);
        let len = |range: &Range<u64>| range.end - range.start;
        for (axis, range) in view[1 + part.fixed_axes..].iter_mut().zip(outer) {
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
