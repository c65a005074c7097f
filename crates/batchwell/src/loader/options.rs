//! What a loader is asked to do.

use batchwell_column::{Result, ensure};
use batchwell_order::Order;

use super::{Lengths, Weights};

/// A smaller budget is most likely a number of MiB or GiB.
const LEAST_MEMORY_BYTES: u64 = 1 << 10;
const DEFAULT_MEMORY_BYTES: u64 = 1 << 30;
/// The default budget feeds this many threads, and each further one gets so much more to read ahead with.
const THREADS_IN_DEFAULT: usize = 4;
const BYTES_FOR_EACH_THREAD: u64 = 64 << 20;
const MOST_VIRTUAL_RANKS: u64 = 1 << 16;
const MOST_THREADS: usize = 1024;

/// How rows are ordered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shuffle {
    /// An exact or a block shuffle, by the files' layout, the memory and the number of ranks.
    Auto,
    /// This order.
    Fixed(Order),
}

impl From<Order> for Shuffle {
    fn from(order: Order) -> Self {
        Self::Fixed(order)
    }
}

/// As it is written in Python.
impl std::fmt::Display for Shuffle {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Auto => f.write_str("True"),
            Self::Fixed(order) => order.fmt(f),
        }
    }
}

/// The options of a [`Loader`](crate::Loader). Each has a method that sets it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LoaderOptions {
    /// Rows in one rank's batch. With `lengths`, the most items that it has once its rows are padded.
    pub batch_size: u64,
    /// How rows are ordered: as they stand, by default.
    pub shuffle: Shuffle,
    /// Decides every epoch's order.
    pub seed: u64,
    /// Whether to leave out a last step in which some rank's batch would be short.
    pub drop_last: bool,
    /// This process's rank; by default from `RANK`.
    pub rank: Option<u64>,
    /// The number of ranks; by default from `WORLD_SIZE`, else 1.
    pub world_size: Option<u64>,
    /// Decoding threads; by default this rank's share of the CPUs.
    pub threads: Option<usize>,
    /// The budget for buffers. By default it is 1 GiB, and each thread after the fourth may read
    /// ahead with 64 MiB more. A budget that is set is a bound on any number of threads.
    pub memory_bytes: u64,
    is_memory_set: bool,
    /// Draws each epoch's rows by weight, with repeats. By default each row comes once.
    pub weights: Option<Weights>,
    /// Makes batches of rows of similar lengths; see [`LoaderOptions::by_length`].
    pub lengths: Option<Lengths>,
    /// Runs on each batch, ahead of time. Its outputs replace the columns of their names, or are added.
    pub transform: Option<batchwell_tape::Plan>,
    /// Whether a short batch is filled up with filler rows; see [`Batch::valid_rows`](crate::Batch::valid_rows).
    pub pad_last: bool,
    /// Cuts the order for this many ranks, of which each real rank serves an equal number. With the
    /// same total batch, each step then has the same rows on any number of ranks that divides it.
    pub virtual_ranks: Option<u64>,
}

macro_rules! setters {
    ($($name:ident: $type:ty),*) => {$(
        #[doc = concat!("Sets [`", stringify!($name), "`](field@Self::", stringify!($name), ").")]
        pub fn $name(self, $name: $type) -> Self {
            Self { $name: $name.into(), ..self }
        }
    )*};
}

impl LoaderOptions {
    /// The defaults, for batches of `batch_size` rows.
    pub fn new(batch_size: u64) -> Self {
        Self {
            batch_size,
            shuffle: Order::Sequential.into(),
            seed: 0,
            drop_last: false,
            rank: None,
            world_size: None,
            threads: None,
            memory_bytes: DEFAULT_MEMORY_BYTES,
            is_memory_set: false,
            weights: None,
            lengths: None,
            transform: None,
            pad_last: false,
            virtual_ranks: None,
        }
    }

    /// The defaults, for batches of similar lengths with at most `max_tokens` items once they are padded.
    pub fn by_length(max_tokens: u64, lengths: Lengths) -> Self {
        Self { lengths: Some(lengths), ..Self::new(max_tokens) }
    }

    setters!(shuffle: impl Into<Shuffle>, seed: u64, drop_last: bool, rank: u64, world_size: u64,
        threads: usize, weights: Weights, transform: batchwell_tape::Plan,
        pad_last: bool, virtual_ranks: u64);

    /// Sets [`memory_bytes`](field@Self::memory_bytes).
    pub fn memory_bytes(self, memory_bytes: u64) -> Self {
        Self { memory_bytes, is_memory_set: true, ..self }
    }

    /// What `threads` threads may read ahead with, beyond `memory_bytes`. It decides no batch.
    pub(super) fn bytes_for_threads(&self, threads: usize) -> u64 {
        match self.is_memory_set || self.memory_bytes != DEFAULT_MEMORY_BYTES {
            true => 0,
            false => threads.saturating_sub(THREADS_IN_DEFAULT) as u64 * BYTES_FOR_EACH_THREAD,
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        ensure!(self.batch_size > 0, Value, "batch_size or max_tokens must be at least 1");
        ensure!(self.world_size != Some(0), Value, "world_size must be at least 1");
        ensure!(
            self.threads.is_none_or(|threads| (1..=MOST_THREADS).contains(&threads)),
            Value,
            "threads must be from 1 to {MOST_THREADS}; leave it out to use this rank's CPUs"
        );
        ensure!(
            self.memory_bytes >= LEAST_MEMORY_BYTES,
            Value,
            suggest = ["memory_bytes"],
            "memory_bytes={} is too little; it counts bytes, so 256 MiB is 256 << 20",
            self.memory_bytes
        );
        ensure!(
            self.virtual_ranks.is_none_or(|ranks| (1..=MOST_VIRTUAL_RANKS).contains(&ranks)),
            Value,
            suggest = ["virtual_ranks"],
            "virtual_ranks must be from 1 to {MOST_VIRTUAL_RANKS}"
        );
        ensure!(
            self.lengths.is_none() || !self.pad_last && self.virtual_ranks.is_none(),
            Value,
            suggest = ["batch_size"],
            "pad_last and virtual_ranks need batches of one size, so give batch_size in place of max_tokens"
        );
        if let Some((rank, ranks)) = self.rank.zip(self.world_size) {
            super::Ranks::new(rank, ranks)?;
        }
        match self.shuffle {
            Shuffle::Auto => Ok(()),
            Shuffle::Fixed(order) => order.check(),
        }
    }
}
