//! The quick parts of `batchwell.Strings`.

use arrow_buffer::Buffer;
use arrow_data::{ArrayData, ffi::FFI_ArrowArray};
use arrow_schema::{DataType, ffi::FFI_ArrowSchema};
use numpy::PyReadonlyArray1;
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

/// The capsules of Arrow's C data interface. They hold a copy, which no one can write to.
#[pyfunction]
pub(crate) fn strings_to_arrow<'py>(
    py: Python<'py>,
    offsets: PyReadonlyArray1<'_, i64>,
    data: PyReadonlyArray1<'_, u8>,
    is_text: bool,
) -> PyResult<(Bound<'py, PyCapsule>, Bound<'py, PyCapsule>)> {
    let refused = |cause: arrow_schema::ArrowError| PyValueError::new_err(cause.to_string());
    let kind = if is_text { DataType::LargeUtf8 } else { DataType::LargeBinary };
    let schema = FFI_ArrowSchema::try_from(&kind).map_err(refused)?;
    let (offsets, data) = (offsets.as_slice()?, data.as_slice()?);
    let buffers = vec![Buffer::from_slice_ref(offsets), Buffer::from_slice_ref(data)];
    let array =
        ArrayData::try_new(kind, offsets.len().saturating_sub(1), None, 0, buffers, Vec::new());
    let array = FFI_ArrowArray::new(&array.map_err(refused)?);
    Ok((
        PyCapsule::new_with_value(py, schema, c"arrow_schema")?,
        PyCapsule::new_with_value(py, array, c"arrow_array")?,
    ))
}
