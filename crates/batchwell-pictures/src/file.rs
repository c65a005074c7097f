//! An encoded picture, which is judged by its contents and never by its name.

use std::panic::{AssertUnwindSafe, catch_unwind};

use batchwell_column::{Error, ErrorKind, Result, ensure, media::Image};

use crate::{
    Picture, Pixel, Rect, Size, Source,
    codecs::{Codec, Header, Request},
    convert::convert,
    orientation::Orientation,
};

/// A file whose header has been read.
pub struct File<'a> {
    bytes: &'a [u8],
    codec: Codec,
    header: Header,
    options: Image,
}

/// A library may panic on a damaged file, which must then be reported like any other.
fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|panic| Err(Error::from_panic(ErrorKind::Format, &*panic)))
}

impl<'a> File<'a> {
    /// Reads the header, and refuses a picture that is over the limit.
    pub fn open(bytes: &'a [u8], options: &Image) -> Result<Self> {
        let codec = Codec::of(bytes)?;
        let mut header = guarded(|| codec.header(bytes))?;
        header.size.checked()?;
        if !options.orient {
            header.orientation = Orientation::default();
        }
        Ok(Self { bytes, codec, header, options: *options })
    }

    /// The name of the file's format.
    pub fn format(&self) -> &'static str {
        self.codec.name()
    }

    /// The size of the upright picture.
    pub fn size(&self) -> Size {
        self.header.orientation.turned(self.header.size)
    }

    /// The pixels that [`Source::read`] gives.
    pub fn pixel(&self) -> Pixel {
        self.options.conversion().map_or(self.header.pixel, |mode| Pixel::of_bytes(mode.channels()))
    }

    /// About the most memory that decoding takes, when it makes the picture `shrink` times smaller.
    pub fn working_bytes(&self, shrink: usize) -> usize {
        let each = 2 * self.header.pixel.bytes() + self.pixel().bytes();
        each.saturating_mul(self.header.size.shrunk(shrink).area())
    }

    /// Whether the picture may be scaled down while it is decoded.
    pub fn may_shrink(&self) -> bool {
        let is_cmyk = self.header.pixel.channels == 4;
        self.options.draft && !self.options.mask && self.codec == Codec::Jpeg && !is_cmyk
    }
}

impl Source for File<'_> {
    fn read(&self, part: Rect, shrink: usize) -> Result<Picture<'_>> {
        let (Header { size, orientation, .. }, mode) = (self.header, self.options.conversion());
        let part = orientation.stored_part(part, size.shrunk(shrink));
        let request = Request { header: self.header, part, shrink, wants_colors: mode.is_some() };
        let (mut picture, colors) = guarded(|| self.codec.decode(self.bytes, &request))?;
        if let Some(mode) = mode {
            picture = convert(picture, &colors, mode)?;
        }
        ensure!(
            picture.pixel == self.pixel(),
            Format,
            "the pixels are not those that the header names"
        );
        orientation.upright(picture)
    }
}
