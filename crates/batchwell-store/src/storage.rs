//! From a path or a URL to a store.

use std::{
    any::Any,
    collections::HashMap,
    fs::File,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, OnceLock, PoisonError},
};

use batchwell_column::{Context, Result};

use crate::{
    DiskCache, Listing, LocalFile, StorageOptions, Store,
    cache_folder::{self, no_cache_folder},
    listing::{self, list_files},
    mapping::Mapping,
    remote::Remote,
    replace_file,
};

/// The URL, if this is one.
pub fn url_of(path: &Path) -> Option<&str> {
    let is_scheme = |scheme: &str| {
        !scheme.is_empty() && scheme.bytes().all(|byte| byte.is_ascii_alphanumeric())
    };
    path.to_str().filter(|text| text.split_once("://").is_some_and(|(scheme, _)| is_scheme(scheme)))
}

/// Opens files and objects. It connects to nothing until a URL is used.
pub struct Storage {
    options: StorageOptions,
    disk_cache: Option<Arc<DiskCache>>,
    remote: OnceLock<Result<Arc<Remote>>>,
    /// The folders and patterns that are each opened as one file, by their names.
    folders: Mutex<HashMap<String, Arc<dyn Store>>>,
}

impl Storage {
    /// Any disk cache is kept with the indexes, in `cache_dir` or the usual place.
    pub fn new(options: &StorageOptions, cache_dir: Option<&Path>) -> Result<Self> {
        let open = || {
            DiskCache::open(
                &cache_folder::find(cache_dir).ok_or_else(no_cache_folder)?,
                options.disk_cache_bytes,
            )
        };
        let disk_cache = (options.disk_cache_bytes > 0).then(|| open().map(Arc::new));
        let disk_cache =
            disk_cache.transpose().at(|| "the disk cache (disk_cache_bytes, in cache_dir)")?;
        Ok(Self {
            options: options.clone(),
            disk_cache,
            remote: OnceLock::new(),
            folders: Mutex::default(),
        })
    }

    pub(crate) fn disk_cache(&self) -> Option<&Arc<DiskCache>> {
        self.disk_cache.as_ref()
    }

    pub(crate) fn remote(&self) -> Result<&Arc<Remote>> {
        self.remote
            .get_or_init(|| Remote::new(&self.options, self.disk_cache.clone()))
            .as_ref()
            .map_err(Clone::clone)
    }

    /// The files that a path, a folder or a pattern names.
    pub fn list(&self, source: &Path) -> Result<Listing> {
        url_of(source).map_or_else(|| list_files(source), |url| self.remote()?.list(url))
    }

    /// The files that lie directly in a folder. There are none if it does not exist.
    pub fn files_in(&self, folder: &Path) -> Result<Vec<PathBuf>> {
        match url_of(folder) {
            Some(url) => self.remote()?.files_in(url),
            None => listing::matches(folder, "*"),
        }
    }

    /// Whether a file exists, in a folder that was listed.
    pub fn is_listed(&self, file: &Path) -> bool {
        match url_of(file) {
            Some(url) => self.remote().is_ok_and(|remote| remote.is_listed(url)),
            None => file.is_file(),
        }
    }

    /// Whether a file that was listed has no bytes.
    pub fn is_empty(&self, file: &Path) -> bool {
        match url_of(file) {
            Some(url) => self.remote().is_ok_and(|remote| remote.is_empty(url)),
            None => file.metadata().is_ok_and(|facts| facts.len() == 0),
        }
    }

    /// Makes [`Storage::open`] give `folder` for the path that is returned.
    pub fn add_folder(&self, folder: Arc<dyn Store>) -> PathBuf {
        let (path, name) = (folder.path().into(), folder.name().into());
        self.folders.lock().unwrap_or_else(PoisonError::into_inner).insert(name, folder);
        path
    }

    fn added(&self, name: &str) -> Option<Arc<dyn Store>> {
        self.folders.lock().unwrap_or_else(PoisonError::into_inner).get(name).cloned()
    }

    /// The folder that was added under this name, if it is a `T`.
    pub fn folder<T: Store>(&self, name: &str) -> Option<Arc<T>> {
        (self.added(name)? as Arc<dyn Any + Send + Sync>).downcast().ok()
    }

    /// One file, as it is now.
    pub fn open(&self, file: &Path) -> Result<Arc<dyn Store>> {
        if let Some(folder) = self.added(&file.to_string_lossy()) {
            return Ok(folder);
        }
        url_of(file).map_or_else(
            || Ok(Arc::new(LocalFile::new(file)?.cached_in(self.disk_cache.clone())) as _),
            |url| self.remote()?.open(url),
        )
    }

    /// Replaces a file, in one step, with what `write` writes.
    pub fn replace(&self, file: &Path, write: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
        let Some(url) = url_of(file) else { return replace_file(file, write) };
        let mut draft = tempfile::tempfile()?;
        write(&mut draft)?;
        self.remote()?.upload(url, Arc::new(Mapping::of(&draft, 0)?))
    }
}
