//! A contact sheet: small pictures in a grid, each with a caption, as a PNG file.

use batchwell_column::{DType, Result, ensure, error};
use font8x8::legacy::{BASIC_LEGACY, LATIN_LEGACY};

use crate::{Filter, Picture, Pixel, Size, resize::resize};

const RGB: Pixel = Pixel::of_bytes(3);
const TILE: usize = 160;
const MARGIN: usize = 6;
const CAPTION_HEIGHT: usize = 14;
const MAX_COLUMNS: usize = 8;

/// Bytes are shown as they are. Other numbers are stretched from their least to their greatest,
/// and each label of a mask gets a colour.
fn visible(picture: &Picture<'_>, is_mask: bool) -> Result<Picture<'static>> {
    let (mut floats, channels) = (picture.cast(DType::F32)?.into_bytes()?, picture.pixel.channels);
    let finite = floats.floats().iter().filter(|value| value.is_finite());
    let (low, high) = match picture.pixel.dtype {
        DType::U8 => (0.0, 255.0),
        _ => finite.fold((f32::MAX, f32::MIN), |(low, high), &x| (low.min(x), high.max(x))),
    };
    let level = |value: f32| ((value - low) * 255.0 / (high - low) + 0.5) as u8;
    Picture::filled(picture.size(), RGB, |out| {
        for (to, from) in out.as_chunks_mut().0.iter_mut().zip(floats.floats().chunks(channels)) {
            *to = match *from {
                [label] if is_mask => {
                    [149, 83, 211].map(|step| (label as i64).wrapping_mul(step) as u8)
                }
                [red, green, blue, ..] => [red, green, blue].map(level),
                _ => [level(from[0]); 3],
            };
        }
        Ok(())
    })
}

/// The picture as a sheet shows it: small, and in RGB. An empty picture stays empty.
pub fn thumbnail(picture: &Picture<'_>, is_mask: bool) -> Result<Picture<'static>> {
    let Size { height, width } = picture.size();
    if picture.pixel.bytes_in(picture.size()) == 0 {
        return Ok(Picture::blank());
    }
    let [height, width] = [height, width].map(|len| (len * TILE / height.max(width)).max(1));
    let filter =
        if is_mask || height > picture.size().height { Filter::Nearest } else { Filter::Bilinear };
    visible(&resize(picture, None, Size::new(height, width), filter)?, is_mask)
}

/// The font has Latin-1. A caption that is too long keeps its end, which tells paths apart.
fn caption(text: &str) -> Result<Picture<'static>> {
    let mut letters: Vec<char> = text.chars().collect();
    if let Some(extra @ 1..) = letters.len().checked_sub(TILE / 8) {
        letters.splice(..extra + 2, ['.', '.']);
    }
    Picture::filled(Size::new(8, TILE), RGB, |out| {
        out.fill(255);
        for (nth, &letter) in letters.iter().enumerate() {
            let glyph = match letter as usize {
                code @ 32..127 => BASIC_LEGACY[code],
                code @ 160..256 => LATIN_LEGACY[code - 160],
                _ => BASIC_LEGACY[usize::from(b'?')],
            };
            for (y, x) in
                (0..64).map(|at| (at / 8, at % 8)).filter(|&(y, x)| glyph[y] >> x & 1 == 1)
            {
                out[3 * (y * TILE + 8 * nth + x)..][..3].fill(0);
            }
        }
        Ok(())
    })
}

/// Draws each [`thumbnail`] above its caption.
pub fn contact_sheet(tiles: &[(Picture<'_>, String)]) -> Result<Vec<u8>> {
    let columns = tiles.len().clamp(1, MAX_COLUMNS);
    let cell = Size::new(TILE + CAPTION_HEIGHT + MARGIN, TILE + MARGIN);
    let size = Size::new(
        tiles.len().div_ceil(columns) * cell.height + MARGIN,
        columns * cell.width + MARGIN,
    );
    let mut canvas = vec![255; RGB.bytes_in(size.checked()?)];
    for (nth, (picture, text)) in tiles.iter().enumerate() {
        let (top, left) =
            (MARGIN + nth / columns * cell.height, MARGIN + nth % columns * cell.width);
        let Size { height, width } = picture.size();
        ensure!(
            picture.pixel == RGB && height.max(width) <= TILE,
            Internal,
            "a tile is no thumbnail"
        );
        picture.paste(&mut canvas, size.width, top + TILE - height, left + (TILE - width) / 2);
        caption(text)?.paste(&mut canvas, size.width, top + TILE + 4, left);
    }
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, size.width as u32, size.height as u32);
    encoder.set_color(png::ColorType::Rgb);
    encoder.set_compression(png::Compression::Fast);
    let written = encoder.write_header().and_then(|mut writer| writer.write_image_data(&canvas));
    written.map_err(|cause| error!(Internal, "the sheet could not be encoded ({cause})"))?;
    Ok(file)
}
