//! Blosc, through c-blosc.
#![allow(unsafe_code)]

use batchwell_column::{Result, ensure};

const HEADER_BYTES: usize = 16;

pub(super) fn undo(from: &[u8], to: &mut [u8]) -> Result<usize> {
    ensure!(from.len() >= HEADER_BYTES, Format, "the compressed bytes are cut short");

    // Writers may leave spare bytes after what the header counts.
    let stated = u32::from_le_bytes([from[12], from[13], from[14], from[15]]) as usize;
    let (from, mut len) = (&from[..stated.clamp(HEADER_BYTES, from.len())], 0);
    // SAFETY: it reads only within the `from.len()` bytes of `from`.
    let is_sound =
        unsafe { blosc_src::blosc_cbuffer_validate(from.as_ptr().cast(), from.len(), &mut len) }
            == 0;
    ensure!(is_sound, Format, "the compressed bytes are damaged");
    let to = super::room(to, len)?;
    // SAFETY: the header's size was found to be that of `from`, which keeps the library's reads
    // within it, and it writes at most `to.len()` bytes. This entry point has no global state.
    let written = unsafe {
        blosc_src::blosc_decompress_ctx(from.as_ptr().cast(), to.as_mut_ptr().cast(), to.len(), 1)
    };
    ensure!(usize::try_from(written) == Ok(len), Format, "the compressed bytes are damaged");
    Ok(len)
}
