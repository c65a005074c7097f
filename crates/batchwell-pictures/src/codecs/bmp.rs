//! BMP: palettes of 1, 4 and 8 bits, with or without run lengths, and colours of 16, 24 and 32 bits.

use batchwell_column::{Error, Result};

use super::{Codec::Bmp, Decoded, Header};
use crate::{
    Picture, Pixel, Size,
    convert::{Colors, unpack_bits},
    orientation::Orientation,
};

const RUNS_OF_8_BITS: u32 = 1;
const RUNS_OF_4_BITS: u32 = 2;
const BIT_FIELDS: u32 = 3;

struct Layout<'a> {
    size: Size,
    is_top_down: bool,
    bits: usize,
    has_runs: bool,
    /// The bits of red, green, blue and any opacity. There are none if it has a palette.
    masks: Vec<u32>,
    palette: Vec<[u8; 3]>,
    data: &'a [u8],
}

fn cut_short() -> Error {
    Bmp.damaged("it ends too early")
}

fn little_endian(bytes: &[u8]) -> u32 {
    bytes.iter().rev().fold(0, |sum, &byte| sum << 8 | u32::from(byte))
}

fn layout(bytes: &[u8]) -> Result<Layout<'_>> {
    let number =
        |at: usize, len: usize| bytes.get(at..at + len).map(little_endian).ok_or_else(cut_short);
    let header_len = number(14, 4)? as usize;
    let (width, height, bits, compression, colors) = match header_len {
        12 => (number(18, 2)?, number(20, 2)?, number(24, 2)?, 0, 0),
        40..=124 => {
            (number(18, 4)?, number(22, 4)?, number(28, 2)?, number(30, 4)?, number(46, 4)?)
        }
        _ => return Err(Bmp.damaged("its header has an unknown length")),
    };
    let masks = match (bits, compression) {
        (1 | 4 | 8, 0) | (8, RUNS_OF_8_BITS) | (4, RUNS_OF_4_BITS) => Vec::new(),
        (16, 0) => vec![0x7c00, 0x3e0, 0x1f],
        (24 | 32, 0) => vec![0xff_0000, 0xff00, 0xff],
        (16 | 24 | 32, BIT_FIELDS) => {
            let count = if header_len >= 56 && number(66, 4)? != 0 { 4 } else { 3 };
            (0..count).map(|nth| number(54 + 4 * nth, 4)).collect::<Result<_>>()?
        }
        _ => {
            return Err(
                Bmp.unsupported(format_args!("it has {bits} bits and compression {compression}"))
            );
        }
    };
    if masks.contains(&0) {
        return Err(Bmp.damaged("a colour has no bits"));
    }
    let entry_len = if header_len == 12 { 3 } else { 4 };
    let colors = match colors {
        _ if !masks.is_empty() => 0,
        0 => 1 << bits,
        stated => stated.min(256) as usize,
    };
    let entries = bytes.get(14 + header_len..).unwrap_or_default().chunks_exact(entry_len);
    Ok(Layout {
        size: Size::new((height as i32).unsigned_abs() as usize, width as usize),
        is_top_down: (height as i32) < 0,
        bits: bits as usize,
        has_runs: matches!(compression, RUNS_OF_8_BITS | RUNS_OF_4_BITS),
        masks,
        palette: entries.take(colors).map(|entry| [entry[2], entry[1], entry[0]]).collect(),
        data: bytes.get(number(10, 4)? as usize..).ok_or_else(cut_short)?,
    })
}

impl Layout<'_> {
    fn pixel(&self) -> Pixel {
        Pixel::of_bytes(self.masks.len().max(1))
    }

    fn line<'a>(&self, out: &'a mut [u8], nth: usize) -> &'a mut [u8] {
        let y = if self.is_top_down { nth } else { self.size.height - 1 - nth };
        let len = self.size.width * self.pixel().channels;
        &mut out[y * len..][..len]
    }

    fn stride(&self) -> usize {
        (self.size.width * self.bits).div_ceil(32) * 4
    }

    fn read_lines(&self, out: &mut [u8]) {
        for (nth, from) in self.data.chunks(self.stride()).take(self.size.height).enumerate() {
            let to = self.line(out, nth);
            match self.masks[..] {
                [] => unpack_bits(from, self.bits, to),
                [0xff_0000, 0xff00, 0xff] if self.bits >= 24 => {
                    for (to, from) in
                        to.as_chunks_mut().0.iter_mut().zip(from.chunks(self.bits / 8))
                    {
                        *to = [from[2], from[1], from[0]];
                    }
                }
                _ => {
                    for (to, from) in
                        to.chunks_mut(self.masks.len()).zip(from.chunks(self.bits / 8))
                    {
                        for (to, &mask) in to.iter_mut().zip(&self.masks) {
                            *to = (u64::from(little_endian(from) & mask) * 255 / u64::from(mask))
                                as u8;
                        }
                    }
                }
            }
        }
    }

    /// Pixels that the runs jump over are zero.
    fn read_runs(&self, out: &mut [u8]) -> Option<()> {
        let (mut rest, mut x, mut y, mut places) = (self.data, 0, 0, [0; 255]);
        out.fill(0);
        while y < self.size.height {
            let (&[count, value], after) = rest.split_first_chunk()?;
            rest = after;
            let (len, packed) = match (count, value) {
                (0, 0) => {
                    (x, y) = (0, y + 1);
                    continue;
                }
                (0, 1) => break,
                (0, 2) => {
                    let &[right, up] = rest.split_off(..2)? else { return None };
                    (x, y) = (x + usize::from(right), y + usize::from(up));
                    continue;
                }
                (0, len) => {
                    (len, rest.split_off(..(usize::from(len) * self.bits).div_ceil(16) * 2)?)
                }
                (len, _) => (len, &[value; 255][..]),
            };
            let places = &mut places[..len.into()];
            unpack_bits(packed, self.bits, places);
            self.line(out, y).iter_mut().skip(x).zip(&*places).for_each(|(to, from)| *to = *from);
            x += places.len();
        }
        Some(())
    }
}

pub(super) fn header(bytes: &[u8]) -> Result<Header> {
    let layout = layout(bytes)?;
    Ok(Header { size: layout.size, pixel: layout.pixel(), orientation: Orientation::default() })
}

pub(super) fn decode(bytes: &[u8]) -> Result<Decoded> {
    let layout = layout(bytes)?;
    let Size { height, width } = layout.size;
    let needed = layout.stride() * (height - 1) + (width * layout.bits).div_ceil(8);
    if !layout.has_runs && layout.data.len() < needed {
        return Err(cut_short());
    }
    let picture = Picture::filled(layout.size, layout.pixel(), |out| {
        if layout.has_runs {
            return layout.read_runs(out).ok_or_else(cut_short);
        }
        layout.read_lines(out);
        Ok(())
    })?;
    Ok((
        picture,
        if layout.masks.is_empty() { Colors::Palette(layout.palette) } else { Colors::Plain },
    ))
}
