//! The iterator of a `batchwell.Loader`.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
};

use batchwell::{Batch, Error, Loader, Step};
use batchwell_store::PerProcess;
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

/// Tells a process from its ancestors, without a system call for each batch.
static FORKS: AtomicU32 = AtomicU32::new(0);

/// Is called in each new child.
#[pyfunction]
pub(crate) fn count_fork() {
    FORKS.fetch_add(1, Relaxed);
}

/// The Python objects that a pass holds. They are all here, where the collector can see them.
#[derive(Default)]
pub(crate) struct Hooks {
    /// Is given the pass when its first batch is wanted, and begins it.
    pub(crate) begin: Option<Py<PyAny>>,
    /// Changes each batch on the loader's threads.
    pub(crate) ahead: Option<Py<PyAny>>,
    /// Changes each result on the caller's thread.
    pub(crate) last: Option<Py<PyAny>>,
    /// If it is above 0, `last` is also given the outcomes of so many next steps, as far as they are there.
    pub(crate) lookahead: u64,
    /// What `ahead` has returned or raised for each step that is not handed out yet.
    pub(crate) outcomes: HashMap<u64, Py<PyAny>>,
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

    /// See [`Hooks::lookahead`].
    fn upcoming(&self, py: Python<'_>, step: u64) -> Option<Vec<Py<PyAny>>> {
        let Hooks { lookahead, outcomes, .. } = &*self.lock();
        let outcome = |later: u64| Some(outcomes.get(&(step + later))?.clone_ref(py));
        (*lookahead > 0).then(|| (1..=*lookahead).map_while(outcome).collect())
    }
}

struct Made {
    step: u64,
    /// All rows, and the real ones among them.
    rows: (usize, usize),
    /// The places of the fillers among the real rows.
    skipped: Vec<usize>,
    /// `None` where a transform has made something of it.
    batch: Option<(Batch, Step)>,
}

impl Made {
    fn about(batch: &Batch) -> Self {
        Self {
            step: batch.step,
            rows: (batch.rows.len(), batch.valid_rows()),
            skipped: batch.skipped().into(),
            batch: None,
        }
    }
}

/// Says that the transform raised an exception at this step.
#[derive(Debug)]
struct Raised(u64);

impl std::fmt::Display for Raised {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the transform failed at step {}", self.0)
    }
}

impl std::error::Error for Raised {}

fn collected() -> PyErr {
    PyRuntimeError::new_err("the iterator was collected")
}

/// `None` only while it is being dropped.
type Native = Mutex<Option<batchwell::Pass<Made>>>;

/// A `StopIteration` from a transform would end the epoch without a word.
fn unstopping(py: Python<'_>, raised: PyErr) -> PyErr {
    if !raised.is_instance_of::<PyStopIteration>(py) {
        return raised;
    }
    let error = PyRuntimeError::new_err("the transform raised StopIteration");
    error.set_cause(py, Some(raised));
    error
}

/// The rows of the latest batch, how many come before its last fillers, whether it was the last
/// batch, and the places of the rows that were skipped.
type Latest = (usize, usize, bool, Vec<usize>);

#[pyclass(frozen, module = "batchwell._native")]
pub(crate) struct Pass {
    loader: Arc<Loader>,
    pass: Native,
    /// The [`FORKS`] of the process that last locked `pass`.
    user: AtomicU32,
    /// Takes over in a child that was forked while another thread had locked `pass`.
    after_fork: PerProcess<Native>,
    latest: Mutex<Latest>,
    hooks: SharedHooks,
    wrapper: Arc<Wrapper>,
}

/// Makes Python objects of the batches of one pass, which all have the columns of the first.
pub(crate) struct Wrapper {
    graph_class: Option<Py<PyType>>,
    is_padded: bool,
    layout: PyOnceLock<Arc<Layout>>,
}

impl Wrapper {
    pub(crate) fn new(graph_class: Option<Py<PyType>>, is_padded: bool) -> Arc<Self> {
        Arc::new(Self { graph_class, is_padded, layout: PyOnceLock::new() })
    }

    pub(crate) fn batch<'py>(
        &self,
        py: Python<'py>,
        batch: Batch,
        step: Step,
    ) -> PyResult<Bound<'py, PyAny>> {
        let layout = || {
            let graph_class = self.graph_class.as_ref().map(|class| class.bind(py));
            Layout::new(py, &batch.fields, graph_class, self.is_padded)
        };
        self.layout.get_or_try_init(py, layout)?.batch(py, batch, Some(step.random))
    }
}

fn start(loader: &Loader, hooks: &SharedHooks, wrapper: &Arc<Wrapper>) -> Native {
    let (has_transform, hooks, wrapper) =
        (hooks.lock().ahead.is_some(), hooks.clone(), wrapper.clone());
    let transformed = move |batch: Batch, step: Step| {
        let made = Made::about(&batch);
        let has_raised = transform::call(|py| {
            let batch = wrapper.batch(py, batch, step)?;
            let ahead = hooks.get(py, |hooks| &hooks.ahead).ok_or_else(collected)?;
            let outcome = transform::call_user(ahead.bind(py), (batch,)).map(Bound::unbind);
            let has_raised = outcome.is_err();
            let outcome =
                outcome.unwrap_or_else(|raised| unstopping(py, raised).into_value(py).into_any());
            let _from_before_a_fork = hooks.lock().outcomes.insert(made.step, outcome);
            Ok(has_raised)
        })?;
        if has_raised { Err(Error::foreign(Raised(made.step))) } else { Ok(made) }
    };
    let plain = |batch: Batch, step| {
        let made = Made::about(&batch);
        Ok(Made { batch: Some((batch, step)), ..made })
    };
    Mutex::new(Some(if has_transform {
        loader.iter_with(transformed)
    } else {
        loader.iter_steps(plain)
    }))
}

impl Pass {
    pub(crate) fn new(loader: Arc<Loader>, wrapper: Arc<Wrapper>, hooks: Hooks) -> Self {
        let hooks = SharedHooks(Arc::new(hooks.into()));
        let (pass, (user, after_fork, latest)) =
            (start(&loader, &hooks, &wrapper), Default::default());
        Self { loader, pass, user, after_fork, latest, hooks, wrapper }
    }

    fn lock(&self, py: Python<'_>) -> MutexGuard<'_, Option<batchwell::Pass<Made>>> {
        if let Ok(pass) = self.pass.try_lock() {
            self.user.store(FORKS.load(Relaxed), Relaxed);
            return pass;
        }
        let go_on = || {
            let loader = &self.loader;
            if self.hooks.lock().begin.is_none() {
                // Should this fail, starting the pass fails in the same way.
                let _ = loader.state().and_then(|state| loader.restore(&state));
            }
            start(loader, &self.hooks, &self.wrapper)
        };
        let is_orphaned = self.user.load(Relaxed) != FORKS.load(Relaxed);
        let pass = if is_orphaned { self.after_fork.get_or(go_on) } else { &self.pass };
        pass.lock_py_attached(py).unwrap_or_else(PoisonError::into_inner)
    }

    fn outcome(&self, step: u64) -> PyResult<Py<PyAny>> {
        self.hooks.lock().outcomes.remove(&step).ok_or_else(collected)
    }

    fn finish(&self, py: Python<'_>, made: Made) -> PyResult<Py<PyAny>> {
        let batch = match made.batch {
            Some((batch, step)) => self.wrapper.batch(py, batch, step)?.unbind(),
            None => self.outcome(made.step)?,
        };
        let warnings = self.loader.take_warnings();
        if !warnings.is_empty() {
            py.import("batchwell._check")?.call_method1("warn", (warnings,))?;
        }
        let Some(last) = self.hooks.get(py, |hooks| &hooks.last) else { return Ok(batch) };
        match self.hooks.upcoming(py, made.step) {
            Some(upcoming) => last.call1(py, (batch, upcoming)),
            None => last.call1(py, (batch,)),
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
            true => pass.next().transpose(),
            false => detached(py, || Ok(pass.next().transpose()))?,
        };
        if let Some(Raised(step)) = made.as_ref().err().and_then(Error::foreign_cause) {
            return Err(PyErr::from_value(own.outcome(*step)?.into_bound(py)));
        }
        let made = made.or_raise(py)?;
        if let Some(Made { rows: (all, valid), ref skipped, .. }) = made {
            *own.latest.lock().unwrap_or_else(PoisonError::into_inner) =
                (all, valid, pass.is_finished(), skipped.clone());
        }
        made.map(|made| own.finish(py, made))
            .transpose()
            .inspect_err(|_| py.detach(|| pass.retract()))
    }

    fn latest(&self) -> Latest {
        self.latest.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        let Ok(hooks) = self.hooks.0.try_lock() else { return Ok(()) };
        let functions = [&hooks.begin, &hooks.ahead, &hooks.last].into_iter().flatten();
        functions.chain(hooks.outcomes.values()).try_for_each(|object| visit.call(object))
    }

    fn __clear__(&self) {
        let _hooks = std::mem::take(&mut *self.hooks.lock());
    }
}

impl Drop for Pass {
    /// Its threads may be waiting for the GIL, so it is released while they are waited for.
    fn drop(&mut self) {
        let pass = self.pass.get_mut().unwrap_or_else(PoisonError::into_inner).take();
        let mut both = Some((pass, std::mem::take(&mut self.after_fork)));
        Python::try_attach(|py| py.detach(|| drop(both.take())));
    }
}
