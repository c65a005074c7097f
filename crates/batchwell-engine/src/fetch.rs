//! From the byte ranges that a reader wants to merged reads and parallel jobs.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    ops::Range,
    sync::{Arc, Mutex, atomic::Ordering::Relaxed},
    time::Instant,
};

use batchwell_column::{Buffer, Canvas, Error, Lease, Offsets, Result, Strings, ensure};
use batchwell_store::{Found, Objects, OneObject, Store, Task};
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::{Context, context::PERMIT_BYTES};

/// Work in one job: enough to pay for a task, and little enough to stay in the CPU's cache.
pub(crate) const JOB_BYTES: u64 = 256 << 10;
/// What one more read costs, as bytes of work.
const READ_BYTES: u64 = 2048;
/// The objects that one call reads from at the same time: enough to keep a slow store busy.
const OBJECTS_AT_ONCE: usize = 128;
/// From this size on, reading straight into the output saves more than merging reads does.
pub const IN_PLACE_BYTES: u64 = 8 << 10;

/// A block, or a part of one, that a reader wants.
pub struct Request<T> {
    /// The number of the object that holds it.
    pub object: u64,
    /// Its bytes in that object. The range is empty for work that needs no bytes.
    pub range: Range<u64>,
    /// About how many bytes handling it will write.
    pub work_bytes: u64,
    /// Whether [`BlockSink::in_place`] has a place for these bytes.
    pub in_place: bool,
    /// What the sink needs to know.
    pub item: T,
}

/// Handles fetched blocks, on many threads at once.
pub trait BlockSink<T>: Send + Sync + 'static {
    /// Decodes the bytes of a request, and writes its rows.
    fn accept(&self, item: &T, bytes: &[u8], cx: &Context) -> Result<()>;

    /// Where the bytes of a request belong as they are. If it is used, `accept` is not called.
    fn in_place(&self, _item: &T) -> Result<Option<Lease<'_>>> {
        Ok(None)
    }
}

/// One read, and the requests that it answers.
struct Read {
    range: Range<u64>,
    requests: Range<usize>,
    in_place: bool,
}

impl Read {
    fn len(&self) -> usize {
        (self.range.end - self.range.start) as usize
    }
}

struct Job<T, S> {
    store: Arc<dyn Store>,
    sink: Arc<S>,
    reads: Vec<Read>,
    requests: Vec<Request<T>>,
    work_bytes: u64,
}

thread_local! {
    static STORED: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

impl Context {
    /// The most unwanted bytes that are read to save a request. `row_bytes` is as in [`Self::fetch`].
    pub fn merge_gap_bytes(&self, store: &dyn Store, row_bytes: f64) -> u64 {
        let foreign = self.shared.resources.foreign_rows.map(|rows| rows as f64 * row_bytes / 2.0);
        store.merge_gap_bytes().min(foreign.map_or(u64::MAX, |bytes| bytes as u64))
    }

    /// Waits until `bytes` more may be in flight. They count for as long as the permits are held.
    async fn room_in_flight(&self, bytes: u64) -> Vec<async_lock::SemaphoreGuard<'_>> {
        let (_turn, mut permits) = (self.shared.next_in_line.lock().await, Vec::new());
        for _ in 0..(bytes.div_ceil(PERMIT_BYTES) as usize).min(self.shared.permits) {
            permits.push(self.shared.in_flight.acquire().await);
        }
        permits
    }

    /// Makes one read of up to `bytes` from a key of `store`, and decodes what it finds.
    pub async fn fetch_key<T>(
        &self,
        store: &dyn Store,
        bytes: u64,
        read: impl Future<Output = Result<Option<Found>>>,
        decode: impl FnOnce(Option<Found>) -> Result<T>,
    ) -> Result<T> {
        let _permits = match store.is_quick(self.io()) {
            true => Vec::new(),
            false => self.room_in_flight(bytes).await,
        };
        let (counters, started) = (self.counters(), Instant::now());
        let found = read.await?;
        counters.reading.add(started.elapsed());
        counters.reads.fetch_add(1, Relaxed);
        counters
            .bytes_read
            .fetch_add(found.as_ref().map_or(0, |own| own.bytes.len() as u64), Relaxed);
        self.decoding(|| decode(found))
    }

    /// Reads every request and hands it to `sink`. `row_bytes` is the stored size of a mean row.
    pub async fn fetch<T: Send + Sync + 'static, S: BlockSink<T>>(
        &self,
        objects: &Arc<dyn Objects>,
        requests: Vec<Request<T>>,
        row_bytes: f64,
        sink: &Arc<S>,
    ) -> Result<()> {
        if requests.is_empty() {
            return Ok(());
        }
        if objects.count() == 1 {
            return self.fetch_from(&objects.open(0)?, requests, row_bytes, sink).await;
        }
        let mut by_object: BTreeMap<u64, Vec<Request<T>>> = BTreeMap::new();
        requests
            .into_iter()
            .for_each(|request| by_object.entry(request.object).or_default().push(request));
        let start = |(object, requests): (u64, Vec<Request<T>>)| {
            let (objects, sink, cx) = (objects.clone(), sink.clone(), self.clone());
            self.spawn(async move {
                if requests.iter().all(|request| request.range.is_empty()) {
                    return requests
                        .iter()
                        .try_for_each(|request| sink.accept(&request.item, &[], &cx));
                }
                cx.fetch_from(&objects.open(object)?, requests, row_bytes, &sink).await
            })
        };
        stream::iter(by_object).map(start).buffered(OBJECTS_AT_ONCE).boxed().try_collect().await
    }

    async fn fetch_from<T: Send + Sync + 'static, S: BlockSink<T>>(
        &self,
        store: &Arc<dyn Store>,
        mut requests: Vec<Request<T>>,
        row_bytes: f64,
        sink: &Arc<S>,
    ) -> Result<()> {
        requests.sort_by_key(|request| request.range.start);
        let gap = self.merge_gap_bytes(&**store, row_bytes);
        // Only neighbours in one job can share a request.
        let job_bytes = if store.is_remote() { 8 * JOB_BYTES } else { JOB_BYTES };
        let mut jobs: Vec<Job<T, S>> = Vec::new();
        for request in requests {
            let Range { start, end } = request.range;
            ensure!(
                start <= end && end <= store.size(),
                Format,
                file = store.name(),
                "bytes {start}..{end} are needed, but the file has only {}; it is damaged or cut short",
                store.size()
            );
            if jobs.last().is_none_or(|job| job.work_bytes >= job_bytes) {
                jobs.push(Job::new(store, sink));
            }
            let last = jobs.len() - 1;
            jobs[last].add(request, gap);
        }
        if let Some(failures) = &self.shared.resources.failures {
            return self.run_each(jobs, failures).await;
        }
        if jobs.len() == 1 && jobs[0].work_bytes < JOB_BYTES {
            return jobs.remove(0).run(self.clone()).await;
        }
        let tasks = jobs.into_iter().map(|job| self.spawn(job.run(self.clone()))).collect();
        Task::in_order(tasks).await.map(drop)
    }

    /// Runs each request as a job of its own, so that one failure hides no other.
    async fn run_each<T: Send + Sync + 'static, S: BlockSink<T>>(
        &self,
        jobs: Vec<Job<T, S>>,
        failures: &Mutex<Vec<Error>>,
    ) -> Result<()> {
        let mut outcome = Ok(());
        for Job { store, sink, requests, .. } in jobs {
            for request in requests {
                let mut job = Job::new(&store, &sink);
                job.add(request, 0);
                if let Err(failure) = job.run(self.clone()).await {
                    failures
                        .lock()
                        .unwrap_or_else(|poison| poison.into_inner())
                        .push(failure.clone());
                    outcome = outcome.and(Err(failure));
                }
            }
        }
        outcome
    }

    /// The bytes of each of `ranges`, for a reader that needs few and has nothing to decode.
    pub async fn fetch_bytes(
        &self,
        store: &Arc<dyn Store>,
        ranges: &[Range<u64>],
    ) -> Result<Strings> {
        let ranges: Vec<_> = ranges.iter().map(|range| (0, range.clone())).collect();
        self.fetch_object_bytes(&OneObject::of(store.clone()), &ranges).await
    }

    /// Like [`Context::fetch_bytes`], for ranges that are each given with their object.
    pub async fn fetch_object_bytes(
        &self,
        objects: &Arc<dyn Objects>,
        ranges: &[(u64, Range<u64>)],
    ) -> Result<Strings> {
        struct Collect(Canvas);
        impl BlockSink<Range<usize>> for Collect {
            fn accept(&self, place: &Range<usize>, bytes: &[u8], _: &Context) -> Result<()> {
                self.0.lease(place.clone()).map(|mut lease| lease.copy_from_slice(bytes))
            }
        }
        // A range that is beyond the file is refused by `fetch`, and must not size the buffer first.
        let len = |(object, range): &(u64, Range<u64>)| {
            range.end.min(objects.size(*object)).saturating_sub(range.start) as usize
        };
        let offsets = Offsets::from_lengths(ranges.iter().map(len));
        let request = |(nth, (object, range)): (usize, &(u64, Range<u64>))| Request {
            object: *object,
            range: range.clone(),
            work_bytes: 0,
            in_place: false,
            item: offsets.row(nth),
        };
        let sink = Arc::new(Collect(Canvas::new(Buffer::zeroed(offsets.items())?)));
        self.fetch(objects, ranges.iter().enumerate().map(request).collect(), 0.0, &sink).await?;
        Strings::new(offsets, sink.0.finish()?)
    }
}

impl<T: Send + Sync + 'static, S: BlockSink<T>> Job<T, S> {
    fn new(store: &Arc<dyn Store>, sink: &Arc<S>) -> Self {
        Self {
            store: store.clone(),
            sink: sink.clone(),
            reads: Vec::new(),
            requests: Vec::new(),
            work_bytes: 0,
        }
    }

    fn add(&mut self, request: Request<T>, gap: u64) {
        let (range, nth) = (request.range.clone(), self.requests.len());
        let in_place = request.in_place && range.end - range.start >= IN_PLACE_BYTES;
        let read_bytes = match self.reads.last_mut() {
            Some(last) if !last.in_place && !in_place && range.start <= last.range.end + gap => {
                let added = range.end.saturating_sub(last.range.end);
                last.range.end += added;
                last.requests.end += 1;
                added
            }
            _ => {
                self.reads.push(Read { range: range.clone(), requests: nth..nth + 1, in_place });
                range.end - range.start + READ_BYTES
            }
        };
        self.work_bytes += request.work_bytes.max(read_bytes);
        self.requests.push(request);
    }

    async fn run(self, cx: Context) -> Result<()> {
        let bytes: u64 = self.reads.iter().map(|read| read.len() as u64).sum();
        let counters = cx.counters();
        if bytes == 0 {
            return counters
                .decoding
                .time(|| self.reads.iter().try_for_each(|r| self.answer(r, &[], &cx)));
        }
        counters.reads.fetch_add(self.reads.iter().filter(|r| r.len() > 0).count() as u64, Relaxed);
        counters.bytes_read.fetch_add(bytes, Relaxed);
        if self.store.is_quick(cx.io()) {
            return STORED.with_borrow_mut(|stored| self.run_here(stored, &cx));
        }

        let _permits = cx.room_in_flight(bytes).await;
        let started = Instant::now();
        let ranges = self.reads.iter().map(|read| read.range.clone()).collect();
        let fetched = self.store.clone().fetch(ranges, cx.io()).await?;
        counters.reading.add(started.elapsed());
        ensure!(fetched.len() == self.reads.len(), Internal, "a store lost a range");
        counters.decoding.time(|| {
            self.reads
                .iter()
                .zip(&fetched)
                .try_for_each(|(read, bytes)| self.answer(read, bytes, &cx))
        })
    }

    /// Reads on this thread, which beats any hand-off while the file is in the page cache.
    fn run_here(&self, stored: &mut Vec<u8>, cx: &Context) -> Result<()> {
        let counters = cx.counters();
        let mut staged: Vec<(&Read, usize)> = Vec::with_capacity(self.reads.len());
        counters.reading.time(|| {
            let file = self.store.open(cx.io())?;
            let mut used = 0;
            for read in &self.reads {
                let item = &self.requests[read.requests.start].item;
                if read.in_place
                    && let Some(mut place) = self.sink.in_place(item)?
                {
                    file.read_into(read.range.start, &mut place)?;
                    cx.count_decoded(read.len());
                    continue;
                }
                stored.resize(stored.len().max(used + read.len()), 0);
                file.read_into(read.range.start, &mut stored[used..][..read.len()])?;
                staged.push((read, used));
                used += read.len();
            }
            // Before decoding, so that bytes of a changed file never reach the cache.
            file.verify()
        })?;
        counters.decoding.time(|| {
            staged
                .iter()
                .try_for_each(|&(read, at)| self.answer(read, &stored[at..][..read.len()], cx))
        })
    }

    fn answer(&self, read: &Read, bytes: &[u8], cx: &Context) -> Result<()> {
        self.requests[read.requests.clone()].iter().try_for_each(
            |Request { range, item, .. }| {
                let within = |offset: u64| (offset - read.range.start) as usize;
                self.sink.accept(item, &bytes[within(range.start)..within(range.end)], cx)
            },
        )
    }
}
