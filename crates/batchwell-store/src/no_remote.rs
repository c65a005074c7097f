//! Stands in for object stores in a build without them.

use std::{path::PathBuf, sync::Arc};

use batchwell_column::{Result, bail, packed::SharedBytes};
use futures_util::future::BoxFuture;

use crate::{DiskCache, Found, Listing, StorageOptions, Store, Wanted};

pub(crate) enum Remote {}

impl Remote {
    pub(crate) fn new(_: &StorageOptions, _: Option<Arc<DiskCache>>) -> Result<Arc<Self>> {
        bail!(Value, "URLs cannot be opened: batchwell was built without its feature \"remote\"")
    }

    pub(crate) fn list(&self, _: &str) -> Result<Listing> {
        match *self {}
    }

    pub(crate) fn files_in(&self, _: &str) -> Result<Vec<PathBuf>> {
        match *self {}
    }

    pub(crate) fn get(
        &self,
        _: &str,
        _: &str,
        _: &str,
        _: Wanted,
    ) -> BoxFuture<'static, Result<Option<Found>>> {
        match *self {}
    }

    pub(crate) fn folders_in(&self, _: &str, _: &[String]) -> Result<Option<Vec<Vec<String>>>> {
        match *self {}
    }

    pub(crate) fn is_listed(&self, _: &str) -> bool {
        match *self {}
    }

    pub(crate) fn is_empty(&self, _: &str) -> bool {
        match *self {}
    }

    pub(crate) fn open(&self, _: &str) -> Result<Arc<dyn Store>> {
        match *self {}
    }

    pub(crate) fn upload(&self, _: &str, _: SharedBytes) -> Result<()> {
        match *self {}
    }
}
