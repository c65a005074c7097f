//! The file that is written before it replaces another. It is also the lock on that other file.
//!
//! Processes that want to write the same file queue on its draft. One that is killed leaves the
//! draft for the next to overwrite.

use std::{
    fs::{self, File, OpenOptions, TryLockError},
    io,
    path::{Path, PathBuf},
};

use batchwell_column::Result;

use crate::os;

/// The extension of drafts.
pub(crate) const DRAFT: &str = "bwdraft";

/// An empty file that this process alone writes to. It is deleted unless it is published.
pub(crate) struct Draft {
    pub(crate) file: File,
    path: PathBuf,
}

fn open(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).write(true).create(true).truncate(false).open(path)
}

impl Draft {
    pub(crate) fn lock(index: &Path) -> Result<Self> {
        let folder = index.parent().unwrap_or(index);
        fs::create_dir_all(folder)?;
        let path = index.with_extension(DRAFT);
        loop {
            let file = open(&path)?;
            match file.lock() {
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => continue,
                // Some cluster file systems have no locks. There, each process builds its own.
                Err(_) => return Self::private(folder),
                Ok(()) => {}
            }
            if let Some(draft) = Self::locked(file, path.clone())? {
                return Ok(draft);
            }
        }
    }

    /// Like [`Draft::lock`], but returns `None` where that would wait or fail.
    pub(crate) fn try_lock(index: &Path) -> Option<Self> {
        fs::create_dir_all(index.parent()?).ok()?;
        let path = index.with_extension(DRAFT);
        let file = open(&path).ok()?;
        match file.try_lock() {
            Ok(()) => Self::locked(file, path).ok()?,
            Err(TryLockError::WouldBlock) => None,
            Err(TryLockError::Error(_)) => Self::private(index.parent()?).ok(),
        }
    }

    /// Returns `None` if the previous holder of the lock has moved the file away.
    fn locked(file: File, path: PathBuf) -> Result<Option<Self>> {
        let draft = Some(Self { file, path }).filter(Self::is_at_its_path);
        draft.iter().try_for_each(|draft| draft.file.set_len(0))?;
        Ok(draft)
    }

    fn private(folder: &Path) -> Result<Self> {
        let file = tempfile::Builder::new().suffix(&format!(".{DRAFT}")).tempfile_in(folder)?;
        let (file, path) = file.keep().map_err(|failure| failure.error)?;
        Ok(Self { file, path })
    }

    /// False once the lock's last holder has renamed or deleted the file.
    fn is_at_its_path(&self) -> bool {
        os::inode_of(&self.file).is_some_and(|own| os::inode_at(&self.path) == Some(own))
    }

    pub(crate) fn publish(self, index: &Path) -> Result<()> {
        batchwell_column::ensure!(self.is_at_its_path(), Io, "the cache was cleared meanwhile");
        Ok(fs::rename(&self.path, index)?)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if self.is_at_its_path() {
            let _ = fs::remove_file(&self.path);
        }
        // Closing is not enough while a forked child shares the descriptor.
        let _ = self.file.unlock();
    }
}
