//! `batchwell.Dataset`.

use std::sync::Arc;

use batchwell::{Column, Field, Join, Patches, Result, Shares, SplitOptions, Stack, Windows};
use numpy::PyReadonlyArray1;
use pyo3::{IntoPyObjectExt, prelude::*};

use crate::{
    condition,
    error::detached,
    tokenizer::{Tokenizer, parsed},
    values::{self, Layout},
};

#[pyclass(frozen, module = "batchwell._native")]
pub(crate) struct Dataset {
    pub(crate) inner: batchwell::Dataset,
    layout: Arc<Layout>,
}

#[derive(FromPyObject)]
pub(crate) enum Sizes {
    Rows(Vec<u64>),
    Fractions(Vec<f64>),
}

impl From<Sizes> for Shares {
    fn from(sizes: Sizes) -> Self {
        match sizes {
            Sizes::Rows(rows) => Self::Rows(rows),
            Sizes::Fractions(fractions) => Self::Fractions(fractions),
        }
    }
}

#[pyfunction]
pub(crate) fn concat(py: Python<'_>, parts: Vec<PyRef<'_, Dataset>>) -> PyResult<Dataset> {
    let parts: Vec<_> = parts.iter().map(|part| part.inner.clone()).collect();
    Dataset::new(py, detached(py, || batchwell::Dataset::concat(&parts))?)
}

impl Dataset {
    pub(crate) fn new(py: Python<'_>, inner: batchwell::Dataset) -> PyResult<Self> {
        Ok(Self { layout: Layout::new(py, inner.fields(), None, false)?, inner })
    }

    /// Small graphs have other columns once they are joined.
    fn batch<'py>(&self, py: Python<'py>, batch: batchwell::Batch) -> PyResult<Bound<'py, PyAny>> {
        match self.inner.node_column() {
            Some(_) => Layout::new(py, &batch.fields, None, false)?.batch(py, batch, None),
            None => self.layout.batch(py, batch, None),
        }
    }

    fn view(
        &self,
        py: Python<'_>,
        make: impl FnOnce(&batchwell::Dataset) -> Result<batchwell::Dataset> + Send,
    ) -> PyResult<Self> {
        Self::new(py, detached(py, || make(&self.inner))?)
    }
}

#[pymethods]
impl Dataset {
    fn rows(&self) -> u64 {
        self.inner.len()
    }

    /// For each column, its name, kind, categories, genes and units, whether it is ordered, its
    /// rate and its channels.
    fn fields<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let describe = |field: &Field| {
            let names = |all: &Option<Arc<Column>>| {
                all.as_ref().map(|all| values::values(py, all.values.clone())).transpose()
            };
            let kind = values::kind(py, &field.kind)?;
            let form = [
                (field.picture_depth().is_some() || field.rows_are_arrays, "arrays"),
                (field.is_json, "nested"),
            ]
            .into_iter()
            .find(|(is_so, _)| *is_so)
            .map(|(_, form)| form);
            let categories = names(&field.categories.clone().or(field.class_names.clone()))?;
            (
                &field.name,
                kind,
                form,
                categories,
                names(&field.genes)?,
                &field.units,
                field.is_ordered,
                field.rate,
                field.channels.as_deref(),
            )
                .into_bound_py_any(py)
        };
        self.inner.fields().iter().map(describe).collect()
    }

    /// For each column, the mean bytes of a row and the rows of a block.
    fn costs(&self, py: Python<'_>) -> Vec<(f64, u64)> {
        py.detach(|| self.inner.costs())
            .iter()
            .map(|cost| (cost.row_bytes, cost.block_rows))
            .collect()
    }

    fn note(&self) -> Option<&str> {
        self.inner.note()
    }

    fn skipped(&self) -> (Vec<(&str, u64, &str)>, u64) {
        let (listed, count) = self.inner.skipped();
        (listed.iter().map(|record| (&*record.file, record.line, &*record.reason)).collect(), count)
    }

    fn constant_names(&self) -> Vec<&str> {
        self.inner.constant_names()
    }

    /// The values, their mask, and whether they are a single value.
    fn constant<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
        let constant = detached(py, || self.inner.constant(name))?;
        let Column { values, missing } = constant.values;
        let mask = missing.map(|mask| values::values(py, mask.into())).transpose()?;
        (values::values(py, values)?, mask, constant.is_scalar).into_bound_py_any(py)
    }

    fn files(&self) -> Vec<&str> {
        self.inner.files().collect()
    }

    fn paths(&self) -> Vec<&std::ffi::OsStr> {
        self.inner.paths().map(std::path::Path::as_os_str).collect()
    }

    /// The sizes and times of the local files, as JSON.
    fn stamps(&self) -> String {
        serde_json::json!(self.inner.stamps()).to_string()
    }

    fn changed_since(&self, stamps: &str) -> Option<&str> {
        self.inner.changed_since(&serde_json::from_str(stamps).ok()?)
    }

    fn object_versions(&self) -> Vec<String> {
        self.inner.object_versions()
    }

    fn files_by_source(&self) -> &[usize] {
        self.inner.files_by_source()
    }

    fn warnings(&self) -> &[String] {
        self.inner.warnings()
    }

    fn fingerprint(&self, py: Python<'_>) -> PyResult<String> {
        detached(py, || self.inner.fingerprint()).map(|print| format!("{print:032x}"))
    }

    fn describe(&self) -> String {
        format!("{:?}", self.inner)
    }

    fn take<'py>(
        &self,
        py: Python<'py>,
        rows: PyReadonlyArray1<'_, u64>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let rows = rows.as_array().to_vec();
        self.batch(py, detached(py, || self.inner.take(&rows))?)
    }

    fn take_apart<'py>(
        &self,
        py: Python<'py>,
        rows: PyReadonlyArray1<'_, u64>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let rows = rows.as_array().to_vec();
        self.layout.batch(py, detached(py, || self.inner.take_apart(&rows))?, None)
    }

    fn node_column(&self) -> Option<&str> {
        self.inner.node_column().map(|field| &*field.name)
    }

    fn graphs(
        &self,
        py: Python<'_>,
        nodes: Vec<String>,
        edges: Vec<String>,
        edge_features: Vec<String>,
    ) -> PyResult<Self> {
        let mut how = batchwell::SmallGraphs::new(nodes);
        (how.edges, how.edge_features) = (edges, edge_features);
        self.view(py, |dataset| dataset.graphs(&how))
    }

    /// The kept shape, and the count, mean, deviation, least and greatest value.
    fn stats<'py>(
        &self,
        py: Python<'py>,
        column: &str,
        keep_axes: Vec<i64>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let found = detached(py, || self.inner.stats(column, &keep_axes))?;
        (found.shape, found.count, found.mean, found.std, found.min, found.max)
            .into_bound_py_any(py)
    }

    fn select(&self, py: Python<'_>, columns: Vec<(String, String)>) -> PyResult<Self> {
        self.view(py, |dataset| dataset.select_as(&columns))
    }

    fn subset(&self, py: Python<'_>, rows: PyReadonlyArray1<'_, u64>) -> PyResult<Self> {
        let rows = rows.as_array().to_vec();
        self.view(py, |dataset| dataset.subset(&rows))
    }

    fn slice(&self, py: Python<'_>, start: u64, stop: u64) -> PyResult<Self> {
        self.view(py, |dataset| dataset.slice(start..stop))
    }

    fn masked(&self, py: Python<'_>, keep: PyReadonlyArray1<'_, u8>) -> PyResult<Self> {
        let keep: Vec<bool> = keep.as_array().iter().map(|&flag| flag != 0).collect();
        self.view(py, |dataset| dataset.masked(&keep))
    }

    fn lookup<'py>(&self, keys: &Bound<'py, PyAny>, on: &str) -> PyResult<Bound<'py, PyAny>> {
        let (py, keys) = (keys.py(), condition::literals(keys)?);
        self.batch(py, detached(py, || self.inner.lookup(&keys, on))?)
    }

    fn pack(&self, py: Python<'_>, columns: Vec<String>, memory_bytes: u64) -> PyResult<Self> {
        self.view(py, |dataset| dataset.pack(columns, Some(memory_bytes)))
    }

    /// `options` is JSON, here and below.
    fn tokenize(&self, py: Python<'_>, tokenizer: &Tokenizer, options: &str) -> PyResult<Self> {
        self.view(py, |dataset| dataset.tokenize(&tokenizer.0, &parsed(options)?))
    }

    fn pack_tokens(&self, py: Python<'_>, options: &str) -> PyResult<Self> {
        self.view(py, |dataset| dataset.pack_tokens(&parsed(options)?))
    }

    fn count_tokens(&self, py: Python<'_>) -> PyResult<u64> {
        detached(py, || self.inner.count_tokens())
    }

    fn pack_in_memory(&self, py: Python<'_>, name: &str) -> PyResult<crate::packed::Packed> {
        detached(py, || self.inner.pack_in_memory(name)).map(crate::packed::Packed)
    }

    fn filter(&self, py: Python<'_>, parts: &Bound<'_, PyAny>) -> PyResult<Self> {
        let condition = condition::condition(parts)?;
        self.view(py, |dataset| dataset.filter(&condition))
    }

    fn join(
        &self,
        py: Python<'_>,
        other: &Self,
        on: (String, String),
        is_inner: bool,
    ) -> PyResult<Self> {
        self.view(py, |dataset| {
            dataset.join(
                &other.inner,
                (&on.0, &on.1),
                if is_inner { Join::Inner } else { Join::Left },
            )
        })
    }

    /// Released pickles call this, `patches` and `split` without their last arguments.
    #[pyo3(signature = (outputs, stride, pad, within, in_time = false))]
    fn windows(
        &self,
        py: Python<'_>,
        outputs: &Bound<'_, PyAny>,
        stride: u64,
        pad: bool,
        within: Option<String>,
        in_time: bool,
    ) -> PyResult<Self> {
        let how = match outputs.extract() {
            Ok(length) => Windows::of_length(length),
            Err(_) if in_time => Windows::of_durations(outputs.extract::<Vec<_>>()?),
            Err(_) => Windows::of_outputs(outputs.extract::<Vec<_>>()?),
        };
        let how = within.into_iter().fold(how.stride(stride).pad(pad), Windows::within);
        self.view(py, |dataset| dataset.windows(&how))
    }

    #[pyo3(signature = (shape, per_row, seed, first_axes, columns, pad = false, around = None))]
    #[expect(clippy::too_many_arguments)]
    fn patches(
        &self,
        py: Python<'_>,
        shape: Vec<usize>,
        per_row: u64,
        seed: u64,
        first_axes: bool,
        columns: Option<Vec<String>>,
        pad: bool,
        around: Option<(String, f64)>,
    ) -> PyResult<Self> {
        let how = Patches::new(shape).per_row(per_row).seed(seed).first_axes(first_axes).pad(pad);
        let how = around.into_iter().fold(how, |how, (mask, share)| how.around(mask, share));
        let how = columns.into_iter().fold(how, Patches::columns);
        self.view(py, |dataset| dataset.patches(&how))
    }

    fn episodes(&self, py: Python<'_>, ends: Vec<String>, by: Option<String>) -> PyResult<Self> {
        let how = by.map_or(batchwell::Episodes::Ends(ends), batchwell::Episodes::By);
        self.view(py, |dataset| dataset.episodes(&how))
    }

    fn tiles(
        &self,
        py: Python<'_>,
        shape: Vec<usize>,
        overlap: f64,
        first_axes: bool,
        columns: Option<Vec<String>>,
    ) -> PyResult<Self> {
        let how = columns
            .into_iter()
            .fold(Patches::tiles(shape, overlap).first_axes(first_axes), Patches::columns);
        self.view(py, |dataset| dataset.patches(&how))
    }

    fn stack(
        &self,
        py: Python<'_>,
        name: String,
        columns: Vec<String>,
        grid_axes: Option<usize>,
        moments: Option<(Vec<f64>, Vec<f64>)>,
    ) -> PyResult<Self> {
        let how = grid_axes.into_iter().fold(Stack::new(name, columns), Stack::grid_axes);
        let how = moments
            .into_iter()
            .fold(how, |how, (mean, deviation)| how.standardized(&mean, &deviation));
        self.view(py, |dataset| dataset.stack(&how))
    }

    #[pyo3(signature = (sizes, seed, by, shuffle, stratify = Vec::new()))]
    fn split(
        &self,
        py: Python<'_>,
        sizes: Sizes,
        seed: u64,
        by: Option<String>,
        shuffle: bool,
        stratify: Vec<String>,
    ) -> PyResult<Vec<Self>> {
        let (shares, mut options) = (sizes.into(), SplitOptions::default());
        options.stratify = stratify;
        (options.seed, options.by, options.shuffle) = (seed, by, shuffle);
        let parts = detached(py, || self.inner.split(&shares, &options))?;
        parts.into_iter().map(|part| Self::new(py, part)).collect()
    }
}
