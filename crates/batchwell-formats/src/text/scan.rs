//! Scans a text once. The text is cut into chunks between records, and the chunks are surveyed in
//! parallel.

use std::{collections::VecDeque, io::Read, ops::Range, sync::Arc};

use batchwell_column::{Error, Result, bail, ensure, text};
use batchwell_store::{Task, Threads, block_on};

use super::{Dialect, Schema, Sighting, encoding::unreadable};
use crate::Opener;

const CHUNK_BYTES: u64 = 1 << 20;

/// A part of the text that holds only whole records.
pub(super) struct Chunk {
    pub(super) text: Vec<u8>,
    /// The chunk's offset in the text.
    pub(super) address: u64,
    pub(super) is_last: bool,
    pub(super) first_line: u64,
    newline: u8,
}

/// The records that were found in a chunk.
#[derive(Default)]
pub(super) struct Records {
    pub(super) spans: Vec<Range<usize>>,
    /// For CTF, the key of each record that has one, and the samples in each.
    pub(super) keys: Vec<u64>,
    pub(super) samples: Vec<u32>,
    /// The line of each bad record, and why it is bad.
    pub(super) skipped: Vec<(u64, String)>,
    /// The first line that has half of a surrogate pair.
    pub(super) lone_surrogate: Option<u64>,
}

/// A chunk that is being surveyed, with the records found so far.
pub(super) struct Found<'a> {
    pub(super) chunk: &'a Chunk,
    pub(super) records: Records,
    pub(super) skips_errors: bool,
    is_utf8: bool,
    /// The last offset whose line was looked up, and that line. Offsets mostly ascend.
    cursor: (usize, u64),
}

impl<'a> Found<'a> {
    pub(super) fn line(&mut self, offset: usize) -> u64 {
        let (known, line) =
            if offset < self.cursor.0 { (0, self.chunk.first_line) } else { self.cursor };
        self.cursor = (
            offset,
            line + memchr::memchr_iter(self.chunk.newline, &self.chunk.text[known..offset]).count()
                as u64,
        );
        self.cursor.1
    }

    pub(super) fn sighting(&mut self, offset: usize) -> Sighting {
        Sighting { line: self.line(offset), file: None }
    }

    /// The lines, without their ends.
    pub(super) fn lines(&self) -> impl Iterator<Item = Range<usize>> + use<'a> {
        let (text, mut start) = (&self.chunk.text, 0);
        let unended = text.last().filter(|&&last| last != self.chunk.newline).map(|_| text.len());
        memchr::memchr_iter(self.chunk.newline, text).chain(unended).map(move |end| {
            let first = std::mem::replace(&mut start, end + 1);
            first..end - usize::from(text[first..end].ends_with(b"\r"))
        })
    }

    #[inline]
    pub(super) fn check_text(&self, record: &Range<usize>) -> Result<()> {
        ensure!(
            self.is_utf8 || std::str::from_utf8(&self.chunk.text[record.clone()]).is_ok(),
            Format,
            reason = NotUtf8,
            suggest = ["encoding"],
            "it is not UTF-8; say what it is with encoding="
        );
        Ok(())
    }

    /// Skips the bad record at `offset` if errors are skipped, and otherwise returns an error.
    pub(super) fn reject(&mut self, offset: usize, problem: Error) -> Result<()> {
        let line = self.line(offset);
        ensure!(
            self.skips_errors,
            Format,
            suggest = ["on_error"],
            from = &problem,
            "line {line}: {problem}; on_error=\"skip\" leaves such records out"
        );
        self.records.skipped.push((line, problem.to_string()));
        Ok(())
    }
}

pub(super) struct Scan<'a> {
    bytes: Box<dyn Read + 'a>,
    /// Bytes that have been read but are not in a chunk yet.
    pending: Vec<u8>,
    is_at_end: bool,
    /// A line feed, unless the text has only carriage returns.
    pub(super) newline: u8,
    /// The line of the file on which the text starts.
    first_line: u64,
}

impl<'a> Scan<'a> {
    pub(super) fn start(bytes: Box<dyn Read + 'a>, first_line: u64) -> Result<Self> {
        let mut scan =
            Self { bytes, pending: Vec::new(), is_at_end: false, newline: b'\n', first_line };
        scan.read(CHUNK_BYTES)?;
        if !scan.pending.contains(&b'\n') && scan.pending.contains(&b'\r') {
            scan.newline = b'\r';
        }
        Ok(scan)
    }

    /// The start of the text, and whether it is the whole text.
    pub(super) fn head(&self) -> (&[u8], bool) {
        (&self.pending, self.is_at_end)
    }

    fn read(&mut self, count: u64) -> Result<()> {
        self.pending.reserve(count as usize);
        let read = self.bytes.by_ref().take(count).read_to_end(&mut self.pending);
        self.is_at_end = (read.map_err(unreadable)? as u64) < count;
        Ok(())
    }

    fn next_text(
        &mut self,
        dialect: &dyn Dialect,
        (address, line): (u64, u64),
        most_bytes: u64,
    ) -> Result<Vec<u8>> {
        loop {
            let len = self.pending.len() as u64;
            if !self.is_at_end && len < CHUNK_BYTES {
                self.read(CHUNK_BYTES)?;
            }
            let end = if self.is_at_end {
                self.pending.len()
            } else {
                dialect.cut(&self.pending, address == 0)
            };
            if end > 0 || self.is_at_end {
                let rest = self.pending.split_off(end);
                return Ok(std::mem::replace(&mut self.pending, rest));
            }
            if len >= most_bytes {
                let size = text::bytes(len);
                bail!(
                    Format,
                    suggest = ["memory_bytes"],
                    "line {line}: a record has over {size}; a quote may be left open, or else raise memory_bytes="
                );
            }
            self.read(len.max(CHUNK_BYTES).min(most_bytes - len))?;
        }
    }

    /// Calls `take` with each chunk in order. With `wants_utf8`, a chunk that is not UTF-8 is an
    /// error even if bad records are skipped.
    pub(super) fn run(
        mut self,
        dialect: Arc<dyn Dialect>,
        wants_utf8: bool,
        opener: &Opener,
        mut take: impl FnMut(Chunk, Records, Schema) -> Result<()>,
    ) -> Result<()> {
        let (options, turn) = (&opener.options, opener.share_threads());
        let (threads, skips_errors) =
            (Threads::new("batchwell-index", turn.threads), options.text.skips_errors);
        let at_once =
            (2 * turn.threads as u64).min(options.memory_bytes / (8 * CHUNK_BYTES)) as usize;
        let (mut running, mut address, mut first_line) =
            (VecDeque::<(usize, Task<_>)>::new(), 0, self.first_line);
        loop {
            opener.check_wanted()?;
            let text = self.next_text(
                &*dialect,
                (address, first_line),
                (options.memory_bytes / 2).clamp(CHUNK_BYTES, 1 << 30),
            );
            let mut finish = |(_, task): (usize, Task<_>)| {
                block_on(task).and_then(|(chunk, records, schema)| take(chunk, records, schema))
            };
            let text = match text {
                Ok(text) => text,
                Err(failure) => return running.into_iter().try_for_each(finish).and(Err(failure)),
            };
            let (len, lines, is_last) =
                (text.len(), memchr::memchr_iter(self.newline, &text).count(), self.is_at_end);
            let (chunk, dialect) = (
                Chunk { text, address, is_last, first_line, newline: self.newline },
                dialect.clone(),
            );
            let survey = move || {
                let is_utf8 = simdutf8::basic::from_utf8(&chunk.text).is_ok();
                ensure!(is_utf8 || !wants_utf8, Format, reason = NotUtf8, "it is not UTF-8");
                let mut found = Found {
                    chunk: &chunk,
                    records: Records::default(),
                    skips_errors,
                    is_utf8,
                    cursor: (0, chunk.first_line),
                };
                let (schema, records) = (dialect.survey(&mut found)?, found.records);
                Ok((chunk, records, schema))
            };
            if is_last && address == 0 {
                return survey().and_then(|(chunk, records, schema)| take(chunk, records, schema));
            }
            running.push_back((len, threads.spawner().spawn(address, async move { survey() })));
            (address, first_line) = (address + len as u64, first_line + lines as u64);
            while is_last
                || running.iter().map(|(len, _)| *len as u64).sum::<u64>()
                    > at_once as u64 * CHUNK_BYTES
            {
                let Some(oldest) = running.pop_front() else { return Ok(()) };
                finish(oldest)?;
            }
        }
    }
}
