//! What a store of keys and values is asked for, and what it answers.

use std::ops::Range;

use batchwell_column::Buffer;

/// The wanted bytes of a value. Those beyond its ends are left out.
#[derive(Clone, Debug)]
pub enum Wanted {
    /// The whole value.
    All,
    /// The whole value, or no bytes if it has more than this many.
    AllUpTo(u64),
    /// A range that is not empty.
    Range(Range<u64>),
    /// So many bytes at the end.
    Last(u64),
}

impl Wanted {
    /// Whether a value of `size` bytes is too large to be read.
    pub fn declines(&self, size: u64) -> bool {
        matches!(self, Self::AllUpTo(most) if size > *most)
    }

    /// The range that this means in a value of `size` bytes.
    pub fn within(&self, size: u64) -> Range<u64> {
        match self {
            _ if self.declines(size) => 0..0,
            Self::All | Self::AllUpTo(_) => 0..size,
            Self::Range(range) => range.start.min(size)..range.end.min(size),
            Self::Last(len) => size.saturating_sub(*len)..size,
        }
    }
}

/// Some bytes of a value.
pub struct Found {
    /// The wanted bytes.
    pub bytes: Buffer,
    /// The size of the whole value.
    pub size: u64,
    /// Text that differs once the value has been replaced.
    pub version: String,
}
