//! Other files that an HDF5 file names, and which of them it may reach.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use batchwell_column::{Result, bail, ensure};
use batchwell_order::Locator;
use batchwell_store::{Io, ReadAt, Store, url_of};

use crate::Opener;

/// The folders that links may lead into. A downloaded file must not be able to name any other.
#[derive(Clone)]
pub(super) struct Reach(Arc<[PathBuf]>, Arc<Opener>);

impl Reach {
    /// The folder of the file that the caller opened, and those that the caller allows.
    pub(super) fn of(file: &str, opener: &Arc<Opener>) -> Self {
        let allowed = opener.options.allow_folders.iter().map(PathBuf::as_path);
        Self(
            Path::new(file).parent().into_iter().chain(allowed).map(PathBuf::from).collect(),
            opener.clone(),
        )
    }

    /// The file that `holder` calls `name`. Like HDF5, it falls back on the last part of the name.
    pub(super) fn find(&self, holder: &str, name: &str) -> Result<Option<PathBuf>> {
        let folder = Path::new(holder).parent().unwrap_or(Path::new("."));
        let beside = Path::new(name).file_name().map(|last| folder.join(last));
        if url_of(Path::new(holder)).is_some() {
            // An object can name only others under its own prefix, and never a file of this machine.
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

/// Stretches of other files, end to end: HDF5's external storage.
#[derive(Clone)]
pub(super) struct Stretches {
    name: String,
    /// Each file, and where its stretch starts.
    files: Arc<[(Arc<dyn Store>, u64)]>,
    bytes: Arc<Locator>,
}

impl Stretches {
    pub(super) fn new(
        holder: &str,
        listed: &[(String, u64, u64)],
        mut needed: u64,
        reach: &Reach,
    ) -> Result<Self> {
        let (mut files, mut lengths) = (Vec::new(), Vec::new());
        for (name, offset, len) in listed {
            let len = needed.min(*len);
            if len > 0 {
                let file = reach.open(holder, name)?;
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

impl Store for Stretches {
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
        Ok(Arc::new(OpenStretches { stretches: self.clone(), io: io.view() }))
    }

    fn is_quick(&self, io: &Io) -> bool {
        self.files.first().is_none_or(|(file, _)| file.is_quick(io))
    }
}

struct OpenStretches {
    stretches: Stretches,
    io: Io,
}

impl ReadAt for OpenStretches {
    fn size(&self) -> u64 {
        self.stretches.size()
    }

    fn read_into(&self, offset: u64, mut into: &mut [u8]) -> Result<()> {
        for (nth, within) in self.stretches.bytes.cut(offset..offset + into.len() as u64) {
            let (file, start) = &self.stretches.files[nth];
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
