//! What formats share while a dataset is being opened.

use std::sync::{Mutex, PoisonError};

use batchwell_store::IndexCache;

use crate::FormatOptions;

/// Opens files, and collects what the user should be told.
pub struct Opener {
    pub(crate) cache: IndexCache,
    pub(crate) options: FormatOptions,
    warnings: Mutex<Vec<String>>,
}

impl Opener {
    /// An opener that keeps indexes in `cache`.
    pub fn new(cache: IndexCache, options: FormatOptions) -> Self {
        Self { cache, options, warnings: Mutex::default() }
    }

    /// Notes something for the user, once. A thousand files do not give a thousand warnings.
    pub fn warn(&self, warning: String) {
        let mut warnings = self.warnings.lock().unwrap_or_else(PoisonError::into_inner);
        if warnings.len() < 10 && !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }

    /// What was noted since the last call.
    pub fn take_warnings(&self) -> Vec<String> {
        if let Some(warning) = self.cache.warning() {
            self.warn(warning.into());
        }
        std::mem::take(&mut self.warnings.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
