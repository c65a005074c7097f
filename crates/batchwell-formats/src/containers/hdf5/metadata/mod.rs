//! Builds the catalogue of a file. This is the only module that walks a file through `hdf5-reader`.
//!
//! That crate walks the B-trees, arrays and heaps. This module walks object headers message by
//! message, so that a bad message does not hide its object, and a bad object does not hide its
//! siblings.

mod attributes;
mod chunks;
mod dataset;
mod file;
mod header;
mod links;

use std::{
    collections::HashMap,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use batchwell_column::{Error, ErrorKind, Result};
use batchwell_store::{IndexWriter, ReadAt};
use file::File;
pub(crate) use file::has_signature;
use hdf5_reader::messages::{MSG_DATA_LAYOUT, MSG_DATATYPE};

use super::catalogue::{Body, Catalogue, Link, Object};

/// Lists every object that hard links lead to.
pub(super) fn build(source: Arc<dyn ReadAt>, writer: &mut IndexWriter) -> Result<Catalogue> {
    let file = guarded(|| File::open(source.clone()))?;
    let mut addresses = vec![file.root];
    let mut positions = HashMap::from([(file.root, 0)]);
    let mut objects = Vec::new();
    while let Some(&address) = addresses.get(objects.len()) {
        let mut link_to = |address: u64| {
            let position = *positions.entry(address).or_insert(addresses.len());
            addresses.extend((position == addresses.len()).then_some(address));
            Link::Hard(position)
        };
        let read = guarded(|| {
            let header = file.header(address)?;
            let body = match (header.has(MSG_DATA_LAYOUT), header.has(MSG_DATATYPE)) {
                (true, _) => Body::Dataset(Box::new(file.dataset(&header, writer)?)),
                (false, true) => Body::NamedType,
                (false, false) => Body::Group(file.links(&header, &mut link_to)?),
            };
            // Attributes may say how values are scaled, so an object is refused if they cannot be
            // read.
            Ok(Object { address, attributes: file.attributes(&header)?, body })
        });
        objects.push(match read {
            Err(refusal) if refusal.kind() == ErrorKind::Format && !objects.is_empty() => Object {
                address,
                attributes: Default::default(),
                body: Body::Refused(refusal.into()),
            },
            read => read?,
        });
    }
    source.verify()?;
    Ok(Catalogue { addressing: file.addressing, objects })
}

/// Runs `work`, and turns a panic into an error. `hdf5-reader` panics on some damaged files.
fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let outcome = catch_unwind(AssertUnwindSafe(work));
    outcome.unwrap_or_else(|panic| Err(Error::from_panic(ErrorKind::Format, &*panic)))
}

/// Converts the errors of `hdf5-reader`. `what` names the structure that was being read.
trait Checked<T> {
    fn checked(self, what: &str) -> Result<T>;
}

impl<T> Checked<T> for hdf5_reader::error::Result<T> {
    fn checked(self, what: &str) -> Result<T> {
        self.map_err(|cause| match cause {
            hdf5_reader::error::Error::Io(cause) => cause.into(),
            cause => {
                batchwell_column::error!(Format, "its {what} is damaged or unsupported ({cause})")
            }
        })
    }
}
