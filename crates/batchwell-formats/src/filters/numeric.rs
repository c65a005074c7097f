//! The filters of numcodecs that change numbers. They follow NumPy's arithmetic.

use batchwell_column::{Cast, DType, Result, ensure, map_scalars};

use super::room;

/// The values that are widened at a time.
const RUN: usize = 4096;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Change {
    /// Each value is stored as its difference from the one before.
    Delta,
    /// `(value - offset) * scale` is stored.
    Scaled { scale: f64, offset: f64 },
    /// The values are stored in another type.
    Cast,
}

/// A change between little-endian numbers. The stored type is no larger than the decoded one.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Numeric {
    change: Change,
    stored: DType,
    decoded: DType,
}

impl Numeric {
    pub(crate) fn new(change: Change, stored: DType, decoded: DType) -> Option<Self> {
        let is_real =
            |dtype: DType| dtype.is_integer() || [DType::F32, DType::F64].contains(&dtype);
        let is_delta_of_floats = matches!(change, Change::Delta) && stored.is_float();
        let fits = is_real(stored) && is_real(decoded) && stored.size() <= decoded.size();
        (fits && (decoded.is_float() || !is_delta_of_floats)).then_some(Self {
            change,
            stored,
            decoded,
        })
    }

    pub(super) fn name(&self) -> &'static str {
        match self.change {
            Change::Delta => "delta",
            Change::Scaled { .. } => "fixedscaleoffset",
            Change::Cast => "astype",
        }
    }

    pub(super) fn undo(&self, from: &[u8], to: &mut [u8]) -> Result<usize> {
        let (Self { change, stored, decoded }, size) = (*self, self.decoded.size());
        ensure!(from.len().is_multiple_of(stored.size()), Format, "it ends within a value");
        let to = room(to, from.len() / stored.size() * size)?;
        let (len, runs) =
            (to.len(), from.chunks(RUN * stored.size()).zip(to.chunks_mut(RUN * size)));
        let (mut wide, mut whole, mut sum) = ([0u64; RUN], 0u64, -0.0);
        for (from, to) in runs {
            let wide: &mut [u8] = bytemuck::cast_slice_mut(&mut wide[..to.len() / size]);
            match change {
                Change::Cast => Cast::between(stored, decoded)?.apply(from, to)?,
                Change::Delta if decoded.is_integer() => {
                    let integers = if stored == DType::U64 { stored } else { DType::I64 };
                    Cast::between(stored, integers)?.apply(from, wide)?;
                    for (step, to) in wide.as_chunks().0.iter().zip(to.chunks_exact_mut(size)) {
                        whole = whole.wrapping_add(u64::from_le_bytes(*step));
                        to.copy_from_slice(&whole.to_le_bytes()[..size]);
                    }
                }
                Change::Delta => {
                    Cast::between(stored, DType::F64)?.apply(from, wide)?;
                    match decoded {
                        DType::F32 => map_scalars(wide, to, |step: f64| {
                            sum = f64::from(sum as f32 + step as f32);
                            sum as f32
                        }),
                        _ => map_scalars(wide, to, |step: f64| {
                            sum += step;
                            sum
                        }),
                    }
                }
                Change::Scaled { scale, offset } => {
                    Cast::between(stored, DType::F64)?.apply(from, wide)?;
                    for value in bytemuck::cast_slice_mut::<u8, f64>(wide) {
                        *value = match stored {
                            DType::F32 => f64::from(*value as f32 / scale as f32 + offset as f32),
                            _ => *value / scale + offset,
                        };
                    }
                    Cast::between(DType::F64, decoded)?.apply(wide, to)?;
                }
            }
        }
        Ok(len)
    }
}
