//! Datasets of Arrow data that is in memory.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, StructArray};
use batchwell_column::{Result, ensure};
use batchwell_formats::from_arrow;

use crate::Dataset;

impl Dataset {
    /// A dataset with its own copy of these record batches, end to end.
    ///
    /// To mix Arrow arrays with other columns, give the results of [`from_arrow`] to [`Dataset::from_columns`].
    pub fn from_arrow(batches: &[RecordBatch]) -> Result<Self> {
        ensure!(!batches.is_empty(), Value, "give at least one record batch");
        let has_first_fields =
            |batch: &RecordBatch| batch.schema_ref().fields() == batches[0].schema_ref().fields();
        ensure!(batches.iter().all(has_first_fields), Type, "the record batches need one schema");
        let piece = |batch: &RecordBatch| Arc::new(StructArray::from(batch.clone())) as ArrayRef;
        Self::from_columns(from_arrow("", &batches.iter().map(piece).collect::<Vec<_>>())?)
    }
}
