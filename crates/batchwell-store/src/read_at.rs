//! Blocking reads from an open file or object.

use std::{io, ops::Range};

use batchwell_column::{Result, ensure, zeros};

/// Positioned, blocking reads.
pub trait ReadAt: Send + Sync {
    /// The length in bytes.
    fn size(&self) -> u64;

    /// Fills `into` with the bytes from `offset` on.
    fn read_into(&self, offset: u64, into: &mut [u8]) -> Result<()>;

    /// Says which ranges are about to be read, so that they can be fetched together.
    fn prefetch(&self, _ranges: &[Range<u64>]) -> Result<()> {
        Ok(())
    }

    /// Whether a read may be a request over a network.
    fn is_remote(&self) -> bool {
        false
    }

    /// Fails if the contents may have changed. What was read counts only once this has passed.
    fn verify(&self) -> Result<()>;

    /// The bytes of `range`, which is checked against the length before anything is allocated.
    fn read(&self, range: Range<u64>) -> Result<Vec<u8>> {
        ensure!(
            range.start <= range.end && range.end <= self.size(),
            Format,
            "bytes {range:?} are needed, but the file has only {}; it is damaged or cut short",
            self.size()
        );
        let mut bytes = zeros((range.end - range.start) as usize)?;
        self.read_into(range.start, &mut bytes).map(|()| bytes)
    }
}

/// A [`ReadAt`] for libraries that want `Read` and `Seek`.
pub struct Stream<'a> {
    file: &'a dyn ReadAt,
    position: u64,
}

impl<'a> Stream<'a> {
    /// Reads `file` from `position` on.
    pub fn new(file: &'a dyn ReadAt, position: u64) -> Self {
        Self { file, position }
    }
}

impl io::Read for Stream<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let len = self.file.size().saturating_sub(self.position).min(into.len() as u64) as usize;
        if len > 0 {
            self.file.read_into(self.position, &mut into[..len]).map_err(io::Error::other)?;
        }
        self.position += len as u64;
        Ok(len)
    }
}

impl io::Seek for Stream<'_> {
    fn seek(&mut self, to: io::SeekFrom) -> io::Result<u64> {
        let position = match to {
            io::SeekFrom::Start(position) => Some(position),
            io::SeekFrom::End(by) => self.file.size().checked_add_signed(by),
            io::SeekFrom::Current(by) => self.position.checked_add_signed(by),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
