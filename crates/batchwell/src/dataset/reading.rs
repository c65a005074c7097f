//! Reads outside a loader.

use std::sync::{Arc, Mutex, PoisonError};

use batchwell_column::{Column, Result};
use batchwell_engine::{
    BlockCache, Picks, Reader, Resources, Runtime, Wanted, check_fit, read_columns,
};
use batchwell_store::{PerProcess, block_on, default_threads};

/// Enough that row-by-row access decodes a chunk once, and little beside a loader's budget.
const CACHE_BYTES: u64 = 64 << 20;

struct Local {
    threads: usize,
    cache: Mutex<Arc<BlockCache>>,
}

/// Blocks that recent calls decoded. Threads and descriptors last for one call.
#[derive(Default)]
pub(crate) struct Reading(PerProcess<Local>);

impl Reading {
    pub(crate) fn read(&self, reader: &Reader, picks: &Picks) -> Result<Vec<Column>> {
        check_fit(&**reader, picks.rows() as u64)?;
        let empty = || Arc::new(BlockCache::new(CACHE_BYTES));
        let local = self.0.get_or(|| Local { threads: default_threads(), cache: empty().into() });
        let cache = {
            let mut cache = local.cache.lock().unwrap_or_else(PoisonError::into_inner);
            if cache.is_full() {
                *cache = empty();
            }
            cache.clone()
        };
        let wanted = |column| {
            let cost = reader.cost(column);
            // Blocks that this call uses up are not worth keeping.
            let leaves_rows = picks.rows() as u64 / 2 < picks.len() as u64 * cost.block_rows;
            Wanted {
                column,
                keep: cost.encoded && (cost.is_scattered || cost.block_rows > 1 && leaves_rows),
            }
        };
        let wanted: Vec<Wanted> = (0..reader.fields().len()).map(wanted).collect();
        let runtime = Runtime::new(Resources {
            cache,
            recheck: true,
            most_skipped_bytes: Resources::SKIPPED_AT_RANDOM,
            ..Resources::transient(local.threads)
        });
        block_on(read_columns(&**reader, picks, &wanted, runtime.context()))
    }
}
