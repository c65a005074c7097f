//! How a format describes itself to the registry: its name, how it is recognised and how it opens.

use std::{path::Path, sync::Arc};

use batchwell_column::Result;
use batchwell_store::{ReadAt, Store};

use super::{Contents, FormatOptions, Group, Opener};

type Open<T> = fn(&Arc<dyn Store>, &Arc<Opener>) -> Result<T>;

pub(crate) struct Format {
    pub(crate) name: &'static str,
    pub(crate) extensions: &'static [&'static str],
    /// Says how well a file matches this format. The best match reads the file.
    pub(crate) score: fn(&Probe<'_>) -> Match,
    pub(crate) open: Open<Box<dyn Contents>>,
    pub(crate) role: Role,
}

pub(crate) enum Role {
    /// A binary format that stands on its own.
    Binary,
    /// A format whose rows are whole files. In a folder, it counts only where there is no other.
    Members,
    /// A text format. An empty file of it has no rows, and is not damaged.
    Text,
    /// A tree of arrays that may follow a convention. The function opens its root group.
    Container(Open<Arc<dyn Group>>),
    /// A convention, which is looked for in every container.
    Convention(Convention),
}

pub(crate) struct Convention {
    /// Whether the file at this path, which has this root group, follows the convention.
    pub(crate) recognises: fn(&dyn Group, &Path, &FormatOptions) -> bool,
    pub(crate) open: OpenRoot,
}

type OpenRoot = fn(Arc<dyn Group>, &Arc<Opener>) -> Result<Box<dyn Contents>>;

/// The evidence that a file is of a format, from the weakest to the strongest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Match {
    No,
    /// The caller expects this format, though nothing about the file shows it.
    Expected,
    Name,
    Content,
}

/// A file that one format is asked to score.
pub(crate) struct Probe<'a> {
    /// The first 512 bytes, or all of a shorter file.
    pub(crate) head: &'a [u8],
    pub(crate) file: &'a dyn ReadAt,
    pub(crate) path: &'a Path,
    pub(crate) options: &'a FormatOptions,
    pub(crate) format: &'a Format,
}

impl Probe<'_> {
    /// The match that the file's extension alone gives.
    pub(crate) fn by_name(&self) -> Match {
        if self.format.is_named_like(self.path) { Match::Name } else { Match::No }
    }

    /// A match by content if `is_recognised`, and otherwise the match by name.
    pub(crate) fn by_content(&self, is_recognised: bool) -> Match {
        if is_recognised { Match::Content } else { self.by_name() }
    }
}

/// A file's extension in lower case, ignoring a compression suffix such as `.gz`.
pub fn extension(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let unpacked = [".gz", ".zst", ".zstd", ".bz2", ".xz"]
        .iter()
        .find_map(|ending| name.strip_suffix(ending))
        .unwrap_or(&name);
    unpacked.rsplit_once('.').map_or(String::new(), |(_, extension)| extension.into())
}

impl Format {
    pub(crate) fn is_named_like(&self, path: &Path) -> bool {
        self.extensions.contains(&&*extension(path))
    }
}
