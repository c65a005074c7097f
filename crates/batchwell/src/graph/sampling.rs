//! The options of sampling, and the walks that they come to.

use batchwell_column::{Result, ensure};
use batchwell_graph::{Choice, Sampler, Side, Walk};

use super::{Inner, adjacency::Extras, clock::Clock};
use crate::Dataset;

/// No list is this long, and a larger fan-out with replacement could only exhaust the memory.
const MOST_FAN_OUT: i64 = 1 << 24;

/// Which edges of a node are followed. They keep their orientation in a batch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Direction {
    /// Those that end at it, along which messages reach it.
    #[default]
    In,
    /// Those that start at it.
    Out,
    /// Both kinds, drawn from together.
    Both,
}

/// How neighbourhoods are sampled.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Sampling {
    /// For each edge type, or once for all, the edges to draw for a node at each hop; -1 takes all.
    pub fan_outs: Vec<Vec<i64>>,
    /// How they are chosen.
    pub choice: Choice,
    /// Which edges are followed.
    pub direction: Direction,
    /// Whether each hop draws anew for all nodes so far, which gives a bipartite block for each layer.
    pub blocks: bool,
    /// Whether each seed has a neighbourhood of its own, as it always has with `times`.
    pub disjoint: bool,
    /// Empty, or for each edge type a column of its times. A type with none is always there.
    pub times: Vec<Option<Dataset>>,
    /// Empty, or for each node type a column of its times. A type with none is always there.
    pub node_times: Vec<Option<Dataset>>,
    /// Whether an edge or a node at a seed's very time may be sampled.
    pub includes_equal_times: bool,
    /// Empty, or for each edge type a column of its weights.
    pub weights: Vec<Option<Dataset>>,
}

fn of_type(columns: &[Option<Dataset>], edge_type: usize) -> Option<&Dataset> {
    columns.get(edge_type)?.as_ref()
}

impl Sampling {
    /// Uniform draws without replacement, along incoming edges. The first hop is next to the seeds.
    pub fn new(fan_outs: &[i64]) -> Self {
        Self { fan_outs: vec![fan_outs.into()], ..Self::default() }
    }

    pub(super) fn times_of(&self, edge_type: usize) -> Option<&Dataset> {
        of_type(&self.times, edge_type)
    }

    /// The type of the times of the edges and the nodes, if they have any.
    pub(super) fn clock(&self) -> Result<Option<Clock>> {
        let clocks = self
            .times
            .iter()
            .chain(&self.node_times)
            .flatten()
            .map(|times| Clock::of(&times.fields()[0]));
        let clocks: Vec<Clock> = clocks.collect::<Result<_>>()?;
        ensure!(
            clocks.iter().all(|clock| *clock == clocks[0]),
            Type,
            suggest = ["types"],
            "the times of all edges and nodes need one type; use types="
        );
        Ok(clocks.first().copied())
    }

    fn check(&self, edge_types: usize, is_timed: bool) -> Result<()> {
        let Self { fan_outs, choice, .. } = self;
        ensure!(
            [1, edge_types].contains(&fan_outs.len()),
            Value,
            "num_neighbors needs one list, or one for each of {edge_types} edge types"
        );
        ensure!(
            fan_outs.iter().all(|hops| hops.len() == fan_outs[0].len()),
            Value,
            "num_neighbors needs as many hops for each edge type; 0 draws none"
        );
        for count in fan_outs.iter().flatten() {
            ensure!(
                (-1..=MOST_FAN_OUT).contains(count),
                Value,
                "num_neighbors has {count}; each must be from 0 to {MOST_FAN_OUT}, or -1 for all"
            );
        }
        ensure!(
            !self.blocks || self.direction == Direction::In,
            Value,
            suggest = ["direction"],
            "blocks pass messages toward the seeds, and so need direction=\"in\"; swap the graph's sources and targets, or make it undirected"
        );
        ensure!(
            is_timed || *choice != Choice::Latest && !self.includes_equal_times,
            Value,
            "temporal_strategy and include_equal_times need time_attr or node_time"
        );
        let is_weighted = self.weights.iter().any(Option::is_some);
        ensure!(
            *choice != Choice::Latest || !is_weighted,
            Value,
            "the latest edges are not drawn, so weight_attr would have no effect; leave one out"
        );
        Ok(())
    }

    pub(super) fn sampler(&self, graph: &Inner, memory_bytes: u64) -> Result<Sampler> {
        let is_timed = self.clock()?.is_some();
        self.check(graph.relations.len(), is_timed)?;
        let mut walks = Vec::new();
        for (edge_type, relation) in graph.relations.iter().enumerate() {
            let [sources, targets] = relation.node_types;
            let sides: &[Side] = match self.direction {
                _ if relation.is_undirected => &[Side::Undirected],
                Direction::Both if sources == targets => &[Side::Both],
                Direction::Both if !graph.options.undirected => &[Side::Incoming, Side::Outgoing],
                Direction::Out if !graph.options.undirected => &[Side::Outgoing],
                _ => &[Side::Incoming],
            };
            let (times, weights) = (self.times_of(edge_type), of_type(&self.weights, edge_type));
            let fan_outs = self.fan_outs.get(edge_type).unwrap_or(&self.fan_outs[0]);
            for &side in sides {
                // Only the time of the node that an edge leads to counts.
                let node_times = [(sources, Side::Outgoing), (targets, Side::Incoming)]
                    .map(|(end, own)| of_type(&self.node_times, end).filter(|_| side != own));
                let extras = Extras { times, weights, node_times };
                let adjacency = match extras.is_timed() || weights.is_some() {
                    false if side == relation.usual_side() => graph.usual[edge_type].clone(),
                    _ => graph.adjacency(relation, side, extras)?,
                };
                let node_types =
                    if side == Side::Outgoing { [sources, targets] } else { [targets, sources] };
                let fan_outs = fan_outs.iter().map(|&count| count.try_into().ok()).collect();
                walks.push(Walk { adjacency, side, edge_type, node_types, fan_outs });
            }
        }
        Ok(Sampler {
            nodes: graph.nodes.iter().map(|nodes| nodes.numbering.count).collect(),
            edge_types: graph.relations.len(),
            walks,
            choice: self.choice,
            redraws: self.blocks,
            // Each takes some 40 bytes, so this is four times the budget, or 1 GiB.
            most_edges: (memory_bytes.max(1 << 28) / 10) as usize,
            is_disjoint: self.disjoint || is_timed,
            merges_edges: self.direction == Direction::Both
                && self.choice != Choice::Repeating
                && !graph.options.undirected,
        })
    }
}
