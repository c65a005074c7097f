//! The iterator of a `batchwell.Loader`.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use batchwell::{Batch, Step};
use pyo3::{
    PyTraverseError, PyVisit,
    exceptions::{PyRuntimeError, PyStopIteration},
    prelude::*,
    sync::{MutexExt, PyOnceLock},
    types::PyType,
};

use crate::{
    error::{OrRaise, detached},
    transform,
    values::Layout,
};

/// The Python functions that a pass calls. They are all here, where the collector can see them.
#[derive(Default)]
pub(crate) struct Hooks {
    /// Is given the pass when its first batch is wanted, and begins it.
    pub(crate) begin: Option<Py<PyAny>>,
    /// Changes each batch on the loader's threads.
    pub(crate) ahead: Option<Py<PyAny>>,
    /// Changes each result on the caller's thread.
    pub(crate) last: Option<Py<PyAny>>,
}

/// It is locked only with the GIL, and never across a call.
#[derive(Clone)]
struct SharedHooks(Arc<Mutex<Hooks>>);

impl SharedHooks {
    fn lock(&self) -> MutexGuard<'_, Hooks> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn get(&self, py: Python<'_>, which: fn(&Hooks) -> &Option<Py<PyAny>>) -> Option<Py<PyAny>> {
        which(&self.lock()).as_ref().map(|hook| hook.clone_ref(py))
    }
}

enum Made {
    Native(Batch, Step),
    Python(Py<PyAny>),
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

#[pyclass(frozen, module = "batchwell._native")]
pub(crate) struct Pass {
    /// `None` only while it is being dropped.
    pass: Mutex<Option<batchwell::Pass<Made>>>,
    hooks: SharedHooks,
    wrapper: Arc<Wrapper>,
}

/// Makes Python objects of the batches of one pass, which all have the columns of the first.
pub(crate) struct Wrapper {
    graph_class: Option<Py<PyType>>,
    layout: PyOnceLock<Arc<Layout>>,
}

impl Wrapper {
    pub(crate) fn new(graph_class: Option<Py<PyType>>) -> Arc<Self> {
        Arc::new(Self { graph_class, layout: PyOnceLock::new() })
    }

    pub(crate) fn batch<'py>(
        &self,
        py: Python<'py>,
        batch: Batch,
        step: Step,
    ) -> PyResult<Bound<'py, PyAny>> {
        let layout = || {
            Layout::new(py, &batch.fields, self.graph_class.as_ref().map(|class| class.bind(py)))
        };
        self.layout.get_or_try_init(py, layout)?.batch(py, batch, Some(step.random))
    }
}

impl Pass {
    pub(crate) fn new(
        loader: &batchwell::Loader,
        graph_class: Option<Py<PyType>>,
        hooks: Hooks,
    ) -> Self {
        let (has_transform, hooks) = (hooks.ahead.is_some(), SharedHooks(Arc::new(hooks.into())));
        let wrapper = Wrapper::new(graph_class);
        let (own_wrapper, own_hooks) = (wrapper.clone(), hooks.clone());
        let transformed = move |batch, step: Step| {
            transform::call(|py| {
                let batch = own_wrapper.batch(py, batch, step)?;
                let ahead = own_hooks.get(py, |hooks| &hooks.ahead);
                let ahead =
                    ahead.ok_or_else(|| PyRuntimeError::new_err("the iterator was collected"))?;
                ahead.call1(py, (batch,)).map(Made::Python).map_err(|raised| unstopping(py, raised))
            })
        };
        let pass = match has_transform {
            true => loader.iter_with(transformed),
            false => loader.iter_steps(|batch, step| Ok(Made::Native(batch, step))),
        };
        Self { pass: Mutex::new(Some(pass)), hooks, wrapper }
    }

    fn lock(&self, py: Python<'_>) -> MutexGuard<'_, Option<batchwell::Pass<Made>>> {
        self.pass.lock_py_attached(py).unwrap_or_else(PoisonError::into_inner)
    }

    fn finish(&self, py: Python<'_>, made: Made) -> PyResult<Py<PyAny>> {
        let batch = match made {
            Made::Native(batch, step) => self.wrapper.batch(py, batch, step)?.unbind(),
            Made::Python(result) => result,
        };
        match self.hooks.get(py, |hooks| &hooks.last) {
            Some(last) => last.call1(py, (batch,)),
            None => Ok(batch),
        }
    }
}

#[pymethods]
impl Pass {
    /// Takes the loader's position, and starts the threads.
    fn begin(&self, py: Python<'_>) -> PyResult<()> {
        let pass = &mut *self.lock(py);
        detached(py, || pass.as_mut().map_or(Ok(()), batchwell::Pass::begin))?;
        let _done = self.hooks.lock().begin.take();
        Ok(())
    }

    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__(this: &Bound<'_, Self>) -> PyResult<Option<Py<PyAny>>> {
        let (py, own) = (this.py(), this.get());
        own.hooks
            .get(py, |hooks| &hooks.begin)
            .map(|begin| begin.call1(py, (this,)))
            .transpose()?;
        let mut pass = own.lock(py);
        let Some(pass) = &mut *pass else { return Ok(None) };
        let made = match pass.is_ready() {
            true => pass.next().transpose().or_raise(py)?,
            false => detached(py, || pass.next().transpose())?,
        };
        made.map(|made| own.finish(py, made))
            .transpose()
            .inspect_err(|_| py.detach(|| pass.retract()))
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        let Ok(hooks) = self.hooks.0.try_lock() else { return Ok(()) };
        [&hooks.begin, &hooks.ahead, &hooks.last].into_iter().try_for_each(|hook| visit.call(hook))
    }

    fn __clear__(&self) {
        let _hooks = std::mem::take(&mut *self.hooks.lock());
    }
}

impl Drop for Pass {
    /// Its threads may be waiting for the GIL, so it is released while they are waited for.
    fn drop(&mut self) {
        let mut pass = self.pass.get_mut().unwrap_or_else(PoisonError::into_inner).take();
        Python::try_attach(|py| py.detach(|| drop(pass.take())));
    }
}
