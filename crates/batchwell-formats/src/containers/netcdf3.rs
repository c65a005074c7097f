//! NetCDF-3: classic (version 1), 64-bit offset (2) and CDF-5. The header describes the whole file,
//! so no index is needed.
//!
//! Variables along the unlimited dimension are interleaved, a record of each at a time.

use std::{collections::HashMap, sync::Arc};

use batchwell_column::{DType, Location, Result, bail, ensure, error};
use batchwell_store::{Io, Store};

use crate::{
    Array, Attribute, Attributes, Entry,
    array::{Element, Encoding, FixedStrings, Meaning, Padding, StoredArray},
    bytes::Bytes,
    format::{ArrayNode, Dimension, Group, Node},
};

const MOST_HEADER_BYTES: u64 = 1 << 28;
const MOST_AXES: usize = 32;

pub(crate) fn version(head: &[u8]) -> Option<u8> {
    head.strip_prefix(b"CDF")?.first().copied().filter(|version| [1, 2, 5].contains(version))
}

struct Declared {
    name: String,
    /// Positions in the header's list of dimensions.
    dimensions: Vec<usize>,
    attributes: Attributes,
    /// `None` for characters.
    dtype: Option<DType>,
    address: u64,
}

struct Header {
    /// `None` if the writer was streaming, so that the count follows from the file's size.
    records: Option<u64>,
    /// Each dimension's name and length. A length of zero marks the unlimited dimension.
    dimensions: Vec<(String, u64)>,
    attributes: Attributes,
    variables: Vec<Declared>,
}

struct Parser<'a> {
    from: Bytes<'a>,
    count_bytes: usize,
    address_bytes: usize,
}

impl<'a> Parser<'a> {
    fn count(&mut self) -> Result<u64> {
        self.from.be(self.count_bytes)
    }

    /// Reads a count, and then that many values of `size` bytes, padded to four bytes.
    fn values(&mut self, size: usize) -> Result<&'a [u8]> {
        let len = (self.count()? as usize).saturating_mul(size);
        let values = self.from.take(len)?;
        self.from.take(len.next_multiple_of(4) - len).map(|_| values)
    }

    fn name(&mut self) -> Result<String> {
        // Some writers count a final zero as part of the name.
        Ok(String::from_utf8_lossy(self.values(1)?).trim_end_matches('\0').into())
    }

    fn list<T>(
        &mut self,
        tag: u64,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let (found, count) = (self.from.be(4)?, self.count()?);
        ensure!(found == tag || (found, count) == (0, 0), Format, "its header is damaged");
        (0..count).map(|_| item(self)).collect()
    }

    fn dtype(&mut self) -> Result<Option<DType>> {
        use DType::*;
        match self.from.be(4)? {
            2 => Ok(None),
            code @ 1..=11 => {
                Ok(Some([I8, U8, I16, I32, F32, F64, U8, U16, U32, I64, U64][code as usize - 1]))
            }
            code => bail!(Format, "its header is damaged: there is no type {code}"),
        }
    }

    fn attributes(&mut self) -> Result<Attributes> {
        let attribute = |own: &mut Self| {
            let (name, dtype) = (own.name()?, own.dtype()?);
            let stored = own.values(dtype.map_or(1, DType::size))?;
            let Some(dtype) = dtype else {
                return Ok((
                    name,
                    Attribute::Strings(Vec::new(), vec![Padding::Zeros.strip(stored).into()]),
                ));
            };
            let count = (stored.len() / dtype.size()) as u64;
            let native = stored.chunks(dtype.size()).flat_map(|value| value.iter().rev().copied());
            Ok((
                name,
                Attribute::Numbers(
                    dtype,
                    if count == 1 { vec![] } else { vec![count] },
                    native.collect(),
                ),
            ))
        };
        self.list(0x0c, attribute).map(Attributes)
    }

    fn header(bytes: &'a [u8]) -> Result<Header> {
        let version = version(bytes)
            .ok_or_else(|| error!(Format, "this is not a NetCDF file: it has no signature"))?;
        let width = |is_wide: bool| if is_wide { 8 } else { 4 };
        let mut own = Self {
            from: Bytes(&bytes[4..]),
            count_bytes: width(version == 5),
            address_bytes: width(version > 1),
        };
        let records =
            Some(own.count()?).filter(|&count| count != u64::MAX >> (64 - 8 * own.count_bytes));
        let dimensions = own.list(0x0a, |own| Ok((own.name()?, own.count()?)))?;
        let attributes = own.attributes()?;
        let variables = own.list(0x0b, |own| {
            let (name, rank) = (own.name()?, own.count()?);
            let own_dimensions: Vec<usize> =
                (0..rank).map(|_| Ok(own.count()? as usize)).collect::<Result<_>>()?;
            let is_sound = own_dimensions.len() <= MOST_AXES
                && own_dimensions
                    .iter()
                    .enumerate()
                    .all(|(axis, &at)| dimensions.get(at).is_some_and(|d| d.1 > 0 || axis == 0));
            ensure!(is_sound, Format, "its header is damaged at {name:?}");
            let (attributes, dtype, _size) = (own.attributes()?, own.dtype()?, own.count()?);
            Ok(Declared {
                name,
                dimensions: own_dimensions,
                attributes,
                dtype,
                address: own.from.be(own.address_bytes)?,
            })
        })?;
        Ok(Header { records, dimensions, attributes, variables })
    }
}

impl Header {
    /// The header's length is known only once it is parsed, so this tries ever longer prefixes.
    fn read(store: &dyn Store) -> Result<Self> {
        let (file, most, mut len) =
            (store.open(&Io::new())?, store.size().min(MOST_HEADER_BYTES), 16 << 10);
        loop {
            let bytes = file.read(0..most.min(len))?;
            match Parser::header(&bytes) {
                Err(_) if len < most && version(&bytes).is_some() => len *= 8,
                parsed => return parsed,
            }
        }
    }

    fn is_record(&self, variable: &Declared) -> bool {
        variable.dimensions.first().is_some_and(|&first| self.dimensions[first].1 == 0)
    }

    /// The bytes from one record to the next, and the number of records.
    fn records(&self, file_bytes: u64) -> (u64, u64) {
        let interleaved: Vec<&Declared> =
            self.variables.iter().filter(|v| self.is_record(v)).collect();
        let bytes = |variable: &&Declared| {
            let lengths = variable.dimensions[1..].iter().map(|&at| self.dimensions[at].1);
            let bytes =
                lengths.fold(variable.dtype.map_or(1, DType::size) as u64, u64::saturating_mul);
            if interleaved.len() == 1 { bytes } else { bytes.saturating_add(3) & !3 }
        };
        let stride = interleaved.iter().map(bytes).fold(0, u64::saturating_add);
        let stored = || {
            file_bytes.saturating_sub(interleaved.first().map_or(0, |first| first.address))
                / stride.max(1)
        };
        (stride, self.records.unwrap_or_else(stored))
    }
}

/// The one group of a NetCDF-3 file.
struct Root {
    store: Arc<dyn Store>,
    attributes: Attributes,
    /// The variables' names, in the order of the header.
    names: Vec<String>,
    variables: HashMap<String, Arc<Stored>>,
}

struct Stored {
    entry: Entry,
    dimensions: Vec<Dimension>,
    array: Array,
}

impl Group for Root {
    fn store(&self) -> &dyn Store {
        &*self.store
    }

    fn attributes(&self) -> &Attributes {
        &self.attributes
    }

    fn names(&self) -> Result<Vec<String>> {
        Ok(self.names.clone())
    }

    fn child(&self, name: &str) -> Result<Option<Node>> {
        Ok(self.variables.get(name).map(|stored| Node::Array(stored.clone())))
    }
}

impl ArrayNode for Stored {
    fn attributes(&self) -> &Attributes {
        self.array.attributes()
    }

    fn shape(&self) -> &[u64] {
        self.array.shape()
    }

    fn entries(&self, _: &str) -> Vec<Entry> {
        vec![self.entry.clone()]
    }

    fn open(&self, _: &str) -> Result<Array> {
        Ok(self.array.clone())
    }

    fn dimensions(&self) -> Vec<Dimension> {
        self.dimensions.clone()
    }
}

/// Opens the NetCDF-3 file in `store`.
pub(crate) fn root(store: &Arc<dyn Store>) -> Result<Arc<dyn Group>> {
    let header = Header::read(&**store)?;
    let (record_bytes, records) = header.records(store.size());
    let mut variables = HashMap::new();
    for declared in &header.variables {
        let (name, bytes) = (&declared.name, declared.dtype.map_or(1, DType::size));
        let own = || declared.dimensions.iter().map(|&at| &header.dimensions[at]);
        let shape: Vec<u64> = own().map(|&(_, len)| if len == 0 { records } else { len }).collect();
        let array = || {
            let cell_shape = if shape.is_empty() { vec![1] } else { shape.clone() };
            let mut strides = StoredArray::packed_strides(&cell_shape, bytes, false)?;
            if header.is_record(declared) {
                strides[0] = record_bytes;
            }
            let cells = StoredArray::plain(
                name,
                store.clone(),
                declared.address,
                cell_shape,
                bytes,
                strides,
            )?;
            let characters = || {
                Meaning::Assembled(Arc::new(FixedStrings {
                    location: Location::of_column(store.name(), name),
                    padding: Padding::Zeros,
                    encoding: Encoding::Bytes,
                }))
            };
            let element = Element::whole(
                bytes,
                declared.dtype.map_or_else(characters, |dtype| Meaning::number(dtype, true)),
            );
            let (is_scalar, attributes) = (shape.is_empty(), declared.attributes.clone());
            Ok(Array { name: name.clone(), cells: Arc::new(cells), is_scalar, element, attributes })
        };
        // If a variable does not fit, the file is cut short or its header is damaged.
        let array: Array =
            array().map_err(|refusal: batchwell_column::Error| refusal.at(format!("{name:?}")))?;
        let stored_bytes = shape.iter().product::<u64>() * bytes as u64;
        let dimensions = own()
            .map(|(name, len)| Dimension { name: name.clone(), is_unlimited: *len == 0 })
            .collect();
        let entry = Entry { stored_bytes, ..Entry::new(name, shape, Ok(array.kind())) };
        variables.entry(name.clone()).or_insert(Arc::new(Stored { entry, dimensions, array }));
    }
    let names = header.variables.into_iter().map(|declared| declared.name).collect();
    Ok(Arc::new(Root { store: store.clone(), attributes: header.attributes, names, variables }))
}
