//! Parallel work on borrowed data.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Mutex, PoisonError},
    thread,
};

use batchwell_column::{Error, ErrorKind, Result};

use crate::check_interrupt;

/// Applies `work` to each item on up to `threads` threads, the caller's among them. Items begin in
/// order, and none begins after a failure. Gives the results, or the first item's error.
pub fn in_parallel<I: Iterator + Send, T: Send>(
    threads: usize,
    items: I,
    work: impl Fn(I::Item) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let helpers = threads.min(items.size_hint().1.unwrap_or(threads)).saturating_sub(1);
    let queue = Mutex::new(Some(items.enumerate()));
    let queue = || queue.lock().unwrap_or_else(PoisonError::into_inner);
    let next = || queue().as_mut()?.next();
    let drain = || {
        let run = |(nth, item)| {
            let outcome = catch_unwind(AssertUnwindSafe(|| work(item)))
                .unwrap_or_else(|panic| Err(Error::from_panic(ErrorKind::Internal, &*panic)))
                .and_then(|result| check_interrupt().map(|()| result));
            (nth, outcome.inspect_err(|_| *queue() = None))
        };
        std::iter::from_fn(next).map(run).collect::<Vec<_>>()
    };
    let mut outcomes = thread::scope(|scope| {
        let start = |_| {
            thread::Builder::new().name("batchwell-part".into()).spawn_scoped(scope, drain).ok()
        };
        let started: Vec<_> = (0..helpers).filter_map(start).collect();
        let mut outcomes = drain();
        outcomes.extend(started.into_iter().flat_map(|helper| helper.join()).flatten());
        outcomes
    });
    outcomes.sort_unstable_by_key(|(nth, _)| *nth);
    outcomes.into_iter().map(|(_, outcome)| outcome).collect()
}
