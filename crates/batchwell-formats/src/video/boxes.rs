//! The boxes that MP4 and MOV files are made of. Each has a size, a name and contents.

use std::ops::Range;

use batchwell_column::{Error, Result, ensure, error};
use batchwell_store::ReadAt;

pub(super) type Name = [u8; 4];

/// The most bytes of one box that is read whole.
const MOST_BYTES: u64 = 256 << 20;

pub(super) fn damaged(what: impl std::fmt::Display) -> Error {
    error!(Format, "the video's index is damaged: {what}")
}

/// The contents of a box, which are read from the front.
#[derive(Clone, Copy)]
pub(super) struct Fields<'a> {
    pub(super) name: Name,
    pub(super) rest: &'a [u8],
}

impl<'a> Fields<'a> {
    pub(super) fn take(&mut self, len: usize) -> Result<&'a [u8]> {
        let cut = || damaged(format_args!("its box {} ends too early", self.name.escape_ascii()));
        let (taken, rest) = self.rest.split_at_checked(len).ok_or_else(cut)?;
        self.rest = rest;
        Ok(taken)
    }

    /// A number of `len` bytes.
    pub(super) fn number(&mut self, len: usize) -> Result<u64> {
        Ok(self.take(len)?.iter().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    pub(super) fn signed(&mut self, len: usize) -> Result<i64> {
        Ok((self.number(len)? << (64 - 8 * len)) as i64 >> (64 - 8 * len))
    }

    /// Reads the version and the flags. The version decides the bytes of a time, which are returned.
    pub(super) fn time_bytes_and_flags(&mut self) -> Result<(usize, u64)> {
        Ok((if self.number(1)? == 0 { 4 } else { 8 }, self.number(3)?))
    }

    /// The entries of a table that follows the version, the flags and its number of entries.
    pub(super) fn table(
        mut self,
        entry_bytes: usize,
    ) -> Result<impl Iterator<Item = Self> + Clone> {
        let count = self.take(4).and_then(|_| self.number(4))? as usize;
        Ok(self
            .take(count * entry_bytes)?
            .chunks_exact(entry_bytes)
            .map(move |rest| Self { rest, ..self }))
    }

    /// The boxes that the rest is made of. QuickTime may end them with a few zeros.
    pub(super) fn children(mut self) -> Result<Vec<Self>> {
        let mut all = Vec::new();
        while self.rest.len() >= 8 {
            let (name, contents) = header(self.rest, 0, self.rest.len() as u64)?;
            all.push(Self {
                name,
                rest: &self.take(contents.end as usize)?[contents.start as usize..],
            });
        }
        Ok(all)
    }

    /// The first box with each of these names, each within the one before.
    pub(super) fn find(self, path: &[&Name]) -> Result<Option<Self>> {
        let Some((name, rest)) = path.split_first() else { return Ok(Some(self)) };
        let child = self.children()?.into_iter().find(|child| child.name == **name);
        child.map_or(Ok(None), |child| child.find(rest))
    }

    pub(super) fn needed(self, path: &[&Name]) -> Result<Self> {
        self.find(path)?.ok_or_else(|| {
            damaged(format_args!("it has no box {}", path[path.len() - 1].escape_ascii()))
        })
    }
}

/// The name and the place of the contents of the box at `start`, which may run up to `end`.
fn header(bytes: &[u8], start: u64, end: u64) -> Result<(Name, Range<u64>)> {
    let mut fields = Fields { name: *b"head", rest: bytes };
    let (size, name) = (fields.number(4)?, (fields.number(4)? as u32).to_be_bytes());
    let (own, size) = match size {
        0 => (8, end - start),
        1 => (16, fields.number(8)?),
        size => (8, size),
    };
    ensure!(
        size >= own,
        Format,
        "it is damaged, or is no MP4 or MOV file: the box at byte {start} has {size} bytes"
    );
    Ok((name, start + own..start.saturating_add(size)))
}

/// A box at the top of a file.
pub(super) struct TopBox {
    pub(super) name: Name,
    pub(super) start: u64,
    contents: Range<u64>,
}

impl TopBox {
    /// The boxes of a file. The last one may reach past its end.
    pub(super) fn all(file: &dyn ReadAt) -> Result<Vec<Self>> {
        let (mut all, mut start) = (Vec::new(), 0u64);
        while start.saturating_add(8) <= file.size() {
            let (name, contents) =
                header(&file.read(start..file.size().min(start + 16))?, start, file.size())?;
            let next = contents.end;
            all.push(Self { name, start, contents });
            start = next;
            batchwell_store::check_interrupt()?;
        }
        Ok(all)
    }

    pub(super) fn read(&self, file: &dyn ReadAt) -> Result<Vec<u8>> {
        let (Range { start, end }, name) = (self.contents.clone(), self.name.escape_ascii());
        ensure!(
            end <= file.size(),
            Format,
            "it is cut short, within its index (the box {name} at byte {})",
            self.start
        );
        ensure!(
            end - start <= MOST_BYTES,
            Format,
            reason = Unsupported,
            "its index (the box {name}) is over the limit of 256 MiB; cut the video into parts"
        );
        file.read(start..end)
    }
}
