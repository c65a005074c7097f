//! The other files that an HDF5 file names, and the folders in which they may be.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use batchwell_column::{Result, bail, ensure};
use batchwell_order::Locator;
use batchwell_store::{Io, ReadAt, Store, url_of};

use crate::Opener;

/// The folders that links may lead into, so that a downloaded file cannot read arbitrary files.
#[derive(Clone)]
pub(super) struct AllowedFolders(Arc<[PathBuf]>, Arc<Opener>);

impl AllowedFolders {
    /// The folder of the file that the caller opened, and those that the caller allows.
    pub(super) fn of(file: &str, opener: &Arc<Opener>) -> Self {
        let allowed = opener.options.allow_folders.iter().map(PathBuf::as_path);
        Self(
            Path::new(file).parent().into_iter().chain(allowed).map(PathBuf::from).collect(),
            opener.clone(),
        )
    }

    /// Finds the file that `holder` calls `name`. Like HDF5, it also tries the last part of the
    /// name in the holder's folder.
    pub(super) fn find(&self, holder: &str, name: &str) -> Result<Option<PathBuf>> {
        self.1.note_link();
        let folder = Path::new(holder).parent().unwrap_or(Path::new("."));
        let beside = Path::new(name).file_name().map(|last| folder.join(last));
        if url_of(Path::new(holder)).is_some() {
            // A remote object may name only objects under its own prefix, and never a local file.
            let is_below = |name: &str| {
                name.split('/').all(|part| !["", ".."].contains(&part))
                    && !name.contains(['?', '#', '%', '\\'])
            };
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
        ensure!(
            self.0
                .iter()
                .filter_map(|allowed| allowed.canonicalize().ok())
                .any(|allowed| path.starts_with(allowed)),
            Format,
            reason = LinkNotAllowed,
            suggest = ["allow_folders"],
            "it leads to {path:?}, outside the file's own folder; to follow it, pass allow_folders=[{:?}]",
            path.parent().unwrap_or(&path)
        );
        Ok(Some(path))
    }

    pub(super) fn open(&self, holder: &str, name: &str) -> Result<Arc<dyn Store>> {
        match self.find(holder, name)? {
            Some(path) => self.1.store(&path),
            None => bail!(Format, "it leads to the file {name:?}, which is not there"),
        }
    }
}

/// HDF5's external storage: byte ranges of other files, read as one store.
#[derive(Clone)]
pub(super) struct ExternalStorage {
    name: String,
    /// Each file, with the offset at which its range starts.
    files: Arc<[(Arc<dyn Store>, u64)]>,
    bytes: Arc<Locator>,
}

impl ExternalStorage {
    pub(super) fn new(
        holder: &str,
        listed: &[(String, u64, u64)],
        mut needed: u64,
        allowed_folders: &AllowedFolders,
    ) -> Result<Self> {
        let (mut files, mut lengths) = (Vec::new(), Vec::new());
        for (name, offset, len) in listed {
            let len = needed.min(*len);
            if len > 0 {
                let file = allowed_folders.open(holder, name)?;
                let has_it = offset.checked_add(len).is_some_and(|end| end <= file.size());
                ensure!(has_it, Format, "its external file {} is cut short", file.name());
                files.push((file, *offset));
                lengths.push(len);
                needed -= len;
            }
        }
        Ok(Self {
            name: holder.into(),
            files: files.into(),
            bytes: Arc::new(Locator::new(lengths)),
        })
    }
}

impl Store for ExternalStorage {
    fn name(&self) -> &str {
        &self.name
    }

    fn size(&self) -> u64 {
        self.bytes.total()
    }

    fn version(&self) -> String {
        self.files.iter().map(|(file, _)| file.version()).collect()
    }

    fn open(&self, io: &Io) -> Result<Arc<dyn ReadAt>> {
        Ok(Arc::new(OpenExternalStorage { external: self.clone(), io: io.view() }))
    }

    fn is_quick(&self, io: &Io) -> bool {
        self.files.first().is_none_or(|(file, _)| file.is_quick(io))
    }
}

struct OpenExternalStorage {
    external: ExternalStorage,
    io: Io,
}

impl ReadAt for OpenExternalStorage {
    fn size(&self) -> u64 {
        self.external.size()
    }

    fn read_into(&self, offset: u64, mut into: &mut [u8]) -> Result<()> {
        for (nth, within) in self.external.bytes.cut(offset..offset + into.len() as u64) {
            let (file, start) = &self.external.files[nth];
            let part;
            (part, into) = into.split_at_mut((within.end - within.start) as usize);
            let file = file.open(&self.io)?;
            file.read_into(start + within.start, part)?;
            file.verify()?;
        }
        Ok(())
    }

    /// Each read has verified its own files.
    fn verify(&self) -> Result<()> {
        Ok(())
    }
}
