//! The crate's `unsafe` code: memory that several threads write to, and the prefetch hint.
#![allow(unsafe_code)]

use std::{
    ops::{Deref, DerefMut, Range},
    slice,
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, atomic::AtomicU64},
};

use crate::{Buffer, Result, contention::SharedLock, error};

/// Asks the CPU to start loading the first `most` bytes.
#[inline(always)]
pub(crate) fn prefetch(bytes: &[u8], most: usize) {
    #[cfg(target_arch = "x86_64")]
    for at in (0..bytes.len().min(most)).step_by(64) {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: a prefetch reads nothing, and every x86-64 CPU has the instruction.
        unsafe { _mm_prefetch(bytes.as_ptr().wrapping_add(at).cast(), _MM_HINT_T0) };
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = (bytes, most);
}

/// Asks the CPU to start loading `items[at]`, which need not exist.
#[inline(always)]
pub fn prefetch_item<T>(items: &[T], at: usize) {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: a prefetch reads nothing, and every x86-64 CPU has the instruction.
        unsafe { _mm_prefetch(items.as_ptr().wrapping_add(at).cast(), _MM_HINT_T0) };
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = (items, at);
}

/// Copies past the CPU's cache, which spares reading `to` first. It pays for what is far larger than that cache.
pub fn copy_uncached(from: &[u8], to: &mut [u8]) {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::{__m128i, _mm_loadu_si128, _mm_sfence, _mm_stream_si128};
        let (head, aligned, tail) = bytemuck::pod_align_to_mut::<u8, __m128i>(to);
        let (first, rest) = from.split_at(head.len());
        let (middle, last) = rest.as_chunks::<16>();
        head.copy_from_slice(first);
        tail.copy_from_slice(last);
        // SAFETY: each pointer is to 16 bytes, the stored-to ones are aligned, and the fence comes before any other use of them.
        unsafe {
            aligned
                .iter_mut()
                .zip(middle)
                .for_each(|(to, from)| _mm_stream_si128(to, _mm_loadu_si128(from.as_ptr().cast())));
            _mm_sfence();
        }
    }
    #[cfg(not(target_arch = "x86_64"))]
    to.copy_from_slice(from);
}

/// The words as atomics, for threads to share.
pub fn as_atomics(words: &mut [u64]) -> &[AtomicU64] {
    const { assert!(align_of::<u64>() == align_of::<AtomicU64>()) };
    // SAFETY: the two types have one layout, and the words stay borrowed mutably meanwhile.
    unsafe { slice::from_raw_parts(words.as_mut_ptr().cast(), words.len()) }
}

/// A buffer that is reached only through its address, so that parts of it can be lent apart.
struct Slab {
    start: *mut u8,
    buffer: Buffer,
}

// SAFETY: the pointer is into the slab's own buffer, whose bytes do not move with it. The types
// below see to it that no two threads are given the same bytes.
unsafe impl Send for Slab {}
// SAFETY: as above.
unsafe impl Sync for Slab {}

impl Slab {
    fn new(mut buffer: Buffer) -> Self {
        Self { start: buffer.as_mut_ptr(), buffer }
    }
}

/// A buffer that threads fill together, each through a [`Lease`] on a range of it.
pub struct Canvas {
    len: usize,
    state: Mutex<Lent>,
    returned: Condvar,
}

struct Lent {
    slab: Option<Slab>,
    ranges: Vec<Range<usize>>,
    waiting: usize,
}

impl Canvas {
    /// From this size on, several threads are likely to write at once.
    pub const SHARED_BYTES: usize = 1 << 20;

    /// Shares `buffer`.
    pub fn new(buffer: Buffer) -> Self {
        let len = buffer.len();
        let lent = Lent { slab: Some(Slab::new(buffer)), ranges: Vec::new(), waiting: 0 };
        Self { len, state: Mutex::new(lent), returned: Condvar::new() }
    }

    /// A small canvas has one writer, whose leases hold no one up.
    fn shared_fraction(&self) -> f64 {
        f64::from(self.len >= Self::SHARED_BYTES)
    }

    fn when_free(&self, range: &Range<usize>) -> MutexGuard<'_, Lent> {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        while state.ranges.iter().any(|lent| lent.start < range.end && range.start < lent.end) {
            state.waiting += 1;
            state = self.returned.wait(state).unwrap_or_else(PoisonError::into_inner);
            state.waiting -= 1;
        }
        state
    }

    /// Lends `range`, once no other lease overlaps it. Hold one lease at a time.
    pub fn lease(&self, range: Range<usize>) -> Result<Lease<'_>> {
        let mut state = self.when_free(&range);
        let _held = SharedLock::Leases.holding_part(self.shared_fraction());
        let inside = range.start <= range.end && range.end <= self.len;
        let slab = state.slab.as_ref().filter(|_| inside);
        let slab = slab.ok_or_else(|| error!(Internal, "bytes {range:?} are not in the output"))?;
        // SAFETY: the range is inside the buffer and overlaps no other lease, and `finish` does
        // not give the buffer away while any byte of it is lent.
        let bytes = unsafe { slice::from_raw_parts_mut(slab.start.add(range.start), range.len()) };
        state.ranges.push(range.clone());
        Ok(Lease { canvas: self, range, bytes })
    }

    /// Takes the buffer back, once every lease has ended.
    pub fn finish(&self) -> Result<Buffer> {
        let slab = self.when_free(&(0..self.len)).slab.take();
        slab.map(|slab| slab.buffer).ok_or_else(|| error!(Internal, "an output finished twice"))
    }
}

/// The sole right to write a range of a [`Canvas`].
pub struct Lease<'a> {
    canvas: &'a Canvas,
    range: Range<usize>,
    bytes: &'a mut [u8],
}

impl Deref for Lease<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.bytes
    }
}

impl DerefMut for Lease<'_> {
    fn deref_mut(&mut self) -> &mut [u8] {
        self.bytes
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        self.bytes = &mut [];
        let mut state = self.canvas.state.lock().unwrap_or_else(PoisonError::into_inner);
        let _held = SharedLock::Leases.holding_part(self.canvas.shared_fraction());
        if let Some(at) = state.ranges.iter().position(|range| *range == self.range) {
            state.ranges.swap_remove(at);
        }
        if state.waiting > 0 {
            self.canvas.returned.notify_all();
        }
    }
}

/// Cuts long-lived pieces from large slabs, which the system can back with huge pages.
#[derive(Default)]
pub struct Arena {
    slab: Option<Arc<Slab>>,
    free: Range<usize>,
    given_bytes: usize,
}

impl Arena {
    /// `len` zero bytes.
    pub fn cut(&mut self, len: usize) -> Result<Piece> {
        let padded = len.next_multiple_of(64);
        let slab = match &self.slab {
            Some(slab) if padded <= self.free.len() => slab.clone(),
            _ => {
                // Slabs grow with use, and hold a whole number of pieces of this size.
                let pieces = (self.given_bytes / 4).clamp(1 << 16, 32 << 20) / padded.max(1);
                let bytes = padded * pieces.max(1);
                let slab = Arc::new(Slab::new(Buffer::zeroed(bytes)?));
                self.free = 0..bytes;
                self.slab.insert(slab).clone()
            }
        };
        let start = self.free.start;
        self.free.start += padded;
        self.given_bytes += padded;
        Ok(Piece { slab, start, len })
    }
}

/// Owned bytes from an [`Arena`].
pub struct Piece {
    slab: Arc<Slab>,
    start: usize,
    len: usize,
}

impl Deref for Piece {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: the arena gave this range of the slab to this piece alone.
        unsafe { slice::from_raw_parts(self.slab.start.add(self.start), self.len) }
    }
}

impl DerefMut for Piece {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `deref`.
        unsafe { slice::from_raw_parts_mut(self.slab.start.add(self.start), self.len) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlapping_leases_take_turns() {
        let canvas = Canvas::new(Buffer::zeroed(100).unwrap());
        std::thread::scope(|scope| {
            for start in [0, 10, 20, 30] {
                let canvas = &canvas;
                scope.spawn(move || {
                    for _ in 0..50 {
                        canvas.lease(start..start + 50).unwrap().iter_mut().for_each(|b| *b += 1);
                    }
                });
            }
        });
        assert!(canvas.lease(90..101).is_err());
        let bytes = canvas.finish().unwrap();
        assert_eq!([bytes[0], bytes[40], bytes[79], bytes[80]], [50, 200, 50, 0]);
        assert!(canvas.lease(0..1).is_err());
    }

    #[test]
    fn pieces_do_not_overlap() {
        let mut arena = Arena::default();
        let mut pieces: Vec<Piece> = (0..200).map(|n| arena.cut(n * 37).unwrap()).collect();
        pieces.iter_mut().zip(0..).for_each(|(piece, n)| piece.fill(n));
        assert!(pieces.iter().zip(0..).all(|(piece, n)| piece.iter().all(|&byte| byte == n)));
    }
}
