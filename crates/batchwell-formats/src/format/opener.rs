//! What formats share while a dataset is being opened.

use std::sync::{
    Arc, Mutex, PoisonError,
    atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
};
use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use batchwell_column::{Result, ensure, text};
use batchwell_store::{
    Choice, FileSet, IndexCache, Manifest, SharedIndex, Storage, Store, default_threads,
};

use crate::FormatOptions;

/// Opens files, and collects what the user should be told.
pub struct Opener {
    pub(crate) cache: IndexCache,
    /// Where the files are.
    pub storage: Arc<Storage>,
    pub(crate) options: FormatOptions,
    warnings: Mutex<Warnings>,
    /// The files that are being scanned.
    scans: AtomicUsize,
    is_abandoned: AtomicBool,
    has_followed_links: AtomicBool,
    dimensions: Mutex<BTreeSet<String>>,
}

/// A thousand files do not give a thousand warnings.
const MOST_WARNINGS: usize = 10;

#[derive(Default)]
struct Warnings {
    shown: Vec<String>,
    has_more: bool,
    /// Each file that is read from an unpacked copy, with its form and the size of the copy.
    unpacked: BTreeMap<String, (String, u64)>,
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
    pub fn new(cache: IndexCache, storage: Arc<Storage>, mut options: FormatOptions) -> Self {
        options.hints = Arc::new(options.types.iter().cloned().collect());
        Self {
            cache,
            storage,
            options,
            warnings: Mutex::default(),
            scans: 0.into(),
            is_abandoned: false.into(),
            has_followed_links: false.into(),
            dimensions: Mutex::default(),
        }
    }

    /// An opener with the same storage and saved indexes, but with these options and warnings of its own.
    pub fn with_options(&self, options: FormatOptions) -> Arc<Self> {
        Arc::new(Self::new(self.cache.saved_indexes(), self.storage.clone(), options))
    }

    /// Opens one file that is in no manifest, such as the target of a link.
    pub fn store(&self, path: &std::path::Path) -> Result<Arc<dyn Store>> {
        self.note_link();
        self.with_portable_index(self.storage.open(path)?)
    }

    /// Lists the chosen files of a folder on this machine; see [`FileSet::of_folder`].
    pub fn list_folder(
        &self,
        folder: &std::path::Path,
        purpose: &str,
        choose: &(dyn Fn(&std::ffi::OsStr) -> Choice + Sync),
    ) -> Result<Option<FileSet>> {
        // A listing is checked against the folders' times, which a portable index does not keep.
        let cache = self.cache.without_portable();
        let set = FileSet::of_folder(folder, (purpose, choose), &self.storage, &cache);
        cache.warning().into_iter().for_each(|warning| self.warn(warning.into()));
        set
    }

    /// Notes that a file names another, even if that one is not there.
    pub(crate) fn note_link(&self) {
        self.has_followed_links.store(true, Relaxed);
    }

    /// Whether any file has led to one that is in no manifest.
    pub fn has_followed_links(&self) -> bool {
        self.has_followed_links.load(Relaxed)
    }

    /// The names of the dimensions in all files that were opened.
    pub fn dimensions(&self) -> std::sync::MutexGuard<'_, BTreeSet<String>> {
        self.dimensions.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The index that the small files share, while [`Opener::with_manifest`] runs.
    pub fn shared_index(&self) -> Option<Arc<SharedIndex>> {
        self.cache.shared()
    }

    /// The cache for indexes that are built after the files are open.
    pub fn cache_for_later(&self) -> IndexCache {
        self.cache.for_later()
    }

    /// The options that the formats are given.
    pub fn options(&self) -> &FormatOptions {
        &self.options
    }

    /// Runs `open` on the manifest of `files`. The small ones among many
    /// files share one index, which is returned too.
    pub fn with_manifest<T>(
        &self,
        files: Vec<PathBuf>,
        threads: usize,
        open: impl FnOnce(&Arc<Manifest>) -> Result<T>,
    ) -> Result<(T, Option<Arc<SharedIndex>>)> {
        let manifest = Arc::new(Manifest::of(self.storage.clone(), files, threads)?);
        let (opened, shared) = self.cache.sharing(&manifest, || open(&manifest));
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

    fn warnings(&self) -> std::sync::MutexGuard<'_, Warnings> {
        self.warnings.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Notes something for the user, once.
    pub fn warn(&self, warning: String) {
        let (warning, mut warnings) = (text::message(&warning), self.warnings());
        match warnings.shown.len() {
            _ if warnings.shown.contains(&warning) => {}
            MOST_WARNINGS.. => warnings.has_more = true,
            _ => warnings.shown.push(warning),
        }
    }

    /// Notes that a file is read from an unpacked copy. All such files share one warning.
    pub(crate) fn note_unpacked(&self, file: &str, form: &str, bytes: u64) {
        self.warnings().unpacked.insert(text::printable(file), (form.into(), bytes));
    }

    /// What was noted since the last call.
    pub fn take_warnings(&self) -> Vec<String> {
        if let Some(warning) = self.cache.warning() {
            self.warn(warning.into());
        }
        let Warnings { mut shown, has_more, unpacked } = std::mem::take(&mut *self.warnings());
        if let Some(last) = shown.last_mut().filter(|_| has_more) {
            *last += " (further warnings are not shown)";
        }
        if let Some((first, (form, _))) = unpacked.first_key_value() {
            let size = text::bytes(unpacked.values().map(|(_, bytes)| bytes).sum());
            shown.push(match unpacked.len() {
                1 => format!("{first} is {form}, which cannot be read at random, so its rows come from an unpacked copy of {size} in the cache"),
                count => format!("{count} files cannot be read at random, such as {first}, which is {form}, so their rows come from unpacked copies of {size} in all in the cache"),
            });
        }
        shown
    }
}
