//! The rows of a window in memory. Their real bytes are counted as they are read, and a window that
//! does not fit is read in parts, each with the rows of the next few batches.

use std::{
    ops::Range,
    sync::{Arc, OnceLock},
};

use async_lock::Mutex;
use batchwell_column::{Allowance, Reason, Result};

use super::{Source, held::Held, turn::Turn};
use crate::{Context, Picks, Wanted};

/// After a failure, the next try has this many times fewer rows.
const SHRINK: u64 = 4;
/// A part aims to fill this much of its room, going by the rows of the last.
const FILL: f64 = 0.75;

/// A window whose rows did not fit its share of the memory.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Overflow {
    /// The rows of the window.
    pub rows: u64,
    /// The memory that it had.
    pub window_bytes: u64,
}

/// Reads the windows of one lane.
pub(super) struct WindowReader {
    pub(super) source: Source,
    pub(super) wanted: Arc<[Wanted]>,
    pub(super) window_bytes: u64,
    /// What the columns of one size take of that, for each row.
    pub(super) dense_row_bytes: f64,
    /// The most rows that can be listed one by one.
    pub(super) listed_rows: u64,
    /// The first window of the pass that did not fit.
    pub(super) overflow: Arc<OnceLock<Overflow>>,
}

pub(super) enum Loaded {
    Whole(Arc<Held>),
    InParts(InParts),
}

pub(super) struct InParts {
    reader: Arc<WindowReader>,
    end: u64,
    /// The first place that has not been gathered. Batches take their rows in order, so that each
    /// part is read once.
    next_place: Turn,
    /// The part that is in memory, and the rows to try for the next.
    current: Mutex<(Option<Arc<Held>>, u64)>,
}

impl WindowReader {
    /// Loads the window at `places`, of which those from `first` on are still to be served.
    pub(super) async fn load(
        self: Arc<Self>,
        places: Range<u64>,
        first: u64,
        cx: &Context,
    ) -> Result<Loaded> {
        let (rows, end) = (places.end - places.start, places.end);
        if let Some((held, _)) = self.hold_if_it_fits(places, cx).await? {
            return Ok(Loaded::Whole(held));
        }
        self.overflow.get_or_init(|| Overflow { rows, window_bytes: self.window_bytes });
        let current = Mutex::new((None, rows / SHRINK));
        Ok(Loaded::InParts(InParts { reader: self, end, next_place: Turn::new(first), current }))
    }

    /// The rows at `places`, and the fraction of their room that they fill. One row always fits.
    async fn hold_if_it_fits(
        &self,
        places: Range<u64>,
        cx: &Context,
    ) -> Result<Option<(Arc<Held>, f64)>> {
        let (rows, all) = (places.end - places.start, self.window_bytes as f64);
        let room = (all - rows as f64 * self.dense_row_bytes).max(all / 8.0);
        let allowance = Allowance::new(if rows > 1 { room as usize } else { usize::MAX });
        let epoch =
            self.source.sampler.pass_at(places.start).map_or(cx.epoch(), |pass| pass.number);
        let window = self.source.sampler.window(places);
        let (picks, cx) = (Picks::from_runs(window.runs()), cx.within(&allowance).in_epoch(epoch));
        match self.source.reader.hold(&picks, &self.wanted, &cx).await {
            Ok(columns) => Ok(Some((
                Arc::new(Held::new(window, columns, &cx).await?),
                allowance.used_bytes() as f64 / room,
            ))),
            Err(failure) if failure.reason() == Some(Reason::OverBudget) => Ok(None),
            Err(failure) => Err(failure),
        }
    }
}

impl InParts {
    /// The part that holds `place`, once the places before it are served.
    pub(super) async fn part_at(&self, place: u64, cx: &Context) -> Result<Arc<Held>> {
        self.next_place.wait_for(place).await;
        let (current, rows) = &mut *self.current.lock().await;
        current.take_if(|held| held.places().end <= place);
        loop {
            if let Some(held) = current {
                return Ok(held.clone());
            }
            let len = (*rows).clamp(1, self.reader.listed_rows).min(self.end - place);
            (*current, *rows) = match self.reader.hold_if_it_fits(place..place + len, cx).await? {
                Some((held, filled)) => {
                    (Some(held), ((len as f64 * FILL / filled) as u64).min(SHRINK * len))
                }
                None => (None, len / SHRINK),
            };
        }
    }

    /// Lets the batch go on that needs the places after these `rows`.
    pub(super) fn served(&self, rows: u64) {
        self.next_place.advance(rows);
    }
}
