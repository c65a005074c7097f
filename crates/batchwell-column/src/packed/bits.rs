//! Integers in few bits, any of which is read in constant time.

/// Reading a value loads eight bytes, so this many follow the last.
const SLACK: usize = 8;
const FRAME: usize = 64;

/// The `width` bits, at most 32, from bit `at` on.
#[inline(always)]
pub(super) fn get(bytes: &[u8], at: usize, width: u32) -> u32 {
    let word = u64::from_le_bytes(bytemuck::pod_read_unaligned(&bytes[at / 8..at / 8 + 8]));
    (word >> (at % 8) & ((1 << width) - 1)) as u32
}

/// The bytes that `count` values of `width` bits take.
pub(super) fn bytes_for(count: usize, width: u32) -> usize {
    (count * width as usize).div_ceil(8) + SLACK
}

/// Appends `values`, with no slack.
fn put(values: impl Iterator<Item = u32>, width: u32, out: &mut Vec<u8>) {
    let (mut pending, mut count) = (0u64, 0);
    for value in values {
        (pending, count) = (pending | u64::from(value) << count, count + width);
        while count >= 8 {
            out.push(pending as u8);
            (pending, count) = (pending >> 8, count - 8);
        }
    }
    out.extend((count > 0).then_some(pending as u8));
}

pub(super) fn packed(values: impl Iterator<Item = u32>, width: u32) -> Vec<u8> {
    let mut bytes = Vec::new();
    put(values, width, &mut bytes);
    bytes.extend([0; SLACK]);
    bytes
}

/// Values in frames of 64. A frame has a base, and as many bits for each value above it as the largest needs.
///
/// ```text
/// for each frame   base u32, then u32: 6 bits of width under 26 of place, in units of 8 bytes
/// then             the frames' bits
/// ```
#[derive(Clone, Copy)]
pub(super) struct Frames<'a> {
    headers: &'a [[u8; 8]],
    bits: &'a [u8],
}

impl<'a> Frames<'a> {
    pub(super) fn encode(values: &[u32]) -> Vec<u8> {
        let (mut headers, mut bits) = (Vec::new(), Vec::new());
        for frame in values.chunks(FRAME) {
            let base = frame.iter().copied().min().unwrap_or(0);
            let width =
                u32::BITS - frame.iter().fold(0, |all, value| all | (value - base)).leading_zeros();
            headers.extend(
                base.to_le_bytes()
                    .into_iter()
                    .chain((width | (bits.len() as u32 / 8) << 6).to_le_bytes()),
            );
            put(frame.iter().map(|value| value - base), width, &mut bits);
        }
        [&headers[..], &bits, &[0; SLACK]].concat()
    }

    /// For `count` values. Only once [`Frames::is_sound`] holds can they be read.
    #[inline]
    pub(super) fn over(bytes: &'a [u8], count: usize) -> Self {
        let (headers, bits) = bytes.split_at((8 * count.div_ceil(FRAME)).min(bytes.len()));
        Self { headers: headers.as_chunks().0, bits }
    }

    /// The base, the first bit and the width of the frame that has value `nth`.
    #[inline(always)]
    fn frame(self, nth: usize) -> (u32, usize, u32) {
        let header = u64::from_le_bytes(self.headers[nth / FRAME]);
        (header as u32, (header >> 38) as usize * 64, (header >> 32 & 63) as u32)
    }

    pub(super) fn is_sound(self, count: usize) -> bool {
        let fits = |first: usize| {
            let (_, start, width) = self.frame(first);
            width <= 32
                && start / 8 + bytes_for((count - first).min(FRAME), width) <= self.bits.len()
        };
        self.headers.len() == count.div_ceil(FRAME) && (0..count).step_by(FRAME).all(fits)
    }

    #[inline(always)]
    pub(super) fn get(self, nth: usize) -> usize {
        let (base, start, width) = self.frame(nth);
        base as usize + get(self.bits, start + nth % FRAME * width as usize, width) as usize
    }

    /// The bytes around value `nth`, to prefetch.
    #[inline(always)]
    pub(super) fn around(self, nth: usize) -> &'a [u8] {
        let (_, start, width) = self.frame(nth);
        &self.bits[(start + nth % FRAME * width as usize) / 8..]
    }
}
