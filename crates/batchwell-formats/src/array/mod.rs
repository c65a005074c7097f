//! N-dimensional arrays in blocks: the reader that HDF5, `.npy` and their relatives share.
//!
//! [`Cells`] are a grid of fixed-size elements in a file, an [`Element`] says what each means, and
//! an [`Array`] is both with a name. A list of [`Axis`] picks a part of it, with the rows first.

mod assembled;
mod bands;
mod chunk_map;
mod chunk_source;
mod copy;
mod element;
mod geometry;
mod reader;
mod scaling;
mod sink;
mod steps;
mod stored;
mod strings;
mod table;
#[cfg(test)]
mod tests;
mod tile_groups;
mod tiles;

use std::{collections::HashMap, sync::Arc};

pub(crate) use assembled::Assemble;
use batchwell_column::{DType, Field, Kind, Location, Result, ensure};
use batchwell_engine::{ColumnOf, OneRow, Reader, Selection, Subset};
use batchwell_store::Store;
pub(crate) use chunk_map::{ChunkMap, NoChunks, WholeFile};
pub(crate) use chunk_source::{Accept, ChunkSource};
pub(crate) use element::{Element, Meaning, Part};
pub(crate) use scaling::scaling;
pub(crate) use stored::{Blocks, StoredArray};
pub(crate) use strings::{Encoding, FixedStrings, Padding};
pub(crate) use table::{Block, BlockTable};

use crate::Attributes;

/// Evenly spaced indices along one axis of an array.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Axis {
    /// Which axis of the array.
    pub axis: usize,
    /// The first index.
    pub start: u64,
    /// The distance between indices, at least 1.
    pub step: u64,
    /// How many indices.
    pub len: u64,
}

impl Axis {
    /// Every index of every axis, in order.
    pub fn all(shape: &[u64]) -> Vec<Self> {
        shape.iter().enumerate().map(|(axis, &len)| Self { axis, start: 0, step: 1, len }).collect()
    }
}

/// A grid of fixed-size elements, of at least one axis.
pub(crate) trait Cells: Send + Sync {
    fn shape(&self) -> &[u64];

    /// The shape of the file's own chunks, if it has any.
    fn chunks(&self) -> Option<&[u64]>;

    /// A reader with a column for each part. `view` is in range, and its first axis has step 1.
    fn reader(self: Arc<Self>, view: &[Axis], parts: Vec<Part>) -> Result<Reader>;
}

/// One array in a file. Nothing is read until a reader is.
#[derive(Clone)]
pub struct Array {
    pub(crate) name: String,
    pub(crate) cells: Arc<dyn Cells>,
    /// A single value is held as cells of shape `(1,)`.
    pub(crate) is_scalar: bool,
    pub(crate) element: Element,
    pub(crate) attributes: Attributes,
}

impl Array {
    /// A reader of the numbers that lie as they are served in `range` of `store`.
    pub(crate) fn vector(
        name: &str,
        store: Arc<dyn Store>,
        range: std::ops::Range<u64>,
        dtype: DType,
    ) -> Result<Reader> {
        let size = dtype.size();
        let cells = StoredArray::plain(
            name,
            store,
            range.start,
            vec![(range.end - range.start) / size as u64],
            size,
            vec![size as u64],
        )?;
        let element = Element::whole(size, Meaning::number(dtype, false));
        let array = Self {
            name: name.into(),
            cells: Arc::new(cells),
            is_scalar: false,
            element,
            attributes: Attributes::default(),
        };
        array.reader(array.whole())
    }

    /// Its name in the file.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its shape, without the axes that each element may have.
    pub fn shape(&self) -> &[u64] {
        if self.is_scalar { &[] } else { self.cells.shape() }
    }

    /// The shape of its chunks, if it has any.
    pub fn chunks(&self) -> Option<&[u64]> {
        self.cells.chunks()
    }

    /// The type of one element.
    pub fn kind(&self) -> Kind {
        self.element.kind(&[])
    }

    /// Its attributes.
    pub fn attributes(&self) -> &Attributes {
        &self.attributes
    }

    /// The view of everything. A single value is one row.
    pub fn whole(&self) -> Vec<Axis> {
        Axis::all(self.cells.shape())
    }

    /// A reader of `view`, which names each axis once. The first gives the rows, and has step 1.
    pub fn reader(&self, view: Vec<Axis>) -> Result<Reader> {
        self.check(&view)?;
        Self::shared_reader(&view, &[self])
    }

    /// Like [`Array::reader`], for a view whose rows may have a step.
    pub(crate) fn stepped(&self, mut view: Vec<Axis>) -> Result<ColumnOf> {
        let Axis { step, len, .. } = view[0];
        if step == 1 {
            return Ok(ColumnOf::new(self.reader(view)?, 0));
        }
        view[0] = Axis { step: 1, len: (len - 1) * step + 1, ..view[0] };
        let rows = Selection::of_rows((0..len).map(|nth| nth * step));
        Ok(ColumnOf::new(Subset::of(self.reader(view)?, &Some(rows.into())), 0))
    }

    /// Whether each element is a string of one byte.
    pub(crate) fn is_characters(&self) -> bool {
        self.element.bytes == 1 && self.kind().dtype().is_none() && self.element.inner.is_empty()
    }

    /// Whether each element only points to its value.
    pub(crate) fn is_in_heap(&self) -> bool {
        matches!(&self.element.meaning, Meaning::Assembled(assemble) if assemble.is_lookup())
    }

    /// A view of an array of characters, with its last axis made into strings. Errors name `location`.
    pub(crate) fn characters_as_text(&self, view: &[Axis], location: Location) -> Result<ColumnOf> {
        let bytes = Self {
            element: Element { meaning: Meaning::number(DType::U8, false), ..self.element.clone() },
            ..self.clone()
        };
        let mut cells = bytes.stepped(view.into())?;
        if view.len() == 1 {
            cells = OneRow::column(cells)?;
        }
        let kind = (2..view.len()).fold(Kind::Text, |kind, _| Kind::Ragged(kind.into()));
        let strings: Arc<dyn Assemble> =
            Arc::new(FixedStrings { location, padding: Padding::Zeros, encoding: Encoding::Utf8 });
        let column = (Field::new(&self.name, kind), Some(strings));
        Ok(ColumnOf::only(assembled::Assembled::new(cells.alone()?, std::iter::once(column))))
    }

    fn check(&self, view: &[Axis]) -> Result<()> {
        let (name, shape) = (&self.name, self.cells.shape());
        let names_each = (0..shape.len()).all(|axis| view.iter().any(|named| named.axis == axis));
        ensure!(
            names_each && view.len() == shape.len(),
            Value,
            "{name:?} has {} axes",
            shape.len()
        );
        for &Axis { axis, start, step, len } in view {
            let last = step.checked_mul(len.max(1) - 1).and_then(|span| span.checked_add(start));
            let fits = step > 0 && (len == 0 || last.is_some_and(|last| last < shape[axis]));
            ensure!(fits, Index, "axis {axis} of {name:?} has only {} indices", shape[axis]);
        }
        ensure!(view[0].step == 1, Value, "rows cannot have a step; pick them instead");
        Ok(())
    }

    /// A column for each view of an array. Fields of one table share a reader, and so its blocks.
    pub(crate) fn columns(arrays: Vec<(Vec<Axis>, Self)>) -> Result<Vec<ColumnOf>> {
        let mut groups: HashMap<_, Vec<usize>> = HashMap::new();
        for (nth, (view, array)) in arrays.iter().enumerate() {
            let name = &array.name;
            ensure!(!array.is_scalar, Value, "{name:?} is one value, with no rows; use bw.array");
            array.check(view)?;
            groups.entry((Arc::as_ptr(&array.cells).cast::<()>(), view)).or_default().push(nth);
        }
        let mut columns = Vec::new();
        for ((_, view), members) in groups {
            let together: Vec<&Self> = members.iter().map(|&nth| &arrays[nth].1).collect();
            let reader = Self::shared_reader(view, &together)?;
            columns.extend(members.into_iter().zip(ColumnOf::all(&reader)));
        }
        columns.sort_by_key(|(nth, _)| *nth);
        Ok(columns.into_iter().map(|(_, column)| column).collect())
    }

    fn shared_reader(view: &[Axis], arrays: &[&Self]) -> Result<Reader> {
        let row_shape: Vec<usize> = view[1..].iter().map(|axis| axis.len as usize).collect();
        let parts = arrays.iter().map(|array| array.element.part(&array.name, &row_shape));
        let cells = arrays[0].cells.clone().reader(view, parts.collect::<Result<_>>()?)?;
        if arrays.iter().all(|array| matches!(array.element.meaning, Meaning::Number(..))) {
            return Ok(cells);
        }
        let column = |array: &&Self| {
            let assemble = match &array.element.meaning {
                Meaning::Number(..) => None,
                Meaning::Assembled(assemble) => Some(assemble.clone()),
            };
            (Field::new(&array.name, array.element.kind(&row_shape)), assemble)
        };
        Ok(Arc::new(assembled::Assembled::new(cells, arrays.iter().map(column))))
    }
}
