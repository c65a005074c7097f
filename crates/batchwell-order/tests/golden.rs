//! The orders for a seed are stored formats. If this fails, saved states would resume wrongly.

use batchwell_order::{Epoch, Order, Resize, Split};

/// A digest of some steps of every rank, that depends on the order of their rows.
fn digest(epoch: &Epoch) -> u64 {
    let split = Split { ranks: 3, batch_size: 50, drop_last: false };
    let mut digest = 0u64;
    for share in (0..split.ranks).map(|rank| epoch.share(split, rank)) {
        for step in [0, share.steps() / 2, share.steps() - 1] {
            for row in share.rows(share.places(step)) {
                digest = digest.wrapping_mul(1_000_003).wrapping_add(row);
            }
        }
    }
    digest
}

#[test]
fn orders_never_change() {
    let mut digests = Vec::new();
    for rows in [17, 1000, 100_000_000_003] {
        for order in
            [Order::Exact, Order::Blocks { rows: 7, mix: 100 }, Order::Blocks { rows: 64, mix: 10 }]
        {
            let epoch = Epoch::new(rows, order, 42, 1);
            let resize = |ranks| Resize { ranks, batch_size: 1, steps: rows / 16 };
            digests.push([digest(&epoch), digest(&epoch.after(resize(2)).after(resize(5)))]);
        }
    }
    assert_eq!(digests, GOLDEN);
}

const GOLDEN: [[u64; 2]; 9] = [
    [16276823070838879052, 13176499860788927974],
    [5910961188488141618, 97571567786307303],
    [7884332013923815662, 14027983648899740703],
    [13797331167225858787, 7972850796814035033],
    [17538450635924913134, 16659035386478517164],
    [7838708444905965276, 3547526184343409706],
    [12663740594669266924, 7565732417769977743],
    [15596015024217158703, 184023602215922117],
    [11387398966297624418, 11121911715265836381],
];
