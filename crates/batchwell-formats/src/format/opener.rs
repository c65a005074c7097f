//! What formats share while a dataset is being opened.

use std::path::PathBuf;
use std::sync::{
    Arc, Mutex, PoisonError,
    atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
};

use batchwell_column::{Result, ensure};
use batchwell_store::{IndexCache, Manifest, SharedIndex, Storage, Store, default_threads};

use crate::FormatOptions;

/// Opens files, and collects what the user should be told.
pub struct Opener {
    pub(crate) cache: IndexCache,
    /// Where the files are.
    pub storage: Arc<Storage>,
    pub(crate) options: FormatOptions,
    warnings: Mutex<Vec<String>>,
    /// The files that are being scanned.
    scans: AtomicUsize,
    is_abandoned: AtomicBool,
}

/// The threads that one scan may use.
pub(crate) struct Turn<'a> {
    pub(crate) threads: usize,
    scans: &'a AtomicUsize,
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.scans.fetch_sub(1, Relaxed);
    }
}

impl Opener {
    /// An opener that keeps indexes in `cache`.
    pub fn new(cache: IndexCache, storage: Arc<Storage>, options: FormatOptions) -> Self {
        Self {
            cache,
            storage,
            options,
            warnings: Mutex::default(),
            scans: 0.into(),
            is_abandoned: false.into(),
        }
    }

    /// Opens one file that is in no manifest, such as the target of a link.
    pub fn store(&self, path: &std::path::Path) -> Result<Arc<dyn Store>> {
        self.with_portable_index(self.storage.open(path)?)
    }

    /// Runs `open` on the manifest of `files`, which `source` names. The small ones among many
    /// files share one index, which is returned too.
    pub fn with_manifest<T>(
        &self,
        source: &[PathBuf],
        files: Vec<PathBuf>,
        threads: usize,
        open: impl FnOnce(&Arc<Manifest>) -> Result<T>,
    ) -> Result<(T, Option<Arc<SharedIndex>>)> {
        let manifest = Arc::new(Manifest::of(self.storage.clone(), files, threads)?);
        let (opened, shared) = self.cache.sharing(source, &manifest, || open(&manifest));
        Ok((opened?, shared))
    }

    /// `store`, answering what reads it can from a portable index, or recording them for one.
    pub fn with_portable_index(&self, store: Arc<dyn Store>) -> Result<Arc<dyn Store>> {
        match (&self.cache.portable, &self.cache.recorder) {
            (_, Some(recorder)) => recorder.noting(store),
            (Some(portable), _) => Ok(portable.remembering(store)),
            _ => Ok(store),
        }
    }

    pub(crate) fn share_threads(&self) -> Turn<'_> {
        Turn {
            threads: default_threads().div_ceil(1 + self.scans.fetch_add(1, Relaxed)),
            scans: &self.scans,
        }
    }

    /// Ends the scans that are still running, since no one waits for them.
    pub fn abandon(&self) {
        self.is_abandoned.store(true, Relaxed);
    }

    pub(crate) fn check_wanted(&self) -> Result<()> {
        ensure!(!self.is_abandoned.load(Relaxed), Io, "opening it was given up");
        Ok(())
    }

    /// Notes something for the user, once. A thousand files do not give a thousand warnings.
    pub fn warn(&self, warning: String) {
        let mut warnings = self.warnings.lock().unwrap_or_else(PoisonError::into_inner);
        if warnings.len() < 10 && !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }

    /// What was noted since the last call.
    pub fn take_warnings(&self) -> Vec<String> {
        if let Some(warning) = self.cache.warning() {
            self.warn(warning.into());
        }
        std::mem::take(&mut self.warnings.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
