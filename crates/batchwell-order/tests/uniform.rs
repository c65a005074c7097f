//! Chi-square tests of the permutation, and the mixing of the block shuffle.

use std::collections::HashMap;

use batchwell_order::{Epoch, Key, Order, Permutation, Split, mixing::relative_entropy};

fn images(len: u64, seed: u64, numbers: impl Iterator<Item = u64>) -> Vec<u64> {
    let mut numbers: Vec<u64> = numbers.collect();
    Permutation::new(len, Key::new(seed, "test")).apply(&mut numbers);
    numbers
}

/// Fails if the counts are over 4.5 deviations from those of `cells` equally likely outcomes.
fn assert_uniform<T: Eq + std::hash::Hash>(cells: u64, what: &str, draws: impl Iterator<Item = T>) {
    let mut counts = HashMap::new();
    draws.for_each(|draw| *counts.entry(draw).or_insert(0.0) += 1.0);
    let expected = counts.values().sum::<f64>() / cells as f64;
    let unseen = (cells - counts.len() as u64) as f64 * expected;
    let chi = unseen + counts.values().map(|n| (n - expected).powi(2) / expected).sum::<f64>();
    // The Wilson-Hilferty transform makes the statistic normal even with few cells.
    let variance = 2.0 / (9.0 * (cells - 1) as f64);
    let z = ((chi / (cells - 1) as f64).cbrt() - (1.0 - variance)) / variance.sqrt();
    assert!(z.abs() < 4.5, "{what}: chi-square {chi} over {cells} cells");
}

#[test]
fn every_small_permutation_is_equally_likely() {
    for len in 2..=6 {
        let draws = (0..30_000).map(|seed| images(len, seed, 0..len));
        assert_uniform((1..=len).product(), &format!("len {len}"), draws);
    }
}

#[test]
fn images_and_their_differences_are_uniform() {
    for len in [7u64, 100, 1025, 1500, 4096, 65_536, 100_003] {
        let draws = (len * 8).max(5_000);
        for other in [1, len / 2, len.isqrt().next_power_of_two()] {
            let pairs: Vec<_> =
                (0..draws).map(|s| images(len, s, [0, other].into_iter())).collect();
            assert_uniform(len, &format!("len {len}"), pairs.iter().map(|pair| pair[1]));
            let gaps = pairs.iter().map(|pair| (pair[0] + len - pair[1]) % len);
            assert_uniform(len - 1, &format!("gaps in len {len}"), gaps);
        }
    }
}

#[test]
fn neighbours_in_one_huge_permutation_are_independent() {
    for len in [2_000_000, 100_000_000_000, 1 << 62] {
        let rows = images(len, 1, 0..400_000);
        let high = rows.chunks(2).map(|pair| (pair[0] / (len / 64), pair[1] / (len / 64)));
        assert_uniform(64 * 64, "high bits", high);
        assert_uniform(
            64 * 64,
            "low bits",
            rows.chunks(2).map(|pair| (pair[0] % 64, pair[1] % 64)),
        );
    }
}

#[test]
fn any_run_may_come_first() {
    let split = Split { ranks: 1, batch_size: 1, drop_last: false };
    let order = Order::Blocks { rows: 4, mix: 4 };
    let first = |epoch| Epoch::new(44, order, 0, epoch).share(split, 0).rows(0..1)[0];
    assert_uniform(44, "first row", (0..20_000).map(first));
}

#[test]
fn forty_eight_runs_mix_well_and_four_do_not() {
    let mixed =
        |runs: u64| relative_entropy(2_000_000, Order::Blocks { rows: 500, mix: 500 * runs }, 1);
    assert!(mixed(48) > 0.975, "{}", mixed(48));
    assert!(mixed(4) < 0.6);
}
