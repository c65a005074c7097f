//! A column whose rows are changed after they are read.

use std::{ops::Range, sync::Arc};

use batchwell_column::{Buffers, Column, Field, Kind, Result, Shape};
use futures_util::{FutureExt, future::BoxFuture};

use crate::{ColumnOf, ColumnReader, Context, Cost, Fingerprint, Picks, Reader, Target, read_only};

/// A change to whole rows, which keeps their number and order.
pub trait MapRows: Send + Sync + 'static {
    /// Changes some rows.
    fn map(&self, rows: Column, buffers: &Buffers) -> Result<Column>;

    /// About how many bytes a changed row takes, given those of a row before.
    fn row_bytes(&self, before: f64) -> f64;

    /// Adds what tells this change from others.
    fn describe(&self, to: &mut Fingerprint);

    /// Whether each row is still the same array, in another form.
    fn keeps_arrays(&self) -> bool {
        false
    }
}

/// The rows of a column, after a [`MapRows`].
pub struct Mapped {
    source: Reader,
    field: [Field; 1],
    change: Arc<dyn MapRows>,
}

impl Mapped {
    /// The rows of `source` after `change`, which makes them those of `field`.
    pub fn column(source: ColumnOf, field: Field, change: impl MapRows) -> Result<ColumnOf> {
        Ok(ColumnOf::only(Self {
            source: source.alone()?,
            field: [field],
            change: Arc::new(change),
        }))
    }
}

impl ColumnReader for Mapped {
    fn fields(&self) -> &[Field] {
        &self.field
    }

    fn rows(&self) -> u64 {
        self.source.rows()
    }

    fn cost(&self, _: usize) -> Cost {
        let source = self.source.cost(0);
        let row_bytes = self.change.row_bytes(source.row_bytes);
        Cost { row_bytes, buffered_bytes: row_bytes + 16.0, ..source }
    }

    fn describe(&self, _: usize, to: &mut Fingerprint) {
        self.source.describe(0, to);
        self.change.describe(to);
    }

    fn row_shape(&self, _: usize, row: u64) -> Option<Shape> {
        match &self.field[0].kind {
            Kind::Dense(_, shape) => Some(shape.clone()),
            _ => self.source.row_shape(0, row).filter(|_| self.change.keeps_arrays()),
        }
    }

    fn crop(&self, _: usize, row: u64, region: &[Range<u64>]) -> Result<Option<(ColumnOf, u64)>> {
        if self.change.keeps_arrays() { self.source.crop(0, row, region) } else { Ok(None) }
    }

    fn read<'a>(
        &'a self,
        picks: &'a Picks,
        targets: &'a [Target],
        cx: &'a Context,
    ) -> BoxFuture<'a, Result<()>> {
        let work = move |picks: Picks, cx: Context| {
            let (source, change, targets) =
                (self.source.clone(), self.change.clone(), targets.to_vec());
            async move {
                let rows =
                    read_only(&*source, &picks.packed(), targets[0].wanted.keep, &cx).await?;
                Target::put_all(&targets, &picks, change.map(rows, cx.buffers())?)
            }
        };
        cx.in_tasks(picks, self.source.cost(0), work).boxed()
    }
}
