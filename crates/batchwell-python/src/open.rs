//! Opening datasets and arrays.

use std::path::PathBuf;

use batchwell::{Genes, Slice, Source, Type};
use pyo3::{prelude::*, types::PyDict};

use crate::{
    array::Array,
    dataset::Dataset,
    error::{OrRaise, detached},
};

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

/// Sets one option, which the package has checked.
fn with(open: batchwell::Open, name: &str, value: &Bound<'_, PyAny>) -> PyResult<batchwell::Open> {
    let (text, pairs) = (|| value.extract::<String>(), || value.extract::<Vec<(String, String)>>());
    Ok(match name {
        "columns" => pairs()?
            .into_iter()
            .fold(open.columns([""; 0]), |open, (name, stored)| open.column_as(name, stored)),
        "types" => pairs()?
            .into_iter()
            .try_fold(open, |open, (name, to)| Ok(open.cast(name, to.parse::<Type>()?)))
            .or_raise(value.py())?,
        "format" => open.format(text()?),
        "cache_dir" => open.cache_dir(value.extract::<PathBuf>()?),
        "allow_folders" => {
            value.extract::<Vec<PathBuf>>()?.into_iter().fold(open, batchwell::Open::allow_folder)
        }
        "memory_bytes" => open.memory_bytes(value.extract()?),
        "dim" => open.dim(text()?),
        "region" => {
            let slices: Vec<(String, Option<i64>, Option<i64>, u64)> = value.extract()?;
            slices.into_iter().fold(open, |open, (name, start, stop, step)| {
                open.region(name, Slice { start, stop, step })
            })
        }
        "decode" => open.decode(value.extract()?),
        "check_coordinates" => open.check_coordinates(value.extract()?),
        "genes" => open.genes(match text().as_deref() {
            Ok("union") => Genes::Union,
            Ok(_) => Genes::Intersection,
            Err(_) => Genes::Named(value.extract()?),
        }),
        "dense" => open.dense(value.extract()?),
        "rows" => open.rows_are_files(true),
        _ => {
            return Err(pyo3::exceptions::PyTypeError::new_err(format!(
                "there is no option {name:?}"
            )));
        }
    })
}

#[pymethods]
impl Open {
    #[new]
    fn new(options: &Bound<'_, PyDict>) -> PyResult<Self> {
        let given = options.iter().filter(|(_, value)| !value.is_none());
        let open = given.into_iter().try_fold(batchwell::Open::new(), |open, (name, value)| {
            with(open, name.extract()?, &value)
        });
        open.map(Self)
    }

    fn dataset(&self, py: Python<'_>, sources: &Bound<'_, PyAny>) -> PyResult<Dataset> {
        let sources = source(sources)?;
        Dataset::new(py, detached(py, || self.0.dataset(sources))?)
    }

    fn array(&self, py: Python<'_>, path: PathBuf, name: Option<&str>) -> PyResult<Array> {
        detached(py, || self.0.array(path, name)).map(Array)
    }
}
