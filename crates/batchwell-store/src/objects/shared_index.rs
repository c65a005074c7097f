//! One index file for a source of many small files, in place of one for each.
//!
//! It is an ordinary index file with two tables, which are used in place:
//!
//! ```text
//! records   | key u128 | file's name u64 | its identity u64 | offset u64 | length u64 |    sorted by key
//! values    the files' own index files and short facts, each from a multiple of 8
//! ```
//!
//! It belongs to the deepest folder that holds all the files, so a folder, a pattern and a list find
//! the same one. A key covers a file's name and version. When some files change, only those are
//! indexed again, and the file is rewritten. It lives in the cache folder only, so it is not a stored format.

use std::{
    collections::{BTreeMap, HashSet},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError},
};

use batchwell_column::{Result, error, packed::SharedBytes};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128_with_seed};

use super::{Manifest, Objects, manifest::identity};
use crate::{
    Index, IndexKey, IndexWriter, Store, Table, TableRef, draft::Draft, index::Part,
    index_key::SAVED, url_of,
};

/// Raise it whenever the layout changes, or a fingerprint of the same data is corrected.
const REVISION: u64 = 2;
/// With fewer files, opening an index for each costs too little to matter.
const LEAST_FILES: u64 = 32;
/// A larger file keeps its own index, so that other sources share it and a kill loses little work.
const SMALL_FILE_BYTES: u64 = 4 << 20;
const SMALL_INDEX_BYTES: u64 = 64 << 10;
/// Each view of a source has a fingerprint of its own, and only the latest are remembered.
const MOST_FINGERPRINTS: usize = 64;
/// With more summaries than this, those of other lists of files are dropped.
const MOST_SUMMARIES: usize = 16;

/// Digests of what a value describes: of a file's name, and of its name and version.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Subject {
    name: u64,
    identity: u64,
}

impl Subject {
    /// The name of every summary, which describes many files.
    const MANY: u64 = 0;

    fn of(file: &dyn Store) -> Self {
        Self { name: xxh3_64(file.name().as_bytes()), identity: identity(file) }
    }
}

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Record {
    key: [u64; 2],
    subject: Subject,
    offset: u64,
    len: u64,
}

#[derive(Serialize, Deserialize)]
struct Catalogue {
    records: TableRef,
    values: TableRef,
    /// Each fingerprint, after a digest of everything that it was computed from.
    fingerprints: Vec<(u128, u128)>,
}

/// The contents of the file at one moment.
struct Snapshot {
    records: Table,
    values: SharedBytes,
    fingerprints: Vec<(u128, u128)>,
}

impl Snapshot {
    fn load(path: &Path, key: u128) -> Option<Self> {
        let index = Index::load(path, key).ok()?;
        let Catalogue { records, values, fingerprints } = index.catalogue().ok()?;
        let (records, values) = (index.table(records).ok()?, index.table(values).ok()?);
        Some(Self { records, values: Arc::new(values), fingerprints })
    }

    fn records(&self) -> &[Record] {
        bytemuck::try_cast_slice(&self.records).unwrap_or_default()
    }

    fn value(&self, record: &Record) -> Option<Part> {
        let end = record.offset.checked_add(record.len)?;
        Part::of(self.values.clone(), record.offset as usize..end as usize).ok()
    }

    fn find(&self, key: u128) -> Option<Part> {
        let (records, key) = (self.records(), bytemuck::cast(key));
        self.value(&records[records.binary_search_by(|record| record.key.cmp(&key)).ok()?])
    }
}

/// The indexes of the small files of one source.
pub struct SharedIndex {
    path: PathBuf,
    key: u128,
    name: String,
    /// The identity of each file that the source has now.
    files: HashSet<u64>,
    /// A digest of the name of each of those.
    names: HashSet<u64>,
    /// The identity of all those files together, under which summaries are recorded.
    whole: u64,
    at_start: Option<Snapshot>,
    /// The contents once this process had the lock. Another process may have added to them.
    after_waiting: OnceLock<Option<Snapshot>>,
    changes: Mutex<Changes>,
}

#[derive(Default)]
struct Changes {
    lock: Option<Result<Draft>>,
    /// Each new value by its key.
    added: BTreeMap<[u64; 2], (Subject, Vec<u8>)>,
    is_saved: bool,
}

impl SharedIndex {
    /// Returns `None` if the source has too few small files to need a shared index.
    pub(crate) fn open(folder: &Path, manifest: &Manifest) -> Option<Self> {
        let small = (0..manifest.count()).filter(|&file| manifest.size(file) <= SMALL_FILE_BYTES);
        if (small.count() as u64) < LEAST_FILES {
            return None;
        }
        let common = Path::new(manifest.name());
        let common = match url_of(common) {
            Some(_) => common.into(),
            None => std::path::absolute(Path::new(".").join(common)).ok()?,
        };
        let key = xxh3_128_with_seed(common.as_os_str().as_encoded_bytes(), REVISION);
        let path = folder.join(format!("{key:032x}.{SAVED}"));
        let whole = xxh3_64(manifest.version().as_bytes());
        let opened = (0..manifest.count()).filter_map(|file| manifest.open(file).ok());
        Some(Self {
            whole,
            at_start: Snapshot::load(&path, key),
            path,
            key,
            name: manifest.name().into(),
            files: manifest.identities().iter().copied().chain([whole]).collect(),
            names: opened.map(|file| xxh3_64(file.name().as_bytes())).collect(),
            after_waiting: OnceLock::new(),
            changes: Mutex::default(),
        })
    }

    fn changes(&self) -> MutexGuard<'_, Changes> {
        self.changes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether the indexes of this file belong here. Those of a file that one links to do not.
    pub(crate) fn admits(&self, file: &dyn Store) -> bool {
        file.size() <= SMALL_FILE_BYTES && self.files.contains(&identity(file))
    }

    pub(crate) fn find(&self, key: u128) -> Option<Index> {
        Index::parse(self.at_start.as_ref()?.find(key)?).ok()
    }

    /// Takes the lock, so that processes which open a source together index it once, and looks again.
    pub(crate) fn find_after_waiting(&self, key: u128) -> Option<Index> {
        Index::parse(self.value_after_waiting(key)?).ok()
    }

    fn value_after_waiting(&self, key: u128) -> Option<Part> {
        let latest = self.after_waiting.get_or_init(|| {
            // A file that is opened late is read on a decoding thread, which must not wait.
            let is_late = self.changes().is_saved;
            let lock = (!is_late).then(|| Draft::lock(&self.path));
            let mut changes = self.changes();
            // The caller may have given up while this thread waited.
            changes.lock = lock.filter(|_| !changes.is_saved);
            Snapshot::load(&self.path, self.key)
        });
        latest.as_ref()?.find(key)
    }

    /// Adds the index of `file`, and returns true, unless the index is too large for this one.
    pub(crate) fn add(&self, file: &dyn Store, key: u128, index: &Index) -> bool {
        let mut bytes = Vec::new();
        let fits = index.file_bytes() <= SMALL_INDEX_BYTES
            && !index.has_bulk()
            && index.write_to(&mut bytes).is_ok();
        if fits {
            self.add_value(file, key, bytes);
        }
        fits
    }

    fn add_value(&self, file: &dyn Store, key: u128, value: Vec<u8>) {
        self.changes().added.insert(bytemuck::cast(key), (Subject::of(file), value));
    }

    pub(crate) fn fact(
        &self,
        wanted: IndexKey<'_>,
        find: impl FnOnce() -> Result<String>,
    ) -> Result<String> {
        let key = wanted.digest();
        let saved = self.at_start.as_ref().and_then(|saved| saved.find(key));
        match saved.or_else(|| self.value_after_waiting(key)) {
            Some(fact) => Ok(String::from_utf8_lossy(fact.as_ref()).into()),
            None => find().inspect(|fact| self.add_value(wanted.source, key, fact.clone().into())),
        }
    }

    /// Writes what was added, if anything was, and releases the lock.
    pub(crate) fn save(&self) -> Result<()> {
        let saved = Changes { is_saved: true, ..Changes::default() };
        let Changes { lock, added, .. } = std::mem::replace(&mut *self.changes(), saved);
        let Some(draft) = lock.filter(|_| !added.is_empty()) else { return Ok(()) };
        let latest = self.after_waiting.get().and_then(Option::as_ref);
        self.write(draft?, latest, &added, None)
    }

    fn write(
        &self,
        draft: Draft,
        old: Option<&Snapshot>,
        added: &BTreeMap<[u64; 2], (Subject, Vec<u8>)>,
        fingerprint: Option<(u128, u128)>,
    ) -> Result<()> {
        let earlier = old.iter().flat_map(|old| old.fingerprints.iter().copied());
        let fingerprints = fingerprint.into_iter().chain(earlier).take(MOST_FINGERPRINTS).collect();
        let (mut records, mut values) = (Vec::new(), Vec::<u64>::new());
        let mut push = |key, subject, value: &[u8]| {
            let start = values.len();
            records.push(Record {
                key,
                subject,
                offset: 8 * start as u64,
                len: value.len() as u64,
            });
            values.resize(start + value.len().div_ceil(8), 0);
            bytemuck::cast_slice_mut(&mut values[start..])[..value.len()].copy_from_slice(value);
        };
        let is_summary = |record: &&Record| record.subject.name == Subject::MANY;
        let summaries = old.map_or(0, |old| old.records().iter().filter(is_summary).count());
        // The files that this source does not list may belong to another in the same folder.
        let is_outdated = |subject: Subject| match subject.name {
            _ if self.files.contains(&subject.identity) => false,
            Subject::MANY => summaries >= MOST_SUMMARIES,
            name => self.names.contains(&name),
        };
        for (old, record) in
            old.iter().flat_map(|old| old.records().iter().map(move |record| (old, record)))
        {
            let is_current = !is_outdated(record.subject) && !added.contains_key(&record.key);
            if let Some(value) = old.value(record).filter(|_| is_current) {
                push(record.key, record.subject, value.as_ref());
            }
        }
        added.iter().for_each(|(key, (subject, value))| push(*key, *subject, value));
        records.sort_unstable_by_key(|record| record.key);

        let mut writer = IndexWriter::new(None);
        let (records, values) =
            (writer.table(bytemuck::cast_slice(&records)), writer.table(&values));
        let catalogue = postcard::to_stdvec(&Catalogue { records, values, fingerprints })
            .map_err(|cause| error!(Internal, "{cause}"))?;
        writer.finish(self.key, &self.name, &catalogue)?.write_to(&draft.file)?;
        draft.publish(&self.path)
    }

    /// What [`SharedIndex::save_summary`] saved under `key`, which must cover the version of every file.
    pub fn summary<T: DeserializeOwned>(&self, key: u128) -> Option<T> {
        postcard::from_bytes(self.at_start.as_ref()?.find(key)?.as_ref()).ok()
    }

    /// Saves a description of the whole source.
    ///
    /// That only saves time later, so it never waits, and a failure is no error.
    pub fn save_summary(&self, key: u128, summary: &impl Serialize) {
        if let Ok(bytes) = postcard::to_stdvec(summary)
            && let Some(draft) = Draft::try_lock(&self.path)
        {
            let latest = Snapshot::load(&self.path, self.key);
            let subject = Subject { name: Subject::MANY, identity: self.whole };
            let added = [(bytemuck::cast(key), (subject, bytes))].into();
            let _ = self.write(draft, latest.as_ref(), &added, None);
        }
    }

    /// The fingerprint that `compute` gives, which takes a read of every file. It is remembered
    /// under `inputs`, a digest that must cover the version of each file that is read.
    pub fn fingerprint(
        &self,
        inputs: u128,
        compute: impl FnOnce() -> Result<u128>,
    ) -> Result<u128> {
        let among = |saved: &Snapshot| {
            saved.fingerprints.iter().find(|(known, _)| *known == inputs).map(|(_, print)| *print)
        };
        let load = || Snapshot::load(&self.path, self.key);
        if let Some(print) = self.at_start.as_ref().and_then(among).or_else(|| among(&load()?)) {
            return Ok(print);
        }
        let print = compute()?;
        // Remembering only saves time later, so it never waits, and a failure is no error.
        if let Some(draft) = Draft::try_lock(&self.path)
            && let latest = load()
            && latest.as_ref().and_then(among).is_none()
        {
            let _ = self.write(draft, latest.as_ref(), &BTreeMap::new(), Some((inputs, print)));
        }
        Ok(print)
    }
}
