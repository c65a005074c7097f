//! PNG.

use std::io::Cursor;

use batchwell_column::{DType, Result};
use png::{BitDepth, ColorType, Decoder, Limits, Reader, Transformations};

use super::{Codec::Png, Decoded, Header};
use crate::{
    Picture, Pixel, Scratch, Size,
    convert::{Colors, unpack_bits, unpack_levels},
    orientation::Orientation,
};

fn reader(bytes: &[u8], expands: bool) -> Result<Reader<Cursor<&[u8]>>> {
    let mut decoder = Decoder::new_with_limits(Cursor::new(bytes), Limits { bytes: 256 << 20 });
    decoder.set_ignore_text_chunk(true);
    decoder.set_ignore_iccp_chunk(true);
    decoder.set_transformations(if expands {
        Transformations::EXPAND
    } else {
        Transformations::IDENTITY
    });
    let info = decoder.read_header_info().map_err(|cause| Png.damaged(cause))?;
    Size::new(info.height as usize, info.width as usize).checked()?;
    decoder.read_info().map_err(|cause| Png.damaged(cause))
}

fn pixel_of((color, depth): (ColorType, BitDepth)) -> Pixel {
    let dtype = if depth == BitDepth::Sixteen { DType::U16 } else { DType::U8 };
    Pixel { dtype, channels: color.samples() }
}

pub(super) fn header(bytes: &[u8]) -> Result<Header> {
    let reader = reader(bytes, false)?;
    let info = reader.info();
    Ok(Header {
        size: Size::new(info.height as usize, info.width as usize),
        pixel: pixel_of(reader.output_color_type()),
        orientation: info.exif_metadata.as_deref().map(Orientation::from_exif).unwrap_or_default(),
    })
}

/// With `expands`, the library turns palettes and transparent colours into plain channels.
pub(super) fn decode(bytes: &[u8], expands: bool) -> Result<Decoded> {
    let mut reader = reader(bytes, expands)?;
    let mut stored = Scratch::new(reader.output_buffer_size().unwrap_or(usize::MAX))?;
    if reader.info().interlaced {
        // The library adds the bits of each pass to those that it finds.
        stored.fill(0);
    }
    let frame = reader.next_frame(&mut stored).map_err(|cause| Png.damaged(cause))?;
    let size = Size::new(frame.height as usize, frame.width as usize);
    let (pixel, bits) = (pixel_of((frame.color_type, frame.bit_depth)), frame.bit_depth as usize);
    if bits == 16 {
        stored.as_chunks_mut::<2>().0.iter_mut().for_each(|number| number.reverse());
    }
    if bits >= 8 {
        return Ok((Picture::owned(stored, size, pixel), Colors::Plain));
    }
    let unpack = if frame.color_type == ColorType::Indexed { unpack_bits } else { unpack_levels };
    let picture = Picture::filled(size, pixel, |out| {
        let lines = stored.chunks_exact(frame.line_size).zip(out.chunks_exact_mut(size.width));
        lines.for_each(|(from, to)| unpack(from, bits, to));
        Ok(())
    })?;
    Ok((picture, Colors::Plain))
}
