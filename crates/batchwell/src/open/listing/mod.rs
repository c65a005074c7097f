//! The files that a source names. One rule serves disks and buckets.
//!
//! A file that is named by itself is always taken. From a folder or a pattern, the files that their
//! writer calls dead are left out, and one warning names what else looks like data and is not taken.

mod braces;
mod choice;
mod delta;
mod leftovers;
mod media;
mod splits;
pub(super) mod zarr;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
};

use batchwell_column::{ErrorKind, Result, ensure, text};
use batchwell_formats::{Opener, is_named_as_text};
use batchwell_store::{Listing, in_parallel, pattern_root, url_of};

use crate::Open;

/// The files of a folder or a pattern, while those that are no data are being taken out.
struct Found<'a> {
    source: &'a Path,
    /// The folder that was listed.
    root: PathBuf,
    is_folder: bool,
    files: Vec<PathBuf>,
    text_partitions: Vec<String>,
    opener: &'a Opener,
}

impl Found<'_> {
    /// The folders from `top` down that hold a file for which `is_wanted` holds.
    fn folders(&self, top: &Path, is_wanted: fn(&Path) -> bool) -> BTreeSet<PathBuf> {
        let mut folders = BTreeSet::new();
        for file in self.files.iter().filter(|file| is_wanted(file)) {
            let above = file.ancestors().skip(1).take_while(|folder| folder.starts_with(top));
            for folder in above {
                if folders.contains(folder) {
                    break;
                }
                folders.insert(folder.to_owned());
            }
        }
        folders
    }

    fn below_root<'a>(&self, file: &'a Path) -> &'a Path {
        file.strip_prefix(&self.root).unwrap_or(file)
    }

    fn warn(&self, warning: std::fmt::Arguments<'_>) {
        self.opener.warn(format!("{}: {warning}", self.source.display()));
    }

    /// A file that describes the others, and may have `most_bytes`.
    fn read(&self, file: &Path, most_bytes: u64) -> Result<Vec<u8>> {
        let store = self.opener.storage.open(file)?;
        ensure!(
            store.size() <= most_bytes,
            Format,
            reason = Unsupported,
            file = file.display(),
            "it is over the limit of {}; instead of the folder, pass a list of the files that its current version holds",
            text::bytes(most_bytes)
        );
        store.open(&batchwell_store::Io::new())?.read(0..store.size())
    }
}

fn name_of(path: &Path) -> std::borrow::Cow<'_, str> {
    path.file_name().unwrap_or_default().to_string_lossy()
}

/// What some paths name.
pub(super) struct Listed {
    /// The files of each path, in order.
    pub(super) files: Vec<Vec<PathBuf>>,
    /// The partition columns that a table's log declares to be text.
    pub(super) text_partitions: Vec<String>,
}

pub(super) fn list(paths: &[PathBuf], open: &Open, opener: &Opener) -> Result<Listed> {
    ensure!(!paths.is_empty(), Value, "the list of files is empty");
    let threads = super::threads_for(paths, 1);
    let (text_partitions, lacking) = (Mutex::new(Vec::new()), Mutex::new(BTreeMap::new()));
    let of_name = |path: &PathBuf| match files_of(path, open, opener) {
        Ok((files, declared)) => {
            text_partitions.lock().unwrap_or_else(PoisonError::into_inner).extend(declared);
            Ok(files)
        }
        // It is enough that one of the paths has the split.
        Err(failure) if failure.suggested_options() == ["split"] => {
            lacking.lock().unwrap_or_else(PoisonError::into_inner).insert(path.clone(), failure);
            Ok(Vec::new())
        }
        Err(failure) => Err(failure),
    };
    let of_path = |path: &PathBuf| match braces::expand(path)? {
        Some(expanded) if !exists(path, opener)? => {
            Ok(in_parallel(threads, expanded.iter(), of_name)?.concat())
        }
        _ => of_name(path),
    };
    let mut files = in_parallel(threads, paths.iter(), of_path)?;
    let lacking = lacking.into_inner().unwrap_or_else(PoisonError::into_inner);
    if let Some(failure) = lacking.into_values().next().filter(|_| files.iter().all(Vec::is_empty))
    {
        return Err(failure);
    }
    if open.format.format.as_deref() != Some("files") {
        leave_out_empty(&mut files, opener);
    }
    if !open.constants.is_empty() {
        let absolute = |path: &PathBuf| {
            url_of(path).map_or_else(|| path.canonicalize().ok(), |_| Some(path.clone()))
        };
        let fixed: Vec<PathBuf> = open.constants.iter().filter_map(absolute).collect();
        for files in files.iter_mut().filter(|files| files.len() > 1) {
            files.retain(|file| absolute(file).is_none_or(|file| !fixed.contains(&file)));
        }
        ensure!(
            files.iter().any(|files| !files.is_empty()),
            Value,
            suggest = ["constants"],
            "constants= names every file"
        );
    }
    let text_partitions = text_partitions.into_inner().unwrap_or_else(PoisonError::into_inner);
    Ok(Listed { files, text_partitions })
}

/// Whether a path with braces names something as it stands.
fn exists(path: &Path, opener: &Opener) -> Result<bool> {
    match opener.storage.list(path) {
        Ok(Listing::File(file)) => Ok(opener.storage.open(&file).is_ok()),
        Err(failure) if failure.kind() != ErrorKind::NotFound => Err(failure),
        listing => Ok(listing.is_ok()),
    }
}

/// The files of one path, and its [`Listed::text_partitions`].
fn files_of(source: &Path, open: &Open, opener: &Opener) -> Result<(Vec<PathBuf>, Vec<String>)> {
    let stores = zarr::find(source, opener)?;
    if let Some(first) = stores.first() {
        open.split.iter().try_for_each(|split| splits::check_named(first, split))?;
        return Ok((stores, Vec::new()));
    }
    let listing = match media::find(source, open, opener)? {
        media::Found::Media(set) => return Ok((vec![set], Vec::new())),
        media::Found::Other(listing) => listing.map_or_else(|| opener.storage.list(source), Ok)?,
    };
    let (root, is_folder, files) = match listing {
        Listing::File(file) => {
            open.split.iter().try_for_each(|split| splits::check_named(&file, split))?;
            return Ok((vec![file], Vec::new()));
        }
        Listing::Glob(files) => (pattern_root(source), false, files),
        Listing::Folder(files) => (source.into(), true, files),
    };
    let (was_empty, mut found) = (
        files.is_empty(),
        Found { source, root, is_folder, files, text_partitions: Vec::new(), opener },
    );
    leftovers::drop_markers(&mut found);
    leftovers::warn_of_table_formats(&mut found)?;
    let dictionaries = leftovers::drop_hugging_face(&mut found)?;
    delta::keep_live(&mut found)?;
    if is_folder && (was_empty || !found.files.is_empty()) {
        choice::keep_data(&mut found, open.format.format.as_deref())?;
        if open.format.format.is_none() {
            zarr::check_none_among(&found.files, source)?;
        }
    }
    ensure!(
        !found.files.is_empty(),
        NotFound,
        file = source.display(),
        "it has only files that their writer marks as temporary or removed; name one by itself to read it"
    );
    splits::choose(&mut found, &dictionaries, open.split.as_deref())?;
    Ok((found.files, found.text_partitions))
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
