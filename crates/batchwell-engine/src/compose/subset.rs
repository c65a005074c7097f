//! Some rows of a reader.

use std::{
    ops::Range,
    sync::{Arc, OnceLock},
};

use crate::{
    BoxFuture, Buffered, ColumnOf, ColumnReader, Context, Cost, Fingerprint, Picks, Reader, Target,
    Wanted,
};
use batchwell_column::{Field, Result, Shape};
use futures_util::FutureExt;

use super::Selection;

/// What a run of rows takes in a reader's lists while a window is read.
const RUN_BYTES: f64 = 64.0;

/// The chosen rows of a reader.
pub struct Subset {
    source: Reader,
    selection: Arc<Selection>,
    costs: Vec<OnceLock<Cost>>,
    /// The blocks that the selection touches, for the first few sizes of block that were asked for.
    /// Counting them takes a pass over the selection, and most columns have blocks of one size.
    touched: [OnceLock<(u64, u64)>; 16],
}

impl Subset {
    /// The chosen rows of `source`, or all of them.
    pub fn of(source: Reader, selection: &Option<Arc<Selection>>) -> Reader {
        let Some(selection) = selection.clone() else { return source };
        let costs = source.fields().iter().map(|_| OnceLock::new()).collect();
        Arc::new(Self { source, selection, costs, touched: Default::default() })
    }

    fn blocks_touched(&self, block_rows: u64) -> u64 {
        let count = || (block_rows, self.selection.blocks_touched(block_rows));
        let mut known = self.touched.iter().map(|known| *known.get_or_init(count));
        known.find(|(rows, _)| *rows == block_rows).unwrap_or_else(count).1
    }

    fn estimate(&self, column: usize) -> Cost {
        let (whole, rows) = (self.source.cost(column), self.selection.len());
        if whole.is_scattered {
            return whole;
        }
        if rows == 0 || whole.decoded_bytes == 0.0 {
            return Cost { buffered_bytes: whole.buffered_bytes, ..Cost::free(whole.row_bytes) };
        }
        let all = self.source.rows();
        let band_rows = match whole.encoded {
            true => whole.block_rows,
            false => ((whole.band_bytes * all as f64 / whole.decoded_bytes) as u64).max(1),
        };
        let bands = all.div_ceil(band_rows);
        let touched = self.blocks_touched(band_rows).min(bands);
        let mut runs = self.selection.runs();
        let bookkeeping = RUN_BYTES * runs.len() as f64 / rows as f64 / self.costs.len() as f64;
        let is_stretch = runs.len() == 1;
        Cost {
            buffered_bytes: whole.buffered_bytes + bookkeeping,
            decoded_bytes: whole.lookup_bytes
                + (whole.decoded_bytes - whole.lookup_bytes) * touched as f64 / bands as f64,
            block_rows: match whole.encoded && !is_stretch {
                true => rows.div_ceil(touched),
                false => whole.block_rows.min(rows),
            },
            aligned: whole.aligned
                && (whole.block_rows == 1
                    || is_stretch && runs.all(|run| run.start % band_rows == 0)),
            ..whole
        }
    }
}

impl ColumnReader for Subset {
    fn fields(&self) -> &[Field] {
        self.source.fields()
    }

    fn rows(&self) -> u64 {
        self.selection.len()
    }

    fn cost(&self, column: usize) -> Cost {
        *self.costs[column].get_or_init(|| self.estimate(column))
    }

    fn describe(&self, column: usize, to: &mut Fingerprint) {
        self.source.describe_for(column, &mut self.selection.runs(), to);
        to.stream(self.selection.runs().flat_map(|run| [run.start, run.end]));
    }

    fn row_shape(&self, column: usize, row: u64) -> Option<Shape> {
        self.source.row_shape(column, self.selection.row(row))
    }

    fn crop(
        &self,
        column: usize,
        row: u64,
        region: &[Range<u64>],
    ) -> Result<Option<(ColumnOf, u64)>> {
        self.source.crop(column, self.selection.row(row), region)
    }

    fn read<'a>(
        &'a self,
        picks: &'a Picks,
        targets: &'a [Target],
        cx: &'a Context,
    ) -> BoxFuture<'a, Result<()>> {
        async move { self.source.read(&self.selection.map(picks), targets, cx).await }.boxed()
    }

    fn hold<'a>(
        &'a self,
        picks: &'a Picks,
        wanted: &'a [Wanted],
        cx: &'a Context,
    ) -> BoxFuture<'a, Result<Vec<Box<dyn Buffered>>>> {
        async move { self.source.hold(&self.selection.map(picks), wanted, cx).await }.boxed()
    }
}
