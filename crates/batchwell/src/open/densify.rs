//! Sparse rows as dense ones. They stay sparse in a shuffle window, and are scattered into the batch.

use batchwell_column::{Column, Kind, Result, Values, bail};
use batchwell_engine::{ColumnOf, Cost, Fingerprint, RowStage, StageCost, Staged};
use batchwell_order::Key;

/// Zeroing memory and scattering entries each handle about this many bytes in a nanosecond.
const ZEROED_BYTES: f64 = 16.0;
const SCATTERED_BYTES: f64 = 4.0;

struct Densify {
    dense_row_bytes: usize,
}

/// A sparse column as a dense one. Any other stays as it is.
pub(super) fn column(source: ColumnOf) -> Result<ColumnOf> {
    let Kind::Sparse(dtype, width) = source.field.kind else { return Ok(source) };
    let field = source.field.with_kind(Kind::Dense(dtype, [width].into_iter().collect()));
    Staged::column(source, field, Densify { dense_row_bytes: width * dtype.size() })
}

impl RowStage for Densify {
    fn cost(&self, input: Cost) -> StageCost {
        let nanoseconds =
            self.dense_row_bytes as f64 / ZEROED_BYTES + input.row_bytes / SCATTERED_BYTES;
        StageCost { nanoseconds, scratch_bytes: 0.0 }
    }

    fn run(&self, input: &Column, row: usize, _: Key, out: &mut [u8]) -> Result<()> {
        let Values::Sparse(rows) = &input.values else {
            bail!(Internal, "these rows are not sparse")
        };
        rows.write_dense_row(row, out)
    }

    /// The column's kind is in the fingerprint already, and nothing else decides the output.
    fn describe(&self, _: &mut Fingerprint) {}
}
