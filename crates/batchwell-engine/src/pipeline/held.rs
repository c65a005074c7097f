//! Gathering batches from the rows of a window.

use std::{ops::Range, sync::Arc};

use batchwell_column::{Column, Result};
use batchwell_order::Window;
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};

use crate::{Buffered, Context};

/// Gathering a row this small loads a cache line of which it uses little.
const SMALL_ROW_BYTES: usize = 16;
/// With fewer such columns, listing the slots twice costs as much as shuffling in bulk saves.
const LEAST_SMALL_COLUMNS: usize = 4;

/// The rows of some consecutive places.
pub(super) struct Held {
    window: Arc<Window>,
    /// Each column, and whether its rows are already in the order in which they are served.
    columns: Vec<(Box<dyn Buffered>, bool)>,
}

/// The numbers of some rows, and their columns.
pub(super) type Gathered = (Vec<u64>, Vec<Column>);

fn small_rows(column: &dyn Buffered) -> Option<&Column> {
    let is_small = |own: &&Column| own.dense().is_ok_and(|own| own.row_bytes() <= SMALL_ROW_BYTES);
    column.as_array().filter(|own| own.missing.is_none()).filter(is_small)
}

impl Held {
    /// A table of many narrow columns is shuffled now, a column at a time while that is in the CPU's
    /// cache. Gathered batch by batch, each of its values would be a cache miss.
    pub(super) async fn new(
        window: Arc<Window>,
        columns: Vec<Box<dyn Buffered>>,
        cx: &Context,
    ) -> Result<Self> {
        let sizes = columns.iter().filter_map(|own| Some(small_rows(&**own)?.values.bytes()));
        let (count, largest) = (sizes.clone().count(), sizes.max().unwrap_or(0).max(1));
        // Each of the two windows may use half of the memory for reads, which its own have ended.
        let room =
            (cx.resources().in_flight_bytes / 2).saturating_sub(8 * window.places().count() as u64);
        let at_once = (room as usize / largest).min(2 * cx.resources().threads);
        if !window.is_shuffled() || count < LEAST_SMALL_COLUMNS || at_once == 0 {
            return Ok(Self {
                window,
                columns: columns.into_iter().map(|own| (own, false)).collect(),
            });
        }
        let slots = Arc::new(cx.gathering(|| window.slots(window.places())));
        let start = |column: Box<dyn Buffered>| {
            let (slots, own) = (slots.clone(), cx.clone());
            cx.spawn(async move {
                let shuffle = |rows: &Column| own.gathering(|| rows.take(&slots, own.buffers()));
                Ok(match small_rows(&*column).map(shuffle).transpose()? {
                    Some(shuffled) => (Box::new(shuffled) as Box<dyn Buffered>, true),
                    None => (column, false),
                })
            })
        };
        let columns =
            stream::iter(columns).map(start).buffered(at_once).try_collect().boxed().await?;
        Ok(Self { window, columns })
    }

    pub(super) fn places(&self) -> Range<u64> {
        self.window.places()
    }

    /// Where the rows at `places` lie: in columns as they were read, and in those that are shuffled.
    fn slots(&self, places: Range<u64>) -> [Vec<u64>; 2] {
        let first = self.places().start;
        let in_order = match self.columns.iter().any(|&(_, is_shuffled)| is_shuffled) {
            true => (places.start - first..places.end - first).collect(),
            false => Vec::new(),
        };
        [self.window.slots(places), in_order]
    }

    fn rows(&self, slots: &[u64]) -> Vec<u64> {
        slots.iter().map(|&slot| self.window.row(slot)).collect()
    }

    /// The rows at `places`, and their columns.
    pub(super) async fn gather(&self, places: Range<u64>, cx: &Context) -> Result<Gathered> {
        let slots = cx.gathering(|| self.slots(places));
        let (rows, started): (_, Vec<_>) = cx.gathering(|| {
            let started = self
                .columns
                .iter()
                .map(|(own, is_shuffled)| own.gather(&slots[usize::from(*is_shuffled)], cx));
            (self.rows(&slots[0]), started.collect())
        });
        let mut columns = Vec::with_capacity(started.len());
        for gathering in started {
            columns.push(gathering.await?);
        }
        Ok((rows, columns))
    }

    /// If all columns are arrays, this gathers several consecutive `batches` with no waiting, and
    /// with one call for their slots. That is most of the cost of a small batch.
    pub(super) fn gather_arrays(
        &self,
        batches: &[Range<u64>],
        cx: &Context,
    ) -> Option<Vec<Result<Gathered>>> {
        let arrays =
            self.columns.iter().map(|(own, is_shuffled)| Some((own.as_array()?, *is_shuffled)));
        let (arrays, all) =
            (arrays.collect::<Option<Vec<_>>>()?, batches.first()?.start..batches.last()?.end);
        Some(cx.gathering(|| {
            let slots = self.slots(all.clone());
            let gather = |places: &Range<u64>| {
                let own = (places.start - all.start) as usize..(places.end - all.start) as usize;
                let mut columns = Vec::with_capacity(arrays.len());
                for &(array, is_shuffled) in &arrays {
                    columns.push(
                        array.take(&slots[usize::from(is_shuffled)][own.clone()], cx.buffers())?,
                    );
                }
                Ok((self.rows(&slots[0][own]), columns))
            };
            batches.iter().map(gather).collect()
        }))
    }
}
