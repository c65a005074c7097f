//! The columns that a datatype gives: the type itself, or each field of a compound at any depth.

use std::sync::Arc;

use batchwell_column::{DType, Kind, Location, Result, TimeUnit, bail, error};

use super::{
    datatype::{Class, Datatype},
    numbers,
};
use crate::array::{Element, Encoding, FixedStrings, Meaning, Padding};

/// One field of an element that has no fields of its own.
#[derive(Clone)]
pub(super) struct Leaf<'a> {
    /// The field names that lead to it, each after a slash. It is empty outside a compound.
    pub(super) path: String,
    pub(super) offset: usize,
    /// The length and stride of each array type that encloses it.
    pub(super) inner: Vec<(usize, usize)>,
    pub(super) datatype: &'a Datatype,
    /// For a sequence, the leaf to take from each of its items.
    pub(super) item: Option<Box<Leaf<'a>>>,
}

impl Datatype {
    pub(super) fn leaves(&self) -> Vec<Leaf<'_>> {
        let itself =
            Leaf { path: String::new(), offset: 0, inner: Vec::new(), datatype: self, item: None };
        match &self.class {
            Class::Compound(fields) if numbers::meaning(self).is_none() => fields
                .iter()
                .flat_map(|(name, offset, field)| {
                    field.leaves().into_iter().map(move |leaf| Leaf {
                        path: format!("/{name}{}", leaf.path),
                        offset: offset + leaf.offset,
                        ..leaf
                    })
                })
                .collect(),
            Class::Array { shape, base } => {
                let stride = |axis: usize| base.bytes * shape[axis + 1..].iter().product::<usize>();
                let axes = || shape.iter().enumerate().map(|(axis, &len)| (len, stride(axis)));
                let within = |leaf: Leaf<'_>| axes().chain(leaf.inner).collect();
                base.leaves()
                    .into_iter()
                    .map(|leaf| Leaf { inner: within(leaf.clone()), ..leaf })
                    .collect()
            }
            Class::Sequence(items) => items
                .leaves()
                .into_iter()
                .map(|item| Leaf {
                    path: item.path.clone(),
                    item: Some(item.into()),
                    ..itself.clone()
                })
                .collect(),
            _ => vec![itself],
        }
    }
}

pub(super) fn encoding(utf8: bool) -> Encoding {
    if utf8 { Encoding::Utf8 } else { Encoding::Bytes }
}

impl Leaf<'_> {
    /// Whether the element only points to values in the file's global heap.
    pub(super) fn is_in_heap(&self) -> bool {
        matches!(self.datatype.class, Class::VariableString { .. } | Class::Sequence(_))
    }

    pub(super) fn with(&self, meaning: Meaning) -> Element {
        Element {
            offset: self.offset,
            inner: self.inner.clone(),
            bytes: self.datatype.bytes,
            meaning,
        }
    }

    /// An element that reads the leaf's raw bytes.
    pub(super) fn stored_bytes(&self) -> Element {
        let inner = self.inner.iter().copied().chain([(self.datatype.bytes, 1)]).collect();
        Element { offset: self.offset, inner, bytes: 1, meaning: Meaning::number(DType::U8, false) }
    }

    /// The element of a leaf whose values are stored inline. Its errors name `location`.
    pub(super) fn element(&self, location: &Location) -> Result<Element> {
        let strings = |padding, encoding| {
            Meaning::Assembled(Arc::new(FixedStrings {
                location: location.clone(),
                padding,
                encoding,
            }))
        };
        Ok(self.with(match &self.datatype.class {
            &Class::String { padding, utf8 } => strings(padding, encoding(utf8)),
            Class::Opaque { tag } => match time_in(tag).filter(|_| self.datatype.bytes == 8) {
                Some(time) => time,
                None if tag.starts_with("NUMPY:|S") => strings(Padding::Zeros, Encoding::Bytes),
                None => strings(Padding::None, Encoding::Bytes),
            },
            Class::Unsupported(name) => {
                bail!(Format, reason = Unsupported, "its type, {name}, is not supported")
            }
            Class::ObjectReference => {
                bail!(Format, reason = Unsupported, "its type, reference, is not supported")
            }
            _ => numbers::meaning(self.datatype).ok_or_else(|| {
                error!(
                    Format,
                    reason = Unsupported,
                    "its type, a sequence of variable-length values, is not supported"
                )
            })??,
        }))
    }

    /// The kind of one element's values.
    pub(super) fn kind(&self) -> Result<Kind> {
        let value = match (&self.datatype.class, &self.item) {
            (&Class::VariableString { utf8 }, _) => encoding(utf8).kind(),
            (_, Some(item)) => Kind::Ragged(item.number()?.kind(&[]).into()),
            _ => return Ok(self.element(&Location::default())?.kind(&[])),
        };
        Ok(self.inner.iter().fold(value, |kind, _| Kind::Ragged(kind.into())))
    }

    /// The element of a leaf that is a sequence's item, which must be a number.
    pub(super) fn number(&self) -> Result<Element> {
        match self.element(&Location::default())? {
            element @ Element { meaning: Meaning::Number(..), .. } => Ok(element),
            _ => bail!(
                Format,
                reason = Unsupported,
                "its type, a sequence of strings, is not supported"
            ),
        }
    }
}

/// h5py stores times as opaque values, with NumPy's type in the tag.
fn time_in(tag: &str) -> Option<Meaning> {
    let (order, code) = tag.strip_prefix("NUMPY:")?.split_at_checked(1)?;
    let (letters, unit) = code.split_at_checked(2)?;
    let dtype = match (letters, TimeUnit::from_brackets(unit)?) {
        ("M8", unit) => DType::DateTime(unit),
        ("m8", unit) => DType::TimeDelta(unit),
        _ => return None,
    };
    Some(Meaning::number(dtype, order == ">"))
}
