//! Codecs that a library undoes in one call.

use std::{
    cell::RefCell,
    fmt::Display,
    io::Read,
    panic::{AssertUnwindSafe, catch_unwind},
};

use batchwell_column::{Error, Result, check_room, ensure, error};

use super::room;
use crate::bytes::Bytes;

fn damaged(cause: impl Display) -> Error {
    error!(Format, "the compressed bytes are damaged ({cause})")
}

fn copy(decoded: &[u8], to: &mut [u8]) -> Result<usize> {
    room(to, decoded.len())?.copy_from_slice(decoded);
    Ok(decoded.len())
}

thread_local! {
    static ZSTD: RefCell<zstd::bulk::Decompressor<'static>> = RefCell::default();
}

pub(super) fn zstd(from: &[u8], to: &mut [u8]) -> Result<usize> {
    ZSTD.with_borrow_mut(|decoder| decoder.decompress_to_buffer(from, to)).map_err(damaged)
}

pub(super) fn lzf(from: &[u8], to: &mut [u8]) -> Result<usize> {
    check_room(to.len())?;
    copy(&lzf::decompress(from, to.len()).map_err(damaged)?, to)
}

pub(super) fn bzip2(from: &[u8], to: &mut [u8]) -> Result<usize> {
    drain(bzip2::bufread::BzDecoder::new(from), to)
}

pub(super) fn xz(from: &[u8], to: &mut [u8]) -> Result<usize> {
    drain(lzma_rust2::XzReader::new(from, true), to)
}

fn drain(decoder: impl Read, to: &mut [u8]) -> Result<usize> {
    check_room(to.len())?;
    let mut decoded = Vec::with_capacity(to.len() + 1);
    let mut limited = decoder.take(to.len() as u64 + 1);
    limited.read_to_end(&mut decoded).map_err(damaged)?;
    copy(&decoded, to)
}

pub(super) fn lz4_block(from: &[u8], to: &mut [u8]) -> Result<usize> {
    lz4_flex::block::decompress_into(from, to).map_err(damaged)
}

/// The framing of numcodecs: the decoded size in four bytes, and then one block.
pub(super) fn lz4_after_size(from: &[u8], to: &mut [u8]) -> Result<usize> {
    lz4_block(from.get(4..).unwrap_or_default(), to)
}

/// The size that `from` decodes to, by the header of the codec `name` or else by decoding it.
pub(super) fn decoded_len(name: &str, from: &[u8]) -> Result<usize> {
    const MOST_BYTES: u64 = 1 << 31;
    let stated = |at: usize| {
        let word = from.get(at..).and_then(<[u8]>::first_chunk);
        word.map(|word| u32::from_le_bytes(*word).into()).ok_or_else(|| damaged("cut short"))
    };
    let counted = |decoder: &mut dyn Read| {
        std::io::copy(&mut decoder.take(MOST_BYTES + 1), &mut std::io::sink()).map_err(damaged)
    };
    let len = match (name, zstd::zstd_safe::get_frame_content_size(from)) {
        ("blosc", _) => stated(4)?,
        ("lz4", _) => stated(0)?,
        ("zstd", Ok(Some(len))) => len,
        ("zstd", _) => counted(&mut zstd::Decoder::with_buffer(from).map_err(damaged)?)?,
        ("gzip", _) => stated(from.len().saturating_sub(4))?,
        ("zlib", _) => counted(&mut flate2::bufread::ZlibDecoder::new(from))?,
        ("bzip2", _) => counted(&mut bzip2::bufread::BzDecoder::new(from))?,
        ("lzma", _) => counted(&mut lzma_rust2::XzReader::new(from, true))?,
        _ => from.len() as u64,
    };
    ensure!(len <= MOST_BYTES, Format, "it decodes to over 2 GiB, which is the limit");
    Ok(len as usize)
}

/// HDF5's framing: the total and the block size, then each block after its size, all big-endian.
pub(super) fn lz4(from: &[u8], to: &mut [u8]) -> Result<usize> {
    let mut from = Bytes(from);
    let (to, block_bytes) = (room(to, from.be(8)? as usize)?, from.be(4)? as usize);
    ensure!(block_bytes > 0, Format, "its block size is zero");
    for block in to.chunks_mut(block_bytes) {
        let stored = from.be(4).and_then(|len| from.take(len as usize))?;
        let len = if stored.len() == block.len() {
            copy(stored, block)
        } else {
            lz4_block(stored, block)
        }?;
        ensure!(len == block.len(), Format, "a block decodes to {len} bytes, not {}", block.len());
    }
    Ok(to.len())
}

/// How `hdf5-reader` undoes szip, nbit and scaleoffset: from bytes, settings and a size limit.
pub(super) type BuiltIn = fn(&[u8], &[u32], usize) -> hdf5_reader::error::Result<Vec<u8>>;

pub(super) fn built_in(
    undo: BuiltIn,
    settings: &[u32],
    from: &[u8],
    to: &mut [u8],
) -> Result<usize> {
    check_room(to.len())?;
    let decoded = catch_unwind(AssertUnwindSafe(|| undo(from, settings, to.len())));
    copy(&decoded.map_err(|_| damaged("impossible settings"))?.map_err(damaged)?, to)
}
