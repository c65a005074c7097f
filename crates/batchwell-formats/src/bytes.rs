//! Reading the fields of a binary structure, with an error where it ends too soon.

use batchwell_column::{Result, error};

/// The unread rest of some bytes.
#[derive(Clone)]
pub(crate) struct Bytes<'a>(pub(crate) &'a [u8]);

impl<'a> Bytes<'a> {
    pub(crate) fn take(&mut self, len: usize) -> Result<&'a [u8]> {
        let left = self.0.len();
        self.0.split_off(..len).ok_or_else(|| {
            error!(Format, "a structure is damaged: it needs {len} more bytes, and has {left}")
        })
    }

    pub(crate) fn u8(&mut self) -> Result<u8> {
        Ok(self.take(1)?[0])
    }

    /// A little-endian number of `size` bytes. Bytes past the eighth are dropped.
    pub(crate) fn le(&mut self, size: usize) -> Result<u64> {
        Ok(self.take(size)?.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    /// A big-endian number of at most eight bytes.
    pub(crate) fn be(&mut self, size: usize) -> Result<u64> {
        Ok(self.take(size)?.iter().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    /// Like [`Bytes::le`], for a count or length.
    pub(crate) fn count(&mut self, size: usize) -> Result<usize> {
        self.le(size).map(|count| count as usize)
    }

    /// Text that ends with a zero byte, and is padded with that to a multiple of `padding`.
    pub(crate) fn name(&mut self, padding: usize) -> Result<String> {
        let len = self.0.iter().position(|&byte| byte == 0).unwrap_or(self.0.len());
        Ok(String::from_utf8_lossy(&self.take((len + 1).next_multiple_of(padding))?[..len]).into())
    }
}
