//! The superblock, and reads of metadata relative to it.

use std::{cell::RefCell, collections::HashMap, rc::Rc, sync::Arc};

use batchwell_column::{Result, ensure};
use batchwell_store::ReadAt;
use hdf5_reader::{
    BlockCacheStorage, Storage, StorageBuffer,
    btree_v2::{BTreeV2Header, BTreeV2Record, collect_btree_v2_records_storage},
    fractal_heap::{FractalHeap, FractalHeapDirectBlockCache},
    io::Cursor,
    superblock::{HDF5_MAGIC, Superblock},
};

use super::Checked;
use crate::containers::hdf5::{catalogue::Addressing, collection::Objects};

/// Metadata takes thousands of small reads, so it is read in cached pages of this size.
pub(super) const PAGE_BYTES: usize = 4096;
const CACHED_PAGES: usize = 2048;
const MOST_READ_BYTES: usize = 1 << 30;

/// Whether there is a superblock at the start, or after a user block.
pub(crate) fn has_signature(file: &dyn ReadAt) -> bool {
    let starts = std::iter::once(0).chain((9..40).map(|power| 1 << power));
    starts.map_while(|at| file.read(at..at + 8).ok()).any(|bytes| bytes == HDF5_MAGIC)
}

/// The bytes of a file from `base` on, as `hdf5-reader` reads them.
struct AfterUserBlock {
    file: Arc<dyn ReadAt>,
    base: u64,
}

impl Storage for AfterUserBlock {
    fn len(&self) -> u64 {
        self.file.size() - self.base
    }

    fn read_range(&self, offset: u64, len: usize) -> hdf5_reader::error::Result<StorageBuffer> {
        let start = self.base.saturating_add(offset);
        let bytes = self.file.read(start..start.saturating_add(len as u64));
        Ok(StorageBuffer::from_vec(bytes.map_err(std::io::Error::other)?))
    }
}

type Collection = Rc<(Vec<u8>, Objects)>;

pub(super) struct File {
    pub(super) storage: BlockCacheStorage,
    pub(super) addressing: Addressing,
    pub(super) root: u64,
    pub(super) extension: Option<u64>,
    pub(super) source: Arc<dyn ReadAt>,
    collections: RefCell<HashMap<u64, Collection>>,
}

impl File {
    pub(super) fn open(source: Arc<dyn ReadAt>) -> Result<Self> {
        ensure!(has_signature(&*source), Format, "this is not an HDF5 file: it has no signature");
        let whole = AfterUserBlock { file: source.clone(), base: 0 };
        let superblock = Superblock::parse_from_storage(&whole).checked("superblock")?;
        let Superblock { base_address: base, eof_address: end, offset_size, length_size, .. } =
            superblock;
        let size = source.size();
        ensure!(size >= end, Format, "the file is cut short: it has {size} of its {end} bytes");
        let sizes_are_known =
            [offset_size, length_size].iter().all(|size| [2, 4, 8].contains(size));
        ensure!(
            sizes_are_known,
            Format,
            reason = Unsupported,
            "addresses of {offset_size} bytes are not supported"
        );
        ensure!(
            superblock.version < 3 || superblock.consistency_flags & 0b101 == 0,
            Format,
            "the file is marked as open for writing; close the writer, or if that crashed, \
             run `h5clear -s` on the file"
        );
        let symbol = superblock.root_symbol_table_entry.map(|entry| entry.object_header_address);
        let after = Arc::new(AfterUserBlock { file: source.clone(), base });
        let mut file = Self {
            storage: BlockCacheStorage::new(after, PAGE_BYTES, CACHED_PAGES),
            addressing: Addressing { base, offset_bytes: offset_size, length_bytes: length_size },
            root: superblock.root_object_header_address.or(symbol).unwrap_or(u64::MAX),
            extension: None,
            source,
            collections: RefCell::default(),
        };
        file.extension = superblock.extension_address.filter(|&at| file.is_defined(at));
        Ok(file)
    }

    /// The sizes of addresses and of lengths.
    pub(super) fn sizes(&self) -> (u8, u8) {
        (self.addressing.offset_bytes, self.addressing.length_bytes)
    }

    pub(super) fn is_defined(&self, address: u64) -> bool {
        !Cursor::is_undefined_offset(address, self.addressing.offset_bytes)
    }

    pub(super) fn read(&self, address: u64, len: usize) -> Result<StorageBuffer> {
        let is_inside =
            address.checked_add(len as u64).is_some_and(|end| end <= self.storage.len());
        let is_sound = is_inside && len <= MOST_READ_BYTES;
        ensure!(is_sound, Format, "its metadata is damaged: it names {len} bytes at {address}");
        self.storage.read_range(address, len).checked("metadata")
    }

    /// Runs one of the message parsers of `hdf5-reader`.
    pub(super) fn parse<T>(
        &self,
        what: &str,
        message: &[u8],
        parser: fn(&mut Cursor<'_>, u8, u8, usize) -> hdf5_reader::error::Result<T>,
    ) -> Result<T> {
        let (offsets, lengths) = self.sizes();
        parser(&mut Cursor::new(message), offsets, lengths, message.len()).checked(what)
    }

    /// The records of a version 2 B-tree of links or attributes.
    pub(super) fn records(&self, address: u64) -> Result<Vec<BTreeV2Record>> {
        let (offsets, lengths) = self.sizes();
        let tree = BTreeV2Header::parse_at_storage(&self.storage, address, offsets, lengths);
        let tree = tree.checked("B-tree")?;
        collect_btree_v2_records_storage(&self.storage, &tree, offsets, lengths, None, &[], None)
            .checked("B-tree")
    }

    /// A function from heap ids to the objects of the fractal heap at `address`.
    pub(super) fn fractal_heap(
        &self,
        address: u64,
    ) -> Result<impl FnMut(&[u8]) -> Result<Vec<u8>>> {
        let (offsets, lengths) = self.sizes();
        let heap = FractalHeap::parse_at_storage(&self.storage, address, offsets, lengths);
        let (heap, mut blocks) = (heap.checked("heap")?, FractalHeapDirectBlockCache::default());
        Ok(move |id: &[u8]| {
            heap.get_object_storage_cached(id, &self.storage, offsets, lengths, &mut blocks)
                .checked("heap")
        })
    }

    /// The collection of the global heap at `address`, which counts from the start of the file.
    pub(super) fn collection(&self, address: u64) -> Result<Collection> {
        let mut collections = self.collections.borrow_mut();
        if let Some(collection) = collections.get(&address) {
            return Ok(collection.clone());
        }
        let read = |len: u64| self.source.read(address..address.saturating_add(len));
        let header = read(self.addressing.heap_header_bytes() as u64)?;
        let bytes = read(self.addressing.collection_bytes(&header)?)?;
        let objects = Objects::find(&bytes, &self.addressing)?;
        if collections.len() >= 64 {
            collections.clear();
        }
        Ok(collections.entry(address).or_insert(Rc::new((bytes, objects))).clone())
    }
}
