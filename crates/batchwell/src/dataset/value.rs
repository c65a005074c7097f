//! Single values that can be compared, whatever their types.

use std::cmp::Ordering;

use batchwell_column::{Column, DType, Kind, NOT_A_TIME, Values};

/// A value to compare a column with, or to look up in one.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Literal {
    /// An integer, or a boolean as 0 or 1.
    Integer(i128),
    /// A float.
    Float(#[serde(with = "crate::float_text")] f64),
    /// Text as UTF-8, or any bytes.
    Text(Vec<u8>),
    /// Nanoseconds since 1970.
    Time(i128),
    /// Nanoseconds.
    Duration(i128),
}

macro_rules! literals {
    ($($rust:ty => $variant:ident),*) => {$(
        impl From<$rust> for Literal {
            fn from(value: $rust) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}
literals!(bool => Integer, i32 => Integer, i64 => Integer, u64 => Integer, f64 => Float, &str => Text, String => Text);

/// Values of one family can be compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Family {
    Number,
    Text,
    Time,
    Duration,
}

impl Family {
    pub(crate) fn of(kind: &Kind) -> Option<Self> {
        Some(match kind.dtype() {
            None => Self::Text,
            Some(DType::DateTime(unit)) => unit.nanoseconds().map(|_| Self::Time)?,
            Some(DType::TimeDelta(unit)) => unit.nanoseconds().map(|_| Self::Duration)?,
            Some(dtype) => dtype.complex_part().is_none().then_some(Self::Number)?,
        })
    }
}

/// A borrowed value for comparing. Times are plain integers, so their [`Family`] must be checked
/// first.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Value<'a> {
    Integer(i128),
    Float(f64),
    Text(&'a [u8]),
}

impl Literal {
    pub(crate) fn family(&self) -> Family {
        match self {
            Self::Integer(_) | Self::Float(_) => Family::Number,
            Self::Text(_) => Family::Text,
            Self::Time(_) => Family::Time,
            Self::Duration(_) => Family::Duration,
        }
    }

    pub(crate) fn value(&self) -> Value<'_> {
        match self {
            Self::Integer(value) | Self::Time(value) | Self::Duration(value) => {
                Value::Integer(*value)
            }
            Self::Float(value) => Value::Float(*value),
            Self::Text(text) => Value::Text(text),
        }
    }

    /// The nanoseconds since 1970 of ISO 8601 text. A year or a month stands for its first day.
    pub(crate) fn time_of(text: &str) -> Option<i128> {
        let naive = |text: &str| {
            let time = text.parse::<jiff::civil::DateTime>().ok()?;
            Some(time.duration_since(jiff::civil::date(1970, 1, 1).into()).as_nanos())
        };
        match (text.parse::<jiff::Timestamp>(), text.len()) {
            (Ok(time), _) => Some(time.as_nanosecond()),
            (_, 4) => naive(&format!("{text}-01-01")),
            (_, 7) => naive(&format!("{text}-01")),
            _ => naive(text),
        }
    }

    /// Adapts the literal to a column of `kind`. A float is rounded to the column's type, as NumPy
    /// does, and text is parsed as a date.
    pub(crate) fn meant_for(&self, kind: &Kind) -> Self {
        match (self, kind.dtype()) {
            (Self::Float(value), Some(DType::F32)) if (*value as f32).is_finite() => {
                Self::Float(f64::from(*value as f32))
            }
            (Self::Float(value), Some(DType::F16)) if half::f16::from_f64(*value).is_finite() => {
                Self::Float(half::f16::from_f64(*value).into())
            }
            (Self::Text(text), Some(DType::DateTime(_))) => {
                Self::time_of(&String::from_utf8_lossy(text)).map_or(self.clone(), Self::Time)
            }
            _ => self.clone(),
        }
    }
}

impl<'a> Value<'a> {
    /// The single value in a row, unless it is missing.
    #[inline]
    pub(crate) fn at(column: &'a Column, row: usize) -> Option<Self> {
        if column.missing.as_ref().is_some_and(|mask| mask.bytes()[row] != 0) {
            return None;
        }
        let dense = match &column.values {
            Values::Strings(strings) => return Some(Self::Text(strings.get(row))),
            Values::Dense(dense) => dense,
            _ => return None,
        };
        let (size, mut word) = (dense.dtype().size().min(8), [0; 8]);
        word[..size].copy_from_slice(&dense.bytes()[row * size..][..size]);
        let (bits, spare) = (u64::from_le_bytes(word), 64 - 8 * size);
        let signed = (bits << spare) as i64 >> spare;
        Some(match dense.dtype() {
            DType::F16 => Self::Float(half::f16::from_bits(bits as u16).into()),
            DType::F32 => Self::Float(f32::from_bits(bits as u32).into()),
            DType::F64 => Self::Float(f64::from_bits(bits)),
            DType::DateTime(unit) | DType::TimeDelta(unit) => Self::Integer(
                i128::from(signed)
                    * i128::from(unit.nanoseconds().filter(|_| signed != NOT_A_TIME)?),
            ),
            DType::I8 | DType::I16 | DType::I32 | DType::I64 => Self::Integer(signed.into()),
            _ => Self::Integer(bits.into()),
        })
    }

    /// Compares exactly, even a large integer with a float. NaN has no order.
    #[inline]
    pub(crate) fn compare(self, other: Value<'_>) -> Option<Ordering> {
        let mixed = |integer: i128, float: f64| {
            Some((integer as f64).partial_cmp(&float)?.then(integer.cmp(&(float as i128))))
        };
        match (self, other) {
            (Self::Integer(a), Value::Integer(b)) => Some(a.cmp(&b)),
            (Self::Float(a), Value::Float(b)) => a.partial_cmp(&b),
            (Self::Integer(a), Value::Float(b)) => mixed(a, b),
            (Self::Float(a), Value::Integer(b)) => mixed(b, a).map(Ordering::reverse),
            (Self::Text(a), Value::Text(b)) => Some(a.cmp(b)),
            _ => None,
        }
    }

    /// A hash that is equal for equal values. It keeps the order of integers, so sorted keys stay
    /// sorted.
    #[inline]
    pub(crate) fn digest(self) -> u64 {
        match self {
            Self::Integer(value) => value as u64,
            Self::Float(value) if value.fract() == 0.0 => value as i128 as u64,
            Self::Float(value) => value.to_bits(),
            Self::Text(text) => xxhash_rust::xxh3::xxh3_64(text),
        }
    }
}

impl std::fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Integer(value) => value.fmt(f),
            Self::Float(value) => value.fmt(f),
            Self::Text(text) => write!(f, "{:?}", format!("{:.80}", String::from_utf8_lossy(text))),
        }
    }
}
