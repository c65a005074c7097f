//! Makes batches ahead of the caller, within a [`Plan`], and hands them out in order.
//!
//! There is no driver thread. Each time the caller takes a bundle of batches it starts the next,
//! and the windows that those need. Tasks for earlier steps always run first.

mod batch;
mod sampler;
mod windows;

use std::{
    collections::VecDeque,
    future::Future,
    ops::Range,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Instant,
};

pub use batch::Batch;
use batchwell_column::{Column, Result};
use batchwell_store::{Task, block_on};
use futures_util::{FutureExt, future::BoxFuture};
pub use sampler::Sampler;
use windows::{Loading, Windows};

use crate::{Context, Picks, Plan, Reader, Resources, Runtime, Wanted, read_columns};

/// Turns the rows of a step into what the caller gets. It runs ahead, on the loader's threads.
pub trait Stage<T>: Send + Sync + 'static {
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

struct Shared<T> {
    source: Source,
    fields: Arc<[batchwell_column::Field]>,
    wanted: Arc<[Wanted]>,
    stage: Arc<dyn Stage<T>>,
}

/// A step's result, with the rows and bytes that went into it.
type Made<T> = Result<(T, usize, usize)>;

/// The batches of one pass.
pub struct Pipeline<T> {
    shared: Arc<Shared<T>>,
    plan: Plan,
    /// The first step that no task has been started for.
    unstarted: u64,
    ready: VecDeque<Made<T>>,
    bundles: VecDeque<Task<VecDeque<Made<T>>>>,
    windows: Option<Windows>,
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
        let wanted = plan.keep.iter().enumerate().map(|(column, &keep)| Wanted { column, keep });
        let wanted: Arc<[Wanted]> = wanted.collect();
        let windows = plan.window_rows.map(|rows| {
            Windows::new(source.clone(), wanted.clone(), rows, plan.windows, first_step)
        });
        let mut pipeline = Self {
            shared: Arc::new(Shared {
                fields: source.reader.fields().into(),
                source,
                wanted,
                stage,
            }),
            plan,
            unstarted: first_step,
            ready: VecDeque::new(),
            bundles: VecDeque::new(),
            windows,
            runtime: Runtime::new(resources),
        };
        pipeline.top_up();
        pipeline
    }

    fn top_up(&mut self) {
        let sampler = &self.shared.source.sampler;
        while self.bundles.len() < self.plan.bundles_ahead && self.unstarted < sampler.steps() {
            let steps =
                self.unstarted..(self.unstarted + self.plan.bundle_steps).min(sampler.steps());
            let cx = self.runtime.context().for_step(steps.start);
            let places = sampler.places(steps.start).start..sampler.places(steps.end - 1).end;
            let loads = self.windows.as_mut().map(|windows| windows.covering(places, &cx));
            self.unstarted = steps.end;
            self.bundles.push_back(cx.spawn(self.shared.clone().bundle(steps, loads, cx.clone())));
        }
    }

    /// Whether a batch is there to take. This touches no lock, so it is safe after a `fork`.
    pub fn has_batch(&self) -> bool {
        self.ready.front().is_some_and(Result::is_ok)
    }

    /// Waits for the next batch. After an interrupted wait the pipeline goes on where it was.
    pub fn wait(&mut self) -> Result<()> {
        let Some(bundle) = self.bundles.front_mut().filter(|_| self.ready.is_empty()) else {
            return Ok(());
        };
        let waiting = &self.runtime.context().counters().waiting;
        let made = waiting.time(|| block_on(bundle.map(Ok)))?;
        self.bundles.pop_front();
        self.ready = made.unwrap_or_else(|error| [Err(error)].into());
        self.top_up();
        Ok(())
    }

    /// The next batch, after [`Pipeline::wait`]. After an error the pipeline must be dropped.
    pub fn take(&mut self) -> Option<Result<T>> {
        let counters = self.runtime.context().counters();
        Some(self.ready.pop_front()?.map(|(result, rows, bytes)| {
            counters.batches.fetch_add(1, Relaxed);
            counters.rows.fetch_add(rows as u64, Relaxed);
            counters.bytes_served.fetch_add(bytes as u64, Relaxed);
            result
        }))
    }
}

impl<T: Send + 'static> Shared<T> {
    /// The results of `steps`, up to and including the first error.
    #[expect(clippy::manual_async_fn, reason = "the bounds must be spelled out")]
    fn bundle(
        self: Arc<Self>,
        steps: Range<u64>,
        mut loads: Option<VecDeque<Loading>>,
        cx: Context,
    ) -> impl Future<Output = Result<VecDeque<Made<T>>>> + Send + 'static {
        async move {
            let mut made = VecDeque::with_capacity((steps.end - steps.start) as usize);
            for step in steps {
                made.push_back(self.make(step, loads.as_mut(), &cx).await);
                if made.back().is_some_and(Result::is_err) {
                    break;
                }
            }
            Ok(made)
        }
    }

    async fn make(
        &self,
        step: u64,
        loads: Option<&mut VecDeque<Loading>>,
        cx: &Context,
    ) -> Made<T> {
        let sampler = &self.source.sampler;
        let places = sampler.places(step);
        let is_filler = places.is_empty();
        let (mut rows, mut columns) = match loads {
            _ if is_filler => self.read(vec![sampler.filler()], cx).await?,
            Some(loads) => windows::gather(loads, places, cx).await?,
            None => self.read(sampler.rows(places), cx).await?,
        };
        let positions = sampler.relabels().then(|| rows.clone());
        sampler.relabel(&mut rows);
        for (column, field) in columns.iter_mut().zip(&*self.fields) {
            column.mask_marked(field)?;
        }
        let batch =
            Batch { fields: self.fields.clone(), columns, rows, positions, is_filler, step };
        let batch = self.stage.expand(batch, cx).await?;
        let (count, bytes) =
            (batch.rows.len(), batch.columns.iter().map(|column| column.values.bytes()).sum());
        let started = Instant::now();
        let result = self.stage.run(batch, cx).await?;
        cx.counters().transforming.add(started.elapsed());
        Ok((result, count, bytes))
    }

    async fn read(&self, rows: Vec<u64>, cx: &Context) -> Result<(Vec<u64>, Vec<Column>)> {
        let picks = Picks::from_rows(&rows);
        Ok((rows, read_columns(&*self.source.reader, &picks, &self.wanted, cx).await?))
    }
}
