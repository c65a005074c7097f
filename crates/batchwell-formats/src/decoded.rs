//! The reader that formats share whose blocks decode to columns: text records, Parquet and Arrow.
//!
//! Each column of a block is kept on its own, so the cache's key is file, block and projection.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use batchwell_column::{Buffers, Column, Field, Result, Span, ensure, interleave};
use batchwell_engine::{
    BoxFuture, Claim, ColumnOf, ColumnReader, Context, Cost, Fingerprint, Picks, Reader, Shelf,
    ShelfId, Target,
};
use batchwell_order::Locator;
use batchwell_store::Store;
use futures_util::{FutureExt, StreamExt, TryStreamExt, future::try_join, stream};

/// What a kept block takes beside its values.
pub(crate) const KEPT_OVERHEAD_BYTES: f64 = (Shelf::<Column>::OVERHEAD_BYTES + 192) as f64;

pub(crate) trait Decode: Send + Sync + 'static {
    fn store(&self) -> &dyn Store;

    /// The rows of each block.
    fn blocks(&self) -> &Locator;

    /// The part of the decoded bytes that is in this block, roughly.
    fn share(&self, block: usize) -> f64;

    /// What a row takes in memory while it is being decoded, if that is more than afterwards.
    fn stored_row_bytes(&self) -> f64 {
        0.0
    }

    /// The picked rows, in order, of some columns. Their memory is not the pool's, since it may be kept.
    fn decode<'a>(
        self: Arc<Self>,
        picks: &'a Picks,
        columns: &'a [usize],
        cx: &'a Context,
    ) -> BoxFuture<'a, Result<Vec<Column>>>;

    fn describe(&self, column: usize, to: &mut Fingerprint);
}

pub(crate) struct Decoded {
    decoder: Arc<dyn Decode>,
    fields: Vec<Field>,
    costs: Vec<Cost>,
    shelves: Vec<ShelfId>,
}

type Shelved<'a> = (&'a Target, Arc<Shelf<Column>>);

impl Decoded {
    pub(crate) fn columns(
        decoder: impl Decode,
        fields: Vec<Field>,
        costs: Vec<Cost>,
    ) -> Vec<ColumnOf> {
        let shelves = fields.iter().map(|_| ShelfId::unique()).collect();
        let reader: Reader = Arc::new(Self { decoder: Arc::new(decoder), fields, costs, shelves });
        ColumnOf::all(&reader)
    }

    async fn read_unkept(&self, picks: &Picks, targets: Vec<Target>, cx: &Context) -> Result<()> {
        if picks.is_empty() || targets.is_empty() {
            return Ok(());
        }
        let columns: Vec<usize> = targets.iter().map(|target| target.wanted.column).collect();
        let held_bytes = columns.iter().map(|&column| self.costs[column].held_bytes).sum::<f64>();
        let cost = Cost {
            held_bytes: held_bytes.max(self.decoder.stored_row_bytes()),
            ..self.costs[columns[0]]
        };
        let work = |picks: Picks, cx: Context| {
            let (decoder, targets, columns) =
                (self.decoder.clone(), targets.clone(), columns.clone());
            async move {
                let decoded = decoder.decode(&picks, &columns, &cx).await?;
                targets
                    .iter()
                    .zip(decoded)
                    .try_for_each(|(target, column)| target.output.put(&picks, column))
            }
        };
        cx.in_stretches(picks, cost, work).await
    }

    /// Decodes and keeps those of `blocks` that there is room for, or waits for whoever does.
    async fn keep(&self, blocks: &[usize], shelved: &[Shelved<'_>], cx: &Context) -> Result<()> {
        let start = |&block: &usize| {
            let claim = |(target, shelf): &Shelved<'_>| {
                let bytes =
                    self.costs[target.wanted.column].decoded_bytes * self.decoder.share(block);
                let bytes = (bytes as u64).saturating_sub(Shelf::<Column>::OVERHEAD_BYTES);
                Some((target.wanted.column, shelf.claim(block as u64, bytes, cx.cache())?))
            };
            let (columns, claims): (Vec<usize>, Vec<Claim<Column>>) =
                shelved.iter().filter_map(claim).unzip();
            if columns.is_empty() {
                return std::future::ready(Ok(())).boxed();
            }
            let (decoder, own) = (self.decoder.clone(), cx.clone());
            let task = cx.spawn(async move {
                let rows = Picks::from_runs([decoder.blocks().range(block)]);
                claims
                    .iter()
                    .zip(decoder.decode(&rows, &columns, &own).await?)
                    .for_each(|(claim, column)| claim.fulfil(column));
                Ok(())
            });
            task.boxed()
        };
        let at_once = cx.blocks_at_once(
            self.costs[shelved[0].0.wanted.column].band_bytes.max(self.decoder.stored_row_bytes()),
        );
        stream::iter(blocks).map(start).buffered(at_once).boxed().try_collect::<()>().await?;
        for (_, shelf) in shelved {
            for &block in blocks {
                shelf.settled(block as u64).await;
            }
        }
        Ok(())
    }

    async fn read_kept(&self, picks: &Picks, shelved: &[Shelved<'_>], cx: &Context) -> Result<()> {
        if shelved.is_empty() {
            return Ok(());
        }
        cx.recheck(self.decoder.store())?;
        let blocks = self.decoder.blocks();
        let is_kept =
            |block: usize| shelved.iter().all(|(_, shelf)| shelf.get(block as u64).is_some());
        let mut pieces = Vec::with_capacity(picks.len());
        for pick in picks.iter() {
            let mut slot = pick.slot;
            for (block, rows) in blocks.cut(pick.rows()) {
                let len = (rows.end - rows.start) as usize;
                pieces.push((Span { part: block, start: rows.start as usize, len }, slot));
                slot += len;
            }
        }
        let mut lacking: Vec<usize> =
            pieces.iter().map(|(span, _)| span.part).filter(|&block| !is_kept(block)).collect();
        lacking.sort_unstable();
        lacking.dedup();
        if !lacking.is_empty() {
            self.keep(&lacking, shelved, cx).await?;
            lacking.retain(|&block| !is_kept(block));
        }
        let (mut kept, mut rest, mut spans) =
            (Picks::default(), Picks::default(), Vec::with_capacity(pieces.len()));
        for (span, slot) in pieces {
            let first = blocks.range(span.part).start + span.start as u64;
            let is_kept = lacking.binary_search(&span.part).is_err();
            if is_kept { &mut kept } else { &mut rest }.push(first..first + span.len as u64, slot);
            spans.extend(is_kept.then_some(span));
        }
        let own: Vec<Span> =
            spans.iter().enumerate().map(|(part, span)| Span { part, ..*span }).collect();
        for (target, shelf) in shelved.iter().filter(|_| !spans.is_empty()) {
            let parts: Vec<&Column> =
                spans.iter().filter_map(|span| shelf.get(span.part as u64)).collect();
            target.output.put(&kept, interleave(&parts, &own, cx.buffers())?)?;
        }
        self.read_unkept(&rest, shelved.iter().map(|(target, _)| (*target).clone()).collect(), cx)
            .await
    }
}

impl ColumnReader for Decoded {
    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn rows(&self) -> u64 {
        self.decoder.blocks().total()
    }

    fn cost(&self, column: usize) -> Cost {
        self.costs[column]
    }

    fn describe(&self, column: usize, to: &mut Fingerprint) {
        self.decoder.describe(column, to);
    }

    fn read<'a>(
        &'a self,
        picks: &'a Picks,
        targets: &'a [Target],
        cx: &'a Context,
    ) -> BoxFuture<'a, Result<()>> {
        let (mut shelved, mut unkept) = (Vec::new(), Vec::new());
        for target in targets {
            let shelf = || {
                cx.cache()
                    .shelf(self.shelves[target.wanted.column], self.decoder.blocks().parts() as u64)
            };
            match target.wanted.keep.then(shelf).flatten() {
                Some(shelf) => shelved.push((target, shelf)),
                None => unkept.push(target.clone()),
            }
        }
        async move {
            try_join(self.read_kept(picks, &shelved, cx), self.read_unkept(picks, unkept, cx))
                .await
                .map(drop)
        }
        .boxed()
    }
}

/// The picked rows, in order, where `decode` gives any consecutive rows of one block.
pub(crate) async fn block_by_block<F: Future<Output = Result<Column>> + Send + 'static>(
    (blocks, block_bytes): (&Locator, f64),
    picks: &Picks,
    cx: &Context,
    decode: impl Fn(usize, Range<u64>) -> F + Send + Sync,
) -> Result<Column> {
    // For each block: its place among the parts, its wanted rows, and how many those are.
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
