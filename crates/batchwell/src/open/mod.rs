//! From paths and options to a dataset.

mod agree;
mod beside;
mod categories;
mod columns;
mod coordinates;
mod densify;
mod edges;
mod episodes;
mod genes;
mod join;
mod lists;
mod parts;
mod source;
mod types;
mod untyped;

use std::{
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use batchwell_column::{Context, Result, bail, ensure, text};
use batchwell_formats::{Entry, FormatOptions, Hint, OpenedFile, Opener, Slice, TextOptions};
use batchwell_store::{
    IndexCache, Portable, Recorder, Storage, StorageOptions, Threads, default_threads, url_of,
};
pub(crate) use categories::spell_out;
pub use genes::Genes;
pub(crate) use genes::places as gene_places;
pub use source::Source;
pub use types::Type;

use crate::{Array, Dataset};

type Progress = Arc<dyn Fn(usize, usize) + Send + Sync>;

/// How files are opened.
///
/// ```no_run
/// let dataset = batchwell::Open::new().column_as("label", "meta/y").dataset("parts/*.h5")?;
/// # Ok::<(), batchwell::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Open {
    /// Each new name, with the name in the file.
    columns: Option<Vec<(String, String)>>,
    types: Vec<(String, Type)>,
    cache_dir: Option<PathBuf>,
    format: FormatOptions,
    genes: Option<Genes>,
    dense: bool,
    rows_are_files: bool,
    ignores_coordinates: bool,
    progress: Option<Progress>,
    storage: StorageOptions,
    index: Option<PathBuf>,
    recorder: Option<Arc<Recorder>>,
}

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
    /// The defaults: every column, in the format that the content shows.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds columns under their own names.
    pub fn columns(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let same = |name: String| (name.clone(), name);
        self.columns.get_or_insert_default().extend(names.into_iter().map(Into::into).map(same));
        self
    }

    /// Adds the column `stored`, and calls it `name`.
    pub fn column_as(mut self, name: impl Into<String>, stored: impl Into<String>) -> Self {
        self.columns.get_or_insert_default().push((name.into(), stored.into()));
        self
    }

    /// Casts the column that is served as `name`.
    pub fn cast(mut self, name: impl Into<String>, to: impl Into<Type>) -> Self {
        self.types.push((name.into(), to.into()));
        self
    }

    /// Reads the files as this format, whatever they look like.
    pub fn format(mut self, name: impl Into<String>) -> Self {
        self.format.format = Some(name.into());
        self
    }

    /// Keeps indexes in this folder.
    pub fn cache_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.cache_dir = Some(folder.into());
        self
    }

    /// Lets links in the files lead into this folder too.
    pub fn allow_folder(mut self, folder: impl Into<PathBuf>) -> Self {
        self.format.allow_folders.push(folder.into());
        self
    }

    /// Bounds the memory for building an index or a copy in the cache; 256 MiB by default.
    pub fn memory_bytes(mut self, bytes: u64) -> Self {
        self.format.memory_bytes = bytes;
        self
    }

    /// NetCDF: the dimension that counts rows.
    pub fn dim(mut self, name: impl Into<String>) -> Self {
        self.format.dim = Some(name.into());
        self
    }

    /// NetCDF: takes only these indices of a dimension.
    pub fn region(mut self, dimension: impl Into<String>, indices: impl Into<Slice>) -> Self {
        self.format.region.push((dimension.into(), indices.into()));
        self
    }

    /// NetCDF: whether to decode by the CF conventions, as by default.
    pub fn decode(mut self, decode: bool) -> Self {
        self.format.undecoded = !decode;
        self
    }

    /// NetCDF: whether to order and check files by their coordinates, as by default.
    pub fn check_coordinates(self, check: bool) -> Self {
        Self { ignores_coordinates: !check, ..self }
    }

    /// Which genes matrices have, matched by name.
    pub fn genes(self, genes: Genes) -> Self {
        Self { genes: Some(genes), ..self }
    }

    /// Takes the names of genes from this column of `var`, such as `gene_ids`.
    pub fn genes_by(mut self, column: impl Into<String>) -> Self {
        self.format.genes_by = Some(column.into());
        self
    }

    /// Changes the options for JSON, CSV, plain text and CTF.
    pub fn text(mut self, change: impl FnOnce(&mut TextOptions)) -> Self {
        change(&mut self.format.text);
        self
    }

    /// Serves sparse columns as dense ones.
    pub fn dense(self, dense: bool) -> Self {
        Self { dense, ..self }
    }

    /// Makes each file one row.
    pub fn rows_are_files(self, rows_are_files: bool) -> Self {
        Self { rows_are_files, ..self }
    }

    /// Calls `report` after each file, with the number of files that are done and their total.
    pub fn progress(mut self, report: impl Fn(usize, usize) + Send + Sync + 'static) -> Self {
        self.progress = Some(Arc::new(report));
        self
    }

    /// Sets an option for object stores, such as `endpoint`, `access_key_id` or `anonymous`.
    pub fn storage_option(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.storage.settings.push((name.into(), value.into()));
        self
    }

    /// Keeps up to so many bytes of decoded chunks and fetched objects in the cache folder, for all processes of the machine.
    pub fn disk_cache_bytes(mut self, bytes: u64) -> Self {
        self.storage.disk_cache_bytes = bytes;
        self
    }

    /// Takes indexes from the file or object that [`Open::write_index`] wrote.
    pub fn index(self, place: impl Into<PathBuf>) -> Self {
        Self { index: Some(place.into()), ..self }
    }

    /// Writes the indexes of some files as one portable file or object, and gives its size.
    pub fn write_index(&self, paths: &[PathBuf], place: &Path) -> Result<u64> {
        let recorder = Arc::new(Recorder::default());
        let opener = self.opener()?;
        match opener.storage.open(place) {
            Ok(old) => {
                ensure!(
                    old.size() == 0 || Portable::recognises(&*old)?,
                    Value,
                    "{} exists and is not a portable index; name another place, or delete it",
                    old.name()
                );
            }
            Err(failure) if failure.kind() == batchwell_column::ErrorKind::NotFound => {}
            Err(failure) => return Err(failure),
        }
        // The first round builds the indexes, so that the second notes only what any later open reads.
        for open in [self.clone(), Self { recorder: Some(recorder.clone()), ..self.clone() }] {
            open.inspect(paths)?.0.into_iter().try_for_each(|file| file.map(drop))?;
            // The files need not make one dataset as they are.
            let _ = open.dataset(paths.to_vec()).and_then(|dataset| dataset.fingerprint());
        }
        let mut size = 0;
        opener.storage.replace(place, |file| recorder.write(file).map(|bytes| size = bytes))?;
        Ok(size)
    }

    /// The files that `paths` name, in order.
    pub(crate) fn files(&self, paths: &[PathBuf], opener: &Opener) -> Result<Vec<PathBuf>> {
        let quiet = Opener::new(IndexCache::new(None), opener.storage.clone(), self.format.clone());
        Ok(source::list(paths, self, &quiet)?.concat())
    }

    pub(crate) fn opener(&self) -> Result<Arc<Opener>> {
        let mut options = self.format.clone();
        options.types.extend(self.hints());
        let (mut cache, storage) = (
            IndexCache::new(self.cache_dir.as_deref()),
            Storage::new(&self.storage, self.cache_dir.as_deref())?,
        );
        let portable = self
            .index
            .as_ref()
            .map(|place| Portable::open(&*storage.open(place)?, &cache).map(Arc::new));
        (cache.portable, cache.recorder) =
            (portable.transpose().at(|| "index=")?, self.recorder.clone());
        Ok(Arc::new(Opener::new(cache, storage.into(), options)))
    }

    /// The options that can change a string, where a fingerprint would not show it.
    fn value_options(&self) -> String {
        let mut text = self.format.text.clone();
        text.block_bytes = None;
        let is_default =
            self.types.iter().all(|(_, to)| matches!(to, Type::Number(_))) && !text.skips_errors;
        format!(
            "{text:?} {:?} {:?}",
            (&self.format.format, self.format.undecoded),
            (!is_default).then_some(&self.types)
        )
    }

    /// What `types=` asks for, by the name in the file.
    fn hints(&self) -> impl Iterator<Item = (String, Hint)> {
        let stored = |name: &String| {
            self.columns
                .iter()
                .flatten()
                .find(|(new, _)| new == name)
                .map_or(name, |(_, stored)| stored)
                .clone()
        };
        self.types.iter().filter_map(move |(name, to)| Some((stored(name), to.hint()?)))
    }

    /// Opens the files in parallel, and applies `work` to each.
    pub(crate) fn each_file<T: Send + 'static>(
        &self,
        paths: Vec<PathBuf>,
        opener: &Arc<Opener>,
        work: impl Fn(Result<OpenedFile>) -> Result<T> + Send + Sync + 'static,
    ) -> Result<Vec<T>> {
        let (own, opener, progress) = (opener, opener.clone(), self.progress.clone());
        let (done, total) = (AtomicUsize::new(0), paths.len());
        let threads = Threads::new("batchwell-open", threads_for(&paths, default_threads()));
        let all = threads.map(paths, move |path| {
            let result = work(opener.store(&path).and_then(|file| OpenedFile::new(file, &opener)))?;
            progress.iter().for_each(|report| report(done.fetch_add(1, Relaxed) + 1, total));
            Ok(result)
        });
        all.inspect_err(|_| own.abandon())
    }

    /// The files of `source` as one dataset.
    pub fn dataset(&self, source: impl Into<Source>) -> Result<Dataset> {
        ensure!(
            self.columns.as_ref().is_none_or(|columns| !columns.is_empty()),
            Value,
            "columns= is empty; name at least one, or leave it out to take all"
        );
        match source.into() {
            Source::Paths(paths) => Ok(self.join(&paths, None)?.0),
            Source::Beside(sources) => self.beside(sources),
            Source::Dataset(_) => bail!(Type, "this is a dataset already; use its select"),
        }
    }

    /// Indexes files. Gives what each holds or why it cannot be opened, and any warnings.
    pub fn inspect(&self, paths: &[PathBuf]) -> Result<(Vec<Result<FileInfo>>, Vec<String>)> {
        let opener = self.opener()?;
        let info = |OpenedFile { store, contents, format }| FileInfo {
            path: store.name().into(),
            bytes: store.size(),
            format,
            entries: contents.entries(),
        };
        let infos =
            self.each_file(self.files(paths, &opener)?, &opener, move |file| Ok(file.map(info)))?;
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
            name.and_then(|name| file.contents.array(&name)).at(|| file.store.name())
        };
        let stored = self.each_file(vec![path.as_ref().into()], &opener, find)?.remove(0);
        Ok(Array::new(stored, opener.take_warnings()))
    }
}
