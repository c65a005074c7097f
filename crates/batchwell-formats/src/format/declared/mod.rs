//! The options that formats look at. Each family of formats declares its own in one file here.

mod anndata;
mod common;
mod netcdf;
mod text;

use batchwell_column::{Result, ensure};
use serde_json::Value;

use super::{declaration::Declaration, options::FormatOptions};

pub(super) type FormatOption = Declaration<FormatOptions>;

const FAMILIES: &[&[FormatOption]] =
    &[common::OPTIONS, netcdf::OPTIONS, anndata::OPTIONS, text::OPTIONS];

impl FormatOptions {
    /// The declaration of every option that is kept here.
    pub fn declarations() -> impl Iterator<Item = &'static FormatOption> {
        FAMILIES.iter().copied().flatten()
    }

    /// The value of an option, unless it is the default.
    pub(super) fn value_if_set(&self, option: &FormatOption) -> Option<Value> {
        let get = option.accessor.get;
        Some(get(self)).filter(|value| *value != get(&Self::default()))
    }

    /// Refuses an option that `format` would ignore.
    pub fn check_for(&self, format: &str) -> Result<()> {
        for option in Self::declarations() {
            let (name, formats) = (option.spec.name, option.spec.formats);
            let is_taken = formats.is_empty()
                || formats.contains(&format)
                || name == "on_error" && self.expects_media;
            ensure!(
                is_taken || self.value_if_set(option).is_none(),
                Value,
                suggest = [name, "format"],
                "{name}= is for {}, and this is {format}; leave it out, or pass format=",
                formats.join(", ")
            );
        }
        Ok(())
    }
}
