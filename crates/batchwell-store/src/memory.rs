//! Bytes that are already in memory.

use std::sync::Arc;

use batchwell_column::{Result, error};

use crate::{Io, ReadAt, Store};

/// A [`Store`] over bytes in memory.
#[derive(Clone)]
pub struct MemoryStore {
    name: Arc<str>,
    bytes: Arc<dyn AsRef<[u8]> + Send + Sync>,
}

impl MemoryStore {
    /// A store that messages call `name`.
    pub fn new(name: &str, bytes: impl Into<Arc<[u8]>>) -> Self {
        Self::over(name, bytes.into())
    }

    /// Like [`MemoryStore::new`], with no copy.
    pub fn over(name: &str, bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        Self { name: name.into(), bytes: Arc::new(bytes) }
    }

    fn bytes(&self) -> &[u8] {
        (*self.bytes).as_ref()
    }
}

impl Store for MemoryStore {
    fn name(&self) -> &str {
        &self.name
    }

    fn size(&self) -> u64 {
        self.bytes().len() as u64
    }

    fn version(&self) -> String {
        xxhash_rust::xxh3::xxh3_128(self.bytes()).to_string()
    }

    fn open(&self, _: &Io) -> Result<Arc<dyn ReadAt>> {
        Ok(Arc::new(self.clone()))
    }

    fn is_quick(&self, _: &Io) -> bool {
        true
    }
}

impl ReadAt for MemoryStore {
    fn size(&self) -> u64 {
        self.bytes().len() as u64
    }

    fn read_into(&self, offset: u64, into: &mut [u8]) -> Result<()> {
        let bytes = self.bytes().get(offset as usize..).and_then(|rest| rest.get(..into.len()));
        let past_end = || error!(Format, file = self.name, "byte {offset} is past the end");
        into.copy_from_slice(bytes.ok_or_else(past_end)?);
        Ok(())
    }

    fn verify(&self) -> Result<()> {
        Ok(())
    }
}
