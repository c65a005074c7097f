//! One N-dimensional array in a file, read a box at a time.

use batchwell_column::{Buffers, Column, Kind, Result, ensure};
use batchwell_engine::{Picks, Reader};
use batchwell_formats::{Attributes, Axis};

use crate::dataset::Reading;

/// The indices that are wanted along one axis.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Indices {
    /// Evenly spaced ones.
    Slice {
        /// The first.
        start: u64,
        /// The distance between them, at least 1.
        step: u64,
        /// How many.
        len: u64,
    },
    /// Any, in any order. One axis at most may have them.
    List(Vec<u64>),
}

impl From<std::ops::Range<u64>> for Indices {
    fn from(range: std::ops::Range<u64>) -> Self {
        Self::Slice { start: range.start, step: 1, len: range.end.saturating_sub(range.start) }
    }
}

/// A lazy array, with its values as they are stored.
pub struct Array {
    stored: batchwell_formats::Array,
    reading: Reading,
    warnings: Vec<String>,
}

impl Array {
    pub(crate) fn new(stored: batchwell_formats::Array, warnings: Vec<String>) -> Self {
        Self { stored, reading: Reading::default(), warnings }
    }

    /// Its name in the file.
    pub fn name(&self) -> &str {
        self.stored.name()
    }

    /// Its shape, without the axes that each element may have.
    pub fn shape(&self) -> &[u64] {
        self.stored.shape()
    }

    /// The type of one element.
    pub fn kind(&self) -> Kind {
        self.stored.kind()
    }

    /// The shape of its chunks, if it has any.
    pub fn chunks(&self) -> Option<&[u64]> {
        self.stored.chunks()
    }

    /// Its attributes.
    pub fn attributes(&self) -> &Attributes {
        self.stored.attributes()
    }

    /// What the user should know about how the file was opened.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Every value. A single value is one row.
    pub fn read_all(&self) -> Result<Column> {
        self.read(&self.shape().iter().map(|&len| (0..len).into()).collect::<Vec<_>>())
    }

    /// The values at `indices`, given for each axis. An axis with a list comes first in the result.
    pub fn read(&self, indices: &[Indices]) -> Result<Column> {
        let (name, rank) = (self.name(), self.shape().len());
        ensure!(indices.len() == rank, Index, "{name:?} has {rank} axes, not {}", indices.len());
        let mut view = self.stored.whole();
        let lists = || (0..rank).filter(|&axis| matches!(indices[axis], Indices::List(_)));
        ensure!(lists().count() <= 1, Index, "only one axis can have a list of indices");
        let row_axis = lists().next().unwrap_or(0);
        for (axis, indices) in indices.iter().enumerate() {
            let last = match indices {
                &Indices::Slice { start, step, len } => {
                    ensure!(step > 0, Value, "a slice needs a step of at least 1");
                    if axis != row_axis {
                        view[axis] = Axis { axis, start, step, len };
                    }
                    len.checked_sub(1).map(|steps| steps.saturating_mul(step).saturating_add(start))
                }
                Indices::List(list) => list.iter().max().copied(),
            };
            let len = self.shape()[axis];
            if let Some(last) = last {
                ensure!(
                    last < len,
                    Index,
                    "index {last} is out of range: axis {axis} of {name:?} has {len}"
                );
            }
        }
        view[..=row_axis].rotate_right(1);
        let reader = self.stored.reader(view)?;
        let picks = match indices.get(row_axis) {
            None => Picks::from_rows(&[0]),
            Some(Indices::List(list)) => Picks::from_rows(list),
            Some(&Indices::Slice { start, step, len }) if step > 1 && len > 1 => {
                return self.read_stepped(&reader, start, step, len);
            }
            Some(&Indices::Slice { start, len, .. }) => {
                Picks::from_runs(std::iter::once(start..start + len))
            }
        };
        Ok(self.reading.read(&reader, &picks)?.remove(0))
    }

    /// A piece at a time, since listing a small row takes more memory than the row.
    fn read_stepped(&self, reader: &Reader, start: u64, step: u64, len: u64) -> Result<Column> {
        const PIECE_BYTES: f64 = 16.0 * 1024.0 * 1024.0;
        const LISTED_ROW_BYTES: f64 = 128.0;
        let (row_bytes, buffers) = (reader.cost(0).row_bytes, Buffers::unpooled());
        let is_dense = row_bytes * step as f64 <= row_bytes + LISTED_ROW_BYTES;
        let at_once = ((PIECE_BYTES / LISTED_ROW_BYTES) as u64).min(len);
        let piece = |done: u64| {
            let (first, count) = (start + done * step, at_once.min(len - done));
            let rows = |first: u64| (0..count).map(|nth| first + nth * step).collect::<Vec<_>>();
            let picks = match is_dense {
                true => Picks::from_runs(std::iter::once(first..first + (count - 1) * step + 1)),
                false => Picks::from_rows(&rows(first)),
            };
            let read = self.reading.read(reader, &picks)?.remove(0);
            if is_dense { read.take(&rows(0), &buffers) } else { Ok(read) }
        };
        Column::concatenate(
            (0..len).step_by(at_once as usize).map(piece).collect::<Result<_>>()?,
            &buffers,
        )
    }
}
