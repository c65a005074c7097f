//! How well an order mixes a dataset whose rows are sorted by class.

use crate::{Epoch, Order, Split};

/// The measure's dataset is sorted into this many equal classes.
pub const CLASSES: usize = 14;
const BATCH_SIZE: u64 = 256;
const SAMPLED_STEPS: u64 = 96;
/// More ranks only add to the mix.
const SAMPLED_RANKS: u64 = 16;

/// The mean label entropy in a step (all ranks together, batches of 256) under `order`, as a
/// fraction of that under an exact shuffle. It is sampled, at the same steps every time.
pub fn relative_entropy(rows: u64, order: Order, ranks: u64) -> f64 {
    let exact = mean_entropy(rows, Order::Exact, ranks);
    if exact > 0.0 { mean_entropy(rows, order, ranks) / exact } else { 1.0 }
}

fn mean_entropy(rows: u64, order: Order, ranks: u64) -> f64 {
    let split = Split { ranks, batch_size: BATCH_SIZE, drop_last: false };
    let (steps, sampled_ranks) = (split.steps(rows), ranks.min(SAMPLED_RANKS));
    let entropy_of = |sample: u64| {
        let epoch = Epoch::new(rows, order, 0, sample);
        let step = steps * (2 * sample + 1) / (2 * SAMPLED_STEPS);
        let mut counts = [0.0; CLASSES];
        for nth in 0..sampled_ranks {
            let share = epoch.share(split, nth * ranks / sampled_ranks);
            for row in share.rows(share.places(step)) {
                counts[(u128::from(row) * CLASSES as u128 / u128::from(rows)) as usize] += 1.0;
            }
        }
        let total: f64 = counts.iter().sum();
        counts.iter().filter(|&&n| n > 0.0).map(|n| n / total * (total / n).ln()).sum::<f64>()
    };
    (0..SAMPLED_STEPS).map(entropy_of).sum::<f64>() / SAMPLED_STEPS as f64
}
