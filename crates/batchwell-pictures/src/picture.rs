//! A picture in memory, with its channels interleaved.

use std::fmt;

use batchwell_column::{Cast, DType, Result, ensure, media::MAX_PIXELS};

use crate::Scratch;

/// A height and a width.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize)]
#[expect(missing_docs)]
pub struct Size {
    pub height: usize,
    pub width: usize,
}

impl Size {
    /// The size of `height` lines of `width` pixels.
    pub const fn new(height: usize, width: usize) -> Self {
        Self { height, width }
    }

    /// The number of pixels.
    pub fn area(self) -> usize {
        self.height.saturating_mul(self.width)
    }

    /// The same size, unless it is empty or over the limit.
    pub(crate) fn checked(self) -> Result<Self> {
        ensure!(self.area() > 0, Format, "the picture has no pixels, since it is {self}");
        ensure!(
            self.area() <= MAX_PIXELS,
            Format,
            reason = Unsupported,
            "the picture is {self}, and the limit is 256 million pixels; cut it into tiles"
        );
        Ok(self)
    }

    pub(crate) fn shrunk(self, factor: usize) -> Self {
        Self::new(self.height.div_ceil(factor), self.width.div_ceil(factor))
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} high and {} wide", self.height, self.width)
    }
}

/// A part of a picture.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs)]
pub struct Rect {
    pub top: usize,
    pub left: usize,
    pub size: Size,
}

impl From<Size> for Rect {
    fn from(size: Size) -> Self {
        Self { top: 0, left: 0, size }
    }
}

impl Rect {
    pub(crate) fn bottom(self) -> usize {
        self.top + self.size.height
    }

    pub(crate) fn right(self) -> usize {
        self.left + self.size.width
    }
}

/// The numbers in one pixel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs)]
pub struct Pixel {
    pub dtype: DType,
    pub channels: usize,
}

impl Pixel {
    pub(crate) const fn of_bytes(channels: usize) -> Self {
        Self { dtype: DType::U8, channels }
    }

    /// The bytes in one pixel.
    pub fn bytes(self) -> usize {
        self.dtype.size() * self.channels
    }

    /// The bytes in a picture of this size.
    pub fn bytes_in(self, size: Size) -> usize {
        self.bytes().saturating_mul(size.area())
    }
}

enum Memory<'a> {
    Borrowed(&'a [u8]),
    /// The pixels start at this offset.
    Owned(Scratch, usize),
}

/// A window on lines of pixels, so that a crop copies nothing.
pub struct Picture<'a> {
    memory: Memory<'a>,
    pub(crate) pixel: Pixel,
    pub(crate) whole: Size,
    pub(crate) window: Rect,
}

impl<'a> Picture<'a> {
    /// The picture whose pixels are `bytes`.
    pub fn borrowed(bytes: &'a [u8], size: Size, pixel: Pixel) -> Self {
        Self { memory: Memory::Borrowed(bytes), pixel, whole: size, window: size.into() }
    }

    /// The picture whose pixels are `bytes`.
    pub fn owned(bytes: Scratch, size: Size, pixel: Pixel) -> Self {
        Self::owned_from(bytes, 0, size, pixel)
    }

    /// The picture whose pixels are in `bytes` from `start` on.
    pub fn owned_from(bytes: Scratch, start: usize, size: Size, pixel: Pixel) -> Self {
        Self { memory: Memory::Owned(bytes, start), pixel, whole: size, window: size.into() }
    }

    /// An RGB picture with no pixels.
    pub fn blank() -> Self {
        Self::borrowed(&[], Size::default(), Pixel::of_bytes(3))
    }

    /// A picture whose pixels `fill` writes, every one.
    pub fn filled(
        size: Size,
        pixel: Pixel,
        fill: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<Self> {
        let mut bytes = Scratch::new(pixel.bytes_in(size))?;
        fill(&mut bytes)?;
        Ok(Self::owned(bytes, size, pixel))
    }

    /// The picture that `bytes` holds one channel after another.
    pub fn from_planes(bytes: &[u8], size: Size, pixel: Pixel) -> Result<Self> {
        let number = pixel.dtype.size();
        Self::filled(size, pixel, |out| {
            for (channel, plane) in bytes.chunks((size.area() * number).max(1)).enumerate() {
                for (to, from) in
                    out.chunks_exact_mut(pixel.bytes()).zip(plane.chunks_exact(number))
                {
                    to[channel * number..][..number].copy_from_slice(from);
                }
            }
            Ok(())
        })
    }

    /// Its height and width.
    pub fn size(&self) -> Size {
        self.window.size
    }

    /// All the lines, of which the window may show a part.
    pub(crate) fn memory(&self) -> &[u8] {
        match &self.memory {
            Memory::Borrowed(bytes) => bytes,
            Memory::Owned(bytes, start) => &bytes[*start..],
        }
    }

    #[inline]
    pub(crate) fn line(&self, y: usize) -> &[u8] {
        let start = (self.window.top + y) * self.whole.width + self.window.left;
        &self.memory()[start * self.pixel.bytes()..][..self.size().width * self.pixel.bytes()]
    }

    /// A part of the picture.
    pub fn cropped(self, part: Rect) -> Self {
        let (top, left) = (self.window.top + part.top, self.window.left + part.left);
        Self { window: Rect { top, left, size: part.size }, ..self }
    }

    /// The same pixels, borrowed.
    pub(crate) fn view(&self) -> Picture<'_> {
        Picture { memory: Memory::Borrowed(self.memory()), ..*self }
    }

    /// A picture of this size, each of whose lines `convert` makes from the line that is here.
    pub(crate) fn by_lines(
        &self,
        pixel: Pixel,
        mut convert: impl FnMut(&[u8], &mut [u8]) -> Result<()>,
    ) -> Result<Picture<'static>> {
        Picture::filled(self.size(), pixel, |out| {
            let lines = out.chunks_exact_mut((self.size().width * pixel.bytes()).max(1));
            lines.enumerate().try_for_each(|(y, out)| convert(self.line(y), out))
        })
    }

    /// The pixels, end to end, to change at will.
    pub(crate) fn into_bytes(self) -> Result<Scratch> {
        match self.memory {
            Memory::Owned(bytes, 0) if bytes.len() == self.pixel.bytes_in(self.size()) => Ok(bytes),
            _ => self.cast(self.pixel.dtype)?.into_bytes(),
        }
    }

    /// A copy with numbers of another type.
    pub(crate) fn cast(&self, dtype: DType) -> Result<Picture<'static>> {
        let cast = (dtype != self.pixel.dtype).then(|| Cast::between(self.pixel.dtype, dtype));
        let cast = cast.transpose()?;
        self.by_lines(Pixel { dtype, ..self.pixel }, |from, to| match &cast {
            Some(cast) => cast.apply(from, to),
            None => {
                to.copy_from_slice(from);
                Ok(())
            }
        })
    }

    /// The picture of these float32 values, each changed to the nearest value of `pixel`'s type.
    pub(crate) fn from_floats(mut floats: Scratch, size: Size, pixel: Pixel) -> Result<Self> {
        let (low, high) = match pixel.dtype {
            DType::F32 => return Ok(Self::owned(floats, size, pixel)),
            DType::U8 => {
                return Self::filled(size, pixel, |out| {
                    round_to_bytes(floats.floats(), out);
                    Ok(())
                });
            }
            DType::Bool => (0.0, 1.0),
            DType::I8 => (-128.0, 127.0),
            DType::I16 => (-32768.0, 32767.0),
            DType::U16 => (0.0, 65535.0),
            DType::U32 | DType::U64 => (0.0, f32::MAX),
            _ => (f32::MIN, f32::MAX),
        };
        if !pixel.dtype.is_float() {
            floats.floats().iter_mut().for_each(|x| *x = x.round_ties_even().clamp(low, high));
        }
        Picture::owned(floats, size, Pixel { dtype: DType::F32, ..pixel }).cast(pixel.dtype)
    }

    /// Copies the picture onto the lines of `canvas`, which are `width` pixels long.
    pub(crate) fn paste(&self, canvas: &mut [u8], width: usize, top: usize, left: usize) {
        for y in 0..self.size().height {
            let (line, start) = (self.line(y), ((top + y) * width + left) * self.pixel.bytes());
            canvas[start..][..line.len()].copy_from_slice(line);
        }
    }
}

#[multiversion::multiversion(targets("x86_64+avx2"))]
fn round_to_bytes(floats: &[f32], out: &mut [u8]) {
    // Adding 2^23 rounds to the nearest whole number, and leaves that in the lowest bits.
    for (to, from) in out.iter_mut().zip(floats) {
        *to = (from.clamp(0.0, 255.0) + 8_388_608.0).to_bits() as u8;
    }
}
