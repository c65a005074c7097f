//! How pictures and sound are asked for, and how they travel while they are still encoded.
//!
//! Readers, views and shuffle windows hold the files as bytes, since those are small. Each cell
//! carries its file's name, so that an error names the file wherever the cell is decoded.
//!
//! ```text
//! cell:  contents | name | length of the name (u32) | 1 if it was read, 0 if not
//! ```
//!
//! A file that could not be read has the error's message as its contents. An empty cell is missing.

use std::{fmt, str::FromStr};

use crate::{DType, Error, Result, bail, ensure, error};

/// The most pixels that one picture may have.
pub const MAX_PIXELS: usize = 256_000_000;
/// The highest sample rate, in Hz.
pub const MAX_RATE: u32 = 1_000_000;
/// The endings of the names of pictures.
pub const IMAGE_ENDINGS: &[&str] = &["jpg", "jpeg", "jfif", "png", "webp", "tif", "tiff", "bmp"];
/// The endings of the names of sound files.
pub const AUDIO_ENDINGS: &[&str] = &["wav", "flac", "mp3", "ogg", "oga"];

/// The channels that a picture is converted to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// Red, green and blue.
    Rgb,
    /// One grey channel.
    Grey,
    /// Red, green, blue and opacity.
    Rgba,
}

impl Mode {
    /// The number of channels.
    pub fn channels(self) -> usize {
        match self {
            Self::Rgb => 3,
            Self::Grey => 1,
            Self::Rgba => 4,
        }
    }
}

/// How to decode pictures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Image {
    /// The channels, or `None` for the stored values.
    pub mode: Option<Mode>,
    /// The height and width that every picture is resized to.
    pub size: Option<[usize; 2]>,
    /// Whether to apply the EXIF orientation.
    pub orient: bool,
    /// Whether the values are labels. A mask has its stored values, and is resized by nearest.
    pub mask: bool,
    /// Whether a JPEG may be scaled down while it is decoded.
    pub draft: bool,
}

impl Default for Image {
    fn default() -> Self {
        Self { mode: Some(Mode::Rgb), size: None, orient: true, mask: false, draft: false }
    }
}

impl Image {
    /// The channels to convert to, which a mask never is.
    pub fn conversion(&self) -> Option<Mode> {
        self.mode.filter(|_| !self.mask)
    }
}

/// How to decode sound.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Audio {
    /// The sample rate to convert to, in Hz.
    pub rate: Option<u32>,
    /// Whether to average the channels.
    pub mono: bool,
}

impl Default for Audio {
    fn default() -> Self {
        Self { rate: None, mono: true }
    }
}

/// Pictures or sound, and how to decode them. As text it is `image` or `audio`, and then each
/// setting after a colon, as in `image:L:224x224:draft` or `audio:16000`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs)]
pub enum Media {
    Image(Image),
    Audio(Audio),
}

impl Media {
    /// The default decoding for a file with this ending, in any case.
    pub fn for_ending(ending: &str) -> Option<Self> {
        let is_in = |known: &[&str]| known.iter().any(|known| known.eq_ignore_ascii_case(ending));
        let image = is_in(IMAGE_ENDINGS).then(|| Self::Image(Image::default()));
        image.or_else(|| is_in(AUDIO_ENDINGS).then(|| Self::Audio(Audio::default())))
    }

    /// What messages call one file.
    pub fn noun(&self) -> &'static str {
        match self {
            Self::Image(_) => "picture",
            Self::Audio(_) => "sound file",
        }
    }
}

/// This wording is part of a dataset's fingerprint, so saved loader states depend on it.
impl fmt::Display for Media {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let word = |is_set: bool, word: &str| is_set.then(|| word.to_owned());
        let words = match *self {
            Self::Image(Image { mode, size, orient, mask, draft }) => vec![
                word(true, "image"),
                word(mode == Some(Mode::Grey), "L"),
                word(mode == Some(Mode::Rgba), "RGBA"),
                word(mode.is_none(), "stored"),
                size.map(|[height, width]| format!("{height}x{width}")),
                word(!orient, "unoriented"),
                word(mask, "mask"),
                word(draft, "draft"),
            ],
            Self::Audio(Audio { rate, mono }) => {
                vec![
                    word(true, "audio"),
                    rate.map(|rate| rate.to_string()),
                    word(!mono, "channels"),
                ]
            }
        };
        f.write_str(&words.into_iter().flatten().collect::<Vec<_>>().join(":"))
    }
}

impl FromStr for Media {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut words = text.split(':');
        match words.next() {
            Some("image") => words.try_fold(Image::default(), with_image_setting).map(Self::Image),
            Some("audio") => words.try_fold(Audio::default(), with_audio_setting).map(Self::Audio),
            _ => bail!(Value, "{text:?} is neither image nor audio"),
        }
    }
}

fn with_image_setting(image: Image, word: &str) -> Result<Image> {
    Ok(match word {
        "RGB" => Image { mode: Some(Mode::Rgb), ..image },
        "L" => Image { mode: Some(Mode::Grey), ..image },
        "RGBA" => Image { mode: Some(Mode::Rgba), ..image },
        "stored" => Image { mode: None, ..image },
        "unoriented" => Image { orient: false, ..image },
        "mask" => Image { mask: true, ..image },
        "draft" => Image { draft: true, ..image },
        _ => {
            let lengths = word.split_once('x');
            let size = lengths.and_then(|(h, w)| Some([h.parse().ok()?, w.parse().ok()?]));
            let [height, width]: [usize; 2] = size.ok_or_else(|| {
                error!(
                    Value,
                    "{word:?} is not a setting of an image; use RGB, L, RGBA, stored, a size such as 224x224, unoriented, mask or draft"
                )
            })?;
            ensure!(
                (1..=MAX_PIXELS).contains(&height.saturating_mul(width)),
                Value,
                "the size {word} must have from 1 to {MAX_PIXELS} pixels"
            );
            Image { size: Some([height, width]), ..image }
        }
    })
}

fn with_audio_setting(audio: Audio, word: &str) -> Result<Audio> {
    match (word, word.parse()) {
        ("channels", _) => Ok(Audio { mono: false, ..audio }),
        (_, Ok(rate @ 1..=MAX_RATE)) => Ok(Audio { rate: Some(rate), ..audio }),
        _ => bail!(
            Value,
            "{word:?} is not a setting of audio; use a rate from 1 to {MAX_RATE}, or channels"
        ),
    }
}

/// What the cells of a column decode to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Encoded {
    /// How to decode them.
    pub media: Media,
    /// Whether a loader serves a filler in place of a row that cannot be decoded.
    pub skips_errors: bool,
    /// What every cell must decode to. It is `None` until the dataset has looked at a file.
    pub samples: Option<Samples>,
    /// The lengths of the innermost sequences around the cells that are all equally long, such as
    /// the frames of a window, outermost first.
    pub stacked: Vec<usize>,
}

impl Encoded {
    /// Cells that have not been looked at.
    pub fn new(media: Media, skips_errors: bool) -> Self {
        Self { media, skips_errors, samples: None, stacked: Vec::new() }
    }
}

/// The numbers that a file decodes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Samples {
    /// Their type.
    pub dtype: DType,
    /// How many there are for each pixel, or for each moment of sound.
    pub channels: usize,
    /// The sample rate of sound, in Hz, and 0 for pictures.
    pub rate: u32,
}

/// How to read the last three axes of a column as pictures.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PictureLayout {
    /// Whether the axes are channels, height and width. Otherwise the channels come last.
    pub is_channels_first: bool,
    /// Whether the values are labels, which are never blended or recoloured.
    pub is_mask: bool,
}

/// One encoded file with its name.
#[derive(Clone, Copy, Debug)]
pub struct Cell<'a> {
    contents: &'a [u8],
    name: &'a [u8],
    was_read: bool,
}

impl<'a> Cell<'a> {
    /// Appends what follows the contents of a file.
    pub fn finish(cell: &mut Vec<u8>, name: &str) {
        cell.extend_from_slice(name.as_bytes());
        cell.extend_from_slice(&(name.len() as u32).to_le_bytes());
        cell.push(1);
    }

    /// The cell of a file that could not be read.
    pub fn unreadable(name: &str, error: &Error) -> Vec<u8> {
        let message = error.to_string();
        let mut cell = Vec::from(message.strip_prefix(&format!("{name}: ")).unwrap_or(&message));
        Self::finish(&mut cell, name);
        cell.pop();
        cell.push(0);
        cell
    }

    /// Marks a finished cell as unreadable, and writes as much of `reason` as fits over its contents.
    pub fn spoil(cell: &mut [u8], contents_len: usize, reason: &str) {
        let padded = reason.bytes().chain(std::iter::repeat(b' '));
        cell[..contents_len].iter_mut().zip(padded).for_each(|(to, from)| *to = from);
        cell.last_mut().into_iter().for_each(|status| *status = 0);
    }

    /// The parts of a cell, or `None` if the file is missing.
    pub fn parse(cell: &'a [u8]) -> Option<Self> {
        let (&status, rest) = cell.split_last()?;
        let (rest, len) = rest.split_last_chunk::<4>()?;
        let (contents, name) =
            rest.split_at(rest.len().checked_sub(u32::from_le_bytes(*len) as usize)?);
        Some(Self { contents, name, was_read: status == 1 })
    }

    /// The file, or the place in one, that the contents came from.
    pub fn name(&self) -> std::borrow::Cow<'a, str> {
        String::from_utf8_lossy(self.name)
    }

    /// The bytes of the file. The error does not repeat the name.
    pub fn contents(&self) -> Result<&'a [u8]> {
        ensure!(self.was_read, Format, "{}", String::from_utf8_lossy(self.contents).trim_end());
        Ok(self.contents)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_keep_their_spelling() {
        for text in ["image", "image:stored:3x4:unoriented:mask:draft", "audio:16000:channels"] {
            assert_eq!(text.parse::<Media>().unwrap().to_string(), text);
        }
        for text in ["image:0x4", "image:99999x99999", "image:rgb", "audio:0", "video"] {
            assert!(text.parse::<Media>().is_err(), "{text}");
        }
    }
}
