//! Opening datasets and arrays.

use std::path::PathBuf;

use batchwell::{Source, Type};
use pyo3::{prelude::*, types::PyDict};

use crate::{
    array::Array,
    dataset::Dataset,
    error::{OrRaise, detached},
};

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Options {
    columns: Option<Vec<(String, String)>>,
    types: Vec<(String, String)>,
    format: Option<String>,
    cache_dir: Option<PathBuf>,
    allow_folders: Vec<PathBuf>,
}

/// The options of `batchwell.open`.
#[pyclass(frozen, module = "batchwell._native")]
pub(crate) struct Open(batchwell::Open);

/// A list of paths, a dataset, or a dictionary of those.
fn source(of: &Bound<'_, PyAny>) -> PyResult<Source> {
    if let Ok(dataset) = of.cast::<Dataset>() {
        return Ok(Source::Dataset(dataset.get().inner.clone()));
    }
    let Ok(named) = of.cast::<PyDict>() else { return of.extract().map(Source::Paths) };
    let parts = named.iter().map(|(name, part)| Ok((name.extract()?, source(&part)?)));
    parts.collect::<PyResult<_>>().map(Source::Beside)
}

#[pymethods]
impl Open {
    #[new]
    fn new(py: Python<'_>, options: Options) -> PyResult<Self> {
        let Options { columns, types, format, cache_dir, allow_folders } = options;
        let mut open = batchwell::Open::new();
        if let Some(columns) = columns {
            let none = open.columns([""; 0]);
            open =
                columns.into_iter().fold(none, |open, (name, stored)| open.column_as(name, stored));
        }
        for (name, to) in types {
            open = open.cast(name, to.parse::<Type>().or_raise(py)?);
        }
        let open = format.into_iter().fold(open, batchwell::Open::format);
        let open = cache_dir.into_iter().fold(open, batchwell::Open::cache_dir);
        Ok(Self(allow_folders.into_iter().fold(open, batchwell::Open::allow_folder)))
    }

    fn dataset(&self, py: Python<'_>, sources: &Bound<'_, PyAny>) -> PyResult<Dataset> {
        let sources = source(sources)?;
        Dataset::new(py, detached(py, || self.0.dataset(sources))?)
    }

    fn array(&self, py: Python<'_>, path: PathBuf, name: Option<&str>) -> PyResult<Array> {
        detached(py, || self.0.array(path, name)).map(Array)
    }
}
