//! Packed strings: OnPair (arXiv 2508.02280), in which each row decodes alone and can be searched as it is.

mod bits;
mod draft;
mod saved;
mod search;
mod segment;

use std::{ops::Range, sync::Arc};

pub use draft::Draft;
pub use search::{Match, Pattern, Search};
use segment::TOKEN_BYTES;
pub use segment::{Segment, SharedBytes};

use crate::{
    Buffer, Buffers, Column, Dense, Offsets, Result, Strings, ensure, error, raw::prefetch,
};

/// Rows whose parts are fetched from memory together.
const GROUP_ROWS: usize = 32;

/// A column of text or bytes, with nulls, in segments that each have a dictionary. Clones are cheap.
#[derive(Clone)]
pub struct Packed {
    segments: Arc<[Segment]>,
    /// The first row of each segment, and the number of rows.
    firsts: Arc<[u64]>,
    is_text: bool,
}

impl Segment {
    /// The segment that a [`Draft`] encoded.
    pub fn from_encoded(bytes: &[u8]) -> Result<Self> {
        Self::load(Arc::new(Buffer::copy_of(bytes)), 0..bytes.len())
    }
}

impl Packed {
    /// These segments, end to end.
    pub fn new(segments: Vec<Segment>, is_text: bool) -> Self {
        let ends = segments.iter().scan(0, |end, segment| {
            *end += segment.rows as u64;
            Some(*end)
        });
        Self { firsts: [0].into_iter().chain(ends).collect(), segments: segments.into(), is_text }
    }

    /// The number of rows.
    pub fn rows(&self) -> u64 {
        self.firsts[self.segments.len()]
    }

    /// Whether its rows are UTF-8.
    pub fn is_text(&self) -> bool {
        self.is_text
    }

    /// The segments.
    pub fn segments(&self) -> &[Segment] {
        &self.segments
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> u64 {
        self.segments.iter().map(|segment| segment.bytes().len() as u64).sum()
    }

    /// The bytes of its rows, once they are decoded.
    pub fn decoded_bytes(&self) -> u64 {
        self.segments.iter().map(|segment| segment.decoded_bytes).sum()
    }

    /// These rows and then those of `other`. Each keeps its dictionaries, so nothing is decoded.
    pub fn followed_by(&self, other: &Self) -> Result<Self> {
        // Nothing but nulls may be either.
        let is_null = |segment: &Segment| (0..segment.rows).all(|row| segment.parts().is_null(row));
        let [own, theirs] = [self, other]
            .map(|column| (!column.segments.iter().all(is_null)).then_some(column.is_text));
        ensure!(
            own.zip(theirs).is_none_or(|(a, b)| a == b),
            Type,
            "text and bytes cannot be joined"
        );
        Ok(Self::new([self.segments(), other.segments()].concat(), own.unwrap_or(other.is_text)))
    }

    #[inline]
    fn locate(&self, row: u64) -> (usize, usize) {
        let segment = self.firsts[1..].partition_point(|&end| end <= row);
        (segment, (row - self.firsts[segment]) as usize)
    }

    /// Cuts `rows` where segments meet.
    fn cut(&self, mut rows: Range<u64>) -> impl Iterator<Item = (usize, Range<usize>)> {
        std::iter::from_fn(move || {
            let (segment, first) = (!rows.is_empty()).then(|| self.locate(rows.start))?;
            let len = self.firsts[segment + 1].min(rows.end) - rows.start;
            rows.start += len;
            Some((segment, first..first + len as usize))
        })
    }

    /// Whether a row, which is in range, is `text`.
    pub fn row_equals(&self, row: u64, text: &[u8]) -> bool {
        let (segment, row) = self.locate(row);
        let parts = self.segments[segment].parts();
        !parts.is_null(row) && parts.len(row) == text.len() && {
            let mut own: smallvec::SmallVec<[u8; 128]> =
                smallvec::smallvec![0; text.len() + TOKEN_BYTES];
            parts.decode(parts.span(row), &mut own);
            own.starts_with(text)
        }
    }

    /// The given rows, in any order, decoded into one buffer.
    pub fn take(&self, rows: &[u64], buffers: &Buffers) -> Result<Column> {
        let count = self.rows();
        if let Some(row) = rows.iter().find(|&&row| row >= count) {
            return Err(error!(Index, "row {row} is out of range: there are {count}"));
        }
        let (mut offsets, mut spans, mut nulls) =
            (Offsets::with_capacity(rows.len()), Vec::with_capacity(rows.len()), Vec::new());
        // Each step asks memory for what the next will need, for a whole group of rows.
        for group in rows.chunks(GROUP_ROWS) {
            for (segment, row) in group.iter().map(|&row| self.locate(row)) {
                let parts = self.segments[segment].parts();
                prefetch(parts.starts.around(row), 1);
                if parts.width > 0 {
                    prefetch(parts.lengths.around(row), 1);
                }
            }
            for (segment, row) in group.iter().map(|&row| self.locate(row)) {
                let parts = self.segments[segment].parts();
                let span = parts.span(row);
                prefetch(parts.stored(&span), 256);
                nulls.extend(parts.is_null(row).then_some(spans.len()));
                offsets.push(parts.len(row));
                spans.push((segment, span));
            }
        }
        let _room = buffers.reserve(|| offsets.items())?;
        let mut data = buffers.get(offsets.items() + TOKEN_BYTES)?;
        let out = &mut data[..];
        for ((segment, span), &start) in spans.into_iter().zip(offsets.as_slice()) {
            self.segments[segment].parts().decode(span, &mut out[start as usize..]);
        }
        data.truncate(offsets.items());
        let strings = Strings::new(offsets, data)?;
        let strings = if self.is_text {
            strings.into_text().map_err(|nth| {
                error!(Format, "row {} is not UTF-8; the strings are damaged", rows[nth])
            })?
        } else {
            strings
        };
        let missing = (!nulls.is_empty()).then(|| {
            let mut flags = vec![false; rows.len()];
            nulls.into_iter().for_each(|nth| flags[nth] = true);
            Dense::from_flags(&flags)
        });
        Ok(Column { values: strings.into(), missing })
    }
}
