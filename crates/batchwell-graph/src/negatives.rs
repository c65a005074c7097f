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
    /// The first pair with this target, from the source `first` on, that is no edge.
    fn free_source(&self, first: u64, target: u64) -> Option<[u64; 2]> {
        let mut is_taken = vec![false; self.nodes[0] as usize];
        for lists in self.known.iter().map(Adjacency::lists) {
            lists.of(target).for_each(|at| is_taken[lists.entry(at).0 as usize] = true);
        }
        let mut sources = (first..self.nodes[0]).chain(0..first);
        sources
            .find(|&source| !(is_taken[source as usize] || self.is_one_type && source == target))
            .map(|source| [source, target])
    }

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
            let searched = || match (fixed, any()) {
                (Some(source), [_, first]) => {
                    (0..targets).map(|by| [source, (first + by) % targets]).find(is_free)
                }
                (None, [source, first]) => {
                    (0..targets).find_map(|by| self.free_source(source, (first + by) % targets))
                }
            };
            batchwell_store::check_interrupt()?;
            drawn.or_else(searched).ok_or_else(|| {
                let who = fixed.map_or("every node".into(), |source| format!("node {source}"));
                error!(Value, suggest = ["neg_sampling_ratio"], "{who} has an edge to every other, so there is no negative to draw; pass neg_sampling_ratio=0")
            })
        };
        sources.map(one).collect()
    }
}
