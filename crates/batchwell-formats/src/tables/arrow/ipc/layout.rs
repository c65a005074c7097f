//! Where the arrays and buffers of each field lie in a record batch, and decoding one field alone.

use std::{collections::HashMap, ops::Range, sync::Arc};

use arrow_array::ArrayRef;
use arrow_ipc::{
    BodyCompression, BodyCompressionArgs, CompressionType, FieldNode, MetadataVersion, RecordBatch,
    RecordBatchArgs, reader::read_record_batch,
};
use arrow_schema::{DataType, FieldRef, Fields, Schema, UnionMode};
use batchwell_column::{Result, error};
use flatbuffers::FlatBufferBuilder;

use super::index::parsed;
use crate::tables::arrow::guarded;

/// The arrays of one field, depth first, as a message lists them.
#[derive(Clone, Default)]
pub(super) struct Arrays {
    pub(super) nodes: Vec<FieldNode>,
    pub(super) buffers: Vec<arrow_ipc::Buffer>,
    /// The number of data buffers of each array of views.
    pub(super) variadic: Vec<i64>,
}

pub(super) struct Layout {
    all: Arrays,
    /// The first node, buffer and variadic count of each field, and then their ends.
    starts: Vec<[usize; 3]>,
    pub(super) compression: Option<CompressionType>,
    version: MetadataVersion,
}

pub(super) fn children(of: &DataType) -> Vec<&DataType> {
    use DataType::*;
    match of {
        List(items)
        | LargeList(items)
        | ListView(items)
        | LargeListView(items)
        | FixedSizeList(items, _)
        | Map(items, _) => vec![items.data_type()],
        Struct(members) => members.iter().map(|member| member.data_type()).collect(),
        Union(members, _) => members.iter().map(|(_, member)| member.data_type()).collect(),
        RunEndEncoded(ends, values) => vec![ends.data_type(), values.data_type()],
        _ => Vec::new(),
    }
}

/// Moves `next` past an array of this type.
fn pass_over(of: &DataType, variadic: &[i64], next: &mut [usize; 3]) {
    use DataType::*;
    next[0] += 1;
    next[1] += match of {
        Null | RunEndEncoded(..) => 0,
        Struct(_) | FixedSizeList(..) | Union(_, UnionMode::Sparse) => 1,
        Utf8 | Binary | LargeUtf8 | LargeBinary | ListView(_) | LargeListView(_) => 3,
        Utf8View | BinaryView => {
            next[2] += 1;
            2 + variadic.get(next[2] - 1).map_or(0, |&count| count.clamp(0, 1 << 32) as usize)
        }
        _ => 2,
    };
    children(of).into_iter().for_each(|child| pass_over(child, variadic, next));
}

pub(super) fn damaged() -> batchwell_column::Error {
    error!(Format, "a batch is damaged")
}

impl Layout {
    pub(super) fn of(message: &[u8], fields: &Fields) -> Result<Self> {
        let message = parsed(message)?;
        let header = message.header_as_record_batch().ok_or_else(damaged)?;
        let all = Arrays {
            nodes: header.nodes().iter().flatten().copied().collect(),
            buffers: header.buffers().iter().flatten().copied().collect(),
            variadic: header.variadicBufferCounts().iter().flatten().collect(),
        };
        let (mut starts, mut next) = (vec![[0; 3]], [0; 3]);
        for field in fields {
            pass_over(field.data_type(), &all.variadic, &mut next);
            starts.push(next);
        }
        let compression = header.compression().map(|how| how.codec());
        Ok(Self { all, starts, compression, version: message.version() })
    }

    /// The positions of a field's buffers among those of the batch.
    pub(super) fn buffers_of(&self, field: usize) -> Range<usize> {
        self.starts[field][1]..self.starts[field + 1][1]
    }

    pub(super) fn arrays_of(&self, field: usize) -> Result<Arrays> {
        let own = |kind: usize| self.starts[field][kind]..self.starts[field + 1][kind];
        Ok(Arrays {
            nodes: self.all.nodes.get(own(0)).ok_or_else(damaged)?.into(),
            buffers: self.all.buffers.get(own(1)).ok_or_else(damaged)?.into(),
            variadic: self.all.variadic.get(own(2)).ok_or_else(damaged)?.into(),
        })
    }

    /// Decodes `arrays`, whose buffers lie in `body`, as a batch that has only `field`.
    pub(super) fn decode(
        &self,
        (arrays, body): (&Arrays, batchwell_column::Buffer),
        field: &FieldRef,
        dictionaries: &HashMap<i64, ArrayRef>,
    ) -> Result<ArrayRef> {
        let builder = &mut FlatBufferBuilder::new();
        let compressed = |codec| BodyCompressionArgs { codec, ..BodyCompressionArgs::default() };
        let parts = RecordBatchArgs {
            length: arrays.nodes[0].length(),
            nodes: Some(builder.create_vector(&arrays.nodes)),
            buffers: Some(builder.create_vector(&arrays.buffers)),
            compression: self
                .compression
                .map(|how| BodyCompression::create(builder, &compressed(how))),
            variadicBufferCounts: Some(builder.create_vector(&arrays.variadic)),
        };
        let header = RecordBatch::create(builder, &parts);
        builder.finish(header, None);
        let header = guarded(|| flatbuffers::root::<RecordBatch<'_>>(builder.finished_data()))?;
        let body = arrow_buffer::Buffer::from(bytes::Bytes::from_owner(body));
        let schema = Arc::new(Schema::new([field.clone()]));
        let table = guarded(|| {
            read_record_batch(&body, header, schema, dictionaries, None, &self.version)
        })?;
        Ok(table.column(0).clone())
    }
}
