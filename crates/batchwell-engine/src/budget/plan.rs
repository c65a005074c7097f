//! The sizes of a pipeline's parts, for one order and one budget.

use batchwell_column::text;
use batchwell_order::Order;

use super::{
    AHEAD_SHARE, CACHE_SHARE_ALONE, CACHE_SHARE_BESIDE_WINDOWS, IN_FLIGHT_SHARE, LISTED_ROW_BYTES,
    Layout, MIXED_RUNS, WINDOW_SHARE, allow_for_peaks, decoded_bytes, suggest,
};
use crate::Cost;

/// Windows are sized for rows of the mean size, so half of them are a little larger than planned.
const WINDOW_SLACK: f64 = 1.125;
/// Decoding this many times over is worth a warning.
const NOTABLE_FACTOR: f64 = 1.75;
/// Turning to another part costs about as much as copying this many small rows.
const ROWS_FOR_EACH_PART: u64 = 64;
const SMALL_ROW_BYTES: f64 = 4096.0;
/// Small batches cross from the loader's threads to the caller in bundles of this size.
const BUNDLE_BYTES: f64 = 1024.0 * 1024.0;
/// The same, where there is memory for many threads.
const LARGE_BUNDLE_BYTES: f64 = 4.0 * BUNDLE_BYTES;
const MOST_BUNDLE_STEPS: u64 = 256;
/// What a batch, and each column of it, takes beside its values.
const BATCH_OVERHEAD_BYTES: f64 = 256.0;

/// How a pipeline spends its memory. It never changes which rows are served.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Plan {
    /// Whether each column's blocks go into the block cache.
    pub keep: Vec<bool>,
    /// The size of the block cache.
    pub cache_bytes: u64,
    /// The size of the cache for blocks that two runs share, which would otherwise be decoded for each.
    pub boundary_bytes: u64,
    /// The memory of windows and of batches made ahead.
    pub buffer_bytes: u64,
    /// The most bytes being fetched at one time.
    pub in_flight_bytes: u64,
    /// The most rows in a window that come in runs, and that are listed one by one. Without
    /// windows, each batch is read on its own.
    pub window_rows: Option<(u64, u64)>,
    /// Windows in memory at one time.
    pub windows: usize,
    /// The most that the rows of one window may really take. A larger window is read in parts.
    pub window_bytes: u64,
    /// The most that batches made ahead may really take. Further ones wait until they are wanted.
    pub ahead_bytes: u64,
    /// Batches that one task makes.
    pub bundle_steps: u64,
    /// About what the batches of one bundle take.
    pub bundle_bytes: f64,
    /// Bundles that are made ahead of the caller.
    pub bundles_ahead: usize,
    /// How many times over the blocks that are not cached are decoded in an epoch.
    pub decode_factor: f64,
    /// What to tell the user, if that is too often.
    pub warning: Option<String>,
}

fn wanted_bundles(threads: usize) -> usize {
    2 * threads + 2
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
        Self::for_lanes(costs, rows, order, (split, 1), memory_bytes, threads)
    }

    /// Like [`Plan::new`], where each batch is put together from `lanes` shares of the order. Each
    /// of those has windows of its own.
    pub fn for_lanes(
        costs: &[Cost],
        rows: u64,
        order: Order,
        (split, lanes): (batchwell_order::Split, u64),
        memory_bytes: u64,
        threads: usize,
    ) -> Self {
        let memory = memory_bytes as f64;
        let costs = &allow_for_peaks(costs, order);
        // A cached raw block would be read whole, though most of it may be other ranks' rows.
        let keep_raw = split.ranks == 1 || order == Order::Exact;
        let direct = Layout::without_windows(costs, rows, memory, keep_raw);
        let has_windows = direct.is_none();
        let mut layout = direct.unwrap_or_else(|| Layout::with_windows(costs, rows, memory));
        layout.window_bytes /= lanes as f64;

        let row_bytes = 8.0 + costs.iter().map(|cost| cost.row_bytes).sum::<f64>();
        let batch_bytes = split.batch_size.min(rows) as f64 * row_bytes
            + BATCH_OVERHEAD_BYTES * (1 + costs.len()) as f64;
        let (ahead, wanted_bundles) = (memory * AHEAD_SHARE, wanted_bundles(threads));
        let bundle_bytes = BUNDLE_BYTES.min(ahead / (wanted_bundles + 1) as f64);
        let bundle_steps = ((bundle_bytes / batch_bytes) as u64).clamp(1, MOST_BUNDLE_STEPS);
        let affordable = (ahead / (bundle_steps as f64 * batch_bytes)) as usize;
        let cache_share = if has_windows { CACHE_SHARE_BESIDE_WINDOWS } else { CACHE_SHARE_ALONE };
        let window_share = if has_windows { 2.0 * WINDOW_SHARE } else { 0.0 };
        let mut plan = Self {
            keep: layout.cached.clone(),
            cache_bytes: (memory * cache_share) as u64,
            buffer_bytes: (memory * (window_share + AHEAD_SHARE) + 2.0 * batch_bytes) as u64,
            in_flight_bytes: (memory * IN_FLIGHT_SHARE).min(f64::from(256 << 20)) as u64,
            boundary_bytes: 0,
            window_rows: None,
            windows: 2,
            window_bytes: 0,
            ahead_bytes: (ahead + 2.0 * batch_bytes) as u64,
            bundle_steps,
            bundle_bytes: bundle_steps as f64 * batch_bytes,
            bundles_ahead: affordable.clamp(1, wanted_bundles),
            decode_factor: 1.0,
            warning: None,
        };
        if has_windows {
            plan.size_windows(&layout, order, threads, decoded_bytes(costs));
            plan.reserve_for_boundaries(costs, &layout, order, split.ranks);
            let room = 2.0 * WINDOW_SLACK * layout.window_bytes;
            plan.window_bytes = (room / plan.windows as f64) as u64;
        } else if order != Order::Sequential {
            plan.group_reads(costs, &layout, split.batch_size);
        }
        if costs.iter().zip(&plan.keep).any(|(cost, is_cached)| cost.is_scattered && !is_cached) {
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

    /// The plan for batches that are put together from the sources of a mixture, each of which has
    /// its own plan and a share of `memory_bytes`. A mean row takes `row_bytes`.
    pub fn for_mixture(
        sources: &[Self],
        row_bytes: f64,
        split: batchwell_order::Split,
        memory_bytes: u64,
        threads: usize,
    ) -> Self {
        let sum = |of: fn(&Self) -> u64| sources.iter().map(of).sum();
        let costs = [Cost::free(row_bytes)];
        let batches = Self::new(&costs, u64::MAX, Order::Sequential, split, memory_bytes, threads);
        Self {
            cache_bytes: sum(|plan| plan.cache_bytes),
            boundary_bytes: sum(|plan| plan.boundary_bytes),
            buffer_bytes: sum(|plan| plan.buffer_bytes),
            bundle_steps: sources
                .iter()
                .map(|plan| plan.bundle_steps)
                .fold(batches.bundle_steps, u64::min),
            decode_factor: sources.iter().map(|plan| plan.decode_factor).fold(1.0, f64::max),
            ..batches
        }
    }

    /// Spends `bytes` more on batches ahead and on reads in flight, to keep many threads busy.
    pub fn deepen(&mut self, bytes: u64, threads: usize) {
        let ahead = bytes / 8 * 7;
        // The caller wakes a thread for each bundle, and that work cannot be shared out.
        let each = (ahead as f64 / wanted_bundles(threads) as f64).min(LARGE_BUNDLE_BYTES);
        let times =
            ((each / self.bundle_bytes) as u64).clamp(1, MOST_BUNDLE_STEPS / self.bundle_steps);
        self.bundle_steps *= times;
        self.bundle_bytes *= times as f64;
        let bundles =
            self.bundles_ahead / times as usize + (ahead as f64 / self.bundle_bytes) as usize;
        self.bundles_ahead = bundles.clamp(1, wanted_bundles(threads));
        self.ahead_bytes += ahead;
        self.buffer_bytes += ahead;
        self.in_flight_bytes += bytes - ahead;
    }

    /// Reserves memory for blocks that span two shuffled runs. With several ranks, those runs
    /// usually go to different processes, so it reserves none.
    fn reserve_for_boundaries(
        &mut self,
        costs: &[Cost],
        layout: &Layout,
        order: Order,
        ranks: u64,
    ) {
        let has_boundary_blocks =
            layout.dominant_column().is_some_and(|cost| cost.encoded && !cost.aligned);
        if has_boundary_blocks && ranks == 1 && matches!(order, Order::Blocks { .. }) {
            let cached = |(cost, &is_cached): (&Cost, &bool)| {
                if is_cached { cost.decoded_bytes } else { cost.lookup_bytes }
            };
            let needed =
                1.25 * costs.iter().zip(&self.keep).map(cached).sum::<f64>() + layout.memory / 32.0;
            self.boundary_bytes = self.cache_bytes.saturating_sub(needed as u64);
            self.cache_bytes -= self.boundary_bytes;
        }
    }

    /// Where nearly each small row of a batch lies in another part, many batches are read together.
    fn group_reads(&mut self, costs: &[Cost], layout: &Layout, batch_size: u64) {
        let parts = costs.iter().map(|cost| cost.parts).max().unwrap_or(1);
        let window_bytes = layout.window_bytes / WINDOW_SHARE * AHEAD_SHARE / 2.0;
        let affordable = window_bytes / (layout.row_bytes(1) + LISTED_ROW_BYTES);
        let rows = (affordable as u64).min(ROWS_FOR_EACH_PART * parts);
        if parts >= 16
            && rows >= 4 * batch_size
            && rows >= 2 * parts
            && layout.buffered_bytes <= SMALL_ROW_BYTES
        {
            self.window_rows = Some((rows, rows));
            self.window_bytes = (WINDOW_SLACK * window_bytes) as u64;
            // The windows take nearly all of the share of the batches ahead.
            self.bundle_steps =
                self.bundle_steps.min(rows / batch_size / self.bundles_ahead as u64 / 4).max(1);
        }
    }

    fn size_windows(&mut self, layout: &Layout, order: Order, threads: usize, decoded: f64) {
        let listed = layout.listed_rows();
        let most = match order {
            Order::Blocks { rows, .. } => layout.window_rows(rows),
            _ => layout.rows_in_runs(1),
        };
        let dominant_column = layout.dominant_column();
        let block = dominant_column.map_or(1, |cost| cost.block_rows);
        // Enough to keep every thread busy. More only delays the first batch.
        let busy = (4.0 * BUNDLE_BYTES * threads as f64 / layout.buffered_bytes) as u64;
        let (run_rows, run, window) = match order {
            Order::Sequential => {
                let blocks = if dominant_column.is_some_and(|cost| cost.aligned) { 1 } else { 8 };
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
        // Each leaves room for rows that are longer than expected.
        self.windows = ((most / 2).min(busy) / window).clamp(2, 64) as usize;
        self.decode_factor = layout.decode_factor(run.max(1), window);
        // Raw data that would fit is streamed by choice, so that a rank reads only its share.
        if self.decode_factor >= NOTABLE_FACTOR && decoded > layout.memory * CACHE_SHARE_ALONE {
            self.warning = Some(self.explain(layout, order, decoded));
        }
    }

    fn explain(&self, layout: &Layout, order: Order, decoded: f64) -> String {
        let (block, band) =
            layout.dominant_column().map_or((1, 0.0), |c| (c.block_rows, c.band_bytes));
        let holding =
            |rows: u64| rows as f64 * layout.buffered_bytes * layout.memory / layout.window_bytes;
        let all = decoded / CACHE_SHARE_ALONE;
        let (enough, other) = match order {
            Order::Sequential => (holding(2 * block), ""),
            Order::Exact => (all, ", and a block shuffle may lessen it"),
            Order::Blocks { mix, .. } if holding(mix) > layout.memory => (holding(mix), ""),
            Order::Blocks { .. } => (holding(2 * MIXED_RUNS * block), " under shuffle=True"),
        };
        let (cause, work) = match layout.dominant_column().is_some_and(|cost| cost.encoded) {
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
