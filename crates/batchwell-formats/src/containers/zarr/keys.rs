//! The values of a Zarr store, wherever they are kept.

use std::sync::Arc;

use batchwell_column::Result;
use batchwell_engine::BoxFuture;
use batchwell_store::{Found, Io, KeyFolder, Store, Wanted};

pub(super) trait Keys: Send + Sync + 'static {
    /// What stands for the whole store in messages and caches.
    fn store(self: Arc<Self>) -> Arc<dyn Store>;

    /// The bytes of a key, or `None` if there is no such key. Any other failure is an error.
    fn get(&self, key: &str, wanted: Wanted, io: &Io) -> BoxFuture<'static, Result<Option<Found>>>;

    /// The names of the folders directly in each of `folders`, which are empty or end in a slash.
    /// It is `None` where nothing can be listed.
    fn folders_in(&self, folders: &[String]) -> Result<Option<Vec<Vec<String>>>>;
}

impl Keys for KeyFolder {
    fn store(self: Arc<Self>) -> Arc<dyn Store> {
        self
    }

    fn get(&self, key: &str, wanted: Wanted, io: &Io) -> BoxFuture<'static, Result<Option<Found>>> {
        Self::get(self, key, wanted, io)
    }

    fn folders_in(&self, folders: &[String]) -> Result<Option<Vec<Vec<String>>>> {
        Self::folders_in(self, folders)
    }
}
