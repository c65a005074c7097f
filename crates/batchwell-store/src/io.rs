//! The descriptors and waiting threads of one pass or one call. Dropping it frees them.

use std::{
    collections::VecDeque,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use batchwell_column::{Result, contention::SharedLock};

use crate::{ReadAt, Spawner, Task, Threads, os};

/// Open files, and threads for reads that wait.
pub struct Io {
    shared: Arc<Shared>,
    /// `None` in the view that a background read gets.
    _threads: Option<Threads>,
}

struct Shared {
    spawner: Spawner,
    descriptor_limit: usize,
    /// The most recently used come first.
    descriptors: Mutex<VecDeque<(u64, Arc<dyn ReadAt>)>>,
    latency: Arc<ReadLatency>,
}

impl Default for Io {
    fn default() -> Self {
        Self::new()
    }
}

impl Io {
    /// Holds nothing until it is used, and then at most an eighth of the descriptor limit.
    pub fn new() -> Self {
        let descriptor_limit = (os::descriptor_limit() / 8).clamp(2, 256) as usize;
        let threads = Threads::new("batchwell-read", descriptor_limit.min(32));
        let shared = Shared {
            spawner: threads.spawner().clone(),
            descriptor_limit,
            descriptors: Mutex::default(),
            latency: Arc::default(),
        };
        Self { shared: Arc::new(shared), _threads: Some(threads) }
    }

    /// Another handle on the same descriptors and threads, which does not keep the threads alive.
    pub fn view(&self) -> Self {
        Self { shared: self.shared.clone(), _threads: None }
    }

    /// Runs `work`, which may block, on a thread that does no decoding.
    pub fn in_background<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Io) -> Result<T> + Send + 'static,
    ) -> Task<T> {
        let io = self.view();
        self.shared.spawner.spawn(0, async move { work(&io) })
    }

    pub(crate) fn descriptor(
        &self,
        id: u64,
        open: impl FnOnce() -> Result<Arc<dyn ReadAt>>,
    ) -> Result<Arc<dyn ReadAt>> {
        let lock = || self.shared.descriptors.lock().unwrap_or_else(PoisonError::into_inner);
        let mut descriptors = lock();
        let held = SharedLock::Descriptors.holding();
        let found = descriptors.iter().position(|(open, _)| *open == id);
        let file = match found.and_then(|at| descriptors.remove(at)) {
            Some((_, file)) => file,
            None => {
                drop((held, descriptors));
                let file = open()?;
                descriptors = lock();
                descriptors.truncate(self.shared.descriptor_limit - 1);
                file
            }
        };
        descriptors.push_front((id, file.clone()));
        Ok(file)
    }

    pub(crate) fn latency(&self) -> Arc<ReadLatency> {
        self.shared.latency.clone()
    }

    pub(crate) fn is_quick(&self) -> bool {
        self.shared.latency.0.load(Relaxed) < ReadLatency::SLOW
    }
}

/// Tells the page cache from a disk or a network by how long recent reads took.
#[derive(Default)]
pub(crate) struct ReadLatency(AtomicU32);

impl ReadLatency {
    /// A slow read scores 4 and a quick one -1, so one in five tips the balance, and the odd read
    /// that the scheduler interrupts does not.
    const SLOW: u32 = 16;

    pub(crate) fn record(&self, took: Duration, bytes: usize) {
        let slow = took > Duration::from_nanos(40_000 + 2 * bytes as u64);
        match self.0.load(Relaxed) {
            score if slow => self.0.store((score + 4).min(4 * Self::SLOW), Relaxed),
            0 => {}
            score => self.0.store(score - 1, Relaxed),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slow_reads_move_to_the_background_and_back() {
        let io = Io::new();
        let record = |micros, times| {
            (0..times).for_each(|_| io.latency().record(Duration::from_micros(micros), 4096));
            io.is_quick()
        };
        assert_eq!([record(900, 2), record(900, 4), record(2, 30)], [true, false, true]);
    }
}
