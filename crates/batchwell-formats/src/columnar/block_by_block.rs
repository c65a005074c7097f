//! Decoding picked rows one block at a time, for formats whose blocks must be decoded whole.

use std::{collections::BTreeMap, ops::Range};

use batchwell_column::{Column, Result, Span, ensure, interleave};
use batchwell_engine::{Context, Picks};
use batchwell_order::Locator;
use futures_util::{StreamExt, TryStreamExt, stream};

use super::Deliver;

/// Delivers the picked rows. `decode` gives any consecutive rows of one block, in one or more
/// pieces. It is called for the blocks in their order.
pub(crate) async fn block_by_block<F, I>(
    (blocks, block_bytes): (&Locator, f64),
    picks: &Picks,
    (deliver, copies): (&Deliver, usize),
    cx: &Context,
    mut decode: impl FnMut(usize, Range<u64>) -> F + Send,
) -> Result<()>
where
    F: Future<Output = Result<I>> + Send + 'static,
    I: Iterator<Item = Result<Column>>,
{
    let mut wanted = BTreeMap::<usize, Picks>::new();
    for pick in picks.iter() {
        let mut slot = pick.slot;
        for (block, rows) in blocks.cut(pick.rows()) {
            wanted.entry(block).or_default().push(rows.clone(), slot);
            slot += (rows.end - rows.start) as usize;
        }
    }
    let start = |(block, picks): (usize, Picks)| {
        let runs = picks.iter().map(|pick| pick.rows());
        let around = runs.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or_default();
        let (decoded, deliver, own_cx) =
            (decode(block, around.clone()), deliver.clone(), cx.clone());
        cx.spawn(async move {
            let mut first = around.start;
            for piece in decoded.await? {
                let piece = piece?;
                let rows = first..first + piece.rows() as u64;
                first = rows.end;
                if let Some((picks, column)) = picked(piece, rows, &picks, &own_cx)? {
                    deliver(&picks, vec![column; copies])?;
                }
            }
            ensure!(
                first == around.end,
                Format,
                "a block has fewer rows than it should; the file is damaged"
            );
            Ok(())
        })
    };
    stream::iter(wanted)
        .map(start)
        .buffered(cx.blocks_at_once(block_bytes))
        .boxed()
        .try_collect()
        .await
}

/// Those of `picks` that lie in `piece`, which has these `rows` of its block, and their values.
fn picked(
    piece: Column,
    rows: Range<u64>,
    picks: &Picks,
    cx: &Context,
) -> Result<Option<(Picks, Column)>> {
    let (mut own, mut spans) = (Picks::default(), Vec::new());
    for pick in picks.iter() {
        let (start, end) = (pick.row.max(rows.start), pick.rows().end.min(rows.end));
        if start < end {
            own.push(start..end, pick.slot + (start - pick.row) as usize);
            let (start, len) = ((start - rows.start) as usize, (end - start) as usize);
            spans.push(Span { part: 0, start, len });
        }
    }
    Ok(match &spans[..] {
        [] => None,
        [only] if only.len == piece.rows() => Some((own, piece)),
        _ => Some((own, interleave(&[&piece], &spans, &cx.buffers().without_pool())?)),
    })
}
