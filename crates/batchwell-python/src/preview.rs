//! The contact sheet of `Batch.preview`.

use batchwell::{
    Column, Result,
    pictures::{self, Picture, Pixel, Size},
};
use batchwell_column::bail;
use pyo3::{prelude::*, types::PyBytes};

use crate::{error::detached, memory};

/// A PNG file. Each tile is the parts of one array of height x width x channels, and its caption.
#[pyfunction]
pub(crate) fn contact_sheet<'py>(
    py: Python<'py>,
    tiles: Vec<(Bound<'py, PyAny>, String)>,
    is_mask: bool,
) -> PyResult<Bound<'py, PyBytes>> {
    let mut small = Vec::new();
    for (parts, caption) in tiles {
        let column = Column::from(memory::values(&parts)?);
        small.push((detached(py, || thumbnail(&column, is_mask))?, caption));
    }
    Ok(PyBytes::new(py, &detached(py, || pictures::contact_sheet(&small))?))
}

fn thumbnail(column: &Column, is_mask: bool) -> Result<Picture<'static>> {
    let dense = column.dense()?;
    let &[height, width, channels] = dense.shape() else {
        bail!(Value, "a picture has three axes")
    };
    let pixel = Pixel { dtype: dense.dtype(), channels };
    pictures::thumbnail(&Picture::borrowed(dense.bytes(), Size::new(height, width), pixel), is_mask)
}
