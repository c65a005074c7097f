//! Opening datasets and arrays.

use std::path::PathBuf;

use batchwell::{OptionKind, OptionScope, Source, path_to_value};
use pyo3::{
    prelude::*,
    types::{PyBool, PyDict, PyInt, PyString},
};
use serde_json::{Map, Value, json};

use crate::{
    array::Array,
    dataset::Dataset,
    error::{OrRaise, detached},
    tokenizer::{Tokenizer, parsed},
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

/// An option's value, which the package has checked, in the form that `Open::set` takes.
fn option_value(of: &Bound<'_, PyAny>, has_paths: bool) -> PyResult<Value> {
    Ok(if of.is_none() {
        Value::Null
    } else if of.is_instance_of::<PyBool>() {
        Value::Bool(of.extract()?)
    } else if of.is_instance_of::<PyInt>() {
        of.extract::<u64>().map(Value::from).or_else(|_| of.extract::<i64>().map(Value::from))?
    } else if of.is_instance_of::<pyo3::types::PyFloat>() {
        of.extract::<f64>()?.into()
    } else if !of.is_instance_of::<PyString>() {
        of.try_iter()?.map(|item| option_value(&item?, has_paths)).collect::<PyResult<_>>()?
    } else if has_paths {
        path_to_value(&of.extract::<PathBuf>()?)
    } else {
        Value::String(of.extract()?)
    })
}

#[pyfunction]
pub(crate) fn set_ffmpeg_folder(folder: PathBuf) {
    batchwell::set_ffmpeg_folder(folder);
}

/// A JSON object with the kind and the default of each option that users can give, by name.
#[pyfunction]
pub(crate) fn open_options(py: Python<'_>) -> PyResult<String> {
    let mut options = Map::new();
    for spec in batchwell::Open::options().filter(|spec| spec.scope != OptionScope::Internal) {
        let mut description = json!(spec.kind);
        description["default"] = batchwell::Open::new().get(spec.name).or_raise(py)?;
        options.insert(spec.name.into(), description);
    }
    Ok(Value::Object(options).to_string())
}

#[pymethods]
impl Open {
    #[new]
    fn new(options: &Bound<'_, PyDict>) -> PyResult<Self> {
        let mut open = batchwell::Open::new();
        for (name, value) in options.iter().filter(|(_, value)| !value.is_none()) {
            let name: &str = name.extract()?;
            let has_paths = batchwell::Open::options().any(|spec| {
                spec.name == name && matches!(spec.kind, OptionKind::Path | OptionKind::Paths)
            });
            open = open.set(name, option_value(&value, has_paths)?).or_raise(options.py())?;
        }
        Ok(Self(open))
    }

    fn dataset(&self, py: Python<'_>, sources: &Bound<'_, PyAny>) -> PyResult<Dataset> {
        let sources = source(sources)?;
        Dataset::new(py, detached(py, || self.0.dataset(sources))?)
    }

    fn edges(&self, py: Python<'_>, paths: Vec<PathBuf>, names: Vec<String>) -> PyResult<Dataset> {
        Dataset::new(py, detached(py, || self.0.edges(paths, &names))?)
    }

    fn list(&self, py: Python<'_>, paths: Vec<PathBuf>) -> PyResult<Vec<std::ffi::OsString>> {
        Ok(detached(py, || self.0.list(&paths))?.into_iter().map(PathBuf::into_os_string).collect())
    }

    /// `tokens` has a tokenizer, and its options as JSON.
    fn write_index(
        &self,
        py: Python<'_>,
        paths: Vec<PathBuf>,
        place: PathBuf,
        tokens: Option<(PyRef<'_, Tokenizer>, String)>,
    ) -> PyResult<u64> {
        let Some((tokenizer, options)) = tokens.map(|(own, options)| (own.0.clone(), options))
        else {
            return detached(py, || self.0.write_index(&paths, &place));
        };
        let count = |dataset: &batchwell::Dataset| {
            dataset.save_token_counts(&tokenizer, &parsed(&options)?).map(drop)
        };
        detached(py, || self.0.write_index_with(&paths, &place, count))
    }

    fn merge_indexes(
        &self,
        py: Python<'_>,
        indexes: Vec<Vec<u8>>,
        place: PathBuf,
    ) -> PyResult<u64> {
        detached(py, || self.0.merge_indexes(indexes, &place))
    }

    fn array(&self, py: Python<'_>, path: PathBuf, name: Option<&str>) -> PyResult<Array> {
        detached(py, || self.0.array(path, name)).map(Array)
    }
}
