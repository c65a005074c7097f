//! Sources that consist of many files or objects.

mod manifest;
mod shared_index;

use std::sync::Arc;

use batchwell_column::Result;
pub use manifest::Manifest;
pub use shared_index::SharedIndex;

use crate::{DiskCache, Io, Store};

/// Numbered files or objects that together hold some data. A block is an object and a byte range.
pub trait Objects: Send + Sync + 'static {
    /// The name that messages use for the objects as a whole.
    fn name(&self) -> &str;

    /// Text that differs between two sets of objects if any object does.
    fn version(&self) -> String;

    /// See [`Store::quick_version`].
    fn quick_version(&self) -> String {
        self.version()
    }

    /// The number of objects.
    fn count(&self) -> u64;

    /// The length of an object in bytes.
    fn size(&self, object: u64) -> u64;

    /// One object. Reading it is an error if it has changed since it was listed.
    fn open(&self, object: u64) -> Result<Arc<dyn Store>>;

    /// Where decoded blocks may be cached on disk, if the user asked for that.
    fn disk_cache(&self) -> Option<&Arc<DiskCache>>;

    /// Fails if blocks that were cached from these objects are out of date. Where there are many
    /// objects this would cost too much, so by default each is checked only when it is read.
    fn check_cached(&self, _io: &Io) -> Result<()> {
        Ok(())
    }
}

/// One file, as the only object of its data.
pub struct OneObject(Arc<dyn Store>);

impl OneObject {
    /// Makes `store` object 0.
    pub fn of(store: Arc<dyn Store>) -> Arc<dyn Objects> {
        Arc::new(Self(store))
    }
}

impl Objects for OneObject {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn version(&self) -> String {
        self.0.version()
    }

    fn quick_version(&self) -> String {
        self.0.quick_version()
    }

    fn count(&self) -> u64 {
        1
    }

    fn size(&self, _: u64) -> u64 {
        self.0.size()
    }

    fn open(&self, _: u64) -> Result<Arc<dyn Store>> {
        Ok(self.0.clone())
    }

    fn disk_cache(&self) -> Option<&Arc<DiskCache>> {
        self.0.disk_cache()
    }

    fn check_cached(&self, io: &Io) -> Result<()> {
        if self.0.is_remote() { Ok(()) } else { self.0.open(io)?.verify() }
    }
}
