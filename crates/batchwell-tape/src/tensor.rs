//! Dense arrays of any rank, whose clones share their memory.

use std::{borrow::Cow, fmt, sync::Arc};

use batchwell_column::{
    Buffer, Buffers, Cast, DType, Dense, Result, Scalar, Shape, ensure, error, text,
};

/// A dense array in C order.
#[derive(Clone, Debug, PartialEq)]
pub struct Tensor {
    pub(crate) dtype: DType,
    pub(crate) shape: Shape,
    /// Whether it is a plain number, which takes the type of what it is combined with.
    pub(crate) is_weak: bool,
    data: Arc<Buffer>,
}

/// Runs `$body` with `$T` as the Rust type of a [`DType`] that is float32, or else float64.
macro_rules! with_float {
    ($dtype:expr, $T:ident => $body:expr) => {
        if $dtype == batchwell_column::DType::F32 {
            type $T = f32;
            $body
        } else {
            type $T = f64;
            $body
        }
    };
}
pub(crate) use with_float;

impl Tensor {
    /// An array over `data`.
    pub fn new(dtype: DType, shape: &[usize], data: Buffer) -> Result<Self> {
        let fits = Dense::bytes_for(dtype, shape)? == data.len();
        ensure!(fits, Value, "{} bytes are not {dtype} {}", data.len(), text::shape(shape));
        Ok(Self { dtype, shape: shape.into(), is_weak: false, data: data.into() })
    }

    /// A copy of `values`.
    pub fn of<T: Scalar>(shape: &[usize], values: &[T]) -> Result<Self> {
        Self::new(T::DTYPE, shape, Buffer::copy_of(bytemuck::cast_slice(values)))
    }

    /// A plain number, which takes the type of what it is combined with.
    pub fn weak<T: Scalar>(value: T) -> Self {
        let data = Buffer::copy_of(bytemuck::bytes_of(&value)).into();
        Self { dtype: T::DTYPE, shape: Shape::new(), is_weak: true, data }
    }

    /// The same value as a plain number, if it has no axes.
    pub fn weakened(self) -> Self {
        Self { is_weak: self.shape.is_empty(), ..self }
    }

    /// An array whose values `fill` writes, every one.
    pub(crate) fn filled<T: bytemuck::Pod>(
        dtype: DType,
        shape: &[usize],
        from: &Buffers,
        fill: impl FnOnce(&mut [T]) -> Result<()>,
    ) -> Result<Self> {
        let bytes = Dense::bytes_for(dtype, shape)?;
        let mut data = from.get(bytes)?;
        fill(bytemuck::cast_slice_mut(&mut data))?;
        Self::new(dtype, shape, data)
    }

    /// Zeros, and then what `change` makes of them.
    pub(crate) fn from_zeros<T: bytemuck::Pod>(
        dtype: DType,
        shape: &[usize],
        from: &Buffers,
        change: impl FnOnce(&mut [T]) -> Result<()>,
    ) -> Result<Self> {
        Self::filled(dtype, shape, from, |values| {
            bytemuck::fill_zeroes(values);
            change(values)
        })
    }

    /// An array of zeros.
    pub fn zeros(dtype: DType, shape: &[usize]) -> Result<Self> {
        Self::new(dtype, shape, Buffer::zeroed(Dense::bytes_for(dtype, shape)?)?)
    }

    /// The type of the values.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// Whether it came from [`Tensor::weak`].
    pub fn is_weak(&self) -> bool {
        self.is_weak
    }

    pub(crate) fn len(&self) -> usize {
        self.data.len() / self.dtype.size()
    }

    /// The values as bytes.
    pub fn bytes(&self) -> &[u8] {
        &self.data
    }

    /// The values, which the caller knows to be of this type.
    pub(crate) fn values<T: bytemuck::Pod>(&self) -> &[T] {
        bytemuck::cast_slice(&self.data)
    }

    /// Likewise, to write to. They are copied first if they are shared.
    pub(crate) fn values_mut<T: bytemuck::Pod>(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut Arc::make_mut(&mut self.data)[..])
    }

    /// The values as type `T`, with no copy if they are that already.
    pub fn to<T: Scalar>(&self) -> Result<Cow<'_, [T]>> {
        if self.dtype == T::DTYPE {
            return Ok(self.values().into());
        }
        let mut values = vec![T::zeroed(); self.len()];
        Cast::between(self.dtype, T::DTYPE)?
            .apply(&self.data, bytemuck::cast_slice_mut(&mut values))?;
        Ok(values.into())
    }

    /// The values as whole numbers. `what` names them in a message.
    pub(crate) fn integers(&self, what: &str) -> Result<Cow<'_, [i64]>> {
        ensure!(
            self.dtype.is_integer() || self.dtype == DType::Bool,
            Type,
            "{what} must be integers, not {}; use astype",
            self.dtype
        );
        self.to()
    }

    /// The only value.
    pub fn number(&self) -> Result<f64> {
        ensure!(self.len() == 1, Value, "one number is needed, not {self}");
        Ok(self.to::<f64>()?[0])
    }

    /// The only value, as a count of things.
    pub(crate) fn count(&self) -> Result<usize> {
        let count = self
            .integers("counts")?
            .first()
            .filter(|_| self.len() == 1)
            .and_then(|&count| count.try_into().ok());
        count.ok_or_else(|| error!(Value, "a count must be one integer, and at least 0"))
    }

    /// The same values as another type. One that does not fit is an error.
    pub fn cast(&self, dtype: DType, from: &Buffers) -> Result<Self> {
        if dtype == self.dtype {
            return Ok(Self { is_weak: false, ..self.clone() });
        }
        let cast = Cast::between(self.dtype, dtype)?;
        Self::filled(dtype, &self.shape, from, |bytes| cast.apply(&self.data, bytes))
    }

    /// The same values in another shape.
    pub fn reshaped(&self, shape: &[usize]) -> Result<Self> {
        let fits = Dense::bytes_for(self.dtype, shape)? == self.data.len();
        ensure!(fits, Value, "it cannot take the shape {}", text::shape(shape));
        Ok(Self { shape: shape.into(), is_weak: false, ..self.clone() })
    }

    /// The number of rows, and of values in each.
    pub(crate) fn rows(&self) -> Result<(usize, usize)> {
        let (rows, rest) =
            self.shape.split_first().ok_or_else(|| error!(Value, "a single number has no rows"))?;
        Ok((*rows, rest.iter().product()))
    }

    /// The same shape with another number of rows.
    pub(crate) fn shape_with_rows(&self, rows: usize) -> Shape {
        [rows].into_iter().chain(self.shape.iter().skip(1).copied()).collect()
    }

    /// A column, which has one row if this has no axes. Shared values are copied.
    pub fn into_dense(self) -> Result<Dense> {
        let (rows, rest) = self.shape.split_first().unwrap_or((&1, &[]));
        Dense::new(self.dtype, *rows, rest, Arc::unwrap_or_clone(self.data))
    }
}

impl From<Dense> for Tensor {
    fn from(dense: Dense) -> Self {
        Self {
            dtype: dense.dtype(),
            shape: dense.shape().into(),
            is_weak: false,
            data: dense.into_buffer().into(),
        }
    }
}

impl fmt::Display for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.dtype, text::shape(&self.shape))
    }
}

/// The axis that `axis` names among `rank`, where a negative one counts back.
pub(crate) fn axis_of(axis: i64, rank: usize) -> Result<usize> {
    let found = usize::try_from(if axis < 0 { axis + rank as i64 } else { axis }).ok();
    found.filter(|&found| found < rank).ok_or_else(|| error!(Value, "there is no axis {axis}"))
}

/// Likewise for several, which must differ.
pub(crate) fn axes_of(axes: &[i64], rank: usize) -> Result<Shape> {
    let found: Shape = axes.iter().map(|&axis| axis_of(axis, rank)).collect::<Result<_>>()?;
    ensure!(
        (0..found.len()).all(|nth| !found[..nth].contains(&found[nth])),
        Value,
        "an axis is named twice in {axes:?}"
    );
    Ok(found)
}

/// The shape that all of `shapes` stretch to, as in NumPy.
pub(crate) fn broadcast<'a>(shapes: impl Iterator<Item = &'a [usize]>) -> Result<Shape> {
    let mut all = Shape::new();
    for shape in shapes {
        all.insert_many(0, std::iter::repeat_n(1, shape.len().saturating_sub(all.len())));
        for (joint, &own) in all.iter_mut().rev().zip(shape.iter().rev()) {
            ensure!(
                own == *joint || own == 1 || *joint == 1,
                Value,
                "the shapes do not broadcast, since {joint} is not {own}"
            );
            *joint = if own == 1 { *joint } else { own };
        }
    }
    Ok(all)
}

/// The type that holds all of these, each with whether it is weak. Half floats count as float32.
pub(crate) fn promote(types: impl Iterator<Item = (DType, bool)>) -> Result<DType> {
    let mut joint: [Option<DType>; 2] = [None; 2];
    for (dtype, is_weak) in types {
        let dtype = if matches!(dtype, DType::F16 | DType::BF16) { DType::F32 } else { dtype };
        let is_real = dtype.is_integer() || dtype.is_float() || dtype == DType::Bool;
        ensure!(is_real, Type, "it takes real numbers, not {dtype}; use astype");
        let known = &mut joint[usize::from(is_weak)];
        *known =
            Some(
                known
                    .map_or(Some(dtype), |known| known.common(dtype))
                    .unwrap_or(if dtype.is_float() { DType::F64 } else { DType::I64 }),
            );
    }
    Ok(match joint {
        [Some(strong), Some(weak)] if weak.is_float() => float_for(strong),
        [Some(DType::Bool), Some(weak)] => weak,
        [strong, weak] => strong.or(weak).unwrap_or(DType::Bool),
    })
}

/// The float that holds every value of a real type, as far as one does.
pub(crate) fn float_for(dtype: DType) -> DType {
    if dtype.size() <= 2 || dtype == DType::F32 { DType::F32 } else { DType::F64 }
}

/// The float in which these are combined.
pub(crate) fn common_float(tensors: &[&Tensor]) -> Result<DType> {
    promote(tensors.iter().map(|tensor| (tensor.dtype, tensor.is_weak))).map(float_for)
}
