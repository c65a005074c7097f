//! Rows of one shape and type, end to end in C order.

use smallvec::SmallVec;

use crate::{Buffer, Buffers, Cast, Conversion, DType, Result, Scalar, ensure, error, text};

/// The lengths of some axes.
pub type Shape = SmallVec<[usize; 4]>;

/// An N-dimensional array whose first axis counts rows.
#[derive(Clone, Debug, PartialEq)]
pub struct Dense {
    dtype: DType,
    shape: Shape,
    data: Buffer,
}

impl Dense {
    /// The bytes that an array of this type and shape takes.
    pub fn bytes_for(dtype: DType, shape: &[usize]) -> Result<usize> {
        let bytes = shape.iter().try_fold(dtype.size(), |bytes, &len| bytes.checked_mul(len));
        bytes.ok_or_else(|| error!(Memory, "an array of shape {} is too large", text::shape(shape)))
    }

    /// An array of `rows` rows over `data`.
    pub fn new(dtype: DType, rows: usize, row_shape: &[usize], data: Buffer) -> Result<Self> {
        let shape: Shape = [rows].into_iter().chain(row_shape.iter().copied()).collect();
        let bytes = Self::bytes_for(dtype, &shape)?;
        ensure!(bytes == data.len(), Internal, "an array needs {bytes} bytes, not {}", data.len());
        Ok(Self { dtype, shape, data })
    }

    /// An array whose values the caller goes on to write, every one.
    pub fn blank(dtype: DType, rows: usize, row_shape: &[usize], from: &Buffers) -> Result<Self> {
        let bytes = Self::bytes_for(dtype, row_shape)?.saturating_mul(rows);
        Self::new(dtype, rows, row_shape, from.get(bytes)?)
    }

    /// A one-dimensional copy of `values`.
    pub fn from_slice<T: Scalar>(values: &[T]) -> Self {
        let data = Buffer::copy_of(bytemuck::cast_slice(values));
        Self { dtype: T::DTYPE, shape: Shape::from_slice(&[values.len()]), data }
    }

    /// A one-dimensional array of booleans.
    pub fn from_flags(flags: &[bool]) -> Self {
        Self { dtype: DType::Bool, ..Self::from_slice::<u8>(bytemuck::cast_slice(flags)) }
    }

    /// The same values in another shape.
    pub fn reshaped(self, rows: usize, row_shape: &[usize]) -> Result<Self> {
        Self::new(self.dtype, rows, row_shape, self.data)
    }

    /// The values after `conversion`, which gives values of type `dtype`.
    pub fn converted(&self, conversion: &Conversion, dtype: DType, from: &Buffers) -> Result<Self> {
        let mut converted = Self::blank(dtype, self.rows(), self.row_shape(), from)?;
        conversion.apply(&self.data, &mut converted.data)?;
        Ok(converted)
    }

    /// A copy of the values as type `T`; see [`Cast`].
    pub fn to_vec<T: Scalar>(&self) -> Result<Vec<T>> {
        let mut values = vec![T::zeroed(); self.data.len() / self.dtype.size()];
        Cast::between(self.dtype, T::DTYPE)?
            .apply(&self.data, bytemuck::cast_slice_mut(&mut values))?;
        Ok(values)
    }

    /// The type of the values.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The length of every axis, rows first.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.shape[0]
    }

    /// The shape of one row.
    pub fn row_shape(&self) -> &[usize] {
        &self.shape[1..]
    }

    /// Bytes in one row.
    pub fn row_bytes(&self) -> usize {
        self.row_shape().iter().product::<usize>() * self.dtype.size()
    }

    /// The values as bytes.
    pub fn bytes(&self) -> &[u8] {
        &self.data
    }

    /// The values as bytes to write to.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.data
    }

    /// Gives up the memory.
    pub fn into_buffer(self) -> Buffer {
        self.data
    }

    fn check_type<T: Scalar>(&self) -> Result<()> {
        let stored = match self.dtype {
            DType::Bool => DType::U8,
            DType::DateTime(_) | DType::TimeDelta(_) => DType::I64,
            other => other.complex_part().unwrap_or(other),
        };
        ensure!(stored == T::DTYPE, Type, "the values are {}, not {}", self.dtype, T::DTYPE);
        Ok(())
    }

    /// The values in C order. Booleans are `u8`, times `i64`, and complex numbers pairs of floats.
    pub fn as_slice<T: Scalar>(&self) -> Result<&[T]> {
        self.check_type::<T>().map(|()| bytemuck::cast_slice(&self.data))
    }

    /// Like [`Dense::as_slice`], to write to.
    pub fn as_mut_slice<T: Scalar>(&mut self) -> Result<&mut [T]> {
        self.check_type::<T>().map(|()| bytemuck::cast_slice_mut(&mut self.data))
    }
}
