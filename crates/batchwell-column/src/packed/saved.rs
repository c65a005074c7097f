//! A packed column in a file. This is a stored format; all numbers are little-endian.
//!
//! ```text
//! magic "BWSTRING", version u64, is text u64
//! for each segment   its size u64, and its bytes
//! checksum u64       XXH3 of all before it
//! ```

use std::{io::Write, sync::Arc};

use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use super::{Packed, Segment};
use crate::{Buffer, Result, ensure};

const MAGIC: &[u8; 8] = b"BWSTRING";
const VERSION: u64 = 1;
const HEADER_BYTES: usize = 24;

impl Packed {
    /// Writes the column.
    pub fn write_to(&self, mut to: impl Write) -> Result<()> {
        let mut hash = Xxh3::new();
        let mut put = |bytes: &[u8]| {
            hash.update(bytes);
            to.write_all(bytes)
        };
        [*MAGIC, VERSION.to_le_bytes(), u64::from(self.is_text).to_le_bytes()]
            .iter()
            .try_for_each(|word| put(word))?;
        for segment in self.segments.iter() {
            put(&(segment.bytes().len() as u64).to_le_bytes())?;
            put(segment.bytes())?;
        }
        Ok(to.write_all(&hash.digest().to_le_bytes())?)
    }

    /// Checks and takes what [`Packed::write_to`] wrote, in this release or an earlier one.
    pub fn from_bytes(bytes: Buffer) -> Result<Self> {
        let (bytes, word) = (Arc::new(bytes), |bytes: &[u8], at: usize| {
            bytemuck::pod_read_unaligned::<u64>(&bytes[at..at + 8])
        });
        ensure!(bytes.starts_with(MAGIC), Format, "these are no saved strings");
        ensure!(bytes.len() >= HEADER_BYTES + 8 && bytes.len() % 8 == 0, Format, "it is cut short");
        let (end, version) = (bytes.len() - 8, word(&bytes, 8));
        ensure!(
            word(&bytes, end) == xxh3_64(&bytes[..end]),
            Format,
            "its checksum is wrong; it is damaged or cut short"
        );
        ensure!(
            version == VERSION,
            Format,
            "it has version {version}, and this release reads {VERSION}; upgrade batchwell"
        );
        ensure!(word(&bytes, 16) <= 1, Format, "its header is damaged");
        let (mut at, mut segments) = (HEADER_BYTES, Vec::new());
        while at < end {
            let len = word(&bytes, at);
            ensure!(
                len <= (end - at - 8) as u64 && len % 8 == 0,
                Format,
                "a segment's size is damaged"
            );
            segments.push(Segment::load(bytes.clone(), at + 8..at + 8 + len as usize)?);
            at += 8 + len as usize;
        }
        Ok(Self::new(segments, word(&bytes, 16) == 1))
    }
}
