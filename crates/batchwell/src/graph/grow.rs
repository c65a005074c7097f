//! Growing a batch of seeds into its subgraph, with features, within a loader's budget.
//!
//! ```text
//! | seeds 1/8 | held features, up to 1/2 | batches ahead, at least 1/4 | kept blocks and tables 1/8 |
//! ```

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use batchwell_column::{Column, DType, Dense, Field, Result, bail};
use batchwell_engine::{Batch, BoxFuture, Context, Plan};
use batchwell_graph::{Sampler, Subgraph};
use batchwell_order::Key;
use batchwell_store::{PerProcess, Store, default_threads};
use futures_util::FutureExt;

use super::{
    Graph, Sampling,
    features::Features,
    prefix,
    seeds::SEED_PREFIX,
    start::{Passed, Rules, Start, integers},
};
use crate::{
    Dataset, Loader, LoaderOptions,
    loader::{Expansion, SEED_SHARE},
};

/// What an edge takes in a batch, and a node; and what each takes while it is sampled.
const EDGE_BYTES: [f64; 2] = [24.0, 16.0];
const NODE_BYTES: [f64; 2] = [8.0, 8.0];

pub(super) const RESERVED: [&str; 4] = ["n_id", "e_id", "num_sampled_nodes", "num_sampled_edges"];
const TRIAL_SEEDS: u64 = 256;

struct Grower {
    graph: Graph,
    sampler: Sampler,
    start: Start,
    rules: Rules,
    /// Of each node type, and then of each edge type.
    features: Vec<Option<Features>>,
    /// The times and weights.
    attributes: Vec<Dataset>,
    table_bytes: u64,
    cache_bytes: f64,
    ahead_bytes: f64,
    /// What a batch takes, and what sampling it takes beside that.
    batch_bytes: [f64; 2],
    idle: PerProcess<Mutex<Vec<Subgraph>>>,
}

pub(super) fn loader(
    graph: &Graph,
    seeds: &Dataset,
    start: Start,
    sampling: &Sampling,
    options: LoaderOptions,
) -> Result<Loader> {
    options.check()?;
    let (sampler, memory) =
        (sampling.sampler(&graph.0, options.memory_bytes)?, options.memory_bytes as f64);
    let mut grower = Grower {
        rules: Rules {
            clock: sampling.clock()?,
            includes_equal_times: sampling.includes_equal_times,
            is_disjoint: sampler.is_disjoint,
        },
        graph: graph.clone(),
        sampler,
        start,
        features: Vec::new(),
        attributes: sampling
            .times
            .iter()
            .chain(&sampling.weights)
            .chain(&sampling.node_times)
            .flatten()
            .cloned()
            .collect(),
        table_bytes: options.memory_bytes
            / 16
            / options.threads.unwrap_or_else(default_threads) as u64,
        cache_bytes: memory / 16.0,
        ahead_bytes: memory / 4.0,
        batch_bytes: [0.0; 2],
        idle: PerProcess::default(),
    };
    // Evenly spread seeds tell the sizes, which no formula does on a skewed graph.
    let batch_size = options.batch_size.min(seeds.len());
    let count = batch_size.min(TRIAL_SEEDS);
    let trial =
        seeds.take(&(0..count).map(|nth| nth * (seeds.len() / count)).collect::<Vec<_>>())?;
    let (subgraph, passed) = grower.sample(&trial, 0)?;
    grower.plan(
        &subgraph,
        batch_size as f64 / count.max(1) as f64,
        seeds.len().div_ceil(options.batch_size),
        memory,
    );
    grower.check_names(&subgraph, passed)?;
    grower.idle().push(subgraph);
    Loader::expanding(seeds, options, Some(Arc::new(grower)))
}

impl Grower {
    fn idle(&self) -> MutexGuard<'_, Vec<Subgraph>> {
        self.idle.get_or(Mutex::default).lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Of each node type, and then of each edge type.
    fn prefixes(&self) -> impl Iterator<Item = String> + '_ {
        let of_nodes =
            self.graph.node_types().map(|(nodes, _)| prefix(std::slice::from_ref(&nodes.name)));
        of_nodes.chain(self.graph.edge_types().map(|edges| prefix(&edges.name)))
    }

    fn plan(&mut self, trial: &Subgraph, scale: f64, steps: u64, memory: f64) {
        let nodes = self.graph.node_types().zip(&trial.nodes).map(|((given, count), nodes)| {
            (
                &given.features,
                (nodes.ids.len() as f64 * scale).min(if self.sampler.is_disjoint {
                    f64::MAX
                } else {
                    count as f64
                }),
                NODE_BYTES,
            )
        });
        let edges =
            self.graph.edge_types().zip(&trial.edges).map(|(given, edges)| {
                (&given.features, edges.ids.len() as f64 * scale, EDGE_BYTES)
            });
        let mut features = Vec::new();
        for ((dataset, rows, bytes), prefix) in
            nodes.chain(edges).zip(self.prefixes().collect::<Vec<_>>())
        {
            let own = dataset.as_ref().map(|dataset| Features::new(dataset, &prefix, rows));
            self.batch_bytes[0] +=
                rows * bytes[0] + own.as_ref().map_or(0.0, Features::batch_bytes);
            self.batch_bytes[1] += rows * bytes[1];
            features.push(own);
        }
        let leading_to = |node_type| {
            self.sampler
                .walks
                .iter()
                .filter(move |walk| walk.node_types[1] == node_type)
                .map(|walk| &walk.adjacency)
        };
        let all = features
            .iter_mut()
            .enumerate()
            .filter_map(|(nth, own)| Some((own.as_mut()?, leading_to(nth).collect())));
        let room =
            memory * (1.0 - 1.0 / SEED_SHARE as f64) - self.ahead_bytes - 2.0 * self.cache_bytes;
        let spare = room - Features::share(all.collect(), steps, room);
        let needs_blocks =
            features.iter().flatten().any(|own| own.warning(self.cache_bytes).is_some());
        *if needs_blocks { &mut self.cache_bytes } else { &mut self.ahead_bytes } += spare;
        self.features = features;
    }

    fn check_names(&self, trial: &Subgraph, passed: Passed) -> Result<()> {
        let structure = self.structure(trial, passed, &Default::default())?;
        let features = self.features.iter().flatten().flat_map(|own| &own.fields);
        let is_reserved = |field: &&Field| {
            RESERVED.iter().any(|name| field.name.rsplit('/').next() == Some(name))
        };
        let is_batch =
            |field: &&Field| self.prefixes().any(|prefix| field.name == prefix + "batch");
        let reserved = features
            .clone()
            .find(|field| is_reserved(field) || is_batch(field))
            .map(|field| &field.name);
        let mut names: Vec<&String> = features
            .chain(structure.iter().map(|(field, _)| field))
            .map(|field| &field.name)
            .collect();
        names.sort_unstable();
        if let Some(name) =
            reserved.or(names.windows(2).find(|pair| pair[0] == pair[1]).map(|pair| pair[0]))
        {
            bail!(
                Value,
                suggest = ["columns"],
                "a batch would have two things called {name:?}; rename that column of features, with columns= or select"
            );
        }
        Ok(())
    }

    fn sample(&self, batch: &Batch, random: u64) -> Result<(Subgraph, Passed)> {
        let (seeds, passed) =
            self.start.seeds(&self.graph.0, batch, self.rules, Key::new(random, "negatives"))?;
        let reused = self.idle().pop();
        let mut subgraph = reused.map_or_else(|| self.sampler.subgraph(self.table_bytes), Ok)?;
        self.sampler.sample(&seeds, Key::new(random, "neighbours"), &mut subgraph)?;
        Ok((subgraph, passed))
    }

    /// All columns but the features.
    fn structure(
        &self,
        subgraph: &Subgraph,
        mut passed: Passed,
        buffers: &batchwell_column::Buffers,
    ) -> Result<Vec<(Field, Column)>> {
        let ids = |ids: &[u64]| {
            let mut copy = Dense::blank(DType::I64, ids.len(), &[], buffers)?;
            copy.bytes_mut().copy_from_slice(bytemuck::cast_slice(ids));
            Ok::<Column, crate::Error>(copy.into())
        };
        let mut parts: Vec<Passed> = Vec::new();
        for nodes in &subgraph.nodes {
            let own = self.sampler.is_disjoint.then(|| {
                ("batch", integers(nodes.neighbourhoods.iter().map(|&own| own.into())).into())
            });
            parts.push(
                [
                    ("n_id", ids(&nodes.ids)?),
                    ("num_sampled_nodes", Dense::from_slice(&nodes.by_hop).into()),
                ]
                .into_iter()
                .chain(own)
                .collect(),
            );
        }
        for edges in &subgraph.edges {
            parts.push(vec![
                ("edge_index", edges.index(buffers)?.into()),
                ("e_id", ids(&edges.ids)?),
                ("num_sampled_edges", Dense::from_slice(&edges.by_hop).into()),
            ]);
        }
        if let Start::Links(_) = self.start {
            let local = integers(subgraph.seeds.iter().map(|&seed| seed.into()));
            passed
                .push(("edge_label_index", local.reshaped(2, &[subgraph.seeds.len() / 2])?.into()));
        }
        let parts = self.prefixes().zip(parts).chain([(self.start.prefix(&self.graph.0), passed)]);
        let named = |(prefix, part): (String, Passed)| {
            part.into_iter()
                .map(move |(name, column)| (Field::of(format!("{prefix}{name}"), &column), column))
        };
        Ok(parts.flat_map(named).collect())
    }

    async fn grow(&self, mut batch: Batch, random: u64, cx: &Context) -> Result<Batch> {
        let (subgraph, passed) = cx.gathering(|| self.sample(&batch, random))?;
        let structure = cx.gathering(|| self.structure(&subgraph, passed, cx.buffers()))?;
        self.idle().push(subgraph);
        // The features of each type come right before its ids.
        let (mut all, mut features) = (Vec::new(), self.features.iter());
        for (field, column) in structure {
            if matches!(field.name.rsplit('/').next(), Some("n_id" | "e_id"))
                && let Some(Some(own)) = features.next()
            {
                let rows = bytemuck::cast_slice(column.dense()?.bytes());
                all.extend(own.fields.iter().cloned().zip(own.take(rows, cx).await?));
            }
            all.push((field, column));
        }
        let of_seeds = batch.fields.iter().cloned().zip(std::mem::take(&mut batch.columns));
        all.extend(of_seeds.filter(|(field, _)| field.name.starts_with(SEED_PREFIX)));
        let (fields, columns): (Vec<Field>, _) = all.into_iter().unzip();
        (batch.fields, batch.columns) = (fields.into(), columns);
        Ok(batch)
    }
}

impl Expansion for Grower {
    fn expand<'a>(
        &'a self,
        seeds: Batch,
        random: u64,
        cx: &'a Context,
    ) -> BoxFuture<'a, Result<Batch>> {
        self.grow(seeds, random, cx).boxed()
    }

    fn make_room(&self, plan: &mut Plan, threads: usize) {
        let [served, sampling] = self.batch_bytes;
        // A budget allows two batches beyond itself: the one in use, and one of these.
        let affordable = 1 + (self.ahead_bytes / (served + sampling).max(1.0)) as usize;
        plan.bundle_steps =
            plan.bundle_steps.min(((1 << 18) as f64 / served.max(1.0)) as u64).max(1);
        plan.bundle_bytes = plan.bundle_steps as f64 * served.max(1.0) + sampling;
        plan.bundles_ahead = affordable.min(threads + 1);
        plan.cache_bytes += self.cache_bytes as u64;
        plan.buffer_bytes += (self.ahead_bytes + 2.5 * served) as u64;
    }

    fn fingerprint(&self) -> Result<u128> {
        let start = xxhash_rust::xxh3::xxh3_128(self.start.prefix(&self.graph.0).as_bytes());
        let with = |print: u128, column: &Dataset| Ok(print.rotate_left(1) ^ column.fingerprint()?);
        self.attributes.iter().try_fold(self.graph.fingerprint()? ^ start, with)
    }

    fn hops(&self) -> usize {
        self.sampler.walks.first().map_or(0, |walk| walk.fan_outs.len())
    }

    fn stores(&self) -> Vec<Arc<dyn Store>> {
        let datasets = self.graph.0.datasets().chain(&self.attributes);
        datasets.flat_map(|dataset| dataset.table().origin.stores.clone()).collect()
    }

    fn warnings(&self) -> Vec<String> {
        let features =
            self.features.iter().flatten().filter_map(|own| own.warning(self.cache_bytes));
        features.chain(self.graph.take_warnings()).collect()
    }
}
