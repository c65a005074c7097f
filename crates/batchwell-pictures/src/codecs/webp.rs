//! WebP.

use std::io::Cursor;

use batchwell_column::{Result, check_room};
use image_webp::WebPDecoder;

use super::{Codec::WebP, Decoded, Header};
use crate::{Picture, Pixel, Size, convert::Colors, orientation::Orientation};

type Decoder<'a> = WebPDecoder<Cursor<&'a [u8]>>;

fn open(bytes: &[u8]) -> Result<(Decoder<'_>, Size, Pixel)> {
    // The decoder of lossy pictures would read zeros past the end of a file that is cut short.
    let stated = u32::from_le_bytes([bytes[4], bytes[5], bytes[6], bytes[7]]) as usize + 8;
    if stated > bytes.len() + 1 {
        return Err(WebP.damaged(format_args!("it has {} of its {stated} bytes", bytes.len())));
    }
    let mut decoder = WebPDecoder::new(Cursor::new(bytes)).map_err(|cause| WebP.damaged(cause))?;
    decoder.set_memory_limit(bytes.len());
    let ((width, height), channels) = (decoder.dimensions(), 3 + usize::from(decoder.has_alpha()));
    Ok((decoder, Size::new(height as usize, width as usize), Pixel::of_bytes(channels)))
}

pub(super) fn header(bytes: &[u8]) -> Result<Header> {
    let (mut decoder, size, pixel) = open(bytes)?;
    let exif = decoder.exif_metadata().map_err(|cause| WebP.damaged(cause))?;
    Ok(Header {
        size,
        pixel,
        orientation: exif.as_deref().map(Orientation::from_exif).unwrap_or_default(),
    })
}

pub(super) fn decode(bytes: &[u8]) -> Result<Decoded> {
    let (mut decoder, size, pixel) = open(bytes)?;
    check_room(12 * size.area())?;
    let picture = Picture::filled(size, pixel, |out| {
        decoder.read_image(out).map_err(|cause| WebP.damaged(cause))
    })?;
    Ok((picture, Colors::Plain))
}
