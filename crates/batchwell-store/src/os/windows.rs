//! The calls for Windows. Those of Unix say what each one means.

use std::{
    fs::{File, Metadata, OpenOptions},
    io,
    os::windows::fs::{FileExt as _, MetadataExt},
    path::{Path, PathBuf},
};

use winapi_util::{
    AsHandleRef, Handle,
    sysinfo::{ComputerNameKind, get_computer_name},
};

/// Reads and writes at an offset, under the names that these have on Unix.
pub trait FileExt {
    /// Reads some bytes, and returns their number.
    fn read_at(&self, into: &mut [u8], offset: u64) -> io::Result<usize>;
    /// Fills `into`, or fails at the end of the file.
    fn read_exact_at(&self, into: &mut [u8], offset: u64) -> io::Result<()>;
    /// Writes all of `bytes`.
    fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
}

impl FileExt for File {
    fn read_at(&self, into: &mut [u8], offset: u64) -> io::Result<usize> {
        self.seek_read(into, offset)
    }

    fn read_exact_at(&self, mut into: &mut [u8], mut offset: u64) -> io::Result<()> {
        while !into.is_empty() {
            match self.seek_read(into, offset)? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                len => (into, offset) = (&mut into[len..], offset + len as u64),
            }
        }
        Ok(())
    }

    fn write_all_at(&self, mut bytes: &[u8], mut offset: u64) -> io::Result<()> {
        while !bytes.is_empty() {
            match self.seek_write(bytes, offset)? {
                0 => return Err(io::ErrorKind::WriteZero.into()),
                len => (bytes, offset) = (&bytes[len..], offset + len as u64),
            }
        }
        Ok(())
    }
}

pub(crate) fn modified(metadata: &Metadata) -> (i64, i64) {
    // Windows counts in steps of 100 ns from the year 1601.
    const STEPS_IN_A_SECOND: u64 = 10_000_000;
    const SECONDS_BEFORE_1970: i64 = 11_644_473_600;
    let steps = metadata.last_write_time();
    let seconds = (steps / STEPS_IN_A_SECOND) as i64 - SECONDS_BEFORE_1970;
    (seconds, (steps % STEPS_IN_A_SECOND * 100) as i64)
}

/// Stable Rust does not give the time of the last change on Windows.
pub(crate) fn changed(metadata: &Metadata) -> (i64, i64) {
    modified(metadata)
}

pub(crate) fn inode_of(file: impl AsHandleRef) -> Option<u64> {
    winapi_util::file::information(file).ok().map(|facts| facts.file_index())
}

pub(crate) fn inode_at(path: &Path) -> Option<u64> {
    inode_of(Handle::from_path_any(path).ok()?)
}

/// A file has the permissions of its folder.
pub(crate) fn private_file() -> OpenOptions {
    OpenOptions::new()
}

pub(crate) fn descriptor_limit() -> u64 {
    1 << 24
}

pub(crate) fn own_and_parent_cpus() -> Option<(usize, usize)> {
    None
}

/// Windows does not let a mapped file be cut short.
pub(crate) fn is_backed(_: &memmap2::Mmap, _: usize) -> bool {
    true
}

pub(crate) fn path_of(bytes: &[u8]) -> PathBuf {
    String::from_utf8_lossy(bytes).into_owned().into()
}

pub(crate) fn host_name() -> String {
    get_computer_name(ComputerNameKind::DnsHostname).unwrap_or_default().to_string_lossy().into()
}
