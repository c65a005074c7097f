//! Decoded blocks that are worth keeping.
//!
//! The cache keeps what it admits and evicts nothing. An epoch visits every block once, so eviction
//! could not raise the hit rate, and without it a hit is two loads and no lock.

use std::{
    any::Any,
    collections::HashMap,
    sync::{
        Arc, Mutex, OnceLock, PoisonError,
        atomic::{
            AtomicBool, AtomicU64,
            Ordering::{Relaxed, SeqCst},
        },
    },
};

use batchwell_column::{Arena, Piece, Result};
use event_listener::Event;

const PAGE_SLOTS: u64 = 512;

/// Names the blocks of one file under one projection. A reader makes one for each when it is built.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ShelfId(u64);

impl ShelfId {
    /// An id that nothing else in this process has.
    pub fn unique() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Relaxed))
    }
}

/// Decoded blocks, up to a number of bytes.
pub struct BlockCache {
    limit_bytes: u64,
    used_bytes: AtomicU64,
    refused: AtomicBool,
    shelves: Mutex<HashMap<ShelfId, Arc<dyn Any + Send + Sync>>>,
    arena: Mutex<Arena>,
}

impl BlockCache {
    /// An empty cache.
    pub fn new(limit_bytes: u64) -> Self {
        Self {
            limit_bytes,
            used_bytes: AtomicU64::new(0),
            refused: AtomicBool::new(false),
            shelves: Mutex::default(),
            arena: Mutex::default(),
        }
    }

    /// Counts `bytes` against the limit, if they fit.
    pub fn admit(&self, bytes: u64) -> bool {
        let add = |used: u64| used.checked_add(bytes).filter(|&sum| sum <= self.limit_bytes);
        let admitted = self.used_bytes.fetch_update(Relaxed, Relaxed, add).is_ok();
        if !admitted && bytes <= self.limit_bytes {
            self.refused.store(true, Relaxed);
        }
        admitted
    }

    /// Whether something was turned away that an empty cache would have taken.
    pub fn is_full(&self) -> bool {
        self.refused.load(Relaxed)
    }

    /// Memory for a block that was admitted.
    pub fn allocate(&self, bytes: usize) -> Result<Piece> {
        self.arena.lock().unwrap_or_else(PoisonError::into_inner).cut(bytes)
    }

    /// The shelf for `blocks` numbered blocks, unless there is no room even for that.
    pub fn shelf<T: Send + Sync + 'static>(
        &self,
        id: ShelfId,
        blocks: u64,
    ) -> Option<Arc<Shelf<T>>> {
        let mut shelves = self.shelves.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(shelf) = shelves.get(&id) {
            return shelf.clone().downcast().ok();
        }
        let pages = blocks.div_ceil(PAGE_SLOTS);
        let page_bytes = size_of::<OnceLock<Page<T>>>() as u64;
        if !self
            .admit(pages.saturating_mul(page_bytes).saturating_add(size_of::<Shelf<T>>() as u64))
        {
            return None;
        }
        let pages = (0..pages).map(|_| OnceLock::new()).collect();
        let shelf = Arc::new(Shelf { blocks, pages, settled: Event::new() });
        shelves.insert(id, shelf.clone());
        Some(shelf)
    }
}

type Page<T> = Box<[Slot<T>]>;

struct Slot<T> {
    block: OnceLock<T>,
    claimed: AtomicBool,
}

/// The kept blocks of one [`ShelfId`], by number.
pub struct Shelf<T> {
    blocks: u64,
    pages: Box<[OnceLock<Page<T>>]>,
    settled: Event,
}

impl<T> Shelf<T> {
    /// What keeping a block costs beyond its own bytes, with the padding between blocks.
    pub const OVERHEAD_BYTES: u64 = size_of::<Slot<T>>() as u64 + 64;

    /// The block, if it is kept.
    #[inline]
    pub fn get(&self, block: u64) -> Option<&T> {
        self.slot(block)?.block.get()
    }

    #[inline]
    fn slot(&self, block: u64) -> Option<&Slot<T>> {
        Some(&self.pages[(block / PAGE_SLOTS) as usize].get()?[(block % PAGE_SLOTS) as usize])
    }

    /// The right to decode and keep a block of `bytes`, if there is room and nobody else has it.
    pub fn claim(self: &Arc<Self>, block: u64, bytes: u64, cache: &BlockCache) -> Option<Claim<T>> {
        if self.is_claimed(block) || !cache.admit(bytes + Self::OVERHEAD_BYTES) {
            return None;
        }
        let page = self.pages[(block / PAGE_SLOTS) as usize].get_or_init(|| {
            let slots = (self.blocks - block / PAGE_SLOTS * PAGE_SLOTS).min(PAGE_SLOTS);
            (0..slots).map(|_| Slot { block: OnceLock::new(), claimed: false.into() }).collect()
        });
        if page[(block % PAGE_SLOTS) as usize].claimed.swap(true, SeqCst) {
            cache.used_bytes.fetch_sub(bytes + Self::OVERHEAD_BYTES, Relaxed);
            return None;
        }
        Some(Claim { shelf: self.clone(), block, spare: Mutex::new(None) })
    }

    /// Whether a block is kept, or on its way.
    pub fn is_claimed(&self, block: u64) -> bool {
        self.slot(block).is_some_and(|slot| slot.claimed.load(SeqCst))
    }

    /// Waits until a block that another task claimed is kept, or given up.
    pub async fn settled(&self, block: u64) {
        let pending = || self.is_claimed(block) && self.get(block).is_none();
        while pending() {
            let change = self.settled.listen();
            if pending() {
                change.await;
            }
        }
    }
}

/// The right to keep one block. Dropping it unfulfilled lets others try.
pub struct Claim<T> {
    shelf: Arc<Shelf<T>>,
    block: u64,
    /// Memory from a try that gave up. The cache never takes any back.
    spare: Mutex<Option<T>>,
}

impl<T> Claim<T> {
    /// Keeps what `fill` writes, unless it gives up. Then the next try has the same memory.
    pub fn fill(
        &self,
        allocate: impl FnOnce() -> Result<T>,
        fill: impl FnOnce(&mut T) -> Result<bool>,
    ) -> Result<bool> {
        let mut spare = self.spare.lock().unwrap_or_else(PoisonError::into_inner);
        let mut block = spare.take().map_or_else(allocate, Ok)?;
        let filled = fill(&mut block);
        match filled {
            Ok(true) => self.fulfil(block),
            _ => *spare = Some(block),
        }
        filled
    }

    /// Keeps the block.
    pub fn fulfil(&self, block: T) {
        if let Some(slot) = self.shelf.slot(self.block) {
            slot.block.get_or_init(|| block);
        }
        self.shelf.settled.notify(usize::MAX);
    }
}

impl<T> Drop for Claim<T> {
    fn drop(&mut self) {
        if let Some(slot) = self.shelf.slot(self.block).filter(|slot| slot.block.get().is_none()) {
            slot.claimed.store(false, SeqCst);
            self.shelf.settled.notify(usize::MAX);
        }
    }
}
