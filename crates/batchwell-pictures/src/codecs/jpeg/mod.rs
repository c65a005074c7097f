//! JPEG. The common kind is decoded here, so that a crop costs only its own part. The library
//! `libjpeg-turbo-rs` parses the markers, supplies the vector kernels and decodes all other kinds.

mod baseline;
mod entropy;
mod inks;
mod planes;

use batchwell_column::{Error, Result, check_room, media::MAX_PIXELS};
use libjpeg_turbo_rs::{
    DecodeLimits, DecodeWarning, Decoder, JpegError, PixelFormat, ScalingFactor,
};

use super::{Codec::Jpeg, Decoded, Header, Request};
use crate::{Picture, Pixel, Size, convert::Colors, orientation::Orientation};

/// Each scan of a progressive file is a pass over the whole picture. Real files have about ten.
const MAX_SCANS: usize = 256;
/// A smaller file takes less time to decode than the tables of `entropy` take to build.
const MIN_BASELINE_BYTES: usize = 4 << 10;

fn failure(cause: JpegError) -> Error {
    match cause {
        JpegError::Unsupported(feature) => Jpeg.unsupported(feature),
        other => Jpeg.damaged(other),
    }
}

/// Walks the markers before the first scan, which is quicker than the library's full parse.
pub(super) fn header(bytes: &[u8]) -> Result<Header> {
    let (mut rest, mut frame, mut exif) = (&bytes[2..], None, None);
    let cut_short = || Jpeg.damaged("it ends in its header");
    loop {
        let start =
            rest.windows(2).position(|pair| pair[0] == 0xff && !matches!(pair[1], 0 | 0xff));
        let (marker, after) = rest[start.ok_or_else(cut_short)? + 1..].split_at(1);
        rest = after;
        match marker[0] {
            0xda | 0xd9 => break,
            0x01 | 0xd0..=0xd8 => continue,
            _ => {}
        }
        let len = u16::from_be_bytes(*rest.first_chunk().ok_or_else(cut_short)?).max(2);
        let segment = &rest.split_off(..usize::from(len)).ok_or_else(cut_short)?[2..];
        match marker[0] {
            0xe1 if segment.starts_with(b"Exif\0\0") => exif = exif.or(Some(segment)),
            0xc4 | 0xc8 | 0xcc => {}
            0xc0..=0xcf => frame = frame.or(segment.first_chunk::<6>()),
            _ => {}
        }
    }
    let &[bits, h0, h1, w0, w1, channels] = frame.ok_or_else(|| Jpeg.damaged("it has no frame"))?;
    if bits != 8 || !matches!(channels, 1 | 3 | 4) {
        return Err(Jpeg.unsupported(format_args!("it has {channels} channels of {bits} bits")));
    }
    Ok(Header {
        size: Size::new(u16::from_be_bytes([h0, h1]).into(), u16::from_be_bytes([w0, w1]).into()),
        pixel: Pixel::of_bytes(channels.into()),
        orientation: exif.map(Orientation::from_exif).unwrap_or_default(),
    })
}

pub(super) fn decode(bytes: &[u8], request: &Request) -> Result<Decoded> {
    if bytes.len() >= MIN_BASELINE_BYTES
        && let Some(picture) = baseline::decode(bytes, request)?
    {
        return Ok((picture, Colors::Plain));
    }
    request.part_of(by_library(bytes, request)?)
}

fn by_library(bytes: &[u8], request: &Request) -> Result<Decoded> {
    let Header { size, pixel, .. } = request.header;
    // A progressive file needs two bytes for each coefficient, beside the planes and the result.
    check_room(4 * pixel.bytes_in(size))?;
    let limits = DecodeLimits {
        max_pixels: MAX_PIXELS as u64,
        max_scans: MAX_SCANS,
        ..DecodeLimits::default()
    };
    let mut decoder = Decoder::new_with_limits(bytes, limits).map_err(failure)?;
    if pixel.channels == 4 {
        return Ok((inks::decode(decoder, size)?, Colors::Cmyk));
    }
    decoder.set_scale(ScalingFactor::try_new(1, request.shrink as u32).map_err(failure)?);
    decoder.set_output_format(if pixel.channels == 1 {
        PixelFormat::Grayscale
    } else {
        PixelFormat::Rgb
    });
    let picture = Picture::filled(size.shrunk(request.shrink), pixel, |out| {
        check(&decoder.decode_image_into(out).map_err(failure)?.warnings)
    })?;
    Ok((picture, Colors::Plain))
}

/// Stray bytes between markers are the only flaw that changes no pixel.
fn check(warnings: &[DecodeWarning]) -> Result<()> {
    let harmful = warnings.iter().find(|own| !matches!(own, DecodeWarning::ExtraneousData { .. }));
    harmful.map_or(Ok(()), |warning| Err(Jpeg.damaged(format_args!("{warning:?}"))))
}
