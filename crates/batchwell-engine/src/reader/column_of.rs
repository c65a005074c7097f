//! One column of a reader, under the name and type that it is served with.

use std::sync::Arc;

use batchwell_column::{Conversion, Field, Result};

use super::{ColumnReader, Reader};
use crate::Fingerprint;

/// One column of a reader, as it is to be served.
#[derive(Clone)]
pub struct ColumnOf {
    /// The reader.
    pub reader: Reader,
    /// The column's place among its fields.
    pub column: usize,
    /// Its name and type after conversion.
    pub field: Field,
    pub(crate) conversion: Conversion,
}

impl ColumnOf {
    /// The column as it is.
    pub fn new(reader: Reader, column: usize) -> Self {
        let field = reader.fields()[column].clone();
        Self { reader, column, field, conversion: Conversion::default() }
    }

    /// The only column of `reader`.
    pub fn only(reader: impl ColumnReader) -> Self {
        Self::new(Arc::new(reader), 0)
    }

    /// Every column of `reader`.
    pub fn all(reader: &Reader) -> Vec<Self> {
        (0..reader.fields().len()).map(|column| Self::new(reader.clone(), column)).collect()
    }

    /// The same column under another name.
    pub fn renamed(self, name: impl Into<String>) -> Self {
        Self { field: self.field.renamed(name), ..self }
    }

    /// The column after `conversion`, which turns its values into those of `field`.
    pub fn converted(self, conversion: &Conversion, field: Field) -> Self {
        Self { conversion: self.conversion.then(conversion), field, ..self }
    }

    pub(crate) fn is_unconverted(&self) -> bool {
        self.conversion.is_identity() && self.field.kind == self.reader.fields()[self.column].kind
    }

    /// The least and the greatest integer or time, if they are known without reading the column.
    pub fn bounds(&self) -> Option<(i128, i128)> {
        self.is_unconverted().then(|| self.reader.bounds(self.column))?
    }

    /// The smallest columns that this one is made of, end to end. Usually each is one file's.
    pub fn parts(&self) -> Result<Vec<Self>> {
        let Some(parts) = self.reader.parts(self.column)? else { return Ok(vec![self.clone()]) };
        let of_part = |part: Self| part.converted(&self.conversion, self.field.clone()).parts();
        Ok(parts
            .into_iter()
            .map(of_part)
            .collect::<Result<Vec<_>>>()?
            .into_iter()
            .flatten()
            .collect())
    }

    /// As [`Fingerprint::within_files`].
    pub fn within_files(&self) -> (u128, Vec<String>) {
        Fingerprint::within_files(|to| self.reader.describe(self.column, to))
    }

    /// The number of rows.
    pub fn rows(&self) -> u64 {
        self.reader.rows()
    }
}
