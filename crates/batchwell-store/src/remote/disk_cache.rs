//! Fetched pages, in one file of a fixed size that the processes of a machine share with no lock.
//!
//! ```text
//! | set 0: 8 entries of a key and a checksum | set 1 | ... | 8 pages of set 0 | 8 pages of set 1 | ...
//! ```
//!
//! A page counts only if its checksum, which is seeded by its key, is right. So a race, a kill or a
//! full disk costs a request, and never gives a wrong byte.

use std::{
    fs::{self, File, OpenOptions},
    ops::Range,
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::Path,
};

use batchwell_column::{Context, Result, ensure};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::cache::BLOCKS;

pub(super) const PAGE_BYTES: u64 = 32 << 10;
const WAYS: u64 = 8;

type Set = [[u64; 2]; WAYS as usize];
const SET_BYTES: u64 = size_of::<Set>() as u64;

pub(super) struct DiskCache {
    file: File,
    sets: u64,
}

impl DiskCache {
    pub(super) fn open(folder: &Path, bytes: u64) -> Result<Self> {
        let sets = bytes.min(1 << 50) / (SET_BYTES + WAYS * PAGE_BYTES);
        ensure!(sets > 0, Value, "it must be at least 1 MiB");
        let path = folder.join(format!("{sets}-sets.{BLOCKS}"));
        fs::create_dir_all(folder).at(|| folder.display())?;
        // One of another size would take the folder past the bound. Whoever has it open can go on using it.
        let others = fs::read_dir(folder)?.flatten().map(|entry| entry.path());
        others
            .filter(|other| {
                other.extension().is_some_and(|ending| ending == BLOCKS) && *other != path
            })
            .for_each(|other| _ = fs::remove_file(other));
        let file = OpenOptions::new()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .mode(0o600)
            .open(&path)
            .at(|| path.display())?;
        Ok(Self { file, sets })
    }

    /// A page's key, its set, and that set's entries. An object's pages go to one set after another, and so spread evenly.
    fn find(&self, object: u128, offset: u64) -> (u64, u64, Set) {
        let (key, mut entries) =
            (xxh3_64(bytemuck::cast_slice(&[object, offset.into()])) | 1, Set::default());
        let set = (object as u64 % self.sets + offset / PAGE_BYTES) % self.sets;
        // What lies past the end of the file is empty.
        let _ = self.file.read_at(bytemuck::bytes_of_mut(&mut entries), set * SET_BYTES);
        (key, set, entries)
    }

    fn page_address(&self, set: u64, way: usize) -> u64 {
        (self.sets * SET_BYTES) + (set * WAYS + way as u64) * PAGE_BYTES
    }

    /// Fills the pages from `start` on that are there. Gives the bytes from the first that is not to the last.
    pub(super) fn read(&self, object: u128, start: u64, pages: &mut [u8]) -> Option<Range<usize>> {
        let lacks = |(at, page): (usize, &mut [u8])| {
            let (key, set, entries) = self.find(object, start + at as u64);
            let is_there = |(way, [own, checksum]): (usize, [u64; 2])| {
                own == key
                    && self.file.read_exact_at(page, self.page_address(set, way)).is_ok()
                    && xxh3_64_with_seed(page, key) == checksum
            };
            (!entries.into_iter().enumerate().any(is_there)).then_some(at..at + page.len())
        };
        let all = (0..).step_by(PAGE_BYTES as usize).zip(pages.chunks_mut(PAGE_BYTES as usize));
        all.filter_map(lacks).reduce(|first, last| first.start..last.end)
    }

    /// Keeps the pages from `start` on, as far as the disk has room.
    pub(super) fn write(&self, object: u128, start: u64, pages: &[u8]) {
        for (offset, page) in
            (start..).step_by(PAGE_BYTES as usize).zip(pages.chunks(PAGE_BYTES as usize))
        {
            let (key, set, entries) = self.find(object, offset);
            // Starting where the key says keeps two writers from choosing one empty way.
            let ways = || (0..WAYS).map(|nth| ((key >> 32) + nth) as usize % WAYS as usize);
            let way = [key, 0]
                .iter()
                .find_map(|&wanted| ways().find(|&way| entries[way][0] == wanted))
                .or(ways().next())
                .unwrap_or(0);
            let (entry, place) =
                ([key, xxh3_64_with_seed(page, key)], set * SET_BYTES + 16 * way as u64);
            let _ = self
                .file
                .write_all_at(page, self.page_address(set, way))
                .and_then(|()| self.file.write_all_at(bytemuck::bytes_of(&entry), place));
        }
    }
}
