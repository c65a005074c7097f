//! The decoded blocks of one series in the disk cache.

use std::{ops::Range, sync::Arc};

use batchwell_column::{Buffer, Result};
use batchwell_store::{DiskCache, Objects};
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

use crate::BlockSeries;

const PAGE: usize = DiskCache::PAGE_BYTES as usize;
/// A smaller block would waste most of its page, and takes less time to decode than to look up.
const LEAST_BLOCK_BYTES: u64 = 1024;
/// A record starts with its length.
const LENGTH_BYTES: usize = 8;

/// A series uses one of two layouts. Blocks of one size lie end to end, each from the start of a
/// page, so that a part of one can be read. Blocks of differing sizes are *records*, read whole.
pub struct DiskBlocks {
    cache: Arc<DiskCache>,
    key: u128,
    block_bytes: usize,
}

impl DiskBlocks {
    pub(super) fn new(
        cache: &Arc<DiskCache>,
        objects: &dyn Objects,
        block_bytes: u64,
        label: impl FnOnce() -> String,
    ) -> Option<Self> {
        if block_bytes < LEAST_BLOCK_BYTES {
            return None;
        }
        let mut key = Xxh3::with_seed(block_bytes);
        // The release is part of the key, so that the output of a faulty decoder does not outlive it.
        for part in [objects.name(), &objects.version(), &label(), env!("CARGO_PKG_VERSION")] {
            key.update(part.as_bytes());
            key.update(&[0]);
        }
        Some(Self { cache: cache.clone(), key: key.digest128(), block_bytes: block_bytes as usize })
    }

    /// Whether the disk cache is large enough for every block of the series.
    pub fn has_room_for(&self, series: BlockSeries) -> bool {
        self.start(series.count()) <= self.cache.room_bytes()
    }

    fn start(&self, number: u64) -> u64 {
        number.saturating_mul(self.block_bytes.next_multiple_of(PAGE) as u64)
    }

    /// The smallest part of a block that can be read and that includes `bytes`.
    pub fn around(&self, bytes: Range<usize>) -> Range<usize> {
        bytes.start / PAGE * PAGE..bytes.end.next_multiple_of(PAGE).min(self.block_bytes)
    }

    /// Fills `into` with a part of a block that [`DiskBlocks::around`] gave, and says if it could.
    pub fn read(&self, number: u64, first_byte: usize, into: &mut [u8]) -> bool {
        self.cache.read(self.key, self.start(number) + first_byte as u64, into).is_none()
    }

    /// Caches a block of the series' one size.
    pub fn write(&self, number: u64, block: &[u8]) {
        self.cache.write(self.key, self.start(number), block);
    }

    fn record_key(&self, number: u64) -> u128 {
        xxh3_128(bytemuck::cast_slice(&[self.key, number.into()]))
    }

    /// What `parse` makes of a record, if every page of it is there.
    pub fn read_record<T>(
        &self,
        number: u64,
        parse: impl FnOnce(&[u8]) -> Result<T>,
    ) -> Result<Option<T>> {
        let (key, mut first_page) = (self.record_key(number), [0; PAGE]);
        if self.cache.read(key, 0, &mut first_page).is_some() {
            return Ok(None);
        }
        let end = LENGTH_BYTES
            + bytemuck::pod_read_unaligned::<u64>(&first_page[..LENGTH_BYTES]) as usize;
        let mut pages = Buffer::zeroed(end.next_multiple_of(PAGE))?;
        pages[..PAGE].copy_from_slice(&first_page);
        match self.cache.read(key, PAGE as u64, &mut pages[PAGE..]) {
            Some(_) => Ok(None),
            None => parse(&pages[LENGTH_BYTES..end]).map(Some),
        }
    }

    /// Caches, as a record, the bytes that `encode` appends.
    pub fn write_record(
        &self,
        number: u64,
        encode: impl FnOnce(&mut Vec<u8>) -> Result<()>,
    ) -> Result<()> {
        let mut pages = vec![0; LENGTH_BYTES];
        encode(&mut pages)?;
        let len = (pages.len() - LENGTH_BYTES) as u64;
        pages[..LENGTH_BYTES].copy_from_slice(&len.to_le_bytes());
        pages.resize(pages.len().next_multiple_of(PAGE), 0);
        self.cache.write(self.record_key(number), 0, &pages);
        Ok(())
    }
}
