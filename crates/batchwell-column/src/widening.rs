//! The rules by which values of different types share one column, across files and within records.
//!
//! | Types | Common type | Values that it cannot hold |
//! |---|---|---|
//! | A boolean and a number | The number's | None |
//! | Two signed, unsigned or float types | The larger | None |
//! | Signed and unsigned | The next larger signed type, if there is one | None |
//! | An integer and a float | The float that holds both, or else float64 | Most integers above 2**53 |
//! | Two times, or two durations | The finer unit | Those outside its range |
//!
//! [`Cast::exact`] refuses the values in the last column, and [`float_keeps_digits`] finds them in text.

use crate::{Buffer, Cast, Conversion, Convert, DType, Dense, Result, bail};

/// A float64 holds every integer up to this one.
const EXACT_IN_FLOAT: i64 = 1 << 53;

impl DType {
    /// The type that NumPy gives to values of both types, if they are of one family. Times take
    /// the finer unit.
    pub fn common(self, other: Self) -> Option<Self> {
        let (small, large) =
            if self.size() <= other.size() { (self, other) } else { (other, self) };
        match (self, other) {
            _ if self == other => return Some(self),
            (Self::DateTime(a), Self::DateTime(b)) | (Self::TimeDelta(a), Self::TimeDelta(b)) => {
                return Some(if a as u8 > b as u8 { self } else { other });
            }
            _ => {}
        }
        let holding = |letter, size: usize| Self::from_letter(letter, size.max(large.size()));
        match (small.letter()?, large.letter()?) {
            ('c', _) | (_, 'c') => holding('c', 16),
            ('b', _) => Some(large),
            (_, 'b') => Some(small),
            (a, b) if a == b => Some(large),
            ('f', _) => holding('f', (2 * large.size()).min(8)),
            (_, 'f') => holding('f', (2 * small.size()).min(8)),
            ('u', _) => holding('i', 2 * small.size()),
            _ => holding('i', 2 * large.size()),
        }
    }

    /// Whether this type holds every value of `other` exactly.
    pub fn holds(self, other: Self) -> bool {
        let is_limited = other.letter().is_none() || other.is_integer() && other.size() == 8;
        self == other || self.common(other) == Some(self) && !is_limited
    }

    /// Whether this type holds exactly every value from `least` to `greatest` of the type `other`,
    /// which is an integer or a time.
    pub fn holds_range(self, other: Self, (least, greatest): (i128, i128)) -> bool {
        let limits = match (self, other) {
            (Self::DateTime(to), Self::DateTime(from))
            | (Self::TimeDelta(to), Self::TimeDelta(from)) => {
                let Some((to, from)) = to.nanoseconds().zip(from.nanoseconds()) else {
                    return false;
                };
                let most = if from >= to { i64::MAX / (from / to) } else { 0 };
                (-most, most.into())
            }
            (Self::F64, _) => (-EXACT_IN_FLOAT, EXACT_IN_FLOAT.into()),
            (Self::I64, _) => (i64::MIN, i64::MAX.into()),
            (Self::U64, _) => (0, u64::MAX.into()),
            _ => return self.holds(other),
        };
        i128::from(limits.0) <= least && greatest <= limits.1
    }
}

/// Whether `value`, which was parsed from the whole number `digits`, still is that number.
///
/// Some programs write a large float as its shortest digits followed by zeros. That counts as kept.
pub fn float_keeps_digits(value: f64, digits: &[u8]) -> bool {
    value.abs() < EXACT_IN_FLOAT as f64
        || format!("{value:.0}").as_bytes() == digits
        || value.abs() > u64::MAX as f64 && value.to_string().as_bytes() == digits
}

/// A cast that is undone again, to see that it changed no value.
struct RoundTrip {
    from: DType,
    to: DType,
    there: Conversion,
    back: Conversion,
}

impl RoundTrip {
    fn keeps(&self, from: &[u8], to: &mut [u8]) -> bool {
        let mut again = vec![0; from.len()];
        self.there.apply(from, to).and_then(|()| self.back.apply(to, &mut again)).is_ok()
            && again == from
    }

    fn shown(&self, value: &[u8]) -> Result<String> {
        let value = Dense::new(self.from, 1, &[], Buffer::copy_of(value))?;
        Ok(match self.from {
            DType::U64 => value.to_vec::<u64>()?[0].to_string(),
            from if from.is_float() => format!("{:?}", value.to_vec::<f64>()?[0]),
            _ => value.to_vec::<i64>()?[0].to_string(),
        })
    }
}

impl Convert for RoundTrip {
    fn sizes(&self) -> (usize, usize) {
        (self.from.size(), self.to.size())
    }

    fn convert(&self, from: &[u8], to: &mut [u8]) -> Result<()> {
        if self.keeps(from, to) {
            return Ok(());
        }
        for (value, slot) in from.chunks(self.from.size()).zip(to.chunks_mut(self.to.size())) {
            if !self.keeps(value, slot) {
                let (value, from, to) = (self.shown(value)?, self.from, self.to);
                bail!(Value, "the {from} value {value} does not fit {to} exactly");
            }
        }
        Ok(())
    }
}

impl Cast {
    /// A conversion that refuses any value which it would change.
    pub fn exact(from: DType, to: DType) -> Result<Conversion> {
        let there = Self::between(from, to)?;
        if to.holds(from) {
            return Ok(there);
        }
        Ok(Conversion::of(RoundTrip { from, to, there, back: Self::between(to, from)? }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_float_keeps_the_digits_of_some_large_integers_only() {
        let keeps = |text: &str| float_keeps_digits(text.parse().unwrap(), text.as_bytes());
        for kept in ["7", "-9007199254740992", "1500000000000000000", "100000000000000000000000"] {
            assert!(keeps(kept), "{kept}");
        }
        for lost in ["9007199254740993", "-1234567890123456800", "100000000000000000000001"] {
            assert!(!keeps(lost), "{lost}");
        }
    }
}
