//! `batchwell.Graph`, and its loaders.

use std::path::PathBuf;

use batchwell::{
    Choice, Direction, EdgeType, GraphOptions, LinkSeeds, NodeSeeds, NodeType, Sampling,
};
use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::{
    prelude::*,
    types::{IntoPyDict, PyDict, PyType},
};

use crate::{
    condition,
    dataset::{Dataset, Sizes},
    error::{OrRaise, detached},
    loader::{Loader, Options},
};

type Maybe = Option<Py<Dataset>>;

fn inner(dataset: &Maybe) -> Option<batchwell::Dataset> {
    dataset.as_ref().map(|dataset| dataset.get().inner.clone())
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Building {
    undirected: bool,
    compact: bool,
    cache_dir: Option<PathBuf>,
    memory_bytes: u64,
    threads: Option<usize>,
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct How {
    fan_outs: Vec<Vec<i64>>,
    replace: bool,
    latest: bool,
    direction: String,
    blocks: bool,
    disjoint: bool,
    times: Vec<Maybe>,
    node_times: Vec<Maybe>,
    includes_equal_times: bool,
    weights: Vec<Maybe>,
}

impl From<How> for Sampling {
    fn from(how: How) -> Self {
        let mut own = Self::default();
        own.choice = match (how.latest, how.replace) {
            (true, _) => Choice::Latest,
            (_, true) => Choice::Repeating,
            _ => Choice::Distinct,
        };
        own.direction = match &*how.direction {
            "out" => Direction::Out,
            "both" => Direction::Both,
            _ => Direction::In,
        };
        (own.times, own.weights) =
            (how.times.iter().map(inner).collect(), how.weights.iter().map(inner).collect());
        (own.fan_outs, own.blocks, own.disjoint) = (how.fan_outs, how.blocks, how.disjoint);
        own.node_times = how.node_times.iter().map(inner).collect();
        own.includes_equal_times = how.includes_equal_times;
        own
    }
}

#[derive(FromPyObject)]
enum Seeds<'py> {
    #[pyo3(from_item_all)]
    Nodes {
        node_type: usize,
        nodes: Option<PyReadonlyArray1<'py, u64>>,
        is_mask: bool,
        times: Maybe,
        columns: Maybe,
    },
    #[pyo3(from_item_all)]
    Links {
        edge_type: usize,
        pairs: Maybe,
        pairs_are_ids: bool,
        labels: Maybe,
        times: Maybe,
        negative_ratio: f64,
        keeps_sources: bool,
        keeps_targets: bool,
        reverse_types: Option<Vec<usize>>,
    },
}

#[pyclass(frozen, module = "batchwell._native")]
pub(crate) struct Graph(batchwell::Graph);

#[pymethods]
impl Graph {
    /// A node type is its name, count, features and key; an edge type is its name, ends and features.
    #[new]
    fn new(
        py: Python<'_>,
        nodes: Vec<(String, Option<u64>, Maybe, Option<String>)>,
        edges: Vec<([String; 3], Py<Dataset>, Maybe)>,
        building: Building,
    ) -> PyResult<Self> {
        let node_type = |(name, count, features, key)| {
            let mut own = NodeType::default();
            (own.name, own.count, own.features, own.key) = (name, count, inner(&features), key);
            own
        };
        let edge_type = |(name, ends, features): (_, Py<Dataset>, _)| {
            let mut own = EdgeType::new(name, ends.get().inner.clone());
            own.features = inner(&features);
            own
        };
        let (nodes, edges) = (
            nodes.into_iter().map(node_type).collect(),
            edges.into_iter().map(edge_type).collect(),
        );
        let mut own = GraphOptions::default();
        Building {
            undirected: own.undirected,
            compact: own.compact,
            cache_dir: own.cache_dir,
            memory_bytes: own.memory_bytes,
            threads: own.threads,
        } = building;
        detached(py, || batchwell::Graph::new(nodes, edges, own)).map(Self)
    }

    fn node_counts(&self) -> Vec<u64> {
        self.0.node_types().map(|(_, count)| count).collect()
    }

    fn edge_types(&self) -> Vec<([String; 3], u64)> {
        self.0.edge_types().map(|edges| (edges.name.clone(), edges.ends.len())).collect()
    }

    fn keys(&self, py: Python<'_>, node_type: usize) -> PyResult<Option<Dataset>> {
        self.0.keys(node_type).or_raise(py)?.map(|keys| Dataset::new(py, keys.clone())).transpose()
    }

    fn find<'py>(
        &self,
        node_type: usize,
        keys: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyArray1<i64>>> {
        let (py, keys) = (keys.py(), condition::literals(keys)?);
        Ok(PyArray1::from_vec(
            py,
            bytemuck::cast_vec(detached(py, || self.0.find(node_type, &keys))?),
        ))
    }

    fn find_column<'py>(
        &self,
        py: Python<'py>,
        node_type: usize,
        ids: &Dataset,
    ) -> PyResult<Bound<'py, PyArray1<u64>>> {
        detached(py, || self.0.find_column(node_type, &ids.inner))
            .map(|nodes| PyArray1::from_vec(py, nodes))
    }

    /// For each part, a dict from the number of an edge type to its rows.
    fn split_edges<'py>(
        &self,
        py: Python<'py>,
        edge_type: usize,
        sizes: Sizes,
        seed: u64,
    ) -> PyResult<Vec<Bound<'py, PyDict>>> {
        let parts = detached(py, || self.0.split_edge_rows(edge_type, &sizes.into(), seed))?;
        let array = |(nth, rows): (usize, Vec<u64>)| {
            (nth, PyArray1::<i64>::from_vec(py, bytemuck::cast_vec(rows)))
        };
        parts.into_iter().map(|part| part.into_iter().map(array).into_py_dict(py)).collect()
    }

    fn take_warnings(&self) -> Vec<String> {
        self.0.take_warnings()
    }

    /// A loader whose batches are of the type `class_`.
    fn loader(
        &self,
        seeds: Seeds<'_>,
        how: How,
        options: Options<'_>,
        class_: Bound<'_, PyType>,
    ) -> PyResult<Loader> {
        let (py, how, options) = (class_.py(), Sampling::from(how), options.into());
        let loader = match seeds {
            Seeds::Nodes { node_type, nodes, is_mask, times, columns } => {
                let mut own = NodeSeeds::default();
                own.columns = inner(&columns);
                (own.node_type, own.is_mask, own.times) = (node_type, is_mask, inner(&times));
                own.nodes = nodes.map(|nodes| nodes.as_array().to_vec());
                detached(py, || self.0.node_loader(&own, &how, options))
            }
            Seeds::Links {
                edge_type,
                pairs,
                pairs_are_ids,
                labels,
                times,
                negative_ratio,
                keeps_sources,
                keeps_targets,
                reverse_types,
            } => {
                let mut own = LinkSeeds::default();
                (own.pairs, own.labels, own.times) = (inner(&pairs), inner(&labels), inner(&times));
                (own.edge_type, own.negative_ratio, own.reverse_types) =
                    (edge_type, negative_ratio, reverse_types);
                own.pairs_are_ids = pairs_are_ids;
                (own.keeps_sources, own.keeps_targets) = (keeps_sources, keeps_targets);
                detached(py, || self.0.link_loader(&own, &how, options))
            }
        };
        Ok(Loader { inner: loader?.into(), graph_class: Some(class_.unbind()) })
    }
}
