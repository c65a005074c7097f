//! Datasets whose bytes lie in other files.

use std::sync::Arc;

use batchwell_column::{Result, ensure};
use batchwell_order::Locator;
use batchwell_store::{Io, ReadAt, Store};

use crate::format::AllowedFolders;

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
