//! Reading rows of one column of an Arrow file.

use std::{ops::Range, sync::Arc};

use arrow_array::ArrayRef;
use arrow_schema::DataType;
use batchwell_column::{Buffer, Column, Result, ensure};
use batchwell_engine::{BoxFuture, ColumnOf, Context, Fingerprint, Picks};
use batchwell_order::Locator;
use futures_util::FutureExt;

use super::{
    Batch, Batches, Extent,
    layout::Arrays,
    slice::{Slicer, is_sliceable},
};
use crate::{
    columnar::{Decode, Decoded, Deliver, block_by_block},
    tables::arrow::{self, Member},
};

/// An uncompressed field that takes more than this in a batch is read in slices.
const MOST_WHOLE_BYTES: u64 = 1 << 20;
const SLICE_BYTES: u64 = 128 << 10;

struct Reader {
    file: Arc<Batches>,
    member: Member,
    /// For each batch.
    extents: Vec<Extent>,
    blocks: Locator,
    /// The blocks of each batch.
    blocks_by_batch: Locator,
    decoded_bytes: f64,
    is_compressed: bool,
}

pub(super) fn column(file: &Arc<Batches>, member: &Member) -> Result<ColumnOf> {
    let (field, extents) = (member.field()?, file.extents(member)?);
    let may_slice = is_sliceable(file.schema.field(member.path[0]).data_type());
    let (mut lengths, mut counts) = (Vec::new(), Vec::new());
    for (batch, (_, bytes)) in extents.iter().enumerate() {
        let rows = file.rows.range(batch).count() as u64;
        let is_raw = file.batches[batch].layout.compression.is_none();
        let slices =
            if may_slice && is_raw && *bytes > MOST_WHOLE_BYTES { bytes / SLICE_BYTES } else { 1 };
        let step = rows.div_ceil(slices).max(1);
        counts.push(rows.div_ceil(step));
        lengths.extend((0..rows).step_by(step as usize).map(|first| step.min(rows - first)));
    }
    let entry_bytes =
        |values: &ArrayRef| values.get_buffer_memory_size() as f64 / values.len().max(1) as f64;
    let looked_up = match member.data_type {
        DataType::Dictionary(..) => file.dictionaries.values().map(entry_bytes).fold(0.0, f64::max),
        _ => 0.0,
    };
    let reader = Reader {
        file: file.clone(),
        member: member.clone(),
        blocks: Locator::new(lengths),
        blocks_by_batch: Locator::new(counts),
        decoded_bytes: extents.iter().map(|(_, size)| *size as f64).sum(),
        is_compressed: extents.iter().any(|(stored, decoded)| *decoded > stored.end - stored.start),
        extents,
    };
    let bytes = reader.decoded_bytes + file.rows.total().max(1) as f64 * looked_up;
    let cost = arrow::cost(&field, bytes, &reader.blocks, |block| reader.share(block));
    Ok(Decoded::columns(reader, &file.store, vec![field], vec![cost]).remove(0))
}

impl Reader {
    /// The whole of the field in a batch.
    async fn whole(
        &self,
        batch: usize,
        mut arrays: Arrays,
        cx: &Context,
    ) -> Result<(Arrays, Buffer)> {
        let (body, (extent, decoded)) = (self.file.batches[batch].body, &self.extents[batch]);
        let range = body + extent.start..body + extent.end;
        let bytes = cx.fetch_bytes(&self.file.store, &[range]).await?.into_parts().1;
        cx.count_decoded(*decoded as usize);
        for buffer in &mut arrays.buffers {
            let offset =
                if buffer.length() > 0 { buffer.offset() - extent.start as i64 } else { 0 };
            buffer.set_offset(offset);
        }
        Ok((arrays, bytes))
    }

    async fn rows(&self, block: usize, rows: Range<u64>, cx: &Context) -> Result<Column> {
        let Batches { store, schema, dictionaries, batches, .. } = &*self.file;
        let (batch, top) = (self.blocks_by_batch.locate(block as u64).0, self.member.path[0]);
        let (Batch { body, layout, .. }, field) = (&batches[batch], &schema.fields()[top]);
        let first = self.blocks.range(block).start - self.file.rows.range(batch).start + rows.start;
        let (arrays, len) = (layout.arrays_of(top)?, rows.end - rows.start);
        let ((arrays, body), skipped) = match self.blocks_by_batch.range(batch).count() {
            1 => (self.whole(batch, arrays, cx).await?, first),
            _ => {
                let (stored, rows) = ((arrays, field.data_type()), first - first % 8..first + len);
                let slice = Slicer::slice((store, *body), stored, rows, cx).await?;
                cx.count_decoded(slice.1.len());
                (slice, first % 8)
            }
        };
        cx.decoding(|| {
            let array = layout.decode((&arrays, body), field, dictionaries)?;
            let is_whole = skipped + len <= array.len() as u64;
            ensure!(is_whole, Format, "a column is shorter than its batch; the file is damaged");
            let array = array.slice(skipped as usize, len as usize);
            self.member.column(&array, self.member.path[1..].iter().copied())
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
        &self.blocks
    }

    fn share(&self, block: usize) -> f64 {
        let batch = self.blocks_by_batch.locate(block as u64).0;
        let blocks = self.blocks_by_batch.range(batch).count() as f64;
        self.extents[batch].1 as f64 / blocks / self.decoded_bytes.max(1.0)
    }

    fn decode<'a>(
        self: Arc<Self>,
        picks: &'a Picks,
        columns: &'a [usize],
        deliver: &'a Deliver,
        cx: &'a Context,
    ) -> BoxFuture<'a, Result<()>> {
        async move {
            let decode = |block, rows| {
                let (own, cx) = (self.clone(), cx.clone());
                async move {
                    let place = || own.member.place(own.file.store.name(), own.blocks.range(block));
                    let column = own.rows(block, rows, &cx).await;
                    Ok(std::iter::once(column.map_err(|failure| failure.located(&place()))))
                }
            };
            let blocks = (&self.blocks, self.decoded_bytes / self.blocks.parts() as f64);
            block_by_block(blocks, picks, (deliver, columns.len()), cx, decode).await
        }
        .boxed()
    }

    fn describe(&self, _: usize, to: &mut Fingerprint) {
        to.text(&self.member.name);
        to.sample(&self.file.store, self.extents.len() as u64, |batch| {
            let (start, extent) =
                (self.file.batches[batch as usize].body, &self.extents[batch as usize].0);
            start + extent.start..start + extent.end
        });
    }
}
