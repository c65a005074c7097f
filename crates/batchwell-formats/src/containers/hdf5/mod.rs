//! HDF5. `metadata` builds the catalogue once, and the other modules read only the catalogue.

mod arrays;
mod catalogue;
mod collection;
mod datatype;
mod dimensions;
mod external;
mod group;
mod heap;
mod leaves;
mod metadata;
mod mosaic;
mod numbers;
mod tree;

pub(crate) use dimensions::is_netcdf4;
pub(crate) use group::root;
pub(crate) use metadata::has_signature;
use tree::Node;

use crate::format::{Format, PlainArrays, Role};

pub(crate) const FORMAT: Format = Format {
    name: "hdf5",
    extensions: &["h5", "hdf5", "hdf", "he5", "mat"],
    score: |probe| probe.by_content(has_signature(probe.file)),
    open: |store, opener| Ok(Box::new(PlainArrays(root(store, opener)?))),
    role: Role::Container(root),
};
