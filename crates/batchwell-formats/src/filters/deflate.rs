//! Deflate, through libdeflate.

use std::{
    cell::RefCell,
    io::{self, Read},
};

use batchwell_column::{Error, Result, ensure, error};
use libdeflater::{DecompressionError, Decompressor};

thread_local! {
    static INFLATER: RefCell<Decompressor> = RefCell::new(Decompressor::new());
}

pub(super) fn zlib(from: &[u8], to: &mut [u8]) -> Result<usize> {
    INFLATER.with_borrow_mut(|inflater| inflater.zlib_decompress(from, to)).map_err(explain)
}

pub(super) fn bare(from: &[u8], to: &mut [u8]) -> Result<usize> {
    INFLATER.with_borrow_mut(|inflater| inflater.deflate_decompress(from, to)).map_err(explain)
}

pub(super) fn gzip(from: &[u8], to: &mut [u8]) -> Result<usize> {
    INFLATER.with_borrow_mut(|inflater| inflater.gzip_decompress(from, to)).map_err(explain)
}

/// libdeflate is much faster, but decodes only one member, and only all of it.
pub(super) fn start_of_gzip(from: &[u8], to: &mut [u8]) -> Result<usize> {
    if gzip(from, to).is_ok_and(|len| len == to.len()) {
        return Ok(to.len());
    }
    let mut decoder = flate2::bufread::MultiGzDecoder::new(from);
    // The checksum comes last.
    let outcome = decoder.read_exact(to).and_then(|()| io::copy(&mut decoder, &mut io::sink()));
    outcome
        .map(|_| to.len())
        .map_err(|cause| error!(Format, "it is damaged or cut short ({cause})"))
}

fn explain(cause: DecompressionError) -> Error {
    match cause {
        DecompressionError::BadData => error!(Format, "the compressed bytes are damaged"),
        DecompressionError::InsufficientSpace => {
            error!(Format, "it decodes to more than a chunk holds")
        }
    }
}

pub(super) fn zip_member(bytes: &[u8], header_bytes: usize, crc: u32) -> Result<&[u8]> {
    let is_whole = bytes.len() >= header_bytes && libdeflater::crc32(bytes) == crc;
    ensure!(is_whole, Format, "its CRC-32 checksum does not match");
    Ok(&bytes[header_bytes..])
}
