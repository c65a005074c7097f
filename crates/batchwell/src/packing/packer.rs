//! Packing a column in segments, several at once, within a budget.

use std::collections::VecDeque;

use batchwell_column::{Column, Result, packed::Draft};
use batchwell_engine::{Reader, Scanner};
use batchwell_store::{Task, Threads, block_on, default_threads};

/// Larger segments share their dictionary among more rows, and gain little beyond this.
const SEGMENT_BYTES: u64 = 64 << 20;
/// What packing a segment takes, over its size: its strings, its codes, and the best form so far.
const WORKING_FACTOR: u64 = 3;

/// Gives `take` each encoded segment in order, and `see` each stretch of rows with its first.
///
/// Where segments end depends on the strings and the budget alone.
pub(crate) fn pack(
    reader: &Reader,
    memory_bytes: u64,
    mut see: impl FnMut(u64, &Column),
    mut take: impl FnMut(Vec<u8>) -> Result<()>,
) -> Result<()> {
    let segment_bytes = (memory_bytes / (4 * WORKING_FACTOR)).min(SEGMENT_BYTES);
    let at_once = ((memory_bytes / (segment_bytes * WORKING_FACTOR).max(1)).saturating_sub(1)
        as usize)
        .clamp(1, default_threads());
    let (threads, mut draft, mut running) = (
        Threads::new("batchwell-pack", at_once),
        Draft::default(),
        VecDeque::<Task<Vec<u8>>>::new(),
    );
    let mut start = |draft: Draft, running: &mut VecDeque<Task<_>>, most: usize| {
        running.extend(
            (!draft.is_empty()).then(|| threads.spawner().spawn(0, async move { draft.encode() })),
        );
        running
            .drain(..running.len().saturating_sub(most))
            .try_for_each(|task| take(block_on(task)?))
    };
    Scanner::each(reader, |first, rows| {
        see(first, &rows);
        for (row, text) in rows.strings()?.iter().enumerate() {
            draft.push(
                Some(text)
                    .filter(|_| rows.missing.as_ref().is_none_or(|mask| mask.bytes()[row] == 0)),
            )?;
            if draft.is_full(segment_bytes as usize) {
                start(std::mem::take(&mut draft), &mut running, at_once)?;
            }
        }
        Ok(())
    })?;
    start(draft, &mut running, 0)
}
