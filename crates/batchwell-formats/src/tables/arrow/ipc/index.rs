//! Indexes the messages of an Arrow file or stream.
//!
//! [`Catalogue`] is a frozen stored format. A change needs a new revision and a reader for the
//! released one.

use std::ops::Range;

use arrow_ipc::Message;
use batchwell_column::{Result, ensure};
use batchwell_store::ReadAt;
use serde::{Deserialize, Serialize};

use super::{CONTINUATION, MAGIC};
use crate::tables::arrow::guarded;

pub(super) const REVISION: u32 = 1;

/// A message's metadata, and the byte range of its body.
#[derive(Serialize, Deserialize)]
pub(super) struct Frame {
    pub(super) message: Vec<u8>,
    pub(super) body: Range<u64>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Catalogue {
    pub(super) schema: Vec<u8>,
    pub(super) dictionaries: Vec<Frame>,
    /// Each record batch, with its number of rows and the decoded size of each of its buffers.
    pub(super) batches: Vec<(Frame, u64, Vec<u64>)>,
}

pub(super) fn parsed(message: &[u8]) -> Result<Message<'_>> {
    guarded(|| arrow_ipc::root_as_message(message))
}

pub(super) fn index(file: &dyn ReadAt) -> Result<Catalogue> {
    let head = file.read(0..file.size().min(8))?;
    ensure!(
        !head.starts_with(b"FEA1"),
        Format,
        reason = Unsupported,
        "Feather 1 is not supported; write it again with pyarrow"
    );
    let is_file = head.starts_with(MAGIC);
    ensure!(
        !is_file || file.read(file.size() - 6..file.size())? == MAGIC,
        Format,
        "it does not end as an Arrow file does; it is cut short"
    );
    let (mut at, mut catalogue) = (
        if is_file { 8 } else { 0 },
        Catalogue { schema: Vec::new(), dictionaries: Vec::new(), batches: Vec::new() },
    );
    // Some writers pad the magic number further.
    while is_file && at < 64 && file.read(at..at + 8)? == [0; 8] {
        at += 8;
    }
    while at < file.size() {
        at += if file.read(at..at + 4)? == CONTINUATION { 4 } else { 0 };
        let len = u64::from(bytemuck::pod_read_unaligned::<u32>(&file.read(at..at + 4)?));
        if len == 0 {
            break;
        }
        let bytes = file.read(at + 4..at + 4 + len)?;
        let message = parsed(&bytes)?;
        let body = at + 4 + len..(at + 4 + len).saturating_add(message.bodyLength() as u64);
        ensure!(
            body.end <= file.size(),
            Format,
            "a batch ends at byte {}, but the file has only {}; it is cut short",
            body.end,
            file.size()
        );
        at = body.end;
        if let Some(batch) = message.header_as_record_batch() {
            let size = |buffer: &arrow_ipc::Buffer| {
                let start = body.start.saturating_add(buffer.offset() as u64);
                ensure!(
                    start.saturating_add(buffer.length() as u64) <= body.end,
                    Format,
                    "a buffer lies outside its batch; the file is damaged"
                );
                let is_packed = batch.compression().is_some() && buffer.length() >= 8;
                let unpacked = if is_packed {
                    bytemuck::pod_read_unaligned::<i64>(&file.read(start..start + 8)?)
                } else {
                    0
                };
                Ok(unpacked.max(buffer.length()) as u64)
            };
            let (rows, sizes) = (
                batch.length().max(0) as u64,
                batch.buffers().iter().flatten().map(size).collect::<Result<_>>()?,
            );
            catalogue.batches.push((Frame { message: bytes, body }, rows, sizes));
        } else if message.header_as_dictionary_batch().is_some() {
            catalogue.dictionaries.push(Frame { message: bytes, body });
        } else if message.header_as_schema().is_some() {
            catalogue.schema = bytes;
        }
    }
    ensure!(!catalogue.schema.is_empty(), Format, "this is no Arrow file: it has no schema");
    Ok(catalogue)
}
