//! The one way in which a reader gets decoded blocks: [`Context::blocks`].
//!
//! ```text
//! in memory? ── no ─▶ claimed by another task? ── no ─▶ claim ─▶ on disk? ── no ─▶ decode
//!     │ yes                   │ yes                                 │ yes            │
//!  deliver ◀──────────────── wait                                restore          cache
//! ```

mod caches;
mod disk;

use std::{mem::take, sync::Arc};

use batchwell_column::{Result, error};
use batchwell_store::Task;
pub use caches::{Caches, MemoryCache};
pub use disk::DiskBlocks;
use futures_util::future::{BoxFuture, join};

use crate::{Claim, Context, fetch::JOB_BYTES};

/// What a format knows about its blocks during one read. The engine decides which method each
/// wanted block goes through, and calls them on many threads at once.
pub trait BlockSource: Sized + Send + Sync + 'static {
    /// A decoded block, as the memory cache holds it.
    type Block: Send + Sync + 'static;
    /// What the reader wants from one block, such as which rows go to which slots.
    type Need: Send + Sync + 'static;

    /// The caches of the series that the needed block is in.
    fn caches(&self, need: &Self::Need) -> &Caches<Self::Block>;

    /// Meets `need` from a block that is in memory.
    fn deliver(&self, need: &Self::Need, block: &Self::Block, cx: &Context) -> Result<()>;

    /// Meets a need from the disk cache, and uses the claim if there is one. Returns false if the
    /// disk cache lacks the block. It is called only for a series that has a disk cache.
    fn restore(&self, _miss: &Miss<Self>, _disk: &DiskBlocks, _cx: &Context) -> Result<bool> {
        Ok(false)
    }

    /// Fetches and decodes blocks that no cache has. For each it meets the need, uses the claim if
    /// there is one, and writes the block to the series' disk cache if there is one.
    fn decode(self: Arc<Self>, misses: Vec<Miss<Self>>, cx: &Context) -> BoxFuture<'_, Result<()>>;
}

/// A block that a reader wants.
pub struct WantedBlock<N> {
    /// Its number in its series.
    pub number: u64,
    /// Its size once it is decoded.
    pub decoded_bytes: u64,
    /// About how many bytes meeting the need copies, which decides how the work is split.
    pub copied_bytes: u64,
    /// Whether it is worth caching in memory, if its series is cached there.
    pub is_worth_caching: bool,
    /// What the reader wants from it.
    pub need: N,
}

/// A wanted block that is not in memory.
pub struct Miss<S: BlockSource> {
    /// Its number in its series.
    pub number: u64,
    /// What the reader wants from it.
    pub need: S::Need,
    claim: Option<Box<Claim<S::Block>>>,
}

impl<S: BlockSource> Miss<S> {
    /// The right to cache the block in memory. Other tasks may be waiting for it to be used.
    pub fn claim(&self) -> Option<&Claim<S::Block>> {
        self.claim.as_deref()
    }
}

/// Work that reads no file, with about how many bytes it writes.
type Local<S> = (u64, Lookup<S>);

enum Lookup<S: BlockSource> {
    InMemory(u64, S::Need),
    OnDisk(Miss<S>),
}

impl Context {
    /// Meets the need of every wanted block, from memory, from the disk cache or by decoding it.
    /// Tasks that want one block at the same time decode it once, if it is cached.
    pub async fn blocks<S: BlockSource>(
        &self,
        source: &Arc<S>,
        wanted: Vec<WantedBlock<S::Need>>,
    ) -> Result<()> {
        // Blocks that other tasks are decoding come last, when they are most likely to be there.
        let elsewhere = self.round(source, wanted, true).await?;
        if elsewhere.is_empty() {
            return Ok(());
        }
        for block in &elsewhere {
            if let Some(slots) = source.caches(&block.need).slots() {
                slots.settled(block.number).await;
            }
        }
        // Where the other task gave up, waiting again would make all tasks decode the block in turn.
        self.round(source, elsewhere, false).await.map(drop)
    }

    /// Meets the needs. If it `may_wait`, it returns those whose blocks other tasks are decoding.
    async fn round<S: BlockSource>(
        &self,
        source: &Arc<S>,
        wanted: Vec<WantedBlock<S::Need>>,
        may_wait: bool,
    ) -> Result<Vec<WantedBlock<S::Need>>> {
        let (mut local, mut misses, mut elsewhere) = (Vec::new(), Vec::new(), Vec::new());
        for block in wanted {
            let (number, caches) = (block.number, source.caches(&block.need));
            if caches.get(number).is_some() {
                local.push((block.copied_bytes, Lookup::InMemory(number, block.need)));
                continue;
            }
            let slots = caches.slots().filter(|_| block.is_worth_caching);
            let claim = slots.and_then(|slots| slots.claim(number, block.decoded_bytes));
            if may_wait && claim.is_none() && slots.is_some_and(|slots| slots.is_claimed(number)) {
                elsewhere.push(block);
                continue;
            }
            let miss = Miss { number, need: block.need, claim: claim.map(Box::new) };
            match caches.disk() {
                Some(_) => local.push((block.decoded_bytes, Lookup::OnDisk(miss))),
                None => misses.push(miss),
            }
        }
        let decode = async |misses: Vec<Miss<S>>| match misses.is_empty() {
            true => Ok(()),
            false => source.clone().decode(misses, self).await,
        };
        let (decoded, not_on_disk) = join(decode(misses), self.look_up(source, local)).await;
        decoded?;
        decode(not_on_disk?).await.map(|()| elsewhere)
    }

    /// Serves blocks from memory and from the disk cache, and returns those that the disk lacks.
    async fn look_up<S: BlockSource>(
        &self,
        source: &Arc<S>,
        all: Vec<Local<S>>,
    ) -> Result<Vec<Miss<S>>> {
        let (mut tasks, mut job, mut job_bytes) = (Vec::new(), Vec::new(), 0u64);
        for (bytes, lookup) in all {
            job.push(lookup);
            job_bytes = job_bytes.saturating_add(bytes);
            if job_bytes >= JOB_BYTES {
                let (source, job, cx) = (source.clone(), take(&mut job), self.clone());
                tasks.push(self.spawn(async move { run_lookups(&*source, job, &cx) }));
                job_bytes = 0;
            }
        }
        let rest = run_lookups(&**source, job, self);
        Ok(Task::in_order(tasks).await?.into_iter().flatten().chain(rest?).collect())
    }
}

fn run_lookups<S: BlockSource>(
    source: &S,
    job: Vec<Lookup<S>>,
    cx: &Context,
) -> Result<Vec<Miss<S>>> {
    let mut lacking = Vec::new();
    if job.is_empty() {
        return Ok(lacking);
    }
    let gone = || error!(Internal, "a cache has gone");
    cx.decoding(|| {
        for lookup in job {
            match lookup {
                Lookup::InMemory(number, need) => {
                    source.deliver(
                        &need,
                        source.caches(&need).get(number).ok_or_else(gone)?,
                        cx,
                    )?;
                }
                Lookup::OnDisk(miss) => {
                    let disk = source.caches(&miss.need).disk().ok_or_else(gone)?;
                    if !source.restore(&miss, disk, cx)? {
                        lacking.push(miss);
                    }
                }
            }
        }
        Ok(lacking)
    })
}
