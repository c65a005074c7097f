//! One `for` over a loader.

use std::{process, sync::Arc};

use batchwell_column::Result;
use batchwell_engine::{Batch, BoxFuture, Context, Pipeline, Source, Stage, check_fit};
use batchwell_order::Key;
use futures_util::FutureExt;

use super::{
    Applied, Expansion, MediaStage, Part, Ranks, Shared,
    progress::{PassId, Position},
};

/// Where a batch stands in the stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Step {
    /// The epoch.
    pub epoch: u64,
    /// Random bits that depend on the seed, the epoch, the rank and the step alone.
    pub random: u64,
    /// Random bits that depend on the seed and the epoch alone.
    pub epoch_random: u64,
}

impl Step {
    /// What the draws of a plan depend on, for rows at these positions.
    pub(super) fn run(self, positions: &[u64]) -> batchwell_tape::Run<'_> {
        batchwell_tape::Run {
            seed: self.epoch_random,
            positions,
            step: self.random,
            is_training: true,
        }
    }
}

type Transform<T> = Arc<dyn Fn(Batch, Step) -> Result<T> + Send + Sync>;

struct Work<T> {
    expansion: Option<Arc<dyn Expansion>>,
    media: Option<Arc<MediaStage>>,
    /// The dataset, if its rows are small graphs.
    graphs: Option<crate::Dataset>,
    plan: Option<Arc<Applied>>,
    transform: Transform<T>,
    /// The rows that every batch is filled up to, if any.
    padded_rows: usize,
    epoch: u64,
    /// See [`Step::epoch_random`].
    epoch_random: u64,
    key: Key,
}

impl<T> Work<T> {
    fn step(&self, batch: &Batch) -> Step {
        let Self { epoch, epoch_random, key, .. } = *self;
        Step { epoch, random: key.with(batch.step).bits(), epoch_random }
    }
}

impl<T: Send + 'static> Stage<T> for Work<T> {
    fn growth(&self, batch: &Batch) -> usize {
        self.media.as_ref().map_or(0, |media| media.growth(batch, self.step(batch)))
    }

    fn expand<'a>(&'a self, mut batch: Batch, cx: &'a Context) -> BoxFuture<'a, Result<Batch>> {
        if let Err(failure) =
            batch.pad_to(self.padded_rows, cx.buffers()).and_then(|()| batch.mark_fillers())
        {
            return std::future::ready(Err(failure)).boxed();
        }
        let step = self.step(&batch);
        let expanded = match &self.expansion {
            Some(expansion) => expansion.expand(batch, step.random, cx),
            None => std::future::ready(Ok(batch)).boxed(),
        };
        match &self.media {
            Some(media) => async move { media.decode(expanded.await?, step, cx).await }.boxed(),
            None => expanded,
        }
    }

    fn run<'a>(&'a self, batch: Batch, cx: &'a Context) -> BoxFuture<'a, Result<T>> {
        let step = self.step(&batch);
        let joined =
            self.graphs.iter().try_fold(batch, |batch, of| of.join_graphs(batch, cx.buffers()));
        let planned = joined.and_then(|batch| {
            self.plan.iter().try_fold(batch, |batch, plan| plan.apply(batch, step))
        });
        std::future::ready(planned.and_then(|batch| (self.transform)(batch, step))).boxed()
    }
}

/// What a pass serves. It is fixed when the pass begins.
struct Schedule {
    id: PassId,
    start: Position,
    lanes: Vec<Source>,
    plan: Option<Arc<Applied>>,
    part: Part,
    key: Key,
    /// The steps that are left.
    steps: std::ops::Range<u64>,
    handed_out: u64,
}

/// A pipeline, which only the process that started it may touch.
struct Running<T> {
    process: u32,
    pipeline: Option<Pipeline<T>>,
}

impl<T> Drop for Running<T> {
    fn drop(&mut self) {
        if self.process != process::id() {
            std::mem::forget(self.pipeline.take());
        }
    }
}

/// The batches of one epoch. Dropping it stops its threads and closes its files.
pub struct Pass<T> {
    loader: Arc<Shared>,
    transform: Transform<T>,
    in_bundles: bool,
    schedule: Option<Schedule>,
    running: Option<Running<T>>,
    media: Option<Arc<MediaStage>>,
}

impl<T: Send + 'static> Pass<T> {
    pub(super) fn new(loader: Arc<Shared>, transform: Transform<T>, in_bundles: bool) -> Self {
        Self { loader, transform, in_bundles, schedule: None, running: None, media: None }
    }

    /// Takes the loader's position and starts the threads, as asking for the first batch would.
    pub fn begin(&mut self) -> Result<()> {
        let loader = &self.loader;
        let schedule = match &mut self.schedule {
            Some(schedule) => schedule,
            unbegun => unbegun.insert(Schedule::begin(loader)?),
        };
        if schedule.steps.is_empty()
            || self.running.as_ref().is_some_and(|r| r.process == process::id())
        {
            return Ok(());
        }
        let mut planned = loader.plan(&schedule.part);
        planned.batches.deepen(loader.bytes_for_threads, loader.threads());
        let mut plan = planned.batches.clone();
        loader.lock().warn(plan.warning.take());
        // What a transform makes may be far larger than what it is given.
        let (dataset, is_graph) = (&loader.rows.dataset, loader.expansion.is_some());
        if !self.in_bundles || schedule.plan.is_some() || dataset.has_media() {
            plan.bundle_steps = 1;
        }
        let (transform, epoch, key) = (self.transform.clone(), schedule.start.epoch, schedule.key);
        // Files that are being decoded use what the shuffle windows leave of the budget.
        let working_bytes =
            loader.options.memory_bytes / if plan.window_rows.is_some() { 4 } else { 2 };
        let media =
            || MediaStage::new(dataset, schedule.plan.as_deref(), working_bytes, !is_graph).into();
        self.media = (dataset.has_media() || is_graph).then(media);
        let stage = Work {
            media: self.media.clone(),
            expansion: loader.expansion.clone(),
            graphs: dataset.node_column().map(|_| dataset.clone()),
            plan: schedule.plan.clone(),
            transform,
            padded_rows: if loader.options.pad_last {
                loader.options.batch_size as usize
            } else {
                0
            },
            epoch,
            epoch_random: Key::new(loader.options.seed, "transform").with(epoch).bits(),
            key,
        };
        let lanes = schedule.lanes.iter().cloned().zip(planned.sources.iter().cycle()).collect();
        let resources = loader.resources(&planned, &schedule.part);
        let pipeline =
            Pipeline::start_lanes(lanes, Arc::new(stage), schedule.steps.start, plan, resources);
        self.running = Some(Running { process: process::id(), pipeline: Some(pipeline) });
        Ok(())
    }

    /// Whether the next batch can be had with no waiting, and is not the last.
    pub fn is_ready(&self) -> bool {
        let pipeline = self.running.as_ref().and_then(|running| running.pipeline.as_ref());
        self.schedule.as_ref().is_some_and(|schedule| schedule.steps.end - schedule.steps.start > 1)
            && pipeline.is_some_and(Pipeline::has_batch)
    }

    /// Whether the pass has begun, and has no batch left.
    pub fn is_finished(&self) -> bool {
        self.schedule.as_ref().is_some_and(|schedule| schedule.steps.is_empty())
    }

    /// Ends the pass as if its latest batch had failed, for a caller that could not use it.
    pub fn retract(&mut self) {
        if let Some(schedule) = self.schedule.as_mut().filter(|schedule| schedule.handed_out > 0) {
            let mut position = schedule.start.clone();
            position.advance(schedule.part.sharding.split, schedule.handed_out - 1);
            self.loader.lock().progress.retract(schedule.id, position);
            (schedule.steps.start, self.running) = (schedule.steps.end, None);
        }
    }

    fn advance(&mut self) -> Result<Option<T>> {
        if !self.is_ready() {
            self.begin()?;
        }
        let pipeline = self.running.as_mut().and_then(|running| running.pipeline.as_mut());
        let (Some(schedule), Some(pipeline)) = (&mut self.schedule, pipeline) else {
            return Ok(None);
        };
        pipeline.wait()?;
        let made = pipeline.take().transpose();
        let mut mutable = self.loader.lock();
        if let Some(overflow) = pipeline.overflow() {
            mutable.warn_of_overflow(overflow, schedule.part.order);
        }
        if made.is_ok() {
            (schedule.steps.start, schedule.handed_out) =
                (schedule.steps.start + 1, schedule.handed_out + 1);
            mutable.progress.handed_out(
                schedule.id,
                schedule.part.sharding.split,
                schedule.handed_out,
            );
        } else {
            schedule.steps.start = schedule.steps.end;
            mutable.progress.fail(schedule.id);
        }
        if schedule.steps.is_empty() {
            mutable.progress.finish(schedule.id);
            mutable.warnings.extend(self.media.as_ref().and_then(|media| media.warning()));
            drop(mutable);
            self.running = None;
        }
        made
    }
}

impl Schedule {
    fn begin(loader: &Shared) -> Result<Self> {
        // Cached blocks are served without reading their files, so check now that those have not changed.
        let stats = loader.counters.stats();
        if stats.reads + stats.batches > 0 {
            let stores = &loader.rows.dataset.table().origin.stores;
            let more = loader.expansion.iter().flat_map(|expansion| expansion.stores());
            stores.iter().cloned().chain(more).try_for_each(|store| store.check_unchanged())?;
        }
        let (position, part) = {
            let mutable = &mut *loader.lock();
            mutable.warn(Ranks::unknown_to_loader(&loader.options, mutable.group));
            let position = mutable.progress.next.clone();
            let part = loader.part(mutable, &position)?;
            (position, part)
        };
        let lanes = loader.lanes(&part)?;
        if lanes[0].sampler.steps() > 0 {
            let first_batch = match loader.options.pad_last {
                true => loader.options.batch_size,
                false => lanes.iter().map(|lane| lane.sampler.places(0).count() as u64).sum(),
            };
            check_fit(&*lanes[0].reader, first_batch)
                .map_err(|failure| loader.rows.dataset.naming_files(failure))?;
        }
        let mut mutable = loader.lock();
        if mutable.progress.next != position {
            drop(mutable);
            return Self::begin(loader);
        }
        if position.served.is_empty() {
            mutable.feeds.begin_epoch();
        }
        let plan = loader
            .options
            .transform
            .as_ref()
            .map(|plan| Applied::new(plan, &mutable.feeds, &loader.rows.dataset).map(Arc::new))
            .transpose()?;
        let (Part { epoch, earlier, sharding, .. }, id) = (&part, mutable.progress.begin());
        let (first, end) = (position.under(sharding.split).1, lanes[0].sampler.steps());
        if first >= end {
            mutable.progress.finish(id);
        }
        let key = Key::new(loader.options.seed, "batch")
            .with(*epoch)
            .with(earlier.len() as u64)
            .with(sharding.rank);
        Ok(Self {
            id,
            start: position,
            lanes,
            plan,
            part,
            key,
            steps: first.min(end)..end,
            handed_out: 0,
        })
    }
}

/// A batch that cannot be made gives its error and ends the pass. The next pass tries it again.
impl<T: Send + 'static> Iterator for Pass<T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Result<T>> {
        self.advance().transpose()
    }
}

impl<T> Drop for Pass<T> {
    fn drop(&mut self) {
        if let Some(schedule) = &self.schedule {
            // After a fork, the count's lock may be held by a thread that is gone.
            let is_own =
                self.running.as_ref().is_some_and(|running| running.process == process::id());
            let warning = self.media.as_ref().filter(|_| is_own).and_then(|media| media.warning());
            let mut mutable = self.loader.lock();
            mutable.progress.leave(schedule.id);
            mutable.warnings.extend(warning);
        }
    }
}
