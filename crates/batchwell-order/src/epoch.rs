//! One epoch's sequence of rows, and what is left of it after the number of ranks has changed.

use std::{ops::Range, sync::Arc};

use batchwell_column::{Result, ensure};
use serde::{Deserialize, Serialize};

use crate::{Key, Locator, Permutation, push_run, runs::Runs};

/// How an epoch's rows are ordered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", deny_unknown_fields)]
pub enum Order {
    /// Rows are served in their stored order.
    Sequential,
    /// A keyed permutation of all rows.
    Exact,
    /// Runs of consecutive rows in a keyed order, and shuffled together a window at a time.
    Blocks {
        /// Rows in a run.
        rows: u64,
        /// The most rows in a window.
        mix: u64,
    },
}

impl Order {
    /// Refuses sizes of zero.
    pub fn check(self) -> Result<()> {
        if let Self::Blocks { rows, mix } = self {
            ensure!(rows > 0 && mix > 0, Value, "{self} needs rows and mix of at least 1");
        }
        Ok(())
    }
}

/// Formats the order as the Python value of `shuffle`.
impl std::fmt::Display for Order {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Sequential => f.write_str("False"),
            Self::Exact => f.write_str("\"exact\""),
            Self::Blocks { rows, mix } => write!(f, "Blocks(rows={rows}, mix={mix})"),
        }
    }
}

/// How a sequence is divided into ranks and batches. Both numbers are at least 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Split {
    /// The number of ranks.
    pub ranks: u64,
    /// Rows in one rank's batch.
    pub batch_size: u64,
    /// Whether to leave out a last step in which some rank's batch would be short.
    pub drop_last: bool,
}

impl Split {
    /// The steps that every rank takes over `rows` rows.
    pub fn steps(self, rows: u64) -> u64 {
        match self.drop_last {
            true => rows / self.ranks / self.batch_size,
            false => rows.div_ceil(self.ranks).div_ceil(self.batch_size),
        }
    }
}

/// A part of an epoch that was served with one number of ranks and one batch size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "[u64; 3]", into = "[u64; 3]")]
pub struct Resize {
    /// The number of ranks.
    pub ranks: u64,
    /// Rows in one rank's batch.
    pub batch_size: u64,
    /// The steps that were taken.
    pub steps: u64,
}

impl From<[u64; 3]> for Resize {
    fn from([ranks, batch_size, steps]: [u64; 3]) -> Self {
        Self { ranks, batch_size, steps }
    }
}

impl From<Resize> for [u64; 3] {
    fn from(resize: Resize) -> Self {
        [resize.ranks, resize.batch_size, resize.steps]
    }
}

/// A sequence cut into contiguous shares that differ by at most one row, the larger ones first.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Partition {
    /// The number of resizes before this partition.
    pub(crate) generation: u64,
    pub(crate) len: u64,
    pub(crate) ranks: u64,
}

impl Partition {
    pub(crate) fn share(self, rank: u64) -> Range<u64> {
        let start = |rank: u64| rank * (self.len / self.ranks) + rank.min(self.len % self.ranks);
        start(rank)..start(rank + 1)
    }

    /// The rank whose share holds `position`.
    fn rank_holding(self, position: u64) -> u64 {
        let (small, larger) = (self.len / self.ranks, self.len % self.ranks);
        match position.checked_sub(larger * (small + 1)) {
            Some(beyond) => larger + beyond / small,
            None => position / (small + 1),
        }
    }

    /// The rows that remain after each rank has served `served` rows.
    /// The remainder is an even partition too.
    fn rest(self, served: u64) -> Self {
        let (small, larger) = (self.len / self.ranks, self.len % self.ranks);
        let len = small.checked_sub(served).map_or(0, |left| left * self.ranks + larger);
        Self { len, ..self }
    }
}

/// The rows that each rank of a partition had not served.
#[derive(Clone, Debug)]
enum Rest {
    Even(Partition),
    ByRank(Arc<Locator>),
}

impl Rest {
    /// The rank that left `position` of the rest, and all the positions that it left.
    fn holding(&self, position: u64) -> (u64, Range<u64>) {
        match self {
            Self::Even(rest) => {
                let rank = rest.rank_holding(position);
                (rank, rest.share(rank))
            }
            Self::ByRank(rest) => {
                let rank = rest.locate(position).0;
                (rank as u64, rest.range(rank))
            }
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Sequence {
    Sequential,
    Exact(Permutation),
    Blocks(Runs),
}

/// The rows that one epoch has yet to serve.
#[derive(Clone, Debug)]
pub struct Epoch {
    pub(crate) order: Order,
    pub(crate) sequence: Sequence,
    key: Key,
    /// Each earlier partition, with what its ranks left.
    past: Vec<(Partition, Rest)>,
    len: u64,
}

impl Epoch {
    /// A whole epoch over `rows` rows.
    pub fn new(rows: u64, order: Order, seed: u64, epoch: u64) -> Self {
        let key = Key::new(seed, "order").with(epoch);
        let sequence = match order {
            Order::Sequential => Sequence::Sequential,
            Order::Exact => Sequence::Exact(Permutation::new(rows, key.with(0))),
            Order::Blocks { rows: run, .. } => Sequence::Blocks(Runs::new(rows, run, key.with(1))),
        };
        Self { order, sequence, key: key.with(2), past: Vec::new(), len: rows }
    }

    /// What is left after `resize`: each old rank's unserved rows, in their order before the
    /// window shuffle, so that runs stay together.
    pub fn after(mut self, resize: Resize) -> Self {
        let (partition, served) =
            (self.partition(resize.ranks), resize.steps.saturating_mul(resize.batch_size));
        self.len = partition.rest(served).len;
        self.past.push((partition, Rest::Even(partition.rest(served))));
        self
    }

    /// Like [`Epoch::after`], where `served` gives the rows that each of `ranks` ranks has served.
    pub(crate) fn after_each(mut self, ranks: u64, served: impl Fn(u64) -> u64) -> Self {
        let partition = self.partition(ranks);
        let left = |rank| {
            let share = partition.share(rank);
            (share.end - share.start).saturating_sub(served(rank))
        };
        let rest = Locator::new((0..ranks.min(self.len)).map(left));
        if rest.total() < self.len {
            self.len = rest.total();
            self.past.push((partition, Rest::ByRank(rest.into())));
        }
        self
    }

    /// The number of rows to serve.
    pub fn rows(&self) -> u64 {
        self.len
    }

    pub(crate) fn partition(&self, ranks: u64) -> Partition {
        Partition { generation: self.past.len() as u64, len: self.len, ranks }
    }

    /// The shuffle window that holds `position` of a rank's share, in positions of the sequence.
    ///
    /// Windows are equal, with no short tail. Until a resize they end where runs end, so that no
    /// block is read for two windows.
    pub(crate) fn window(
        &self,
        partition: Partition,
        rank: u64,
        position: u64,
    ) -> Option<Range<u64>> {
        let (Order::Blocks { rows, mix }, Sequence::Blocks(runs)) = (self.order, &self.sequence)
        else {
            return None;
        };
        let share = partition.share(rank);
        if partition.generation > 0 || mix < rows {
            return Some(equal_part(share, mix, position));
        }
        let places = runs.place_holding(share.start)..runs.place_holding(share.end - 1) + 1;
        let places = equal_part(places, mix / rows, runs.place_holding(position));
        Some(runs.start_of(places.start).max(share.start)..runs.start_of(places.end).min(share.end))
    }

    /// The permutation of the shuffle window at `positions`. The key includes the window's start,
    /// which is unique within the partition.
    pub(crate) fn shuffle(&self, partition: Partition, positions: &Range<u64>) -> Permutation {
        let key = self.key.with(partition.generation).with(positions.start);
        Permutation::new(positions.end - positions.start, key)
    }

    /// Follows `positions` back through every resize to the epoch's first sequence.
    pub(crate) fn original(&self, positions: Range<u64>) -> Vec<Range<u64>> {
        let back = |positions: Vec<Range<u64>>, (partition, rest): &(Partition, Rest)| {
            self.before_resize(&positions, *partition, rest)
        };
        self.past.iter().rev().fold(vec![positions], back)
    }

    /// Maps ascending `positions` to their positions in the sequence that `partition` divided.
    fn before_resize(
        &self,
        positions: &[Range<u64>],
        partition: Partition,
        rest: &Rest,
    ) -> Vec<Range<u64>> {
        let mut out = Vec::new();
        let mut current: Option<Unserved> = None;
        for mut wanted in positions.iter().cloned() {
            while !wanted.is_empty() {
                let (rank, left) = rest.holding(wanted.start);
                let share = partition.share(rank);
                let served = (share.end - share.start) - (left.end - left.start);
                let end = left.end.min(wanted.end);
                current.take_if(|unserved| unserved.rank != rank);
                let unserved =
                    current.get_or_insert_with(|| Unserved::new(self, partition, rank, served));
                unserved.find(self, wanted.start - left.start..end - left.start, &mut out);
                wanted.start = end;
            }
        }
        out
    }
}

/// The part that holds `at` when `whole` is cut into the fewest equal parts of at most `most`.
pub(crate) fn equal_part(whole: Range<u64>, most: u64, at: u64) -> Range<u64> {
    let len = whole.end - whole.start;
    let parts = Partition { generation: 0, len, ranks: len.div_ceil(most) };
    let part = parts.share(parts.rank_holding(at - whole.start));
    whole.start + part.start..whole.start + part.end
}

/// The rows that a rank had not served at a resize: part of its current shuffle window, and all
/// later windows.
struct Unserved {
    rank: u64,
    partition: Partition,
    window: Range<u64>,
    /// How many rows of the window were served.
    served_count: u64,
    /// A bit for each served slot of the window, made when first needed.
    served: Vec<u64>,
    /// The scan of the window has reached `slot`, and passed `passed` unserved ones.
    slot: u64,
    passed: u64,
}

impl Unserved {
    fn new(epoch: &Epoch, partition: Partition, rank: u64, served: u64) -> Self {
        let next = partition.share(rank).start + served;
        let window = epoch.window(partition, rank, next).unwrap_or(next..next);
        Self {
            rank,
            partition,
            served_count: next - window.start,
            window,
            served: Vec::new(),
            slot: 0,
            passed: 0,
        }
    }

    /// Appends the positions of the `wanted` unserved rows. Calls come in ascending order.
    fn find(&mut self, epoch: &Epoch, wanted: Range<u64>, out: &mut Vec<Range<u64>>) {
        let left = self.window.end - self.window.start - self.served_count;
        if wanted.start < left {
            if self.served.is_empty() {
                self.mark_served(epoch);
            }
            while self.passed < wanted.end.min(left) {
                if self.served[self.slot as usize / 64] >> (self.slot % 64) & 1 == 0 {
                    if self.passed >= wanted.start {
                        let position = self.window.start + self.slot;
                        push_run(out, position..position + 1);
                    }
                    self.passed += 1;
                }
                self.slot += 1;
            }
        }
        let beyond = |nth: u64| self.window.end + nth.saturating_sub(left);
        push_run(out, beyond(wanted.start)..beyond(wanted.end));
    }

    fn mark_served(&mut self, epoch: &Epoch) {
        self.served = vec![0; (self.window.end - self.window.start).div_ceil(64) as usize];
        let shuffle = epoch.shuffle(self.partition, &self.window);
        for first in (0..self.served_count).step_by(4096) {
            let mut slots: Vec<u64> = (first..self.served_count.min(first + 4096)).collect();
            shuffle.apply(&mut slots);
            slots.iter().for_each(|&slot| self.served[slot as usize / 64] |= 1 << (slot % 64));
        }
    }
}
