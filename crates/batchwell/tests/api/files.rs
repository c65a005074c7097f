//! Files for the tests to open.

use std::path::PathBuf;

use batchwell::{Dataset, Open};
use tempfile::TempDir;

pub(crate) struct Folder(TempDir);

impl Folder {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, text: &str) -> PathBuf {
        std::fs::write(self.path(name), text).unwrap();
        self.path(name)
    }

    /// Options that keep the indexes in this folder.
    pub(crate) fn open(&self) -> Open {
        Open::new().cache_dir(self.path("cache"))
    }
}

pub(crate) fn integers(dataset: &Dataset, column: &str) -> Vec<i64> {
    let batch = dataset.take(&(0..dataset.len()).collect::<Vec<_>>()).unwrap();
    batch.column(column).unwrap().dense().unwrap().to_vec().unwrap()
}
