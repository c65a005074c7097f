//! The memory cache of decoded blocks.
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

use batchwell_column::{Arena, Piece, Result, contention::SharedLock};
use event_listener::Event;

const PAGE_SLOTS: u64 = 512;

/// Numbered blocks that are all decoded in one way, such as the chunks of one array. A reader makes
/// its series when it is built, and caches tell blocks apart by series and number.
#[derive(Clone, Copy, Debug)]
pub struct BlockSeries {
    id: u64,
    count: u64,
}

impl BlockSeries {
    /// A series of `count` blocks that differs from every other in this process.
    pub fn new(count: u64) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self { id: NEXT.fetch_add(1, Relaxed), count }
    }

    /// What caching a block of type `T` costs beyond its own bytes, with the padding between blocks.
    pub const fn overhead_bytes<T>() -> u64 {
        size_of::<Slot<T>>() as u64 + 64
    }

    /// The number that tells it from every other series.
    pub fn id(self) -> u64 {
        self.id
    }

    pub(crate) fn count(self) -> u64 {
        self.count
    }
}

/// The memory that the series of one cache share.
struct Room {
    limit_bytes: u64,
    used_bytes: AtomicU64,
    refused: AtomicBool,
    arena: Mutex<Arena>,
}

impl Room {
    /// Counts `bytes` against the limit, if they fit.
    fn admit(&self, bytes: u64) -> bool {
        let add = |used: u64| used.checked_add(bytes).filter(|&sum| sum <= self.limit_bytes);
        let admitted = self.used_bytes.fetch_update(Relaxed, Relaxed, add).is_ok();
        if !admitted && bytes <= self.limit_bytes {
            self.refused.store(true, Relaxed);
        }
        admitted
    }

    fn release(&self, bytes: u64) {
        self.used_bytes.fetch_sub(bytes, Relaxed);
    }
}

/// Decoded blocks, up to a number of bytes.
pub struct BlockCache {
    room: Arc<Room>,
    series: Mutex<HashMap<u64, Arc<dyn Any + Send + Sync>>>,
}

impl BlockCache {
    /// An empty cache.
    pub fn new(limit_bytes: u64) -> Self {
        let (used_bytes, refused, arena) = Default::default();
        let room = Arc::new(Room { limit_bytes, used_bytes, refused, arena });
        Self { room, series: Mutex::default() }
    }

    /// Whether a block was refused that an empty cache would have admitted.
    pub fn is_full(&self) -> bool {
        self.room.refused.load(Relaxed)
    }

    /// The slots for the blocks of `series`, unless there is no room even for those.
    pub(crate) fn slots<T: Send + Sync + 'static>(
        &self,
        series: BlockSeries,
    ) -> Option<Arc<Slots<T>>> {
        let mut all = self.series.lock().unwrap_or_else(PoisonError::into_inner);
        let _held = SharedLock::BlockCache.holding();
        if let Some(slots) = all.get(&series.id) {
            return slots.clone().downcast().ok();
        }
        let pages = series.count.div_ceil(PAGE_SLOTS);
        let page_bytes = size_of::<OnceLock<Page<T>>>() as u64;
        let bytes = pages.saturating_mul(page_bytes).saturating_add(size_of::<Slots<T>>() as u64);
        if !self.room.admit(bytes) {
            return None;
        }
        let (pages, room) = ((0..pages).map(|_| OnceLock::new()).collect(), self.room.clone());
        let slots = Arc::new(Slots { blocks: series.count, pages, settled: Event::new(), room });
        all.insert(series.id, slots.clone());
        Some(slots)
    }
}

type Page<T> = Box<[Slot<T>]>;

struct Slot<T> {
    block: OnceLock<T>,
    claimed: AtomicBool,
}

/// The cached blocks of one [`BlockSeries`], by number.
pub(crate) struct Slots<T> {
    blocks: u64,
    pages: Box<[OnceLock<Page<T>>]>,
    settled: Event,
    room: Arc<Room>,
}

impl<T> Slots<T> {
    #[inline]
    pub(crate) fn get(&self, block: u64) -> Option<&T> {
        self.slot(block)?.block.get()
    }

    #[inline]
    fn slot(&self, block: u64) -> Option<&Slot<T>> {
        Some(&self.pages[(block / PAGE_SLOTS) as usize].get()?[(block % PAGE_SLOTS) as usize])
    }

    /// The right to cache a block of `bytes`, if there is room and no other task has that right.
    pub(crate) fn claim(self: &Arc<Self>, block: u64, bytes: u64) -> Option<Claim<T>> {
        let with_overhead = bytes.saturating_add(BlockSeries::overhead_bytes::<T>());
        if self.is_claimed(block) || !self.room.admit(with_overhead) {
            return None;
        }
        let page = self.pages[(block / PAGE_SLOTS) as usize].get_or_init(|| {
            let slots = (self.blocks - block / PAGE_SLOTS * PAGE_SLOTS).min(PAGE_SLOTS);
            (0..slots).map(|_| Slot { block: OnceLock::new(), claimed: false.into() }).collect()
        });
        if page[(block % PAGE_SLOTS) as usize].claimed.swap(true, SeqCst) {
            self.room.release(with_overhead);
            return None;
        }
        Some(Claim { slots: self.clone(), block, bytes: bytes.into(), spare: Mutex::new(None) })
    }

    /// Whether a block is cached, or is being decoded for the cache.
    pub(crate) fn is_claimed(&self, block: u64) -> bool {
        self.slot(block).is_some_and(|slot| slot.claimed.load(SeqCst))
    }

    /// Waits until a block that another task claimed is cached, or that task has given up.
    pub(crate) async fn settled(&self, block: u64) {
        let pending = || self.is_claimed(block) && self.get(block).is_none();
        while pending() {
            let change = self.settled.listen();
            if pending() {
                change.await;
            }
        }
    }
}

/// The right to cache one block. Dropping it unused lets another task try.
pub struct Claim<T> {
    slots: Arc<Slots<T>>,
    block: u64,
    bytes: AtomicU64,
    /// Memory from an attempt that gave up. The cache's arena never takes any back.
    spare: Mutex<Option<T>>,
}

impl<T> Claim<T> {
    /// Caches the block.
    pub fn keep(&self, block: T) {
        if let Some(slot) = self.slots.slot(self.block) {
            slot.block.get_or_init(|| block);
        }
        self.slots.settled.notify(usize::MAX);
    }

    /// Claims at least `bytes`, for a block that turns out larger than expected. If those do not
    /// fit, the claim gives up all its room, and must not be used any more.
    pub fn grow_to(&self, bytes: u64) -> bool {
        let claimed = self.bytes.fetch_max(bytes, Relaxed);
        let fits = bytes <= claimed || self.slots.room.admit(bytes - claimed);
        if !fits {
            self.slots.room.release(claimed + BlockSeries::overhead_bytes::<T>());
        }
        fits
    }

    /// Caches a block whose size was not known before it was decoded, if those `bytes` fit.
    pub fn keep_if_fits(&self, block: T, bytes: u64) {
        if self.grow_to(bytes) {
            self.slots.room.release(self.bytes.load(Relaxed) - bytes);
            self.keep(block);
        }
    }
}

impl Claim<Piece> {
    /// Memory for the block, which belongs to the cache.
    pub fn allocate(&self) -> Result<Piece> {
        let spare = self.spare.lock().unwrap_or_else(PoisonError::into_inner).take();
        let cut = || {
            let mut arena = self.slots.room.arena.lock().unwrap_or_else(PoisonError::into_inner);
            let _held = SharedLock::BlockCache.holding();
            arena.cut(self.bytes.load(Relaxed) as usize)
        };
        spare.map_or_else(cut, Ok)
    }

    /// Returns memory that could not be filled, so that the next attempt reuses it.
    pub fn give_back(&self, memory: Piece) {
        *self.spare.lock().unwrap_or_else(PoisonError::into_inner) = Some(memory);
    }
}

impl<T> Drop for Claim<T> {
    fn drop(&mut self) {
        if let Some(slot) = self.slots.slot(self.block).filter(|slot| slot.block.get().is_none()) {
            slot.claimed.store(false, SeqCst);
            self.slots.settled.notify(usize::MAX);
        }
    }
}
