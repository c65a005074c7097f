//! The named dimensions of a source: those that options name, and the one that counts its rows.

use std::{collections::BTreeSet, sync::Arc};

use batchwell_column::{Result, bail, ensure, text};
use batchwell_engine::{ColumnOf, EndToEnd, Selection};
use batchwell_formats::{Labels, Opener};

use super::{agree, calendars, parts::File, widen};
use crate::Open;

/// The coordinate of the rows of all files, if they all have it and agree on its type.
pub(super) fn row_coordinate(files: &[File], opener: &Opener) -> Option<ColumnOf> {
    let mut columns: Vec<ColumnOf> = files
        .iter()
        .map(|file| file.row_coordinate.clone().filter(|own| own.rows() == file.rows()))
        .collect::<Option<_>>()?;
    let mut across: Vec<_> =
        files.iter().map(|file| &file.parts[0].name).zip(&mut columns).collect();
    calendars::unify(&mut across).and_then(|()| widen::unify(&mut across)).ok()?;
    // The user did not ask for this column, and so is not warned about it.
    let field = agree::field(&across, &opener.with_options(Default::default())).ok()?;
    let parts = columns.into_iter().map(ColumnOf::alone).collect::<Result<_>>().ok()?;
    Some(ColumnOf::only(EndToEnd::new(vec![field], parts).ok()?))
}

impl Open {
    /// Each dimension that an option cuts, with the name of that option.
    pub(super) fn named_dimensions(&self) -> impl Iterator<Item = (&String, &'static str)> {
        let by_index = self.format.region.iter().map(|(name, _)| (name, "region"));
        by_index.chain(self.format.coords.iter().map(|(name, _)| (name, "coords")))
    }

    /// Refuses an option that names none of the `known` dimensions, which `owner` has.
    pub(super) fn check_dimensions(&self, known: &BTreeSet<String>, owner: &str) -> Result<()> {
        for (name, option) in self.named_dimensions() {
            ensure!(
                known.contains(name),
                Key,
                "there is no dimension {name:?} for {option}=; {owner} {}",
                text::names(known)
            );
        }
        Ok(())
    }

    /// The rows that `coords=` takes of files that are in order, if it names their dimension.
    pub(super) fn chosen_rows(&self, files: &[File]) -> Result<Option<Arc<Selection>>> {
        let counts_rows = |(name, _): &&(String, _)| {
            files.iter().any(|file| file.row_dimension.as_ref() == Some(name))
        };
        let Some((name, selector)) = self.format.coords.iter().find(counts_rows) else {
            return Ok(None);
        };
        let mut parts = Vec::new();
        for file in files {
            let is_it = |own: &&ColumnOf| {
                file.row_dimension.as_ref() == Some(name) && own.rows() == file.rows()
            };
            let Some(coordinate) = file.comparable_coordinate().filter(is_it) else {
                bail!(
                    Key,
                    file = file.store.name(),
                    suggest = ["coords"],
                    "{name:?} has no coordinate for coords= to look in; subset() takes rows by number"
                );
            };
            parts.push(coordinate.clone());
        }
        Ok(Some(Selection::of_rows(Labels::read(&parts)?.select(selector)?).into()))
    }
}
