//! Object headers, as lists of raw messages.

use batchwell_column::{Result, bail, ensure, error};
use hdf5_reader::{
    checksum::jenkins_lookup3,
    messages::{MSG_CONTINUATION, MSG_FILL_VALUE, MSG_FILL_VALUE_OLD, MSG_NIL, MSG_SHARED_TABLE},
};

use super::File;
use crate::bytes::Bytes;

const MOST_HEADER_BYTES: usize = 256 << 20;
const MOST_CONTINUATIONS: usize = 1 << 16;
const SHARED_FLAG: u8 = 2;

struct Message {
    kind: u16,
    /// Whether the body is only a reference to a shared message.
    is_shared: bool,
    body: Vec<u8>,
}

pub(super) struct Header(Vec<Message>);

impl Header {
    pub(super) fn has(&self, kind: u16) -> bool {
        self.0.iter().any(|message| message.kind == kind)
    }

    /// The bodies of the messages of one kind.
    pub(super) fn all(&self, kind: u16, file: &File) -> impl Iterator<Item = Result<Vec<u8>>> {
        self.0.iter().filter(move |message| message.kind == kind).map(move |message| {
            if message.is_shared {
                file.shared(kind, &message.body)
            } else {
                Ok(message.body.clone())
            }
        })
    }

    pub(super) fn first(&self, kind: u16, file: &File) -> Result<Option<Vec<u8>>> {
        self.all(kind, file).next().transpose()
    }

    fn own(self, kind: u16) -> Result<Vec<u8>> {
        let found = self.0.into_iter().find(|message| message.kind == kind && !message.is_shared);
        found
            .map(|message| message.body)
            .ok_or_else(|| error!(Format, "a shared message is missing"))
    }
}

/// The bytes before the checksum at the end of `block`, if it matches.
fn verified(block: &[u8]) -> Result<&[u8]> {
    match block.split_last_chunk() {
        Some((body, stored)) if jenkins_lookup3(body) == u32::from_le_bytes(*stored) => Ok(body),
        _ => bail!(Format, "its header is damaged: the checksum does not match"),
    }
}

impl File {
    pub(super) fn header(&self, address: u64) -> Result<Header> {
        let start = self.read(address, 6)?;
        // `envelope` is the number of bytes before each message's body.
        let (first, envelope) = if start.starts_with(b"OHDR\x02") {
            let flags = start[5];
            let optional = |bit: u8, bytes: usize| if flags & bit != 0 { bytes } else { 0 };
            let (at, width) = (6 + optional(0x20, 16) + optional(0x10, 4), 1 << (flags & 3));
            let len = Bytes(&self.read(address + at as u64, width)?).count(width)?;
            let block = self.read(address, len.saturating_add(at + width + 4))?;
            (verified(&block)?[at + width..].to_vec(), 4 + optional(0x04, 2))
        } else {
            ensure!(start[0] == 1, Format, "its header at {address} is damaged");
            let len = Bytes(&self.read(address + 8, 4)?).count(4)?;
            (self.read(address + 16, len)?.to_vec(), 8)
        };

        let (mut blocks, mut messages, mut total) = (vec![first], Vec::new(), 0);
        for nth in 0.. {
            let Some(block) = blocks.get_mut(nth).map(std::mem::take) else { break };
            let mut block = Bytes(&block);
            while block.0.len() >= envelope {
                let mut head = Bytes(block.take(envelope)?);
                let kind = head.le(if envelope == 8 { 2 } else { 1 })? as u16;
                let (body, is_shared) =
                    (block.take(head.count(2)?)?, head.u8()? & SHARED_FLAG != 0);
                if kind == MSG_CONTINUATION {
                    let next = self.continuation(body, envelope != 8)?;
                    total += next.len();
                    let is_bounded =
                        total <= MOST_HEADER_BYTES && blocks.len() < MOST_CONTINUATIONS;
                    ensure!(is_bounded, Format, "its header is damaged: it never ends");
                    blocks.push(next);
                } else if kind != MSG_NIL {
                    messages.push(Message { kind, is_shared, body: body.into() });
                }
            }
        }
        Ok(Header(messages))
    }

    fn continuation(&self, message: &[u8], has_checksum: bool) -> Result<Vec<u8>> {
        let (mut message, (offsets, lengths)) = (Bytes(message), self.sizes());
        let block = self.read(message.le(offsets.into())?, message.count(lengths.into())?)?;
        if !has_checksum {
            return Ok(block.to_vec());
        }
        let messages = verified(&block)?.strip_prefix(b"OCHK");
        Ok(messages.ok_or_else(|| error!(Format, "its header is damaged"))?.to_vec())
    }

    /// Reads the shared message that `reference` points to.
    pub(super) fn shared(&self, kind: u16, reference: &[u8]) -> Result<Vec<u8>> {
        let (mut reference, (offsets, lengths)) = (Bytes(reference), self.sizes());
        match (reference.u8()?, reference.u8()?) {
            (3, 1) => return self.shared_in_heap(kind, reference.take(8)?),
            (1, _) => drop(reference.take(6 + usize::from(lengths))?),
            _ => {}
        }
        self.header(reference.le(offsets.into())?)?.own(kind)
    }

    /// A message in the file's table of shared messages.
    pub(super) fn shared_in_heap(&self, kind: u16, id: &[u8]) -> Result<Vec<u8>> {
        let missing = || error!(Format, "its table of shared messages is missing");
        let offsets = usize::from(self.addressing.offset_bytes);
        let message = self.header(self.extension.ok_or_else(missing)?)?.own(MSG_SHARED_TABLE)?;
        let mut message = Bytes(message.get(1..).ok_or_else(missing)?);
        let (address, indexes, index_bytes) =
            (message.le(offsets)?, message.count(1)?, 14 + 2 * offsets);
        let table = self.read(address, 8 + indexes * index_bytes)?;
        let kind = if kind == MSG_FILL_VALUE_OLD { MSG_FILL_VALUE } else { kind };
        for index in verified(&table)?[4..].chunks_exact(index_bytes) {
            if Bytes(&index[2..]).le(2)? >> kind & 1 == 1 {
                return self.fractal_heap(Bytes(&index[14 + offsets..]).le(offsets)?)?(id);
            }
        }
        Err(missing())
    }
}
