//! Builds a column one value at a time.

use batchwell_column::{
    Buffer, Column, DType, Dense, Error, Kind, Offsets, Ragged, Result, Sparse, Strings, Values,
    error,
};

use super::Sighting;

/// Returns `dtype` if text is parsed straight into it. That keeps integers exact, and lets an error
/// name its row.
pub(super) fn parsed_as(dtype: DType) -> Option<DType> {
    (dtype.is_integer() || dtype == DType::F32).then_some(dtype)
}

/// The warning for a column that cannot be floats, since an integer in it would lose digits.
pub(super) fn integer_among_floats(name: &str, seen: &Sighting, served_as: &str) -> String {
    format!(
        "{name:?} has fractions, and on {seen} an integer that float64 would round, so it is served as {served_as}; \
         types={{{name:?}: \"float64\"}} rounds it, and \"str\" silences this"
    )
}

pub(super) struct Cells {
    kind: Kind,
    data: Vec<u8>,
    /// The end offset of each string or sparse row.
    ends: Offsets,
    indices: Vec<i32>,
    /// The end offsets of the lists at each depth, outermost first.
    lists: Vec<Offsets>,
    missing: Vec<usize>,
}

impl Cells {
    pub(super) fn new(kind: &Kind, rows: usize) -> Self {
        let (mut lists, mut inner) = (Vec::new(), kind);
        while let Kind::Ragged(items) = inner {
            lists.push(Offsets::with_capacity(rows));
            inner = items;
        }
        let (data, ends) = (
            Vec::with_capacity(8 * rows),
            Offsets::with_capacity(if inner.dense_bytes().is_some() { 0 } else { rows }),
        );
        Self { kind: inner.clone(), data, ends, indices: Vec::new(), lists, missing: Vec::new() }
    }

    #[inline]
    pub(super) fn push<T: bytemuck::Pod>(&mut self, value: T) {
        self.data.extend_from_slice(bytemuck::bytes_of(&value));
    }

    /// Returns `None` if the integer type `dtype` cannot hold `value`.
    #[inline]
    pub(super) fn push_integer(&mut self, value: i128, dtype: DType) -> Option<()> {
        match dtype {
            DType::I8 => self.push(i8::try_from(value).ok()?),
            DType::I16 => self.push(i16::try_from(value).ok()?),
            DType::I32 => self.push(i32::try_from(value).ok()?),
            DType::U8 => self.push(u8::try_from(value).ok()?),
            DType::U16 => self.push(u16::try_from(value).ok()?),
            DType::U32 => self.push(u32::try_from(value).ok()?),
            DType::U64 => self.push(u64::try_from(value).ok()?),
            _ => self.push(i64::try_from(value).ok()?),
        }
        Some(())
    }

    /// Returns `None` if `value` overflows `dtype`, which is float32 or float64.
    #[inline]
    pub(super) fn push_float(&mut self, value: f64, dtype: DType) -> Option<()> {
        match dtype {
            DType::F32 => {
                self.push(Some(value as f32).filter(|near| near.is_finite() || !value.is_finite())?)
            }
            _ => self.push(value),
        }
        Some(())
    }

    #[inline]
    pub(super) fn push_text(&mut self, text: &[u8]) {
        self.data.extend_from_slice(text);
        self.ends.push(text.len());
    }

    #[inline]
    pub(super) fn push_index(&mut self, index: i32) {
        self.indices.push(index);
    }

    pub(super) fn end_sparse_row(&mut self) {
        self.ends.push(self.indices.len() - self.ends.items());
    }

    #[inline]
    pub(super) fn end_list(&mut self, depth: usize, items: usize) {
        self.lists[depth].push(items);
    }

    /// Adds a placeholder for a missing value. `row` is the number of the new row.
    pub(super) fn push_missing(&mut self, row: usize) {
        self.missing.push(row);
        match (self.lists.first_mut(), self.kind.dtype()) {
            (Some(rows), _) => rows.push(0),
            (None, Some(dtype)) => self.data.extend(dtype.missing_value()),
            (None, None) => self.ends.push(0),
        }
    }

    fn column(self) -> Result<Column> {
        let data = Buffer::copy_of(&self.data);
        let numbers = |dtype: DType, shape: &[usize], data: Buffer| {
            Dense::new(dtype, data.len() / Dense::bytes_for(dtype, shape)?.max(1), shape, data)
        };
        let mut values: Values = match &self.kind {
            Kind::Dense(dtype, shape) => numbers(*dtype, shape, data)?.into(),
            Kind::Sparse(dtype, width) => Sparse::new(
                self.ends,
                Dense::from_slice(&self.indices),
                numbers(*dtype, &[], data)?,
                *width,
            )?
            .into(),
            _ => Strings::new(self.ends, data)?
                .into_text()
                .map_err(|_| error!(Format, reason = NotUtf8, "it is no longer UTF-8"))?
                .into(),
        };
        for offsets in self.lists.into_iter().rev() {
            values = Ragged::new(offsets, values)?.into();
        }
        let missing = (!self.missing.is_empty()).then(|| {
            let mut flags = vec![false; values.rows()];
            self.missing.iter().for_each(|&row| flags[row] = true);
            Dense::from_flags(&flags)
        });
        Ok(Column { values, missing })
    }

    /// Finishes the columns, in the form that [`super::Parse::parse`] returns.
    pub(super) fn finish(all: Vec<Self>) -> Result<Vec<Column>, (usize, Error)> {
        all.into_iter().map(|cells| cells.column().map_err(|failure| (0, failure))).collect()
    }
}
