//! Decoding and resampling sound, and its log-mel spectrogram.

mod compressed;
mod mel;
mod resample;
mod wav;

use std::panic::{AssertUnwindSafe, catch_unwind};

use batchwell_column::{
    Error, ErrorKind, Result, bail, ensure, error,
    media::{Audio, MAX_RATE},
};
pub use mel::{LogMel, Spectrogram};

/// The most samples that one file may decode to, over all its channels. They take 4 GiB.
pub const MAX_SAMPLES: usize = 1 << 30;

/// Decoded sound.
#[derive(Clone, Debug, PartialEq)]
pub struct Sound {
    /// The samples from -1 to 1, with the channels interleaved.
    pub samples: Vec<f32>,
    /// The number of channels.
    pub channels: usize,
    /// The sample rate, in Hz.
    pub rate: u32,
}

impl Sound {
    /// Decodes a file, which is judged by its contents and never by its name.
    pub fn decode(bytes: &[u8], options: &Audio) -> Result<Self> {
        // A library may panic on a damaged file, which must then be reported like any other.
        let mut sound = catch_unwind(AssertUnwindSafe(|| as_stored(bytes)))
            .unwrap_or_else(|panic| Err(Error::from_panic(ErrorKind::Format, &*panic)))?;
        ensure!(
            sound.channels > 0 && (1..=MAX_RATE).contains(&sound.rate),
            Format,
            "the file claims {} channels at {} Hz",
            sound.channels,
            sound.rate
        );
        if options.mono && sound.channels > 1 {
            let mean = |moment: &[f32]| moment.iter().sum::<f32>() / moment.len() as f32;
            let samples = match sound.channels {
                2 => sound.samples.chunks_exact(2).map(mean).collect(),
                channels => sound.samples.chunks_exact(channels).map(mean).collect(),
            };
            sound = Self { samples, channels: 1, ..sound };
        }
        match options.rate {
            Some(rate) if rate != sound.rate => resample::resample(&sound, rate),
            _ => Ok(sound),
        }
    }
}

/// About how many bytes the file decodes to. A header would not tell that for every format.
pub fn decoded_bytes(file: &[u8]) -> usize {
    match file {
        [b'R', ..] => 2 * file.len(),
        [b'f', b'L', ..] => 4 * file.len(),
        _ => 16 * file.len(),
    }
}

fn as_stored(bytes: &[u8]) -> Result<Sound> {
    let untagged = match *bytes {
        [b'I', b'D', b'3', _, _, _, a, b, c, d, ..] => {
            let len = [a, b, c, d].iter().fold(0, |len, &byte| len << 7 | usize::from(byte & 127));
            bytes.get(10 + len..).unwrap_or_default()
        }
        _ => bytes,
    };
    match untagged {
        _ if bytes.is_empty() => bail!(Format, "the file is empty"),
        [b'R', b'I', b'F', b'F' | b'X', ..] | [b'R', b'F', b'6', b'4', ..] => wav::decode(untagged),
        [b'f', b'L', b'a', b'C', ..] => compressed::flac(untagged),
        [b'O', b'g', b'g', b'S', ..] => compressed::vorbis(untagged),
        [0xff, 0xe0..=0xff, ..] | [0, 0, 0, 0, ..] => compressed::mp3(bytes),
        _ if untagged.len() < bytes.len() => compressed::mp3(bytes),
        _ => bail!(Format, "the file is not WAV, FLAC, MP3 or Ogg Vorbis"),
    }
}

fn damaged(format: &str, cause: impl std::fmt::Display) -> Error {
    error!(Format, "the {format} file is cut short or damaged ({cause})")
}

fn unsupported(format: &str, feature: impl std::fmt::Display) -> Error {
    error!(Format, reason = Unsupported, "this kind of {format} is not read ({feature})")
}

/// Makes room for `more` samples, within the limit.
fn reserve(samples: &mut Vec<f32>, more: usize) -> Result<()> {
    ensure!(
        samples.len().saturating_add(more) <= MAX_SAMPLES,
        Format,
        reason = Unsupported,
        "the sound has more than {MAX_SAMPLES} samples, which is the limit; cut it into parts"
    );
    samples.try_reserve(more).map_err(|_| error!(Memory, "there is no memory for the sound"))
}
