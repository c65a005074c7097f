//! From paths and options to a dataset.

mod agree;
mod align;
mod alignment_checks;
mod beside;
mod calendars;
mod categories;
mod codes;
mod columns;
mod concat;
mod coordinates;
mod declared;
mod dense_lists;
mod densify;
mod dimensions;
mod edges;
mod episodes;
mod genes;
mod join;
mod lerobot;
mod listing;
mod lists;
mod media;
mod options;
mod partitions;
mod parts;
mod portable;
mod reindex;
mod source;
mod static_fields;
mod steps;
mod summary;
mod types;
mod untyped;
mod variables;
mod videos;
mod widen;

use std::{
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use batchwell_column::{Context, Result, bail, ensure, text};
use batchwell_formats::{AUDIO, Entry, IMAGES, OpenedFile, Opener};
use batchwell_store::{IndexCache, Manifest, Objects, Storage, Threads, default_threads, url_of};
pub use codes::Categories;
pub use genes::Genes;
pub use options::Open;
pub use source::Source;
pub use types::Type;

use crate::{Array, Dataset};

/// The threads that open files. Those that wait for a network can be many.
fn threads_for(paths: &[PathBuf], usual: usize) -> usize {
    if paths.iter().any(|path| url_of(path).is_some()) { usual.max(32) } else { usual }
}

/// What one file holds.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FileInfo {
    /// The path from the root.
    pub path: String,
    /// Its size.
    pub bytes: u64,
    /// The name of its format.
    pub format: &'static str,
    /// Everything in it, readable or not.
    pub entries: Vec<Entry>,
}

impl Open {
    /// The files that `paths` name, in order, without opening them.
    pub fn list(&self, paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
        self.files(paths, &*self.opener()?)
    }

    /// The files that `paths` name, in order.
    pub(crate) fn files(&self, paths: &[PathBuf], opener: &Opener) -> Result<Vec<PathBuf>> {
        Ok(listing::list(paths, self, opener)?.files.concat())
    }

    pub(crate) fn opener(&self) -> Result<Arc<Opener>> {
        let mut options = self.format.clone();
        options.types.extend(self.hints());
        options.images.extend(self.images());
        options.expects_media |= self.has_media_types();
        let (mut cache, storage) = (
            IndexCache::new(self.cache_dir.as_deref()),
            Storage::new(&self.storage, self.cache_dir.as_deref())?,
        );
        let portable = self
            .index
            .as_ref()
            .map(|place| cache.open_portable(&*storage.open(place)?).map(Arc::new))
            .transpose();
        (cache.portable, cache.recorder) = (
            portable.map_err(|error| error.at("index=").suggesting(&["index"]))?,
            self.recorder.clone(),
        );
        Ok(Arc::new(Opener::new(cache, storage.into(), options)))
    }

    /// Opens the files of `manifest` in parallel, and applies `work` to each.
    pub(crate) fn each_in<T: Send + 'static>(
        &self,
        manifest: &Arc<Manifest>,
        threads: usize,
        opener: &Arc<Opener>,
        work: impl Fn(Result<OpenedFile>) -> Result<T> + Send + Sync + 'static,
    ) -> Result<Vec<T>> {
        let (own, opener, progress) = (opener, opener.clone(), self.progress.clone());
        let (manifest, done, total) = (manifest.clone(), AtomicUsize::new(0), manifest.count());
        let all = Threads::new("batchwell-open", threads).map((0..total).collect(), move |file| {
            let store = manifest.open(file).and_then(|store| opener.with_portable_index(store));
            let result = work(store.and_then(|store| OpenedFile::new(store, &opener)))?;
            progress
                .iter()
                .for_each(|report| report(done.fetch_add(1, Relaxed) + 1, total as usize));
            Ok(result)
        });
        all.inspect_err(|_| own.abandon())
    }

    /// Opens one file, and applies `work` to it on another thread, so that Ctrl-C is answered.
    pub(crate) fn one_file<T: Send + 'static>(
        &self,
        path: &Path,
        opener: &Arc<Opener>,
        work: impl Fn(Result<OpenedFile>) -> Result<T> + Send + Sync + 'static,
    ) -> Result<T> {
        let path = match &listing::zarr::find(path, opener)?[..] {
            [store] => store.clone(),
            _ => path.into(),
        };
        let manifest = Arc::new(Manifest::of(opener.storage.clone(), vec![path], 1)?);
        Ok(self.each_in(&manifest, 1, opener, work)?.remove(0))
    }

    /// The files of `source` as one dataset.
    pub fn dataset(&self, source: impl Into<Source>) -> Result<Dataset> {
        ensure!(
            self.columns.as_ref().is_none_or(|columns| !columns.is_empty()),
            Value,
            suggest = ["columns"],
            "columns= is empty; name at least one, or leave it out to take all"
        );
        match source.into() {
            Source::Paths(paths) => self.join(&paths, None),
            Source::Beside(sources) => self.beside(sources),
            Source::Dataset(_) => bail!(Type, "this is a dataset already; use its select"),
        }
    }

    /// Indexes files. Gives what each holds or why it cannot be opened, and any warnings.
    pub fn inspect(&self, paths: &[PathBuf]) -> Result<(Vec<Result<FileInfo>>, Vec<String>)> {
        let opener = self.opener()?;
        let info = |OpenedFile { store, contents, format }| FileInfo {
            path: store.name().into(),
            bytes: match [IMAGES.0, AUDIO.0].contains(&format) {
                true => contents.entries().iter().map(|entry| entry.stored_bytes).sum(),
                false => store.size(),
            },
            format,
            entries: contents.entries(),
        };
        let threads = threads_for(paths, default_threads());
        let (infos, _) = opener.with_manifest(self.files(paths, &opener)?, threads, |files| {
            self.each_in(files, threads, &opener, move |file| Ok(file.map(info)))
        })?;
        Ok((infos, opener.take_warnings()))
    }

    /// One array of a file. A file with only one needs no name.
    pub fn array(&self, path: impl AsRef<Path>, name: Option<&str>) -> Result<Array> {
        let (opener, name) = (self.opener()?, name.map(String::from));
        let find = move |file: Result<OpenedFile>| {
            let file = file?;
            let only = || match &file.contents.entries()[..] {
                [only] => Ok(only.name.clone()),
                all => bail!(
                    Key,
                    "name one of its arrays: {}",
                    text::names(all.iter().map(|e| &e.name))
                ),
            };
            let name = name.clone().map_or_else(only, Ok);
            name.and_then(|name| file.contents.array(&name)).in_file(|| file.store.name())
        };
        let stored = self.one_file(path.as_ref(), &opener, find)?;
        Ok(Array::new(stored, opener.take_warnings()))
    }
}
