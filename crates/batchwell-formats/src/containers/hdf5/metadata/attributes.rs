//! Decodes the attributes of an object.

use batchwell_column::{Location, Result, ensure};
use hdf5_reader::{
    btree_v2::BTreeV2Record,
    messages::{MSG_ATTRIBUTE, MSG_ATTRIBUTE_INFO, MSG_DATASPACE, MSG_DATATYPE, attribute_info},
};

use super::{File, header::Header};
use crate::{
    Attribute, Attributes,
    array::{Meaning, Padding},
    bytes::Bytes,
    containers::hdf5::{
        datatype::{Class, Datatype},
        leaves::Leaf,
    },
};

impl File {
    pub(super) fn attributes(&self, header: &Header) -> Result<Attributes> {
        let mut messages: Vec<Vec<u8>> = header.all(MSG_ATTRIBUTE, self).collect::<Result<_>>()?;
        if let Some(info) = header.first(MSG_ATTRIBUTE_INFO, self)? {
            let info = self.parse("list of attributes", &info, attribute_info::parse)?;
            if self.is_defined(info.fractal_heap_address) {
                let mut heap = self.fractal_heap(info.fractal_heap_address)?;
                for record in self.records(info.btree_name_index_address)? {
                    if let BTreeV2Record::AttributeNameHash { heap_id: id, flags, .. } = record {
                        let is_shared = flags & 2 != 0;
                        messages.push(if is_shared {
                            self.shared_in_heap(MSG_ATTRIBUTE, &id)?
                        } else {
                            heap(&id)?
                        });
                    }
                }
            }
        }
        messages
            .iter()
            .map(|message| self.attribute(message))
            .collect::<Result<_>>()
            .map(Attributes)
    }

    fn attribute(&self, message: &[u8]) -> Result<(String, Attribute)> {
        let mut message = Bytes(message);
        let (version, flags) = (message.u8()?, message.u8()?);
        let sizes = [message.count(2)?, message.count(2)?, message.count(2)?];
        message.take(usize::from(version >= 3))?;
        let mut part = |size: usize| {
            message
                .take(if version == 1 { size.next_multiple_of(8) } else { size })
                .map(|bytes| &bytes[..size])
        };
        let name = String::from_utf8_lossy(Padding::Terminated.strip(part(sizes[0])?)).into();
        let own = |bytes: &[u8], bit: u8, kind: u16| match version > 1 && flags & bit != 0 {
            true => self.shared(kind, bytes),
            false => Ok(bytes.to_vec()),
        };
        let (datatype, space) = (part(sizes[1])?, part(sizes[2])?);
        let value = || {
            let datatype = Datatype::parse(&own(datatype, 1, MSG_DATATYPE)?)?;
            match self.space(&own(space, 2, MSG_DATASPACE)?)?.0 {
                Some(shape) => self.value(&datatype, &shape, message.0),
                None => Ok(Attribute::Empty),
            }
        };
        match value() {
            Err(refusal) if refusal.kind() == batchwell_column::ErrorKind::Format => {
                Ok((name, Attribute::Empty))
            }
            value => Ok((name, value?)),
        }
    }

    fn value(&self, datatype: &Datatype, shape: &[u64], stored: &[u8]) -> Result<Attribute> {
        let bytes =
            shape.iter().try_fold(datatype.bytes, |bytes, &len| bytes.checked_mul(len as usize));
        let stored = Bytes(stored).take(bytes.unwrap_or(usize::MAX))?;
        let mut parts = Vec::new();
        for leaf in datatype.leaves() {
            let value = self.leaf(&leaf, shape, stored, datatype.bytes)?;
            match leaf.path.strip_prefix('/') {
                Some(name) => parts.push((name.into(), value)),
                None => return Ok(value),
            }
        }
        Ok(Attribute::Record(parts))
    }

    fn leaf(
        &self,
        leaf: &Leaf<'_>,
        shape: &[u64],
        stored: &[u8],
        stride: usize,
    ) -> Result<Attribute> {
        let count = stored.len() / stride;
        let shape: Vec<u64> =
            shape.iter().copied().chain(leaf.inner.iter().map(|axis| axis.0 as u64)).collect();
        if let Ok(element) = leaf.element(&Location::default())
            && let Meaning::Number(dtype, _) = element.meaning
        {
            return Ok(Attribute::Numbers(
                dtype,
                shape,
                element.extract(stored, count, stride)?.bytes().into(),
            ));
        }
        let values = leaf.stored_bytes().extract(stored, count, stride)?;
        let values = values.bytes().chunks_exact(leaf.datatype.bytes);
        let in_heap = |pointer: &[u8], item_bytes: usize| {
            let pointer = self.addressing.pointer(pointer)?;
            if pointer.len == 0 {
                return Ok(Vec::new());
            }
            let (bytes, objects) = &*self.collection(pointer.address)?;
            Ok(bytes[objects.value(&pointer, item_bytes)?].to_vec())
        };
        Ok(match (&leaf.datatype.class, &leaf.item) {
            (Class::String { padding, .. }, _) => {
                Attribute::Strings(shape, values.map(|value| padding.strip(value).into()).collect())
            }
            (Class::Opaque { .. }, _) => Attribute::Strings(shape, values.map(Vec::from).collect()),
            (Class::VariableString { .. }, _) => Attribute::Strings(
                shape,
                values.map(|pointer| in_heap(pointer, 1)).collect::<Result<_>>()?,
            ),
            (Class::ObjectReference, _) => {
                Attribute::References(values.map(|v| Bytes(v).le(v.len())).collect::<Result<_>>()?)
            }
            (Class::Sequence(items), Some(item)) => {
                ensure!(!item.is_in_heap(), Format, "sequences of sequences are not read");
                let list = |pointer| {
                    let stored = in_heap(pointer, items.bytes)?;
                    self.leaf(item, &[(stored.len() / items.bytes) as u64], &stored, items.bytes)
                };
                Attribute::Lists(values.map(list).collect::<Result<_>>()?)
            }
            _ => Attribute::Empty,
        })
    }
}
