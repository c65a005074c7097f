//! The caches that one read uses for one series of blocks.

use std::sync::Arc;

use batchwell_column::Result;
use batchwell_store::Objects;

use super::DiskBlocks;
use crate::{BlockSeries, Context, cache::Slots};

/// Which memory cache the blocks of a series go into.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryCache {
    /// The main cache, for a column that is cached whole.
    Whole,
    /// The cache for blocks that span two shuffled runs of rows, in a column that is not cached.
    Boundaries,
}

/// Where the decoded blocks of one series are looked for and kept. By default that is nowhere.
pub struct Caches<T> {
    slots: Option<Arc<Slots<T>>>,
    disk: Option<DiskBlocks>,
}

impl<T> Default for Caches<T> {
    fn default() -> Self {
        Self { slots: None, disk: None }
    }
}

impl<T: Send + Sync + 'static> Caches<T> {
    /// Adds a memory cache, if it has room for the series' slots. The blocks come from `objects`.
    pub fn in_memory(
        self,
        series: BlockSeries,
        place: MemoryCache,
        objects: &dyn Objects,
        cx: &Context,
    ) -> Result<Self> {
        let resources = &cx.shared.resources;
        let slots = match place {
            MemoryCache::Whole => cx.own_cache.as_ref().unwrap_or(&resources.cache).slots(series),
            MemoryCache::Boundaries => resources.boundaries.slots(series),
        };
        if slots.is_some() && resources.recheck {
            objects.check_cached(cx.io())?;
        }
        Ok(Self { slots, ..self })
    }

    /// Adds the disk cache, if the user asked for one and blocks of `block_bytes` are worth a page.
    ///
    /// `label` must tell the series from every other in `objects`, also under other options.
    pub fn on_disk(
        self,
        objects: &dyn Objects,
        block_bytes: u64,
        label: impl FnOnce() -> String,
        cx: &Context,
    ) -> Result<Self> {
        let cache = objects.disk_cache().filter(|_| cx.shared.resources.uses_disk_cache);
        let disk = cache.and_then(|cache| DiskBlocks::new(cache, objects, block_bytes, label));
        if disk.is_some() {
            // Whether a change is noticed must not depend on what the disk cache happens to hold.
            objects.check_cached(cx.io())?;
        }
        Ok(Self { disk, ..self })
    }

    /// A block, if it is in memory. This takes no lock.
    #[inline]
    pub fn get(&self, number: u64) -> Option<&T> {
        self.slots.as_ref()?.get(number)
    }

    /// Whether the series has a memory cache.
    pub fn is_in_memory(&self) -> bool {
        self.slots.is_some()
    }

    /// The series' place in the disk cache, if it has one.
    pub fn disk(&self) -> Option<&DiskBlocks> {
        self.disk.as_ref()
    }

    pub(super) fn slots(&self) -> Option<&Arc<Slots<T>>> {
        self.slots.as_ref()
    }
}
