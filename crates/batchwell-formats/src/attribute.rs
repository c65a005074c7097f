//! The small values that files attach to their arrays.

use batchwell_column::{Buffer, DType, Dense, Result, Scalar, error};
use serde::{Deserialize, Serialize};

/// The value of an attribute.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Attribute {
    /// Numbers in C order and native byte order.
    Numbers(DType, Vec<u64>, Vec<u8>),
    /// Strings in C order, with their shape.
    Strings(Vec<u64>, Vec<Vec<u8>>),
    /// Named parts.
    Record(Vec<(String, Attribute)>),
    /// Sequences of differing lengths.
    Lists(Vec<Attribute>),
    /// The addresses of other objects in the file.
    References(Vec<u64>),
    /// No value, or one of a type that is not read.
    Empty,
}

impl Attribute {
    /// The text, if this is one string.
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Strings(_, strings) if strings.len() == 1 => {
                std::str::from_utf8(&strings[0]).ok()
            }
            _ => None,
        }
    }

    /// The numbers, flat.
    pub fn dense(&self) -> Result<Dense> {
        match self {
            Self::Numbers(dtype, _, bytes) => {
                Dense::new(*dtype, bytes.len() / dtype.size(), &[], Buffer::copy_of(bytes))
            }
            _ => Err(error!(Format, "it should be a number")),
        }
    }

    /// The numbers as type `T`.
    pub fn numbers<T: Scalar>(&self) -> Result<Vec<T>> {
        self.dense()?.to_vec()
    }
}

/// The attributes of one array or group.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Attributes(pub Vec<(String, Attribute)>);

impl Attributes {
    /// The attribute called `name`.
    pub fn get(&self, name: &str) -> Option<&Attribute> {
        self.0.iter().find(|(known, _)| known == name).map(|(_, value)| value)
    }

    /// The attribute called `name`, if it is one string.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.get(name)?.text()
    }
}
