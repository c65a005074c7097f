//! A decoded frame of a video as shuffle windows hold it: a header, and then its 8-bit samples.
//! They become RGB only when a batch is made, and only within its crop.

use batchwell_column::{Result, error};

use super::{Codec, Decoded, Header, Request};
use crate::{Picture, Pixel, Size, convert::Colors, orientation::Orientation};

pub(super) const MAGIC: &[u8] = b"\0frame";
/// The fractional bits of the factors.
const SHIFT: u32 = 14;

/// How the samples of a frame are laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Planes {
    /// Brightness alone.
    Grey,
    /// Brightness and two planes of colour, whose height and width are halved so many times.
    Three([u8; 2]),
    /// Red, green and blue, interleaved.
    Rgb,
}

/// How a pixel gets its colour, where there are fewer samples of colour than pixels. These are the
/// ways of FFmpeg's own conversion, so that the frames are those that other tools give.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Chroma {
    /// From the sample that covers it.
    Nearest,
    /// From the samples around it.
    Blended,
    /// Likewise, where each sample lies on the left pixel of its pair.
    BlendedFromLeft,
}

/// What is known of a held frame beside its samples.
#[derive(Clone, Copy, Debug)]
pub struct HeldFrame {
    /// Its size as it is stored.
    pub size: Size,
    /// Its layout.
    pub planes: Planes,
    /// How its colours are spread.
    pub chroma: Chroma,
    /// Its matrix, by the numbers of H.273. With 0, the planes are green, blue and red.
    pub matrix: u8,
    /// Whether black is 0 and white is 255.
    pub is_full_range: bool,
    /// How it is turned, by the numbers of EXIF.
    pub orientation: u8,
}

/// What is taken off the brightness, and the factors of it, of V in red, of U and V in green, and of U in blue.
type Factors = (i32, [i32; 5]);

impl HeldFrame {
    /// Whether `bytes` hold a frame, and not the file of a picture.
    pub fn is_in(bytes: &[u8]) -> bool {
        bytes.starts_with(MAGIC)
    }

    /// The bytes before the samples.
    pub const HEADER_BYTES: usize = 21;

    /// The size of each plane of colour.
    fn color_size(&self) -> Size {
        let Planes::Three([down, across]) = self.planes else { return Size::default() };
        Size::new(self.size.height.div_ceil(1 << down), self.size.width.div_ceil(1 << across))
    }

    /// The bytes of the header and the samples.
    pub fn bytes(&self) -> usize {
        let first = self.size.area().saturating_mul(if self.planes == Planes::Rgb { 3 } else { 1 });
        first
            .saturating_add(self.color_size().area().saturating_mul(2))
            .saturating_add(Self::HEADER_BYTES)
    }

    /// Writes the header at the start of `out`, and returns the place of the samples.
    pub fn start<'a>(&self, out: &'a mut [u8]) -> &'a mut [u8] {
        let planes = match self.planes {
            Planes::Grey => [0, 0, 0],
            Planes::Three([down, across]) => [1, down, across],
            Planes::Rgb => [2, 0, 0],
        };
        let [height, width] =
            [self.size.height, self.size.width].map(|len| (len as u32).to_le_bytes());
        let (header, samples) = out[..self.bytes()].split_at_mut(Self::HEADER_BYTES);
        header.copy_from_slice(
            &[
                MAGIC,
                &height,
                &width,
                &planes,
                &[self.matrix, self.is_full_range.into(), self.orientation, self.chroma as u8],
            ]
            .concat(),
        );
        samples
    }

    fn parse(bytes: &[u8]) -> Result<Self> {
        let parse = || {
            let (height, rest) = bytes.strip_prefix(MAGIC)?.split_first_chunk()?;
            let (width, rest) = rest.split_first_chunk()?;
            let &[
                planes @ ..=2,
                down @ ..=1,
                across @ ..=1,
                matrix,
                is_full,
                orientation,
                chroma @ ..=2,
            ] = rest.first_chunk()?
            else {
                return None;
            };
            let size = Size::new(
                u32::from_le_bytes(*height) as usize,
                u32::from_le_bytes(*width) as usize,
            );
            let planes =
                [Planes::Grey, Planes::Three([down, across]), Planes::Rgb][usize::from(planes)];
            let chroma =
                [Chroma::Nearest, Chroma::Blended, Chroma::BlendedFromLeft][usize::from(chroma)];
            Some(Self { size, planes, chroma, matrix, is_full_range: is_full == 1, orientation })
        };
        parse()
            .filter(|own| own.bytes() == bytes.len())
            .ok_or_else(|| Codec::Frame.damaged("its header"))
    }

    fn factors(&self) -> Result<Factors> {
        let (red, blue): (f64, f64) = match self.matrix {
            1 => (0.2126, 0.0722),
            4 => (0.30, 0.11),
            0 | 5 | 6 => (0.299, 0.114),
            7 => (0.212, 0.087),
            9 => (0.2627, 0.0593),
            other => {
                return Err(error!(
                    Format,
                    reason = Unsupported,
                    "the colour matrix {other} is not read; only BT.601, BT.709 and BT.2020 are"
                ));
            }
        };
        let (black, bright, color) =
            if self.is_full_range { (0, 1.0, 2.0) } else { (16, 255.0 / 219.0, 510.0 / 224.0) };
        let (v, u, green) = (color * (1.0 - red), color * (1.0 - blue), 1.0 - red - blue);
        Ok((
            black,
            [bright, v, u * blue / green, v * red / green, u]
                .map(|own| (own * f64::from(1 << SHIFT)).round() as i32),
        ))
    }
}

pub(super) fn header(bytes: &[u8]) -> Result<Header> {
    let HeldFrame { size, orientation, .. } = HeldFrame::parse(bytes)?;
    Ok(Header {
        size,
        pixel: Pixel::of_bytes(3),
        orientation: Orientation::from_tag(Some(orientation)),
    })
}

#[multiversion::multiversion(targets("x86_64+avx2"))]
fn to_rgb(
    [y, u, v]: [&[u8]; 3],
    (black, [bright, red_v, green_u, green_v, blue_u]): Factors,
    out: &mut [u8],
) {
    let level = |sum: i32| (sum >> SHIFT).clamp(0, 255) as u8;
    for (((pixel, &y), &u), &v) in out.as_chunks_mut::<3>().0.iter_mut().zip(y).zip(u).zip(v) {
        let (y, u, v) = (
            (i32::from(y) - black) * bright + (1 << (SHIFT - 1)),
            i32::from(u) - 128,
            i32::from(v) - 128,
        );
        *pixel =
            [level(y + red_v * v), level(y - green_u * u - green_v * v), level(y + blue_u * u)];
    }
}

#[multiversion::multiversion(targets("x86_64+avx2"))]
fn double(samples: &[u8], out: &mut [u8]) {
    out.as_chunks_mut::<2>()
        .0
        .iter_mut()
        .zip(samples)
        .for_each(|(pair, &sample)| *pair = [sample; 2]);
}

/// The two samples around `position` among `len`, and the 256ths that the second one counts.
fn around(position: f64, len: usize) -> (usize, usize, u32) {
    let position = position.clamp(0.0, len as f64 - 1.0);
    (
        position as usize,
        (position as usize + 1).min(len - 1),
        (position.fract() * 256.0).round() as u32,
    )
}

/// Where the middle of a pixel lies among `samples` that cover `pixels`.
fn middle(pixel: usize, samples: usize, pixels: usize) -> f64 {
    (pixel as f64 + 0.5) * samples as f64 / pixels as f64 - 0.5
}

impl HeldFrame {
    /// For each of some pixels in a line, the samples of colour that are blended.
    fn columns(&self, pixels: std::ops::Range<usize>) -> Vec<(usize, usize, u32)> {
        let (samples, width) = (self.color_size().width, self.size.width);
        let shift =
            if self.chroma == Chroma::BlendedFromLeft && samples < width { 0.25 } else { 0.0 };
        // Both pixels of a pair get one colour, unless the pixels do not pair up.
        let position = |x: usize| {
            if 2 * samples == width { (x / 2) as f64 } else { middle(x, samples, width) }
        };
        pixels.map(|x| around(position(x) + shift, samples)).collect()
    }

    fn blend(&self, plane: &[u8], line: usize, columns: &[(usize, usize, u32)], out: &mut [u8]) {
        let Size { height, width } = self.color_size();
        let (upper, lower, down) = around(middle(line, height, self.size.height), height);
        let at = |x: usize| {
            u32::from(plane[upper * width + x]) * (256 - down)
                + u32::from(plane[lower * width + x]) * down
        };
        for (to, &(left, right, across)) in out.iter_mut().zip(columns) {
            *to = ((at(left) * (256 - across) + at(right) * across + (1 << 15)) >> 16) as u8;
        }
    }
}

pub(super) fn decode(bytes: &[u8], Request { part, .. }: &Request) -> Result<Decoded> {
    let (frame, samples) = (HeldFrame::parse(bytes)?, &bytes[HeldFrame::HEADER_BYTES..]);
    let (whole, color, factors, width) =
        (frame.size, frame.color_size(), frame.factors()?, part.size.width);
    let mut colors = [vec![128; width + 3], vec![128; width + 3]];
    let is_blended = frame.chroma != Chroma::Nearest && color.area() > 0 && color != whole;
    let columns = frame.columns(if is_blended { part.left..part.right() } else { 0..0 });
    let fill = |out: &mut [u8]| {
        for (line, out) in (part.top..).zip(out.chunks_exact_mut(3 * width.max(1))) {
            let (start, mut skipped) = (line * whole.width + part.left, 0);
            match frame.planes {
                Planes::Rgb => {
                    out.copy_from_slice(&samples[3 * start..][..3 * width]);
                    continue;
                }
                Planes::Grey => {}
                Planes::Three(_) if is_blended => {
                    let planes = samples[whole.area()..].chunks_exact(color.area());
                    planes
                        .zip(&mut colors)
                        .for_each(|(plane, to)| frame.blend(plane, line, &columns, to));
                }
                Planes::Three([down, across]) => {
                    skipped = part.left % (1 << across);
                    for (plane, to) in
                        samples[whole.area()..].chunks_exact(color.area()).zip(&mut colors)
                    {
                        let from = &plane[(line >> down) * color.width..]
                            [part.left >> across..color.width];
                        if across == 0 {
                            to[..width].copy_from_slice(&from[..width])
                        } else {
                            double(from, to)
                        }
                    }
                }
            }
            let planes = [&samples[start..][..width], &colors[0][skipped..], &colors[1][skipped..]];
            match frame.matrix {
                0 => (0..width).for_each(|x| {
                    out[3 * x..][..3].copy_from_slice(&[2, 0, 1].map(|own: usize| planes[own][x]))
                }),
                _ => to_rgb(planes, factors, out),
            }
        }
        Ok(())
    };
    Ok((Picture::filled(part.size, Pixel::of_bytes(3), fill)?, Colors::Plain))
}
