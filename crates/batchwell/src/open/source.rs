//! What can be opened, and the files that it names.

use std::path::{Path, PathBuf};

use batchwell_column::{Result, ensure, text};
use batchwell_formats::{Opener, data_files, format_names, is_named_as_text};
use batchwell_store::Listing;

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
    let listings =
        batchwell_store::in_parallel(super::threads_for(paths, 1), paths.iter(), |path| {
            opener.storage.list(path)
        })?;
    for (path, listing) in paths.iter().zip(listings) {
        match listing {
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
                    opener.warn(format!("{}: left out, since they seem to be notes or leftovers beside the data: {names}; a pattern or format= silences this", path.display()));
                }
                ensure!(
                    !inside.is_empty(),
                    NotFound,
                    file = path.display(),
                    "no file in this folder has the extension of a known format ({}); \
                     name the files with a pattern, such as \"{}\"",
                    text::list(format_names()),
                    path.join("*").display()
                );
                files.push(inside);
            }
        }
    }
    leave_out_empty(&mut files, opener);
    warn_of_partitions(&files, opener);
    Ok(files)
}

/// Sharded jobs write empty shards, which have no schema to agree on.
fn leave_out_empty(files: &mut [Vec<PathBuf>], opener: &Opener) {
    let is_empty = |file: &PathBuf| is_named_as_text(file) && opener.storage.is_empty(file);
    if files.iter().flatten().all(is_empty) {
        return;
    }
    let empty: Vec<PathBuf> =
        files.iter_mut().flat_map(|files| files.extract_if(.., |file| is_empty(file))).collect();
    if !empty.is_empty() {
        opener.warn(format!(
            "these files are empty, and so have no rows: {}",
            text::names(empty.iter().map(|file| file.to_string_lossy()))
        ));
    }
}

/// Hive's layout keeps a column in the names of folders alone.
fn warn_of_partitions(files: &[Vec<PathBuf>], opener: &Opener) {
    fn labels(file: &Path) -> Vec<&str> {
        file.parent()
            .into_iter()
            .flatten()
            .filter_map(|part| part.to_str())
            .filter(|part| part.contains('='))
            .collect()
    }
    let mut all = files.iter().flatten().map(|file| labels(file));
    let first = all.next().unwrap_or_default();
    if let Some(label) = all.flatten().find(|label| !first.contains(label)) {
        opener.warn(format!("the names of folders such as {label:?} are not served as columns; the column \"@file\" tells which file a row is from"));
    }
}
