//! Graphs, and loaders that sample neighbourhoods from them.
//!
//! ```no_run
//! use batchwell::{Graph, LoaderOptions, NodeSeeds, Open, Sampling, Shuffle};
//!
//! let edges = Open::new().edges(vec!["cora.h5".into()], &[])?;
//! let graph = Graph::untyped(edges, Some(Open::new().columns(["x", "y"]).dataset("cora.h5")?))?;
//! let options = LoaderOptions::new(1024).shuffle(Shuffle::Auto);
//! for batch in &graph.node_loader(&NodeSeeds::default(), &Sampling::new(&[15, 10]), options)? {
//!     println!("{:?}", batch?.values::<i64>("n_id")?);
//! }
//! # Ok::<(), batchwell::Error>(())
//! ```

mod adjacency;
mod clock;
mod features;
mod grow;
mod numbering;
mod sampling;
mod seeds;
mod small;
mod small_batch;
mod split;
mod start;

use std::{
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
};

use batchwell_column::{Result, ensure, error, text};
use batchwell_engine::Reader;
use batchwell_graph::{Adjacency, Side};
use numbering::Numbering;
pub use sampling::{Direction, Sampling};
pub use seeds::{LinkSeeds, NodeSeeds};
pub use small::SmallGraphs;

use crate::{Dataset, Literal, views::Comparable};

/// One type of node. The only type of an untyped graph has no name.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct NodeType {
    /// Its name.
    pub name: String,
    /// How many there are; by default the rows of `features`, else one more than the highest id.
    pub count: Option<u64>,
    /// A row for each node.
    pub features: Option<Dataset>,
    /// The column of `features` that has the ids which edges use. Otherwise those are row numbers.
    pub key: Option<String>,
}

/// One type of edge.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct EdgeType {
    /// The type of the sources, the relation, and the type of the targets.
    pub name: [String; 3],
    /// Two columns: the source and the target of each edge.
    pub ends: Dataset,
    /// A row for each edge.
    pub features: Option<Dataset>,
}

impl EdgeType {
    /// Edges with no features.
    pub fn new(name: [String; 3], ends: Dataset) -> Self {
        Self { name, ends, features: None }
    }
}

/// How a [`Graph`] is built.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct GraphOptions {
    /// Whether each edge goes both ways. Between two types of node, that adds a relation `rev_NAME`.
    pub undirected: bool,
    /// Whether integer ids are numbered as they first appear, as text always is, where there is no key.
    pub compact: bool,
    /// Where the adjacency is saved; by default with the indexes of its files.
    pub cache_dir: Option<PathBuf>,
    /// The budget for building; 1 GiB by default.
    pub memory_bytes: u64,
    /// Threads for building; by default this rank's share of the CPUs.
    pub threads: Option<usize>,
}

impl Default for GraphOptions {
    fn default() -> Self {
        Self {
            undirected: false,
            compact: false,
            cache_dir: None,
            memory_bytes: 1 << 30,
            threads: None,
        }
    }
}

struct Nodes {
    given: NodeType,
    numbering: Numbering,
}

#[derive(Clone)]
struct Relation {
    given: EdgeType,
    /// Of the sources, and of the targets.
    node_types: [usize; 2],
    ends: [Reader; 2],
    is_undirected: bool,
}

struct Inner {
    nodes: Vec<Nodes>,
    relations: Vec<Relation>,
    /// How many of those come before the reverses that `undirected` adds.
    given_relations: usize,
    /// For each relation, the list that sampling usually follows, with no times or weights.
    usual: Vec<Adjacency>,
    options: GraphOptions,
    warnings: Mutex<Vec<String>>,
}

/// Nodes and edges of one or more types, with their features. Clones are cheap.
#[derive(Clone)]
pub struct Graph(Arc<Inner>);

impl Relation {
    fn new(given: EdgeType, nodes: &[NodeType], undirected: bool) -> Result<Self> {
        let [source, _, target] = &given.name;
        let find = |name: &String| {
            nodes
                .iter()
                .position(|known| known.name == *name)
                .ok_or_else(|| error!(Key, "there is no node type {name:?}"))
        };
        let (fields, rows) = (given.ends.fields(), given.ends.len());
        ensure!(
            fields.len() == 2,
            Value,
            "edges need two columns, sources and targets, and these are {:?}; use select",
            given.ends
        );
        let described = given.features.as_ref().map_or(rows, Dataset::len);
        ensure!(
            described == rows,
            Value,
            "there are {rows} edges, but their features have {described} rows"
        );
        let end = |nth: usize| {
            Ok::<_, crate::Error>(
                Comparable::of(&given.ends, &fields[nth].name, "nodes cannot be named by")?.reader,
            )
        };
        Ok(Self {
            node_types: [find(source)?, find(target)?],
            ends: [end(0)?, end(1)?],
            is_undirected: undirected && source == target,
            given,
        })
    }

    fn reversed(&self) -> Result<EdgeType> {
        let (EdgeType { name: [source, relation, target], ends, features }, fields) =
            (self.given.clone(), self.given.ends.fields());
        let ends = ends.select([&fields[1].name, &fields[0].name])?;
        Ok(EdgeType { name: [target, format!("rev_{relation}"), source], ends, features })
    }

    fn usual_side(&self) -> Side {
        if self.is_undirected { Side::Undirected } else { Side::Incoming }
    }

    /// What starts the names of its columns in a batch.
    fn prefix(&self) -> String {
        prefix(&self.given.name)
    }
}

fn prefix(names: &[String]) -> String {
    names.iter().filter(|name| !name.is_empty()).map(|name| format!("{name}/")).collect()
}

impl Graph {
    /// A graph with one type of node and of edge, and the default options.
    pub fn untyped(ends: Dataset, features: Option<Dataset>) -> Result<Self> {
        let nodes = NodeType { features, ..NodeType::default() };
        Self::new(
            vec![nodes],
            vec![EdgeType::new(Default::default(), ends)],
            GraphOptions::default(),
        )
    }

    /// Checks every edge and builds the adjacency, unless that is in the cache.
    pub fn new(nodes: Vec<NodeType>, edges: Vec<EdgeType>, options: GraphOptions) -> Result<Self> {
        ensure!(!edges.is_empty(), Value, "a graph needs at least one type of edge");
        ensure!(options.memory_bytes >= 1 << 16, Value, "memory_bytes must be at least 64 KiB");
        let is_untyped = nodes.len() == 1 && edges.len() == 1 && prefix(&edges[0].name).is_empty();
        for name in
            nodes.iter().map(|nodes| &nodes.name).chain(edges.iter().flat_map(|edges| &edges.name))
        {
            ensure!(
                is_untyped || !name.is_empty() && !name.contains('/'),
                Value,
                "a type needs a name without a slash, not {name:?}"
            );
        }
        let relation = |given| Relation::new(given, &nodes, options.undirected);
        let mut relations: Vec<Relation> =
            edges.into_iter().map(relation).collect::<Result<_>>()?;
        let given_relations = relations.len();
        let one_way = relations.iter().filter(|known| options.undirected && !known.is_undirected);
        relations.extend(
            one_way.map(|known| known.reversed().and_then(relation)).collect::<Result<Vec<_>>>()?,
        );
        for (nth, Relation { given, .. }) in relations.iter().enumerate() {
            let is_new = relations[..nth].iter().all(|earlier| earlier.given.name != given.name);
            ensure!(
                is_new,
                Value,
                suggest = ["undirected"],
                "there are two edge types ({}); undirected=True adds those called rev_NAME itself",
                text::names(&given.name)
            );
        }

        let mut inner = Inner {
            nodes: Vec::new(),
            relations,
            given_relations,
            usual: Vec::new(),
            options,
            warnings: Mutex::default(),
        };
        for given in nodes {
            let numbering = inner.numbering(inner.nodes.len(), &given)?;
            inner.nodes.push(Nodes { given, numbering });
        }
        let usual = |relation: &Relation| {
            inner.adjacency(relation, relation.usual_side(), Default::default())
        };
        inner.usual = inner.relations.iter().map(usual).collect::<Result<_>>()?;
        Ok(Self(Arc::new(inner)))
    }

    /// Each type of node, with how many there are.
    pub fn node_types(&self) -> impl ExactSizeIterator<Item = (&NodeType, u64)> {
        self.0.nodes.iter().map(|nodes| (&nodes.given, nodes.numbering.count))
    }

    /// Each type of edge, with those that `undirected` added last.
    pub fn edge_types(&self) -> impl ExactSizeIterator<Item = &EdgeType> {
        self.0.relations.iter().map(|relation| &relation.given)
    }

    /// One column with the id that edges use for each node of a type, unless that is its number.
    pub fn keys(&self, node_type: usize) -> Result<Option<&Dataset>> {
        Ok(self.0.node_type(node_type)?.numbering.keys.as_ref())
    }

    /// The numbers of the nodes of a type that have these ids.
    pub fn find(&self, node_type: usize, keys: &[Literal]) -> Result<Vec<u64>> {
        self.0.node_type(node_type)?.numbering.find(keys)
    }

    /// Like [`Graph::find`], for the ids in the only column of `ids`. None may be missing.
    pub fn find_column(&self, node_type: usize, ids: &Dataset) -> Result<Vec<u64>> {
        let (reader, mut all) = (adjacency::one_each(ids, ids.len(), "ids")?, Vec::new());
        let numbering = &self.0.node_type(node_type)?.numbering;
        batchwell_engine::Scanner::each(&reader, |first, some| {
            let locate = |error, at: usize| {
                adjacency::locate(error, ids, &reader, ("row", first + at as u64))
            };
            let numbers = numbering.numbers(some, locate)?;
            if let Some(at) = numbers.as_slice::<i64>()?.iter().position(|&node| node < 0) {
                return Err(locate(
                    error!(Value, "the id is missing; leave such rows out with filter"),
                    at,
                ));
            }
            numbers.to_vec::<u64>().map(|numbers| all.extend(numbers))
        })?;
        Ok(all)
    }

    /// What the user should know and was not yet told.
    pub fn take_warnings(&self) -> Vec<String> {
        std::mem::take(&mut self.0.warnings.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// A digest of the edges and the features. Where the files lie is no part of it.
    pub fn fingerprint(&self) -> Result<u128> {
        let mut words: Vec<u128> = self.node_types().map(|(_, count)| count.into()).collect();
        words.push(u128::from(self.0.options.undirected) | u128::from(self.0.options.compact) << 1);
        words.extend(self.0.datasets().map(Dataset::fingerprint).collect::<Result<Vec<_>>>()?);
        Ok(xxhash_rust::xxh3::xxh3_128(bytemuck::cast_slice(&words)))
    }
}

impl Inner {
    fn node_type(&self, nth: usize) -> Result<&Nodes> {
        self.nodes.get(nth).ok_or_else(|| error!(Key, "there is no node type {nth}"))
    }

    fn datasets(&self) -> impl Iterator<Item = &Dataset> {
        let of_edges = self
            .relations
            .iter()
            .flat_map(|Relation { given, .. }| given.features.iter().chain([&given.ends]));
        self.nodes.iter().flat_map(|nodes| &nodes.given.features).chain(of_edges)
    }

    fn threads(&self) -> usize {
        self.options.threads.unwrap_or_else(batchwell_store::default_threads).max(1)
    }

    fn warn(&self, warning: Option<String>) {
        let mut known = self.warnings.lock().unwrap_or_else(PoisonError::into_inner);
        let new = warning.filter(|warning| !known.contains(warning));
        known.extend(new);
    }
}
