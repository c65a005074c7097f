//! Makes batches ahead of the caller, within a [`Plan`], and hands them out in order.
//!
//! There is no driver thread. Each time the caller takes a bundle of batches it starts the next,
//! and the windows that those need. Tasks for earlier steps always run first.

mod batch;
mod bundle;
mod held;
mod loaded;
mod sampler;
mod turn;
mod windows;

use std::{
    collections::VecDeque,
    future::poll_fn,
    sync::{Arc, OnceLock, atomic::Ordering::Relaxed},
    task::Poll,
};

pub use batch::Batch;
use batchwell_column::{Allowance, Result};
use batchwell_store::{Task, block_on};
use bundle::{Bundle, Lane, Made, Results, Shared};
use futures_channel::mpsc;
use futures_util::{FutureExt, Stream, StreamExt, future::BoxFuture};
pub use loaded::Overflow;
use loaded::WindowReader;
pub use sampler::Sampler;
use turn::Turn;
use windows::Windows;

use crate::{Context, Plan, Reader, Resources, Runtime, Wanted};

/// Turns the rows of a step into what the caller gets. It runs ahead, on the loader's threads.
pub trait Stage<T>: Send + Sync + 'static {
    /// The bytes that [`Stage::expand`] will add, if that is known. A batch that is made ahead waits
    /// until they fit the budget.
    fn growth(&self, _batch: &Batch) -> usize {
        0
    }

    /// Adds to the rows what is served with them, such as the neighbours of nodes.
    fn expand<'a>(&'a self, batch: Batch, _: &'a Context) -> BoxFuture<'a, Result<Batch>> {
        std::future::ready(Ok(batch)).boxed()
    }

    /// Makes the step's result. It may read more through `cx`.
    fn run<'a>(&'a self, batch: Batch, cx: &'a Context) -> BoxFuture<'a, Result<T>>;
}

impl<T: Send + 'static, F: Fn(Batch) -> Result<T> + Send + Sync + 'static> Stage<T> for F {
    fn run<'a>(&'a self, batch: Batch, _: &'a Context) -> BoxFuture<'a, Result<T>> {
        std::future::ready(self(batch)).boxed()
    }
}

/// What a pipeline serves.
#[derive(Clone)]
pub struct Source {
    /// Reads every column of a batch.
    pub reader: Reader,
    /// Says which rows.
    pub sampler: Arc<dyn Sampler>,
}

/// A bundle that is being made: the results that it hands over early, and then the rest.
///
/// The receiver is boxed so that a pipeline is `Sync` whether or not `T` is `Send`.
type Started<T> = (Box<dyn Stream<Item = Results<T>> + Send + Sync + Unpin>, Task<Results<T>>);

/// The batches of one pass.
pub struct Pipeline<T> {
    shared: Arc<Shared<T>>,
    plan: Plan,
    /// The first step that no task has been started for.
    unstarted: u64,
    ready: Results<T>,
    bundles: VecDeque<Started<T>>,
    /// Those of each lane, unless its rows are read batch by batch.
    windows: Vec<Option<Windows>>,
    overflow: Arc<OnceLock<Overflow>>,
    /// Last, so that the tasks above are cancelled before their threads are waited for.
    runtime: Runtime,
}

impl<T: Send + 'static> Pipeline<T> {
    /// Starts making the batches from `first_step` on.
    pub fn start(
        source: Source,
        stage: Arc<dyn Stage<T>>,
        first_step: u64,
        plan: Plan,
        resources: Resources,
    ) -> Self {
        Self::start_lanes(vec![(source, &plan.clone())], stage, first_step, plan, resources)
    }

    /// Like [`Pipeline::start`], where a batch has the rows of several *lanes*, end to end. They have
    /// the same columns and the same number of steps. Each reads by its own plan, and `plan` is for the batches.
    pub fn start_lanes(
        lanes: Vec<(Source, &Plan)>,
        stage: Arc<dyn Stage<T>>,
        first_step: u64,
        plan: Plan,
        resources: Resources,
    ) -> Self {
        let (fields, overflow) =
            (Arc::from(lanes[0].0.reader.fields()), Arc::<OnceLock<_>>::default());
        let start = |(source, plan): (Source, &Plan)| {
            let wanted =
                plan.keep.iter().enumerate().map(|(column, &keep)| Wanted { column, keep });
            let (wanted, reader): (Arc<[Wanted]>, _) = (wanted.collect(), &source.reader);
            let windows_of = |rows: (u64, u64)| {
                let is_dense =
                    |&column: &usize| reader.fields()[column].kind.dense_bytes().is_some();
                let dense = (0..wanted.len()).filter(is_dense);
                let reader = WindowReader {
                    source: source.clone(),
                    wanted: wanted.clone(),
                    window_bytes: plan.window_bytes,
                    dense_row_bytes: dense.map(|column| reader.cost(column).buffered_bytes).sum(),
                    listed_rows: rows.1,
                    overflow: overflow.clone(),
                };
                Windows::new(reader, rows, plan.windows, first_step)
            };
            let windows = plan.window_rows.map(windows_of);
            (Lane { source, wanted }, windows)
        };
        let (lanes, windows) = lanes.into_iter().map(start).unzip();
        let (ahead, wanted_step) =
            (Allowance::new(plan.ahead_bytes as usize), Turn::new(first_step));
        let mut pipeline = Self {
            shared: Arc::new(Shared { lanes, fields, stage, ahead, wanted_step }),
            plan,
            unstarted: first_step,
            ready: VecDeque::new(),
            bundles: VecDeque::new(),
            windows,
            overflow,
            runtime: Runtime::new(resources),
        };
        pipeline.top_up();
        pipeline
    }

    fn top_up(&mut self) {
        let (lanes, end) = (&self.shared.lanes, self.shared.lanes[0].source.sampler.steps());
        while self.bundles.len() < self.plan.bundles_ahead && self.unstarted < end {
            let steps = self.unstarted..(self.unstarted + self.plan.bundle_steps).min(end);
            let cx = self.runtime.context().for_step(steps.start);
            let covering = |(windows, lane): (&mut Option<Windows>, &Lane)| {
                let (windows, sampler) = (windows.as_mut()?, &lane.source.sampler);
                let places = sampler.places(steps.start).start..sampler.places(steps.end - 1).end;
                Some(windows.covering(places, &cx))
            };
            let loads = self.windows.iter_mut().zip(lanes).map(covering).collect();
            self.unstarted = steps.end;
            let (early, received) = mpsc::unbounded();
            let made = VecDeque::with_capacity((steps.end - steps.start) as usize);
            let bundle = Bundle { shared: self.shared.clone(), cx: cx.clone(), made, early };
            self.bundles.push_back((Box::new(received), cx.spawn(bundle.run(steps, loads))));
        }
    }

    /// The first window that did not fit, and so was read in parts. This touches no lock.
    pub fn overflow(&self) -> Option<Overflow> {
        self.overflow.get().copied()
    }

    /// Whether a batch is there to take. This touches no lock, so it is safe after a `fork`.
    pub fn has_batch(&self) -> bool {
        self.ready.front().is_some_and(Result::is_ok)
    }

    /// Waits for the next batch. After an interrupted wait the pipeline goes on where it was.
    pub fn wait(&mut self) -> Result<()> {
        let Some((early, task)) = self.bundles.front_mut().filter(|_| self.ready.is_empty()) else {
            return Ok(());
        };
        // A bundle that has handed results over waits until they are received, so none are overtaken.
        let next = poll_fn(|waker| match early.poll_next_unpin(waker) {
            Poll::Ready(Some(made)) => Poll::Ready(Ok((Ok(made), false))),
            _ => task.poll_unpin(waker).map(|made| Ok((made, true))),
        });
        let (made, is_finished) =
            self.runtime.context().counters().waiting.time(|| block_on(next))?;
        if is_finished {
            self.bundles.pop_front();
        }
        self.ready = made.unwrap_or_else(|error| [Err(error)].into());
        self.shared.wanted_step.advance(self.ready.len() as u64);
        self.top_up();
        Ok(())
    }

    /// The next batch, after [`Pipeline::wait`]. After an error the pipeline must be dropped.
    pub fn take(&mut self) -> Option<Result<T>> {
        let counters = self.runtime.context().counters();
        Some(self.ready.pop_front()?.map(|Made { result, rows, bytes, .. }| {
            counters.batches.fetch_add(1, Relaxed);
            counters.rows.fetch_add(rows as u64, Relaxed);
            counters.bytes_served.fetch_add(bytes as u64, Relaxed);
            result
        }))
    }
}
