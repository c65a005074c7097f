//! What identifies an index: its source, its kind and the revision of the code that built it.

use xxhash_rust::xxh3::xxh3_128;

use crate::Store;

/// The extension of index files.
pub(crate) const SAVED: &str = "bwindex";

/// Which index is wanted.
#[derive(Clone, Copy)]
pub struct IndexKey<'a> {
    /// The file that it describes.
    pub source: &'a dyn Store,
    /// The kind of index, with every option that changes it.
    pub kind: &'a str,
    /// Raised whenever the code that builds this kind would write something else.
    pub revision: u32,
}

impl IndexKey<'_> {
    /// The name of the index's file in the cache. It stays the same when the source changes.
    pub(crate) fn file_name(self) -> String {
        format!(
            "{:032x}.{SAVED}",
            xxh3_128(format!("{}\0{}", self.source.name(), self.kind).as_bytes())
        )
    }

    /// A digest that also covers the source's version and the revision.
    pub(crate) fn digest(self) -> u128 {
        let (name, version) = (self.file_name(), self.source.version());
        xxh3_128(format!("{name}\0{version}\0{}", self.revision).as_bytes())
    }
}
