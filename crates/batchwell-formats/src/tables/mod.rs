//! Columnar file formats with Arrow's types.

pub(crate) mod arrow;
pub(crate) mod parquet;
