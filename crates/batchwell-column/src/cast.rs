//! Casts between numeric types that refuse to wrap around or overflow.

use half::{bf16, f16};

use crate::{Conversion, Convert, DType, NOT_A_TIME, Result, Scalar, bail, error, map_scalars};

/// A cast. It rounds floats, and cuts the fraction off on the way to an integer, as NumPy does.
/// A value outside the new type's range is an error, where NumPy would wrap it or make it infinite.
pub struct Cast {
    from: DType,
    to: DType,
    run: fn(&[u8], &mut [u8]) -> Result<()>,
}

/// Picks `$body` with `$T` bound to the Rust type of a real number's `DType`.
macro_rules! with_number {
    ($dtype:expr, $T:ident => $body:expr) => {
        with_number!($dtype, $T => $body; I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16,
            U32 u32, U64 u64, F16 f16, BF16 bf16, F32 f32, F64 f64)
    };
    ($dtype:expr, $T:ident => $body:expr; $($name:ident $rust:ty),*) => {
        match $dtype {
            $(DType::$name => { type $T = $rust; $body })*
            _ => None,
        }
    };
}

impl Cast {
    /// The conversion from one type to another.
    pub fn between(from: DType, to: DType) -> Result<Conversion> {
        type Run = fn(&[u8], &mut [u8]) -> Result<()>;
        if from == to {
            return Ok(Conversion::default());
        }
        let real = if from == DType::Bool { DType::U8 } else { from };
        let run: Option<Run> = match (from, to) {
            (DType::DateTime(a), DType::DateTime(b))
            | (DType::TimeDelta(a), DType::TimeDelta(b)) => {
                match a.nanoseconds().zip(b.nanoseconds()) {
                    Some((a, b)) => return Ok(Conversion::of(Rescale { from: a, to: b })),
                    None => None,
                }
            }
            (DType::DateTime(_) | DType::TimeDelta(_), DType::I64)
            | (DType::I64, DType::DateTime(_) | DType::TimeDelta(_)) => Some(cast::<i64, i64>),
            (DType::Complex64, DType::Complex128) => Some(cast::<f32, f64>),
            (DType::Complex128, DType::Complex64) => Some(cast::<f64, f32>),
            (_, DType::Bool) => with_number!(real, A => Some(nonzero::<A> as Run)),
            _ => with_number!(real, A => with_number!(to, B => Some(cast::<A, B> as Run))),
        };
        let run = run.ok_or_else(|| error!(Type, "{from} cannot be cast to {to}"))?;
        Ok(Conversion::of(Self { from, to, run }))
    }
}

impl Convert for Cast {
    fn sizes(&self) -> (usize, usize) {
        (self.from.size(), self.to.size())
    }

    fn convert(&self, from: &[u8], to: &mut [u8]) -> Result<()> {
        (self.run)(from, to)
    }
}

/// A number in the widest type of its family. The match on it folds away in each cast.
#[derive(Clone, Copy)]
enum Wide {
    Signed(i64),
    Unsigned(u64),
    Float(f64),
}

trait Number: Scalar {
    fn widen(self) -> Wide;
    /// The nearest value, and whether `wide` was in range.
    fn narrow(wide: Wide) -> (Self, bool);
}

macro_rules! integers {
    ($($family:ident $rust:ty),*) => {$(
        impl Number for $rust {
            #[inline(always)]
            fn widen(self) -> Wide {
                Wide::$family(self.into())
            }

            #[inline(always)]
            fn narrow(wide: Wide) -> (Self, bool) {
                match wide {
                    Wide::Signed(value) => (value as Self, Self::try_from(value).is_ok()),
                    Wide::Unsigned(value) => (value as Self, Self::try_from(value).is_ok()),
                    Wide::Float(value) => {
                        let range = Self::MIN as f64..Self::MAX as f64 + 1.0;
                        (value as Self, range.contains(&value.trunc()))
                    }
                }
            }
        }
    )*};
}
integers!(Signed i8, Signed i16, Signed i32, Signed i64);
integers!(Unsigned u8, Unsigned u16, Unsigned u32, Unsigned u64);

macro_rules! floats {
    ($($rust:ty: $value:ident => $narrow:expr),*) => {$(
        impl Number for $rust {
            #[inline(always)]
            fn widen(self) -> Wide {
                Wide::Float(self.into())
            }

            #[inline(always)]
            fn narrow(wide: Wide) -> (Self, bool) {
                let (near, was_finite) = match wide {
                    Wide::Signed($value) => ($narrow, true),
                    Wide::Unsigned($value) => ($narrow, true),
                    Wide::Float($value) => ($narrow, $value.is_finite()),
                };
                (near, near.is_finite() || !was_finite)
            }
        }
    )*};
}
floats!(f16: value => f16::from_f32(rounded_to_odd(value as f64)), bf16: value => bf16::from_f32(rounded_to_odd(value as f64)), f32: value => value as f32, f64: value => value as f64);

/// `f16::from_f64` rounds twice on some CPUs. Rounding to odd on the way makes that harmless.
#[inline(always)]
fn rounded_to_odd(value: f64) -> f32 {
    let near = value as f32;
    if f64::from(near) == value || !near.is_finite() {
        return near;
    }
    let toward_zero = near.to_bits() - u32::from(f64::from(near).abs() > value.abs());
    f32::from_bits(toward_zero | 1)
}

fn cast<A: Number, B: Number>(from: &[u8], to: &mut [u8]) -> Result<()> {
    let mut all_fit = true;
    map_scalars(from, to, |value: A| {
        let (near, fits) = B::narrow(value.widen());
        all_fit &= fits;
        near
    });
    let mut values = from.chunks_exact(size_of::<A>()).map(bytemuck::pod_read_unaligned::<A>);
    if !all_fit && let Some(value) = values.find(|value| !B::narrow(value.widen()).1) {
        bail!(Value, "the value {value:?} does not fit {}; cast to a type that holds it", B::DTYPE);
    }
    Ok(())
}

fn nonzero<A: Number>(from: &[u8], to: &mut [u8]) -> Result<()> {
    map_scalars(from, to, |value: A| u8::from(value != A::zeroed()));
    Ok(())
}

/// Changes the unit of times, given as nanoseconds in each unit.
struct Rescale {
    from: i64,
    to: i64,
}

impl Convert for Rescale {
    fn sizes(&self) -> (usize, usize) {
        (8, 8)
    }

    fn convert(&self, from: &[u8], to: &mut [u8]) -> Result<()> {
        let mut unfit = None;
        map_scalars(from, to, |time: i64| {
            if time == NOT_A_TIME {
                return time;
            }
            let scaled = (i128::from(time) * i128::from(self.from)).div_euclid(self.to.into());
            i64::try_from(scaled).unwrap_or_else(|_| *unfit.insert(time))
        });
        unfit.map_or(Ok(()), |time| Err(error!(Value, "the time {time} does not fit the new unit")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Dense;

    #[test]
    fn casts_keep_values_or_refuse() {
        assert_eq!(Dense::from_slice(&[-1.9f32, 127.9]).to_vec::<i8>().unwrap(), [-1, 127]);
        assert_eq!(Dense::from_slice(&[u64::MAX]).to_vec::<f32>().unwrap(), [u64::MAX as f32]);
        assert!(Dense::from_slice(&[f64::INFINITY]).to_vec::<f32>().unwrap()[0].is_infinite());
        for unfit in [f64::NAN, 9.3e18, -9.3e18] {
            assert!(Dense::from_slice(&[0.0, unfit]).to_vec::<i64>().is_err());
        }
        assert!(Dense::from_slice(&[70_000]).to_vec::<f16>().is_err());
        let error = Dense::from_slice(&[1i32, -5]).to_vec::<u32>().unwrap_err();
        assert!(error.to_string().contains("-5 does not fit uint32"));
    }

    #[test]
    fn halves_are_rounded_once() {
        let just_above_a_tie = 1.0 + 2f64.powi(-11) + 2f64.powi(-40);
        assert_eq!(f16::from_f32(rounded_to_odd(just_above_a_tie)).to_f64(), 1.0 + 2f64.powi(-10));
    }
}
