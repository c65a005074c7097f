//! Waiting for a future on the caller's thread, without going deaf to Ctrl-C.

use std::{
    cell::Cell,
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

thread_local! {
    static CHECKED: Cell<Instant> = Cell::new(Instant::now());
}

/// Runs the interrupt check if it is due. Long loops on the caller's thread call this.
pub fn check_interrupt() -> Result<()> {
    if CHECKED.get().elapsed() < CHECK_EVERY {
        return Ok(());
    }
    CHECKED.set(Instant::now());
    INTERRUPT_CHECK.get().map_or(Ok(()), |check| check())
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
    loop {
        check_interrupt()?;
        if let Poll::Ready(result) = work.as_mut().poll(&mut Context::from_waker(&waker)) {
            return result;
        }

        thread::park_timeout(CHECK_EVERY);
    }
}
