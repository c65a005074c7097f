//! Adds the fields of other files, which have no rows, to the constants of a dataset.

use std::sync::Arc;

use batchwell_column::{Context, Result, ensure};
use batchwell_formats::{Contents, Opener};

use super::{
    coordinates::{SKIP_CHECK_ADVICE, is_near},
    join::Joined,
};
use crate::{
    Open,
    dataset::{Constants, FileConstants},
};

impl Open {
    /// Opens the files of `constants=`, and checks that they lie on the grid of the rows.
    pub(super) fn add_static_fields(&self, joined: &mut Joined, opener: &Opener) -> Result<()> {
        if self.constants.is_empty() {
            return Ok(());
        }
        let mut options = opener.options().clone();
        (options.is_static, options.dim, options.format) = (true, None, None);
        let (opener, quiet) = (opener.with_options(options), Self::new());
        let axes = joined
            .origin
            .constants
            .iter()
            .map(Constants::axes)
            .collect::<Result<Vec<_>>>()?
            .concat();
        for path in &self.constants {
            let file = quiet
                .one_file(path, &opener, |file| file)
                .map_err(|failure| failure.at("constants=").suggesting(&["constants"]))?;
            let (store, contents): (_, Arc<dyn Contents>) = (file.store, file.contents.into());
            let mut names: Vec<String> =
                contents.entries().into_iter().map(|entry| entry.name).collect();
            for (name, values) in
                axes.iter().filter(|(name, _)| !self.ignores_coordinates && names.contains(name))
            {
                let own = Constants::read(&*contents, name).in_file(|| store.name())?;
                ensure!(
                    is_near(&own.values, values),
                    Value,
                    file = store.name(),
                    suggest = ["constants", "check_coordinates"],
                    "its {name:?} differs from that of the rows, so the grids do not match; regrid it, or {SKIP_CHECK_ADVICE}"
                );
            }
            let own_axes = || names.iter().filter_map(|name| contents.axis_names(name)).flatten();
            let is_apart = !axes.is_empty()
                && own_axes().next().is_some()
                && own_axes().all(|own| axes.iter().all(|(axis, _)| *axis != own));
            ensure!(
                self.ignores_coordinates || !is_apart,
                Value,
                file = store.name(),
                suggest = ["constants", "check_coordinates"],
                "it has none of the axes of the rows, which are {}, so its grid cannot be matched; rename its dimensions, or {SKIP_CHECK_ADVICE}",
                batchwell_column::text::names(axes.iter().map(|(name, _)| name))
            );
            let is_column = |name: &String| {
                joined.columns.iter().chain(&joined.hidden).any(|own| own.field.name == *name)
            };
            names.retain(|name| !is_column(name) && axes.iter().all(|(axis, _)| axis != name));
            let fields = FileConstants { names, axes: Vec::new(), contents };
            joined.origin.constants.push(Constants::new([(store, Some(fields))].into_iter()));
        }
        joined.origin.warnings.extend(opener.take_warnings());
        Ok(())
    }
}
