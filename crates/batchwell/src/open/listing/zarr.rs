//! Finds the Zarr stores that a source names. Each is opened as one file.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use batchwell_column::{ErrorKind, Result, ensure};
use batchwell_formats::{Opener, ZARR_MARKERS, extension, may_be_zarr};
use batchwell_store::{Io, KeyFolder, Listing, Wanted, block_on, natural_order, url_of};
use futures_util::future::try_join_all;

use super::{choice::is_note, name_of};

fn has_marker(folder: &KeyFolder) -> Result<bool> {
    let io = Io::new();
    let reads = ZARR_MARKERS.map(|name| folder.get(name, Wanted::Range(0..1), &io));
    Ok(block_on(try_join_all(reads))?.iter().any(Option::is_some))
}

/// The folders that match a pattern and have the metadata of a store.
fn matching(pattern: &Path, opener: &Opener) -> Result<Vec<PathBuf>> {
    let mut stores = Vec::new();
    for marker in ZARR_MARKERS {
        match opener.storage.list(&pattern.join(marker)) {
            Ok(Listing::Glob(found)) => {
                stores.extend(found.iter().filter_map(|own| own.parent()).map(PathBuf::from))
            }
            Err(failure) if failure.kind() != ErrorKind::NotFound => return Err(failure),
            _ => {}
        }
    }
    Ok(stores)
}

/// The stores in a folder on this machine that holds no other data.
fn only_stores(folder: &Path) -> Option<Vec<PathBuf>> {
    let paths = folder.read_dir().ok()?.map(|entry| Some(entry.ok()?.path()));
    let is_other = |path: &PathBuf| name_of(path).starts_with('.') || is_note(path);
    let is_store = |path: &PathBuf| extension(path) == "zarr" && path.is_dir();
    paths
        .filter(|path| !path.as_ref().is_some_and(is_other))
        .map(|path| path.filter(is_store))
        .collect()
}

fn folders(source: &Path, is_asked: bool, opener: &Opener) -> Result<Vec<PathBuf>> {
    let text = source.to_string_lossy();
    let is_http = url_of(source).is_some() && text.starts_with("http");
    let name = if is_http { text.split('?').next().unwrap_or_default() } else { &text };
    let (path, itself) = (Path::new(name), || vec![source.into()]);
    let is_named = path.extension().is_some_and(|ending| ending == "zarr");
    if url_of(source).is_none() && source.exists() {
        return Ok(match source.is_dir() {
            true if is_named || ZARR_MARKERS.iter().any(|marker| source.join(marker).is_file()) => {
                itself()
            }
            true => only_stores(source)
                .filter(|all| !all.is_empty())
                .unwrap_or_else(|| if is_asked { itself() } else { Vec::new() }),
            false => source
                .parent()
                .filter(|_| ZARR_MARKERS.contains(&&*name_of(source)))
                .map(PathBuf::from)
                .into_iter()
                .collect(),
        });
    }
    if name.contains(['*', '?', '[']) && !is_http {
        return if is_named || is_asked || name.contains(".zarr/") {
            matching(source, opener)
        } else {
            Ok(Vec::new())
        };
    }
    // A prefix is asked for its metadata before anything lists it, since it may have millions of chunks.
    let may_be = is_named
        || is_asked
        || extension(path).is_empty()
        || name.ends_with('/')
        || name.contains(".zarr/");
    if url_of(source).is_none() || !may_be {
        return Ok(Vec::new());
    }
    let is_object = || {
        !name.ends_with('/') && opener.storage.open(source).is_ok_and(|object| object.size() > 0)
    };
    let is_store = match is_named {
        true => true,
        false => {
            !is_object()
                && (is_asked
                    || has_marker(&KeyFolder::new(source, &opener.storage)?).unwrap_or(false))
        }
    };
    Ok(if is_store { itself() } else { Vec::new() })
}

/// The stores, in natural order. There are none if the source is something else.
pub(in crate::open) fn find(source: &Path, opener: &Opener) -> Result<Vec<PathBuf>> {
    let format = opener.options().format.as_deref();
    if !may_be_zarr(format) {
        return Ok(Vec::new());
    }
    let mut stores = folders(source, format == Some("zarr"), opener)?;
    stores.sort_by(|a, b| natural_order(&a.to_string_lossy(), &b.to_string_lossy()));
    stores.dedup();
    let add = |store: &PathBuf| {
        Ok(opener.storage.add_folder(Arc::new(KeyFolder::new(store, &opener.storage)?)))
    };
    stores.iter().map(add).collect()
}

/// Refuses to serve the metadata of stores that lie deeper in a folder as rows.
pub(super) fn check_none_among(files: &[PathBuf], folder: &Path) -> Result<()> {
    let store =
        files.iter().find(|file| name_of(file) == "zarr.json").and_then(|file| file.parent());
    ensure!(
        store.is_none(),
        Value,
        file = folder.display(),
        suggest = ["format"],
        "it holds the Zarr store {:?}; name that store, or several with a pattern such as \"*.zarr\", or pass format=\"zarr\"",
        store.unwrap_or(folder)
    );
    Ok(())
}
