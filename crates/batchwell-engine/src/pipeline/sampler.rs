//! Which rows each step serves.

use std::{ops::Range, sync::Arc};

use batchwell_order::{Batches, Share, SourcePass, Window};

/// The rows of one rank's pass, with random access to any step.
///
/// A *place* counts the rows in the order in which they are served. Steps may differ in size.
pub trait Sampler: Send + Sync + 'static {
    /// The number of steps.
    fn steps(&self) -> u64;

    /// The places of `step`, which follow those of the step before. None means a filler row.
    fn places(&self, step: u64) -> Range<u64>;

    /// A real row to repeat in a step that has none.
    fn filler(&self) -> u64;

    /// The rows at `places`.
    fn rows(&self, places: Range<u64>) -> Vec<u64>;

    /// The places around `place` whose rows are read together; see [`Share::places_around`].
    fn places_around(&self, place: u64, run_rows: u64, scattered_rows: u64) -> Range<u64>;

    /// The rows for a result of [`Sampler::places_around`].
    fn window(&self, places: Range<u64>) -> Arc<Window>;

    /// Turns the reader's row numbers into those that the caller knows, where they differ.
    fn relabel(&self, _rows: &mut [u64]) {}

    /// Whether they may differ.
    fn relabels(&self) -> bool {
        false
    }

    /// For a source of a mixture, the pass over it that serves `place`.
    fn pass_at(&self, _place: u64) -> Option<SourcePass> {
        None
    }
}

impl Sampler for Share {
    fn steps(&self) -> u64 {
        self.steps()
    }

    fn places(&self, step: u64) -> Range<u64> {
        self.places(step)
    }

    fn filler(&self) -> u64 {
        self.filler()
    }

    fn rows(&self, places: Range<u64>) -> Vec<u64> {
        self.rows(places)
    }

    fn places_around(&self, place: u64, run_rows: u64, scattered_rows: u64) -> Range<u64> {
        self.places_around(place, run_rows, scattered_rows)
    }

    fn window(&self, places: Range<u64>) -> Arc<Window> {
        self.window(places)
    }
}

impl Sampler for Batches {
    fn steps(&self) -> u64 {
        self.steps()
    }

    fn places(&self, step: u64) -> Range<u64> {
        self.places(step)
    }

    fn filler(&self) -> u64 {
        self.filler()
    }

    fn rows(&self, places: Range<u64>) -> Vec<u64> {
        self.rows(places)
    }

    fn places_around(&self, place: u64, _: u64, scattered_rows: u64) -> Range<u64> {
        self.places_around(place, scattered_rows)
    }

    fn window(&self, places: Range<u64>) -> Arc<Window> {
        self.window(places)
    }
}
