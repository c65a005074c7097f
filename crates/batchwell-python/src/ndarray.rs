//! NumPy arrays that own a batch's memory, with no copy.
#![allow(unsafe_code)]

use std::ptr;

use batchwell::{Buffer, DType, Dense};
use numpy::{
    PY_ARRAY_API, PyArrayDescr, PyArrayDescrMethods,
    npyffi::{self, NPY_ARRAY_CARRAY, NpyTypes, npy_intp},
};
use pyo3::prelude::*;

/// Keeps an array's memory. Python cannot reach it, and Rust never touches its bytes again.
#[pyclass(frozen, module = "batchwell._native")]
struct Memory {
    buffer: Buffer,
}

/// Lets Python pin the memory that a loader uses again and again.
#[pyclass(frozen, module = "batchwell._native")]
pub(crate) struct PageKeeper(batchwell_column::PageKeeper);

#[pymethods]
impl PageKeeper {
    #[new]
    fn new() -> Self {
        Self(Default::default())
    }

    /// The address and the size of the pages of an array's base, if they are worth pinning.
    fn keep(&self, base: &Bound<'_, PyAny>) -> Option<(usize, usize)> {
        self.0.keep(&base.cast::<Memory>().ok()?.get().buffer)
    }

    /// Unmaps the pages that are not used any more, each after `unpin` was called with its address.
    fn release(&self, unpin: &Bound<'_, PyAny>) -> PyResult<()> {
        while let Some(pages) = self.0.take_retired() {
            unpin.call1((pages.as_ptr() as usize,))?;
        }
        Ok(())
    }
}

pub(crate) fn dtype(py: Python<'_>, of: DType) -> PyResult<Bound<'_, PyArrayDescr>> {
    Ok(match of {
        DType::U8 => numpy::dtype::<u8>(py),
        DType::I32 => numpy::dtype::<i32>(py),
        DType::I64 => numpy::dtype::<i64>(py),
        DType::F32 => numpy::dtype::<f32>(py),
        DType::F64 => numpy::dtype::<f64>(py),
        DType::BF16 => py.import("batchwell._frameworks")?.call_method0("bfloat16")?.cast_into()?,
        rarer => PyArrayDescr::new(py, rarer.to_string())?,
    })
}

pub(crate) fn from_dense(py: Python<'_>, dense: Dense) -> PyResult<Bound<'_, PyAny>> {
    let mut shape: batchwell_column::Shape = dense.shape().into();
    let dtype = dtype(py, dense.dtype())?;
    let mut buffer = dense.into_buffer();
    let data = buffer.as_mut_ptr();
    let owner = Bound::new(py, Memory { buffer })?;
    // SAFETY: a `Dense` holds exactly `shape` aligned values of `dtype` in C order. They are on the
    // heap, so moving the buffer left `data` valid, and the array keeps `owner` alive as its base.
    // NumPy takes over the references to `dtype` and `owner`, also when it fails.
    unsafe {
        let array = PY_ARRAY_API.PyArray_NewFromDescr(
            py,
            npyffi::get_type_object(py, NpyTypes::PyArray_Type),
            dtype.into_dtype_ptr(),
            shape.len() as i32,
            shape.as_mut_ptr().cast::<npy_intp>(),
            ptr::null_mut(),
            data.cast(),
            NPY_ARRAY_CARRAY,
            ptr::null_mut(),
        );
        let array = Bound::from_owned_ptr_or_err(py, array)?;
        match PY_ARRAY_API.PyArray_SetBaseObject(py, array.as_ptr().cast(), owner.into_ptr()) {
            0 => Ok(array),
            _ => Err(PyErr::fetch(py)),
        }
    }
}
