//! Each row comes once, whatever the ranks and however often they change.

use batchwell_order::{Epoch, Locator, Order, Resize, Split};
use proptest::{prelude::*, test_runner::RngSeed};

fn orders() -> impl Strategy<Value = Order> {
    let blocks = (1..70u64, 1..1500u64).prop_map(|(rows, mix)| Order::Blocks { rows, mix });
    prop_oneof![1 => Just(Order::Sequential), 1 => Just(Order::Exact), 4 => blocks]
}

fn serve(epoch: &Epoch, split: Split, steps: u64) -> Vec<u64> {
    let of_rank = |rank| {
        let share = epoch.share(split, rank);
        assert_eq!(share.steps(), split.steps(epoch.rows()));
        (0..steps).flat_map(move |step| share.rows(share.places(step)))
    };
    (0..split.ranks).flat_map(of_rank).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 600, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn each_row_comes_once_across_resizes(
        rows in prop_oneof![0..20u64, 0..4000u64],
        order in orders(),
        seed: u64,
        parts in prop::collection::vec((1..9u64, 1..40u64, 0.0..1.0f64), 1..6),
    ) {
        let mut epoch = Epoch::new(rows, order, seed, 3);
        let mut served = Vec::new();
        for (nth, &(ranks, batch_size, fraction)) in parts.iter().enumerate() {
            let split = Split { ranks, batch_size, drop_last: false };
            let all = split.steps(epoch.rows());
            let steps = if nth + 1 == parts.len() { all } else { (all as f64 * fraction) as u64 };
            served.extend(serve(&epoch, split, steps));
            epoch = epoch.after(Resize { ranks, batch_size, steps });
            prop_assert_eq!(epoch.rows(), rows - served.len() as u64);
        }
        served.sort_unstable();
        prop_assert_eq!(served, (0..rows).collect::<Vec<_>>());
    }

    #[test]
    fn windows_of_any_size_serve_the_same_rows(
        rows in 1..3000u64, order in orders(), ranks in 1..4u64, limits in (1..900u64, 1..300u64),
    ) {
        let split = Split { ranks, batch_size: 16, drop_last: false };
        let share = Epoch::new(rows, order, 5, 0).share(split, ranks - 1);
        let end = share.places(share.steps() - 1).end;
        let mut served = Vec::new();
        while (served.len() as u64) < end {
            let places = share.places_around(served.len() as u64, limits.0, limits.1);
            prop_assert_eq!(places.start, served.len() as u64);
            prop_assert!(places.end - places.start <= limits.0.max(limits.1));
            let window = share.window(places.clone());
            served.extend(window.slots(places).into_iter().map(|slot| window.row(slot)));
        }
        prop_assert_eq!(served, share.rows(0..end));
        prop_assert!(share.filler() < rows);
    }

    #[test]
    fn a_locator_agrees_with_a_scan(lengths in prop::collection::vec(prop_oneof![0..3u64, 0..200u64], 0..40)) {
        let locator = Locator::new(lengths.iter().copied());
        let scanned: Vec<_> =
            lengths.iter().enumerate().flat_map(|(part, &len)| (0..len).map(move |at| (part, at))).collect();
        prop_assert_eq!((0..locator.total()).map(|n| locator.locate(n)).collect::<Vec<_>>(), scanned);
    }
}

#[test]
fn a_hundred_billion_rows_survive_twenty_resizes() {
    let mut epoch = Epoch::new(100_000_000_000, Order::Blocks { rows: 1024, mix: 1 << 18 }, 0, 0);
    for nth in 0..20 {
        epoch = epoch.after(Resize { ranks: 1000 + nth, batch_size: 256, steps: 9_999 });
    }
    let share = epoch.share(Split { ranks: 1024, batch_size: 256, drop_last: false }, 0);
    let mut rows = share.rows(0..300_000);
    rows.sort_unstable();
    rows.dedup();
    assert_eq!(rows.len(), 300_000);
}
