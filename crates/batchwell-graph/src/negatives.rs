//! Pairs of nodes that are no edge.

use batchwell_column::{Result, error};
use batchwell_order::Key;

use crate::{Adjacency, draw::Draws};

/// After this many draws that were all edges, the pairs are searched in order.
const PATIENCE: usize = 256;

/// Draws pairs that none of some adjacencies has.
#[derive(Clone)]
pub struct Negatives {
    /// The incoming edges of each target.
    pub known: Vec<Adjacency>,
    /// The numbers of sources and of targets.
    pub nodes: [u64; 2],
    /// Whether sources and targets are of one type, so that a pair could be a loop. None is.
    pub is_one_type: bool,
}

impl Negatives {
    /// A pair for each item of `sources`, from the source that it names if it names one.
    pub fn draw(
        &self,
        sources: impl Iterator<Item = Option<u64>>,
        key: Key,
    ) -> Result<Vec<[u64; 2]>> {
        let (mut draws, [all_sources, targets]) = (Draws::new(key), self.nodes);
        let is_free = |&[source, target]: &[u64; 2]| {
            !(self.is_one_type && source == target
                || self.known.iter().any(|edges| edges.has(target, source)))
        };
        let one = |fixed: Option<u64>| {
            let mut any = || {
                [
                    fixed.unwrap_or_else(|| draws.next().below(all_sources)),
                    draws.next().below(targets),
                ]
            };
            let drawn = (0..PATIENCE).map(|_| any()).find(is_free);
            let searched = || {
                let ([source, target], sources) = (any(), fixed.map_or(all_sources, |_| 1));
                let from = move |by| {
                    (0..targets)
                        .map(move |more| [(source + by) % all_sources, (target + more) % targets])
                };
                (0..sources).flat_map(from).find(is_free)
            };
            drawn.or_else(searched).ok_or_else(|| {
                let who = fixed.map_or("every node".into(), |source| format!("node {source}"));
                error!(Value, "{who} has an edge to every other, so there is no negative to draw; pass neg_sampling_ratio=0")
            })
        };
        sources.map(one).collect()
    }
}
