//! Some rows of every column.

use std::sync::Arc;

use batchwell_column::{Column, Field, Result, Scalar, error, text};

/// Some rows of every column. It owns its memory.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Batch {
    /// The name and type of each column.
    pub fields: Arc<[Field]>,
    /// The values of each column.
    pub columns: Vec<Column>,
    /// The position of each row in the dataset or view.
    pub rows: Vec<u64>,
    pub(crate) positions: Option<Vec<u64>>,
    /// Whether this rank had no rows left, and repeats a real one to keep step with the others.
    pub is_filler: bool,
    /// The step within the epoch, counted from the last change of ranks or batch size.
    pub step: u64,
}

impl Batch {
    /// Rows that were read outside a loader.
    pub fn new(fields: Arc<[Field]>, mut columns: Vec<Column>, rows: Vec<u64>) -> Result<Self> {
        columns
            .iter_mut()
            .zip(&*fields)
            .try_for_each(|(column, field)| column.mask_marked(field))?;
        Ok(Self { fields, columns, rows, positions: None, is_filler: false, step: 0 })
    }

    /// For each row, a number that no other row of the epoch has, a repeated one neither. It does not
    /// depend on the ranks or the batch size.
    pub fn positions(&self) -> &[u64] {
        self.positions.as_deref().unwrap_or(&self.rows)
    }

    /// The column called `name`.
    pub fn column(&self, name: &str) -> Result<&Column> {
        let found = self.fields.iter().position(|field| field.name == name);
        found.map(|at| &self.columns[at]).ok_or_else(|| {
            let known = text::names(self.fields.iter().map(|field| &field.name));
            error!(Key, "the batch has no column {name:?}; it has {known}")
        })
    }

    /// The values of a dense column, in C order.
    pub fn values<T: Scalar>(&self, name: &str) -> Result<&[T]> {
        self.column(name)?.dense()?.as_slice()
    }
}
