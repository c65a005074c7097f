//! From the stored channels of a file to those that were asked for, with Pillow's formulas.

use batchwell_column::{DType, Result, bail, media::Mode};

use crate::{Picture, Pixel};

/// What the stored channels of a picture mean.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Colors {
    /// By their number: grey, grey and opacity, RGB, or RGB and opacity.
    Plain,
    /// Grey or RGB that was multiplied with the opacity, and that opacity.
    Premultiplied,
    /// Cyan, magenta, yellow and black ink.
    Cmyk,
    /// A place in this list of RGB colours.
    Palette(Vec<[u8; 3]>),
    /// Anything else, such as the bands of a satellite.
    Bands,
}

impl Colors {
    /// Zero for black and one for white.
    pub(crate) fn bilevel() -> Self {
        Self::Palette(vec![[0; 3], [255; 3]])
    }
}

/// Spreads values of 1, 2 or 4 bits, highest first, over a byte each.
pub(crate) fn unpack_bits(packed: &[u8], bits: usize, out: &mut [u8]) {
    for (at, to) in out.iter_mut().enumerate() {
        *to = packed[at * bits / 8] >> (8 - bits - at * bits % 8) & (u8::MAX >> (8 - bits));
    }
}

/// Like [`unpack_bits`] for grey levels, which then run to 255. One bit stays 0 or 1.
pub(crate) fn unpack_levels(packed: &[u8], bits: usize, out: &mut [u8]) {
    unpack_bits(packed, bits, out);
    if bits > 1 {
        out.iter_mut().for_each(|level| *level *= u8::MAX / (u8::MAX >> (8 - bits)));
    }
}

fn luminance([red, green, blue, _]: [u8; 4]) -> u8 {
    let sum = u32::from(red) * 19595 + u32::from(green) * 38470 + u32::from(blue) * 7471;
    ((sum + 0x8000) >> 16) as u8
}

fn from_ink([cyan, magenta, yellow, black]: [u8; 4]) -> [u8; 4] {
    let light = |ink: u8| {
        let product = u32::from(ink) * u32::from(255 - black) + 128;
        255 - black - ((product + (product >> 8)) >> 8) as u8
    };
    [light(cyan), light(magenta), light(yellow), 255]
}

fn unmultiplied([red, green, blue, alpha]: [u8; 4]) -> [u8; 4] {
    let level =
        |own: u8| (u32::from(own) * 255).checked_div(alpha.into()).unwrap_or(0).min(255) as u8;
    [level(red), level(green), level(blue), alpha]
}

fn through_rgba<const N: usize>(
    picture: &Picture<'_>,
    mode: Mode,
    rgba: impl Fn([u8; N]) -> [u8; 4],
) -> Result<Picture<'static>> {
    picture.by_lines(Pixel::of_bytes(mode.channels()), |from, to| {
        let colors = from.as_chunks::<N>().0.iter().map(|&stored| rgba(stored));
        match mode.channels() {
            1 => to.iter_mut().zip(colors).for_each(|(to, color)| *to = luminance(color)),
            3 => to
                .as_chunks_mut()
                .0
                .iter_mut()
                .zip(colors)
                .for_each(|(to, [r, g, b, _])| *to = [r, g, b]),
            _ => to.as_chunks_mut().0.iter_mut().zip(colors).for_each(|(to, color)| *to = color),
        }
        Ok(())
    })
}

/// Opacity is dropped and not blended. Of 16 bits, the upper 8 are kept.
pub(crate) fn convert(
    picture: Picture<'static>,
    colors: &Colors,
    mode: Mode,
) -> Result<Picture<'static>> {
    let Pixel { dtype, channels } = picture.pixel;
    match (dtype, colors, channels) {
        (DType::U16, Colors::Plain | Colors::Premultiplied | Colors::Cmyk, _) => {
            let upper = picture.by_lines(Pixel::of_bytes(channels), |from, to| {
                to.iter_mut().zip(from.as_chunks::<2>().0).for_each(|(to, from)| *to = from[1]);
                Ok(())
            })?;
            convert(upper, colors, mode)
        }
        (DType::U8, Colors::Plain, _) if channels == mode.channels() => Ok(picture),
        (DType::U8, Colors::Plain, 1) => through_rgba(&picture, mode, |[v]| [v, v, v, 255]),
        (DType::U8, Colors::Plain, 2) => through_rgba(&picture, mode, |[v, a]| [v, v, v, a]),
        (DType::U8, Colors::Plain, 3) => through_rgba(&picture, mode, |[r, g, b]| [r, g, b, 255]),
        (DType::U8, Colors::Plain, 4) => through_rgba(&picture, mode, |color| color),
        (DType::U8, Colors::Premultiplied, 2) => {
            through_rgba(&picture, mode, |[v, a]| unmultiplied([v, v, v, a]))
        }
        (DType::U8, Colors::Premultiplied, 4) => through_rgba(&picture, mode, unmultiplied),
        (DType::U8, Colors::Cmyk, 4) => through_rgba(&picture, mode, from_ink),
        (DType::U8, Colors::Palette(palette), 1) => through_rgba(&picture, mode, |[place]| {
            let [red, green, blue] = palette.get(usize::from(place)).copied().unwrap_or_default();
            [red, green, blue, 255]
        }),
        _ => bail!(
            Format,
            reason = Unsupported,
            suggest = ["types", "mode"],
            "the picture has {channels} channel(s) of {dtype}, which are not colours; take the stored values with bw.Image(mode=None) in types"
        ),
    }
}
