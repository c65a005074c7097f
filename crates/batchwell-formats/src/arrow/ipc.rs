//! Arrow's IPC files and streams, which include Feather 2. A block is one field of a record batch.

use std::{collections::HashMap, ops::Range, sync::Arc};

use arrow_array::ArrayRef;
use arrow_ipc::{
    Message,
    reader::{read_dictionary, read_record_batch},
};
use arrow_schema::{DataType, SchemaRef};
use batchwell_column::{Column, Context as _, Result, bail, ensure, error};
use batchwell_engine::{BoxFuture, ColumnOf, Context, Fingerprint, Picks};
use batchwell_order::Locator;
use batchwell_store::{IndexKey, Io, ReadAt, Store};
use futures_util::FutureExt;
use serde::{Deserialize, Serialize};

use super::{Member, guarded, members};
use crate::{
    Array, Contents, Entry, Opener,
    contents::no_such_column,
    decoded::{Decode, Decoded, block_by_block},
    registry::Format,
};

const MAGIC: &[u8] = b"ARROW1";
const CONTINUATION: [u8; 4] = [0xff; 4];
const REVISION: u32 = 1;

pub(crate) const FORMAT: Format = Format {
    name: "arrow",
    extensions: &["arrow", "arrows", "feather", "ipc"],
    recognises: |head, _| head.starts_with(MAGIC) || head.starts_with(&CONTINUATION),
    open,
    flavour: None,
};

/// A message's description, and where its body is.
#[derive(Serialize, Deserialize)]
struct Frame {
    message: Vec<u8>,
    body: Range<u64>,
}

#[derive(Serialize, Deserialize)]
struct Catalogue {
    schema: Vec<u8>,
    dictionaries: Vec<Frame>,
    /// Each with its rows, and the decoded size of each of its buffers.
    batches: Vec<(Frame, u64, Vec<u64>)>,
}

fn parsed(message: &[u8]) -> Result<Message<'_>> {
    guarded(|| arrow_ipc::root_as_message(message))
}

fn index(file: &dyn ReadAt) -> Result<Catalogue> {
    let head = file.read(0..file.size().min(8))?;
    ensure!(
        !head.starts_with(b"FEA1"),
        Format,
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

/// The buffers of an array of this type. `variadic` has the number of extra ones for each view.
fn buffer_count(of: &DataType, variadic: &mut impl Iterator<Item = i64>) -> usize {
    use DataType::*;
    match of {
        Null => 0,
        Utf8 | Binary | LargeUtf8 | LargeBinary => 3,
        Utf8View | BinaryView => 2 + variadic.next().unwrap_or(0).clamp(0, 1 << 32) as usize,
        List(items) | LargeList(items) | Map(items, _) => {
            2 + buffer_count(items.data_type(), variadic)
        }
        ListView(items) | LargeListView(items) => 3 + buffer_count(items.data_type(), variadic),
        FixedSizeList(items, _) => 1 + buffer_count(items.data_type(), variadic),
        Struct(members) => {
            1 + members
                .iter()
                .map(|member| buffer_count(member.data_type(), variadic))
                .sum::<usize>()
        }
        RunEndEncoded(_, values) => 2 + buffer_count(values.data_type(), variadic),
        Union(members, mode) => {
            let own = if *mode == arrow_schema::UnionMode::Dense { 2 } else { 1 };
            own + members
                .iter()
                .map(|(_, member)| buffer_count(member.data_type(), variadic))
                .sum::<usize>()
        }
        _ => 2,
    }
}

struct Batches {
    store: Arc<dyn Store>,
    schema: SchemaRef,
    dictionaries: HashMap<i64, ArrayRef>,
    batches: Vec<(Frame, u64, Vec<u64>)>,
    blocks: Locator,
}

struct Ipc(Arc<Batches>, Vec<Member>);

fn open(store: &Arc<dyn Store>, opener: &Arc<Opener>) -> Result<Box<dyn Contents>> {
    let (file, key) =
        (store.open(&Io::new())?, IndexKey { source: &**store, kind: "arrow", revision: REVISION });
    let catalogue: Catalogue = opener.cache.get_or_build(key, |_| index(&*file))?.catalogue()?;
    let stored = parsed(&catalogue.schema)?
        .header_as_schema()
        .ok_or_else(|| error!(Format, "it has no schema"))?;
    ensure!(
        stored.endianness() == arrow_ipc::Endianness::Little,
        Format,
        "big-endian Arrow files are not supported"
    );
    let (schema, mut dictionaries) =
        (Arc::new(guarded(|| arrow_ipc::convert::try_fb_to_schema(stored))?), HashMap::new());
    for Frame { message, body } in &catalogue.dictionaries {
        let (message, body) =
            (parsed(message)?, arrow_buffer::Buffer::from(file.read(body.clone())?));
        if let Some(batch) = message.header_as_dictionary_batch() {
            let is_new = batch.isDelta() || !dictionaries.contains_key(&batch.id());
            ensure!(
                is_new,
                Format,
                "a dictionary that is replaced in mid-stream is not supported; write it as a file, with unified dictionaries"
            );
            guarded(|| {
                read_dictionary(&body, batch, &schema, &mut dictionaries, &message.version())
            })?;
        }
    }
    let (batches, members) = (catalogue.batches, members(schema.fields(), &opener.options));
    ensure!(
        batches.iter().all(|(_, rows, _)| *rows < 1 << 40),
        Format,
        "a batch has an impossible number of rows; the file is damaged"
    );
    let blocks = Locator::new(batches.iter().map(|(_, rows, _)| *rows));
    Ok(Box::new(Ipc(
        Arc::new(Batches { store: store.clone(), schema, dictionaries, batches, blocks }),
        members,
    )))
}

impl Batches {
    /// Where the buffers of the table's `field` are in a batch's body, and their decoded size.
    fn extent(&self, batch: usize, field: usize) -> Result<(Range<u64>, u64)> {
        let (Frame { message, .. }, _, sizes) = &self.batches[batch];
        let header = parsed(message)?
            .header_as_record_batch()
            .ok_or_else(|| error!(Format, "a batch is damaged"))?;
        let mut variadic = header.variadicBufferCounts().into_iter().flatten();
        let counts: Vec<usize> = self.schema.fields()[..=field]
            .iter()
            .map(|field| buffer_count(field.data_type(), &mut variadic))
            .collect();
        let own = header
            .buffers()
            .into_iter()
            .flatten()
            .zip(sizes)
            .skip(counts[..field].iter().sum())
            .take(counts[field]);
        let each = own.filter(|(buffer, _)| buffer.length() > 0).map(|(buffer, size)| {
            (buffer.offset() as u64..(buffer.offset() + buffer.length()) as u64, *size)
        });
        Ok(each
            .reduce(|a, b| {
                (a.0.start.min(b.0.start)..a.0.end.max(b.0.end), a.1.saturating_add(b.1))
            })
            .unwrap_or_default())
    }
}

struct Reader {
    file: Arc<Batches>,
    member: Member,
    /// For each batch.
    extents: Vec<(Range<u64>, u64)>,
    decoded_bytes: f64,
}

impl Reader {
    async fn rows(self: Arc<Self>, batch: usize, rows: Range<u64>, cx: Context) -> Result<Column> {
        let (Batches { store, schema, dictionaries, batches, .. }, (extent, decoded)) =
            (&*self.file, &self.extents[batch]);
        let Frame { message, body } = &batches[batch].0;
        let own = cx
            .fetch_bytes(
                store,
                std::slice::from_ref(&(body.start + extent.start..body.start + extent.end)),
            )
            .await?;
        cx.count_decoded(*decoded as usize);
        cx.decoding(|| {
            // The rest of the body is never touched, and so takes no memory.
            let mut whole = batchwell_column::Buffer::zeroed((body.end - body.start) as usize)?;
            whole[extent.start as usize..extent.end as usize].copy_from_slice(own.get(0));
            let (message, whole) =
                (parsed(message)?, arrow_buffer::Buffer::from(bytes::Bytes::from_owner(whole)));
            let header = message
                .header_as_record_batch()
                .ok_or_else(|| error!(Format, "a batch is damaged"))?;
            let array = guarded(|| {
                let table = read_record_batch(
                    &whole,
                    header,
                    schema.clone(),
                    dictionaries,
                    Some(&self.member.path[..1]),
                    &message.version(),
                );
                table.map(|table| {
                    table.column(0).slice(rows.start as usize, (rows.end - rows.start) as usize)
                })
            })?;
            self.member.column(&array, self.member.path[1..].iter().copied())
        })
        .at(|| {
            let rows = self.file.blocks.range(batch);
            format!(
                "{}: {:?}, rows {} to {}",
                store.name(),
                self.member.name,
                rows.start,
                rows.end - 1
            )
        })
    }
}

impl Decode for Reader {
    fn store(&self) -> &dyn Store {
        &*self.file.store
    }

    fn blocks(&self) -> &Locator {
        &self.file.blocks
    }

    fn share(&self, batch: usize) -> f64 {
        self.extents[batch].1 as f64 / self.decoded_bytes.max(1.0)
    }

    fn decode<'a>(
        self: Arc<Self>,
        picks: &'a Picks,
        columns: &'a [usize],
        cx: &'a Context,
    ) -> BoxFuture<'a, Result<Vec<Column>>> {
        async move {
            let column = block_by_block(
                (&self.file.blocks, self.decoded_bytes / self.extents.len() as f64),
                picks,
                cx,
                |batch, rows| self.clone().rows(batch, rows, cx.clone()),
            )
            .await?;
            Ok(vec![column; columns.len()])
        }
        .boxed()
    }

    fn describe(&self, _: usize, to: &mut Fingerprint) {
        to.text(&self.member.name);
        to.sample(&self.file.store, self.extents.len() as u64, |batch| {
            let (start, extent) =
                (self.file.batches[batch as usize].0.body.start, &self.extents[batch as usize].0);
            start + extent.start..start + extent.end
        });
    }
}

impl Ipc {
    fn extents(&self, member: &Member) -> Result<Vec<(Range<u64>, u64)>> {
        (0..self.0.batches.len()).map(|batch| self.0.extent(batch, member.path[0])).collect()
    }

    fn column(&self, name: &str) -> Result<ColumnOf> {
        let member = self
            .1
            .iter()
            .find(|member| member.name == name)
            .ok_or_else(|| no_such_column(name, self))?;
        let (field, extents) =
            (member.field().at(|| format!("{name:?} cannot be read"))?, self.extents(member)?);
        let (rows, decoded_bytes) = (
            self.0.blocks.total().max(1) as f64,
            extents.iter().map(|(_, size)| *size as f64).sum::<f64>(),
        );
        let entry_bytes =
            |values: &ArrayRef| values.get_buffer_memory_size() as f64 / values.len().max(1) as f64;
        let looked_up = match member.data_type {
            DataType::Dictionary(..) => {
                self.0.dictionaries.values().map(entry_bytes).fold(0.0, f64::max)
            }
            _ => 0.0,
        };
        let cost = super::cost(&field, decoded_bytes + rows * looked_up, &self.0.blocks);
        Ok(Decoded::columns(
            Reader { file: self.0.clone(), member: member.clone(), extents, decoded_bytes },
            vec![field],
            vec![cost],
        )
        .remove(0))
    }
}

impl Contents for Ipc {
    fn entries(&self) -> Vec<Entry> {
        let chunks = self.0.batches.iter().map(|(_, rows, _)| *rows).max().map(|rows| vec![rows]);
        let entry = |member: &Member| {
            let stored_bytes = self
                .extents(member)
                .unwrap_or_default()
                .iter()
                .map(|(extent, _)| extent.end - extent.start)
                .sum();
            Entry {
                chunks: chunks.clone(),
                filters: vec!["batches".into()],
                stored_bytes,
                ..member.entry(self.0.blocks.total())
            }
        };
        self.1.iter().map(entry).collect()
    }

    fn array(&self, _: &str) -> Result<Array> {
        bail!(Value, "it holds a table, not arrays; use bw.open")
    }

    fn columns(&self, names: &[String]) -> Result<Vec<ColumnOf>> {
        names.iter().map(|name| self.column(name)).collect()
    }

    fn whole(&self, name: &str) -> Result<(ColumnOf, bool)> {
        Ok((self.column(name)?, false))
    }

    fn is_bare(&self) -> bool {
        false
    }
}
