//! Which rows to read, and where each goes.

use std::ops::Range;

/// Consecutive rows that go to consecutive slots of an output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pick {
    /// The first row.
    pub row: u64,
    /// How many rows.
    pub len: usize,
    /// Where the first row goes.
    pub slot: usize,
}

impl Pick {
    /// The rows.
    pub fn rows(&self) -> Range<u64> {
        self.row..self.row + self.len as u64
    }

    /// Where they go.
    pub fn slots(&self) -> Range<usize> {
        self.slot..self.slot + self.len
    }
}

/// Rows in any order, repeats allowed. No pick is empty, and no slot is named twice.
#[derive(Clone, Debug, Default)]
pub struct Picks {
    picks: Vec<Pick>,
    rows: usize,
}

impl Picks {
    /// Runs of rows that fill the slots from zero.
    pub fn from_runs(runs: impl IntoIterator<Item = Range<u64>>) -> Self {
        let runs = runs.into_iter();
        let mut picks = Self { picks: Vec::with_capacity(runs.size_hint().0), rows: 0 };
        runs.for_each(|run| picks.push(run, picks.rows));
        picks
    }

    /// Rows that fill the slots from zero.
    pub fn from_rows(rows: &[u64]) -> Self {
        Self::from_runs(rows.iter().map(|&row| row..row + 1))
    }

    /// Adds `rows`, the first of which goes to `slot`.
    #[inline]
    pub fn push(&mut self, rows: Range<u64>, slot: usize) {
        let len = (rows.end - rows.start) as usize;
        self.rows += len;
        match self.picks.last_mut() {
            _ if len == 0 => {}
            Some(last) if last.rows().end == rows.start && last.slots().end == slot => {
                last.len += len
            }
            _ => self.picks.push(Pick { row: rows.start, len, slot }),
        }
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Each row with its slot.
    pub fn each(&self) -> impl Iterator<Item = (u64, usize)> + '_ {
        self.picks.iter().flat_map(|pick| pick.rows().zip(pick.slots()))
    }

    /// The same rows, going to the slots from zero.
    pub fn packed(&self) -> Self {
        Self::from_runs(self.picks.iter().map(Pick::rows))
    }
}

impl std::ops::Deref for Picks {
    type Target = [Pick];

    fn deref(&self) -> &[Pick] {
        &self.picks
    }
}

/// The picks that are left, for a reader that takes a few rows at a time.
pub struct Rest<'a> {
    picks: &'a [Pick],
    /// The rows of the first pick that were taken.
    taken: usize,
}

impl<'a> Rest<'a> {
    /// All of `picks`.
    pub fn of(picks: &'a Picks) -> Self {
        Self { picks, taken: 0 }
    }

    /// The next `rows` rows, or as many as there are.
    pub fn take(&mut self, rows: usize) -> Picks {
        let mut next = Picks::default();
        while let Some(pick) = self.picks.first().filter(|_| next.rows() < rows) {
            let (len, first) = ((pick.len - self.taken).min(rows - next.rows()), self.taken);
            next.push(pick.row + first as u64..pick.row + (first + len) as u64, pick.slot + first);
            self.taken = (first + len) % pick.len;
            self.picks = &self.picks[usize::from(self.taken == 0)..];
        }
        next
    }
}
