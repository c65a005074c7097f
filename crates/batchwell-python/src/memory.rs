//! Columns from NumPy's and Arrow's memory, for `batchwell.from_arrays`.
#![allow(unsafe_code)]

use std::sync::Arc;

use arrow_array::{
    ArrayRef, RecordBatchReader, StructArray,
    ffi::{FFI_ArrowArray, FFI_ArrowSchema, from_ffi},
    ffi_stream::{FFI_ArrowArrayStream, RecordBatchStreamReader},
};
use batchwell::{
    Buffer, Column, DType, Dense, Field, Offsets, Ragged, Result, Sparse, Strings, Values,
};
use batchwell_column::{ensure, error};
use numpy::PyReadonlyArray1;
use pyo3::{prelude::*, types::PyCapsule};

use crate::{
    dataset::Dataset,
    error::{OrRaise, detached},
};

type Vector<'py, T> = PyReadonlyArray1<'py, T>;

/// Values as `_memory.py` takes them apart.
#[derive(FromPyObject)]
enum Parts<'py> {
    Dense(String, Vec<usize>, Vector<'py, u8>),
    Strings(bool, Vector<'py, i64>, Vector<'py, u8>),
    Sparse(Vector<'py, i64>, Vector<'py, i32>, Bound<'py, PyAny>, usize),
    Ragged(Vector<'py, i64>, Bound<'py, PyAny>),
}

fn offsets(ends: &[i64], items: usize) -> Result<Offsets> {
    let is_sound =
        ends.first() == Some(&0) && ends.is_sorted() && ends.last() == Some(&(items as i64));
    ensure!(is_sound, Value, "its offsets must rise from 0 to its {items} items");
    Ok(Offsets::from_lengths(ends.windows(2).map(|ends| (ends[1] - ends[0]) as usize)))
}

fn copied(bytes: &[u8]) -> Result<Buffer> {
    let mut copy = Buffer::zeroed(bytes.len())?;
    copy.copy_from_slice(bytes);
    Ok(copy)
}

fn dense(of: &Bound<'_, PyAny>) -> PyResult<Dense> {
    Column::from(values(of)?).into_dense().or_raise(of.py())
}

pub(crate) fn values(of: &Bound<'_, PyAny>) -> PyResult<Values> {
    let made = match of.extract()? {
        Parts::Dense(dtype, shape, bytes) => {
            let bytes = bytes.as_slice()?;
            dtype
                .parse::<DType>()
                .and_then(|dtype| Dense::new(dtype, shape[0], &shape[1..], copied(bytes)?))
                .map(Values::from)
        }
        Parts::Strings(is_text, ends, bytes) => {
            let (ends, bytes) = (ends.as_slice()?, bytes.as_slice()?);
            let strings =
                offsets(ends, bytes.len()).and_then(|ends| Strings::new(ends, copied(bytes)?));
            strings.and_then(|strings| {
                Values::from(strings)
                    .with_strings_as_text(is_text)
                    .map_err(|row| error!(Value, "row {row} is not UTF-8"))
            })
        }
        Parts::Sparse(ends, indices, data, width) => {
            let (ends, indices, data) = (ends.as_slice()?, indices.as_slice()?, dense(&data)?);
            match indices.iter().all(|&index| (index as u32 as usize) < width)
                && data.shape() == [indices.len()]
            {
                true => offsets(ends, indices.len())
                    .and_then(|ends| Sparse::new(ends, Dense::from_slice(indices), data, width))
                    .map(Values::from),
                false => Err(error!(Value, "it needs an index below {width} for each value")),
            }
        }
        Parts::Ragged(ends, items) => {
            let items = values(&items)?;
            offsets(ends.as_slice()?, items.rows())
                .and_then(|ends| Ragged::new(ends, items))
                .map(Values::from)
        }
    };
    made.or_raise(of.py())
}

/// The pieces of an object that speaks Arrow's PyCapsule interface: an array, or a stream of tables.
fn arrow_pieces(of: &Bound<'_, PyAny>) -> PyResult<Vec<ArrayRef>> {
    let pieces = if of.hasattr("__arrow_c_array__")? {
        let (schema, array): (Bound<'_, PyCapsule>, Bound<'_, PyCapsule>) =
            of.call_method0("__arrow_c_array__")?.extract()?;
        let (schema, array) = (
            schema.pointer_checked(Some(c"arrow_schema"))?,
            array.pointer_checked(Some(c"arrow_array"))?,
        );
        // SAFETY: by the interface, capsules of these names hold these structs. The array is moved out of its own.
        let data = unsafe {
            from_ffi(
                FFI_ArrowArray::from_raw(array.as_ptr().cast()),
                schema.cast::<FFI_ArrowSchema>().as_ref(),
            )
        };
        data.map(|mut data| {
            data.align_buffers();
            vec![arrow_array::make_array(data)]
        })
    } else {
        let capsule = of.call_method0("__arrow_c_stream__")?.cast_into::<PyCapsule>()?;
        // SAFETY: as above.
        let stream = unsafe {
            FFI_ArrowArrayStream::from_raw(
                capsule.pointer_checked(Some(c"arrow_array_stream"))?.as_ptr().cast(),
            )
        };
        RecordBatchStreamReader::try_new(stream).and_then(|tables| {
            let none = arrow_array::RecordBatch::new_empty(tables.schema());
            std::iter::once(Ok(none))
                .chain(tables)
                .map(|table| Ok(Arc::new(StructArray::from(table?)) as ArrayRef))
                .collect()
        })
    };
    pieces
        .map_err(|cause| error!(Type, "this Arrow data cannot be taken ({cause})"))
        .or_raise(of.py())
}

/// One column: its name, and a list of Arrow objects, or else its values, mask and categories and whether it is JSON.
#[derive(FromPyObject)]
pub(crate) enum Given<'py> {
    Arrow(String, Vec<Bound<'py, PyAny>>),
    Plain(Plain<'py>),
    /// A column whose categories are ordered comes inside a tuple of its own.
    Ordered((Plain<'py>,)),
}

type Plain<'py> =
    (String, Bound<'py, PyAny>, Option<Bound<'py, PyAny>>, Option<Bound<'py, PyAny>>, bool);

#[pyfunction]
pub(crate) fn from_columns(py: Python<'_>, given: Vec<Given<'_>>) -> PyResult<Dataset> {
    let mut columns = Vec::new();
    for column in given {
        let is_ordered = matches!(column, Given::Ordered(_));
        match column {
            Given::Arrow(name, objects) => {
                let pieces =
                    objects.iter().map(arrow_pieces).collect::<PyResult<Vec<_>>>()?.concat();
                columns.extend(detached(py, || batchwell_formats::from_arrow(&name, &pieces))?);
            }
            Given::Plain(plain) | Given::Ordered((plain,)) => {
                let (name, parts, mask, categories, is_json) = plain;
                let column = Column {
                    values: values(&parts)?,
                    missing: mask.as_ref().map(dense).transpose()?,
                };
                let mut field = match categories {
                    Some(names) => Field::category(name, Arc::new(values(&names)?.into())),
                    None => Field::of(name, &column),
                };
                (field.is_json, field.is_ordered) = (is_json, is_ordered);
                columns.push((field, column));
            }
        }
    }
    Dataset::new(py, detached(py, || batchwell::Dataset::from_columns(columns))?)
}
