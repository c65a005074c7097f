//! The header of an `.npy` file: magic, version, length, then a Python dict as text.

use std::{io::Read, sync::Arc};

use batchwell_column::{DType, Error, Location, Result, TimeUnit, bail, ensure, error};
use batchwell_store::Store;
use serde::{Deserialize, Serialize};

use super::literal::{self, Literal};
use crate::array::{Element, Encoding, FixedStrings, Meaning, Padding, StoredArray};

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";
const MOST_HEADER_BYTES: u32 = 1 << 20;
const MOST_AXES: usize = 64;
const MOST_ELEMENT_BYTES: usize = 1 << 31;

/// Each field of an element by its column name, and the size of the element.
pub(crate) type Fields = (Vec<(String, Result<Element>)>, usize);

/// An `.npz` index stores this type, so its layout is frozen.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Header {
    /// The header's length, which is where the data starts.
    pub(super) bytes: u64,
    pub(super) shape: Vec<u64>,
    pub(super) fortran: bool,
    descr: Literal,
}

fn damaged() -> Error {
    error!(Format, "its header lacks a proper descr, fortran_order or shape")
}

fn shape_of(literal: &Literal) -> Result<Vec<u64>> {
    let number =
        |item: &Literal| if let Literal::Number(n) = item { Ok(*n) } else { Err(damaged()) };
    match literal {
        Literal::Items(items) if items.len() > MOST_AXES => {
            bail!(Format, "it has {} axes, and the limit is {MOST_AXES}", items.len())
        }
        Literal::Items(items) => items.iter().map(number).collect(),
        other => Ok(vec![number(other)?]),
    }
}

impl Header {
    pub(super) fn read(from: &mut impl Read) -> Result<Self> {
        let mut fill = |bytes: &mut [u8]| {
            from.read_exact(bytes).map_err(|cause| match cause.kind() {
                std::io::ErrorKind::Other => Error::from(cause),
                _ => error!(Format, "its header is damaged or cut short ({cause})"),
            })
        };
        let (mut start, mut len) = ([0; 8], [0; 4]);
        fill(&mut start)?;
        ensure!(start.starts_with(MAGIC), Format, "this is not in NumPy's .npy format");
        let version = start[6];
        ensure!(
            (1..=3).contains(&version),
            Format,
            reason = Unsupported,
            ".npy version {version} is not supported"
        );
        let len_bytes = if version == 1 { 2 } else { 4 };
        fill(&mut len[..len_bytes])?;
        let len = u32::from_le_bytes(len);
        ensure!(len <= MOST_HEADER_BYTES, Format, "its header claims {len} bytes, over the limit");
        let mut bytes = vec![0; len as usize];
        fill(&mut bytes)?;
        let text: String = match version {
            3 => String::from_utf8_lossy(&bytes).into(),
            _ => bytes.iter().map(|&latin1| char::from(latin1)).collect(),
        };

        let Literal::Items(items) = literal::parse(&text)? else { return Err(damaged()) };
        let get = |key: &str| {
            let pair = items.chunks_exact(2).find(|pair| pair[0] == Literal::Text(key.into()));
            pair.map(|pair| &pair[1]).ok_or_else(damaged)
        };
        let Literal::Bool(fortran) = *get("fortran_order")? else { return Err(damaged()) };
        let bytes = (8 + len_bytes) as u64 + u64::from(len);
        Ok(Self { bytes, shape: shape_of(get("shape")?)?, fortran, descr: get("descr")?.clone() })
    }

    /// The shape of the array's cells. A scalar has the shape `(1,)`.
    pub(super) fn cell_shape(&self) -> Vec<u64> {
        if self.shape.is_empty() { vec![1] } else { self.shape.clone() }
    }

    pub(super) fn element_bytes(&self) -> Result<usize> {
        Ok(self.fields("", "")?.1)
    }

    pub(super) fn strides(&self) -> Result<Vec<u64>> {
        StoredArray::packed_strides(&self.cell_shape(), self.element_bytes()?, self.fortran)
    }

    /// Opens the array as uncompressed data that starts at `address`.
    pub(super) fn plain(
        &self,
        name: &str,
        store: Arc<dyn Store>,
        address: u64,
    ) -> Result<StoredArray> {
        StoredArray::plain(
            name,
            store,
            address,
            self.cell_shape(),
            self.element_bytes()?,
            self.strides()?,
        )
    }

    pub(super) fn fields(&self, name: &str, file: &str) -> Result<Fields> {
        fields(&self.descr, name, file)
    }
}

/// Like [`Header::fields`], for a NumPy type that is written as JSON.
pub(crate) fn fields_of_json(descr: &serde_json::Value, name: &str, file: &str) -> Result<Fields> {
    fn literal(json: &serde_json::Value) -> Literal {
        match (json, json.as_u64()) {
            (serde_json::Value::String(text), _) => Literal::Text(text.clone()),
            (serde_json::Value::Array(items), _) => {
                Literal::Items(items.iter().map(literal).collect())
            }
            (_, number) => number.map_or(Literal::Bool(false), Literal::Number),
        }
    }
    fields(&literal(descr), name, file)
}

fn fields(descr: &Literal, name: &str, file: &str) -> Result<Fields> {
    let members = match descr {
        Literal::Text(code) => {
            let (meaning, bytes) = simple_type(code, Location::of_column(file, name))?;
            return Ok((vec![(name.into(), meaning.map(|m| Element::whole(bytes, m)))], bytes));
        }
        Literal::Items(members) => members,
        _ => return Err(damaged()),
    };
    let (mut all, mut offset) = (Vec::new(), 0usize);
    for member in members {
        let Literal::Items(parts) = member else { return Err(damaged()) };
        let [label, descr, shape @ ..] = &parts[..] else { return Err(damaged()) };
        // A field with a title has the pair (title, name) for a label.
        let label = if let Literal::Items(pair) = label { pair.last() } else { Some(label) };
        let Some(Literal::Text(label)) = label else { return Err(damaged()) };
        let (mut inside, mut bytes) = fields(descr, &format!("{name}/{label}"), file)?;
        let mut axes = Vec::new();
        for &len in shape.first().map(shape_of).transpose()?.unwrap_or_default().iter().rev() {
            axes.insert(0, (len as usize, bytes));
            bytes = bytes.saturating_mul(len as usize);
        }
        for element in inside.iter_mut().filter_map(|(_, element)| element.as_mut().ok()) {
            element.offset += offset;
            element.inner.splice(..0, axes.iter().copied());
        }
        offset = offset.saturating_add(bytes);
        ensure!(offset <= MOST_ELEMENT_BYTES, Format, "its records are over 2 GiB each");
        // A field with no name is padding.
        all.extend(inside.into_iter().filter(|_| !label.is_empty()));
    }
    Ok((all, offset))
}

/// The meaning and size of a type such as `<f4`.
fn simple_type(code: &str, location: Location) -> Result<(Result<Meaning>, usize)> {
    let big_endian = code.starts_with('>');
    let mut rest = code.trim_start_matches(['<', '>', '|', '=']).chars();
    let letter = rest.next().ok_or_else(damaged)?;
    if letter == 'O' {
        bail!(
            Format,
            "it holds pickled Python objects, which are never loaded; save numbers or strings"
        );
    }
    let (size, unit) =
        rest.as_str().split_at(rest.as_str().find('[').unwrap_or(rest.as_str().len()));
    let size: usize = size.parse().map_err(|_| damaged())?;
    ensure!(
        size <= MOST_ELEMENT_BYTES / 4,
        Format,
        "its elements are of type {code:?}, and the limit is 512 million characters"
    );
    let strings = |padding, encoding| {
        Ok(Meaning::Assembled(Arc::new(FixedStrings { location, padding, encoding })))
    };
    let time = TimeUnit::from_brackets(unit).filter(|_| size == 8);
    let dtype = match letter {
        'S' => return Ok((strings(Padding::Zeros, Encoding::Bytes), size)),
        'V' => return Ok((strings(Padding::None, Encoding::Bytes), size)),
        'U' => return Ok((strings(Padding::Zeros, Encoding::Utf32 { big_endian }), 4 * size)),
        'M' => time.map(DType::DateTime),
        'm' => time.map(DType::TimeDelta),
        _ => DType::from_letter(letter, size),
    };
    let refusal = || {
        error!(
            Format,
            reason = Unsupported,
            "its type {code:?} is not supported; save it as another"
        )
    };
    Ok((dtype.map(|dtype| Meaning::number(dtype, big_endian)).ok_or_else(refusal), size))
}

/// The header of an array of plain little-endian numbers.
pub(crate) struct Numbers {
    pub(crate) dtype: DType,
    pub(crate) shape: Vec<usize>,
    pub(crate) is_fortran: bool,
}

impl Numbers {
    /// Leaves `from` at the first value.
    pub(crate) fn read(from: &mut impl Read) -> Result<Self> {
        let Header { shape, fortran, descr, .. } = Header::read(from)?;
        let dtype = match &descr {
            Literal::Text(code) => code.strip_prefix(['<', '|']).and_then(|code| {
                DType::from_letter(code.chars().next()?, code.get(1..)?.parse().ok()?)
            }),
            _ => None,
        };
        let dtype = dtype.ok_or_else(|| {
            error!(Format, reason = Unsupported, "its values are not plain little-endian numbers")
        })?;
        Ok(Self {
            dtype,
            shape: shape.into_iter().map(|len| len as usize).collect(),
            is_fortran: fortran,
        })
    }
}
