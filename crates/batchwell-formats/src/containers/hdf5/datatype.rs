//! HDF5's datatype message.
//!
//! It is parsed here because `hdf5-reader` drops the bit layout of numbers, without which a
//! bfloat16 or a 12-bit integer would be read as something else.
//!
//! These types are part of the catalogue, and so a frozen stored format.

use batchwell_column::{Result, bail, ensure};
use serde::{Deserialize, Serialize};

use crate::{array::Padding, bytes::Bytes};

const MOST_DEPTH: usize = 16;
const MOST_AXES: usize = 32;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Datatype {
    /// The size of one element in the file.
    pub(super) bytes: usize,
    pub(super) class: Class,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Class {
    Integer {
        big_endian: bool,
        signed: bool,
        bits: Bits,
    },
    Float {
        big_endian: bool,
        layout: FloatLayout,
    },
    Complex(Box<Datatype>),
    String {
        padding: Padding,
        utf8: bool,
    },
    VariableString {
        utf8: bool,
    },
    Sequence(Box<Datatype>),
    Opaque {
        tag: String,
    },
    /// Each field's name, offset and type.
    Compound(Vec<(String, usize, Datatype)>),
    Enum {
        base: Box<Datatype>,
        names: Vec<String>,
        values: Vec<u8>,
    },
    Array {
        shape: Vec<usize>,
        base: Box<Datatype>,
    },
    ObjectReference,
    /// A type that is not read, with its name for messages.
    Unsupported(String),
}

/// A run of bits in a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Bits {
    pub(super) first: u32,
    pub(super) count: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct FloatLayout {
    pub(super) sign: u32,
    pub(super) exponent: Bits,
    pub(super) mantissa: Bits,
    pub(super) bias: u32,
}

impl Bits {
    fn parse(from: &mut Bytes<'_>, size: usize) -> Result<Self> {
        Ok(Self { first: from.le(size)? as u32, count: from.le(size)? as u32 })
    }
}

impl Datatype {
    pub(super) fn parse(message: &[u8]) -> Result<Self> {
        Self::nested(&mut Bytes(message), 0)
    }

    fn nested(from: &mut Bytes<'_>, depth: usize) -> Result<Self> {
        ensure!(depth < MOST_DEPTH, Format, "its type nests over {MOST_DEPTH} deep");
        let first = from.u8()?;
        let (version, flags, bytes) = (first >> 4, from.count(3)?, from.count(4)?);
        let (big_endian, members) = (flags & 1 == 1, flags & 0xffff);
        let name_padding = if version < 3 { 8 } else { 1 };
        let inner = |from: &mut Bytes<'_>| Self::nested(from, depth + 1).map(Box::new);
        let class = match first & 15 {
            0 => Class::Integer { big_endian, signed: flags & 8 != 0, bits: Bits::parse(from, 2)? },
            1 => {
                from.take(4)?;
                let (exponent, mantissa) = (Bits::parse(from, 1)?, Bits::parse(from, 1)?);
                let (sign, bias) = (flags as u32 >> 8 & 0xff, from.le(4)? as u32);
                match (flags & 0x40 != 0, flags >> 4 & 3) {
                    (false, 2) => Class::Float {
                        big_endian,
                        layout: FloatLayout { sign, exponent, mantissa, bias },
                    },
                    (true, _) => Class::Unsupported("VAX float".into()),
                    _ => Class::Unsupported("long double".into()),
                }
            }
            2 => from.take(2).map(|_| Class::Unsupported("HDF5 time".into()))?,
            3 => {
                let padding =
                    [Padding::Terminated, Padding::Zeros, Padding::Spaces][(flags & 15).min(2)];
                Class::String { padding, utf8: flags >> 4 & 15 == 1 }
            }
            4 => Class::Integer { big_endian, signed: false, bits: Bits::parse(from, 2)? },
            5 => {
                let tag = Padding::Terminated.strip(from.take(flags & 0xff)?);
                Class::Opaque { tag: String::from_utf8_lossy(tag).into() }
            }
            6 => {
                let field = |_| Self::field(from, version, bytes, depth);
                Class::Compound((0..members).map(field).collect::<Result<_>>()?)
            }
            7 if flags & 15 == 0 => Class::ObjectReference,
            7 => Class::Unsupported("reference".into()),
            8 => {
                let base = inner(from)?;
                ensure!(base.bytes == bytes, Format, "its enum type is damaged");
                let names = (0..members).map(|_| from.name(name_padding)).collect::<Result<_>>()?;
                Class::Enum { names, values: from.take(members * base.bytes)?.into(), base }
            }
            9 => match (inner(from)?, flags & 15) {
                (_, 1) => Class::VariableString { utf8: flags >> 8 & 15 == 1 },
                (base, _) => Class::Sequence(base),
            },
            10 => {
                let rank = usize::from(from.u8()?);
                from.take(if version < 3 { 3 } else { 0 })?;
                let shape = (0..rank).map(|_| from.count(4)).collect::<Result<_>>()?;
                from.take(if version < 3 { 4 * rank } else { 0 })?;
                let array = Self::array(shape, inner(from)?)?;
                ensure!(array.bytes <= bytes, Format, "its array type is damaged");
                array.class
            }
            11 => match (inner(from)?, flags & 7) {
                (base, 1) => Class::Complex(base),
                _ => Class::Unsupported("complex in polar form".into()),
            },
            class => bail!(Format, "its type is of the unknown class {class}"),
        };
        ensure!(bytes > 0, Format, "its type has no size");
        Ok(Self { bytes, class })
    }

    fn array(shape: Vec<usize>, base: Box<Self>) -> Result<Self> {
        let bytes = shape.iter().try_fold(base.bytes, |bytes, &len| bytes.checked_mul(len));
        match bytes.filter(|&bytes| bytes > 0 && shape.len() <= MOST_AXES) {
            Some(bytes) => Ok(Self { bytes, class: Class::Array { shape, base } }),
            None => bail!(Format, "its array type is damaged"),
        }
    }

    fn field(
        from: &mut Bytes<'_>,
        version: u8,
        whole: usize,
        depth: usize,
    ) -> Result<(String, usize, Self)> {
        let name = from.name(if version < 3 { 8 } else { 1 })?;
        let offset =
            from.count(if version < 3 { 4 } else { whole.max(1).ilog2() as usize / 8 + 1 })?;
        let mut shape = Vec::new();
        if version == 1 {
            let rank = usize::from(from.take(12)?[0]);
            shape = (0..4).map(|_| from.count(4)).collect::<Result<_>>()?;
            shape.truncate(rank);
        }
        let mut datatype = Self::nested(from, depth + 1)?;
        if !shape.is_empty() {
            datatype = Self::array(shape, Box::new(datatype))?;
        }
        let fits = offset.checked_add(datatype.bytes).is_some_and(|end| end <= whole);
        ensure!(fits, Format, "its field {name:?} lies outside the record");
        Ok((name, offset, datatype))
    }
}
