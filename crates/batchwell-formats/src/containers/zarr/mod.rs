//! Zarr 2 and 3: in a folder, in a zip file, or as the references of Kerchunk. A store needs no
//! index, since the key of each chunk follows from its position.

mod array;
mod chunks;
mod json;
mod keys;
mod metadata;
mod references;
mod strings;
mod tree;

use std::{collections::BTreeMap, sync::Arc};

use array::ZarrArray;
use batchwell_column::Result;
use batchwell_store::{Io, KeyFolder, Store, natural_order};
use keys::Keys;
use references::References;
pub(crate) use references::is_zipped_store;

use crate::{
    Array, Attributes, Entry, Opener,
    format::{ArrayNode, Format, Group, Node, PlainArrays, Role},
};

/// A folder with one of these files is a store.
pub const MARKERS: [&str; 3] = ["zarr.json", ".zgroup", ".zarray"];
/// The name of the array in a store that is one. It is the same for all, so that they can be joined.
const ONLY_ARRAY: &str = "data";

pub(crate) const FORMAT: Format = Format {
    name: "zarr",
    extensions: &[],
    score: |probe| probe.by_content(references::is_kerchunk(probe.head)),
    open: |store, opener| Ok(Box::new(PlainArrays(root(store, opener)?))),
    role: Role::Container(root),
};

struct ZarrGroup {
    store: Arc<dyn Store>,
    attributes: Attributes,
    children: BTreeMap<String, Node>,
    names_dimensions: bool,
}

pub(crate) fn root(store: &Arc<dyn Store>, opener: &Arc<Opener>) -> Result<Arc<dyn Group>> {
    let is_zip = || {
        Ok::<_, batchwell_column::Error>(
            store.open(&Io::new())?.read(0..store.size().min(2))? == b"PK",
        )
    };
    let keys: Arc<dyn Keys> = match opener.storage.folder::<KeyFolder>(store.name()) {
        Some(folder) => folder,
        None if is_zip()? => Arc::new(References::of_zip(store, opener)?),
        None => Arc::new(References::of_kerchunk(store, opener)?),
    };
    let (nodes, store) = (tree::read(&keys)?, keys.clone().store());
    let group = |attributes: &serde_json::Value, children, names_dimensions| {
        let attributes = json::attributes(attributes);
        Arc::new(ZarrGroup { store: store.clone(), attributes, children, names_dimensions })
    };
    let top = &nodes[""];
    if top.is_array() {
        let only = ZarrArray::new(&keys, ONLY_ARRAY, top);
        let follows_cf = only.dimensions.is_some()
            && ["units", "scale_factor", "add_offset"]
                .iter()
                .any(|name| only.attributes().get(name).is_some());
        let children = [(ONLY_ARRAY.into(), Node::Array(Arc::new(only)))].into();
        return Ok(group(&serde_json::Value::Null, children, follows_cf));
    }
    // A folder sorts before what is in it, so going backward finds each group's children first.
    let mut children = BTreeMap::<&str, BTreeMap<String, Node>>::new();
    let (mut names_dimensions, mut is_image) = (false, false);
    for (folder, described) in nodes.iter().rev() {
        is_image |=
            ["ome", "multiscales"].iter().any(|name| described.attributes.get(name).is_some());
        let Some(path) = folder.strip_suffix('/') else { continue };
        let (parent, name) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
        let node = match described.is_array() {
            true => {
                let array = ZarrArray::new(&keys, path, described);
                names_dimensions |=
                    array.dimensions.as_ref().is_some_and(|names| !names.is_empty());
                Node::Array(Arc::new(array))
            }
            false => Node::Group(group(
                &described.attributes,
                children.remove(&**folder).unwrap_or_default(),
                false,
            )),
        };
        children.entry(parent).or_default().insert(name.into(), node);
    }
    // The levels of OME-Zarr give one name to axes of different lengths.
    Ok(group(
        &top.attributes,
        children.remove("").unwrap_or_default(),
        names_dimensions && !is_image,
    ))
}

impl ZarrGroup {
    /// The array that is at `path`, or whose records have a field there.
    fn holder(&self, path: &str) -> Result<Option<Arc<dyn ArrayNode>>> {
        for end in path.match_indices('/').map(|(slash, _)| slash).chain([path.len()]) {
            if let Some(Node::Array(array)) = self.get(&path[..end])? {
                return Ok(Some(array));
            }
        }
        Ok(None)
    }
}

impl Group for ZarrGroup {
    fn store(&self) -> &dyn Store {
        &*self.store
    }

    fn attributes(&self) -> &Attributes {
        &self.attributes
    }

    fn names(&self) -> Result<Vec<String>> {
        let mut names: Vec<String> = self.children.keys().cloned().collect();
        names.sort_by(|a, b| natural_order(a, b));
        Ok(names)
    }

    fn child(&self, name: &str) -> Result<Option<Node>> {
        Ok(self.children.get(name).cloned())
    }

    fn entry(&self, path: &str) -> Result<Option<Entry>> {
        let entries = self.holder(path)?.map(|array| array.entries(path)).unwrap_or_default();
        Ok(entries.into_iter().find(|entry| entry.name == path.trim_start_matches('/')))
    }

    fn array(&self, path: &str) -> Result<Option<Array>> {
        self.holder(path)?.map(|array| array.open(path)).transpose()
    }

    fn names_dimensions(&self) -> bool {
        self.names_dimensions
    }
}
