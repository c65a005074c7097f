//! Finds and fetches the chunks of one array, each in an object of its own or many in a shard.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{
    collections::{BTreeMap, HashMap},
    ops::Range,
    sync::{Arc, Mutex, PoisonError},
};

use async_lock::OnceCell;
use batchwell_column::{Error, Result, ensure, error, text, zeros};
use batchwell_engine::{BoxFuture, Context, Fingerprint};
use batchwell_store::{Found, OneObject, Store, Wanted};
use futures_util::{FutureExt, StreamExt, TryStreamExt, future::try_join_all, stream};

use super::{
    keys::Keys,
    metadata::{Metadata, Shards},
};
use crate::{
    array::{Accept, ChunkSource},
    filters,
};

const OBJECTS_AT_ONCE: usize = 128;
/// Neighbours in a shard are read together up to these sizes, in a bucket and on a disk.
const REMOTE_READ_BYTES: u64 = 2 << 20;
const LOCAL_READ_BYTES: u64 = 64 << 10;
/// The indexes of shards that a pass keeps.
const KEPT_INDEX_BYTES: u64 = 8 << 20;
const SAMPLED_OBJECTS: u64 = 8;
const SAMPLE_BYTES: u64 = 2048;

/// The address and the size of each chunk in a shard.
struct ShardIndex {
    entries: Vec<[u64; 2]>,
    size: u64,
    version: String,
}

type SharedIndex = Arc<OnceCell<Option<Arc<ShardIndex>>>>;

/// The indexes by the name of their shard, and their bytes together.
#[derive(Default)]
struct KeptIndexes(Mutex<(HashMap<String, SharedIndex>, u64)>);

pub(super) struct Chunks {
    pub(super) keys: Arc<dyn Keys>,
    pub(super) store: Arc<dyn Store>,
    /// The array's path with a slash at its end, or nothing for the root.
    pub(super) folder: String,
    pub(super) metadata_key: String,
    pub(super) metadata: Metadata,
    /// The metadata that decides the values, as text.
    pub(super) description: String,
    /// One element, or for strings of any length one string.
    pub(super) fill: Vec<u8>,
    pub(super) chunk_bytes: u64,
    /// The most stored bytes that a chunk has had so far.
    pub(super) largest_stored: AtomicU64,
}

/// The index along each axis of position `number` in a grid, in C order.
fn point_in(mut number: u64, grid: impl DoubleEndedIterator<Item = u64>) -> Vec<u64> {
    let mut point: Vec<u64> = grid
        .rev()
        .map(|len| {
            let at = number % len;
            number /= len;
            at
        })
        .collect();
    point.reverse();
    point
}

/// One call's wait for some chunks.
struct Fetch {
    chunks: Arc<Chunks>,
    accept: Accept,
    is_still_there: OnceCell<()>,
}

impl Chunks {
    pub(super) fn grid(&self) -> impl DoubleEndedIterator<Item = u64> {
        let Metadata { shape, chunk_shape, .. } = &self.metadata;
        shape.iter().zip(chunk_shape).map(|(len, of)| len.div_ceil(*of))
    }

    /// The key of the object that holds a chunk, and the chunk's position in it.
    fn locate(&self, chunk: u64) -> (String, usize) {
        let (mut point, mut position) = (point_in(chunk, self.grid()), 0);
        for (at, len) in
            point.iter_mut().zip(self.metadata.shards.iter().flat_map(|own| &own.chunks))
        {
            (*at, position) = (*at / len, position * len + *at % len);
        }
        let start = self.metadata.key_start.or(point.is_empty().then_some("0")).map(String::from);
        let parts: Vec<String> =
            start.into_iter().chain(point.iter().map(u64::to_string)).collect();
        (format!("{}{}", self.folder, parts.join(&self.metadata.separator)), position as usize)
    }

    fn in_key(&self, key: &str, cause: Error) -> Error {
        cause.at(format!("the key {key:?}")).in_file(self.store.name())
    }

    async fn read_index(
        &self,
        key: &str,
        shards: &Shards,
        cx: &Context,
    ) -> Result<Option<Arc<ShardIndex>>> {
        let count: u64 = shards.chunks.iter().product();
        let bytes = 16 * count + 4 * shards.index_filters.len() as u64;
        let wanted =
            if shards.is_index_first { Wanted::Range(0..bytes) } else { Wanted::Last(bytes) };
        let parse = |Found { bytes: stored, size, version }| {
            ensure!(stored.len() as u64 == bytes, Format, "it has only {size} bytes");
            let mut entries: Vec<[u64; 2]> = zeros(count as usize)?;
            filters::decode(
                &shards.index_filters,
                0,
                &stored,
                bytemuck::cast_slice_mut(&mut entries),
            )?;
            if shards.is_index_big_endian {
                entries.as_flattened_mut().iter_mut().for_each(|word| *word = word.swap_bytes());
            }
            Ok(Arc::new(ShardIndex { entries, size, version }))
        };
        let damaged =
            |cause: Error| self.in_key(key, cause.at("the shard's index is damaged or cut short"));
        let read = self.keys.get(key, wanted, cx.io());
        cx.fetch_key(&*self.store, bytes, read, |found| {
            found.map(parse).transpose().map_err(damaged)
        })
        .await
    }

    /// The index of a shard, unless the shard is absent. A pass reads it once, while it has room.
    async fn index(
        &self,
        key: &str,
        shards: &Shards,
        cx: &Context,
    ) -> Result<Option<Arc<ShardIndex>>> {
        let shared: SharedIndex = {
            let kept = cx.scratch::<KeptIndexes>();
            let (all, bytes) = &mut *kept.0.lock().unwrap_or_else(PoisonError::into_inner);
            if *bytes > KEPT_INDEX_BYTES {
                (*all, *bytes) = Default::default();
            }
            let new = || {
                *bytes += 256 + 16 * shards.chunks.iter().product::<u64>();
                SharedIndex::default()
            };
            all.entry(format!("{}/{key}", self.store.name())).or_insert_with(new).clone()
        };
        shared.get_or_try_init(|| self.read_index(key, shards, cx)).await.cloned()
    }

    /// The size and some bytes of evenly spread objects.
    async fn samples(self: Arc<Self>, cx: Context) -> Result<Vec<u8>> {
        let count = u128::from(self.grid().product::<u64>());
        let sampled = count.min(SAMPLED_OBJECTS.into());
        let chunks = (0..sampled).map(|nth| (nth * (count - 1) / (sampled - 1).max(1)) as u64);
        let mut keys: Vec<String> = chunks.map(|chunk| self.locate(chunk).0).collect();
        keys.dedup();
        let reads =
            keys.iter().map(|key| self.keys.get(key, Wanted::Range(0..SAMPLE_BYTES), cx.io()));
        let sample = |found: Option<Found>| {
            found.map_or(vec![0], |own| [&own.size.to_le_bytes(), &own.bytes[..]].concat())
        };
        Ok(try_join_all(reads.collect::<Vec<_>>()).await?.into_iter().flat_map(sample).collect())
    }
}

impl Fetch {
    /// Gives the fill value. A store that was deleted lacks its chunks too, which must not pass for that.
    async fn absent(&self, wanted: &[usize], cx: &Context) -> Result<()> {
        let Chunks { keys, metadata_key, .. } = &*self.chunks;
        let look = || async {
            let gone = || error!(NotFound, "the array was moved or deleted after it was opened");
            let found = keys.get(metadata_key, Wanted::Range(0..1), cx.io()).await?;
            found.map(drop).ok_or_else(|| self.chunks.in_key(metadata_key, gone()))
        };
        if !wanted.is_empty() {
            self.is_still_there.get_or_try_init(look).await?;
        }
        cx.decoding(|| wanted.iter().try_for_each(|&nth| (self.accept)(nth, None, cx)))
    }

    /// Each of `wanted` is a position in the call, with the chunk's position in the object.
    async fn object(
        self: Arc<Self>,
        key: String,
        wanted: Vec<(usize, usize)>,
        cx: Context,
    ) -> Result<()> {
        let (chunks, all) = (&self.chunks, Vec::from_iter(wanted.iter().map(|own| own.0)));
        let Some(shards) = &chunks.metadata.shards else {
            let accept = |found: Option<Found>| {
                let each = |found: Found| {
                    chunks.largest_stored.fetch_max(found.bytes.len() as u64, Relaxed);
                    all.iter().try_for_each(|&nth| (self.accept)(nth, Some(&found.bytes), &cx))
                };
                found.map(each).transpose()
            };
            let read = chunks.keys.get(&key, Wanted::All, cx.io());
            // A chunk's stored size is unknown until it comes, so those before it tell the room it needs.
            let expected = match chunks.largest_stored.load(Relaxed) {
                0 => chunks.chunk_bytes,
                largest => largest.max(chunks.chunk_bytes / 3),
            };
            return match cx.fetch_key(&*chunks.store, expected, read, accept).await? {
                Some(()) => Ok(()),
                None => self.absent(&all, &cx).await,
            };
        };
        let Some(index) = chunks.index(&key, shards, &cx).await? else {
            return self.absent(&all, &cx).await;
        };
        let (mut stored, mut absent) = (Vec::new(), Vec::new());
        for (nth, position) in wanted {
            match index.entries[position] {
                [u64::MAX, u64::MAX] => absent.push(nth),
                [start, len] if len > 0 && start.saturating_add(len) <= index.size => {
                    stored.push((start..start + len, nth))
                }
                [start, len] => {
                    let cause = error!(
                        Format,
                        "the shard's index is damaged: it puts {len} bytes at {start}, in a shard of {}",
                        index.size
                    );
                    return Err(chunks.in_key(&key, cause));
                }
            }
        }
        stored.sort_unstable_by_key(|(range, _)| range.start);
        let most = if chunks.store.is_remote() { REMOTE_READ_BYTES } else { LOCAL_READ_BYTES };
        let mut reads: Vec<(Range<u64>, Vec<_>)> = Vec::new();
        for (range, nth) in stored {
            match reads.last_mut() {
                Some((read, inside))
                    if range.start == read.end && range.end - read.start <= most =>
                {
                    read.end = range.end;
                    inside.push((range, nth));
                }
                _ => reads.push((range.clone(), vec![(range, nth)])),
            }
        }
        let start = |(range, inside)| {
            cx.spawn(self.clone().part_of_shard(
                key.clone(),
                index.clone(),
                range,
                inside,
                cx.clone(),
            ))
        };
        let tasks = reads.into_iter().map(start).collect();
        cx.decoding(|| absent.iter().try_for_each(|&nth| (self.accept)(nth, None, &cx)))?;
        batchwell_store::Task::in_order(tasks).await.map(drop)
    }

    async fn part_of_shard(
        self: Arc<Self>,
        key: String,
        index: Arc<ShardIndex>,
        range: Range<u64>,
        inside: Vec<(Range<u64>, usize)>,
        cx: Context,
    ) -> Result<()> {
        let (chunks, len) = (&self.chunks, range.end - range.start);
        let accept = |found: Option<Found>| {
            let stale =
                || error!(Stale, "the shard changed while it was read; open the store again");
            let found =
                found.filter(|own| own.version == index.version && own.bytes.len() as u64 == len);
            let bytes = found.ok_or_else(|| chunks.in_key(&key, stale()))?.bytes;
            let within = |at: u64| (at - range.start) as usize;
            inside.iter().try_for_each(|(own, nth)| {
                (self.accept)(*nth, Some(&bytes[within(own.start)..within(own.end)]), &cx)
            })
        };
        let read = chunks.keys.get(&key, Wanted::Range(range.clone()), cx.io());
        cx.fetch_key(&*chunks.store, len, read, accept).await
    }
}

impl ChunkSource for Chunks {
    fn fetch(
        self: Arc<Self>,
        chunks: Vec<u64>,
        accept: Accept,
        cx: Context,
    ) -> BoxFuture<'static, Result<()>> {
        let mut by_key = BTreeMap::<String, Vec<(usize, usize)>>::new();
        for (nth, (key, position)) in chunks.into_iter().map(|chunk| self.locate(chunk)).enumerate()
        {
            by_key.entry(key).or_default().push((nth, position));
        }
        let fetch = Arc::new(Fetch { chunks: self, accept, is_still_there: OnceCell::new() });
        let start = move |(key, wanted)| cx.spawn(fetch.clone().object(key, wanted, cx.clone()));
        stream::iter(by_key).map(start).buffered(OBJECTS_AT_ONCE).try_collect().boxed()
    }

    fn decode(&self, _: u64, stored: Option<&[u8]>, into: &mut [u8]) -> Result<()> {
        match stored {
            Some(stored) => return filters::decode(&self.metadata.filters, 0, stored, into),
            None if self.fill.iter().all(|&byte| byte == 0) => into.fill(0),
            None => {
                into.chunks_exact_mut(self.fill.len()).for_each(|to| to.copy_from_slice(&self.fill))
            }
        }
        Ok(())
    }

    fn damaged(&self, chunk: u64, cause: Error) -> Error {
        let point = point_in(chunk, self.grid());
        let origin: Vec<u64> =
            point.iter().zip(&self.metadata.chunk_shape).map(|(at, len)| at * len).collect();
        let place = format!("its chunk at {} is damaged or cut short", text::shape(&origin));
        self.in_key(&self.locate(chunk).0, cause.at(place))
    }

    fn describe(self: Arc<Self>, to: &mut Fingerprint) {
        to.text(&self.folder);
        to.text(&self.description);
        to.sample_by(&OneObject::of(self.store.clone()), move |cx| self.samples(cx).boxed());
    }
}
