//! Deflate, through libdeflate.

use std::cell::RefCell;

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
