//! Measures what would keep many cores from working at once, on a machine that has only a few.
//!
//! The benchmark switches it on. While it is off, a measuring point costs one load of a flag.

use std::{
    sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    time::{Duration, Instant},
};

use serde::Serialize;

/// A lock that all threads of a loader take.
#[derive(Clone, Copy, Debug, Serialize)]
pub enum SharedLock {
    /// The queue of a thread pool.
    TaskQueue,
    /// The list of the ranges of an output that are leased.
    Leases,
    /// The slots of a large output that lie between those that a writer fills.
    OutputRanges,
    /// The list of the parts of a sparse, ragged or text output.
    OutputParts,
    /// The idle buffers of a pool.
    BufferPool,
    /// The open files.
    Descriptors,
    /// The table and the memory of a block cache.
    BlockCache,
}

const LOCKS: [SharedLock; 7] = {
    use SharedLock::*;
    [TaskQueue, Leases, OutputRanges, OutputParts, BufferPool, Descriptors, BlockCache]
};

static IS_MEASURING: AtomicBool = AtomicBool::new(false);
static HELD_NANOSECONDS: [AtomicU64; LOCKS.len()] = [const { AtomicU64::new(0) }; LOCKS.len()];
/// The time that pools were watched, the same weighted by their ready tasks, and the part of it in
/// which every thread had a task.
static POOL_NANOSECONDS: [AtomicU64; 3] = [const { AtomicU64::new(0) }; 3];

/// Counts the time until it is dropped.
#[must_use]
pub struct Holding(Option<(SharedLock, Instant, f64)>);

impl SharedLock {
    /// Says that the lock has just been taken.
    #[inline]
    pub fn holding(self) -> Holding {
        self.holding_part(1.0)
    }

    /// The same for a lock on ranges, of which this fraction has been taken.
    #[inline]
    pub fn holding_part(self, fraction: f64) -> Holding {
        Holding(now().map(|since| (self, since, fraction)))
    }
}

impl Drop for Holding {
    #[inline]
    fn drop(&mut self) {
        if let Some((lock, since, fraction)) = self.0 {
            let nanoseconds = since.elapsed().as_nanos() as f64 * fraction;
            HELD_NANOSECONDS[lock as usize].fetch_add(nanoseconds as u64, Relaxed);
        }
    }
}

/// The time, while measuring is on.
#[inline]
pub fn now() -> Option<Instant> {
    IS_MEASURING.load(Relaxed).then(Instant::now)
}

/// Says that a pool of `threads` had `tasks` that were running or ready to run, for `time`.
pub fn count_ready(tasks: usize, threads: usize, time: Duration) {
    for (total, weight) in POOL_NANOSECONDS.iter().zip([1, tasks, usize::from(tasks >= threads)]) {
        total.fetch_add(time.as_nanos() as u64 * weight as u64, Relaxed);
    }
}

/// What was measured, over all threads of the process.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    /// The seconds for which each lock was held.
    pub held: Vec<(SharedLock, f64)>,
    /// The mean number of tasks that were running or ready to run.
    pub ready_tasks: f64,
    /// The fraction of the time in which there was a task for every thread.
    pub saturated: f64,
}

/// Switches measuring on or off, and returns the totals since the last call.
pub fn measure(is_on: bool) -> Report {
    IS_MEASURING.store(is_on, Relaxed);
    let seconds = |total: &AtomicU64| total.swap(0, Relaxed) as f64 / 1e9;
    let [watched, ready, saturated] = POOL_NANOSECONDS.each_ref().map(seconds);
    let watched = watched.max(f64::MIN_POSITIVE);
    Report {
        held: LOCKS.into_iter().zip(HELD_NANOSECONDS.iter().map(seconds)).collect(),
        ready_tasks: ready / watched,
        saturated: saturated / watched,
    }
}
