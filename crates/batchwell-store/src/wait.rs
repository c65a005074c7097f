//! Waiting for a future on the caller's thread, without going deaf to Ctrl-C.

use std::{
    future::Future,
    sync::{Arc, OnceLock},
    task::{Context, Poll, Wake, Waker},
    thread::{self, Thread},
    time::{Duration, Instant},
};

use batchwell_column::Result;

const CHECK_EVERY: Duration = Duration::from_millis(50);

static INTERRUPT_CHECK: OnceLock<fn() -> Result<()>> = OnceLock::new();

/// Sets, once, a function that waiting callers run every 50 ms. Its error ends the wait.
pub fn set_interrupt_check(check: fn() -> Result<()>) {
    INTERRUPT_CHECK.get_or_init(|| check);
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Runs `work` to its end on this thread.
pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let mut work = std::pin::pin!(work);
    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    let mut checked = Instant::now();
    loop {
        if let Poll::Ready(result) = work.as_mut().poll(&mut Context::from_waker(&waker)) {
            return result;
        }
        if checked.elapsed() >= CHECK_EVERY {
            INTERRUPT_CHECK.get().map_or(Ok(()), |check| check())?;
            checked = Instant::now();
        }
        thread::park_timeout(CHECK_EVERY);
    }
}
