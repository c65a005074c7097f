//! The names, sizes and versions of the files of one source.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use batchwell_column::{Error, Result, ensure};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use super::Objects;
use crate::{DiskCache, Storage, Store, Threads};

/// Looking at one local file takes too little time to be worth a task.
const FILES_IN_A_TASK: usize = 256;

/// The files of one source, as they were when it was opened.
pub struct Manifest {
    storage: Arc<Storage>,
    /// The deepest folder that holds every file.
    folder: String,
    paths: Arc<[PathBuf]>,
    sizes: Vec<u64>,
    /// The [`identity`] of each file.
    identities: Vec<u64>,
    /// Why a file could not be looked at. That is reported only when the file is opened.
    failures: BTreeMap<u64, Error>,
}

/// A digest of a file's name and version.
pub(super) fn identity(store: &dyn Store) -> u64 {
    xxh3_64([store.name(), &store.version()].join("\0").as_bytes())
}

impl Manifest {
    /// Notes the size and version of each file, on up to `threads` threads. It reads no file.
    pub fn of(storage: Arc<Storage>, paths: Vec<PathBuf>, threads: usize) -> Result<Self> {
        let paths: Arc<[PathBuf]> = paths.into();
        let step = (paths.len() / (4 * threads)).clamp(1, FILES_IN_A_TASK);
        let (own_storage, own_paths) = (storage.clone(), paths.clone());
        let look = move |first: usize| {
            let mut folder = None;
            let describe = |path: &PathBuf| {
                let store = own_storage.open(path)?;
                folder = Some(common_folder(folder.take(), store.name()));
                Ok((store.size(), identity(&*store)))
            };
            let files: Vec<Result<_>> =
                own_paths[first..].iter().take(step).map(describe).collect();
            Ok((files, folder))
        };
        let firsts = (0..paths.len()).step_by(step).collect();
        let (found, folders): (Vec<_>, Vec<_>) =
            Threads::new("batchwell-open", threads).map(firsts, look)?.into_iter().unzip();
        let (mut sizes, mut identities, mut failures) = (Vec::new(), Vec::new(), BTreeMap::new());
        for (object, outcome) in (0..).zip(found.into_iter().flatten()) {
            let (size, identity) = outcome.unwrap_or_else(|failure| {
                failures.insert(object, failure);
                (0, 0)
            });
            sizes.push(size);
            identities.push(identity);
        }
        let folder = folders
            .into_iter()
            .flatten()
            .reduce(|a, b| common_folder(Some(a), &b))
            .unwrap_or_default();
        Ok(Self { storage, folder, paths, sizes, identities, failures })
    }

    pub(super) fn identities(&self) -> &[u64] {
        &self.identities
    }
}

/// The deepest folder that holds both `folder` and `file`. It is empty if there is none.
fn common_folder(folder: Option<String>, file: &str) -> String {
    let candidates = Path::new(folder.as_deref().unwrap_or(file)).ancestors();
    let mut candidates = candidates.skip(usize::from(folder.is_none()));
    let found = candidates.find(|candidate| Path::new(file).starts_with(candidate));
    found.unwrap_or(Path::new("")).display().to_string()
}

impl Objects for Manifest {
    fn name(&self) -> &str {
        &self.folder
    }

    fn version(&self) -> String {
        format!("{:x}", xxh3_128(bytemuck::cast_slice(&self.identities)))
    }

    fn count(&self) -> u64 {
        self.paths.len() as u64
    }

    fn size(&self, object: u64) -> u64 {
        self.sizes[object as usize]
    }

    fn open(&self, object: u64) -> Result<Arc<dyn Store>> {
        if let Some(failure) = self.failures.get(&object) {
            return Err(failure.clone());
        }
        let store = self.storage.open(&self.paths[object as usize])?;
        ensure!(
            identity(&*store) == self.identities[object as usize],
            Stale,
            file = store.name(),
            "the file changed after it was listed; open it again"
        );
        Ok(store)
    }

    fn disk_cache(&self) -> Option<&Arc<DiskCache>> {
        self.storage.disk_cache()
    }
}
