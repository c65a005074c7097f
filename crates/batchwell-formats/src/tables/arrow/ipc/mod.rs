//! Arrow's IPC files and streams, which include Feather 2. A block is one field of a record batch,
//! or some rows of that.

mod index;
mod layout;
mod reader;
mod slice;

use std::{collections::HashMap, ops::Range, sync::Arc};

use arrow_array::ArrayRef;
use arrow_ipc::reader::read_dictionary;
use arrow_schema::SchemaRef;
use batchwell_column::{Result, ensure};
use batchwell_engine::ColumnOf;
use batchwell_order::Locator;
use batchwell_store::{IndexKey, Io, Store};
use index::{Catalogue, Frame, REVISION, index, parsed};
use layout::Layout;

use super::{Columnar, Member, Table, guarded};
use crate::{
    Contents, Entry, Opener,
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

/// The byte range of a field in a batch's body, and its decoded size.
type Extent = (Range<u64>, u64);

struct Batch {
    /// The address of its body.
    body: u64,
    layout: Layout,
    /// The decoded size of each buffer.
    sizes: Vec<u64>,
}

struct Batches {
    store: Arc<dyn Store>,
    schema: SchemaRef,
    dictionaries: HashMap<i64, ArrayRef>,
    batches: Vec<Batch>,
    rows: Locator,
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
    let rows = Locator::new(batches.iter().map(|(_, rows, _)| *rows));
    let batch = |(Frame { message, body }, _, sizes)| {
        Ok(Batch { body: body.start, layout: Layout::of(&message, schema.fields())?, sizes })
    };
    let batches = batches.into_iter().map(batch).collect::<Result<_>>()?;
    let file =
        Batches { store: store.clone(), schema: schema.clone(), dictionaries, batches, rows };
    Ok(Box::new(Table::new(Arc::new(file), &schema, opener)))
}

impl Batches {
    fn extents(&self, member: &Member) -> Result<Vec<Extent>> {
        (0..self.batches.len()).map(|batch| self.extent(batch, member.path[0])).collect()
    }

    fn extent(&self, batch: usize, field: usize) -> Result<Extent> {
        let Batch { layout, sizes, .. } = &self.batches[batch];
        let buffers = layout.arrays_of(field)?.buffers;
        let own = buffers.iter().zip(sizes.iter().skip(layout.buffers_of(field).start));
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

impl Columnar for Arc<Batches> {
    fn rows(&self) -> u64 {
        self.rows.total()
    }

    fn entry(&self, member: &Member) -> Entry {
        let extents = self.extents(member).unwrap_or_default();
        Entry {
            chunks: (0..self.rows.parts())
                .map(|batch| self.rows.range(batch).count() as u64)
                .max()
                .map(|rows| vec![rows]),
            filters: vec!["batches".into()],
            stored_bytes: extents.iter().map(|(extent, _)| extent.end - extent.start).sum(),
            ..member.entry(self.rows.total())
        }
    }

    fn column(&self, member: &Member) -> Result<ColumnOf> {
        reader::column(self, member)
    }
}
