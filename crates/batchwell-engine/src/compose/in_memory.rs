//! A column that is in memory already, and so needs no blocks.

use batchwell_column::{Column, Field, Result, Span, Values, interleave};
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

fn describe(values: &Values, to: &mut Fingerprint) {
    match values {
        Values::Dense(dense) => to.bytes(dense.bytes()),
        Values::Sparse(rows) => {
            to.stream(rows.offsets().as_slice().iter().map(|&offset| offset as u64));
            [rows.indices(), rows.data()].iter().for_each(|part| to.bytes(part.bytes()));
        }
        Values::Ragged(rows) => {
            to.stream(rows.offsets().as_slice().iter().map(|&offset| offset as u64));
            describe(rows.items(), to);
        }
        Values::Strings(strings) => strings.iter().for_each(|row| to.bytes(row)),
        _ => {}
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
        describe(&self.values.values, to);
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
