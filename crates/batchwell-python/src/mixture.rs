//! `batchwell.Mixture`.

use pyo3::prelude::*;

use crate::{dataset::Dataset, error::detached};

#[pyclass(frozen, module = "batchwell._native")]
pub(crate) struct Mixture(pub(crate) batchwell::Mixture);

#[pymethods]
impl Mixture {
    fn node_column(&self) -> Option<&str> {
        self.0.node_column().map(|field| &*field.name)
    }

    #[new]
    fn new(
        py: Python<'_>,
        sources: Vec<(String, PyRef<'_, Dataset>)>,
        weights: Option<Vec<f64>>,
        rows: Option<u64>,
    ) -> PyResult<Self> {
        let sources: Vec<_> =
            sources.into_iter().map(|(name, own)| (name, own.inner.clone())).collect();
        detached(py, || batchwell::Mixture::new(&sources, weights.as_deref(), rows)).map(Self)
    }

    fn rows(&self) -> u64 {
        self.0.rows()
    }

    fn shares(&self) -> Vec<(&str, f64)> {
        self.0.shares().collect()
    }

    fn concatenated(&self, py: Python<'_>) -> PyResult<Dataset> {
        Dataset::new(py, self.0.concatenated().clone())
    }

    fn warnings(&self) -> &[String] {
        self.0.warnings()
    }
}
