//! `batchwell.PackedStrings`.

use std::path::PathBuf;

use batchwell::{PackedStrings, Values};
use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::{prelude::*, types::PyBytes};

use crate::{
    error::{OrRaise, detached},
    strings, values,
};

/// Fewer rows than this are decoded sooner than the GIL is passed on.
const QUICK_ROWS: usize = 1024;

#[pyclass(frozen, module = "batchwell._native")]
pub(crate) struct Packed(pub(crate) PackedStrings);

#[pymethods]
impl Packed {
    #[new]
    fn new(py: Python<'_>, saved: &[u8]) -> PyResult<Self> {
        detached(py, || PackedStrings::from_bytes(saved)).map(Self)
    }

    #[staticmethod]
    fn load(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        detached(py, || PackedStrings::load(path)).map(Self)
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        detached(py, || self.0.save(path))
    }

    fn __getnewargs__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyBytes>,)> {
        Ok((PyBytes::new(py, &detached(py, || self.0.to_bytes())?),))
    }

    fn rows(&self) -> u64 {
        self.0.len()
    }

    fn bytes(&self) -> u64 {
        self.0.bytes()
    }

    fn is_text(&self) -> bool {
        self.0.is_text()
    }

    fn followed_by(&self, py: Python<'_>, other: &Self) -> PyResult<Self> {
        self.0.followed_by(&other.0).map(Self).or_raise(py)
    }

    /// A plain `Strings`. Negative rows count back.
    fn take<'py>(
        &self,
        py: Python<'py>,
        rows: PyReadonlyArray1<'_, i64>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (count, rows) = (self.0.len(), rows.as_array());
        if let Some(row) = rows.iter().find(|&&row| row < 0 && row.unsigned_abs() > count) {
            return Err(batchwell_column::error!(
                Index,
                "row {row} is out of range: there are {count}"
            ))
            .or_raise(py);
        }
        let rows: Vec<u64> = rows
            .iter()
            .map(|&row| if row < 0 { count - row.unsigned_abs() } else { row as u64 })
            .collect();
        let is_quick =
            rows.len() <= QUICK_ROWS && self.0.decoded_bytes() <= count.saturating_mul(1024);
        let column = if is_quick {
            self.0.take(&rows).or_raise(py)
        } else {
            detached(py, || self.0.take(&rows))
        }?;
        let strings = values::values(py, column.values)?;
        if let Some(mask) = column.missing {
            strings.setattr("_missing", values::values(py, Values::Dense(mask))?)?;
        }
        Ok(strings)
    }

    fn search<'py>(
        &self,
        py: Python<'py>,
        how: &str,
        pattern: &[u8],
    ) -> PyResult<Bound<'py, PyArray1<bool>>> {
        let found = detached(py, || {
            Ok(self
                .0
                .search(strings::way(how), pattern)?
                .into_iter()
                .map(|found| found == Some(true))
                .collect())
        })?;
        Ok(PyArray1::from_vec(py, found))
    }
}
