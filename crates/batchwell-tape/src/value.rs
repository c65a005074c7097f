//! What flows along a tape: numbers, and the sparse or ragged structure around them.

use std::{fmt, sync::Arc};

use batchwell_column::{
    Buffers, DType, Dense, Offsets, Ragged, Result, Sparse, Values, bail, ensure,
};

use crate::{Tensor, tensor::with_float};

const UNCACHED_BYTES: usize = 8 << 20;

/// Where the stored values of sparse rows are. No place is named twice.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Pattern {
    pub(crate) offsets: Offsets,
    indices: Dense,
    pub(crate) width: usize,
}

impl Pattern {
    pub(crate) fn indices(&self) -> &[i32] {
        bytemuck::cast_slice(self.indices.bytes())
    }

    pub(crate) fn shape(&self) -> [usize; 2] {
        [self.offsets.rows(), self.width]
    }

    /// The row and the place in it of each stored value.
    pub(crate) fn places(&self) -> impl Iterator<Item = (usize, usize)> + '_ {
        let of_row =
            |row| self.indices()[self.offsets.row(row)].iter().map(move |&at| (row, at as usize));
        (0..self.offsets.rows()).flat_map(of_row)
    }

    fn has_repeats(&self) -> bool {
        let repeats = |own: &[i32]| {
            let is_rising =
                own.iter().zip(own.iter().skip(1)).fold(true, |all, (a, b)| all & (a < b));
            !is_rising && {
                let mut sorted = own.to_vec();
                sorted.sort_unstable();
                sorted.windows(2).any(|pair| pair[0] == pair[1])
            }
        };
        (0..self.offsets.rows()).any(|row| repeats(&self.indices()[self.offsets.row(row)]))
    }

    /// Adds up the values at one place, as the dense form would have them.
    fn merged(self, data: Tensor) -> Result<(Self, Tensor)> {
        if !self.has_repeats() {
            return Ok((self, data));
        }
        let mut all: Vec<((usize, usize), f64)> =
            self.places().zip(data.to::<f64>()?.iter().copied()).collect();
        all.sort_by_key(|&(place, _)| place);
        let (mut lengths, mut indices, mut sums) =
            (vec![0; self.offsets.rows()], Vec::new(), Vec::new());
        for alike in all.chunk_by(|a, b| a.0 == b.0) {
            lengths[alike[0].0.0] += 1;
            indices.push(alike[0].0.1 as i32);
            sums.push(alike.iter().map(|(_, value)| value).sum::<f64>());
        }
        let pattern = Self {
            offsets: Offsets::from_lengths(lengths),
            indices: Dense::from_slice(&indices),
            ..self
        };
        Ok((pattern, Tensor::of(&[sums.len()], &sums)?.cast(data.dtype, &Buffers::unpooled())?))
    }
}

/// The structure around some numbers.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Form {
    /// The sequences, outermost first.
    pub(crate) levels: Vec<Arc<Offsets>>,
    pub(crate) sparse: Option<Arc<Pattern>>,
}

impl Form {
    pub(crate) fn is_dense(&self) -> bool {
        self.levels.is_empty() && self.sparse.is_none()
    }

    /// The same structure around other numbers.
    pub(crate) fn around(&self, data: Tensor) -> Value {
        Value { form: self.clone(), data }
    }

    /// The same sequences around dense items.
    pub(crate) fn around_items(&self, items: Tensor) -> Value {
        Value { form: Self { levels: self.levels.clone(), sparse: None }, data: items }
    }
}

/// A dense, sparse or ragged value. Clones share their memory.
#[derive(Clone, Debug, PartialEq)]
pub struct Value {
    pub(crate) form: Form,
    /// The numbers that are stored.
    pub data: Tensor,
}

impl From<Tensor> for Value {
    fn from(data: Tensor) -> Self {
        Self { form: Form::default(), data }
    }
}

impl TryFrom<Values> for Value {
    type Error = batchwell_column::Error;

    fn try_from(values: Values) -> Result<Self> {
        match values {
            Values::Dense(dense) => Ok(Tensor::from(dense).into()),
            Values::Sparse(rows) => {
                let (width, (offsets, indices, data)) = (rows.width(), rows.into_parts());
                let (pattern, data) = Pattern { offsets, indices, width }.merged(data.into())?;
                Ok(Self { form: Form { levels: Vec::new(), sparse: Some(pattern.into()) }, data })
            }
            Values::Ragged(rows) => {
                let (offsets, items) = rows.into_parts();
                let mut value = Self::try_from(items)?;
                value.form.levels.insert(0, offsets.into());
                Ok(value)
            }
            _ => bail!(
                Type,
                suggest = ["types"],
                "a tape takes numbers, and this is text; open it with types={{name: \"category\"}}"
            ),
        }
    }
}

impl Value {
    /// Whether it is a plain array.
    pub fn is_dense(&self) -> bool {
        self.form.is_dense()
    }

    /// The array, if it is one.
    pub fn dense(&self) -> Result<&Tensor> {
        ensure!(
            self.form.levels.is_empty(),
            Type,
            "it takes no ragged value; use padded, or a segment operation"
        );
        self.items()
    }

    /// The array inside any sequences.
    pub(crate) fn items(&self) -> Result<&Tensor> {
        ensure!(self.form.sparse.is_none(), Type, "it takes no sparse value; use to_dense");
        Ok(&self.data)
    }

    /// Likewise, with any sparse rows written out.
    pub(crate) fn dense_items(&self, from: &Buffers) -> Result<Tensor> {
        let Some(pattern) = &self.form.sparse else { return Ok(self.data.clone()) };
        crate::view::with_word!(self.data.dtype, T => Tensor::filled(self.data.dtype, &pattern.shape(), from, |out: &mut [T]| {
            // A large result is written once, from a row that stays in the CPU's cache.
            let mut staged = vec![0; if size_of_val(out) > UNCACHED_BYTES && pattern.width >= 1024 { pattern.width } else { 0 }];
            for (row, out) in out.chunks_exact_mut(pattern.width.max(1)).enumerate() {
                let own = pattern.offsets.row(row);
                let (indices, values) = (&pattern.indices()[own.clone()], &self.data.values()[own]);
                let write = |row: &mut [T]| indices.iter().zip(values).for_each(|(&at, &value)| row[at as usize] = value);
                if staged.is_empty() {
                    out.fill(0);
                    write(out);
                    continue;
                }
                write(&mut staged);
                batchwell_column::copy_uncached(bytemuck::cast_slice(&staged), bytemuck::cast_slice_mut(out));
                indices.iter().for_each(|&at| staged[at as usize] = 0);
            }
            Ok(())
        }))
    }

    /// Whether no number is infinite or NaN.
    pub fn is_finite(&self) -> bool {
        !matches!(self.data.dtype, DType::F32 | DType::F64)
            || with_float!(self.data.dtype, T => self.data.values::<T>().iter().fold(true, |all, value| all & value.is_finite()))
    }

    /// The values as a column. What is shared is copied.
    pub fn into_values(self) -> Result<Values> {
        let data = self.data.into_dense()?;
        let inner = match self.form.sparse.map(Arc::unwrap_or_clone) {
            Some(Pattern { offsets, indices, width }) => {
                Sparse::new(offsets, indices, data, width)?.into()
            }
            None => data.into(),
        };
        let wrap = |items, level| Ok(Ragged::new(Arc::unwrap_or_clone(level), items)?.into());
        self.form.levels.into_iter().rev().try_fold(inner, wrap)
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.form
            .levels
            .iter()
            .try_for_each(|level| write!(f, "{} sequences of ", level.rows()))?;
        match &self.form.sparse {
            Some(pattern) => write!(
                f,
                "sparse {} ({}, {})",
                self.data.dtype,
                pattern.offsets.rows(),
                pattern.width
            ),
            None => self.data.fmt(f),
        }
    }
}
