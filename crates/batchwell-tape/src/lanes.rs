//! The three types that arithmetic is done in.

use std::ops::{Add, AddAssign, Div, Mul, Neg, Sub};

use batchwell_column::{DType, Scalar};

/// A type that element-wise functions are computed in. Booleans are 0 and 1 in it.
pub(crate) trait Lane: Scalar + Default {}

impl Lane for i64 {}
impl Lane for f32 {}
impl Lane for f64 {}

/// The lane for values of a type.
pub(crate) fn lane_of(dtype: DType) -> DType {
    if dtype.is_float() { crate::tensor::float_for(dtype) } else { DType::I64 }
}

/// Runs `$body` with `$T` as the Rust type of a lane.
macro_rules! with_lane {
    ($dtype:expr, $T:ident => $body:expr) => {
        if $dtype == batchwell_column::DType::I64 {
            type $T = i64;
            $body
        } else {
            crate::tensor::with_float!($dtype, $T => $body)
        }
    };
}
pub(crate) use with_lane;

/// float32 or float64.
pub(crate) trait Float:
    Lane
    + Into<f64>
    + Add<Output = Self>
    + AddAssign
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
{
    fn of(value: f64) -> Self;
    fn exponential(self) -> Self;
    fn logarithm(self) -> Self;
}

impl Float for f64 {
    #[inline(always)]
    fn of(value: f64) -> Self {
        value
    }

    fn exponential(self) -> Self {
        libm::exp(self)
    }

    fn logarithm(self) -> Self {
        libm::log(self)
    }
}

/// ln 2 in two parts. The first has so few bits that a whole multiple of it is exact.
const LN_2: [f32; 2] = [355.0 / 512.0, (std::f64::consts::LN_2 - 355.0 / 512.0) as f32];

/// These have no branch and no call, so that loops over them become vector instructions.
impl Float for f32 {
    #[inline(always)]
    fn of(value: f64) -> Self {
        value as Self
    }

    /// A power of two times a Taylor series.
    #[inline(always)]
    fn exponential(self) -> Self {
        // Adding this leaves the nearest integer in the low bits.
        const ROUNDING: f32 = 12_582_912.0;
        let x = self.clamp(-104.0, 89.0);
        let shifted = x * std::f32::consts::LOG2_E + ROUNDING;
        let (whole, power) =
            (shifted - ROUNDING, shifted.to_bits().wrapping_sub(ROUNDING.to_bits()) as i32);
        let rest = x - whole * LN_2[0] - whole * LN_2[1];
        let series = [720.0, 120.0, 24.0, 6.0, 2.0, 1.0, 1.0]
            .iter()
            .fold(1.0 / 5040.0, |sum, factorial| sum * rest + 1.0 / factorial);
        let scale = |power: i32| Self::from_bits((power.wrapping_add(127) as u32) << 23);
        series * scale(power >> 1) * scale(power.wrapping_sub(power >> 1))
    }

    /// The exponent times ln 2, plus the series of 2 artanh((m - 1) / (m + 1)) for the mantissa m.
    #[inline(always)]
    fn logarithm(self) -> Self {
        let (x, lifted) =
            if self < Self::MIN_POSITIVE { (self * 16_777_216.0, 24) } else { (self, 0) };
        let exponent =
            x.to_bits().wrapping_sub(std::f32::consts::FRAC_1_SQRT_2.to_bits()) as i32 >> 23;
        let mantissa = Self::from_bits(x.to_bits().wrapping_sub((exponent as u32) << 23));
        let (ratio, whole) = ((mantissa - 1.0) / (mantissa + 1.0), (exponent - lifted) as Self);
        let series = [7.0, 5.0, 3.0, 1.0]
            .iter()
            .fold(2.0 / 9.0, |sum, odd| sum * (ratio * ratio) + 2.0 / odd);
        let usual = whole * LN_2[0] + (ratio * series + whole * LN_2[1]);
        let unusual = if self == 0.0 {
            Self::NEG_INFINITY
        } else if self < 0.0 {
            Self::NAN
        } else {
            self
        };
        if (self > 0.0) & (self < Self::INFINITY) { usual } else { unusual }
    }
}
