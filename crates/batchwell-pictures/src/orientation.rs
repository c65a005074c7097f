//! The eight ways in which EXIF says that a picture lies in its file.

use batchwell_column::Result;

use crate::{Picture, Rect, Size, write::Finish};

/// To stand upright, the stored picture is mirrored, and then its axes may be swapped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Orientation {
    mirrors_width: bool,
    mirrors_height: bool,
    swaps: bool,
}

impl Orientation {
    /// From the number of the EXIF tag. Any number but 2 to 8 means upright.
    pub(crate) fn from_tag(tag: Option<u8>) -> Self {
        let tag = tag.unwrap_or(1);
        Self {
            mirrors_width: matches!(tag, 2 | 3 | 7 | 8),
            mirrors_height: matches!(tag, 3 | 4 | 6 | 7),
            swaps: matches!(tag, 5..=8),
        }
    }

    /// From a block of EXIF data.
    pub(crate) fn from_exif(exif: &[u8]) -> Self {
        let tiff = exif.strip_prefix(b"Exif\0\0").unwrap_or(exif);
        Self::from_tag(libjpeg_turbo_rs::common::exif::parse_orientation(tiff))
    }

    pub(crate) fn turned(self, size: Size) -> Size {
        if self.swaps { Size::new(size.width, size.height) } else { size }
    }

    /// Where a part of the upright picture is in the stored one.
    pub(crate) fn stored_part(self, part: Rect, stored: Size) -> Rect {
        let (top, left) = if self.swaps { (part.left, part.top) } else { (part.top, part.left) };
        let size = self.turned(part.size);
        Rect {
            top: if self.mirrors_height { stored.height - top - size.height } else { top },
            left: if self.mirrors_width { stored.width - left - size.width } else { left },
            size,
        }
    }

    pub(crate) fn upright(self, picture: Picture<'static>) -> Result<Picture<'static>> {
        let Self { mirrors_width, mirrors_height, swaps } = self;
        let mirrored = match mirrors_width || mirrors_height {
            true => {
                Finish { mirrors_width, mirrors_height, ..Finish::default() }.apply(&picture)?
            }
            false => picture,
        };
        if !swaps {
            return Ok(mirrored);
        }
        Picture::filled(self.turned(mirrored.size()), mirrored.pixel, |out| {
            match mirrored.pixel.bytes() {
                1 => transpose(&mirrored, 1, out),
                3 => transpose(&mirrored, 3, out),
                bytes => transpose(&mirrored, bytes, out),
            }
            Ok(())
        })
    }
}

/// Works in strips of lines, which stay in the CPU's cache.
#[inline(always)]
fn transpose(picture: &Picture<'_>, bytes: usize, out: &mut [u8]) {
    let height = picture.size().height;
    for top in (0..height).step_by(32) {
        let strip: Vec<&[u8]> = (top..height.min(top + 32)).map(|y| picture.line(y)).collect();
        for (x, column) in out.chunks_exact_mut(height * bytes).enumerate() {
            for (to, line) in column[top * bytes..].chunks_exact_mut(bytes).zip(&strip) {
                to.copy_from_slice(&line[x * bytes..][..bytes]);
            }
        }
    }
}
