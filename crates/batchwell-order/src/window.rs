//! Rows that are held in memory together, and the order in which they leave.

use std::ops::Range;

use crate::{Locator, Permutation};

/// Appends `run`, joining it to the last one where it follows on.
#[inline]
pub fn push_run(runs: &mut Vec<Range<u64>>, run: Range<u64>) {
    match runs.last_mut() {
        _ if run.is_empty() => {}
        Some(last) if last.end == run.start => last.end = run.end,
        _ => runs.push(run),
    }
}

/// The rows for some consecutive places of a share. They lie in *slots*, run after run.
#[derive(Clone, Debug)]
pub struct Window {
    places: Range<u64>,
    first_rows: Vec<u64>,
    slots: Locator,
    shuffle: Option<Permutation>,
}

impl Window {
    /// A window that serves `runs` at `places`, through `shuffle` if there is one.
    pub fn new(places: Range<u64>, runs: &[Range<u64>], shuffle: Option<Permutation>) -> Self {
        let slots = Locator::new(runs.iter().map(|run| run.end - run.start));
        Self { places, first_rows: runs.iter().map(|run| run.start).collect(), slots, shuffle }
    }

    /// The same window, served `by` places later.
    pub fn shifted(self, by: u64) -> Self {
        Self { places: self.places.start + by..self.places.end + by, ..self }
    }

    /// The places that the window serves.
    pub fn places(&self) -> Range<u64> {
        self.places.clone()
    }

    /// Whether the slots are served in another order than their own.
    pub fn is_shuffled(&self) -> bool {
        self.shuffle.is_some()
    }

    /// The rows, in the order of their slots.
    pub fn runs(&self) -> impl ExactSizeIterator<Item = Range<u64>> + '_ {
        self.first_rows.iter().enumerate().map(|(run, &first)| {
            let slots = self.slots.range(run);
            first..first + (slots.end - slots.start)
        })
    }

    /// The slots that are served at `places`.
    pub fn slots(&self, places: Range<u64>) -> Vec<u64> {
        let first = self.places.start;
        let mut slots: Vec<u64> = (places.start - first..places.end - first).collect();
        if let Some(shuffle) = &self.shuffle {
            shuffle.apply(&mut slots);
        }
        slots
    }

    /// The row in `slot`.
    #[inline]
    pub fn row(&self, slot: u64) -> u64 {
        let (run, offset) = self.slots.locate(slot);
        self.first_rows[run] + offset
    }
}
