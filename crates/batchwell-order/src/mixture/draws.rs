//! All that a mixture has drawn, in a few numbers. Saved states hold them, so this is a stored format.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    passes::{Passes, SourceShare, Steps},
    pattern::Pattern,
};
use crate::{Key, Order, Split};

/// The steps that were taken with one number of ranks, one batch size and one set of weights.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Phase {
    ranks: u64,
    batch_size: u64,
    weights: Arc<[u64]>,
    /// Those in which every batch was full.
    steps: u64,
    /// Those that ended an epoch with short batches, and the rows that each had over all ranks.
    short_steps: u64,
    short_rows: u64,
}

impl Phase {
    /// The rows that `rank` has drawn from the source of `pattern`.
    ///
    /// Short steps walk along the line by themselves. The rows of theirs that the ranks cannot share
    /// evenly go to the ranks in turn, so that no rank runs ahead.
    fn drawn(&self, pattern: &Pattern, rank: u64) -> u64 {
        let walk = |size: u64, steps: u64| pattern.count(rank * size..(rank + steps) * size);
        let odd_rows = self.short_steps * (self.short_rows % self.ranks);
        walk(self.batch_size, self.steps)
            + walk(self.short_rows / self.ranks, self.short_steps)
            + walk(1, odd_rows.saturating_sub(rank).div_ceil(self.ranks))
    }

    fn is_possible(&self) -> bool {
        let steps = [self.steps, self.short_steps, self.ranks].map(|count| count as f64);
        let rows = steps.iter().sum::<f64>() * self.ranks as f64 * self.batch_size as f64;
        (1..=Draws::MOST_RANKS).contains(&self.ranks)
            && self.batch_size > 0
            && rows < 1e18
            && self.short_rows < self.ranks * self.batch_size
            && self.weights.iter().map(|&weight| weight as f64).sum::<f64>() < 1e18
    }
}

/// Where a mixture stands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Draws {
    /// Apart from the last, so that a clone is cheap.
    earlier: Arc<[Phase]>,
    last: Option<Phase>,
    /// The rows of the epoch in progress that all ranks have served.
    served_rows: u64,
    /// The epochs that are passed over before the next step, whose ranks are not known until then.
    skipped_epochs: u64,
    /// The rows of an epoch, and the weight of each source, from now on.
    #[serde(skip)]
    settings: (u64, Arc<[u64]>),
}

impl Draws {
    /// The most ranks of a mixture. Changing their number takes a list of them.
    pub const MOST_RANKS: u64 = 1 << 20;

    /// A mixture that has drawn nothing, with epochs of `rows` rows.
    pub fn new(rows: u64, weights: Arc<[u64]>) -> Self {
        let (earlier, last, served_rows, skipped_epochs) = Default::default();
        Self { earlier, last, served_rows, skipped_epochs, settings: (rows, weights) }
    }

    /// The same position, from which the mixture goes on with these epochs and weights.
    pub fn going_on_with(self, rows: u64, weights: Arc<[u64]>) -> Self {
        Self { settings: (rows, weights), ..self }
    }

    /// The same mixture before its first step.
    pub fn restarted(&self) -> Self {
        Self::new(self.settings.0, self.settings.1.clone())
    }

    /// The start of the next epoch. The sources go on from where they stand.
    pub fn in_next_epoch(&self) -> Self {
        Self { served_rows: 0, ..self.clone() }
    }

    /// The position after so many more epochs have run to their ends.
    pub fn skipping(self, epochs: u64) -> Self {
        Self { skipped_epochs: self.skipped_epochs.saturating_add(epochs), ..self }
    }

    /// Whether any step was taken.
    pub fn has_begun(&self) -> bool {
        self.last.is_some()
    }

    /// Whether no count is so large that it can only be a mistake, or damage.
    pub fn is_possible(&self) -> bool {
        let epochs = self.skipped_epochs as f64 + 1.0;
        self.phases().all(Phase::is_possible) && epochs * (self.settings.0 as f64) < 1e18
    }

    /// Whether a resume can replay the changes so far. That takes memory for each source of each
    /// phase, and time for each of its ranks.
    pub fn is_replayable(&self) -> bool {
        let ranks = self.phases().map(|phase| phase.ranks).fold(0, u64::saturating_add);
        self.phases().count() * self.settings.1.len() <= 1 << 22 && ranks <= 1 << 26
    }

    fn phases(&self) -> impl Iterator<Item = &Phase> {
        self.earlier.iter().chain(&self.last)
    }

    /// The phase that goes on under `split`, and to which short steps of `short_rows` can be added.
    fn phase(&mut self, split: Split, short_rows: Option<u64>) -> &mut Phase {
        let (Split { ranks, batch_size, .. }, weights) = (split, self.settings.1.clone());
        let is_over = |last: &mut Phase| {
            (last.ranks, last.batch_size, &last.weights) != (ranks, batch_size, &weights)
                || last.short_steps > 0 && short_rows.is_some_and(|rows| rows != last.short_rows)
        };
        if let Some(over) = self.last.take_if(is_over) {
            self.earlier = self.earlier.iter().cloned().chain([over]).collect();
        }
        let fresh = Phase { ranks, batch_size, weights, steps: 0, short_steps: 0, short_rows: 0 };
        self.last.get_or_insert(fresh)
    }

    /// The full steps that are left of the epoch, and the rows of the short step after them.
    fn left(&self, split: Split) -> (u64, u64) {
        let rows = self.settings.0.saturating_sub(self.served_rows);
        let step_rows = split.ranks.saturating_mul(split.batch_size);
        (rows / step_rows, if split.drop_last { 0 } else { rows % step_rows })
    }

    /// Serves what is left of the epoch, `times` over.
    fn finish(&mut self, split: Split, times: u64) {
        let (steps, short_rows) = self.left(split);
        if times > 0 && steps > 0 {
            self.phase(split, None).steps += steps * times;
        }
        if times > 0 && short_rows > 0 {
            let phase = self.phase(split, Some(short_rows));
            (phase.short_steps, phase.short_rows) = (phase.short_steps + times, short_rows);
        }
    }

    /// Passes over the skipped epochs, now that their ranks are known.
    fn settle(&mut self, split: Split) {
        let epochs = std::mem::take(&mut self.skipped_epochs);
        // Only the first two can start a new phase, so the others are taken together.
        for times in [epochs.min(1), epochs.saturating_sub(1).min(1), epochs.saturating_sub(2)] {
            if times > 0 {
                self.finish(split, times);
                self.served_rows = 0;
            }
        }
    }

    /// Moves on by `steps` steps of the epoch in progress.
    pub fn advance(&mut self, split: Split, steps: u64) {
        self.settle(split);
        if steps > self.left(split).0 {
            self.finish(split, 1);
            self.served_rows = self.settings.0;
        } else if steps > 0 {
            self.phase(split, None).steps += steps;
            self.served_rows += steps * split.ranks * split.batch_size;
        }
    }

    /// Each phase, with the pattern of each source in it.
    fn patterns(&self, seed: u64) -> Vec<(&Phase, Vec<Pattern>)> {
        let of_phase = |phase: &Phase, nth| {
            let mut weights = phase.weights.to_vec();
            weights.resize(self.settings.1.len(), 0);
            Pattern::all(&weights, Key::new(seed, "mixture").with(nth).bits() >> 24)
        };
        self.phases().zip(0..).map(|(phase, nth)| (phase, of_phase(phase, nth))).collect()
    }

    /// The rows that all ranks together have drawn from each source.
    pub fn totals(&self, seed: u64, split: Split) -> Vec<u64> {
        let mut settled = self.clone();
        settled.settle(split);
        let patterns = settled.patterns(seed);
        let total = |source: usize| {
            let in_phase = |(phase, patterns): &(&Phase, Vec<Pattern>)| {
                (0..phase.ranks).map(|rank| phase.drawn(&patterns[source], rank)).sum::<u64>()
            };
            patterns.iter().map(in_phase).sum()
        };
        (0..self.settings.1.len()).map(total).collect()
    }

    /// What each of `ranks` draws from a source in the rest of the epoch. The source is given by its
    /// number, and by its rows, order and seed.
    pub fn shares(
        &self,
        seed: u64,
        (split, ranks): (Split, std::ops::Range<u64>),
        sources: &[(usize, u64, Order, u64)],
    ) -> Vec<Vec<SourceShare>> {
        let mut now = self.clone();
        now.settle(split);
        let (full_steps, short_rows) = now.left(split);
        let mut at_end = now.clone();
        at_end.finish(split, 1);
        let first_step = now.phase(split, None).steps;
        let (patterns, patterns_at_end) = (now.patterns(seed), at_end.patterns(seed));
        let first_alike = patterns.iter().rposition(|(phase, _)| phase.ranks != split.ranks);
        let first_alike = first_alike.map_or(0, |nth| nth + 1);
        let of_source = |&(source, rows, order, seed): &(usize, u64, Order, u64)| {
            let drawn = |phases: &[(&Phase, Vec<Pattern>)], rank| {
                phases.iter().map(|(phase, all)| phase.drawn(&all[source], rank)).sum::<u64>()
            };
            let mut passes = Passes::new(rows, order, seed);
            for alike in patterns[..first_alike].chunk_by(|a, b| a.0.ranks == b.0.ranks) {
                let each = (0..alike[0].0.ranks).map(|rank| drawn(alike, rank));
                passes = passes.after(&each.collect::<Vec<_>>());
            }
            let passes = Arc::new(passes);
            let of_rank = |rank| {
                let steps = Steps {
                    pattern: patterns[patterns.len() - 1].1[source].clone(),
                    first_place: (rank + first_step) * split.batch_size,
                    batch_size: split.batch_size,
                    full: full_steps,
                    all: full_steps + u64::from(short_rows > 0),
                    draws: drawn(&patterns[first_alike..], rank)
                        ..drawn(&patterns_at_end[first_alike..], rank),
                };
                SourceShare::new(passes.clone(), steps, split.ranks, rank)
            };
            ranks.clone().map(of_rank).collect()
        };
        sources.iter().map(of_source).collect()
    }
}
