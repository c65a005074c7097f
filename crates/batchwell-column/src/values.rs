//! The kinds of values that a column holds.

use crate::{Buffer, DType, Dense, Offsets, Result, bail, ensure, error};

/// Rows of a matrix in compressed sparse row form.
#[derive(Clone, Debug, PartialEq)]
pub struct Sparse {
    pub(crate) offsets: Offsets,
    pub(crate) indices: Dense,
    pub(crate) data: Dense,
    pub(crate) width: usize,
}

impl Sparse {
    /// Rows from their parts. `indices` are `int32`, and the caller has checked their range.
    pub fn new(offsets: Offsets, indices: Dense, data: Dense, width: usize) -> Result<Self> {
        let items = [offsets.items()];
        let agree = indices.shape() == items && data.shape() == items;
        ensure!(agree && indices.dtype() == DType::I32, Internal, "sparse parts disagree");
        Ok(Self { offsets, indices, data, width })
    }

    /// Where each row starts in `indices` and `data`.
    pub fn offsets(&self) -> &Offsets {
        &self.offsets
    }

    /// The position of each value in its row.
    pub fn indices(&self) -> &Dense {
        &self.indices
    }

    /// The stored values.
    pub fn data(&self) -> &Dense {
        &self.data
    }

    /// The length of a row.
    pub fn width(&self) -> usize {
        self.width
    }

    /// The offsets, indices and data.
    pub fn into_parts(self) -> (Offsets, Dense, Dense) {
        (self.offsets, self.indices, self.data)
    }
}

/// Rows that are sequences of differing lengths.
#[derive(Clone, Debug, PartialEq)]
pub struct Ragged {
    pub(crate) offsets: Offsets,
    pub(crate) items: Box<Values>,
}

impl Ragged {
    /// Divides `items` into rows at `offsets`.
    pub fn new(offsets: Offsets, items: Values) -> Result<Self> {
        ensure!(offsets.items() == items.rows(), Internal, "ragged parts disagree");
        Ok(Self { offsets, items: Box::new(items) })
    }

    /// Where each row starts among the items.
    pub fn offsets(&self) -> &Offsets {
        &self.offsets
    }

    /// The items of all rows.
    pub fn items(&self) -> &Values {
        &self.items
    }

    /// The offsets and the items.
    pub fn into_parts(self) -> (Offsets, Values) {
        (self.offsets, *self.items)
    }
}

/// Rows of text or of bytes.
#[derive(Clone, Debug, PartialEq)]
pub struct Strings {
    pub(crate) offsets: Offsets,
    pub(crate) data: Buffer,
    pub(crate) is_text: bool,
}

impl Strings {
    /// Divides `data` into rows of bytes at `offsets`.
    pub fn new(offsets: Offsets, data: Buffer) -> Result<Self> {
        ensure!(offsets.items() == data.len(), Internal, "string parts disagree");
        Ok(Self { offsets, data, is_text: false })
    }

    /// Rows of bytes, copied.
    pub fn from_bytes(rows: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let (mut offsets, mut data) = (Offsets::with_capacity(0), Vec::new());
        for row in rows {
            offsets.push(row.as_ref().len());
            data.extend_from_slice(row.as_ref());
        }
        Self { offsets, data: Buffer::copy_of(&data), is_text: false }
    }

    /// Rows of text, copied.
    pub fn from_text<'a>(rows: impl IntoIterator<Item = &'a str>) -> Self {
        Self { is_text: true, ..Self::from_bytes(rows) }
    }

    /// The same rows as text, or the first row that is not UTF-8.
    pub fn into_text(self) -> Result<Self, usize> {
        let is_text = |row: &[u8]| std::str::from_utf8(row).is_ok();
        let bad = if self.data.is_ascii() { None } else { self.iter().position(|r| !is_text(r)) };
        bad.map_or(Ok(Self { is_text: true, ..self }), Err)
    }

    /// The same rows as bytes.
    pub fn into_bytes(self) -> Self {
        Self { is_text: false, ..self }
    }

    /// Whether every row is known to be UTF-8.
    pub fn is_text(&self) -> bool {
        self.is_text
    }

    /// One row.
    pub fn get(&self, row: usize) -> &[u8] {
        &self.data[self.offsets.row(row)]
    }

    /// Every row.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        (0..self.offsets.rows()).map(|row| self.get(row))
    }

    /// The offsets and the bytes.
    pub fn into_parts(self) -> (Offsets, Buffer) {
        (self.offsets, self.data)
    }
}

/// The values of some rows.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[expect(missing_docs)]
pub enum Values {
    Dense(Dense),
    Sparse(Sparse),
    Ragged(Ragged),
    Strings(Strings),
}

impl Values {
    /// The number of rows.
    pub fn rows(&self) -> usize {
        match self {
            Self::Dense(dense) => dense.rows(),
            Self::Sparse(Sparse { offsets, .. })
            | Self::Ragged(Ragged { offsets, .. })
            | Self::Strings(Strings { offsets, .. }) => offsets.rows(),
        }
    }

    /// The memory that the values take.
    pub fn bytes(&self) -> usize {
        self.bytes_of(0..self.rows())
    }

    /// The memory that some consecutive rows take.
    pub(crate) fn bytes_of(&self, rows: std::ops::Range<usize>) -> usize {
        let offsets = 8 * rows.len();
        match self {
            Self::Dense(dense) => rows.len() * dense.row_bytes(),
            Self::Sparse(all) => {
                offsets + all.offsets.span(rows).len() * (4 + all.data.row_bytes())
            }
            Self::Ragged(all) => offsets + all.items.bytes_of(all.offsets.span(rows)),
            Self::Strings(all) => offsets + all.offsets.span(rows).len(),
        }
    }

    /// Makes any strings text, or bytes. The error is the first string that is not UTF-8.
    pub fn with_strings_as_text(self, text: bool) -> Result<Self, usize> {
        Ok(match self {
            Self::Strings(strings) if !text => strings.into_bytes().into(),
            Self::Strings(strings) if !strings.is_text => strings.into_text()?.into(),
            Self::Ragged(Ragged { offsets, items }) => {
                Ragged { offsets, items: items.with_strings_as_text(text)?.into() }.into()
            }
            other => other,
        })
    }

    /// Replaces the numbers, wherever they are nested, and keeps the structure around them.
    pub fn map_numbers(self, change: impl FnOnce(Dense) -> Result<Dense>) -> Result<Self> {
        Ok(match self {
            Self::Dense(dense) => Self::Dense(change(dense)?),
            Self::Sparse(rows) => Self::Sparse(Sparse { data: change(rows.data)?, ..rows }),
            Self::Ragged(Ragged { offsets, items }) => {
                Self::Ragged(Ragged::new(offsets, items.map_numbers(change)?)?)
            }
            Self::Strings(_) => bail!(Type, "strings are not numbers"),
        })
    }
}

/// Values, and which of them are missing.
#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    /// The values. A missing value is stored as NaN, NaT, -1, zero or an empty row.
    pub values: Values,
    /// Booleans over the leading axes of the values; `None` where nothing is missing.
    pub missing: Option<Dense>,
}

impl Column {
    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.values.rows()
    }

    /// The values, if they are dense.
    pub fn dense(&self) -> Result<&Dense> {
        match &self.values {
            Values::Dense(dense) => Ok(dense),
            _ => Err(error!(Type, "the column is not a dense array")),
        }
    }

    /// Like [`Column::dense`], by value.
    pub fn into_dense(self) -> Result<Dense> {
        match self.values {
            Values::Dense(dense) => Ok(dense),
            _ => Err(error!(Type, "the column is not a dense array")),
        }
    }

    /// The values, if they are text or bytes.
    pub fn strings(&self) -> Result<&Strings> {
        match &self.values {
            Values::Strings(strings) => Ok(strings),
            _ => Err(error!(Type, "the column holds neither text nor bytes")),
        }
    }
}

macro_rules! columns_from {
    ($($kind:ident),*) => {$(
        impl From<$kind> for Values {
            fn from(values: $kind) -> Self {
                Self::$kind(values)
            }
        }

        impl From<$kind> for Column {
            fn from(values: $kind) -> Self {
                Values::from(values).into()
            }
        }
    )*};
}
columns_from!(Dense, Sparse, Ragged, Strings);

impl From<Values> for Column {
    fn from(values: Values) -> Self {
        Self { values, missing: None }
    }
}
