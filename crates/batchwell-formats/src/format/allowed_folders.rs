//! The other files that a file names, and the folders in which they may be.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use batchwell_column::{Result, bail, ensure};
use batchwell_store::{Store, url_of};

use super::Opener;

/// A remote object may name only objects under an allowed prefix, and never a local file.
fn is_below(name: &str) -> bool {
    name.split('/').all(|part| !["", ".."].contains(&part)) && !name.contains(['?', '#', '%', '\\'])
}

/// The folders that links may lead into, so that a downloaded file cannot read arbitrary files.
#[derive(Clone)]
pub(crate) struct AllowedFolders(Arc<[PathBuf]>, Arc<Opener>);

impl AllowedFolders {
    /// The folder of the file that the caller opened, and those that the caller allows.
    pub(crate) fn of(file: &str, opener: &Arc<Opener>) -> Self {
        let allowed = opener.options.allow_folders.iter().map(PathBuf::as_path);
        Self(
            Path::new(file).parent().into_iter().chain(allowed).map(PathBuf::from).collect(),
            opener.clone(),
        )
    }

    /// Finds the file that `holder` calls `name`. Like HDF5, it also tries the last part of the
    /// name in the holder's folder.
    pub(crate) fn find(&self, holder: &str, name: &str) -> Result<Option<PathBuf>> {
        self.1.note_link();
        let folder = Path::new(holder).parent().unwrap_or(Path::new("."));
        let beside = Path::new(name).file_name().map(|last| folder.join(last));
        if url_of(Path::new(holder)).is_some() {
            let names =
                [name.trim_start_matches("./"), name.rsplit('/').next().unwrap_or_default()];
            for path in
                names.into_iter().filter(|name| is_below(name)).map(|name| folder.join(name))
            {
                match self.1.storage.open(&path) {
                    Err(failure) if failure.kind() == batchwell_column::ErrorKind::NotFound => {}
                    found => return found.map(|_| Some(path)),
                }
            }
            return Ok(None);
        }
        let Some(path) =
            [folder.join(name)].into_iter().chain(beside).find_map(|p| p.canonicalize().ok())
        else {
            return Ok(None);
        };
        self.check(&path).map(|()| Some(path))
    }

    /// The file that a cell of the table `holder` names. It may not exist.
    pub(crate) fn resolve(&self, holder: &str, name: &str) -> Result<PathBuf> {
        let folder = Path::new(holder).parent().unwrap_or(Path::new("."));
        let path = if url_of(Path::new(name)).is_some() {
            name.into()
        } else {
            folder.join(name.trim_start_matches("./"))
        };
        if url_of(Path::new(holder)).or(url_of(&path)).is_none() {
            // Whether a file exists outside the allowed folders is not told either.
            let real = path.ancestors().find_map(|known| {
                Some(known.canonicalize().ok()?.join(path.strip_prefix(known).ok()?))
            });
            let real: PathBuf = real.unwrap_or(path).components().collect();
            return self.check(&real).map(|()| real);
        }
        let is_inside = |allowed: &PathBuf| {
            let (allowed, path) = (url_of(allowed)?.trim_end_matches('/'), url_of(&path)?);
            Some(is_below(path.strip_prefix(allowed)?.strip_prefix('/')?))
        };
        ensure!(
            self.0.iter().filter_map(is_inside).any(|is_inside| is_inside),
            Format,
            reason = LinkNotAllowed,
            suggest = ["allow_folders"],
            "it leads to {path:?}, outside the file's own folder; to follow a URL, pass its folder in allow_folders="
        );
        Ok(path)
    }

    /// `path` has no links in it.
    fn check(&self, path: &Path) -> Result<()> {
        ensure!(
            self.0
                .iter()
                .filter_map(|allowed| allowed.canonicalize().ok())
                .any(|allowed| path.starts_with(allowed)),
            Format,
            reason = LinkNotAllowed,
            suggest = ["allow_folders"],
            "it leads to {path:?}, outside the file's own folder; to follow it, pass allow_folders=[{:?}]",
            path.parent().unwrap_or(path)
        );
        Ok(())
    }

    pub(crate) fn open(&self, holder: &str, name: &str) -> Result<Arc<dyn Store>> {
        match self.find(holder, name)? {
            Some(path) => self.1.store(&path),
            None => bail!(Format, "it leads to the file {name:?}, which is not there"),
        }
    }
}
