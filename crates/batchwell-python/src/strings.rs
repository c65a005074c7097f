//! The quick parts of `batchwell.Strings`.

#![allow(unsafe_code)]

use std::{panic::AssertUnwindSafe, ptr::NonNull, sync::Arc};

use arrow_buffer::Buffer;
use arrow_data::{ArrayData, ffi::FFI_ArrowArray};
use arrow_schema::{DataType, ffi::FFI_ArrowSchema};
use batchwell::{Match, Pattern};
use numpy::{Element, PyArray1, PyReadonlyArray1};
use pyo3::{
    exceptions::PyValueError,
    prelude::*,
    types::{PyBytes, PyCapsule, PyList, PyString},
};

/// The strings that `offsets` cut from `data`.
#[pyfunction]
pub(crate) fn strings_to_list<'py>(
    py: Python<'py>,
    offsets: PyReadonlyArray1<'_, i64>,
    data: PyReadonlyArray1<'_, u8>,
    is_text: bool,
) -> PyResult<Bound<'py, PyList>> {
    let data = data.as_slice()?;
    let string = |ends: &[i64]| match data.get(ends[0] as usize..ends[1] as usize) {
        Some(bytes) if is_text => PyString::from_bytes(py, bytes).map(Bound::into_any),
        Some(bytes) => Ok(PyBytes::new(py, bytes).into_any()),
        None => Err(PyValueError::new_err("the offsets lie outside the data")),
    };
    PyList::new(py, offsets.as_slice()?.windows(2).map(string).collect::<PyResult<Vec<_>>>()?)
}

pub(crate) fn way(name: &str) -> Match {
    match name {
        "equals" => Match::Equals,
        "starts_with" => Match::StartsWith,
        _ => Match::Contains,
    }
}

/// Whether each of the strings that `offsets` cut from `data` matches.
#[pyfunction]
pub(crate) fn strings_search<'py>(
    py: Python<'py>,
    offsets: PyReadonlyArray1<'_, i64>,
    data: PyReadonlyArray1<'_, u8>,
    how: &str,
    pattern: &[u8],
) -> PyResult<Bound<'py, PyArray1<bool>>> {
    let (offsets, data, pattern) =
        (offsets.as_slice()?, data.as_slice()?, Pattern::new(way(how), pattern));
    let matches = |ends: &[i64]| {
        data.get(ends[0] as usize..ends[1] as usize).is_some_and(|row| pattern.matches(row))
    };
    Ok(PyArray1::from_vec(py, py.detach(|| offsets.windows(2).map(matches).collect())))
}

/// An Arrow buffer over an array's own memory.
fn shared<T: Element>(array: &PyReadonlyArray1<'_, T>) -> PyResult<Buffer> {
    let (values, owner) = (array.as_slice()?, AssertUnwindSafe(array.as_any().clone().unbind()));
    if values.is_empty() {
        return Ok(Buffer::default());
    }
    // SAFETY: the buffer keeps the array alive, and a `Strings` never gives out or changes its arrays.
    Ok(unsafe {
        Buffer::from_custom_allocation(
            NonNull::from(values).cast(),
            size_of_val(values),
            Arc::new(owner),
        )
    })
}

/// The capsules of Arrow's C data interface, over the same memory.
#[pyfunction]
pub(crate) fn strings_to_arrow<'py>(
    py: Python<'py>,
    offsets: PyReadonlyArray1<'_, i64>,
    data: PyReadonlyArray1<'_, u8>,
    is_text: bool,
    missing: Option<PyReadonlyArray1<'_, bool>>,
) -> PyResult<(Bound<'py, PyCapsule>, Bound<'py, PyCapsule>)> {
    let refused = |cause: arrow_schema::ArrowError| PyValueError::new_err(cause.to_string());
    let kind = if is_text { DataType::LargeUtf8 } else { DataType::LargeBinary };
    let schema = FFI_ArrowSchema::try_from(&kind).map_err(refused)?;
    let (buffers, offsets) = (vec![shared(&offsets)?, shared(&data)?], offsets.as_slice()?);
    let valid =
        missing.map(|missing| missing.as_array().iter().map(|is_missing| !is_missing).collect());
    let array =
        ArrayData::try_new(kind, offsets.len().saturating_sub(1), valid, 0, buffers, Vec::new());
    let array = FFI_ArrowArray::new(&array.map_err(refused)?);
    Ok((
        PyCapsule::new_with_value(py, schema, c"arrow_schema")?,
        PyCapsule::new_with_value(py, array, c"arrow_array")?,
    ))
}
