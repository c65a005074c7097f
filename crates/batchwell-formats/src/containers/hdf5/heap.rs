//! Variable-length strings and sequences: read the pointers, then the collections they point into.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex, PoisonError},
};

use batchwell_column::{
    Buffer, Canvas, Context as _, Dense, Kind, Location, Offsets, Ragged, Result, Strings, Values,
    ensure, error,
};
use batchwell_engine::{
    BlockSeries, BlockSink, BlockSource, BoxFuture, Caches, Context, Cost, Fingerprint,
    MemoryCache, Miss, Peak, Reader, Request, Scanner, WantedBlock,
};
use batchwell_store::{self as store, OneObject, Store, block_on};
use futures_util::FutureExt;
use serde::{Deserialize, Serialize};

use super::{
    catalogue::Addressing,
    collection::{Objects, Pointer},
};
use crate::array::{Assemble, Element, Encoding};

/// What a scan of a column's pointers finds.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Survey {
    /// The address and size of each collection that they point into, in order.
    collections: Vec<(u64, u64)>,
    pointers: u64,
    items: u64,
    peak: Peak,
}

impl Survey {
    /// Scans `pointers`, a reader of their stored bytes, `pointer_bytes` each.
    pub(super) fn take(
        pointers: &Reader,
        (pointer_bytes, item_bytes): (usize, usize),
        store: &Arc<dyn Store>,
        addressing: Addressing,
    ) -> Result<Self> {
        let scanner = Scanner::default();
        let (mut survey, mut addresses) = (Self::default(), BTreeSet::new());

        // A column that was never written has only empty values, however many rows it claims.
        let is_written = pointers.cost(0).decoded_bytes > 0.0;
        for rows in Scanner::row_ranges(pointers).take(if is_written { usize::MAX } else { 1 }) {
            let column = scanner.read(pointers, rows)?;
            for stored in column.dense()?.bytes().chunks_exact(pointer_bytes) {
                let pointer = addressing.pointer(stored)?;
                survey.pointers += 1;
                survey.items += pointer.len as u64;
                survey.peak.add(1, (8 + pointer.len * item_bytes) as f64);
                if pointer.len > 0 && addresses.last() != Some(&pointer.address) {
                    addresses.insert(pointer.address);
                }
            }
        }
        let header = |&at: &u64| at..at.saturating_add(addressing.heap_header_bytes() as u64);
        let headers = block_on(
            scanner.context().fetch_bytes(store, &addresses.iter().map(header).collect::<Vec<_>>()),
        )?;
        for (address, header) in addresses.into_iter().zip(headers.iter()) {
            let bytes = addressing.collection_bytes(header).at(|| format!("byte {address}"))?;
            survey.collections.push((address, bytes));
        }
        Ok(survey)
    }
}

/// What the values are made of.
pub(super) enum Items {
    Characters(Encoding),
    /// These numbers from each item of this size.
    Numbers(Element, usize),
}

/// The values of one column, in the heap.
pub(super) struct Heap {
    /// The file and the array.
    location: Location,
    file: Arc<dyn store::Objects>,
    addressing: Addressing,
    survey: Arc<Survey>,
    items: Items,
    series: BlockSeries,
}

struct Collection {
    bytes: Buffer,
    objects: Objects,
}

/// The values that one collection holds, as positions in [`Copier::wanted`].
type Need = std::ops::Range<usize>;

/// One read of the heap.
struct Copier {
    file: Arc<dyn store::Objects>,
    survey: Arc<Survey>,
    caches: Caches<Collection>,
    addressing: Addressing,
    item_bytes: usize,
    /// Each value that is not empty, with its place in the output, ordered by collection.
    wanted: Vec<(Pointer, usize)>,
    offsets: Offsets,
    output: Canvas,
    /// The first value that could not be read.
    failed: Mutex<Option<usize>>,
}

impl Copier {
    fn copy(&self, need: &Need, collection: &[u8], objects: &Objects) -> Result<()> {
        let wanted = &self.wanted[need.clone()];
        let (first, last) = (wanted[0].1, wanted[wanted.len() - 1].1);
        let span = self.offsets.span(first..last + 1);
        let mut lease =
            self.output.lease(span.start * self.item_bytes..span.end * self.item_bytes)?;
        for (pointer, nth) in wanted {
            let value = objects.value(pointer, self.item_bytes).inspect_err(|_| self.fail(*nth))?;
            let start = (self.offsets.row(*nth).start - span.start) * self.item_bytes;
            lease[start..][..value.len()].copy_from_slice(&collection[value]);
        }
        Ok(())
    }

    fn fail(&self, nth: usize) {
        self.failed.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(nth);
    }
}

impl BlockSource for Copier {
    type Block = Collection;
    type Need = Need;

    fn caches(&self, _: &Need) -> &Caches<Collection> {
        &self.caches
    }

    fn deliver(&self, need: &Need, collection: &Collection, _: &Context) -> Result<()> {
        self.copy(need, &collection.bytes, &collection.objects)
    }

    fn decode(self: Arc<Self>, misses: Vec<Miss<Self>>, cx: &Context) -> BoxFuture<'_, Result<()>> {
        let request = |miss: Miss<Self>| {
            let (address, bytes) = self.survey.collections[miss.number as usize];
            let range = address..address.saturating_add(bytes);
            Request { object: 0, range, work_bytes: bytes, in_place: false, item: miss }
        };
        let requests = misses.into_iter().map(request).collect();
        async move { cx.fetch(&self.file, requests, 0.0, &self).await }.boxed()
    }
}

impl BlockSink<Miss<Self>> for Copier {
    fn accept(&self, miss: &Miss<Self>, bytes: &[u8], cx: &Context) -> Result<()> {
        cx.count_decoded(bytes.len());
        let objects = Objects::find(bytes, &self.addressing);
        let objects = objects.inspect_err(|_| self.fail(self.wanted[miss.need.start].1))?;
        self.copy(&miss.need, bytes, &objects)?;
        if let Some(claim) = miss.claim() {
            claim.keep(Collection { bytes: Buffer::copy_of(bytes), objects });
        }
        Ok(())
    }
}

impl Heap {
    pub(super) fn new(
        location: Location,
        store: &Arc<dyn Store>,
        addressing: Addressing,
        survey: Survey,
        items: Items,
    ) -> Self {
        let series = BlockSeries::new(survey.collections.len() as u64);
        Self {
            location,
            file: OneObject::of(store.clone()),
            addressing,
            survey: survey.into(),
            items,
            series,
        }
    }

    fn item_bytes(&self) -> usize {
        match self.items {
            Items::Characters(_) => 1,
            Items::Numbers(_, bytes) => bytes,
        }
    }

    /// A cached collection also takes a table of its objects, which are at least 24 bytes each.
    fn cached_bytes(&self, bytes: u64) -> u64 {
        bytes + bytes.min(24 * self.survey.pointers.div_ceil(self.survey.collections.len() as u64))
    }

    /// The stored bytes of the values, end to end.
    async fn read(
        &self,
        elements: &Dense,
        place: impl Fn(usize) -> String,
        keep: bool,
        cx: &Context,
    ) -> Result<(Offsets, Buffer)> {
        let collections = &self.survey.collections;
        let collection_of =
            |pointer: &Pointer| collections.binary_search_by_key(&pointer.address, |c| c.0);
        let (mut wanted, mut offsets) = (Vec::new(), Offsets::with_capacity(elements.rows()));
        for (nth, stored) in elements.bytes().chunks_exact(elements.row_bytes()).enumerate() {
            let pointer = self.addressing.pointer(stored)?;
            offsets.push(pointer.len);
            wanted.extend((pointer.len > 0).then_some((pointer, nth)));
        }
        wanted.sort_unstable_by_key(|(pointer, nth)| (pointer.address, *nth));
        let mut needs = Vec::new();
        for group in wanted.chunk_by(|a, b| a.0.address == b.0.address) {
            let (first, lost) =
                (needs.last().map_or(0, |last: &WantedBlock<Need>| last.need.end), || {
                    place(group[0].1)
                });
            let collection = collection_of(&group[0].0)
                .map_err(|_| error!(Stale, "{}: its heap has moved", lost()))?;
            let fits = |(pointer, _): &(Pointer, usize)| {
                (pointer.len * self.item_bytes()) as u64 <= collections[collection].1
            };
            ensure!(
                group.iter().all(fits),
                Format,
                "{}: a value is longer than its heap collection",
                lost()
            );
            needs.push(WantedBlock {
                number: collection as u64,
                decoded_bytes: self.cached_bytes(collections[collection].1),
                copied_bytes: group
                    .iter()
                    .map(|(pointer, _)| (pointer.len * self.item_bytes()) as u64)
                    .sum(),
                is_worth_caching: true,
                need: first..first + group.len(),
            });
        }
        let _room = cx.buffers().reserve(|| offsets.items() * self.item_bytes())?;
        let output = Canvas::new(cx.buffers().get(offsets.items() * self.item_bytes())?);
        let (addressing, item_bytes) = (self.addressing, self.item_bytes());
        let caches = match keep {
            true => {
                Caches::default().in_memory(self.series, MemoryCache::Whole, &*self.file, cx)?
            }
            false => Caches::default(),
        };
        let copier = Arc::new(Copier {
            file: self.file.clone(),
            survey: self.survey.clone(),
            caches,
            addressing,
            item_bytes,
            wanted,
            offsets,
            output,
            failed: None.into(),
        });
        cx.blocks(&copier, needs).await.map_err(|error| {
            match *copier.failed.lock().unwrap_or_else(PoisonError::into_inner) {
                Some(nth) => error.at(place(nth)),
                None => error,
            }
        })?;
        Ok((copier.offsets.clone(), copier.output.finish()?))
    }
}

impl Assemble for Heap {
    fn kind(&self) -> Kind {
        match &self.items {
            Items::Characters(encoding) => encoding.kind(),
            Items::Numbers(element, _) => Kind::Ragged(element.kind(&[]).into()),
        }
    }

    fn cost(&self, pointers: Cost, values: f64) -> Cost {
        let Survey { collections, pointers: count, items, peak } = &*self.survey;
        let value_bytes = *items as f64 * self.item_bytes() as f64 / (*count).max(1) as f64;
        let overhead = BlockSeries::overhead_bytes::<Collection>();
        let heap_bytes: u64 = collections.iter().map(|c| self.cached_bytes(c.1) + overhead).sum();
        let collections = collections.len().max(1) as f64;
        Cost {
            row_bytes: values * (value_bytes + 8.0),
            // While they are read, values also have their pointers in two forms.
            buffered_bytes: values * (value_bytes + 64.0),
            decoded_bytes: pointers.decoded_bytes + heap_bytes as f64,
            lookup_bytes: if pointers.encoded { pointers.decoded_bytes } else { 0.0 },
            block_rows: ((*count as f64 / values.max(1.0) / collections) as u64).max(1),
            band_bytes: heap_bytes as f64 / collections,
            encoded: true,
            aligned: false,
            peak: peak.over(value_bytes + 8.0),
            ..Cost::free(0.0)
        }
    }

    fn location(&self) -> &Location {
        &self.location
    }

    fn is_lookup(&self) -> bool {
        true
    }

    fn describe(&self, to: &mut Fingerprint) {
        let collections = &self.survey.collections;
        to.numbers(&[self.survey.items]);
        to.sample_objects(&self.file, collections.len() as u64, &|nth| {
            let (address, bytes) = collections[nth as usize];
            (0, address..address.saturating_add(bytes))
        });
    }

    fn assemble<'a>(
        &'a self,
        elements: Dense,
        row_of: &'a (dyn Fn(usize) -> u64 + Sync),
        keep: bool,
        cx: &'a Context,
    ) -> BoxFuture<'a, Result<Values>> {
        async move {
            let place = |nth| format!("{}, row {}", self.location, row_of(nth));
            let (offsets, bytes) = self.read(&elements, place, keep, cx).await?;
            match &self.items {
                Items::Characters(_) => Ok(Strings::new(offsets, bytes)?.into()),
                Items::Numbers(element, size) => {
                    let items = element.numbers_from(bytes, *size)?;
                    Ok(Ragged::new(offsets, items.into())?.into())
                }
            }
        }
        .boxed()
    }
}
