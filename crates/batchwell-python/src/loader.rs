//! `batchwell.Loader`, and its iterator.

use std::sync::{Arc, Mutex, PoisonError};

use batchwell::{Batch, LoaderOptions, Order, Ranks, Shuffle, State, Step};
use pyo3::{
    exceptions::{PyRuntimeError, PyStopIteration},
    prelude::*,
    sync::MutexExt,
};

use crate::{
    dataset::Dataset,
    error::{OrRaise, detached},
    transform,
    values::Layout,
};

#[derive(FromPyObject)]
enum ShuffleArgument {
    Flag(bool),
    Blocks(u64, u64),
    Exact(#[expect(dead_code, reason = "there is only one word")] String),
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Options {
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
    fn new(py: Python<'_>, dataset: &Dataset, options: Options) -> PyResult<Self> {
        let shuffle = match options.shuffle {
            ShuffleArgument::Flag(true) => Shuffle::Auto,
            ShuffleArgument::Flag(false) => Order::Sequential.into(),
            ShuffleArgument::Blocks(rows, mix) => Order::Blocks { rows, mix }.into(),
            ShuffleArgument::Exact(_) => Order::Exact.into(),
        };
        let mut own = LoaderOptions::new(options.batch_size).shuffle(shuffle).seed(options.seed);
        (own.rank, own.world_size, own.threads) =
            (options.rank, options.world_size, options.threads);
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
        self.inner.steps().or_raise(py)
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

    /// A pass that is begun by `begin`, which is given the pass when its first batch is wanted.
    /// `ahead` runs on the loader's threads, and `last` on the caller's.
    fn iterate(&self, begin: Py<PyAny>, ahead: Option<Py<PyAny>>, last: Option<Py<PyAny>>) -> Pass {
        let layout = self.layout.clone();
        let pass = match ahead {
            None => self.inner.iter_steps(|batch, step| Ok(Made::Native(batch, step))),
            Some(ahead) => self.inner.iter_with(move |batch, step| {
                transform::call(|py| {
                    let batch = layout.batch(py, batch, Some(step.random))?;
                    ahead
                        .call1(py, (batch,))
                        .map(Made::Python)
                        .map_err(|raised| unstopping(py, raised))
                })
            }),
        };
        Pass {
            pass: Mutex::new(Some(pass)),
            begin: Mutex::new(Some(begin)),
            last,
            layout: self.layout.clone(),
        }
    }
}

/// A `StopIteration` from a transform would end the epoch without a word.
fn unstopping(py: Python<'_>, raised: PyErr) -> PyErr {
    if !raised.is_instance_of::<PyStopIteration>(py) {
        return raised;
    }
    let error = PyRuntimeError::new_err("the transform raised StopIteration");
    error.set_cause(py, Some(raised));
    error
}

enum Made {
    Native(Batch, Step),
    Python(Py<PyAny>),
}

#[pyclass(frozen, module = "batchwell._native")]
pub(crate) struct Pass {
    /// `None` only while it is being dropped.
    pass: Mutex<Option<batchwell::Pass<Made>>>,
    /// `None` once the pass has begun.
    begin: Mutex<Option<Py<PyAny>>>,
    last: Option<Py<PyAny>>,
    layout: Arc<Layout>,
}

impl Pass {
    fn unbegun(&self, py: Python<'_>) -> std::sync::MutexGuard<'_, Option<Py<PyAny>>> {
        self.begin.lock_py_attached(py).unwrap_or_else(PoisonError::into_inner)
    }
}

#[pymethods]
impl Pass {
    /// Takes the loader's position, and starts the threads.
    fn begin(&self, py: Python<'_>) -> PyResult<()> {
        let pass = &mut *self.pass.lock_py_attached(py).unwrap_or_else(PoisonError::into_inner);
        detached(py, || pass.as_mut().map_or(Ok(()), batchwell::Pass::begin))?;
        let done = self.unbegun(py).take();
        drop(done);
        Ok(())
    }

    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__(this: &Bound<'_, Self>) -> PyResult<Option<Py<PyAny>>> {
        let (py, own) = (this.py(), this.get());
        let begin = own.unbegun(py).as_ref().map(|begin| begin.clone_ref(py));
        begin.map(|begin| begin.call1(py, (this,))).transpose()?;
        let made = match &mut *own.pass.lock_py_attached(py).unwrap_or_else(PoisonError::into_inner)
        {
            Some(pass) if pass.is_ready() => pass.next().transpose().or_raise(py)?,
            pass => detached(py, || pass.as_mut().and_then(Iterator::next).transpose())?,
        };
        let batch = match made {
            None => return Ok(None),
            Some(Made::Native(batch, step)) => {
                own.layout.batch(py, batch, Some(step.random))?.unbind()
            }
            Some(Made::Python(result)) => result,
        };
        own.last
            .as_ref()
            .map_or(Ok(batch.clone_ref(py)), |last| last.call1(py, (&batch,)))
            .map(Some)
    }
}

impl Drop for Pass {
    /// Its threads may be waiting for the GIL, so it is released while they are waited for.
    fn drop(&mut self) {
        let mut pass = self.pass.get_mut().unwrap_or_else(PoisonError::into_inner).take();
        Python::try_attach(|py| py.detach(|| drop(pass.take())));
    }
}
