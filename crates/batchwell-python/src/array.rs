//! `batchwell.Array`.

use batchwell::Indices;
use numpy::PyReadonlyArray1;
use pyo3::prelude::*;

use crate::{error::detached, values};

#[pyclass(frozen, module = "batchwell._native")]
pub(crate) struct Array(pub(crate) batchwell::Array);

#[derive(FromPyObject)]
enum AxisIndices<'py> {
    List(PyReadonlyArray1<'py, u64>),
    Slice(u64, u64, u64),
}

#[pymethods]
impl Array {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn shape(&self) -> &[u64] {
        self.0.shape()
    }

    fn chunks(&self) -> Option<&[u64]> {
        self.0.chunks()
    }

    fn kind<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        values::kind(py, &self.0.kind())
    }

    fn attributes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        values::attributes(py, self.0.attributes())
    }

    fn warnings(&self) -> &[String] {
        self.0.warnings()
    }

    fn read<'py>(
        &self,
        py: Python<'py>,
        indices: Vec<AxisIndices<'py>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let own = |axis: &AxisIndices<'_>| match *axis {
            AxisIndices::List(ref list) => Indices::List(list.as_array().to_vec()),
            AxisIndices::Slice(start, step, len) => Indices::Slice { start, step, len },
        };
        let indices: Vec<Indices> = indices.iter().map(own).collect();
        values::values(py, detached(py, || self.0.read(&indices))?.values)
    }
}
