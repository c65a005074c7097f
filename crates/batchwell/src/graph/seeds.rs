//! The seeds of a graph loader: a dataset of nodes or of edges.

use batchwell_column::{DType, Dense, Field, Kind, Result, bail, ensure, error};
use batchwell_engine::{
    BoxFuture, ColumnOf, ColumnReader, Context, Cost, Fingerprint, Picks, Reader, Target,
};
use batchwell_graph::Negatives;
use futures_util::FutureExt;

use super::{
    EdgeType, Graph, Numbering, Relation, Sampling,
    adjacency::one_each,
    clock::Clock,
    grow,
    start::{Links, Start},
};
use crate::{
    Dataset, Loader, LoaderOptions,
    dataset::{Origin, Table},
};

/// What starts the name of each of [`NodeSeeds::columns`] in a batch.
pub(super) const SEED_PREFIX: &str = "@seeds/";

/// The nodes that batches are grown from.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct NodeSeeds {
    /// Their type.
    pub node_type: usize,
    /// Their numbers, repeats allowed; all by default.
    pub nodes: Option<Vec<u64>>,
    /// Whether `input_id` is a seed's number, as for a mask, and not its place among the seeds.
    pub is_mask: bool,
    /// One column with a time for each, where edges or nodes have times.
    pub times: Option<Dataset>,
    /// A row for each, such as its label. A batch has these columns with `@seeds/` before their names.
    pub columns: Option<Dataset>,
}

/// The edges that batches are grown from.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct LinkSeeds {
    /// Their type.
    pub edge_type: usize,
    /// Two columns with the numbers of their nodes; by default the graph's own edges.
    pub pairs: Option<Dataset>,
    /// Whether `pairs` has the ids that the graph's edges use, in place of numbers.
    pub pairs_are_ids: bool,
    /// One column with a label for each; 1 by default. A negative has 0.
    pub labels: Option<Dataset>,
    /// One column with a time for each; for the graph's own edges, by default their own.
    pub times: Option<Dataset>,
    /// Negatives for each seed.
    pub negative_ratio: f64,
    /// Whether a negative has the source of its seed.
    pub keeps_sources: bool,
    /// Whether the seeds of a batch, and their reverses, may be sampled.
    pub keeps_targets: bool,
    /// The types of those reverses; by default the one named `rev_NAME`, else all that lead back.
    pub reverse_types: Option<Vec<usize>>,
}

/// A column whose values are its row numbers.
struct Counting([Field; 1], u64);

impl ColumnReader for Counting {
    fn fields(&self) -> &[Field] {
        &self.0
    }

    fn rows(&self) -> u64 {
        self.1
    }

    fn cost(&self, _: usize) -> Cost {
        Cost::free(8.0)
    }

    fn describe(&self, _: usize, _: &mut Fingerprint) {}

    fn read<'a>(
        &'a self,
        picks: &'a Picks,
        targets: &'a [Target],
        _: &'a Context,
    ) -> BoxFuture<'a, Result<()>> {
        let rows: Vec<i64> = picks.each().map(|(row, _)| row as i64).collect();
        std::future::ready(Target::put_all(targets, picks, Dense::from_slice(&rows).into())).boxed()
    }
}

fn beside<'a>(
    columns: Vec<(&str, Option<Reader>)>,
    from: impl IntoIterator<Item = &'a Dataset>,
) -> Result<Dataset> {
    let columns = columns
        .into_iter()
        .filter_map(|(name, reader)| Some(ColumnOf::new(reader?, 0).renamed(name)));
    Dataset::new(Table::new(columns.collect(), Origin::of_both(from)), None)
}

fn times_of(
    times: Option<&Dataset>,
    rows: u64,
    clock: Option<Clock>,
    option: &str,
) -> Result<Option<Reader>> {
    match (times, clock) {
        (None, None) => Ok(None),
        (Some(_), None) => {
            bail!(Value, "{option} needs time_attr, the times of the edges, or node_time")
        }
        (None, Some(_)) => {
            bail!(Value, "node_time or time_attr needs {option}, a time for each seed")
        }
        (Some(times), Some(clock)) => {
            let times = one_each(times, rows, "times of seeds")?;
            clock.check_like(&times.fields()[0]).map(|()| Some(times))
        }
    }
}

impl Graph {
    /// A loader of the neighbourhoods of nodes.
    ///
    /// Beside the features, a batch has the columns `n_id`, `edge_index`, `e_id`, `input_id`,
    /// `num_sampled_nodes` and `num_sampled_edges`, as in PyG. In a typed graph the name of a type and
    /// a slash come first. Its rows are its seeds.
    pub fn node_loader(
        &self,
        seeds: &NodeSeeds,
        sampling: &Sampling,
        options: LoaderOptions,
    ) -> Result<Loader> {
        let (count, clock) =
            (self.0.node_type(seeds.node_type)?.numbering.count, sampling.clock()?);
        let nodes: Reader = match &seeds.nodes {
            None => {
                std::sync::Arc::new(Counting([Field::new("node", Kind::scalar(DType::I64))], count))
            }
            Some(nodes) => {
                let nodes = Numbering::plain(count)
                    .numbers(Dense::from_slice(nodes).into(), |error, at| {
                        error.at(format!("seed {at}"))
                    })?
                    .into();
                batchwell_engine::InMemory::column(Field::of("node", &nodes), nodes).alone()?
            }
        };
        let times = times_of(seeds.times.as_ref(), nodes.rows(), clock, "input_time")?;
        let (rows, mut names) = (nodes.rows(), Vec::new());
        let mut columns = vec![("node", Some(nodes)), ("time", times)];
        if let Some(own) = &seeds.columns {
            ensure!(
                own.len() == rows,
                Value,
                "there are {rows} seeds, but their columns have {} rows",
                own.len()
            );
            for Field { name, .. } in own.fields().iter() {
                ensure!(
                    !grow::RESERVED.iter().any(|word| name.rsplit('/').next() == Some(word)),
                    Value,
                    "a batch has its own {name:?}; rename that column of the seeds with select()"
                );
                names.push((format!("{SEED_PREFIX}{name}"), own.encoded_reader(name)?));
            }
        }
        columns.extend(names.iter().map(|(name, reader)| (name.as_str(), Some(reader.clone()))));
        let dataset = beside(columns, seeds.times.iter().chain(&seeds.columns))?;
        let start = Start::Nodes { node_type: seeds.node_type, is_mask: seeds.is_mask };
        grow::loader(self, &dataset, start, sampling, options)
    }

    /// A loader of the neighbourhoods of edges. Its batches also have `edge_label_index` and `edge_label`.
    pub fn link_loader(
        &self,
        seeds: &LinkSeeds,
        sampling: &Sampling,
        options: LoaderOptions,
    ) -> Result<Loader> {
        let (graph, &LinkSeeds { edge_type, negative_ratio, .. }) = (&*self.0, seeds);
        let relation = graph
            .relations
            .get(edge_type)
            .ok_or_else(|| error!(Key, "there is no edge type {edge_type}"))?;
        ensure!(
            (0.0..=1e6).contains(&negative_ratio),
            Value,
            "neg_sampling_ratio must be from 0 to a million, not {negative_ratio}"
        );
        let [sources, targets] = relation.node_types;
        let nodes = relation.node_types.map(|nth| graph.nodes[nth].numbering.count);
        let (mut known, mut own) = (vec![graph.usual[edge_type].clone()], relation.clone());
        if let Some(pairs) = &seeds.pairs {
            let types: Vec<_> = graph.nodes.iter().map(|nodes| nodes.given.clone()).collect();
            own = Relation::new(
                EdgeType::new(relation.given.name.clone(), pairs.clone()),
                &types,
                relation.is_undirected,
            )?;
            // Held-out edges are real too. This also checks their range.
            known.push(match seeds.pairs_are_ids {
                true => graph.adjacency(&own, own.usual_side(), Default::default())?,
                false => graph.build(
                    &own,
                    nodes.map(Numbering::plain).each_ref(),
                    own.usual_side(),
                    Default::default(),
                )?,
            });
        }
        let (rows, times) = (
            own.given.ends.len(),
            seeds.times.as_ref().or(sampling.times_of(edge_type).filter(|_| seeds.pairs.is_none())),
        );
        let labels = seeds.labels.as_ref().map(|labels| {
            ensure!(
                labels.len() == rows && labels.fields().len() == 1,
                Value,
                "{rows} seed edges need one column of as many labels, not {labels:?}"
            );
            ensure!(
                labels.fields()[0].kind.dense_bytes().is_some(),
                Type,
                "labels must be numbers, not {}",
                labels.fields()[0].kind
            );
            labels.column_reader(&labels.fields()[0].name)
        });
        let own_times =
            sampling.times_of(edge_type).filter(|_| seeds.pairs.is_none() && seeds.times.is_some());
        let [source, target] = own.ends.clone().map(Some);
        let columns = vec![
            ("source", source),
            ("target", target),
            ("label", labels.transpose()?),
            ("time", times_of(times, rows, sampling.clock()?, "edge_label_time")?),
            ("own time", own_times.map(|times| one_each(times, rows, "edge times")).transpose()?),
        ];
        let dataset = beside(
            columns,
            [&own.given.ends].into_iter().chain(&seeds.labels).chain(times).chain(own_times),
        )?;

        let present = graph.present_edges(&own)?;
        let dataset = present.map_or(Ok(dataset.clone()), |present| dataset.masked(&present))?;

        let leads_back = |&nth: &usize| {
            graph.relations.get(nth).is_some_and(|other| other.node_types == [targets, sources])
        };
        let back = || (0..graph.relations.len()).filter(leads_back);
        let is_named_so = |&nth: &usize| {
            let [own, other] = [edge_type, nth].map(|nth| &*graph.relations[nth].given.name[1]);
            other.strip_prefix("rev_") == Some(own) || own.strip_prefix("rev_") == Some(other)
        };
        let named = back()
            .find(is_named_so)
            .map(|named| back().filter(|&nth| nth == named || nth == edge_type).collect());
        let reverses = seeds.reverse_types.clone().or(named).unwrap_or_else(|| back().collect());
        ensure!(
            reverses.iter().all(leads_back),
            Value,
            "reverse_types must lead from the type of the targets to that of the sources"
        );
        let mut barred: Vec<_> =
            reverses.into_iter().map(|nth| (nth, true)).chain([(edge_type, false)]).collect();
        barred.extend(
            barred
                .clone()
                .into_iter()
                .filter(|&(nth, _)| {
                    nth != edge_type && sources == targets || graph.relations[nth].is_undirected
                })
                .map(|(nth, way)| (nth, !way)),
        );
        barred.retain(|_| !seeds.keeps_targets);
        let negatives = Negatives { known, nodes, is_one_type: sources == targets };
        let has_history =
            (0..graph.relations.len()).map(|nth| sampling.times_of(nth).is_some()).collect();
        let links = Links { given: seeds.clone(), negatives, barred, has_history };
        grow::loader(self, &dataset, Start::Links(links.into()), sampling, options)
    }
}
