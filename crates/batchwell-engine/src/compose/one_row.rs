//! All the rows of a column, as one row.

use std::ops::Range;

use batchwell_column::{Column, Field, Kind, Offsets, Ragged, Result, Shape, Values, ensure};
use futures_util::{FutureExt, future::BoxFuture};

use crate::{ColumnOf, ColumnReader, Context, Cost, Fingerprint, Picks, Reader, Target, read_only};

/// One row, whose first axis is consecutive rows of another column.
pub struct OneRow {
    source: Reader,
    rows: Range<u64>,
    field: [Field; 1],
}

impl OneRow {
    /// The whole of `source` as one row.
    pub fn column(source: ColumnOf) -> Result<ColumnOf> {
        Self::of(0..source.rows(), source)
    }

    /// Some rows of `source` as one row.
    pub fn of(rows: Range<u64>, source: ColumnOf) -> Result<ColumnOf> {
        let field = source.field.stacked((rows.end - rows.start) as usize);
        if let Kind::Dense(..) = field.kind {
            ensure!(
                field.kind.dense_bytes().is_some(),
                Memory,
                "{:?} is too large for one row",
                field.name
            );
        }
        Ok(ColumnOf::only(Self { source: source.alone()?, rows, field: [field] }))
    }
}

/// Makes a row of each `len` rows of `column`.
pub fn stack(column: Column, rows: usize, len: usize) -> Result<Column> {
    let grouped = |dense: batchwell_column::Dense| {
        let shape: Shape = [len].into_iter().chain(dense.row_shape().iter().copied()).collect();
        dense.reshaped(rows, &shape)
    };
    let values = match column.values {
        Values::Dense(dense) => grouped(dense)?.into(),
        other => Ragged::new(Offsets::from_lengths(std::iter::repeat_n(len, rows)), other)?.into(),
    };
    Ok(Column { values, missing: column.missing.map(grouped).transpose()? })
}

impl ColumnReader for OneRow {
    fn fields(&self) -> &[Field] {
        &self.field
    }

    fn rows(&self) -> u64 {
        1
    }

    fn cost(&self, _: usize) -> Cost {
        let source = self.source.cost(0);
        let (len, all) = (self.rows.end - self.rows.start, self.source.rows().max(1));
        let row_bytes = source.row_bytes * len as f64;
        let decoded_bytes =
            source.decoded_bytes * (len + source.block_rows - 1).min(all) as f64 / all as f64;
        Cost {
            decoded_bytes,
            band_bytes: decoded_bytes,
            encoded: source.encoded,
            ..Cost::free(row_bytes)
        }
    }

    fn describe(&self, _: usize, to: &mut Fingerprint) {
        self.source.describe(0, to);
    }

    fn read<'a>(
        &'a self,
        picks: &'a Picks,
        targets: &'a [Target],
        cx: &'a Context,
    ) -> BoxFuture<'a, Result<()>> {
        let work = move |picks: Picks, cx: Context| {
            let (source, rows, targets) =
                (self.source.clone(), self.rows.clone(), targets.to_vec());
            async move {
                let all = Picks::from_runs(std::iter::repeat_n(rows.clone(), picks.rows()));
                let column = read_only(&*source, &all, targets[0].wanted.keep, &cx).await?;
                Target::put_all(
                    &targets,
                    &picks,
                    stack(column, picks.rows(), (rows.end - rows.start) as usize)?,
                )
            }
        };
        cx.in_tasks(picks, self.cost(0), work).boxed()
    }

    fn crop(&self, _: usize, _: u64, region: &[Range<u64>]) -> Result<Option<(ColumnOf, u64)>> {
        let Some((rows, inner)) = region.split_first().filter(|(rows, _)| !rows.is_empty()) else {
            return Ok(None);
        };
        let first = self.rows.start + rows.start;
        let Some((source, first)) = self.source.crop(0, first, inner)? else { return Ok(None) };
        // Where the source is made of parts, the rows may run on into the next one.
        let rows = first..first + (rows.end - rows.start);
        if source.rows() != self.source.rows() {
            return Ok(None);
        }
        Ok(Some((Self::of(rows, source)?, 0)))
    }
}
