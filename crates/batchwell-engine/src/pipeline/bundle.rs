//! Makes the batches of some consecutive steps, in one task.
//!
//! Batches that are made ahead share an allowance. One whose rows do not fit it waits until the
//! caller wants it.

use std::{collections::VecDeque, future::Future, ops::Range, sync::Arc, time::Instant};

use batchwell_column::{Allowance, Column, Field, Reason, Reservation, Result, Values, error};
use futures_channel::mpsc::UnboundedSender;

use super::{
    Batch, Source, Stage,
    loaded::{Held, Loaded},
    turn::Turn,
    windows::Loading,
};
use crate::{Context, Picks, Wanted, read_columns};

/// What the bundles of one pass have in common.
pub(super) struct Shared<T> {
    pub(super) lanes: Vec<Source>,
    pub(super) fields: Arc<[Field]>,
    pub(super) wanted: Arc<[Wanted]>,
    pub(super) stage: Arc<dyn Stage<T>>,
    pub(super) ahead: Arc<Allowance>,
    /// The first step that the caller has not received.
    pub(super) wanted_step: Turn,
}

/// A step's result, with the rows and bytes that went into it.
pub(super) struct Made<T> {
    pub(super) result: T,
    pub(super) rows: usize,
    pub(super) bytes: usize,
    _room: Reservation,
}

/// The results of consecutive steps. Only the last can be an error.
pub(super) type Results<T> = VecDeque<Result<Made<T>>>;

/// Some rows, and their columns.
type Part = (Vec<u64>, Vec<Column>);

pub(super) struct Bundle<T> {
    pub(super) shared: Arc<Shared<T>>,
    pub(super) cx: Context,
    pub(super) made: Results<T>,
    /// Takes the results so far to the caller, when the next must wait for the caller.
    pub(super) early: UnboundedSender<Results<T>>,
}

impl<T: Send + 'static> Bundle<T> {
    /// The results of `steps`. `loads` has each lane's windows, unless batches are read one by one.
    #[expect(clippy::manual_async_fn, reason = "the bounds must be spelled out")]
    pub(super) fn run(
        mut self,
        steps: Range<u64>,
        mut loads: Vec<VecDeque<Loading>>,
    ) -> impl Future<Output = Result<Results<T>>> + Send + 'static {
        async move {
            for step in steps {
                let made = self.make(step, &mut loads).await;
                self.made.push_back(made);
                if self.made.back().is_some_and(Result::is_err) {
                    break;
                }
            }
            Ok(self.made)
        }
    }

    async fn make(&mut self, step: u64, loads: &mut [VecDeque<Loading>]) -> Result<Made<T>> {
        let shared = self.shared.clone();
        let samplers = || shared.lanes.iter().map(|lane| &lane.sampler);
        let places: Vec<Range<u64>> = samplers().map(|sampler| sampler.places(step)).collect();
        let (is_filler, sampler) = (places.iter().all(Range::is_empty), &shared.lanes[0].sampler);
        let (mut rows, mut columns) = if is_filler {
            self.read(step, vec![sampler.filler()]).await?
        } else if loads.is_empty() {
            let rows = samplers().zip(places).flat_map(|(sampler, places)| sampler.rows(places));
            let rows = rows.collect();
            self.read(step, rows).await?
        } else {
            let mut parts = Vec::new();
            for (loads, places) in loads.iter_mut().zip(places) {
                self.gather(step, loads, places, &mut parts).await?;
            }
            concatenate(parts, &self.cx)?
        };
        let is_uneven = |column: &&Column| !matches!(column.values, Values::Dense(_));
        let uneven = columns.iter().filter(is_uneven).map(|column| column.values.bytes());
        let _room = shared.ahead.count(uneven.sum());
        let positions = sampler.relabels().then(|| rows.clone());
        sampler.relabel(&mut rows);
        for (column, field) in columns.iter_mut().zip(&*shared.fields) {
            column.mask_marked(field)?;
        }
        let fields = shared.fields.clone();
        let batch = Batch { fields, columns, rows, positions, is_filler, padding: 0, step };
        let batch = shared.stage.expand(batch, &self.cx).await?;
        let (rows, bytes) =
            (batch.rows.len(), batch.columns.iter().map(|column| column.values.bytes()).sum());
        let started = Instant::now();
        let result = shared.stage.run(batch, &self.cx).await?;
        self.cx.counters().transforming.add(started.elapsed());
        Ok(Made { result, rows, bytes, _room })
    }

    /// Runs `work` within the allowance, or else once the caller wants `step`.
    async fn when_there_is_room<R, F: Future<Output = Result<R>>>(
        &mut self,
        step: u64,
        work: impl Fn(Context) -> F,
    ) -> Result<R> {
        let Shared { ahead, wanted_step, .. } = &*self.shared;
        if !wanted_step.has_come(step) {
            if !ahead.is_spent() {
                match work(self.cx.within(ahead)).await {
                    Err(failure) if failure.reason() == Some(Reason::OverBudget) => {}
                    outcome => return outcome,
                }
            }
            if !self.made.is_empty() {
                let sent = self.early.unbounded_send(std::mem::take(&mut self.made));
                sent.map_err(|_| error!(Io, "the pass was stopped"))?;
            }
            wanted_step.wait_for(step).await;
        }
        work(self.cx.clone()).await
    }

    async fn read(&mut self, step: u64, rows: Vec<u64>) -> Result<Part> {
        let (shared, picks) = (&self.shared.clone(), &Picks::from_rows(&rows));
        let read = move |cx: Context| async move {
            read_columns(&*shared.lanes[0].reader, picks, &shared.wanted, &cx).await
        };
        Ok((rows, self.when_there_is_room(step, read).await?))
    }

    /// Adds the rows at `places` to `parts`. It lets go of each window as it passes its end, so a
    /// batch may span more windows than fit in memory.
    async fn gather(
        &mut self,
        step: u64,
        loads: &mut VecDeque<Loading>,
        mut places: Range<u64>,
        parts: &mut Vec<Part>,
    ) -> Result<()> {
        while !places.is_empty() {
            let load =
                loads.front().ok_or_else(|| error!(Internal, "no window holds {places:?}"))?;
            let resident = load.loaded.clone().await?;
            let held = match &resident.rows {
                Loaded::Whole(held) => held.clone(),
                Loaded::InParts(window) => window.part_at(places.start, &self.cx).await?,
            };
            let own = places.start..places.end.min(held.places().end);
            let (held, taken) = (&*held, &own);
            let gather =
                move |cx: Context| async move { Held::gather(held, taken.clone(), &cx).await };
            parts.push(self.when_there_is_room(step, gather).await?);
            if let Loaded::InParts(window) = &resident.rows {
                window.served(own.end - own.start);
            }
            places.start = own.end;
            if own.end == load.places.end {
                loads.pop_front();
            }
        }
        Ok(())
    }
}

fn concatenate(mut parts: Vec<Part>, cx: &Context) -> Result<Part> {
    if parts.len() == 1 {
        return Ok(parts.remove(0));
    }
    let (mut rows, mut by_column) = (Vec::new(), Vec::<Vec<Column>>::new());
    for (own_rows, columns) in parts {
        rows.extend(own_rows);
        by_column.resize_with(columns.len(), Vec::new);
        by_column.iter_mut().zip(columns).for_each(|(parts, column)| parts.push(column));
    }
    let columns = by_column.into_iter().map(|parts| Column::concatenate(parts, cx.buffers()));
    Ok((rows, columns.collect::<Result<_>>()?))
}
