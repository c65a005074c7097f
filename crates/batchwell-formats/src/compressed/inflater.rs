//! A safe wrapper of zlib's inflate, with the calls that starting inside a stream needs.
#![allow(unsafe_code)]

use std::io;

use libz_rs_sys as zlib;

const WITH_GZIP_HEADER: i32 = 16 + 15;
const RAW: i32 = -15;
const WINDOW_BYTES: usize = 32 << 10;
const TRAILER_BYTES: usize = 8;

/// What a decoder needs to start at a block inside a gzip member.
pub(super) struct Checkpoint {
    /// The block starts with this many bits of the byte before, which is `last_byte`.
    pub(super) bits: u8,
    pub(super) last_byte: u8,
    /// The text before the block.
    pub(super) window: Vec<u8>,
}

/// Where a call has stopped.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stop {
    Inside,
    BetweenBlocks,
    /// Between gzip members or zstd frames.
    BetweenMembers,
}

/// Inflates gzip members, one after another.
pub(super) struct Inflater {
    stream: zlib::z_stream,
    /// Whether it started inside a member, so that zlib does not know of that member's trailer.
    is_raw: bool,
    unskipped_trailer: usize,
    last_byte: u8,
}

// SAFETY: the stream owns its state, and its other pointers are used only during `run`.
unsafe impl Send for Inflater {}

fn checked(status: i32) -> io::Result<()> {
    match status {
        zlib::Z_OK | zlib::Z_STREAM_END | zlib::Z_BUF_ERROR => Ok(()),
        zlib::Z_MEM_ERROR => Err(io::ErrorKind::OutOfMemory.into()),
        _ => Err(io::Error::other("corrupt gzip stream")),
    }
}

impl Inflater {
    /// An inflater for the start of a member, or for the block that `checkpoint` was taken at.
    pub(super) fn new(checkpoint: Option<&Checkpoint>) -> io::Result<Self> {
        let (stream, is_raw) = (zlib::z_stream::default(), checkpoint.is_some());
        let mut own = Self { stream, is_raw, unskipped_trailer: 0, last_byte: 0 };
        let (form, size) =
            (if is_raw { RAW } else { WITH_GZIP_HEADER }, size_of::<zlib::z_stream>());
        // SAFETY: the stream is a default one, and the version and size are the library's own.
        checked(unsafe {
            zlib::inflateInit2_(&mut own.stream, form, zlib::zlibVersion(), size as i32)
        })?;
        if let Some(Checkpoint { bits, last_byte, window }) = checkpoint {
            let (bits, len) = (i32::from(*bits % 8), window.len().min(WINDOW_BYTES) as u32);
            // SAFETY: the stream is initialised.
            checked(unsafe {
                zlib::inflatePrime(&mut own.stream, bits, i32::from(*last_byte) >> (8 - bits))
            })?;
            // SAFETY: the stream is initialised, and `window` has at least `len` bytes.
            checked(unsafe { zlib::inflateSetDictionary(&mut own.stream, window.as_ptr(), len) })?;
        }
        Ok(own)
    }

    /// Inflates as much as fits, or up to the end of a block. Returns the bytes read and written.
    pub(super) fn run(
        &mut self,
        input: &[u8],
        output: &mut [u8],
        stops_at_blocks: bool,
    ) -> io::Result<(usize, usize, Stop)> {
        if self.unskipped_trailer > 0 {
            let skipped = self.unskipped_trailer.min(input.len());
            self.unskipped_trailer -= skipped;
            return Ok((skipped, 0, Stop::Inside));
        }
        let (stream, sizes) =
            (&mut self.stream, [input.len(), output.len()].map(|len| len.min(1 << 30)));
        (stream.next_in, stream.avail_in) = (input.as_ptr(), sizes[0] as u32);
        (stream.next_out, stream.avail_out) = (output.as_mut_ptr(), sizes[1] as u32);
        let flush = if stops_at_blocks { zlib::Z_BLOCK } else { zlib::Z_NO_FLUSH };
        // SAFETY: the stream is initialised, and its buffers were just set to two live slices.
        let status = unsafe { zlib::inflate(stream, flush) };
        checked(status)?;
        let (read, written) =
            (sizes[0] - stream.avail_in as usize, sizes[1] - stream.avail_out as usize);
        self.last_byte = input[..read].last().copied().unwrap_or(self.last_byte);
        if status == zlib::Z_STREAM_END {
            self.unskipped_trailer =
                if std::mem::take(&mut self.is_raw) { TRAILER_BYTES } else { 0 };
            // SAFETY: the stream is initialised.
            checked(unsafe { zlib::inflateReset2(stream, WITH_GZIP_HEADER) })?;
            return Ok((read, written, Stop::BetweenMembers));
        }
        // 128 marks the end of a block, 64 the last block, and the rest counts the unused bits.
        let is_between_blocks = stream.data_type & !7 == 128;
        Ok((read, written, if is_between_blocks { Stop::BetweenBlocks } else { Stop::Inside }))
    }

    /// The state after a call that stopped between blocks.
    pub(super) fn checkpoint(&self) -> io::Result<Checkpoint> {
        let (mut window, mut len) = (vec![0; WINDOW_BYTES], 0);
        // SAFETY: the stream is initialised, and no window is larger than this buffer.
        checked(unsafe {
            zlib::inflateGetDictionary(&self.stream, window.as_mut_ptr(), &mut len)
        })?;
        window.truncate(len as usize);
        Ok(Checkpoint {
            bits: (self.stream.data_type & 7) as u8,
            last_byte: self.last_byte,
            window,
        })
    }
}

impl Drop for Inflater {
    fn drop(&mut self) {
        // SAFETY: the stream is initialised, or else has no state, which the call checks.
        unsafe { zlib::inflateEnd(&mut self.stream) };
    }
}
