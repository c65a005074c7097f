//! Many small files that are the rows of one dataset, such as a folder of pictures.
//!
//! ```text
//! listing:  count | for each file: end of its name, size, time | the names from the root, end to end
//! ```
//!
//! The set is opened like one file, whose bytes are its listing. A large listing is saved in the
//! cache folder, and is used for as long as no folder's time changes. It is not a stored format.

mod walk;

use std::{
    collections::BTreeMap,
    ffi::OsString,
    path::{Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};

use batchwell_column::{ErrorKind, Result, packed::SharedBytes};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

pub use walk::Choice;
use walk::{Choose, Folder, Survey, is_hidden, walk};

use crate::{
    DiskCache, Index, IndexCache, IndexKey, Io, LocalFile, MemoryStore, Objects, ReadAt, Storage,
    Store, TableRef, default_threads, in_parallel, os, remote::Remote, url_of,
};

/// A smaller folder is listed again at each open, which also notices files that were overwritten.
const LEAST_SAVED_FILES: u64 = 50_000;
const WORDS_FOR_EACH: usize = 3;
const SECOND: i64 = 1_000_000_000;

/// The chosen files of a folder or a pattern, in the order of torchvision's `ImageFolder`.
pub struct FileSet {
    source: PathBuf,
    name: String,
    root: PathBuf,
    listing: SharedBytes,
    version: String,
    survey: Survey,
    remote: Option<Arc<Remote>>,
    disk_cache: Option<Arc<DiskCache>>,
    /// The file in the cache that the listing came from.
    saved_in: Option<PathBuf>,
}

struct Words(Vec<u64>);

impl AsRef<[u8]> for Words {
    fn as_ref(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }
}

fn listing_of(mut folders: Vec<Folder>) -> Vec<u64> {
    folders.sort_by_cached_key(|own| {
        (own.path.iter().next().map(OsString::from), OsString::from(&own.path))
    });
    let (mut words, mut names) = (vec![0], Vec::<u8>::new());
    for Folder { path, files } in folders {
        let start = path.join("");
        for (name, size, (seconds, nanoseconds)) in files {
            names.extend(start.as_os_str().as_encoded_bytes());
            names.extend(name.as_encoded_bytes());
            words.extend([
                names.len() as u64,
                size,
                seconds.wrapping_mul(SECOND).wrapping_add(nanoseconds) as u64,
            ]);
            words[0] += 1;
        }
    }
    words.extend(bytemuck::pod_collect_to_vec::<u8, u64>(&names));
    words
}

/// Whether a later change to the folder would give it another time. Clocks tick in steps.
fn has_settled((seconds, nanoseconds): (i64, i64)) -> bool {
    let now = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_nanos() as i128);
    let tick = if nanoseconds == 0 { 2 * SECOND } else { SECOND / 50 };
    (now - i128::from(seconds) * i128::from(SECOND) - i128::from(nanoseconds)).abs() > tick.into()
}

fn absolute(path: &Path) -> Result<PathBuf> {
    match url_of(path) {
        Some(url) => Ok(url.trim_end_matches('/').into()),
        None => Ok(std::path::absolute(Path::new(".").join(path))?.components().collect()),
    }
}

impl FileSet {
    fn new(
        (source, root): (PathBuf, PathBuf),
        listing: SharedBytes,
        survey: Survey,
        storage: &Storage,
    ) -> Result<Self> {
        Ok(Self {
            name: source.display().to_string(),
            remote: url_of(&source).map(|_| storage.remote().cloned()).transpose()?,
            version: format!("{:x}", xxh3_128((*listing).as_ref())),
            disk_cache: storage.disk_cache().cloned(),
            source,
            root,
            listing,
            survey,
            saved_in: None,
        })
    }

    /// Lists a folder on this machine, unless `choose` gives up. `purpose` must tell `choose` from
    /// any other way of choosing.
    pub fn of_folder(
        folder: &Path,
        (purpose, choose): (&str, Choose<'_>),
        storage: &Storage,
        cache: &IndexCache,
    ) -> Result<Option<Self>> {
        let root = absolute(folder)?;
        let (source, kind) = (
            MemoryStore::new(&root.display().to_string(), Vec::new()),
            format!("listing {purpose}"),
        );
        let key = IndexKey { source: &source, kind: &kind, revision: 1 };
        let load = |index: &Index| {
            let (table, survey): (TableRef, Survey) = index.catalogue()?;
            let set = Self::new(
                (root.clone(), root.clone()),
                Arc::new(index.table(table)?),
                survey,
                storage,
            )?;
            Ok(Self {
                saved_in: cache.folder().ok().map(|folder| folder.join(key.file_name())),
                ..set
            })
        };
        let saved: Option<Result<Self>> = cache.saved(key).as_ref().map(load);
        if let Some(set) = saved.and_then(Result::ok).filter(Self::has_the_same_folders) {
            return Ok(Some(set));
        }
        let Some((folders, survey)) = walk(&root, choose)? else { return Ok(None) };
        let words = listing_of(folders);
        if words[0] < LEAST_SAVED_FILES || !survey.times.iter().all(|&(_, time)| has_settled(time))
        {
            return Self::new((root.clone(), root), Arc::new(Words(words)), survey, storage)
                .map(Some);
        }
        cache.discard(key);
        load(&cache.get_or_build(key, |writer| Ok((writer.table(&words), &survey)))?).map(Some)
    }

    /// The chosen ones of `files`, which `source` names under `root`, unless `choose` gives up.
    pub fn of_files(
        (source, root): (&Path, &Path),
        files: &[PathBuf],
        choose: Choose<'_>,
        storage: &Storage,
    ) -> Result<Option<Self>> {
        let (mut survey, mut taken) = (Survey::default(), Vec::new());
        for file in files {
            let below = file.strip_prefix(root).unwrap_or(file);
            let choice = choose(below.file_name().unwrap_or_default());
            match choice {
                Choice::GiveUp => return Ok(None),
                _ if below.iter().any(is_hidden) => continue,
                Choice::Take(_) => taken.push((file, below)),
                Choice::Stray | Choice::Ignore => {}
            }
            survey.note(choice, || below.into());
            let top = below.parent().and_then(|folder| folder.iter().next());
            let top = top.map(|name| name.to_string_lossy().into_owned());
            survey.top_folders.extend(top.filter(|top| survey.top_folders.last() != Some(top)));
        }
        survey.top_folders.sort_unstable();
        survey.top_folders.dedup();
        let look = |file: &Path| match url_of(file) {
            Some(_) => storage
                .open(file)
                .map(|own| (own.size(), (0, xxh3_64(own.portable_version().as_bytes()) as i64))),
            None => {
                Ok(file.metadata().map_or((0, (0, 0)), |facts| (facts.len(), os::modified(&facts))))
            }
        };
        let parts = in_parallel(default_threads(), taken.chunks(512), |part| {
            part.iter().map(|(file, _)| look(file)).collect::<Result<Vec<_>>>()
        })?;
        let mut folders = BTreeMap::<&Path, Vec<_>>::new();
        for ((_, below), (size, time)) in taken.iter().zip(parts.into_iter().flatten()) {
            let name = OsString::from(below.file_name().unwrap_or_default());
            folders.entry(below.parent().unwrap_or(below)).or_default().push((name, size, time));
        }
        folders.values_mut().for_each(|files| files.sort_unstable());
        let folders = folders.into_iter().map(|(path, files)| Folder { path: path.into(), files });
        let listing = Arc::new(Words(listing_of(folders.collect())));
        Self::new((absolute(source)?, absolute(root)?), listing, survey, storage).map(Some)
    }

    fn has_the_same_folders(&self) -> bool {
        let is_same = |(path, time): &(Vec<u8>, (i64, i64))| {
            self.root
                .join(os::path_of(path))
                .metadata()
                .is_ok_and(|now| os::modified(&now) == *time)
        };
        let parts = self.survey.times.chunks(256);
        in_parallel(default_threads(), parts, |part| Ok(part.iter().all(is_same)))
            .is_ok_and(|parts| !parts.contains(&false))
    }

    /// What the listing found beside the files.
    pub fn survey(&self) -> &Survey {
        &self.survey
    }

    fn words(&self) -> &[u64] {
        bytemuck::cast_slice((*self.listing).as_ref())
    }

    fn record(&self, file: u64) -> &[u64] {
        &self.words()[1 + WORDS_FOR_EACH * file as usize..][..WORDS_FOR_EACH]
    }

    /// A file's path from the root, as bytes.
    pub fn relative_path(&self, file: u64) -> &[u8] {
        let names: &[u8] =
            bytemuck::cast_slice(&self.words()[1 + WORDS_FOR_EACH * self.count() as usize..]);
        let start = file.checked_sub(1).map_or(0, |before| self.record(before)[0]);
        &names[start as usize..self.record(file)[0] as usize]
    }

    /// A file's whole path or URL.
    pub fn path_of(&self, file: u64) -> PathBuf {
        self.root.join(os::path_of(self.relative_path(file)))
    }

    /// Deletes the saved listing after a read has failed in this way, so that the next open lists
    /// the files again. Overwriting a file does not change its folder's time.
    pub fn note_failure(&self, kind: ErrorKind) {
        if let (Some(index), ErrorKind::Stale | ErrorKind::NotFound) = (&self.saved_in, kind) {
            let _ = std::fs::remove_file(index);
        }
    }
}

impl Objects for FileSet {
    fn name(&self) -> &str {
        &self.name
    }

    fn version(&self) -> String {
        self.version.clone()
    }

    fn count(&self) -> u64 {
        self.words()[0]
    }

    fn size(&self, file: u64) -> u64 {
        self.record(file)[1]
    }

    fn open(&self, file: u64) -> Result<Arc<dyn Store>> {
        let (path, time) = (self.path_of(file), self.record(file)[2] as i64);
        if let Some(remote) = &self.remote {
            return remote.open(&path.to_string_lossy());
        }
        let modified = (time.div_euclid(SECOND), time.rem_euclid(SECOND));
        Ok(Arc::new(LocalFile::as_listed(path, Objects::size(self, file), modified, modified)))
    }

    fn disk_cache(&self) -> Option<&Arc<DiskCache>> {
        self.disk_cache.as_ref()
    }
}

impl Store for FileSet {
    fn name(&self) -> &str {
        &self.name
    }

    fn path(&self) -> &Path {
        &self.source
    }

    fn size(&self) -> u64 {
        (*self.listing).as_ref().len() as u64
    }

    fn version(&self) -> String {
        self.version.clone()
    }

    fn is_remote(&self) -> bool {
        self.remote.is_some()
    }

    fn disk_cache(&self) -> Option<&Arc<DiskCache>> {
        self.disk_cache.as_ref()
    }

    fn open(&self, io: &Io) -> Result<Arc<dyn ReadAt>> {
        MemoryStore::over(&self.name, Listing(self.listing.clone())).open(io)
    }

    fn is_quick(&self, _: &Io) -> bool {
        true
    }
}

struct Listing(SharedBytes);

impl AsRef<[u8]> for Listing {
    fn as_ref(&self) -> &[u8] {
        (*self.0).as_ref()
    }
}
