//! TIFF. The library gives the samples; palettes, planes and colour spaces are resolved here.

use std::{borrow::Cow, io::Cursor};

use batchwell_column::{DType, Error, Result};
use tiff::{
    ColorType, TiffError,
    decoder::{Decoder, Limits},
    tags::{SampleFormat, Tag},
};

use super::{Codec::Tiff, Decoded, Header};
use crate::{
    Picture, Pixel, Scratch, Size,
    convert::{Colors, unpack_bits, unpack_levels},
    orientation::Orientation,
};

const PALETTE: u16 = 3;
const JPEG_COMPRESSION: u16 = 7;
const PREMULTIPLIED: u16 = 1;
const OPACITY: u16 = 2;
/// The most bytes that the samples of one picture may take.
const MAX_BYTES: usize = 4 << 30;

type Reader<'a> = Decoder<Cursor<Cow<'a, [u8]>>>;

fn failure(cause: TiffError) -> Error {
    match cause {
        TiffError::UnsupportedError(feature) => Tiff.unsupported(feature),
        other => Tiff.damaged(other),
    }
}

fn reader(bytes: Cow<'_, [u8]>) -> Result<Reader<'_>> {
    let mut limits = Limits::default();
    limits.intermediate_buffer_size = bytes.len();
    Ok(Decoder::new(Cursor::new(bytes)).map_err(failure)?.with_limits(limits))
}

fn numbers(reader: &mut Reader<'_>, tag: Tag) -> Result<Vec<u16>> {
    Ok(reader.find_tag_unsigned_vec(tag).map_err(failure)?.unwrap_or_default())
}

/// A copy of the file whose first picture claims to be grey, since the library refuses palettes.
fn claiming_grey(bytes: &[u8]) -> Option<Vec<u8>> {
    let is_little = bytes[0] == b'I';
    let number = |at: usize, len: usize| {
        let own = bytes.get(at..at.checked_add(len)?)?;
        let add = |sum: usize, &byte: &u8| sum << 8 | usize::from(byte);
        Some(if is_little { own.iter().rev().fold(0, add) } else { own.iter().fold(0, add) })
    };
    let (word, count_len) = if number(2, 2)? == 43 { (8, 8) } else { (4, 2) };
    let directory = number(word, word)?;
    let mut entries = (0..number(directory, count_len)?.min(1 << 16))
        .map(|nth| directory + count_len + nth * (4 + 2 * word));
    let entry = entries.find(|&at| number(at, 2) == Some(262))?;
    let mut copy = bytes.to_vec();
    let value = copy.get_mut(entry + 4 + word..entry + 4 + 2 * word)?;
    *value.iter_mut().find(|byte| u16::from(**byte) == PALETTE)? = 1;
    Some(copy)
}

struct Opened<'a> {
    reader: Reader<'a>,
    header: Header,
    color: ColorType,
    palette: Option<Vec<u16>>,
}

fn open(bytes: &[u8]) -> Result<Opened<'_>> {
    let (mut reader, mut palette) = (reader(bytes.into())?, None);
    if numbers(&mut reader, Tag::PhotometricInterpretation)? == [PALETTE] {
        palette = Some(numbers(&mut reader, Tag::ColorMap)?);
        let copy =
            claiming_grey(bytes).ok_or_else(|| Tiff.damaged("its directory is not valid"))?;
        reader = self::reader(copy.into())?;
    }
    let (width, height) = reader.dimensions().map_err(failure)?;
    let size = Size::new(height as usize, width as usize).checked()?;
    let color = reader.colortype().map_err(failure)?;
    let letter = match reader.image_buffer_layout().map_err(failure)?.sample_format {
        SampleFormat::Uint => 'u',
        SampleFormat::Int => 'i',
        SampleFormat::IEEEFP => 'f',
        other => return Err(Tiff.unsupported(format_args!("its samples are {other:?}"))),
    };
    let (bits, channels) = (usize::from(color.bit_depth()), usize::from(color.num_samples()));
    let is_whole = bits % 8 == 0 || matches!((bits, channels, letter), (1 | 2 | 4, 1, 'u'));
    let dtype = DType::from_letter(letter, bits.div_ceil(8)).filter(|_| is_whole);
    let dtype =
        dtype.ok_or_else(|| Tiff.unsupported(format_args!("its samples have {bits} bits")))?;
    let pixel = Pixel { dtype, channels };
    if pixel.bytes_in(size) > MAX_BYTES {
        return Err(Tiff.unsupported("its samples take more than 4 GiB"));
    }
    let tag = numbers(&mut reader, Tag::Orientation)?.first().and_then(|&tag| tag.try_into().ok());
    Ok(Opened {
        reader,
        header: Header { size, pixel, orientation: Orientation::from_tag(tag) },
        color,
        palette,
    })
}

pub(super) fn header(bytes: &[u8]) -> Result<Header> {
    Ok(open(bytes)?.header)
}

impl Opened<'_> {
    /// The samples, a number for each, interleaved.
    fn samples(&mut self) -> Result<Picture<'static>> {
        let (Header { size, pixel, .. }, bits) = (self.header, usize::from(self.color.bit_depth()));
        let layout = self.reader.image_buffer_layout().map_err(failure)?;
        let line_bytes = (size.width * bits).div_ceil(8);
        let mut stored = Scratch::new(layout.complete_len)?;
        if stored.len() < line_bytes * size.height * pixel.channels {
            return Err(Tiff.unsupported("its channels differ in size"));
        }
        // The library leaves parts unwritten where a strip of a damaged file is short.
        stored.fill(0);
        self.reader.read_image_bytes(&mut stored).map_err(failure)?;
        if bits < 8 {
            let unpack = if self.palette.is_some() { unpack_bits } else { unpack_levels };
            return Picture::filled(size, pixel, |out| {
                let lines = stored.chunks_exact(line_bytes).zip(out.chunks_exact_mut(size.width));
                lines.for_each(|(from, to)| unpack(from, bits, to));
                Ok(())
            });
        }
        match &stored[..pixel.bytes_in(size)] {
            planes if layout.planes > 1 => Picture::from_planes(planes, size, pixel),
            all if all.len() < stored.len() => {
                Ok(Picture::owned(Scratch::copy_of(all)?, size, pixel))
            }
            _ => Ok(Picture::owned(stored, size, pixel)),
        }
    }
}

pub(super) fn decode(bytes: &[u8]) -> Result<Decoded> {
    let mut opened = open(bytes)?;
    let picture = opened.samples()?;
    let extra = numbers(&mut opened.reader, Tag::ExtraSamples)?;
    if let Some(map) = &opened.palette {
        let len = map.len() / 3;
        let color = |at: usize| [0, 1, 2].map(|channel| (map[channel * len + at] >> 8) as u8);
        return Ok((picture, Colors::Palette((0..len).map(color).collect())));
    }
    Ok(match opened.color {
        ColorType::Gray(1) => (picture, Colors::bilevel()),
        ColorType::RGBA(_) | ColorType::Multiband { num_samples: 2, .. }
            if extra == [PREMULTIPLIED] =>
        {
            (picture, Colors::Premultiplied)
        }
        ColorType::Gray(_) | ColorType::RGB(_) | ColorType::RGBA(_) => (picture, Colors::Plain),
        ColorType::Multiband { num_samples: 2, .. } if extra == [OPACITY] => {
            (picture, Colors::Plain)
        }
        ColorType::CMYK(_) => (picture, Colors::Cmyk),
        ColorType::YCbCr(8) => {
            let is_jpeg = numbers(&mut opened.reader, Tag::Compression)? == [JPEG_COMPRESSION];
            if !is_jpeg && numbers(&mut opened.reader, Tag::Unknown(530))? != [1, 1] {
                return Err(
                    Tiff.unsupported("its colours are subsampled YCbCr without JPEG compression")
                );
            }
            (picture.by_lines(picture.pixel, from_ycbcr)?, Colors::Plain)
        }
        _ => (picture, Colors::Bands),
    })
}

fn from_ycbcr(from: &[u8], to: &mut [u8]) -> Result<()> {
    for (to, from) in to.as_chunks_mut().0.iter_mut().zip(from.as_chunks::<3>().0) {
        let (y, blue, red) =
            (f32::from(from[0]), f32::from(from[1]) - 128.0, f32::from(from[2]) - 128.0);
        let color = [y + 1.402 * red, y - 0.344_136 * blue - 0.714_136 * red, y + 1.772 * blue];
        *to = color.map(|level| (level + 0.5) as u8);
    }
    Ok(())
}
