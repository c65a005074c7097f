//! One rank's part of an epoch. A *place* counts the rows that the rank serves, from zero.

use std::{
    collections::VecDeque,
    ops::Range,
    sync::{Arc, Mutex, PoisonError},
};

use crate::{
    Epoch, Order, Split, Window,
    epoch::{Partition, Sequence, equal_part},
    push_run,
};

/// The rows that one rank serves, with random access to any step.
#[derive(Debug)]
pub struct Share {
    epoch: Epoch,
    split: Split,
    rank: u64,
    partition: Partition,
    positions: Range<u64>,
    /// The latest shuffle windows, since neighbouring steps ask for the same ones.
    recent: Mutex<VecDeque<Arc<Window>>>,
}

impl Epoch {
    /// The part of the epoch that one rank serves.
    pub fn share(&self, split: Split, rank: u64) -> Share {
        let (epoch, partition) = (self.clone(), self.partition(split.ranks));
        let positions = partition.share(rank);
        Share { epoch, split, rank, partition, positions, recent: Mutex::default() }
    }
}

impl Share {
    /// The number of steps, which is the same on every rank.
    pub fn steps(&self) -> u64 {
        self.split.steps(self.partition.len)
    }

    /// The places served at `step`: none, if the rank has run out of rows before the others.
    pub fn places(&self, step: u64) -> Range<u64> {
        let len = self.positions.end - self.positions.start;
        let start = |step: u64| step.saturating_mul(self.split.batch_size).min(len);
        start(step)..start(step + 1)
    }

    /// A real row for a rank to repeat when it has none for a step.
    pub fn filler(&self) -> u64 {
        let position = self.positions.start.min(self.partition.len - 1);
        self.runs(position..position + 1)[0].start
    }

    /// The rows served at `places`, in order.
    pub fn rows(&self, mut places: Range<u64>) -> Vec<u64> {
        let mut rows = Vec::with_capacity((places.end - places.start) as usize);
        while !places.is_empty() {
            let Some(around) = self.shuffle_window(places.start) else {
                rows.extend(self.epoch.original(self.to_positions(&places)).into_iter().flatten());
                if let Sequence::Exact(permutation) = &self.epoch.sequence {
                    permutation.apply(&mut rows);
                }
                break;
            };
            let (window, end) = (self.shuffled(around.clone()), around.end.min(places.end));
            rows.extend(window.slots(places.start..end).into_iter().map(|slot| window.row(slot)));
            places.start = end;
        }
        rows
    }

    /// The places around `place` whose rows are best read together.
    ///
    /// They hold at most `run_rows` rows where the rows come in runs, and at most `scattered_rows`
    /// where each must be listed: in an exact shuffle, or a shuffle window too large to hold.
    pub fn places_around(&self, place: u64, run_rows: u64, scattered_rows: u64) -> Range<u64> {
        let all = 0..self.positions.end - self.positions.start;
        match self.shuffle_window(place) {
            Some(window) if window.end - window.start <= run_rows => window,
            Some(window) => equal_part(window, scattered_rows, place),
            None if self.epoch.order == Order::Exact => equal_part(all, scattered_rows, place),
            None => {
                // Multiples of `run_rows` in the dataset are where its blocks are likely to end.
                let start = (self.positions.start + place) / run_rows * run_rows;
                let place_of = |position: u64| position.saturating_sub(self.positions.start);
                place_of(start)..place_of(start + run_rows).min(all.end)
            }
        }
    }

    /// The rows for `places`, which came from [`Share::places_around`].
    pub fn window(&self, places: Range<u64>) -> Arc<Window> {
        if self.shuffle_window(places.start).as_ref() == Some(&places) {
            return self.build_shuffled(places);
        }
        let mut runs = Vec::new();
        match self.epoch.order {
            Order::Sequential => runs = self.runs(self.to_positions(&places)),
            _ => self.rows(places.clone()).into_iter().for_each(|r| push_run(&mut runs, r..r + 1)),
        }
        Arc::new(Window::new(places, &runs, None))
    }

    fn to_positions(&self, places: &Range<u64>) -> Range<u64> {
        self.positions.start + places.start..self.positions.start + places.end
    }

    fn shuffle_window(&self, place: u64) -> Option<Range<u64>> {
        let first = self.positions.start;
        let window = self.epoch.window(self.partition, self.rank, first + place)?;
        Some(window.start - first..window.end - first)
    }

    /// The rows at `positions` of the sequence, before any window shuffle.
    fn runs(&self, positions: Range<u64>) -> Vec<Range<u64>> {
        let original = self.epoch.original(positions);
        let mut rows = Vec::new();
        match &self.epoch.sequence {
            Sequence::Sequential => return original,
            Sequence::Blocks(runs) => original.into_iter().for_each(|at| runs.rows(at, &mut rows)),
            Sequence::Exact(permutation) => {
                let mut listed: Vec<u64> = original.into_iter().flatten().collect();
                permutation.apply(&mut listed);
                rows.extend(listed.into_iter().map(|row| row..row + 1));
            }
        }
        rows
    }

    fn build_shuffled(&self, places: Range<u64>) -> Arc<Window> {
        let positions = self.to_positions(&places);
        let shuffle = self.epoch.shuffle(self.partition, &positions);
        Arc::new(Window::new(places, &self.runs(positions), Some(shuffle)))
    }

    fn shuffled(&self, places: Range<u64>) -> Arc<Window> {
        let mut recent = self.recent.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(window) = recent.iter().find(|window| window.places() == places) {
            return window.clone();
        }
        let window = self.build_shuffled(places);
        recent.truncate(1);
        recent.push_front(window.clone());
        window
    }
}
