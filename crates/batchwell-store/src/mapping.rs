//! Index files, mapped into memory.
#![allow(unsafe_code)]

use std::{fs::File, ops::Deref};

use batchwell_column::{Result, ensure, error};
use memmap2::{Mmap, MmapOptions};

use crate::{ReadAt, os};

/// The bytes of a file, from some offset to its end.
pub(crate) struct Mapping {
    map: Mmap,
    /// The last byte that is not zero. A file that is cut before it reads as zeros there, or not at all.
    last_set: Option<usize>,
}

impl Mapping {
    pub(crate) fn of(file: &File, offset: u64) -> Result<Self> {
        // SAFETY: batchwell only replaces or unlinks index files, and never reads the map of a
        // draft. Readers call `check` in case another program has cut one short.
        let map = unsafe { MmapOptions::new().offset(offset).map(file)? };
        // Reading the end through the map would page in its neighbours too.
        let mut tail = vec![0; map.len().min(4096)];
        let start = map.len() - tail.len();
        os::FileExt::read_exact_at(file, &mut tail, offset + start as u64)?;
        let last_set = tail.iter().rposition(|&byte| byte != 0).map(|at| start + at);
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);
        Ok(Self { map, last_set })
    }

    /// Reads the file into the page cache, in huge pages where the system has them.
    #[cfg(target_os = "linux")]
    pub(crate) fn populate(&self) {
        let _ = self.map.advise(memmap2::Advice::PopulateRead);
    }

    /// Fails if the file was cut short, where reading the map would end the process with a signal.
    pub(crate) fn check(&self) -> Result<()> {
        let Some(last) = self.last_set else { return Ok(()) };
        ensure!(
            os::is_backed(&self.map, last) && std::hint::black_box(&self.map[..])[last] != 0,
            Stale,
            "its index file was cut short after it was opened; open the data again"
        );
        Ok(())
    }
}

impl Deref for Mapping {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.map
    }
}

impl AsRef<[u8]> for Mapping {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl ReadAt for Mapping {
    fn size(&self) -> u64 {
        self.len() as u64
    }

    fn read_into(&self, offset: u64, into: &mut [u8]) -> Result<()> {
        let bytes = self.get(offset as usize..).and_then(|rest| rest.get(..into.len()));
        into.copy_from_slice(bytes.ok_or_else(|| error!(Format, "byte {offset} is past the end"))?);
        #[cfg(unix)]
        // SAFETY: the map is shared and read-only, so its pages come back from the file unchanged.
        // Without this, all that was read would count as the process's memory.
        let _ = unsafe {
            let advice = memmap2::UncheckedAdvice::DontNeed;
            self.map.unchecked_advise_range(advice, offset as usize, into.len())
        };
        Ok(())
    }

    fn verify(&self) -> Result<()> {
        Ok(())
    }
}
