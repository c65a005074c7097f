//! Cutting a large read into tasks, for readers that work on rows after reading them.

use std::future::Future;

use batchwell_column::Result;
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::{Context, Cost, Pick, Picks};

/// Small enough that a task's rows are still in the CPU's cache when it works on them.
const TASK_BYTES: f64 = 1024.0 * 1024.0;
/// Up to this size one task does it all, which spares a batch the copy that joins its parts.
const UNCUT_BYTES: f64 = 8.0 * TASK_BYTES;
/// A cut inside a block has it decoded twice, so such cuts are at least this many blocks apart.
const LEAST_BLOCKS: u64 = 16;
/// In a compressed stream, the task after a cut can often go on with the decoder of the one before.
const LEAST_STREAM_BLOCKS: u64 = 2;
const TASKS_AT_ONCE: usize = 128;

/// Groups `picks` by where they are in the file, each group with about `rows` rows.
fn cut(picks: &Picks, rows: u64, source: Cost) -> Vec<Picks> {
    let block_rows = if source.encoded { source.block_rows } else { 1 };
    let blocks = source.unpacked_block_rows.map_or(LEAST_BLOCKS, |_| LEAST_STREAM_BLOCKS);
    let mut sorted: Vec<Pick> = picks.to_vec();
    sorted.sort_unstable_by_key(|pick| pick.row);
    let longest = if block_rows > 1 { rows.max(blocks * block_rows) } else { rows };
    let (mut groups, mut end) = (vec![Picks::default()], 0);
    for mut pick in sorted {
        while pick.len > 0 {
            let filled = groups[groups.len() - 1].rows() as u64;
            if filled >= longest || filled >= rows && pick.row + 1 >= end + block_rows {
                groups.push(Picks::default());
                continue;
            }
            let len = pick.len.min((longest - filled) as usize);
            end = pick.row + len as u64;
            groups.last_mut().into_iter().for_each(|group| group.push(pick.row..end, pick.slot));
            pick = Pick { row: end, len: pick.len - len, slot: pick.slot + len };
        }
    }
    groups
}

impl Context {
    /// Calls `work` on groups of `picks` that share few blocks, in parallel. Only a few run at one
    /// time, so that what they read and have not yet reduced stays small.
    pub async fn in_tasks<F: Future<Output = Result<()>> + Send + 'static>(
        &self,
        picks: &Picks,
        source: Cost,
        work: impl Fn(Picks, Context) -> F + Send + Sync,
    ) -> Result<()> {
        if self.has_permit {
            return work(picks.clone(), self.clone()).await;
        }
        let start = |picks| {
            let (shared, mut cx) = (self.shared.clone(), self.clone());
            cx.has_permit = true;
            let work = work(picks, cx);
            async move {
                let _permit = shared.task_permits.acquire().await;
                work.await
            }
        };
        let resources = &self.shared.resources;
        let affordable = resources.in_flight_bytes as f64 / resources.threads as f64;
        if picks.rows() as f64 * source.buffered_bytes <= UNCUT_BYTES.min(affordable) {
            return start(picks.clone()).await;
        }
        let rows = ((TASK_BYTES.min(affordable) / source.buffered_bytes) as u64).max(1);
        let groups = cut(picks, rows, source);
        let tasks = stream::iter(groups).map(|group| self.spawn(start(group)));
        tasks.buffered(TASKS_AT_ONCE).try_collect().await
    }
}
