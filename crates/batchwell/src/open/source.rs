//! What can be opened.

use std::path::{Path, PathBuf};

use crate::Dataset;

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
