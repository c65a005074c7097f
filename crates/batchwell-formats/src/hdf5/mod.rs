//! HDF5. `metadata` builds the catalogue once; everything else works from that alone.

mod arrays;
mod catalogue;
mod collection;
mod datatype;
mod external;
mod heap;
mod leaves;
mod metadata;
mod mosaic;
mod numbers;
mod tree;

use batchwell_column::Result;
pub(crate) use metadata::has_signature;
pub(crate) use tree::Node;

use crate::{
    Array, Contents, Entry,
    contents::no_such_column,
    registry::{Flavour, Format},
};

pub(crate) const FORMAT: Format = Format {
    name: "hdf5",
    extensions: &["h5", "hdf5", "hdf", "he5", "mat"],
    recognises: |_, file| has_signature(file),
    open: |store, opener| Ok(Box::new(Plain(Node::root(store, opener)?))),
    flavour: Some(Flavour { recognises: |_, _| true, open: |root, _| Ok(Box::new(Plain(root))) }),
};

/// A file in which every dataset is a column.
struct Plain(Node);

impl Contents for Plain {
    fn entries(&self) -> Vec<Entry> {
        self.0.entries()
    }

    fn matches(&self, pattern: &str) -> Result<Vec<String>> {
        self.0.matches(pattern, "", pattern)
    }

    fn array(&self, name: &str) -> Result<Array> {
        self.0.find_array(name)?.ok_or_else(|| no_such_column(name, self))
    }
}
