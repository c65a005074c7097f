//! The rows that an order is laid over.

use std::{
    ops::Range,
    sync::{Arc, OnceLock},
};

use batchwell_column::{Context, Result, check_room};
use batchwell_engine::{Cost, Reader, Sampler, Selection, Source, Subset};
use batchwell_order::{ByLength, Draws, Epoch, Order, Resize, SourcePass, Split, Window};
use batchwell_store::{check_interrupt, interruptibly};

use super::{LoaderOptions, Weighing, mixing::Known, ranks::Sharding};
use crate::Dataset;

/// What sorting takes for each row.
const SORTING_BYTES: usize = 64;
/// What each run of a block shuffle takes in the lists of the shuffle windows that are in use.
const WINDOW_RUN_BYTES: usize = 160;

/// A dataset, and its rows in storage order if it has them in another.
pub(super) struct Arrangement {
    pub(super) dataset: Dataset,
    pub(super) costs: Vec<Cost>,
    /// With the position that each of those rows has in the dataset.
    stored: OnceLock<(Dataset, Arc<Selection>)>,
    pub(super) weighing: Option<Weighing>,
    /// Of each row, where batches go by length.
    pub(super) lengths: Option<Arc<[u32]>>,
    seed: u64,
}

/// One rank's part of what is left of an epoch.
#[derive(Clone, PartialEq)]
pub(super) struct Part {
    pub(super) epoch: u64,
    pub(super) earlier: Vec<Resize>,
    pub(super) order: Order,
    pub(super) sharding: Sharding,
    pub(super) has_version_1_steps: bool,
    /// The steps that were served since `earlier`.
    pub(super) steps_done: u64,
    /// For a mixture, its sources and all that it has drawn.
    pub(super) mixed: Option<(Vec<Known>, Draws)>,
}

impl Arrangement {
    pub(super) fn new(dataset: &Dataset, options: &LoaderOptions) -> Result<Self> {
        options.weights.iter().try_for_each(|_| dataset.check_rows_are_fixed())?;
        let weighing = options
            .weights
            .as_ref()
            .map(|weights| Weighing::new(weights, dataset, options.seed))
            .transpose()?;
        let lengths = options.lengths.as_ref().map(|lengths| lengths.of(dataset)).transpose()?;
        let mut rows = Self {
            dataset: dataset.clone(),
            costs: Vec::new(),
            stored: OnceLock::new(),
            weighing,
            lengths,
            seed: options.seed,
        };
        let reader = rows.reader(true, 0)?.0;
        rows.costs = (0..reader.fields().len()).map(|column| reader.cost(column)).collect();
        Ok(rows)
    }

    fn unsorted(&self) -> Option<&Arc<Selection>> {
        self.dataset.selection().as_ref().filter(|rows| !rows.is_sorted())
    }

    /// What is read, and the dataset's position for each of its rows. Runs of rows are only cheap
    /// where they are neighbours in the files, so `in_runs` asks for storage order.
    fn each_once(&self, in_runs: bool) -> Result<(Reader, Option<Arc<Selection>>)> {
        let Some(rows) = self.unsorted().filter(|_| in_runs) else {
            return Ok((self.dataset.reader().clone(), None));
        };
        let (stored, positions) = match self.stored.get() {
            Some(known) => known,
            None => {
                check_room((rows.len() as usize).saturating_mul(SORTING_BYTES))?;
                let rows = rows.clone();
                let (sorted, positions) = interruptibly(move || rows.sorted())?;
                let stored = Dataset::new(self.dataset.table().clone(), Some(sorted.into()))?;
                self.stored.get_or_init(|| (stored, positions.into()))
            }
        };
        Ok((stored.reader().clone(), Some(positions.clone())))
    }

    /// Like [`Arrangement::each_once`], for the rows that an epoch draws.
    fn reader(&self, in_runs: bool, epoch: u64) -> Result<(Reader, Option<Arc<Selection>>)> {
        let (reader, positions) = self.each_once(in_runs)?;
        let Some(weighing) = &self.weighing else { return Ok((reader, positions)) };
        let drawn = Arc::new(weighing.draw(epoch, positions.as_deref())?);
        let positions =
            positions.map_or(drawn.clone(), |positions| positions.narrowed(&drawn).into());
        Ok((Subset::of(reader, &Some(drawn)), Some(positions)))
    }

    /// The order and the batches as the files and the budget see them.
    pub(super) fn access(&self, order: Order, split: Split) -> (Order, Split) {
        let order = if order == Order::Sequential && self.unsorted().is_some() {
            Order::Exact
        } else {
            order
        };
        let Some(lengths) = &self.lengths else { return (order, split) };
        let pool = ByLength::pool_rows(lengths, split.batch_size);
        let order = if order == Order::Sequential {
            Order::Blocks { rows: pool, mix: pool }
        } else {
            order
        };
        (order, Split { batch_size: ByLength::usual_rows(lengths, split.batch_size), ..split })
    }

    /// What is served of each share of `part`.
    pub(super) fn lanes(&self, part: &Part) -> Result<Vec<Source>> {
        let Part {
            epoch, ref earlier, order, sharding: Sharding { split, ref shares, .. }, ..
        } = *part;
        self.check_runs_fit(order, split.ranks)?;
        let (reader, positions) = self.reader(matches!(order, Order::Blocks { .. }), epoch)?;
        let samplers: Vec<Arc<dyn Sampler>> = match &self.lengths {
            None => {
                let whole = Epoch::new(reader.rows(), order, self.seed, epoch);
                let rest = earlier.iter().copied().fold(whole, Epoch::after);
                shares.clone().map(|share| Arc::new(rest.share(split, share)) as _).collect()
            }
            Some(lengths) => {
                let moved = positions.as_ref().map(|positions| {
                    let each = positions.runs().flatten();
                    each.map(|position| lengths[position as usize]).collect::<Vec<_>>()
                });
                let lengths = moved.as_deref().unwrap_or(lengths);
                let whole = ByLength::new(lengths, order, (self.seed, epoch), check_interrupt)
                    .padded(self.dataset.node_column().is_none())
                    .stopping_with_fewest_batches(part.has_version_1_steps);
                let rest = earlier
                    .iter()
                    .try_fold(whole, |rest, &resize| rest.after(resize, split.drop_last))?;
                vec![Arc::new(rest.share(split, shares.start)?)]
            }
        };
        Ok(lanes(&reader, &positions, samplers))
    }

    /// The lanes for `samplers`, which draw from these rows in `order`.
    pub(super) fn lanes_of(
        &self,
        order: Order,
        ranks: u64,
        samplers: Vec<Arc<dyn Sampler>>,
    ) -> Result<Vec<Source>> {
        self.check_runs_fit(order, ranks)?;
        let (reader, positions) = self.each_once(matches!(order, Order::Blocks { .. }))?;
        Ok(lanes(&reader, &positions, samplers))
    }

    fn check_runs_fit(&self, order: Order, ranks: u64) -> Result<()> {
        let Order::Blocks { rows, mix } = order else { return Ok(()) };
        let runs = mix.min(self.dataset.len().div_ceil(ranks)) / rows;
        check_room((runs as usize).saturating_mul(WINDOW_RUN_BYTES))
            .at(|| format!("the order {order} lists {runs} runs at a time"))
    }
}

fn lanes(
    reader: &Reader,
    positions: &Option<Arc<Selection>>,
    samplers: Vec<Arc<dyn Sampler>>,
) -> Vec<Source> {
    let lane = |sampler| {
        let sampler = match positions.clone() {
            Some(positions) => Arc::new(Relabelled { inner: sampler, positions }),
            None => sampler,
        };
        Source { reader: reader.clone(), sampler }
    };
    samplers.into_iter().map(lane).collect()
}

struct Relabelled {
    inner: Arc<dyn Sampler>,
    positions: Arc<Selection>,
}

impl Sampler for Relabelled {
    fn steps(&self) -> u64 {
        self.inner.steps()
    }

    fn places(&self, step: u64) -> Range<u64> {
        self.inner.places(step)
    }

    fn filler(&self) -> u64 {
        self.inner.filler()
    }

    fn rows(&self, places: Range<u64>) -> Vec<u64> {
        self.inner.rows(places)
    }

    fn places_around(&self, place: u64, run_rows: u64, scattered_rows: u64) -> Range<u64> {
        self.inner.places_around(place, run_rows, scattered_rows)
    }

    fn window(&self, places: Range<u64>) -> Arc<Window> {
        self.inner.window(places)
    }

    fn pass_at(&self, place: u64) -> Option<SourcePass> {
        self.inner.pass_at(place)
    }

    fn relabels(&self) -> bool {
        true
    }

    fn relabel(&self, rows: &mut [u64]) {
        rows.iter_mut().for_each(|row| *row = self.positions.row(*row));
    }
}
