//! The order of runs in a block shuffle, by balanced halving.
//!
//! Of each consecutive pair of places, a keyed coin sends one to the lower half of the runs and the
//! other to the upper half, and so on within the halves. Every stretch of places therefore samples
//! the dataset evenly, which plainly random runs do not. A keyed rotation of the run numbers
//! removes the bias of odd counts.

use std::ops::Range;

use crate::{Key, push_run};

/// A dataset's rows, cut into equal runs and put in a keyed order.
#[derive(Clone, Debug)]
pub(crate) struct Runs {
    rows: u64,
    run_rows: u64,
    count: u64,
    key: Key,
    rotation: u64,
    /// The place of the dataset's last run, which alone may be short.
    short_place: u64,
}

/// The runs `first..first + count`, on the way down to one. The lower half is the larger.
#[derive(Clone, Copy)]
struct Node {
    first: u64,
    count: u64,
}

impl Node {
    fn half(self, upper: bool) -> Self {
        let lower = self.count.div_ceil(2);
        match upper {
            true => Self { first: self.first + lower, count: self.count - lower },
            false => Self { count: lower, ..self },
        }
    }
}

impl Runs {
    pub(crate) fn new(rows: u64, run_rows: u64, key: Key) -> Self {
        let run_rows = run_rows.clamp(1, rows.max(1));
        let count = rows.div_ceil(run_rows).max(1);
        let rotation = key.with(0).below(count);
        let mut runs = Self { rows, run_rows, count, key: key.with(1), rotation, short_place: 0 };
        runs.short_place = runs.place_of(Node { first: 0, count }, count - 1 - rotation);
        runs
    }

    /// Whether the even place of a pair goes to the upper half. An unpaired place does not.
    fn coin(&self, node: Node, pair: u64) -> bool {
        pair < node.count / 2 && self.key.with(node.first).with(node.count).with(pair).below(2) == 1
    }

    fn run_at(&self, mut place: u64) -> u64 {
        let mut node = Node { first: 0, count: self.count };
        while node.count > 1 {
            node = node.half((place % 2 == 1) != self.coin(node, place / 2));
            place /= 2;
        }
        (node.first + self.rotation) % self.count
    }

    fn place_of(&self, node: Node, unrotated_run: u64) -> u64 {
        if node.count == 1 {
            return 0;
        }
        let upper = unrotated_run >= node.half(true).first;
        let pair = self.place_of(node.half(upper), unrotated_run);
        2 * pair + u64::from(upper != self.coin(node, pair))
    }

    fn shortfall(&self) -> u64 {
        self.count * self.run_rows - self.rows
    }

    /// The position in the sequence at which the run at `place` starts.
    pub(crate) fn start_of(&self, place: u64) -> u64 {
        place * self.run_rows - if place > self.short_place { self.shortfall() } else { 0 }
    }

    /// The place of the run that holds `position`.
    pub(crate) fn place_holding(&self, position: u64) -> u64 {
        let past_short = position >= self.start_of(self.short_place + 1);
        (position + if past_short { self.shortfall() } else { 0 }) / self.run_rows
    }

    /// Appends the rows at `positions` of the sequence.
    pub(crate) fn rows(&self, mut positions: Range<u64>, out: &mut Vec<Range<u64>>) {
        while !positions.is_empty() {
            let place = self.place_holding(positions.start);
            let end = self.start_of(place + 1).min(positions.end);
            let first = self.run_at(place) * self.run_rows + positions.start - self.start_of(place);
            push_run(out, first..first + end - positions.start);
            positions.start = end;
        }
    }
}
