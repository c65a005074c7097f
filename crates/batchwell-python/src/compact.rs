//! `batchwell.compact_ids`.

use batchwell::Dense;
use batchwell_store::default_threads;
use numpy::PyReadonlyArray1;
use pyo3::prelude::*;

use crate::{error::detached, ndarray};

macro_rules! for_types {
    ($($name:ident $type:ty),*) => {
        enum Table {
            $($name(batchwell::CompactIds<$type>),)*
        }

        #[derive(FromPyObject)]
        enum Ids<'py> {
            $($name(PyReadonlyArray1<'py, $type>),)*
        }

        impl Table {
            fn new(py: Python<'_>, ids: &Ids<'_>, seeds: usize, threads: usize) -> PyResult<Self> {
                match ids {$(
                    Ids::$name(ids) => {
                        let ids = ids.as_slice()?;
                        detached(py, || batchwell::CompactIds::new(ids, seeds, threads)).map(Self::$name)
                    }
                )*}
            }

            fn unique(&self) -> Dense {
                match self {
                    $(Self::$name(table) => Dense::from_slice(table.unique()),)*
                }
            }

            fn map(&self, ids: &Bound<'_, PyAny>, threads: usize) -> PyResult<Dense> {
                match self {$(
                    Self::$name(table) => {
                        let (py, ids) = (ids.py(), ids.extract::<PyReadonlyArray1<'_, $type>>()?);
                        let ids = ids.as_slice()?;
                        detached(py, || table.map(ids, threads))
                    }
                )*}
            }
        }
    };
}
for_types!(I64 i64, I32 i32, U64 u64, U32 u32);

#[pyclass(frozen, module = "batchwell._native")]
pub(crate) struct CompactIds {
    table: Table,
    threads: usize,
}

#[pymethods]
impl CompactIds {
    #[new]
    fn new(py: Python<'_>, ids: Ids<'_>, seeds: usize, threads: Option<usize>) -> PyResult<Self> {
        let threads = threads.unwrap_or_else(default_threads);
        Ok(Self { table: Table::new(py, &ids, seeds, threads)?, threads })
    }

    fn unique<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        ndarray::from_dense(py, self.table.unique())
    }

    fn map<'py>(&self, ids: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        ndarray::from_dense(ids.py(), self.table.map(ids, self.threads)?)
    }
}
