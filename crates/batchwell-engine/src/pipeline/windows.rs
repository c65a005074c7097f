//! Loading windows ahead of the batches that are gathered from them.

use std::{collections::VecDeque, ops::Range, sync::Arc};

use batchwell_store::Task;
use futures_channel::oneshot;
use futures_util::{FutureExt, future::Shared};

use super::loaded::{Loaded, WindowReader};
use crate::Context;

/// A window while it takes memory.
pub(super) struct Resident {
    pub(super) rows: Loaded,
    /// Dropped after the rows, which tells a later window that their memory is free.
    _in_memory: oneshot::Sender<()>,
}

/// A window that is loaded, or will be.
#[derive(Clone)]
pub(super) struct Loading {
    pub(super) places: Range<u64>,
    pub(super) loaded: Shared<Task<Arc<Resident>>>,
}

pub(super) struct Windows {
    reader: Arc<WindowReader>,
    rows: (u64, u64),
    limit: usize,
    /// The first place that no window has been started for, and the end of the pass.
    unstarted: Range<u64>,
    /// The step that `unstarted` begins in.
    step: u64,
    upcoming: VecDeque<Loading>,
    /// Each of the last `limit` windows ends its channel when it leaves memory.
    in_memory: VecDeque<oneshot::Receiver<()>>,
}

impl Windows {
    pub(super) fn new(reader: WindowReader, rows: (u64, u64), limit: usize, step: u64) -> Self {
        let sampler = &reader.source.sampler;
        let unstarted = match sampler.steps().checked_sub(1).filter(|&last| step <= last) {
            Some(last) => sampler.places(step).start..sampler.places(last).end,
            None => 0..0,
        };
        let (upcoming, in_memory) = Default::default();
        Self { reader: reader.into(), rows, limit, unstarted, step, upcoming, in_memory }
    }

    /// The windows that hold `places`, which follow those of the last call. Starts later ones too.
    pub(super) fn covering(&mut self, places: Range<u64>, cx: &Context) -> VecDeque<Loading> {
        while self.unstarted.start < places.end {
            self.start_next(cx);
        }
        let needed = self.upcoming.iter().take_while(|load| load.places.start < places.end);
        let needed = needed.cloned().collect();
        self.upcoming.retain(|load| load.places.end > places.end);
        while self.upcoming.len() < self.limit && !self.unstarted.is_empty() {
            self.start_next(cx);
        }
        needed
    }

    fn start_next(&mut self, cx: &Context) {
        let (reader, first) = (self.reader.clone(), self.unstarted.start);
        self.step = first_step_past(&*reader.source.sampler, self.step, first);
        let places = reader.source.sampler.places_around(first, self.rows.0, self.rows.1);
        self.unstarted.start = places.end;

        let room =
            (self.in_memory.len() >= self.limit).then(|| self.in_memory.pop_front()).flatten();
        let (in_memory, left) = oneshot::channel();
        self.in_memory.push_back(left);
        let (cx, wanted_places) = (cx.for_step(self.step), places.clone());
        let task = cx.clone().spawn(async move {
            if let Some(room) = room {
                let _ = room.await;
            }
            let rows = reader.load(wanted_places, first, &cx).await?;
            Ok(Arc::new(Resident { rows, _in_memory: in_memory }))
        });
        self.upcoming.push_back(Loading { places, loaded: task.shared() });
    }
}

/// The step, from `first` on, that serves `place`.
fn first_step_past(sampler: &dyn super::Sampler, first: u64, place: u64) -> u64 {
    let mut steps = first..sampler.steps() - 1;
    while !steps.is_empty() {
        match steps.start.midpoint(steps.end) {
            middle if sampler.places(middle).end > place => steps.end = middle,
            middle => steps.start = middle + 1,
        }
    }
    steps.start
}
