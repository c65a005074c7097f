//! Working memory that each thread uses again, since fresh pages cost more than small pictures do.

use std::{
    cell::RefCell,
    ops::{Deref, DerefMut},
};

use batchwell_column::{Result, zeros};

/// The most that one thread keeps.
const KEPT_BYTES: usize = 4 << 20;
/// Larger memory is mapped, so that it goes back to the system as soon as it is dropped.
const MAX_HEAP_BYTES: usize = 2 << 20;

thread_local! {
    static IDLE: RefCell<Vec<Vec<u64>>> = const { RefCell::new(Vec::new()) };
}

enum Memory {
    Reused(Vec<u64>),
    Mapped(batchwell_column::Buffer),
}

/// Bytes that are aligned for any number, and that may hold anything at first.
pub struct Scratch {
    memory: Memory,
    len: usize,
}

impl Scratch {
    /// `len` bytes, which the caller overwrites.
    pub fn new(len: usize) -> Result<Self> {
        if len > MAX_HEAP_BYTES {
            return Ok(Self {
                memory: Memory::Mapped(batchwell_column::Buffer::zeroed(len)?),
                len,
            });
        }
        let words = len.div_ceil(8).next_power_of_two();
        let idle = IDLE.with_borrow_mut(|idle| {
            idle.iter().rposition(|own| own.len() >= words).map(|at| idle.remove(at))
        });
        Ok(Self { memory: Memory::Reused(idle.map_or_else(|| zeros(words), Ok)?), len })
    }

    /// A copy of `bytes`.
    pub(crate) fn copy_of(bytes: &[u8]) -> Result<Self> {
        let mut copy = Self::new(bytes.len())?;
        copy.copy_from_slice(bytes);
        Ok(copy)
    }

    pub(crate) fn floats(&mut self) -> &mut [f32] {
        bytemuck::cast_slice_mut(self)
    }
}

impl Deref for Scratch {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match &self.memory {
            Memory::Reused(words) => &bytemuck::cast_slice(words)[..self.len],
            Memory::Mapped(buffer) => buffer,
        }
    }
}

impl DerefMut for Scratch {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        match &mut self.memory {
            Memory::Reused(words) => &mut bytemuck::cast_slice_mut(words)[..self.len],
            Memory::Mapped(buffer) => buffer,
        }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let Memory::Reused(words) = &mut self.memory else { return };
        // The thread may be ending, and then the memory is freed.
        let _ = IDLE.try_with(|idle| {
            let mut idle = idle.borrow_mut();
            idle.push(std::mem::take(words));
            while idle.len() > 16
                || idle.iter().map(|own| 8 * own.len()).sum::<usize>() > KEPT_BYTES
            {
                idle.remove(0);
            }
        });
    }
}
