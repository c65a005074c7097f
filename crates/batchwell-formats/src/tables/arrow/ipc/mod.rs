//! Arrow's IPC files and streams, which include Feather 2. A block is one field of a record batch.

mod index;

use std::{collections::HashMap, ops::Range, sync::Arc};

use arrow_array::ArrayRef;
use arrow_ipc::reader::{read_dictionary, read_record_batch};
use arrow_schema::{DataType, SchemaRef};
use batchwell_column::{Column, Result, ensure, error};
use batchwell_engine::{BoxFuture, ColumnOf, Context, Fingerprint, Picks};
use batchwell_order::Locator;
use batchwell_store::{IndexKey, Io, Store};
use futures_util::FutureExt;
use index::{Catalogue, Frame, REVISION, index, parsed};

use super::{Columnar, Member, Table, guarded};
use crate::{
    Contents, Entry, Opener,
    columnar::{Decode, Decoded, block_by_block},
    format::{Format, Role},
};

const MAGIC: &[u8] = b"ARROW1";
const CONTINUATION: [u8; 4] = [0xff; 4];

pub(crate) const FORMAT: Format = Format {
    name: "arrow",
    extensions: &["arrow", "arrows", "feather", "ipc"],
    score: |probe| {
        probe.by_content(probe.head.starts_with(MAGIC) || probe.head.starts_with(&CONTINUATION))
    },
    open,
    role: Role::Binary,
};

/// The number of buffers in an array of this type. `variadic` yields the number of extra buffers of
/// each view array.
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

fn open(store: &Arc<dyn Store>, opener: &Arc<Opener>) -> Result<Box<dyn Contents>> {
    let (file, key) =
        (store.open(&Io::new())?, IndexKey { source: &**store, kind: "arrow", revision: REVISION });
    let catalogue: Catalogue = opener.cache.get_or_build(key, |_| index(&*file))?.catalogue()?;
    let (schema, mut dictionaries) = (Arc::new(catalogue.schema()?), HashMap::new());
    for Frame { message, body } in &catalogue.dictionaries {
        let (message, body) =
            (parsed(message)?, arrow_buffer::Buffer::from(file.read(body.clone())?));
        if let Some(batch) = message.header_as_dictionary_batch() {
            let is_new = batch.isDelta() || !dictionaries.contains_key(&batch.id());
            ensure!(
                is_new,
                Format,
                reason = Unsupported,
                "a dictionary that is replaced in mid-stream is not supported; write it as a file, with unified dictionaries"
            );
            guarded(|| {
                read_dictionary(&body, batch, &schema, &mut dictionaries, &message.version())
            })?;
        }
    }
    let batches = catalogue.batches;
    ensure!(
        batches.iter().all(|(_, rows, _)| *rows < 1 << 40),
        Format,
        "a batch has an impossible number of rows; the file is damaged"
    );
    let blocks = Locator::new(batches.iter().map(|(_, rows, _)| *rows));
    let file =
        Batches { store: store.clone(), schema: schema.clone(), dictionaries, batches, blocks };
    Ok(Box::new(Table::new(Arc::new(file), &schema, opener)))
}

impl Batches {
    fn extents(&self, member: &Member) -> Result<Vec<(Range<u64>, u64)>> {
        (0..self.batches.len()).map(|batch| self.extent(batch, member.path[0])).collect()
    }

    /// The byte range of the table's `field` in a batch's body, and its decoded size.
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
    is_compressed: bool,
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
        .map_err(|failure| {
            failure.located(&self.member.place(store.name(), self.file.blocks.range(batch)))
        })
    }
}

impl Decode for Reader {
    fn is_worth_caching_on_disk(&self) -> bool {
        self.is_compressed
    }

    fn stored_name(&self, _: usize) -> String {
        format!("{:?}", self.member.path)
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

impl Columnar for Arc<Batches> {
    fn rows(&self) -> u64 {
        self.blocks.total()
    }

    fn entry(&self, member: &Member) -> Entry {
        let extents = self.extents(member).unwrap_or_default();
        Entry {
            chunks: self.batches.iter().map(|(_, rows, _)| *rows).max().map(|rows| vec![rows]),
            filters: vec!["batches".into()],
            stored_bytes: extents.iter().map(|(extent, _)| extent.end - extent.start).sum(),
            ..member.entry(self.blocks.total())
        }
    }

    fn column(&self, member: &Member) -> Result<ColumnOf> {
        let (field, extents) = (member.field()?, self.extents(member)?);
        let rows = self.blocks.total().max(1) as f64;
        let decoded_bytes: f64 = extents.iter().map(|(_, size)| *size as f64).sum();
        let entry_bytes =
            |values: &ArrayRef| values.get_buffer_memory_size() as f64 / values.len().max(1) as f64;
        let looked_up = match member.data_type {
            DataType::Dictionary(..) => {
                self.dictionaries.values().map(entry_bytes).fold(0.0, f64::max)
            }
            _ => 0.0,
        };
        let cost = super::cost(&field, decoded_bytes + rows * looked_up, &self.blocks);
        let is_compressed =
            extents.iter().any(|(stored, decoded)| *decoded > stored.end - stored.start);
        let reader = Reader {
            file: self.clone(),
            member: member.clone(),
            extents,
            decoded_bytes,
            is_compressed,
        };
        Ok(Decoded::columns(reader, &self.store, vec![field], vec![cost]).remove(0))
    }
}
