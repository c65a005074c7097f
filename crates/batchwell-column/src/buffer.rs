//! Aligned memory, and a pool that spares a loader the page faults of fresh buffers.

use std::{
    fmt,
    ops::{Deref, DerefMut},
    sync::{
        Arc, Mutex, OnceLock, TryLockError, Weak,
        atomic::{AtomicUsize, Ordering::Relaxed},
        mpsc::{self, Receiver, Sender},
    },
};

use memmap2::MmapMut;

use crate::{Allowance, Reservation, Result, contention::SharedLock, error, text};

const CACHE_LINE: usize = 64;
const HUGE_PAGE: usize = 2 << 20;
/// From this size on memory is mapped, so that freeing it gives it back to the system.
const MAPPED_BYTES: usize = 256 << 10;
/// Below this size the allocator is as quick as the pool.
const POOLED_BYTES: usize = 8 << 10;

/// A pool keeps this many pinned buffers beyond its limit. They wait for their copies to a GPU,
/// and pinning fresh ones in their place would stall it.
const PINNED_SPARES: usize = 5;

enum Pages {
    Heap(Vec<u8>),
    Mapped(Box<Mapping>),
}

struct Mapping {
    map: MmapMut,
    /// Takes the pages when they would be unmapped.
    keeper: OnceLock<Sender<MmapMut>>,
}

impl Drop for Memory {
    fn drop(&mut self) {
        if let Pages::Mapped(mapping) = std::mem::replace(&mut self.pages, Pages::Heap(Vec::new()))
            && let Some(keeper) = mapping.keeper.into_inner()
        {
            let _unmapped_if_the_keeper_is_gone = keeper.send(mapping.map);
        }
    }
}

/// Keeps the pages of buffers mapped after their pool has let them go. A GPU's driver must be told
/// before pages that it has pinned are unmapped.
pub struct PageKeeper {
    sender: Sender<MmapMut>,
    retired: Mutex<Receiver<MmapMut>>,
}

impl Default for PageKeeper {
    fn default() -> Self {
        let (sender, retired) = mpsc::channel();
        Self { sender, retired: retired.into() }
    }
}

impl PageKeeper {
    /// Takes charge of the pages of `buffer`, and gives their address and size. It gives `None` for
    /// a buffer that shares its pages with other data, or that no pool will use again.
    pub fn keep(&self, buffer: &Buffer) -> Option<(usize, usize)> {
        let Pages::Mapped(mapping) = &buffer.memory.pages else { return None };
        buffer.home.upgrade()?.spare_bytes.fetch_max(PINNED_SPARES * mapping.map.len(), Relaxed);
        mapping.keeper.get_or_init(|| self.sender.clone());
        Some((mapping.map.as_ptr() as usize, mapping.map.len()))
    }

    /// Some pages that no buffer uses any more. Dropping them unmaps them.
    pub fn take_retired(&self) -> Option<impl Deref<Target = [u8]> + use<>> {
        self.retired.try_lock().ok()?.try_recv().ok()
    }
}

struct Memory {
    pages: Pages,
    start: usize,
    capacity: usize,
}

impl Memory {
    const EMPTY: Self = Self { pages: Pages::Heap(Vec::new()), start: 0, capacity: 0 };

    fn heap(capacity: usize) -> Self {
        let bytes = vec![0; capacity + CACHE_LINE];
        let start = bytes.as_ptr().align_offset(CACHE_LINE);
        Self { pages: Pages::Heap(bytes), start, capacity }
    }

    /// Only the first `used` bytes get huge pages, which count in full once they are touched.
    fn zeroed(capacity: usize, used: usize) -> Result<Self> {
        if capacity < MAPPED_BYTES {
            return Ok(Self::heap(capacity));
        }
        let slack = if used >= HUGE_PAGE { HUGE_PAGE } else { 0 };
        let map = MmapMut::map_anon(capacity.saturating_add(slack)).map_err(|_| no_room(used))?;
        let start = map.as_ptr().align_offset(slack.max(1));
        #[cfg(target_os = "linux")]
        if slack > 0 {
            // Only advice: a kernel without huge pages refuses it.
            let _ = map.advise_range(memmap2::Advice::HugePage, start, used & !(HUGE_PAGE - 1));
        }
        let mapping = Mapping { map, keeper: OnceLock::new() };
        Ok(Self { pages: Pages::Mapped(mapping.into()), start, capacity })
    }

    /// One call costs far less than a fault for each small page.
    fn prefault(&self, used: usize) {
        #[cfg(target_os = "linux")]
        if let Pages::Mapped(own) = &self.pages
            && used < HUGE_PAGE
        {
            let _ = own.map.advise_range(memmap2::Advice::PopulateWrite, self.start, used);
        }
        #[cfg(not(target_os = "linux"))]
        let _ = used;
    }
}

/// `len` zeros, for a length that comes from a file. Where `vec!` would end the process, this is an error.
pub fn zeros<T: bytemuck::Zeroable>(len: usize) -> Result<Vec<T>> {
    bytemuck::try_zeroed_vec(len).map_err(|()| no_room(len.saturating_mul(size_of::<T>())))
}

/// Fails unless so much could be allocated now. For work whose own allocations would end the process.
pub fn check_room(bytes: usize) -> Result<()> {
    if bytes < 16 << 20 {
        Ok(())
    } else {
        MmapMut::map_anon(bytes).map(drop).map_err(|_| no_room(bytes))
    }
}

fn no_room(bytes: usize) -> crate::Error {
    let size = text::bytes(bytes as u64);
    error!(
        Memory,
        "cannot allocate {size}; ask for less at a time, or write the file with smaller rows and chunks"
    )
}

/// Owned bytes that start on a cache line.
pub struct Buffer {
    memory: Memory,
    len: usize,
    home: Weak<Pool>,
}

impl Buffer {
    /// `len` zero bytes.
    pub fn zeroed(len: usize) -> Result<Self> {
        Ok(Self { memory: Memory::zeroed(len, len)?, len, home: Weak::new() })
    }

    /// A copy of `bytes`.
    pub fn copy_of(bytes: &[u8]) -> Self {
        let mut copy =
            Self { memory: Memory::heap(bytes.len()), len: bytes.len(), home: Weak::new() };
        copy.copy_from_slice(bytes);
        copy
    }

    /// Drops the bytes from `len` on.
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        let all: &[u8] = match &self.memory.pages {
            Pages::Heap(bytes) => bytes,
            Pages::Mapped(own) => &own.map,
        };
        &all[self.memory.start..][..self.len]
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        let all: &mut [u8] = match &mut self.memory.pages {
            Pages::Heap(bytes) => bytes,
            Pages::Mapped(own) => &mut own.map,
        };
        &mut all[self.memory.start..][..self.len]
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl Clone for Buffer {
    fn clone(&self) -> Self {
        Self::copy_of(self)
    }
}

impl PartialEq for Buffer {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer({} bytes)", self.len)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Some(pool) = self.home.upgrade() {
            pool.take_back(std::mem::replace(&mut self.memory, Memory::EMPTY));
        }
    }
}

/// Where buffers come from. A pooled buffer goes back to its pool when it is dropped.
#[derive(Clone, Default)]
pub struct Buffers {
    pool: Option<Arc<Pool>>,
    allowance: Option<Arc<Allowance>>,
}

struct Pool {
    limit_bytes: usize,
    /// See [`PINNED_SPARES`].
    spare_bytes: AtomicUsize,
    /// The capacity of all buffers, lent or idle.
    owned_bytes: AtomicUsize,
    idle: Mutex<Vec<Memory>>,
}

impl Buffers {
    /// Fresh memory every time.
    pub fn unpooled() -> Self {
        Self::default()
    }

    /// A pool that keeps returned buffers while it owns at most `limit_bytes`, lent ones included.
    pub fn pooled(limit_bytes: usize) -> Self {
        let pool = Pool {
            limit_bytes,
            spare_bytes: 0.into(),
            owned_bytes: 0.into(),
            idle: Mutex::default(),
        };
        Self { pool: Some(Arc::new(pool)), allowance: None }
    }

    /// The same memory, for work whose rows of differing sizes must fit `allowance`, if there is one.
    pub fn within(&self, allowance: Option<&Arc<Allowance>>) -> Self {
        Self { pool: self.pool.clone(), allowance: allowance.cloned() }
    }

    /// Fresh memory within the same allowance, for sizes that are unlikely to come again.
    pub fn without_pool(&self) -> Self {
        Self { pool: None, allowance: self.allowance.clone() }
    }

    /// Reserves room for rows that differ in size. `bytes` is called only if there is an allowance.
    pub fn reserve(&self, bytes: impl FnOnce() -> usize) -> Result<Reservation> {
        self.allowance.as_ref().map_or(Ok(Reservation::default()), |own| own.reserve(bytes()))
    }

    /// `len` bytes that may hold anything. The caller overwrites all of them.
    pub fn get(&self, len: usize) -> Result<Buffer> {
        match &self.pool {
            Some(pool) if (POOLED_BYTES..isize::MAX as usize).contains(&len) => {
                Ok(Buffer { memory: pool.lend(len)?, len, home: Arc::downgrade(pool) })
            }
            _ => Buffer::zeroed(len),
        }
    }
}

impl Pool {
    fn most_bytes(&self) -> usize {
        self.limit_bytes.saturating_add(self.spare_bytes.load(Relaxed))
    }

    /// Never waits for long, since after a `fork` the lock's holder may be gone.
    fn with_idle<T>(&self, work: impl FnOnce(&mut Vec<Memory>) -> T) -> Option<T> {
        for _ in 0..200 {
            match self.idle.try_lock() {
                Ok(mut idle) => {
                    let _held = SharedLock::BufferPool.holding();
                    return Some(work(&mut idle));
                }
                Err(TryLockError::WouldBlock) => std::hint::spin_loop(),
                Err(TryLockError::Poisoned(_)) => break,
            }
        }
        None
    }

    fn lend(&self, len: usize) -> Result<Memory> {
        let fits = |memory: &Memory| (len..=len + len / 4).contains(&memory.capacity);
        // The last one returned is the likeliest to be in the CPU's cache.
        let reused = self.with_idle(|idle| idle.iter().rposition(fits).map(|at| idle.remove(at)));
        if let Some(memory) = reused.flatten() {
            return Ok(memory);
        }
        // Rounding up lets buffers of nearly one size stand in for each other.
        let capacity = len.next_multiple_of(len.next_power_of_two() / 32);
        while self.owned_bytes.load(Relaxed) + capacity > self.most_bytes() {
            let oldest = self.with_idle(|idle| (!idle.is_empty()).then(|| idle.remove(0)));
            let Some(unfit) = oldest.flatten() else { break };
            self.owned_bytes.fetch_sub(unfit.capacity, Relaxed);
        }
        let memory = Memory::zeroed(capacity, len)?;
        memory.prefault(len);
        self.owned_bytes.fetch_add(capacity, Relaxed);
        Ok(memory)
    }

    fn take_back(&self, memory: Memory) {
        let capacity = memory.capacity;
        let wanted = self.owned_bytes.load(Relaxed) <= self.most_bytes();
        if !wanted || self.with_idle(|idle| idle.push(memory)).is_none() {
            self.owned_bytes.fetch_sub(capacity, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buffers_are_aligned_and_zeroed() {
        for len in [0, 1, 5000, MAPPED_BYTES, 3 * HUGE_PAGE + 1] {
            let buffer = Buffer::zeroed(len).unwrap();
            assert_eq!((buffer.len(), buffer.as_ptr() as usize % CACHE_LINE), (len, 0));
            assert!(buffer.iter().all(|&byte| byte == 0));
        }
        assert_eq!(Buffer::zeroed(usize::MAX).unwrap_err().kind(), crate::ErrorKind::Memory);
    }

    #[test]
    fn kept_pages_outlive_their_pool() {
        let (buffers, keeper) = (Buffers::pooled(1 << 20), PageKeeper::default());
        let mut buffer = buffers.get(MAPPED_BYTES).unwrap();
        let pages = keeper.keep(&buffer).unwrap();
        buffer.fill(7);
        drop(buffer);
        assert_eq!(keeper.keep(&buffers.get(MAPPED_BYTES).unwrap()), Some(pages));
        assert_eq!(keeper.keep(&buffers.get(POOLED_BYTES).unwrap()), None);
        assert!(keeper.take_retired().is_none());
        drop(buffers);
        let retired = keeper.take_retired().unwrap();
        assert_eq!((retired.as_ptr() as usize, retired[9]), (pages.0, 7));
    }

    #[test]
    fn a_pool_reuses_memory_within_its_limit() {
        let buffers = Buffers::pooled(1 << 20);
        buffers.get(100_000).unwrap().fill(7);
        assert_eq!(buffers.get(99_000).unwrap()[0], 7);
        drop((0..50).map(|_| buffers.get(100_000).unwrap()).collect::<Vec<_>>());
        assert!(buffers.pool.unwrap().owned_bytes.load(Relaxed) <= 1 << 20);
    }
}
