//! Makes the batches of some consecutive steps, in one task.
//!
//! Batches that are made ahead share an allowance. One whose rows do not fit it waits until the
//! caller wants it.

use std::{collections::VecDeque, future::Future, ops::Range, sync::Arc, time::Instant};

use batchwell_column::{Allowance, Column, Field, Reason, Reservation, Result, Values, error};
use batchwell_order::SourcePass;
use futures_channel::mpsc::UnboundedSender;

use super::{
    Batch, Sampler, Source, Stage,
    held::{Gathered, Held},
    loaded::Loaded,
    turn::Turn,
    windows::Loading,
};
use crate::{Context, Picks, Wanted, read_columns};

/// One of the samplers whose rows make up each batch, with its reader.
pub(super) struct Lane {
    pub(super) source: Source,
    pub(super) wanted: Arc<[Wanted]>,
}

/// A lane's windows for some steps, unless its rows are read batch by batch.
pub(super) type Loads = Option<VecDeque<Loading>>;

/// What the bundles of one pass have in common.
pub(super) struct Shared<T> {
    pub(super) lanes: Vec<Lane>,
    pub(super) fields: Arc<[Field]>,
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
    _room: [Reservation; 2],
}

/// The results of consecutive steps. Only the last can be an error.
pub(super) type Results<T> = VecDeque<Result<Made<T>>>;

/// Some rows of a batch.
struct Part {
    rows: Vec<u64>,
    /// See [`Batch::positions`].
    positions: Option<Vec<u64>>,
    columns: Vec<Column>,
    is_filler: bool,
}

impl Part {
    fn new(sampler: &dyn Sampler, pass: Option<&SourcePass>, read: Gathered) -> Self {
        let (mut rows, columns) = read;
        let positions = match pass {
            Some(pass) => Some(rows.iter().map(|&row| pass.key.with(row).bits()).collect()),
            None => sampler.relabels().then(|| rows.clone()),
        };
        sampler.relabel(&mut rows);
        Self { rows, positions, columns, is_filler: false }
    }
}

pub(super) struct Bundle<T> {
    pub(super) shared: Arc<Shared<T>>,
    pub(super) cx: Context,
    pub(super) made: Results<T>,
    /// Takes the results so far to the caller, when the next must wait for the caller.
    pub(super) early: UnboundedSender<Results<T>>,
}

impl<T: Send + 'static> Bundle<T> {
    /// The results of `steps`. `loads` has those of each lane.
    #[expect(clippy::manual_async_fn, reason = "the bounds must be spelled out")]
    pub(super) fn run(
        mut self,
        steps: Range<u64>,
        mut loads: Vec<Loads>,
    ) -> impl Future<Output = Result<Results<T>>> + Send + 'static {
        async move {
            let mut gathered = self.gather_arrays(steps.clone(), &loads).await.into_iter();
            let shared = self.shared.clone();
            for step in steps {
                let part = match gathered.next() {
                    Some(read) => {
                        read.map(|read| Part::new(&*shared.lanes[0].source.sampler, None, read))
                    }
                    None => self.rows(step, &mut loads).await,
                };
                let made = match part {
                    Ok(part) => self.make(&shared, step, part).await,
                    Err(failure) => Err(failure),
                };
                self.made.push_back(made);
                if self.made.back().is_some_and(Result::is_err) {
                    break;
                }
            }
            Ok(self.made)
        }
    }

    /// The rows of the first of `steps`, as far as [`Held::gather_arrays`] can give them. The step that
    /// ends a window is left out, and so is any failure of the window.
    async fn gather_arrays(&mut self, steps: Range<u64>, loads: &[Loads]) -> Vec<Result<Gathered>> {
        let ([lane], [Some(loads)]) = (&self.shared.lanes[..], loads) else { return Vec::new() };
        let (sampler, Some(load)) = (&*lane.source.sampler, loads.front()) else {
            return Vec::new();
        };
        let is_inside = |places: &Range<u64>| !places.is_empty() && places.end < load.places.end;
        let batches: Vec<_> =
            steps.map(|step| sampler.places(step)).take_while(is_inside).collect();
        if batches.len() < 2 || sampler.pass_at(batches[0].start).is_some() {
            return Vec::new();
        }
        match load.loaded.clone().await.as_ref().map(|resident| &resident.rows) {
            Ok(Loaded::Whole(held)) => held.gather_arrays(&batches, &self.cx).unwrap_or_default(),
            _ => Vec::new(),
        }
    }

    async fn rows(&mut self, step: u64, loads: &mut [Loads]) -> Result<Part> {
        let (shared, mut parts) = (self.shared.clone(), Vec::new());
        for (lane, loads) in shared.lanes.iter().zip(loads) {
            let sampler = &*lane.source.sampler;
            let mut places = sampler.places(step);
            while !places.is_empty() {
                let pass = sampler.pass_at(places.start);
                let end = pass.as_ref().map_or(places.end, |pass| pass.places.end.min(places.end));
                let epoch = pass.as_ref().map(|pass| pass.number);
                let read = match loads {
                    Some(loads) => self.gather((step, epoch), loads, places.start..end).await?,
                    None => self.read((step, epoch), lane, sampler.rows(places.start..end)).await?,
                };
                places.start += read.0.len() as u64;
                parts.push(Part::new(sampler, pass.as_ref(), read));
            }
        }
        let (is_filler, first) = (parts.is_empty(), &shared.lanes[0]);
        if is_filler {
            let read = self.read((step, None), first, vec![first.source.sampler.filler()]).await?;
            parts.push(Part::new(&*first.source.sampler, None, read));
        }
        Ok(Part { is_filler, ..concatenate(parts, &self.cx)? })
    }

    async fn make(&mut self, shared: &Shared<T>, step: u64, part: Part) -> Result<Made<T>> {
        let Part { rows, positions, mut columns, is_filler } = part;
        let is_uneven = |column: &&Column| !matches!(column.values, Values::Dense(_));
        let uneven = columns.iter().filter(is_uneven).map(|column| column.values.bytes());
        let room = shared.ahead.count(uneven.sum());
        for (column, field) in columns.iter_mut().zip(&*shared.fields) {
            column.mask_marked(field)?;
        }
        let fields = shared.fields.clone();
        let (padding, skipped) = Default::default();
        let batch = Batch { fields, columns, rows, positions, is_filler, padding, skipped, step };
        let _room = match shared.stage.growth(&batch) {
            0 => [room, Reservation::default()],
            bytes => [room, self.room_for(bytes, step).await?],
        };
        let batch = shared.stage.expand(batch, &self.cx).await?;
        let (rows, bytes) =
            (batch.rows.len(), batch.columns.iter().map(|column| column.values.bytes()).sum());
        let started = Instant::now();
        let result = shared.stage.run(batch, &self.cx).await?;
        self.cx.counters().transforming.add(started.elapsed());
        Ok(Made { result, rows, bytes, _room })
    }

    /// Reserves `bytes` once they fit, or once the caller wants `step`.
    async fn room_for(&mut self, bytes: usize, step: u64) -> Result<Reservation> {
        let ahead = self.shared.ahead.clone();
        match self
            .when_there_is_room((step, None), |_| std::future::ready(ahead.reserve(bytes)))
            .await
        {
            Err(failure) if failure.reason() == Some(Reason::OverBudget) => Ok(ahead.count(bytes)),
            outcome => outcome,
        }
    }

    /// Runs `work` within the allowance, or else once the caller wants `step`. `epoch` is that of the
    /// rows, if they have their own.
    async fn when_there_is_room<R, F: Future<Output = Result<R>>>(
        &mut self,
        (step, epoch): (u64, Option<u64>),
        work: impl Fn(Context) -> F,
    ) -> Result<R> {
        let work = move |cx: Context| match epoch {
            Some(epoch) => work(cx.in_epoch(epoch)),
            None => work(cx),
        };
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

    async fn read(
        &mut self,
        when: (u64, Option<u64>),
        Lane { source, wanted }: &Lane,
        rows: Vec<u64>,
    ) -> Result<Gathered> {
        let picks = &Picks::from_rows(&rows);
        let read = move |cx: Context| async move {
            read_columns(&*source.reader, picks, wanted, &cx).await
        };
        Ok((rows, self.when_there_is_room(when, read).await?))
    }

    /// The first rows at `places`, as far as one window has them. It lets go of a window as it passes
    /// its end, so a batch may span more windows than fit in memory.
    async fn gather(
        &mut self,
        when: (u64, Option<u64>),
        loads: &mut VecDeque<Loading>,
        places: Range<u64>,
    ) -> Result<Gathered> {
        let load = loads.front().ok_or_else(|| error!(Internal, "no window holds {places:?}"))?;
        let resident = load.loaded.clone().await?;
        let held = match &resident.rows {
            Loaded::Whole(held) => held.clone(),
            Loaded::InParts(window) => window.part_at(places.start, &self.cx).await?,
        };
        let own = places.start..places.end.min(held.places().end);
        let (held, taken) = (&*held, &own);
        let gather = move |cx: Context| async move { Held::gather(held, taken.clone(), &cx).await };
        let gathered = self.when_there_is_room(when, gather).await?;
        if let Loaded::InParts(window) = &resident.rows {
            window.served(own.end - own.start);
        }
        if own.end == load.places.end {
            loads.pop_front();
        }
        Ok(gathered)
    }
}

fn concatenate(mut parts: Vec<Part>, cx: &Context) -> Result<Part> {
    if parts.len() == 1 {
        return Ok(parts.remove(0));
    }
    let (mut rows, mut positions) = (Vec::new(), None::<Vec<u64>>);
    let mut by_column = Vec::<Vec<Column>>::new();
    for part in parts {
        rows.extend(part.rows);
        part.positions.into_iter().for_each(|own| positions.get_or_insert_default().extend(own));
        by_column.resize_with(part.columns.len(), Vec::new);
        by_column.iter_mut().zip(part.columns).for_each(|(parts, column)| parts.push(column));
    }
    let columns = by_column.into_iter().map(|parts| Column::concatenate(parts, cx.buffers()));
    Ok(Part { rows, positions, columns: columns.collect::<Result<_>>()?, is_filler: false })
}
