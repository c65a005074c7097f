//! What can be opened, and the files that it names.

use std::path::{Path, PathBuf};

use batchwell_column::{Result, ensure, text};
use batchwell_formats::{Opener, data_files, format_names};
use batchwell_store::{Listing, list_files};

use crate::{Dataset, Open};

/// Where a dataset's rows come from.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Source {
    /// Files, folders and globs, end to end.
    Paths(Vec<PathBuf>),
    /// Named sources with one number of rows, side by side.
    Beside(Vec<(String, Source)>),
    /// A dataset that is open already, as a part of [`Source::Beside`].
    Dataset(Dataset),
}

macro_rules! one_path {
    ($($path:ty),*) => {$(
        impl From<$path> for Source {
            fn from(path: $path) -> Self {
                Self::Paths(vec![path.into()])
            }
        }
    )*};
}
one_path!(&str, String, &Path, PathBuf, &PathBuf);

impl From<Vec<PathBuf>> for Source {
    fn from(paths: Vec<PathBuf>) -> Self {
        Self::Paths(paths)
    }
}

/// The files that each of `paths` names, in order.
pub(super) fn list(paths: &[PathBuf], open: &Open, opener: &Opener) -> Result<Vec<Vec<PathBuf>>> {
    ensure!(!paths.is_empty(), Value, "the list of files is empty");
    let mut files = Vec::new();
    for path in paths {
        match list_files(path)? {
            Listing::File(file) => files.push(vec![file]),
            Listing::Glob(matches) => files.push(matches),
            Listing::Folder(all) => {
                let (inside, others) = data_files(all, open.format.format.as_deref());
                if !others.is_empty() {
                    let names = text::names(
                        others
                            .iter()
                            .map(|file| file.strip_prefix(path).unwrap_or(file).to_string_lossy()),
                    );
                    opener.warn(format!("{}: left out, since they seem to be notes beside the data: {names}; a pattern or format= silences this", path.display()));
                }
                ensure!(
                    !inside.is_empty(),
                    NotFound,
                    "{}: no file in this folder has the extension of a known format ({}); \
                     name the files with a pattern, such as \"{}\"",
                    path.display(),
                    text::list(format_names()),
                    path.join("*").display()
                );
                files.push(inside);
            }
        }
    }
    Ok(files)
}
