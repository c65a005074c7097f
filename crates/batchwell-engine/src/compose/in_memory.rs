//! A column that is in memory already, and so needs no blocks.

use batchwell_column::{Column, Field, Result, Span, interleave};
use futures_util::{FutureExt, future::BoxFuture};

use crate::{
    Buffered, ColumnOf, ColumnReader, Context, Cost, Fingerprint, Picks, Target, Wanted,
    hold_as_served,
};

/// Rows in memory.
pub struct InMemory {
    field: [Field; 1],
    values: Column,
}

impl InMemory {
    /// The column with these values, which are of the kind of `field`.
    pub fn column(field: Field, values: Column) -> ColumnOf {
        ColumnOf::only(Self { field: [field], values })
    }

    fn take(&self, picks: &Picks, cx: &Context) -> Result<Column> {
        let span = |pick: &crate::Pick| Span { part: 0, start: pick.row as usize, len: pick.len };
        interleave(&[&self.values], &picks.iter().map(span).collect::<Vec<_>>(), cx.buffers())
    }
}

impl ColumnReader for InMemory {
    fn fields(&self) -> &[Field] {
        &self.field
    }

    fn rows(&self) -> u64 {
        self.values.rows() as u64
    }

    fn cost(&self, _: usize) -> Cost {
        Cost::free(self.values.values.bytes() as f64 / self.rows().max(1) as f64)
    }

    fn describe(&self, _: usize, to: &mut Fingerprint) {
        to.column(&self.values);
    }

    fn read<'a>(
        &'a self,
        picks: &'a Picks,
        targets: &'a [Target],
        cx: &'a Context,
    ) -> BoxFuture<'a, Result<()>> {
        std::future::ready(
            self.take(picks, cx).and_then(|rows| Target::put_all(targets, picks, rows)),
        )
        .boxed()
    }

    fn hold<'a>(
        &'a self,
        picks: &'a Picks,
        wanted: &'a [Wanted],
        cx: &'a Context,
    ) -> BoxFuture<'a, Result<Vec<Box<dyn Buffered>>>> {
        if self.field[0].kind.dense_bytes().is_none() {
            // An output counts the bytes of rows that differ in size.
            return hold_as_served(self, picks, wanted, cx).boxed();
        }
        let buffered =
            wanted.iter().map(|_| Ok(Box::new(self.take(picks, cx)?) as Box<dyn Buffered>));
        std::future::ready(buffered.collect()).boxed()
    }
}
