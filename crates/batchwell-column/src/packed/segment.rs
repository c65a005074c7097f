//! Strings that share a dictionary. This is a stored format; all numbers are little-endian.
//!
//! ```text
//! u64 × 2       rows, and the bits of a code: 9 to 16, or 0 where the strings stay plain
//! u64 × 6       the bytes of each part below. Each is padded to a multiple of 8.
//! tokens        the dictionary's bytes, with 16 more so that 16 can always be copied
//! token starts  u32, one more than there are tokens
//! codes         bit-packed; or the plain bytes
//! row starts    frames, one more than there are rows, counting codes
//! lengths       frames, of each decoded row; empty for plain strings
//! nulls         a bit for each row; empty if there are none
//! ```

use std::{ops::Range, sync::Arc};

use onpair::CompactDictionaryView;

use super::bits::{self, Frames};
use crate::{Result, ensure, error};

/// Bytes that start on a multiple of 8, and never change.
pub type SharedBytes = Arc<dyn AsRef<[u8]> + Send + Sync>;

const HEADER_BYTES: usize = 64;
pub(super) const TOKEN_BYTES: usize = onpair::MAX_TOKEN_SIZE;
/// With this many rows, frames can still be addressed.
pub(super) const MOST_ROWS: usize = 1 << 26;

/// A checked segment.
#[derive(Clone)]
pub struct Segment {
    bytes: SharedBytes,
    whole: Range<usize>,
    parts: [Range<usize>; 6],
    pub(super) rows: usize,
    width: u32,
    pub(super) decoded_bytes: u64,
}

/// The parts of a segment, at hand.
#[derive(Clone, Copy)]
pub(super) struct Parts<'a> {
    pub(super) width: u32,
    tokens: &'a [u8],
    token_starts: &'a [u32],
    pub(super) codes: &'a [u8],
    pub(super) starts: Frames<'a>,
    pub(super) lengths: Frames<'a>,
    nulls: &'a [u8],
}

pub(super) fn assemble(rows: usize, width: u32, parts: [&[u8]; 6]) -> Vec<u8> {
    let header = [rows, width as usize].into_iter().chain(parts.map(<[u8]>::len));
    let mut bytes: Vec<u8> = header.flat_map(|number| (number as u64).to_le_bytes()).collect();
    for part in parts {
        bytes.extend_from_slice(part);
        bytes.resize(bytes.len().next_multiple_of(8), 0);
    }
    bytes
}

impl Segment {
    /// The segment in `whole` of `bytes`. Every part is checked, so that no later call can fail on it.
    pub fn load(bytes: SharedBytes, whole: Range<usize>) -> Result<Self> {
        let damaged = |what: &str| error!(Format, "a segment's {what} are damaged");
        let own = (*bytes)
            .as_ref()
            .get(whole.clone())
            .filter(|own| own.len() >= HEADER_BYTES && own.as_ptr().addr() % 8 == 0);
        let header: [u64; 8] =
            bytemuck::pod_read_unaligned(&own.ok_or_else(|| damaged("sizes"))?[..HEADER_BYTES]);
        let fits = header[0] <= MOST_ROWS as u64
            && matches!(header[1], 0 | 9..=16)
            && header[2..].iter().all(|&len| len <= whole.len() as u64);
        let mut end = whole.start + HEADER_BYTES;
        let parts: [Range<usize>; 6] = std::array::from_fn(|nth| {
            let (start, len) = (end, if fits { header[2 + nth] as usize } else { 0 });
            end += len.next_multiple_of(8);
            start..start + len
        });
        if !fits || end != whole.end || !parts[1].len().is_multiple_of(4) {
            return Err(damaged("sizes"));
        }
        let mut segment = Self {
            bytes,
            whole,
            parts,
            rows: header[0] as usize,
            width: header[1] as u32,
            decoded_bytes: 0,
        };
        segment.decoded_bytes = segment.parts().check(segment.rows).map_err(damaged)?;
        Ok(segment)
    }

    /// As it is stored.
    pub fn bytes(&self) -> &[u8] {
        &(*self.bytes).as_ref()[self.whole.clone()]
    }

    /// The bits of a code, unless the strings are plain.
    pub fn code_bits(&self) -> Option<u32> {
        (self.width > 0).then_some(self.width)
    }

    #[inline]
    pub(super) fn parts(&self) -> Parts<'_> {
        let bytes = (*self.bytes).as_ref();
        let [tokens, token_starts, codes, starts, lengths, nulls] =
            std::array::from_fn(|nth| &bytes[self.parts[nth].clone()]);
        let (starts, lengths) =
            (Frames::over(starts, self.rows + 1), Frames::over(lengths, self.rows));
        Parts {
            width: self.width,
            tokens,
            token_starts: bytemuck::cast_slice(token_starts),
            codes,
            starts,
            lengths,
            nulls,
        }
    }
}

impl<'a> Parts<'a> {
    pub(super) fn dictionary(self) -> Result<CompactDictionaryView<'a>> {
        CompactDictionaryView::validate_safety(self.tokens, self.token_starts)
            .map_err(|_| error!(Format, "a dictionary is damaged"))
    }

    /// The decoded size, or what is damaged.
    fn check(self, rows: usize) -> Result<u64, &'static str> {
        let is = |holds: bool, what| holds.then_some(()).ok_or(what);
        is(self.nulls.is_empty() || self.nulls.len() == bits::bytes_for(rows, 1), "nulls")?;
        is(self.starts.is_sound(rows + 1) && self.starts.get(0) == 0, "offsets")?;
        is((0..rows).all(|row| self.starts.get(row) <= self.starts.get(row + 1)), "offsets")?;
        let count = self.starts.get(rows);
        if self.width == 0 {
            return is(count == self.codes.len(), "offsets").map(|()| count as u64);
        }
        is(bits::bytes_for(count, self.width) == self.codes.len(), "codes")?;
        is(self.lengths.is_sound(rows), "lengths")?;
        is(CompactDictionaryView::validate(self.tokens, self.token_starts).is_ok(), "tokens")?;
        is(
            self.token_starts
                .last()
                .is_some_and(|&end| end as usize + TOKEN_BYTES <= self.tokens.len()),
            "tokens",
        )?;
        // A code with no token is too long for any row.
        let mut token_bytes = vec![1u64 << 34; 1 << self.width];
        token_bytes
            .iter_mut()
            .zip(self.token_starts.windows(2))
            .for_each(|(len, ends)| *len = u64::from(ends[1] - ends[0]));
        (0..rows).try_fold(0, |all, row| {
            let len =
                self.span(row).fold(0u64, |len, at| len.saturating_add(token_bytes[self.code(at)]));
            is(len == self.lengths.get(row) as u64, "codes").map(|()| all + len)
        })
    }

    #[inline(always)]
    pub(super) fn code(self, at: usize) -> usize {
        bits::get(self.codes, at * self.width as usize, self.width) as usize
    }

    /// The codes of a row, or its plain bytes.
    #[inline(always)]
    pub(super) fn span(self, row: usize) -> Range<usize> {
        self.starts.get(row)..self.starts.get(row + 1)
    }

    #[inline(always)]
    pub(super) fn len(self, row: usize) -> usize {
        if self.width == 0 { self.span(row).len() } else { self.lengths.get(row) }
    }

    #[inline(always)]
    pub(super) fn is_null(self, row: usize) -> bool {
        !self.nulls.is_empty() && self.nulls[row / 8] >> (row % 8) & 1 == 1
    }

    /// The first bytes of `span`, to prefetch.
    #[inline(always)]
    pub(super) fn stored(self, span: &Range<usize>) -> &'a [u8] {
        let width = if self.width == 0 { 8 } else { self.width as usize };
        &self.codes[span.start * width / 8..(span.end * width).div_ceil(8)]
    }

    /// Decodes `span` into `out`, which has room for it and 16 bytes more.
    #[inline(always)]
    pub(super) fn decode(self, span: Range<usize>, out: &mut [u8]) {
        if self.width == 0 {
            return out[..span.len()].copy_from_slice(&self.codes[span]);
        }
        let mut done = 0;
        for at in span {
            let ends = &self.token_starts[self.code(at)..][..2];
            out[done..done + TOKEN_BYTES]
                .copy_from_slice(&self.tokens[ends[0] as usize..][..TOKEN_BYTES]);
            done += (ends[1] - ends[0]) as usize;
        }
    }
}

/// Refuses a row that 32-bit offsets cannot reach the end of.
pub(super) fn check_size(bytes: usize) -> Result<()> {
    ensure!(
        u32::try_from(bytes).is_ok(),
        Value,
        "a string of nearly 4 GiB or more cannot be packed"
    );
    Ok(())
}
