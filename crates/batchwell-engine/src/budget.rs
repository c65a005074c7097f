//! How `memory_bytes` is spent, and which shuffle it affords.
//!
//! ```text
//! | window 1/4 | window 1/4 | kept blocks 5/16 | batches ahead 1/8 | reads 1/16 |
//! ```
//!
//! Without windows, their half goes to kept blocks too.

use batchwell_column::text;
use batchwell_order::{Order, mixing};

use crate::Cost;

const WINDOW_SHARE: f64 = 1.0 / 4.0;
const AHEAD_SHARE: f64 = 1.0 / 8.0;
const IN_FLIGHT_SHARE: f64 = 1.0 / 16.0;
const CACHE_SHARE_ALONE: f64 = 1.0 - AHEAD_SHARE - IN_FLIGHT_SHARE;
const CACHE_SHARE_BESIDE_WINDOWS: f64 = CACHE_SHARE_ALONE - 2.0 * WINDOW_SHARE;

/// Runs that one step must draw from to be well mixed: 48 give 98.5% of an exact shuffle's entropy.
const MIXED_RUNS: u64 = 48;
/// More runs in a window add nothing to the mix, and delay the first batch.
const MOST_RUNS: u64 = 512;
/// Runs beyond these are added only to a window that is still small enough for the CPU's cache.
const AMPLE_RUNS: u64 = 128;
const SMALL_WINDOW_BYTES: f64 = 12.0 * 1024.0 * 1024.0;
const WELL_MIXED: f64 = 0.97;
/// Shorter runs cost more in reads and bookkeeping than in bytes.
const RUN_BYTES: f64 = 64.0 * 1024.0;
/// To mix well, blocks are decoded up to this many times an epoch.
const MOST_DECODES_FOR_MIXING: u64 = 4;
/// Decoding this many times over is worth a warning.
const NOTABLE_FACTOR: f64 = 1.75;
/// The bookkeeping for a row that is listed on its own, in the order and in a reader.
const LISTED_ROW_BYTES: f64 = 128.0;
/// Small batches cross from the loader's threads to the caller in bundles of this size.
const BUNDLE_BYTES: f64 = 1024.0 * 1024.0;
/// What a batch, and each column of it, takes beside its values.
const BATCH_OVERHEAD_BYTES: f64 = 256.0;

/// The columns as a budget sees them.
struct Layout {
    rows: u64,
    memory: f64,
    /// Whether each column is kept in the block cache.
    kept: Vec<bool>,
    held_bytes: f64,
    halo_bytes: f64,
    /// The columns that are not kept, and cost anything to read.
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
        let mut kept = vec![false; costs.len()];
        let mut room = memory * share - costs.iter().map(|cost| cost.lookup_bytes).sum::<f64>();
        for column in by_size {
            room -= costs[column].decoded_bytes - costs[column].lookup_bytes;
            kept[column] = room >= 0.0;
        }
        let streamed = costs
            .iter()
            .zip(&kept)
            .filter(|(c, kept)| !**kept && c.decoded_bytes > 0.0 && !c.is_scattered);
        Self {
            rows,
            memory,
            held_bytes: costs.iter().map(|cost| cost.held_bytes).sum::<f64>().max(16.0),
            halo_bytes: costs.iter().map(|cost| cost.halo_bytes).sum(),
            streamed: streamed.map(|(cost, _)| *cost).collect(),
            kept,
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
        self.held_bytes + self.halo_bytes / run as f64
    }

    /// The rows that a window holds, where they come in runs of `run`.
    fn window_rows(&self, run: u64) -> u64 {
        ((self.memory * WINDOW_SHARE / self.row_bytes(run)) as u64).max(1)
    }

    /// The rows that a window holds, where each is listed on its own.
    fn listed_rows(&self) -> u64 {
        ((self.memory * WINDOW_SHARE / (self.row_bytes(1) + LISTED_ROW_BYTES)) as u64).max(1)
    }

    /// The rows that a window holds, where they come in `runs` runs.
    fn rows_in_runs(&self, runs: u64) -> u64 {
        let room = self.memory * WINDOW_SHARE - runs as f64 * self.halo_bytes;
        ((room / self.held_bytes) as u64).max(self.window_rows(1))
    }

    /// The streamed column whose blocks decide the length of a run: the one with the most rows in
    /// a block, of those that are large enough to matter.
    fn leader(&self) -> Option<&Cost> {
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
        let work: f64 = self.streamed.iter().map(|cost| cost.decoded_bytes * factor(cost)).sum();
        if total > 0.0 { work / total } else { 1.0 }
    }

    /// The length of a run that wastes little decoding, in a window with room for `runs` of them.
    fn easy_run(&self, window: u64, runs: u64) -> u64 {
        let bytes: f64 = self.streamed.iter().map(|cost| cost.held_bytes).sum();
        let efficient = ((RUN_BYTES / bytes.max(1.0)) as u64).min(window / (4 * runs)).max(1);
        match self.leader() {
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
        Cost { row_bytes: cost.row_bytes * factor, held_bytes: cost.held_bytes * factor, ..*cost }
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
    let block = layout.leader().filter(|cost| cost.encoded).map_or(1, |cost| cost.block_rows);
    let run = match window / runs {
        short if short >= easy => easy,
        short if short > 0 && short * MOST_DECODES_FOR_MIXING >= block => short,
        _ => block.min(window),
    };
    let small = (SMALL_WINDOW_BYTES / layout.held_bytes) as u64 / run;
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

/// How a pipeline spends its memory. It never changes which rows are served.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Plan {
    /// Whether each column's blocks go into the block cache.
    pub keep: Vec<bool>,
    /// The size of the block cache.
    pub cache_bytes: u64,
    /// The memory of windows and of batches made ahead.
    pub buffer_bytes: u64,
    /// The most bytes being fetched at one time.
    pub in_flight_bytes: u64,
    /// The most rows in a window that come in runs, and that are listed one by one. Without
    /// windows, each batch is read on its own.
    pub window_rows: Option<(u64, u64)>,
    /// Windows in memory at one time.
    pub windows: usize,
    /// Batches that one task makes.
    pub bundle_steps: u64,
    /// Bundles that are made ahead of the caller.
    pub bundles_ahead: usize,
    /// How many times over the blocks that are not kept are decoded in an epoch.
    pub decode_factor: f64,
    /// What to tell the user, if that is too often.
    pub warning: Option<String>,
}

impl Plan {
    /// The plan for serving `rows` rows of columns with these costs.
    pub fn new(
        costs: &[Cost],
        rows: u64,
        order: Order,
        split: batchwell_order::Split,
        memory_bytes: u64,
        threads: usize,
    ) -> Self {
        let memory = memory_bytes as f64;
        let costs = &allow_for_peaks(costs, order);
        // A kept raw block would be read whole, though most of it may be other ranks' rows.
        let keep_raw = split.ranks == 1 || order == Order::Exact;
        let direct = Layout::without_windows(costs, rows, memory, keep_raw);
        let has_windows = direct.is_none();
        let layout = direct.unwrap_or_else(|| Layout::with_windows(costs, rows, memory));

        let row_bytes = 8.0 + costs.iter().map(|cost| cost.row_bytes).sum::<f64>();
        let batch_bytes = split.batch_size.min(rows) as f64 * row_bytes
            + BATCH_OVERHEAD_BYTES * (1 + costs.len()) as f64;
        let (ahead, wanted_bundles) = (memory * AHEAD_SHARE, 2 * threads + 2);
        let bundle_bytes = BUNDLE_BYTES.min(ahead / (wanted_bundles + 1) as f64);
        let bundle_steps = ((bundle_bytes / batch_bytes) as u64).clamp(1, 256);
        let affordable = (ahead / (bundle_steps as f64 * batch_bytes)) as usize;
        let cache_share = if has_windows { CACHE_SHARE_BESIDE_WINDOWS } else { CACHE_SHARE_ALONE };
        let window_share = if has_windows { 2.0 * WINDOW_SHARE } else { 0.0 };
        let mut plan = Self {
            keep: layout.kept.clone(),
            cache_bytes: (memory * cache_share) as u64,
            buffer_bytes: (memory * (window_share + AHEAD_SHARE) + 2.0 * batch_bytes) as u64,
            in_flight_bytes: (memory * IN_FLIGHT_SHARE).min(f64::from(256 << 20)) as u64,
            window_rows: None,
            windows: 2,
            bundle_steps,
            bundles_ahead: affordable.clamp(1, wanted_bundles),
            decode_factor: 1.0,
            warning: None,
        };
        if has_windows {
            plan.size_windows(&layout, order, threads, decoded_bytes(costs));
        }
        if costs.iter().zip(&plan.keep).any(|(cost, is_kept)| cost.is_scattered && !is_kept) {
            let needed: f64 =
                costs.iter().filter(|cost| cost.is_scattered).map(|cost| cost.decoded_bytes).sum();
            plan.warning = Some(format!(
                "the joined columns take {}, which does not fit, so they are read at random, and that is slow; {} would hold them",
                text::bytes(needed as u64),
                suggest(needed / CACHE_SHARE_BESIDE_WINDOWS)
            ));
        }
        plan
    }

    fn size_windows(&mut self, layout: &Layout, order: Order, threads: usize, decoded: f64) {
        let listed = layout.listed_rows();
        let most = match order {
            Order::Blocks { rows, .. } => layout.window_rows(rows),
            _ => layout.rows_in_runs(1),
        };
        let leader = layout.leader();
        let block = leader.map_or(1, |cost| cost.block_rows);
        // Enough to keep every thread busy. More only delays the first batch.
        let busy = (4.0 * BUNDLE_BYTES * threads as f64 / layout.held_bytes) as u64;
        let (run_rows, run, window) = match order {
            Order::Sequential => {
                let blocks = if leader.is_some_and(|cost| cost.aligned) { 1 } else { 8 };
                let rows = busy.max(blocks * block * threads as u64).min(most);
                let rows = if rows >= block { rows / block * block } else { rows };
                (rows, rows, rows)
            }
            Order::Exact => (most, 1, listed),
            Order::Blocks { rows, mix } if mix <= most => (most, rows.min(mix), mix),
            Order::Blocks { rows, mix } => {
                (most, (rows as f64 * listed as f64 / mix as f64) as u64, listed)
            }
        };
        self.window_rows = Some((run_rows, listed));
        self.windows = ((2 * most).min(busy) / window).clamp(2, 64) as usize;
        self.decode_factor = layout.decode_factor(run.max(1), window);
        // Raw data that would fit is streamed by choice, so that a rank reads only its share.
        if self.decode_factor >= NOTABLE_FACTOR && decoded > layout.memory * CACHE_SHARE_ALONE {
            self.warning = Some(self.explain(layout, order, decoded));
        }
    }

    fn explain(&self, layout: &Layout, order: Order, decoded: f64) -> String {
        let (block, band) = layout.leader().map_or((1, 0.0), |c| (c.block_rows, c.band_bytes));
        let holding = |rows: u64| rows as f64 * layout.held_bytes / WINDOW_SHARE;
        let all = decoded / CACHE_SHARE_ALONE;
        let (enough, other) = match order {
            Order::Sequential => (holding(2 * block), ""),
            Order::Exact => (all, ", and a block shuffle may lessen it"),
            Order::Blocks { mix, .. } if holding(mix) > layout.memory => (holding(mix), ""),
            Order::Blocks { .. } => (holding(2 * MIXED_RUNS * block), " under shuffle=True"),
        };
        let (cause, work) = match layout.leader().is_some_and(|cost| cost.encoded) {
            true => (
                format!(
                    "the chunks under one row span {block} rows and {}",
                    text::bytes(band as u64)
                ),
                "decoded",
            ),
            false => (format!("one row costs as much to read as {block} neighbours"), "read"),
        };
        let avoid = if enough < all || order == Order::Exact { other } else { "" };
        format!(
            "{cause}, so with shuffle={order} and memory_bytes={} the data is {work} about {:.1} \
             times an epoch. {} would avoid that{avoid}; so would files in which each row is stored \
             in one piece",
            layout.memory,
            self.decode_factor,
            suggest(enough.min(all)),
        )
    }
}
