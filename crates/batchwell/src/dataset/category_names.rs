//! Serving a category column as the values that its codes stand for.

use std::sync::Arc;

use batchwell_column::{Buffers, Column, Field, Kind, Result};
use batchwell_engine::{ColumnOf, Fingerprint, MapRows, Mapped};

use super::labels;

struct ToNames(Arc<Column>);

impl MapRows for ToNames {
    fn map(&self, codes: Column, buffers: &Buffers) -> Result<Column> {
        labels::named(&codes, &self.0, buffers)
    }

    fn row_bytes(&self, _: f64) -> f64 {
        self.0.values.bytes() as f64 / self.0.rows().max(1) as f64
    }

    fn describe(&self, to: &mut Fingerprint) {
        to.column(&self.0);
    }
}

/// Replaces a category column's codes with their values. Any other column is returned unchanged.
pub(crate) fn spell_out(column: ColumnOf) -> Result<ColumnOf> {
    let Some(categories) = column.field.categories.clone() else { return Ok(column) };
    let field = Field::new(
        &column.field.name,
        categories.dense().map_or(Kind::Text, |dense| Kind::scalar(dense.dtype())),
    );
    Mapped::column(column, field, ToNames(categories))
}
