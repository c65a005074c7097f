//! Claiming, waiting and caching in [`Context::blocks`].

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use batchwell_column::{Result, error};
use batchwell_engine::*;
use batchwell_store::{MemoryStore, OneObject, block_on};
use futures_channel::oneshot;
use futures_util::FutureExt;

const BLOCKS: u64 = 50;

/// Block `n` decodes to `n * n`, once `gate` lets it.
struct Squares {
    caches: Caches<u64>,
    gate: Mutex<Option<oneshot::Receiver<bool>>>,
    decoded: AtomicU64,
    sum: AtomicU64,
}

impl BlockSource for Squares {
    type Block = u64;
    type Need = ();

    fn caches(&self, (): &()) -> &Caches<u64> {
        &self.caches
    }

    fn deliver(&self, (): &(), block: &u64, _: &Context) -> Result<()> {
        self.sum.fetch_add(*block, Relaxed);
        Ok(())
    }

    fn decode(self: Arc<Self>, misses: Vec<Miss<Self>>, cx: &Context) -> BoxFuture<'_, Result<()>> {
        let gate = self.gate.lock().unwrap().take();
        async move {
            if let Some(gate) = gate
                && !gate.await.unwrap()
            {
                return Err(error!(Io, "the read failed"));
            }
            misses.iter().try_for_each(|miss| {
                self.decoded.fetch_add(1, Relaxed);
                miss.claim().inspect(|claim| claim.keep(miss.number * miss.number));
                self.deliver(&(), &(miss.number * miss.number), cx)
            })
        }
        .boxed()
    }
}

/// Starts a second read of every block while a first is under way, and then lets the first succeed
/// or fail. Returns how many blocks the second decoded.
fn decoded_by_second_read(cache_bytes: u64, first_succeeds: bool) -> u64 {
    let cache = Arc::new(BlockCache::new(cache_bytes));
    let runtime = Runtime::new(Resources { cache, ..Resources::transient(2) });
    let (cx, series) = (runtime.context(), BlockSeries::new(BLOCKS));
    let file = OneObject::of(Arc::new(MemoryStore::new("squares", Vec::new())));
    let (outcome, gate) = oneshot::channel();
    let [first, second] = [Some(gate), None].map(|gate| {
        let caches = Caches::default().in_memory(series, MemoryCache::Whole, &*file, cx).unwrap();
        Arc::new(Squares { caches, gate: gate.into(), decoded: 0.into(), sum: 0.into() })
    });
    let block = |number| WantedBlock {
        number,
        decoded_bytes: 1000,
        copied_bytes: 8,
        is_worth_caching: true,
        need: (),
    };
    let [mut first_read, mut second_read] =
        [&first, &second].map(|source| cx.blocks(source, (0..BLOCKS).map(block).collect()).boxed());
    assert!((&mut first_read).now_or_never().is_none());
    let early = (&mut second_read).now_or_never();
    assert_eq!(early.is_some(), cache_bytes == 0, "it waits only for blocks that will be cached");

    outcome.send(first_succeeds).unwrap();
    assert_eq!(block_on(first_read).is_ok(), first_succeeds);
    early.unwrap_or_else(|| block_on(second_read)).unwrap();
    assert_eq!(second.sum.load(Relaxed), (0..BLOCKS).map(|number| number * number).sum::<u64>());
    second.decoded.load(Relaxed)
}

#[test]
fn a_block_that_another_task_is_decoding_is_not_decoded_again() {
    assert_eq!(decoded_by_second_read(1 << 20, true), 0);
}

#[test]
fn a_waiting_task_decodes_what_a_failed_one_claimed() {
    assert_eq!(decoded_by_second_read(1 << 20, false), BLOCKS);
}

#[test]
fn blocks_that_do_not_fit_are_decoded_for_each_read() {
    assert_eq!(decoded_by_second_read(0, true), BLOCKS);
    // Ten blocks fit, with their overhead.
    assert_eq!(decoded_by_second_read(11_500, true), BLOCKS - 10);
}
