//! A small pool that runs futures in order of urgency.
//!
//! A pool belongs to one pass or one call, and starts threads only as work arrives. Nothing is
//! global, so nothing is left for a `fork` to break.

use std::{
    cmp::Reverse,
    collections::BinaryHeap,
    future::Future,
    panic::AssertUnwindSafe,
    pin::Pin,
    sync::{
        Arc, Condvar, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    task::{Context, Poll},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use async_task::{FallibleTask, Runnable};
use batchwell_column::{
    Error, ErrorKind, Result,
    contention::{self, Holding, SharedLock},
    error,
};
use futures_util::FutureExt;

/// How long dropping a pool waits for its threads. One that is stuck in the caller's code or on a
/// dead mount ends by itself later, and must not hold up Ctrl-C.
const PATIENCE: Duration = Duration::from_millis(250);

/// Owns a pool. Dropping it cancels every task and ends the threads.
pub struct Threads(Spawner);

/// Starts tasks on a pool.
#[derive(Clone)]
pub struct Spawner(Arc<Pool>);

struct Pool {
    name: &'static str,
    limit: usize,
    spawned: AtomicU64,
    state: Mutex<State>,
    work_arrived: Condvar,
    thread_ended: Condvar,
}

#[derive(Default)]
struct State {
    queue: BinaryHeap<Queued>,
    handles: Vec<JoinHandle<()>>,
    running: usize,
    idle: usize,
    /// The threads that are running a task.
    busy: usize,
    closed: bool,
    /// When the ready tasks were last counted for [`contention`].
    counted: Option<Instant>,
}

/// Of equally urgent tasks the oldest goes first, so a cancelled parent stops its children early.
struct Queued(Reverse<(u64, u64)>, Runnable);

impl Ord for Queued {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.0.cmp(&other.0)
    }
}

impl PartialOrd for Queued {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Queued {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl Eq for Queued {}

impl Threads {
    /// A pool of at most `limit` threads.
    pub fn new(name: &'static str, limit: usize) -> Self {
        Self(Spawner(Arc::new(Pool {
            name,
            limit: limit.max(1),
            spawned: AtomicU64::new(0),
            state: Mutex::default(),
            work_arrived: Condvar::new(),
            thread_ended: Condvar::new(),
        })))
    }

    /// Starts tasks on this pool.
    pub fn spawner(&self) -> &Spawner {
        &self.0
    }

    /// Applies `work` to each item on the pool, and gives the results or the first item's error.
    pub fn map<A: Send + 'static, B: Send + 'static>(
        &self,
        items: Vec<A>,
        work: impl Fn(A) -> Result<B> + Send + Sync + 'static,
    ) -> Result<Vec<B>> {
        let work = Arc::new(work);
        let start = |item| {
            let work = work.clone();
            self.0.spawn(0, async move { work(item) })
        };
        crate::block_on(Task::in_order(items.into_iter().map(start).collect()))
    }
}

/// Runs `work`, which cannot pause for Ctrl-C itself, on a thread that the caller can stop waiting for.
pub fn interruptibly<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    let threads = Threads::new("batchwell", 1);
    crate::block_on(threads.0.spawn(0, async move { Ok(work()) }))
}

impl Drop for Threads {
    fn drop(&mut self) {
        let pool = &self.0.0;
        let mut state = pool.lock();
        state.closed = true;
        pool.work_arrived.notify_all();
        let waited = pool.thread_ended.wait_timeout_while(state, PATIENCE, |s| s.running > 0);
        let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
        if state.running == 0 {
            let handles = std::mem::take(&mut state.handles);
            drop(state);
            handles.into_iter().for_each(|handle| drop(handle.join()));
        }
    }
}

impl Spawner {
    /// Starts `work`. The lowest `urgency` runs first. A panic becomes an error.
    pub fn spawn<T: Send + 'static>(
        &self,
        urgency: u64,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Task<T> {
        let (pool, turn) = (self.0.clone(), (urgency, self.0.spawned.fetch_add(1, Relaxed)));
        let work = AssertUnwindSafe(work).catch_unwind().map(|outcome| {
            outcome.unwrap_or_else(|panic| Err(Error::from_panic(ErrorKind::Internal, &*panic)))
        });
        let (runnable, task) =
            async_task::spawn(work, move |runnable| pool.push(Queued(Reverse(turn), runnable)));
        runnable.schedule();
        Task(task.fallible())
    }
}

impl Pool {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Is called with the lock, before the number of ready tasks changes.
    fn measure(&self, state: &mut State) -> Holding {
        let now = contention::now();
        if let Some((before, now)) = std::mem::replace(&mut state.counted, now).zip(now) {
            contention::count_ready(state.queue.len() + state.busy, self.limit, now - before);
        }
        SharedLock::TaskQueue.holding()
    }

    fn push(self: &Arc<Self>, task: Queued) {
        let mut state = self.lock();
        let held = self.measure(&mut state);
        state.queue.push(task);
        // A closed pool still needs a thread, to drop tasks outside their wakers' locks.
        let wanted = if state.closed { 1 } else { self.limit };
        if state.queue.len() > state.idle && state.running < wanted {
            let pool = self.clone();
            match thread::Builder::new().name(self.name.into()).spawn(move || pool.work()) {
                Ok(handle) => {
                    state.running += 1;
                    state.handles.push(handle);
                }
                Err(_) if state.running == 0 => {
                    let stranded = std::mem::take(&mut state.queue);
                    drop(state);
                    return drop(stranded);
                }
                Err(_) => {}
            }
        }
        let wake = state.idle > 0;
        drop((held, state));
        if wake {
            self.work_arrived.notify_one();
        }
    }

    fn work(&self) {
        let (mut state, mut was_busy) = (self.lock(), false);
        loop {
            let held = self.measure(&mut state);
            state.busy -= usize::from(std::mem::take(&mut was_busy));
            let next = state.queue.pop();
            drop(held);
            if let Some(Queued(_, runnable)) = next {
                let closed = state.closed;
                (state.busy, was_busy) = (state.busy + 1, true);
                drop(state);
                match closed {
                    true => drop(runnable),
                    false => drop(runnable.run()),
                }
                state = self.lock();
            } else if state.closed {
                state.running -= 1;
                return self.thread_ended.notify_all();
            } else {
                state.idle += 1;
                state = self.work_arrived.wait(state).unwrap_or_else(PoisonError::into_inner);
                state.idle -= 1;
            }
        }
    }
}

/// The result of work on a pool. Dropping it cancels the work.
pub struct Task<T>(FallibleTask<Result<T>>);

impl<T> Task<T> {
    /// Whether the result is there.
    pub fn is_finished(&self) -> bool {
        self.0.is_finished()
    }

    /// All results, or the error of the first task that fails, which timing does not change.
    pub async fn in_order(tasks: Vec<Self>) -> Result<Vec<T>> {
        let mut results = Vec::with_capacity(tasks.len());
        for task in tasks {
            results.push(task.await?);
        }
        Ok(results)
    }
}

impl<T> Future for Task<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<T>> {
        let stopped = || Err(error!(Io, "no thread could be started, or the work was stopped"));
        self.0.poll_unpin(cx).map(|result| result.unwrap_or_else(stopped))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urgent_tasks_run_first_and_panics_become_errors() {
        let threads = Threads::new("test", 1);
        let (release, gate) = std::sync::mpsc::channel::<()>();
        let blocker = threads.spawner().spawn(0, async move { Ok(gate.recv().is_ok()) });
        let clock = Arc::new(AtomicU64::new(0));
        let start = |urgency| {
            let clock = clock.clone();
            threads.spawner().spawn(urgency, async move { Ok(clock.fetch_add(1, Relaxed)) })
        };
        let tasks = vec![start(9), start(1), start(5)];
        release.send(()).unwrap();
        assert!(crate::block_on(blocker).unwrap());
        assert_eq!(crate::block_on(Task::in_order(tasks)).unwrap(), [2, 0, 1]);

        let error = threads.map(vec![()], |()| -> Result<()> { panic!("boom") }).unwrap_err();
        assert!(error.kind() == ErrorKind::Internal && error.to_string().contains("boom"));
    }
}
