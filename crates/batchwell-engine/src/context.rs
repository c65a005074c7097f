//! What a reader works with: threads, descriptors, buffers, the block cache and counters.

use std::{
    future::Future,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use batchwell_column::{Buffers, Error, Result};
use batchwell_store::{DiskCache, Io, Spawner, Store, Task, Threads};
use serde::Serialize;

use crate::BlockCache;

/// Running totals, shared by a loader's threads.
#[derive(Default)]
pub struct Counters {
    pub(crate) batches: AtomicU64,
    pub(crate) rows: AtomicU64,
    pub(crate) reads: AtomicU64,
    pub(crate) bytes_read: AtomicU64,
    pub(crate) bytes_decoded: AtomicU64,
    pub(crate) bytes_served: AtomicU64,
    pub(crate) waiting: Clock,
    pub(crate) reading: Clock,
    pub(crate) decoding: Clock,
    pub(crate) gathering: Clock,
    pub(crate) transforming: Clock,
}

#[derive(Default)]
pub(crate) struct Clock(AtomicU64);

impl Clock {
    pub(crate) fn add(&self, time: Duration) {
        self.0.fetch_add(time.as_nanos() as u64, Relaxed);
    }

    pub(crate) fn time<T>(&self, work: impl FnOnce() -> T) -> T {
        let started = Instant::now();
        let result = work();
        self.add(started.elapsed());
        result
    }

    fn seconds(&self) -> f64 {
        self.0.load(Relaxed) as f64 / 1e9
    }
}

/// Where a loader's time and bytes went. Times are in seconds; all but `waiting` sum over threads.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Stats {
    /// Batches handed out.
    pub batches: u64,
    /// Rows in them.
    pub rows: u64,
    /// Requests made to files.
    pub reads: u64,
    /// Bytes that those brought.
    pub bytes_read: u64,
    /// Bytes of decoded blocks. Bytes that are stored raw count as they are read.
    pub bytes_decoded: u64,
    /// Bytes in the batches handed out, before any transform.
    pub bytes_served: u64,
    /// Time that the caller waited for batches.
    pub waiting: f64,
    /// Time in reads, or waiting for them.
    pub reading: f64,
    /// Time decoding blocks, and copying rows out of them.
    pub decoding: f64,
    /// Time copying rows from windows into batches, and sampling neighbours.
    pub gathering: f64,
    /// Time in the transform.
    pub transforming: f64,
}

impl Counters {
    /// The totals so far.
    pub fn stats(&self) -> Stats {
        Stats {
            batches: self.batches.load(Relaxed),
            rows: self.rows.load(Relaxed),
            reads: self.reads.load(Relaxed),
            bytes_read: self.bytes_read.load(Relaxed),
            bytes_decoded: self.bytes_decoded.load(Relaxed),
            bytes_served: self.bytes_served.load(Relaxed),
            waiting: self.waiting.seconds(),
            reading: self.reading.seconds(),
            decoding: self.decoding.seconds(),
            gathering: self.gathering.seconds(),
            transforming: self.transforming.seconds(),
        }
    }
}

/// What outlives a pass.
#[derive(Clone)]
pub struct Resources {
    /// Kept blocks.
    pub cache: Arc<BlockCache>,
    /// Kept blocks of columns that are not kept: those that a read needs only one end of.
    pub seams: Arc<BlockCache>,
    /// Memory for windows and batches.
    pub buffers: Buffers,
    /// Running totals.
    pub counters: Arc<Counters>,
    /// The most decoding threads.
    pub threads: usize,
    /// The most bytes that are being fetched in the background at one time.
    pub in_flight_bytes: u64,
    /// Reads are not merged across this many rows, since they are likely another rank's.
    pub foreign_rows: Option<u64>,
    /// Whether a file is checked for changes even where its blocks are kept.
    pub recheck: bool,
    /// Whether reads wait for a network, so that more must be under way than there are threads.
    pub is_far: bool,
    /// Whether decoded blocks go to the disk caches of their stores.
    pub keeps_on_disk: bool,
    /// The epoch, for views that differ from one to the next.
    pub epoch: u64,
    /// If set, every block that is asked for is decoded, and each failure is listed here.
    pub failures: Option<Arc<Mutex<Vec<Error>>>>,
}

impl Resources {
    /// Resources for reading once, with nothing kept.
    pub fn transient(threads: usize) -> Self {
        Self {
            cache: Arc::new(BlockCache::new(0)),
            seams: Arc::new(BlockCache::new(0)),
            buffers: Buffers::unpooled(),
            counters: Arc::default(),
            threads,
            in_flight_bytes: 64 << 20,
            foreign_rows: None,
            recheck: false,
            is_far: false,
            keeps_on_disk: false,
            epoch: 0,
            failures: None,
        }
    }
}

/// The threads and descriptors of one pass or one call. Dropping it stops the work and frees them.
pub struct Runtime {
    context: Context,
    _threads: Threads,
    _io: Io,
}

impl Runtime {
    /// Starts no thread until there is work for it.
    pub fn new(resources: Resources) -> Self {
        let (threads, io) = (Threads::new("batchwell", resources.threads), Io::new());
        let permits = (resources.in_flight_bytes / crate::fetch::PERMIT_BYTES).max(1) as usize;
        let shared = Shared {
            spawner: threads.spawner().clone(),
            io: io.view(),
            in_flight: async_lock::Semaphore::new(permits),
            permits,
            next_in_line: async_lock::Mutex::new(()),
            stretches: async_lock::Semaphore::new(
                resources.threads
                    + 1
                    + if resources.is_far { (resources.in_flight_bytes >> 20) as usize } else { 0 },
            ),
            resources,
        };
        Self {
            context: Context { shared: Arc::new(shared), urgency: 0, in_stretch: false },
            _threads: threads,
            _io: io,
        }
    }

    /// What readers are given.
    pub fn context(&self) -> &Context {
        &self.context
    }
}

pub(crate) struct Shared {
    spawner: Spawner,
    pub(crate) io: Io,
    pub(crate) in_flight: async_lock::Semaphore,
    pub(crate) permits: usize,
    /// Held while a job collects permits, so that two jobs never starve each other with half each.
    pub(crate) next_in_line: async_lock::Mutex<()>,
    pub(crate) stretches: async_lock::Semaphore,
    pub(crate) resources: Resources,
}

/// A reader's handle on a [`Runtime`].
#[derive(Clone)]
pub struct Context {
    pub(crate) shared: Arc<Shared>,
    urgency: u64,
    /// Whether this work has a turn already, and must not wait for another.
    pub(crate) in_stretch: bool,
}

impl Context {
    /// The same runtime, for work that is needed at `step`. Earlier steps run first.
    pub fn for_step(&self, step: u64) -> Self {
        Self { urgency: step, ..self.clone() }
    }

    /// Runs `work` on the decoding threads.
    pub fn spawn<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Task<T> {
        self.shared.spawner.spawn(self.urgency, work)
    }

    /// Where memory for rows comes from.
    pub fn buffers(&self) -> &Buffers {
        &self.shared.resources.buffers
    }

    /// The epoch that is being served, or 0 outside a loader.
    pub fn epoch(&self) -> u64 {
        self.shared.resources.epoch
    }

    /// Kept blocks.
    pub fn cache(&self) -> &BlockCache {
        &self.shared.resources.cache
    }

    /// Kept blocks that neighbouring runs of rows share.
    pub fn seams(&self) -> &BlockCache {
        &self.shared.resources.seams
    }

    /// Where the decoded blocks of `store` are kept on disk, if they are.
    pub fn disk_cache<'a>(&self, store: &'a dyn Store) -> Option<&'a Arc<DiskCache>> {
        store.disk_cache().filter(|_| self.shared.resources.keeps_on_disk)
    }

    /// The pass's descriptors.
    pub fn io(&self) -> &Io {
        &self.shared.io
    }

    /// Fails if `store` has changed, where the caller asked for that. For readers of kept blocks.
    pub fn recheck(&self, store: &dyn Store) -> Result<()> {
        if self.shared.resources.recheck { store.open(self.io()).map(drop) } else { Ok(()) }
    }

    /// How many blocks of this decoded size a reader may have under way. Each is in memory in several forms.
    pub fn blocks_at_once(&self, block_bytes: f64) -> usize {
        ((self.shared.resources.in_flight_bytes as f64 / (3.0 * block_bytes)) as usize).clamp(1, 64)
    }

    /// Runs `work`, and counts its time as decoding.
    pub fn decoding<T>(&self, work: impl FnOnce() -> T) -> T {
        self.counters().decoding.time(work)
    }

    /// Runs `work`, and counts its time as gathering.
    pub fn gathering<T>(&self, work: impl FnOnce() -> T) -> T {
        self.counters().gathering.time(work)
    }

    /// Counts bytes of decoded blocks.
    pub fn count_decoded(&self, bytes: usize) {
        self.counters().bytes_decoded.fetch_add(bytes as u64, Relaxed);
    }

    pub(crate) fn counters(&self) -> &Counters {
        &self.shared.resources.counters
    }
}
