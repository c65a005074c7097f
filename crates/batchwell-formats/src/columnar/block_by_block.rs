//! Decoding picked rows one block at a time, for formats whose blocks must be decoded whole.

use std::{collections::BTreeMap, ops::Range};

use batchwell_column::{Buffers, Column, Result, Span, ensure, interleave};
use batchwell_engine::{Context, Picks};
use batchwell_order::Locator;
use futures_util::{StreamExt, TryStreamExt, stream};

/// The picked rows, in order, where `decode` gives any consecutive rows of one block.
pub(crate) async fn block_by_block<F: Future<Output = Result<Column>> + Send + 'static>(
    (blocks, block_bytes): (&Locator, f64),
    picks: &Picks,
    cx: &Context,
    decode: impl Fn(usize, Range<u64>) -> F + Send + Sync,
) -> Result<Column> {
    // For each block: its position among the parts, its wanted rows, and how many those are.
    let (mut wanted, mut spans) =
        (BTreeMap::<usize, (usize, Vec<Range<u64>>, usize)>::new(), Vec::new());
    for (block, rows) in picks.iter().flat_map(|pick| blocks.cut(pick.rows())) {
        let (next, len) = (wanted.len(), (rows.end - rows.start) as usize);
        let (part, runs, count) = wanted.entry(block).or_insert((next, Vec::new(), 0));
        spans.push(Span { part: *part, start: *count, len });
        runs.push(rows);
        *count += len;
    }
    let start = |(block, (part, runs, _)): (usize, (usize, Vec<Range<u64>>, usize))| {
        let around = runs
            .iter()
            .cloned()
            .reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))
            .unwrap_or_default();
        let decoded = decode(block, around.clone());
        cx.spawn(async move {
            let column = decoded.await?;
            ensure!(
                column.rows() as u64 == around.end - around.start,
                Format,
                "a block has fewer rows than it should; the file is damaged"
            );
            let span = |rows: &Range<u64>| Span {
                part: 0,
                start: (rows.start - around.start) as usize,
                len: (rows.end - rows.start) as usize,
            };
            match runs.len() {
                1 => Ok((part, column)),
                _ => Ok((
                    part,
                    interleave(
                        &[&column],
                        &runs.iter().map(span).collect::<Vec<_>>(),
                        &Buffers::unpooled(),
                    )?,
                )),
            }
        })
    };
    let mut parts: Vec<(usize, Column)> = stream::iter(wanted)
        .map(start)
        .buffered(cx.blocks_at_once(block_bytes))
        .boxed()
        .try_collect()
        .await?;
    if parts.len() == 1 {
        return Ok(parts.remove(0).1);
    }
    parts.sort_by_key(|(part, _)| *part);
    interleave(
        &parts.iter().map(|(_, column)| column).collect::<Vec<_>>(),
        &spans,
        &Buffers::unpooled(),
    )
}
