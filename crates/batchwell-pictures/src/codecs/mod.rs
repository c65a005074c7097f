//! The formats of pictures. Each reads a header, and decodes the first frame or page.

mod bmp;
mod frame;
mod jpeg;
mod png;
mod tiff;
mod webp;

use std::fmt::Display;

use batchwell_column::{Error, Result, bail, ensure, error};
pub use frame::{Chroma, HeldFrame, Planes};

use crate::{Picture, Pixel, Rect, Size, convert::Colors, orientation::Orientation};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Header {
    pub(crate) size: Size,
    /// The stored values.
    pub(crate) pixel: Pixel,
    pub(crate) orientation: Orientation,
}

pub(crate) struct Request {
    pub(crate) header: Header,
    /// The part of the picture as it is stored, after shrinking.
    pub(crate) part: Rect,
    pub(crate) shrink: usize,
    /// Whether the pixels go on to be converted, so that they need not be the stored values.
    pub(crate) wants_colors: bool,
}

impl Request {
    /// The wanted part of a picture that was decoded whole.
    fn part_of(&self, (whole, colors): Decoded) -> Result<Decoded> {
        let fits = whole.size() == self.header.size.shrunk(self.shrink);
        ensure!(fits, Format, "the picture does not have the size that its header names");
        Ok((whole.cropped(self.part), colors))
    }
}

type Decoded = (Picture<'static>, Colors);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Codec {
    Jpeg,
    Png,
    WebP,
    Tiff,
    Bmp,
    Frame,
}

/// Formats that are not read, each with the place and the bytes of its signature.
const OTHERS: [(&str, usize, &[u8]); 8] = [
    ("a GIF picture", 0, b"GIF8"),
    ("an AVIF or HEIC picture, or a video", 4, b"ftyp"),
    ("a JPEG XL picture", 0, b"\xff\x0a"),
    ("a JPEG XL picture", 4, b"JXL "),
    ("a JPEG 2000 picture", 4, b"jP  "),
    ("a PDF document", 0, b"%PDF"),
    ("a web page or other XML", 0, b"<"),
    ("a pointer that Git LFS left in place of the file", 0, b"version https://git-lfs"),
];

impl Codec {
    pub(crate) fn of(bytes: &[u8]) -> Result<Self> {
        let has =
            |at: usize, magic: &[u8]| bytes.get(at..).is_some_and(|rest| rest.starts_with(magic));
        Ok(match bytes {
            [] => bail!(Format, "the file is empty"),
            [0xff, 0xd8, ..] => Self::Jpeg,
            [0x89, b'P', b'N', b'G', ..] => Self::Png,
            [b'I', b'I', 42 | 43, 0, ..] | [b'M', b'M', 0, 42 | 43, ..] => Self::Tiff,
            [b'B', b'M', ..] => Self::Bmp,
            _ if has(0, frame::MAGIC) => Self::Frame,
            _ if has(0, b"RIFF") && has(8, b"WEBP") => Self::WebP,
            _ => match OTHERS.iter().find(|(_, at, magic)| has(*at, magic)) {
                Some((what, ..)) => bail!(
                    Format,
                    reason = Unsupported,
                    "the file is {what}, and only JPEG, PNG, WebP, TIFF and BMP are read"
                ),
                None => bail!(Format, "the file is not a JPEG, PNG, WebP, TIFF or BMP picture"),
            },
        })
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Jpeg => "JPEG",
            Self::Png => "PNG",
            Self::WebP => "WebP",
            Self::Tiff => "TIFF",
            Self::Bmp => "BMP",
            Self::Frame => "video frame",
        }
    }

    pub(crate) fn header(self, bytes: &[u8]) -> Result<Header> {
        match self {
            Self::Jpeg => jpeg::header(bytes),
            Self::Png => png::header(bytes),
            Self::WebP => webp::header(bytes),
            Self::Tiff => tiff::header(bytes),
            Self::Bmp => bmp::header(bytes),
            Self::Frame => frame::header(bytes),
        }
    }

    pub(crate) fn decode(self, bytes: &[u8], request: &Request) -> Result<Decoded> {
        request.part_of(match self {
            Self::Jpeg => return jpeg::decode(bytes, request),
            Self::Frame => return frame::decode(bytes, request),
            Self::Png => png::decode(bytes, request.wants_colors)?,
            Self::WebP => webp::decode(bytes)?,
            Self::Tiff => tiff::decode(bytes)?,
            Self::Bmp => bmp::decode(bytes)?,
        })
    }

    fn damaged(self, cause: impl Display) -> Error {
        error!(Format, "the {} file is cut short or damaged ({cause})", self.name())
    }

    fn unsupported(self, feature: impl Display) -> Error {
        error!(Format, reason = Unsupported, "this kind of {} is not read ({feature})", self.name())
    }
}
