//! Sparse and ragged rows as dense arrays.

use std::{borrow::Cow, ops::AddAssign};

use crate::{Buffer, Buffers, Cast, DType, Dense, Ragged, Result, Scalar, Sparse, Values, bail};

/// The end of a sequence at which padding is added.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// Before the items.
    Left,
    /// After the items.
    Right,
}

/// `parts` is 2 for complex numbers.
fn scatter<T: Scalar>(
    (rows, row): (&Sparse, usize),
    out: &mut [u8],
    parts: usize,
    add: impl Fn(&mut T, T),
) -> Result<()> {
    let (indices, values) =
        (rows.indices().as_slice::<i32>()?, bytemuck::cast_slice::<u8, T>(rows.data().bytes()));
    out.fill(0);
    let out = bytemuck::cast_slice_mut::<u8, T>(out);
    for part in 0..parts {
        for entry in rows.offsets().row(row) {
            add(&mut out[indices[entry] as usize * parts + part], values[entry * parts + part]);
        }
    }
    Ok(())
}

impl Sparse {
    /// Overwrites `out` with one row as an array. Repeated indices add up, as in SciPy.
    ///
    /// `out` must have the size of a dense row, and be aligned for the type of the values.
    pub fn write_dense_row(&self, row: usize, out: &mut [u8]) -> Result<()> {
        let (dtype, row) = (self.data().dtype(), (self, row));
        match (dtype, dtype.size()) {
            (DType::F16, _) => scatter(row, out, 1, <half::f16 as AddAssign>::add_assign),
            (DType::F32, _) => scatter(row, out, 1, <f32 as AddAssign>::add_assign),
            (DType::F64, _) => scatter(row, out, 1, <f64 as AddAssign>::add_assign),
            (DType::Complex64, _) => scatter(row, out, 2, <f32 as AddAssign>::add_assign),
            (DType::Complex128, _) => scatter(row, out, 2, <f64 as AddAssign>::add_assign),
            (DType::Bool, _) => scatter(row, out, 1, |sum: &mut u8, value| *sum |= value),
            (_, 1) => scatter(row, out, 1, |sum: &mut u8, value| *sum = sum.wrapping_add(value)),
            (_, 2) => scatter(row, out, 1, |sum: &mut u16, value| *sum = sum.wrapping_add(value)),
            (_, 4) => scatter(row, out, 1, |sum: &mut u32, value| *sum = sum.wrapping_add(value)),
            _ => scatter(row, out, 1, |sum: &mut u64, value| *sum = sum.wrapping_add(value)),
        }
    }

    /// The rows as an array. Repeated indices add up, as in SciPy.
    pub fn to_dense(&self, buffers: &Buffers) -> Result<Dense> {
        let (dtype, rows) = (self.data().dtype(), self.offsets().rows());
        let mut out = Dense::blank(dtype, rows, &[self.width()], buffers)?;
        let row_bytes = out.row_bytes().max(1);
        for (row, out) in out.bytes_mut().chunks_mut(row_bytes).enumerate() {
            self.write_dense_row(row, out)?;
        }
        Ok(out)
    }
}

impl Ragged {
    /// The rows as one array of shape `[rows, longest row, ...]`, and a mask that is true for real items.
    ///
    /// Sequences inside the rows are padded too, and each level adds an axis to the array and to the mask.
    /// `value` fills the rest. It is cast to the type of the items, and is an error if it does not fit.
    pub fn padded<T: Scalar>(&self, value: T, side: Side) -> Result<(Dense, Dense)> {
        self.padded_with(&Dense::from_slice(&[value]), side)
    }

    fn padded_with(&self, value: &Dense, side: Side) -> Result<(Dense, Dense)> {
        let buffers = Buffers::unpooled();
        let mut inner_mask = None;
        let items = match self.items() {
            Values::Ragged(inner) => {
                let (items, mask) = inner.padded_with(value, side)?;
                inner_mask = Some(mask);
                Cow::Owned(items)
            }
            Values::Dense(items) => Cow::Borrowed(items),
            Values::Sparse(items) => Cow::Owned(items.to_dense(&buffers)?),
            _ => bail!(Type, "only sequences of numbers can be padded"),
        };
        let (offsets, dtype, item_bytes) = (self.offsets(), items.dtype(), items.row_bytes());
        let rows = offsets.rows();
        let longest = (0..rows).map(|row| offsets.row(row).len()).max().unwrap_or(0);

        // A complex number is padded with `value` as its real part.
        let real = dtype.complex_part().unwrap_or(dtype);
        let mut filler = vec![0; dtype.size()];
        let value = value.converted(&Cast::between(value.dtype(), real)?, real, &buffers)?;
        filler[..real.size()].copy_from_slice(value.bytes());

        let mut padded =
            Dense::blank(dtype, rows, &[&[longest], items.row_shape()].concat(), &buffers)?;
        let out = padded.bytes_mut();
        out.chunks_exact_mut(filler.len()).for_each(|slot| slot.copy_from_slice(&filler));
        let mask_shape =
            [&[longest][..], inner_mask.as_ref().map_or(&[], Dense::row_shape)].concat();
        let flags = inner_mask.as_ref().map_or(1, Dense::row_bytes);
        let mut mask = Buffer::zeroed(Dense::bytes_for(DType::Bool, &[rows, longest, flags])?)?;
        for row in 0..rows {
            let own = offsets.row(row);
            let first = row * longest + if side == Side::Left { longest - own.len() } else { 0 };
            let bytes = &items.bytes()[own.start * item_bytes..own.end * item_bytes];
            out[first * item_bytes..][..bytes.len()].copy_from_slice(bytes);
            let real = &mut mask[first * flags..][..own.len() * flags];
            match &inner_mask {
                Some(inner) => {
                    real.copy_from_slice(&inner.bytes()[own.start * flags..own.end * flags])
                }
                None => real.fill(1),
            }
        }
        Ok((padded, Dense::new(DType::Bool, rows, &mask_shape, mask)?))
    }
}
