//! The index file. All numbers are little-endian.
//!
//! ```text
//! 0   magic "BWINDEX\0"
//! 8   format version       u64
//! 16  key                  u128   which source, in which state, indexed how
//! 32  bulk length          u64
//! 40  tables length        u64
//! 48  name length          u64
//! 56  checksum             u64    XXH3 of bytes 0..56, tables, name and catalogue
//! 64  bulk                 unpacked copies of data, in blocks with their own checksums
//!     tables               fixed-width records of u64 words, used in place
//!     name                 the source, for people
//!     catalogue            what the file holds, in postcard encoding
//! ```

use std::{
    fs::File,
    ops::{Deref, Range},
    path::Path,
    sync::Arc,
};

use batchwell_column::{Buffer, Result, ensure, error, packed::SharedBytes};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use xxhash_rust::xxh3::Xxh3;

use crate::{DiskCache, LocalFile, Store, cached_file::CachedFile, mapping::Mapping, os::FileExt};

const MAGIC: u64 = u64::from_le_bytes(*b"BWINDEX\0");
const VERSION: u64 = 1;
const HEADER_BYTES: u64 = 64;
/// Smaller indexes are read, since a process may hold only some 65,000 mappings.
const MAPPED_BYTES: u64 = 256 << 10;
/// Beyond these sizes, pages that are asked for ahead may be evicted before they are written.
const HUGE_PAGED_BYTES: Range<u64> = 16 << 20..4 << 30;

#[repr(C)]
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
struct Header {
    magic: u64,
    version: u64,
    key: [u8; 16],
    bulk_bytes: u64,
    table_bytes: u64,
    name_bytes: u64,
    checksum: u64,
}

impl Header {
    fn read(file: &File) -> Result<Self> {
        let mut header: Self = bytemuck::Zeroable::zeroed();
        file.read_exact_at(bytemuck::bytes_of_mut(&mut header), 0)?;
        header.check(file.metadata()?.len()).map(|()| header)
    }

    fn check(&self, file_bytes: u64) -> Result<()> {
        ensure!((self.magic, self.version) == (MAGIC, VERSION), Format, "unknown version");
        let parts = [self.bulk_bytes, self.table_bytes, self.name_bytes];
        let end = parts.iter().try_fold(HEADER_BYTES, |sum, &bytes| sum.checked_add(bytes));
        ensure!(end.is_some_and(|end| end <= file_bytes), Format, "cut short");
        Ok(())
    }

    fn checksum_with(&self, body: &[u8]) -> u64 {
        let mut hash = Xxh3::new();
        hash.update(&bytemuck::bytes_of(self)[..56]);
        hash.update(body);
        hash.digest()
    }

    fn body_start(&self) -> u64 {
        HEADER_BYTES + self.bulk_bytes
    }
}

/// Some of a mapped file.
#[derive(Clone)]
pub(crate) struct Part(SharedBytes, Range<usize>);

impl Part {
    pub(crate) fn of(whole: SharedBytes, place: Range<usize>) -> Result<Self> {
        (*whole).as_ref().get(place.clone()).ok_or_else(damaged)?;
        Ok(Self(whole, place))
    }
}

impl AsRef<[u8]> for Part {
    fn as_ref(&self) -> &[u8] {
        &(*self.0).as_ref()[self.1.clone()]
    }
}

/// What addresses in the bulk count from.
#[derive(Clone)]
enum Bulk {
    None,
    File(Arc<CachedFile>),
    Part(Part),
}

enum Body {
    Read(Buffer),
    Mapped(Mapping),
    Part(Part),
}

impl Deref for Body {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Read(bytes) => bytes,
            Self::Mapped(map) => map,
            Self::Part(part) => part.as_ref(),
        }
    }
}

/// Where a table lies in its index.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct TableRef {
    first_word: u64,
    words: u64,
}

/// A table of words, used in place.
#[derive(Clone)]
pub struct Table {
    body: Arc<Body>,
    bytes: Range<usize>,
}

impl Table {
    /// Fails if another program has cut the index file short, so that the table cannot be read.
    pub fn check(&self) -> Result<()> {
        if let Body::Mapped(mapping) = &*self.body { mapping.check() } else { Ok(()) }
    }
}

impl Deref for Table {
    type Target = [u64];

    #[inline]
    fn deref(&self) -> &[u64] {
        bytemuck::cast_slice(&self.body[self.bytes.clone()])
    }
}

impl AsRef<[u8]> for Table {
    fn as_ref(&self) -> &[u8] {
        &self.body[self.bytes.clone()]
    }
}

/// What is known about one source file.
#[derive(Clone)]
pub struct Index {
    header: Header,
    body: Arc<Body>,
    bulk: Bulk,
}

impl Index {
    /// Opens the index at `path`, if it is whole and was made for `key`.
    pub(crate) fn load(path: &Path, key: u128) -> Result<Self> {
        let file = File::open(path)?;
        let (header, metadata) = (Header::read(&file)?, file.metadata()?);
        ensure!(header.key == key.to_le_bytes(), Stale, "the source has changed");
        let len = metadata.len() - header.body_start();
        let body = if len < MAPPED_BYTES {
            let mut bytes = Buffer::zeroed(len as usize)?;
            file.read_exact_at(&mut bytes, header.body_start())?;
            Body::Read(bytes)
        } else {
            Body::Mapped(Mapping::of(&file, header.body_start())?)
        };
        ensure!(header.checksum == header.checksum_with(&body), Format, "wrong checksum");
        let bulk = match header.bulk_bytes {
            0 => Bulk::File(Arc::new(CachedFile::unheld(LocalFile::with_metadata(
                path.into(),
                &metadata,
            )))),
            _ => Bulk::File(Arc::new(CachedFile::new(path, &file, metadata))),
        };
        Ok(Self { header, body: Arc::new(body), bulk })
    }

    /// An index file that lies inside another file, if it is whole.
    pub(crate) fn parse(whole: Part) -> Result<Self> {
        let (start, len) = (whole.1.start, whole.1.len());
        let header: Header = bytemuck::pod_read_unaligned(
            whole.as_ref().get(..HEADER_BYTES as usize).ok_or_else(damaged)?,
        );
        header.check(len as u64)?;
        let body = Part(whole.0.clone(), start + header.body_start() as usize..start + len);
        ensure!(header.checksum == header.checksum_with(body.as_ref()), Format, "wrong checksum");
        Ok(Self { header, body: Arc::new(Body::Part(body)), bulk: Bulk::Part(whole) })
    }

    pub(crate) fn has_bulk(&self) -> bool {
        self.header.bulk_bytes > 0
    }

    /// The length of its index file.
    pub(crate) fn file_bytes(&self) -> u64 {
        self.header.body_start() + self.body.len() as u64
    }

    /// Writes it as an index file, and gives the length of that.
    pub(crate) fn write_to(&self, file: &mut impl std::io::Write) -> Result<usize> {
        file.write_all(bytemuck::bytes_of(&self.header))?;
        if self.has_bulk() {
            file.write_all(
                &(*self.mapped_bulk()?).as_ref()
                    [HEADER_BYTES as usize..self.header.body_start() as usize],
            )?;
        }
        file.write_all(&self.body)?;
        Ok(self.header.body_start() as usize + self.body.len())
    }

    /// The source that the index at `path` was made for.
    pub(crate) fn source_name(path: &Path) -> Result<String> {
        let file = File::open(path)?;
        let header = Header::read(&file)?;
        let mut name = vec![0; header.name_bytes.min(4096) as usize];
        file.read_exact_at(&mut name, header.body_start() + header.table_bytes)?;
        Ok(String::from_utf8_lossy(&name).into())
    }

    /// The format's description of the file.
    pub fn catalogue<T: DeserializeOwned>(&self) -> Result<T> {
        let start = (self.header.table_bytes + self.header.name_bytes) as usize;
        postcard::from_bytes(&self.body[start..]).map_err(|_| damaged())
    }

    /// A table that was added with [`IndexWriter::table`].
    pub fn table(&self, at: TableRef) -> Result<Table> {
        let end = at.first_word.checked_add(at.words).filter(|&e| e <= self.header.table_bytes / 8);
        let end = end.ok_or_else(damaged)?;
        let bytes = at.first_word as usize * 8..end as usize * 8;
        bytemuck::try_cast_slice::<u8, u64>(&self.body[bytes.clone()]).map_err(|_| damaged())?;
        Ok(Table { body: self.body.clone(), bytes })
    }

    /// The store that addresses from [`IndexWriter::bulk`] point into.
    pub fn bulk(&self) -> Result<Arc<dyn Store>> {
        match &self.bulk {
            Bulk::None => Err(damaged()),
            Bulk::File(file) => Ok(file.clone()),
            Bulk::Part(part) => {
                Ok(Arc::new(crate::MemoryStore::over("a portable index", part.clone())))
            }
        }
    }

    /// Like [`Index::bulk`], for blocks whose decoded form may go into `disk_cache`.
    pub fn bulk_cached_in(&self, disk_cache: Option<&Arc<DiskCache>>) -> Result<Arc<dyn Store>> {
        match &self.bulk {
            Bulk::File(file) => {
                Ok(Arc::new(CachedFile::clone(file).cached_in(disk_cache.cloned())))
            }
            _ => self.bulk(),
        }
    }

    /// The same bytes, mapped into memory, so that all processes of a machine share them.
    pub fn mapped_bulk(&self) -> Result<SharedBytes> {
        match &self.bulk {
            Bulk::None => Err(damaged()),
            Bulk::File(file) => file.mapped(),
            Bulk::Part(part) => Ok(Arc::new(part.clone())),
        }
    }

    /// Fails if another program has cut the file short, so that its mapped bulk cannot be read.
    pub fn check_bulk(&self) -> Result<()> {
        if let Bulk::File(file) = &self.bulk { file.check_mapped() } else { Ok(()) }
    }
}

/// Writes alone leave small pages in the page cache, which make random reads of a map a fifth slower.
fn ask_for_huge_pages(file: &File, end: u64, new_bytes: u64) {
    #[cfg(target_os = "linux")]
    if HUGE_PAGED_BYTES.contains(&new_bytes)
        && file.set_len(end).is_ok()
        && let Ok(map) = Mapping::of(file, 0)
    {
        map.populate();
    }
    #[cfg(not(target_os = "linux"))]
    let _ = (file, end, new_bytes, HUGE_PAGED_BYTES);
}

fn damaged() -> batchwell_column::Error {
    error!(Format, "its saved index is damaged; run `batchwell cache --clear`")
}

/// Collects the parts of a new index.
pub struct IndexWriter {
    /// Where the index will be saved. Without a cache, bulk goes to a temporary file.
    file: Option<File>,
    bulk_bytes: u64,
    /// Whether some bulk is used with no check of the whole, and so must reach the disk first.
    needs_sync: bool,
    words: Vec<u64>,
}

const WRITING_BULK: &str = "writing to the cache (free some space, or set cache_dir=)";

fn unwritable(cause: std::io::Error) -> batchwell_column::Error {
    batchwell_column::Error::from(cause).at(WRITING_BULK).suggesting(&["cache_dir"])
}

/// Bulk that threads fill in any order. Its reader must check all of it before use.
pub struct Region<'a> {
    file: &'a File,
    /// Where it starts in the bulk.
    pub address: u64,
}

impl Region<'_> {
    /// Writes `bytes` at `offset` in the region.
    pub fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.file.write_all_at(bytes, self.address + offset).map_err(unwritable)
    }
}

impl IndexWriter {
    pub(crate) fn new(file: Option<File>) -> Self {
        Self { file, bulk_bytes: 0, needs_sync: false, words: Vec::new() }
    }

    /// Adds a table.
    pub fn table(&mut self, words: &[u64]) -> TableRef {
        let at = TableRef { first_word: self.words.len() as u64, words: words.len() as u64 };
        self.words.extend_from_slice(words);
        at
    }

    /// Writes a block of unpacked data, and gives its address. The index's checksum leaves it out.
    pub fn bulk(&mut self, bytes: &[u8]) -> Result<u64> {
        self.needs_sync = true;
        let region = self.set_aside(bytes.len() as u64)?;
        region.write(0, bytes).map(|()| region.address)
    }

    /// Sets `bytes` of bulk aside. What is never written takes no room on most file systems.
    pub fn region(&mut self, bytes: u64) -> Result<Region<'_>> {
        self.set_aside(bytes)
            .inspect(|region| ask_for_huge_pages(region.file, region.address + bytes, bytes))
    }

    fn set_aside(&mut self, bytes: u64) -> Result<Region<'_>> {
        let address = HEADER_BYTES + self.bulk_bytes;
        self.bulk_bytes += bytes.next_multiple_of(8);
        let file = self.file.take().map_or_else(tempfile::tempfile, Ok).map_err(unwritable)?;
        Ok(Region { file: self.file.insert(file), address })
    }

    pub(crate) fn finish(self, key: u128, name: &str, catalogue: &[u8]) -> Result<Built> {
        let parts = [bytemuck::cast_slice(&self.words), name.as_bytes(), catalogue];
        let mut body = Buffer::zeroed(parts.iter().map(|part| part.len()).sum())?;
        let mut at = 0;
        for part in parts {
            body[at..][..part.len()].copy_from_slice(part);
            at += part.len();
        }
        let mut header = Header {
            magic: MAGIC,
            version: VERSION,
            key: key.to_le_bytes(),
            bulk_bytes: self.bulk_bytes,
            table_bytes: 8 * self.words.len() as u64,
            name_bytes: name.len() as u64,
            checksum: 0,
        };
        header.checksum = header.checksum_with(&body);
        Ok(Built { header, body, file: self.file, needs_sync: self.needs_sync })
    }
}

/// A finished index that is not saved yet.
pub(crate) struct Built {
    header: Header,
    body: Buffer,
    file: Option<File>,
    needs_sync: bool,
}

impl Built {
    pub(crate) fn write_to(&self, file: &File) -> Result<()> {
        file.write_all_at(&self.body, self.header.body_start())?;
        if self.needs_sync {
            // After a power cut the checksum must not vouch for bulk that never reached the disk.
            file.sync_data()?;
        }
        Ok(file.write_all_at(bytemuck::bytes_of(&self.header), 0)?)
    }

    /// The index for this process alone.
    pub(crate) fn unsaved(self) -> Result<Index> {
        let bulk = match self.file.filter(|_| self.header.bulk_bytes > 0) {
            Some(file) => {
                file.set_len(self.header.body_start())?;
                Bulk::File(Arc::new(CachedFile::unheld(LocalFile::unnamed(
                    file,
                    "an unpacked copy",
                )?)))
            }
            None => Bulk::None,
        };
        Ok(Index { header: self.header, body: Arc::new(Body::Read(self.body)), bulk })
    }
}
