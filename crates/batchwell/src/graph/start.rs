//! Where the sampling for a batch of seeds starts: their nodes, times and negatives.

use batchwell_column::{Buffer, Column, Context, Dense, Result};
use batchwell_engine::Batch;
use batchwell_graph::{Negatives, Seeds};
use batchwell_order::Key;

use super::{Inner, LinkSeeds, Numbering, clock::Clock, prefix};

pub(super) fn integers(values: impl Iterator<Item = u64>) -> Dense {
    Dense::from_slice(&values.map(|value| value as i64).collect::<Vec<_>>())
}

pub(super) struct Links {
    pub(super) given: LinkSeeds,
    pub(super) negatives: Negatives,
    /// The edge types from which a seed is barred, and whether it is reversed there.
    pub(super) barred: Vec<(usize, bool)>,
    /// Whether the edges of each type have times, which tell a seed from earlier edges between its nodes.
    pub(super) has_history: Vec<bool>,
}

/// What a batch of seeds means.
pub(super) enum Start {
    Nodes { node_type: usize, is_mask: bool },
    Links(Box<Links>),
}

/// How times of seeds are read, and whether each seed has its own neighbourhood.
#[derive(Clone, Copy)]
pub(super) struct Rules {
    pub(super) clock: Option<Clock>,
    pub(super) includes_equal_times: bool,
    pub(super) is_disjoint: bool,
}

/// Columns that go from the seeds into the batch.
pub(super) type Passed = Vec<(&'static str, Column)>;

impl Rules {
    fn cutoffs(self, batch: &Batch, column: &str, includes_equal: bool) -> Result<Vec<i64>> {
        let Some(clock) = self.clock else { return Ok(Vec::new()) };
        let (times, rows) = (batch.column(column)?, batch.rows.iter().enumerate());
        rows.map(|(at, row)| clock.cutoff(times, at, includes_equal).at(|| format!("seed {row}")))
            .collect()
    }

    fn neighbourhood(self, seed: usize) -> u32 {
        if self.is_disjoint { seed as u32 } else { 0 }
    }
}

impl Start {
    /// What starts the names of the seeds' columns in a batch.
    pub(super) fn prefix(&self, graph: &Inner) -> String {
        match self {
            Self::Nodes { node_type, .. } => {
                prefix(std::slice::from_ref(&graph.nodes[*node_type].given.name))
            }
            Self::Links(links) => graph.relations[links.given.edge_type].prefix(),
        }
    }

    pub(super) fn seeds(
        &self,
        graph: &Inner,
        batch: &Batch,
        rules: Rules,
        key: Key,
    ) -> Result<(Seeds, Passed)> {
        let cutoffs = rules.cutoffs(batch, "time", rules.includes_equal_times)?;
        let places = ("input_id", integers(batch.rows.iter().copied()).into());
        match self {
            &Self::Nodes { node_type, is_mask } => {
                let seed = |(nth, &node): (usize, &i64)| {
                    (node_type, node as u64, rules.neighbourhood(nth))
                };
                let nodes = batch.values::<i64>("node")?.iter().enumerate().map(seed).collect();
                let mut passed = vec![if is_mask {
                    ("input_id", batch.column("node")?.clone())
                } else {
                    places
                }];
                passed.extend(batch.column("time").ok().map(|times| ("seed_time", times.clone())));
                Ok((Seeds { nodes, cutoffs, ..Seeds::default() }, passed))
            }
            Self::Links(links) => {
                let (seeds, passed) = links.seeds(graph, batch, rules, &cutoffs, key)?;
                Ok((seeds, [places].into_iter().chain(passed).collect()))
            }
        }
    }
}

impl Links {
    fn pairs(&self, graph: &Inner, batch: &Batch) -> Result<Vec<[u64; 2]>> {
        let node_types = graph.relations[self.given.edge_type].node_types;
        let end = |nth: usize| {
            let (numbering, plain) = (
                &graph.nodes[node_types[nth]].numbering,
                Numbering::plain(self.negatives.nodes[nth]),
            );
            let numbering = if self.given.pairs.is_some() && !self.given.pairs_are_ids {
                &plain
            } else {
                numbering
            };
            numbering
                .numbers(batch.columns[nth].clone(), |error, at| {
                    error.at(format!("seed {}", batch.rows[at]))
                })?
                .to_vec::<u64>()
        };
        Ok(end(0)?.into_iter().zip(end(1)?).map(<[u64; 2]>::from).collect())
    }

    fn seeds(
        &self,
        graph: &Inner,
        batch: &Batch,
        rules: Rules,
        cutoffs: &[i64],
        key: Key,
    ) -> Result<(Seeds, Passed)> {
        let (mut pairs, mut seeds) =
            (self.pairs(graph, batch)?, Seeds { merges_repeats: true, ..Seeds::default() });
        let (real, mut since) = (pairs.len(), rules.cutoffs(batch, "time", false)?);
        if batch.column("own time").is_ok() {
            // A seed that is one of the graph's edges is no history, however late its label is.
            since
                .iter_mut()
                .zip(rules.cutoffs(batch, "own time", false)?)
                .for_each(|(since, own)| *since = own.min(*since));
        }
        for (nth, &[source, target]) in pairs.iter().enumerate() {
            for &(edge_type, is_reversed) in &self.barred {
                let pair = if is_reversed { [target, source] } else { [source, target] };
                seeds.excluded.add(
                    edge_type,
                    pair,
                    since.get(nth).map_or((0, i64::MIN), |&since| {
                        (nth as u32, if self.has_history[edge_type] { since } else { i64::MIN })
                    }),
                );
            }
        }
        // Each pair, real or negative, takes its time and any source from a seed.
        let count = real + (real as f64 * self.given.negative_ratio - 1e-9).ceil() as usize;
        let origins: Vec<u64> = (0..real as u64).cycle().take(count).collect();
        let sources = origins[real..]
            .iter()
            .map(|&seed| self.given.keeps_sources.then(|| pairs[seed as usize][0]));
        pairs.extend(self.negatives.draw(sources, key)?);
        seeds.cutoffs =
            origins.iter().filter_map(|&seed| cutoffs.get(seed as usize).copied()).collect();
        for (end, node_type) in
            graph.relations[self.given.edge_type].node_types.into_iter().enumerate()
        {
            seeds.nodes.extend(
                pairs
                    .iter()
                    .enumerate()
                    .map(|(nth, pair)| (node_type, pair[end], rules.neighbourhood(nth))),
            );
        }

        let (ones, buffers) =
            (Column::from(Dense::from_slice(&vec![1f32; real])), Default::default());
        let given = batch.column("label").unwrap_or(&ones);
        let like = given.dense()?;
        let zeros = Dense::new(
            like.dtype(),
            count - real,
            like.row_shape(),
            Buffer::zeroed((count - real) * like.row_bytes())?,
        )?;
        let mut passed =
            vec![("edge_label", Column::concatenate(vec![given.clone(), zeros.into()], &buffers)?)];
        if let Ok(times) = batch.column("time") {
            passed.push(("edge_label_time", times.take(&origins, &buffers)?));
        }
        Ok((seeds, passed))
    }
}
