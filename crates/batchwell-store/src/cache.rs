//! The folder of saved indexes.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, OnceLock, PoisonError},
};

use batchwell_column::{Context, Error, Result, error};
use serde::Serialize;

use crate::{
    Index, IndexKey, IndexWriter, Manifest, Portable, Recorder, SharedIndex, Store,
    cache_folder::{self, no_cache_folder},
    disk_cache::BLOCKS,
    draft::{DRAFT, Draft},
    index_key::SAVED,
};

/// Builds an index, and returns its encoded catalogue.
type Build<'a> = Box<dyn FnOnce(&mut IndexWriter) -> Result<Vec<u8>> + 'a>;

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
    /// Takes the indexes of small files while a source of many files is being opened.
    shared: Mutex<Option<Arc<SharedIndex>>>,
    /// A portable index, which is searched before the folder.
    pub portable: Option<Arc<Portable>>,
    /// Receives each index that is used, to write a portable index of them.
    pub recorder: Option<Arc<Recorder>>,
}

impl IndexCache {
    /// The cache in `folder`, else in `$BATCHWELL_CACHE`, else in the user's cache folder.
    pub fn new(folder: Option<&Path>) -> Self {
        Self {
            folder: cache_folder::find(folder),
            failure: OnceLock::new(),
            shared: Mutex::default(),
            portable: None,
            recorder: None,
        }
    }

    /// A cache of the same folder, which goes on reading the shared index that is in use now.
    pub fn saved_indexes(&self) -> Self {
        let (folder, shared) = (self.folder.clone(), self.shared().into());
        Self { folder, failure: OnceLock::new(), shared, portable: None, recorder: None }
    }

    /// A cache of the same folder and portable index, for indexes that are built after the files are open.
    pub fn for_later(&self) -> Self {
        let (portable, recorder) = (self.portable.clone(), self.recorder.clone());
        Self { portable, recorder, ..self.without_portable() }
    }

    /// A cache of the same folder alone, for what is too large for a portable index.
    pub fn without_portable(&self) -> Self {
        Self { shared: Mutex::default(), ..self.saved_indexes() }
    }

    /// Where the indexes are.
    pub fn folder(&self) -> Result<&Path> {
        self.folder.as_deref().ok_or_else(no_cache_folder)
    }

    /// A warning, if some index could not be saved, or was not in the portable index.
    pub fn warning(&self) -> Option<&str> {
        self.failure.get().map(String::as_str)
    }

    /// The saved index, or a new one from `build`, which returns the catalogue.
    pub fn get_or_build<C: Serialize>(
        &self,
        wanted: IndexKey<'_>,
        build: impl FnOnce(&mut IndexWriter) -> Result<C>,
    ) -> Result<Index> {
        // One copy of the code below serves every type of catalogue.
        self.get_or_build_encoded(
            wanted,
            Box::new(|writer| {
                postcard::to_stdvec(&build(writer)?).map_err(|cause| error!(Internal, "{cause}"))
            }),
        )
    }

    fn get_or_build_encoded(&self, wanted: IndexKey<'_>, build: Build<'_>) -> Result<Index> {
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

    fn own(&self, wanted: IndexKey<'_>, build: Build<'_>) -> Result<Index> {
        let key = wanted.digest();
        let shared = self.shared().filter(|shared| shared.admits(wanted.source));
        if let Some(index) = shared.as_ref().and_then(|shared| shared.find(key)) {
            return Ok(index);
        }
        let path = self.folder().map(|folder| folder.join(wanted.file_name()));
        let load = || Index::load(&path.clone()?, key);
        if let Ok(index) = load() {
            return Ok(index);
        }
        let build_in = |file| {
            let mut writer = IndexWriter::new(file);
            let catalogue = build(&mut writer)?;
            writer.finish(key, wanted.source.name(), &catalogue)
        };
        let lock = || path.clone().and_then(|path| Draft::lock(&path));
        let publish = |draft: Result<Draft>, write: &dyn Fn(&fs::File) -> Result<()>| {
            let saved = draft.and_then(|draft| {
                write(&draft.file)?;
                draft.publish(&path.clone()?)
            });
            saved.inspect_err(|cause| self.warn(cause)).and_then(|()| load())
        };

        if let Some(shared) = shared {
            if let Some(index) = shared.find_after_waiting(key).or_else(|| load().ok()) {
                return Ok(index);
            }
            let index = build_in(None)?.unsaved()?;
            if shared.add(wanted.source, key, &index) {
                return Ok(index);
            }
            let write =
                |mut file: &fs::File| index.write_to(&mut file).and_then(|_| Ok(file.sync_data()?));
            return Ok(publish(lock(), &write).unwrap_or(index));
        }
        let draft = lock();
        if let Ok(index) = load() {
            return Ok(index);
        }
        let built = build_in(draft.as_ref().ok().and_then(|draft| draft.file.try_clone().ok()))?;
        publish(draft, &|file| built.write_to(file)).or_else(|_| built.unsaved())
    }

    /// The index in the folder, if it is there.
    pub(crate) fn saved(&self, wanted: IndexKey<'_>) -> Option<Index> {
        Index::load(&self.folder.as_ref()?.join(wanted.file_name()), wanted.digest()).ok()
    }

    /// The shared index, while [`IndexCache::sharing`] runs.
    pub fn shared(&self) -> Option<Arc<SharedIndex>> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Runs `open`, which indexes the files of `manifest`. If they are many, the indexes of the
    /// small ones go into one shared index, which is returned too.
    pub fn sharing<T>(
        &self,
        manifest: &Manifest,
        open: impl FnOnce() -> T,
    ) -> (T, Option<Arc<SharedIndex>>) {
        // A portable index already holds every file's index in one place.
        let folder =
            self.folder.as_deref().filter(|_| self.portable.is_none() && self.recorder.is_none());
        let shared = folder.and_then(|folder| SharedIndex::open(folder, manifest)).map(Arc::new);
        let set = |shared| *self.shared.lock().unwrap_or_else(PoisonError::into_inner) = shared;
        set(shared.clone());
        let opened = open();
        set(None);
        // After a failure too, so that the next try indexes only what is left.
        if let Some(Err(cause)) = shared.as_ref().map(|shared| shared.save()) {
            self.warn(&cause);
        }
        (opened, shared)
    }

    /// A short fact about a file, such as its format. `find` is called unless a shared index has it.
    pub fn fact(
        &self,
        wanted: IndexKey<'_>,
        find: impl FnOnce() -> Result<String>,
    ) -> Result<String> {
        match self.shared().filter(|shared| shared.admits(wanted.source)) {
            Some(shared) => shared.fact(wanted, find),
            None => find(),
        }
    }

    /// Opens the portable index in `store`. The processes of a machine fetch it once between them.
    pub fn open_portable(&self, store: &dyn Store) -> Result<Portable> {
        let key = IndexKey { source: store, kind: "a copy of a portable index", revision: 1 };
        self.get_or_build(key, |writer| Portable::copy(store, writer))
            .and_then(|copy| Portable::from_copy(&copy))
            .inspect_err(|_| self.discard(key))
            .in_file(|| store.name())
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
