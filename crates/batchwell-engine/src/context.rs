//! What a reader works with: threads, descriptors, buffers, the block cache and counters.

use std::{
    any::Any,
    future::Future,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use batchwell_column::{Allowance, Buffers, Error, Result};
use batchwell_store::{Io, Spawner, Task, Threads};
use serde::Serialize;

use crate::BlockCache;

/// The unit in which bytes in flight are counted.
pub(crate) const PERMIT_BYTES: u64 = 16 << 10;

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

/// The caches, buffers and settings that a [`Runtime`] is given. They may outlive it.
#[derive(Clone)]
pub struct Resources {
    /// The cache of decoded blocks.
    pub cache: Arc<BlockCache>,
    /// For columns that are not cached whole, the cache of blocks that span two shuffled runs.
    pub boundaries: Arc<BlockCache>,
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
    /// Whether a file is checked for changes even where its blocks are cached.
    pub recheck: bool,
    /// Whether reads wait for a network, so that more must be under way than there are threads.
    pub is_remote: bool,
    /// Whether decoded blocks go to the disk caches of their stores.
    pub uses_disk_cache: bool,
    /// The loader's seed, for row stages that draw random numbers.
    pub seed: u64,
    /// The epoch, for views that differ from one to the next.
    pub epoch: u64,
    /// Whether the loader shuffles, for views that differ from epoch to epoch only then.
    pub is_shuffled: bool,
    /// If a read would have to decompress this many bytes that it does not want, it makes an
    /// unpacked copy of the file in the cache and reads that.
    pub most_skipped_bytes: u64,
    /// If set, every block that is asked for is decoded, and each failure is listed here.
    pub failures: Option<Arc<Mutex<Vec<Error>>>>,
}

impl Resources {
    /// The [`Resources::most_skipped_bytes`] for reads at random.
    pub const SKIPPED_AT_RANDOM: u64 = 64 << 20;

    /// Resources for reading once, with nothing cached.
    pub fn transient(threads: usize) -> Self {
        Self {
            cache: Arc::new(BlockCache::new(0)),
            boundaries: Arc::new(BlockCache::new(0)),
            buffers: Buffers::unpooled(),
            counters: Arc::default(),
            threads,
            in_flight_bytes: 64 << 20,
            foreign_rows: None,
            recheck: false,
            is_remote: false,
            uses_disk_cache: false,
            seed: 0,
            epoch: 0,
            is_shuffled: false,
            most_skipped_bytes: u64::MAX,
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
        let permits = (resources.in_flight_bytes / PERMIT_BYTES).max(1) as usize;
        let (buffers, epoch) = (resources.buffers.clone(), resources.epoch);
        let shared = Shared {
            spawner: threads.spawner().clone(),
            io: io.view(),
            in_flight: async_lock::Semaphore::new(permits),
            permits,
            next_in_line: async_lock::Mutex::new(()),
            task_permits: async_lock::Semaphore::new(
                resources.threads
                    + 1
                    + if resources.is_remote {
                        (resources.in_flight_bytes >> 20) as usize
                    } else {
                        0
                    },
            ),
            scratch: Mutex::default(),
            resources,
        };
        Self {
            context: Context {
                shared: Arc::new(shared),
                buffers,
                epoch,
                urgency: 0,
                has_permit: false,
                own_cache: None,
            },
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
    /// Buffered while a job collects permits, so that two jobs never starve each other with half each.
    pub(crate) next_in_line: async_lock::Mutex<()>,
    /// Limits the tasks that hold rows which they have read and not yet reduced.
    pub(crate) task_permits: async_lock::Semaphore,
    scratch: Mutex<Vec<Arc<dyn Any + Send + Sync>>>,
    pub(crate) resources: Resources,
}

/// A reader's handle on a [`Runtime`].
#[derive(Clone)]
pub struct Context {
    pub(crate) shared: Arc<Shared>,
    buffers: Buffers,
    epoch: u64,
    urgency: u64,
    /// True if this task already holds a concurrency permit. Waiting for a second could deadlock.
    pub(crate) has_permit: bool,
    /// Takes the place of the runtime's cache of whole columns.
    pub(crate) own_cache: Option<Arc<BlockCache>>,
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
        &self.buffers
    }

    /// The same runtime, for work whose rows of differing sizes must fit `allowance`.
    pub(crate) fn within(&self, allowance: &Arc<Allowance>) -> Self {
        Self { buffers: self.buffers.within(Some(allowance)), ..self.clone() }
    }

    /// The same runtime, for rows that are dropped as soon as they are used. Nothing counts those.
    pub fn in_passing(&self) -> Self {
        Self { buffers: Buffers::unpooled(), ..self.clone() }
    }

    /// The same runtime, for a few reads of the same blocks. They share a cache of `bytes`, which
    /// lasts as long as the result.
    pub fn with_own_cache(&self, bytes: u64) -> Self {
        Self { own_cache: Some(BlockCache::new(bytes).into()), ..self.clone() }
    }

    /// The most stored bytes that one task should decode at a time. It holds them in several forms.
    pub fn bytes_at_once(&self) -> usize {
        let Resources { in_flight_bytes, threads, .. } = self.shared.resources;
        (in_flight_bytes as usize / (2 * threads)).clamp(64 << 10, 4 << 20)
    }

    /// The epoch that is being served, or 0 outside a loader. For a source of a mixture, it is the
    /// number of the pass over that source.
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    /// The same runtime, for rows of another epoch.
    pub(crate) fn in_epoch(&self, epoch: u64) -> Self {
        Self { epoch, ..self.clone() }
    }

    /// What the runtime was given.
    pub fn resources(&self) -> &Resources {
        &self.shared.resources
    }

    /// The one `T` of this runtime, in which readers keep things from one read to the next.
    pub fn scratch<T: Any + Default + Send + Sync>(&self) -> Arc<T> {
        let mut all = self.shared.scratch.lock().unwrap_or_else(PoisonError::into_inner);
        all.iter().find_map(|known| known.clone().downcast().ok()).unwrap_or_else(|| {
            let fresh = Arc::<T>::default();
            all.push(fresh.clone());
            fresh
        })
    }

    /// The pass's descriptors.
    pub fn io(&self) -> &Io {
        &self.shared.io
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
