//! CMYK and YCCK files. The library's own conversion is wrong where the black ink is subsampled,
//! as Pillow writes it, so only the planes come from there.

use batchwell_column::Result;
use libjpeg_turbo_rs::{ColorSpace, Decoder, decode::color::ycbcr_to_rgb_pixel};

use super::{Jpeg, check, failure};
use crate::{Picture, Pixel, Size};

struct Ink<'a> {
    samples: &'a [u8],
    stride: usize,
    /// The pixels that one sample covers.
    stretch: Size,
    picture: Size,
}

impl Ink<'_> {
    /// Samples that cover two pixels are blended with their neighbours, with libjpeg's rounding.
    fn at(&self, y: usize, x: usize) -> u8 {
        let Size { height: down, width: across } = self.stretch;
        let sample = |y: usize, x: usize| usize::from(self.samples[y * self.stride + x]);
        let neighbour = |at: usize, len: usize| match at % 2 {
            0 => (at / 2).saturating_sub(1),
            _ => (at / 2 + 1).min((len - 1) / 2),
        };
        let (row, column) = (y / down, x / across);
        let (far_row, far_column) =
            (neighbour(y, self.picture.height), neighbour(x, self.picture.width));
        let blend = |column: usize| 3 * sample(row, column) + sample(far_row, column);
        (match (down, across, self.picture.width > 4) {
            (1, 2, true) => (3 * sample(row, column) + sample(row, far_column) + 1 + x % 2) >> 2,
            (2, 2, true) => (3 * blend(column) + blend(far_column) + 8 - x % 2) >> 4,
            (2, 1, _) => (blend(column) + 1 + y % 2) >> 2,
            _ => sample(row, column),
        }) as u8
    }
}

pub(super) fn decode(decoder: Decoder<'_>, size: Size) -> Result<Picture<'static>> {
    let is_ycck = decoder.jpeg_color_space() == ColorSpace::Ycck;
    let sampling: Vec<_> = (decoder.header().components.iter())
        .map(|own| Size::new(own.vertical_sampling.into(), own.horizontal_sampling.into()))
        .collect();
    let most = |len: fn(&Size) -> usize| sampling.iter().map(len).max().unwrap_or(1);
    let (down, across) = (most(|own| own.height), most(|own| own.width));
    if sampling.iter().any(|own| down % own.height != 0 || across % own.width != 0) {
        return Err(Jpeg.unsupported("its channels are subsampled by a fraction"));
    }
    let (raw, warnings) = decoder.decode_raw_with_warnings().map_err(failure)?;
    check(&warnings)?;
    let inks = [0, 1, 2, 3].map(|nth| Ink {
        samples: &raw.planes[nth],
        stride: raw.plane_widths[nth],
        stretch: Size::new(down / sampling[nth].height, across / sampling[nth].width),
        picture: size,
    });
    Picture::filled(size, Pixel::of_bytes(4), |out| {
        for (y, line) in out.as_chunks_mut::<4>().0.chunks_exact_mut(size.width).enumerate() {
            for (x, to) in line.iter_mut().enumerate() {
                // Adobe's programs store the inks inverted, and Pillow takes every file to be so.
                let stored = inks.each_ref().map(|ink| ink.at(y, x));
                *to = stored.map(|level| !level);
                if is_ycck {
                    (to[0], to[1], to[2]) = ycbcr_to_rgb_pixel(stored[0], stored[1], stored[2]);
                }
            }
        }
        Ok(())
    })
}
