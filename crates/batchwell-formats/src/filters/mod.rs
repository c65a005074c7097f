//! Undoing what was done to a block before it was stored.

mod bitshuffle;
mod blosc;
mod checksums;
mod codecs;
mod deflate;
mod fletcher32;
mod numeric;
mod shuffle;

use std::{borrow::Cow, cell::RefCell};

use batchwell_column::{Buffer, Context, Result, bail, ensure, zeros};
pub(crate) use checksums::Checksum;
pub(crate) use fletcher32::fletcher32;
use hdf5_reader::filters::{nbit, scaleoffset, szip};
pub(crate) use numeric::{Change, Numeric};

/// Blosc's number for a codec that would need a C++ compiler, and that few files use.
const BLOSC_SNAPPY: u32 = 3;

/// One step between a block's values and its stored bytes.
#[derive(Clone, Debug)]
pub(crate) enum Filter {
    /// Deflate in a zlib wrapper, whose checksum is verified.
    Zlib,
    /// Bare deflate.
    Deflate,
    /// The bytes of values of this size, regrouped by their position in the value.
    Shuffle(usize),
    /// A checksum after the bytes.
    Fletcher32,
    /// A header before the bytes, and the CRC-32 of both.
    ZipMember {
        header_bytes: usize,
        crc: u32,
    },
    /// A codec with no settings, and its name.
    Codec(&'static str, fn(&[u8], &mut [u8]) -> Result<usize>),
    /// One of HDF5's own codecs, with its name and settings.
    BuiltIn(&'static str, codecs::BuiltIn, Vec<u32>),
    Bitshuffle(bitshuffle::Bitshuffle),
    Checksum(Checksum),
    Numeric(Numeric),
}

impl Filter {
    /// The filter that an HDF5 file means by `id`.
    pub(crate) fn from_hdf5(id: u16, settings: &[u32], element_bytes: usize) -> Option<Self> {
        Some(match id {
            1 => Self::Zlib,
            2 => Self::Shuffle(settings.first().map_or(element_bytes, |&size| size as usize)),
            3 => Self::Fletcher32,
            4 => Self::BuiltIn("szip", szip::decompress_with_limit, settings.into()),
            5 => Self::BuiltIn("nbit", nbit::decompress_with_limit, settings.into()),
            6 => Self::BuiltIn("scaleoffset", scaleoffset::decompress_with_limit, settings.into()),
            307 => Self::Codec("bzip2", codecs::bzip2),
            32000 => Self::Codec("lzf", codecs::lzf),
            32001 if settings.get(6) != Some(&BLOSC_SNAPPY) => Self::Codec("blosc", blosc::undo),
            32004 => Self::Codec("lz4", codecs::lz4),
            32008 => Self::Bitshuffle(bitshuffle::Bitshuffle::new(settings)?),
            32015 => Self::Codec("zstd", codecs::zstd),
            _ => return None,
        })
    }

    /// The compressor that Zarr calls `name`.
    pub(crate) fn compressor(name: &str) -> Option<Self> {
        Some(match name {
            "zlib" => Self::Zlib,
            "gzip" => Self::Codec("gzip", deflate::gzip),
            "blosc" => Self::Codec("blosc", blosc::undo),
            "zstd" => Self::Codec("zstd", codecs::zstd),
            "bz2" => Self::Codec("bzip2", codecs::bzip2),
            "lz4" => Self::Codec("lz4", codecs::lz4_after_size),
            "lzma" => Self::Codec("lzma", codecs::xz),
            _ => return None,
        })
    }

    /// The start of a whole gzip file, which may have several members, and more than is wanted.
    pub(crate) fn gzip_file() -> Self {
        Self::Codec("gzip", deflate::start_of_gzip)
    }

    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Zlib => "gzip",
            Self::Deflate => "deflate",
            Self::Shuffle(_) => "shuffle",
            Self::Fletcher32 => "fletcher32",
            Self::ZipMember { .. } => "crc32",
            Self::Codec(name, _) | Self::BuiltIn(name, ..) => name,
            Self::Bitshuffle(_) => "bitshuffle",
            Self::Checksum(checksum) => checksum.name,
            Self::Numeric(filter) => filter.name(),
        }
    }

    /// The bytes inside, if this filter only wraps them in a header or checksum.
    fn unwrap<'a>(&self, bytes: &'a [u8]) -> Option<Result<&'a [u8]>> {
        match *self {
            Self::Fletcher32 => Some(fletcher32::verify(bytes)),
            Self::Checksum(checksum) => Some(checksum.verify(bytes)),
            Self::ZipMember { header_bytes, crc } => {
                Some(deflate::zip_member(bytes, header_bytes, crc))
            }
            _ => None,
        }
    }

    /// Decodes into the start of `to`, and gives the length.
    fn undo(&self, from: &[u8], to: &mut [u8]) -> Result<usize> {
        match self {
            Self::Zlib => deflate::zlib(from, to),
            Self::Deflate => deflate::bare(from, to),
            Self::Shuffle(size) => shuffle::undo(from, room(to, from.len())?, *size),
            Self::Codec(_, undo) => undo(from, to),
            Self::BuiltIn(_, undo, settings) => codecs::built_in(*undo, settings, from, to),
            Self::Bitshuffle(filter) => filter.undo(from, to),
            Self::Numeric(filter) => filter.undo(from, to),
            Self::Fletcher32 | Self::ZipMember { .. } | Self::Checksum(_) => {
                bail!(Internal, "nothing to decode")
            }
        }
    }
}

/// The first `len` bytes of `to`.
fn room(to: &mut [u8], len: usize) -> Result<&mut [u8]> {
    ensure!(len <= to.len(), Format, "it decodes to {len} bytes, more than a chunk holds");
    Ok(&mut to[..len])
}

/// Memory that a thread reuses from block to block.
#[derive(Default)]
pub(crate) struct Scratch(Option<Buffer>);

impl Scratch {
    /// A larger buffer is freed after use, since the thread may belong to the caller.
    const KEPT_BYTES: usize = 16 << 20;

    pub(crate) fn get(&mut self, len: usize) -> Result<&mut [u8]> {
        let buffer = match self.0.take().filter(|buffer| buffer.len() >= len) {
            Some(buffer) => buffer,
            None => Buffer::zeroed(len)?,
        };
        Ok(&mut self.0.insert(buffer)[..len])
    }

    pub(crate) fn trim(&mut self) {
        self.0.take_if(|buffer| buffer.len() > Self::KEPT_BYTES);
    }
}

thread_local! {
    static BETWEEN: RefCell<[Scratch; 2]> = RefCell::default();
}

/// Undoes `filters`, last first, leaving out those whose bit is set in `skipped`. The result must
/// fill `block` exactly.
pub(crate) fn decode(
    filters: &[Filter],
    skipped: u32,
    stored: &[u8],
    block: &mut [u8],
) -> Result<()> {
    let active = filters.iter().zip(0..32).filter(|(_, bit)| skipped >> bit & 1 == 0);
    let active: smallvec::SmallVec<[&Filter; 4]> = active.map(|(filter, _)| filter).collect();
    let len = BETWEEN.with_borrow_mut(|[first, second]| {
        let len = undo_all(&active, stored, block, first, second);
        [first, second].into_iter().for_each(Scratch::trim);
        len
    })?;
    ensure!(len == block.len(), Format, "it decodes to {len} bytes, not {}", block.len());
    Ok(())
}

/// Undoes the filters of a Zarr chunk whose decoded size is not known, such as one of strings.
pub(crate) fn decode_unsized<'a>(filters: &[Filter], stored: &'a [u8]) -> Result<Cow<'a, [u8]>> {
    filters.iter().rev().try_fold(Cow::Borrowed(stored), |bytes, filter| {
        if let Some(inner) = filter.unwrap(&bytes) {
            return Ok(Cow::Owned(inner?.into()));
        }
        let len = match filter {
            Filter::Zlib => codecs::decoded_len("zlib", &bytes),
            other => codecs::decoded_len(other.name(), &bytes),
        };
        let mut decoded = zeros(len.at(|| filter.name())?)?;
        decode(std::slice::from_ref(filter), 0, &bytes, &mut decoded).map(|()| Cow::Owned(decoded))
    })
}

fn undo_all(
    filters: &[&Filter],
    stored: &[u8],
    block: &mut [u8],
    this: &mut Scratch,
    other: &mut Scratch,
) -> Result<usize> {
    // Room for a header, or for data that an earlier filter made slightly larger.
    let between_bytes = block.len() + block.len() / 8 + (128 << 10);
    let (mut spare, mut in_use) = (this, other);
    // Where the current bytes are: in `stored`, or this range of `in_use`.
    let (mut outer, mut staged) = (stored, None);
    for (nth, filter) in filters.iter().enumerate().rev() {
        let current = match staged.clone() {
            Some(range) => &in_use.get(between_bytes)?[range],
            None => outer,
        };
        if let Some(inner) = filter.unwrap(current) {
            let inner = inner?;
            let cut = inner.as_ptr() as usize - current.as_ptr() as usize;
            let within = |start: usize| start + cut..start + cut + inner.len();
            match staged {
                Some(std::ops::Range { start, .. }) => staged = Some(within(start)),
                None => outer = &outer[within(0)],
            }
        } else if nth == 0 {
            return filter.undo(current, block).at(|| filter.name());
        } else {
            let len = filter.undo(current, spare.get(between_bytes)?).at(|| filter.name())?;
            staged = Some(0..len);
            std::mem::swap(&mut spare, &mut in_use);
        }
    }
    let plain = match staged {
        Some(range) => &in_use.get(between_bytes)?[range],
        None => outer,
    };
    room(block, plain.len())?.copy_from_slice(plain);
    Ok(plain.len())
}

/// Undoes one HDF5 filter, for the fuzzer.
#[cfg(fuzzing)]
pub fn undo_filter(
    id: u16,
    settings: &[u32],
    element_bytes: usize,
    stored: &[u8],
    block: &mut [u8],
) -> Result<()> {
    decode(Filter::from_hdf5(id, settings, element_bytes).as_slice(), 0, stored, block)
}
