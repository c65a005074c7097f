//! An array's decoded blocks in the disk cache.

use std::{ops::Range, sync::Arc};

use batchwell_engine::Context;
use batchwell_store::DiskCache;
use xxhash_rust::xxh3::Xxh3;

use super::StoredArray;

const PAGE: usize = DiskCache::PAGE_BYTES as usize;
/// A smaller block would waste most of its page, and is decoded as soon as it is looked up.
const LEAST_BLOCK_BYTES: u64 = 1024;

/// The blocks lie end to end in one object, each from the start of a page.
pub(super) struct OnDisk {
    cache: Arc<DiskCache>,
    object: u128,
    block_bytes: usize,
}

impl OnDisk {
    /// Unless there is no cache, or nothing to gain.
    pub(super) fn of(array: &StoredArray, cx: &Context) -> Option<Self> {
        let cache = cx.disk_cache(&*array.store)?.clone();
        let block_bytes = array.block_bytes();
        if array.filters().is_empty()
            || array.stored_blocks() == 0
            || block_bytes < LEAST_BLOCK_BYTES
        {
            return None;
        }
        let mut object = Xxh3::new();
        object.update(bytemuck::cast_slice(&[array.block(0).address, block_bytes]));
        // With the release, so that what a faulty decoder left is not served once that is mended.
        for part in
            [array.store.name(), &array.store.version(), &array.name, env!("CARGO_PKG_VERSION")]
        {
            object.update(part.as_bytes());
            object.update(&[0]);
        }
        Some(Self { cache, object: object.digest128(), block_bytes: block_bytes as usize })
    }

    pub(super) fn has_room_for(&self, array: &StoredArray) -> bool {
        self.start(array.stored_blocks()) <= self.cache.room_bytes()
    }

    fn start(&self, number: u64) -> u64 {
        number.saturating_mul(self.block_bytes.next_multiple_of(PAGE) as u64)
    }

    /// The least that can be read of a block to get these bytes of it.
    pub(super) fn around(&self, bytes: Range<usize>) -> Range<usize> {
        bytes.start / PAGE * PAGE..bytes.end.next_multiple_of(PAGE).min(self.block_bytes)
    }

    /// Whether `into` could be filled with a block's bytes from `first_byte` on.
    pub(super) fn read(&self, number: u64, first_byte: usize, into: &mut [u8]) -> bool {
        self.cache.read(self.object, self.start(number) + first_byte as u64, into).is_none()
    }

    pub(super) fn write(&self, number: u64, block: &[u8]) {
        self.cache.write(self.object, self.start(number), block);
    }
}
