//! How `memory_bytes` is spent.
//!
//! ```text
//! | window 1/4 | window 1/4 | cached blocks 5/16 | batches ahead 1/8 | reads 1/16 |
//! ```
//!
//! Without windows, their half goes to cached blocks too.

mod choice;
mod plan;

use batchwell_column::text;
use batchwell_order::Order;
pub use choice::choose_order;
pub use plan::Plan;

use crate::{Cost, Dictionaries};

const WINDOW_SHARE: f64 = 1.0 / 4.0;
const AHEAD_SHARE: f64 = 1.0 / 8.0;
const IN_FLIGHT_SHARE: f64 = 1.0 / 16.0;
const CACHE_SHARE_ALONE: f64 = 1.0 - AHEAD_SHARE - IN_FLIGHT_SHARE;
const CACHE_SHARE_BESIDE_WINDOWS: f64 = CACHE_SHARE_ALONE - 2.0 * WINDOW_SHARE;

/// Runs that one step must draw from to be well mixed: 48 give 98.5% of an exact shuffle's entropy.
const MIXED_RUNS: u64 = 48;
/// Shorter runs cost more in reads and bookkeeping than in bytes.
const RUN_BYTES: f64 = 64.0 * 1024.0;
/// The bookkeeping for a row that is listed on its own, in the order and in a reader.
const LISTED_ROW_BYTES: f64 = 128.0;

/// The columns as a budget sees them.
struct Layout {
    rows: u64,
    memory: f64,
    /// What one shuffle window may take.
    window_bytes: f64,
    /// Whether each column is cached in the block cache.
    cached: Vec<bool>,
    buffered_bytes: f64,
    halo_bytes: f64,
    /// The columns that are not cached, and cost anything to read.
    streamed: Vec<Cost>,
}

impl Layout {
    /// Keeps the smallest of the columns that are `worth_keeping`, while they fit in `share`.
    fn new(
        costs: &[Cost],
        rows: u64,
        memory: f64,
        share: f64,
        worth: impl Fn(&Cost) -> bool,
    ) -> Self {
        let mut by_size: Vec<usize> =
            (0..costs.len()).filter(|&c| costs[c].is_scattered || worth(&costs[c])).collect();
        by_size.sort_by(|&a, &b| costs[a].decoded_bytes.total_cmp(&costs[b].decoded_bytes));
        let mut cached = vec![false; costs.len()];
        let mut room = memory * share - costs.iter().map(|cost| cost.lookup_bytes).sum::<f64>();
        for column in by_size {
            room -= costs[column].decoded_bytes - costs[column].lookup_bytes;
            cached[column] = room >= 0.0;
        }
        let streamed = costs
            .iter()
            .zip(&cached)
            .filter(|(c, cached)| !**cached && c.decoded_bytes > 0.0 && !c.is_scattered);
        Self {
            rows,
            memory,
            window_bytes: memory * WINDOW_SHARE,
            buffered_bytes: costs.iter().map(|cost| cost.buffered_bytes).sum::<f64>().max(16.0),
            halo_bytes: costs.iter().map(|cost| cost.halo_bytes).sum(),
            streamed: streamed.map(|(cost, _)| *cost).collect(),
            cached,
        }
    }

    /// The layout in which each batch is read on its own, if that wastes nothing.
    fn without_windows(costs: &[Cost], rows: u64, memory: f64, keep_raw: bool) -> Option<Self> {
        let worth = |cost: &Cost| cost.encoded || keep_raw;
        let all = Self::new(costs, rows, memory, CACHE_SHARE_ALONE, worth);
        let needy = |cost: &Cost| cost.block_rows > 1 && worth(cost);
        let some = || Self::new(costs, rows, memory, CACHE_SHARE_ALONE, needy);
        let is_direct = |layout: &Self| layout.streamed.iter().all(|cost| cost.block_rows == 1);
        Some(all).filter(is_direct).or_else(|| Some(some()).filter(is_direct))
    }

    fn with_windows(costs: &[Cost], rows: u64, memory: f64) -> Self {
        Self::new(costs, rows, memory, CACHE_SHARE_BESIDE_WINDOWS, |cost| cost.encoded)
    }

    /// What a row takes in a window, where rows come in runs of `run`.
    fn row_bytes(&self, run: u64) -> f64 {
        self.buffered_bytes + self.halo_bytes / run as f64
    }

    /// The rows that a window holds, where they come in runs of `run`.
    fn window_rows(&self, run: u64) -> u64 {
        ((self.window_bytes / self.row_bytes(run)) as u64).max(1)
    }

    /// The rows that a window holds, where each is listed on its own.
    fn listed_rows(&self) -> u64 {
        ((self.window_bytes / (self.row_bytes(1) + LISTED_ROW_BYTES)) as u64).max(1)
    }

    /// The rows that a window holds, where they come in `runs` runs.
    fn rows_in_runs(&self, runs: u64) -> u64 {
        let room = self.window_bytes - runs as f64 * self.halo_bytes;
        ((room / self.buffered_bytes) as u64).max(self.window_rows(1))
    }

    /// The streamed column whose blocks decide the length of a run: the one with the most rows in
    /// a block, of those that are large enough to matter.
    fn dominant_column(&self) -> Option<&Cost> {
        let total: f64 = self.streamed.iter().map(|cost| cost.decoded_bytes).sum();
        let least = total / (4 * self.streamed.len()) as f64;
        let large = self.streamed.iter().filter(|cost| cost.decoded_bytes >= least);
        large.max_by_key(|cost| (cost.encoded, cost.block_rows))
    }

    /// How many times over the streamed columns are decoded, when rows come in runs of `run` and
    /// `window` of them are read together.
    fn decode_factor(&self, run: u64, window: u64) -> f64 {
        let windows = self.rows.div_ceil(window).max(1) as f64;
        let factor = |cost: &Cost| {
            if !cost.encoded && run >= window {
                return 1.0;
            }
            let fits = cost.aligned
                && (run.is_multiple_of(cost.block_rows) || cost.block_rows.is_multiple_of(run));
            let runs_in_block = cost.block_rows as f64 / run as f64;
            let visits = if fits { runs_in_block.max(1.0) } else { runs_in_block + 1.0 };
            if cost.encoded {
                // The number of windows that a block's visits fall into.
                return windows * (1.0 - (1.0 - 1.0 / windows).powf(visits));
            }
            // Short gaps between a window's runs are read too. Their lengths are exponential.
            let short = (cost.block_rows - 1) as f64 / (run as f64 * (windows - 1.0)).max(1.0);
            1.0 + (windows - 1.0) * (1.0 - (-short).exp() * (1.0 + short))
        };
        let total: f64 = self.streamed.iter().map(|cost| cost.decoded_bytes).sum();
        let dictionaries: f64 = self.streamed.iter().map(|cost| cost.dictionaries.bytes).sum();
        let uncached = (1.0 - self.memory * CACHE_SHARE_BESIDE_WINDOWS / dictionaries).max(0.0);
        let work = |cost: &Cost| {
            let Dictionaries { count, bytes, row_share } = cost.dictionaries;
            // A window reads each dictionary that one of its runs needs.
            let chance = (row_share / count.max(1) as f64 + run as f64 / self.rows as f64).min(1.0);
            let reads = windows * (1.0 - (1.0 - chance).powf(window as f64 / run as f64));
            (cost.decoded_bytes - bytes) * factor(cost) + bytes * uncached * (reads - 1.0).max(0.0)
        };
        let work: f64 = self.streamed.iter().map(work).sum();
        if total > dictionaries { work / (total - dictionaries) } else { 1.0 }
    }

    /// The length of a run that wastes little decoding, in a window with room for `runs` of them.
    fn easy_run(&self, window: u64, runs: u64) -> u64 {
        let bytes: f64 = self.streamed.iter().map(|cost| cost.buffered_bytes).sum();
        let efficient = ((RUN_BYTES / bytes.max(1.0)) as u64).min(window / (4 * runs)).max(1);
        match self.dominant_column() {
            Some(cost) if cost.encoded && cost.aligned => {
                efficient.next_multiple_of(cost.block_rows)
            }
            Some(cost) if cost.encoded => {
                let block = cost.block_rows;
                (window / runs).clamp(2 * block, 32 * block).max(efficient)
            }
            Some(cost) => efficient.max(cost.block_rows.min(window / runs)),
            None => efficient,
        }
    }
}

/// Sizes that hold where long rows lie together. In order, a window may have nothing else; in a
/// shuffle it has a sample of runs, and the allowance is about two standard deviations of that.
fn allow_for_peaks(costs: &[Cost], order: Order) -> Vec<Cost> {
    let allowing = |cost: &Cost| {
        let spread = 2.0 * ((cost.peak - 1.25).max(0.0) / MIXED_RUNS as f64).sqrt();
        let factor = if order == Order::Sequential { cost.peak } else { 1.0 + spread };
        Cost {
            row_bytes: cost.row_bytes * factor,
            buffered_bytes: cost.buffered_bytes * factor,
            ..*cost
        }
    };
    costs.iter().map(allowing).collect()
}

fn decoded_bytes(costs: &[Cost]) -> f64 {
    costs.iter().map(|cost| cost.decoded_bytes).sum()
}

/// A budget of at least `bytes`, as an argument to pass.
fn suggest(bytes: f64) -> String {
    let power = (bytes.ceil() as u64).max(1).next_power_of_two();
    format!("memory_bytes={power} ({})", text::bytes(power))
}
