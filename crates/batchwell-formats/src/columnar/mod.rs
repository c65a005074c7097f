//! The reader for formats whose blocks decode to columns: text records, Parquet and Arrow.
//!
//! Each column of a block is cached on its own, so the cache's key is file, block and projection.

mod block_by_block;
mod record;
mod source;

use std::{collections::BTreeMap, sync::Arc};

use batchwell_column::{Column, Field, Result, Span, interleave};
use batchwell_engine::{
    BlockSeries, BoxFuture, Caches, ColumnOf, ColumnReader, Context, Cost, Fingerprint,
    MemoryCache, Picks, Reader, Target, WantedBlock,
};
use batchwell_order::Locator;
use batchwell_store::{Objects, OneObject, Store};
pub(crate) use block_by_block::block_by_block;
use futures_util::{FutureExt, future::try_join};
use source::{ColumnBlocks, Need};
pub(crate) use source::{Decode, Deliver};

/// What the allocations of a column take beside its values.
const COLUMN_OVERHEAD_BYTES: u64 = 192;
/// What a cached block takes beside its values.
pub(crate) const CACHED_OVERHEAD_BYTES: f64 =
    (BlockSeries::overhead_bytes::<Column>() + COLUMN_OVERHEAD_BYTES) as f64;

pub(crate) struct Decoded {
    decoder: Arc<dyn Decode>,
    file: Arc<dyn Objects>,
    fields: Vec<Field>,
    costs: Vec<Cost>,
    series: Vec<BlockSeries>,
}

/// Consecutive rows of one block, and the slot that the first goes to.
type Piece = (Span, usize);

fn cut_at_blocks(blocks: &Locator, picks: &Picks) -> Vec<Piece> {
    let mut pieces = Vec::with_capacity(picks.len());
    for pick in picks.iter() {
        let mut slot = pick.slot;
        for (block, rows) in blocks.cut(pick.rows()) {
            let len = (rows.end - rows.start) as usize;
            pieces.push((Span { part: block, start: rows.start as usize, len }, slot));
            slot += len;
        }
    }
    pieces
}

impl Decoded {
    pub(crate) fn columns(
        decoder: impl Decode,
        store: &Arc<dyn Store>,
        fields: Vec<Field>,
        costs: Vec<Cost>,
    ) -> Vec<ColumnOf> {
        let series =
            fields.iter().map(|_| BlockSeries::new(decoder.blocks().parts() as u64)).collect();
        let (decoder, file) = (Arc::new(decoder), OneObject::of(store.clone()));
        ColumnOf::all(&(Arc::new(Self { decoder, file, fields, costs, series }) as Reader))
    }

    fn with_disk_cache(
        &self,
        caches: Caches<Column>,
        target: &Target,
        cx: &Context,
    ) -> Result<Caches<Column>> {
        let column = target.wanted.column;
        if !self.decoder.is_worth_caching_on_disk() {
            return Ok(caches);
        }
        let Field { kind, is_json, .. } = &self.fields[column];
        let label = || format!("{} as {kind} {is_json}", self.decoder.stored_name(column));
        caches.on_disk(&*self.file, self.costs[column].band_bytes as u64, label, cx)
    }

    fn source(&self, targets: Vec<(Target, Caches<Column>)>, cx: &Context) -> Arc<ColumnBlocks> {
        let band_bytes = self.costs[targets[0].0.wanted.column].band_bytes;
        let at_once = cx.blocks_at_once(band_bytes.max(self.decoder.stored_row_bytes()));
        Arc::new(ColumnBlocks { decoder: self.decoder.clone(), targets, at_once })
    }

    /// Asks for one block of the `nth` target of `source`, and for `rows` of it to be delivered.
    fn wanted(
        &self,
        source: &ColumnBlocks,
        nth: usize,
        block: usize,
        rows: Picks,
    ) -> WantedBlock<Need> {
        let cost = &self.costs[source.targets[nth].0.wanted.column];
        let bytes = (cost.decoded_bytes * self.decoder.share(block)) as u64;
        WantedBlock {
            number: block as u64,
            decoded_bytes: bytes.saturating_sub(BlockSeries::overhead_bytes::<Column>()),
            copied_bytes: (cost.row_bytes * rows.rows() as f64) as u64,
            is_worth_caching: true,
            need: Need { target: nth, rows },
        }
    }

    /// Reads rows whose blocks will not stay in memory.
    async fn read_uncached(&self, picks: &Picks, targets: Vec<Target>, cx: &Context) -> Result<()> {
        if picks.is_empty() {
            return Ok(());
        }
        let (mut on_disk, mut direct) = (Vec::new(), Vec::new());
        for target in targets {
            match self.with_disk_cache(Caches::default(), &target, cx)? {
                caches if caches.disk().is_some() => on_disk.push((target, caches)),
                _ => direct.push(target),
            }
        }
        self.read_through_disk(picks, on_disk, cx).await?;
        self.decode_rows(picks, direct, cx).await
    }

    async fn read_through_disk(
        &self,
        picks: &Picks,
        targets: Vec<(Target, Caches<Column>)>,
        cx: &Context,
    ) -> Result<()> {
        if targets.is_empty() {
            return Ok(());
        }
        let mut by_block: BTreeMap<usize, Picks> = BTreeMap::new();
        for (Span { part, start, len }, slot) in cut_at_blocks(self.decoder.blocks(), picks) {
            by_block.entry(part).or_default().push(start as u64..(start + len) as u64, slot);
        }
        let (source, mut wanted) = (self.source(targets, cx), Vec::new());
        for (block, rows) in by_block {
            wanted.extend(
                (0..source.targets.len()).map(|nth| self.wanted(&source, nth, block, rows.clone())),
            );
        }
        cx.blocks(&source, wanted).await
    }

    /// Decodes only the picked rows, and no whole block.
    async fn decode_rows(&self, picks: &Picks, targets: Vec<Target>, cx: &Context) -> Result<()> {
        if targets.is_empty() {
            return Ok(());
        }
        let columns: Vec<usize> = targets.iter().map(|target| target.wanted.column).collect();
        let buffered_bytes: f64 =
            columns.iter().map(|&column| self.costs[column].buffered_bytes).sum();
        let cost = Cost {
            buffered_bytes: buffered_bytes.max(self.decoder.stored_row_bytes()),
            ..self.costs[columns[0]]
        };
        let deliver: Deliver = Arc::new(move |picks, decoded| {
            let mut each = targets.iter().zip(decoded);
            each.try_for_each(|(target, column)| target.output.put(picks, column))
        });
        let columns: Arc<[usize]> = columns.into();
        let work = |picks: Picks, cx: Context| {
            let (decoder, columns, deliver) =
                (self.decoder.clone(), columns.clone(), deliver.clone());
            async move { decoder.decode(&picks, &columns, &deliver, &cx).await }
        };
        cx.in_tasks(picks, cost, work).await
    }

    /// Caches the blocks under the picked rows, as far as there is room, and takes the rows from there.
    async fn read_cached(
        &self,
        picks: &Picks,
        mut targets: Vec<(Target, Caches<Column>)>,
        cx: &Context,
    ) -> Result<()> {
        if targets.is_empty() {
            return Ok(());
        }
        let blocks = self.decoder.blocks();
        let is_cached = |targets: &[(Target, Caches<Column>)], block: usize| {
            targets.iter().all(|(_, caches)| caches.get(block as u64).is_some())
        };
        let pieces = cut_at_blocks(blocks, picks);
        let mut lacking: Vec<usize> = pieces
            .iter()
            .map(|(span, _)| span.part)
            .filter(|&block| !is_cached(&targets, block))
            .collect();
        lacking.sort_unstable();
        lacking.dedup();
        if !lacking.is_empty() {
            for (target, caches) in &mut targets {
                *caches = self.with_disk_cache(std::mem::take(caches), target, cx)?;
            }
        }
        let source = self.source(targets, cx);
        if !lacking.is_empty() {
            let columns = |&block: &usize| (0..source.targets.len()).map(move |nth| (nth, block));
            let wanted = lacking
                .iter()
                .flat_map(columns)
                .map(|(nth, block)| self.wanted(&source, nth, block, Picks::default()));
            cx.blocks(&source, wanted.collect()).await?;
            lacking.retain(|&block| !is_cached(&source.targets, block));
        }
        let (mut cached, mut rest, mut spans) =
            (Picks::default(), Picks::default(), Vec::with_capacity(pieces.len()));
        for (span, slot) in pieces {
            let first = blocks.range(span.part).start + span.start as u64;
            let is_cached = lacking.binary_search(&span.part).is_err();
            if is_cached { &mut cached } else { &mut rest }
                .push(first..first + span.len as u64, slot);
            spans.extend(is_cached.then_some(span));
        }
        // One copy from all blocks at once costs far less than one from each.
        let own: Vec<Span> =
            spans.iter().enumerate().map(|(part, span)| Span { part, ..*span }).collect();
        for (target, caches) in source.targets.iter().filter(|_| !spans.is_empty()) {
            let parts: Vec<&Column> =
                spans.iter().filter_map(|span| caches.get(span.part as u64)).collect();
            target.output.put(&cached, interleave(&parts, &own, cx.buffers())?)?;
        }
        self.read_uncached(
            &rest,
            source.targets.iter().map(|(target, _)| target.clone()).collect(),
            cx,
        )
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

    fn bounds(&self, column: usize) -> Option<(i128, i128)> {
        self.decoder.bounds(column)
    }

    fn read<'a>(
        &'a self,
        picks: &'a Picks,
        targets: &'a [Target],
        cx: &'a Context,
    ) -> BoxFuture<'a, Result<()>> {
        async move {
            self.decoder.check_index()?;
            let kept = targets.iter().filter(|target| target.wanted.keep);
            let kept_bytes =
                kept.map(|target| self.costs[target.wanted.column].decoded_bytes).sum();
            let is_worth_caching = self.decoder.is_worth_caching(kept_bytes);
            let (mut cached, mut uncached) = (Vec::new(), Vec::new());
            for target in targets {
                let (series, mut caches) = (self.series[target.wanted.column], Caches::default());
                if target.wanted.keep && is_worth_caching {
                    caches = caches.in_memory(series, MemoryCache::Whole, &*self.file, cx)?;
                }
                match caches.is_in_memory() {
                    true => cached.push((target.clone(), caches)),
                    false => uncached.push(target.clone()),
                }
            }
            try_join(self.read_cached(picks, cached, cx), self.read_uncached(picks, uncached, cx))
                .await
                .map(drop)
        }
        .boxed()
    }
}
