//! The sizes and times of local files, which tell a process that opens them again of a change.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Store, os};

/// Some files as they were when they were opened. Pickles and recipes hold this.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Stamps {
    host: String,
    /// The size and time of each local file, and its inode.
    files: Vec<(String, u64)>,
}

fn local(stores: &[Arc<dyn Store>]) -> impl Iterator<Item = &Arc<dyn Store>> {
    stores.iter().filter(|store| !store.is_remote())
}

fn inode(store: &dyn Store) -> u64 {
    os::inode_at(store.path()).unwrap_or(0)
}

impl Stamps {
    /// Notes the local files among `stores`.
    pub fn of(stores: &[Arc<dyn Store>]) -> Self {
        let stamp = |store: &Arc<dyn Store>| (store.portable_version(), inode(&**store));
        Self { host: os::host_name(), files: local(stores).map(stamp).collect() }
    }

    /// The first of the same files, opened again, that was written to meanwhile. Another machine's
    /// own copy of a file has another time too, so that is left to the fingerprint.
    pub fn first_changed<'a>(&self, stores: &'a [Arc<dyn Store>]) -> Option<&'a str> {
        let is_same_host = self.host == os::host_name();
        let has_changed = |(store, (version, known_inode)): &(&Arc<dyn Store>, &(String, u64))| {
            store.portable_version() != *version
                && (is_same_host || inode(&***store) == *known_inode)
        };
        local(stores).zip(&self.files).find(has_changed).map(|(store, _)| store.name())
    }
}
