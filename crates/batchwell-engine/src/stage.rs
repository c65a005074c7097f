//! Work on single rows that costs CPU time and makes them larger, such as decoding a picture.
//!
//! A shuffle window buffers the small input rows. The stage runs only when a batch is gathered, and
//! the rows of one batch are split over the threads.

use std::{ops::Range, sync::Arc};

use batchwell_column::{Canvas, Column, Dense, Field, Kind, Result, bail};
use batchwell_order::Key;
use futures_util::{FutureExt, StreamExt, TryStreamExt, future::BoxFuture, stream};

use crate::{
    Buffered, ColumnOf, ColumnReader, Context, Cost, Fingerprint, Gathering, Pick, Picks, Reader,
    Target, Wanted, read_buffered,
};

/// Less work than this is not worth handing to another thread.
const TASK_NANOSECONDS: f64 = 250_000.0;
/// A batch is cut into more tasks than there are threads, since its rows may differ in cost.
const TASKS_FOR_EACH_THREAD: usize = 4;

/// What a stage spends on a mean row. It is declared and never timed, so it is the same on any machine.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StageCost {
    /// The CPU time on a typical core.
    pub nanoseconds: f64,
    /// The memory that it uses while it runs, beside its input and its output.
    pub scratch_bytes: f64,
}

/// Makes one dense row from one row of another column.
pub trait RowStage: Send + Sync + 'static {
    /// What a row costs, given the cost of the input column.
    fn cost(&self, input: Cost) -> StageCost;

    /// Makes the output for `row` of `input`, and overwrites all of `out` with it.
    ///
    /// Any randomness must come from `key`. It depends only on the seed, the epoch and the row's
    /// number in the staged column, so threads, ranks, batch sizes and resumes do not change it.
    fn run(&self, input: &Column, row: usize, key: Key, out: &mut [u8]) -> Result<()>;

    /// Adds what tells this stage's output from another's to the fingerprint.
    fn describe(&self, to: &mut Fingerprint);
}

/// The rows of a column, after a [`RowStage`].
pub struct Staged {
    source: Reader,
    work: Arc<Work>,
}

struct Work {
    stage: Box<dyn RowStage>,
    field: [Field; 1],
    cost: StageCost,
}

impl Staged {
    /// The rows of `source` after `stage`, which makes them the dense rows of `field`. A row that
    /// is missing in `source` is still missing.
    pub fn column(source: ColumnOf, field: Field, stage: impl RowStage) -> Result<ColumnOf> {
        let source = source.alone()?;
        let work =
            Work { cost: stage.cost(source.cost(0)), stage: Box::new(stage), field: [field] };
        Ok(ColumnOf::only(Self { source, work: Arc::new(work) }))
    }
}

impl ColumnReader for Staged {
    fn fields(&self) -> &[Field] {
        &self.work.field
    }

    fn rows(&self) -> u64 {
        self.source.rows()
    }

    fn cost(&self, _: usize) -> Cost {
        let row_bytes = self.work.field[0].kind.dense_bytes().unwrap_or(0) as f64;
        Cost { row_bytes, ..self.source.cost(0) }
    }

    fn describe(&self, _: usize, to: &mut Fingerprint) {
        self.source.describe(0, to);
        self.work.stage.describe(to);
    }

    fn read<'a>(
        &'a self,
        picks: &'a Picks,
        targets: &'a [Target],
        cx: &'a Context,
    ) -> BoxFuture<'a, Result<()>> {
        read_buffered(self, picks, targets, cx).boxed()
    }

    fn hold<'a>(
        &'a self,
        picks: &'a Picks,
        wanted: &'a [Wanted],
        cx: &'a Context,
    ) -> BoxFuture<'a, Result<Vec<Box<dyn Buffered>>>> {
        async move {
            let mut by_slot = picks.to_vec();
            by_slot.sort_unstable_by_key(|pick| pick.slot);
            let picks_by_slot: Arc<[Pick]> = by_slot.into();
            let wrap = |inputs| {
                let (work, picks_by_slot) = (self.work.clone(), picks_by_slot.clone());
                Box::new(Inputs { inputs, picks_by_slot, work }) as Box<dyn Buffered>
            };
            Ok(self.source.hold(picks, wanted, cx).await?.into_iter().map(wrap).collect())
        }
        .boxed()
    }
}

/// Buffered rows that the stage has not run on yet.
struct Inputs {
    inputs: Box<dyn Buffered>,
    picks_by_slot: Arc<[Pick]>,
    work: Arc<Work>,
}

impl Buffered for Inputs {
    fn gather<'a>(&'a self, slots: &'a [u64], cx: &'a Context) -> Gathering<'a> {
        let row_in = |&slot: &u64| {
            let after = self.picks_by_slot.partition_point(|pick| pick.slot as u64 <= slot);
            let pick = self.picks_by_slot[after - 1];
            pick.row + slot - pick.slot as u64
        };
        let (inputs, rows) = (self.inputs.gather(slots, cx), slots.iter().map(row_in).collect());
        async move { self.work.clone().run(inputs.await?, rows, cx).await }.boxed().right_future()
    }

    fn into_column(self: Box<Self>, cx: &Context) -> Gathering<'_> {
        let Self { inputs, picks_by_slot, work } = *self;
        let (inputs, rows) =
            (inputs.into_column(cx), picks_by_slot.iter().flat_map(Pick::rows).collect());
        async move { work.run(inputs.await?, rows, cx).await }.boxed().right_future()
    }
}

/// One batch on its way through the stage.
struct Running {
    work: Arc<Work>,
    inputs: Column,
    /// The number of each input row in the staged column.
    rows: Vec<u64>,
    key: Key,
    row_bytes: usize,
    output: Canvas,
}

impl Running {
    fn run(&self, part: Range<usize>) -> Result<()> {
        let mut lease =
            self.output.lease(part.start * self.row_bytes..part.end * self.row_bytes)?;
        part.zip(lease.chunks_mut(self.row_bytes.max(1))).try_for_each(|(nth, out)| {
            self.work.stage.run(&self.inputs, nth, self.key.with(self.rows[nth]), out)
        })
    }
}

impl Work {
    async fn run(self: Arc<Self>, inputs: Column, rows: Vec<u64>, cx: &Context) -> Result<Column> {
        let Kind::Dense(dtype, shape) = &self.field[0].kind else {
            bail!(Internal, "a row stage must make dense rows");
        };
        let (count, resources) = (rows.len(), &cx.shared.resources);
        let blank = Dense::blank(*dtype, count, shape, cx.buffers())?;
        let running = Arc::new(Running {
            work: self.clone(),
            inputs,
            rows,
            key: Key::new(resources.seed, "row stage").with(cx.epoch()),
            row_bytes: blank.row_bytes(),
            output: Canvas::new(blank.into_buffer()),
        });
        let affordable =
            (resources.in_flight_bytes as f64 / self.cost.scratch_bytes.max(1.0)) as usize;
        let most_tasks = TASKS_FOR_EACH_THREAD * resources.threads;
        let tasks =
            ((count as f64 * self.cost.nanoseconds / TASK_NANOSECONDS) as usize).min(most_tasks);
        if tasks <= 1 || resources.threads == 1 {
            cx.decoding(|| running.run(0..count))?;
        } else {
            let step = count.div_ceil(tasks);
            let start = |first: usize| {
                let (running, own) = (running.clone(), cx.clone());
                cx.spawn(
                    async move { own.decoding(|| running.run(first..count.min(first + step))) },
                )
            };
            let parts = stream::iter((0..count).step_by(step)).map(start);
            parts.buffered(affordable.clamp(1, most_tasks)).boxed().try_collect::<()>().await?;
        }
        let values = Dense::new(*dtype, count, shape, running.output.finish()?)?.into();
        Ok(Column { values, missing: running.inputs.missing.clone() })
    }
}
