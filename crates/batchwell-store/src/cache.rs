//! The folder of saved indexes.
//!
//! An index is written to a draft, which is also the lock, and then renamed. Processes that want
//! the same index queue on the draft, and one that is killed leaves it for the next to overwrite.

use std::{
    fs::{self, File, OpenOptions},
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use batchwell_column::{Context, Error, Result, error};
use etcetera::base_strategy::{BaseStrategy, choose_native_strategy};
use serde::Serialize;
use xxhash_rust::xxh3::xxh3_128;

use crate::{Index, IndexWriter, Portable, Recorder, Store};

const SAVED: &str = "bwindex";
const DRAFT: &str = "bwdraft";
pub(crate) const BLOCKS: &str = "bwblocks";

/// Which index is wanted.
#[derive(Clone, Copy)]
pub struct IndexKey<'a> {
    /// The file that it describes.
    pub source: &'a dyn Store,
    /// The kind of index, with every option that changes it.
    pub kind: &'a str,
    /// Raised whenever the code that builds this kind would write something else.
    pub revision: u32,
}

impl IndexKey<'_> {
    fn file_name(self) -> String {
        format!(
            "{:032x}.{SAVED}",
            xxh3_128(format!("{}\0{}", self.source.name(), self.kind).as_bytes())
        )
    }
}

/// A saved index.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CacheEntry {
    /// The index file.
    pub path: PathBuf,
    /// Its size.
    pub bytes: u64,
    /// The file that it describes, unless it is damaged or unfinished.
    pub source: Option<String>,
}

/// A folder of saved indexes.
pub struct IndexCache {
    folder: Option<PathBuf>,
    failure: OnceLock<String>,
    /// Is looked in before the folder.
    pub portable: Option<Arc<Portable>>,
    /// Is given each index that is used.
    pub recorder: Option<Arc<Recorder>>,
}

impl IndexCache {
    /// The cache in `folder`, else in `$BATCHWELL_CACHE`, else in the user's cache folder.
    pub fn new(folder: Option<&Path>) -> Self {
        let variable = || std::env::var_os("BATCHWELL_CACHE").filter(|value| !value.is_empty());
        let folder = folder.map(PathBuf::from).or_else(|| variable().map(PathBuf::from));
        let usual = || choose_native_strategy().ok().map(|own| own.cache_dir().join("batchwell"));
        let folder = folder.or_else(usual);
        Self {
            folder: folder.and_then(|f| std::path::absolute(f).ok()),
            failure: OnceLock::new(),
            portable: None,
            recorder: None,
        }
    }

    /// Where the indexes are.
    pub fn folder(&self) -> Result<&Path> {
        self.folder.as_deref().ok_or_else(|| error!(Io, "this user has no cache folder"))
    }

    /// A warning, if some index could not be saved, or was not in the portable one.
    pub fn warning(&self) -> Option<&str> {
        self.failure.get().map(String::as_str)
    }

    /// The saved index, or a new one from `build`, which returns the catalogue.
    pub fn get_or_build<C: Serialize>(
        &self,
        wanted: IndexKey<'_>,
        build: impl FnOnce(&mut IndexWriter) -> Result<C>,
    ) -> Result<Index> {
        let shipped = self.portable.as_ref().and_then(|portable| portable.index(wanted));
        if self.portable.is_some() && shipped.is_none() {
            self.failure.get_or_init(|| format!(
                "index= lacks an index of {}, so that is made here. The file has changed or is new, or is opened with other options than `batchwell index` had",
                wanted.source.name()
            ));
        }
        let index = shipped.map_or_else(|| self.own(wanted, build), Ok)?;
        self.recorder.iter().try_for_each(|recorder| recorder.add(wanted, &index)).map(|()| index)
    }

    fn own<C: Serialize>(
        &self,
        wanted: IndexKey<'_>,
        build: impl FnOnce(&mut IndexWriter) -> Result<C>,
    ) -> Result<Index> {
        let (IndexKey { source, revision, .. }, name) = (wanted, wanted.file_name());
        let key = xxh3_128(format!("{name}\0{}\0{revision}", source.version()).as_bytes());
        let path = self.folder().map(|folder| folder.join(name));
        let load = || Index::load(&path.clone()?, key);

        if let Ok(index) = load() {
            return Ok(index);
        }
        let draft = path.clone().and_then(|path| Draft::lock(&path));
        if let Ok(index) = load() {
            return Ok(index);
        }
        let file = draft.as_ref().ok().and_then(|draft| draft.file.try_clone().ok());
        let mut writer = IndexWriter::new(file);
        let catalogue = build(&mut writer)?;
        let built = writer.finish(key, source.name(), &catalogue)?;
        let saved = draft.and_then(|draft| {
            built.write_to(&draft.file)?;
            draft.publish(&path.clone()?)
        });
        if let Err(cause) = &saved {
            self.warn(cause);
        }
        saved.and_then(|()| load()).or_else(|_| built.unsaved())
    }

    /// Deletes an index whose bulk proved damaged, so that it is built again.
    pub fn discard(&self, damaged: IndexKey<'_>) {
        self.folder.iter().for_each(|folder| _ = fs::remove_file(folder.join(damaged.file_name())));
    }

    fn warn(&self, cause: &Error) {
        let folder = self.folder.as_deref().unwrap_or(Path::new("the cache")).display();
        self.failure.get_or_init(|| {
            format!(
                "indexes cannot be saved in {folder} ({cause}), so every open builds them again; \
                 set cache_dir= or BATCHWELL_CACHE to a writable folder"
            )
        });
    }

    /// The saved indexes, any drafts, and the disk cache. Other files in the folder are not ours.
    pub fn entries(&self) -> Result<Vec<CacheEntry>> {
        let folder = self.folder()?;
        let listing = match fs::read_dir(folder) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            listing => listing.at(|| folder.display())?,
        };
        let mut entries = Vec::new();
        for entry in listing {
            let path = entry.at(|| folder.display())?.path();
            if path
                .extension()
                .is_some_and(|ending| [SAVED, DRAFT, BLOCKS].iter().any(|own| ending == *own))
                && let Ok(metadata) = path.metadata()
            {
                let is_blocks = path.extension().is_some_and(|ending| ending == BLOCKS);
                let source = if is_blocks {
                    Some("fetched://blocks".into())
                } else {
                    Index::source_name(&path).ok()
                };
                entries.push(CacheEntry { path, bytes: metadata.len(), source });
            }
        }
        entries.sort_by(|a, b| (&a.source, &a.path).cmp(&(&b.source, &b.path)));
        Ok(entries)
    }

    /// Deletes one entry.
    pub fn remove(&self, entry: &CacheEntry) -> Result<()> {
        match fs::remove_file(&entry.path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed.at(|| entry.path.display()),
        }
    }
}

/// An empty file that this process alone writes to. It is deleted unless it is published.
pub(crate) struct Draft {
    pub(crate) file: File,
    path: PathBuf,
}

impl Draft {
    pub(crate) fn lock(index: &Path) -> Result<Self> {
        let folder = index.parent().unwrap_or(index);
        fs::create_dir_all(folder)?;
        let path = index.with_extension(DRAFT);
        loop {
            let mut options = OpenOptions::new();
            let file = options.read(true).write(true).create(true).truncate(false).open(&path)?;
            match file.lock() {
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => continue,
                // Some cluster file systems have no locks. There, each process builds its own.
                Err(_) => return Self::private(folder),
                Ok(()) => {}
            }
            let draft = Self { file, path: path.clone() };
            if draft.is_at_its_path() {
                draft.file.set_len(0)?;
                return Ok(draft);
            }
        }
    }

    fn private(folder: &Path) -> Result<Self> {
        let file = tempfile::Builder::new().suffix(&format!(".{DRAFT}")).tempfile_in(folder)?;
        let (file, path) = file.keep().map_err(|failure| failure.error)?;
        Ok(Self { file, path })
    }

    /// False once the lock's last holder has renamed or deleted the file.
    fn is_at_its_path(&self) -> bool {
        matches!((self.file.metadata(), self.path.metadata()), (Ok(a), Ok(b)) if a.ino() == b.ino())
    }

    pub(crate) fn publish(self, index: &Path) -> Result<()> {
        batchwell_column::ensure!(self.is_at_its_path(), Io, "the cache was cleared meanwhile");
        Ok(fs::rename(&self.path, index)?)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if self.is_at_its_path() {
            let _ = fs::remove_file(&self.path);
        }
        // Closing is not enough while a forked child shares the descriptor.
        let _ = self.file.unlock();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

    use super::*;
    use crate::{Io, MemoryStore, TableRef};

    fn open(cache: &IndexCache, contents: &[u8], words: u64, builds: &AtomicU32) -> Vec<u64> {
        let source = MemoryStore::new("data", contents.to_vec());
        let build = |writer: &mut IndexWriter| {
            builds.fetch_add(1, Relaxed);
            Ok((writer.table(&(0..words).collect::<Vec<_>>()), writer.bulk(b"abc")?))
        };
        let index = cache.get_or_build(IndexKey { source: &source, kind: "t", revision: 1 }, build);
        let index = index.unwrap();
        let (table, address): (TableRef, u64) = index.catalogue().unwrap();
        let bulk = index.bulk().unwrap().open(&Io::new()).unwrap();
        assert_eq!(bulk.read(address..address + 3).unwrap(), b"abc");
        index.table(table).unwrap().to_vec()
    }

    #[test]
    fn an_index_is_built_once_until_its_source_changes() {
        let (folder, builds) = (tempfile::tempdir().unwrap(), AtomicU32::new(0));
        let cache = IndexCache::new(Some(folder.path()));
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| assert_eq!(open(&cache, b"one", 50_000, &builds)[49_999], 49_999));
            }
        });
        assert_eq!(builds.load(Relaxed), 1);
        assert_eq!(open(&cache, b"two", 2, &builds), [0, 1]);
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
        assert_eq!(cache.entries().unwrap()[0].source.as_deref(), Some("data"));
    }

    #[test]
    fn any_damage_means_a_rebuild() {
        let (folder, builds) = (tempfile::tempdir().unwrap(), AtomicU32::new(0));
        let cache = IndexCache::new(Some(folder.path()));
        open(&cache, b"one", 3, &builds);
        let path = cache.entries().unwrap().remove(0).path;
        let whole = fs::read(&path).unwrap();
        let bulk = 64..72;
        for at in (0..whole.len()).filter(|at| !bulk.contains(at)) {
            let mut flipped = whole.clone();
            flipped[at] ^= 0x40;
            for damaged in [&flipped[..], &whole[..at]] {
                fs::write(&path, damaged).unwrap();
                builds.store(0, Relaxed);
                assert_eq!(open(&cache, b"one", 3, &builds), [0, 1, 2]);
                assert_eq!(builds.load(Relaxed), 1, "byte {at}");
            }
        }
    }

    #[test]
    fn an_unwritable_cache_is_a_warning() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let cache = IndexCache::new(Some(&file.path().join("cache")));
        assert_eq!(open(&cache, b"one", 2, &AtomicU32::new(0)), [0, 1]);
        assert!(cache.warning().unwrap().contains("BATCHWELL_CACHE"));
    }
}
