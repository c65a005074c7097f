//! The local number of each node of a batch. One thread owns a table, and reuses it.

use batchwell_column::{Buffer, Result, prefetch_item};

use crate::compact::hash;

/// A table from keys to the numbers that they were first given.
pub(crate) struct Locals {
    /// Dense: one more than the number of each key, as u32. Hashed: a u64 key before each such number.
    slots: Buffer,
    is_dense: bool,
    len: usize,
}

/// A [`Locals`] with room for some more keys.
pub(crate) enum Open<'a> {
    Dense(&'a mut [u32]),
    Hashed(&'a mut [[u64; 2]], &'a mut usize),
}

#[inline(always)]
fn home(key: u64, slots: usize) -> usize {
    (hash(key) >> (64 - slots.trailing_zeros())) as usize
}

impl Locals {
    /// A table with a slot for each key below `dense`, if that is given.
    pub(crate) fn new(dense: Option<u64>) -> Result<Self> {
        let slots = Buffer::zeroed(dense.map_or(16 * 1024, |keys| 4 * keys as usize))?;
        Ok(Self { slots, is_dense: dense.is_some(), len: 0 })
    }

    /// The table, with room for `more` keys.
    pub(crate) fn open(&mut self, more: usize) -> Result<Open<'_>> {
        if self.is_dense {
            return Ok(Open::Dense(bytemuck::cast_slice_mut(&mut self.slots)));
        }
        let needed = 16 * (2 * (self.len + more)).next_power_of_two();
        if needed > self.slots.len() {
            let old = std::mem::replace(&mut self.slots, Buffer::zeroed(needed)?);
            let mut grown = Open::Hashed(bytemuck::cast_slice_mut(&mut self.slots), &mut 0);
            for &[key, number] in
                bytemuck::cast_slice::<u8, [u64; 2]>(&old).iter().filter(|slot| slot[1] != 0)
            {
                grown.number(key, number as u32 - 1);
            }
        }
        Ok(Open::Hashed(bytemuck::cast_slice_mut(&mut self.slots), &mut self.len))
    }

    /// Forgets all keys. A dense table must be told which those are.
    pub(crate) fn clear(&mut self, keys: &[u64]) {
        if self.is_dense && keys.len() < self.slots.len() / 128 {
            let slots: &mut [u32] = bytemuck::cast_slice_mut(&mut self.slots);
            keys.iter().for_each(|&key| slots[key as usize] = 0);
        } else if self.is_dense || std::mem::take(&mut self.len) > 0 {
            self.slots.fill(0);
        }
    }
}

impl Open<'_> {
    #[inline(always)]
    pub(crate) fn prefetch(&self, key: u64) {
        match self {
            Self::Dense(slots) => prefetch_item(slots, key as usize),
            Self::Hashed(slots, _) => prefetch_item(slots, home(key, slots.len())),
        }
    }

    /// The number of `key`, which gets `next` if it has none.
    #[inline(always)]
    pub(crate) fn number(&mut self, key: u64, next: u32) -> u32 {
        match self {
            Self::Dense(slots) => {
                let slot = &mut slots[key as usize];
                *slot = std::hint::select_unpredictable(*slot == 0, next + 1, *slot);
                *slot - 1
            }
            Self::Hashed(slots, len) => {
                let mut at = home(key, slots.len());
                while slots[at][1] != 0 && slots[at][0] != key {
                    at = (at + 1) & (slots.len() - 1);
                }
                if slots[at][1] == 0 {
                    (slots[at], **len) = ([key, u64::from(next) + 1], **len + 1);
                }
                slots[at][1] as u32 - 1
            }
        }
    }
}
