//! Finding the folder that holds indexes and the disk cache.

use std::path::{Path, PathBuf};

use batchwell_column::{Error, error};
use etcetera::base_strategy::{BaseStrategy, choose_native_strategy};

/// The absolute path of `folder`, else of `$BATCHWELL_CACHE`, else of the user's cache folder.
pub(crate) fn find(folder: Option<&Path>) -> Option<PathBuf> {
    let variable = || std::env::var_os("BATCHWELL_CACHE").filter(|value| !value.is_empty());
    let folder = folder.map(PathBuf::from).or_else(|| variable().map(PathBuf::from));
    let usual = || choose_native_strategy().ok().map(|own| own.cache_dir().join("batchwell"));
    std::path::absolute(folder.or_else(usual)?).ok()
}

pub(crate) fn no_cache_folder() -> Error {
    error!(Io, "this user has no cache folder")
}
