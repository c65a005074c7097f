//! What the bytes of an element mean.

use std::sync::Arc;

use batchwell_column::{Buffer, Buffers, Conversion, DType, Dense, Field, Kind, Result, SwapBytes};

use super::{
    Assemble,
    copy::{Dim, Mover},
};

#[derive(Clone)]
pub(crate) enum Meaning {
    /// A number of this type, once it is converted.
    Number(DType, Conversion),
    /// Bytes from which a string or a sequence is made.
    Assembled(Arc<dyn Assemble>),
}

impl Meaning {
    /// A number that needs no conversion, except perhaps of its byte order.
    pub(crate) fn number(dtype: DType, big_endian: bool) -> Self {
        let (size, unit) = (dtype.size(), dtype.complex_part().unwrap_or(dtype).size());
        match big_endian && size > 1 {
            true => Self::Number(dtype, Conversion::of(SwapBytes { size, unit })),
            false => Self::Number(dtype, Conversion::default()),
        }
    }
}

/// The values that an array takes from each stored element: all of it, or one field of a record.
#[derive(Clone)]
pub(crate) struct Element {
    /// Where the first value starts in the element.
    pub(crate) offset: usize,
    /// The length and stride of each axis within the element.
    pub(crate) inner: Vec<(usize, usize)>,
    /// The stored size of one value.
    pub(crate) bytes: usize,
    pub(crate) meaning: Meaning,
}

/// An [`Element`] as the cells see it: numbers, or the bytes of what is assembled later.
#[derive(Clone)]
pub(crate) struct Part {
    pub(crate) field: Field,
    pub(crate) offset: usize,
    pub(crate) inner: Vec<(usize, usize)>,
    pub(crate) bytes: usize,
    pub(crate) conversion: Conversion,
    /// How many axes of the view, after the rows, have one index and are no axes of `field`.
    pub(crate) fixed_axes: usize,
}

impl Element {
    /// An element that is one value.
    pub(crate) fn whole(bytes: usize, meaning: Meaning) -> Self {
        Self { offset: 0, inner: Vec::new(), bytes, meaning }
    }

    /// The kind of a row that has elements in `row_shape`.
    pub(crate) fn kind(&self, row_shape: &[usize]) -> Kind {
        let axes = row_shape.iter().copied().chain(self.inner.iter().map(|&(len, _)| len));
        match &self.meaning {
            Meaning::Number(dtype, _) => Kind::Dense(*dtype, axes.collect()),
            Meaning::Assembled(assemble) => {
                axes.fold(assemble.kind(), |kind, _| Kind::Ragged(kind.into()))
            }
        }
    }

    pub(crate) fn part(&self, name: &str, row_shape: &[usize]) -> Result<Part> {
        let mut inner = self.inner.clone();
        let (dtype, bytes, conversion) = match &self.meaning {
            Meaning::Number(dtype, conversion) => (*dtype, self.bytes, conversion.clone()),
            Meaning::Assembled(_) => {
                inner.push((self.bytes, 1));
                (DType::U8, 1, Conversion::default())
            }
        };
        let shape = row_shape.iter().copied().chain(inner.iter().map(|&(len, _)| len));
        let shape: batchwell_column::Shape = shape.collect();
        Dense::bytes_for(dtype, &shape)?;
        let field = Field::new(name, Kind::Dense(dtype, shape));
        Ok(Part { field, offset: self.offset, inner, bytes, conversion, fixed_axes: 0 })
    }

    /// The numbers in elements of `stride` bytes, with no copy where they are stored as served.
    pub(crate) fn numbers_from(&self, stored: Buffer, stride: usize) -> Result<Dense> {
        let count = stored.len() / stride;
        match &self.meaning {
            Meaning::Number(dtype, conversion)
                if conversion.is_identity() && self.inner.is_empty() && self.bytes == stride =>
            {
                Dense::new(*dtype, count, &[], stored)
            }
            _ => self.extract(&stored, count, stride),
        }
    }

    /// The numbers, or the bytes to assemble, of `count` elements of `stride` bytes in memory.
    pub(crate) fn extract(&self, stored: &[u8], count: usize, stride: usize) -> Result<Dense> {
        let part = self.part("", &[])?;
        let Kind::Dense(dtype, shape) = &part.field.kind else { unreachable!("parts are dense") };
        let mut values = Dense::blank(*dtype, count, shape, &Buffers::unpooled())?;
        let dims = std::iter::once((count, stride)).chain(part.inner.iter().copied());
        let mover =
            Mover { from_bytes: part.bytes, to_bytes: dtype.size(), conversion: &part.conversion };
        if !values.bytes().is_empty() {
            mover.copy(&Dim::packing(dims), &stored[part.offset..], values.bytes_mut())?;
        }
        Ok(values)
    }
}
