//! The calls for Linux and macOS.

pub use std::os::unix::fs::FileExt;
use std::{
    fs::{File, Metadata, OpenOptions},
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::Path,
};

use rustix::process::{Resource, getrlimit};

/// When a file's contents were last written, in seconds and nanoseconds.
pub(crate) fn modified(metadata: &Metadata) -> (i64, i64) {
    (metadata.mtime(), metadata.mtime_nsec())
}

/// When anything about a file last changed. Unlike [`modified`], a program cannot set this time.
pub(crate) fn changed(metadata: &Metadata) -> (i64, i64) {
    (metadata.ctime(), metadata.ctime_nsec())
}

/// A number that tells a file from the others on its file system.
pub(crate) fn inode_of(file: &File) -> Option<u64> {
    file.metadata().ok().map(|facts| facts.ino())
}

/// The same for the file or folder at `path`, if there is one.
pub(crate) fn inode_at(path: &Path) -> Option<u64> {
    path.metadata().ok().map(|facts| facts.ino())
}

/// Options for creating a file that only its owner can read.
pub(crate) fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.mode(0o600);
    options
}

/// The most files that this process may have open.
pub(crate) fn descriptor_limit() -> u64 {
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

/// How many CPUs this process may run on, and how many its parent may.
#[cfg(target_os = "linux")]
pub(crate) fn own_and_parent_cpus() -> Option<(usize, usize)> {
    let allowed = |process| Some(rustix::thread::sched_getaffinity(process).ok()?.count() as usize);
    allowed(None).zip(allowed(rustix::process::getppid()))
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn own_and_parent_cpus() -> Option<(usize, usize)> {
    None
}

/// Whether the file still reaches the page of this byte of `map`. Where the system cannot say, it is
/// assumed to.
pub(crate) fn is_backed(map: &memmap2::Mmap, byte: usize) -> bool {
    #[cfg(target_os = "linux")]
    if let Err(cause) = map.advise_range(memmap2::Advice::PopulateRead, byte, 1) {
        return cause.raw_os_error() != Some(rustix::io::Errno::FAULT.raw_os_error());
    }
    let _ = (map, byte);
    true
}

/// The path with these bytes.
pub(crate) fn path_of(bytes: &[u8]) -> &Path {
    <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes).as_ref()
}

/// The name of this machine.
pub(crate) fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into()
}
