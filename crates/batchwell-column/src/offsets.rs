//! Where each row of a variable-length column starts.
//!
//! ```text
//! offsets  0     2  2        5
//! items    a  b  |  c  d  e        rows: [a b] [] [c d e]
//! ```

use std::ops::Range;

/// Offsets that start at zero and never fall.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Offsets(Vec<i64>);

impl Offsets {
    /// The offsets of rows with these lengths.
    pub fn from_lengths(lengths: impl IntoIterator<Item = usize>) -> Self {
        let lengths = lengths.into_iter();
        let mut offsets = Self::with_capacity(lengths.size_hint().0);
        lengths.for_each(|len| offsets.push(len));
        offsets
    }

    /// No rows yet, and room for `rows`.
    pub fn with_capacity(rows: usize) -> Self {
        let mut offsets = Vec::with_capacity(rows + 1);
        offsets.push(0);
        Self(offsets)
    }

    /// Adds a row of `len` items.
    #[inline]
    pub fn push(&mut self, len: usize) {
        self.0.push((self.items() + len) as i64);
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.0.len() - 1
    }

    /// The number of items in all rows.
    #[inline]
    pub fn items(&self) -> usize {
        self.0[self.0.len() - 1] as usize
    }

    /// The items of one row.
    #[inline]
    pub fn row(&self, row: usize) -> Range<usize> {
        self.span(row..row + 1)
    }

    /// The items of consecutive rows.
    #[inline]
    pub fn span(&self, rows: Range<usize>) -> Range<usize> {
        self.0[rows.start] as usize..self.0[rows.end] as usize
    }

    /// One more offset than there are rows.
    pub fn as_slice(&self) -> &[i64] {
        &self.0
    }
}
