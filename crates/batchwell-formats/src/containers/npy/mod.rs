//! NumPy's `.npy` and `.npz` files. Nothing is ever unpickled.

mod archive;
mod header;
mod literal;

use std::sync::Arc;

use batchwell_column::{Context, Result, text};
use batchwell_store::{Io, Store, Stream};
use header::Header;
pub(crate) use header::{Numbers, fields_of_json};

use crate::{
    Array, Contents, Entry, Opener,
    array::{Element, StoredArray},
    format::no_such_column,
    format::{Format, Role},
};

/// The name of the one array in an `.npy` file. It is the same for all files, so that they can be
/// joined.
const ONLY_ARRAY: &str = "data";

pub(crate) const NPY: Format = Format {
    name: "npy",
    extensions: &["npy"],
    score: |probe| probe.by_content(probe.head.starts_with(header::MAGIC)),
    open: open_npy,
    role: Role::Binary,
};

pub(crate) const NPZ: Format = Format {
    name: "npz",
    extensions: &["npz"],
    score: |probe| {
        probe.by_content(
            probe.head.starts_with(b"PK\x03\x04") || probe.head.starts_with(b"PK\x05\x06"),
        )
    },
    open: archive::open,
    role: Role::Binary,
};

/// An `.npy` file needs no index, since its header describes all of it.
fn open_npy(store: &Arc<dyn Store>, opener: &Arc<Opener>) -> Result<Box<dyn Contents>> {
    let header = Header::read(&mut Stream::new(&*store.open(&Io::new())?, 0))?;
    let cells = header.plain(ONLY_ARRAY, store.clone(), header.bytes)?;
    let array_bytes = header.shape.iter().product::<u64>() * header.element_bytes()? as u64;
    let unread = store.size().saturating_sub(header.bytes + array_bytes);
    if unread > 0 {
        opener.warn(format!(
            "{}: the {} after its first array are not served; if np.save was called on it several times, save each array to a file of its own",
            store.name(),
            text::bytes(unread)
        ));
    }
    let stored = Stored { cells: Arc::new(cells), stored_bytes: store.size(), header };
    Ok(Box::new(Arrays(vec![(ONLY_ARRAY.into(), Ok(stored))])))
}

struct Stored {
    header: Header,
    cells: Arc<StoredArray>,
    stored_bytes: u64,
}

impl Stored {
    /// The array itself, or each field of a structured one.
    fn fields(&self, name: &str) -> Result<Vec<(String, Result<Element>)>> {
        Ok(self.header.fields(name, self.cells.objects.name())?.0)
    }
}

/// The arrays of one file, each with an error if it cannot be read.
struct Arrays(Vec<(String, Result<Stored>)>);

impl Contents for Arrays {
    fn entries(&self) -> Vec<Entry> {
        let mut entries = Vec::new();
        for (name, stored) in &self.0 {
            match stored.as_ref().map_err(Clone::clone).and_then(|s| Ok((s, s.fields(name)?))) {
                Err(refusal) => entries.push(Entry::new(name, Vec::new(), Err(refusal))),
                Ok((stored, fields)) => {
                    entries.extend(fields.into_iter().map(|(name, element)| {
                        Entry {
                            filters: stored
                                .cells
                                .filters()
                                .iter()
                                .map(|f| f.name().into())
                                .collect(),
                            stored_bytes: stored.stored_bytes,
                            // Fortran order scatters a row over several blocks, as chunks do.
                            chunks: (stored.header.fortran && stored.header.shape.len() > 1)
                                .then(|| stored.cells.block_shape.clone()),
                            ..Entry::new(
                                name,
                                stored.header.shape.clone(),
                                element.map(|e| e.kind(&[])),
                            )
                        }
                    }))
                }
            }
        }
        entries
    }

    fn array(&self, name: &str) -> Result<Array> {
        let unreadable = || format!("{name:?} cannot be read");
        for (array_name, stored) in self.0.iter().filter(|(array, _)| name.starts_with(array)) {
            let stored = match stored {
                Err(refusal) if array_name == name => return Err(refusal.clone().at(unreadable())),
                Err(_) => continue,
                Ok(stored) => stored,
            };
            if let Some((_, element)) =
                stored.fields(array_name)?.into_iter().find(|(f, _)| f == name)
            {
                return Ok(Array {
                    name: name.into(),
                    cells: stored.cells.clone(),
                    is_scalar: stored.header.shape.is_empty(),
                    element: element.at(unreadable)?,
                    attributes: Default::default(),
                });
            }
        }
        Err(no_such_column(name, self))
    }
}
