//! Pages of fetched bytes and decoded blocks, in one file of a fixed size that the processes of a
//! machine share with no lock.
//!
//! ```text
//! | set 0: 8 entries | set 1 | ... | way 0: a page for each set | way 1 | ...
//! ```
//!
//! A page counts only if its checksum, which includes its key, is right. So a race, a kill or a full
//! disk costs a request or a decoding, and never gives a wrong byte.
//!
//! An object's pages go to one set after another and prefer one way, so that a run of them takes
//! one read.

use std::{
    fs::{self, File},
    ops::Range,
    path::Path,
    time::SystemTime,
};

use batchwell_column::{Context, Result, ensure};
use bytemuck::{Pod, Zeroable};
use xxhash_rust::xxh3::xxh3_64;

use crate::os::{self, FileExt};

/// The extension of the cache's file.
pub(crate) const BLOCKS: &str = "bwblocks";

const PAGE: usize = DiskCache::PAGE_BYTES as usize;
const WAYS: usize = 8;
/// The most pages whose entries are read at one time.
const SPAN_PAGES: u64 = 256;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Entry {
    /// Zero where there is no page.
    key: u64,
    checksum: u64,
    written: u64,
}

type Set = [Entry; WAYS];
const SET_BYTES: u64 = size_of::<Set>() as u64;

/// A bounded cache of pages, each named by an object and an offset in it.
pub struct DiskCache {
    file: File,
    sets: u64,
    /// Only pages from before this are replaced. Every epoch reads all the data, so replacing one of
    /// its pages with another would cost a write and win nothing.
    opened: u64,
}

/// Pages of an object that fall in consecutive sets.
struct Span {
    bytes: Range<usize>,
    first_set: u64,
    preferred_way: usize,
    /// The key of each page, and its set's entries.
    keys: Vec<u64>,
    sets: Vec<Set>,
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_nanos() as u64)
}

impl Span {
    /// The runs of pages for which `way_of` picks one way, or none.
    fn runs(
        &self,
        way_of: impl Fn(&Set, u64) -> Option<usize>,
    ) -> Vec<(Range<usize>, Option<usize>)> {
        let mut runs: Vec<(Range<usize>, Option<usize>)> = Vec::new();
        for (page, (set, &key)) in self.sets.iter().zip(&self.keys).enumerate() {
            match (runs.last_mut(), way_of(set, key)) {
                (Some((pages, last)), way) if *last == way => pages.end += 1,
                (_, way) => runs.push((page..page + 1, way)),
            }
        }
        runs
    }

    fn bytes_of(&self, pages: &Range<usize>) -> Range<usize> {
        let Range { start, end } = self.bytes;
        start + pages.start * PAGE..end.min(start + pages.end * PAGE)
    }
}

impl DiskCache {
    /// Reads and writes begin at multiples of this. They end at one too, or always at the same byte of that page.
    pub const PAGE_BYTES: u64 = 4 << 10;

    pub(crate) fn open(folder: &Path, bytes: u64) -> Result<Self> {
        ensure!(bytes >= 1 << 20, Value, "it must be at least 1 MiB");
        let sets = (bytes.min(1 << 50) - Self::PAGE_BYTES) / (SET_BYTES + (WAYS * PAGE) as u64);
        let path = folder.join(format!("{sets}-sets.{BLOCKS}"));
        fs::create_dir_all(folder).at(|| folder.display())?;
        // One of another size would take the folder past the bound. Whoever has it open can go on using it.
        let others = fs::read_dir(folder)?.flatten().map(|entry| entry.path());
        others
            .filter(|other| {
                other.extension().is_some_and(|ending| ending == BLOCKS) && *other != path
            })
            .for_each(|other| _ = fs::remove_file(other));
        let file = os::private_file()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(&path)
            .at(|| path.display())?;
        Ok(Self { file, sets, opened: now() })
    }

    /// The bytes of pages that it has room for.
    pub fn room_bytes(&self) -> u64 {
        self.sets * (WAYS * PAGE) as u64
    }

    fn page_address(&self, set: u64, way: usize) -> u64 {
        (self.sets * SET_BYTES).next_multiple_of(Self::PAGE_BYTES)
            + (way as u64 * self.sets + set) * Self::PAGE_BYTES
    }

    /// Looks up the pages that hold `len` bytes of `object`, from `start` on.
    fn spans(&self, object: u128, start: u64, len: usize) -> impl Iterator<Item = Span> {
        let mut done = 0;
        std::iter::from_fn(move || {
            let first_page = (done < len).then(|| (start + done as u64) / Self::PAGE_BYTES)?;
            let slot = object as u64 % (self.sets * WAYS as u64) + first_page;
            let first_set = slot % self.sets;
            let pages =
                ((len - done).div_ceil(PAGE) as u64).min(self.sets - first_set).min(SPAN_PAGES);
            let key = |page: u64| xxh3_64(bytemuck::cast_slice(&[object, page.into()])) | 1;
            let mut sets = vec![Set::zeroed(); pages as usize];
            // What lies past the end of the file is empty.
            let _ = self.file.read_at(bytemuck::cast_slice_mut(&mut sets), first_set * SET_BYTES);
            let bytes = done..len.min(done + sets.len() * PAGE);
            done = bytes.end;
            let keys = (first_page..first_page + pages).map(key).collect();
            Some(Span {
                bytes,
                first_set,
                preferred_way: (slot / self.sets) as usize % WAYS,
                keys,
                sets,
            })
        })
    }

    /// Fills the pages from `start` on that are there. Gives the bytes from the first that is not to the last.
    pub fn read(&self, object: u128, start: u64, into: &mut [u8]) -> Option<Range<usize>> {
        let mut lacking: Option<Range<usize>> = None;
        for span in self.spans(object, start, into.len()) {
            for (pages, way) in span.runs(|set, key| set.iter().position(|entry| entry.key == key))
            {
                let way = way.filter(|&way| {
                    let address = self.page_address(span.first_set + pages.start as u64, way);
                    self.file.read_exact_at(&mut into[span.bytes_of(&pages)], address).is_ok()
                });
                for page in pages {
                    let (bytes, key) = (span.bytes_of(&(page..page + 1)), span.keys[page]);
                    let is_right = |way: usize| {
                        span.sets[page][way].checksum == xxh3_64(&into[bytes.clone()]) ^ key
                    };
                    if !way.is_some_and(is_right) {
                        lacking = Some(lacking.map_or(bytes.start, |first| first.start)..bytes.end);
                    }
                }
            }
        }
        lacking
    }

    /// Keeps the pages from `start` on, as far as there is room.
    pub fn write(&self, object: u128, start: u64, from: &[u8]) {
        for mut span in self.spans(object, start, from.len()) {
            let written = now();
            let way_of = |set: &Set, key| {
                let ways = || (0..WAYS).map(|nth| (span.preferred_way + nth) % WAYS);
                let with = |key| ways().find(|&way| set[way].key == key);
                let is_old = |&way: &usize| !(self.opened..=written).contains(&set[way].written);
                with(key).or_else(|| with(0)).or_else(|| {
                    ways().filter(is_old).min_by_key(|&way| set[way].written / 60_000_000_000)
                })
            };
            for (pages, way) in span.runs(way_of) {
                let (Some(way), set) = (way, span.first_set + pages.start as u64) else { continue };
                if self
                    .file
                    .write_all_at(&from[span.bytes_of(&pages)], self.page_address(set, way))
                    .is_err()
                {
                    return;
                }
                for page in pages.clone() {
                    let (bytes, key) = (span.bytes_of(&(page..page + 1)), span.keys[page]);
                    span.sets[page][way] =
                        Entry { key, checksum: xxh3_64(&from[bytes]) ^ key, written };
                }
                // This may undo another writer's entry in these sets, which costs that page and no more.
                let _ = self
                    .file
                    .write_all_at(bytemuck::cast_slice(&span.sets[pages]), set * SET_BYTES);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bytes(seed: u64, len: usize) -> Vec<u8> {
        (0..len as u64).map(|at| xxh3_64(bytemuck::cast_slice(&[seed, at])) as u8).collect()
    }

    #[test]
    fn a_full_cache_keeps_its_pages_until_a_later_job_needs_the_room() {
        let folder = tempfile::tempdir().unwrap();
        let cache = DiskCache::open(folder.path(), 1 << 20).unwrap();
        let (first, second) = (bytes(1, cache.room_bytes() as usize - 7), bytes(2, 3 * PAGE + 1));
        let has = |cache: &DiskCache, object, expected: &[u8]| {
            let mut found = vec![0; expected.len()];
            cache.read(object, 0, &mut found).is_none() && found == expected
        };
        cache.write(77, 0, &first);
        cache.write(5, 0, &second);
        assert!(has(&cache, 77, &first) && !has(&cache, 5, &second));
        assert!(cache.file.metadata().unwrap().len() <= 1 << 20);

        let later = DiskCache::open(folder.path(), 1 << 20).unwrap();
        later.write(5, 0, &second);
        assert!(has(&later, 5, &second));
        let lacking = later.read(77, 0, &mut vec![0; first.len()]).unwrap();
        assert!(lacking.len() >= 3 * PAGE);
    }
}
