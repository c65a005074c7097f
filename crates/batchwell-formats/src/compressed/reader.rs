//! Reads any bytes of the text in a compressed stream.

use std::{
    collections::VecDeque,
    io::{BufReader, Read},
    ops::Range,
    sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError},
};

use batchwell_column::{
    Buffer, Context as _, DType, Dense, Error, Field, Kind, Result, ensure, error, zeros,
};
use batchwell_engine::{
    BlockSeries, BoxFuture, ColumnReader, Context, Cost, Fingerprint, Picks, Reader, Target,
};
use batchwell_order::Locator;
use batchwell_store::{Index, IndexCache, IndexKey, IndexWriter, Io, Store, Stream, Table};
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};
use xxhash_rust::xxh3::xxh3_64;

use super::{
    decoder::{Codec, Decoder},
    entry_points::{EntryPoints, Noting, WORDS},
    inflater::Checkpoint,
};
use crate::unpacked::{self, Unpacked, UnpackedWriter};

/// The compressed bytes that are fetched at a time, from a file and from an object.
const FETCHED_BYTES: [u64; 2] = [256 << 10, 4 << 20];
const SPANS_AT_ONCE: usize = 8;
const MOST_PARKED: usize = 16;
const DAMAGED_INDEX: &str = "its saved index is damaged; run `batchwell cache --clear`";

/// A decoder somewhere inside a span.
struct Cursor {
    /// The stream and the span.
    key: (u64, usize),
    decoder: Decoder,
    in_text: u64,
    /// Fetched bytes, of which `used` were decoded, and the offset in the file after them.
    input: Buffer,
    used: usize,
    in_file: u64,
}

/// The decoders of one pass that stopped inside a span. Reading in order goes on with them, and so
/// decodes a span once however long it is.
struct Parked {
    cursors: Mutex<VecDeque<Cursor>>,
    /// Reads of one span take turns, so that each finds the decoder of the one before.
    turns: Vec<async_lock::Mutex<()>>,
}

impl Default for Parked {
    fn default() -> Self {
        Self { cursors: Mutex::default(), turns: (0..1024).map(|_| ().into()).collect() }
    }
}

impl Parked {
    fn cursors(&self) -> MutexGuard<'_, VecDeque<Cursor>> {
        self.cursors.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The decoder of a span that is nearest before `in_text`.
    fn take(&self, key: (u64, usize), in_text: u64) -> Option<Cursor> {
        let mut cursors = self.cursors();
        let before =
            cursors.iter().zip(0..).filter(|(own, _)| own.key == key && own.in_text <= in_text);
        let (_, nearest) = before.max_by_key(|(own, _)| own.in_text)?;
        cursors.remove(nearest)
    }

    fn put(&self, cursor: Cursor, cx: &Context) {
        let mut cursors = self.cursors();
        cursors.push_front(cursor);
        cursors.truncate(MOST_PARKED.min(cx.resources().threads + 2));
    }
}

/// The text of a compressed file, as a column of bytes.
pub(crate) struct Decompressed {
    field: [Field; 1],
    store: Arc<dyn Store>,
    index: Index,
    codec: Codec,
    table: Table,
    spans: Locator,
    /// The bytes before the first row, such as a byte order mark.
    start: u64,
    id: u64,
    cache: IndexCache,
    copy: OnceLock<Reader>,
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    error!(Format, "it cannot be unpacked ({cause}); it is damaged or cut short")
}

impl Decompressed {
    /// The text from byte `start` on. Any unpacked copy goes into `cache`.
    pub(crate) fn new(
        store: &Arc<dyn Store>,
        (index, EntryPoints { codec, table }): (&Index, EntryPoints),
        start: u64,
        cache: IndexCache,
    ) -> Result<Self> {
        let table = index.table(table)?;
        let entries = table.as_chunks::<WORDS>().0;
        let is_sound = entries.len() >= 2
            && entries[0][0] == 0
            && entries.windows(2).all(|pair| pair[0][0] <= pair[1][0] && pair[0][1] <= pair[1][1])
            && (start..1 << 62).contains(&entries[entries.len() - 1][0]);
        ensure!(is_sound, Format, "{DAMAGED_INDEX}");
        Ok(Self {
            field: [Field::new("its text", Kind::scalar(DType::U8))],
            spans: Locator::new(entries.windows(2).map(|pair| pair[1][0] - pair[0][0])),
            store: store.clone(),
            index: index.clone(),
            id: BlockSeries::new(0).id(),
            copy: OnceLock::new(),
            codec,
            table,
            start,
            cache,
        })
    }

    /// The span that has a byte of the text.
    pub(crate) fn span_of(&self, row: u64) -> usize {
        self.spans.locate((self.start + row).min(self.spans.total().max(1) - 1)).0
    }

    async fn enter(&self, span: usize, cx: &Context) -> Result<Cursor> {
        let [in_text, in_file, address, sizes, checksum] = self.table.as_chunks::<WORDS>().0[span];
        let (size, mut checkpoint) = (u64::from(sizes as u32), None);
        if size > 0 {
            let place = address..address.saturating_add(size);
            let packed = cx.fetch_bytes(&self.index.bulk()?, &[place]).await?;
            ensure!(
                xxh3_64(packed.get(0)) == checksum,
                Format,
                file = self.store.name(),
                "{DAMAGED_INDEX}"
            );
            let window = zstd::bulk::decompress(packed.get(0), 32 << 10)?;
            let (bits, last_byte) = ((sizes >> 32) as u8, (sizes >> 40) as u8);
            checkpoint = Some(Checkpoint { bits, last_byte, window });
        }
        let decoder = Decoder::new(self.codec, checkpoint.as_ref())?;
        let input = Buffer::copy_of(&[]);
        Ok(Cursor { key: (self.id, span), decoder, in_text, input, used: 0, in_file })
    }

    /// Decodes the cursor's next bytes.
    async fn decode(&self, cursor: &mut Cursor, mut into: &mut [u8], cx: &Context) -> Result<()> {
        let end = self.table.as_chunks::<WORDS>().0[cursor.key.1 + 1][1];
        while !into.is_empty() {
            if cursor.used == cursor.input.len() && cursor.in_file < end {
                let bytes = FETCHED_BYTES[usize::from(self.store.is_remote())];
                let next = cursor.in_file..end.min(cursor.in_file + bytes);
                (cursor.used, cursor.in_file) = (0, next.end);
                cursor.input = cx.fetch_bytes(&self.store, &[next]).await?.into_parts().1;
            }
            let ran = cx.decoding(|| cursor.decoder.run(&cursor.input[cursor.used..], into, false));
            let (read, written, _) = ran.map_err(damaged).in_file(|| self.store.name())?;
            if read + written == 0 {
                return Err(damaged("it ends too early").in_file(self.store.name()));
            }
            (cursor.used, cursor.in_text) = (cursor.used + read, cursor.in_text + written as u64);
            into = &mut into[written..];
            cx.count_decoded(written);
        }
        Ok(())
    }

    /// Decodes some ranges of one span, which rise and do not overlap.
    async fn read_span(
        &self,
        span: usize,
        ranges: Vec<(u64, &mut [u8])>,
        cx: &Context,
    ) -> Result<()> {
        let (parked, key) = (cx.scratch::<Parked>(), (self.id, span));
        let turn = (self.id as usize).wrapping_mul(61).wrapping_add(span) % parked.turns.len();
        let _turn = parked.turns[turn].lock().await;
        let mut cursor = match parked.take(key, ranges[0].0) {
            Some(cursor) => cursor,
            None => self.enter(span, cx).await?,
        };
        let mut skipped = Vec::new();
        for (start, into) in ranges {
            while cursor.in_text < start {
                skipped.resize((start - cursor.in_text).min(256 << 10) as usize, 0);
                self.decode(&mut cursor, &mut skipped, cx).await?;
            }
            self.decode(&mut cursor, into, cx).await?;
        }
        if cursor.in_text < self.spans.range(span).end {
            parked.put(cursor, cx);
        }
        Ok(())
    }

    /// The unpacked copy, which is made unless the cache has it.
    fn copy(&self) -> Result<&Reader> {
        self.store.check_unchanged()?;
        if let Some(copy) = self.copy.get() {
            return Ok(copy);
        }
        let build = |writer: &mut IndexWriter| {
            let file = self.store.open(&Io::new())?;
            let input = BufReader::with_capacity(256 << 10, Stream::new(&*file, 0));
            let mut text = Noting::new(input, self.codec, None)?.take(self.spans.total());
            let (mut copy, mut piece) = (UnpackedWriter::default(), vec![0; 256 << 10]);
            while text.limit() > 0 {
                let len = text.limit().min(piece.len() as u64) as usize;
                let read = text.read_exact(&mut piece[..len]);
                read.map_err(|cause| cause.downcast().unwrap_or_else(damaged))?;
                copy.push(&piece[..len], writer)?;
            }
            file.verify()?;
            copy.finish(writer)
        };
        let key = IndexKey {
            source: &*self.store,
            kind: &format!("unpacked {}", self.spans.total()),
            revision: 1,
        };
        let index = self.cache.get_or_build(key, build).in_file(|| self.store.name())?;
        let copy = index.catalogue::<Unpacked>()?.numbers(&index, DType::U8)?;
        Ok(self.copy.get_or_init(|| copy))
    }

    async fn read_picks(&self, picks: &Picks, targets: &[Target], cx: &Context) -> Result<()> {
        let in_text = |rows: Range<u64>| self.start + rows.start..self.start + rows.end;
        let mut wanted: Vec<Range<u64>> = picks.iter().map(|pick| in_text(pick.rows())).collect();
        wanted.sort_unstable_by_key(|range| range.start);
        wanted.dedup_by(|later, earlier| {
            let overlaps = later.start <= earlier.end;
            earlier.end = if overlaps { earlier.end.max(later.end) } else { earlier.end };
            overlaps
        });
        let most_skipped = cx.resources().most_skipped_bytes;
        if wanted.iter().any(|range| self.spans.locate(range.start).1 >= most_skipped) {
            let mut shifted = Picks::default();
            picks.iter().for_each(|pick| shifted.push(in_text(pick.rows()), pick.slot));
            return self.copy()?.read(&shifted, targets, cx).await;
        }

        let places = Locator::new(wanted.iter().map(|range| range.end - range.start));
        let mut text: Vec<u8> = zeros(places.total() as usize)?;
        let (mut rest, mut by_span) = (&mut text[..], Vec::<(usize, Vec<_>)>::new());
        for (span, within) in wanted.iter().flat_map(|range| self.spans.cut(range.clone())) {
            let into;
            (into, rest) = rest.split_at_mut((within.end - within.start) as usize);
            let piece = (self.spans.range(span).start + within.start, into);
            match by_span.last_mut().filter(|(last, _)| *last == span) {
                Some((_, pieces)) => pieces.push(piece),
                None => by_span.push((span, vec![piece])),
            }
        }
        let reads: Vec<_> =
            by_span.into_iter().map(|(span, pieces)| self.read_span(span, pieces, cx)).collect();
        stream::iter(reads).buffered(SPANS_AT_ONCE).boxed().try_collect::<()>().await?;

        let mut rows = Dense::blank(DType::U8, picks.rows(), &[], cx.buffers())?;
        let mut rest = rows.bytes_mut();
        for pick in picks.iter() {
            let (start, into) = (self.start + pick.row, rest.split_off_mut(..pick.len));
            let nth = wanted.partition_point(|range| range.end <= start);
            let from = (places.range(nth).start + start - wanted[nth].start) as usize;
            into.into_iter().for_each(|into| into.copy_from_slice(&text[from..][..pick.len]));
        }
        Target::put_all(targets, picks, rows.into())
    }
}

impl ColumnReader for Decompressed {
    fn fields(&self) -> &[Field] {
        &self.field
    }

    fn rows(&self) -> u64 {
        self.spans.total() - self.start
    }

    fn cost(&self, _: usize) -> Cost {
        // The span that a random byte lies in is longer than the mean one, if they differ.
        let lengths = (0..self.spans.parts()).map(|span| self.spans.range(span).count() as f64);
        let span_bytes =
            lengths.map(|len| len * len).sum::<f64>() / self.spans.total().max(1) as f64;
        Cost {
            decoded_bytes: self.rows() as f64,
            block_rows: (span_bytes as u64).max(1),
            band_bytes: span_bytes,
            encoded: true,
            aligned: false,
            unpacked_block_rows: Some(unpacked::BLOCK_BYTES as u64),
            ..Cost::free(1.0)
        }
    }

    fn describe(&self, _: usize, to: &mut Fingerprint) {
        to.sample(&self.store, 1, |_| 0..self.store.size());
    }

    fn read<'a>(
        &'a self,
        picks: &'a Picks,
        targets: &'a [Target],
        cx: &'a Context,
    ) -> BoxFuture<'a, Result<()>> {
        self.read_picks(picks, targets, cx).boxed()
    }
}
