//! `batchwell.Trainer`, `batchwell.fit` and the ready models.

use std::{
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use batchwell::{Batch, Error, Fit, Result, Step, batch_inputs, default_threads};
use batchwell_column::error;
use batchwell_tape::{Slots, Weights};
use pyo3::{prelude::*, sync::MutexExt, types::PyDict};
use serde_json::json;

use crate::{
    dataset::Dataset,
    error::{OrRaise, detached},
    loader::Loader,
    plan::{Draws, Named, Plan, by_name, feeds, tensors, to_python},
    transform,
};

/// Makes a plan's inputs of a batch: directly, or through `prepare`, which is given it and the names that are wanted.
fn inputs(
    py: Python<'_>,
    loader: &Loader,
    prepare: Option<Py<PyAny>>,
) -> impl Fn(&batchwell_tape::Plan, Batch, Step) -> Result<Slots> + Clone + Send + Sync + use<> {
    let (wrapper, prepare) = (loader.wrapper(py), prepare.map(Arc::new));
    move |plan, batch, step| {
        let Some(prepare) = &prepare else { return batch_inputs(plan, batch) };
        let names: Vec<&String> = plan.used_inputs().map(|(_, name)| name).collect();
        transform::call(|py| {
            let arguments = (wrapper.batch(py, batch, step)?, names);
            feeds(py, plan, &transform::call_user(prepare.bind(py), arguments)?.extract()?)
        })
    }
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Schedule {
    epochs: u64,
    label: String,
    decay: bool,
    checkpoint: Option<PathBuf>,
    checkpoint_steps: u64,
    on_step: Option<Py<PyAny>>,
    /// The ready model that is trained, if it is one.
    model: Option<Py<Model>>,
}

#[pyclass(frozen, module = "batchwell._native")]
pub(crate) struct Trainer(Mutex<batchwell_tape::Trainer>);

impl Trainer {
    fn lock(&self, py: Python<'_>) -> MutexGuard<'_, batchwell_tape::Trainer> {
        self.0.lock_py_attached(py).unwrap_or_else(PoisonError::into_inner)
    }
}

#[pymethods]
impl Trainer {
    #[new]
    fn new(
        py: Python<'_>,
        plan: &Plan,
        loss: &str,
        optimizer: &str,
        threads: Option<usize>,
    ) -> PyResult<Self> {
        let optimizer = serde_json::from_str(optimizer)
            .map_err(|_| error!(Value, "an optimizer's settings must be finite numbers"));
        let trainer = optimizer.and_then(|optimizer| {
            batchwell_tape::Trainer::new(
                &plan.0,
                loss,
                optimizer,
                threads.unwrap_or_else(default_threads),
            )
        });
        trainer.map(|trainer| Self(trainer.into())).or_raise(py)
    }

    fn plan(&self, py: Python<'_>) -> Plan {
        Plan(self.lock(py).plan().clone())
    }

    fn steps(&self, py: Python<'_>) -> u64 {
        self.lock(py).steps()
    }

    fn step(&self, py: Python<'_>, given: Named<'_>, draws: Draws, scale: f64) -> PyResult<f64> {
        let trainer = &mut *self.lock(py);
        let inputs = feeds(py, trainer.plan(), &given)?;
        detached(py, || trainer.step(&inputs, &draws.run(), scale))
    }

    fn tensors<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        by_name(py, self.lock(py).tensors())
    }

    fn restore(&self, py: Python<'_>, saved: Named<'_>, steps: u64) -> PyResult<()> {
        let saved: Vec<_> =
            tensors(&saved)?.into_iter().map(|(name, tensor)| (name.into(), tensor)).collect();
        self.lock(py).restore(&saved, steps).or_raise(py)
    }

    fn fit(
        &self,
        py: Python<'_>,
        loader: &Loader,
        prepare: Option<Py<PyAny>>,
        schedule: Schedule,
    ) -> PyResult<Vec<f64>> {
        let (trainer, mut fit) = (&mut *self.lock(py), Fit::new(schedule.epochs));
        (fit.decays, fit.checkpoint, fit.checkpoint_steps) =
            (schedule.decay, schedule.checkpoint, schedule.checkpoint_steps);
        fit.label = schedule.label;
        let (plan, inputs) = (trainer.plan().clone(), inputs(py, loader, prepare));
        let model = schedule.model.map(Arc::new);
        let encoded =
            move |batch| model.iter().try_fold(batch, |batch, model| model.get().0.encode(batch));
        let report = |progress: batchwell::Progress| {
            let call = |hook: &Py<PyAny>| {
                Python::attach(|py| hook.call1(py, (progress.steps, progress.loss)).map(drop))
            };
            schedule.on_step.iter().try_for_each(call).map_err(Error::foreign)
        };
        detached(py, || {
            fit.run_with(
                trainer,
                &loader.inner,
                move |batch, step| inputs(&plan, encoded(batch)?, step),
                report,
            )
        })
    }
}

#[pyclass(frozen, module = "batchwell._native")]
pub(crate) struct Model(batchwell::Model);

#[pymethods]
impl Model {
    #[new]
    fn new(py: Python<'_>, dataset: &Dataset, options: &str) -> PyResult<Self> {
        let options = serde_json::from_str(options)
            .map_err(|cause| error!(Value, "the model's options are wrong ({cause})"));
        detached(py, || batchwell::Model::new(&dataset.inner, &options?)).map(Self)
    }

    #[staticmethod]
    fn load(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        detached(py, || batchwell::Model::load(&path)).map(Self)
    }

    #[staticmethod]
    fn from_weights(py: Python<'_>, given: Named<'_>, about: String) -> PyResult<Self> {
        let tensors =
            tensors(&given)?.into_iter().map(|(name, tensor)| (name.into(), tensor)).collect();
        batchwell::Model::from_weights(&Weights { tensors, about }).map(Self).or_raise(py)
    }

    /// The tensors, and the rest as JSON.
    fn weights<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyDict>, String)> {
        let Weights { tensors, about } = self.0.weights().or_raise(py)?;
        Ok((by_name(py, tensors)?, about))
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        detached(py, || self.0.weights()?.save(&path))
    }

    fn plan(&self) -> Plan {
        Plan(self.0.plan().clone())
    }

    /// For training on a loader: the optimizer as JSON, the epochs, and the label of a checkpoint.
    fn defaults(&self, py: Python<'_>, loader: &Loader) -> PyResult<(String, u64, String)> {
        let (loader, rows) = (&loader.inner, loader.inner.epoch_rows());
        let Fit { epochs, label, .. } =
            self.0.schedule(detached(py, || self.0.check(loader).and_then(|()| loader.steps()))?);
        Ok((json!(self.0.optimizer(rows)).to_string(), epochs, label))
    }

    fn trained(&self, py: Python<'_>, plan: &Plan) -> PyResult<Self> {
        self.0.trained(&plan.0).map(Self).or_raise(py)
    }

    fn evaluate(
        &self,
        py: Python<'_>,
        loader: &Loader,
        prepare: Option<Py<PyAny>>,
    ) -> PyResult<(&'static str, f64)> {
        let inputs = inputs(py, loader, prepare);
        detached(py, || self.0.evaluate(&loader.inner, inputs))
            .map(|metric| (metric.name, metric.value))
    }

    /// The rows, and the scores of each batch.
    fn predict<'py>(
        &self,
        py: Python<'py>,
        loader: &Loader,
        prepare: Option<Py<PyAny>>,
    ) -> PyResult<(Vec<u64>, Vec<Bound<'py, PyAny>>)> {
        let (inputs, mut rows, mut scores) = (inputs(py, loader, prepare), Vec::new(), Vec::new());
        let take = |own: &[u64], found: &batchwell_tape::Tensor| {
            rows.extend(own);
            scores.push(found.clone());
            Ok(())
        };
        detached(py, || self.0.predict(&loader.inner, inputs, take))?;
        Ok((
            rows,
            scores.into_iter().map(|found| to_python(py, found.into())).collect::<PyResult<_>>()?,
        ))
    }
}
