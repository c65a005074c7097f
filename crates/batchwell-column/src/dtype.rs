//! The types of single values, named as NumPy names them.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{Error, Result, error};

/// The stored value of a missing time.
pub const NOT_A_TIME: i64 = i64::MIN;

/// The unit of a time, as in NumPy's `datetime64[unit]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[expect(missing_docs)]
pub enum TimeUnit {
    Years,
    Months,
    Weeks,
    Days,
    Hours,
    Minutes,
    Seconds,
    Milliseconds,
    Microseconds,
    Nanoseconds,
}

impl TimeUnit {
    const CODES: [(Self, &str); 10] = [
        (Self::Years, "Y"),
        (Self::Months, "M"),
        (Self::Weeks, "W"),
        (Self::Days, "D"),
        (Self::Hours, "h"),
        (Self::Minutes, "m"),
        (Self::Seconds, "s"),
        (Self::Milliseconds, "ms"),
        (Self::Microseconds, "us"),
        (Self::Nanoseconds, "ns"),
    ];

    /// NumPy's code for the unit.
    pub fn code(self) -> &'static str {
        Self::CODES[self as usize].1
    }

    /// Reads a code in brackets, such as `[ns]`.
    pub fn from_brackets(text: &str) -> Option<Self> {
        let code = text.strip_prefix('[')?.strip_suffix(']')?;
        Self::CODES.iter().find(|(_, known)| *known == code).map(|(unit, _)| *unit)
    }

    /// The length of the unit, where it has a fixed one.
    pub fn nanoseconds(self) -> Option<i64> {
        const SECOND: i64 = 1_000_000_000;
        Some(match self {
            Self::Years | Self::Months => return None,
            Self::Weeks => 604_800 * SECOND,
            Self::Days => 86_400 * SECOND,
            Self::Hours => 3_600 * SECOND,
            Self::Minutes => 60 * SECOND,
            Self::Seconds => SECOND,
            Self::Milliseconds => 1_000_000,
            Self::Microseconds => 1_000,
            Self::Nanoseconds => 1,
        })
    }
}

/// The type of one value of a dense array.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
#[expect(missing_docs)]
pub enum DType {
    Bool,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F16,
    F32,
    F64,
    Complex64,
    Complex128,
    /// A 64-bit count of units since 1970.
    DateTime(TimeUnit),
    /// A 64-bit count of units.
    TimeDelta(TimeUnit),
    /// The upper half of a float32. Only a tape makes it.
    BF16,
}

impl DType {
    /// Every type but the times, with its name and NumPy's letter for its kind.
    const NUMBERS: [(Self, &str, char); 14] = [
        (Self::Bool, "bool", 'b'),
        (Self::I8, "int8", 'i'),
        (Self::I16, "int16", 'i'),
        (Self::I32, "int32", 'i'),
        (Self::I64, "int64", 'i'),
        (Self::U8, "uint8", 'u'),
        (Self::U16, "uint16", 'u'),
        (Self::U32, "uint32", 'u'),
        (Self::U64, "uint64", 'u'),
        (Self::F16, "float16", 'f'),
        (Self::F32, "float32", 'f'),
        (Self::F64, "float64", 'f'),
        (Self::Complex64, "complex64", 'c'),
        (Self::Complex128, "complex128", 'c'),
    ];

    /// The type with NumPy's kind letter (`b`, `i`, `u`, `f` or `c`) and this size in bytes.
    pub fn from_letter(letter: char, size: usize) -> Option<Self> {
        let found = Self::NUMBERS.iter().find(|(t, _, l)| *l == letter && t.size() == size);
        found.map(|(dtype, ..)| *dtype)
    }

    /// Bytes in one value.
    pub fn size(self) -> usize {
        match self {
            Self::Bool | Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 | Self::F16 | Self::BF16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 | Self::Complex64 => 8,
            Self::DateTime(_) | Self::TimeDelta(_) => 8,
            Self::Complex128 => 16,
        }
    }

    /// Whether this is a signed or unsigned integer.
    pub fn is_integer(self) -> bool {
        use DType::*;
        matches!(self, I8 | I16 | I32 | I64 | U8 | U16 | U32 | U64)
    }

    /// Whether this is a real floating-point number.
    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::BF16 | Self::F32 | Self::F64)
    }

    /// The bytes of what stands in for a missing value: NaN, NaT or zero.
    pub fn missing_value(self) -> Vec<u8> {
        match self {
            Self::F16 => half::f16::NAN.to_le_bytes().into(),
            Self::F32 => f32::NAN.to_le_bytes().into(),
            Self::F64 => f64::NAN.to_le_bytes().into(),
            Self::DateTime(_) | Self::TimeDelta(_) => NOT_A_TIME.to_le_bytes().into(),
            _ => vec![0; self.size()],
        }
    }

    /// NumPy's letter for the kind of a number.
    pub(crate) fn letter(self) -> Option<char> {
        Self::NUMBERS.iter().find(|known| known.0 == self).map(|known| known.2)
    }

    /// The type of each half of a complex number.
    pub fn complex_part(self) -> Option<Self> {
        match self {
            Self::Complex64 => Some(Self::F32),
            Self::Complex128 => Some(Self::F64),
            _ => None,
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::DateTime(unit) => write!(f, "datetime64[{}]", unit.code()),
            Self::TimeDelta(unit) => write!(f, "timedelta64[{}]", unit.code()),
            Self::BF16 => f.write_str("bfloat16"),
            _ => f.write_str(Self::NUMBERS.iter().find(|(t, ..)| t == self).map_or("", |n| n.1)),
        }
    }
}

impl FromStr for DType {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let unit = |prefix| name.strip_prefix(prefix).and_then(TimeUnit::from_brackets);
        let number = Self::NUMBERS.iter().find(|(_, known, _)| *known == name);
        number
            .map(|(dtype, ..)| *dtype)
            .or_else(|| unit("datetime64").map(Self::DateTime))
            .or_else(|| unit("timedelta64").map(Self::TimeDelta))
            .ok_or_else(|| {
                let known = Self::NUMBERS.map(|(_, name, _)| name).join(", ");
                error!(Value, "{name:?} is not a known type; use one of {known}")
            })
    }
}

/// A Rust type that holds one value of a [`DType`].
pub trait Scalar: bytemuck::Pod + PartialOrd + fmt::Debug + fmt::Display + Send + Sync {
    /// The matching type.
    const DTYPE: DType;
}

macro_rules! scalars {
    ($($rust:ty => $dtype:ident),*) => {
        $(impl Scalar for $rust { const DTYPE: DType = DType::$dtype; })*
    };
}
scalars!(i8 => I8, i16 => I16, i32 => I32, i64 => I64, u8 => U8, u16 => U16, u32 => U32, u64 => U64,
    half::f16 => F16, half::bf16 => BF16, f32 => F32, f64 => F64);
