//! An HDF5 file as a [`Group`], which is all that conventions see of it.

use std::sync::Arc;

use batchwell_column::{Result, error};
use batchwell_store::Store;

use super::{Node, dimensions};
use crate::{
    Array, Attributes, Entry, Opener,
    format::{self, ArrayNode, Group, Variable},
};

/// Opens the root group of the HDF5 file in `store`.
pub(crate) fn root(store: &Arc<dyn Store>, opener: &Arc<Opener>) -> Result<Arc<dyn Group>> {
    Ok(Arc::new(Node::root(store, opener)?))
}

impl Group for Node {
    fn store(&self) -> &dyn Store {
        self.store()
    }

    fn attributes(&self) -> &Attributes {
        self.attributes()
    }

    fn names(&self) -> Result<Vec<String>> {
        Ok(self.members().into_iter().map(String::from).collect())
    }

    fn child(&self, name: &str) -> Result<Option<format::Node>> {
        Group::get(self, name)
    }

    fn get(&self, path: &str) -> Result<Option<format::Node>> {
        Ok(self.get(path)?.map(|node| match node.is_group() {
            true => format::Node::Group(Arc::new(node)),
            false => format::Node::Array(Arc::new(node)),
        }))
    }

    fn entry(&self, path: &str) -> Result<Option<Entry>> {
        self.entry(path)
    }

    fn array(&self, path: &str) -> Result<Option<Array>> {
        self.find_array(path)
    }

    fn variables(&self) -> Result<Vec<Variable>> {
        Ok(dimensions::variables(self))
    }

    fn entries(&self) -> Vec<Entry> {
        self.entries()
    }

    fn matches(&self, pattern: &str) -> Result<Vec<String>> {
        self.matches(pattern, "", pattern)
    }
}

impl ArrayNode for Node {
    fn attributes(&self) -> &Attributes {
        self.attributes()
    }

    fn shape(&self) -> &[u64] {
        self.shape()
    }

    fn entries(&self, path: &str) -> Vec<Entry> {
        self.own_entries(path)
    }

    fn open(&self, path: &str) -> Result<Array> {
        let array = self.find_array("")?.ok_or_else(|| error!(Key, "{path:?} is not a dataset"))?;
        Ok(Array { name: path.into(), ..array })
    }
}
