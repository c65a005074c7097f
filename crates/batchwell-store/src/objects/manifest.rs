//! The names, sizes and versions of the files of one source.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use batchwell_column::Result;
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
    /// Each file, or why it could not be looked at. That is reported only when the file is opened.
    files: Vec<Result<Arc<dyn Store>>>,
    /// The [`identity`] of each file.
    identities: Vec<u64>,
}

/// A digest of a file's name and version.
pub(super) fn identity(store: &dyn Store) -> u64 {
    xxh3_64([store.name(), &store.quick_version()].join("\0").as_bytes())
}

impl Manifest {
    /// Notes the size and version of each file, on up to `threads` threads. It reads no file.
    pub fn of(storage: Arc<Storage>, paths: Vec<PathBuf>, threads: usize) -> Result<Self> {
        let (count, own_storage) = (paths.len(), storage.clone());
        let step = (count / (4 * threads)).clamp(1, FILES_IN_A_TASK);
        let look = move |first: usize| {
            let files = paths[first..].iter().take(step).map(|path| own_storage.open(path));
            Ok(files.map(|file| (file.as_deref().map_or(0, identity), file)).collect::<Vec<_>>())
        };
        let found = Threads::new("batchwell-open", threads)
            .map((0..count).step_by(step).collect(), look)?;
        let (identities, files): (Vec<_>, Vec<_>) = found.into_iter().flatten().unzip();
        let folder = common_folder(files.iter().flatten().map(|file| file.name()));
        Ok(Self { storage, folder, files, identities })
    }

    pub(super) fn identities(&self) -> &[u64] {
        &self.identities
    }
}

/// The deepest folder that holds all of `files`. It is empty if there is none.
fn common_folder<'a>(mut files: impl Iterator<Item = &'a str>) -> String {
    let first = files.next().unwrap_or_default();
    let shared = |len: usize, file: &str| {
        first.bytes().zip(file.bytes()).take(len).take_while(|(a, b)| a == b).count()
    };
    let len = files.fold(first.len(), shared);
    let folders = Path::new(first).ancestors().skip(1);
    folders
        .map(|folder| folder.display().to_string())
        .find(|folder| folder.len() < len)
        .unwrap_or_default()
}

impl Objects for Manifest {
    fn name(&self) -> &str {
        &self.folder
    }

    fn version(&self) -> String {
        format!("{:x}", xxh3_128(bytemuck::cast_slice(&self.identities)))
    }

    fn count(&self) -> u64 {
        self.files.len() as u64
    }

    fn size(&self, object: u64) -> u64 {
        self.files[object as usize].as_ref().map_or(0, |file| file.size())
    }

    fn open(&self, object: u64) -> Result<Arc<dyn Store>> {
        self.files[object as usize].clone()
    }

    fn disk_cache(&self) -> Option<&Arc<DiskCache>> {
        self.storage.disk_cache()
    }
}
