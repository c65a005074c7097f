//! Splits of edges that keep all edges between two nodes together. Which edges a seed gives to each
//! part never changes.

use std::collections::{BTreeMap, HashMap};

use batchwell_column::{Result, check_room, ensure, error};
use batchwell_engine::Scanner;
use batchwell_order::Key;

use super::{Graph, Relation, adjacency::locate};
use crate::{Dataset, Shares, dataset::Groups, views::deal_groups};

/// What a split takes for each edge.
const EDGE_BYTES: usize = 128;

fn unordered<T: Ord>([a, b]: [T; 2]) -> [T; 2] {
    if a <= b { [a, b] } else { [b, a] }
}

impl Graph {
    /// The node at one end of each edge, or -1.
    fn end_nodes(&self, relation: &Relation, end: usize) -> Result<Vec<i64>> {
        let (ids, mut nodes) = (&relation.ends[end], Vec::new());
        let numbering = &self.0.nodes[relation.node_types[end]].numbering;
        Scanner::each(ids, |first, some| {
            let place = |error, at: usize| {
                locate(error, &relation.given.ends, ids, ("edge", first + at as u64))
            };
            nodes.extend_from_slice(numbering.numbers(some, place)?.as_slice()?);
            Ok(())
        })?;
        Ok(nodes)
    }

    /// For each part of a split, the rows of each edge type that joins the same two types of node
    /// as `edge_type` does, by that type's number.
    ///
    /// All edges between two nodes are in one part, whatever their direction or type, so sizes are
    /// met as nearly as that allows. Absent edges are in no part.
    pub fn split_edge_rows(
        &self,
        edge_type: usize,
        shares: &Shares,
        seed: u64,
    ) -> Result<Vec<BTreeMap<usize, Vec<u64>>>> {
        let relations = &self.0.relations[..self.0.given_relations];
        let chosen = relations.get(edge_type).ok_or_else(|| {
            error!(
                Key,
                "only the edge types that the graph was given can be split, and not their reverses"
            )
        })?;
        let is_alike =
            |nth: &usize| unordered(relations[*nth].node_types) == unordered(chosen.node_types);
        let alike: Vec<usize> = (0..relations.len()).filter(is_alike).collect();
        let count: u64 = alike.iter().map(|&nth| relations[nth].given.ends.len()).sum();
        check_room((count as usize).saturating_mul(EDGE_BYTES))?;

        let (mut pairs, mut numbers, mut edges) = (Groups::default(), HashMap::new(), Vec::new());
        for (place, relation) in alike.iter().map(|&nth| &relations[nth]).enumerate() {
            let ends = self.end_nodes(relation, 0)?.into_iter().zip(self.end_nodes(relation, 1)?);
            for (row, (source, target)) in ends.enumerate().filter(|(_, (a, b))| a | b >= 0) {
                let [from, to] = relation.node_types;
                let pair = unordered([(from, source), (to, target)]).map(|(_, node)| node);
                let next = numbers.len();
                pairs.push(*numbers.entry(pair).or_insert(next), 1);
                edges.push((place, row as u64));
            }
        }
        let ends = shares.ends(edges.len() as u64)?;
        ensure!(
            numbers.len() >= ends.len(),
            Value,
            "the edges join {} pairs of nodes, too few for {} parts",
            numbers.len(),
            ends.len()
        );
        let parts = deal_groups(&pairs, "edges", &ends, Some(Key::new(seed, "split edges")))?;
        let by_type = |runs: Vec<std::ops::Range<u64>>| {
            let mut rows = Vec::from_iter(alike.iter().map(|&nth| (nth, Vec::new())));
            for (place, row) in runs.into_iter().flatten().map(|nth| edges[nth as usize]) {
                rows[place].1.push(row);
            }
            rows.into_iter().collect()
        };
        Ok(parts.into_iter().map(by_type).collect())
    }

    /// Views of the edges of one type, as [`Graph::split_edge_rows`] deals them.
    pub fn split_edges(
        &self,
        edge_type: usize,
        shares: &Shares,
        seed: u64,
    ) -> Result<Vec<Dataset>> {
        let all = self.split_edge_rows(edge_type, shares, seed)?.into_iter().flatten();
        all.filter(|(nth, _)| *nth == edge_type)
            .map(|(_, rows)| self.0.relations[edge_type].given.ends.subset(&rows))
            .collect()
    }
}
