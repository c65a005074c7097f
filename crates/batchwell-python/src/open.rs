//! Opening datasets and arrays.

use std::path::PathBuf;

use batchwell::{Genes, Header, Slice, Source, Stream, Type};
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
        "storage_options" => {
            pairs()?.into_iter().fold(open, |open, (name, value)| open.storage_option(name, value))
        }
        "disk_cache_bytes" => open.disk_cache_bytes(value.extract()?),
        "index" => open.index(value.extract::<PathBuf>()?),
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
        "genes_by" => open.genes_by(text()?),
        "encoding" => text().map(|label| open.text(|options| options.encoding = Some(label)))?,
        "on_error" => {
            text().map(|word| open.text(|options| options.skips_errors = word == "skip"))?
        }
        "block_bytes" => {
            value.extract().map(|bytes| open.text(|options| options.block_bytes = Some(bytes)))?
        }
        "separator" => {
            value.extract().map(|sign| open.text(|options| options.separator = Some(sign)))?
        }
        "decimal" => {
            value.extract().map(|sign| open.text(|options| options.decimal = Some(sign)))?
        }
        "quotes" => value.extract().map(|flag| open.text(|options| options.quotes = Some(flag)))?,
        "keep_empty_rows" => {
            value.extract().map(|flag| open.text(|options| options.keep_empty_rows = Some(flag)))?
        }
        "day_first" => {
            value.extract().map(|flag| open.text(|options| options.day_first = Some(flag)))?
        }
        "na_values" => {
            value.extract().map(|words| open.text(|options| options.na_values = words))?
        }
        "header" => {
            let header = match value.extract() {
                Ok(true) => Header::FirstRow,
                Ok(false) => Header::None,
                Err(_) => Header::Names(value.extract()?),
            };
            open.text(|options| options.header = Some(header))
        }
        "skip_lines" => {
            let lines =
                value.extract::<Vec<(u64, u64)>>()?.into_iter().map(|(start, end)| start..end);
            open.text(|options| options.skip_lines = lines.collect())
        }
        "streams" => {
            let stream = |(name, is_sparse, len)| {
                (name, if is_sparse { Stream::Sparse(len) } else { Stream::Dense(len) })
            };
            let streams = value.extract::<Vec<(String, bool, usize)>>()?.into_iter().map(stream);
            open.text(|options| options.streams = streams.collect())
        }
        "expects_edges" => open.expecting_edges(),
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

    fn edges(&self, py: Python<'_>, paths: Vec<PathBuf>, names: Vec<String>) -> PyResult<Dataset> {
        Dataset::new(py, detached(py, || self.0.edges(paths, &names))?)
    }

    fn array(&self, py: Python<'_>, path: PathBuf, name: Option<&str>) -> PyResult<Array> {
        detached(py, || self.0.array(path, name)).map(Array)
    }
}
