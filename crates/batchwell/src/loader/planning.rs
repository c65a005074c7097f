//! The order and the plan for one dataset, and whether its compressed files are read in place.

use batchwell_engine::{Cost, Plan, Resources, choose_order};
use batchwell_order::{Order, Split};

use super::{Shuffle, arrangement::Arrangement, ranks::Sharding};

/// A compressed file is unpacked into the cache where an epoch would decompress it more often than this.
const MOST_DECOMPRESSIONS: f64 = 6.0;
/// The same for an exact shuffle that the user asked for.
const MOST_DECOMPRESSIONS_IF_EXACT: f64 = 1.5;
/// More than lies between two entry points of a gzip file.
const FAR_FROM_ENTRY_BYTES: u64 = 8 << 20;

/// How a pass spends its memory.
pub(super) struct Planned {
    pub(super) batches: Plan,
    /// One for each source. The lanes of a pass take them in turn.
    pub(super) sources: Vec<Plan>,
    /// See [`Resources::most_skipped_bytes`].
    pub(super) most_skipped_bytes: u64,
}

/// How the compressed streams of a dataset are read.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stream {
    Absent,
    InPlace,
    /// Its rows are looked up, in no order that a plan knows.
    AtRandom,
    Unpacked,
}

impl Stream {
    pub(super) fn most_skipped_bytes(all: &[Self]) -> u64 {
        match [Self::Unpacked, Self::InPlace, Self::AtRandom].map(|way| all.contains(&way)) {
            [true, false, _] => 0,
            [true, true, _] => FAR_FROM_ENTRY_BYTES,
            [false, _, true] => Resources::SKIPPED_AT_RANDOM,
            _ => u64::MAX,
        }
    }
}

impl Arrangement {
    fn has_streams(&self) -> bool {
        self.costs.iter().any(|cost| cost.unpacked_block_rows.is_some())
    }

    fn unpacked_costs(&self) -> Vec<Cost> {
        self.costs.iter().map(|cost| cost.unpacked()).collect()
    }

    /// What `shuffle=True` means, and a warning if it does not mix well.
    pub(super) fn choose_order(&self, memory_bytes: u64, ranks: u64) -> (Order, Option<String>) {
        let rows = self.dataset.len();
        let chosen = choose_order(&self.costs, rows, memory_bytes, ranks);
        let split = Split { ranks, batch_size: 1, drop_last: false };
        let factor =
            || Plan::new(&self.costs, rows, chosen.0, split, memory_bytes, 1).decode_factor;
        match self.has_streams() && factor() > MOST_DECOMPRESSIONS {
            true => choose_order(&self.unpacked_costs(), rows, memory_bytes, ranks),
            false => chosen,
        }
    }

    pub(super) fn plan(
        &self,
        order: Order,
        sharding: &Sharding,
        asked: Shuffle,
        (memory_bytes, threads): (u64, usize),
    ) -> (Plan, Stream) {
        let (order, split) = self.access(order, sharding.real);
        // Over a network, a small raw column would cost as many requests as a large one, unless it is cached.
        let is_remote = self.dataset.is_remote();
        let is_small = |cost: &Cost| {
            is_remote
                && split.ranks == 1
                && cost.block_rows > 1
                && cost.decoded_bytes <= memory_bytes as f64 / 8.0
        };
        let plan_for = |costs: &[Cost]| {
            let cached_if_small =
                |cost: &Cost| Cost { encoded: cost.encoded || is_small(cost), ..*cost };
            let costs: Vec<Cost> = costs.iter().map(cached_if_small).collect();
            let lanes = sharding.shares.end - sharding.shares.start;
            Plan::for_lanes(
                &costs,
                self.dataset.len(),
                order,
                (split, lanes),
                memory_bytes,
                threads,
            )
        };
        let plan = plan_for(&self.costs);
        let is_looked_up = |(cost, is_cached): (&Cost, &bool)| cost.is_scattered && !is_cached;
        let in_place = match self.costs.iter().zip(&plan.keep).any(is_looked_up) {
            true => Stream::AtRandom,
            false if self.has_streams() => Stream::InPlace,
            false => Stream::Absent,
        };
        let most = if asked == Order::Exact.into() {
            MOST_DECOMPRESSIONS_IF_EXACT
        } else {
            MOST_DECOMPRESSIONS
        };
        match order {
            _ if !self.has_streams() || plan.window_rows.is_none() => (plan, in_place),
            Order::Sequential => (plan_for(&self.unpacked_costs()), in_place),
            _ if plan.decode_factor <= most => (plan, in_place),
            _ => {
                let mut unpacked = plan_for(&self.unpacked_costs());
                let advice = match asked {
                    Shuffle::Auto => {
                        "more memory_bytes avoids that, and so do gzip, or zstd with many frames, as pzstd writes it"
                    }
                    Shuffle::Fixed(_) => "shuffle=True mostly reads them in place",
                };
                unpacked.warning = Some(format!(
                    "this order would decompress the files about {:.0} times an epoch, so they are read from unpacked copies in the cache; {advice}",
                    plan.decode_factor
                ));
                (unpacked, Stream::Unpacked)
            }
        }
    }
}
