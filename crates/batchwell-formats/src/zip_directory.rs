//! Finds where the members of a zip file are.

use std::{io::BufReader, ops::Range};

use batchwell_column::{Error, Result, ensure, error};
use batchwell_store::{ReadAt, Stream};
use zip::{CompressionMethod, ZipArchive, result::ZipError};

/// Deflate cannot make anything smaller by more than this.
const MOST_DEFLATE_RATIO: u64 = 1032;

/// Portable indexes hold this, so its layout is frozen.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub(crate) struct ZipMember {
    pub(crate) range: Range<u64>,
    /// Its own size, if it is compressed.
    pub(crate) inflated: Option<u64>,
    pub(crate) crc: u32,
}

fn damaged(cause: ZipError) -> Error {
    error!(Format, "the archive is cut short or damaged ({cause})")
}

type Directory<'a> = ZipArchive<BufReader<Stream<'a>>>;

pub(crate) fn zip_directory(file: &dyn ReadAt) -> Result<Directory<'_>> {
    ZipArchive::new(BufReader::with_capacity(4096, Stream::new(file, 0))).map_err(damaged)
}

/// The path of a member that is no folder, and where its bytes are, unless it is a link.
pub(crate) fn zip_member(
    archive: &mut Directory<'_>,
    nth: usize,
    file_bytes: u64,
) -> Result<Option<(String, Option<ZipMember>)>> {
    let entry = archive.by_index_raw(nth).map_err(damaged)?;
    let path = entry.name().to_owned();
    if entry.is_dir() || entry.is_symlink() {
        return Ok(entry.is_symlink().then_some((path, None)));
    }
    let is_deflated = entry.compression() == CompressionMethod::DEFLATE;
    ensure!(
        (is_deflated || entry.compression() == CompressionMethod::STORE) && !entry.encrypted(),
        Format,
        reason = Unsupported,
        "its member {path:?} is encrypted, or compressed with other than deflate; unpack the archive"
    );
    let (start, stored) = (entry.data_start().unwrap_or_default(), entry.compressed_size());
    ensure!(
        start.saturating_add(stored) <= file_bytes
            && entry.size() <= stored.saturating_mul(MOST_DEFLATE_RATIO),
        Format,
        "the archive is damaged: its member {path:?} cannot have the size that it claims"
    );
    let member = ZipMember {
        range: start..start + stored,
        inflated: is_deflated.then_some(entry.size()),
        crc: entry.crc32(),
    };
    Ok(Some((path, Some(member))))
}
