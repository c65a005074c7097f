//! Virtual datasets. Each is read as a mosaic: pieces of other datasets, laid over a fill value.

mod mappings;
mod reader;

use std::sync::Arc;

use batchwell_column::{Cast, Context, Conversion, Result, bail, ensure, error, text, zeros};
use batchwell_engine::Reader;
use mappings::{Indices, Mapping};

use super::{Node, catalogue::Dataset, numbers};
use crate::array::{Axis, Cells, Meaning, Part};

/// The deepest nesting of virtual datasets that is read.
const MOST_DEPTH: u32 = 8;

/// The selected elements of a source, and where they lie in the mosaic.
struct Piece {
    source: Arc<dyn Cells>,
    /// For each axis of the source, the indices that are taken.
    taken: Vec<Indices>,
    /// For each axis of the mosaic, the indices that are filled and the matching axis of the
    /// source. An axis with one index has no match.
    filled: Vec<(Indices, Option<usize>)>,
    /// If the source has another number type, the size of its numbers and their conversion.
    recast: Option<(usize, Conversion)>,
}

pub(super) struct Mosaic {
    shape: Vec<u64>,
    fill: Vec<u8>,
    /// Later pieces lie over earlier ones.
    pieces: Vec<Piece>,
}

impl Cells for Mosaic {
    fn shape(&self) -> &[u64] {
        &self.shape
    }

    fn chunks(&self) -> Option<&[u64]> {
        None
    }

    fn reader(self: Arc<Self>, view: &[Axis], parts: Vec<Part>) -> Result<Reader> {
        reader::new(&self, view, parts)
    }
}

/// The name of the `nth` source of a series. In `pattern`, `%b` is that number and `%%` is a
/// percent sign.
fn nth_name(pattern: &str, nth: u64) -> String {
    pattern
        .split("%%")
        .map(|part| part.replace("%b", &nth.to_string()))
        .collect::<Vec<_>>()
        .join("%")
}

impl Node {
    pub(super) fn mosaic(&self, dataset: &Dataset, encoded: &[u8], depth: u32) -> Result<Mosaic> {
        ensure!(depth < MOST_DEPTH, Format, "it is a loop of virtual datasets");
        let in_heap = dataset.datatype.leaves().iter().any(|leaf| leaf.is_in_heap());
        ensure!(
            !in_heap,
            Format,
            reason = Unsupported,
            "a virtual dataset of variable-length values is not supported"
        );
        let mut shape = dataset.cell_shape()?;
        let (mut pieces, mut unlimited_axes) = (Vec::new(), Vec::new());
        for mapping in
            Mapping::parse_all(encoded, self.file.catalogue.addressing.length_bytes.into())?
        {
            unlimited_axes.extend(mapping.filled.unlimited_axis());
            let is_series = [&mapping.file, &mapping.path]
                .iter()
                .any(|name| nth_name(name, 0) != nth_name(name, 1));
            for nth in 0..if is_series { u64::MAX } else { 1 } {
                let (file, path) = (nth_name(&mapping.file, nth), nth_name(&mapping.path, nth));
                let described = || format!("its source {path:?} in {file:?}");
                let source = match self.source(&file, &path).at(described)? {
                    Some(source) => source,
                    None if is_series => break,
                    // HDF5 would give the fill value, as if that were the data.
                    None => bail!(Format, "{} is not there; put it beside this file", described()),
                };
                let piece = source.piece(&path, &mapping, is_series.then_some(nth), dataset, depth);
                pieces.extend(piece.at(described)?);
            }
        }
        // An unlimited axis is as long as its sources are now.
        let end = |axis: usize| pieces.iter().map(|piece: &Piece| piece.filled[axis].0.end()).max();
        for &axis in
            unlimited_axes.iter().filter(|&&axis| axis < dataset.shape.iter().flatten().count())
        {
            shape[axis] = end(axis).unwrap_or(0);
        }
        let fill = if dataset.fill.is_empty() {
            zeros(dataset.datatype.bytes)?
        } else {
            dataset.fill.clone()
        };
        Ok(Mosaic { shape, fill, pieces })
    }

    fn source(&self, file: &str, path: &str) -> Result<Option<Self>> {
        if file == "." {
            return self.get(&format!("/{path}"));
        }
        match self.file.allowed_folders.find(self.file.store.name(), file)? {
            Some(_) => self.linked_file(file)?.get(path),
            None => Ok(None),
        }
    }

    /// The piece that this dataset gives to `mosaic` under `mapping`, or `None` if that is empty.
    fn piece(
        &self,
        name: &str,
        mapping: &Mapping,
        nth: Option<u64>,
        mosaic: &Dataset,
        depth: u32,
    ) -> Result<Option<Piece>> {
        let own = self.dataset().ok_or_else(|| error!(Format, "it is not a dataset"))?;
        let source = self.cells(name, own, depth + 1)?;
        let taken = mapping.taken.within(source.shape())?;
        let growing = mapping.taken.unlimited_axis().map(|axis| taken[axis].len());
        let filled = mapping.filled.resolve(&mosaic.cell_shape()?, growing, nth)?;
        if taken.iter().chain(&filled).any(|indices| indices.len() == 0) {
            return Ok(None);
        }
        let lengths = |all: &[Indices]| all.iter().map(Indices::len).collect::<Vec<_>>();
        let (from, to) = (lengths(&taken), lengths(&filled));
        let longer = |lengths: &[u64]| {
            (0..lengths.len()).filter(|&axis| lengths[axis] > 1).collect::<Vec<_>>()
        };
        ensure!(
            longer(&from)
                .iter()
                .map(|&axis| from[axis])
                .eq(longer(&to).iter().map(|&axis| to[axis])),
            Format,
            reason = Unsupported,
            "a mapping that reshapes {} to {} is not supported",
            text::shape(&from),
            text::shape(&to)
        );
        let mut along = longer(&from).into_iter();
        let paired = |indices: Indices| {
            let axis = if indices.len() > 1 { along.next() } else { None };
            (indices, axis)
        };
        let filled = filled.into_iter().map(paired).collect();
        let recast = match (numbers::meaning(&own.datatype), numbers::meaning(&mosaic.datatype)) {
            _ if own.datatype == mosaic.datatype => None,
            (Some(Ok(Meaning::Number(from, conversion))), Some(Ok(Meaning::Number(to, _)))) => {
                Some((own.datatype.bytes, conversion.then(&Cast::between(from, to)?)))
            }
            _ => bail!(Format, "a source of another type is supported only for numbers"),
        };
        Ok(Some(Piece { source, taken, filled, recast }))
    }
}
