//! Strings of any length. The array's elements are the numbers of the strings, which are counted
//! through the chunks, and each string is looked up in its decoded chunk.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, PoisonError},
};

use batchwell_column::{Dense, Error, Kind, Location, Result, Strings, Values, check_room, ensure};
use batchwell_engine::{
    BlockSeries, BlockSource, BoxFuture, Caches, Context, Cost, Fingerprint, MemoryCache, Miss,
    WantedBlock,
};
use batchwell_store::OneObject;
use futures_util::FutureExt;

use super::chunks::Chunks;
use crate::{
    array::{Accept, Assemble, ChunkSource},
    bytes::Bytes,
    filters,
};

/// Plans assume this size, and a loader counts the real one as it reads.
const USUAL_STRING_BYTES: f64 = 32.0;

pub(super) struct AnyLength {
    chunks: Arc<Chunks>,
    series: BlockSeries,
    /// The strings in a chunk.
    count: u64,
    location: Location,
}

impl AnyLength {
    pub(super) fn new(chunks: Arc<Chunks>, name: &str) -> Self {
        Self {
            series: BlockSeries::new(chunks.grid().fold(1, u64::saturating_mul)),
            count: chunks.metadata.chunk_shape.iter().fold(1, |all, &len| len.saturating_mul(all)),
            location: Location::of_column(chunks.store.name(), name),
            chunks,
        }
    }
}

impl ChunkSource for AnyLength {
    fn fetch(
        self: Arc<Self>,
        chunks: Vec<u64>,
        accept: Accept,
        cx: Context,
    ) -> BoxFuture<'static, Result<()>> {
        async move { (0..chunks.len()).try_for_each(|nth| accept(nth, None, &cx)) }.boxed()
    }

    fn decode(&self, chunk: u64, _: Option<&[u8]>, into: &mut [u8]) -> Result<()> {
        let numbers = into.as_chunks_mut().0.iter_mut().zip(chunk * self.count..);
        numbers.for_each(|(to, number)| *to = number.to_le_bytes());
        Ok(())
    }

    fn damaged(&self, chunk: u64, cause: Error) -> Error {
        self.chunks.damaged(chunk, cause)
    }

    fn describe(self: Arc<Self>, to: &mut Fingerprint) {
        self.chunks.clone().describe(to);
    }
}

/// One read of some strings.
struct Lookup {
    chunks: Arc<Chunks>,
    count: u64,
    caches: Caches<Strings>,
    found: Mutex<Vec<Vec<u8>>>,
}

impl Lookup {
    /// A chunk has its count, and then each string after its length.
    fn parse(&self, stored: Option<&[u8]>) -> Result<Strings> {
        let Some(stored) = stored else {
            check_room((self.count as usize).saturating_mul(self.chunks.fill.len() + 8))?;
            return Ok(Strings::from_bytes((0..self.count).map(|_| &self.chunks.fill[..])));
        };
        let decoded = filters::decode_unsized(&self.chunks.metadata.filters, stored)?;
        let mut from = Bytes(&decoded);
        let length = |from: &mut Bytes<'_>| Ok::<_, Error>((from.be(4)? as u32).swap_bytes());
        let count = length(&mut from)?;
        ensure!(
            u64::from(count) == self.count,
            Format,
            "it has {count} strings, not {}",
            self.count
        );
        let strings = (0..count).map(|_| length(&mut from).and_then(|len| from.take(len as usize)));
        Ok(Strings::from_bytes(strings.collect::<Result<Vec<_>>>()?))
    }
}

impl BlockSource for Lookup {
    type Block = Strings;
    /// The position of each wanted string in its chunk, and in the result.
    type Need = Vec<(usize, usize)>;

    fn caches(&self, _: &Self::Need) -> &Caches<Strings> {
        &self.caches
    }

    fn deliver(&self, need: &Self::Need, chunk: &Strings, _: &Context) -> Result<()> {
        let mut found = self.found.lock().unwrap_or_else(PoisonError::into_inner);
        need.iter().for_each(|&(from, to)| found[to] = chunk.get(from).into());
        Ok(())
    }

    fn decode(self: Arc<Self>, misses: Vec<Miss<Self>>, cx: &Context) -> BoxFuture<'_, Result<()>> {
        let (chunks, numbers) =
            (self.chunks.clone(), misses.iter().map(|miss| miss.number).collect());
        let accept = move |nth: usize, stored: Option<&[u8]>, cx: &Context| {
            let miss = &misses[nth];
            let strings =
                self.parse(stored).map_err(|cause| self.chunks.damaged(miss.number, cause))?;
            self.deliver(&miss.need, &strings, cx)?;
            let bytes = strings.iter().map(|own| own.len() + 8).sum();
            cx.count_decoded(bytes);
            if let Some(claim) = miss.claim() {
                claim.keep_if_fits(strings, bytes as u64);
            }
            Ok(())
        };
        chunks.fetch(numbers, Arc::new(accept), cx.clone())
    }
}

impl Assemble for AnyLength {
    fn kind(&self) -> Kind {
        if self.chunks.metadata.is_text { Kind::Text } else { Kind::Bytes }
    }

    fn cost(&self, numbers: Cost, values: f64) -> Cost {
        let (row_bytes, growth) =
            (values * (USUAL_STRING_BYTES + 8.0), 2.0 + USUAL_STRING_BYTES / 8.0);
        Cost {
            row_bytes,
            buffered_bytes: 2.0 * row_bytes,
            decoded_bytes: numbers.decoded_bytes * growth,
            band_bytes: numbers.band_bytes * growth,
            ..numbers
        }
    }

    fn location(&self) -> &Location {
        &self.location
    }

    fn assemble<'a>(
        &'a self,
        elements: Dense,
        _: &'a (dyn Fn(usize) -> u64 + Sync),
        keep: bool,
        cx: &'a Context,
    ) -> BoxFuture<'a, Result<Values>> {
        async move {
            let mut by_chunk = BTreeMap::<u64, Vec<(usize, usize)>>::new();
            for (nth, &number) in elements.bytes().as_chunks().0.iter().enumerate() {
                let number = u64::from_le_bytes(number);
                by_chunk
                    .entry(number / self.count)
                    .or_default()
                    .push(((number % self.count) as usize, nth));
            }
            let place = if keep { MemoryCache::Whole } else { MemoryCache::Boundaries };
            let objects = OneObject::of(self.chunks.store.clone());
            let lookup = Arc::new(Lookup {
                chunks: self.chunks.clone(),
                count: self.count,
                caches: Caches::default().in_memory(self.series, place, &*objects, cx)?,
                found: Mutex::new(vec![Vec::new(); elements.rows()]),
            });
            let block = |(number, need): (u64, Vec<_>)| WantedBlock {
                number,
                decoded_bytes: self.count * 8,
                copied_bytes: need.len() as u64 * USUAL_STRING_BYTES as u64,
                is_worth_caching: keep || (need.len() as u64) < self.count,
                need,
            };
            cx.blocks(&lookup, by_chunk.into_iter().map(block).collect()).await?;
            let found =
                std::mem::take(&mut *lookup.found.lock().unwrap_or_else(PoisonError::into_inner));
            Ok(Strings::from_bytes(found).into())
        }
        .boxed()
    }
}
