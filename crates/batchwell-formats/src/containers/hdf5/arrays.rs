//! Turns a dataset in the catalogue into an array that can be read.

use std::sync::{Arc, PoisonError};

use batchwell_column::{Context, Location, Result, bail, ensure, error, text, zeros};
use batchwell_store::{IndexKey, MemoryStore, OneObject};

use super::{
    Node,
    catalogue::{Body, Dataset, FilterSpec, REVISION, Storage},
    datatype::Class,
    external::ExternalStorage,
    heap::{Heap, Items, Survey},
    leaves::{Leaf, encoding},
};
use crate::{
    Array, Entry,
    array::{BlockTable, Blocks, Cells, ChunkMap, Element, Meaning, NoChunks, StoredArray},
    filters::Filter,
};

/// Below this many heap pointers, scanning them is quicker than opening a saved survey.
const SAVED_SURVEY_POINTERS: u64 = 1 << 14;
/// Bounds the fill value, which is one element. A damaged type could claim any size.
const MOST_ELEMENT_BYTES: usize = 1 << 30;

impl FilterSpec {
    fn filter(&self, element_bytes: usize) -> Result<Filter> {
        Filter::from_hdf5(self.id, &self.settings, element_bytes).ok_or_else(|| {
            let fix = "write it again with gzip, for instance through h5repack";
            error!(
                Format,
                reason = Unsupported,
                "its filter {} is not supported; {fix}",
                self.label()
            )
        })
    }

    fn label(&self) -> String {
        let name = self.name.as_deref().and_then(|name| name.split([';', '\0']).next());
        format!("{} (id {})", name.map_or("with no name".into(), text::printable), self.id)
    }
}

impl Dataset {
    fn filters(&self) -> Result<Vec<Filter>> {
        match &self.storage {
            Storage::Chunked { filters, .. } => {
                filters.iter().map(|f| f.filter(self.datatype.bytes)).collect()
            }
            _ => Ok(Vec::new()),
        }
    }

    /// The shape of the dataset's cells. A scalar has the shape `(1,)`.
    pub(super) fn cell_shape(&self) -> Result<Vec<u64>> {
        Ok(if self.shape()?.is_empty() { vec![1] } else { self.shape()?.to_vec() })
    }

    fn shape(&self) -> Result<&[u64]> {
        self.shape.as_deref().ok_or_else(|| {
            error!(Format, reason = Unsupported, "it has a null dataspace, and so no values")
        })
    }
}

impl Node {
    pub(super) fn dataset(&self) -> Option<&Dataset> {
        match &self.object().body {
            Body::Dataset(dataset) => Some(dataset),
            _ => None,
        }
    }

    /// The shape of this dataset. It is empty if the object is not a dataset.
    pub(crate) fn shape(&self) -> &[u64] {
        self.dataset().and_then(|dataset| dataset.shape.as_deref()).unwrap_or_default()
    }

    pub(crate) fn is_unlimited(&self) -> bool {
        self.dataset().is_some_and(|dataset| dataset.is_unlimited)
    }

    /// The entry for the dataset or compound field at `path`.
    pub(crate) fn entry(&self, path: &str) -> Result<Option<Entry>> {
        let Some((node, field)) = self.descend(path, &mut 0)? else { return Ok(None) };
        let dataset = path[..path.len() - field.len()].trim_end_matches('/');
        Ok(node.own_entries(dataset).into_iter().find(|entry| entry.name == path))
    }

    /// The entries of this dataset, which is at `path`.
    pub(crate) fn own_entries(&self, path: &str) -> Vec<Entry> {
        let Some(dataset) = self.dataset() else { return Vec::new() };
        let entry = |leaf: Leaf<'_>| {
            let kind = dataset.shape().and(dataset.filters()).and(leaf.kind());
            let mut entry = Entry::new(
                format!("{path}{}", leaf.path),
                dataset.shape.clone().unwrap_or_default(),
                kind,
            );
            if let Storage::Virtual(_) = dataset.storage {
                match self.cells(path, dataset, 0) {
                    Ok(cells) if !entry.shape.is_empty() => entry.shape = cells.shape().into(),
                    cells => entry.kind = cells.and(entry.kind),
                }
            }
            entry.is_default = !entry.shape.is_empty();
            entry.stored_bytes = dataset.stored_bytes;
            if let Storage::Chunked { shape, filters, .. } = &dataset.storage {
                let name = |spec: &FilterSpec| {
                    spec.filter(1).map_or(spec.label(), |filter| filter.name().into())
                };
                (entry.chunks, entry.filters) =
                    (Some(shape.clone()), filters.iter().map(name).collect());
            }
            entry
        };
        dataset.datatype.leaves().into_iter().map(entry).collect()
    }

    /// Makes a chunked dataset read as if it had been extended to `shape`. Returns false for any
    /// other object.
    pub(crate) fn extend(&self, name: &str, shape: Vec<u64>) -> Result<bool> {
        if let Some(dataset @ Dataset { storage: Storage::Chunked { .. }, .. }) = self.dataset() {
            let cells = self.new_cells(name, dataset, shape, 0)?;
            self.file
                .cells
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .insert(self.position, cells);
            return Ok(true);
        }
        Ok(false)
    }

    /// The dataset at `path`, or the field that the end of the path names in a compound one.
    pub(crate) fn find_array(&self, path: &str) -> Result<Option<Array>> {
        let unreadable = || format!("{path:?} cannot be read");
        let Some((node, field)) = self.descend(path, &mut 0).at(unreadable)? else {
            return Ok(None);
        };
        let members =
            |names: Vec<String>| text::names(names.iter().map(|name| format!("{path}{name}")));
        let Some(dataset) = node.dataset() else {
            let inside = node.members().iter().map(|name| format!("/{name}")).collect();
            bail!(Key, "{path:?} is not a dataset; it holds {}", members(inside));
        };
        let leaves = dataset.datatype.leaves();
        match leaves.iter().find(|leaf| leaf.path.strip_prefix('/').unwrap_or_default() == field) {
            Some(leaf) => node.array(path, dataset, leaf).at(unreadable).map(Some),
            None if field.is_empty() => {
                let fields = members(leaves.into_iter().map(|leaf| leaf.path).collect());
                bail!(Key, "{path:?} is a table; name its fields: {fields}")
            }
            None => Ok(None),
        }
    }

    fn array(&self, name: &str, dataset: &Dataset, leaf: &Leaf<'_>) -> Result<Array> {
        leaf.kind()?;
        let mut array = Array {
            name: name.into(),
            cells: self.cells(name.strip_suffix(&leaf.path).unwrap_or(name), dataset, 0)?,
            is_scalar: dataset.shape()?.is_empty(),
            element: leaf.stored_bytes(),
            attributes: self.attributes().clone(),
        };
        let location = Location::of_column(self.file.store.name(), name);
        array.element = if leaf.is_in_heap() {
            self.in_heap(&array, leaf, location)?
        } else {
            leaf.element(&location)?
        };
        Ok(array)
    }

    /// The element of a leaf whose values are in the global heap. `pointers` reads their heap
    /// pointers.
    fn in_heap(&self, pointers: &Array, leaf: &Leaf<'_>, location: Location) -> Result<Element> {
        let (store, addressing) = (&self.file.store, self.file.catalogue.addressing);
        let item_bytes =
            if let Class::Sequence(items) = &leaf.datatype.class { items.bytes } else { 1 };
        let scan = || {
            Survey::take(
                &pointers.reader(pointers.whole())?,
                (leaf.datatype.bytes, item_bytes),
                store,
                addressing,
            )
        };
        let survey = if pointers.shape().iter().product::<u64>() < SAVED_SURVEY_POINTERS {
            scan()?
        } else {
            let kind = format!("hdf5 heap of object {} at {}", self.position, leaf.offset);
            let key = IndexKey { source: &**store, kind: &kind, revision: REVISION };
            self.file.opener.cache.get_or_build(key, |_| scan())?.catalogue()?
        };
        let items = match (&leaf.datatype.class, &leaf.item) {
            (Class::Sequence(items), Some(item)) => Items::Numbers(item.number()?, items.bytes),
            (class, _) => {
                Items::Characters(encoding(*class == Class::VariableString { utf8: true }))
            }
        };
        let heap = Heap::new(location, store, addressing, survey, items);
        Ok(leaf.with(Meaning::Assembled(Arc::new(heap))))
    }

    /// The dataset's cells, built on first use. `depth` counts the virtual datasets above this one.
    pub(super) fn cells(
        &self,
        name: &str,
        dataset: &Dataset,
        depth: u32,
    ) -> Result<Arc<dyn Cells>> {
        let known = || self.file.cells.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(cells) = known().get(&self.position) {
            return Ok(cells.clone());
        }
        let cells = self.new_cells(name, dataset, dataset.cell_shape()?, depth)?;
        Ok(known().entry(self.position).or_insert(cells).clone())
    }

    fn new_cells(
        &self,
        name: &str,
        dataset: &Dataset,
        shape: Vec<u64>,
        depth: u32,
    ) -> Result<Arc<dyn Cells>> {
        let (store, bytes) = (&self.file.store, dataset.datatype.bytes);
        ensure!(
            bytes <= MOST_ELEMENT_BYTES,
            Format,
            "each of its elements has {bytes} bytes, over the limit"
        );

        let strides = StoredArray::packed_strides(&shape, bytes, false)?;
        let plain = |store, address| {
            StoredArray::plain(name, store, address, shape.clone(), bytes, strides.clone())
        };
        let listed = |block_shape, chunks: Arc<dyn ChunkMap>| {
            let fill = if dataset.fill.is_empty() { zeros(bytes)? } else { dataset.fill.clone() };
            let blocks = Blocks::Listed { chunks, filters: dataset.filters()?, fill };
            StoredArray::listed(
                name,
                OneObject::of(store.clone()),
                (shape.clone(), block_shape),
                bytes,
                false,
                blocks,
            )
        };
        Ok(Arc::new(match &dataset.storage {
            Storage::Unwritten => {
                listed(StoredArray::handy_block(&shape, &strides), Arc::new(NoChunks))?
            }
            Storage::Compact(data) => plain(Arc::new(MemoryStore::new(store.name(), &**data)), 0)?,
            Storage::Contiguous(address) => plain(store.clone(), *address)?,
            Storage::Chunked { shape: chunk, table, .. } => {
                let table = BlockTable::new(self.file.index.table(*table)?, shape.len())?;
                listed(chunk.clone(), Arc::new(table))?.chunked()
            }
            Storage::External(files) => plain(
                Arc::new(ExternalStorage::new(
                    store.name(),
                    files,
                    dataset.stored_bytes,
                    &self.file.allowed_folders,
                )?),
                0,
            )?,
            Storage::Virtual(mappings) => {
                return Ok(Arc::new(self.mosaic(dataset, mappings, depth)?));
            }
        }))
    }
}
