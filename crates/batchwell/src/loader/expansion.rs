//! Loaders whose rows are only seeds, from which each batch is grown.

use std::sync::Arc;

use batchwell_column::Result;
use batchwell_engine::{Batch, BoxFuture, Context, Plan};
use batchwell_store::Store;

/// The seeds are read within `memory_bytes` divided by this.
pub(crate) const SEED_SHARE: u64 = 8;

/// Grows batches from seeds.
pub(crate) trait Expansion: Send + Sync + 'static {
    /// The batch for `seeds`. Nothing but they and `random` decides it.
    fn expand<'a>(
        &'a self,
        seeds: Batch,
        random: u64,
        cx: &'a Context,
    ) -> BoxFuture<'a, Result<Batch>>;

    /// Adds what grown batches need to the plan for the seeds.
    fn make_room(&self, plan: &mut Plan, threads: usize);

    /// A digest of the data that it reads.
    fn fingerprint(&self) -> Result<u128>;

    /// How far from the seeds it goes.
    fn hops(&self) -> usize;

    /// The files that it reads.
    fn stores(&self) -> Vec<Arc<dyn Store>>;

    /// What the user should know.
    fn warnings(&self) -> Vec<String>;
}
