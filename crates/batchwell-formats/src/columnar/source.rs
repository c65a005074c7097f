//! The blocks of a columnar file, as the engine's block cache sees them.

use std::sync::Arc;

use batchwell_column::{Column, Result, Span, interleave};
use batchwell_engine::{
    BlockSource, BoxFuture, Caches, Context, DiskBlocks, Fingerprint, Miss, Pick, Picks, Target,
};
use batchwell_order::Locator;
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};

use super::record;

/// What a format implements to be read by [`Decoded`](super::Decoded).
pub(crate) trait Decode: Send + Sync + 'static {
    /// The rows of each block.
    fn blocks(&self) -> &Locator;

    /// Roughly the fraction of the decoded bytes that is in this block.
    fn share(&self, block: usize) -> f64;

    /// What a row takes in memory while it is being decoded, if that is more than afterwards.
    fn stored_row_bytes(&self) -> f64 {
        0.0
    }

    /// Whether reading a decoded block from a disk is likely to be faster than decoding it again.
    fn is_worth_caching_on_disk(&self) -> bool;

    /// As [`batchwell_engine::ColumnReader::bounds`].
    fn bounds(&self, _column: usize) -> Option<(i128, i128)> {
        None
    }

    /// Text that tells a column from every other in the file.
    fn stored_name(&self, column: usize) -> String;

    /// The picked rows, in order, of some columns. They may be cached, so their memory is not pooled.
    fn decode<'a>(
        self: Arc<Self>,
        picks: &'a Picks,
        columns: &'a [usize],
        cx: &'a Context,
    ) -> BoxFuture<'a, Result<Vec<Column>>>;

    fn describe(&self, column: usize, to: &mut Fingerprint);
}

/// One read of whole blocks.
pub(super) struct ColumnBlocks {
    pub(super) decoder: Arc<dyn Decode>,
    pub(super) targets: Vec<(Target, Caches<Column>)>,
    /// The most blocks that are decoded at the same time.
    pub(super) at_once: usize,
}

/// What one target wants from a block.
pub(super) struct Need {
    pub(super) target: usize,
    /// Rows, counted from the start of the block. With none, the block is wanted only for the cache.
    pub(super) rows: Picks,
}

impl ColumnBlocks {
    fn is_needed(miss: &Miss<Self>) -> bool {
        miss.claim().is_some() || !miss.need.rows.is_empty()
    }

    fn receive(&self, miss: &Miss<Self>, block: Column, cx: &Context) -> Result<()> {
        self.deliver(&miss.need, &block, cx)?;
        if let Some(claim) = miss.claim() {
            claim.keep(block);
        }
        Ok(())
    }

    /// Decodes the missing columns of one block together, since text is parsed once for all of them.
    async fn decode_block(self: Arc<Self>, misses: Vec<Miss<Self>>, cx: Context) -> Result<()> {
        let rows = Picks::from_runs([self.decoder.blocks().range(misses[0].number as usize)]);
        let columns: Vec<usize> =
            misses.iter().map(|miss| self.targets[miss.need.target].0.wanted.column).collect();
        for (miss, block) in
            misses.iter().zip(self.decoder.clone().decode(&rows, &columns, &cx).await?)
        {
            if let Some(disk) = self.caches(&miss.need).disk() {
                disk.write_record(miss.number, |bytes| record::encode(&block, bytes))?;
            }
            self.receive(miss, block, &cx)?;
        }
        Ok(())
    }
}

impl BlockSource for ColumnBlocks {
    type Block = Column;
    type Need = Need;

    fn caches(&self, need: &Need) -> &Caches<Column> {
        &self.targets[need.target].1
    }

    fn deliver(&self, need: &Need, block: &Column, cx: &Context) -> Result<()> {
        if need.rows.is_empty() {
            return Ok(());
        }
        let span = |pick: &Pick| Span { part: 0, start: pick.row as usize, len: pick.len };
        let spans: Vec<Span> = need.rows.iter().map(span).collect();
        self.targets[need.target]
            .0
            .output
            .put(&need.rows, interleave(&[block], &spans, cx.buffers())?)
    }

    fn restore(&self, miss: &Miss<Self>, disk: &DiskBlocks, cx: &Context) -> Result<bool> {
        if !Self::is_needed(miss) {
            return Ok(true);
        }
        match disk.read_record(miss.number, record::decode)? {
            Some(block) => self.receive(miss, block, cx).map(|()| true),
            None => Ok(false),
        }
    }

    fn decode(self: Arc<Self>, misses: Vec<Miss<Self>>, cx: &Context) -> BoxFuture<'_, Result<()>> {
        let mut by_block: Vec<Vec<Miss<Self>>> = Vec::new();
        for miss in misses.into_iter().filter(Self::is_needed) {
            match by_block.last_mut().filter(|last| last[0].number == miss.number) {
                Some(last) => last.push(miss),
                None => by_block.push(vec![miss]),
            }
        }
        let at_once = self.at_once;
        let start = move |misses| cx.spawn(self.clone().decode_block(misses, cx.clone()));
        stream::iter(by_block).map(start).buffered(at_once).try_collect().boxed()
    }
}
