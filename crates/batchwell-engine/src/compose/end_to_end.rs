//! Readers with the same columns, one after another.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use batchwell_column::{Field, Result, Shape, ensure};
use batchwell_order::Locator;
use futures_util::{FutureExt, StreamExt, TryStreamExt, future::BoxFuture, stream};

use crate::{ColumnOf, ColumnReader, Context, Cost, Fingerprint, Picks, Reader, Target};

/// Parts that are read at one time: enough to keep a slow store busy.
const PARTS_AT_ONCE: usize = 128;
/// From this much work on, a part is worth a task of its own.
const TASK_BYTES: f64 = 16.0 * 1024.0;

/// The rows of several readers, end to end.
pub struct EndToEnd {
    fields: Vec<Field>,
    parts: Vec<Reader>,
    rows: Locator,
    costs: Vec<Cost>,
}

impl EndToEnd {
    /// Joins `parts`, whose columns have the kinds of `fields`.
    pub fn new(fields: Vec<Field>, parts: Vec<Reader>) -> Result<Self> {
        let kinds = |part: &Reader| {
            part.fields().iter().map(|f| &f.kind).eq(fields.iter().map(|f| &f.kind))
        };
        ensure!(parts.iter().all(kinds), Internal, "parts with different columns were joined");
        let total = parts.iter().try_fold(0u64, |sum, part| sum.checked_add(part.rows()));
        ensure!(total.is_some_and(|rows| rows <= 1 << 62), Format, "there are over 2**62 rows");
        let cost = |column| {
            let costs: Vec<_> = parts.iter().map(|part| (part.rows(), part.cost(column))).collect();
            Cost::end_to_end(&costs)
        };
        let costs = (0..fields.len()).map(cost).collect();
        Ok(Self { rows: Locator::new(parts.iter().map(|part| part.rows())), fields, parts, costs })
    }
}

impl ColumnReader for EndToEnd {
    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn rows(&self) -> u64 {
        self.rows.total()
    }

    fn cost(&self, column: usize) -> Cost {
        self.costs[column]
    }

    fn describe(&self, column: usize, to: &mut Fingerprint) {
        self.parts.iter().for_each(|part| part.describe(column, to));
    }

    fn row_shape(&self, column: usize, row: u64) -> Option<Shape> {
        let (part, row) = self.rows.locate(row);
        self.parts[part].row_shape(column, row)
    }

    fn crop(
        &self,
        column: usize,
        row: u64,
        region: &[Range<u64>],
    ) -> Result<Option<(ColumnOf, u64)>> {
        let (part, row) = self.rows.locate(row);
        self.parts[part].crop(column, row, region)
    }

    fn read<'a>(
        &'a self,
        picks: &'a Picks,
        targets: &'a [Target],
        cx: &'a Context,
    ) -> BoxFuture<'a, Result<()>> {
        let mut by_part: BTreeMap<usize, Picks> = BTreeMap::new();
        for pick in picks.iter() {
            let mut slot = pick.slot;
            for (part, rows) in self.rows.cut(pick.rows()) {
                by_part.entry(part).or_default().push(rows.clone(), slot);
                slot += (rows.end - rows.start) as usize;
            }
        }
        let shared: Arc<[Target]> = targets.into();
        // Rows that are kept cost only their bytes; others cost the blocks around them.
        let least_rows = |target: &Target| match self.costs[target.wanted.column] {
            cost if target.wanted.keep => (1, cost.row_bytes),
            cost => (cost.block_rows as usize, cost.row_bytes),
        };
        let read = move |(part, picks): (usize, Picks)| {
            let work =
                targets.iter().map(least_rows).map(|(n, bytes)| n.max(picks.rows()) as f64 * bytes);
            if work.sum::<f64>() < TASK_BYTES {
                return async move { self.parts[part].read(&picks, targets, cx).await }.boxed();
            }
            let (part, targets, task_cx) = (self.parts[part].clone(), shared.clone(), cx.clone());
            cx.spawn(async move { part.read(&picks, &targets, &task_cx).await }).boxed()
        };
        stream::iter(by_part).map(read).buffer_unordered(PARTS_AT_ONCE).try_collect().boxed()
    }
}
