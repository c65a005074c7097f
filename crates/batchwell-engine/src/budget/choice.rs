//! Which shuffle a budget affords.

use batchwell_order::{Order, mixing};

use super::{
    CACHE_SHARE_ALONE, Layout, MIXED_RUNS, WINDOW_SHARE, allow_for_peaks, decoded_bytes, suggest,
};
use crate::Cost;

/// More runs in a window add nothing to the mix, and delay the first batch.
const MOST_RUNS: u64 = 512;
/// Runs beyond these are added only to a window that is still small enough for the CPU's cache.
const AMPLE_RUNS: u64 = 128;
const SMALL_WINDOW_BYTES: f64 = 12.0 * 1024.0 * 1024.0;
const WELL_MIXED: f64 = 0.97;
/// To mix well, blocks are decoded up to this many times an epoch.
const MOST_DECODES_FOR_MIXING: u64 = 4;

fn mixed_runs(ranks: u64) -> u64 {
    // Ranks add to each other's mix, but less than runs in one window do, which are balanced.
    (2 * MIXED_RUNS).div_ceil(ranks + 1).max(8)
}

/// What `shuffle=True` means for these columns, and a warning if it does not mix well.
pub fn choose_order(
    costs: &[Cost],
    rows: u64,
    memory_bytes: u64,
    ranks: u64,
) -> (Order, Option<String>) {
    let memory = memory_bytes as f64;
    let costs = &allow_for_peaks(costs, Order::Exact);
    if Layout::without_windows(costs, rows, memory, true).is_some() {
        return (Order::Exact, None);
    }
    let layout = Layout::with_windows(costs, rows, memory);
    let runs = mixed_runs(ranks);
    let window = layout.rows_in_runs(runs);
    let easy = layout.easy_run(window, runs);
    let block =
        layout.dominant_column().filter(|cost| cost.encoded).map_or(1, |cost| cost.block_rows);
    let run = match window / runs {
        short if short >= easy => easy,
        short if short > 0 && short * MOST_DECODES_FOR_MIXING >= block => short,
        _ => block.min(window),
    };
    let small = (SMALL_WINDOW_BYTES / layout.buffered_bytes) as u64 / run;
    let mix = (layout.window_rows(run) / run).max(1).min(small.clamp(AMPLE_RUNS, MOST_RUNS)) * run;
    let order = Order::Blocks { rows: run, mix };
    let exact_factor = layout.decode_factor(1, layout.listed_rows());
    if block > 1 && exact_factor <= layout.decode_factor(run, mix) * 1.1 {
        return (Order::Exact, None);
    }
    if mix / run >= 2 * MIXED_RUNS {
        return (order, None);
    }
    let entropy = mixing::relative_entropy(rows, order, ranks);
    let warning = (entropy < WELL_MIXED).then(|| {
        let enough = (2 * MIXED_RUNS * block) as f64 * layout.row_bytes(block) / WINDOW_SHARE;
        format!(
            "shuffle=True mixes only {} runs of {run} rows at a time. If the rows are sorted by \
             class, a step has {:.0}% of an exact shuffle's label entropy. {} would mix them well",
            mix / run,
            100.0 * entropy,
            suggest(enough.min(decoded_bytes(costs) / CACHE_SHARE_ALONE)),
        )
    });
    (order, warning)
}
