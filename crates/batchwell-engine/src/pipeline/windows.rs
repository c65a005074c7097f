//! Loading windows ahead of the batches that are gathered from them.

use std::{collections::VecDeque, ops::Range, sync::Arc};

use batchwell_column::{Column, Result, error};
use batchwell_order::Window;
use batchwell_store::Task;
use futures_channel::oneshot;
use futures_util::{FutureExt, future::Shared};

use super::Source;
use crate::{Buffered, Context, Picks, Wanted};

/// The rows of a window, in memory.
struct Loaded {
    window: Arc<Window>,
    columns: Vec<Box<dyn Buffered>>,
    /// Dropped after the columns, which tells a later window that their memory is free.
    _in_memory: oneshot::Sender<()>,
}

/// A window that is loaded, or will be.
#[derive(Clone)]
pub(super) struct Loading {
    places: Range<u64>,
    loaded: Shared<Task<Arc<Loaded>>>,
}

pub(super) struct Windows {
    source: Source,
    wanted: Arc<[Wanted]>,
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
    pub(super) fn new(
        source: Source,
        wanted: Arc<[Wanted]>,
        rows: (u64, u64),
        limit: usize,
        step: u64,
    ) -> Self {
        let sampler = &source.sampler;
        let unstarted = match sampler.steps().checked_sub(1).filter(|&last| step <= last) {
            Some(last) => sampler.places(step).start..sampler.places(last).end,
            None => 0..0,
        };
        let (upcoming, in_memory) = Default::default();
        Self { source, wanted, rows, limit, unstarted, step, upcoming, in_memory }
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
        let (Source { reader, sampler }, wanted) = (self.source.clone(), self.wanted.clone());
        self.step = first_step_past(&*sampler, self.step, self.unstarted.start);
        let places = sampler.places_around(self.unstarted.start, self.rows.0, self.rows.1);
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
            let window = sampler.window(wanted_places);
            let columns = reader.hold(&Picks::from_runs(window.runs()), &wanted, &cx).await?;
            Ok(Arc::new(Loaded { window, columns, _in_memory: in_memory }))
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

/// The rows and columns at `places`. It lets go of each window as it passes its end, so a batch
/// may span more windows than fit in memory.
pub(super) async fn gather(
    loads: &mut VecDeque<Loading>,
    mut places: Range<u64>,
    cx: &Context,
) -> Result<(Vec<u64>, Vec<Column>)> {
    let mut rows = Vec::with_capacity((places.end - places.start) as usize);
    let mut parts: Vec<Vec<Column>> = Vec::new();
    while !places.is_empty() {
        let load = loads.front().ok_or_else(|| error!(Internal, "no window holds {places:?}"))?;
        let loaded = load.loaded.clone().await?;
        let end = load.places.end.min(places.end);
        let slots = cx.gathering(|| {
            let slots = loaded.window.slots(places.start..end);
            rows.extend(slots.iter().map(|&slot| loaded.window.row(slot)));
            slots
        });
        let started: Vec<_> = cx
            .gathering(|| loaded.columns.iter().map(|column| column.gather(&slots, cx)).collect());
        parts.resize_with(started.len(), Vec::new);
        for (parts, gathering) in parts.iter_mut().zip(started) {
            parts.push(gathering.await?);
        }
        places.start = end;
        if end == load.places.end {
            loads.pop_front();
        }
    }
    let columns = parts.into_iter().map(|parts| Column::concatenate(parts, cx.buffers()));
    Ok((rows, columns.collect::<Result<_>>()?))
}
