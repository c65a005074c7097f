//! What the index of an HDF5 file holds: every object, with its links, type and block table.

use batchwell_store::TableRef;
use serde::{Deserialize, Serialize};

use super::datatype::Datatype;
use crate::Attributes;

/// Raise it whenever these types, or what the adapter puts in them, change.
pub(super) const REVISION: u32 = 3;

/// How a file writes its own addresses and lengths.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Addressing {
    /// Addresses count from here, after any user block.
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
    /// What references to it hold.
    pub(super) address: u64,
    pub(super) attributes: Attributes,
    pub(super) body: Body,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Body {
    /// Its links, sorted by name.
    Group(Vec<(String, Link)>),
    Dataset(Box<Dataset>),
    NamedType,
    /// Why it could not be made out.
    Refused(String),
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Link {
    /// The object's place in the catalogue.
    Hard(usize),
    Soft(String),
    External {
        file: String,
        path: String,
    },
    Refused(String),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Dataset {
    /// `None` for a dataset that holds nothing, not even a single value.
    pub(super) shape: Option<Vec<u64>>,
    /// Whether its first axis may grow without end.
    pub(super) is_unlimited: bool,
    pub(super) datatype: Datatype,
    /// One element, or nothing where the fill value is zero.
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
    /// Stretches of other files: name, offset and length.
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
