//! The index of an HDF5 file: every object, with its links, type and block table.
//!
//! These types are a frozen stored format, with those in `datatype`. Postcard depends on the order
//! of fields and variants, so a change needs a new revision and a reader for the released one.

use batchwell_store::TableRef;
use serde::{Deserialize, Serialize};

use super::datatype::Datatype;
use crate::{Attributes, stored_error::StoredError};

/// Raise this whenever these types change, or what `metadata` puts in them.
pub(super) const REVISION: u32 = 3;

/// How a file writes its own addresses and lengths.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Addressing {
    /// The file offset that addresses count from, which follows any user block.
    pub(super) base: u64,
    pub(super) offset_bytes: u8,
    pub(super) length_bytes: u8,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Catalogue {
    pub(super) addressing: Addressing,
    /// The root group comes first.
    pub(super) objects: Vec<Object>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Object {
    /// The address of the object's header, which object references hold.
    pub(super) address: u64,
    pub(super) attributes: Attributes,
    pub(super) body: Body,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Body {
    /// The group's links, sorted by name.
    Group(Vec<(String, Link)>),
    Dataset(Box<Dataset>),
    NamedType,
    /// The object could not be parsed.
    Refused(StoredError),
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Link {
    /// The object's position in the catalogue.
    Hard(usize),
    Soft(String),
    External {
        file: String,
        path: String,
    },
    Refused(StoredError),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Dataset {
    /// `None` for a null dataspace, which holds no value at all.
    pub(super) shape: Option<Vec<u64>>,
    /// Whether the first axis has no maximum length.
    pub(super) is_unlimited: bool,
    pub(super) datatype: Datatype,
    /// The fill value as one element. It is empty if the fill value is zero.
    pub(super) fill: Vec<u8>,
    pub(super) storage: Storage,
    pub(super) stored_bytes: u64,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Storage {
    Unwritten,
    Compact(Vec<u8>),
    /// The address in the file.
    Contiguous(u64),
    Chunked {
        shape: Vec<u64>,
        filters: Vec<FilterSpec>,
        table: TableRef,
    },
    /// Byte ranges of other files, each as a name, an offset and a length.
    External(Vec<(String, u64, u64)>),
    /// The encoded mappings onto other datasets.
    Virtual(Vec<u8>),
}

#[derive(Serialize, Deserialize)]
pub(super) struct FilterSpec {
    pub(super) id: u16,
    pub(super) name: Option<String>,
    pub(super) settings: Vec<u32>,
}
