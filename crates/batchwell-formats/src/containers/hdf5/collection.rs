//! A collection of HDF5's global heap, which stores variable-length values.
//!
//! ```text
//! pointer     | length u32 | collection address | object number u32 |
//! collection  | "GCOL" 1 0 0 0 | size | object | object | ...
//! object      | number u16 | 6 bytes | size | bytes, padded to 8 |
//! ```

use std::ops::Range;

use batchwell_column::{Result, ensure, error};

use super::catalogue::Addressing;
use crate::bytes::Bytes;

/// Bounds a collection. An object has a 32-bit count of items, and a large one fills its
/// collection.
const MOST_BYTES: u64 = 8 << 30;

/// The address of one variable-length value.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pointer {
    /// The number of items in the value. The items of a string are bytes.
    pub(super) len: usize,
    /// The collection's address in the file.
    pub(super) address: u64,
    pub(super) number: usize,
}

impl Addressing {
    pub(super) fn pointer(&self, stored: &[u8]) -> Result<Pointer> {
        let mut stored = Bytes(stored);
        let (len, address) = (stored.count(4)?, stored.le(self.offset_bytes.into())?);
        let len = if address == 0 { 0 } else { len };
        Ok(Pointer { len, address: address.saturating_add(self.base), number: stored.count(4)? })
    }

    /// The size of a collection's header, which is also the size of an object's header.
    pub(super) fn heap_header_bytes(&self) -> usize {
        (8 + usize::from(self.length_bytes)).next_multiple_of(8)
    }

    /// The size of the collection that starts with `header`.
    pub(super) fn collection_bytes(&self, header: &[u8]) -> Result<u64> {
        let mut header = Bytes(header);
        ensure!(header.take(8)?.starts_with(b"GCOL\x01"), Format, "a heap collection is damaged");
        let bytes = header.le(self.length_bytes.into())?;
        ensure!(bytes <= MOST_BYTES, Format, "a heap collection claims {bytes} bytes");
        Ok(bytes)
    }
}

/// The byte range of each object in a collection, by object number.
pub(super) struct Objects(Vec<Option<Range<usize>>>);

impl Objects {
    pub(super) fn find(collection: &[u8], addressing: &Addressing) -> Result<Self> {
        addressing.collection_bytes(collection)?;
        let header_bytes = addressing.heap_header_bytes();
        let (mut objects, mut at) = (Vec::new(), header_bytes);
        while let Some(header) = collection.get(at..at + header_bytes) {
            let number = Bytes(header).count(2)?;
            if number == 0 {
                break;
            }
            let size = Bytes(&header[8..]).count(addressing.length_bytes.into())?;
            at += header_bytes;
            ensure!(size <= collection.len() - at, Format, "a heap object is damaged");
            objects.resize(objects.len().max(number + 1), None);
            objects[number] = Some(at..at + size);
            at += size.next_multiple_of(8);
        }
        Ok(Self(objects))
    }

    /// The byte range of the value at `pointer`, whose items have `item_bytes` each.
    pub(super) fn value(&self, pointer: &Pointer, item_bytes: usize) -> Result<Range<usize>> {
        let (object, bytes) =
            (self.object(pointer.number)?, pointer.len.saturating_mul(item_bytes));
        let size = object.len();
        ensure!(
            bytes == size,
            Format,
            "a heap object has {size} bytes, where {bytes} are expected"
        );
        Ok(object)
    }

    pub(super) fn object(&self, number: usize) -> Result<Range<usize>> {
        self.0
            .get(number)
            .cloned()
            .flatten()
            .ok_or_else(|| error!(Format, "a heap object is missing"))
    }
}
