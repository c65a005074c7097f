//! Chosen rows, as runs.

use std::ops::Range;

use batchwell_order::{Locator, push_run};

use crate::Picks;

/// Rows of a source, in any order and with any repeats. A *position* counts them from zero.
pub struct Selection {
    first_rows: Vec<u64>,
    positions: Locator,
    is_sorted: bool,
}

impl Selection {
    /// These runs of rows, one after another.
    pub fn new(runs: impl IntoIterator<Item = Range<u64>>) -> Self {
        let mut joined = Vec::new();
        runs.into_iter().for_each(|run| push_run(&mut joined, run));
        Self {
            first_rows: joined.iter().map(|run| run.start).collect(),
            positions: Locator::new(joined.iter().map(|run| run.end - run.start)),
            is_sorted: joined.windows(2).all(|pair| pair[0].end <= pair[1].start + 1),
        }
    }

    /// These rows.
    pub fn of_rows(rows: impl IntoIterator<Item = u64>) -> Self {
        Self::new(rows.into_iter().map(|row| row..row + 1))
    }

    /// The number of positions.
    pub fn len(&self) -> u64 {
        self.positions.total()
    }

    /// Whether no row is chosen.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether the rows never fall.
    pub fn is_sorted(&self) -> bool {
        self.is_sorted
    }

    /// The runs of consecutive rows.
    pub fn runs(&self) -> impl ExactSizeIterator<Item = Range<u64>> + '_ {
        self.first_rows.iter().enumerate().map(|(run, &first)| {
            let positions = self.positions.range(run);
            first..first + (positions.end - positions.start)
        })
    }

    /// The row at `position`.
    #[inline]
    pub fn row(&self, position: u64) -> u64 {
        let (run, offset) = self.positions.locate(position);
        self.first_rows[run] + offset
    }

    /// The rows at `positions`.
    pub fn rows(&self, positions: Range<u64>) -> impl Iterator<Item = Range<u64>> + '_ {
        let rows = |(run, at): (usize, Range<u64>)| {
            self.first_rows[run] + at.start..self.first_rows[run] + at.end
        };
        self.positions.cut(positions).map(rows)
    }

    /// The rows at the positions that `inner` chooses.
    pub fn narrowed(&self, inner: &Self) -> Self {
        Self::new(inner.runs().flat_map(|positions| self.rows(positions)))
    }

    /// The same slots, filled from the rows at the picked positions.
    pub fn map(&self, picks: &Picks) -> Picks {
        let mut mapped = Picks::default();
        for pick in picks.iter() {
            let mut slot = pick.slot;
            for rows in self.rows(pick.rows()) {
                mapped.push(rows.clone(), slot);
                slot += (rows.end - rows.start) as usize;
            }
        }
        mapped
    }

    /// The same rows in storage order, and the position that each has here.
    pub fn sorted(&self) -> (Self, Self) {
        let mut pairs: Vec<(u64, u64)> = self.runs().flatten().zip(0..).collect();
        pairs.sort_unstable();
        (
            Self::of_rows(pairs.iter().map(|pair| pair.0)),
            Self::of_rows(pairs.iter().map(|pair| pair.1)),
        )
    }

    /// How many blocks of `block_rows` rows hold a chosen row. For unsorted rows, at most this many.
    pub fn blocks_touched(&self, block_rows: u64) -> u64 {
        let (mut count, mut last) = (0, None);
        for run in self.runs() {
            let (first, end) = (run.start / block_rows, (run.end - 1) / block_rows);
            count += end - first + u64::from(last != Some(first));
            last = Some(end);
        }
        count
    }
}
