//! Indexes that are derived from columns, which may span many files.

use std::{path::Path, sync::Arc};

use batchwell_column::{ErrorKind, Result};
use batchwell_engine::{Fingerprint, Reader, Scanner};
use batchwell_store::{
    Index, IndexCache, IndexKey, IndexWriter, Io, MemoryStore, ReadAt, Store, block_on,
};
use serde::{Serialize, de::DeserializeOwned};

use crate::dataset::Origin;

/// Files that were opened together, and the cache that has their indexes.
pub(crate) struct FileCache {
    pub(crate) stores: Vec<Arc<dyn Store>>,
    pub(crate) cache: IndexCache,
    /// The options that decide the values.
    pub(crate) options: String,
}

/// All the files of the columns, as the one source that their index is named after and checked against.
struct Sources {
    first: Arc<dyn Store>,
    version: String,
}

impl Store for Sources {
    fn name(&self) -> &str {
        self.first.name()
    }

    fn size(&self) -> u64 {
        self.first.size()
    }

    fn version(&self) -> String {
        self.version.clone()
    }

    fn open(&self, io: &Io) -> Result<Arc<dyn ReadAt>> {
        self.first.open(io)
    }

    fn is_quick(&self, io: &Io) -> bool {
        self.first.is_quick(io)
    }
}

/// The place in the cache for something that is made from some columns.
pub(crate) struct Saved {
    cache: IndexCache,
    sources: Sources,
    kind: String,
    revision: u32,
}

impl Saved {
    /// `None` where the columns are in memory, unless a cache was named for them.
    pub(crate) fn new(
        kind: &str,
        revision: u32,
        columns: &[Reader],
        origin: &Origin,
    ) -> Result<Option<Self>> {
        let in_memory =
            || Arc::new(MemoryStore::new("arrays in memory", Vec::new())) as Arc<dyn Store>;
        let first =
            origin.stores.first().cloned().or(origin.cache_dir.as_ref().map(|_| in_memory()));
        let (Some(first), scanner) = (first, Scanner::default()) else {
            return Ok(None);
        };
        origin.stores.iter().try_for_each(|store| store.check_unchanged())?;
        let (mut kind, mut version) = (format!("{kind} {}", origin.options), String::new());
        for column in columns {
            kind += &format!(" {:x}", Fingerprint::of_place(&**column, 0));
            version += &format!(" {:x}", block_on(Fingerprint::of(&**column, scanner.context()))?);
        }
        for store in &origin.stores {
            kind += &format!("\0{}", store.name());
            version += &format!("\0{}", store.version());
        }
        let cache = IndexCache::new(origin.cache_dir.as_deref());
        Ok(Some(Self { cache, sources: Sources { first, version }, kind, revision }))
    }

    /// What `load` makes of the index, which is built if it is not there, or if `load` finds it damaged.
    pub(crate) fn get<C: Serialize, T>(
        &self,
        build: impl Fn(&mut IndexWriter) -> Result<C>,
        load: impl Fn(&Index) -> Result<T>,
    ) -> Result<T> {
        let key = IndexKey { source: &self.sources, kind: &self.kind, revision: self.revision };
        match load(&self.cache.get_or_build(key, &build)?) {
            Err(failure) if failure.kind() == ErrorKind::Format => {
                self.cache.discard(key);
                load(&self.cache.get_or_build(key, &build)?)
            }
            outcome => outcome,
        }
    }

    /// What `find` gives, from the cache if there is a place for it.
    pub(crate) fn remember<T: Serialize + DeserializeOwned>(
        place: Option<Self>,
        find: impl Fn() -> Result<T>,
    ) -> Result<T> {
        match place {
            Some(saved) => saved.get(|_| find(), Index::catalogue),
            None => find(),
        }
    }

    /// Where temporary files should go.
    pub(crate) fn folder(&self) -> &Path {
        self.cache.folder().unwrap_or(Path::new(""))
    }

    /// A warning, if the index could not be saved.
    pub(crate) fn warning(&self) -> Option<String> {
        self.cache.warning().map(String::from)
    }
}
