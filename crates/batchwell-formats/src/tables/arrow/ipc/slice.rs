//! Reads some rows of an uncompressed record batch, and makes a small batch of them.
//!
//! A slice starts at a multiple of 8 rows, so that no bitmap has to be shifted.

use std::{ops::Range, sync::Arc};

use arrow_ipc::FieldNode;
use arrow_schema::DataType;
use batchwell_column::{Buffer, Result, ensure};
use batchwell_engine::{BoxFuture, Context};
use batchwell_store::Store;
use futures_util::FutureExt;

use super::layout::{Arrays, children, damaged};

const VIEW_BYTES: usize = 16;
/// A view holds a string of up to this size itself.
const INLINE_BYTES: u32 = 12;

pub(super) fn is_sliceable(of: &DataType) -> bool {
    use DataType::*;
    !matches!(of, Union(..) | RunEndEncoded(..) | ListView(_) | LargeListView(_))
        && children(of).into_iter().all(is_sliceable)
}

pub(super) struct Slicer<'a> {
    store: &'a Arc<dyn Store>,
    /// The address of the batch's body.
    body: u64,
    /// The arrays that are still to be sliced, last first.
    stored: Arrays,
    sliced: Arrays,
    /// The bytes of each of the sliced buffers.
    contents: Vec<Buffer>,
    cx: &'a Context,
}

impl<'a> Slicer<'a> {
    /// The arrays of `rows` of a field, and the body that holds their buffers.
    pub(super) async fn slice(
        (store, body): (&'a Arc<dyn Store>, u64),
        (mut stored, of): (Arrays, &DataType),
        rows: Range<u64>,
        cx: &'a Context,
    ) -> Result<(Arrays, Buffer)> {
        stored.nodes.reverse();
        stored.buffers.reverse();
        stored.variadic.reverse();
        let mut slicer =
            Self { store, body, stored, sliced: Arrays::default(), contents: Vec::new(), cx };
        slicer.array(of, rows).await?;
        let Self { mut sliced, contents, .. } = slicer;
        let padded = |bytes: &Buffer| bytes.len().next_multiple_of(64);
        let (mut body, mut at) = (Buffer::zeroed(contents.iter().map(padded).sum())?, 0);
        for bytes in contents {
            body[at..][..bytes.len()].copy_from_slice(&bytes);
            sliced.buffers.push(arrow_ipc::Buffer::new(at as i64, bytes.len() as i64));
            at += padded(&bytes);
        }
        Ok((sliced, body))
    }

    /// These bytes of the next buffer.
    async fn next_buffer(&mut self, bytes: Range<u64>) -> Result<Buffer> {
        let buffer = self.stored.buffers.pop().ok_or_else(damaged)?;
        if bytes.start == bytes.end {
            return Buffer::zeroed(0);
        }
        let is_inside = bytes.start < bytes.end && bytes.end <= buffer.length().max(0) as u64;
        ensure!(is_inside, Format, "a value lies outside its buffer; the file is damaged");
        let start = self.body + buffer.offset() as u64;
        let range = start + bytes.start..start + bytes.end;
        Ok(self.cx.fetch_bytes(self.store, &[range]).await?.into_parts().1)
    }

    async fn copy(&mut self, bytes: Range<u64>) -> Result<()> {
        let bytes = self.next_buffer(bytes).await?;
        self.contents.push(bytes);
        Ok(())
    }

    /// Copies the offsets of `rows`, each of `width` bytes. Returns the items that the slice needs,
    /// from a multiple of `alignment`.
    async fn offsets(
        &mut self,
        rows: &Range<u64>,
        width: u64,
        alignment: u64,
    ) -> Result<Range<u64>> {
        if rows.is_empty() {
            return self.copy(0..0).await.map(|()| 0..0);
        }
        let mut bytes = self.next_buffer(scaled(&(rows.start..rows.end + 1), width)).await?;
        let number =
            |bytes: &[u8]| bytes.iter().rev().fold(0, |high, &low| high << 8 | u64::from(low));
        let (first, width) = (number(&bytes[..width as usize]), width as usize);
        let items = first - first % alignment..number(&bytes[bytes.len() - width..]);
        for offset in bytes.chunks_exact_mut(width) {
            let moved = number(offset).wrapping_sub(items.start);
            offset.copy_from_slice(&moved.to_le_bytes()[..width]);
        }
        self.contents.push(bytes);
        Ok(items)
    }

    /// Copies the views of `rows`, and the part of each data buffer that they point into.
    async fn views(&mut self, rows: &Range<u64>) -> Result<()> {
        let mut bytes = self.next_buffer(scaled(rows, VIEW_BYTES as u64)).await?;
        let count = self.stored.variadic.pop().ok_or_else(damaged)?;
        let mut used = vec![None::<Range<u64>>; count.max(0) as usize];
        // A long view has a length, a prefix, the number of a buffer and an offset there.
        let views: &mut [[u32; 4]] = bytemuck::cast_slice_mut(&mut bytes);
        for &[len, _, buffer, offset] in views.iter().filter(|view| view[0] > INLINE_BYTES) {
            let own = u64::from(offset)..u64::from(offset) + u64::from(len);
            let known =
                used.get_mut(buffer as usize).ok_or_else(damaged)?.get_or_insert(own.clone());
            *known = known.start.min(own.start)..known.end.max(own.end);
        }
        for view in views.iter_mut().filter(|view| view[0] > INLINE_BYTES) {
            view[3] -= used[view[2] as usize].as_ref().map_or(0, |bytes| bytes.start as u32);
        }
        self.contents.push(bytes);
        self.sliced.variadic.push(count);
        for bytes in used {
            self.copy(bytes.unwrap_or(0..0)).await?;
        }
        Ok(())
    }

    fn array<'b>(&'b mut self, of: &'b DataType, rows: Range<u64>) -> BoxFuture<'b, Result<()>> {
        use DataType::*;
        async move {
            let node = self.stored.nodes.pop().ok_or_else(damaged)?;
            let is_inside = rows.start <= rows.end && rows.end <= node.length().max(0) as u64;
            ensure!(is_inside, Format, "a list lies outside its items; the file is damaged");
            let (len, bits) = (rows.end - rows.start, rows.start / 8..rows.end.div_ceil(8));
            if *of == Null {
                self.sliced.nodes.push(FieldNode::new(len as i64, len as i64));
                return Ok(());
            }
            let valid =
                self.next_buffer(if node.null_count() > 0 { bits.clone() } else { 0..0 }).await?;
            let is_null = |&row: &u64| valid[row as usize / 8] >> (row % 8) & 1 == 0;
            let nulls = if valid.is_empty() { 0 } else { (0..len).filter(is_null).count() };
            self.sliced.nodes.push(FieldNode::new(len as i64, nulls as i64));
            self.contents.push(valid);
            let width = if matches!(of, LargeUtf8 | LargeBinary | LargeList(_)) { 8 } else { 4 };
            let items = match of {
                Boolean => return self.copy(bits).await,
                Utf8View | BinaryView => return self.views(&rows).await,
                Utf8 | Binary | LargeUtf8 | LargeBinary => {
                    let bytes = self.offsets(&rows, width, 1).await?;
                    return self.copy(bytes).await;
                }
                List(_) | LargeList(_) | Map(..) => self.offsets(&rows, width, 8).await?,
                FixedSizeList(_, size) => scaled(&rows, (*size).max(0) as u64),
                Struct(_) => rows,
                FixedSizeBinary(size) => {
                    return self.copy(scaled(&rows, (*size).max(0) as u64)).await;
                }
                _ => {
                    let stored = if let Dictionary(codes, _) = of { codes } else { of };
                    let size = stored.primitive_width().ok_or_else(damaged)?;
                    return self.copy(scaled(&rows, size as u64)).await;
                }
            };
            for child in children(of) {
                self.array(child, items.clone()).await?;
            }
            Ok(())
        }
        .boxed()
    }
}

fn scaled(range: &Range<u64>, factor: u64) -> Range<u64> {
    range.start.saturating_mul(factor)..range.end.saturating_mul(factor)
}
