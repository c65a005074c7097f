//! A column that has one value for each run of rows, and so reads no file.

use batchwell_column::{Column, Field, Result};
use batchwell_order::Locator;
use futures_util::{FutureExt, future::BoxFuture};

use crate::{ColumnOf, ColumnReader, Context, Cost, Fingerprint, Picks, Target};

/// Each row of some values, repeated.
pub struct Repeated {
    field: [Field; 1],
    values: Column,
    runs: Locator,
}

impl Repeated {
    /// The column that has each row of `values` as many times as `counts` says.
    pub fn column(field: Field, values: Column, counts: impl IntoIterator<Item = u64>) -> ColumnOf {
        ColumnOf::only(Self { field: [field], values, runs: Locator::new(counts) })
    }
}

impl ColumnReader for Repeated {
    fn fields(&self) -> &[Field] {
        &self.field
    }

    fn rows(&self) -> u64 {
        self.runs.total()
    }

    fn cost(&self, _: usize) -> Cost {
        Cost::free(self.values.values.bytes() as f64 / self.values.rows().max(1) as f64)
    }

    fn describe(&self, _: usize, to: &mut Fingerprint) {
        to.column(&self.values);
        to.stream((0..self.runs.parts()).map(|run| self.runs.range(run).end));
    }

    fn read<'a>(
        &'a self,
        picks: &'a Picks,
        targets: &'a [Target],
        cx: &'a Context,
    ) -> BoxFuture<'a, Result<()>> {
        let runs: Vec<u64> = picks.each().map(|(row, _)| self.runs.locate(row).0 as u64).collect();
        let rows = self.values.take(&runs, cx.buffers());
        std::future::ready(rows.and_then(|rows| Target::put_all(targets, picks, rows))).boxed()
    }
}
