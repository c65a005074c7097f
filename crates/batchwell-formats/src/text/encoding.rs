//! Decompresses and transcodes a file into a stream of UTF-8.

use std::{
    cell::RefCell,
    io::{self, BufRead, BufReader, Read},
};

use batchwell_column::{Result, bail, error};
use batchwell_store::{ReadAt, Stream};
use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

use crate::compressed::{Codec, Noted, Noting};

const HEAD_BYTES: u64 = 64 << 10;

pub(super) struct Text<'a> {
    pub(super) bytes: Box<dyn Read + 'a>,
    /// The text's offset in the file, or in what `codec` makes of that, if it can be read in place.
    /// Otherwise the file's compression and encoding.
    pub(super) origin: Result<u64, String>,
    /// The file's compression, if it is one that can be entered in the middle.
    pub(super) codec: Option<Codec>,
    /// Whether UTF-8 is only assumed, since neither the file nor the caller named an encoding.
    pub(super) is_assumed: bool,
}

/// Names a compression that is not read, so that it is not taken for a wrong encoding.
pub(crate) fn refuse_other_compression(head: &[u8]) -> Result<()> {
    const OTHERS: [(&[u8], &str); 3] = [
        (b"\x04\x22\x4d\x18", "LZ4"),
        (b"7z\xbc\xaf\x27\x1c", "7-Zip"),
        (b"\xff\x06\0\0sNaPpY", "Snappy"),
    ];
    if let Some((_, name)) = OTHERS.iter().find(|(magic, _)| head.starts_with(magic)) {
        bail!(
            Format,
            reason = Unsupported,
            "it is compressed with {name}, which is not supported; unpack it, or compress it with gzip, zstd, xz or bzip2"
        );
    }
    Ok(())
}

/// The decompressed bytes, the name of the compression, and its codec if it has one.
type Unpacking<'a> = (Box<dyn Read + 'a>, Option<&'static str>, Option<Codec>);

pub(crate) fn unpacked<'a>(
    file: &'a dyn ReadAt,
    noted: Option<&'a RefCell<Noted>>,
) -> Result<Unpacking<'a>> {
    let (magic, raw) = (file.read(0..file.size().min(10))?, Stream::new(file, 0));
    let buffered = |raw| BufReader::with_capacity(256 << 10, raw);
    let noting = |raw, name, codec| -> Result<Unpacking<'a>> {
        Ok((Box::new(Noting::new(buffered(raw), codec, noted)?), Some(name), Some(codec)))
    };
    refuse_other_compression(&magic)?;
    Ok(match magic[..] {
        [0x1f, 0x8b, ..] => noting(raw, "gzip", Codec::Gzip)?,
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            noting(raw, "zstd", Codec::Zstd)?
        }
        [b'B', b'Z', b'h', b'1'..=b'9', 0x31, 0x41, 0x59, 0x26, 0x53, 0x59]
        | [b'B', b'Z', b'h', b'1'..=b'9', 0x17, 0x72, 0x45, 0x38, 0x50, 0x90] => {
            (Box::new(bzip2::bufread::MultiBzDecoder::new(buffered(raw))), Some("bzip2"), None)
        }
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => {
            (Box::new(lzma_rust2::XzReader::new(buffered(raw), true)), Some("xz"), None)
        }
        _ => (Box::new(raw), None, None),
    })
}

/// The error for a failed read of a [`Text`].
pub(super) fn unreadable(cause: io::Error) -> batchwell_column::Error {
    cause.downcast().unwrap_or_else(|cause| {
        error!(Format, "it cannot be unpacked ({cause}); it is damaged or cut short")
    })
}

impl<'a> Text<'a> {
    /// Opens the text of `file`. A byte order mark overrides `encoding`. The entry points of a
    /// compressed file go to `noted`.
    pub(super) fn open(
        file: &'a dyn ReadAt,
        encoding: Option<&'static Encoding>,
        noted: Option<&'a RefCell<Noted>>,
    ) -> Result<Self> {
        let (mut bytes, packing, codec) = unpacked(file, noted)?;
        let mut first = Vec::new();
        bytes.by_ref().take(4).read_to_end(&mut first).map_err(unreadable)?;
        let unmarked = match first[..] {
            [1..=255, 0, 1..=255, 0] => Some(UTF_16LE),
            [0, 1..=255, 0, 1..=255] => Some(UTF_16BE),
            _ => None,
        };
        let (known, mark) = Encoding::for_bom(&first)
            .map_or((encoding.or(unmarked), 0), |(marked, len)| (Some(marked), len));
        let mut bytes: Box<dyn Read> =
            Box::new(io::Cursor::new(first.split_off(mark)).chain(bytes));
        let foreign = known.filter(|&encoding| encoding != UTF_8);
        if let Some(encoding) = foreign {
            let decoder = encoding.new_decoder_without_bom_handling();
            bytes = Box::new(Transcoder {
                from: BufReader::with_capacity(64 << 10, bytes),
                decoder,
                text: Vec::new(),
                given: 0,
                line: 1,
                is_done: false,
            });
        }
        let forms: Vec<&str> = packing.into_iter().chain(foreign.map(Encoding::name)).collect();
        let is_in_place = foreign.is_none() && packing.is_some() == codec.is_some();
        let origin = if is_in_place { Ok(mark as u64) } else { Err(forms.join(" of ")) };
        Ok(Self { bytes, origin, codec, is_assumed: known.is_none() })
    }
}

/// The start of the text, as far as it can be read.
pub(super) fn head(file: &dyn ReadAt) -> Vec<u8> {
    let mut head = Vec::new();
    if let Ok(text) = Text::open(file, None, None) {
        let _ = text.bytes.take(HEAD_BYTES).read_to_end(&mut head);
    }
    head
}

pub(crate) fn encoding(label: &str) -> Result<&'static Encoding> {
    // Python's spellings of the names are accepted too.
    let spellings = [
        label.into(),
        label.replace('_', "-"),
        label.replace(['_', '-'], ""),
        label.replace("-sig", ""),
        label.replace("-le", "le").replace("-be", "be"),
    ];
    let found = spellings
        .iter()
        .find_map(|label: &String| Encoding::for_label_no_replacement(label.as_bytes()));
    found.ok_or_else(|| error!(Value, suggest = ["encoding"], "encoding={label:?} is not known; try \"utf-8\", \"utf-16\", \"windows-1252\" or \"shift_jis\""))
}

/// Guesses Windows-1252 for text that is not UTF-8, if its other bytes are isolated and almost
/// never valid UTF-8.
pub(super) fn western(file: &dyn ReadAt) -> Result<Option<&'static Encoding>> {
    let (mut lines, mut line) =
        (BufReader::with_capacity(256 << 10, unpacked(file, None)?.0), Vec::new());
    let (mut valid, mut invalid, mut crowded) = (0, 0, 0);
    while lines.by_ref().take(1 << 20).read_until(b'\n', &mut line).map_err(unreadable)? > 0 {
        if !line.is_ascii() {
            *if std::str::from_utf8(&line).is_ok() { &mut valid } else { &mut invalid } += 1u64;
            crowded +=
                u64::from(line.windows(4).any(|bytes| bytes.iter().all(|byte| !byte.is_ascii())));
        }
        line.clear();
    }
    // A line of Windows-1252 is valid UTF-8 by chance only very seldom.
    Ok((valid * 1000 < invalid && crowded * 10 < invalid).then_some(WINDOWS_1252))
}

struct Transcoder<R> {
    from: R,
    decoder: Decoder,
    text: Vec<u8>,
    given: usize,
    line: usize,
    is_done: bool,
}

impl<R: BufRead> Read for Transcoder<R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        while self.given == self.text.len() && !self.is_done {
            let bytes = self.from.fill_buf()?;
            self.is_done = bytes.is_empty();
            self.text.resize(3 * bytes.len() + 16, 0);
            let (outcome, read, written) = self.decoder.decode_to_utf8_without_replacement(
                bytes,
                &mut self.text,
                self.is_done,
            );
            self.from.consume(read);
            self.text.truncate(written);
            (self.given, self.line) =
                (0, self.line + memchr::memchr_iter(b'\n', &self.text).count());
            if let DecoderResult::Malformed(..) = outcome {
                let (line, name) = (self.line, self.decoder.encoding().name());
                return Err(io::Error::other(error!(
                    Format,
                    suggest = ["encoding"],
                    "line {line}: it is not valid {name}; pass the right encoding="
                )));
            }
        }
        let count = (&self.text[self.given..]).read(into)?;
        self.given += count;
        Ok(count)
    }
}
