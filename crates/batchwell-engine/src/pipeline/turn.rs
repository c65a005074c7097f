//! Lets tasks go on in order.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use event_listener::Event;

/// A number that only rises, and that tasks can wait for.
pub(super) struct Turn {
    now: AtomicU64,
    risen: Event,
}

impl Turn {
    pub(super) fn new(first: u64) -> Self {
        Self { now: first.into(), risen: Event::new() }
    }

    pub(super) fn advance(&self, by: u64) {
        self.now.fetch_add(by, SeqCst);
        self.risen.notify(usize::MAX);
    }

    pub(super) fn has_come(&self, number: u64) -> bool {
        self.now.load(SeqCst) >= number
    }

    pub(super) async fn wait_for(&self, number: u64) {
        while !self.has_come(number) {
            let risen = self.risen.listen();
            if !self.has_come(number) {
                risen.await;
            }
        }
    }
}
