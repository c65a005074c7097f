//! Epoch after epoch of batches, from a position that can be saved.

mod arrangement;
mod decoding;
mod expansion;
mod lengths;
mod mixing;
mod options;
mod pass;
mod planning;
mod progress;
mod ranks;
mod state;
mod transform;
mod weights;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrangement::{Arrangement, Part};
use batchwell_column::{Buffers, Result, ensure, text};
use batchwell_engine::{Batch, BlockCache, Counters, Overflow, Resources, Source, Stats};
use batchwell_order::Order;
use batchwell_store::{PerProcess, default_threads};
use decoding::MediaStage;
pub(crate) use expansion::{Expansion, SEED_SHARE};
pub use lengths::Lengths;
pub use mixing::SourceStats;
use mixing::{Known, Mixing};
pub use options::{LoaderOptions, Shuffle};
pub use pass::{Pass, Step};
use planning::{Planned, Stream};
use progress::{Position, Progress};
pub use ranks::Ranks;
use ranks::Sharding;
use state::Identity;
pub use state::State;
pub(crate) use transform::take_input;
use transform::{Applied, Feeds};
use weights::Weighing;
pub use weights::Weights;

use crate::{Dataset, Mixture};

/// The order in use, and the number of ranks that it was picked for.
#[derive(Clone, Copy)]
struct Picked {
    order: Order,
    ranks: u64,
}

#[derive(Default)]
struct Mutable {
    progress: Progress,
    picked: Option<Picked>,
    /// The sources of a mixture, with any that it had before a resume.
    sources: Vec<Known>,
    group: Option<Ranks>,
    worker: Option<Ranks>,
    feeds: Feeds,
    /// Every warning so far, and how many of them the caller has taken.
    warnings: Vec<String>,
    taken: usize,
    has_warned_of_overflow: bool,
}

impl Mutable {
    /// The workers of a rank share its rows as if they were ranks.
    fn ranks(&self, options: &LoaderOptions) -> Result<Ranks> {
        let own = Ranks::find(options, self.group)?;
        self.worker.map_or(Ok(own), |worker| {
            Ranks::new(
                own.rank * worker.world_size + worker.rank,
                own.world_size * worker.world_size,
            )
        })
    }

    fn sharding(&self, options: &LoaderOptions) -> Result<Sharding> {
        Sharding::new(options, self.ranks(options)?)
    }

    fn warn_of_overflow(&mut self, Overflow { rows, window_bytes, .. }: Overflow, order: Order) {
        if std::mem::replace(&mut self.has_warned_of_overflow, true) {
            return;
        }
        let advice = match order {
            Order::Blocks { .. } => format!(
                "shuffle={order} with more memory_bytes, or with a smaller mix, avoids that"
            ),
            _ => "more memory_bytes makes the parts larger".into(),
        };
        self.warn(Some(format!(
            "some rows are longer than the mean of their files, so {rows} that are read together do not fit the {} that \
             they have. They are read in parts, which gives the same batches but is slower; {advice}",
            text::bytes(window_bytes)
        )));
    }

    fn warn(&mut self, warning: Option<String>) {
        self.warnings.extend(warning.filter(|new| !self.warnings.contains(new)));
    }
}

/// The memory that passes share, and the sizes that it was made for.
type Memory = ([u64; 3], [Arc<BlockCache>; 2], Buffers);

/// A part of an epoch, and what each of its shares serves.
type Laid = (Part, Vec<Source>);

struct Shared {
    /// For a mixture, its sources end to end.
    rows: Arrangement,
    mixing: Option<Mixing>,
    options: LoaderOptions,
    /// See [`LoaderOptions::bytes_for_threads`].
    bytes_for_threads: u64,
    expansion: Option<Arc<dyn Expansion>>,
    identity: Identity,
    mutable: Mutex<Mutable>,
    memory: PerProcess<Mutex<Option<Memory>>>,
    counters: Arc<Counters>,
    /// The latest batches by length, since both `steps` and a pass need them.
    planned: PerProcess<Mutex<Option<Laid>>>,
}

/// Serves a dataset in batches. Each pass over it is an epoch.
pub struct Loader(Arc<Shared>);

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Mutable> {
        self.mutable.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Decoded blocks must not crowd fetched bytes out of the disk cache, since those cost more to get again.
    fn uses_disk_cache(&self) -> bool {
        let remote =
            self.rows.dataset.table().origin.stores.iter().filter(|store| store.is_remote());
        let fetched: u64 = remote.clone().map(|store| store.size()).sum();
        let decoded: f64 = self.rows.costs.iter().map(|cost| cost.decoded_bytes).sum();
        let mut caches = remote.filter_map(|store| store.disk_cache());
        caches.all(|cache| fetched as f64 + decoded <= cache.room_bytes() as f64)
    }

    fn threads(&self) -> usize {
        self.options.threads.unwrap_or_else(default_threads)
    }

    /// A warning about the dataset's rows, whose sizes are those of a share where they are only seeds.
    fn about_rows(&self, warning: Option<String>) -> Option<String> {
        let share = || {
            format!(
                "the seeds get 1/{SEED_SHARE} of memory_bytes, so multiply these sizes by {SEED_SHARE}: "
            )
        };
        warning.map(|warning| self.expansion.as_ref().map_or(String::new(), |_| share()) + &warning)
    }

    /// The order for a position. What was picked stays while the ranks do, and until its epoch ends.
    fn order(&self, mutable: &mut Mutable, ranks: u64, is_mid_epoch: bool) -> Result<Picked> {
        if let Some((mixing, draws)) = self.mixing.as_ref().zip(mutable.progress.now.draws.as_ref())
        {
            let warning = mixing.pick_orders(&mut mutable.sources, draws, (&self.options, ranks));
            mutable.warn(warning);
        }
        let order = match (self.options.shuffle, mutable.picked) {
            (Shuffle::Fixed(order), _) => order,
            (Shuffle::Auto, _) if self.mixing.is_some() => Order::Exact,
            (Shuffle::Auto, Some(picked)) if is_mid_epoch || picked.ranks == ranks => {
                return Ok(picked);
            }
            (Shuffle::Auto, _) => {
                let shares = self.options.virtual_ranks.unwrap_or(1);
                let memory = self.options.memory_bytes / shares;
                let (order, warning) = self.rows.choose_order(memory.max(1), ranks);
                let each = |warning| match shares {
                    1 => warning,
                    _ => format!(
                        "each virtual rank gets 1/{shares} of memory_bytes, so multiply these sizes by {shares}: {warning}"
                    ),
                };
                mutable.warn(self.about_rows(warning.map(each)));
                order
            }
        };
        Ok(*mutable.picked.insert(Picked { order, ranks }))
    }

    /// The order of the epoch in progress, else of the next.
    fn current_order(&self, mutable: &mut Mutable) -> Result<Picked> {
        let ranks = mutable.sharding(&self.options)?.split.ranks;
        let is_mid_epoch = !mutable.progress.now.served.is_empty();
        self.order(mutable, ranks, is_mid_epoch)
    }

    /// What this process has yet to serve of the epoch at `position`.
    fn part(&self, mutable: &mut Mutable, position: &Position) -> Result<Part> {
        let sharding = mutable.sharding(&self.options)?;
        position.draws.iter().try_for_each(|draws| Mixing::check(draws, sharding.split))?;
        let (earlier, steps_done) = position.under(sharding.split);
        Ok(Part {
            epoch: position.epoch,
            earlier: earlier.into(),
            order: self.order(mutable, sharding.split.ranks, !position.served.is_empty())?.order,
            sharding,
            has_version_1_steps: position.has_version_1_steps,
            steps_done: if self.mixing.is_some() { steps_done } else { 0 },
            mixed: position.draws.clone().map(|draws| (mutable.sources.clone(), draws)),
        })
    }

    /// This may take long, so no lock is held meanwhile.
    fn lanes(&self, part: &Part) -> Result<Vec<Source>> {
        if let Some((mixing, mixed)) = self.mixing.as_ref().zip(part.mixed.as_ref()) {
            return mixing.lanes(part, mixed, self.options.seed);
        }
        let planned =
            || self.planned.get_or(Mutex::default).lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, lanes)) = planned().as_ref().filter(|(known, _)| known == part) {
            return Ok(lanes.clone());
        }
        let lanes = self.rows.lanes(part)?;
        *planned() = self.rows.lengths.as_ref().map(|_| (part.clone(), lanes.clone()));
        Ok(lanes)
    }

    fn plan(&self, Part { order, sharding, mixed, .. }: &Part) -> Planned {
        if let Some((mixing, (known, _))) = self.mixing.as_ref().zip(mixed.as_ref()) {
            return mixing.plan(known, sharding, &self.options, self.threads());
        }
        let budget = (self.options.memory_bytes, self.threads());
        let (mut plan, stream) = self.rows.plan(*order, sharding, self.options.shuffle, budget);
        plan.warning = self.about_rows(plan.warning.take());
        self.expansion.iter().for_each(|expansion| expansion.make_room(&mut plan, self.threads()));
        let expanded = if self.expansion.is_some() { Stream::AtRandom } else { Stream::Absent };
        let most_skipped_bytes = Stream::most_skipped_bytes(&[stream, expanded]);
        Planned { sources: vec![plan.clone()], batches: plan, most_skipped_bytes }
    }

    fn resources(&self, planned: &Planned, part: &Part) -> Resources {
        let (plan, Part { epoch, order, sharding, .. }) = (&planned.batches, part);
        let mut memory =
            self.memory.get_or(Mutex::default).lock().unwrap_or_else(PoisonError::into_inner);
        let sizes = [plan.cache_bytes, plan.boundary_bytes, plan.buffer_bytes];
        memory.take_if(|(made_for, ..)| *made_for != sizes);
        let fresh = || {
            let caches = [plan.cache_bytes, plan.boundary_bytes]
                .map(|bytes| Arc::new(BlockCache::new(bytes)));
            (sizes, caches, Buffers::pooled(plan.buffer_bytes as usize))
        };
        let (_, [cache, boundaries], buffers) = memory.get_or_insert_with(fresh).clone();
        Resources {
            cache,
            boundaries,
            seed: self.options.seed,
            buffers,
            counters: self.counters.clone(),
            is_remote: self.rows.dataset.is_remote(),
            uses_disk_cache: self.uses_disk_cache(),
            in_flight_bytes: plan.in_flight_bytes,
            epoch: *epoch,
            is_shuffled: self.options.shuffle != Order::Sequential.into(),
            most_skipped_bytes: planned.most_skipped_bytes,
            foreign_rows: match *order {
                Order::Blocks { rows, .. } if sharding.real.ranks > 1 => Some(rows),
                _ => None,
            },
            ..Resources::transient(self.threads())
        }
    }
}

impl Loader {
    /// A loader at the start of epoch 0. It starts no thread until a pass does.
    pub fn new(dataset: &Dataset, options: LoaderOptions) -> Result<Self> {
        Self::expanding(dataset, options, None)
    }

    /// A loader that draws from the sources of a mixture. Its [`Loader::dataset`] is those end to end.
    pub fn mixing(mixture: &Mixture, options: LoaderOptions) -> Result<Self> {
        let mixing = Mixing::new(mixture, &options)?;
        Self::of_any_kind(&mixture.all, options, None, Some(mixing))
    }

    pub(crate) fn expanding(
        dataset: &Dataset,
        options: LoaderOptions,
        expansion: Option<Arc<dyn Expansion>>,
    ) -> Result<Self> {
        Self::of_any_kind(dataset, options, expansion, None)
    }

    fn of_any_kind(
        dataset: &Dataset,
        mut options: LoaderOptions,
        expansion: Option<Arc<dyn Expansion>>,
        mixing: Option<Mixing>,
    ) -> Result<Self> {
        options.check()?;
        let bytes_for_threads =
            options.bytes_for_threads(options.threads.unwrap_or_else(default_threads));
        options.memory_bytes /= expansion.as_ref().map_or(1, |_| SEED_SHARE);
        let LoaderOptions { seed, shuffle, .. } = options;
        let rows = Arrangement::new(dataset, &options)?;
        let weights = rows.weighing.as_ref().map(Weighing::digest);
        let lengths = rows.lengths.as_ref().map(|lengths| {
            let digest = xxhash_rust::xxh3::xxh3_64(bytemuck::cast_slice(lengths));
            format!("{digest:016x}{}", dataset.node_column().map_or("", |_| " summed"))
        });
        let mut identity = Identity {
            fingerprint: 0,
            category_names: None,
            rows: 0,
            seed,
            shuffle,
            weights,
            lengths,
        };
        let (memory, counters, planned) = Default::default();
        let warnings = expansion.iter().flat_map(|expansion| expansion.warnings()).collect();
        let mut mutable = Mutable { warnings, ..Mutable::default() };
        if let Some((sources, draws)) = mixing.as_ref().map(Mixing::start) {
            mutable.sources = sources;
            mutable.progress.go_to(Position { draws: Some(draws), ..Position::default() });
        } else {
            identity.fingerprint = dataset.fingerprint()?
                ^ expansion.as_ref().map_or(Ok(0), |expansion| expansion.fingerprint())?;
            (identity.category_names, identity.rows) =
                (dataset.table().origin.category_names, dataset.len());
        }
        let mutable = Mutex::new(mutable);
        Ok(Self(Arc::new(Shared {
            rows,
            mixing,
            options,
            bytes_for_threads,
            expansion,
            identity,
            mutable,
            memory,
            counters,
            planned,
        })))
    }

    /// The options that it was made with.
    pub fn options(&self) -> &LoaderOptions {
        &self.0.options
    }

    /// The hops that it samples, if it is a graph's.
    pub(crate) fn hops(&self) -> Option<usize> {
        self.0.expansion.as_ref().map(|expansion| expansion.hops())
    }

    /// The dataset.
    pub fn dataset(&self) -> &Dataset {
        &self.0.rows.dataset
    }

    /// Says where this process stands in the caller's own process group, or that there is none.
    /// The options come before that, and the environment after it.
    pub fn set_group(&self, group: Option<Ranks>) {
        self.0.lock().group = group;
    }

    /// Says that this process is one of several that serve its rank's rows between them.
    pub fn set_worker(&self, worker: Option<Ranks>) {
        self.0.lock().worker = worker;
    }

    /// This process's rank, as it is now.
    pub fn ranks(&self) -> Result<Ranks> {
        self.0.lock().ranks(&self.0.options)
    }

    /// The rows that all ranks serve in an epoch.
    pub fn epoch_rows(&self) -> u64 {
        self.0.mixing.as_ref().map_or(self.0.identity.rows, |mixing| mixing.rows)
    }

    /// The steps that each rank takes in a whole epoch. With batches by length, epochs may differ.
    pub fn steps(&self) -> Result<u64> {
        let sharding = Sharding::new(&self.0.options, self.ranks()?)?;
        if self.0.rows.lengths.is_none() {
            return Ok(sharding.split.steps(self.epoch_rows()));
        }
        let part = {
            let mutable = &mut *self.0.lock();
            let position = mutable.progress.current().clone();
            Part { earlier: Vec::new(), ..self.0.part(mutable, &position)? }
        };
        Ok(self.0.lanes(&part)?[0].sampler.steps())
    }

    /// The order in use: for [`Shuffle::Auto`], the one that was picked.
    pub fn order(&self) -> Result<Order> {
        Ok(self.0.current_order(&mut self.0.lock())?.order)
    }

    /// For a mixture, the name and the order of each source that it draws from.
    pub fn source_orders(&self) -> Result<Vec<(String, Order)>> {
        let mutable = &mut *self.0.lock();
        self.0.current_order(mutable)?;
        Ok(self.0.mixing.iter().flat_map(|mixing| mixing.orders(&mutable.sources)).collect())
    }

    /// For a mixture, how far each source has come at the position that a state would hold.
    pub fn source_stats(&self) -> Result<Vec<SourceStats>> {
        let mutable = self.0.lock();
        let Some((mixing, draws)) = self.0.mixing.as_ref().zip(mutable.progress.now.draws.as_ref())
        else {
            return Ok(Vec::new());
        };
        let split = mutable.sharding(&self.0.options)?.split;
        Mixing::check(draws, split)?;
        Ok(mixing.stats(&mutable.sources, draws, self.0.options.seed, split))
    }

    /// About how many times over the blocks that do not stay in memory are decoded in an epoch.
    pub fn decode_factor(&self) -> Result<f64> {
        let mutable = &mut *self.0.lock();
        let position = mutable.progress.now.clone();
        Ok(self.0.plan(&self.0.part(mutable, &position)?).batches.decode_factor)
    }

    /// The most decoding threads that a pass starts.
    pub fn threads(&self) -> usize {
        self.0.threads()
    }

    /// The epoch in progress, else the next.
    pub fn epoch(&self) -> u64 {
        self.0.lock().progress.now.epoch
    }

    /// Makes the next pass this epoch. Naming the epoch of a restored position keeps that position.
    pub fn set_epoch(&self, epoch: u64) {
        self.0.lock().progress.set_epoch(epoch);
    }

    /// Gives inputs of the transform other values, from the next epoch that begins. They are part of the state.
    pub fn feed<'a>(
        &self,
        values: impl IntoIterator<Item = (&'a str, batchwell_tape::Tensor)>,
    ) -> Result<()> {
        let mut mutable = self.0.lock();
        let mut feeds = mutable.feeds.clone();
        values.into_iter().for_each(|(name, value)| feeds.set(name, &value));
        feeds.check(self.0.options.transform.as_ref()).map(|()| mutable.feeds = feeds)
    }

    /// The position after the batches that were handed out.
    pub fn state(&self) -> Result<State> {
        let mut mutable = self.0.lock();
        let picked = self.0.current_order(&mut mutable)?;
        Ok(State::new(
            &self.0.identity,
            picked,
            mutable.progress.now.clone(),
            self.0.options.transform.as_ref().map(|_| mutable.feeds.to_json()),
            mutable
                .progress
                .now
                .draws
                .as_ref()
                .map(|draws| Mixing::to_json(&mutable.sources, draws)),
        ))
    }

    /// Makes the next pass go on from `state`.
    pub fn restore(&self, state: &State) -> Result<()> {
        let mut mutable = self.0.lock();
        let feeds = state.feeds.as_deref().map_or(Ok(Feeds::default()), Feeds::from_json)?;
        feeds.check(self.0.options.transform.as_ref())?;
        let [saved, own] = [state.mixture.is_some(), self.0.mixing.is_some()]
            .map(|is_mixed| if is_mixed { "a mixture" } else { "one dataset" });
        ensure!(saved == own, Stale, "the state was saved for {saved}, but the loader has {own}");
        let (picked, mut position) = (state.check(&self.0.identity, 1)?, state.position());
        if let Some((mixing, json)) = self.0.mixing.as_ref().zip(state.mixture.as_ref()) {
            let (sources, draws) = mixing.restored(json)?;
            (mutable.sources, position.draws) = (sources, Some(draws));
        }
        (mutable.picked, mutable.feeds) = (Some(picked), feeds);
        mutable.progress.go_to(position);
        Ok(())
    }

    /// Where time and bytes went, over all passes.
    pub fn stats(&self) -> Stats {
        self.0.counters.stats()
    }

    /// What the user should know and was not yet told. Starting a pass may add to it.
    pub fn take_warnings(&self) -> Vec<String> {
        let mutable = &mut *self.0.lock();
        mutable.warnings[std::mem::replace(&mut mutable.taken, mutable.warnings.len())..].into()
    }

    /// A pass over the next epoch. It begins when its first batch is asked for.
    pub fn iter(&self) -> Pass<Batch> {
        self.iter_steps(|batch, _| Ok(batch))
    }

    /// A pass whose batches go through `transform` ahead of time, on the loader's threads.
    pub fn iter_with<T: Send + 'static>(
        &self,
        transform: impl Fn(Batch, Step) -> Result<T> + Send + Sync + 'static,
    ) -> Pass<T> {
        Pass::new(self.0.clone(), Arc::new(transform), false)
    }

    /// Like [`Loader::iter_with`], for work so light that small batches may go through it in bundles.
    pub fn iter_steps<T: Send + 'static>(
        &self,
        label: impl Fn(Batch, Step) -> Result<T> + Send + Sync + 'static,
    ) -> Pass<T> {
        Pass::new(self.0.clone(), Arc::new(label), true)
    }
}

impl IntoIterator for &Loader {
    type Item = Result<Batch>;
    type IntoIter = Pass<Batch>;

    fn into_iter(self) -> Pass<Batch> {
        self.iter()
    }
}
