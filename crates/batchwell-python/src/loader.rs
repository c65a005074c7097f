//! `batchwell.Loader`.

use std::sync::Arc;

use batchwell::{Lengths, LoaderOptions, Order, Ranks, Shuffle, State, Weights};
use numpy::PyReadonlyArray1;
use pyo3::{prelude::*, types::PyType};

use crate::{
    dataset::Dataset,
    error::{OrRaise, detached},
    mixture::Mixture,
    pass::{Hooks, Pass, Wrapper},
};

#[derive(FromPyObject)]
enum ShuffleArgument {
    Flag(bool),
    Blocks(u64, u64),
    Exact(#[expect(dead_code, reason = "there is only one word")] String),
}

#[derive(FromPyObject)]
enum ForEachRow<'py, T: numpy::Element> {
    Column(String),
    Rows(PyReadonlyArray1<'py, T>),
}

#[derive(FromPyObject)]
enum WeightsArgument<'py> {
    ValuesOf((String,)),
    Other(ForEachRow<'py, f64>),
    Combinations(Vec<String>),
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct Options<'py> {
    weights: Option<WeightsArgument<'py>>,
    length: Option<ForEachRow<'py, u32>>,
    plan: Option<Py<crate::plan::Plan>>,
    batch_size: u64,
    shuffle: ShuffleArgument,
    seed: u64,
    drop_last: bool,
    rank: Option<u64>,
    world_size: Option<u64>,
    threads: Option<usize>,
    memory_bytes: Option<u64>,
    pad_last: bool,
    virtual_ranks: Option<u64>,
}

impl From<Options<'_>> for LoaderOptions {
    fn from(options: Options<'_>) -> Self {
        let shuffle = match options.shuffle {
            ShuffleArgument::Flag(true) => Shuffle::Auto,
            ShuffleArgument::Flag(false) => Order::Sequential.into(),
            ShuffleArgument::Blocks(rows, mix) => Order::Blocks { rows, mix }.into(),
            ShuffleArgument::Exact(_) => Order::Exact.into(),
        };
        let mut own = LoaderOptions::new(options.batch_size).shuffle(shuffle).seed(options.seed);
        (own.rank, own.world_size, own.threads) =
            (options.rank, options.world_size, options.threads);
        own.weights = options.weights.map(|weights| match weights {
            WeightsArgument::ValuesOf((name,)) => Weights::Column(name),
            WeightsArgument::Combinations(names) => Weights::Combinations(names),
            WeightsArgument::Other(ForEachRow::Column(name)) => Weights::Balance(name),
            WeightsArgument::Other(ForEachRow::Rows(rows)) => {
                Weights::Rows(rows.as_array().iter().copied().collect())
            }
        });
        own.lengths = options.length.map(|length| match length {
            ForEachRow::Column(name) => Lengths::Column(name),
            ForEachRow::Rows(rows) => Lengths::Rows(rows.as_array().iter().copied().collect()),
        });
        own.transform = options.plan.map(|plan| plan.get().0.clone());
        own.virtual_ranks = options.virtual_ranks;
        let own = own.pad_last(options.pad_last).drop_last(options.drop_last);
        options.memory_bytes.into_iter().fold(own, LoaderOptions::memory_bytes)
    }
}

#[pyclass(frozen, module = "batchwell._native")]
pub(crate) struct Loader {
    pub(crate) inner: Arc<batchwell::Loader>,
    /// The class of its batches, if they are graphs.
    pub(crate) graph_class: Option<Py<PyType>>,
}

impl Loader {
    pub(crate) fn wrapper(&self, py: Python<'_>) -> Arc<Wrapper> {
        let graph_class = self.graph_class.as_ref().map(|class| class.clone_ref(py));
        Wrapper::new(graph_class, self.inner.options().pad_last)
    }
}

#[pymethods]
impl Loader {
    #[new]
    fn new(py: Python<'_>, dataset: &Dataset, options: Options<'_>) -> PyResult<Self> {
        let options = options.into();
        let inner = detached(py, || batchwell::Loader::new(&dataset.inner, options))?;
        Ok(Self { inner: inner.into(), graph_class: None })
    }

    #[staticmethod]
    fn mixing(py: Python<'_>, mixture: &Mixture, options: Options<'_>) -> PyResult<Self> {
        let options = options.into();
        let inner = detached(py, || batchwell::Loader::mixing(&mixture.0, options))?;
        Ok(Self { inner: inner.into(), graph_class: None })
    }

    /// The name and the order of each source of a mixture, as JSON.
    fn source_orders(&self, py: Python<'_>) -> PyResult<String> {
        detached(py, || self.inner.source_orders()).map(|all| serde_json::json!(all).to_string())
    }

    /// How far each source of a mixture has come, as JSON.
    fn source_stats(&self, py: Python<'_>) -> PyResult<String> {
        detached(py, || self.inner.source_stats()).map(|all| serde_json::json!(all).to_string())
    }

    /// The number of rows, or of seeds.
    fn rows(&self) -> u64 {
        self.inner.epoch_rows()
    }

    fn set_group(&self, py: Python<'_>, group: Option<(u64, u64)>) -> PyResult<()> {
        let group = group.map(|(rank, size)| Ranks::new(rank, size)).transpose();
        self.inner.set_group(group.or_raise(py)?);
        Ok(())
    }

    fn set_worker(&self, py: Python<'_>, worker: u64, workers: u64) -> PyResult<()> {
        Ranks::new(worker, workers).map(|own| self.inner.set_worker(Some(own))).or_raise(py)
    }

    fn ranks(&self, py: Python<'_>) -> PyResult<(u64, u64)> {
        self.inner.ranks().map(|ranks| (ranks.rank, ranks.world_size)).or_raise(py)
    }

    fn steps(&self, py: Python<'_>) -> PyResult<u64> {
        detached(py, || self.inner.steps())
    }

    /// The order in use, as JSON.
    fn order(&self, py: Python<'_>) -> PyResult<String> {
        detached(py, || self.inner.order()).map(|order| serde_json::json!(order).to_string())
    }

    fn epoch(&self) -> u64 {
        self.inner.epoch()
    }

    fn set_epoch(&self, epoch: u64) {
        self.inner.set_epoch(epoch);
    }

    fn feed(&self, py: Python<'_>, values: crate::plan::Named<'_>) -> PyResult<()> {
        self.inner.feed(crate::plan::tensors(&values)?).or_raise(py)
    }

    fn state(&self, py: Python<'_>) -> PyResult<String> {
        detached(py, || self.inner.state()).map(|state| state.to_json())
    }

    fn restore(&self, py: Python<'_>, state: &str) -> PyResult<()> {
        detached(py, || self.inner.restore(&State::from_json(state)?))
    }

    fn threads(&self) -> usize {
        self.inner.threads()
    }

    /// The totals, as JSON.
    fn stats(&self) -> String {
        serde_json::json!(self.inner.stats()).to_string()
    }

    fn take_warnings(&self) -> Vec<String> {
        self.inner.take_warnings()
    }

    /// The arguments are those of `Hooks`.
    fn iterate(
        &self,
        py: Python<'_>,
        begin: Py<PyAny>,
        ahead: Option<Py<PyAny>>,
        last: Option<Py<PyAny>>,
        lookahead: u64,
    ) -> Pass {
        let hooks = Hooks { begin: Some(begin), ahead, last, lookahead, ..Hooks::default() };
        Pass::new(self.inner.clone(), self.wrapper(py), hooks)
    }
}
