//! `batchwell.Loader`.

use std::sync::Arc;

use batchwell::{Lengths, LoaderOptions, Order, Ranks, Shuffle, State, Weights};
use numpy::PyReadonlyArray1;
use pyo3::prelude::*;

use crate::{
    dataset::Dataset,
    error::{OrRaise, detached},
    pass::{Hooks, Pass},
    values::Layout,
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
#[pyo3(from_item_all)]
struct Options<'py> {
    weights: Option<ForEachRow<'py, f64>>,
    length: Option<ForEachRow<'py, u32>>,
    batch_size: u64,
    shuffle: ShuffleArgument,
    seed: u64,
    drop_last: bool,
    rank: Option<u64>,
    world_size: Option<u64>,
    threads: Option<usize>,
    memory_bytes: u64,
}

#[pyclass(frozen, module = "batchwell._native")]
pub(crate) struct Loader {
    inner: batchwell::Loader,
    layout: Arc<Layout>,
}

#[pymethods]
impl Loader {
    #[new]
    fn new(py: Python<'_>, dataset: &Dataset, options: Options<'_>) -> PyResult<Self> {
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
            ForEachRow::Column(name) => Weights::Balance(name),
            ForEachRow::Rows(rows) => Weights::Rows(rows.as_array().iter().copied().collect()),
        });
        own.lengths = options.length.map(|length| match length {
            ForEachRow::Column(name) => Lengths::Column(name),
            ForEachRow::Rows(rows) => Lengths::Rows(rows.as_array().iter().copied().collect()),
        });
        let own = own.drop_last(options.drop_last).memory_bytes(options.memory_bytes);
        let inner = detached(py, || batchwell::Loader::new(&dataset.inner, own))?;
        Ok(Self { inner, layout: dataset.layout.clone() })
    }

    fn set_group(&self, py: Python<'_>, group: Option<(u64, u64)>) -> PyResult<()> {
        let group = group.map(|(rank, size)| Ranks::new(rank, size)).transpose();
        self.inner.set_group(group.or_raise(py)?);
        Ok(())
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

    fn state(&self, py: Python<'_>) -> PyResult<String> {
        detached(py, || self.inner.state()).map(|state| state.to_json())
    }

    fn restore(&self, py: Python<'_>, state: &str) -> PyResult<()> {
        detached(py, || self.inner.restore(&State::from_json(state)?))
    }

    /// The totals, as JSON.
    fn stats(&self) -> String {
        serde_json::json!(self.inner.stats()).to_string()
    }

    fn take_warnings(&self) -> Vec<String> {
        self.inner.take_warnings()
    }

    /// The arguments are those of `Hooks`.
    fn iterate(&self, begin: Py<PyAny>, ahead: Option<Py<PyAny>>, last: Option<Py<PyAny>>) -> Pass {
        Pass::new(&self.inner, &self.layout, Hooks { begin: Some(begin), ahead, last })
    }
}
