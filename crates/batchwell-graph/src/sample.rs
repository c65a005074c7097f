//! Sampling the neighbourhood of some seeds, a hop at a time.
//!
//! A hop draws a thousand entries, then reads them, then numbers their nodes. The next thousand are
//! prefetched meanwhile, which hides the cache misses that would otherwise be most of the work.

use std::{collections::HashMap, ops::Range};

use batchwell_column::{Buffers, DType, Dense, Result, ensure, prefetch_item};
use batchwell_order::Key;

use crate::{
    Adjacency, Choice, Side, adjacency::Lists, compact::hash, draw::Draws, locals::Locals,
};

/// Entries that are drawn before they are read.
const ROUND: usize = 1024;
const AHEAD: usize = 32;

/// One way to go from nodes to their neighbours.
#[derive(Clone)]
pub struct Walk {
    /// The lists to draw from.
    pub adjacency: Adjacency,
    /// Which edges they hold.
    pub side: Side,
    /// The type of those edges.
    pub edge_type: usize,
    /// The type of the nodes that have the lists, and that of their neighbours.
    pub node_types: [usize; 2],
    /// How many entries to draw at each hop; `None` takes all.
    pub fan_outs: Vec<Option<u64>>,
}

/// A neighbourhood, an edge type, a node, and whether the edges leave it.
type ListName = (u32, usize, u64, bool);

/// Pairs of nodes whose edges may not be sampled.
#[derive(Default)]
pub struct Excluded {
    /// Each neighbour, with the earliest time that is barred.
    barred: HashMap<ListName, Vec<(u64, i64)>>,
}

impl Excluded {
    /// Bars the edges of a type from `source` to `target`. With times, that holds in
    /// one neighbourhood and from one time on; otherwise the neighbourhood must be 0, and it holds in all.
    pub fn add(
        &mut self,
        edge_type: usize,
        [source, target]: [u64; 2],
        (neighbourhood, since): (u32, i64),
    ) {
        for (node, leaves, neighbour) in [(target, false, source), (source, true, target)] {
            let list = self.barred.entry((neighbourhood, edge_type, node, leaves)).or_default();
            list.insert(
                list.partition_point(|&known| known < (neighbour, since)),
                (neighbour, since),
            );
        }
    }

    fn of(&self, neighbourhood: u32, edge_type: usize, node: u64) -> [&[(u64, i64)]; 2] {
        [false, true].map(|leaves| {
            self.barred.get(&(neighbourhood, edge_type, node, leaves)).map_or(&[][..], |list| list)
        })
    }
}

/// Where sampling starts.
#[derive(Default)]
pub struct Seeds {
    /// The type, number and neighbourhood of each seed. Seeds of one neighbourhood share their nodes.
    pub nodes: Vec<(usize, u64, u32)>,
    /// Whether a repeated seed shares the place of the first.
    pub merges_repeats: bool,
    /// For timed lists, the first time that is too late for each neighbourhood.
    pub cutoffs: Vec<i64>,
    /// What may not be sampled.
    pub excluded: Excluded,
}

/// What is sampled, whatever the seeds.
#[derive(Clone)]
pub struct Sampler {
    /// The number of nodes of each type.
    pub nodes: Vec<u64>,
    /// The number of edge types.
    pub edge_types: usize,
    /// The ways to go, which all have the same number of hops.
    pub walks: Vec<Walk>,
    /// How entries are chosen.
    pub choice: Choice,
    /// Whether each hop draws for all nodes so far, as layered blocks need, and not only the newest.
    pub redraws: bool,
    /// Whether there are several neighbourhoods.
    pub is_disjoint: bool,
    /// Whether an edge can be reached from both its ends, and must then be served once.
    pub merges_edges: bool,
    /// A batch with more edges of one type is an error.
    pub most_edges: usize,
}

/// The sampled nodes of one type.
pub struct Nodes {
    /// Their numbers in the graph, seeds first.
    pub ids: Vec<u64>,
    /// The neighbourhood of each, if there are several.
    pub neighbourhoods: Vec<u32>,
    /// How many are seeds, and how many each hop added.
    pub by_hop: Vec<i64>,
    locals: Locals,
}

/// The sampled edges of one type.
pub struct Links {
    /// Their numbers in the graph.
    pub ids: Vec<u64>,
    /// How many each hop added.
    pub by_hop: Vec<i64>,
    /// The local numbers of their sources, and of their targets.
    ends: [Vec<u32>; 2],
    seen: Locals,
}

impl Links {
    /// The local numbers of the sources and then the targets, as int64 of shape (2, edges).
    pub fn index(&self, buffers: &Buffers) -> Result<Dense> {
        let mut index = Dense::blank(DType::I64, 2, &[self.ids.len()], buffers)?;
        let (sources, targets) = index.as_mut_slice::<i64>()?.split_at_mut(self.ids.len());
        for (wide, narrow) in [sources, targets].into_iter().zip(&self.ends) {
            wide.iter_mut().zip(narrow).for_each(|(to, &from)| *to = from.into());
        }
        Ok(index)
    }

    /// Drops each edge from `first` on that is there already, between the same local nodes.
    fn merge_from(&mut self, first: usize) -> Result<()> {
        let (Self { ids, ends: [sources, targets], seen, .. }, mut kept) = (&mut *self, first);
        let mut seen = seen.open(ids.len() - first)?;
        for nth in first..ids.len() {
            let edge = (ids[nth], sources[nth], targets[nth]);
            (ids[kept], sources[kept], targets[kept]) = edge;
            let mut key = hash(edge.0) ^ (u64::from(edge.1) << 32 | u64::from(edge.2));
            // Two edges may share a key, and then the second takes the next.
            let earlier = loop {
                let at = seen.number(key, kept as u32) as usize;
                if (ids[at], sources[at], targets[at]) == edge {
                    break at;
                }
                key = key.wrapping_add(1);
            };
            kept += usize::from(earlier == kept);
        }
        self.keep(kept);
        Ok(())
    }

    fn keep(&mut self, count: usize) {
        self.ids.truncate(count);
        self.ends.iter_mut().for_each(|ends| ends.truncate(count));
    }
}

/// The result of sampling, whose memory serves the next batch too.
pub struct Subgraph {
    /// By type.
    pub nodes: Vec<Nodes>,
    /// By type.
    pub edges: Vec<Links>,
    /// The local number of each seed.
    pub seeds: Vec<u32>,
}

/// Entries that are drawn and not yet read.
#[derive(Default)]
struct Round {
    entries: Vec<u64>,
    /// The local number of the node that each was drawn for.
    owners: Vec<u32>,
    /// For each, the key of its neighbour; and the flagged number of its edge.
    keys: Vec<u64>,
    flagged: Vec<u64>,
    /// The entries of one list that may be drawn.
    open: Vec<u64>,
}

impl Sampler {
    /// Room for a batch. Nodes are numbered through a dense table if that takes at most `table_bytes`.
    pub fn subgraph(&self, table_bytes: u64) -> Result<Subgraph> {
        let is_dense = !self.is_disjoint && 4 * self.nodes.iter().sum::<u64>() <= table_bytes;
        let nodes = |&count: &u64| {
            let locals = Locals::new(is_dense.then_some(count))?;
            Ok(Nodes { ids: Vec::new(), neighbourhoods: Vec::new(), by_hop: Vec::new(), locals })
        };
        let edges = |_| {
            Ok(Links {
                ids: Vec::new(),
                by_hop: Vec::new(),
                ends: Default::default(),
                seen: Locals::new(None)?,
            })
        };
        Ok(Subgraph {
            nodes: self.nodes.iter().map(nodes).collect::<Result<_>>()?,
            edges: (0..self.edge_types).map(edges).collect::<Result<_>>()?,
            seeds: Vec::new(),
        })
    }

    /// Fills `out` with the neighbourhood of `seeds`, which are in range. Only `key` decides the draws.
    pub fn sample(&self, seeds: &Seeds, key: Key, out: &mut Subgraph) -> Result<()> {
        self.plant(seeds, out)?;
        let (mut draws, mut round, mut next) =
            (Draws::new(key), Round::default(), Round::default());
        for hop in 0..self.walks.first().map_or(0, |walk| walk.fan_outs.len()) {
            let known: Vec<usize> = out.nodes.iter().map(|nodes| nodes.ids.len()).collect();
            let linked: Vec<usize> = out.edges.iter().map(|edges| edges.ids.len()).collect();
            for walk in self.walks.iter().filter(|walk| walk.fan_outs[hop] != Some(0)) {
                let (end, nodes) = (known[walk.node_types[0]], &out.nodes[walk.node_types[0]]);
                let mut rest =
                    if self.redraws { 0..end } else { end - nodes.by_hop[hop] as usize..end };
                if let (Choice::Repeating, Some(wanted)) = (self.choice, walk.fan_outs[hop]) {
                    self.check_room(rest.len(), wanted as usize)?;
                }
                while !rest.is_empty() || !round.entries.is_empty() {
                    self.draw(
                        walk,
                        hop,
                        &mut rest,
                        (&out.nodes[walk.node_types[0]], seeds),
                        &mut draws,
                        &mut next,
                    );
                    self.follow(walk, &mut round, &next.entries, out)?;
                    std::mem::swap(&mut round, &mut next);
                }
            }
            out.nodes
                .iter_mut()
                .zip(known)
                .for_each(|(nodes, known)| nodes.by_hop.push((nodes.ids.len() - known) as i64));
            for (edges, linked) in out.edges.iter_mut().zip(linked) {
                edges.by_hop.push((edges.ids.len() - linked) as i64);
            }
        }
        Ok(())
    }

    /// With replacement a node gets all the edges that are `wanted`, however few it has. This refuses
    /// a hop whose edges could not be allocated.
    fn check_room(&self, nodes: usize, wanted: usize) -> Result<()> {
        const EDGE_BYTES: usize = 48;
        let edges = nodes.saturating_mul(wanted).min(self.most_edges + 2 * wanted);
        batchwell_column::check_room(edges.saturating_mul(EDGE_BYTES)).map_err(|failure| {
            failure.at("num_neighbors").suggesting(&["num_neighbors", "batch_size"])
        })
    }

    fn plant(&self, seeds: &Seeds, out: &mut Subgraph) -> Result<()> {
        for Nodes { ids, neighbourhoods, by_hop, locals } in &mut out.nodes {
            locals.clear(ids);
            ids.clear();
            neighbourhoods.clear();
            by_hop.clear();
        }
        for edges in &mut out.edges {
            edges.seen.clear(&[]);
            edges.by_hop.clear();
            edges.keep(0);
        }
        out.seeds.clear();
        for &(node_type, node, neighbourhood) in &seeds.nodes {
            let nodes = &mut out.nodes[node_type];
            let (key, next) =
                (u64::from(neighbourhood) * self.nodes[node_type] + node, nodes.ids.len() as u32);
            let first = nodes.locals.open(1)?.number(key, next);
            out.seeds.push(if seeds.merges_repeats { first } else { next });
            if first == next || !seeds.merges_repeats {
                nodes.ids.push(node);
                nodes.neighbourhoods.extend(self.is_disjoint.then_some(neighbourhood));
            }
        }
        out.nodes.iter_mut().for_each(|nodes| nodes.by_hop.push(nodes.ids.len() as i64));
        Ok(())
    }

    /// Draws for the first of the nodes in `rest`, until the round is full.
    fn draw(
        &self,
        walk: &Walk,
        hop: usize,
        rest: &mut Range<usize>,
        (nodes, seeds): (&Nodes, &Seeds),
        draws: &mut Draws,
        round: &mut Round,
    ) {
        let (lists, wanted) = (walk.adjacency.lists(), walk.fan_outs[hop]);
        let Round { entries, owners, open, .. } = round;
        // Barred edges end at seeds, but another neighbourhood can reach those at any hop.
        let suspects = match (
            seeds.excluded.barred.is_empty(),
            self.is_disjoint && seeds.cutoffs.is_empty(),
        ) {
            (true, _) => 0,
            (false, true) => usize::MAX,
            (false, false) => nodes.by_hop[0] as usize,
        };
        while entries.len() < ROUND
            && let Some(local) = rest.next()
        {
            if let Some(&later) = nodes.ids.get(local + AHEAD / 2) {
                prefetch_item(lists.offsets, later as usize);
            }
            let mut list = lists.of(nodes.ids[local]);
            if !seeds.cutoffs.is_empty() && !lists.times.is_empty() {
                let cutoff = seeds.cutoffs[nodes.neighbourhoods[local] as usize];
                let times = &lists.times[list.start as usize..list.end as usize];
                list.end = list.start + times.partition_point(|&time| time < cutoff) as u64;
            }
            let barred = if local < suspects {
                let own = if seeds.cutoffs.is_empty() { 0 } else { nodes.neighbourhoods[local] };
                seeds.excluded.of(own, walk.edge_type, nodes.ids[local])
            } else {
                [&[][..]; 2]
            };
            if barred.iter().all(|list| list.is_empty()) && lists.weights.is_empty() {
                draws.uniform(list, wanted, self.choice, entries);
            } else {
                open.clear();
                open.extend(list.filter(|&at| is_open(&lists, at, walk.side, barred)));
                match wanted.filter(|_| !lists.weights.is_empty()) {
                    Some(wanted) => {
                        draws.weighted(open, lists.weights, wanted as usize, self.choice, entries)
                    }
                    None => {
                        draws.uniform(0..open.len() as u64, wanted, self.choice, entries);
                        entries[owners.len()..]
                            .iter_mut()
                            .for_each(|nth| *nth = open[*nth as usize]);
                    }
                }
            }
            owners.resize(entries.len(), local as u32);
        }
    }

    /// Adds the edges of a round, and the nodes that they lead to.
    fn follow(
        &self,
        walk: &Walk,
        round: &mut Round,
        upcoming: &[u64],
        out: &mut Subgraph,
    ) -> Result<()> {
        let (lists, [from, to]) = (walk.adjacency.lists(), walk.node_types);
        let (Round { entries, owners, keys, flagged, .. }, edges) =
            (round, &mut out.edges[walk.edge_type]);
        let most = self.most_edges.min(u32::MAX as usize / 2);
        ensure!(
            edges.ids.len() + entries.len() <= most,
            Memory,
            suggest = ["num_neighbors", "batch_size", "memory_bytes"],
            "a batch has over {most} edges; lower num_neighbors or batch_size, or raise memory_bytes"
        );
        keys.resize(entries.len(), 0);
        flagged.resize(entries.len(), 0);
        for ((key, edge), &at) in keys.iter_mut().zip(&mut *flagged).zip(&*entries) {
            (*key, *edge) = lists.entry(at);
        }
        let neighbourhood = |owner: u32| {
            out.nodes[from].neighbourhoods.get(owner as usize).map_or(0, |&own| u64::from(own))
        };
        if self.is_disjoint {
            keys.iter_mut()
                .zip(&*owners)
                .for_each(|(key, &owner)| *key += neighbourhood(owner) * self.nodes[to]);
        }

        let (nodes, first) = (&mut out.nodes[to], edges.ids.len());
        let (known, mut count) = (nodes.ids.len(), nodes.ids.len());
        ensure!(
            known + keys.len() < u32::MAX as usize,
            Memory,
            suggest = ["num_neighbors", "batch_size"],
            "a batch has over 4 billion nodes; lower num_neighbors or batch_size"
        );
        let mut locals = nodes.locals.open(keys.len())?;
        nodes.ids.resize(known + keys.len(), 0);
        let [sources, targets] = &mut edges.ends;
        keys.iter().take(AHEAD).for_each(|&key| locals.prefetch(key));
        sources.extend(keys.iter().enumerate().map(|(nth, &key)| {
            keys.get(nth + AHEAD).inspect(|&&later| locals.prefetch(later));
            upcoming.get(nth).inspect(|&&at| lists.prefetch(at));
            let local = locals.number(key, count as u32);
            nodes.ids[count] = key;
            count += usize::from(local as usize == count);
            local
        }));
        nodes.ids.truncate(count);
        upcoming.iter().skip(keys.len()).for_each(|&at| lists.prefetch(at));
        if self.is_disjoint {
            for key in &mut nodes.ids[known..] {
                nodes.neighbourhoods.push((*key / self.nodes[to]) as u32);
                *key %= self.nodes[to];
            }
        }
        targets.append(owners);
        edges.ids.extend(flagged.iter().map(|edge| edge / 2));
        if matches!(walk.side, Side::Outgoing | Side::Both) {
            let ends = sources[first..].iter_mut().zip(&mut targets[first..]).zip(&*flagged);
            ends.filter(|(_, edge)| *edge & 1 == 1)
                .for_each(|((source, target), _)| std::mem::swap(source, target));
        }
        entries.clear();
        if self.merges_edges { edges.merge_from(first) } else { Ok(()) }
    }
}

/// Whether an entry has any weight, and is not barred.
fn is_open(lists: &Lists<'_>, at: u64, side: Side, barred: [&[(u64, i64)]; 2]) -> bool {
    let (neighbour, edge) = lists.entry(at);
    let barred = barred[usize::from(side != Side::Undirected && edge & 1 == 1)];
    let earliest = barred.get(barred.partition_point(|known| known.0 < neighbour));
    let time = lists.times.get(at as usize).copied().unwrap_or(i64::MAX);
    lists.weights.get(at as usize).is_none_or(|&weight| weight > 0.0)
        && earliest.is_none_or(|&(known, since)| known != neighbour || time < since)
}
