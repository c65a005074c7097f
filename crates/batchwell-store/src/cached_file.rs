//! A file in the cache folder, which a job goes on reading after the folder was cleared.
//!
//! A descriptor for each file would soon exceed the limit, so the file is mapped. The mapping keeps
//! its bytes alive, and is read only once the file has lost its name.

use std::{
    fs::{File, Metadata},
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use batchwell_column::{Result, packed::SharedBytes};

use crate::{DiskCache, Io, LocalFile, ReadAt, Store, mapping::Mapping, os};

/// A process may hold some 65,000 mappings, and needs most of them for other things.
const MOST_HELD: usize = 16_384;

static HELD: AtomicUsize = AtomicUsize::new(0);

struct Held {
    mapping: Arc<Mapping>,
    inode: Option<u64>,
}

impl Drop for Held {
    fn drop(&mut self) {
        HELD.fetch_sub(1, Relaxed);
    }
}

#[derive(Clone)]
pub(crate) struct CachedFile {
    file: LocalFile,
    held: Option<Arc<Held>>,
}

impl CachedFile {
    /// The file at `path`, which is open as `file`.
    pub(crate) fn new(path: &Path, file: &File, metadata: Metadata) -> Self {
        let named = LocalFile::with_metadata(path.into(), &metadata);
        let mapping = (HELD.load(Relaxed) < MOST_HELD).then(|| Mapping::of(file, 0).ok()).flatten();
        HELD.fetch_add(mapping.iter().len(), Relaxed);
        let inode = os::inode_of(file);
        let held = mapping.map(|mapping| Arc::new(Held { mapping: mapping.into(), inode }));
        Self { file: named, held }
    }

    /// A file that needs no mapping, since it has no bulk or holds a descriptor of its own.
    pub(crate) fn unheld(file: LocalFile) -> Self {
        Self { file, held: None }
    }

    pub(crate) fn cached_in(self, disk_cache: Option<Arc<DiskCache>>) -> Self {
        Self { file: self.file.cached_in(disk_cache), ..self }
    }

    /// The mapping, if the path no longer leads to this file.
    fn orphan(&self) -> Option<&Arc<Mapping>> {
        let Held { mapping, inode } = &**self.held.as_ref()?;
        let is_there = inode.is_some() && os::inode_at(self.file.path()) == *inode;
        (!is_there).then_some(mapping)
    }

    /// All bytes of the file, in memory that the processes of a machine share.
    pub(crate) fn mapped(&self) -> Result<SharedBytes> {
        match &self.held {
            Some(held) => held.mapping.check().map(|()| held.mapping.clone() as SharedBytes),
            None => Ok(Arc::new(Mapping::of(&*self.file.checked_file()?, 0)?)),
        }
    }

    /// Fails if the bytes from [`CachedFile::mapped`] can no longer be read.
    pub(crate) fn check_mapped(&self) -> Result<()> {
        self.held.iter().try_for_each(|held| held.mapping.check())
    }
}

impl Store for CachedFile {
    fn name(&self) -> &str {
        self.file.name()
    }

    fn size(&self) -> u64 {
        self.file.size()
    }

    fn version(&self) -> String {
        self.file.version()
    }

    fn open(&self, io: &Io) -> Result<Arc<dyn ReadAt>> {
        let from_mapping = |failure| self.orphan().map(|own| own.clone() as _).ok_or(failure);
        self.file.open(io).or_else(from_mapping)
    }

    fn check_unchanged(&self) -> Result<()> {
        self.file.check_unchanged().or_else(|failure| self.orphan().map(drop).ok_or(failure))
    }

    fn disk_cache(&self) -> Option<&Arc<DiskCache>> {
        self.file.disk_cache()
    }

    fn is_quick(&self, io: &Io) -> bool {
        self.file.is_quick(io)
    }
}
