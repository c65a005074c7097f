//! Mapping any ids to consecutive ones, on many threads, with an answer that timing cannot change.
//!
//! Threads claim the slots of an open-addressing table by compare-and-swap, and each slot keeps the
//! earliest place at which its id was seen. An id's number is the rank of that place.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use batchwell_column::{
    Buffer, Buffers, DType, Dense, Result, Scalar, as_atomics, ensure, error, prefetch_item,
};
use batchwell_store::in_parallel;

/// Ids in one thread's turn. Fewer are not worth a thread.
const PART: usize = 1 << 16;
const AHEAD: usize = 16;
/// A search this long means that the number of distinct ids was underestimated.
const MOST_PROBES: usize = 1024;

/// An integer type that ids can have.
pub trait Id: Scalar {
    /// Bits that differ wherever the ids do.
    fn bits(self) -> u64;
}

macro_rules! ids {
    ($($type:ty),*) => {$(
        impl Id for $type {
            #[inline(always)]
            fn bits(self) -> u64 {
                self as u64
            }
        }
    )*};
}
ids!(i32, i64, u32, u64);

#[inline(always)]
pub(crate) fn hash(key: u64) -> u64 {
    let mixed = key.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed ^ mixed >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93)
}

/// About how many ids are distinct, by HyperLogLog (Flajolet and others), to within some 3%.
fn estimate_distinct<T: Id>(ids: &[T], threads: usize) -> Result<usize> {
    const REGISTERS: usize = 1024;
    let parts = in_parallel(threads, ids.chunks(4 * PART), |part| {
        let mut least = [u64::MAX; REGISTERS];
        // One round leaves a pattern in ids that differ only in their high bits.
        for bits in part.iter().map(|id| hash(hash(id.bits()))) {
            let register = &mut least[(bits >> 54) as usize];
            *register = (*register).min(bits << 10);
        }
        Ok(least)
    })?;
    let share = |at: usize| {
        let least = parts.iter().map(|part| part[at]).min().unwrap_or(u64::MAX);
        0.5f64.powi(least.leading_zeros() as i32 + 1)
    };
    let sum: f64 = (0..REGISTERS).map(share).sum();
    Ok(((0.7205 * (REGISTERS * REGISTERS) as f64 / sum) as usize).min(ids.len()))
}

/// A slot is a key and a value. The key 0 means empty, so the id 0 has the last slot to itself.
#[derive(Clone, Copy)]
struct Slots(usize);

impl Slots {
    #[inline(always)]
    fn home(self, key: u64) -> usize {
        if key == 0 { self.0 } else { ((u128::from(hash(key)) * self.0 as u128) >> 64) as usize }
    }

    #[inline(always)]
    fn after(self, slot: usize) -> usize {
        if slot + 1 == self.0 { 0 } else { slot + 1 }
    }

    /// Leaves in each id's slot the complement of its first place. False if the table is too full.
    fn insert<T: Id>(
        self,
        table: &[[AtomicU64; 2]],
        ids: &[T],
        first: usize,
        patience: usize,
    ) -> bool {
        ids.iter().enumerate().all(|(nth, id)| {
            if let Some(later) = ids.get(nth + AHEAD) {
                prefetch_item(table, self.home(later.bits()));
            }
            let (key, place) = (id.bits(), !((first + nth) as u64));
            let mut slot = self.home(key);
            for _ in 0..patience {
                let [owner, earliest] = &table[slot];
                let found = match owner.load(Relaxed) {
                    0 => owner.compare_exchange(0, key, Relaxed, Relaxed).err().unwrap_or(key),
                    found => found,
                };
                if found == key {
                    if earliest.load(Relaxed) < place {
                        earliest.fetch_max(place, Relaxed);
                    }
                    return true;
                }
                slot = self.after(slot);
            }
            false
        })
    }
}

/// Numbers ids from zero, in the order in which they first appear.
pub struct CompactIds<T> {
    slots: Slots,
    /// A value is one more than its id's number.
    table: Buffer,
    unique: Vec<T>,
}

impl<T: Id> CompactIds<T> {
    /// Numbers `ids`, whose first `seeds` must be distinct, and so keep their places.
    pub fn new(ids: &[T], seeds: usize, threads: usize) -> Result<Self> {
        let count = ids.len();
        ensure!(seeds <= count, Value, "num_seeds is {seeds}, but there are only {count} ids");
        let expected = if count < PART { count } else { estimate_distinct(ids, threads)? };
        let (slots, mut table) = Self::first_places(ids, expected, threads)?;

        let mut marks = vec![0u64; count.div_ceil(64)];
        let (shared, filled) =
            (as_atomics(&mut marks), bytemuck::cast_slice_mut::<u8, [u64; 2]>(&mut table));
        in_parallel(threads, filled.chunks(PART), |part| {
            for place in part.iter().filter(|slot| slot[1] != 0).map(|slot| !slot[1] as usize) {
                shared[place / 64].fetch_or(1 << (place % 64), Relaxed);
            }
            Ok(())
        })?;
        if let Some(place) = (0..seeds).find(|place| marks[place / 64] >> (place % 64) & 1 == 0) {
            let earlier = ids.iter().position(|id| *id == ids[place]).unwrap_or(0);
            return Err(error!(
                Value,
                "the seed {} is at {earlier} and again at {place}; seeds must be distinct",
                ids[place]
            ));
        }

        let (mut unique, mut ranked) =
            (Vec::with_capacity(expected), Vec::with_capacity(marks.len()));
        for (&word, ids) in marks.iter().zip(ids.chunks(64)) {
            ranked.push((word, unique.len() as u64));
            let mut rest = word;
            while rest != 0 {
                unique.push(ids[rest.trailing_zeros() as usize]);
                rest &= rest - 1;
            }
        }
        in_parallel(threads, filled.chunks_mut(PART), |part| {
            for [_, value] in part.iter_mut().filter(|slot| slot[1] != 0) {
                let (word, before) = ranked[!*value as usize / 64];
                *value = before + u64::from((word << (63 - !*value % 64)).count_ones());
            }
            Ok(())
        })?;
        Ok(Self { slots, table, unique })
    }

    fn first_places(ids: &[T], expected: usize, threads: usize) -> Result<(Slots, Buffer)> {
        // A sparse table spares mispredicted probes, while it is small enough to cost little.
        let slots = Slots((2 * expected).max((8 * expected).min(1 << 17)) + 16);
        let patience = if expected >= ids.len() { usize::MAX } else { MOST_PROBES };
        let mut table = Buffer::zeroed(16 * (slots.0 + 1))?;
        let shared = as_atomics(bytemuck::cast_slice_mut(&mut table)).as_chunks().0;
        let insert = |(nth, part)| Ok(slots.insert(shared, part, nth * PART, patience));
        let fitted = in_parallel(threads, ids.chunks(PART).enumerate(), insert)?;
        // A search for an unknown id ends at an empty slot.
        let has_room = shared[..slots.0].iter().any(|slot| slot[0].load(Relaxed) == 0);
        match has_room && !fitted.contains(&false) {
            true => Ok((slots, table)),
            false => Self::first_places(ids, ids.len(), threads),
        }
    }

    /// Each id once, in the order of their numbers.
    pub fn unique(&self) -> &[T] {
        &self.unique
    }

    /// Writes the number of each id, or gives the place of the first that is unknown.
    pub fn map_into(&self, ids: &[T], numbers: &mut [i64]) -> Result<(), usize> {
        let table: &[[u64; 2]] = bytemuck::cast_slice(&self.table);
        for (nth, (id, number)) in ids.iter().zip(numbers).enumerate() {
            if let Some(later) = ids.get(nth + AHEAD) {
                prefetch_item(table, self.slots.home(later.bits()));
            }
            let mut slot = self.slots.home(id.bits());
            while table[slot][0] != id.bits() && table[slot][0] != 0 {
                slot = self.slots.after(slot);
            }
            *number = table[slot][1].checked_sub(1).ok_or(nth)? as i64;
        }
        Ok(())
    }

    /// The number of each id, as int64.
    pub fn map(&self, ids: &[T], threads: usize) -> Result<Dense> {
        let mut numbers = Dense::blank(DType::I64, ids.len(), &[], &Buffers::unpooled())?;
        let parts = ids.chunks(4 * PART).zip(numbers.as_mut_slice()?.chunks_mut(4 * PART));
        in_parallel(threads, parts, |(ids, numbers)| {
            let unknown = |at: usize| {
                error!(Key, "the id {} is not among those that were compacted", ids[at])
            };
            self.map_into(ids, numbers).map_err(unknown)
        })?;
        Ok(numbers)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_that_was_sized_too_small_is_made_again() {
        let ids: Vec<u64> = (0..5000).map(hash).collect();
        let (slots, table) = CompactIds::first_places(&ids, 3, 2).unwrap();
        let filled =
            bytemuck::cast_slice::<u8, [u64; 2]>(&table).iter().filter(|slot| slot[1] != 0);
        assert_eq!((filled.count(), slots.0 > 5000), (5000, true));
    }

    #[test]
    fn distinct_ids_are_estimated_closely() {
        for (distinct, step) in [(20_000, 1), (90_000, 1 << 40), (50_000, 4096)] {
            let ids: Vec<u64> = (0..200_000).map(|nth| nth % distinct * step).collect();
            let ratio = estimate_distinct(&ids, 2).unwrap() as f64 / distinct as f64;
            assert!((0.8..1.25).contains(&ratio), "{ratio}");
        }
    }
}
