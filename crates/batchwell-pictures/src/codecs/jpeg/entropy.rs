//! The Huffman-coded data of a baseline JPEG, which takes most of the time of decoding.
//!
//! Each lookup waits for the length that the one before it found. A table entry therefore covers
//! two coefficients where they fit, and says how many bits they take with their magnitudes.

use batchwell_column::Result;
use libjpeg_turbo_rs::common::{huffman_table::HuffmanTable, quant_table::ZIGZAG_ORDER};

use crate::Scratch;

const INDEX_BITS: u32 = 10;
const END_OF_BLOCK: u8 = 0;
const SIXTEEN_ZEROS: u8 = 0xf0;

/// The place in a block of each coefficient, in the order in which they are stored.
const PLACES: [u8; 64] = {
    let (mut places, mut at) = ([0; 64], 0);
    while at < 64 {
        places[at] = ZIGZAG_ORDER[at] as u8;
        at += 1;
    }
    places
};

/// The data of a scan without its stuffed zeros and its restart markers.
pub(super) struct Scan {
    bytes: Scratch,
    /// Where each restart interval starts, and then where the last one ends.
    bounds: Vec<usize>,
    /// Whether a marker follows the data, which shows that the file was not cut inside it.
    pub(super) is_closed: bool,
}

impl Scan {
    /// `None` if the restart markers are out of order.
    pub(super) fn new(mut stuffed: &[u8]) -> Result<Option<Self>> {
        let mut scratch = Scratch::new(stuffed.len() + 8)?;
        let (bytes, mut len, mut bounds) = (&mut *scratch, 0, vec![0]);
        let is_closed = loop {
            let plain = memchr::memchr(0xff, stuffed).unwrap_or(stuffed.len());
            bytes[len..][..plain].copy_from_slice(&stuffed[..plain]);
            len += plain;
            match stuffed.get(plain + 1) {
                None => break false,
                Some(0) => (bytes[len], len) = (0xff, len + 1),
                Some(0xff) => {
                    stuffed = &stuffed[plain + 1..];
                    continue;
                }
                Some(marker @ 0xd0..=0xd7)
                    if usize::from(marker - 0xd0) == (bounds.len() - 1) % 8 =>
                {
                    bounds.push(len);
                }
                Some(0xd0..=0xd7) => return Ok(None),
                Some(_) => break true,
            }
            stuffed = &stuffed[plain + 2..];
        };
        bounds.push(len);
        bytes[len..].fill(0);
        Ok(Some(Self { bytes: scratch, bounds, is_closed }))
    }

    pub(super) fn intervals(&self) -> usize {
        self.bounds.len() - 1
    }

    /// The bits from the start of a restart interval, and how many belong to it.
    pub(super) fn interval(&self, nth: usize) -> (Bits<'_>, usize) {
        let bits = Bits { bytes: &self.bytes[self.bounds[nth]..], next: 0, held: 0, count: 0 };
        (bits, 8 * (self.bounds[nth + 1] - self.bounds[nth]))
    }
}

/// Reads bits, highest first. Past the end it reads zeros, which the caller finds by `consumed`.
#[derive(Clone, Copy)]
pub(super) struct Bits<'a> {
    bytes: &'a [u8],
    next: usize,
    /// The next `count` bits are the highest ones.
    held: u64,
    count: u32,
}

impl Bits<'_> {
    pub(super) fn consumed(&self) -> usize {
        8 * self.next - self.count as usize
    }

    /// Makes at least 56 bits ready.
    #[inline(always)]
    fn refill(&mut self) {
        let word = self.bytes.get(self.next..self.next + 8).and_then(|word| word.try_into().ok());
        self.held |= word.map_or(0, u64::from_be_bytes) >> self.count;
        self.next += (63 - self.count as usize) / 8;
        self.count |= 56;
    }

    /// Consumes `len` bits, and gives them as the lowest bits of the result. The others are arbitrary.
    #[inline(always)]
    fn take(&mut self, len: u32) -> u32 {
        let taken = self.held.rotate_left(len) as u32;
        self.held = self.held.wrapping_shl(len);
        self.count -= len;
        taken
    }

    #[inline(always)]
    fn symbol(&mut self, codes: &HuffmanTable) -> Option<(u8, u32)> {
        let next = (self.held >> 48) as u16;
        let (symbol, len) = match codes.lookup_fast(next) {
            (_, 0) => long_symbol(codes, next)?,
            short => short,
        };
        Some((symbol, self.take(u32::from(len + (symbol & 15)))))
    }
}

#[cold]
fn long_symbol(codes: &HuffmanTable, next: u16) -> Option<(u8, u8)> {
    codes.lookup(next).ok()
}

#[inline(always)]
fn mask_of(symbol: u8) -> u16 {
    (1 << (symbol & 15)) - 1
}

/// The coefficient whose magnitude is the `mask` of `bits`. A leading zero makes it negative.
#[inline(always)]
fn signed(bits: u32, mask: u16) -> i16 {
    let (bits, mask) = ((bits & u32::from(mask)) as i32, i32::from(mask));
    (bits - (mask & ((2 * bits - mask) >> 31))) as i16
}

/// One or two coefficients.
#[derive(Clone, Copy)]
#[repr(align(8))]
struct Entry {
    len: u8,
    /// How many coefficients it passes, zeros included. It is 64 where the table cannot tell.
    advance: u8,
    /// The zeros before the first coefficient.
    first_run: u8,
    first_value: i16,
    /// The magnitude of the last coefficient may reach past the index, so it is cut out by this.
    last_mask: u16,
}

/// The codes of the coefficients after a block's first.
pub(super) struct AcTable<'a> {
    codes: &'a HuffmanTable,
    entries: [Entry; 1 << INDEX_BITS],
}

impl<'a> AcTable<'a> {
    pub(super) fn new(codes: &'a HuffmanTable) -> Box<Self> {
        let unknown = Entry { len: 0, advance: 64, first_run: 0, first_value: 0, last_mask: 0 };
        let mut table = Box::new(Self { codes, entries: [unknown; 1 << INDEX_BITS] });
        // The symbol after `used` bits of the index, if its code ends within the index.
        let symbol_at = |index: usize, used: u32| {
            let (symbol, len) = codes.lookup_fast((index << (16 - INDEX_BITS + used)) as u16);
            let is_coefficient = symbol & 15 != 0 || symbol == SIXTEEN_ZEROS;
            (len > 0 && is_coefficient && used + u32::from(len) <= INDEX_BITS)
                .then_some((symbol, len + (symbol & 15)))
        };
        for (index, entry) in table.entries.iter_mut().enumerate() {
            let Some((first, len)) = symbol_at(index, 0) else { continue };
            let (first_run, last_mask) = (first >> 4, mask_of(first));
            *entry = Entry { len, advance: first_run + 1, first_run, first_value: 0, last_mask };
            if let Some((second, more)) = symbol_at(index, len.into()) {
                entry.first_value =
                    signed(index as u32 >> (INDEX_BITS - u32::from(len)), last_mask);
                entry.len += more;
                entry.advance += (second >> 4) + 1;
                entry.last_mask = mask_of(second);
            }
        }
        table
    }
}

/// Reads one block, and adds its first coefficient to `level`. With `KEEPS`, the coefficients are
/// written to `block`, which holds zeros. The result is `None` if the codes are not valid.
#[inline(always)]
pub(super) fn read_block<const KEEPS: bool>(
    source: &mut Bits<'_>,
    (dc, ac): (&HuffmanTable, &AcTable<'_>),
    level: &mut i16,
    block: &mut [i16; 64],
) -> Option<()> {
    // A copy stays in registers.
    let mut bits = *source;
    let mut keep = |at: usize, value: i16| {
        if KEEPS {
            block[usize::from(PLACES[at % 64]) % 64] = value;
        }
    };
    bits.refill();
    let (symbol, magnitude) = bits.symbol(dc).filter(|(symbol, _)| *symbol < 16)?;
    *level = level.wrapping_add(signed(magnitude, mask_of(symbol)));
    keep(0, *level);
    let mut at = 1;
    while at < 64 {
        'entries: loop {
            bits.refill();
            // An entry takes at most 25 bits.
            for _ in 0..2 {
                let entry = &ac.entries[(bits.held >> (64 - INDEX_BITS)) as usize];
                let end = at + usize::from(entry.advance);
                if end >= 64 {
                    break 'entries;
                }
                let magnitude = bits.take(entry.len.into());
                keep(at + usize::from(entry.first_run), entry.first_value);
                keep(end - 1, signed(magnitude, entry.last_mask));
                at = end;
            }
        }
        // The end of the block, or a long code. At least 31 bits are ready.
        let (symbol, magnitude) = bits.symbol(ac.codes)?;
        if symbol == END_OF_BLOCK {
            break;
        }
        at += usize::from(symbol >> 4) + 1;
        if at > 64 || symbol & 15 == 0 && symbol != SIXTEEN_ZEROS {
            return None;
        }
        keep(at - 1, signed(magnitude, mask_of(symbol)));
    }
    *source = bits;
    Some(())
}
