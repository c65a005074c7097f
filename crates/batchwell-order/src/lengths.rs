//! Batches of rows of similar lengths, within a budget of padded items.
//!
//! A rank's share of the usual order is cut into *pools*. Each pool is sorted by length and cut into
//! batches, which are then shuffled. Under a block shuffle a pool is a shuffle window, so that its
//! blocks are still decoded once. In a [`Split`] or a [`Resize`], `batch_size` is the budget.

use std::{cmp::Reverse, collections::BinaryHeap, ops::Range, sync::Arc};

use batchwell_column::Result;

use crate::{
    Epoch, Key, Locator, Order, Permutation, Resize, Split, Window, epoch::equal_part, push_run,
};

/// A pool has rows for about this many batches. More would pad less, but vary less from epoch to epoch.
const POOL_BATCHES: u64 = 128;

/// The rows that one epoch has yet to serve, with the length of every row.
pub struct ByLength<'a> {
    lengths: &'a [u32],
    order: Order,
    key: Key,
    /// Rising. `None` means all.
    left: Option<Vec<u64>>,
    /// Is called now and then, and its error ends the planning.
    pause: fn() -> Result<()>,
    stops_with_fewest_batches: bool,
    is_padded: bool,
}

/// One rank's batches.
pub struct Batches {
    rows: Vec<u64>,
    batches: Locator,
    pools: Locator,
    steps: u64,
    filler: u64,
}

#[derive(Default)]
struct Draft {
    rows: Vec<u64>,
    batches: Vec<u64>,
    pools: Vec<u64>,
}

impl<'a> ByLength<'a> {
    /// A whole epoch.
    pub fn new(
        lengths: &'a [u32],
        order: Order,
        (seed, epoch): (u64, u64),
        pause: fn() -> Result<()>,
    ) -> Self {
        let key = Key::new(seed, "lengths").with(epoch);
        Self {
            lengths,
            order,
            key,
            left: None,
            pause,
            stops_with_fewest_batches: false,
            is_padded: true,
        }
    }

    /// Whether rows are padded to the longest of their batch, as by default. Otherwise they are not
    /// sorted, and a batch takes the next rows while the sum of their lengths fits the budget.
    pub fn padded(self, is_padded: bool) -> Self {
        Self { is_padded, ..self }
    }

    /// How many of the first rows of `pool` make a batch.
    fn batch_rows(&self, pool: &[(Reverse<u32>, u64)], budget: u64) -> usize {
        let mut sum = 0;
        let fits = |(Reverse(length), _): &&(Reverse<u32>, u64)| {
            sum += u64::from(*length);
            sum <= budget
        };
        let fitting = match self.is_padded {
            true => budget / u64::from(pool[0].0.0),
            false => pool.iter().take_while(fits).count() as u64,
        };
        fitting.clamp(1, pool.len() as u64) as usize
    }

    /// Under `drop_last`, makes all ranks stop with the one that has the fewest batches. That can
    /// leave out most rows, but it is the epoch that a state of version 1 points into.
    pub fn stopping_with_fewest_batches(self, stops_with_fewest_batches: bool) -> Self {
        Self { stops_with_fewest_batches, ..self }
    }

    /// About how many rows a batch has.
    pub fn usual_rows(lengths: &[u32], budget: u64) -> u64 {
        let items: u128 = lengths.iter().map(|&len| u128::from(len.max(1))).sum();
        (u128::from(budget) * lengths.len() as u128 / items.max(1))
            .clamp(1, lengths.len().max(1) as u128) as u64
    }

    /// The most rows in a pool, unless the shuffle is by blocks.
    pub fn pool_rows(lengths: &[u32], budget: u64) -> u64 {
        POOL_BATCHES * Self::usual_rows(lengths, budget)
    }

    fn row(&self, nth: u64) -> u64 {
        self.left.as_ref().map_or(nth, |left| left[nth as usize])
    }

    fn count(&self) -> u64 {
        self.left.as_ref().map_or(self.lengths.len(), Vec::len) as u64
    }

    fn draft(&self, split: Split, rank: u64, pool_rows: u64) -> Result<Draft> {
        let epoch = Epoch::new(self.count(), self.order, self.key.bits(), 0);
        let share = epoch.share(Split { batch_size: u64::MAX, drop_last: false, ..split }, rank);
        let (all, mut draft) = (share.places(0), Draft::default());
        while (draft.rows.len() as u64) < all.end {
            (self.pause)()?;
            let first = draft.rows.len() as u64;
            let places = match self.order {
                Order::Blocks { .. } => share.places_around(first, u64::MAX, u64::MAX),
                _ => equal_part(all.clone(), pool_rows, first),
            };
            let with_length =
                |nth| (Reverse(self.lengths[self.row(nth) as usize].max(1)), self.row(nth));
            let mut pool: Vec<(Reverse<u32>, u64)> =
                share.rows(places).into_iter().map(with_length).collect();
            if self.is_padded {
                pool.sort_by_key(|(length, _)| *length);
            }
            let (mut rest, mut batches) = (&pool[..], Vec::new());
            while !rest.is_empty() {
                let batch;
                (batch, rest) = rest.split_at(self.batch_rows(rest, split.batch_size));
                batches.push(batch);
            }
            let mut turns: Vec<u64> = (0..batches.len() as u64).collect();
            if self.order != Order::Sequential {
                Permutation::new(batches.len() as u64, self.key.with(rank).with(first))
                    .apply(&mut turns);
            }
            for batch in turns.into_iter().map(|turn| batches[turn as usize]) {
                draft.rows.extend(batch.iter().map(|(_, row)| row));
                draft.batches.push(batch.len() as u64);
            }
            draft.pools.push(pool.len() as u64);
        }
        Ok(draft)
    }

    /// The steps that every rank spreads its rows over, and the rows in a pool.
    fn steps(&self, split: Split) -> Result<(u64, u64)> {
        let pool_rows = Self::pool_rows(self.lengths, split.batch_size);
        // Ranks beyond the rows have none, and one of those stands for all.
        let ranks = 0..split.ranks.min(self.count() + 1);
        let counts = ranks
            .map(|rank| Ok(self.draft(split, rank, pool_rows)?.batches.len() as u64))
            .collect::<Result<Vec<_>>>()?;
        let stops_early = split.drop_last && self.stops_with_fewest_batches;
        let steps = if stops_early { counts.iter().min() } else { counts.iter().max() };
        Ok((steps.copied().unwrap_or(0), pool_rows))
    }

    /// One rank's part.
    pub fn share(&self, split: Split, rank: u64) -> Result<Batches> {
        let (steps, pool_rows) = self.steps(split)?;
        let filler = if self.count() > 0 { self.row(0) } else { 0 };
        let batches = self.draft(split, rank, pool_rows)?.spread(steps, filler);
        // A rank has a filler only once it has served each of its rows alone.
        let steps = if split.drop_last { steps.min(self.count() / split.ranks) } else { steps };
        Ok(Batches { steps, ..batches })
    }

    /// What is left after `resize`, as the rows of an epoch of its own.
    pub fn after(self, resize: Resize, drop_last: bool) -> Result<Self> {
        let split = Split { ranks: resize.ranks, batch_size: resize.batch_size, drop_last };
        let ((steps, pool_rows), mut left) = (self.steps(split)?, Vec::new());
        for rank in 0..split.ranks.min(self.count()) {
            let batches = self.draft(split, rank, pool_rows)?.spread(steps, 0);
            left.extend(&batches.rows[batches.places(resize.steps).start as usize..]);
        }
        left.sort_unstable();
        Ok(Self { left: Some(left), key: self.key.with(u64::MAX), ..self })
    }
}

impl Draft {
    /// Splits the batches with the most rows until there is one for each step, if there are rows enough.
    fn spread(self, steps: u64, filler: u64) -> Batches {
        let mut pieces = vec![1; self.batches.len()];
        let mut largest: BinaryHeap<(u64, Reverse<usize>)> =
            self.batches.iter().zip(0..).map(|(&rows, nth)| (rows, Reverse(nth))).collect();
        for _ in self.batches.len() as u64..steps {
            let Some((2.., Reverse(nth))) = largest.pop() else { break };
            pieces[nth] += 1;
            largest.push((self.batches[nth].div_ceil(pieces[nth]), Reverse(nth)));
        }
        let cut = |(&rows, pieces): (&u64, u64)| {
            (0..pieces).map(move |piece| rows / pieces + u64::from(piece < rows % pieces))
        };
        let batches = Locator::new(self.batches.iter().zip(pieces).flat_map(cut));
        Batches { rows: self.rows, batches, pools: Locator::new(self.pools), steps, filler }
    }
}

impl Batches {
    /// The number of steps, which is the same on every rank.
    pub fn steps(&self) -> u64 {
        self.steps
    }

    /// The places served at `step`: none, if the rank has run out of rows before the others.
    pub fn places(&self, step: u64) -> Range<u64> {
        if step < self.batches.parts() as u64 {
            self.batches.range(step as usize)
        } else {
            self.batches.total()..self.batches.total()
        }
    }

    /// A real row for a rank to repeat when it has none for a step.
    pub fn filler(&self) -> u64 {
        self.filler
    }

    /// The rows served at `places`, in order.
    pub fn rows(&self, places: Range<u64>) -> Vec<u64> {
        self.rows[places.start as usize..places.end as usize].into()
    }

    /// About `most` places around `place`, in one pool. It is cut by batches, since those are alike in size.
    pub fn places_around(&self, place: u64, most: u64) -> Range<u64> {
        let (pool, batch) = (self.pools.range(self.pools.locate(place).0), |place| {
            self.batches.locate(place).0 as u64
        });
        let (batches, parts) =
            (batch(pool.start)..batch(pool.end - 1) + 1, (pool.end - pool.start).div_ceil(most));
        let own = equal_part(
            batches.clone(),
            (batches.end - batches.start).div_ceil(parts),
            batch(place),
        );
        self.places(own.start).start..self.places(own.end - 1).end
    }

    /// The rows at `places`, as a window.
    pub fn window(&self, places: Range<u64>) -> Arc<Window> {
        let mut runs = Vec::new();
        self.rows(places.clone()).into_iter().for_each(|row| push_run(&mut runs, row..row + 1));
        Arc::new(Window::new(places, &runs, None))
    }
}
