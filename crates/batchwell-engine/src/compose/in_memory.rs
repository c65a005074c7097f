//! A column that is in memory already, and so needs no blocks.

use batchwell_column::{Column, Field, Result, Span, interleave};
use futures_util::{FutureExt, future::BoxFuture};

use crate::{ColumnOf, ColumnReader, Context, Cost, Fingerprint, Picks, Target};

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
        let spans: Vec<Span> = picks
            .iter()
            .map(|pick| Span { part: 0, start: pick.row as usize, len: pick.len })
            .collect();
        std::future::ready(
            interleave(&[&self.values], &spans, cx.buffers())
                .and_then(|rows| Target::put_all(targets, picks, rows)),
        )
        .boxed()
    }
}
