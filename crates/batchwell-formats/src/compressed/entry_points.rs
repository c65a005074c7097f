//! Finds the entry points of a stream while it is read once. Their table is a stored format.
//!
//! ```text
//! offset in the text | offset in the file | window's address | its size, bits << 32, last byte << 40 | its XXH3
//! ```
//!
//! Each row has these five words, and a last row has the ends of the text and of the file. A window is
//! the text before a gzip block, compressed with zstd. The start of a member or frame has none.

use std::{
    cell::RefCell,
    io::{self, BufRead, Read},
};

use batchwell_column::Result;
use batchwell_store::{IndexWriter, TableRef};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::{
    decoder::{Codec, Decoder},
    inflater::{Checkpoint, Stop},
};

/// The least text between entry points. With this, gzip's windows take about 1% of the text.
const SPAN_BYTES: u64 = 1 << 20;
pub(super) const WORDS: usize = 5;

/// Where the entry points of a stream are in its index.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct EntryPoints {
    pub(super) codec: Codec,
    pub(super) table: TableRef,
}

/// The entry points that were found so far.
#[derive(Default)]
pub(crate) struct Noted {
    /// Those that are not in `words` yet, each with its offsets in the text and in the file.
    unwritten: Vec<(u64, u64, Option<Checkpoint>)>,
    words: Vec<u64>,
    text_bytes: u64,
}

impl Noted {
    /// Moves the windows that were found since the last call into the index.
    pub(crate) fn write(&mut self, writer: &mut IndexWriter) -> Result<()> {
        for (in_text, in_file, checkpoint) in self.unwritten.drain(..) {
            let mut about_window = [0; 3];
            if let Some(Checkpoint { bits, last_byte, window }) = checkpoint {
                let packed = zstd::bulk::compress(&window, 1)?;
                let sizes =
                    packed.len() as u64 | u64::from(bits) << 32 | u64::from(last_byte) << 40;
                about_window = [writer.bulk(&packed)?, sizes, xxh3_64(&packed)];
            }
            self.words.extend([in_text, in_file].into_iter().chain(about_window));
        }
        Ok(())
    }

    pub(crate) fn finish(
        mut self,
        codec: Codec,
        file_bytes: u64,
        writer: &mut IndexWriter,
    ) -> Result<EntryPoints> {
        self.unwritten.push((self.text_bytes, file_bytes, None));
        self.write(writer)?;
        Ok(EntryPoints { codec, table: writer.table(&[&[0; WORDS], &self.words[..]].concat()) })
    }
}

/// Decompresses a stream from its start, and notes its entry points if it is given a place for them.
pub(crate) struct Noting<'a, R> {
    input: R,
    decoder: Decoder,
    noted: Option<&'a RefCell<Noted>>,
    /// The bytes read from the file, and those of text.
    position: (u64, u64),
    last_entry: u64,
    is_between_members: bool,
}

impl<'a, R: BufRead> Noting<'a, R> {
    pub(crate) fn new(input: R, codec: Codec, noted: Option<&'a RefCell<Noted>>) -> Result<Self> {
        let decoder = Decoder::new(codec, None)?;
        Ok(Self {
            input,
            decoder,
            noted,
            position: (0, 0),
            last_entry: 0,
            is_between_members: false,
        })
    }

    fn is_entry_due(&self) -> bool {
        self.noted.is_some() && self.position.1 - self.last_entry >= SPAN_BYTES
    }

    fn note(&mut self, stop: Stop) -> io::Result<()> {
        let Some(noted) = self.noted else { return Ok(()) };
        let (mut noted, (in_file, in_text)) = (noted.borrow_mut(), self.position);
        noted.text_bytes = in_text;
        if stop != Stop::Inside && self.is_entry_due() {
            let checkpoint = match (&self.decoder, stop) {
                (Decoder::Gzip(inflater), Stop::BetweenBlocks) => Some(inflater.checkpoint()?),
                _ => None,
            };
            noted.unwritten.push((in_text, in_file, checkpoint));
            self.last_entry = in_text;
        }
        Ok(())
    }
}

impl<R: BufRead> Read for Noting<'_, R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        loop {
            let (stops_at_blocks, input) = (self.noted.is_some(), self.input.fill_buf()?);
            let is_at_end = input.is_empty();
            if into.is_empty() || is_at_end && self.is_between_members {
                return Ok(0);
            }
            let (read, written, stop) = self.decoder.run(input, into, stops_at_blocks)?;
            self.input.consume(read);
            self.position = (self.position.0 + read as u64, self.position.1 + written as u64);
            self.is_between_members = stop == Stop::BetweenMembers;
            self.note(stop)?;
            if written > 0 {
                return Ok(written);
            }
            if is_at_end && !self.is_between_members {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
    }
}
