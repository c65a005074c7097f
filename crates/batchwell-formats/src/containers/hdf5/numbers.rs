//! Maps HDF5's number types to the NumPy types that h5py gives them.

use batchwell_column::{Cast, Conversion, Convert, DType, Result, error};

use super::datatype::{Bits, Class, Datatype, FloatLayout};
use crate::array::Meaning;

const fn ieee(exponent_bits: u32, mantissa_bits: u32) -> FloatLayout {
    FloatLayout {
        sign: exponent_bits + mantissa_bits,
        exponent: Bits { first: mantissa_bits, count: exponent_bits },
        mantissa: Bits { first: 0, count: mantissa_bits },
        bias: (1 << (exponent_bits - 1)) - 1,
    }
}

const FLOATS: [(DType, FloatLayout); 3] =
    [(DType::F16, ieee(5, 10)), (DType::F32, ieee(8, 23)), (DType::F64, ieee(11, 52))];

/// How to read a number type. Returns `None` for other types, and an error for an unsupported bit
/// layout.
pub(super) fn meaning(datatype: &Datatype) -> Option<Result<Meaning>> {
    let bytes = datatype.bytes;
    let odd = |what: &str| {
        error!(
            Format,
            reason = Unsupported,
            "{what} of {bytes} bytes with this bit layout is not supported"
        )
    };
    Some(match &datatype.class {
        &Class::Integer { big_endian, signed, bits } => {
            integer(Stored { bytes, big_endian }, signed, bits).ok_or_else(|| odd("an integer"))
        }
        &Class::Float { big_endian, layout } => {
            float(Stored { bytes, big_endian }, layout).ok_or_else(|| odd("a float"))
        }
        Class::Enum { names, values, .. } if is_boolean(names, values) => {
            Ok(Meaning::number(DType::Bool, false))
        }
        Class::Enum { base, .. } => meaning(base)?,
        Class::Complex(part) => complex(part, bytes).ok_or_else(|| odd("a complex number")),
        // h5py stored complex numbers as this compound before HDF5 had a complex type.
        Class::Compound(fields) => match &fields[..] {
            [(r, 0, real), (i, offset, imaginary)] if (&**r, &**i) == ("r", "i") => {
                Ok(complex(real, bytes).filter(|_| real == imaginary && *offset == real.bytes)?)
            }
            _ => return None,
        },
        _ => return None,
    })
}

/// h5py stores booleans as this enum.
fn is_boolean(names: &[String], values: &[u8]) -> bool {
    names == ["FALSE", "TRUE"] && values == [0, 1] || names == ["TRUE", "FALSE"] && values == [1, 0]
}

fn complex(part: &Datatype, bytes: usize) -> Option<Meaning> {
    let Class::Float { big_endian, layout } = part.class else { return None };
    let dtype = DType::from_letter('c', bytes).filter(|_| bytes == 2 * part.bytes)?;
    FLOATS.contains(&(dtype.complex_part()?, layout)).then(|| Meaning::number(dtype, big_endian))
}

#[derive(Clone, Copy)]
struct Stored {
    bytes: usize,
    big_endian: bool,
}

impl Stored {
    fn holds(self, bits: Bits) -> bool {
        self.bytes <= 8 && bits.count > 0 && bits.first + bits.count <= 8 * self.bytes as u32
    }

    fn words(self, from: &[u8]) -> impl Iterator<Item = u64> {
        let add = |word: u64, &byte: &u8| word << 8 | u64::from(byte);
        from.chunks_exact(self.bytes).map(move |bytes| match self.big_endian {
            true => bytes.iter().fold(0, add),
            false => bytes.iter().rfold(0, add),
        })
    }
}

impl Bits {
    fn of(self, word: u64) -> u64 {
        word >> self.first & u64::MAX >> (64 - self.count)
    }
}

fn integer(stored: Stored, signed: bool, bits: Bits) -> Option<Meaning> {
    let letter = if signed { 'i' } else { 'u' };
    let dtype = DType::from_letter(letter, stored.bytes.next_power_of_two())
        .filter(|_| stored.holds(bits))?;
    Some(match bits.count as usize == 8 * dtype.size() {
        true => Meaning::number(dtype, stored.big_endian),
        false => Meaning::Number(dtype, Conversion::of(OddInteger { stored, signed, bits })),
    })
}

fn float(stored: Stored, layout: FloatLayout) -> Option<Meaning> {
    if let Some((dtype, _)) =
        FLOATS.iter().find(|(t, ieee)| *ieee == layout && t.size() == stored.bytes)
    {
        return Some(Meaning::number(*dtype, stored.big_endian));
    }
    let sign = Bits { first: layout.sign, count: 1 };
    let is_sound =
        [sign, layout.exponent, layout.mantissa].into_iter().all(|bits| stored.holds(bits));
    let largest_exponent =
        |of: &FloatLayout| (1i64 << of.exponent.count.min(32)) - 2 - i64::from(of.bias);
    let holds_it = |(dtype, ieee): &&(DType, FloatLayout)| {
        dtype.size() >= stored.bytes
            && ieee.mantissa.count >= layout.mantissa.count
            && ieee.bias >= layout.bias
            && largest_exponent(ieee) >= largest_exponent(&layout)
    };
    let (dtype, _) = FLOATS.iter().find(holds_it).filter(|_| is_sound)?;
    let narrow = Cast::between(DType::F64, *dtype).ok()?;
    Some(Meaning::Number(*dtype, Conversion::of(OddFloat { stored, layout }).then(&narrow)))
}

/// An integer that uses only some of its bits, or whose size is not a power of two.
struct OddInteger {
    stored: Stored,
    signed: bool,
    bits: Bits,
}

impl Convert for OddInteger {
    fn sizes(&self) -> (usize, usize) {
        (self.stored.bytes, self.stored.bytes.next_power_of_two())
    }

    fn convert(&self, from: &[u8], to: &mut [u8]) -> Result<()> {
        let spare = if self.signed { 64 - self.bits.count } else { 0 };
        for (word, to) in self.stored.words(from).zip(to.chunks_exact_mut(self.sizes().1)) {
            let value = (self.bits.of(word) << spare) as i64 >> spare;
            to.copy_from_slice(&value.to_le_bytes()[..to.len()]);
        }
        Ok(())
    }
}

/// A float such as bfloat16, widened to float64.
struct OddFloat {
    stored: Stored,
    layout: FloatLayout,
}

impl Convert for OddFloat {
    fn sizes(&self) -> (usize, usize) {
        (self.stored.bytes, 8)
    }

    fn convert(&self, from: &[u8], to: &mut [u8]) -> Result<()> {
        let FloatLayout { sign, exponent, mantissa, bias } = self.layout;
        for (word, to) in self.stored.words(from).zip(to.chunks_exact_mut(8)) {
            let fraction = mantissa.of(word) as f64 / (1u64 << mantissa.count) as f64;
            let power = |exponent: u64| 2f64.powi(exponent as i32 - bias as i32);
            let size = match exponent.of(word) {
                all if all == exponent.of(u64::MAX) && fraction == 0.0 => f64::INFINITY,
                all if all == exponent.of(u64::MAX) => f64::NAN,
                0 => fraction * power(1),
                exponent => (1.0 + fraction) * power(exponent),
            };
            to.copy_from_slice(&if word >> sign & 1 == 1 { -size } else { size }.to_le_bytes());
        }
        Ok(())
    }
}
