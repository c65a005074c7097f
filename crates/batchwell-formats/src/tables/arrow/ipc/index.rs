//! Indexes the messages of an Arrow file or stream.
//!
//! [`Catalogue`] is a frozen stored format. A change needs a new revision and a reader for the
//! released one.

use std::{collections::HashSet, ops::Range};

use arrow_ipc::Message;
use arrow_schema::Schema;
use batchwell_column::{Result, ensure, error};
use batchwell_store::ReadAt;
use serde::{Deserialize, Serialize};

use super::{CONTINUATION, MAGIC};
use crate::tables::arrow::guarded;

pub(super) const REVISION: u32 = 2;
/// From revision 2 on, a file's schema is stored as its footer, after these bytes. No message starts so.
const FOOTER_MARK: &[u8] = &[0xff; 8];

/// A message's metadata, and the byte range of its body.
#[derive(Serialize, Deserialize)]
pub(super) struct Frame {
    pub(super) message: Vec<u8>,
    pub(super) body: Range<u64>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Catalogue {
    schema: Vec<u8>,
    pub(super) dictionaries: Vec<Frame>,
    /// Each record batch, with its number of rows and the decoded size of each of its buffers.
    pub(super) batches: Vec<(Frame, u64, Vec<u64>)>,
}

pub(super) fn parsed(message: &[u8]) -> Result<Message<'_>> {
    guarded(|| arrow_ipc::root_as_message(message))
}

fn number_at(file: &dyn ReadAt, at: u64) -> Result<u64> {
    Ok(bytemuck::pod_read_unaligned::<u32>(&file.read(at..at.saturating_add(4))?).into())
}

impl Catalogue {
    /// Adds the message that starts at `at`. Returns the end of its body, or `None` at the end of a stream.
    fn add(&mut self, file: &dyn ReadAt, mut at: u64) -> Result<Option<u64>> {
        at +=
            if number_at(file, at)? == u64::from(u32::from_le_bytes(CONTINUATION)) { 4 } else { 0 };
        let len = number_at(file, at)?;
        if len == 0 {
            return Ok(None);
        }
        let bytes = file.read(at + 4..at + 4 + len)?;
        let message = parsed(&bytes)?;
        let body = at + 4 + len..(at + 4 + len).saturating_add(message.bodyLength() as u64);
        let end = body.end;
        ensure!(
            end <= file.size(),
            Format,
            "a batch ends at byte {end}, but the file has only {}; it is cut short",
            file.size()
        );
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
            self.batches.push((Frame { message: bytes, body }, rows, sizes));
        } else if message.header_as_dictionary_batch().is_some() {
            self.dictionaries.push(Frame { message: bytes, body });
        } else if message.header_as_schema().is_some() {
            self.schema = bytes;
        }
        Ok(Some(end))
    }

    /// Reads a file by its footer, which has the schema and the position of each message.
    fn of_file(file: &dyn ReadAt) -> Result<Self> {
        let end = file.size().saturating_sub(10);
        ensure!(
            end >= 8 && file.read(end + 4..file.size())? == MAGIC,
            Format,
            "it does not end as an Arrow file does; it is cut short"
        );
        let len = number_at(file, end)?;
        ensure!(len <= end, Format, "its footer is longer than the file; it is damaged");
        let bytes = file.read(end - len..end)?;
        let (footer, mut catalogue) =
            (guarded(|| arrow_ipc::root_as_footer(&bytes))?, Self::default());
        let mut starts = HashSet::new();
        for block in footer.dictionaries().iter().chain(&footer.recordBatches()).flatten() {
            let is_new = starts.insert(block.offset());
            let is_message = is_new && catalogue.add(file, block.offset() as u64)?.is_some();
            ensure!(
                is_message,
                Format,
                "its footer lists a batch that is not there; it is damaged"
            );
        }
        catalogue.schema = [FOOTER_MARK, &bytes].concat();
        Ok(catalogue)
    }

    fn of_stream(file: &dyn ReadAt) -> Result<Self> {
        let (mut catalogue, mut next) = (Self::default(), Some(0));
        while let Some(at) = next.filter(|&at| at < file.size()) {
            next = catalogue.add(file, at)?;
        }
        Ok(catalogue)
    }

    pub(super) fn schema(&self) -> Result<Schema> {
        let stored = match self.schema.strip_prefix(FOOTER_MARK) {
            Some(footer) => guarded(|| arrow_ipc::root_as_footer(footer))?.schema(),
            None => parsed(&self.schema)?.header_as_schema(),
        };
        let stored = stored.ok_or_else(|| error!(Format, "it has no schema"))?;
        ensure!(
            stored.endianness() == arrow_ipc::Endianness::Little,
            Format,
            reason = Unsupported,
            "big-endian Arrow files are not supported"
        );
        guarded(|| arrow_ipc::convert::try_fb_to_schema(stored))
    }
}

pub(super) fn index(file: &dyn ReadAt) -> Result<Catalogue> {
    let head = file.read(0..file.size().min(8))?;
    ensure!(
        !head.starts_with(b"FEA1"),
        Format,
        reason = Unsupported,
        "Feather 1 is not supported; write it again with pyarrow"
    );
    let catalogue = match head.starts_with(MAGIC) {
        true => Catalogue::of_file(file)?,
        false => Catalogue::of_stream(file)?,
    };
    ensure!(!catalogue.schema.is_empty(), Format, "this is no Arrow file: it has no schema");
    Ok(catalogue)
}
