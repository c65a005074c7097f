//! The blocks of a columnar file, as the engine's block cache sees them.

use std::sync::{Arc, Mutex, PoisonError};

use batchwell_column::{Buffers, Column, Reason, Result, Span, ensure, interleave};
use batchwell_engine::{
    BlockSource, BoxFuture, Caches, Context, DiskBlocks, Fingerprint, Miss, Pick, Picks, Target,
};
use batchwell_order::Locator;
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};

use super::record;

/// Takes some decoded rows of every wanted column, for the slots of the picks.
pub(crate) type Deliver = Arc<dyn Fn(&Picks, Vec<Column>) -> Result<()> + Send + Sync>;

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

    /// Whether blocks are worth keeping in memory, where the wanted columns of all take `decoded_bytes`.
    fn is_worth_caching(&self, _decoded_bytes: f64) -> bool {
        true
    }

    /// Fails if the index can no longer be read.
    fn check_index(&self) -> Result<()> {
        Ok(())
    }

    /// As [`batchwell_engine::ColumnReader::bounds`].
    fn bounds(&self, _column: usize) -> Option<(i128, i128)> {
        None
    }

    /// Text that tells a column from every other in the file.
    fn stored_name(&self, column: usize) -> String;

    /// Delivers the picked rows of some columns, in pieces that stay small however long the rows are.
    /// The pieces of one block come in order. They may be cached, so their memory is not pooled.
    fn decode<'a>(
        self: Arc<Self>,
        picks: &'a Picks,
        columns: &'a [usize],
        deliver: &'a Deliver,
        cx: &'a Context,
    ) -> BoxFuture<'a, Result<()>>;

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

fn cached_bytes(block: &Column) -> u64 {
    let mask = block.missing.as_ref().map_or(0, |mask| mask.bytes().len());
    (block.values.bytes() + mask) as u64 + super::COLUMN_OVERHEAD_BYTES
}

impl ColumnBlocks {
    fn is_needed(miss: &Miss<Self>) -> bool {
        miss.claim().is_some() || !miss.need.rows.is_empty()
    }

    fn receive(&self, miss: &Miss<Self>, block: Column, cx: &Context) -> Result<()> {
        self.deliver(&miss.need, &block, cx)?;
        if let Some(claim) = miss.claim() {
            let bytes = cached_bytes(&block);
            claim.keep_if_fits(block, bytes);
        }
        Ok(())
    }

    /// Decodes the missing columns of one block together, since text is parsed once for all of them.
    async fn decode_block(self: Arc<Self>, misses: Vec<Miss<Self>>, cx: Context) -> Result<()> {
        let rows = Picks::from_runs([self.decoder.blocks().range(misses[0].number as usize)]);
        let columns: Vec<usize> =
            misses.iter().map(|miss| self.targets[miss.need.target].0.wanted.column).collect();
        let (misses, pieces) = (Arc::new(misses), Arc::new(Mutex::new(Vec::<Vec<Column>>::new())));
        let (own_misses, own_pieces) = (misses.clone(), pieces.clone());
        let collect: Deliver = Arc::new(move |_, columns| {
            let mut pieces = own_pieces.lock().unwrap_or_else(PoisonError::into_inner);
            pieces.resize_with(columns.len(), Vec::new);
            for ((miss, pieces), piece) in own_misses.iter().zip(&mut *pieces).zip(columns) {
                pieces.push(piece);
                // A block that is wanted only for the cache is given up as soon as it outgrows it.
                let claim = miss.claim().filter(|_| miss.need.rows.is_empty() && pieces.len() > 1);
                let fits =
                    claim.is_none_or(|claim| claim.grow_to(pieces.iter().map(cached_bytes).sum()));
                ensure!(fits, Memory, reason = OverBudget, "a block does not fit the cache");
            }
            Ok(())
        });
        match self.decoder.clone().decode(&rows, &columns, &collect, &cx).await {
            Err(failure)
                if failure.reason() == Some(Reason::OverBudget)
                    && misses.iter().all(|miss| miss.need.rows.is_empty()) =>
            {
                return Ok(());
            }
            outcome => outcome?,
        }
        let pieces = std::mem::take(&mut *pieces.lock().unwrap_or_else(PoisonError::into_inner));
        for (miss, pieces) in misses.iter().zip(pieces) {
            let block = Column::concatenate(pieces, &Buffers::unpooled())?;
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
