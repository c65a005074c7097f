//! Batches, columns and attributes as Python objects.

use std::sync::Arc;

use batchwell::{
    Attribute, Attributes, Batch, DType, Dense, Field, GraphPart, Kind, Offsets, Values,
};
use numpy::PyArray1;
use pyo3::{
    IntoPyObjectExt, intern,
    prelude::*,
    sync::PyOnceLock,
    types::{IntoPyDict, PyBytes, PyDict, PyList, PyString, PyTuple, PyType},
};

use crate::{error::OrRaise, ndarray};

type Object<'py> = PyResult<Bound<'py, PyAny>>;

fn offsets<'py>(py: Python<'py>, offsets: &Offsets) -> Bound<'py, PyArray1<i64>> {
    PyArray1::from_slice(py, offsets.as_slice())
}

pub(crate) fn values(py: Python<'_>, of: Values) -> Object<'_> {
    static SPARSE: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    static RAGGED: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    static STRINGS: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    match of {
        Values::Dense(dense) => ndarray::from_dense(py, dense),
        Values::Sparse(sparse) => {
            let shape = (sparse.offsets().rows(), sparse.width());
            let (starts, indices, data) = sparse.into_parts();
            let (indices, data) =
                (ndarray::from_dense(py, indices)?, ndarray::from_dense(py, data)?);
            SPARSE.import(py, "batchwell", "Sparse")?.call1((
                offsets(py, &starts),
                indices,
                data,
                shape,
            ))
        }
        Values::Ragged(ragged) => {
            let (starts, items) = ragged.into_parts();
            RAGGED
                .import(py, "batchwell", "Ragged")?
                .call1((values(py, items)?, offsets(py, &starts)))
        }
        Values::Strings(strings) => {
            let is_text = strings.is_text();
            let (starts, data) = strings.into_parts();
            let data = ndarray::from_dense(
                py,
                Dense::new(DType::U8, data.len(), &[], data).or_raise(py)?,
            )?;
            STRINGS.import(py, "batchwell._strings", "from_parts")?.call1((
                offsets(py, &starts),
                data,
                is_text,
            ))
        }
        _ => Err(batchwell_column::error!(Internal, "a column is of an unknown kind")).or_raise(py),
    }
}

/// What the batches of one dataset have in common.
pub(crate) struct Layout {
    names: Vec<Py<PyString>>,
    fields: Vec<Field>,
    /// The shape of a row of each mask, by name, where that is not `()`.
    mask_shapes: Py<PyDict>,
    class: Py<PyType>,
    /// Whether each column is a graph's counts by hop, which stay Python numbers on any device.
    are_counts: Vec<bool>,
    /// Whether filler rows are marked one by one.
    is_padded: bool,
    /// The fields of `_batch.Media`, if some column has pictures or sound.
    media: Option<Py<PyTuple>>,
    /// For small graphs, whether each of their columns is of the nodes or of the edges.
    graph_parts: Option<Py<PyDict>>,
}

/// What a batch knows beside its columns. Most loops never ask, so its arrays are made only then.
#[pyclass(frozen, module = "batchwell._native")]
pub(crate) struct PackedAbout {
    layout: Arc<Layout>,
    rows: Vec<u64>,
    is_filler: bool,
    /// A flag for each row, where some are fillers and others not.
    fillers: Option<Vec<bool>>,
    masks: Option<Py<PyDict>>,
    counts: Option<Py<PyDict>>,
    random: Option<u64>,
}

#[pymethods]
impl PackedAbout {
    /// The fields of `_batch.About`.
    fn unpack<'py>(&self, py: Python<'py>) -> Object<'py> {
        let Layout { mask_shapes, media, graph_parts, .. } = &*self.layout;
        let rows = PyArray1::<i64>::from_slice(py, bytemuck::cast_slice(&self.rows));
        let fillers = match &self.fillers {
            Some(flags) => PyArray1::from_slice(py, flags).into_any(),
            None => self.is_filler.into_bound_py_any(py)?,
        };
        let Self { masks, counts, random, .. } = self;
        (rows, fillers, masks, mask_shapes, random, py.None(), counts, media, graph_parts)
            .into_bound_py_any(py)
    }
}

fn graph_parts(py: Python<'_>, fields: &[Field]) -> PyResult<Option<Py<PyDict>>> {
    if fields.iter().all(|field| field.graph_part != Some(GraphPart::Starts)) {
        return Ok(None);
    }
    let parts = fields.iter().filter_map(|field| match field.graph_part {
        Some(GraphPart::Nodes(_)) => Some((&field.name, "nodes")),
        Some(GraphPart::EdgeFeatures(_)) => Some((&field.name, "edges")),
        _ => None,
    });
    Ok(Some(parts.into_py_dict(py)?.unbind()))
}

/// The layout of each column of pictures, the rate of each of sound, and the names of any classes.
fn media(py: Python<'_>, fields: &[Field]) -> PyResult<Option<Py<PyTuple>>> {
    if fields.iter().all(|field| field.picture.is_none() && field.rate.is_none()) {
        return Ok(None);
    }
    let [pictures, rates, classes] = [(); 3].map(|()| PyDict::new(py));
    for Field { name, picture, rate, categories, class_names, .. } in fields {
        picture
            .iter()
            .try_for_each(|own| pictures.set_item(name, (own.is_channels_first, own.is_mask)))?;
        rate.iter().try_for_each(|rate| rates.set_item(name, rate))?;
        if let Some(names) =
            categories.as_ref().or(class_names.as_ref()).filter(|_| classes.is_empty())
        {
            classes.set_item(name, values(py, names.values.clone())?)?;
        }
    }
    Ok(Some(PyTuple::new(py, [pictures, rates, classes])?.unbind()))
}

/// The pictures of differing sizes in `rows`, each as an array, in lists.
pub(crate) fn as_pictures<'py>(rows: Bound<'py, PyAny>, field: &Field) -> Object<'py> {
    match field.picture_depth() {
        Some(depth) => rows.call_method1("_nested_arrays", (field.kind.depth() - depth,)),
        None => Ok(rows),
    }
}

impl Layout {
    pub(crate) fn new(
        py: Python<'_>,
        fields: &[Field],
        graph_class: Option<&Bound<'_, PyType>>,
        is_padded: bool,
    ) -> PyResult<Arc<Self>> {
        static BATCH: PyOnceLock<Py<PyType>> = PyOnceLock::new();
        static GRAPHS: PyOnceLock<Py<PyType>> = PyOnceLock::new();
        let graph_parts = graph_parts(py, fields)?;
        let class = match (graph_class, &graph_parts) {
            (Some(class), _) => class,
            (None, Some(_)) => GRAPHS.import(py, "batchwell", "SmallGraphsBatch")?,
            (None, None) => BATCH.import(py, "batchwell", "Batch")?,
        };
        let class = class.clone().unbind();
        let is_count = |field: &Field| {
            graph_class.is_some()
                && matches!(
                    field.name.rsplit('/').next(),
                    Some("num_sampled_nodes" | "num_sampled_edges")
                )
        };
        let are_counts = fields.iter().map(is_count).collect();
        let mask_shapes = PyDict::new(py);
        for field in fields.iter().filter(|field| !field.mask_shape.is_empty()) {
            mask_shapes.set_item(&field.name, PyTuple::new(py, &field.mask_shape)?)?;
        }
        let names = fields.iter().map(|field| PyString::new(py, &field.name).unbind()).collect();
        Ok(Arc::new(Self {
            names,
            fields: fields.into(),
            mask_shapes: mask_shapes.unbind(),
            class,
            are_counts,
            is_padded,
            media: media(py, fields)?,
            graph_parts,
        }))
    }

    /// A `batchwell.Batch`.
    pub(crate) fn batch<'py>(
        self: &Arc<Self>,
        py: Python<'py>,
        batch: Batch,
        random: Option<u64>,
    ) -> Object<'py> {
        static NESTED: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let made = self.class.bind(py).call0()?.cast_into::<PyDict>()?;
        let (mut masks, mut counts) = (None, None);
        let fillers = (self.is_padded || !batch.skipped().is_empty())
            .then(|| (0..batch.rows.len()).map(|row| !batch.is_valid(row)).collect());
        for (nth, column) in batch.columns.into_iter().enumerate() {
            let (name, field) = (&self.names[nth], &self.fields[nth]);
            if self.are_counts[nth] {
                let by_hop = column.dense().and_then(Dense::as_slice::<i64>).or_raise(py)?;
                counts.get_or_insert_with(|| PyDict::new(py)).set_item(name, by_hop)?;
                continue;
            }
            let value = match values(py, column.values)? {
                value if field.rows_are_arrays => value.call_method0("_arrays")?,
                value if field.is_scalar => value.call_method1("reshape", (PyTuple::empty(py),))?,
                value if field.is_json => {
                    NESTED.import(py, "batchwell._nested", "wrap")?.call1((value,))?
                }
                value => as_pictures(value, field)?,
            };
            made.set_item(name, value)?;
            if let Some(mask) = column.missing {
                masks
                    .get_or_insert_with(|| PyDict::new(py))
                    .set_item(name, ndarray::from_dense(py, mask)?)?;
            }
        }
        let about = PackedAbout {
            layout: self.clone(),
            rows: batch.rows,
            is_filler: batch.is_filler,
            fillers,
            masks: masks.map(Bound::unbind),
            counts: counts.map(Bound::unbind),
            random,
        };
        made.setattr(intern!(py, "_about"), about)?;
        Ok(made.into_any())
    }
}

/// The name of a kind, the type of its numbers, and the shape of a row.
pub(crate) fn kind<'py>(py: Python<'py>, of: &Kind) -> Object<'py> {
    let (mut shape, mut inner) = (Vec::new(), of);
    while let Kind::Ragged(items) = inner {
        shape.push(None);
        inner = items;
    }
    let dtype = match inner {
        Kind::Dense(dtype, lengths) => {
            shape.extend(lengths.iter().copied().map(Some));
            ndarray::dtype(py, *dtype)?.into_any()
        }
        Kind::Sparse(dtype, width) => {
            shape.push(Some(*width));
            ndarray::dtype(py, *dtype)?.into_any()
        }
        Kind::Text => py.get_type::<PyString>().into_any(),
        _ => py.get_type::<PyBytes>().into_any(),
    };
    let name = match of {
        Kind::Dense(..) => "dense",
        Kind::Sparse(..) => "sparse",
        Kind::Ragged(_) => "ragged",
        _ => "strings",
    };
    (name, dtype, PyTuple::new(py, shape)?).into_bound_py_any(py)
}

pub(crate) fn attributes<'py>(py: Python<'py>, of: &Attributes) -> Object<'py> {
    record(py, &of.0)
}

fn record<'py>(py: Python<'py>, parts: &[(String, Attribute)]) -> Object<'py> {
    let all = PyDict::new(py);
    parts.iter().try_for_each(|(name, value)| all.set_item(name, attribute(py, value)?))?;
    Ok(all.into_any())
}

fn attribute<'py>(py: Python<'py>, of: &Attribute) -> Object<'py> {
    let shaped = |flat: Bound<'py, PyAny>, shape: &[u64]| {
        flat.call_method1("reshape", (shape,))?.get_item(PyTuple::empty(py))
    };
    match of {
        Attribute::Numbers(_, shape, _) => {
            shaped(ndarray::from_dense(py, of.dense().or_raise(py)?)?, shape)
        }
        Attribute::Strings(shape, strings) => {
            let string = |bytes: &Vec<u8>| match std::str::from_utf8(bytes) {
                Ok(text) => PyString::new(py, text).into_any().unbind(),
                Err(_) => PyBytes::new(py, bytes).into_any().unbind(),
            };
            shaped(PyArray1::from_iter(py, strings.iter().map(string)).into_any(), shape)
        }
        Attribute::Record(parts) => record(py, parts),
        Attribute::Lists(items) => {
            let items =
                items.iter().map(|item| attribute(py, item)).collect::<PyResult<Vec<_>>>()?;
            Ok(PyList::new(py, items)?.into_any())
        }
        _ => Ok(py.None().into_bound(py)),
    }
}
