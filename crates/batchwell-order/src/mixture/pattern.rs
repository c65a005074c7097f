//! An endless line of places, each of which belongs to one source.

use std::{cmp::Reverse, collections::BinaryHeap, ops::Range};

/// A branching on the way from the root of the tree to a source.
#[derive(Clone, Copy, Debug)]
struct Fork {
    left_weight: u64,
    weight: u64,
    goes_left: bool,
}

/// The places of one source. The sources are the leaves of a Huffman tree of their weights, and of
/// a node's first `n` places, `n * left weight / weight` go left, rounded down.
#[derive(Clone, Debug)]
pub(super) struct Pattern {
    /// From the root. A source of no weight has none.
    forks: Option<Vec<Fork>>,
    /// Where the line starts. Otherwise a rare source would lose its turn at every new start.
    offset: u64,
}

impl Pattern {
    /// The pattern of each source.
    pub(super) fn all(weights: &[u64], offset: u64) -> Vec<Self> {
        let weighed = weights.iter().copied().zip(0..).filter(|(weight, _)| *weight > 0);
        let mut lightest: BinaryHeap<Reverse<(u64, usize)>> = weighed.map(Reverse).collect();
        let mut parents: Vec<Option<(usize, Fork)>> = vec![None; weights.len()];
        while let (Some(Reverse(left)), Some(Reverse(right))) = (lightest.pop(), lightest.pop()) {
            let (weight, node) = (left.0 + right.0, parents.len());
            for (child, goes_left) in [(left.1, true), (right.1, false)] {
                parents[child] = Some((node, Fork { left_weight: left.0, weight, goes_left }));
            }
            parents.push(None);
            lightest.push(Reverse((weight, node)));
        }
        let of_source = |source: usize| {
            let upward = std::iter::successors(parents[source], |(node, _)| parents[*node]);
            let mut forks: Vec<Fork> = upward.map(|(_, fork)| fork).collect();
            forks.reverse();
            Self { forks: (weights[source] > 0).then_some(forks), offset }
        };
        (0..weights.len()).map(of_source).collect()
    }

    /// How many of `places` are this source's.
    pub(super) fn count(&self, places: Range<u64>) -> u64 {
        let Some(forks) = &self.forks else { return 0 };
        let before = |place: u64| {
            forks.iter().fold(self.offset + place, |count, fork| {
                let left =
                    u128::from(count) * u128::from(fork.left_weight) / u128::from(fork.weight);
                if fork.goes_left { left as u64 } else { count - left as u64 }
            })
        };
        before(places.end) - before(places.start)
    }
}
